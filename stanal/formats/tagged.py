"""Tagged sentences from any file: CoNLL columns, tokens and tags in JSON, or a tool's export."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stanal.arrays import Json
from stanal.errors import InputError
from stanal.formats import doccano, label_studio
from stanal.formats.cells import as_cell
from stanal.formats.conll import Sentence
from stanal.formats.records import NOT_ACCEPTED, RECORDS, Records, field, read_records, unwrapped
from stanal.formats.sentences import (
    SPREADSHEETS,
    SentenceOptions,
    comments,
    from_tokens,
    read_sentences,
)
from stanal.formats.spans import (
    CHECKED,
    ID,
    SPACED,
    SPAN_KEYS,
    SUGGESTED,
    Marked,
    MarkedText,
    in_code_points,
    is_untouched,
    is_whole,
    spans_checksum,
    tag_tokens,
)
from stanal.formats.splitting import TOKENIZER, spells, tokenize
from stanal.formats.tables import TABLES, row_unit
from stanal.formats.text import Encodings, extension, zip_members
from stanal.messages import log
from stanal.tags import OUTSIDE

_TOKEN_KEYS = ("tokens", "words")
_TAG_KEYS = ("ner_tags", "tags", "ner", "labels", "label")
_AGAIN = "Export the project again, from Label Studio as JSON or from doccano as JSONL."


class Keys(NamedTuple):
    """What the options say of records."""

    text: str | None = None  # of the text, or of its tokens
    label: str | None = None  # of the tags or the spans; "" for none
    tags: Sequence[str] = ()  # for tags that are numbers, from 0
    tokenizer: int = TOKENIZER
    control: str | None = None  # `label`, if that names a control of Label Studio's


def read_tagged(
    path: Path,
    reading: SentenceOptions | None = None,
    keys: Keys | None = None,
    known: Iterable = (),
) -> list[Sentence]:
    """Read a label file. Texts that are among the `known` sentences are split as those are."""
    reading, known, sentences = reading or SentenceOptions(), list(known), []
    for part in zip_members(path):
        if extension(part) in RECORDS:
            records = read_sentence_records(part, reading.encoding, keys or Keys())
            sentences += from_records(records, part, keys or Keys(), known)
        elif extension(part) in TABLES and extension(part) not in SPREADSHEETS:
            raise InputError(
                f"{part} is a table, which cannot hold the tags of sentences. Pass CoNLL columns, "
                "or an export of Label Studio (JSON) or doccano (JSONL)."
            )
        else:
            sentences += read_sentences(part, reading._replace(lenient=True))
    return sentences


def read_sentence_records(path: Path, encoding: Encodings, keys: Keys) -> Records:
    """Read a file's records, from under the one key that they may all lie under."""
    names = [
        name for key in (keys.text, "text", *_TOKEN_KEYS) if key for name in (key, f"data.{key}")
    ]
    return unwrapped(read_records(path, encoding), names, path)


def hold_sentences(records: Records, keys: Keys) -> bool:
    """Tell whether data have tokens or spans, and so are more than a table of texts."""
    objects = [record for _, record in records if isinstance(record, dict)]
    if any(_tokens(record, keys) is not None for record in objects):
        return True
    spans = (field(record, key) for record in objects for key in _span_keys(keys))
    return any(map(label_studio.is_task, objects)) or any(
        isinstance(items, list) and any(map(_is_span, items)) for items in spans
    )


def from_records(
    records: Records, path: Path, keys: Keys, known: Iterable[list[str]] = ()
) -> list[Sentence]:
    """Make a sentence of each record, or of each task's records, with any tags."""
    by_text = {" ".join(tokens): tokens for tokens in known}
    unit = row_unit(path)
    keys = keys._replace(
        control=keys.label if label_studio.has_control(records, keys.label) else None
    )
    sentences, rejected = [], 0
    has_predictions = any(any(_probabilities(record)) for _, record in records)
    for number, versions in _by_task(records):
        place, record = f"{path}, {unit} {number}", versions[-1]
        try:
            if (tokens := _tokens(record, keys)) is not None:
                sentence = _listed(record, tokens, keys, path, place)
            else:
                sentence = _marked(versions, keys, by_text, path, place)
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{place}: this is not a text with labelled spans, or tokens with tags. {_AGAIN}"
            ) from None
        if has_predictions and SUGGESTED not in record and all(_probabilities(record)):
            before = [*comments({CHECKED: "no"}), *sentence.before]
            sentence = sentence._replace(before=before, unsure=True)
        if record.get("answer") in NOT_ACCEPTED:
            sentence, rejected = sentence._replace(tags=None), rejected + 1
        sentences += [sentence] if sentence.tokens else []
    if rejected:
        log.remark(f"{path}: {rejected} answers were rejected or ignored, and count as untagged.")
    return sentences


def _probabilities(record: object) -> list[bool]:
    """Tell for each span whether it has a probability, which marks predictions with no checksum."""
    spans = field(record, "spans")
    return (
        [isinstance(s, dict) and "probability" in s for s in spans]
        if isinstance(spans, list)
        else [False]
    )


def _by_task(records: Records) -> Iterator[tuple[int, list[Json]]]:
    """Group records by task.

    Label Studio's JSON-MIN has a record for each annotation. The latest is put last.
    """
    tasks: dict[object, tuple[int, list[Json]]] = {}
    for index, (number, record) in enumerate(records):
        flat = isinstance(record, dict) and record.get("annotation_id") and "id" in record
        key = repr([record["id"], record.get("text")]) if flat else index
        tasks.setdefault(key, (number, []))[1].append(record)
    for number, versions in tasks.values():
        yield number, sorted(versions, key=lambda each: str(field(each, "updated_at") or ""))


def _tokens(record: Json, keys: Keys) -> list[str] | None:
    """Give a record's tokens, if it has any.

    Beside a text, they count only if they have a tag each. Spans refer to the text.
    """
    candidates = (field(record, key) for key in filter(None, (keys.text, *_TOKEN_KEYS, "text")))
    tokens = next(
        (f for f in candidates if isinstance(f, list) and all(type(t) is str for t in f)), None
    )
    if tokens is None or not isinstance(field(record, keys.text or "text"), str):
        return tokens
    tags = _tags(record, keys)
    return tokens if _are_tags(tags) and len(tags) == len(tokens) else None


def _tags(record: Json, keys: Keys) -> list:
    lists = (field(record, key) for key in _tag_keys(keys))
    return next((each for each in lists if isinstance(each, list) and each), [])


def _is_span(item: object) -> bool:
    if isinstance(item, dict):
        return "start" in item or "start_offset" in item
    return isinstance(item, list) and len(item) > 2 and type(item[0]) is int


def _tag_keys(keys: Keys) -> list[str]:
    return [] if keys.label == "" else [*filter(None, (keys.label, *_TAG_KEYS))]


def _span_keys(keys: Keys) -> list[str]:
    return [] if keys.label == "" else [*dict.fromkeys(filter(None, (keys.label, *SPAN_KEYS)))]


def _are_tags(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(t) in (str, int) for t in value)


def _listed(record: Json, tokens: list[str], keys: Keys, path: Path, place: str) -> Sentence:
    """Make a sentence from a list of tokens and one of tags. A blank token is left out."""
    tags = _tags(record, keys)
    if tags and not _are_tags(tags):
        raise TypeError("spans of tokens")
    if tags and len(tags) != len(tokens):
        raise InputError(
            f"{place} has {len(tokens)} tokens but {len(tags)} tags. Give one for each token."
        )
    if any(type(tag) is int for tag in tags):
        if OUTSIDE not in keys.tags or not all(0 <= tag < len(keys.tags) for tag in tags):
            raise InputError(
                f"{place}: the tags are numbers. Write their names in the file, or list them all "
                "from number 0 on, as in --classes O,B-PER,I-PER."
            )
        tags = [keys.tags[tag] for tag in tags]
    words = [" ".join(as_cell(token).split()) for token in tokens]
    names = [" ".join(as_cell(tag).split()) for tag, word in zip(tags, words, strict=False) if word]
    if not all(names):
        raise InputError(f"{place}: a tag is empty. Write the letter O for no entity.")
    sentence = from_tokens(list(filter(None, words)), path, place, _notes(record))
    return sentence._replace(tags=names or None)


def _marked(
    versions: list[Json], keys: Keys, by_text: dict[str, list[str]], path: Path, place: str
) -> Sentence:
    """Make a sentence from a text and spans of its characters."""
    record = versions[-1]
    whole_task = isinstance(record.get("data"), dict) and not field(record, keys.text or "text")
    data = record["data"] if whole_task else record
    # doccano's key was "data" before its version 1.6.
    texts = (field(data, key) for key in filter(None, (keys.text, "text", "data")))
    text, notes = next((t for t in texts if isinstance(t, str)), None), _notes(data)
    if text is None or text != as_cell(text):
        raise TypeError("no text, or one with half of a character")
    if whole_task:
        given = label_studio.submitted_spans(record, keys.control) if keys.label != "" else []
    else:
        given = [spans for each in versions if (spans := _spans(each, keys)) is not None]
    converted = [in_code_points(spans, text, place) for spans in given]
    beside_tokens = any(field(record, key) for key in _TOKEN_KEYS) and "answer" not in record
    if beside_tokens and not all(is_whole(span, text) for spans in converted for span in spans):
        raise InputError(
            f"{place}: a span cuts into a word, so its offsets may count tokens. Give a tag for "
            "each token; or, if they do count characters, leave the tokens out."
        )
    if any(set(spans) != set(converted[-1]) for spans in converted):
        log.warning(
            f"Warning: {place}: its {len(converted)} annotations differ. The latest counts."
        )
    # A batch says how its text was split. In the first layout, the text itself did.
    spaced = notes.pop(SPACED, text)
    ours = bool(notes["id"]) and spells([spaced], text)
    known = by_text.get(spaced if ours else text)
    tokens = known or (spaced.split() if ours else tokenize(text, keys.tokenizer))
    tokens, tags = tag_tokens(MarkedText(text, converted[-1] if converted else None, place), tokens)
    notes |= {"updated_at": label_studio.last_change(record)} if whole_task else {}
    sentence = from_tokens(tokens, path, place, notes)._replace(tags=tags, raw=text)
    if (
        not converted or whole_task or {"annotation_id", "answer"} & record.keys()
    ):  # it was submitted
        return sentence
    # doccano exports the rows that nobody has opened too, with no span or with those imported.
    unsure = is_untouched(sentence) or notes.get(SUGGESTED) == spans_checksum(text, converted[-1])
    unsure |= not (converted[-1] or {"ents", "spans"} & record.keys())
    return sentence._replace(unsure=unsure)


def _spans(record: Json, keys: Keys) -> list[Marked] | None:
    """Give a record's spans, if it has any.

    Label Studio's JSON-MIN and Prodigy have no key at all for no spans.
    """
    present = {key: f for key in _span_keys(keys) if (f := field(record, key)) is not None}
    if keys.label in present:
        present = {keys.label: present[keys.label]}
    if not present:
        submitted = record.get("annotation_id") or record.get("answer") == "accept"
        return [] if submitted and keys.label != "" else None
    spans: list[Marked] = []
    for key, items in present.items():
        if not isinstance(items, list):
            raise TypeError("a class for the whole text")
        for item in items:
            spans += _span(item, key)
    return spans


def _span(item: list | Json, key: str) -> Iterator[Marked]:
    if isinstance(item, dict) and "labels" in item:
        yield from label_studio.region(item)
    elif isinstance(item, dict) and "start" in item:  # as spaCy and Prodigy have it
        kind = item.get("label") or item.get("type") or item["entity_group"]
        covered = item.get("text") or item.get("word") or item.get("entity")
        yield Marked.checked(item["start"], item["end"], kind, covered)
    elif isinstance(item, list) and key in ("entities", "spans"):  # as spaCy's older recipes do
        yield Marked.checked(*item[:4])
    else:
        yield doccano.listed_span(item)


def _notes(data: Json) -> dict[str, str]:
    plain = {
        as_cell(key): as_cell(value) for key, value in data.items() if isinstance(value, str | int)
    }
    return {"sent_id": plain.get("id", "")} | plain | {"id": plain.get(ID, "")}
