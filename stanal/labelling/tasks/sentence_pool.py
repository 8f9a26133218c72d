"""A pool from token files: each sentence with an id, a domain and perhaps its tags."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.errors import InputError
from stanal.features.text import content_id
from stanal.features.tokens import sentence_text
from stanal.files.conll import Sentence, as_iob2, looks_like_columns, split_lines
from stanal.files.sentences import SPREADSHEETS, from_tokens, read_sentences, tokenize
from stanal.files.tables import TABLES
from stanal.files.tagged import CHECK, is_untouched, read_tagged
from stanal.files.text import extension, read_text
from stanal.labelling.labels import Labels
from stanal.labelling.pool import NO_DOMAIN, Answer, Pool, Source, file_names
from stanal.labelling.spelling import commonest_first, likely_slips, one_spelling
from stanal.labelling.tasks import table_pool
from stanal.messages import log
from stanal.tags import OUTSIDE, marks_entities, parse

_TYPO_LIKENESS = 0.65  # the names of entity types are short


def read_pool(source: Source) -> Pool:
    files = [_read_file(path, source) for path in source.data]
    for path, sentences in zip(source.data, files, strict=True):
        if not sentences:
            raise InputError(f"{path} holds no sentences. Check the path, or leave the file out.")
    everything = [sentence for sentences in files for sentence in sentences]
    keys = list(source.domain)
    if not (keys or source.domain_per_file) and any("domain" in s.notes for s in everything):
        keys = ["domain"]
    for key in keys:
        if all(_note(sentence, key) == NO_DOMAIN for sentence in everything):
            raise InputError(
                f"No sentence of {source.data[0]} has a comment '# {key} = ...' to name its "
                "domain. Add such comments, check --domain, or use --domain-per-file."
            )
    domains = pd.DataFrame({key: [_note(s, key) for s in everything] for key in keys}, dtype=object)
    domains = domains.reindex(range(len(everything)))
    if source.domain_per_file:
        names = np.repeat(objects(file_names(source.data)), list(map(len, files)))
        domains["file" if keys else "domain"] = pd.Series(names, dtype=object)
    return _pool_of(everything, domains)


def read_answers(path: Path, pool: Pool, source: Source) -> tuple[Pool, list[Answer]]:
    """An answer brings its own tokens, so it may split them otherwise, or be a new sentence."""
    by_id, by_text = defaultdict(list), defaultdict(list)
    for row, (name, text) in enumerate(zip(pool.ids, pool.texts, strict=True)):
        by_id[name].append(row)
        by_text[text].append(row)
    sentences, domains, answers = list(sentences_of(pool)), pool.domains.to_numpy().tolist(), []
    for given in _read_label_file(path, pool):
        text, domain = sentence_text(given.tokens), [_note(given, key) for key in pool.domains]
        named, own_id = by_id[given.notes.get("id", "")], content_id(domain, text)
        rows = [row for row in named if sentence_text(sentences[row].tokens) == text]
        rows = rows or by_id[own_id] or (by_text[text] if NO_DOMAIN in domain else [])
        if named and not rows:
            rows, given = named, _restored(given, sentences[named[0]])
        if given.tags and not rows:
            rows = by_id[own_id] = [len(sentences)]
            sentences.append(given)
            domains.append(domain)
        # Untagged copies stay so, or one answer would count many times.
        rows = [row for row in rows if row == rows[0] or sentences[row].tags]
        for row in rows if given.tags else ():
            sentences[row] = given
        answers.append(Answer(given.place(), rows, given.tags or None, "query"))
    added = sentences[len(pool.ids) :]
    if added:
        more = f" and {len(added) - 1} more are" if added[1:] else " is"
        log.warning(
            f"Warning: {added[0].place()}: this sentence{more} not in the data, but will count as "
            "tagged all the same."
        )
    grown = _pool_of(sentences, pd.DataFrame(domains, columns=pool.domains.columns, dtype=object))
    labels = zip(pool.labels, Labels.of(np.full(len(added), None)), strict=True)
    return replace(grown, labels=Labels(*map(np.concatenate, labels))), answers


def with_one_spelling(pool: Pool, declared: tuple[str, ...]) -> Pool:
    sentences, classes = _spelled_alike(list(sentences_of(pool)), declared)
    labels = pool.labels._replace(values=objects(s.tags or None for s in sentences))
    return replace(pool, labels=labels, classes=tuple(classes), sentences=objects(sentences))


def sentences_of(pool: Pool) -> np.ndarray:
    assert pool.sentences is not None
    return pool.sentences


def _pool_of(sentences: list[Sentence], domains: pd.DataFrame) -> Pool:
    texts = objects(sentence_text(sentence.tokens) for sentence in sentences)
    return Pool(
        objects(map(content_id, domains.to_numpy(), texts)),
        texts,
        objects(sentence.tokens for sentence in sentences),
        domains,
        objects(sentence.place() for sentence in sentences),
        Labels.of(objects(sentence.tags or None for sentence in sentences)),
        sentences=objects(sentences),
    )


def _restored(answer: Sentence, original: Sentence) -> Sentence:
    """A spreadsheet rewrites numbers and dates, and a person may mend a word. The tags hold."""
    same = sum(a == b for a, b in zip(answer.tokens, original.tokens, strict=False))
    if len(answer.tokens) != len(original.tokens) or 2 * same + 2 < len(original.tokens):
        raise InputError(
            f"{answer.place()}: these are not the tokens of the sentence with this id, which is at "
            f"{original.place()}. Put back any line that was lost, and take out any blank line "
            "within the sentence; or delete its id to add it as a new sentence."
        )
    log.info(f"{answer.place()}: some tokens differ from the data's, which are kept.")
    return answer._replace(tokens=original.tokens)


def _read_file(path: Path, source: Source) -> list[Sentence]:
    kind = extension(path)
    if kind in TABLES and not source.tag_column:
        lines = split_lines(read_text(path, source.encoding), True) if kind in SPREADSHEETS else []
        if not looks_like_columns(lines):
            return _read_table(path, source)
    return read_sentences(
        path, source.tag_column, source.encoding, source.columns, source.label != ""
    )


def _read_table(path: Path, source: Source) -> list[Sentence]:
    """Each row's text as an untagged sentence."""
    rows = table_pool.read_pool(replace(source, data=(path,), label="", domain_per_file=False))
    sentences = []
    for name, text, domain, place in zip(
        rows.ids, rows.texts, rows.domains.to_numpy(), rows.places, strict=True
    ):
        notes = {"sent_id": name, **dict(zip(rows.domains, domain, strict=True))}
        if tokens := tokenize(text):
            sentences.append(from_tokens(tokens, path, place, notes))
        else:
            log.info(f"{place}: the text is empty, so there is nothing to tag.")
    return sentences


def _read_label_file(path: Path, pool: Pool) -> list[Sentence]:
    sentences = read_tagged(path, pool.inputs)
    if not any(sentence.tags for sentence in sentences):
        log.info(f"{path} holds no tags, so it adds nothing.")
    elif all(map(is_untouched, sentences)):
        log.warning(
            f"Warning: no tag in {path} differs from what was suggested. They all count as "
            "checked; if they are not, correct the file first."
        )
    return sentences


def _note(sentence: Sentence, key: str) -> str:
    notes = sentence.notes
    if key.casefold() == "genre" and "sent_id" in notes:  # as Universal Dependencies' files have it
        notes.setdefault("genre", notes["sent_id"].split("-")[0])
    return notes.get(key.casefold()) or NO_DOMAIN


def _spelled_alike(
    sentences: list[Sentence], declared: Sequence[str]
) -> tuple[list[Sentence], list[str]]:
    """`declared` holds entity types or tags. For each type, its spelling wins, or the commonest."""
    seen = {tag for sentence in sentences for tag in sentence.tags or ()}
    named = [parse(name)[1] or name for name in declared if name != OUTSIDE]
    # A batch that was suggested as entities is still one if a person has written PER for B-PER.
    from_batch = OUTSIDE in seen and all(CHECK in s.notes for s in sentences if s.tags)
    if not marks_entities(seen) and not from_batch:
        return sentences, sorted({*seen, *declared})
    if seen & {"B", "I"} and not named:
        return sentences, ["B", "I", OUTSIDE]
    sentences = as_iob2(sentences, entities=True)
    written = Counter(tag[2:] for s in sentences for tag in s.tags or () if tag != OUTSIDE)
    spelling = one_spelling([*named, *commonest_first(written)], str.casefold)
    kinds = Counter(spelling[kind] for kind in written.elements())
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
