"""The log likelihood that `az.loo` takes: each label's, given its text and the other labels.

The weights are integrated out in closed form. What varies over the draws is all else that the label
has had a say in: the scales' shares, the hints' weights and the calibration's factors. ArviZ takes
the label out of those few by importance sampling.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from stanal.arrays import chunks
from stanal.cores import one_thread
from stanal.models.items import Training
from stanal.models.logistic.calibration import LeftOut, damped_logits, stretch_draws
from stanal.models.logistic.hinted import Hints
from stanal.models.logistic.leaving_out import leave_out, residual_duals
from stanal.models.logistic.propagation import Guess, propagate
from stanal.models.logistic.terms import Term

_STILL = 0.02  # a direction in which the draws vary by less, for their length, is taken as fixed
_FURTHEST = 2.5  # deviations along a direction, beyond which the logits are taken to stay
_EVEN = 0.1  # weights that vary by less than this part of their mean keep 99% of the draws
_MOST_NUMBERS = 5_000_000  # in the draws that are worked on at once


class Hyperparameters(NamedTuple):
    scales: np.ndarray  # of the terms' parts in a typical logit, shaped (draws, terms)
    spreads: np.ndarray  # of each term's features
    hint_weights: np.ndarray  # (draws, hints)
    calibrated: bool


def left_out_log_likelihood(
    labelled: Training, weights: Sequence[Term], intercepts: Sequence[Term], fitted: Hyperparameters
) -> np.ndarray:
    """Shaped (draws, rows). The logits are taken as linear in the draws' few directions."""
    terms, hints = [*weights, *intercepts], Hints(labelled).contrasts(labelled.X)

    def left_out_at(point: np.ndarray) -> LeftOut:
        scales, hint_weights = np.split(point, [len(terms)])
        base = labelled.outcome.base_logit * float(np.linalg.norm(scales[: len(weights)]))
        guess = Guess((scales / fitted.spreads) ** 2, hint_weights, 0 * hint_weights, base)
        rng = np.random.default_rng(labelled.seed)  # the same at each point, so its noise cancels
        solution = propagate(terms, len(weights), hints, guess, labelled, rng)
        residuals, _ = residual_duals(terms, solution, labelled.items, rng)
        return leave_out(weights, intercepts, hints, solution, residuals, labelled.items)

    centre, steps, amounts = _directions(fitted)
    with one_thread():
        typical = left_out_at(centre)
        logits = np.array(
            [damped_logits(each, labelled) for each in (typical, *map(left_out_at, centre + steps))]
        )
    logits[1:] -= logits[0]
    factors = np.ones((len(amounts), logits.shape[1]))
    if fitted.calibrated:
        factors = stretch_draws(
            typical, labelled, len(amounts), np.random.default_rng(labelled.seed)
        )
    mixes = (
        np.insert(amounts.clip(-_FURTHEST, _FURTHEST), 0, 1, axis=1)[:, :, None] * factors[:, None]
    )
    result = []
    for part in chunks(len(labelled.y), _MOST_NUMBERS // (len(mixes) * labelled.classes)):
        drawn = np.tensordot(mixes, logits[:, :, part], 2)
        result.append(labelled.outcome.log_proba(drawn, labelled.outcome.targets(labelled.y[part])))
    return _settled(np.hstack(result))


def _settled(logs: np.ndarray) -> np.ndarray:
    """A row whose importance weights are all but equal gets their result in every draw.

    Pareto k judges the shape of the weights' tail, and would warn however little they differ.
    """
    weights = special.softmax(-logs, axis=0)
    is_even = weights.std(axis=0) < _EVEN * weights.mean(axis=0)
    return np.where(is_even, special.logsumexp(logs, axis=0, b=weights), logs)


def _directions(fitted: Hyperparameters) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The draws as `centre + amounts @ steps`, where each step is a principal deviation.

    All are first brought to one total scale. The damping and the calibration undo a change of that.
    """
    lengths = np.linalg.norm(fitted.scales, axis=1, keepdims=True)
    points = np.hstack([fitted.scales, fitted.hint_weights]) * lengths.mean() / lengths
    centre = points.mean(axis=0)
    amounts, sizes, axes = np.linalg.svd((points - centre) / np.sqrt(len(points)), False)
    kept = sizes > _STILL * lengths.mean()
    return centre, (sizes[:, None] * axes)[kept], amounts[:, kept] * np.sqrt(len(points))
