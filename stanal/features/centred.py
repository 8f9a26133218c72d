"""Inner products of rows that are measured from a centre, without making sparse rows dense."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanal.arrays import chunks
from stanal.features.matrices import is_dense, quickest, rows_of

_MOST_DENSE = 1200  # columns; enough for an embedding beside sparse features
_MOST_PRODUCTS = 20_000_000  # held at once


class CentredRows(NamedTuple):
    """Rows that are mostly non-zero anyway are centred first, which rounds less."""

    X: sparse.csr_array
    centre: np.ndarray

    def products(self, others: sparse.csr_array) -> np.ndarray:
        """Shaped (other rows, these rows)."""
        X, centre = self
        if is_dense(X):
            centred = X.toarray() - centre
            return quickest(others) @ centred.T - centred @ centre
        uses = np.bincount(X.indices, minlength=X.shape[1])
        common = np.flatnonzero(uses * 8 > X.shape[0])
        common = np.sort(common[np.argsort(-uses[common], kind="stable")[:_MOST_DENSE]])
        rare = X.copy()
        rare.data[np.isin(rare.indices, common)] = 0
        rare.eliminate_zeros()
        products = others[:, common].toarray() @ X[:, common].toarray().T
        products += (others @ rare.T.tocsr()).toarray()
        products -= (others @ centre)[:, None]
        products -= X @ centre - centre @ centre
        return products

    def times(self, others: sparse.csr_array, coefficients: np.ndarray) -> np.ndarray:
        """`products(others) @ coefficients`. For few columns it is cheaper to make the weights."""
        X, centre = self
        if 2 * coefficients.shape[1] > X.shape[0] and not (is_dense(X) and X.shape[1] < X.shape[0]):
            parts = chunks(others.shape[0], _MOST_PRODUCTS // X.shape[0])
            return np.vstack([self.products(rows_of(others, p)) @ coefficients for p in parts])
        if is_dense(X):
            weights = (X.toarray() - centre).T @ coefficients
            return quickest(others) @ weights - centre @ weights
        used = np.zeros(X.shape[1], dtype=bool)
        used[X.indices] = True
        used &= np.bincount(others.indices, minlength=len(used)) > 0
        values = others[:, used] @ (X[:, used].T @ coefficients)
        values -= np.outer(others @ centre, coefficients.sum(axis=0))
        return values - (X @ centre - centre @ centre) @ coefficients


class CompactGram:
    """The rows' products within each level, to multiply by at a cost set by their non-zeros."""

    def __init__(self, rows: CentredRows, members: sparse.csr_array) -> None:
        """`members` holds indicators, shaped (rows, levels)."""
        X, centre = rows
        if is_dense(X):
            X, centre = sparse.csr_array(X.toarray() - centre), 0 * centre
        count, level = X.shape[0], members.indices.astype(np.int64)
        owner = np.repeat(np.arange(count), np.diff(X.indptr))
        _, column, uses = np.unique(
            level[owner] * X.shape[1] + X.indices, return_inverse=True, return_counts=True
        )
        alone = uses[column] == 1  # a weight that only one row uses adds to the diagonal alone
        self.private = np.bincount(owner[alone], X.data[alone] ** 2, count)[:, None]
        places = owner[~alone], (np.cumsum(uses > 1) - 1)[column[~alone]]
        values = X.data[~alone].astype(np.float32)
        # By columns, so that both products skip about in the rows' array, which is the smaller.
        self.common = sparse.csc_array((values, places), (count, np.count_nonzero(uses > 1)))
        self.members = members
        self.offsets = (X @ centre - centre @ centre / 2)[:, None]

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        def level_sums(values: np.ndarray) -> np.ndarray:
            return self.members @ (self.members.T @ values)

        products = self.common @ (self.common.T @ values.astype(np.float32))
        centring = self.offsets * level_sums(values) + level_sums(self.offsets * values)
        return products + self.private * values - centring
