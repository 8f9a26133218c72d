"""Correct the posterior predictive's underconfidence.

A normal prior lets the rare words of each text explain its label, so on text the common words'
weights come out too small, both for the spread around them and beside the intercept. The cure
multiplies the two parts of the mean logit, weights' and intercept's, by a factor each.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from stanal.features.matrices import is_dense
from stanal.models.items import Training
from stanal.models.logistic.terms import contrasts
from stanal.models.marginals import moderation

# Deviations of the log factors' prior. Actively chosen labels are hard ones, whose leave-one-out
# predictions understate the weights' factor, so on text the prior yields less downwards.
_FREE, _FIRM = 0.5, 0.22
_HALF_TRUSTED = 5  # labels at which the prior's centre is halfway from 1 to where it ends
_HINTED = 2.5  # where that centre starts with descriptions, whose logits the prior damps too much


class LeftOut(NamedTuple):
    """Each labelled row's logits, as predicted from the other rows."""

    mean: np.ndarray  # (rows, contrasts)
    intercept: np.ndarray  # the intercepts' part of that
    variance: np.ndarray  # (rows,)


def find_stretch(left_out: LeftOut | None, labelled: Training) -> np.ndarray:
    """The two factors that best predict each label from the others, under their prior."""
    y, sparse = labelled.y, not is_dense(labelled.columns.given.of(labelled.X))
    start = _HINTED if labelled.columns.hints else 1.0
    if left_out is None or len(y) < 2:
        return np.array([start, 1.0])
    damping = moderation(left_out.variance)[:, None]
    parts = np.stack([left_out.mean - left_out.intercept, left_out.intercept]) / damping
    parts = parts @ contrasts(parts.shape[2] + 1)
    # On text, the prior expects the weights' mean to be right as it stands, with no damping.
    end = damping.mean() if sparse else 1.0
    expected = np.average(np.log([start, end]), weights=[_HALF_TRUSTED, len(y)])

    def loss(logs: np.ndarray) -> float:
        fit = special.log_softmax(np.tensordot(np.exp(logs), parts, 1), axis=1)
        deviation = _FIRM if sparse and logs[0] < expected else _FREE
        penalty = ((logs[0] - expected) / deviation) ** 2 + (logs[1] / _FREE) ** 2
        return penalty / 2 - fit[np.arange(len(y)), y].sum()

    best = optimize.minimize(loss, [expected, 0], method="L-BFGS-B", bounds=[(-5, 5)] * 2)
    return np.exp(best.x)


def leave_one_out(
    logits: np.ndarray,
    root: np.ndarray,
    split: int,
    y: np.ndarray,
    hinted: np.ndarray | float = 0.0,
) -> LeftOut:
    """Integrated importance sampling (Vehtari, Mononen, Tolvanen, Sivula and Winther, 2016).

    Given the other rows' logits, a row's own is normal and can be integrated out. Weights without
    that step would have no finite variance, since each row has words of its own.

    `logits` is shaped (rows, draws, contrasts), and its prior covariance is `root @ root.T`, with
    the intercepts' columns from `split` on. Each draw's `hinted` part is added to it.
    """
    rows, draws, free = logits.shape
    vectors, singular, _ = np.linalg.svd(root, full_matrices=False)
    jitter = 1e-2
    # The precision is (I - shrunk @ vectors.T) / jitter.
    shrunk = vectors * (singular**2 / (singular**2 + jitter))

    def precision_times(values: np.ndarray) -> np.ndarray:
        return (values - shrunk @ (vectors.T @ values)) / jitter

    own_variance = jitter / (1 - np.einsum("ij,ij->i", shrunk, vectors))
    duals = precision_times(logits.reshape(rows, -1))
    own = duals * own_variance[:, None]  # what the other rows do not predict of a row's logit
    means = hinted + logits - own.reshape(logits.shape)
    levels = root[:, split:]
    leverage = np.einsum("ij,ij->i", levels, precision_times(levels))
    intercepts = (levels @ (levels.T @ duals) - own * leverage[:, None]).reshape(logits.shape)

    damped = means @ contrasts(free + 1) / moderation(own_variance)[:, None, None]
    surprise = -special.log_softmax(damped, axis=2)[np.arange(rows), :, y]
    weights = special.softmax(surprise, axis=1).clip(max=draws**-0.5)  # after Ionides (2008)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = np.einsum("ns,nsc->nc", weights, means)
    scatter = np.einsum("ns,nsc->n", weights, (means - mean[:, None]) ** 2) / free
    return LeftOut(mean, np.einsum("ns,nsc->nc", weights, intercepts), own_variance + scatter)
