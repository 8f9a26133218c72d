"""Read a codebook: a table of the classes, what they mean, and what they used to be called."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stanal.errors import InputError
from stanal.formats.cells import JOINER
from stanal.formats.header import column_key
from stanal.formats.tables import Table, read_table
from stanal.formats.text import Encodings

_COLUMNS = ("class", "description", "formerly")
_SHAPE = "A codebook has the column class, and may have description and formerly."


class Codebook(NamedTuple):
    descriptions: dict[str, list[str]]  # of every class; with none, its name
    formerly: dict[str, str]  # for the key of each earlier name, the class that it now is


def read_codebook(path: Path, key: Callable[[str], str], encoding: Encodings = None) -> Codebook:
    """Letter case and spacing aside, each name is a class. `key` matches the former names."""
    table = read_table(path, _COLUMNS, None, encoding, "class")
    columns = _columns(table)
    spelled: dict[str, str] = {}
    descriptions: dict[str, list[str]] = {}
    formerly: dict[str, str] = {}
    for place, row in zip(table.places(), table.cells.to_dict("records"), strict=True):
        name, description, earlier = (row[column].strip() if column else "" for column in columns)
        if not (name or description or earlier):
            continue
        if not name:
            raise InputError(f"{place}: the class is empty. Name it on each of its rows.")
        if any(cell.startswith('["') for cell in (name, description, earlier)):
            raise InputError(f"{place} holds a list. Give each of its items a row of its own.")
        name = spelled.setdefault(column_key(name), name)
        descriptions.setdefault(name, []).extend([description] if description else [])
        for each in filter(str.strip, [earlier, *earlier.split(JOINER)]):
            if (other := formerly.setdefault(key(each), name)) != name:
                raise InputError(
                    f"{place}: {name!r} and {other!r} were both formerly {each!r}, so its labels "
                    "could be either. To split a class, leave formerly empty, and label its rows "
                    "again with `stanal select --relabel`."
                )
    if not descriptions:
        raise InputError(f"{path} names no class. Add a row for each.")
    spelled = {key(name): name for name in descriptions}
    for earlier, name in formerly.items():
        if spelled.get(earlier, name) != name:
            raise InputError(
                f"{path}: {spelled[earlier]!r} is a class, and also a former name of {name!r}. "
                "Keep one of those rows."
            )
    return Codebook({name: texts or [name] for name, texts in descriptions.items()}, formerly)


def _columns(table: Table) -> list[str | None]:
    columns = [table.require("class", cure=_SHAPE), *map(table.find, _COLUMNS[1:])]
    if table.nameless:
        raise InputError(f"{table.path} has a column whose name is empty. {_SHAPE}")
    for name in table.cells.columns.difference(columns):
        fault = "a repeated" if name.casefold() in _COLUMNS else "the unknown"
        raise InputError(f"{table.path} has {fault} column {name!r}. {_SHAPE}")
    return columns
