"""The formats of batches of sentences to tag: CoNLL columns, Label Studio and doccano.

Suggested tags stand where a person's would, so a sentence counts only if it shows that someone has
seen it: its tags were changed, it says `checked = yes`, or it was submitted in a tool.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from math import comb
from pathlib import Path

from stanal.formats import doccano, label_studio
from stanal.formats.conll import Sentence, format_columns
from stanal.formats.output import emit
from stanal.formats.sentences import SPREADSHEETS, SentenceOptions, comments
from stanal.formats.spans import (
    CHECKED,
    ROLE,
    SOURCES,
    SUGGESTED,
    Offer,
    is_untouched,
    tags_checksum,
)
from stanal.formats.stamp import LAYOUT, STAMP, Stamp
from stanal.formats.tables import TABLES
from stanal.formats.tagged import Keys, read_tagged
from stanal.formats.text import extension
from stanal.labelling.log import Label, Role
from stanal.messages import log
from stanal.project.batches import DOCCANO, LABEL_STUDIO, Batch, Format, write_tasks
from stanal.project.options import Source
from stanal.project.pool import Entry, Pool, role_of
from stanal.tags import OUTSIDE, parse

_YES = ("yes", "y", "true", "ok", "x", "1")
_UNLIKELY = 0.1  # that all the corrections of a batch that was checked whole lie at one end of it


def entity_types(pool: Pool) -> list[str]:
    """List the kinds of entity among a pool's tags."""
    return sorted({parse(tag)[1] for tag in pool.classes} - {""})


def _write_columns(batch: Batch, path: Path | None, source: Source) -> None:
    blocks = (
        [*comments(notes), *map("\t".join, zip(tokens, tags, strict=True))]
        for tokens, tags, notes, _ in _offers(batch)
    )
    emit(format_columns(blocks, path is not None and extension(path) in SPREADSHEETS), path)


def _write_label_studio(batch: Batch, path: Path | None, source: Source) -> None:
    configuration = label_studio.configuration(entity_types(batch.rows), spans=True)
    write_tasks(label_studio.span_tasks(_offers(batch)), configuration, path)


def _write_doccano(batch: Batch, path: Path | None, source: Source) -> None:
    emit(doccano.span_lines(_offers(batch)), path)


def _offers(batch: Batch) -> list[Offer]:
    """Give what to show of each sentence.

    An audit sentence has no suggestion, and shows any tags that it has already.
    """
    pool, suggestions, offers = batch.rows, batch.suggestions, []
    for row, stamp in enumerate(batch.stamps):
        tags, notes = batch.earlier[row], {}
        if stamp.role == Role.AUDIT:
            notes[ROLE] = str(Role.AUDIT)
        elif suggestions is not None:
            tags = suggestions.label(row)
            notes["gibbs_error"] = f"{suggestions.gibbs_errors[row]:.4f}"
        offer = offer_of(pool, row, tags, notes | {STAMP: str(stamp)})
        marks = {SUGGESTED: tags_checksum(offer.tokens, offer.tags)}
        marks |= {} if batch.settled[row] else {CHECKED: "no"}
        offers.append(offer._replace(notes={**offer.notes, **marks}))
    return offers


def offer_of(pool: Pool, row: int, tags: Label | None, notes: Mapping[str, str]) -> Offer:
    """Give a sentence with these tags or else none, and with the notes that find it again."""
    assert pool.sentences is not None
    tokens, text = pool.sentences[row].tokens, pool.sentences[row].text
    ours = {"id": "", **pool.domains.iloc[row].to_dict()}
    ours |= {"id": pool.ids[row], "text": " ".join(tokens)}
    fitting = list(tags) if tags and len(tags) == len(tokens) else [OUTSIDE] * len(tokens)
    return Offer(tokens, fitting, ours | {k: v for k, v in notes.items() if k not in ours}, text)


def sentence_options(source: Source) -> SentenceOptions:
    """Give the options by which a job's files of sentences are read."""
    tagged = source.label != ("",)
    return SentenceOptions(
        source.tag_column, source.encoding, source.columns, tagged, source.tokenizer
    )


def record_keys(source: Source) -> Keys:
    """Give the keys under which a job's records have their texts and their tags."""
    text, label = (names[0] if names else None for names in (source.text, source.label))
    return Keys(text, label, source.classes, source.tokenizer)


def _read(path: Path, pool: Pool, source: Source) -> list[Entry]:
    """Give the file's sentences, which are not yet matched to the pool's rows."""
    source = replace(source, label=tuple(source.label_columns) or None)
    options = sentence_options(source)._replace(encoding=source.label_encodings)
    if any(extension(each) in TABLES for each in source.data):  # then --columns names a table's
        options = options._replace(names=())
    sentences = read_tagged(path, options, record_keys(source), pool.inputs)
    if not any(sentence.tags for sentence in sentences):
        log.remark(f"{path} holds no tags, so it adds nothing.")
    _warn_of_split_entities(sentences)
    entries = []
    for each in only_checked(sentences, path, source):
        stamp = _stamp(each)
        role = role_of(each.notes.get(ROLE, Role.QUERY * (SUGGESTED in each.notes)), stamp)
        is_copy = "given" in map(each.notes.get, SOURCES) and _is_as_suggested(each, source)
        is_echo = is_copy or (each.unsure and not _has_entities(each))
        entry = Entry(each.place(), each.tags or None, role=role, stamp=stamp, sentence=each)
        updated, note = each.notes.get("updated_at", ""), each.notes.get("note", "")
        entries.append(entry._replace(is_echo=is_echo, updated=updated, note=note))
    return entries


def only_checked(sentences: list[Sentence], path: Path, source: Source) -> list[Sentence]:
    """Take their tags from the sentences that have only what stanal suggested or predicted."""
    suggested = [_is_as_suggested(sentence, source) for sentence in sentences]
    unchecked = {
        number
        for number, sentence in enumerate(sentences)
        if suggested[number] and sentence.notes.get(CHECKED, "").lower() not in _YES
    } - _checked_by_the_old_rule(sentences, suggested)
    # An audit sentence that was shown with the tags that it had already needs no answer.
    open_ = [sentences[n] for n in sorted(unchecked)]
    if open_ := [each for each in open_ if CHECKED in each.notes or not _stamp(each).was]:
        log.warning(
            f"Warning: {open_[0].place()}: this sentence has only the tags that stanal gave it, so "
            f"it does not count ({len(open_)} such). If you have checked it, give it the comment "
            f'`# {CHECKED} = yes`, or in JSON `"{CHECKED}": "yes"`.'
        )
    kept = [s._replace(tags=None) if n in unchecked else s for n, s in enumerate(sentences)]
    if empty := sum(s.unsure and bool(s.tags) and not _has_entities(s) for s in kept):
        log.remark(
            f"{path}: {empty} rows have no span, and count as having no entities. doccano also "
            "exports rows that nobody has opened, so export only approved ones."
        )
    return kept


def _is_as_suggested(sentence: Sentence, source: Source) -> bool:
    if not sentence.tags:
        return False
    if CHECKED in sentence.notes and SUGGESTED not in sentence.notes:  # nothing shows a change
        return True
    if sentence.origin:  # it is a record of JSON
        return sentence.unsure and SUGGESTED in sentence.notes
    width = len(sentence.lines[0].cells)  # predictions come last, after any tags of a person's
    return is_untouched(sentence) and (source.tag_column or width) >= width


def _checked_by_the_old_rule(sentences: list[Sentence], suggested: list[bool]) -> set[int]:
    """Find the sentences that count in a batch of layout 1 or 2, which had no `checked`.

    Its user was to delete those that they did not check. So all count, unless the corrections stop
    short of one end of the batch, as they do when someone leaves off.
    """
    old = [
        number
        for number, each in enumerate(sentences)
        if SUGGESTED in each.notes and CHECKED not in each.notes and _stamp(each).version < LAYOUT
    ]
    if not (changed := [place for place, number in enumerate(old) if not suggested[number]]):
        return set()

    def is_unlikely(reach: int) -> bool:
        return comb(reach, len(changed)) / comb(len(old), len(changed)) <= _UNLIKELY

    start = changed[0] if is_unlikely(len(old) - changed[0]) else 0
    return set(old[start : changed[-1] + 1 if is_unlikely(changed[-1] + 1) else None])


def _stamp(sentence: Sentence) -> Stamp:
    return Stamp.read(sentence.notes.get(STAMP, ""), sentence.place())


def _has_entities(sentence: Sentence) -> bool:
    return any(tag != OUTSIDE for tag in sentence.tags or ())


def _warn_of_split_entities(sentences: list[Sentence]) -> None:
    """Warn of neighbouring entities that may be one.

    In a batch, it is easy to correct an entity's first token, and forget the rest.
    """
    for sentence in (each for each in sentences if SUGGESTED in each.notes and not each.origin):
        for index, (before, tag) in enumerate(pairwise(sentence.tags or ()), 1):
            typed = sentence.lines[index].cells[-1]
            if typed.upper().startswith("I-") and tag.startswith("B-") and before != OUTSIDE:
                log.warning(
                    f"Warning: {sentence.place(index)}: {typed!r} follows {before!r}, so it starts "
                    "a new entity. If the two tokens are one entity, give them one type."
                )


_MARK = f"Correct their tags, set `{CHECKED}` to yes for each that needs no change"
FORMATS = {
    LABEL_STUDIO: Format(_write_label_studio, _read, "Import and correct them, export as JSON"),
    DOCCANO: Format(_write_doccano, _read, f"Import them as JSONL. {_MARK}"),
    None: Format(_write_columns, _read, _MARK),
}
