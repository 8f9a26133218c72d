"""Read a table as text cells, so that `007`, `NA` and `1.0` arrive as they were written."""

import io
import json
import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from stanal.errors import InputError
from stanal.files.delimited import TITLE_LINES, Record, find_header, parse_delimited
from stanal.files.text import Encodings, extension, read_bytes, read_text
from stanal.messages import listed, log

JsonRecords: TypeAlias = list[tuple[int, Any]]  # values of any type, each with its line or place
JSON_LINES = (".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".tab", ".json", *JSON_LINES, ".xlsx", ".parquet")
UNREAD = (".xls", ".ods", ".numbers")


class Table(NamedTuple):
    path: Path
    cells: pd.DataFrame  # strings, indexed by line number
    nameless: bool = False  # whether a column with no name, which is left out, holds anything

    def find(self, *names: str | None) -> str | None:
        """The column called by the first of these names that there is, in any letter case."""
        for name in filter(None, names):
            matches = [c for c in self.cells.columns if c.casefold() == name.strip().casefold()]
            exact = [c for c in matches if c == name.strip()]
            if len(exact or matches) > 1:
                raise InputError(
                    f"{self.path} has several columns named {name!r}. Rename all but one."
                )
            if matches:
                return (exact or matches)[0]
        return None

    def require(self, *names: str | None, cure: str) -> str:
        if column := self.find(*names):
            return column
        wanted = next(filter(None, names))
        raise InputError(
            f"{self.path} has no column {wanted!r}; its columns are "
            f"{listed(name[:40] for name in self.cells.columns)}. {cure}"
        )

    def places(self) -> list[str]:
        """Where each row is, for messages."""
        unit = "row" if extension(self.path) in (".xlsx", ".parquet", ".json") else "line"
        return [f"{self.path}, {unit} {line}" for line in self.cells.index]


def read_table(
    path: Path,
    wanted: Iterable[str | None] = (),
    columns: Sequence[str] | None = None,
    encoding: Encodings = None,
    quiet: bool = False,
) -> Table:
    """`wanted` column names tell the header from title rows; `columns` stands for no header."""
    names = {name.casefold() for name in wanted if name}
    kind = extension(path)
    if kind == ".xlsx":
        header, rows = _worksheet(path, names, columns)
    elif kind == ".parquet":
        header, rows = _parquet(path)
    elif kind in UNREAD:
        raise InputError(f"{path}: this kind of spreadsheet is not read. Save it as .xlsx or CSV.")
    else:
        text = read_text(path, encoding)
        if kind in (*JSON_LINES, ".json") or (kind not in TABLES and text.startswith('{"')):
            header, rows = _objects(json_records(text, path), path)
        else:
            header, rows, doubts = parse_delimited(
                text, path, names, columns, kind not in (".csv", "")
            )
            for doubt in () if quiet else doubts:
                log.warning(f"Warning: {path}, {doubt}")
    if not any(name.strip() for name in header):
        raise InputError(f"{path} is empty. It needs a header and a row for each text.")
    width = len(header)
    rows = [(n, cells) for n, cells in rows if len(cells) == width == 1 or "".join(cells).strip()]
    frame = pd.DataFrame(
        [cells[:width] + [""] * (width - len(cells)) for _, cells in rows],
        index=[number for number, _ in rows],
        columns=[name.strip() for name in header],
        dtype=object,
    )
    named = frame.columns != ""
    beyond = (cell for _, cells in rows for cell in cells[width:])
    nameless = any(map(str.strip, chain(frame.loc[:, ~named].values.flat, beyond)))
    return Table(path, frame.loc[:, named], nameless)


def json_records(text: str, path: Path) -> JsonRecords:
    """Numbered values of a JSON array or of JSON Lines. Numbers stay as they were written."""
    decoder = json.JSONDecoder(parse_float=str, parse_constant=lambda _: None, strict=False)
    records, line, position = [], 1, 0
    gaps = re.compile(r"[\s\ufeff\x1a]*")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    while (gap := gaps.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", position, gap.end())
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too large or too deeply nested")
            line = getattr(error, "lineno", line) if text.lstrip().startswith("[") else line
            raise InputError(
                f"{path}, line {line}: not valid JSON ({reason}). Mend or remove that line."
            ) from error
        records.append((line, value))
        line += text.count("\n", gap.end(), position)
    if len(records) == 1 and isinstance(records[0][1], list):
        return list(enumerate(records[0][1], 1))
    return records


def _objects(records: JsonRecords, path: Path) -> tuple[list[str], list[Record]]:
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {number}: expected an object like {{"text": "..."}}.')
    # A key that some records spell in another case is one column.
    spellings: dict[str, str] = {}
    for key in dict.fromkeys(key for _, record in records for key in record):
        spellings.setdefault(key.casefold(), key)
    rows = []
    for number, record in records:
        folded = {key.casefold(): value for key, value in record.items()}
        rows.append(
            (number, [_cell(record.get(key, folded.get(fold))) for fold, key in spellings.items()])
        )
    return list(map(_cell, spellings.values())), rows


def _cell(value: object) -> str:
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if pd.isna(value) else str(value)


def _worksheet(
    path: Path, wanted: Collection[str], columns: Sequence[str] | None
) -> tuple[list[str], list[Record]]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
                rows = [[unescape(_cell(value)) for value in row] for row in sheet.values]
                if sheet.sheet_state == "visible" and any(map(any, rows)):
                    sheets[sheet.title] = rows
    except Exception as error:  # zip, XML and openpyxl errors have no common base
        raise InputError(f"{path} is not a whole .xlsx workbook. Save it again.") from error
    fitting = {
        title: rows
        for title, rows in sheets.items()
        if any(cell.strip().casefold() in wanted for row in rows[:TITLE_LINES] for cell in row)
    } or sheets
    if len(fitting) > 1:
        raise InputError(
            f"{path} has data on the sheets {listed(fitting)}. Save each as its own file."
        )
    rows = next(iter(fitting.values()), [[]])
    if columns:
        return list(columns), list(enumerate(rows, 1))
    top = find_header(rows[:TITLE_LINES], wanted)
    if any(map(any, rows[:top])):
        log.info(f"{path}: the header is row {top + 1}, and the rows above it count as a title.")
    return rows[top], list(enumerate(rows[top + 1 :], top + 2))


def _parquet(path: Path) -> tuple[list[str], list[Record]]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"Reading {path} needs pyarrow: pip install pyarrow.") from error
    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(path))).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file. Write it again.") from error
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    cells = zip(*(map(_cell, table[name].to_pylist()) for name in names), strict=True)
    return names, [(number, list(row)) for number, row in enumerate(cells, 1)]
