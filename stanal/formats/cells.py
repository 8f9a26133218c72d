"""Any value as the text of a cell, and texts that stay texts in a spreadsheet."""

import json
import re
from typing import Any

import pandas as pd

JOINER, NO_CLASS = "|", "-"  # in a cell that holds a set of classes
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
# A signed number as any country writes it, with its currency or unit, or signs with nothing else.
_HARMLESS = re.compile(
    r" *[-+] ?[$£€¥₹]? ?[.,]?\d[\d.,'\u2019 \xa0\u202f]*+([eE][-+]?\d+)?"
    r" ?([%‰$£€¥₹]|°?[^\W\d]{1,3})? *|[-+]+"
)


class Typed(str):
    """A cell that is no text in its file. It keeps its value, to be written as it came.

    Its own text takes no account of a workbook's formats, since ids are made from it.
    """

    value: object
    number_format = ""  # in a workbook
    shown = ""  # its text under that format, if that pads it with zeros or shows only the day


class Formula(str):
    """A workbook's formula whose value was never computed."""


class Nested(Typed):
    """A list or an object, written as JSON."""

    value: list | dict


class Decimals(str):
    """A number of a JSON file, as it was written there."""


def as_cell(value: object) -> str:
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list | dict):
        cell = Nested(as_cell(json.dumps(value, ensure_ascii=False, default=str)))
        cell.value = value
        return cell
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if pd.isna(value) else str(value)


def typed_cell(value: object) -> str:
    """As `as_cell`, but Typed unless the value is a text."""
    if type(value) is str:
        return as_cell(value)
    text = as_cell(value)
    cell = Nested(text) if isinstance(text, Nested) else Typed(text)
    cell.value = _with_numbers(value)
    return cell


def label_cell(label: object) -> str:
    """A class, or a frozenset of them, as a cell holds it."""
    if isinstance(label, frozenset):
        return JOINER.join(map(str, sorted(label))) or NO_CLASS
    return str(label)


def value_of(cell: object) -> object:
    return cell.value if isinstance(cell, Typed) else cell


def as_shown(cell: object) -> object:
    """Give a cell as it is to be written where there are no formats."""
    return cell.shown or cell if isinstance(cell, Typed) else cell


def _with_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    return float(value) if isinstance(value, Decimals) else value


def as_text(cell: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
