"""Write results, in the format that a name asks for. Text stays text wherever it is opened."""

import gzip
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from stanal.errors import InputError
from stanal.formats.cells import Typed, as_shown, as_text, value_of
from stanal.formats.overwrite import Kind, write_file
from stanal.formats.records import JSON_LINES
from stanal.formats.tables import TABLES
from stanal.formats.text import extension
from stanal.messages import printable

# Some readers end a line at these, even within a JSON string.
_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def check_table_path(path: Path | None) -> None:
    """Refuse a path whose name does not show a table's format."""
    if path is not None and extension(path) not in (*TABLES, ".txt", ""):
        raise InputError(
            f"Cannot tell a format from the name {path}. End it in {', '.join(TABLES)}."
        )


def write_table(
    table: pd.DataFrame,
    path: Path | None,
    choices: Mapping[str, str] | None = None,
    kind: Kind = Kind.ROWS,
) -> None:
    """Write a table in the format of its name.

    With no path, CSV goes to standard output. A workbook offers `choices` for each label.
    """
    ending = extension(path) if path else ".csv"
    if ending == ".xlsx":
        from stanal.formats.workbook import format_workbook  # openpyxl is slow to import

        content = format_workbook(table, choices or {})
    elif ending == ".parquet":
        try:
            content = pd.DataFrame(
                {name: _of_one_type(cells) for name, cells in table.items()}
            ).to_parquet(index=False)
        except ImportError as error:
            raise InputError(f"Writing {path} needs pyarrow: pip install pyarrow.") from error
    elif ending in (*JSON_LINES, ".json"):
        records = table.astype(object).where(table.notna(), None).to_dict("records")
        values = (
            {name: value_of(as_shown(cell)) for name, cell in each.items()} for each in records
        )
        lines = [json.dumps(v, ensure_ascii=False, default=str).translate(_BREAKS) for v in values]
        array = "[" + ",\n".join(lines) + "]\n"
        content = (array if ending == ".json" else "".join(f"{n}\n" for n in lines)).encode()
    else:
        safe = table.map(
            lambda cell: as_text(str(as_shown(cell))) if isinstance(cell, str) else cell
        )
        separator = "\t" if ending in (".tsv", ".tab") else ","
        # Without \r in the line end, Python's writer leaves a cell that holds one unquoted.
        text = safe.rename(columns=as_text).to_csv(
            sep=separator, index=False, lineterminator="\r\n"
        )
        content = text.encode()
    emit(content, path, kind)


def show(report: str) -> None:
    """Print a text that is for people to read."""
    emit(f"{printable(report)}\n".encode(), None)


def emit(content: bytes, path: Path | None, kind: Kind = Kind.ROWS) -> None:
    """Write a file or, with no path, to standard output: as UTF-8, unless that is a terminal."""
    if path is not None:
        zipped = path.suffix.lower() == ".gz"
        write_file(path, gzip.compress(content, mtime=0) if zipped else content, kind)
    elif sys.stdout is None:
        raise InputError("Standard output is closed. Name a file with --out.")
    elif sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        sys.stdout.write(printable(content.decode().replace("\r\n", "\n")))
    else:
        _redirected(memoryview(content))


def _of_one_type(cells: pd.Series) -> pd.Series:
    """Give cells the values that they came with, unless Parquet has no one type for those."""
    if not any(isinstance(cell, Typed) for cell in cells):
        return cells
    values = pd.Series(list(map(value_of, cells)), cells.index, dtype=object)
    kind = pd.api.types.infer_dtype(values)
    is_padded = kind != "datetime" and any(getattr(cell, "shown", "") for cell in cells)
    with suppress(ValueError, TypeError, NotImplementedError, OverflowError):  # as pyarrow raises
        if not is_padded:
            values = values.convert_dtypes(convert_integer=kind != "floating")
            if values.dtype == object:  # only pyarrow can tell whether these share a type
                values.to_frame("trial").to_parquet()
            return values
    return cells.map(lambda cell: None if value_of(cell) is None else as_shown(cell))


def _redirected(rest: memoryview) -> None:
    try:
        while rest:  # without a buffer, as under PYTHONUNBUFFERED, a write may take only a part
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):  # Python would try the rest again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise InputError(
            f"The output is cut off: {error.strerror}. Free some disk space, or send it elsewhere."
        ) from error
