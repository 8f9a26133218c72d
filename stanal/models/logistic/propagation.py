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

from stanal.models.logistic.kernels import Kernel
from stanal.models.logistic.sites import Sites, find_sites

_ROUNDS = 5  # of the variances and the terms' shares; the means converge within each
_PROBES = 4000  # random numbers in the estimate of a trace
_MOST_STEPS = 500
Covariance = Callable[[np.ndarray], np.ndarray]


class Solution(NamedTuple):
    sites: Sites
    cavity: np.ndarray
    variances: np.ndarray  # of the kernels
    converged: bool


def propagate(
    kernels: Sequence[Kernel],
    variances: np.ndarray,
    share_prior: np.ndarray,
    targets: np.ndarray,
    rng: np.random.Generator,
) -> Solution:
    """The first kernels are the weights', whose shares are learned. Other `variances` are kept."""
    terms, (rows, classes) = len(share_prior), targets.shape
    probes = rng.choice([-1.0, 1.0], (rows, min(max(_PROBES // rows, 4), 100)))
    pull, variances = np.zeros((rows, classes - 1)), variances.copy()
    cavity = variances[:terms] @ [kernel.diagonal for kernel in kernels[:terms]] / 2
    solved = None
    for _ in range(_ROUNDS):
        covariance = summed(kernels, variances)
        sites, _ = _find_means(covariance, targets, cavity, pull, 3e-2)
        pull, root = sites.pull, np.sqrt(sites.precision)[:, None]
        solved, _ = solve(covariance, root, probes, solved)
        # How many directions of each term the labels have fixed, and what they put there.
        fixed = variances * [np.vdot(root * probes, k @ (root * solved)) for k in kernels]
        fixed = (fixed / probes.shape[1]).clip(0)
        squares = variances**2 * [np.vdot(pull, kernel @ pull) for kernel in kernels]
        cavity = _rescaled(cavity, sites.precision, fixed[:terms].sum())
        variances[:terms] = _shared_out(
            variances[:terms].sum(), (classes - 1) * fixed[:terms], squares[:terms], share_prior
        )
    sites, converged = _find_means(summed(kernels, variances), targets, cavity, pull, 3e-3)
    return Solution(sites, cavity, variances, converged)


def summed(kernels: Sequence[Kernel], variances: np.ndarray) -> Covariance:
    def times(values: np.ndarray) -> np.ndarray:
        products = (v * (k @ values) for v, k in zip(variances, kernels, strict=True))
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
    covariance: Covariance,
    targets: np.ndarray,
    cavity: np.ndarray,
    pull: np.ndarray,
    tolerance: float,
) -> tuple[Sites, bool]:
    """For given cavity variances the problem is convex: conjugate gradients, after Polak."""
    mean = covariance(pull)
    sites = find_sites(mean, targets, cavity)
    direction = effect = previous = np.zeros_like(pull)
    size, step = 1.0, 0.1
    for _ in range(_MOST_STEPS):
        gap = sites.pull - pull
        image = covariance(gap)
        turn, size = max(np.vdot(image, gap - previous) / size, 0), np.vdot(image, gap)
        if size <= tolerance**2 * max(np.vdot(pull, mean), 1):
            return sites._replace(pull=pull), True
        direction, effect, previous = gap + turn * direction, image + turn * effect, gap
        if np.vdot(effect, gap) <= 0:
            direction, effect = gap, image
        descent, low, high = np.vdot(effect, gap), 0.0, np.inf
        for attempt in range(30, -1, -1):  # until the slope along the line has mostly gone
            sites = find_sites(mean + step * effect, targets, cavity)
            slope = np.vdot(effect, sites.pull - pull - step * direction) / descent
            if abs(slope) < 0.1 or not attempt:
                break
            low, high = (step, high) if slope > 0 else (low, step)
            secant = step / max(1 - slope, 0.1)
            step = (
                secant if low < secant < high and attempt > 26 else min((low + high) / 2, 4 * step)
            )
        pull, mean = pull + step * direction, mean + step * effect
    return sites._replace(pull=pull), False


def _rescaled(cavity: np.ndarray, precision: np.ndarray, fixed: float) -> np.ndarray:
    """One factor on all the rows' variances, so that they account for the directions fixed."""

    def excess(log_factor: float) -> float:
        load = np.exp(log_factor) * cavity * precision
        return float((load / (1 + load)).sum() - fixed)

    if excess(-12) * excess(3) >= 0:
        return cavity
    return cavity * np.exp(optimize.brentq(excess, -12, 3))


def _shared_out(
    total: float, fixed: np.ndarray, squares: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """MacKay's (1992) update of the terms' variances, with their total held."""

    def loss(logits: np.ndarray) -> float:
        logs = special.log_softmax(np.append(0, logits))
        return float((fixed / 2 - prior) @ logs + squares @ np.exp(-logs) / (2 * total))

    if len(prior) == 1:
        return np.array([total])
    best = optimize.minimize(loss, np.zeros(len(prior) - 1), bounds=[(-9, 9)] * (len(prior) - 1))
    return total * special.softmax(np.append(0, best.x))
