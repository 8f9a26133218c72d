"""Batch maxGEC beside the usual ways to pick a batch, under one signature."""

from collections.abc import Callable
from typing import NamedTuple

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


def _gibbs(draws: np.ndarray) -> np.ndarray:
    return predictive_gibbs_error(draws.mean(axis=0))


class Rule(NamedTuple):
    """Both functions take draws, and give each item a score. The highest come first."""

    score: Callable[[np.ndarray], np.ndarray] | None  # None for maxGEC, which weighs whole batches
    needs_draws: bool = False  # if not, a posterior hands over their mean, as one draw
    doubt: Callable[[np.ndarray], np.ndarray] = _gibbs  # of a rough mean; it narrows a large pool


RULES = {
    "maxgec": Rule(None, needs_draws=True, doubt=_margin),
    "gibbs": Rule(_gibbs),
    "random": Rule(lambda draws: np.zeros(draws.shape[1])),
    "least-confidence": Rule(lambda draws: -draws.mean(axis=0).max(axis=1)),
    "margin": Rule(_margin, doubt=_margin),
    "entropy": Rule(_entropy),
    "bald": Rule(_bald, needs_draws=True),
}
STRATEGIES = tuple(RULES)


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
    score = RULES[strategy].score
    if score is None:
        return order[batch_max_gec(draws[:, order], size, memory=MEMORY)]
    scores = score(draws)[order]
    return order[np.argsort(-scores, kind="stable")[: checked_size(size)]]
