"""Expectation propagation (EP) for logistic.stan's model, after Opper and Winther (2000).

With `K` the prior covariance of the labelled rows' logits, their mean is `K @ dual`, and their
covariance is `K - K (K + diag(1 / precision))^-1 K`. Each label sets its own `dual` and `precision`
against its cavity distribution: its row's logits as the other rows predict them. Every step is a
product with `K`, so time grows with the non-zeros and the classes.

A site is the normal factor that stands in for a label.
Under the softmax, a label's probability is the logistic function of its class's lead over a soft
maximum of the rivals. That lead is taken as normal, with the moments that it would have among
equal rivals. With two classes this is exact, and so it is for each class of a set.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from scipy.sparse.linalg import LinearOperator, cg

from stanal.cores import side_by_side
from stanal.data.items import ClassSet, Outcome
from stanal.models.logistic.terms import Design, Priors, Term

_ROUNDS = 5  # of the cavity variances and the terms' variances; the means converge within each
_PROBES = 4000  # random numbers in the estimate of a trace
_RESIDUALS = 100  # independent draws about the mean; each draw of each contrast is a mix of them
_MOST_STEPS = 500
_SECANT_TRIES, _MOST_TRIES = 4, 30  # along one line; after the first few, the search bisects

Covariance = Callable[[np.ndarray], np.ndarray]

# The logistic function as a mixture of normal distribution functions (Monahan and Stefanski, 1992).
_MIXTURE = np.array([[0.2522016], [0.5852251], [0.1625734]])
_SLOPES = np.array([[0.9079308], [0.5777873], [0.3640377]])


class Sites(NamedTuple):
    """The labels' sites, as the posterior's mean and covariance need them."""

    dual: np.ndarray  # (rows, contrasts); the mean logits are the covariance times these
    precision: np.ndarray  # (rows,), averaged over the contrasts


class Start(NamedTuple):
    """The hyperparameters from which EP starts."""

    variances: np.ndarray  # of the terms
    hint_mean: np.ndarray  # of the prior of the hints' weights
    hint_sd: np.ndarray


class Solution(NamedTuple):
    """The fixed point of EP."""

    sites: Sites
    cavity: np.ndarray  # the weights' variance in each row's contrasts, without its own label
    variances: np.ndarray  # of the terms
    hint_weights: np.ndarray
    hint_sd: np.ndarray  # of their prior
    base: float  # the prior mean of every contrast
    residual_duals: np.ndarray  # (rows, _RESIDUALS); as `dual`, for draws about the mean
    converged: bool


def propagate(design: Design, start: Start, priors: Priors | None = None) -> Solution:
    """Run EP. Given `priors`, it also estimates the terms' variances, and else it holds them."""
    labelled, terms, hints = design.labelled, design.terms, design.hint_contrasts
    outcome, targets, variances = labelled.outcome, labelled.targets, start.variances
    rows, weights = len(targets), slice(len(design.weights))
    rng = np.random.default_rng(labelled.seed)  # the same from any start, so its noise cancels
    base = outcome.base_logit * float(np.sqrt(variances[weights] @ design.units[weights] ** 2))
    probes = rng.choice([-1.0, 1.0], (rows, min(max(_PROBES // rows, 4), 100)))
    cavity = variances[weights] @ [term.diagonal(labelled.items) for term in design.weights] / 2
    dual, solved = np.zeros((rows, len(outcome.contrasts))), None

    def hint_shift(dual: np.ndarray) -> np.ndarray:
        """Give how far the hints' weights have moved from their prior mean."""
        return start.hint_sd**2 * np.tensordot(hints, dual, 2)

    def find_means(tolerance: float) -> tuple[Sites, bool]:
        of_terms = summed(terms, variances)

        def covariance(dual: np.ndarray) -> np.ndarray:
            return of_terms(dual) + np.tensordot(hint_shift(dual), hints, 1)

        def sites_at(mean: np.ndarray) -> Sites:
            return matched_sites(outcome, mean, targets, cavity)

        expected = base + np.tensordot(start.hint_mean, hints, 1)
        return _find_means(expected, covariance, sites_at, dual, tolerance)

    for _ in range(_ROUNDS):
        sites, _ = find_means(3e-2)
        dual, root = sites.dual, np.sqrt(sites.precision)[:, None]
        solved, _ = _solve(summed(terms, variances), root, probes, solved)
        # Each term's effective number of parameters, by Hutchinson's estimate of a trace.
        traces = variances * [np.vdot(root * probes, t.quick_gram @ (root * solved)) for t in terms]
        effective = (traces / probes.shape[1]).clip(0)
        cavity = _rescaled(cavity, sites.precision, effective[weights].sum())
        if priors:
            squares = variances**2 * [np.vdot(dual, t.quick_gram @ dual) for t in terms]
            variances = _reestimated(design, priors, variances, dual.shape[1] * effective, squares)
    sites, converged = find_means(3e-3)
    residuals, also_converged = _residual_duals(design, variances, sites, rng)
    hint_weights = start.hint_mean + hint_shift(sites.dual)
    converged &= also_converged
    return Solution(
        sites, cavity, variances, hint_weights, start.hint_sd, base, residuals, converged
    )


def summed(terms: Sequence[Term], variances: np.ndarray) -> Covariance:
    """Give a function that multiplies by the terms' prior covariance among the labelled rows."""
    grams = [(v, term.quick_gram) for v, term in zip(variances, terms, strict=True)]
    dense = [(v, gram) for v, gram in grams if isinstance(gram, np.ndarray)]
    if len(dense) > 1:
        grams = [(v, gram) for v, gram in grams if not isinstance(gram, np.ndarray)]
        grams.append((1.0, sum(v * gram for v, gram in dense)))

    def times(values: np.ndarray) -> np.ndarray:
        products = (v * (gram @ values) for v, gram in grams)
        return sum(products, start=next(products))

    return times


def _solve(
    covariance: Covariance, root: np.ndarray, right: np.ndarray, start: np.ndarray | None = None
) -> tuple[np.ndarray, bool]:
    """Solve `(I + root * covariance * root) @ x = right`, and say whether that converged."""

    def times(flat: np.ndarray) -> np.ndarray:
        return flat + (root * covariance(root * flat.reshape(right.shape))).ravel()

    solution, failed = cg(
        LinearOperator((right.size, right.size), times, dtype=float),
        right.ravel(),
        None if start is None else start.ravel(),
        rtol=0,
        atol=0.03 * np.sqrt(right.size),  # no eigenvalue is under one, and x is of size one
        maxiter=_MOST_STEPS,
    )
    return solution.reshape(right.shape), not failed


def _find_means(
    expected: np.ndarray,
    covariance: Covariance,
    sites_at: Callable[[np.ndarray], Sites],
    dual: np.ndarray,
    tolerance: float,
) -> tuple[Sites, bool]:
    """Find the duals by Polak and Ribiere's conjugate gradients, and say whether they converged.

    For given cavity variances the problem is convex.
    """
    mean = covariance(dual)
    sites = sites_at(expected + mean)
    direction = effect = previous = np.zeros_like(dual)
    size, step = 1.0, 0.1
    for _ in range(_MOST_STEPS):
        gap = sites.dual - dual
        image = covariance(gap)
        turn, size = max(np.vdot(image, gap - previous) / size, 0), np.vdot(image, gap)
        if size <= tolerance**2 * max(np.vdot(dual, mean), 1):
            return sites._replace(dual=dual), True
        direction, effect, previous = gap + turn * direction, image + turn * effect, gap
        if np.vdot(effect, gap) <= 0:
            direction, effect = gap, image
        descent, low, high = np.vdot(effect, gap), 0.0, np.inf
        for tries in range(_MOST_TRIES + 1):  # until the slope along the line has mostly gone
            sites = sites_at(expected + mean + step * effect)
            slope = np.vdot(effect, sites.dual - dual - step * direction) / descent
            if abs(slope) < 0.1 or tries == _MOST_TRIES:
                break
            low, high = (step, high) if slope > 0 else (low, step)
            secant = step / max(1 - slope, 0.1)
            if tries < _SECANT_TRIES and low < secant < high:
                step = secant
            else:
                step = min((low + high) / 2, 4 * step)
        dual, mean = dual + step * direction, mean + step * effect
    return sites._replace(dual=dual), False


def _rescaled(cavity: np.ndarray, precision: np.ndarray, effective: float) -> np.ndarray:
    """Scale all cavity variances alike, until they imply this effective number of parameters."""

    def excess(log_factor: float) -> float:
        load = np.exp(log_factor) * cavity * precision
        return float((load / (1 + load)).sum() - effective)

    if excess(-12) * excess(3) >= 0:
        return cavity
    return cavity * np.exp(optimize.brentq(excess, -12, 3))


def _residual_duals(
    design: Design, variances: np.ndarray, sites: Sites, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Give what the labels would have learned of some prior draws, and whether that converged.

    By Matheron's rule, a prior draw less that is a draw about the posterior's mean.
    """
    terms, root = design.terms, np.sqrt(sites.precision)[:, None]
    draws = side_by_side(lambda term: term.prior_draws(design.labelled.items, _RESIDUALS), terms)
    prior = sum(scale * each for scale, each in zip(np.sqrt(variances), draws, strict=True))
    noisy = root * prior + rng.normal(size=(len(root), _RESIDUALS))
    solved, converged = _solve(summed(terms, variances), root, noisy)
    return root * solved, converged


def _reestimated(
    design: Design,
    priors: Priors,
    variances: np.ndarray,
    effective: np.ndarray,
    squares: np.ndarray,
) -> np.ndarray:
    """Update the terms' variances by MacKay's (1992) evidence approximation, under their priors.

    `effective` is each term's effective number of parameters, and `squares` the sum of their
    squared means. The total scale, and so the first intercept's, is held.
    """
    count, updated = len(design.weights), variances.copy()
    units, shape = design.units[:count] ** 2, (len(design.lengths), len(design.intercepts))
    in_logit, numbers, sums = (
        (values[:count] * unit).reshape(shape)
        for values, unit in ((variances, units), (effective, 1), (squares, units))
    )
    # A term's variance is the total times its block's fraction times its level's.
    total, blocks = in_logit.sum(), in_logit.sum(axis=1) / in_logit.sum()
    levels = _fractions(total, numbers.sum(axis=0), (1 / blocks) @ sums, priors.term_counts(design))
    blocks = _fractions(
        total, numbers.sum(axis=1), sums @ (1 / levels), priors.block_counts(design)
    )
    updated[:count] = (total * np.outer(blocks, levels)).ravel() / units
    median, log_sd = priors.median(design) * priors.domain_ratio_median, priors.domain_ratio_log_sd
    for term in range(count + 1, len(variances)):
        updated[term] = _intercept_variance(median, log_sd, effective[term], squares[term])
    return updated


def _intercept_variance(median: float, log_sd: float, effective: float, squares: float) -> float:
    """Find the likeliest variance of some intercepts, whose scale has this lognormal prior."""

    def variance(z: float) -> float:
        return float(median**2 * np.exp(2 * log_sd * z))

    def loss(z: float) -> float:
        return float(z**2 + effective * np.log(variance(z)) + squares / variance(z))

    return variance(optimize.minimize_scalar(loss, bounds=(-6, 6)).x)


def _fractions(
    total: float, effective: np.ndarray, squares: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Find the likeliest split of a fixed total variance, under Dirichlet counts `prior`."""

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logs = np.append(0, logits)
        logs -= np.logaddexp.reduce(logs)
        excess = squares * np.exp(-logs) / (2 * total)
        slopes = effective / 2 - prior - excess  # in the logs
        return (effective / 2 - prior) @ logs + excess.sum(), (
            slopes - np.exp(logs) * slopes.sum()
        )[1:]

    if len(prior) == 1:
        return np.ones(1)
    free = len(prior) - 1
    best = optimize.minimize(loss, np.zeros(free), jac=True, bounds=[(-9, 9)] * free)
    return special.softmax(np.append(0, best.x))


def matched_sites(
    outcome: Outcome, mean: np.ndarray, targets: np.ndarray, cavity: np.ndarray
) -> Sites:
    """Give the sites that match the moments of each label times its cavity distribution.

    `mean` is the posterior's, and `cavity` a contrast's variance without the row's own label.
    """
    if isinstance(outcome, ClassSet):
        signs, variance = np.where(targets, 1.0, -1.0), np.repeat(cavity, outcome.classes)
        slope, precision = _site_on_the_lead((signs * mean).ravel(), variance)
        return Sites(signs * slope.reshape(mean.shape), precision.reshape(mean.shape).mean(1))
    to_logits, rivals = outcome.contrasts, targets.shape[1] - 1
    # The mean (Blom, 1958) and, closely, the variance of the largest of so many standard normals.
    largest = special.ndtri((rivals - 0.375) / (rivals + 0.25))
    variance = cavity / 2 * (1 + 1 / (1 + 0.88 * np.log(rivals)))
    softness = np.sqrt(1 + cavity / 2 * (largest / np.log(max(rivals, 2))) ** 2)

    logits = mean @ to_logits
    others = np.where(targets, -np.inf, logits / softness[:, None])
    top = others.max(axis=1)
    rivalry = np.exp(others - top[:, None])
    total = rivalry.sum(axis=1)
    rivalry /= total[:, None]
    lead = logits[targets] - softness * (top + np.log(total))

    slope, precision = _site_on_the_lead(lead, variance)
    focus = np.einsum("ik,ik->i", rivalry, rivalry)
    trace = precision * (1 + focus) + slope * (1 - focus) / softness
    return Sites(slope[:, None] * (targets - rivalry) @ to_logits.T, trace / (2 * rivals))


def _site_on_the_lead(lead: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the dual and the precision of a label whose probability is the logistic of its lead."""
    left_out = lead  # Newton's method, for the lead that the label itself raises to `lead`
    for _ in range(50):
        slope, curvature = log_normaliser_slopes(left_out, variance)
        shrinkage = (1 - variance * curvature).clip(1e-3)
        step = (left_out + variance * slope - lead) / shrinkage
        left_out = left_out - step
        if abs(step).max() < 1e-5:
            break
    return slope, curvature.clip(0) / shrinkage


def log_normaliser_slopes(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the slope in `mean` of log E[expit(normal)], and minus its second derivative."""
    rates = _SLOPES / np.sqrt(1 + _SLOPES**2 * variance)
    z = rates * mean
    logs = np.log(_MIXTURE) + special.log_ndtr(z)
    top = logs.max(axis=0)
    heights = _MIXTURE * rates * np.exp(-(z**2) / 2 - top) / np.exp(logs - top).sum(axis=0)
    heights /= np.sqrt(2 * np.pi)
    slope = heights.sum(axis=0)
    return slope, slope**2 + (heights * z * rates).sum(axis=0)
