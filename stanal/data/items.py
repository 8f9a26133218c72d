"""Rows as the classifiers read them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.data.domains import question_keys
from stanal.data.outcomes import ClassSet, OneClass, Outcome
from stanal.features.blocks import Layout
from stanal.features.matrices import beside, row_hashes, rows_of

UNLABELLED = -1


class Items(NamedTuple):
    """Some rows, with all that a classifier may know of them but their labels."""

    X: sparse.csr_array
    domains: np.ndarray  # names, shaped (rows, groupings)
    # Which rows of the fitted dataset they are, and -1 for any other. A transductive posterior
    # has counted the words of its own rows already.
    numbers: np.ndarray | None = None
    hints: tuple[np.ndarray, ...] = ()  # (rows, classes), for each `HintSource` of the layout
    row_data: np.ndarray | None = None  # (rows, columns), for a user's own program

    @property
    def size(self) -> int:
        return self.X.shape[0]

    def take(self, rows: np.ndarray | slice) -> "Items":
        """Give the rows that an index, a mask or a slice picks."""
        return Items(
            rows_of(self.X, rows),
            self.domains[rows],
            None if self.numbers is None else self.numbers[rows],
            tuple(hint[rows] for hint in self.hints),
            None if self.row_data is None else self.row_data[rows],
        )

    def followed_by(self, others: "Items") -> "Items":
        """Stack the features and the domains of two sets of rows, which is all a kernel needs."""
        X = sparse.vstack([self.X, others.X], format="csr")
        return Items(X, np.vstack([self.domains, others.domains]))

    def questions(self, pooling: str) -> pd.Index:
        """Give keys that are equal for rows that a model with this pooling cannot tell apart."""
        X = self.X if self.row_data is None else beside(self.X, self.row_data)
        return question_keys(row_hashes(X), self.domains, pooling)


class Training(NamedTuple):
    """The rows that a classifier learns from, and what else its posterior depends on."""

    items: Items
    y: np.ndarray  # indices into the classes, or UNLABELLED; for sets, a row of 0 and 1 for each
    classes: int
    pooling: str
    seed: int
    layout: Layout
    descriptions: sparse.csr_array | None = None  # for naive Bayes: counts, (classes, features)
    class_ranks: np.ndarray | None = None  # each class's place in their order, if they have one

    @property
    def X(self) -> sparse.csr_array:
        return self.items.X

    @property
    def domains(self) -> np.ndarray:
        return self.items.domains

    @property
    def outcome(self) -> Outcome:
        return OneClass(self.classes) if self.y.ndim == 1 else ClassSet(self.classes)

    @property
    def known(self) -> np.ndarray:
        """A mask of the labelled rows."""
        return is_labelled(self.y)

    @property
    def targets(self) -> np.ndarray:
        """A mask of each row's classes, where all rows are labelled."""
        return self.outcome.targets(self.y)

    def take(self, rows: np.ndarray) -> "Training":
        """Give the rows that an index or a mask picks."""
        return self._replace(items=self.items.take(rows), y=self.y[rows])

    def labelled(self) -> "Training":
        """Give the rows that have a label."""
        return self.take(self.known)

    def with_features(self, X: sparse.csr_array) -> "Training":
        """Give the same rows with other features."""
        return self._replace(items=self.items._replace(X=X))


def is_labelled(y: np.ndarray) -> np.ndarray:
    """Mask the coded labels that are not UNLABELLED."""
    return (y if y.ndim == 1 else y[:, 0]) != UNLABELLED
