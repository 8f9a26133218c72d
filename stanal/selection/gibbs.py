"""The Gibbs error of items, sets and policies, and maxGEC and batch maxGEC.

Labels are independent given a draw. So if `A_x[j, t]` is the chance that draws j and t give item x
the same label, the Gibbs error of a set is one minus the mean over (j, t) of the product of its
items' `A_x`.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import isqrt

import numpy as np
from numpy.typing import ArrayLike

from stanal.arrays import limits, spread_evenly
from stanal.data.items import predictive_gibbs_error
from stanal.selection.draws import checked_draws, checked_size

_TIE = 1e-12  # scores this close are equal, and the first item wins


_FEWEST_DRAWS = 20

History = tuple[tuple[int, int], ...]
Policy = Sequence[int] | Callable[[History], int | Sequence[int] | None]
_MOST_PATHS = 1_000_000


def gibbs_error(proba: ArrayLike, *, weights: ArrayLike | None = None) -> np.ndarray:
    """Give each item's Gibbs error: the chance that two labels drawn from the posterior differ.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    weights : a relative weight for each draw. By default they are equal.

    Returns
    -------
    An array with `1 - sum(p ** 2)` for each item, where `p` is its mean over the draws.

    Examples
    --------
    >>> proba = [[[1, 0], [1, 0], [1, 0]], [[1, 0], [0, 1], [0, 1]]]  # two draws of three items
    >>> stanal.selection.gibbs_error(proba).tolist()
    [0.0, 0.5, 0.5]
    """
    draws, weights = checked_draws(proba, weights)
    return predictive_gibbs_error(np.tensordot(weights, draws, 1))


def set_gibbs_error(proba: ArrayLike, *, weights: ArrayLike | None = None) -> float:
    """Give the Gibbs error of all the items together, which is that of their joint labelling.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    weights : a relative weight for each draw. By default they are equal.

    Returns
    -------
    One number, from 0 to 1.

    Examples
    --------
    >>> proba = [[[1, 0], [1, 0], [1, 0]], [[1, 0], [0, 1], [0, 1]]]  # two draws of three items
    >>> stanal.selection.set_gibbs_error(proba)
    0.5
    """
    draws, weights = checked_draws(proba, weights)
    agreement = np.outer(weights, weights)
    for item in draws.swapaxes(0, 1):
        agreement *= item @ item.T
    return max(1 - float(agreement.sum()), 0.0)


def max_gec(proba: ArrayLike, *, weights: ArrayLike | None = None) -> int:
    """Pick the item with the largest Gibbs error. The first wins a tie.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    weights : a relative weight for each draw. By default they are equal.

    Returns
    -------
    Its index.

    Examples
    --------
    >>> proba = [[[1, 0], [1, 0], [1, 0]], [[1, 0], [0, 1], [0, 1]]]  # two draws of three items
    >>> stanal.selection.max_gec(proba)
    1
    """
    errors = gibbs_error(proba, weights=weights)
    if not len(errors):
        raise ValueError("proba has no items to choose from: the pool is empty.")
    return int(np.argmax(errors >= errors.max() - _TIE))


def batch_max_gec(
    proba: ArrayLike, size: int, *, weights: ArrayLike | None = None, memory: float | None = None
) -> np.ndarray:
    """Pick a batch greedily by its Gibbs error (Cuong, Lee, Ye, Chai and Chieu, 2013).

    Each pick adds the most to the Gibbs error of the batch. That is exact for the draws given, but
    N draws cannot tell many more than log2(N) labels apart.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    size : how many items to pick.
    weights : a relative weight for each draw. By default they are equal.
    memory : if given, each earlier pick's label counts as known only by chance, so that about this
        many are. Use it for larger batches.

    Returns
    -------
    The indices of `size` items, or of all if there are fewer, in the order they were picked.

    Examples
    --------
    >>> first, second = [[1, 0], [1, 0], [0.9, 0.1]], [[0, 1], [0, 1], [0.9, 0.1]]
    >>> stanal.selection.batch_max_gec([first, second], 2).tolist()  # item 1 would repeat item 0
    [0, 2]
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
    """Give the chance that an earlier pick's label counts as known, so that `memory` of them do."""
    if memory is not None and not memory > 0:
        raise ValueError(f"memory must be a positive number or None, not {memory!r}.")
    return 1.0 if memory is None else min(1.0, memory / max(size - 1, 1))


def _least_agreeing(draws: np.ndarray, agreement: np.ndarray, taken: list[int]) -> int:
    """Find the item with the least `sum(agreement * A_x)`, scoring only those that could be it.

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


def sets_batch_max_gec(draws: np.ndarray, size: int, memory: float | None = None) -> np.ndarray:
    """Pick as `batch_max_gec` does, among items that each have a set of classes.

    Given a draw the classes are independent, so the chance that two draws give an item one set is
    a product over the classes. That is held for each item and pair of draws, or those are thinned.
    """
    count, items, _ = draws.shape
    kept = min(count, max(isqrt(limits.shortlist_numbers // max(items, 1)), _FEWEST_DRAWS))
    same = np.ones((items, kept * kept))
    for of_item, item in zip(same, draws[spread_evenly(count, kept)].T.swapaxes(0, 1), strict=True):
        for proba in np.stack([item, 1 - item], axis=2):
            of_item *= (proba @ proba.T).ravel()
    known, agreement = chance_known(size, memory), np.ones(kept * kept)
    picks: list[int] = []
    for _ in range(min(size, items)):
        scores = same @ agreement
        scores[picks] = np.inf
        picks.append(int(scores.argmin()))
        agreement *= 1 - known + known * same[picks[-1]] + 1e-300
        agreement /= agreement.sum()
    return np.array(picks, dtype=np.intp)


def policy_gibbs_error(
    proba: ArrayLike, policy: Policy, *, weights: ArrayLike | None = None
) -> float:
    """Give a policy's Gibbs error, over the paths of questions and answers that it can take.

    The number of paths grows exponentially with the number of items asked.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    policy : a non-adaptive one is a sequence of item indices. An adaptive one is a function from
        the history, a tuple of (item, class index) pairs, to the next item, the next batch, or None
        to stop.
    weights : a relative weight for each draw. By default they are equal.

    Returns
    -------
    `E[1 - p(path)]`.

    Examples
    --------
    >>> proba = [[[1, 0], [1, 0], [1, 0]], [[1, 0], [0, 1], [0, 1]]]  # two draws of three items
    >>> stanal.selection.policy_gibbs_error(proba, [0, 1])
    0.5
    """
    paths = _path_probabilities(proba, policy, weights)
    return float(paths @ (1 - paths))


def policy_entropy(proba: ArrayLike, policy: Policy, *, weights: ArrayLike | None = None) -> float:
    """Give a policy's entropy, over the paths of questions and answers that it can take.

    Parameters
    ----------
    proba, policy, weights : as for `policy_gibbs_error`.

    Returns
    -------
    `E[-ln p(path)]`, in nats.

    Examples
    --------
    >>> proba = [[[1, 0], [1, 0], [1, 0]], [[1, 0], [0, 1], [0, 1]]]  # two draws of three items
    >>> round(stanal.selection.policy_entropy(proba, [0, 1]), 3)
    0.693
    """
    paths = _path_probabilities(proba, policy, weights)
    return float(-paths @ np.log(paths))


def _path_probabilities(proba: ArrayLike, policy: Policy, weights: ArrayLike | None) -> np.ndarray:
    draws, weights = checked_draws(proba, weights)

    def follow(history: History, joint: np.ndarray) -> Iterator[float]:
        answer = policy(history) if callable(policy) else None if history else policy
        batch = _checked_batch(answer, history, draws.shape[1])
        if not batch:
            yield joint.sum()
            return
        if draws.shape[2] ** (len(history) + len(batch)) > _MOST_PATHS:
            raise ValueError(
                f"The policy has over {_MOST_PATHS:,} paths to follow. Ask for fewer items, or use "
                "set_gibbs_error for a fixed set."
            )
        for labels in product(range(draws.shape[2]), repeat=len(batch)):
            after = joint * draws[:, batch, list(labels)].prod(axis=1)
            if after.any():
                yield from follow((*history, *zip(batch, labels, strict=True)), after)

    return np.fromiter(follow((), weights), float)


def _checked_batch(answer: object, history: History, items: int) -> list[int]:
    batch = [] if answer is None else np.ravel(np.asarray(answer)).tolist()
    asked = [item for item, _ in history]
    for item in batch:
        if not isinstance(item, int) or not 0 <= item < items:
            raise ValueError(
                f"The policy asks for item {item!r}, but the items are 0 to {items - 1}."
            )
        if item in asked:
            raise ValueError(f"The policy asks for item {item} twice. Return None to stop.")
        asked.append(item)
    return batch
