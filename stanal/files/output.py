"""Write a table in the format that its name asks for. Text stays text wherever it is opened."""

import gzip
import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from stanal.errors import InputError
from stanal.files.atomic import check_writable, write_bytes
from stanal.files.tables import JSON_LINES, TABLES
from stanal.files.text import extension
from stanal.messages import printable

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def as_text(cell: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def check_table_path(path: Path | None) -> None:
    if path is None:
        return
    check_writable(path)
    if extension(path) not in (*TABLES, ".txt", ""):
        raise InputError(
            f"Cannot tell a format from the name {path}. End it in {', '.join(TABLES)}."
        )


def write_table(table: pd.DataFrame, path: Path | None, choices: Sequence[str] = ()) -> None:
    """With no path, CSV goes to standard output. A workbook offers `choices` for each label."""
    kind = extension(path) if path else ".csv"
    if kind == ".xlsx":
        content = _workbook(table, choices)
    elif kind == ".parquet":
        try:
            content = table.to_parquet(index=False)
        except ImportError as error:
            raise InputError(f"Writing {path} needs pyarrow: pip install pyarrow.") from error
    elif kind in (*JSON_LINES, ".json"):
        records = table.astype(object).where(table.notna(), None).to_dict("records")
        lines = [json.dumps(record, ensure_ascii=False) for record in records]
        text = (
            "[" + ",\n".join(lines) + "]\n" if kind == ".json" else "".join(f"{n}\n" for n in lines)
        )
        content = text.encode()
    else:
        safe = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
        separator = "\t" if kind in (".tsv", ".tab") else ","
        # Without \r in the line end, Python's writer leaves a cell that holds one unquoted.
        text = safe.rename(columns=as_text).to_csv(
            sep=separator, index=False, lineterminator="\r\n"
        )
        content = text.encode()
    emit(content, path)


def emit(content: bytes, path: Path | None) -> None:
    if path is not None:
        zipped = path.suffix.lower() == ".gz"
        write_bytes(path, gzip.compress(content, mtime=0) if zipped else content)
    elif sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        sys.stdout.write(printable(content.decode().replace("\r\n", "\n")))
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()


def _workbook(table: pd.DataFrame, choices: Sequence[str]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation
    from openpyxl.worksheet.worksheet import Worksheet

    if len(table) >= 2**20:
        raise InputError("A worksheet holds at most 1,048,575 rows. Write CSV or Parquet instead.")

    def fill(sheet: Worksheet, rows: Iterable[Iterable[object]]) -> None:
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row, 1):
                if isinstance(value, str):
                    cell = sheet.cell(number, column, ILLEGAL_CHARACTERS_RE.sub(" ", value) or None)
                    cell.number_format = "@"  # what is typed here stays text too
                    if value:
                        cell.data_type = "s"
                elif not pd.isna(value):
                    sheet.cell(number, column, value)

    book = openpyxl.Workbook()
    sheet = book.active
    fill(sheet, [table.columns, *table.itertuples(index=False)])
    sheet.freeze_panes = "A2"
    letters = {name: get_column_letter(index) for index, name in enumerate(table.columns, 1)}
    for name, letter in letters.items():
        sheet.column_dimensions[letter].width = 90 if name == "text" else 16
    for cell in sheet[letters["text"]] if "text" in letters else ():
        cell.alignment = Alignment(wrap_text=True, vertical="top")
    if choices and len(table):
        classes = book.create_sheet("classes")
        classes.sheet_state = "hidden"
        fill(classes, ([choice] for choice in choices))
        menu = DataValidation("list", f"classes!$A$1:$A${len(choices)}", allow_blank=True)
        menu.add(f"{letters['label']}2:{letters['label']}{len(table) + 1}")
        sheet.add_data_validation(menu)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
