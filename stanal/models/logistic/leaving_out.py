"""Predict each label from the others, in the closed form of expectation propagation.

Reweighting the draws would not do: on text, each row has weights of its own that follow its label.
"""

from collections.abc import Sequence

import numpy as np

from stanal.cores import side_by_side
from stanal.models.items import Items
from stanal.models.logistic.calibration import LeftOut
from stanal.models.logistic.propagation import Solution, solve, summed
from stanal.models.logistic.terms import Term, in_pool, prior_variance

_SOLVES = 100  # independent residuals; each draw of each contrast is a mix of them


def residual_duals(
    terms: Sequence[Term], solution: Solution, labelled: Items, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """What the labels would have learned of some draws from the prior, and whether it converged."""
    scales, root = np.sqrt(solution.variances), np.sqrt(solution.effects.precision)[:, None]
    draws = side_by_side(lambda term: term.prior_draws(labelled, _SOLVES), terms)
    prior = sum(scale * each for scale, each in zip(scales, draws, strict=True))
    noisy = root * prior + rng.normal(size=(len(root), _SOLVES))
    solved, converged = solve(summed(terms, solution.variances), root, noisy)
    return root * solved, converged


def leave_out(
    weights: Sequence[Term],
    intercepts: Sequence[Term],
    hints: np.ndarray,
    solution: Solution,
    residuals: np.ndarray,
    labelled: Items,
) -> LeftOut:
    (dual, precision), cavity, variances, hint_weights, base, _ = solution
    each, information = len(weights), precision / (1 + precision * cavity)
    intercept = base + summed(intercepts, variances[each:])(dual)
    intercept -= dual * intercept_variance(intercepts, variances[each:], information)[:, None]
    total = prior_variance([*weights, *intercepts], variances, labelled)
    bounds = (
        np.sqrt(t.diagonal(labelled) * total / v)
        for t, v in zip(weights, variances[:each], strict=True)
    )
    slopes = np.array(
        [left_out_mean(t, dual, residuals, b) for t, b in zip(weights, bounds, strict=True)]
    )
    slopes *= variances[:each, None, None]
    mean, pool = slopes.sum(axis=0) + intercept, slopes[in_pool(weights)].sum(axis=0)
    hinted = np.tensordot(hint_weights, hints, 1)
    return LeftOut(mean + hinted, intercept, pool + hinted, cavity)


def intercept_variance(
    terms: Sequence[Term], variances: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """Of each row's summed intercepts, if each label told this much about them."""
    parts = zip(terms, variances, strict=True)
    design = np.hstack([term.design() * np.sqrt(variance) for term, variance in parts])
    precision = np.eye(design.shape[1]) + design.T * information @ design
    return np.einsum("ij,ji->i", design, np.linalg.solve(precision, design.T))


def left_out_mean(
    term: Term, dual: np.ndarray, residuals: np.ndarray, bound: np.ndarray
) -> np.ndarray:
    """A term's mean on each labelled row, at scale one, as the other rows predict it.

    `residuals` vary as the duals would with other labels. So a regression on a row's own residuals
    tells how much of the term follows its own label. The cavities' variances would tell that too,
    but with few labels their small error leaves much of the label in.

    The regression's slope is a covariance, whose size the prior's variances `bound`. Without that,
    it would be noise over nothing for a row whose label is so sure that its residuals vanish.
    """
    together = np.einsum("ij,ij->i", term.gram_times(residuals), residuals)
    alone = np.einsum("ij,ij->i", residuals, residuals)
    return (
        term.gram_times(dual) - (together / alone.clip(1e-300)).clip(-bound, bound)[:, None] * dual
    )
