"""Tagged sentences from a label file: CoNLL columns, or an annotation tool's export."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from stanal.arrays import Json
from stanal.errors import InputError
from stanal.files import doccano, label_studio
from stanal.files.conll import Sentence
from stanal.files.sentences import SPREADSHEETS, from_tokens, read_sentences, tokenize
from stanal.files.spans import ID, SPAN_KEYS, MarkedText, tag_tokens
from stanal.files.tables import JSON_LINES, TABLES, json_records
from stanal.files.text import extension, read_text
from stanal.tags import Span

CHECK = "suggested"  # the comment of a batch that tells whether its tags were corrected
_AGAIN = "Export the project again, from Label Studio as JSON or from doccano as JSONL."


def read_tagged(path: Path, known: Iterable[list[str]] = ()) -> list[Sentence]:
    """An export's texts are split as the `known` sentences are, where they are among them."""
    if extension(path) not in (*JSON_LINES, ".json"):
        if extension(path) in TABLES and extension(path) not in SPREADSHEETS:
            raise InputError(
                f"{path} is a table, which cannot hold the tags of sentences. Pass CoNLL columns, "
                "or an export of Label Studio (JSON) or doccano (JSONL)."
            )
        return read_sentences(path)
    by_text, text = {" ".join(tokens): tokens for tokens in known}, read_text(path)
    unit, sentences = "task" if text.lstrip().startswith("[") else "line", []
    for number, record in json_records(text, path):
        marked = _marked_text(record, f"{path}, {unit} {number}")
        ours = marked.text.split() if marked.notes["id"] else tokenize(marked.text)
        if tokens := by_text.get(marked.text, ours):
            tokens, tags = tag_tokens(marked, tokens)
            sentence = from_tokens(tokens, path, marked.place, marked.notes)
            sentences.append(sentence._replace(tags=tags))
    return sentences


def tags_checksum(tokens: Sequence[str], tags: Sequence[str]) -> str:
    return hashlib.sha256("\t".join([*tokens, *tags]).encode()).hexdigest()[:8]


def is_untouched(sentence: Sentence) -> bool:
    """Whether it comes from a batch, and still has the tags that were suggested."""
    return sentence.notes.get(CHECK) == tags_checksum(sentence.tokens, sentence.tags or ())


def _marked_text(record: Json, place: str) -> MarkedText:
    try:
        whole_task = isinstance(record.get("data"), dict)
        data = record["data"] if whole_task else record
        text = data["text"] if "text" in data else data["data"]  # the latter before doccano 1.6
        text.encode()
        found = (
            label_studio.submitted_spans(record, text, place)
            if whole_task
            else _listed(record, text)
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{place}: this is not a text with labelled spans. {_AGAIN}") from None
    for start, stop, kind in found or ():
        if not 0 <= start <= stop <= len(text):
            raise InputError(
                f"{place}: the {kind} span from {start} to {stop} lies outside its text of "
                f"{len(text)} characters. Mark it again."
            )
    notes = {key: value for key, value in data.items() if isinstance(value, str)}
    return MarkedText(text, found, notes | {"id": notes.get(ID, "")}, place)


def _listed(record: Json, text: str) -> list[Span] | None:
    """doccano's export, or Label Studio's JSON-MIN, which has no key at all for no spans."""
    present = [record[key] for key in SPAN_KEYS if record.get(key) is not None]
    if not present:
        return [] if record.get("annotation_id") else None
    if not all(isinstance(items, list) for items in present):
        raise TypeError("a class for the whole text")
    items = [item for items in present for item in items]
    if all(isinstance(item, dict) and "start" in item for item in items):
        return label_studio.regions(items, text)
    return doccano.listed_spans(items)
