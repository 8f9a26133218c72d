"""A pool from token files: each sentence with an id, a domain and perhaps its tags."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.data.formula import NO_VALUE
from stanal.errors import InputError
from stanal.features.text import content_id, folded, overlong_word
from stanal.features.tokens import sentence_text
from stanal.formats import label_studio
from stanal.formats.conll import Sentence, as_iob2, looks_like_columns, split_lines
from stanal.formats.records import RECORDS, Records, field
from stanal.formats.sentences import SPREADSHEETS, from_tokens, read_sentences
from stanal.formats.spans import SUGGESTED
from stanal.formats.splitting import tokenize
from stanal.formats.tables import TABLES
from stanal.formats.tagged import from_records, hold_sentences, read_sentence_records
from stanal.formats.text import extension, only_member, read_text
from stanal.messages import log
from stanal.project import tables
from stanal.project.class_names import commonest_first, likely_slips, one_spelling, refuse_typos
from stanal.project.options import Source
from stanal.project.pool import Entry, Pool, file_names
from stanal.project.tag_formats import only_checked, record_keys, sentence_options
from stanal.tags import OUTSIDE, marks_entities, parse

_TYPO_LIKENESS = 0.65  # the names of entity types are short
_MOST_TOKENS = 20_000  # in one sentence


def read_pool(source: Source) -> tuple[Pool, list[Entry]]:
    """Give the sentences in order, and their own tags."""
    files = []
    for path in source.data:
        if not (sentences := _within_limits(_read_file(only_member(path), source))):
            raise InputError(f"{path} holds no sentences. Check the path, or leave the file out.")
        files.append(only_checked(sentences, path, source))
    everything = [sentence for sentences in files for sentence in sentences]
    keys = list(source.domain)
    if not (keys or source.domain_per_file) and any("domain" in s.notes for s in everything):
        keys = ["domain"]
    for key in keys:
        if all(_note(sentence, key) == NO_VALUE for sentence in everything):
            raise InputError(
                f"No sentence of {source.data[0]} has a comment '# {key} = ...' to name its "
                "domain. Add such comments, check --domain, or use --domain-per-file."
            )
    domains = pd.DataFrame({key: [_note(s, key) for s in everything] for key in keys}, dtype=object)
    domains = domains.reindex(range(len(everything)))
    if source.domain_per_file:
        names = np.repeat(objects(file_names(source.data)), list(map(len, files)))
        domains["file" if keys else "domain"] = pd.Series(names, dtype=object)
    tagged = ((row, each) for row, each in enumerate(everything) if each.tags)
    entries = [Entry(each.place(), each.tags, row, sentence=each) for row, each in tagged]
    return pool_of(everything, domains), entries


def matched(pool: Pool, entries: list[Entry]) -> tuple[Pool, list[Entry]]:
    """Place each entry in the pool.

    An entry brings its own tokens, so it may split them otherwise, or be a new sentence.
    """
    by_id, by_text = defaultdict(list), defaultdict(list)
    for row, (name, text) in enumerate(zip(pool.ids, pool.texts, strict=True)):
        by_id[name].append(row)
        by_text[text].append(row)
    sentences, domains, placed = list(sentences_of(pool)), pool.domains.to_numpy().tolist(), []
    names = own_names(pool)
    for entry, given in zip(
        entries, _within_limits([e.sentence for e in entries if e.sentence]), strict=True
    ):
        text, domain = sentence_text(given.tokens), [_note(given, key) for key in pool.domains]
        named, own_id = by_id[given.notes.get("id", "")], content_id(domain, text)
        rows = [row for row in named if sentence_text(sentences[row].tokens) == text]
        rows = rows or by_id[own_id]
        if not rows and NO_VALUE in domain:
            name = given.notes.get("sent_id")
            rows = [row for row in by_text[text] if names[row] == name] or by_text[text]
        if named and not rows:
            rows, given = named, _restored(given, sentences[named[0]])
        if given.tags and not rows:
            rows = by_id[own_id] = [len(sentences)]
            sentences.append(given)
            domains.append(domain)
        # Untagged copies stay so, or one answer would count many times.
        rows = [row for row in rows if row == rows[0] or sentences[row].tags]
        placed += [entry._replace(row=row, sentence=given) for row in rows]
    if not (added := sentences[len(pool.ids) :]):
        return pool, placed
    more = f" and {len(added) - 1} more are" if added[1:] else " is"
    log.warning(
        f"Warning: {added[0].place()}: this sentence{more} not in the data, but will count as "
        "tagged all the same."
    )
    grown = pool_of(sentences, pd.DataFrame(domains, columns=pool.domains.columns, dtype=object))
    return replace(grown, added=np.arange(len(sentences)) >= len(pool.ids)), placed


def sentences_of(pool: Pool) -> np.ndarray:
    """Give the sentences of a pool that came from token files."""
    assert pool.sentences is not None
    return pool.sentences


def own_names(pool: Pool) -> list[str]:
    """Give what the data call each sentence, or else our id."""
    given = (s.notes.get("sent_id") or s.notes.get("id") for s in sentences_of(pool))
    return [name or made for name, made in zip(given, pool.ids, strict=True)]


def pool_of(sentences: list[Sentence], domains: pd.DataFrame) -> Pool:
    """Make a pool of sentences, with an id for each from its domains and its text."""
    texts = objects(sentence_text(sentence.tokens) for sentence in sentences)
    return Pool(
        objects(map(content_id, domains.to_numpy(), texts)),
        texts,
        objects(sentence.tokens for sentence in sentences),
        domains,
        objects(sentence.place() for sentence in sentences),
        sentences=objects(sentences),
    )


def _restored(answer: Sentence, original: Sentence) -> Sentence:
    """Give an answer the data's own tokens.

    A spreadsheet rewrites numbers and dates, and a person may mend a word. The tags hold.
    """
    if original.raw and len(answer.tokens) != len(original.tokens):  # perhaps of layout 1
        original = original._replace(tokens=tokenize(original.raw, version=1))
    same = sum(a == b for a, b in zip(answer.tokens, original.tokens, strict=False))
    if len(answer.tokens) != len(original.tokens) or 2 * same + 2 < len(original.tokens):
        raise InputError(
            f"{answer.place()}: these are not the tokens of the sentence with this id, which is at "
            f"{original.place()}. Put back any line that was lost, and take out any blank line "
            "within the sentence; or delete its id to add it as a new sentence."
        )
    log.remark(f"{answer.place()}: some tokens differ from the data's, which are kept.")
    return answer._replace(tokens=original.tokens)


def _read_file(path: Path, source: Source) -> list[Sentence]:
    kind = extension(path)
    if kind in RECORDS:
        records = read_sentence_records(path, source.encoding, record_keys(source))
        if hold_sentences(records, record_keys(source)):
            return _from_records(records, path, source)
    elif kind in SPREADSHEETS or (kind == ".csv" and source.tag_column):
        lines = split_lines(read_text(path, source.encoding), True)
        if looks_like_columns(lines) or (source.tag_column and not source.labels):
            return read_sentences(path, sentence_options(source))
    return (
        _read_table(path, source)
        if kind in TABLES
        else read_sentences(path, sentence_options(source))
    )


def _from_records(records: Records, path: Path, source: Source) -> list[Sentence]:
    if len(source.text or ()) > 1:
        raise InputError(f"{path} has tags or spans, which are of one text. Give one --text.")
    if (name := record_keys(source).label) and not source.labels:
        present = any(field(record, name) is not None for _, record in records)
        if not (present or label_studio.has_control(records, name)):
            raise InputError(f"{path} has no key {name!r}. Check --label.")
    return from_records(records, path, record_keys(source))


def _within_limits(sentences: list[Sentence]) -> list[Sentence]:
    for sentence in sentences:
        if len(sentence.tokens) > _MOST_TOKENS:
            raise InputError(
                f"{sentence.place()}: this sentence has {len(sentence.tokens):,} tokens, and the "
                f"limit of its length is {_MOST_TOKENS:,}. Put each sentence on a line or in a row "
                "of its own; in columns, put a blank line after each."
            )
        if fault := overlong_word(max(sentence.tokens, key=len, default="")):
            raise InputError(f"{sentence.place()}: {fault}")
    return sentences


def _read_table(path: Path, source: Source) -> list[Sentence]:
    """Read each row's text as an untagged sentence."""
    one_file = replace(source, data=(path,), label=("",), domain_per_file=False, exact=True)
    rows, _ = tables.read_pool(one_file)
    sentences = []
    for name, text, domain, place in zip(
        rows.ids, rows.texts, rows.domains.to_numpy(), rows.places, strict=True
    ):
        notes = {"sent_id": name, **dict(zip(rows.domains, domain, strict=True))}
        if (tokens := tokenize(text, source.tokenizer)) or source.blanks:
            sentences.append(from_tokens(tokens, path, place, notes)._replace(raw=text))
        else:
            log.remark(f"{place}: the text is empty, so there is nothing to tag.")
    return sentences


def _note(sentence: Sentence, key: str) -> str:
    notes = sentence.notes
    if key.casefold() == "genre" and "sent_id" in notes:  # as Universal Dependencies' files have it
        notes.setdefault("genre", notes["sent_id"].split("-")[0])
    return notes.get(key.casefold()) or NO_VALUE


def spelled_alike(
    sentences: list[Sentence], declared: Sequence[str]
) -> tuple[list[Sentence], list[str]]:
    """Give each entity type one spelling: the declared, or else the commonest.

    `declared` holds entity types or tags.
    """
    seen = {tag for sentence in sentences for tag in sentence.tags or ()}
    named = [parse(name)[1] or name for name in declared if name != OUTSIDE]
    # A batch that was suggested as entities is still one if a person has written PER for B-PER.
    from_batch = OUTSIDE in seen and all(SUGGESTED in s.notes for s in sentences if s.tags)
    if not marks_entities(seen) and not from_batch:
        return sentences, sorted({*seen, *declared})
    if seen & {"B", "I"} and not named:
        return sentences, ["B", "I", OUTSIDE]
    sentences = as_iob2(sentences, entities=True)
    written = Counter(tag[2:] for s in sentences for tag in s.tags or () if tag != OUTSIDE)
    spelling = one_spelling([*named, *commonest_first(written)], folded)
    kinds = Counter(spelling[kind] for kind in written.elements())

    def place(kind: str) -> str:
        tags = ((s, n, tag) for s in sentences for n, tag in enumerate(s.tags or ()))
        return next(s.place(n) for s, n, tag in tags if spelling.get(tag[2:]) == kind)

    refuse_typos(kinds, named, place)
    slips, result = likely_slips(kinds, named, _TYPO_LIKENESS), []
    for sentence in sentences:
        tags = [
            tag if tag == OUTSIDE else tag[:2] + spelling[tag[2:]] for tag in sentence.tags or ()
        ]
        for index, tag in enumerate(tags):
            if slip := slips.pop(tag[2:], None):
                log.warning(
                    f"Warning: {sentence.place(index)}: {tag[2:]!r} {slip}. "
                    "It counts as a type of its own."
                )
        result.append(sentence._replace(tags=tags or None))
    return result, sorted(
        {OUTSIDE, *(f"{end}-{kind}" for kind in spelling.values() for end in "BI")}
    )
