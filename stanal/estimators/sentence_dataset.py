"""Sentences, with tags for some of them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from stanal.arrays import Column, Inputs, objects
from stanal.estimators.dataset import Dataset
from stanal.estimators.taggings import check_one_type, sentence_lists, tag_lists, uses_dicts
from stanal.features.tokens import encode, sentence_text
from stanal.models.crf.design import Sentences
from stanal.models.crf.strategies import Strategy
from stanal.models.domains import Domains, read_domains


class TagSchema(NamedTuple):
    """What a fitted tagger needs to read new sentences, and to name what it finds."""

    classes: np.ndarray
    domains: Domains  # each once
    scheme: str | None  # None for tags that mark no entities
    dicts: bool | None  # whether tokens were given as features


class SentenceDataset(Dataset[Sentences]):
    def __init__(self, X: Inputs, y: Column, domains: Column, by_content: bool) -> None:
        self.sentences = objects(sentence_lists(X))
        self.dicts = uses_dicts(self.sentences)
        self._lengths = np.array([len(sentence) for sentence in self.sentences], dtype=int)
        labels = self.read_labels(y, np.arange(len(self.sentences)))
        super().__init__(labels, read_domains(domains, len(labels)), by_content)

    @cached_property
    def texts(self) -> np.ndarray:
        if self.dicts:
            return objects(repr(sentence) if sentence else "" for sentence in self.sentences)
        return objects(sentence_text(map(str, sentence)) for sentence in self.sentences)

    def items(self, rows: np.ndarray) -> Sentences:
        return Sentences(encode(self.sentences[rows], rows.tolist()), self.domains.names[rows])

    def read_labels(self, given: Column, rows: np.ndarray) -> np.ndarray:
        return objects(tags or None for tags in tag_lists(given, self._lengths[rows].tolist()))

    def check_labels(self, labels: np.ndarray) -> None:
        check_one_type({tag for tags in labels for tag in tags or ()})

    def strategy(self, name: str) -> str:
        return str(Strategy.named(name))

    def can_learn(self, labels: np.ndarray) -> bool:
        return len({tag for tags in labels for tag in tags or ()}) > 1

    def first_batch(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        """At random, since the prior alone would ask for the longest."""
        shuffled = rng.permutation(candidates)
        if strategy == "longest":
            shuffled = shuffled[np.argsort(-self._lengths[shuffled], kind="stable")]
        return shuffled[:size]
