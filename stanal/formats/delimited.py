"""Comma, semicolon and tab separated text. No line is ever dropped or merged without a word."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from stanal.errors import InputError
from stanal.formats.header import TITLE_ROWS, Names, Record, find_header
from stanal.formats.text import TextParts
from stanal.messages import log

_DELIMITERS = ",\t;|"
_LONGEST_CELL = 2**31 - 1
_MOST_LINES = 200_000  # of a row of a file that is read in parts. After that, its quote is a stray.
_SERIAL = re.compile(r"\D{0,20}(\d{1,18})")


@contextmanager
def long_cells() -> Iterator[None]:
    """Raise the csv module's limit on a cell, which is the whole process's, for this block."""
    before = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def delimited_parts(
    texts: TextParts,
    path: Path,
    names: Names,
    columns: Sequence[str] | None,
    tabs: bool,
    exact: bool = False,
) -> Iterator[tuple[list[str], list[Record]]]:
    """Yield the header with each part's rows, and warn of what is valid but may be a slip.

    If `exact`, cells keep their leading spaces and their own line ends, for offsets to count.
    """
    reader, rest, start = None, "", 0
    for text, is_last in texts:
        text = rest + text
        # Unlike splitlines, this splits only at \r and \n. Files that were joined keep their marks.
        lines = [n.removeprefix("\ufeff") for n in io.StringIO(text, newline=None)]
        with long_cells():
            if reader is None:
                header, delimiter, start = _layout(lines, path, names, columns, tabs)
                fewest = _fewest_cells(lines[start : start + 200], delimiter, len(header))
                reader = _Reader(path, delimiter, len(header), fewest, delimiter == "\t")
            rows, end = reader.rows(lines, start, is_last)
            written = list(io.StringIO(text, newline="")) if exact or lines[end:] else []
            if exact:
                rows = [(n, _as_written(cells, written, n - 1, delimiter)) for n, cells in rows]
        yield header, [(reader.before + n, cells) for n, cells in rows] if reader.before else rows
        rest, start, reader.before = "".join(written[end:]), 0, reader.before + end


def _layout(
    lines: list[str], path: Path, names: Names, columns: Sequence[str] | None, tabs: bool
) -> tuple[list[str], str, int]:
    """Find the header, the delimiter, and the number of lines above the first row."""
    delimiters = sorted(_DELIMITERS, key=lambda d: (d == "\t") != tabs)
    if columns:
        header, start = list(columns), 0
        delimiter = max(delimiters, key=lambda d: _lines_of_width(lines[:200], d, len(columns)))
    else:
        tops = {d: list(_top_rows(lines, d)) for d in delimiters}
        headers = {d: find_header([cells for _, cells in tops[d]], names) for d in delimiters}
        delimiter = max(delimiters, key=lambda d: headers[d][0])
        top, index = tops[delimiter] or [(0, [])], headers[delimiter][1]
        start, header = top[index]
        if any(cell.strip() for _, cells in top[:index] for cell in cells):
            log.warning(
                f"Warning: {path}, line {top[index - 1][0] + 1}: this is taken as the header, and "
                "the lines above it as a title."
            )
    return header, "\x1f" if len(header) == 1 else delimiter, start  # in one column, all is text


def _as_written(cells: list[str], lines: list[str], first: int, delimiter: str) -> list[str]:
    row_lines = lines[first : first + 1 + "".join(cells).count("\n")]
    written = next(csv.reader(row_lines, delimiter=delimiter), [])
    return written if list(map(str.split, written)) == list(map(str.split, cells)) else cells


def _top_rows(lines: list[str], delimiter: str) -> Iterator[Record]:
    """Yield the rows among which the header may be, each with the number of its last line."""
    position = 0
    for _ in range(TITLE_ROWS):
        if position == len(lines):
            return
        reader = csv.reader(
            _from(lines, position), delimiter=delimiter, strict=True, skipinitialspace=True
        )
        try:
            cells, position = next(reader), position + reader.line_num
        except csv.Error:
            cells, position = _cells(lines[position], delimiter), position + 1
        yield position, cells


def _from(lines: list[str], first: int) -> Iterator[str]:
    return (lines[index] for index in range(first, len(lines)))


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])


def _lines_of_width(lines: list[str], delimiter: str, width: int) -> int:
    return sum(width in (line.count(delimiter) + 1, len(_cells(line, delimiter))) for line in lines)


@dataclass
class _Reader:
    """It reads the rows under the header, a part of the file at a time."""

    path: Path
    delimiter: str
    width: int
    fewest: int  # cells that a row may have
    may_be_plain: bool  # whether it has tabs, and each line so far has the cells of a row
    before: int = 0  # lines of the file that lie before this part
    is_plain: bool = False  # whether quotes have turned out to be text
    had_quotes: bool = False  # whether an earlier part would have been read otherwise if so

    def rows(self, lines: list[str], start: int, is_last: bool) -> tuple[list[Record], int]:
        """Give the rows, and the number of lines that they take up. The rest are of an open row.

        Quotes mean what they do in CSV, unless lines with tabs only make sense without them.
        """
        plain = self._plain(lines, start) if self.may_be_plain else None
        self.may_be_plain = plain is not None
        if self.is_plain and plain is not None:
            return plain, len(lines)
        rows, strays, end = self._quoted(lines, start, is_last)
        joined = _joined_rows(lines[:end], start, self.delimiter, self.width, rows)
        was_plain, self.is_plain = self.is_plain, self.may_be_plain and bool(strays or joined)
        if was_plain or (self.is_plain and self.had_quotes):
            log.warning(
                f"Warning: {self.path}: before line {self.before + 1}, double quotes were read as "
                f"{'text' if was_plain else 'enclosing cells'}, but later lines do not allow that. "
                "To have them all read alike, write the file with one program."
            )
        if self.is_plain and plain is not None:
            return plain, len(lines)
        self.had_quotes |= plain is not None and rows != plain[: len(rows)]
        if joined:
            first, last = (self.before + number for number in joined[0])
            log.warning(
                f"Warning: {self.path}, lines {first} to {last}: quotes make these one row, though "
                f"each could be a row itself ({len(joined)} such). If a quote there is part of a "
                "text, remove it."
            )
        short = [n for n, cells in rows if len(cells) < self.width and "".join(cells).strip()]
        if 0 < len(short) <= len(rows) / 2:
            log.warning(
                f"Warning: {self.path}, line {self.before + short[0]}: the last cells are missing, "
                f"and count as empty ({len(short)} such). If a text goes on in the next line, put "
                "double quotes around it."
            )
        return rows, end

    def _plain(self, lines: list[str], start: int) -> list[Record] | None:
        """Give each line as a row with its quotes as text, or None if some line is no row."""
        numbered = enumerate(lines[start:], start + 1)
        rows = [(n, line.rstrip("\n").split("\t")) for n, line in numbered if line.strip()]
        return rows if all(len(cells) == self.width for _, cells in rows) else None

    def _quoted(
        self, lines: list[str], position: int, is_last: bool
    ) -> tuple[list[Record], int, int]:
        """Read by the rules of CSV, and count the lines whose quotes had to be taken as text."""
        rows, strays, delimiter, width = [], 0, self.delimiter, self.width
        while position < len(lines):
            first = position
            reader = csv.reader(
                _from(lines, first),
                delimiter=delimiter,
                strict=True,
                skipinitialspace=delimiter != "\t",
            )
            try:
                for cells in reader:
                    if lines[position].strip():
                        if not _fits(cells, self.fewest, width):
                            break
                        rows.append((position + 1, cells))
                    position = first + reader.line_num
            except csv.Error:
                is_open = first + reader.line_num == len(lines) and not is_last
                if is_open and len(lines) - position < _MOST_LINES:
                    break
            if position < len(lines):
                cells = lines[position].rstrip("\n").split(delimiter)
                if len(cells) < width or not _fits(cells, self.fewest, width):
                    raise InputError(
                        f"{self.path}, line {self.before + position + 1}: expected {width} cells "
                        f"but found {len(cells)}. Put double quotes around any text that holds "
                        f"{delimiter!r} or a line break, and double the quotes inside it."
                    )
                rows.append((position + 1, cells))
                position, strays = position + 1, strays + 1
        return rows, strays, position


def _joined_rows(
    lines: list[str], start: int, delimiter: str, width: int, rows: list[Record]
) -> list[tuple[int, int]]:
    """Find the first and last lines of rows that two stray quotes may have made of several.

    Each line must have the cells of a row. That happens by chance in sound files too, so the file
    must also have quotes that no CSV writer leaves, or the lines must go on with some column.
    """
    column = cache(lambda place: {cells[place] for _, cells in rows if place < len(cells)})
    loose, joined = cache(lambda: _has_loose_quotes("".join(lines[start:]), delimiter)), []
    for first, cells in rows:
        if not (breaks := "".join(cells).count("\n")):
            continue
        row_lines = (line for line in lines[first - 1 : first + breaks] if line.strip())
        split = [line.rstrip("\n").split(delimiter) for line in row_lines]
        if (
            len(split) > 1
            and all(len(each) == width for each in split)
            and (
                loose()
                or any(
                    _goes_on([each[place] for each in split], column(place), len(rows))
                    for place in range(width)
                )
            )
        ):
            joined.append((first, first + breaks))
    return joined


def _has_loose_quotes(text: str, delimiter: str) -> bool:
    inside = f"[^{re.escape(delimiter)}\n]"
    return '"' in re.sub(f'(?<!{inside}) *+"(?:[^"]++|"")*+"(?!{inside})', "", text)


def _goes_on(cells: list[str], column: set[str], rows: int) -> bool:
    """Tell whether these cells fill a gap in a column's serial numbers, or are its classes."""
    if len(column) < rows:
        return all(cells) and column.issuperset(cells)
    numbers = [int(match[1]) for cell in cells if (match := _SERIAL.fullmatch(cell))]
    counted = len(numbers) == len(cells) and numbers == [
        *range(numbers[0], numbers[0] + len(cells))
    ]
    return counted and len(column.intersection(cells)) == 1


def _fewest_cells(lines: list[str], delimiter: str, width: int) -> int:
    """Give how few cells a row may have.

    People leave out a last empty cell, and some programs leave out several from many rows.

    Of a row that a line break has cut in two, though, one part has at most half of the cells.
    """
    counts = Counter(len(cells) for cells in csv.reader(lines, delimiter=delimiter) if cells)
    most = [count for count, rows in counts.items() if count > 1 and 2 * rows > counts.total()]
    many = [count for count, rows in counts.items() if rows > 2 and 4 * rows > counts.total()]
    return min([width - 1, *most, *(count for count in many if 2 * count > width + 1)])


def _fits(cells: list[str], fewest: int, width: int) -> bool:
    """Tell whether a row has a fitting number of cells.

    Spreadsheets add empty cells, and empty rows.
    """
    filled = any(cell.strip() for cell in cells)
    return not filled or (len(cells) >= fewest and not "".join(cells[width:]).strip())
