"""Which row of a table is its header, and which further rows are headers too."""

import re
from collections.abc import Sequence
from typing import NamedTuple

Record = tuple[int, list[str]]  # a line number and cells
TITLE_ROWS = 20  # how far down a header may stand
_SURVEY_HEADER = re.compile(r'\{"ImportId"|Open-Ended Response$')  # Qualtrics and SurveyMonkey
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")


def column_key(name: str) -> str:
    """The same in any letter case and spacing."""
    return " ".join(name.casefold().split())


class Names(NamedTuple):
    """The keys of the columns that a reader looks for."""

    usual: frozenset[str]
    needed: str = ""  # the one that it cannot do without

    def among(self, cells: Sequence[str]) -> set[str]:
        return set(map(column_key, cells)) & self.usual


def find_header(rows: Sequence[Sequence[str]], names: Names) -> tuple[tuple[int, ...], int]:
    """How much the likeliest of these top rows looks like a header, and which one that is."""
    ranks = [
        (_rank(rows[index], index, names), index)
        for index in range(len(rows))
        if not _is_data(rows[index], rows[:index], names)
    ]
    return max(ranks, default=((), 0))


def further_headers(header: Sequence[str], rows: Sequence[Record]) -> list[int]:
    """The line numbers of a survey's extra headers, and of those of files that were joined."""
    names = [_squeezed(name) for name in header]
    longest, found = 2 * max(map(len, header)) + 2, []
    for index, (number, cells) in enumerate(rows):
        repeated = sum(
            0 < len(cell) <= longest and _squeezed(cell) == name != ""
            for cell, name in zip(cells, names, strict=False)
        )
        if index < 2 and any(map(_SURVEY_HEADER.match, cells)):
            found = [number for number, _ in rows[: index + 1]]
        elif repeated >= 2:
            found.append(number)
    return found


def reordered_header(header: Sequence[str], rows: Sequence[Record]) -> int | None:
    """The line number of a row with the header's names in other places."""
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


def _is_data(cells: Sequence[str], above: Sequence[Sequence[str]], names: Names) -> bool:
    """A title is narrower than its table or set apart, so a row under wide ones goes on with them.

    Only a row of nothing but known names is a header wherever it stands.
    """
    known, filled = names.among(cells), [cell.strip() for cell in cells if cell.strip()]
    if len(known) == len(filled):
        return False
    start = max((index for index, row in enumerate(above) if not _width(row)), default=0)
    wide = sum(
        _width(row) >= _width(cells) and sum(bool(cell.strip()) for cell in row) > 1
        for row in above[start:]
    )
    doubtful = any(map(_NUMBER.fullmatch, filled)) or (names.needed not in known and len(known) < 2)
    return wide + doubtful > 1


def _width(cells: Sequence[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _squeezed(name: str) -> str:
    return "".join(name.casefold().split())
