"""Normal weights on any number of features, seen through the span of the labelled rows.

The labelled rows' values have the covariance `sum(scale[term]**2 * kernel[term])`. `find_blocks`
makes that diagonal for Stan, and `Effect` carries the sampled coefficients to other rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stanal.models.logistic.rows import Rows
from stanal.models.noise import paired

_NULL = 1e-10  # eigenvalues below this fraction of the largest are rounding error


class Block(NamedTuple):
    """The sum of one or two terms on the labelled rows, as `basis @ independent coefficients`."""

    basis: np.ndarray  # (rows, columns)
    loading: np.ndarray  # (columns, terms): the coefficients' variances are loading @ scales**2
    dual: np.ndarray  # (rows, columns): the transposed pseudo-inverse of the basis


def find_blocks(rows: Rows) -> list[Block]:
    """Two covariance matrices can be diagonalised at once, so the terms go in pairs."""
    terms = list(range(rows.levels.shape[1]))
    return [_block(rows, terms[first : first + 2]) for first in terms[::2]]


def _block(rows: Rows, terms: list[int]) -> Block:
    vectors, values, first = _eigensystem(rows, terms)
    # Among columns with equal loadings any rotation would do; a nudge picks the orthogonal one.
    _, rotation = np.linalg.eigh(first + np.diag(1e-7 * values / values.max(initial=1e-300)))
    share = np.einsum("ij,ij->j", rotation, first @ rotation).clip(0, 1)
    loading = np.zeros((len(values), rows.levels.shape[1]))
    loading[:, terms[-1]] = 1 - share
    loading[:, terms[0]] += share
    root = np.sqrt(values)
    return Block(vectors * root @ rotation, loading, vectors / root @ rotation)


def _eigensystem(rows: Rows, terms: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eigenvectors and values of the summed kernels, and the first kernel whitened by them."""
    count, width = rows.X.shape
    members = [rows.levels[:, term, None] == np.unique(rows.levels[:, term]) for term in terms]
    if count == 0:
        return np.zeros((0, 0)), np.zeros(0), np.zeros((0, 0))
    if width * sum(member.shape[1] for member in members) < count:  # fewer weights than rows
        centred = rows.X.toarray() - rows.centre
        designs = [(m[:, :, None] * centred[:, None, :]).reshape(count, -1) for m in members]
        vectors, singular, _ = np.linalg.svd(np.hstack(designs), full_matrices=False)
        vectors, values = _without_nulls(vectors, singular**2)
        whitened = (vectors / np.sqrt(values)).T @ designs[0]
        return vectors, values, whitened @ whitened.T
    products = rows.products(rows.X)
    kernels = [products * rows.same_level(rows.levels, term) for term in terms]
    values, vectors = np.linalg.eigh(np.sum(kernels, axis=0))
    vectors, values = _without_nulls(vectors, values)
    whitening = vectors / np.sqrt(values)
    return vectors, values, whitening.T @ kernels[0] @ whitening


def _without_nulls(vectors: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    keep = values > _NULL * values.max(initial=0)
    return vectors[:, keep], values[keep]


@dataclass(frozen=True)
class Effect:
    """The posterior of the weights, or of the intercepts: weights on a feature that is always 1.

    Values come as (rows, draws, contrasts), or without the draws for a mean.
    """

    rows: Rows
    dual: np.ndarray  # the blocks' duals side by side
    loading: np.ndarray  # and their loadings, stacked
    coefficients: np.ndarray  # (columns, draws, contrasts)
    scales: np.ndarray  # (draws, terms)
    seed: int

    def mean_and_variance(self, X: sparse.csr_array, levels: np.ndarray) -> tuple[Any, Any]:
        """The exact mean over draws, and the variance of a contrast at the mean of the scales."""
        products = self.rows.products(X)
        mean = np.zeros((X.shape[0], self.coefficients.shape[2]))
        reach = np.zeros((X.shape[0], len(self.loading)))  # covariance with the coefficients
        variances = (self.scales**2).mean(axis=0)
        for term, columns in self._terms():
            link = products * self.rows.same_level(levels, term) @ self.dual[:, columns]
            mean += link @ self._mean_gains[term, columns]
            reach[:, columns] += variances[term] * link
        explained = np.einsum("ij,ij->i", reach @ self._explained, reach)
        return mean, (variances.sum() * self.rows.squared_lengths(X) - explained).clip(0)

    def draws(self, X: sparse.csr_array, levels: np.ndarray, picked: np.ndarray) -> np.ndarray:
        terms = self.term_draws(X, levels, picked)
        return sum(terms, start=next(terms))

    def term_draws(
        self, X: sparse.csr_array, levels: np.ndarray, picked: np.ndarray, centred: bool = False
    ) -> Iterator[np.ndarray]:
        """Draw each term from its prior, then move it to agree with Stan on the labelled rows.

        This is Matheron's rule. Rows of the identity matrix, taken as `centred`, give weights.
        """
        scales, rows = self.scales[picked], X.shape[0]
        both = sparse.vstack([X, self.rows.X], format="csr")
        both_levels = np.vstack([levels, self.rows.levels])
        is_centred = np.arange(both.shape[0]) < (rows if centred else 0)
        gap = self.coefficients[:, picked].astype(float)
        shape = (-(-len(picked) // 2), gap.shape[2])
        priors = []
        for term, columns in self._terms():
            noise = self.rows.noise(
                both, both_levels, term, self.seed, shape[0] * shape[1], is_centred
            )
            prior = paired(noise.reshape(-1, *shape), len(picked)) * scales[:, term, None]
            gap[columns] -= np.tensordot(self.dual[:, columns].T, prior[rows:], 1)
            priors.append(prior[:rows])
        gap /= (self.loading @ scales.T**2)[:, :, None]
        products = self.rows.products(X, centred)
        for (term, columns), values in zip(self._terms(), priors, strict=True):
            pull = np.tensordot(self.dual[:, columns], gap[columns] * scales[:, term, None] ** 2, 1)
            for level in np.unique(levels[:, term]):
                new, known = levels[:, term] == level, self.rows.levels[:, term] == level
                values[new] += np.tensordot(products[np.ix_(new, known)], pull[known], 1)
            yield values

    def term_means(self) -> list[np.ndarray]:
        """Each term's mean weights given each draw, as coefficients of the labelled rows."""
        gains = self.coefficients / (self.loading @ self.scales.T**2)[:, :, None]
        return [
            np.tensordot(self.dual[:, columns], gains[columns], 1) * self.scales[:, term, None] ** 2
            for term, columns in self._terms()
        ]

    def fitted(self, part: slice) -> np.ndarray:
        """Every draw on some of the labelled rows."""
        return np.tensordot(self._basis[part], self.coefficients, 1)

    def _terms(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each term, with a mask of its block's columns."""
        for term in range(self.scales.shape[1]):
            first = term - term % 2
            yield term, self.loading[:, first : first + 2].sum(axis=1) > 0

    @cached_property
    def _basis(self) -> np.ndarray:
        blocks = [columns for term, columns in self._terms() if term % 2 == 0]
        return np.hstack([np.linalg.pinv(self.dual[:, columns]).T for columns in blocks])

    @cached_property
    def _mean_gains(self) -> np.ndarray:
        gains = self.coefficients / (self.loading @ self.scales.T**2)[:, :, None]
        return np.tensordot(self.scales**2, gains, (0, 1)) / len(self.scales)

    @cached_property
    def _explained(self) -> np.ndarray:
        """Prior minus posterior covariance of the coefficients, between their prior precisions."""
        precision = 1 / (self.loading @ (self.scales**2).mean(axis=0))
        _, draws, contrasts = self.coefficients.shape
        spread = self.coefficients - self.coefficients.mean(axis=1, keepdims=True, dtype=float)
        spread = spread.reshape(len(precision), draws * contrasts) * precision[:, None]
        return np.diag(precision) - spread @ spread.T / (draws * contrasts)
