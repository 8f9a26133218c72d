"""Write results, in the format that a name asks for. Text stays text wherever it is opened."""

import gzip
import json
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pandas as pd

from stanal.errors import InputError
from stanal.formats.cells import Typed, as_shown, as_text, value_of
from stanal.formats.overwrite import Kind, writing
from stanal.formats.records import JSON_LINES
from stanal.formats.tables import TABLES
from stanal.formats.text import extension
from stanal.messages import printable

Part = TypeVar("Part")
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
    if path and extension(path) == ".xlsx":
        from stanal.formats.workbook import format_workbook  # openpyxl is slow to import

        emit(format_workbook(table, choices or {}), path, kind)
    else:
        write_parts([table], path, kind)


def write_parts(tables: Iterable[pd.DataFrame], path: Path | None, kind: Kind = Kind.ROWS) -> None:
    """Write one or more tables that have the same columns as one, holding only one at a time."""
    ending = extension(path) if path else ".csv"
    if ending == ".xlsx":
        write_table(_for_a_workbook(tables), path, kind=kind)
    elif ending == ".parquet":
        assert path is not None
        _write_parquet(tables, path, kind)
    elif ending in JSON_LINES:
        _emit_all(("".join(f"{n}\n" for n in _json_lines(t)).encode() for t in tables), path, kind)
    elif ending == ".json":
        parts = enumerate(filter(None, map(_json_lines, tables)))
        items = ((",\n" * bool(number) + ",\n".join(lines)).encode() for number, lines in parts)
        _emit_all(chain([b"["], items, [b"]\n"]), path, kind)
    else:
        separator = "\t" if ending in (".tsv", ".tab") else ","
        _emit_all((_delimited(t, separator, not n) for n, t in enumerate(tables)), path, kind)


@contextmanager
def spooled(parts: Iterable[Part], beside: Path | None) -> Iterator[Callable[[], Iterator[Part]]]:
    """Go through the parts, and give a function that yields them again.

    Several wait in a nameless file, on the disk that the output goes to.
    """
    first_two = list(islice(parts := iter(parts), 2))
    if len(first_two) < 2:
        yield lambda: iter(first_two)
        return
    is_on_disk = beside and (beside.is_file() or not beside.exists())
    folder, count = beside.parent if beside and is_on_disk else tempfile.gettempdir(), 0
    with tempfile.TemporaryFile(buffering=0, dir=folder) as file:
        for part in chain(first_two, parts):
            count += 1
            try:
                _write_all(file, pickle.dumps(part))
            except OSError as error:
                raise InputError(
                    f"Cannot keep the rows in a temporary file in {folder}: {error.strerror}. Free "
                    "some disk space there, or choose another place with --out."
                ) from error

        def again() -> Iterator[Part]:
            file.seek(0)
            return (pickle.load(file) for _ in range(count))

        yield again


def show(report: str) -> None:
    """Print a text that is for people to read."""
    emit(f"{printable(report)}\n".encode(), None)


def emit(content: bytes, path: Path | None, kind: Kind = Kind.ROWS) -> None:
    """Write a file or, with no path, to standard output: as UTF-8, unless that is a terminal."""
    _emit_all([content], path, kind)


def _emit_all(contents: Iterable[bytes], path: Path | None, kind: Kind) -> None:
    if path is not None:
        with _output(path, kind) as file:
            file.writelines(contents)
        return
    if sys.stdout is None:
        raise InputError("Standard output is closed. Name a file with --out.")
    for content in contents:
        if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
            sys.stdout.write(printable(content.decode().replace("\r\n", "\n")))
        else:
            _redirected(content)


@contextmanager
def _output(path: Path, kind: Kind) -> Iterator[BinaryIO | gzip.GzipFile]:
    with writing(path, kind) as file:
        is_packed = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_packed else nullcontext(file) as inner:
            yield inner


def _delimited(table: pd.DataFrame, separator: str, header: bool) -> bytes:
    safe = table.apply(lambda cells: cells if cells.dtype.kind in "iufb" else cells.map(_as_text))
    # Without \r in the line end, Python's writer leaves a cell that holds one unquoted.
    return (
        safe.rename(columns=as_text)
        .to_csv(sep=separator, header=header, index=False, lineterminator="\r\n")
        .encode()
    )


def _as_text(cell: object) -> object:
    return as_text(str(as_shown(cell))) if isinstance(cell, str) else cell


def _json_lines(table: pd.DataFrame) -> list[str]:
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    values = ({name: value_of(as_shown(cell)) for name, cell in each.items()} for each in records)
    return [json.dumps(v, ensure_ascii=False, default=str).translate(_BREAKS) for v in values]


def _for_a_workbook(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join the tables, but no more of them than it takes for a workbook to be refused."""
    from stanal.formats.workbook import MOST_ROWS

    held: list[pd.DataFrame] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= MOST_ROWS:
            break
    return pd.concat(held, ignore_index=True)


def _write_parquet(tables: Iterable[pd.DataFrame], path: Path, kind: Kind) -> None:
    """Write a row group for each table. A column whose parts share no type becomes text."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"Writing {path} needs pyarrow: pip install pyarrow.") from error

    def typed(table: pd.DataFrame, as_texts: Collection = ()) -> Any:
        cells = {n: (_shown if n in as_texts else _of_one_type)(each) for n, each in table.items()}
        return pyarrow.Table.from_pandas(pd.DataFrame(cells), preserve_index=False)

    with spooled(tables, path) as again:
        schemas, fields, mixed = [typed(table).schema for table in again()], [], set()
        for name in schemas[0].names:
            each = [pyarrow.schema([schema.field(name)]) for schema in schemas]
            try:
                fields += pyarrow.unify_schemas(each, promote_options="permissive")
            except pyarrow.ArrowException:
                fields.append(pyarrow.field(name, pyarrow.string()))
                mixed.add(name)
        is_alike = all(schema.equals(schemas[0]) for schema in schemas)
        schema = schemas[0] if is_alike else pyarrow.schema(fields)
        with _output(path, kind) as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
            for table in again():
                writer.write_table(typed(table, mixed).cast(schema, safe=False))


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
    return _shown(cells)


def _shown(cells: pd.Series) -> pd.Series:
    return cells.map(lambda cell: None if value_of(cell) is None else as_shown(cell))


def _write_all(file: Any, content: bytes) -> None:
    rest = memoryview(content)
    while rest:  # without a buffer, as under PYTHONUNBUFFERED, a write may take only a part
        rest = rest[file.write(rest) :]


def _redirected(content: bytes) -> None:
    try:
        _write_all(sys.stdout.buffer, content)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):  # Python would try the rest again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise InputError(
            f"The output is cut off: {error.strerror}. Free some disk space, or send it elsewhere."
        ) from error
