"""Batches by influence: ask for the labels that would settle the most doubt in the pool.

It is variance reduction for a Gaussian process (Cohn, Ghahramani and Jordan, 1996), with each
item's variance weighted by how much its class is in doubt.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from stanal.selection.checks import checked_size


def batch_influence(
    kernel: ArrayLike,
    doubt: ArrayLike,
    size: int,
    *,
    labelled: ArrayLike = (),
    targets: ArrayLike | None = None,
    noise: float = 0.3,
) -> np.ndarray:
    """Indices of `size` unlabelled items, or of all if there are fewer, best first.

    `kernel` is the prior covariance of a logit among all the items, with variances of about one,
    and `doubt` is one minus each item's margin. With `S` the covariance once the `labelled` items
    and the earlier picks have been seen with this `noise`, the next pick `c` has the largest

        doubt[c] * sum(doubt[t] * S[c, t] ** 2 for t in targets) / (S[c, c] + noise)

    `labelled` and `targets` hold indices. By default, every item is a target.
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
    if taken.any():
        root = np.linalg.cholesky(S[np.ix_(taken, taken)] + noise * np.eye(taken.sum()))
        learned = linalg.solve_triangular(root, S[taken], lower=True)
        S = S - learned.T @ learned

    # Each pick takes a matrix of rank one from S. Only its effects on these two are worked out.
    variance, reach = S.diagonal().copy(), S**2 @ weights
    removed, picks = np.zeros((size, len(doubt))), np.zeros(size, dtype=np.intp)
    for index in range(size):
        picks[index] = pick = np.where(taken, -np.inf, doubt * reach / (variance + noise)).argmax()
        along = (S[pick] - removed[:, pick] @ removed) / np.sqrt(variance[pick] + noise)
        pull = weights * along
        reach += along * (along * (along @ pull) - 2 * (S @ pull - (removed @ pull) @ removed))
        variance -= along**2
        removed[index], taken[pick] = along, True
    return picks


def _mask(name: str, indices: ArrayLike, count: int) -> np.ndarray:
    given = np.asarray(indices)
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= count):
        raise ValueError(f"{name} must hold indices of items, from 0 to {count - 1}.")
    return np.isin(np.arange(count), given)
