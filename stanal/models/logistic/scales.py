"""The approximation's point estimates of the terms' variances, after MacKay (1992)."""

import numpy as np
from scipy import optimize, special

from stanal.models.logistic.priors import Priors


def updated_variances(
    priors: Priors,
    spreads: np.ndarray,
    variances: np.ndarray,
    fixed: np.ndarray,
    squares: np.ndarray,
) -> np.ndarray:
    """`fixed` counts each term's directions that the labels have fixed, and `squares` is what
    they put there. The total scale, and so the first intercept's, is held.
    """
    units = np.repeat(spreads**2, len(priors.shares))
    weights, updated = slice(len(units)), variances.copy()
    tables = (variances[weights] * units, fixed[weights], squares[weights] * units)
    shared_out = _reshared(priors, *(table.reshape(len(spreads), -1) for table in tables))
    updated[weights] = shared_out.ravel() / units
    for term in range(len(units) + 1, len(variances)):
        updated[term] = _intercept_variance(priors, fixed[term], squares[term])
    return updated


def _intercept_variance(priors: Priors, fixed: float, squares: float) -> float:
    median = priors.scale_median * priors.other_intercept_median

    def variance(z: float) -> float:
        return float(median**2 * np.exp(2 * priors.other_intercept_spread * z))

    def loss(z: float) -> float:
        return float(z**2 + fixed * np.log(variance(z)) + squares / variance(z))

    return variance(optimize.minimize_scalar(loss, bounds=(-6, 6)).x)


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
    """Some variances, as shares of a total that is held."""

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logs = np.append(0, logits)
        logs -= np.logaddexp.reduce(logs)
        excess = squares * np.exp(-logs) / (2 * total)
        slopes = fixed / 2 - prior - excess  # in the logs
        return (fixed / 2 - prior) @ logs + excess.sum(), (slopes - np.exp(logs) * slopes.sum())[1:]

    if len(prior) == 1:
        return np.ones(1)
    free = len(prior) - 1
    best = optimize.minimize(loss, np.zeros(free), jac=True, bounds=[(-9, 9)] * free)
    return special.softmax(np.append(0, best.x))
