"""The sufficient statistics of naive Bayes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanal.models.inputs import UNLABELLED, cell_names
from stanal.models.posterior import Training


class Counts(NamedTuple):
    levels: np.ndarray  # the sorted names of the domains that were counted
    labels: np.ndarray  # (domains, classes)
    words: sparse.csr_array  # (domains * classes, features)

    @property
    def tokens(self) -> np.ndarray:
        return self.words.sum(axis=1).reshape(self.labels.shape)

    def of_class(self, code: int) -> sparse.csr_array:
        """Shaped (domains, features)."""
        return self.words[code :: self.labels.shape[1]]

    def of_level(self, level: str) -> tuple[np.ndarray, sparse.csr_array]:
        """A domain's rows of each class, and their words. Zeros, for one that was not counted."""
        classes = self.labels.shape[1]
        for index in np.flatnonzero(self.levels == level):
            return self.labels[index], self.words[index * classes : (index + 1) * classes]
        return np.zeros(classes), sparse.csr_array((classes, self.words.shape[1]))


def row_levels(domains: np.ndarray, pooling: str) -> np.ndarray:
    return (
        np.full(len(domains), "all", dtype=object) if pooling == "complete" else cell_names(domains)
    )


def count(rows: Training, membership: np.ndarray | None = None) -> Counts:
    """`membership`, shaped (rows, classes), says what each row counts for if not its label."""
    levels, codes = np.unique(row_levels(rows.domains, rows.pooling), return_inverse=True)
    if membership is None:
        members = np.flatnonzero(rows.y != UNLABELLED)
        classes, weights = rows.y[members], np.ones(len(members))
    else:
        members, classes = np.nonzero(membership)
        weights = membership[members, classes]
    cells = sparse.csr_array(
        (weights, (codes[members] * rows.classes + classes, members)),
        shape=(len(levels) * rows.classes, len(rows.y)),
    )
    words = (cells @ rows.X).tocsc().tocsr()  # sorts its indices, which fixes how sums round
    return Counts(levels, cells.sum(axis=1).reshape(-1, rows.classes), words)


def refilled(X: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, X.indices, X.indptr), X.shape)


def row_of_cells(X: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
