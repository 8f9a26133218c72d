"""Sentences with entity spans, to and from Label Studio and doccano.

Both tools count characters, with the end left out. A sentence's text is its tokens with spaces
between, and a span that comes back covers every token that it touches.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from stanal.errors import InputError
from stanal.files.annotation import ID
from stanal.files.text import read_text
from stanal.messages import log, printable
from stanal.tags import OUTSIDE, Span, spans

_CONTROL, _TEXT = "label", "text"  # the names of Label Studio's tags
_SPAN_KEYS = ("label", "labels", "entities")
_AGAIN = "Export the project again, from Label Studio as JSON or from doccano as JSONL."


class Offer(NamedTuple):
    tokens: list[str]
    tags: list[str]
    notes: Mapping[str, str]  # our id is under "id"


class Answer(NamedTuple):
    text: str
    spans: list[Span] | None  # in characters; None if nobody has annotated it
    notes: dict[str, str]
    place: str


def label_studio_tasks(offers: Sequence[Offer]) -> bytes:
    """The suggested tags go out as predictions, which count only once a person submits them."""
    tasks = []
    for offer in offers:
        data = _data(offer)
        names = {"from_name": _CONTROL, "to_name": _TEXT, "type": "labels"}
        values = [
            {"start": start, "end": end, "text": data[_TEXT][start:end], "labels": [kind]}
            for start, end, kind in _character_spans(offer)
        ]
        result = [{"id": f"s{i}", **names, "value": value} for i, value in enumerate(values)]
        prediction: dict[str, Any] = {"model_version": "stanal", "result": result}
        if "gibbs_error" in offer.notes:
            prediction["score"] = round(1 - float(offer.notes["gibbs_error"]), 4)
        tasks.append({"data": data, "predictions": [prediction] if result else []})
    return json.dumps(tasks, ensure_ascii=False, indent=1).encode() + b"\n"


def label_studio_config(kinds: Sequence[str]) -> bytes:
    view = ElementTree.Element("View")
    labels = ElementTree.SubElement(view, "Labels", name=_CONTROL, toName=_TEXT)
    for kind in kinds:
        ElementTree.SubElement(labels, "Label", value=printable(kind))
    ElementTree.SubElement(view, "Text", name=_TEXT, value=f"${_TEXT}", granularity="word")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode").encode() + b"\n"


def doccano_lines(offers: Sequence[Offer]) -> bytes:
    records = (_data(offer) | {"label": _character_spans(offer)} for offer in offers)
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def read_answers(path: Path) -> list[Answer]:
    """Either tool's export. Label Studio's may be JSON or JSON-MIN."""
    return [_answer(record, place) for record, place in _records(read_text(path), path)]


def tag_tokens(answer: Answer, tokens: Sequence[str]) -> tuple[list[str], list[str] | None]:
    """`tokens` spell the answer's text, spaces aside. One that holds two entities is split."""
    if answer.spans is None:
        return list(tokens), None
    # From here on, positions count only the characters that are not spaces.
    solid = [0, *accumulate(not char.isspace() for char in answer.text)]
    marked = sorted(Span(solid[start], solid[stop], kind) for start, stop, kind in answer.spans)
    marked = [span for span in dict.fromkeys(marked) if span.start < span.stop]
    letters = "".join(answer.text.split())
    for a, b in pairwise(marked):
        if b.start < a.stop:
            raise InputError(
                f"{answer.place}: the spans {letters[a.start : a.stop][:40]!r} ({a.kind}) and "
                f"{letters[b.start : b.stop][:40]!r} ({b.kind}) overlap. A token takes one tag, "
                "so remove one of them."
            )
    pieces, tags, start, last = [], [], 0, None
    for token in tokens:
        places = [i for i, char in enumerate(token) if not char.isspace()]
        stop = start + len(places)
        touching = [span for span in marked if span.start < stop and start < span.stop]
        cuts = [0, *(places[span.start - start] for span in touching[1:]), len(token)]
        pieces += [token[a:b].strip() for a, b in pairwise(cuts)]
        tags += [f"{'I' if span == last else 'B'}-{span.kind}" for span in touching] or [OUTSIDE]
        if touching and (touching[0].start > start or touching[-1].stop < stop):
            log.info(f"{answer.place}: a span covers part of {token!r}, and counts for all of it.")
        start, last = stop, touching[-1] if touching else None
    return pieces, tags


def _data(offer: Offer) -> dict[str, Any]:
    notes = {key: value for key, value in offer.notes.items() if key not in ("id", *_SPAN_KEYS)}
    return notes | {_TEXT: " ".join(offer.tokens), ID: offer.notes["id"]}


def _character_spans(offer: Offer) -> list[Span]:
    starts = [0, *accumulate(len(token) + 1 for token in offer.tokens)]
    return [Span(starts[start], starts[stop] - 1, kind) for start, stop, kind in spans(offer.tags)]


def _records(text: str, path: Path) -> Iterator[tuple[Any, str]]:
    if text.lstrip().startswith("["):
        tasks = _parsed(text, path, 1)
        yield from ((task, f"{path}, task {number}") for number, task in enumerate(tasks, 1))
        return
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield _parsed(line.removeprefix("\ufeff"), path, number), f"{path}, line {number}"


def _parsed(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", "too deep or too long")
        raise InputError(
            f"{path}, line {first_line + line - 1}: not valid JSON ({cause}). {_AGAIN}"
        ) from None


def _answer(record: Any, place: str) -> Answer:
    try:
        whole_task = isinstance(record.get("data"), dict)
        data = record["data"] if whole_task else record
        text = data[_TEXT] if _TEXT in data else data["data"]  # the latter before doccano 1.6
        text.encode()
        found = _submitted(record, text, place) if whole_task else _listed(record, text)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{place}: this is not a text with labelled spans. {_AGAIN}") from None
    for start, stop, kind in found or ():
        if not 0 <= start <= stop <= len(text):
            raise InputError(
                f"{place}: the {kind} span from {start} to {stop} lies outside its text of "
                f"{len(text)} characters. Mark it again."
            )
    notes = {key: value for key, value in data.items() if isinstance(value, str)}
    return Answer(text, found, notes | {"id": notes.get(ID, "")}, place)


def _submitted(task: dict[str, Any], text: str, place: str) -> list[Span] | None:
    """The spans of the latest annotation that was not skipped."""
    kept = [each for each in task.get("annotations") or () if not each.get("was_cancelled")]
    kept.sort(key=lambda each: each.get("updated_at") or "")
    versions = []
    for annotation in kept:
        kinds = {item.get("type") for item in annotation["result"]}
        if "choices" in kinds and "labels" not in kinds:
            raise TypeError("a class for the whole text")
        values = [item["value"] for item in annotation["result"] if item.get("type") == "labels"]
        versions.append(_regions(values, text))
    if any(set(version) != set(versions[-1]) for version in versions):
        log.warning(f"Warning: {place}: its {len(versions)} annotations differ. The latest counts.")
    return versions[-1] if versions else None


def _listed(record: dict[str, Any], text: str) -> list[Span] | None:
    """doccano's two forms, and JSON-MIN, which has no key at all for no spans."""
    present = [record[key] for key in _SPAN_KEYS if record.get(key) is not None]
    if not present:
        return [] if record.get("annotation_id") else None
    if not all(isinstance(items, list) for items in present):
        raise TypeError("a class for the whole text")
    items = [item for items in present for item in items]
    if all(isinstance(item, dict) and "start" in item for item in items):
        return _regions(items, text)
    keys = ("start_offset", "end_offset", "label")
    return [_span(*([i[key] for key in keys] if isinstance(i, dict) else i)) for i in items]


def _regions(values: list[dict[str, Any]], text: str) -> list[Span]:
    """Some versions of Label Studio count an emoji as two characters, as JavaScript does."""
    if not all(isinstance(value["labels"], list) for value in values):
        raise TypeError("no list of labels")
    pairs = [(value, kind) for value in values for kind in value["labels"]]
    plain = [_span(value["start"], value["end"], kind) for value, kind in pairs]
    units = accumulate((1 + (ord(char) > 0xFFFF) for char in text), initial=0)
    index = {unit: position for position, unit in enumerate(units)}
    doubled = [Span(index.get(start, -1), index.get(stop, -1), kind) for start, stop, kind in plain]

    def misfits(reading: list[Span]) -> int:
        count = 0
        for (start, stop, _), (value, _) in zip(reading, pairs, strict=True):
            covered = text[start:stop]
            count += 3 * (not 0 <= start <= stop <= len(text))
            count += 3 * (covered != value.get("text", covered))
            count += (covered != covered.strip()) + text[max(start - 1, 0) : start + 1].isalnum()
        return count

    return min(plain, doubled, key=misfits)


def _span(start: Any, stop: Any, kind: Any) -> Span:
    if type(start) is not int or type(stop) is not int or not kind.strip().encode():
        raise TypeError("not two offsets and a name")
    return Span(start, stop, " ".join(kind.split()))
