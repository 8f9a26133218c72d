"""Batches for doccano, and the spans of its exports. Its exports of classes are plain tables."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from stanal.arrays import Json
from stanal.files.atomic import write_bytes
from stanal.files.spans import ID, Offer, checked_span
from stanal.tags import Span


def write_class_lines(table: pd.DataFrame, path: Path) -> None:
    rows = table[["text", "id", "domain", "role"]].rename(columns={"id": ID}).to_dict("records")
    _write(({**row, "label": []} for row in rows), path)


def write_span_lines(offers: Sequence[Offer], path: Path) -> None:
    _write(({**offer.fields(), "label": offer.spans()} for offer in offers), path)


def listed_spans(items: list) -> list[Span]:
    """It writes a span as a list or, if the project has relations, as an object."""
    keys = ("start_offset", "end_offset", "label")
    return [checked_span(*([i[key] for key in keys] if isinstance(i, dict) else i)) for i in items]


def _write(records: Iterable[Json], path: Path) -> None:
    write_bytes(path, "".join(f"{json.dumps(record)}\n" for record in records).encode())
