"""A normal approximation to logistic.stan's posterior, for problems too large for NUTS.

This is expectation propagation in the form of Opper and Winther (2000). A label is judged against
its row's logits as the other rows predict them, which are normal with a `cavity` variance. Every
step is a product with the covariance, so time grows with the non-zeros and the classes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from scipy.sparse.linalg import LinearOperator, cg

from stanal.models.items import Training
from stanal.models.logistic.label_effects import LabelEffects, label_effects
from stanal.models.logistic.priors import Priors
from stanal.models.logistic.terms import Term

_ROUNDS = 5  # of the variances and the terms' shares; the means converge within each
_PROBES = 4000  # random numbers in the estimate of a trace
_MOST_STEPS = 500
_SECANT_TRIES, _MOST_TRIES = 4, 30  # along one line; after the first few, the search bisects
Covariance = Callable[[np.ndarray], np.ndarray]


class Solution(NamedTuple):
    effects: LabelEffects
    cavity: np.ndarray
    variances: np.ndarray  # of the terms
    hint_weights: np.ndarray
    converged: bool


def propagate(
    terms: Sequence[Term],
    spreads: np.ndarray,
    hints: np.ndarray,
    priors: Priors,
    labelled: Training,
    rng: np.random.Generator,
    held: np.ndarray | None = None,
) -> Solution:
    """The first terms are the weights', whose shares are learned. The others' variances are kept.

    `spreads` are the blocks', and `hints` is shaped (hints, rows, contrasts). `held` are
    variances of all the terms, to be kept as they are.
    """
    targets, shape = np.eye(labelled.classes, dtype=bool)[labelled.y], (len(spreads), -1)
    (rows, classes), units = targets.shape, np.repeat(spreads**2, len(priors.shares))
    weights, variances = slice(len(units)), priors.typical_variances()
    variances[weights] /= units
    variances = variances if held is None else held
    probes = rng.choice([-1.0, 1.0], (rows, min(max(_PROBES // rows, 4), 100)))
    cavity = variances[weights] @ [term.diagonal(labelled.items) for term in terms[weights]] / 2
    dual, solved = np.zeros((rows, classes - 1)), None

    def hint_weights(dual: np.ndarray) -> np.ndarray:
        """How far they have moved from their prior mean."""
        return priors.hint_deviation**2 * np.tensordot(hints, dual, 2)

    def means(tolerance: float) -> tuple[LabelEffects, bool]:
        def covariance(dual: np.ndarray) -> np.ndarray:
            return summed(terms, variances)(dual) + np.tensordot(hint_weights(dual), hints, 1)

        expected = np.tensordot(priors.hint_mean, hints, 1)
        return _find_means(expected, covariance, targets, cavity, dual, tolerance)

    for _ in range(_ROUNDS):
        effects, _ = means(3e-2)
        dual, root = effects.dual, np.sqrt(effects.precision)[:, None]
        solved, _ = solve(summed(terms, variances), root, probes, solved)
        # How many directions of each term the labels have fixed, and what they put there.
        fixed = variances * [np.vdot(root * probes, t.gram_times(root * solved)) for t in terms]
        fixed = (fixed / probes.shape[1]).clip(0)[weights]
        cavity = _rescaled(cavity, effects.precision, fixed.sum())
        if held is None:
            squares = (variances**2 * [np.vdot(dual, t.gram_times(dual)) for t in terms])[weights]
            tables = (variances[weights] * units, (classes - 1) * fixed, squares * units)
            shared_out = _reshared(priors, *(table.reshape(shape) for table in tables))
            variances[weights] = shared_out.ravel() / units
    effects, converged = means(3e-3)
    moved = hint_weights(effects.dual)
    return Solution(effects, cavity, variances, priors.hint_mean + moved, converged)


def summed(terms: Sequence[Term], variances: np.ndarray) -> Covariance:
    def times(values: np.ndarray) -> np.ndarray:
        products = (v * term.gram_times(values) for v, term in zip(variances, terms, strict=True))
        return sum(products, start=next(products))

    return times


def solve(
    covariance: Covariance, root: np.ndarray, right: np.ndarray, start: np.ndarray | None = None
) -> tuple[np.ndarray, bool]:
    """Solve `(I + root * covariance * root) @ x = right`, and say whether that converged."""

    def times(flat: np.ndarray) -> np.ndarray:
        return flat + (root * covariance(root * flat.reshape(right.shape))).ravel()

    found, failed = cg(
        LinearOperator((right.size, right.size), times, dtype=float),
        right.ravel(),
        None if start is None else start.ravel(),
        rtol=0,
        atol=0.03 * np.sqrt(right.size),  # no eigenvalue is under one, and x is of size one
        maxiter=_MOST_STEPS,
    )
    return found.reshape(right.shape), not failed


def _find_means(
    expected: np.ndarray,
    covariance: Covariance,
    targets: np.ndarray,
    cavity: np.ndarray,
    dual: np.ndarray,
    tolerance: float,
) -> tuple[LabelEffects, bool]:
    """For given cavity variances the problem is convex: conjugate gradients, after Polak."""
    mean = covariance(dual)
    effects = label_effects(expected + mean, targets, cavity)
    direction = effect = previous = np.zeros_like(dual)
    size, step = 1.0, 0.1
    for _ in range(_MOST_STEPS):
        gap = effects.dual - dual
        image = covariance(gap)
        turn, size = max(np.vdot(image, gap - previous) / size, 0), np.vdot(image, gap)
        if size <= tolerance**2 * max(np.vdot(dual, mean), 1):
            return effects._replace(dual=dual), True
        direction, effect, previous = gap + turn * direction, image + turn * effect, gap
        if np.vdot(effect, gap) <= 0:
            direction, effect = gap, image
        descent, low, high = np.vdot(effect, gap), 0.0, np.inf
        for tries in range(_MOST_TRIES + 1):  # until the slope along the line has mostly gone
            effects = label_effects(expected + mean + step * effect, targets, cavity)
            slope = np.vdot(effect, effects.dual - dual - step * direction) / descent
            if abs(slope) < 0.1 or tries == _MOST_TRIES:
                break
            low, high = (step, high) if slope > 0 else (low, step)
            secant = step / max(1 - slope, 0.1)
            if tries < _SECANT_TRIES and low < secant < high:
                step = secant
            else:
                step = min((low + high) / 2, 4 * step)
        dual, mean = dual + step * direction, mean + step * effect
    return effects._replace(dual=dual), False


def _rescaled(cavity: np.ndarray, precision: np.ndarray, fixed: float) -> np.ndarray:
    """One factor on all the rows' variances, so that they account for the directions fixed."""

    def excess(log_factor: float) -> float:
        load = np.exp(log_factor) * cavity * precision
        return float((load / (1 + load)).sum() - fixed)

    if excess(-12) * excess(3) >= 0:
        return cavity
    return cavity * np.exp(optimize.brentq(excess, -12, 3))


def _reshared(
    priors: Priors, variances: np.ndarray, fixed: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """All are shaped (blocks, levels). A term has its block's share of its level's share."""
    total, blocks = variances.sum(), variances.sum(axis=1) / variances.sum()
    levels = _shared_out(total, fixed.sum(axis=0), (1 / blocks) @ squares, priors.shares)
    blocks = _shared_out(total, fixed.sum(axis=1), squares @ (1 / levels), priors.blocks)
    return total * np.outer(blocks, levels)


def _shared_out(
    total: float, fixed: np.ndarray, squares: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """MacKay's (1992) update of some variances, as shares of a total that is held."""

    def loss(logits: np.ndarray) -> float:
        logs = special.log_softmax(np.append(0, logits))
        return float((fixed / 2 - prior) @ logs + squares @ np.exp(-logs) / (2 * total))

    if len(prior) == 1:
        return np.ones(1)
    best = optimize.minimize(loss, np.zeros(len(prior) - 1), bounds=[(-9, 9)] * (len(prior) - 1))
    return special.softmax(np.append(0, best.x))
