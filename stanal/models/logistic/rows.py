"""The labelled rows, and inner products with them.

A row's value is a sum over terms of `(x - centre) @ weights[term, level]`, where `levels` gives
each row's level in each term as a 64-bit key.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from stanal.models.noise import key_of, project

_MOST_DENSE = 1200  # columns; enough for an embedding beside sparse features


@dataclass(frozen=True)
class Rows:
    """The labelled rows, and the point from which all rows are measured."""

    X: sparse.csr_array
    levels: np.ndarray  # (rows, terms)
    centre: np.ndarray

    @cached_property
    def dense(self) -> np.ndarray | None:
        """The centred rows, if they are mostly non-zero anyway."""
        full = self.X.nnz * 4 >= self.X.shape[0] * self.X.shape[1]
        return self.X.toarray() - self.centre if full else None

    @cached_property
    def _by_density(self) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
        """The commonest columns, their dense transpose, and the transpose of all the others."""
        uses = np.bincount(self.X.indices, minlength=self.X.shape[1])
        common = np.argsort(-uses, kind="stable")[:_MOST_DENSE]
        common = np.sort(common[uses[common] * 8 > self.X.shape[0]])
        rest = self.X.copy()
        rest.data[np.isin(rest.indices, common)] = 0
        rest.eliminate_zeros()
        return common, self.X[:, common].toarray().T, rest.T.tocsr()

    def products(self, X: sparse.csr_array, centred: bool = False) -> np.ndarray:
        """Inner products of centred rows, shaped (rows of X, labelled rows)."""
        if self.dense is not None:
            products, offsets = X @ self.dense.T, self.dense @ self.centre
        else:
            common, block, rest = self._by_density
            products = X[:, common].toarray() @ block + (X @ rest).toarray()
            products -= (X @ self.centre)[:, None]
            offsets = self.X @ self.centre - self.centre @ self.centre
        return products if centred else products - offsets

    def squared_lengths(self, X: sparse.csr_array) -> np.ndarray:
        lengths = X.power(2).sum(axis=1) - 2 * (X @ self.centre) + self.centre @ self.centre
        return lengths.clip(0)

    def same_level(self, levels: np.ndarray, term: int) -> np.ndarray:
        return levels[:, term, None] == self.levels[:, term]

    def carry(
        self, X: sparse.csr_array, levels: np.ndarray, term: int, pulls: Any, centred: bool = False
    ) -> np.ndarray:
        """`products(X) * same_level(levels, term) @ pulls`, without making that matrix."""
        result = np.zeros((X.shape[0], pulls.shape[1]))
        for level in np.intersect1d(levels[:, term], self.levels[:, term]):
            new, known = levels[:, term] == level, self.levels[:, term] == level
            rows, own = X[new], pulls[known]
            if self.dense is not None:
                weights = self.dense[known].T @ own
                result[new] = rows @ weights - (0 if centred else self.centre @ weights)
                continue
            sources = self.X[known]
            used = np.zeros(X.shape[1], dtype=bool)
            used[sources.indices] = True
            used &= np.bincount(rows.indices, minlength=len(used)) > 0
            values = rows[:, used] @ (sources[:, used].T @ own)
            values -= np.outer(rows @ self.centre, own.sum(axis=0))
            offsets = sources @ self.centre - self.centre @ self.centre
            result[new] = values if centred else values - offsets @ own
        return result

    def within_levels(self, term: int, pulls: np.ndarray) -> np.ndarray:
        """`carry` to the labelled rows themselves, by the cheaper way."""
        if pulls.shape[1] < len(pulls):
            return self.carry(self.X, self.levels, term, pulls)
        return self.products(self.X) * self.same_level(self.levels, term) @ pulls

    def noise(
        self,
        X: sparse.csr_array,
        levels: np.ndarray,
        term: int,
        seed: int,
        count: int,
        centred: Any = False,
    ) -> np.ndarray:
        """Rows times `count` draws of a term's standard normal weights. `centred` may be a mask."""
        noise = np.empty((X.shape[0], count))
        to_centre = ~np.broadcast_to(centred, X.shape[0])
        centre = sparse.csr_array(self.centre[None])
        for level in np.unique(levels[:, term]):
            members = levels[:, term] == level
            rows = sparse.vstack([X[members], centre], format="csr")
            values = project(rows, key_of(seed, term, level), count)
            noise[members] = values[:-1] - to_centre[members, None] * values[-1]
        return noise
