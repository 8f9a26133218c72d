"""Measures of an item's uncertainty, from probabilities shaped (draws, items, classes).

Only "bald" looks at more than their mean. For sets, each class has a probability of its own.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import special

from stanal.data.outcomes import ClassSet, predictive_gibbs_error

Measure: TypeAlias = Callable[[np.ndarray], np.ndarray]
INFLUENCE = "influence"  # the measure by which influence weighs items. It is never quite zero.


def _margin(draws: np.ndarray) -> np.ndarray:
    """Give minus the gap between the two likeliest classes (Scheffer and others, 2001)."""
    top = np.sort(draws.mean(axis=0), axis=1)[:, -2:]
    return top[:, 0] - top[:, -1]


def _entropies(proba: np.ndarray) -> np.ndarray:
    return special.entr(proba).sum(axis=-1)


def _set_entropies(proba: np.ndarray) -> np.ndarray:
    return _entropies(proba) + _entropies(1 - proba)


def _bald(entropies: Measure) -> Measure:
    """Give what a label says about the draws (Houlsby, Huszar, Ghahramani and Lengyel, 2011)."""
    return lambda draws: entropies(draws.mean(axis=0)) - entropies(draws).mean(axis=0)


def _of_mean(measure: Measure) -> Measure:
    return lambda draws: measure(draws.mean(axis=0))


ONE_CLASS: dict[str, Measure] = {
    "gibbs": _of_mean(predictive_gibbs_error),
    "least-confidence": _of_mean(lambda p: -p.max(axis=1)),
    "margin": _margin,
    "entropy": _of_mean(_entropies),
    "bald": _bald(_entropies),
    INFLUENCE: lambda draws: (1 + _margin(draws)).clip(1e-9),
}
SETS: dict[str, Measure] = {
    "gibbs": _of_mean(lambda p: ClassSet(p.shape[1]).gibbs_error(p)),
    "least-confidence": _of_mean(lambda p: -(0.5 + abs(p - 0.5)).prod(axis=1)),
    "margin": _of_mean(lambda p: -abs(2 * p - 1).min(axis=1)),  # of the class nearest even odds
    "entropy": _of_mean(_set_entropies),
    "bald": _bald(_set_entropies),
    INFLUENCE: _of_mean(lambda p: (p * (1 - p)).sum(axis=1).clip(1e-9)),
}
