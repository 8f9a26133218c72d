"""Batches by influence: ask for the labels that would remove the most uncertainty in the pool.

It is variance reduction for a Gaussian process (Cohn, Ghahramani and Jordan, 1996), with each
item's variance weighted by how uncertain its class is.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from stanal.selection.draws import checked_size

_GROUP_NOISE = 0.1


def batch_influence(
    kernel: ArrayLike,
    doubt: ArrayLike,
    size: int,
    *,
    labelled: ArrayLike = (),
    targets: ArrayLike | None = None,
    noise: float = 0.3,
) -> np.ndarray:
    """Pick the unlabelled items whose labels would remove the most uncertainty about all.

    With `S` the covariance once the labelled items and the earlier picks have been seen, the next
    pick `c` has the largest

        doubt[c] * sum(doubt[t] * S[c, t] ** 2 for t in targets) / (S[c, c] + noise)

    Parameters
    ----------
    kernel : the prior covariance of a logit among all the items, with variances of about one.
    doubt : one minus each item's margin.
    size : how many items to pick.
    labelled : the indices of the items that have a label.
    targets : the indices of the items whose doubt is to be settled. By default it is all.
    noise : the variance with which a label shows its item's logit.

    Returns
    -------
    The indices of `size` items, or of all if there are fewer, best first.

    Examples
    --------
    >>> kernel = [[1, 0, 0], [0, 1, 0.9], [0, 0.9, 1]]  # the last two are alike
    >>> stanal.selection.batch_influence(kernel, [1, 1, 1], 2).tolist()
    [1, 0]
    """
    S, doubt = np.asarray(kernel, dtype=float), np.asarray(doubt, dtype=float)
    if doubt.ndim != 1 or S.shape != (len(doubt), len(doubt)):
        raise ValueError(
            f"kernel must be square, with a row for each entry of doubt; their shapes are "
            f"{S.shape} and {doubt.shape}."
        )
    if not (np.isfinite(S).all() and np.isfinite(doubt).all() and (doubt >= 0).all()):
        raise ValueError("kernel and doubt must hold finite numbers, and doubt none below zero.")
    if not 0 < noise < np.inf:
        raise ValueError(f"noise must be a positive number, not {noise!r}.")
    taken = _mask("labelled", labelled, len(doubt))
    weights = doubt if targets is None else doubt * _mask("targets", targets, len(doubt))
    size = min(checked_size(size), int((~taken).sum()))
    kept = np.flatnonzero(~taken | (weights > 0))
    S, doubt, weights, taken = (
        _given(S, taken, noise, kept),
        doubt[kept],
        weights[kept],
        taken[kept],
    )
    remaining, picks = _Remaining(S, weights, noise, size), np.zeros(size, dtype=np.intp)
    for index in range(size):
        picks[index] = pick = np.where(taken, -np.inf, doubt * remaining.gains()).argmax()
        remaining.observe(pick)
        taken[pick] = True
    return kept[picks]


def group_influence(
    kernel: np.ndarray, uncertainty: np.ndarray, groups: np.ndarray, costs: np.ndarray, size: int
) -> np.ndarray:
    """Pick as `batch_influence` does, among groups of items, such as the tokens of sentences.

    `groups` numbers each item's. A group is worth the sum of its items' gains, over its cost.
    The kernel's further rows, beyond those of `uncertainty`, are of labelled items.
    """
    count = len(uncertainty)
    S = _given(kernel, np.arange(len(kernel)) >= count, _GROUP_NOISE, np.arange(count))
    remaining = _Remaining(S, uncertainty, _GROUP_NOISE, count)
    picks: list[int] = []
    for _ in range(min(size, len(costs))):
        worth = np.bincount(groups, uncertainty * remaining.gains(), len(costs)) / costs
        worth[picks] = -np.inf
        picks.append(int(worth.argmax()))
        for item in np.flatnonzero(groups == picks[-1]):
            remaining.observe(item)
    return np.array(picks, dtype=np.intp)


def _given(S: np.ndarray, labelled: np.ndarray, noise: float, kept: np.ndarray) -> np.ndarray:
    """Give the covariance among the `kept` items, once the masked ones have been seen."""
    before = S.take(kept, 0).take(kept, 1)
    if not labelled.any():
        return before
    root = np.linalg.cholesky(S[np.ix_(labelled, labelled)] + noise * np.eye(labelled.sum()))
    learned = linalg.solve_triangular(root, S[labelled][:, kept], lower=True)
    return before - learned.T @ learned


class _Remaining:
    """The covariance that remains. Each label takes a matrix of rank one from it, implicitly."""

    def __init__(self, S: np.ndarray, weights: np.ndarray, noise: float, most: int) -> None:
        self.S, self.weights, self.noise = S, weights, noise
        self.variance, self.reach = S.diagonal().copy(), S**2 @ weights
        self.removed, self.seen = np.zeros((most, len(S))), 0

    def gains(self) -> np.ndarray:
        """Give the weighted variance that each item's label would remove."""
        return self.reach / (self.variance + self.noise)

    def observe(self, item: int | np.integer) -> None:
        """Take an item's label as seen."""
        S, removed = self.S, self.removed[: self.seen]
        along = (S[item] - removed[:, item] @ removed) / np.sqrt(self.variance[item] + self.noise)
        weighted = self.weights * along
        self.reach += along * (
            along * (along @ weighted) - 2 * (S @ weighted - (removed @ weighted) @ removed)
        )
        self.variance -= along**2
        self.removed[self.seen] = along
        self.seen += 1


def _mask(name: str, indices: ArrayLike, count: int) -> np.ndarray:
    given = np.asarray(indices)
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= count):
        raise ValueError(f"{name} must hold indices of items, from 0 to {count - 1}.")
    return np.isin(np.arange(count), given)
