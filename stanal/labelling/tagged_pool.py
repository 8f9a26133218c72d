"""The sentences of the user's files, each with an id, a domain and perhaps its tags."""

import difflib
import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.files.conll import Sentence, as_iob2, looks_like_columns, split_lines
from stanal.files.sentences import SPREADSHEETS, from_line, read_sentences
from stanal.files.tables import TABLES
from stanal.files.text import extension, read_text
from stanal.labelling.pool import NO_DOMAIN, content_id, file_names, read_pool, text_keys
from stanal.labelling.request import Request
from stanal.messages import listed, log
from stanal.tags import OUTSIDE, marks_entities, parse

CHECK = "suggested"  # the comment of a batch that tells whether its tags were corrected


class Item(NamedTuple):
    sentence: Sentence
    domain: tuple[str, ...]  # one name for each grouping

    @property
    def text(self) -> str:
        """With no spaces, so that it stays the same when a person splits or joins tokens."""
        return "".join("".join(self.sentence.tokens).split())

    @property
    def id(self) -> str:
        return content_id(self.domain, self.text)


class TaggedPool(NamedTuple):
    items: list[Item]
    groupings: list[str]
    offered: frozenset[str] = frozenset()  # the ids in the label files

    @property
    def tokens(self) -> list[list[str]]:
        return [item.sentence.tokens for item in self.items]

    @property
    def tags(self) -> list[list[str] | None]:
        return [item.sentence.tags for item in self.items]

    @property
    def known(self) -> np.ndarray:
        return np.array([bool(tags) for tags in self.tags], dtype=bool)

    @property
    def keys(self) -> np.ndarray:
        return text_keys([item.text for item in self.items])

    @property
    def groups(self) -> pd.DataFrame | None:
        """The estimator's `domains` argument."""
        if not self.groupings:
            return None
        return pd.DataFrame([i.domain for i in self.items], columns=self.groupings, dtype=object)

    def take(self, rows: Sequence[int] | np.ndarray) -> "TaggedPool":
        return self._replace(items=[self.items[row] for row in rows])


def read_items(request: Request, tagged: bool = True) -> TaggedPool:
    """The data files' sentences, in order."""
    files = [_read_file(path, request, tagged and request.label != "") for path in request.data]
    everything = [sentence for sentences in files for sentence in sentences]
    keys = list(request.domain)
    if not (keys or request.domain_per_file) and any("domain" in s.notes for s in everything):
        keys = ["domain"]
    for key in keys:
        if everything and all(_note(sentence, key) == NO_DOMAIN for sentence in everything):
            raise InputError(
                f"No sentence of {request.data[0]} has a comment '# {key} = ...' to name its "
                "domain. Add such comments, check --domain, or use --domain-per-file."
            )
    items = [
        Item(sentence, (*(_note(sentence, key) for key in keys), *[name] * request.domain_per_file))
        for sentences, name in zip(files, file_names(request.data), strict=True)
        for sentence in sentences
    ]
    return TaggedPool(items, keys + ["file" if keys else "domain"] * request.domain_per_file)


def labelled_items(request: Request) -> tuple[TaggedPool, list[str]]:
    """The pool with the label files' tags, where later files win, and every tag that may occur."""
    pool = read_items(request)
    items, offered = list(pool.items), set()
    by_id, by_text = defaultdict(list), defaultdict(list)
    for row, item in enumerate(items if request.labels else ()):
        by_id[item.id].append(row)
        by_text[item.text].append(row)
    for path in request.labels:
        given: dict[int, Sentence] = {}
        for answer in _read_answers(path, pool.groupings):
            sentence = answer.sentence
            rows = by_id[sentence.notes.get("id", "")] or by_id[answer.id]
            rows = rows or (by_text[answer.text] if NO_DOMAIN in answer.domain else [])
            if not rows:  # it brings its own tokens, so it can be learned from all the same
                log.info(f"{sentence.place()}: this sentence is not in the data. It is added.")
                rows = by_id[answer.id] = [len(items)]
                items.append(answer)
            offered.add(items[rows[0]].id)
            if not sentence.tags:
                continue
            earlier = given.setdefault(rows[0], sentence)
            if earlier.tags != sentence.tags:
                raise InputError(
                    f"{sentence.place()}: this sentence has other tags at {earlier.place()}. "
                    "Keep one of them."
                )
            for row in rows:  # untagged copies stay so, or one answer would count many times
                if row == rows[0] or items[row].sentence.tags:
                    items[row] = items[row]._replace(sentence=sentence)
    sentences, classes = _with_one_spelling([item.sentence for item in items], request.classes)
    items = [item._replace(sentence=new) for item, new in zip(items, sentences, strict=True)]
    return TaggedPool(items, pool.groupings, frozenset(offered)), classes


def fingerprint(tokens: Sequence[str], tags: Sequence[str]) -> str:
    return hashlib.sha256("\t".join([*tokens, *tags]).encode()).hexdigest()[:8]


def is_untouched(sentence: Sentence) -> bool:
    """Whether it comes from a batch, and still has the tags that were suggested."""
    return sentence.notes.get(CHECK) == fingerprint(sentence.tokens, sentence.tags or ())


def _read_file(path: Path, request: Request, tagged: bool) -> list[Sentence]:
    kind = extension(path)
    if kind in TABLES and not request.tag_column:
        lines = split_lines(read_text(path, request.encoding)) if kind in SPREADSHEETS else []
        if not looks_like_columns(lines):
            return _read_table(path, request)
    return read_sentences(path, request.tag_column, request.encoding, request.columns, tagged)


def _read_table(path: Path, request: Request) -> list[Sentence]:
    """Each row's text as an untagged sentence."""
    rows = read_pool(replace(request, data=(path,), label="", id="", domain_per_file=False))
    notes = [
        [f"# {key} = {' '.join(name.split())}" for key, name in zip(rows.domains, row, strict=True)]
        for row in rows.domains.to_numpy()
    ]
    pairs = zip(rows.texts, notes, strict=True)
    return [from_line(text, path, 0, before) for text, before in pairs if text.strip()]


def _read_answers(path: Path, groupings: list[str]) -> list[Item]:
    sentences = read_sentences(path)
    if not any(sentence.tags for sentence in sentences):
        log.info(f"{path} holds no tags yet. Put a tag after each token, with a tab between.")
    elif all(map(is_untouched, sentences)):
        log.warning(
            f"Warning: no tag in {path} differs from what was suggested. They all count as "
            "checked; if they are not, correct the file first."
        )
    return [Item(s, tuple(_note(s, key) for key in groupings)) for s in sentences]


def _note(sentence: Sentence, key: str) -> str:
    notes = sentence.notes
    if key.casefold() == "genre" and "sent_id" in notes:  # as Universal Dependencies' files have it
        notes.setdefault("genre", notes["sent_id"].split("-")[0])
    return notes.get(key.casefold()) or NO_DOMAIN


def _with_one_spelling(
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
    counts = Counter(parse(tag)[1] for s in sentences for tag in s.tags or () if tag != OUTSIDE)
    spelling: dict[str, str] = {}
    for kind in (*named, *sorted(counts, key=lambda kind: (-counts[kind], kind))):
        spelling.setdefault(kind.casefold(), kind)
    doubted = _doubtful(counts, spelling, named)
    result = []
    for sentence in sentences:
        tags = sentence.tags and [
            tag if tag == OUTSIDE else tag[:2] + spelling[tag[2:].casefold()]
            for tag in sentence.tags
        ]
        for index, tag in enumerate(tags or ()):
            if doubt := doubted.pop(tag[2:], None):
                log.warning(
                    f"Warning: {sentence.place(index)}: {tag[2:]!r} {doubt}. "
                    "It counts as a type of its own."
                )
        result.append(sentence._replace(tags=tags))
    kinds = spelling.values()
    return result, sorted([OUTSIDE, *(f"{place}-{kind}" for kind in kinds for place in "BI")])


def _doubtful(counts: Counter[str], spelling: dict[str, str], named: list[str]) -> dict[str, str]:
    """What is odd about each type that may be a slip of the hand."""
    doubts = {}
    for kind in set(spelling.values()) - set(named):
        settled = [other for other in counts if counts[other] > counts[kind] and counts[kind] < 4]
        if close := difflib.get_close_matches(kind, [*named, *settled], 1, 0.65):
            doubts[kind] = f"may be a typo for {close[0]!r}"
        elif named:
            doubts[kind] = f"is not among --classes ({listed(named)})"
    return doubts
