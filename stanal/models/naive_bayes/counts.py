"""The sufficient statistics of naive Bayes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanal.models.inputs import cell_names
from stanal.models.posterior import Training


class Counts(NamedTuple):
    levels: np.ndarray  # the sorted names of the domains that have labels
    labels: np.ndarray  # (domains, classes)
    words: sparse.csr_array  # (domains * classes, features)

    @property
    def tokens(self) -> np.ndarray:
        return self.words.sum(axis=1).reshape(self.labels.shape)

    def of_class(self, code: int) -> sparse.csr_array:
        """Shaped (domains, features)."""
        return self.words[code :: self.labels.shape[1]]


def row_levels(domains: np.ndarray, pooling: str) -> np.ndarray:
    return (
        np.full(len(domains), "all", dtype=object) if pooling == "complete" else cell_names(domains)
    )


def count(labelled: Training) -> Counts:
    levels, codes = np.unique(row_levels(labelled.domains, labelled.pooling), return_inverse=True)
    rows = len(labelled.y)
    cells = sparse.csr_array(
        (np.ones(rows), (codes * labelled.classes + labelled.y, np.arange(rows))),
        shape=(len(levels) * labelled.classes, rows),
    )
    return Counts(levels, cells.sum(axis=1).reshape(-1, labelled.classes), cells @ labelled.X)
