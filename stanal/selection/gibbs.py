"""Gibbs error, maxGEC and batch maxGEC, with no sum over labellings.

Labels are independent given a draw. So if `A_x[j, t]` is the chance that draws j and t give item x
the same label, the Gibbs error of a set is one minus the mean over (j, t) of the product of its
items' `A_x`.
"""

import numpy as np
from numpy.typing import ArrayLike

from stanal.selection.checks import checked_draws, checked_size

_TIE = 1e-12  # scores this close are equal, and the first item wins


def gibbs_error(proba: ArrayLike, *, weights: ArrayLike | None = None) -> np.ndarray:
    """Each item's Gibbs error: the chance that two labels drawn from the posterior differ.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    weights : a relative weight for each draw. By default they are equal.
    """
    draws, weights = checked_draws(proba, weights)
    return predictive_gibbs_error(np.tensordot(weights, draws, 1))


def predictive_gibbs_error(predictive: np.ndarray) -> np.ndarray:
    return (1 - np.einsum("ik,ik->i", predictive, predictive)).clip(0)


def set_gibbs_error(proba: ArrayLike, *, weights: ArrayLike | None = None) -> float:
    """The Gibbs error of all the items together: that of their joint labelling.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    weights : a relative weight for each draw. By default they are equal.
    """
    draws, weights = checked_draws(proba, weights)
    agreement = np.outer(weights, weights)
    for item in draws.swapaxes(0, 1):
        agreement *= item @ item.T
    return max(1 - float(agreement.sum()), 0.0)


def max_gec(proba: ArrayLike, *, weights: ArrayLike | None = None) -> int:
    """The index of the item with the largest Gibbs error.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    weights : a relative weight for each draw. By default they are equal.
    """
    errors = gibbs_error(proba, weights=weights)
    if not len(errors):
        raise ValueError("proba has no items to choose from: the pool is empty.")
    return int(np.argmax(errors >= errors.max() - _TIE))


def batch_max_gec(
    proba: ArrayLike, size: int, *, weights: ArrayLike | None = None, memory: float | None = None
) -> np.ndarray:
    """Indices of `size` items, or of all if there are fewer, in the order they were picked.

    Each pick adds the most to the Gibbs error of the batch. That is exact for the draws given, but
    N draws cannot tell many more than log2(N) labels apart.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    size : how many items to pick.
    weights : a relative weight for each draw. By default they are equal.
    memory : if given, each earlier pick's label counts as known only by chance, so that about this
        many are. Use it for larger batches.
    """
    draws, weights = checked_draws(proba, weights)
    size = min(checked_size(size), draws.shape[1])
    known = chance_known(size, memory)
    draws = np.ascontiguousarray(draws)
    agreement = np.outer(weights, weights)
    picks: list[int] = []
    for _ in range(size):
        picks.append(_least_agreeing(draws, agreement, picks))
        item = draws[:, picks[-1]]
        agreement *= 1 - known + known * (item @ item.T)
        agreement /= agreement.sum()  # only ratios matter, and this never underflows
    return np.array(picks, dtype=np.intp)


def chance_known(size: int, memory: float | None) -> float:
    """That an earlier pick's label counts as known, so that about `memory` of a batch's do."""
    if memory is not None and not memory > 0:
        raise ValueError(f"memory must be a positive number or None, not {memory!r}.")
    return 1.0 if memory is None else min(1.0, memory / max(size - 1, 1))


def _least_agreeing(draws: np.ndarray, agreement: np.ndarray, taken: list[int]) -> int:
    """The item with the least `sum(agreement * A_x)`, scoring only those that could be it.

    `agreement` is positive semi-definite and sums to one. So with r its row sums, that sum is at
    least `|r' P_x|^2`, and one matrix-vector product bounds the whole pool.
    """
    count, items, classes = draws.shape
    means = (agreement.sum(axis=1) @ draws.reshape(count, -1)).reshape(items, classes)
    bounds = np.einsum("ik,ik->i", means, means)
    bounds[taken] = np.inf
    scores = np.full(items, np.inf)
    waiting = np.flatnonzero(bounds < np.inf)
    step = 32
    while len(waiting):
        if len(waiting) > step:
            waiting = waiting[np.argpartition(bounds[waiting], step)]
        now, waiting = np.sort(waiting[:step]), waiting[step:]
        block = draws.take(now, axis=1).reshape(count, -1)
        sums = np.einsum("ji,ji->i", agreement @ block, block)
        scores[now] = sums.reshape(-1, classes).sum(axis=1)
        waiting = waiting[bounds[waiting] <= scores.min() + 2 * _TIE]
        step = min(4 * step, max(32, (1 << 18) // (count * classes)))
    return int(np.argmax(scores <= scores.min() + _TIE))
