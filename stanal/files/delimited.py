"""Comma, semicolon and tab separated text. No line is ever dropped or merged without a word."""

import csv
import io
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from stanal.errors import InputError

Record = tuple[int, list[str]]  # a line number and cells
TITLE_LINES = 20  # how far down a header may stand
_DELIMITERS = ",\t;|"
_LONGEST_CELL = 2**31 - 1


def parse_delimited(
    text: str, path: Path, wanted: Collection[str], columns: Sequence[str] | None, tabs: bool
) -> tuple[list[str], list[Record], list[str]]:
    """The header, the rows, and any doubts. `wanted` names, in lower case, mark the header."""
    csv.field_size_limit(_LONGEST_CELL)
    lines = io.StringIO(text, newline=None).readlines()  # unlike splitlines, only at \r and \n
    delimiters = sorted(_DELIMITERS, key=lambda d: (d == "\t") != tabs)
    if columns:
        header, start = list(columns), 0
        delimiter = max(delimiters, key=lambda d: _lines_of_width(lines[:200], d, len(columns)))
    else:
        tops = {d: [_cells(line, d) for line in lines[:TITLE_LINES]] for d in delimiters}
        delimiter = max(delimiters, key=lambda d: max(map(_rank(wanted), tops[d]), default=()))
        position = find_header(tops[delimiter], wanted)
        header, start = (tops[delimiter] or [[]])[position], position + 1
    if len(header) == 1:
        delimiter = "\x1f"  # in a file of one column, a comma is text
    rows = _rows(lines, start, delimiter, len(header), path)
    return header, rows, list(_doubts(lines, start, delimiter, len(header), rows))


def _doubts(
    lines: list[str], start: int, delimiter: str, width: int, rows: list[Record]
) -> Iterator[str]:
    """What is valid as it was read, but may well be a slip."""
    if any(line.strip(_DELIMITERS + " \n") for line in lines[: max(start - 1, 0)]):
        yield f"line {start}: this is taken as the header, and the lines above it as a title."
    merged = [
        (first, first + breaks)
        for first, cells in rows
        if (breaks := "".join(cells).count("\n"))
        and all(line.count(delimiter) == width - 1 for line in lines[first - 1 : first + breaks])
    ]
    if merged:
        yield (
            f"lines {merged[0][0]} to {merged[0][1]}: quotes make these one row, though each could "
            f"be a row itself ({len(merged)} such). If a quote there is part of a text, remove it."
        )
    short = [number for number, cells in rows if len(cells) < width and "".join(cells).strip()]
    if 0 < len(short) <= len(rows) / 2:
        yield (
            f"line {short[0]}: the last cell is missing, and counts as empty ({len(short)} such). "
            "If a text goes on in the next line, put double quotes around it."
        )


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first of the rows that has the most wanted names, and then the most cells."""
    ranks = list(map(_rank(wanted), rows))
    return ranks.index(max(ranks)) if ranks else 0


def _rank(wanted: Collection[str]) -> Callable[[Sequence[str]], tuple[int, int]]:
    def rank(cells: Sequence[str]) -> tuple[int, int]:
        names = {cell.strip().casefold() for cell in cells} - {""}
        known = sum(name in wanted for name in names)
        width = max((n for n, cell in enumerate(cells, 1) if cell.strip()), default=0)
        return known, width if known else min(len(names), 2)

    return rank


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])


def _lines_of_width(lines: list[str], delimiter: str, width: int) -> int:
    return sum(width in (line.count(delimiter) + 1, len(_cells(line, delimiter))) for line in lines)


def _rows(lines: list[str], start: int, delimiter: str, width: int, path: Path) -> list[Record]:
    """Quotes mean what they do in CSV, unless the lines only make sense without them."""
    numbered = [(n, line) for n, line in enumerate(lines[start:], start + 1) if line.strip()]
    regular = width > 1 and all(line.count(delimiter) == width - 1 for _, line in numbered)
    rows, strays = _quoted_rows(lines, start, delimiter, width, path)
    if regular and delimiter == "\t" and (strays or len(rows) < len(numbered)):
        return [(number, line.rstrip("\n").split("\t")) for number, line in numbered]
    return rows


def _quoted_rows(
    lines: list[str], position: int, delimiter: str, width: int, path: Path
) -> tuple[list[Record], int]:
    """Also count the lines whose quotes had to be taken as text."""
    rows, strays = [], 0
    while position < len(lines):
        first = position
        source = (lines[index] for index in range(first, len(lines)))
        reader = csv.reader(
            source, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t"
        )
        try:
            for cells in reader:
                if lines[position].strip():
                    if not _fits(cells, width):
                        break
                    rows.append((position + 1, cells))
                position = first + reader.line_num
        except csv.Error:
            pass
        if position < len(lines):
            cells = lines[position].rstrip("\n").split(delimiter)
            if len(cells) < width or not _fits(cells, width):
                raise InputError(
                    f"{path}, line {position + 1}: expected {width} cells but found {len(cells)}. "
                    f"Put double quotes around any text that holds {delimiter!r} or a line break, "
                    "and double the quotes inside it."
                )
            rows.append((position + 1, cells))
            position, strays = position + 1, strays + 1
    return rows, strays


def _fits(cells: list[str], width: int) -> bool:
    """People leave out a last empty cell, and spreadsheets add empty ones."""
    filled = any(cell.strip() for cell in cells)
    return not filled or (len(cells) >= width - 1 and not "".join(cells[width:]).strip())
