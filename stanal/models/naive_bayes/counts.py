"""The sufficient statistics of naive Bayes, and the rows of a fit as arrays to store."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanal.arrays import Arrays
from stanal.models.domains import cell_names
from stanal.models.items import UNLABELLED, Training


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


def rows_as_arrays(everything: Training) -> dict[str, np.ndarray]:
    return {
        "text_data": everything.X.data,
        "text_indices": everything.X.indices,
        "text_indptr": everything.X.indptr,
        "text_label": everything.y,
        "text_domain": np.unique(cell_names(everything.domains), return_inverse=True)[1],
    }


def rows_from_arrays(arrays: Arrays, labelled: Training, domains: np.ndarray) -> Training:
    """`domains` holds each domain of the fit once, sorted by name."""
    parts = arrays["text_data"], arrays["text_indices"], arrays["text_indptr"]
    y, names = arrays["text_label"], domains[arrays["text_domain"]]
    X = sparse.csr_array(parts, shape=(len(y), labelled.X.shape[1]))
    return labelled._replace(X=X, y=y, domains=names, numbers=np.arange(len(y)))
