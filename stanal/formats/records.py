"""Read JSON, JSON Lines and Parquet as records of any values, and a user's own embeddings."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from stanal.arrays import limits
from stanal.errors import InputError, unreadable
from stanal.formats.cells import Decimals
from stanal.formats.header import column_key
from stanal.formats.text import Encodings, TextParts, check_size, extension, read_bytes, read_text
from stanal.messages import listed

Records: TypeAlias = list[tuple[int, Any]]  # each with its line, or its place in an array
JSON_LINES = (".jsonl", ".ndjson")
RECORDS = (".json", *JSON_LINES, ".parquet")
NOT_ACCEPTED = ("reject", "ignore")  # Prodigy's answers, beside "accept"
_DEEPEST = 3  # objects around a list of records


def read_records(path: Path, encoding: Encodings = None) -> Records:
    """Read the numbered records of a JSON, JSON Lines or Parquet file."""
    if extension(path) == ".parquet":
        [(_, records)] = parquet_parts(path)
        return records
    return _json_records(read_text(path, encoding), path)


def json_parts(texts: TextParts, path: Path) -> Iterator[Records]:
    """Yield the records of JSON Lines a part at a time, and those of any other JSON all at once."""
    held: list[str] = []
    line = 0
    for text, is_last in texts:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        end = len(text) if is_last else max(text.rfind("\n{"), 0)
        if is_last or text[:end].rstrip().endswith("}"):  # in an array, a comma would follow
            whole = "".join([*held, text[:end]])
            yield _json_records(whole, path, line)
            held, text, line = [], text[end:], line + whole.count("\n")
        held.append(text)
        check_size(sum(map(len, held)), path)


def _json_records(text: str, path: Path, lines_before: int = 0) -> Records:
    """Give the numbered values of a JSON array or of JSON Lines. Numbers stay as written."""
    decoder = json.JSONDecoder(parse_float=Decimals, parse_constant=lambda _: None, strict=False)
    records, line, position = [], lines_before + 1, 0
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


def parquet_parts(path: Path, size: int | None = None) -> Iterator[tuple[list[str], Records]]:
    """Yield a Parquet file's records, about `size` bytes at a time or else all at once.

    Each part comes with the columns' names, which a file has even without a row.
    """
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"Reading {path} needs pyarrow: pip install pyarrow.") from error
    is_plain = size and path.is_file() and path.suffix.lower() == ".parquet"
    content = path if is_plain else pyarrow.BufferReader(read_bytes(path))
    try:
        file = pyarrow.parquet.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
        total, done = file.metadata.num_rows, 0
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        if size and total:  # a text that repeats is stored once, so the rows have a limit too
            parts = file.iter_batches(min(1 + size * total // unpacked, limits.rows_at_once))
        else:
            check_size(unpacked, path)
            parts = [file.read()]
        for part in parts:
            table = _with_index(pyarrow.table(part), done, total)
            names = [name for name in table.column_names if not name.startswith("__index_level_")]
            yield names, list(enumerate(table.select(names).to_pylist(), done + 1))
            done += len(table)
    except InputError:
        raise
    except (
        pyarrow.ArrowException,
        OSError,
        ValueError,
        KeyError,
        OverflowError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(f"{path} is not a whole Parquet file. Write it again.") from error


def _with_index(table: Any, before: int, total: int) -> Any:
    """Add a named index of evenly spaced numbers, which pandas keeps only in the metadata."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == total:  # if not, another program has taken rows out
                table = table.add_column(0, str(index["name"]), [[*numbers[before:][: len(table)]]])
    return table


def unwrapped(records: Records, keys: Sequence[str], path: Path) -> Records:
    """Take the records out of a lone object, as in {"tickets": [...], "count": 30}.

    A record has one of the `keys`. An object that has one itself is no wrapper.
    """

    def has_key(value: object) -> bool:
        return any(field(value, key) is not None for key in keys)

    if len(records) != 1 or not isinstance(whole := records[0][1], dict) or has_key(whole):
        return records
    lists = dict(_lists_of_objects(whole, ""))
    fitting = {name: each for name, each in lists.items() if has_key(each[0]) or has_key(each[-1])}
    if len(fitting) > 1:
        raise InputError(
            f"{path} has records under the keys {listed(fitting)}. Save each list as its own file."
        )
    only = list((fitting or lists).values())
    return list(enumerate(only[0], 1)) if len(only) == 1 else records


def _lists_of_objects(whole: dict, outer: str) -> Iterator[tuple[str, list]]:
    for key, value in whole.items():
        if isinstance(value, dict) and outer.count(".") < _DEEPEST:
            yield from _lists_of_objects(value, f"{outer}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield outer + key, value


def field(value: object, name: str) -> object:
    """Give an object's field, in any letter case, or None.

    `a.b` reaches inside. If `a` is a list, `a.0` is its first item, and `a.b` lists each `b`.
    """
    if isinstance(value, dict) and name in value:
        return value[name]
    if isinstance(value, list) and not name[:1].isdigit():
        each = [field(item, name) if isinstance(item, dict) else None for item in value]
        return each if any(part_value is not None for part_value in each) else None
    members = dict(enumerate(value)) if isinstance(value, list) else value
    if not isinstance(members, dict):
        return None
    keys = {column_key(str(key)): key for key in members}
    if column_key(name) in keys:
        return members[keys[column_key(name)]]
    head, dot, rest = name.partition(".")
    return field(field(value, head), rest) if dot else None


def by_rows(columns: dict) -> Records | None:
    """Give the rows of a table that was written column by column, if this object is one."""
    if not all(isinstance(column, list | dict) for column in columns.values()):
        return None
    cells = {name: c if isinstance(c, dict) else dict(enumerate(c)) for name, c in columns.items()}
    keys = next(iter(cells.values()), {}).keys()
    if any(column.keys() != keys for column in cells.values()):
        return None
    return list(enumerate(({name: c[key] for name, c in cells.items()} for key in keys), 1))


# ------------------------------------------------------------------------------------------------
# Read the user's own embeddings.

_CURE = "Save a row of numbers for each row of the data, in their order, with numpy.save."


def read_vectors(path: Path, rows: int) -> np.ndarray:
    """Read a .npy file that has a finite vector for each of so many rows."""
    try:
        with path.open("rb") as file:
            vectors = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers. {_CURE}") from error
    if vectors.ndim != 2 or len(vectors) != rows or not vectors.shape[1]:
        raise InputError(f"{path} has the shape {vectors.shape}, for {rows:,} rows. {_CURE}")
    if vectors.dtype.kind not in "fiu":
        raise InputError(f"{path} holds values of the type {vectors.dtype}. {_CURE}")
    if (faulty := ~np.isfinite(vectors).all(axis=1)).any():
        raise InputError(f"{path} has NaN or infinity in row {faulty.argmax()}, from 0. Mend it.")
    return vectors
