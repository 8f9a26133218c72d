"""Read JSON, JSON Lines and Parquet as records, whose values may be of any type."""

import json
import re
from pathlib import Path
from typing import Any, TypeAlias

from stanal.errors import InputError
from stanal.formats.cells import Decimals
from stanal.formats.header import column_key
from stanal.formats.text import Encodings, check_size, extension, read_bytes, read_text

Records: TypeAlias = list[tuple[int, Any]]  # each with its line, or its place in an array
JSON_LINES = (".jsonl", ".ndjson")
RECORDS = (".json", *JSON_LINES, ".parquet")
NOT_ACCEPTED = ("reject", "ignore")  # Prodigy's answers, beside "accept"


def read_records(path: Path, encoding: Encodings = None) -> Records:
    if extension(path) == ".parquet":
        return parquet_records(path)[1]
    return json_records(read_text(path, encoding), path)


def json_records(text: str, path: Path) -> Records:
    """Numbered values of a JSON array or of JSON Lines. Numbers stay as they were written."""
    decoder = json.JSONDecoder(parse_float=Decimals, parse_constant=lambda _: None, strict=False)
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


def parquet_records(path: Path) -> tuple[list[str], Records]:
    """With the names of its columns, which it has even without a row."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"Reading {path} needs pyarrow: pip install pyarrow.") from error
    content = read_bytes(path)
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), path)
        table = file.read()
        names = [name for name in table.column_names if not name.startswith("__index_level_")]
        return names, list(enumerate(table.select(names).to_pylist(), 1))
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"{path} is not a whole Parquet file. Write it again.") from error


def field(value: object, name: str) -> object:
    """Of an object, in any letter case, or None. `a.b` reaches inside, and `a.0` into a list."""
    if isinstance(value, dict) and name in value:
        return value[name]
    members = dict(enumerate(value)) if isinstance(value, list) else value
    if not isinstance(members, dict):
        return None
    keys = {column_key(str(key)): key for key in members}
    if column_key(name) in keys:
        return members[keys[column_key(name)]]
    head, dot, rest = name.partition(".")
    return field(field(value, head), rest) if dot else None


def by_rows(columns: dict) -> Records | None:
    """The rows of a table that was written column by column, if that is what this object is."""
    if not all(isinstance(column, list | dict) for column in columns.values()):
        return None
    cells = {name: c if isinstance(c, dict) else dict(enumerate(c)) for name, c in columns.items()}
    keys = next(iter(cells.values()), {}).keys()
    if any(column.keys() != keys for column in cells.values()):
        return None
    return list(enumerate(({name: c[key] for name, c in cells.items()} for key in keys), 1))
