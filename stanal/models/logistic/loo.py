"""Leave-one-out (LOO) predictions of the labels, in the closed form of expectation propagation.

Reweighting the draws would not do: on text, each row has weights of its own that follow its label.
The calibration is fitted to these predictions, and `az.loo` gets them as its log likelihood.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from stanal.arrays import chunks_in_memory, spread_evenly
from stanal.cores import one_thread
from stanal.data.items import Training
from stanal.data.noise import key_of, paired
from stanal.data.outcomes import moderation
from stanal.features.blocks import POOL, SIDE
from stanal.models.balance import Balance
from stanal.models.logistic.propagation import Solution, Start, propagate, summed
from stanal.models.logistic.terms import Design, Term, prior_variance, weighing

_DRAWS = 100  # of each cavity distribution, for `neutral_factor`
_MOST_MATCHED = 300  # rows, likewise
_NEUTRAL_RANGE = 0.25, 8.0  # it is outside these only where the logits are all but zero
_STILL = 0.02  # a direction in which the draws vary by less, for their length, is taken as fixed
_MOST_DIRECTIONS = 16  # each takes a run of EP, and guesses in many domains have hundreds
_FURTHEST = 2.5  # standard deviations along a direction, beyond which the logits are taken to stay


class LeftOut(NamedTuple):
    """Each labelled row's logits, as predicted from the other rows."""

    parts: np.ndarray  # (parts, rows, classes), as `LogisticPosterior.logit_parts` has them
    moderation: np.ndarray  # (rows,); what their variance has divided them by
    cavity: np.ndarray  # (rows,); the weights' variance in a contrast, given the scales
    intercept_variance: np.ndarray  # (rows,), in a contrast


def leave_out(design: Design, solution: Solution, scales: np.ndarray) -> LeftOut:
    """Take each row's own site out of its logits.

    `scales` has the posterior's draws. A new row's logits grow and shrink with the total scale, so
    these are moderated by that variance too.
    """
    (dual, precision), cavity, variances, hint_weights, hint_sd, base, residuals, _ = solution
    items, count = design.labelled.items, len(design.weights)
    information = precision / (1 + precision * cavity)
    uncertainty = _intercept_variance(design.intercepts, variances[count:], information)
    intercept = base + summed(design.intercepts, variances[count:])(dual)
    intercept -= dual * uncertainty[:, None]
    total = prior_variance(design.terms, variances, items)
    by_term = np.array(
        [
            v * left_out_mean(term, dual, residuals, np.sqrt(term.diagonal(items) * total / v))
            for term, v in zip(design.weights, variances[:count], strict=True)
        ]
    )
    is_pool, is_side = weighing(design.weights, POOL), weighing(design.weights, *SIDE)
    hints, described = design.hint_contrasts, design.hints.from_descriptions
    pool = by_term[is_pool].sum(axis=0) + np.tensordot(hint_weights * described, hints, 1)
    parts = np.stack([by_term[~is_pool & ~is_side].sum(axis=0), intercept, pool])
    if design.labelled.layout.has_side:
        guesses = hints[~described], hint_weights[~described], hint_sd[~described]
        guessed = _left_out_guesses(*guesses, dual, information)
        parts = np.stack([*parts, by_term[is_side].sum(axis=0) + guessed])
    squares = (parts.sum(axis=0) ** 2).sum(axis=1) / np.sqrt(dual.shape[1])
    log_scale = np.log(np.linalg.norm(scales * design.units, axis=1))
    divisor = moderation(cavity + log_scale.var() * squares)
    logits = parts / divisor[:, None] @ design.labelled.outcome.contrasts
    return LeftOut(logits, divisor, cavity, uncertainty)


def neutral_factor(left_out: LeftOut, labelled: Training) -> float:
    """Find the factor on moderated logits with which they best match the posterior predictive.

    Moderation is only an approximation to the mean over draws, and one that is too unsure. So a
    calibration that changes nothing has this factor on each part, and not one.
    """
    outcome, count = labelled.outcome, len(labelled.y)
    rows = spread_evenly(count, min(count, _MOST_MATCHED))
    logits = left_out.parts.sum(axis=0)[rows]
    rng = np.random.default_rng(key_of(labelled.seed, "cavity"))
    normals = paired(rng.standard_normal((len(rows), _DRAWS // 2, len(outcome.contrasts))), _DRAWS)
    noise = np.sqrt(left_out.cavity[rows, None, None]) * normals @ outcome.contrasts
    predictive = outcome.proba((logits * left_out.moderation[rows, None])[:, None] + noise).mean(1)

    def slope(factor: float) -> float:
        """Differentiate the cross entropy from the predictive, which is convex in the factor."""
        return np.vdot(outcome.proba(factor * logits) - predictive, logits)

    low, high = _NEUTRAL_RANGE
    return optimize.brentq(slope, low, high) if slope(low) < 0 < slope(high) else 1.0


def left_out_log_likelihood(
    design: Design,
    scales: np.ndarray,
    hint_weights: np.ndarray,
    factors_at: Callable[[np.ndarray], np.ndarray] | None = None,
    balance: Balance | None = None,
) -> np.ndarray:
    """Give each label's log probability given the other labels and each draw: (draws, rows).

    The weights are integrated out. What varies is all else that the label has had a say in, and
    ArviZ takes it out of those few by importance sampling. They are the terms' `scales` and the
    `hint_weights`, in whose principal directions the logits are taken as linear; the row's
    intercept; any factors of a calibration, which `factors_at` draws given the logits' parts; and
    the offsets of its `balance`.
    """
    labelled, count = design.labelled, len(design.terms)

    def left_out_at(point: np.ndarray) -> LeftOut:
        start = Start((point[:count] / design.units) ** 2, point[count:], 0 * point[count:])
        return leave_out(design, propagate(design, start), scales)

    centre, steps, amounts = _directions(scales * design.units, hint_weights)
    with one_thread():
        typical = left_out_at(centre)
        changes = [left_out_at(point).parts - typical.parts for point in centre + steps]
    amounts = np.insert(amounts.clip(-_FURTHEST, _FURTHEST), 0, 1, axis=1)
    if factors_at:
        factors = factors_at(typical.parts)
    else:
        factors = np.full((1, len(typical.parts)), neutral_factor(typical, labelled))
    mixes, parts = amounts[:, :, None] * factors[:, None], np.array([typical.parts, *changes])
    outcome, targets = labelled.outcome, labelled.targets
    rng = np.random.default_rng(key_of(labelled.seed, "intercept"))
    normals = rng.standard_normal((len(mixes), 1, len(outcome.contrasts)))
    intercept_sd = (np.sqrt(typical.intercept_variance) / typical.moderation)[:, None]
    result = []
    for rows in chunks_in_memory(len(targets), len(mixes) * labelled.classes):
        logits, sd = np.tensordot(mixes, parts[:, :, rows], 2), intercept_sd[rows]
        if balance is not None:
            logits = logits + balance.draws(labelled.domains[rows], len(mixes)).swapaxes(0, 1)
        # The intercept's posterior is its cavity distribution, moved by the label's own gradient.
        gradient = (targets[rows] - outcome.proba(logits)) @ outcome.contrasts.T
        logits += (sd * normals + sd**2 * gradient) @ outcome.contrasts
        result.append(outcome.log_proba(logits, targets[rows]))
    return np.hstack(result)


def _intercept_variance(
    terms: Sequence[Term], variances: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """Give the posterior variance of each row's summed intercepts."""
    parts = zip(terms, variances, strict=True)
    design = np.hstack([term.design() * np.sqrt(variance) for term, variance in parts])
    precision = np.eye(design.shape[1]) + design.T * information @ design
    return np.einsum("ij,ji->i", design, np.linalg.solve(precision, design.T))


def _left_out_guesses(
    hints: np.ndarray,
    weights: np.ndarray,
    sd: np.ndarray,
    dual: np.ndarray,
    information: np.ndarray,
) -> np.ndarray:
    """Sum the guesses' hints on each row, with its own label's pull taken out of their weights.

    Descriptions need no such step, since their weights' priors are narrow.
    """
    scaled = hints * sd[:, None, None]
    precision = np.eye(len(sd)) + np.tensordot(scaled * information[:, None], scaled, ((1, 2),) * 2)
    pulls = sd[:, None] * np.linalg.solve(precision, np.einsum("hnc,nc->hn", scaled, dual))
    return np.einsum("hn,hnc->nc", weights[:, None] - pulls, hints)


def left_out_mean(
    term: Term, dual: np.ndarray, residuals: np.ndarray, bound: np.ndarray
) -> np.ndarray:
    """Give a term's mean on each labelled row, at scale one, as the other rows predict it.

    `residuals` vary as the duals would with other labels. So a regression on a row's own residuals
    tells how much of the term follows its own label. The cavities' variances would tell that too,
    but with few labels their small error leaves much of the label in.

    The regression's slope is a covariance, whose size the prior's variances `bound`. Without that,
    it would be noise over nothing for a row whose label is so sure that its residuals vanish.
    """
    together = np.einsum("ij,ij->i", (term.quick_gram @ residuals), residuals)
    alone = np.einsum("ij,ij->i", residuals, residuals)
    return (term.quick_gram @ dual) - (together / alone.clip(1e-300)).clip(-bound, bound)[
        :, None
    ] * dual


def _directions(
    scales: np.ndarray, hint_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write the draws as `centre + amounts @ steps`, where the steps are principal components.

    All are first brought to one total scale, since moderation and calibration undo its changes.
    """
    lengths = np.linalg.norm(scales, axis=1, keepdims=True)
    points = np.hstack([scales, hint_weights]) * lengths.mean() / lengths
    centre = points.mean(axis=0)
    amounts, sizes, axes = np.linalg.svd((points - centre) / np.sqrt(len(points)), False)
    kept = (sizes > _STILL * lengths.mean()) & (np.arange(len(sizes)) < _MOST_DIRECTIONS)
    return centre, (sizes[:, None] * axes)[kept], amounts[:, kept] * np.sqrt(len(points))
