"""Read a table as text cells, so that `007`, `NA` and `1.0` arrive as they were written."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from stanal.errors import InputError
from stanal.formats.cells import UncomputedCell, as_cell, typed_cell
from stanal.formats.delimited import delimited_parts
from stanal.formats.header import (
    TITLE_ROWS,
    Names,
    Record,
    column_key,
    find_header,
    further_headers,
    reordered_header,
    two_row_header,
)
from stanal.formats.records import (
    RECORDS,
    Records,
    by_rows,
    field,
    json_parts,
    parquet_parts,
    unwrapped,
)
from stanal.formats.references import (
    Reference,
    holds_references,
    papers,
    parse_references,
    reference_id,
    refuse_other_exports,
)
from stanal.formats.text import Encodings, extension, joined, only_member, text_parts
from stanal.marks import ERROR_CELL
from stanal.messages import listed, log

TABLES = (".csv", ".tsv", ".tab", ".xlsx", *RECORDS)
UNREAD = (".xls", ".ods", ".numbers")


class Paper(NamedTuple):
    """What the records of one paper have become."""

    id: str  # of its row
    texts: frozenset[str]  # of all its records


class Table(NamedTuple):
    """A table, or a part of one, as columns of text cells."""

    path: Path
    cells: pd.DataFrame  # strings, indexed by line number
    nameless: bool  # whether a column with no name, which is left out, holds anything
    uncomputed: Mapping[str, int]  # the columns that have a Formula, each with a row of one
    references: tuple[Reference, ...] | None = None  # its rows, if it is a RIS or PubMed file

    def find(self, *names: str | None) -> str | None:
        """Find the column with the first of these names that there is, in any letter case."""
        for name in filter(None, names):
            matches = [c for c in self.cells.columns if column_key(c) == column_key(name)]
            exact = [c for c in matches if c == name.strip()]
            if len(exact or matches) > 1:
                raise InputError(
                    f"{self.path} has several columns named {name!r}. Rename all but one."
                )
            if matches:
                return self.computed((exact or matches)[0])
        return None

    def computed(self, column: str) -> str:
        """Give back the name of a column whose values are needed, if it has them all."""
        if column in self.uncomputed:
            errors = sorted(filter(ERROR_CELL.fullmatch, set(self.cells[column])))
            mend = f" mend its errors {listed(errors, 3)}," if errors else ""
            raise InputError(
                f"{self.path}, row {self.uncomputed[column]}: the formula in {column!r} was never "
                f"computed. Open the workbook in a spreadsheet, have that recalculate it,{mend} "
                "and save it again."
            )
        return column

    def require(self, *names: str | None, cure: str) -> str:
        """Find a column as `find` does, or refuse the table with this cure."""
        if column := self.find(*names):
            return column
        wanted = next(filter(None, names))
        nearest = sorted(self.cells.columns, key=lambda c: column_key(wanted) not in column_key(c))
        raise InputError(
            f"{self.path} has no column {wanted!r}; its columns are "
            f"{listed(name[:60] for name in nearest)}. {cure}"
        )

    def places(self) -> list[str]:
        """Say where each row is, for messages."""
        unit = row_unit(self.path)
        return [f"{self.path}, {unit} {line}" for line in self.cells.index]


def read_table(
    path: Path,
    wanted: Iterable[str | None] = (),
    columns: Sequence[str] | None = None,
    encoding: Encodings = None,
    needed: str = "",
    exact: bool = False,
) -> Table:
    """Read a table of any format as text cells.

    `wanted` column names tell the header from title rows, and most of all the one `needed`.

    `columns` stands for no header, and with `exact` cells keep their spaces and their types.
    """
    [table] = table_parts(path, wanted, columns, encoding, needed, exact)
    return table


def table_parts(
    path: Path,
    wanted: Iterable[str | None],
    columns: Sequence[str] | None,
    encoding: Encodings,
    needed: str,
    exact: bool,
    size: int | None = None,
) -> Iterator[Table]:
    """Read a table as `read_table` does, but about `size` bytes at a time if its format allows."""
    path = only_member(path)
    names = Names(frozenset(map(column_key, filter(None, (*wanted, needed)))), column_key(needed))
    kind = extension(path)
    is_text = kind not in (".xlsx", ".parquet", *UNREAD)
    texts = text_parts(path, encoding, size) if is_text else iter([("", True)])
    texts = chain([first := next(texts)], texts)
    if holds_references(first[0], anywhere=kind not in TABLES):
        yield _of_references(path, parse_references(joined(texts, path), path))
        return
    if kind not in TABLES:
        refuse_other_exports(first[0], path)
    if kind in UNREAD:
        raise InputError(f"{path}: this kind of spreadsheet is not read. Save it as .xlsx or CSV.")
    parts: Iterator[tuple[list[str], list[Record]]]
    if kind == ".xlsx":
        parts = iter([_worksheet(path, names, columns, exact)])
    elif kind == ".parquet":
        parts = _object_parts(parquet_parts(path, size), names, path, exact)
    elif kind in RECORDS or (kind not in TABLES and first[0].startswith('{"')):
        records = json_parts(texts, path)
        records = chain([_row_by_row(next(records), names, path)], records)
        parts = _object_parts((([], each) for each in records), names, path, exact)
    else:
        parts = delimited_parts(texts, path, names, columns, kind not in (".csv", ""), exact)
    header, rows = next(parts)
    if not any(name.strip() for name in header):
        raise InputError(f"{path} is empty. It needs a header and a row for each text.")
    if rows and (both := two_row_header(header, rows[0][1], names)) and {*both} - {*header}:
        log.remark(
            f"{path}: the header has two rows, which make names such as "
            f"{next(new for new in both if new not in header)!r}."
        )
        header, rows = both, rows[1:]
    yield _table(path, header, rows)
    for columns_so_far, rows in parts:  # later objects may have further keys
        yield _table(path, [*header, *columns_so_far[len(header) :]], rows)


def _table(path: Path, header: list[str], rows: list[Record]) -> Table:
    width, uncomputed = len(header), {}
    if extension(path) == ".xlsx":
        pairs = ((n, pair) for n, cells in rows[::-1] for pair in zip(header, cells, strict=False))
        uncomputed = {
            name.strip(): n for n, (name, cell) in pairs if isinstance(cell, UncomputedCell)
        }
    if uncomputed:  # they are often filled down past the last row
        rows = [row for row in rows if any(c and not isinstance(c, UncomputedCell) for c in row[1])]
    rows = [(n, cells) for n, cells in rows if len(cells) == width == 1 or "".join(cells).strip()]
    rows = _without_headers(header, rows, path)
    frame = pd.DataFrame(
        [cells[:width] + [""] * (width - len(cells)) for _, cells in rows],
        index=[number for number, _ in rows],
        columns=[name.strip() for name in header],
        dtype=object,
    )
    named = frame.columns != ""
    beyond = (cell for _, cells in rows for cell in cells[width:])
    nameless = any(map(str.strip, chain(frame.loc[:, ~named].values.flat, beyond)))
    return Table(path, frame.loc[:, named], nameless, uncomputed)


def without_duplicates(tables: Sequence[Table]) -> tuple[list[Table], dict[str, Paper]]:
    """Leave one row for each paper in RIS and PubMed files, and give each record's id its paper.

    The order of the files changes neither the rows nor which file has each.
    """
    files = sorted((table for table in tables if table.references), key=lambda table: table.path)
    places = [(table.path, line) for table in files for line in table.cells.index]
    records = [record for table in files for record in table.references or ()]
    ids = [name for table in files for name in table.cells["id"]]
    kept: dict[Path, dict[int, Reference]] = {table.path: {} for table in files}
    names, by_id = {}, dict[str, Paper]()
    for group in papers(records, ids):
        copies, (path, line) = [records[n] for n in group], places[group[0]]
        paper = Paper(min(ids[n] for n in group), frozenset(copy.text for copy in copies))
        fields = (next(filter(None, values), "") for values in zip(*copies, strict=True))
        kept[path][line], names[path, line] = Reference(*fields), paper.id
        by_id |= {ids[n]: paper for n in group}
    if merged := len(records) - len(names):
        log.remark(
            f"{len(records):,} records are read as {len(names):,}, with {merged:,} merged as "
            f"{'a duplicate' if merged == 1 else 'duplicates'}."
        )
    left = {
        path: _of_references(
            path, dict(sorted(rows.items())), [names[path, n] for n in sorted(rows)]
        )
        for path, rows in kept.items()
    }
    return [left.get(table.path, table) for table in tables], by_id


def _of_references(path: Path, by_line: Mapping[int, Reference], ids: Sequence[str] = ()) -> Table:
    records = tuple(by_line.values())
    pairs = zip(ids or map(reference_id, records), records, strict=True)
    rows = [(name, record.text, *record) for name, record in pairs]
    cells = pd.DataFrame(rows, list(by_line), ["id", "text", *Reference._fields], dtype=object)
    return Table(path, cells, False, {}, records)


def row_unit(path: Path) -> str:
    """Give the word for a place in this file: a row or a line."""
    return "row" if extension(path) in (".xlsx", ".parquet", ".json") else "line"


def _object_parts(
    parts: Iterable[tuple[list[str], Records]], names: Names, path: Path, exact: bool
) -> Iterator[tuple[list[str], list[Record]]]:
    """Yield the columns and rows of each part. Later parts keep the columns of earlier ones."""
    header: list[str] = []
    for declared, records in parts:
        header, rows = _objects(records, names, path, exact, [*header, *declared])
        yield header, rows


def _without_headers(header: list[str], rows: list[Record], path: Path) -> list[Record]:
    if number := reordered_header(header, rows):
        raise InputError(
            f"{path}, {row_unit(path)} {number}: this is the header again, with its columns in "
            "another order. Pass the files that were joined here one by one."
        )
    if not (numbers := further_headers(header, rows)):
        return rows
    log.remark(
        f"{path}, {row_unit(path)} {numbers[0]}: this is a header too, and is passed over "
        f"({len(numbers)} such)."
    )
    skipped = set(numbers)
    return [row for row in rows if row[0] not in skipped]


def _row_by_row(records: Records, names: Names, path: Path) -> Records:
    """Give a record for each row.

    A lone object may be a whole table, by columns or with its rows under some key.
    """
    keys = [names.needed] if names.needed else sorted(names.usual - {"id"})
    records = unwrapped(records, keys, path)
    if len(records) != 1 or not isinstance(whole := records[0][1], dict):
        return records
    values = [field(whole, name) for name in names.usual]
    if any(isinstance(value, str | int) for value in values):
        return records
    if any(value is not None for value in values) and (rows := by_rows(whole)) is not None:
        return rows
    if any(isinstance(value, list | dict) for value in whole.values()):
        raise InputError(
            f"{path} is one JSON object, with the keys {listed(whole)}. Write an array of objects "
            "or an object on each line; in pandas, that is to_json(orient='records')."
        )
    return records


def _objects(
    records: Records, names: Names, path: Path, exact: bool, earlier: Sequence[str]
) -> tuple[list[str], list[Record]]:
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {number}: expected an object like {{"text": "..."}}.')
    # A key that some records spell in another case is one column.
    spellings: dict[str, str] = {}
    keys = dict.fromkeys(key for _, record in records for key in record)
    inner = [
        name
        for name in sorted(names.usual - set(map(column_key, keys)))
        if "." in name and any(field(record, name) is not None for _, record in records)
    ]
    for key in (*earlier, *keys, *inner):
        spellings.setdefault(key.casefold(), key)

    def cell(value: object) -> str:
        return typed_cell(value) if exact or isinstance(value, list) else as_cell(value)

    rows = []
    for number, record in records:
        folded = {key.casefold(): value for key, value in record.items()}
        folded |= {name: field(record, name) for name in inner}
        values = [record.get(key, folded.get(fold)) for fold, key in spellings.items()]
        rows.append((number, list(map(cell, values))))
    return list(map(as_cell, spellings.values())), rows


def _worksheet(
    path: Path, names: Names, columns: Sequence[str] | None, exact: bool
) -> tuple[list[str], list[Record]]:
    from stanal.formats.workbook import CLASSES, Sheet, read_sheets  # it is slow to import

    sheets = read_sheets(path, exact)
    fitting = {
        title: sheet
        for title, sheet in sheets.items()
        if any(map(names.among, sheet.rows[:TITLE_ROWS]))
    } or sheets
    if len(fitting) > 1 and names.needed != "class":  # a batch lists its classes on a second sheet
        fitting.pop(CLASSES, None)
    if len(fitting) > 1:
        raise InputError(
            f"{path} has data on the sheets {listed(fitting)}. Save each as its own file."
        )
    sheet = next(iter(fitting.values()), Sheet([[]], []))
    if columns:
        return list(columns), sheet.from_row(1)
    _, top = find_header(sheet.rows[:TITLE_ROWS], names)
    if any(map(any, sheet.rows[:top])):
        log.remark(f"{path}: the header is row {top + 1}, and the rows above it count as a title.")
    return sheet.rows[top], sheet.from_row(top + 2)
