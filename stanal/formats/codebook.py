"""Read a codebook: a table of the classes, what they mean, and what they used to be called."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stanal.errors import InputError
from stanal.formats.cells import JOINER
from stanal.formats.header import column_key
from stanal.formats.tables import Table, read_table
from stanal.formats.text import Encodings
from stanal.messages import listed, log

_COLUMNS = ("class", "description", "formerly")
_ALSO_CALLED = {"description": "des[ck]|disc?rip|defin|meaning", "formerly": "former|formally"}
_SHAPE = "A codebook has the column class, and may have description and formerly."


class Codebook(NamedTuple):
    """The classes, their descriptions and their former names."""

    descriptions: dict[str, list[str]]  # of every class; with none, its name
    formerly: dict[str, str]  # for the key of each earlier name, the class that it now is


def read_codebook(path: Path, key: Callable[[str], str], encoding: Encodings = None) -> Codebook:
    """Read the classes, their descriptions and their former names.

    Letter case and spacing aside, each name is a class. `key` matches the former names.
    """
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
    """Find the codebook's columns.

    Further columns are passed over, unless one seems to be meant for one of ours.
    """
    columns = [table.require("class", cure=_SHAPE), *map(table.find, _COLUMNS[1:])]
    others = [name for name in table.cells.columns if name not in columns]
    for name in others:
        for ours, column in zip(_COLUMNS, columns, strict=True):
            is_misnamed = not column and re.match(_ALSO_CALLED[ours], column_key(name))
            if is_misnamed or column_key(name) == ours:
                raise InputError(
                    f"{table.path} has the column {name!r}, which would not be read. Call one "
                    f"column {ours}, and any that is not meant for it something else."
                )
    if others or table.nameless:
        passed = listed(others) or "one with no name"
        log.remark(f"{table.path}: these columns are passed over: {passed}. {_SHAPE}")
    return columns
