"""Correct the posterior predictive's underconfidence.

A normal prior lets the rare words of each text explain its label, so on text the common words'
weights come out too small, both for the spread around them and beside the intercept. The cure
multiplies the parts of the mean logit by a factor each: the weights', the intercept's and the
pool's. The pool's block has no rare words, so the posterior leans on it more than it should.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from stanal.features.blocks import POOL
from stanal.features.matrices import is_dense
from stanal.models.items import Training
from stanal.models.logistic.terms import contrasts
from stanal.models.marginals import moderation

# Deviations of the log factors' prior. Actively chosen labels are hard ones, whose leave-one-out
# predictions understate the weights' factor, so on text the prior yields less downwards.
_FREE, _FIRM = 0.5, 0.22
_APART = 0.5  # the same for the ratio of the pool's factor to the weights'
_HALF_TRUSTED = 5  # labels at which the prior's centre is halfway from 1 to where it ends
_HINTED = 2.5  # where that centre starts with descriptions, whose logits the prior damps too much


class LeftOut(NamedTuple):
    """Each labelled row's logits, as predicted from the other rows."""

    mean: np.ndarray  # (rows, contrasts)
    intercept: np.ndarray  # the intercepts' part of that
    pool: np.ndarray  # and the pool's
    variance: np.ndarray  # (rows,)


def find_stretch(left_out: LeftOut | None, labelled: Training) -> np.ndarray:
    """The factors that best predict each label from the others, under their prior.

    They are the weights' and the intercepts', and then the pool's if there is one.
    """
    y, sparse = labelled.y, not is_dense(labelled.columns.given.of(labelled.X))
    start = _HINTED if labelled.columns.hints else 1.0
    if left_out is None or len(y) < 2:
        return np.array([start, 1.0])
    damping = moderation(left_out.variance)[:, None]
    parts = [left_out.mean - left_out.intercept - left_out.pool, left_out.intercept]
    if labelled.columns.blocks[-1].name == POOL:
        parts.append(left_out.pool)
    logits = np.stack(parts) / damping @ contrasts(labelled.classes)
    # On text, the prior expects the weights' mean to be right as it stands, with no damping.
    end = damping.mean() if sparse else 1.0
    expected = np.average(np.log([start, end]), weights=[_HALF_TRUSTED, len(y)])

    def loss(logs: np.ndarray) -> float:
        fit = special.log_softmax(np.tensordot(np.exp(logs), logits, 1), axis=1)
        deviation = _FIRM if sparse and logs[0] < expected else _FREE
        penalty = ((logs[0] - expected) / deviation) ** 2 + (logs[1] / _FREE) ** 2
        penalty += (((logs[2:] - logs[0]) / _APART) ** 2).sum()
        return penalty / 2 - fit[np.arange(len(y)), y].sum()

    guess = [expected, 0, expected][: len(parts)]
    best = optimize.minimize(loss, guess, method="L-BFGS-B", bounds=[(-5, 5)] * len(parts))
    return np.exp(best.x)


def leave_one_out(
    logits: np.ndarray,
    root: np.ndarray,
    split: int,
    y: np.ndarray,
    hinted: np.ndarray | float = 0.0,
    pooled: np.ndarray | float = 0.0,
) -> LeftOut:
    """Integrated importance sampling (Vehtari, Mononen, Tolvanen, Sivula and Winther, 2016).

    Given the other rows' logits, a row's own is normal and can be integrated out. Weights without
    that step would have no finite variance, since each row has words of its own.

    `logits` is shaped (rows, draws, contrasts), and its prior covariance is `root @ root.T`, with
    the intercepts' columns from `split` on. Each draw's `hinted` part is added to it. `pooled` is
    the pool's share in each column's variance.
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

    damped = means @ contrasts(free + 1) / moderation(own_variance)[:, None, None]
    surprise = -special.log_softmax(damped, axis=2)[np.arange(rows), :, y]
    weights = special.softmax(surprise, axis=1).clip(max=draws**-0.5)  # after Ionides (2008)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = np.einsum("ns,nsc->nc", weights, means)
    scatter = np.einsum("ns,nsc->n", weights, (means - mean[:, None]) ** 2) / free

    def part(own_root: np.ndarray) -> np.ndarray:
        """Of the mean, from the summand whose prior covariance has this root."""
        leverage = np.einsum("ij,ij->i", own_root, precision_times(own_root))
        predicted = own_root @ (own_root.T @ duals) - own * leverage[:, None]
        return np.einsum("ns,nsc->nc", weights, predicted.reshape(logits.shape))

    pool_root = root * np.sqrt(pooled)
    pool = part(pool_root[:, pool_root.any(axis=0)])
    return LeftOut(mean, part(root[:, split:]), pool, own_variance + scatter)
