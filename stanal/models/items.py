"""Rows as the classifiers read them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.features.blocks import Layout
from stanal.features.matrices import row_hashes, rows_of
from stanal.models.domains import question_keys
from stanal.models.outcomes import ClassSet, OneClass, Outcome

UNLABELLED = -1


class Items(NamedTuple):
    X: sparse.csr_array
    domains: np.ndarray  # names, shaped (rows, groupings)
    # Which rows of the fitted dataset they are, and -1 for any other. A transductive posterior
    # has counted the words of its own rows already.
    numbers: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.X.shape[0]

    def take(self, rows: np.ndarray | slice) -> "Items":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Items(rows_of(self.X, rows), self.domains[rows], numbers)

    def followed_by(self, others: "Items") -> "Items":
        X = sparse.vstack([self.X, others.X], format="csr")
        return Items(X, np.vstack([self.domains, others.domains]))

    def hashes(self) -> pd.Index:
        return row_hashes(self.X)

    def questions(self, pooling: str) -> pd.Index:
        return question_keys(self.hashes(), self.domains, pooling)


class Training(NamedTuple):
    """The rows that a classifier learns from, and all else that fixes its posterior."""

    X: sparse.csr_array
    y: np.ndarray  # indices into the classes, or UNLABELLED; for sets, a row of 0 and 1 for each
    domains: np.ndarray
    classes: int
    pooling: str
    seed: int
    numbers: np.ndarray | None = None  # as in Items
    layout: Layout | None = None  # None for one block of features
    descriptions: sparse.csr_array | None = None  # for naive Bayes: (classes, features)

    @property
    def columns(self) -> Layout:
        return self.layout or Layout.plain(self.X.shape[1])

    @property
    def items(self) -> Items:
        return Items(self.X, self.domains, self.numbers)

    @property
    def outcome(self) -> Outcome:
        return OneClass(self.classes) if self.y.ndim == 1 else ClassSet(self.classes)

    @property
    def known(self) -> np.ndarray:
        return is_labelled(self.y)

    @property
    def targets(self) -> np.ndarray:
        """A mask of each row's classes, where all are labelled."""
        return self.outcome.targets(self.y)

    def take(self, rows: np.ndarray) -> "Training":
        X, domains, numbers = self.items.take(rows)
        return self._replace(X=X, y=self.y[rows], domains=domains, numbers=numbers)

    def labelled(self) -> "Training":
        return self.take(self.known)


def is_labelled(y: np.ndarray) -> np.ndarray:
    return (y if y.ndim == 1 else y[:, 0]) != UNLABELLED
