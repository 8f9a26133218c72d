"""Read and write .xlsx, through openpyxl."""

import io
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path

import openpyxl
import pandas as pd
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles import Alignment
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from stanal.errors import InputError
from stanal.formats.cells import Typed, as_cell
from stanal.formats.stamp import STAMP
from stanal.formats.text import check_size, read_bytes
from stanal.messages import log

CLASSES = "classes"  # the title of a batch's second sheet
_MOST_ROWS = 2**20
_LONGEST_CELL = 32_767
# What XML cannot hold is written as _x001B_, and so is the underscore of text that looks like that.
_ESCAPED = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """As they are written. openpyxl's own undoes the escape of an underscore, and no other."""
        if part := self.package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()


def read_sheets(path: Path, cell: Callable[[object], str]) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet that holds anything."""
    content, sheets = io.BytesIO(read_bytes(path)), {}
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            reader = _Reader(content, read_only=True, data_only=True)
            parts = (part for part in reader.archive.infolist() if "/media/" not in part.filename)
            check_size(sum(part.file_size for part in parts), path)
            reader.read()
            for sheet in reader.wb.worksheets:
                sheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
                if sheet.sheet_state == "visible":
                    values = islice(sheet.values, _MOST_ROWS + 1)
                    sheets[sheet.title] = [_cells(row, cell) for row in values]
                    if len(sheets[sheet.title]) > _MOST_ROWS:
                        raise ValueError("more rows than a sheet can have")
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zip, XML and openpyxl errors have no common base
        raise InputError(f"{path} is not a whole .xlsx workbook. Save it again.") from error
    return {title: rows for title, rows in sheets.items() if any(map(any, rows))}


def format_workbook(table: pd.DataFrame, choices: Mapping[str, str]) -> bytes:
    """It offers `choices` for each label. If they have definitions, a second sheet shows those."""
    if len(table) >= _MOST_ROWS:
        raise InputError("A worksheet holds at most 1,048,575 rows. Write CSV or Parquet instead.")
    book = openpyxl.Workbook()
    sheet = book.active
    _fill(sheet, [table.columns, *table.itertuples(index=False)])
    sheet.freeze_panes = "A2"
    letters = {name: get_column_letter(index) for index, name in enumerate(table.columns, 1)}
    for (name, cells), letter in zip(table.head(100).items(), letters.values(), strict=False):
        longest = 0 if name == STAMP else max((len(str(cell)) for cell in cells), default=0)
        sheet.column_dimensions[letter].width = 90 if name == "text" else min(max(longest, 16), 60)
    for cell in sheet[letters["text"]] if "text" in letters else ():
        cell.alignment = Alignment(wrap_text=True, vertical="top")
    if choices and len(table):
        _list_classes(book.create_sheet(CLASSES), choices)
        menu = DataValidation("list", f"{CLASSES}!$A$1:$A${len(choices)}", allow_blank=True)
        menu.add(f"{letters['label']}2:{letters['label']}{len(table) + 1}")
        sheet.add_data_validation(menu)
    content = io.BytesIO()
    try:
        book.save(content)
    except Exception as error:  # lxml, if openpyxl has it, raises no OSError for a full disk
        reason = getattr(error, "strerror", error)
        raise InputError(
            f"Cannot make the workbook in {tempfile.gettempdir()}: {reason}. Free some "
            "space there, set TMPDIR to another folder, or write CSV."
        ) from error
    return content.getvalue()


def _list_classes(sheet: Worksheet, choices: Mapping[str, str]) -> None:
    _fill(sheet, choices.items())
    sheet.sheet_state = "visible" if any(choices.values()) else "hidden"
    sheet.protection.sheet = True  # what was typed here would never be read
    sheet.column_dimensions["A"].width, sheet.column_dimensions["B"].width = 30, 100
    for cell in (*sheet["A"], *sheet["B"]):
        cell.alignment = Alignment(wrap_text=True, vertical="top")


def _cells(row: Sequence[object], cell: Callable[[object], str]) -> list[str]:
    """Up to the last that has a value. One that is only formatted can lie far beyond it."""
    cells: list[str] = []
    left = len(row) - row.count(None)
    for value in row:
        if not left:
            break
        cells.append(cell(unescape(as_cell(value)) if isinstance(value, str) else value))
        left -= value is not None
    return cells


def _fill(sheet: Worksheet, rows: Iterable[Iterable[object]]) -> None:
    cut = []
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            if isinstance(value, Typed) and _fits_a_cell(value.value):
                sheet.cell(number, column, value.value)
            elif isinstance(value, str):
                text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
                if len(text) > _LONGEST_CELL:
                    cut.append(number)
                cell = sheet.cell(number, column, text or None)
                cell.number_format = "@"  # what is typed here stays text too
                if value:
                    cell.data_type = "s"
            elif not pd.isna(value):
                sheet.cell(number, column, value)
    if cut:
        log.warning(
            f"Warning: a workbook's cell holds {_LONGEST_CELL:,} characters, so the text in row "
            f"{cut[0]} is cut ({len(cut)} such). To read it whole, write CSV."
        )


def _fits_a_cell(value: object) -> bool:
    """A workbook rounds numbers to 15 digits, and knows no time zones."""
    if isinstance(value, int | float | Decimal):
        return -(10**15) < value < 10**15
    return isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
