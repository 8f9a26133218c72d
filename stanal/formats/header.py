"""Which row of a table is its header, and which further rows are headers too."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

Record = tuple[int, list[str]]  # a line number and cells
TITLE_ROWS = 20  # how far down a header may stand
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_OPEN_ENDED = "Open-Ended Response"
_NO_OPTIONS = (_OPEN_ENDED, "Response")  # in SurveyMonkey's second row


def column_key(name: str) -> str:
    """Give a key for a column's name that ignores letter case and spacing."""
    return " ".join(name.casefold().split())


class Names(NamedTuple):
    """The keys of the columns that a reader looks for."""

    usual: frozenset[str]
    needed: str = ""  # the one that it cannot do without

    def among(self, cells: Sequence[str]) -> set[str]:
        """Give those of the usual names that these cells have."""
        return set(map(column_key, cells)) & self.usual


def find_header(rows: Sequence[Sequence[str]], names: Names) -> tuple[tuple[int, ...], int]:
    """Find the likeliest header among these top rows, and give its rank and its place."""
    ranks = [
        (_rank(rows[index], index, names), index)
        for index in range(len(rows))
        if not _is_data(rows, index, names)
    ]
    return max(ranks, default=((), 0))


def two_row_header(top: Sequence[str], below: Sequence[str], names: Names) -> list[str] | None:
    """Join a header to the row below it, if that names a question's options, as in `Topics: Food`.

    SurveyMonkey writes the question over its first option only, and so does a merged cell.
    """
    pairs = [(a.strip(), b.strip()) for a, b in zip_longest(top, below, fillvalue="")]
    has_no_text = any(column_key(name) == names.needed and not sub for name, sub in pairs if name)
    is_header = not pairs[0][1] and (has_no_text or _OPEN_ENDED in below)
    if not (is_header and any(sub and not name for name, sub in pairs)):
        return None
    joined, question = [], ""
    for (name, sub), (after, after_sub) in pairwise([*pairs, ("", "")]):
        question = name or question
        is_option = sub and (not name or (after_sub and not after))
        joined.append(f"{question}: {sub}" if is_option and sub not in _NO_OPTIONS else name)
    return joined


def further_headers(header: Sequence[str], rows: Sequence[Record]) -> list[int]:
    """Give the line numbers of a survey's extra headers, and of those of files that were joined."""
    names, longest = list(map(column_key, header)), max(map(len, header)) + 4
    numbers = [number for number, _ in rows[: _survey_headers([cells for _, cells in rows[:2]])]]
    for number, cells in rows[len(numbers) :]:
        repeated = sum(
            0 < len(cell) <= longest and column_key(cell) == name
            for cell, name in zip(cells, names, strict=False)
        )
        if repeated > max(len(names) / 2, 1):
            numbers.append(number)
    return numbers


def reordered_header(header: Sequence[str], rows: Sequence[Record]) -> int | None:
    """Give the line number of a row with the header's names in other places."""
    names = [column_key(name) for name in header]
    size = sum(map(len, header)) + 4 * len(header)
    for number, cells in rows:
        if sum(map(len, cells)) <= size:
            keys = list(map(column_key, cells))
            if keys != names and sorted(keys) == sorted(names):
                return number
    return None


def _rank(cells: Sequence[str], index: int, names: Names) -> tuple[int, ...]:
    known = names.among(cells)
    if known:
        return names.needed in known, len(known), 2, -index, _width(cells)
    return False, 0, min(len(set(map(column_key, cells)) - {""}), 2), -index, 0


def _survey_headers(rows: list[list[str]]) -> int:
    """Count which of the two rows under the header are Qualtrics's or SurveyMonkey's headers."""
    for count, cells in enumerate(rows, 1):
        if any(cell.startswith('{"ImportId"') for cell in cells):
            return count
    first = rows[0] if rows else [""]
    monkey = not first[0] and _OPEN_ENDED in first
    return int(monkey or (len(first) > 1 and bool({"Response ID", "ResponseID"} & set(first))))


def _is_data(rows: Sequence[Sequence[str]], index: int, names: Names) -> bool:
    """Tell whether a row with a known name, such as the state ID, goes on with a table above it.

    A title is narrower than its table, or set apart by an empty row. Under rows that are neither,
    a row must have the needed name, and nothing that speaks against it, to be the header.
    """
    cells, above = rows[index], rows[:index]
    known, filled = names.among(cells), [cell.strip() for cell in cells if cell.strip()]
    start = max((number for number, row in enumerate(above) if not _width(row)), default=0)
    wide = [
        row
        for row in above[start:]
        if _width(row) >= _width(cells) and sum(bool(cell.strip()) for cell in row) > 1
    ]
    if not wide or len(known) == len(filled):
        return False
    has_number = any(map(_NUMBER.fullmatch, filled))
    if names.needed not in known:
        return len(wide) > 1 or has_number or len(known) < 2
    comes_again = any(names.among(row) == known and row != cells for row in rows)
    return comes_again or any(map(names.among, wide)) or (has_number and len(wide) > 1)


def _width(cells: Sequence[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)
