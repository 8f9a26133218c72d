"""The strategies for items that each have a set of classes.

Draws are shaped (draws, items, classes) as elsewhere, but hold each class's own probability. Given
a draw the classes are independent, so two draws give an item the same set with a chance that is a
product over the classes. Batch maxGEC then needs no sum over the sets.
"""

from math import isqrt

import numpy as np
from scipy.special import entr

from stanal.arrays import spread_evenly
from stanal.selection.gibbs import chance_known
from stanal.selection.shortlist import MOST_NUMBERS
from stanal.selection.strategies import RULES, highest, in_parts

_FEWEST_DRAWS = 20


def sets_gibbs_error(predictive: np.ndarray) -> np.ndarray:
    """The chance that two sets differ, if each class is drawn by itself from (items, classes)."""
    return 1 - (predictive**2 + (1 - predictive) ** 2).prod(axis=1)


def sets_doubt(draws: np.ndarray) -> np.ndarray:
    """What influence takes for an item's doubt: the summed variance of its classes."""
    predictive = draws.mean(axis=0)
    return (predictive * (1 - predictive)).sum(axis=1).clip(1e-9)


def sets_batch_max_gec(draws: np.ndarray, size: int, memory: float | None = None) -> np.ndarray:
    """As `batch_max_gec`. It holds a number for each item and pair of draws, or thins them."""
    count, items, _ = draws.shape
    kept = min(count, max(isqrt(MOST_NUMBERS // max(items, 1)), _FEWEST_DRAWS))
    same = np.ones((items, kept * kept))
    for own, item in zip(same, draws[spread_evenly(count, kept)].T.swapaxes(0, 1), strict=True):
        for proba in np.stack([item, 1 - item], axis=2):
            own *= (proba @ proba.T).ravel()
    known, agreement = chance_known(size, memory), np.ones(kept * kept)
    picks: list[int] = []
    for _ in range(min(size, items)):
        scores = same @ agreement
        scores[picks] = np.inf
        picks.append(int(scores.argmin()))
        agreement *= 1 - known + known * same[picks[-1]] + 1e-300
        agreement /= agreement.sum()
    return np.array(picks, dtype=np.intp)


def _gibbs(draws: np.ndarray) -> np.ndarray:
    return sets_gibbs_error(draws.mean(axis=0))


def _least_confidence(draws: np.ndarray) -> np.ndarray:
    """Minus the probability of the likeliest set."""
    return -(0.5 + abs(draws.mean(axis=0) - 0.5)).prod(axis=1)


def _margin(draws: np.ndarray) -> np.ndarray:
    """That of the class which is closest to even odds."""
    return -abs(2 * draws.mean(axis=0) - 1).min(axis=1)


def _entropies(proba: np.ndarray) -> np.ndarray:
    return (entr(proba) + entr(1 - proba)).sum(axis=-1)


def _entropy(draws: np.ndarray) -> np.ndarray:
    return _entropies(draws.mean(axis=0))


def _bald(draws: np.ndarray) -> np.ndarray:
    return _entropy(draws) - _entropies(draws).mean(axis=0)


_CHOOSERS = {
    "maxgec": in_parts(sets_batch_max_gec),
    "maxgec-plain": in_parts(sets_batch_max_gec),
    "gibbs": highest(_gibbs),
    "least-confidence": highest(_least_confidence),
    "margin": highest(_margin),
    "entropy": highest(_entropy),
    "bald": highest(_bald),
    "random": RULES["random"].choose,
    "influence": RULES["influence"].choose,
}
SET_RULES = {
    name: rule._replace(choose=_CHOOSERS[name], doubt=_margin if name == "margin" else _gibbs)
    for name, rule in RULES.items()
}
