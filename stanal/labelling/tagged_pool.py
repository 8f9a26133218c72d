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
from stanal.files import annotation_spans
from stanal.files.conll import Sentence, as_iob2, looks_like_columns, split_lines
from stanal.files.sentences import SPREADSHEETS, from_tokens, read_sentences, tokenize
from stanal.files.tables import JSON_LINES, TABLES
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
    def tagged_tokens(self) -> int:
        return sum(len(tags) for tags in self.tags if tags)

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
    for path, sentences in zip(request.data, files, strict=True):
        if not sentences:
            raise InputError(f"{path} holds no sentences. Check the path, or leave the file out.")
    everything = [sentence for sentences in files for sentence in sentences]
    keys = list(request.domain)
    if not (keys or request.domain_per_file) and any("domain" in s.notes for s in everything):
        keys = ["domain"]
    for key in keys:
        if all(_note(sentence, key) == NO_DOMAIN for sentence in everything):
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
        count = len(items)
        for sentence in _read_answers(path, pool):
            answer = Item(sentence, tuple(_note(sentence, key) for key in pool.groupings))
            named = by_id[sentence.notes.get("id", "")]
            rows = [row for row in named if items[row].text == answer.text] or by_id[answer.id]
            rows = rows or (by_text[answer.text] if NO_DOMAIN in answer.domain else [])
            if named and not rows:
                rows, sentence = named, _restored(sentence, items[named[0]].sentence)
            if not (rows or sentence.tags):
                continue
            if not rows:  # it brings its own tokens, so it can be learned from all the same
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
        if added := items[count:]:
            more = f" and {len(added) - 1} more are" if added[1:] else " is"
            log.warning(
                f"Warning: {added[0].sentence.place()}: this sentence{more} not in the data, "
                "but will count as tagged all the same."
            )
    sentences, classes = _with_one_spelling([item.sentence for item in items], request.classes)
    items = [item._replace(sentence=new) for item, new in zip(items, sentences, strict=True)]
    return TaggedPool(items, pool.groupings, frozenset(offered)), classes


def fingerprint(tokens: Sequence[str], tags: Sequence[str]) -> str:
    return hashlib.sha256("\t".join([*tokens, *tags]).encode()).hexdigest()[:8]


def is_untouched(sentence: Sentence) -> bool:
    """Whether it comes from a batch, and still has the tags that were suggested."""
    return sentence.notes.get(CHECK) == fingerprint(sentence.tokens, sentence.tags or ())


def read_tagged(path: Path, pool: TaggedPool | None = None) -> list[Sentence]:
    """Columns, or an annotation tool's export, whose texts are split as they are in `pool`."""
    if extension(path) not in (*JSON_LINES, ".json"):
        if extension(path) in TABLES and extension(path) not in SPREADSHEETS:
            raise InputError(
                f"{path} is a table, which cannot hold the tags of sentences. Pass CoNLL columns, "
                "or an export of Label Studio (JSON) or doccano (JSONL)."
            )
        return read_sentences(path)
    known = {" ".join(tokens): tokens for tokens in pool.tokens} if pool else {}
    sentences = []
    for answer in annotation_spans.read_answers(path):
        ours = answer.text.split() if answer.notes["id"] else tokenize(answer.text)
        if tokens := known.get(answer.text, ours):
            tokens, tags = annotation_spans.tag_tokens(answer, tokens)
            sentences.append(
                from_tokens(tokens, path, answer.place, answer.notes)._replace(tags=tags)
            )
    return sentences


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


def _read_file(path: Path, request: Request, tagged: bool) -> list[Sentence]:
    kind = extension(path)
    if kind in TABLES and not request.tag_column:
        lines = split_lines(read_text(path, request.encoding), True) if kind in SPREADSHEETS else []
        if not looks_like_columns(lines):
            return _read_table(path, request)
    return read_sentences(path, request.tag_column, request.encoding, request.columns, tagged)


def _read_table(path: Path, request: Request) -> list[Sentence]:
    """Each row's text as an untagged sentence."""
    rows = read_pool(replace(request, data=(path,), label="", domain_per_file=False))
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


def _read_answers(path: Path, pool: TaggedPool) -> list[Sentence]:
    sentences = read_tagged(path, pool)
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
