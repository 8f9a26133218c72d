"""Rows that are read once, and fitted on again and again as their labels come in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Generic, Self

import numpy as np
import pandas as pd

from stanal.arrays import Column, objects
from stanal.features.text import content_id, text_hashes
from stanal.models.domains import Domains
from stanal.selection.shortlist import ItemsT


class Dataset(ABC, Generic[ItemsT]):
    """There is a kind for classes and a kind for tags. Features are made when first needed.

    Labels are arrays of objects, with None for a row that has none.
    """

    def __init__(self, labels: np.ndarray, domains: Domains, by_content: bool) -> None:
        self.labels, self.domains, self._by_content = labels, domains, by_content

    @property
    @abstractmethod
    def texts(self) -> np.ndarray | None:
        """None for rows that are not texts. Those are different cases even where they are equal."""

    @abstractmethod
    def items(self, rows: np.ndarray) -> ItemsT:
        """These rows, as the model reads them."""

    @abstractmethod
    def read_labels(self, given: Column, rows: np.ndarray) -> np.ndarray:
        """A user's labels for these rows."""

    @abstractmethod
    def strategy(self, name: str) -> str:
        """The name that the posterior knows it by. An unknown one is refused."""

    @abstractmethod
    def can_learn(self, labels: np.ndarray) -> bool:
        """Whether a fit on these labels would be worth picking by."""

    @abstractmethod
    def first_batch(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        """The picks of a strategy other than "random", before there is a fit to pick by."""

    @cached_property
    def order(self) -> np.ndarray:
        """In which the rows are fitted and picked. By content, shuffling them changes nothing."""
        return self._ordered_by(self.contents() if self._by_content else None)

    @cached_property
    def sampling_order(self) -> np.ndarray:
        """Texts are always sampled by content, so that a fit sees the pool that the rounds saw."""
        return self.order if self._by_content else self._ordered_by(self.texts)

    @cached_property
    def keys(self) -> np.ndarray:
        """Equal for copies of a text."""
        return np.arange(len(self.labels)) if self.texts is None else pd.factorize(self.hashes)[0]

    @cached_property
    def hashes(self) -> np.ndarray:
        """A hash of each row's contents or, if it has none, of its number."""
        contents = self.contents()
        return text_hashes(map(str, range(len(self.labels))) if contents is None else contents)

    @cached_property
    def readable(self) -> np.ndarray:
        """A mask of the rows that are not blank."""
        if self.texts is None:
            return np.ones(len(self.labels), dtype=bool)
        return np.array([bool(text.strip()) for text in self.texts], dtype=bool)

    def wording(self, row: int) -> str:
        """Give a row's text with spaces between its words, or nothing if it is no text."""
        return "" if self.texts is None else self.texts[row]

    def relabelled(self, labels: np.ndarray) -> Self:
        """The same rows with other labels. Each kind refuses those that do not go together."""
        dataset = copy(self)
        dataset.labels = labels
        return dataset

    def copies(self, rows: np.ndarray) -> np.ndarray:
        """A mask of the rows with the same text as any of these."""
        return np.isin(self.keys, self.keys[rows])

    def in_order(self, mask: np.ndarray) -> np.ndarray:
        """The numbers of the masked rows."""
        return self.order[mask[self.order]]

    def contents(self) -> Iterable[str] | None:
        """Give a text for each row that depends on nothing but what it holds, if there is one."""
        return self.texts

    def _ordered_by(self, contents: Iterable[str] | None) -> np.ndarray:
        if contents is None:
            return np.arange(len(self.labels))
        return np.argsort(objects(map(content_id, self.domains.names, contents)), kind="stable")
