"""A normal approximation to logistic.stan's posterior, for problems too large for NUTS.

This is expectation propagation in the form of Opper and Winther (2000). A label is judged against
its row's logits as the other rows predict them, which are normal with a `cavity` variance. Every
step is a product with the covariance, so time grows with the non-zeros and the classes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, cg

from stanal.models.items import Training
from stanal.models.logistic.label_effects import LabelEffects, label_effects
from stanal.models.logistic.terms import Term

_ROUNDS = 5  # of the variances and the terms' shares; the means converge within each
_PROBES = 4000  # random numbers in the estimate of a trace
_MOST_STEPS = 500
_SECANT_TRIES, _MOST_TRIES = 4, 30  # along one line; after the first few, the search bisects
Covariance = Callable[[np.ndarray], np.ndarray]
Update = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # as `updated_variances`


class Guess(NamedTuple):
    variances: np.ndarray  # of the terms, to start from
    hint_mean: np.ndarray  # the prior of the hints' weights
    hint_deviation: np.ndarray
    base: float  # the prior mean of every free logit


class Solution(NamedTuple):
    effects: LabelEffects
    cavity: np.ndarray
    variances: np.ndarray  # of the terms
    hint_weights: np.ndarray
    base: float
    converged: bool


def propagate(
    terms: Sequence[Term],
    slopes: int,
    hints: np.ndarray,
    guess: Guess,
    labelled: Training,
    rng: np.random.Generator,
    update: Update | None = None,
) -> Solution:
    """The first `slopes` terms are the weights'. `hints` is shaped (hints, rows, contrasts).

    Without an `update`, the terms' variances are kept as they are.
    """
    outcome, targets, variances = labelled.outcome, labelled.targets, guess.variances
    rows, free, weights = len(targets), len(outcome.contrasts), slice(slopes)
    probes = rng.choice([-1.0, 1.0], (rows, min(max(_PROBES // rows, 4), 100)))
    cavity = variances[weights] @ [term.diagonal(labelled.items) for term in terms[weights]] / 2
    dual, solved = np.zeros((rows, free)), None

    def hint_weights(dual: np.ndarray) -> np.ndarray:
        """How far they have moved from their prior mean."""
        return guess.hint_deviation**2 * np.tensordot(hints, dual, 2)

    def means(tolerance: float) -> tuple[LabelEffects, bool]:
        def covariance(dual: np.ndarray) -> np.ndarray:
            return summed(terms, variances)(dual) + np.tensordot(hint_weights(dual), hints, 1)

        def effects_at(mean: np.ndarray) -> LabelEffects:
            return label_effects(outcome, mean, targets, cavity)

        expected = guess.base + np.tensordot(guess.hint_mean, hints, 1)
        return _find_means(expected, covariance, effects_at, dual, tolerance)

    for _ in range(_ROUNDS):
        effects, _ = means(3e-2)
        dual, root = effects.dual, np.sqrt(effects.precision)[:, None]
        solved, _ = solve(summed(terms, variances), root, probes, solved)
        # How many directions of each term the labels have fixed, and what they put there.
        fixed = variances * [np.vdot(root * probes, t.gram_times(root * solved)) for t in terms]
        fixed = (fixed / probes.shape[1]).clip(0)
        cavity = _rescaled(cavity, effects.precision, fixed[weights].sum())
        if update:
            squares = variances**2 * [np.vdot(dual, t.gram_times(dual)) for t in terms]
            variances = update(variances, free * fixed, squares)
    effects, converged = means(3e-3)
    moved = hint_weights(effects.dual)
    return Solution(effects, cavity, variances, guess.hint_mean + moved, guess.base, converged)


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
    effects_at: Callable[[np.ndarray], LabelEffects],
    dual: np.ndarray,
    tolerance: float,
) -> tuple[LabelEffects, bool]:
    """For given cavity variances the problem is convex: conjugate gradients, after Polak."""
    mean = covariance(dual)
    effects = effects_at(expected + mean)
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
            effects = effects_at(expected + mean + step * effect)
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
