"""Batches for doccano, and the spans of its exports. Its exports of classes are plain tables."""

import json
from collections.abc import Iterable, Sequence

from stanal.arrays import Json
from stanal.formats.spans import Marked, Offer, in_utf_16


def class_lines(rows: Iterable[Json]) -> bytes:
    """Write a batch of texts as doccano imports it."""
    return _lines({**row, "label": []} for row in rows)


def span_lines(offers: Sequence[Offer]) -> bytes:
    """Write a batch of sentences, with their suggested spans, as doccano imports it."""
    records = []
    for offer in offers:
        fields = offer.fields()
        spans = [
            [in_utf_16(fields["text"], end) for end in s[:2]] + [s.kind] for s in offer.spans()
        ]
        records.append({**fields, "label": spans})
    return _lines(records)


def listed_span(item: list | Json) -> Marked:
    """Read a span, which doccano writes as a list or, with relations, as an object."""
    keys = ("start_offset", "end_offset", "label")
    start, stop, kind = [item[key] for key in keys] if isinstance(item, dict) else item
    return Marked.checked(start, stop, kind, utf_16=True)


def _lines(records: Iterable[Json]) -> bytes:
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()
