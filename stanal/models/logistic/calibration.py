"""Correct the posterior predictive's underconfidence.

A normal prior lets the rare words of each text explain its label, so on text the common words'
weights come out too small, both for the spread around them and beside the intercept. The cure
multiplies the parts of the mean logit by a factor each: the weights', the intercept's, and that of
the pool and the descriptions. Those two have no rare words, and so need far less stretching.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from stanal.features.blocks import POOL
from stanal.features.matrices import is_dense
from stanal.models.items import Training
from stanal.models.marginals import moderation

# Deviations of the log factors' prior. Actively chosen labels are hard ones, whose leave-one-out
# predictions understate the weights' factor, so on text the prior yields less downwards.
_FREE, _FIRM = 0.5, 0.22
_APART = 0.5  # the same for the third factor over the first, but with heavy tails
_HALF_TRUSTED = 5  # labels at which the prior's centre is halfway from 1 to where it ends
_HINTED = 2.5  # where that centre starts with descriptions, whose logits the prior damps too much


class LeftOut(NamedTuple):
    """Each labelled row's logits, as predicted from the other rows."""

    mean: np.ndarray  # (rows, contrasts)
    intercept: np.ndarray  # the intercepts' part of that
    derived: np.ndarray  # and that of the pool and the descriptions
    variance: np.ndarray  # (rows,)


def damped_logits(left_out: LeftOut, labelled: Training) -> np.ndarray:
    """What each factor multiplies, shaped (factors, rows, classes)."""
    parts = [left_out.mean - left_out.intercept - left_out.derived, left_out.intercept]
    if labelled.columns.blocks[-1].name == POOL or labelled.columns.hints:
        parts.append(left_out.derived)
    return np.stack(parts) / moderation(left_out.variance)[:, None] @ labelled.outcome.contrasts


def find_stretch(left_out: LeftOut | None, labelled: Training) -> np.ndarray:
    """The factors that best predict each label from the others, under their prior.

    They are the weights' and the intercepts', and then that of any pool or descriptions.
    """
    y, sparse = labelled.y, not is_dense(labelled.columns.given.of(labelled.X))
    start = _HINTED if labelled.columns.hints else 1.0
    if left_out is None or len(y) < 2:
        return np.array([start, 1.0])
    logits, targets = damped_logits(left_out, labelled), labelled.targets
    # On text, the prior expects the weights' mean to be right as it stands, with no damping.
    end = moderation(left_out.variance).mean() if sparse else 1.0
    expected = np.average(np.log([start, end]), weights=[_HALF_TRUSTED, len(y)])

    def loss(logs: np.ndarray) -> float:
        fit = labelled.outcome.log_proba(np.tensordot(np.exp(logs), logits, 1), targets)
        deviation = _FIRM if sparse and logs[0] < expected else _FREE
        penalty = ((logs[0] - expected) / deviation) ** 2 + (logs[1] / _FREE) ** 2
        penalty += 2 * np.hypot(1, (logs[2:] - logs[0]) / _APART).sum()
        return penalty / 2 - fit.sum()

    guess = [expected, 0, expected][: len(logits)]
    best = optimize.minimize(loss, guess, method="L-BFGS-B", bounds=[(-6, 6)] * len(logits))
    return np.exp(best.x)


def stretch_draws(
    left_out: LeftOut, labelled: Training, count: int, rng: np.random.Generator
) -> np.ndarray:
    """From a normal approximation to the posterior of their logs, shaped (count, factors)."""
    logits, best = damped_logits(left_out, labelled), find_stretch(left_out, labelled)
    best = np.append(best, best[0])[: len(logits)]
    slopes = best[:, None, None] * logits
    pulls = labelled.outcome.covariance_times(labelled.outcome.proba(slopes.sum(axis=0)), slopes)
    information = np.tensordot(pulls, slopes, ((1, 2), (1, 2)))
    covariance = np.linalg.inv(information + np.eye(len(best)) / _FREE**2)
    return np.exp(rng.multivariate_normal(np.log(best), covariance, count, method="cholesky"))
