"""Batch maxGEC beside the usual ways to pick a batch, under one signature."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from stanal.selection.checks import checked_draws, checked_size
from stanal.selection.gibbs import batch_max_gec, predictive_gibbs_error

MEMORY = 24  # how many earlier picks the strategy "maxgec" keeps in mind


def _margin(draws: np.ndarray) -> np.ndarray:
    """Scheffer, Decomain and Wrobel (2001)."""
    top = np.sort(draws.mean(axis=0), axis=1)[:, -2:]
    return top[:, 0] - top[:, -1]


def _entropy(draws: np.ndarray) -> np.ndarray:
    return entr(draws.mean(axis=0)).sum(axis=1)


def _bald(draws: np.ndarray) -> np.ndarray:
    """What a label says about the draws (Houlsby, Huszar, Ghahramani and Lengyel, 2011)."""
    return _entropy(draws) - entr(draws).sum(axis=2).mean(axis=0)


# These take the items with the highest scores. To add one, add it here.
_SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gibbs": lambda draws: predictive_gibbs_error(draws.mean(axis=0)),
    "random": lambda draws: np.zeros(draws.shape[1]),
    "least-confidence": lambda draws: -draws.mean(axis=0).max(axis=1),
    "margin": _margin,
    "entropy": _entropy,
    "bald": _bald,
}
STRATEGIES = ("maxgec", *_SCORES)
NEED_DRAWS = ("maxgec", "bald")  # for the others, the mean of the draws is enough


def doubt(proba: np.ndarray, strategy: str) -> np.ndarray:
    """How likely a strategy is to want each item, from probabilities shaped (items, classes)."""
    if strategy in ("maxgec", "margin"):
        return _margin(proba[None])
    return predictive_gibbs_error(proba)


def pick(
    proba: ArrayLike,
    size: int,
    strategy: str = "maxgec",
    random_state: int | np.random.Generator | None = None,
) -> np.ndarray:
    """Indices of up to `size` items by one of `STRATEGIES`, best first. Ties fall at random."""
    if strategy not in STRATEGIES:
        raise ValueError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}.")
    draws, _ = checked_draws(proba, None)
    order = np.random.default_rng(random_state).permutation(draws.shape[1])
    if strategy == "maxgec":
        return order[batch_max_gec(draws[:, order], size, memory=MEMORY)]
    scores = _SCORES[strategy](draws)[order]
    return order[np.argsort(-scores, kind="stable")[: checked_size(size)]]
