"""Shares of the true classes in groups of rows, and regressions of those classes on columns."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from stanal.data.items import OneClass
from stanal.evaluation.metrics import LEVEL, exact_interval
from stanal.models.correction import (
    FEWEST_SEEN,
    LEAST_INTERACTION,
    Audited,
    Block,
    Design,
    Totals,
    indicators,
)

_TAIL = (1 - LEVEL) / 2


class Bounded(NamedTuple):
    """Draws of some quantities, under three views of the audit rows that have no answer."""

    likely: np.ndarray  # if they are like the answered ones
    least: np.ndarray  # if they, and the rows that they stand for, are all against the quantity
    most: np.ndarray  # if all are for it

    def summary(self) -> np.ndarray:
        """Give the mean, and the two ends of the interval, along a first axis."""
        mean = self.likely.mean(axis=0)  # that of a rare class can lie beyond a quantile
        low = np.minimum(np.quantile(self.least, _TAIL, axis=0), mean)
        return np.array([mean, low, np.maximum(np.quantile(self.most, 1 - _TAIL, axis=0), mean)])


def group_design(factors: list[tuple[str, np.ndarray]], trends: list[np.ndarray]) -> Design:
    """Give a block to each way of grouping the rows, and one to their combinations.

    `trends` have each row's time. A classifier's error may drift, which few rows a month would not
    show month by month.
    """
    cells = np.zeros_like(factors[0][1])
    for _, codes in factors:
        cells = pd.factorize(cells * (codes.max() + 1) + codes)[0]
    distinct: dict[bytes, Block] = {}  # by the partition that it makes
    for name, codes in factors:
        if (codes := pd.factorize(codes)[0]).any():
            distinct.setdefault(codes.tobytes(), Block(name, indicators(codes)))
    if cells.any():
        interaction = Block("interaction", indicators(cells), LEAST_INTERACTION)
        distinct.setdefault(cells.tobytes(), interaction)
    scaled = [(each - each.mean()) / (2 * each.std()) for each in trends if each.std()]
    blocks = [Block("trend", sparse.csr_array(np.column_stack(scaled)))] if scaled else []
    return Design([*distinct.values(), *blocks], cells, np.zeros((len(cells), 0)))


class Shares:
    """Draws of the classes' shares in each group of rows, and last in all the rows together."""

    def __init__(
        self, rows: Audited, groups: np.ndarray, design: Design, population: bool, seed: int
    ) -> None:
        """`groups` numbers the rows from 0, with no number left out."""
        self.rows, self.groups, self.population = rows, groups, population
        self.totals = Totals.of(rows, design, indicators(groups), seed)
        self._rng = np.random.default_rng([seed, 2])
        self._sizes = np.append(np.bincount(groups), len(groups))[:, None]

    @cached_property
    def draws(self) -> Bounded:
        """The shares, shaped (draws, groups + 1, classes)."""
        counts = [
            np.concatenate([each, each.sum(axis=1, keepdims=True)], axis=1)
            for each in self._counts()
        ]
        shares = [each / self._sizes for each in counts]
        shift = self._in_the_population(counts[0]) - shares[0] if self.population else 0
        return Bounded(*((each + shift).clip(0, 1) for each in shares))

    @cached_property
    def intervals(self) -> np.ndarray:
        """Each share and the ends of its interval, shaped (3, groups + 1, classes)."""
        rows, summary = self.rows, self.draws.summary()
        if self.population:  # Jeffreys's prior is to widen an interval, and not to move a share
            counts = self.totals.values.mean(axis=0)
            summary[0] = np.vstack([counts, counts.sum(axis=0)]) / self._sizes
            summary[1:] = summary[:2].min(axis=0), summary[::2].max(axis=0)
        seen = rows.outcome.targets(rows.y[rows.answered]).sum(axis=0)
        rare = np.flatnonzero(np.minimum(seen, len(rows.answered) - seen) < FEWEST_SEEN)
        if len(rare) and self.totals.correction is not None:
            for group, members in enumerate([*self._members, np.arange(len(rows.y))]):
                summary[1:, group] = self._widened(summary[:, group], members, rare)
        return summary

    def differences(self, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take from each group's shares those of its reference group.

        It gives the draws, and then the means and ends as `intervals` has them. Whatever widened
        the two shares' own intervals is added in quadrature (Zou and Donner, 2008).
        """
        likely, least, most = (each[:, :-1] for each in self.draws)
        others = (each[:, references] for each in (likely, most, least))
        draws = Bounded(*(a - b for a, b in zip((likely, least, most), others, strict=True)))
        share, *ends = self.intervals[:, :-1]
        below, above = (
            ((final - share) ** 2 - (plain - share) ** 2).clip(0)
            for final, plain in zip(ends, Bounded(likely, least, most).summary()[1:], strict=True)
        )
        mean, (_, low, high) = share - share[references], draws.summary()
        low = mean - np.sqrt((mean - low).clip(0) ** 2 + below + above[references])
        high = mean + np.sqrt((high - mean).clip(0) ** 2 + above + below[references])
        is_other = (references != np.arange(len(references)))[:, None]
        return draws.likely, np.array([mean, low, high]).clip(-1, 1) * is_other + 0.0

    @cached_property
    def _members(self) -> list[np.ndarray]:
        order = np.argsort(self.groups, kind="stable")
        return np.split(order, np.bincount(self.groups).cumsum()[:-1])

    @cached_property
    def _audit(self) -> tuple[np.ndarray, np.ndarray]:
        return np.flatnonzero(self.rows.drawn), self.rows.weights

    def _audit_of(self, members: np.ndarray) -> np.ndarray:
        """Give a group's audit rows or, if it has none, all the audit rows."""
        own = members[self.rows.drawn[members]]
        return own if len(own) else self._audit[0]

    def _counts(self) -> Bounded:
        """Bound the counts by what the unanswered rows, and those that they stand for, may be.

        How many rows of a group each stands for is drawn by a Bayesian bootstrap of its audit rows.
        """
        rows, (counts, correction), known = self.rows, self.totals, self.rows.known
        if correction is None or known[rows.drawn].all():
            return Bounded(counts, counts, counts)
        least, most = counts.copy(), counts.copy()
        for group, members in enumerate(self._members):
            audit, drawn = self._audit_of(members), rows.drawn[members].sum()
            parts = self._rng.exponential(self._audit[1][audit], (len(counts), len(audit)))
            weights = bool(drawn) + parts / parts.sum(axis=1)[:, None] * (len(members) - drawn)
            weights, blank = weights[:, ~known[audit]], audit[~known[audit]]
            expected = np.einsum("dr,rdk->dk", weights, correction.proba(blank))
            sure = rows.outcome.targets(rows.y[members[known[members]]]).sum(axis=0)
            limits = sure, sure + (~known[members]).sum()
            least[:, group] = np.clip(counts[:, group] - expected, *limits)
            rest = weights.sum(axis=1)[:, None] - expected
            most[:, group] = np.clip(counts[:, group] + rest, *limits)
        return Bounded(counts, least, most)

    def _in_the_population(self, counts: np.ndarray) -> np.ndarray:
        """Draw the shares of which these counts are a sample.

        Two classes get Jeffreys's prior. More get as much in all, spread over them.
        """
        if isinstance(self.rows.outcome, OneClass):
            gammas = self._rng.gamma(counts + 1 / counts.shape[2])
            return gammas / gammas.sum(axis=2, keepdims=True)
        return self._rng.beta(counts + 0.5, self._sizes - counts + 0.5)

    def _widened(self, summary: np.ndarray, members: np.ndarray, rare: np.ndarray) -> np.ndarray:
        """Make each rare class's interval at least as wide as the audit's own.

        An audit with few rows of a class cannot tell whether the classifier knows that class, so
        the model's interval would rest on the classifier's word.
        """
        rows, (share, low, high) = self.rows, summary.copy()
        own, audit = rows.take(members), rows.take(self._audit_of(members))
        weights, size = self._audit[1][self._audit_of(members)], len(members)
        has, audit_has = (
            each.outcome.targets(each.y) & each.known[:, None] for each in (own, audit)
        )
        unseen = np.zeros(len(share))  # how much more of a class there may be than the model allows
        for k in rare.tolist():
            ends = []
            for end in (0, 1):  # a row with no label lacks the class, and then has it
                could = audit_has[:, k] | (~audit.known & bool(end))
                rate = exact_interval(could * weights, weights, LEVEL)[end]
                count = could.sum() * own.drawn.any() + rate * (size - own.drawn.sum())
                ends.append(np.clip(count, has[:, k].sum(), (has[:, k] | ~own.known).sum()) / size)
            unseen[k] = max(ends[1] - high[k], 0)
            low[k], high[k] = min(low[k], ends[0]), max(high[k], ends[1])
        if isinstance(rows.outcome, OneClass):  # those rows would be taken from the other classes
            sure = np.minimum(has.mean(axis=0), low)
            taken = (share - sure) * unseen.max() * (unseen < unseen.max())
            low = np.maximum(share - np.hypot(share - low, taken), sure)
        return np.array([low, high])


# ------------------------------------------------------------------------------------------------
# A logistic regression of the true class on columns, where most of the labels are unknown.
#
# The regression depends on the labels only through the sums X'y. Those are drawn from the corrected
# classifier, and for each draw of them the coefficients are drawn from the Laplace approximation to
# their posterior. So the intervals allow both for the unknown labels, and for the rows' being a
# sample.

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
