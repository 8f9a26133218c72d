"""One class's words as naive_bayes.stan takes them, and a guess at their posterior.

For NUTS, the guess only centres and scales the coordinates. It follows the Chinese restaurant
view of the Dirichlet-multinomial: of a word's count in a domain, some "tables" were drawn afresh
from psi, and given those psi is conjugate.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import digamma, polygamma

_EXCESS_RANGE = (-8.0, 20.0)


class Components(NamedTuple):
    """The repeated words, and then, if there are any others, one component for them all."""

    repeated: np.ndarray  # the repeated words' columns
    prior: np.ndarray
    singles: np.ndarray
    cell_component: np.ndarray
    cell_count: np.ndarray
    others: np.ndarray  # for each other word, its Dirichlet count within the merged component
    tokens: np.ndarray  # in each domain


class ComponentGuess(NamedTuple):
    excess_centre: float
    excess_unit: float
    gamma_centre: np.ndarray
    gamma_unit: np.ndarray
    gamma_slope: np.ndarray
    gamma_total: float


def merge_singles(counts: sparse.csr_array, prior: np.ndarray) -> Components:
    """`counts` is shaped (domains, features)."""
    many = counts.data > 1
    repeated, cell_component = np.unique(counts.indices[many], return_inverse=True)
    singles = np.bincount(counts.indices[~many], counts.data[~many], minlength=len(prior))

    def merged(values: np.ndarray) -> np.ndarray:
        rest = np.delete(values, repeated)
        return np.append(values[repeated], [rest.sum()] if len(rest) else [])

    others = np.delete(prior + singles, repeated)
    return Components(
        repeated,
        merged(prior),
        merged(singles),
        cell_component,
        counts.data[many],
        others,
        counts.sum(axis=1),
    )


def guess(words: Components, minimum: float, shape: float) -> ComponentGuess:
    """Find where the slope of the marginal density of log(kappa - minimum) is about zero."""

    def slope(excess: float) -> float:
        kappa = minimum + np.exp(excess)
        tables = _posterior_counts(words, kappa).sum() - words.prior.sum()
        expected = _tables(np.array(kappa), words.tokens).sum()
        return (tables - expected - shape - 1) * np.exp(excess) / kappa + 1

    low, high = _EXCESS_RANGE
    if slope(low) < 0:
        centre = low
    elif slope(high) > 0:
        centre = high
    else:
        centre = optimize.brentq(slope, low, high, xtol=1e-3)
    curvature = (slope(centre - 0.1) - slope(centre + 0.1)) / 0.2
    unit = 1 / np.sqrt(max(curvature, 0.6))
    below, counts, above = (
        _posterior_counts(words, minimum + np.exp(centre + side * unit)) for side in (-1, 0, 1)
    )
    a = _concentration(counts, minimum + np.exp(centre))[words.cell_component]
    firmness = a**2 * (polygamma(1, a) - polygamma(1, a + words.cell_count))
    precision = words.prior + words.singles + _by_component(words, firmness)
    change = (digamma(above) - digamma(below) - np.log(above.sum() / below.sum())) / 2
    return ComponentGuess(
        centre, unit, digamma(counts), 1 / np.sqrt(precision), 4 * change, counts.sum()
    )


def psi_counts(counts: sparse.csr_array, prior: np.ndarray, kappa: float) -> np.ndarray:
    """The Dirichlet counts of psi given kappa, with the tables at their expected number."""
    words = merge_singles(counts, prior)
    result = np.empty(len(prior))
    result[words.repeated] = _posterior_counts(words, kappa)[: len(words.repeated)]
    result[np.delete(np.arange(len(prior)), words.repeated)] = words.others
    return result


def _posterior_counts(words: Components, kappa: float) -> np.ndarray:
    counts = words.prior + words.singles + _by_component(words, np.sqrt(words.cell_count))
    for _ in range(20):
        tables = _tables(_concentration(counts, kappa)[words.cell_component], words.cell_count)
        counts = words.prior + words.singles + _by_component(words, tables)
    return counts


def _concentration(counts: np.ndarray, kappa: float) -> np.ndarray:
    return kappa * np.exp(digamma(counts) - digamma(counts.sum()))


def _tables(concentration: np.ndarray, count: np.ndarray) -> np.ndarray:
    return concentration * (digamma(concentration + count) - digamma(concentration))


def _by_component(words: Components, values: np.ndarray) -> np.ndarray:
    return np.bincount(words.cell_component, values, minlength=len(words.prior))
