"""A logistic regression of the true class on columns, where most of the labels are unknown.

The regression depends on the labels only through the sums X'y. Those are drawn from the corrected
classifier, and for each draw of them the coefficients are drawn from the Laplace approximation to
their posterior. So the intervals allow both for the unknown labels, and for the rows' being a
sample.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from stanal.data.outcomes import OneClass
from stanal.models.correction import (
    LEAST_INTERACTION,
    Audited,
    Block,
    Design,
    Totals,
    indicators,
)
from stanal.models.shares import Bounded

PRIOR_SD = 5.0  # of a standardised coefficient. It only keeps a separated one finite.
_INTERCEPT_SD = 10.0
# Two groups have an error each, and a term that compares them must have as much as both.
_CONTRAST = np.sqrt(2)
_UNEVEN = 1.5  # the ratio of two audit rows' weights, above which the design allows for it
_MOSTLY_PRIOR = 0.05  # of the prior's variance. With more left, the rows hardly bound a term.
_STEPS, _CLOSE = 100, 1e-4  # of Newton's method, and the Newton decrement at which it stops


class Regression(NamedTuple):
    """Draws of the coefficients, and what they were made from."""

    coefficients: Bounded  # (draws, terms)
    unbounded: np.ndarray  # a mask of the terms whose size is set by the prior alone
    totals: Totals


def one_against_the_rest(rows: Audited, k: int) -> Audited:
    """Give the rows with two classes, of which the second is the class `k`."""
    y = np.where(rows.known, rows.outcome.targets(rows.y)[:, k], -1)
    proba, doubts = (np.column_stack([1 - p[:, k], p[:, k]]) for p in (rows.proba, rows.doubts))
    return rows._replace(outcome=OneClass(2), proba=proba, y=y, doubts=doubts)


def standardising(X: np.ndarray) -> np.ndarray:
    """Give the matrix by which the columns of X become orthogonal, and get like scales.

    Each loses what the earlier ones explain, so that no prior depends on where a number has its
    zero. It then gets the spread that Gelman (2008) would give it: a column of two values that of
    zeros and ones, and any other a standard deviation of one half.
    """
    is_binary = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)
    gaps = np.ptp(X, axis=0)
    spreads = np.where(is_binary, X.std(axis=0) / np.where(gaps, gaps, 1), 0.5)
    lengths = np.where(gaps, spreads, 1) * np.sqrt(len(X))
    root = np.linalg.qr(X, mode="r")
    return linalg.solve_triangular(root, np.diag(lengths * np.sign(np.diag(root))))


def regression_design(rows: Audited, Z: np.ndarray) -> Design:
    """Correct the classifier by each standardised term, and by the audit's strata.

    Where some audit rows stand for more rows than others do, each term is also crossed with that
    weight. The estimate is then consistent even if the correction has the wrong form (Bang and
    Robins, 2005).
    """
    terms, weights = Z[:, _varies(Z)], rows.weights
    terms, blocks = _CONTRAST * (terms - terms.mean(axis=0)), []
    if terms.size:
        blocks.append(Block("terms", sparse.csr_array(terms)))
    if np.ptp(rows.strata):
        blocks.append(Block("strata", indicators(rows.strata)))
    if terms.size and (drawn := weights[rows.drawn]).size and drawn.max() > _UNEVEN * drawn.min():
        crossed = terms * ((weights - weights.mean()) / np.ptp(weights))[:, None] * _CONTRAST
        blocks.append(Block("interaction", sparse.csr_array(crossed), LEAST_INTERACTION))
    return Design(blocks, rows.strata, terms)


def regress(rows: Audited, X: np.ndarray, seed: int) -> Regression:
    """Draw the coefficients of the second of two classes on the columns of X, of full rank."""
    transform = standardising(X)
    Z, rng = X @ transform, np.random.default_rng([seed, 2])
    totals = Totals.of(rows, regression_design(rows, Z), sparse.csr_array(Z), seed)
    precision = np.where(_varies(Z), PRIOR_SD, _INTERCEPT_SD) ** -2.0
    distinct, counts = np.unique(X, axis=0, return_counts=True)
    problem, sums = _Problem(distinct @ transform, counts, precision), totals.values
    centre, root = problem.mode(sums[:, :, 1].mean(axis=0), np.zeros(len(precision)))
    covariance = linalg.cho_solve((root, False), np.eye(len(centre)))
    draws, varies = np.empty((len(sums), len(centre))), np.ptp(sums, axis=0).any()
    for draw, total in zip(draws, sums[:, :, 1], strict=True):
        mode, root = problem.mode(total, centre) if varies else (centre, root)
        draw[:] = transform @ (mode + linalg.solve_triangular(root, rng.normal(size=len(mode))))

    least = most = draws
    if totals.correction and len(blank := np.flatnonzero(rows.drawn & ~rows.known)):
        # To first order, what each of those rows would add with the class, for all it stands for.
        influence = rows.weights[blank, None] * Z[blank] @ covariance @ transform.T
        without = draws - totals.correction.proba(blank)[:, :, 1].T @ influence
        least, most = without + influence.clip(max=0).sum(0), without + influence.clip(0).sum(0)
    after, before = (
        np.diag(transform @ c @ transform.T) for c in (covariance, np.diag(1 / precision))
    )
    unbounded = after > _MOSTLY_PRIOR * before
    return Regression(Bounded(draws, least, most), unbounded, totals)


def _varies(Z: np.ndarray) -> np.ndarray:
    return np.ptp(Z, axis=0) > 1e-6


class _Problem(NamedTuple):
    """A logistic regression with independent normal priors."""

    rows: np.ndarray  # the distinct ones of the design
    counts: np.ndarray  # how often each stands in it
    precision: np.ndarray  # of the priors

    def mode(self, sums: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the mode given X'y by Newton's method, and the Hessian's upper Cholesky factor.

        A step is shortened so that it moves no row's log odds by more than two.
        """
        rows, counts, precision, beta = *self, start
        for _ in range(_STEPS):
            proba = special.expit(rows @ beta)
            gradient = sums - (counts * proba) @ rows - precision * beta
            weighted = rows * np.sqrt(counts * proba * (1 - proba))[:, None]
            root = linalg.cholesky(weighted.T @ weighted + np.diag(precision))
            step = linalg.cho_solve((root, False), gradient)
            beta = beta + step / max(abs(rows @ step).max() / 2, 1)
            if gradient @ step < _CLOSE:
                break
        return beta, root
