"""The classes in a table's column of labels, whether that is the data or a label file."""

import ast
import re
from contextlib import suppress

from stanal.errors import InputError
from stanal.features.text import name_key
from stanal.files.cells import Nested, as_cell
from stanal.files.records import NOT_ACCEPTED
from stanal.files.tables import Table
from stanal.messages import log

# A list or an object as pandas or Label Studio writes it in CSV. "[0, 5]" may well be a class.
_WRITTEN_OUT = re.compile(r"""\[\]|\[\s*['"\[{].*\]|\{\s*['"].*\}|\('.*',?\)""", re.DOTALL)
_ONE_NUMBER, _NUMBERS = re.compile(r"\[\d+\]"), re.compile(r"\[\d+(, ?\d+)+\]")
_LONGEST = 10_000  # characters of such a cell that are looked into


def read_classes(table: Table, column: str, missing: str | None) -> list[str]:
    """A class for each row, or an empty text. `missing` is one more way to write that."""
    cells, places = table.cells[column].tolist(), table.places()
    if any(map(_ONE_NUMBER.fullmatch, cells)):  # then these are no ranges
        cells = [Nested(cell) if _NUMBERS.fullmatch(cell) else cell for cell in cells]
    if rejected := _rejected(table, column):
        log.info(
            f"{table.path}: the answer is reject or ignore in {len(rejected)} rows, whose labels "
            "do not count. To learn the answers themselves, use --label answer."
        )
    return [
        "" if row in rejected else given_class(_one_class(cell, places[row]), missing)
        for row, cell in enumerate(cells)
    ]


def given_class(name: str, missing: str | None) -> str:
    return "" if name and missing is not None and name_key(name) == name_key(missing) else name


def _rejected(table: Table, column: str) -> set[int]:
    if column == "answer" or list(table.cells.columns).count("answer") != 1:
        return set()
    answers = [cell.strip().lower() for cell in table.cells["answer"]]
    if set(answers) - {"accept", "", *NOT_ACCEPTED}:
        return set()
    return {row for row, answer in enumerate(answers) if answer in NOT_ACCEPTED}


def _one_class(cell: str, place: str) -> str:
    name = cell.strip()
    if not isinstance(cell, Nested):
        if not _WRITTEN_OUT.fullmatch(name):
            return name
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = ast.literal_eval(name[:_LONGEST])
            inner = as_cell(list(value) if isinstance(value, tuple) else value)
            if not isinstance(inner, Nested):
                return inner.strip()
    raise InputError(
        f"{place}: {name[:60]} is several labels or an object, and not one class. Keep one class, "
        "or name a field inside it, as in --label a.b. For tags or spans, add --model crf."
    )
