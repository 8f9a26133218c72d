"""Rows that are read once, and fitted on again and again as their labels come in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from stanal.arrays import Column, objects
from stanal.data.domains import Domains
from stanal.features.text import content_id, text_hashes


class Comparable(Protocol):
    """Some rows, as a model reads them: `Items` or `Sentences`."""

    def take(self, rows: np.ndarray) -> Self: ...

    def questions(self, pooling: str) -> pd.Index:
        """Give keys that are equal for rows that a model with this pooling cannot tell apart."""


ItemsT = TypeVar("ItemsT", bound=Comparable)


class Dataset(ABC, Generic[ItemsT]):
    """A pool of rows to classify or to tag, whose features are made when first needed.

    Labels are arrays of objects, with None for a row that has none.
    """

    declared: tuple  # the classes or tags that a fit has, whether or not the labels show them

    def __init__(self, labels: np.ndarray, domains: Domains, by_content: bool) -> None:
        self.labels, self.domains, self._by_content = labels, domains, by_content

    @property
    @abstractmethod
    def texts(self) -> np.ndarray | None:
        """The rows' texts. It is None for other rows, which are different cases even if equal."""

    @abstractmethod
    def items(self, rows: np.ndarray) -> ItemsT:
        """Give these rows as the model reads them."""

    @abstractmethod
    def read_labels(self, given: Column, rows: np.ndarray) -> np.ndarray:
        """Check a user's labels for these rows."""

    @abstractmethod
    def can_learn(self, labels: np.ndarray) -> bool:
        """Tell whether a fit on these labels would be worth picking by."""

    @cached_property
    def order(self) -> np.ndarray:
        """The order of fitting and picking. If it is by content, a shuffle changes nothing."""
        return self._ordered_by(self.contents() if self._by_content else None)

    @cached_property
    def sampling_order(self) -> np.ndarray:
        """The order of sampling. It is by content, so that a fit sees the pool that rounds saw."""
        return self.order if self._by_content else self._ordered_by(self.texts)

    @cached_property
    def keys(self) -> np.ndarray:
        """Numbers that are equal for copies of a text."""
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
        """Give the same rows with other labels. Each kind refuses those that do not go together."""
        dataset = copy(self)
        dataset.labels = labels
        return dataset

    def subset(self, rows: np.ndarray, classes: np.ndarray) -> Self:
        """Give some rows as a pool of their own, with no labels yet, and these classes declared."""
        dataset, names = self._blank_copy(), classes.tolist()
        dataset.labels = np.full(len(rows), None)
        dataset.domains = self.domains._replace(names=self.domains.names[rows])
        dataset.declared = tuple(dict.fromkeys([*(c for c in self.declared if c in names), *names]))
        return dataset

    def copies(self, rows: np.ndarray) -> np.ndarray:
        """Mask the rows that have the same text as any of these."""
        return np.isin(self.keys, self.keys[rows])

    def in_order(self, mask: np.ndarray) -> np.ndarray:
        """Give the numbers of the masked rows, in `order`."""
        return self.order[mask[self.order]]

    def contents(self) -> Iterable[str] | None:
        """Give a text for each row that depends on nothing but what it holds, if there is one."""
        return self.texts

    def _blank_copy(self) -> Self:
        """Copy the dataset, without anything that it has worked out from its rows."""
        dataset = copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(dataset)[name]
        return dataset

    def _ordered_by(self, contents: Iterable[str] | None) -> np.ndarray:
        if contents is None:
            return np.arange(len(self.labels))
        return np.argsort(objects(map(content_id, self.domains.names, contents)), kind="stable")
