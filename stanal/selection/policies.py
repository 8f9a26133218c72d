"""The worth of a whole labelling policy, by following every path that it can take."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from stanal.selection.checks import checked_draws

History = tuple[tuple[int, int], ...]
Policy = Sequence[int] | Callable[[History], int | Sequence[int] | None]
_MOST_PATHS = 1_000_000


def policy_gibbs_error(
    proba: ArrayLike, policy: Policy, *, weights: ArrayLike | None = None
) -> float:
    """`V = E[1 - p(path)]`, over the paths of questions and answers that `policy` can take.

    The number of paths grows exponentially with the number of items asked.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    policy : a non-adaptive one is a sequence of item indices. An adaptive one is a function from
        the history, a tuple of (item, class index) pairs, to the next item, the next batch, or None
        to stop.
    weights : a relative weight for each draw. By default they are equal.
    """
    paths = _path_probabilities(proba, policy, weights)
    return float(paths @ (1 - paths))


def policy_entropy(proba: ArrayLike, policy: Policy, *, weights: ArrayLike | None = None) -> float:
    """`H = E[-ln p(path)]`, in nats.

    Parameters
    ----------
    proba, policy, weights : as for `policy_gibbs_error`.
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
