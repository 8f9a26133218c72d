"""Write results in the format that a name asks for, and never over anyone's work.

Text stays text wherever it is opened.
"""

import gzip
import hashlib
import json
import os
import pickle
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from enum import Enum
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pandas as pd

from stanal.environment import private_record
from stanal.errors import InputError
from stanal.formats.cells import Typed, as_shown, as_text, value_of
from stanal.formats.model_file import is_model
from stanal.formats.records import JSON_LINES
from stanal.formats.tables import TABLES
from stanal.formats.text import extension
from stanal.messages import printable

# ------------------------------------------------------------------------------------------------
# How every output is written: whole or not at all, and only over a file with nobody's work.
#
# The proof is a checksum of what was last written to that path, which the cache keeps. Models,
# figures and studies, which people do not edit, are also known by their looks.


class Kind(Enum):
    """A kind of output. Each may replace only its own like."""

    ROWS = "untouched since stanal wrote it"  # a batch, predictions, scores or shares
    MODEL = "a model file"
    CONFIGURATION = "an untouched configuration for Label Studio"
    STUDY = "part of a study"
    FIGURE = "a figure that stanal drew"
    REPORT = "a report that stanal wrote, untouched since"
    DRAWS = "a file of draws that stanal wrote"
    SETTINGS = "the same settings"


def protect(path: Path | None, kind: Kind | None, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output before any work is done. With no `kind`, only if it is an input."""
    if path is None:
        return
    check_writable(path)
    if not path.is_file() or not path.stat().st_size:
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"--out {path} is one of the input files. Choose another name.")
    if kind and not _is_replaceable(path, kind):
        raise InputError(
            f"The output would replace {path}, which is not known to be {kind.value}. If it holds "
            "labels or other data that stanal did not write, they would be lost. Choose another "
            "name, or delete the file if you no longer need it."
        )


def write_file(path: Path, content: bytes, kind: Kind) -> None:
    """Write an output, unless it would replace someone's work."""
    with writing(path, kind) as file:
        file.write(content)


@contextmanager
def writing(path: Path, kind: Kind) -> Iterator[BinaryIO]:
    """Open an output, which takes the place of `path` if the block ends well.

    Whether that would replace someone's work is checked at the last moment, since they may have
    saved the file meanwhile.
    """
    checksum = b""

    def check(draft: Path) -> None:
        nonlocal checksum
        checksum = _checksum(draft, kind)
        if path.is_file() and _checksum(path, kind) != checksum:
            protect(path, kind)

    with _whole(path, check, private=kind is Kind.MODEL) as file:
        yield file
    with suppress(OSError):  # without a receipt, the file is merely never replaced
        _receipt(path).touch(0o600)
        _receipt(path).write_bytes(checksum)


def _is_replaceable(path: Path, kind: Kind) -> bool:
    with suppress(OSError):
        if _receipt(path).read_bytes() == _checksum(path, kind):
            return True
    with path.open("rb") as file:
        content = file.read(None if kind in (Kind.MODEL, Kind.STUDY) else 1 << 24)
    if kind is Kind.MODEL:
        return is_model(content)
    if kind is Kind.STUDY and _is_of_a_study(path, content):
        return True
    is_our_figure = b"Software\0stanal" in content[:200]
    return not content.strip() or (is_our_figure and kind in (Kind.FIGURE, Kind.STUDY))


def _receipt(path: Path) -> Path:
    return private_record("written", path)


def _checksum(path: Path, kind: Kind) -> bytes:
    with path.open("rb") as file:
        return kind.name.encode() + hashlib.file_digest(file, "sha256").digest()


def _is_of_a_study(path: Path, content: bytes) -> bool:
    """Tell whether a file looks like a study's.

    A study's folder may come from another machine or release, and is to resume all the same.
    """
    if path.suffix == ".html":
        return bool(re.search(rb"Made with stanal \S+, where ", content))
    if path.suffix == ".png":  # those of a study run of format 1 are known only by their report
        report = path.with_name("report.html")
        return report.is_file() and f'"Figure: {path.stem}"'.encode() in report.read_bytes()
    columns = content.partition(b"\n")[0].strip().decode(errors="replace").split(",")
    return columns[-2:] == ["trusted", "approximate"] or (
        columns[0] in ("setting", "design", "labels") and columns[-3:] == ["mean", "low", "high"]
    )


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, before the work is done."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied. Choose another place.")


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, whatever it replaces."""
    with _whole(path, lambda _: None, private=False) as file:
        file.write(content)


@contextmanager
def _whole(path: Path, last_check: Callable[[Path], None], private: bool) -> Iterator[BinaryIO]:
    """Open a file that is written whole or not at all.

    It keeps the mode of the one that it replaces. A `private` one is its owner's alone.
    """
    check_writable(path)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                yield file
            return
        with _replacing(path.resolve(), private) as draft, draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            last_check(draft)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Nothing was changed. Free some disk space, "
            "close the file if another program has it open, or choose another place."
        ) from error


@contextmanager
def _replacing(path: Path, private: bool) -> Iterator[Path]:
    draft = path.with_name(f".stanal-{secrets.token_hex(4)}.part")
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        if path.exists() and not private:
            shutil.copymode(path, draft)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


# ------------------------------------------------------------------------------------------------
# Write results, in the format that a name asks for. Text stays text wherever it is opened.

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
                write_all(file, pickle.dumps(part))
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


def write_all(file: Any, content: bytes) -> None:
    """Write all of some bytes to an open file."""
    rest = memoryview(content)
    while rest:  # without a buffer, as under PYTHONUNBUFFERED, a write may take only a part
        rest = rest[file.write(rest) :]


def _redirected(content: bytes) -> None:
    try:
        write_all(sys.stdout.buffer, content)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):  # Python would try the rest again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise InputError(
            f"The output is cut off: {error.strerror}. Free some disk space, or send it elsewhere."
        ) from error
