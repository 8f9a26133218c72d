"""Read and write .xlsx, through openpyxl."""

import io
import re
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import openpyxl
import pandas as pd
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles import Alignment
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._read_only import ReadOnlyWorksheet
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from stanal.arrays import Json
from stanal.errors import InputError
from stanal.formats.cells import Typed, UncomputedCell, as_cell, typed_cell
from stanal.formats.stamp import STAMP
from stanal.formats.text import check_size, read_bytes
from stanal.messages import log

CLASSES = "classes"  # the title of a batch's second sheet
MOST_ROWS = 2**20
_LONGEST_CELL, _LONGEST_FORMAT = 32_767, 255
# What XML cannot hold is written as _x001B_, and so is the underscore of text that looks like that.
_ESCAPED = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_UNSHOWN = re.compile(r"\[[^\]]*\]|[_*].")  # in a number's format: colours, locales and spacing
_PADDING = re.compile(r"""((?:\\.|"[^"]*"|[-0 ])*)(?:\.0+)?""")  # zeros, with marks between
_PLACE = re.compile(r"""(?<!\\)0(?=(?:[^"]*"[^"]*")*[^"]*$)""")  # a zero that stands for a digit


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """Read the shared strings as written. openpyxl's own undoes one escape, and no other."""
        if part := self.package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Element) -> Json:
        """Give the formula as well as its value. openpyxl's own gives one or the other."""
        cell = super().parse_cell(element)
        is_empty_text = element.get("t") == "str" and element.find(VALUE_TAG) is not None
        if element.find(FORMULA_TAG) is not None and not (is_empty_text and not cell["value"]):
            formula = self.parse_formula(element) if cell["value"] in (None, 0) else ""
            cell["formula"] = formula if isinstance(formula, str) else getattr(formula, "text", "=")
        return cell


class Sheet(NamedTuple):
    rows: list[list[str]]
    merged: list[CellRange]

    def from_row(self, first: int) -> list[tuple[int, list[str]]]:
        """Number the rows from this one on. A cell that is merged down is in each of its rows."""
        for cells in (each for each in self.merged if each.min_row >= first):
            top, *others = self.rows[cells.min_row - 1 : cells.max_row] or [[]]
            for row in filter(any, others) if len(top) >= cells.min_col else ():
                row += [""] * (cells.min_col - len(row))
                row[cells.min_col - 1] = top[cells.min_col - 1]
        return list(enumerate(self.rows[first - 1 :], first))


def read_sheets(path: Path, typed: bool) -> dict[str, Sheet]:
    """Read each visible sheet that holds anything. If `typed`, cells keep their values."""
    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            reader = _Reader(content, read_only=True, data_only=True)
            parts = (part for part in reader.archive.infolist() if "/media/" not in part.filename)
            check_size(sum(part.file_size for part in parts), path)
            reader.read()
            visible = (each for each in reader.wb.worksheets if each.sheet_state == "visible")
            sheets = {sheet.title: _sheet(reader, sheet, typed) for sheet in visible}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zip, XML and openpyxl errors have no common base
        raise InputError(f"{path} is not a whole .xlsx workbook. Save it again.") from error
    return {title: sheet for title, sheet in sheets.items() if any(map(any, sheet.rows))}


def _sheet(reader: _Reader, sheet: ReadOnlyWorksheet, typed: bool) -> Sheet:
    book, blank = reader.wb, typed_cell(None) if typed else ""
    number_format = cache(lambda style: ReadOnlyCell(sheet, 1, 1, 0, "n", style).number_format)
    rows: list[list[str]] = []
    formulas: dict[int, list[Json]] = defaultdict(list)
    with sheet._get_source() as source:  # noqa: SLF001  Its own rows hide formulas and merges.
        dates = book.epoch, book._date_formats, book._timedelta_formats  # noqa: SLF001
        parser = _Parser(source, reader.shared_strings, True, *dates)
        for number, cells in parser.parse():
            if number > MOST_ROWS:
                raise ValueError("more rows than a sheet can have")
            rows += [[] for _ in range(number - len(rows))]
            # A cell that is only formatted can lie far beyond the last that has a value.
            for cell in (each for each in cells if each["value"] is not None or "formula" in each):
                row, column, value = rows[number - 1], cell["column"], cell["value"]
                row += [blank] * (column - len(row))
                if isinstance(value, str):
                    row[column - 1] = as_cell(unescape(value))
                else:
                    shown_as = number_format(cell["style_id"])
                    is_kept = typed or "00" in shown_as.partition(".")[0]  # a padded id always is
                    row[column - 1] = _typed(value, shown_as) if is_kept else as_cell(value)
                if "formula" in cell:
                    formulas[column].append(cell | {"row": number})
    # Some programs store a zero for each formula, and ask to have it computed on opening.
    asks = b'fullCalcOnLoad="1"' in reader.archive.read(reader.parser.workbook_part_name)
    for column, in_column in formulas.items():
        are_zeros = asks and not any(cell["value"] for cell in in_column)
        for cell in (each for each in in_column if are_zeros or each["value"] is None):
            text = as_cell(cell["formula"])  # pandas writes any text that starts with = as one
            rows[cell["row"] - 1][column - 1] = UncomputedCell(text) if _is_formula(text) else text
    return Sheet(rows, list(parser.merged_cells.mergeCell) if parser.merged_cells else [])


def _is_formula(text: str) -> bool:
    """Tell whether it has a cell, a function or a sum, and is no prose that starts with =."""
    bare = re.sub(r"""\"[^"]*"|'[^']*'|\[[^\]]*\]""", "()", text)
    computes = re.search(r"[A-Z]\$?\d|\w\(|^=[-+*/\d. ()]*$", bare)
    return bool(computes) and not re.search(r"^=\s*[=<>)]|\w\s+\w", bare)


def _typed(value: object, number_format: str) -> str:
    cell = typed_cell(value)
    assert isinstance(cell, Typed)
    cell.number_format = number_format
    pattern = _UNSHOWN.sub("", number_format[:_LONGEST_FORMAT]).partition(";")[0]
    if isinstance(value, datetime):
        is_day = value.time() == time() and is_datetime(pattern.lower()) == "date"
        cell.shown = value.date().isoformat() if is_day else ""
    elif type(value) in (int, float) and (padding := _PADDING.fullmatch(pattern)):
        cell.shown = _padded(cell, padding[1])
    return cell


def _padded(number: str, pattern: str) -> str:
    """Put the digits of a whole number in the places of the zeros, as in 00000 or 000\\-0000."""
    *between, last = (part.replace("\\", "").replace('"', "") for part in _PLACE.split(pattern))
    sign, (whole, point, rest) = "-" * number.startswith("-"), number.lstrip("-").partition(".")
    if len(between) + "".join(between).count("0") < 2 or not whole.isdecimal():
        return ""
    whole = whole.zfill(len(between))
    digits = [whole[: len(whole) - len(between) + 1], *whole[len(whole) - len(between) + 1 :]]
    return sign + "".join(chain(*zip(between, digits, strict=True))) + point + rest + last


def format_workbook(table: pd.DataFrame, choices: Mapping[str, str]) -> bytes:
    """Write a table as a workbook.

    It offers `choices` for each label. If they have definitions, a second sheet shows those.
    """
    if len(table) >= MOST_ROWS:
        raise InputError("A worksheet holds at most 1,048,575 rows. Write CSV or Parquet instead.")
    book = openpyxl.Workbook()
    sheet = book.active
    _fill(sheet, [table.columns, *table.itertuples(index=False)])
    sheet.freeze_panes = "A2"
    letters = {name: get_column_letter(index) for index, name in enumerate(table.columns, 1)}
    for (name, cells), letter in zip(table.head(100).items(), letters.values(), strict=False):
        longest = 0 if name == STAMP else max((len(str(cell)) for cell in cells), default=0)
        sheet.column_dimensions[letter].width = 90 if name == "text" else min(max(longest, 16), 60)
    for name in {STAMP, "gibbs_error"} & letters.keys() if choices else ():  # no coder needs them
        sheet.column_dimensions[letters[name]].hidden = True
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


def _fill(sheet: Worksheet, rows: Iterable[Iterable[object]]) -> None:
    cut = []
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            if isinstance(value, Typed) and _fits_a_cell(value.value):
                cell = sheet.cell(number, column, value.value)
                cell.number_format = value.number_format or cell.number_format
            elif isinstance(value, str):
                text = _ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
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
    """Tell whether a cell can hold a value as it is.

    A workbook rounds numbers to 15 digits, and knows no time zones.
    """
    if isinstance(value, int | float | Decimal):
        return -(10**15) < value < 10**15
    return isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
