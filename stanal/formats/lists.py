"""Lists and objects that a program has written out as the text of one cell.

JSON is one way. pandas, NumPy, R, Spark and PostgreSQL each have another: `['a', 'b']`,
`['a' 'b']`, `c("a", "b")`, `[a, b]` and `{a,b}`.
"""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from stanal.formats.cells import as_cell, value_of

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
        if isinstance(own := value_of(cell), list | dict):
            return own
        written, is_sure = read.get(cell, (None, False))
        return written if written is not None and (is_sure or lists) else cell.strip()

    return list(map(value, cells))


@lru_cache(maxsize=4096)
def _written_out(text: str) -> tuple[list | dict | None, bool]:
    """Give what the text spells, if anything, and whether it can be nothing else."""
    if text in ("()", "character(0)", "integer(0)"):
        return [], True
    if len(text) > _LONGEST or not (found := _BRACKETED.fullmatch(text)):
        return None, False
    inner, is_sure = found[2][1:-1], bool(found[1] or _QUOTED_START.match(text))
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
