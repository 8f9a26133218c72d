"""Sentences, with tags for some of them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias, TypeGuard

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, objects
from stanal.data.dataset import Dataset
from stanal.data.domains import Domains, question_keys, read_domains
from stanal.errors import InputError
from stanal.features.encoder_files import DEFAULT
from stanal.features.text import overlong_word
from stanal.features.tokens import (
    Token,
    TokenRows,
    TokenVectors,
    encode,
    ranges,
    sentence_text,
    take_sentences,
)
from stanal.features.vectorizers import AUTO, encoder_for
from stanal.formats.splitting import TOKENIZER
from stanal.messages import listed, log, warn_of
from stanal.tags import OUTSIDE, Tag, find_scheme, marks_entities, parse, seem_entities, to_iob2

Tagging: TypeAlias = list[Tag]
_SAMPLED_TOKENS = 10_000  # from which the coordinates of their vectors are learned


class Sentences(NamedTuple):
    """Some sentences, as the tagger reads them."""

    rows: TokenRows
    domains: np.ndarray  # names, shaped (sentences, groupings)
    vectors: np.ndarray  # (tokens, dimensions), in STEPS; with no encoder, there are no dimensions

    def take(self, picked: np.ndarray) -> "Sentences":
        """Give the sentences with these numbers, in this order."""
        vectors = self.vectors[ranges(self.rows.lengths, picked)]
        return Sentences(take_sentences(self.rows, picked), self.domains[picked], vectors)

    def followed_by(self, others: "Sentences") -> "Sentences":
        """Give these sentences and then the others."""
        rows = TokenRows(*map(np.append, self.rows, others.rows))
        return Sentences(rows, *map(np.vstack, zip(self[1:], others[1:], strict=True)))

    def hashes(self) -> pd.Index:
        """Give hashes that are equal for sentences with equal features, within one process."""
        _, counts, keys, values = self.rows
        token_ends = np.append(0, np.cumsum(self.rows.lengths))
        ends = np.append(0, np.cumsum(counts))[token_ends]
        return pd.Index(
            hash((counts[a:b].tobytes(), keys[c:d].tobytes(), values[c:d].tobytes()))
            for (a, b), (c, d) in zip(pairwise(token_ends), pairwise(ends), strict=True)
        )

    def questions(self, pooling: str) -> pd.Index:
        """Give keys that are equal for sentences that this pooling cannot tell apart."""
        return question_keys(self.hashes(), self.domains, pooling)

    def split(self, by_token: np.ndarray) -> list[np.ndarray]:
        """Cut values for all the tokens into an array for each sentence."""
        return np.split(by_token, np.cumsum(self.rows.lengths))[:-1]


class TagSchema(NamedTuple):
    """What a fitted tagger needs to read new sentences, and to name what it finds."""

    classes: np.ndarray
    domains: Domains  # each once
    scheme: str | None  # None for tags that mark no entities
    dicts: bool | None  # whether tokens were given as features
    tokenizer: int = TOKENIZER  # the version of the rules by which raw text is split
    vectors: TokenVectors | None = None


class SentenceDataset(Dataset[Sentences]):
    """Sentences to tag, as lists of tokens or of feature dicts."""

    def __init__(
        self,
        X: Inputs,
        y: Column,
        domains: Column,
        declared: tuple,
        encoder: str | None,
        by_content: bool,
    ) -> None:
        self.sentences, self.declared = objects(sentence_lists(X)), declared
        self.dicts = uses_dicts(self.sentences)
        if self.dicts and encoder not in (None, AUTO):
            raise InputError(
                "An encoder reads tokens, and X holds feature dicts. Pass lists of tokens, or "
                "leave the encoder out."
            )
        labels = self.read_labels(y, np.arange(len(self.sentences)))
        if encoder == AUTO:
            encoder = None if self.dicts else encoder_for(int(self._lengths.sum()))
        self.encoder = encoder
        super().__init__(labels, read_domains(domains, len(labels)), by_content)

    @cached_property
    def texts(self) -> np.ndarray:
        if self.dicts:
            return objects(repr(sentence) if sentence else "" for sentence in self.sentences)
        return objects(sentence_text(map(str, sentence)) for sentence in self.sentences)

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.array([len(sentence) for sentence in self.sentences], dtype=int)

    @cached_property
    def vectors(self) -> TokenVectors | None:
        """What gives the tokens their vectors. It is fitted on a sample of the sentences."""
        if self.encoder is None:
            return None
        order = self.sampling_order
        sample = order[np.cumsum(self._lengths[order]) - self._lengths[order] < _SAMPLED_TOKENS]
        return TokenVectors.fit(self.encoder, self.sentences[sample].tolist())

    def wording(self, row: int) -> str:
        return "" if self.dicts else " ".join(map(str, self.sentences[row]))

    def items(self, rows: np.ndarray) -> Sentences:
        sentences = self.sentences[rows].tolist()
        return as_items(sentences, self.domains.names[rows], self.vectors, rows.tolist())

    def read_labels(self, given: Column, rows: np.ndarray) -> np.ndarray:
        taggings = tag_lists(given, self._lengths[rows].tolist(), rows.tolist())
        return objects(tags or None for tags in taggings)

    def relabelled(self, labels: np.ndarray) -> Self:
        _check_one_type({tag for tags in labels for tag in tags or ()})
        return super().relabelled(labels)

    def subset(self, rows: np.ndarray, classes: np.ndarray) -> Self:
        dataset = super().subset(rows, classes)
        dataset.sentences = self.sentences[rows]
        return dataset

    def can_learn(self, labels: np.ndarray) -> bool:
        return len({tag for tags in labels for tag in tags or ()}) > 1


class FoundTags(NamedTuple):
    """The taggings of some sentences, and the tags and the scheme that they show."""

    taggings: np.ndarray
    classes: np.ndarray
    scheme: str | None  # None for tags that mark no entities


def as_items(
    sentences: list, domains: np.ndarray, vectors: TokenVectors | None, numbers: Sequence[int] = ()
) -> Sentences:
    """Make the features of some sentences. `numbers` names them in a message."""
    rows = encode(sentences, numbers)
    none = np.zeros((len(rows.counts), 0), np.int16)
    return Sentences(rows, domains, none if vectors is None else vectors.transform(sentences))


def encoder_name(encoder: object) -> str | None:
    """Check the argument `encoder`, and give the name or folder that it stands for."""
    if encoder is None or isinstance(encoder, bool | np.bool_):
        return DEFAULT if encoder else None
    if not isinstance(encoder, str | os.PathLike) or not os.fspath(encoder):
        raise InputError(
            f"encoder must be 'auto', True, a hub's name or a folder, not {encoder!r}."
        )
    return os.fspath(encoder)


def sentence_lists(X: Inputs) -> list[list[Token]]:
    """Check that X is a list of sentences, and give each as a list."""
    if not _is_sequence(X) or isinstance(X, pd.DataFrame):
        raise InputError(f"X must be a list of sentences, not a {type(X).__name__}.")
    sentences = list(X)
    for number, sentence in enumerate(sentences):
        if not _is_sequence(sentence):
            raise InputError(
                f"Sentence {number} of X is a {type(sentence).__name__}, not a list of tokens or "
                "of feature dicts. Split each text into tokens, and pass a list even for one. "
                "A fitted model reads raw texts with predict_spans."
            )
    return [list(sentence) for sentence in sentences]


def raw_texts(X: Inputs) -> list[str]:
    """Check that X is a list of texts."""
    if not _is_sequence(X) or isinstance(X, pd.DataFrame):
        raise InputError(f"texts must be a list, even of one text, and not a {type(X).__name__}.")
    texts = list(X)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(
                f"Entry {number} of texts is a {type(text).__name__}, not a text. Use '' for a "
                "missing one; for lists of tokens, call predict."
            )
        if fault := overlong_word(text):
            raise InputError(f"Entry {number} of texts: {fault}")
    return texts


def uses_dicts(sentences: Iterable[Sequence[Token]]) -> bool | None:
    """Tell whether the tokens are given as features, or give None if there are no tokens."""
    kinds = {not isinstance(sentence[0], str) for sentence in sentences if sentence}
    if len(kinds) > 1:
        raise InputError("X mixes sentences of tokens with sentences of feature dicts. Use one.")
    return kinds.pop() if kinds else None


def tag_lists(
    y: Column, lengths: Sequence[int], numbers: Sequence[int] = ()
) -> list[Tagging | None]:
    """Check a user's `y`, and give a list of tags or None for each sentence.

    `numbers` names the sentences in a message.
    """
    if y is not None and not _is_sequence(y):
        raise InputError(f"y must be a list of tag lists, not a {type(y).__name__}.")
    given = [None] * len(lengths) if y is None else list(y)
    if len(given) != len(lengths):
        raise InputError(
            f"X has {len(lengths)} sentences but y has {len(given)}. "
            "Give None for each unlabelled sentence."
        )
    return [
        _tagging(*each) for each in zip(numbers or range(len(given)), given, lengths, strict=True)
    ]


def _tagging(number: int, tags: object, length: int) -> Tagging | None:
    if not _is_sequence(tags):
        if pd.isna(tags):
            return None
        raise InputError(f"Entry {number} of y is {tags!r}, not a list of tags or None.")
    tags = tags.tolist() if hasattr(tags, "tolist") else list(tags)
    if len(tags) != length:
        raise InputError(
            f"Sentence {number} has {length} tokens but {len(tags)} tags. Give one for each token."
        )
    usable = [isinstance(tag, str | int | np.integer) for tag in tags]
    if all(usable):
        return tags
    if all(tag is None for tag in tags):
        return None
    raise InputError(
        f"Token {usable.index(False)} of sentence {number} has the tag "
        f"{tags[usable.index(False)]!r}. Tag every token with a text or a whole number, or give "
        "None for the whole sentence."
    )


def find_tags(taggings: np.ndarray, declared: Sequence) -> FoundTags:
    """Find the sorted tags and their scheme. Entity tags that follow none become IOB2."""
    tagged = [tags for tags in taggings if tags is not None]
    distinct = {*declared, *(tag for tags in tagged for tag in tags)}
    _check_one_type(distinct)
    if len(distinct) < 2:
        seen = f"only one tag, {listed(distinct)}" if distinct else "no tag"
        wanted = "the others" if distinct else "the tags"
        raise InputError(f"The labels show {seen}. Name {wanted}: classes=[...].")
    if not marks_entities(distinct):
        if seem_entities(tagged):
            warn_of(
                f"The tags {listed(sorted(distinct), 4)} are taken as plain tags, with no entity "
                "F1. If they mark entities, write them as B-PER, I-PER and O."
            )
        return FoundTags(taggings, np.array(sorted(distinct)), None)
    if any(parse(tag)[0] in "ES" for tag in distinct):
        distinct.add(OUTSIDE)  # without it, a sentence might have no valid tagging
    if scheme := find_scheme(tagged, sorted(distinct)):
        return FoundTags(taggings, np.array(sorted(distinct)), scheme)
    log.info(
        "The tags follow none of IOB2, IOB1 and BIOES throughout. They are read as conlleval "
        "reads them, and rewritten as IOB2."
    )
    mended = objects(None if tags is None else to_iob2(tags) for tags in taggings)
    return find_tags(mended, [new for tag in distinct for new in to_iob2([tag])])


def _check_one_type(tags: set[Tag]) -> None:
    if len({isinstance(tag, str) for tag in tags}) > 1:
        raise InputError(f"The tags mix numbers and text: {listed(tags)}. Use one type.")


def tag_codes(taggings: Iterable[Tagging], classes: np.ndarray) -> np.ndarray:
    """Give each token's index among the tags, sentence after sentence."""
    code = {tag: index for index, tag in enumerate(classes.tolist())}
    try:
        return np.array([code[tag] for tags in taggings for tag in tags], dtype=np.intp)
    except KeyError as error:
        raise InputError(
            f"The model has no tag {error}. Its tags are {listed(classes)}; "
            "declare others with classes=[...]."
        ) from None


def _is_sequence(value: object) -> TypeGuard[Iterable]:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
