"""What sets of classes need beyond the calibration: a factor for each class, and a threshold.

Some classes of a set are plain from a text's words, and some are hardly predictable at all. With
no softmax to tie them together, each can be stretched by itself.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import optimize, special

from stanal.arrays import Arrays, spread_evenly
from stanal.models.class_posterior import ClassPosterior
from stanal.models.items import Training
from stanal.models.logistic.calibration import LeftOut, damped_logits
from stanal.models.outcomes import ClassSet

_APART = 0.3  # the prior deviation of a class's log factor
_FEWEST_ROWS, _MOST_ROWS = 100, 1000  # unlabelled ones, on which the threshold is found
PosteriorT = TypeVar("PosteriorT", bound=ClassPosterior)


def set_calibration(left_out: LeftOut, labelled: Training, stretch: np.ndarray) -> Arrays:
    """Each class's factor on all but its intercept, and the threshold for rows like these."""
    parts, targets = damped_logits(left_out, labelled), labelled.targets
    intercept = stretch[1] * parts[1]
    rest = np.tensordot(stretch, parts[: len(stretch)], 1) - intercept

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        stretched = np.exp(logs) * rest
        fit = labelled.outcome.log_proba(stretched + intercept, targets).sum()
        slope = ((targets - special.expit(stretched + intercept)) * stretched).sum(axis=0)
        return logs @ logs / (2 * _APART**2) - fit, logs / _APART**2 - slope

    best = optimize.minimize(loss, np.zeros(labelled.classes), jac=True, method="L-BFGS-B")
    proba = special.expit(np.exp(best.x) * rest + intercept)
    return {"class_stretch": np.exp(best.x), "threshold": np.array([best_threshold(proba)])}


def with_pool_threshold(posterior: PosteriorT, training: Training) -> PosteriorT:
    """Chosen labels are hard cases, so unlabelled rows tell the threshold better."""
    rows = np.flatnonzero(~training.known)
    if not isinstance(posterior.outcome, ClassSet) or len(rows) < _FEWEST_ROWS:
        return posterior
    some = training.items.take(rows[spread_evenly(len(rows), min(len(rows), _MOST_ROWS))])
    threshold = np.array([best_threshold(posterior.predict(some))])
    return replace(posterior, arrays={**posterior.arrays, "threshold": threshold})


def best_threshold(proba: np.ndarray) -> float:
    """The probability above which to predict a class, for the best expected micro F1.

    It is half of that F1 (Lipton, Elkan and Naryanaswamy, 2014), and so never above one half.
    """
    ranked = -np.sort(-proba.ravel())
    return float((ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum())).max())
