"""Values as the text of a cell: any value, a text that must stay text, and a list written out.

JSON is one way to write a list. pandas, NumPy, R, Spark and PostgreSQL each have another:
`['a', 'b']`, `['a' 'b']`, `c("a", "b")`, `[a, b]` and `{a,b}`.
"""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pandas as pd

JOINER, NO_CLASS = "|", "-"  # in a cell that holds a set of classes
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
# A signed number as any country writes it, with its currency or unit, or signs with nothing else.
_HARMLESS = re.compile(
    r" *[-+] ?[$£€¥₹]? ?[.,]?\d[\d.,'\u2019 \xa0\u202f]*+([eE][-+]?\d+)?"
    r" ?([%‰$£€¥₹]|°?[^\W\d]{1,3})? *|[-+]+"
)

_LONGEST = 100_000  # characters of a cell that is looked into
_BRACKETED = re.compile(r"(c|array|list|set|frozenset)?(\[.*\]|\{.*\}|\(.*\))", re.DOTALL)
_QUOTED_START = re.compile(r"""[\[({\s]*(['"]|(np\.\w+|array|list)\(|\]|(?<=\{)\})""")
_PIECE = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|[\s,]+|dtype=[^)]*+|(?P<colon>:)"""
    r"|(?P<open>[\w.]*+\(|[\[{])|(?P<close>[\])}])|(?P<word>[-+\w.]++)",
    re.DOTALL,
)
_NOTHING = ("None", "nan", "NA", "NULL", "null")
_NUMBERS = re.compile(r"[-+\d.,\s\[\]]*|(\s*(True|False|None|nan))+\s*")


class Typed(str):
    """A cell that is no text in its file. It keeps its value, to be written as it came.

    Its own text takes no account of a workbook's formats, since ids are made from it.
    """

    value: object
    number_format = ""  # in a workbook
    shown = ""  # its text under that format, if that pads it with zeros or shows only the day


class UncomputedCell(str):
    """A workbook's formula whose value was never computed."""


class Nested(Typed):
    """A list or an object, written as JSON."""

    value: list | dict


class Decimals(str):
    """A number of a JSON file, as it was written there."""


def as_cell(value: object) -> str:
    """Write any value as the text of a cell. A missing one is empty."""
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
    """Write a value as `as_cell` does, but as a `Typed` that keeps it, unless it is a text."""
    if type(value) is str:
        return as_cell(value)
    text = as_cell(value)
    cell = Nested(text) if isinstance(text, Nested) else Typed(text)
    cell.value = _with_numbers(value)
    return cell


def label_cell(label: object) -> str:
    """Write a class, or a frozenset of them, as a cell holds it."""
    if isinstance(label, frozenset):
        return JOINER.join(map(str, sorted(label))) or NO_CLASS
    return str(label)


def value_of(cell: object) -> object:
    """Give the value that a cell was made from, which for most is its text."""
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


def column_values(cells: Sequence[str], lists: bool) -> list[str | list | dict]:
    """Give each cell's list or object, or else its text with no spaces around it.

    Brackets with no quotes inside may be a name, such as `[other]` or the range `[0, 5]`. They are
    lists if most of the column is like that, and either `lists` are expected or they are no ranges.
    """
    read = {cell: _written_out(cell.strip()) for cell in set(cells) if cell.strip()}
    bare = [value for value, is_sure in read.values() if value is not None and not is_sure]
    if not lists:
        are_ranges = {len(value) for value in bare} == {2} and all(map(_rises, bare))
        lists = not are_ranges and any(len(value) > 1 for value in bare)
    lists &= 2 * sum(value is not None for value, _ in read.values()) > len(read)

    def value(cell: str) -> str | list | dict:
        if isinstance(parsed := value_of(cell), list | dict):
            return parsed
        written, is_sure = read.get(cell, (None, False))
        return written if written is not None and (is_sure or lists) else cell.strip()

    return list(map(value, cells))


@lru_cache(maxsize=4096)
def _written_out(text: str) -> tuple[list | dict | None, bool]:
    """Give what the text spells, if anything, and whether it can be nothing else."""
    if text in ("()", "character(0)", "integer(0)"):
        return [], True
    if len(text) > _LONGEST or not (match := _BRACKETED.fullmatch(text)):
        return None, False
    inner, is_sure = match[2][1:-1], bool(match[1] or _QUOTED_START.match(text))
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str, parse_constant=lambda _: None), is_sure
    if text[0] == "(" and "," not in inner:
        return None, False
    if is_sure or _NUMBERS.fullmatch(inner) or re.search(r"""[\s,]['"].*['"]""", inner):
        with suppress(ValueError, SyntaxError, IndexError):
            return _parsed(text), is_sure
        return ({"": text}, True) if is_sure else (None, False)  # as an object, it is refused
    if re.search(r"[\[\]{}]", inner):
        return None, False
    return [item.strip() for item in re.split(r",(?![^()]*\))", inner)], False


def _parsed(text: str) -> list | dict:
    """Read Python's notation, in which commas may be missing and a type may wrap a value."""
    groups: list[list] = [[]]
    has_keys, position = [False], 0
    while position < len(text):
        if not (piece := _PIECE.match(text, position)) or len(groups) > 20:
            raise ValueError("no list")
        position = piece.end()
        if piece["text"]:
            groups[-1].append(ast.literal_eval(re.sub(r"[\r\n]", " ", piece["text"])))
        elif word := piece["word"]:
            groups[-1].append(None if word in _NOTHING else word.removesuffix("."))
        elif piece["open"]:
            groups.append([])
            has_keys.append(False)
        elif piece["close"]:
            items, is_object = groups.pop(), has_keys.pop()
            pairs = zip(map(as_cell, items[::2]), items[1::2], strict=True)
            is_wrapped = piece["close"] == ")" and len(items) == 1
            groups[-1].append(dict(pairs) if is_object else items[0] if is_wrapped else items)
        elif piece["colon"]:
            has_keys[-1] = True
    [[whole]] = groups
    return whole if isinstance(whole, list | dict) else [whole]


def _rises(pair: list | dict) -> bool:
    with suppress(ValueError, TypeError):
        low, high = map(float, pair)
        return low < high
    return False
