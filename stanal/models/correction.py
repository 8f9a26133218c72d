"""Correct a classifier by an audit sample, through shares.stan, and draw the unknown labels.

Shares and regressions are both sums over the rows' true labels. So each says by what the classifier
is to be corrected, in a `Design`, and then asks for draws of its sums. This is multiple imputation
(Rubin, 1987), from a model that has every term of the question in it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Arrays, chunks, flat
from stanal.data.items import ClassSet, Outcome, is_labelled
from stanal.engine.runs import StanData
from stanal.models.model import (
    Group,
    Groups,
    Provenance,
    Sampler,
    Variable,
    sample_until_converged,
    sampler_group,
)

PRIORS = {
    "tails": 4,
    "bias_scale": 1.5,
    "slope_prior": (0.8, 0.5),
    "slope_gap": 0.5,
    "tilt_sd": 0.4,
    "error_prior": (0.4, 1.0),
    "class_log_sd": 0.5,
}
LEAST_ERROR = 0.8  # in the logits, for a group or a term
LEAST_INTERACTION = 0.3  # and for a combination of those, besides
SAMPLER = Sampler(chains=2, iter_warmup=200, iter_sampling=500, adapt_delta=0.9)
FEWEST_SEEN = 5  # audit rows of a class, with which the classifier can be checked on it
_FLOOR = 0.01  # the chance that the classifier knows nothing of a row, which bounds its logits
_TELLING = 20  # audit rows, which say about as much of a group's error as its prior does
_MOST_NUMBERS = 200_000  # in the draws that are worked on at once
_SHOWN = {"level": ("class",), "slope": (), "slope_between": ()}  # to ArviZ, with their dimensions


class Audited(NamedTuple):
    """All the rows that a question is about, of which a random sample has been labelled."""

    outcome: Outcome
    proba: np.ndarray  # (rows, classes), each by a classifier that has not seen its audit label
    y: np.ndarray  # coded as in Training: every label that is known
    drawn: np.ndarray  # a mask of the audit sample, answered or not
    strata: np.ndarray  # numbers of the parts from each of which the sample was drawn apart
    questions: np.ndarray  # numbers that are equal for copies, which have one label
    doubts: np.ndarray  # like `proba`: how likely each class is, where coders differ, and else NaN

    @property
    def known(self) -> np.ndarray:
        return is_labelled(self.y)

    @property
    def answered(self) -> np.ndarray:
        """The numbers of the audit rows that have a label, with one row for a text's copies."""
        rows = np.flatnonzero(self.drawn & self.known)
        return rows[~pd.Index(self.questions[rows]).duplicated()]

    @property
    def weights(self) -> np.ndarray:
        """For each row, how many rows an audit row of its stratum stands for."""
        drawn = np.bincount(self.strata, self.drawn)
        return (np.bincount(self.strata) / drawn.clip(1))[self.strata]

    def take(self, rows: np.ndarray) -> "Audited":
        """Give the rows that an index or a mask picks."""
        return Audited(self.outcome, *(each[rows] for each in self[1:]))


class Block(NamedTuple):
    """Columns of a design whose errors have one scale."""

    name: str
    columns: sparse.csr_array
    least_error: float = LEAST_ERROR


class Design(NamedTuple):
    """What the classifier is corrected by."""

    blocks: Sequence[Block]
    cells: np.ndarray  # numbers of the smallest groups
    numbers: np.ndarray  # (rows, columns): any columns that vary within a cell


def indicators(codes: np.ndarray) -> sparse.csr_array:
    """Give a column of zeros and ones for each code."""
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def floored_logits(outcome: Outcome, proba: np.ndarray) -> np.ndarray:
    """Give the logits of probabilities, bounded as if the classifier might know nothing."""
    return outcome.logits((1 - _FLOOR) * proba + _FLOOR / outcome.classes)


class Logits(NamedTuple):
    """A classifier's logits, as the sum of three parts."""

    overall: np.ndarray  # (classes,)
    between: np.ndarray  # (rows, classes), the least-squares fit of the design to the rest
    within: np.ndarray  # (rows, classes)

    @classmethod
    def of(cls, rows: Audited, design: Design) -> "Logits":
        """Split the logits of these rows."""
        logits = floored_logits(rows.outcome, rows.proba)
        cells = indicators(design.cells)

        def less_means(values: np.ndarray) -> np.ndarray:
            return values - (cells.T @ values / cells.sum(axis=0).clip(1)[:, None])[design.cells]

        within, numbers = less_means(logits), less_means(design.numbers)
        within -= numbers @ np.linalg.lstsq(numbers, within, rcond=1e-8)[0]
        return cls(logits.mean(axis=0), logits - within - logits.mean(axis=0), within)


@dataclass(frozen=True, eq=False)
class Correction:
    """The posterior of the corrected probabilities."""

    rows: Audited
    logits: Logits
    columns: sparse.csr_array  # of the design
    intercept: np.ndarray  # (draws, classes), where those columns are zero
    slope: np.ndarray  # (draws,), likewise
    slope_between: np.ndarray  # (draws,)
    error: np.ndarray  # (columns, classes, draws)
    tilt: np.ndarray  # (columns, draws)
    groups: Groups  # for ArviZ

    @classmethod
    def fit(cls, rows: Audited, design: Design, seed: int) -> "Correction":
        """Run shares.stan. The columns that no audit row has are drawn from their priors here."""
        logits, audit, blocks = Logits.of(rows, design), rows.answered, design.blocks
        none = sparse.csr_array((len(rows.y), 0))
        columns = sparse.hstack([none, *(each.columns for each in blocks)], format="csr")
        block = np.repeat(np.arange(len(blocks)), [each.columns.shape[1] for each in blocks])
        seen = abs(columns[audit]).sum(axis=0) > 0
        data = _stan_data(rows, logits, columns[audit][:, seen])
        data |= {"B": len(blocks), "block": block[seen] + 1}
        data["least_error"] = [each.least_error for each in blocks]
        checked, cure = ("level", "slope", "log_scale"), "Label a larger audit sample"
        draws = sample_until_converged("shares", data, SAMPLER, seed, checked, cure)

        drawn = {name: flat(values) for name, values in draws.variables.items()}
        rng, count = np.random.default_rng([seed, 1]), len(drawn["slope"])
        tilt = rng.normal(0, data["tilt_sd"], (count, len(block)))
        error = rng.standard_t(data["tails"], (*tilt.shape, data["K"]))
        if blocks:
            error *= drawn["error_scale"][:, block]
        if seen.any():
            tilt[:, seen], error[:, seen] = drawn["tilt"], drawn["error"]
        intercept = drawn["level"] - data["centre"] @ error[:, seen]
        slopes = drawn["slope"] - tilt[:, seen] @ data["centre"], drawn["slope_between"]
        groups = _groups(draws.variables, draws.statistics, blocks)
        by_column = np.ascontiguousarray(error.transpose(1, 2, 0)), tilt.T.copy()
        return cls(rows, logits, columns, intercept, *slopes, *by_column, groups)

    def proba(self, some: np.ndarray) -> np.ndarray:
        """Give the corrected probabilities of some rows, shaped (rows, draws, classes)."""
        columns, (_, between, within) = self.columns[some], self.logits
        # Draws come last in memory, where sums over the classes are several times as fast.
        by_class = columns @ self.error.reshape(len(self.error), self.intercept.size)
        by_class = by_class.reshape(len(some), *self.intercept.T.shape) + self.intercept.T
        by_class += between[some, :, None] * self.slope_between
        by_class += within[some, :, None] * (self.slope + columns @ self.tilt)[:, None]
        return self.rows.outcome.proba(by_class.swapaxes(1, 2))

    def imputed(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield rows with no label, and masks of their classes shaped (rows, draws, classes).

        The copies of a text take the same random numbers, and so have much the same label.
        """
        rows, (draws, classes) = self.rows, self.intercept.shape
        unknown = np.flatnonzero(~rows.known)
        unknown = unknown[np.argsort(rows.questions[unknown], kind="stable")]
        is_set, last = isinstance(rows.outcome, ClassSet), dict[int, np.ndarray]()
        for some in (
            unknown[part] for part in chunks(len(unknown), _MOST_NUMBERS // (draws * classes))
        ):
            questions, places = np.unique(rows.questions[some], return_inverse=True)
            uniform = rng.random((len(questions), draws, classes if is_set else 1))
            uniform[0] = last.get(questions[0], uniform[0])
            last, proba = {questions[-1]: uniform[-1]}, self.proba(some)
            if is_set:
                yield some, uniform[places] < proba
            else:
                labels = (uniform[places] > proba.cumsum(axis=2)[..., :-1]).sum(axis=2)
                yield some, rows.outcome.targets(labels)


class Totals(NamedTuple):
    """Sums over the true labels of all the rows."""

    values: np.ndarray  # (draws, columns, classes)
    correction: Correction | None  # if any label was unknown

    @classmethod
    def of(cls, rows: Audited, design: Design, weights: sparse.csr_array, seed: int) -> "Totals":
        """Draw, for each column of `weights`, its sum over the rows that have each class.

        A label that is in no doubt counts as it is, and every other row by chance.
        """
        rng, is_doubted = np.random.default_rng(seed), ~np.isnan(rows.doubts[:, 0])
        sure, draws = rows.known & ~is_doubted, SAMPLER.chains * SAMPLER.iter_sampling
        known = weights[sure].T @ rows.outcome.targets(rows.y[sure]).astype(float)
        correction, parts = None, []
        if not rows.known.all():
            correction = Correction.fit(rows, design, seed)
            draws, parts = len(correction.slope), [correction.imputed(rng)]
        totals = np.tile(known, (1, draws))
        for some, targets in chain(*parts, _doubted(rows, np.flatnonzero(is_doubted), draws, rng)):
            used = np.unique(weights[some].indices)
            totals[used] += weights[some][:, used].T @ targets.reshape(
                len(some), known.shape[1] * draws
            )
        return cls(totals.reshape(len(known), draws, -1).swapaxes(0, 1), correction)

    def groups(self, variables: dict[str, Variable], method: str) -> Groups:
        """Give ArviZ's groups, with these variables, whose first axis is of all the draws."""
        by_chain = {
            name: Variable(("chain", "draw", *dims), v.reshape(SAMPLER.chains, -1, *v.shape[1:]))
            for name, (dims, v, *_) in variables.items()
        }
        if self.correction is None:
            return {"posterior": Group(by_chain, Provenance(f"From the labels, {method}"))}
        groups = self.correction.groups
        provenance = Provenance(f"NUTS on shares.stan, then the unknown labels, {method}")
        return groups | {"posterior": Group(by_chain | groups["posterior"].variables, provenance)}


def _doubted(
    rows: Audited, doubted: np.ndarray, draws: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the rows on which coders differ, as `Correction.imputed` does the unlabelled ones."""
    for part in chunks(len(doubted), _MOST_NUMBERS // (draws * rows.outcome.classes)):
        proba = rows.doubts[doubted[part], None].repeat(draws, axis=1)
        yield doubted[part], rows.outcome.targets(rows.outcome.drawn(proba, rng))


def _stan_data(rows: Audited, logits: Logits, columns: sparse.csr_array) -> StanData:
    audit = rows.answered
    data = {
        "N": len(audit),
        "K": rows.outcome.classes,
        "multilabel": int(isinstance(rows.outcome, ClassSet)),
        "y": rows.outcome.targets(rows.y[audit]),
        "overall": logits.overall,
        "between": logits.between[audit],
        "within": logits.within[audit],
        "J": columns.shape[1],
        "entries": columns.nnz,
        "values": columns.data,
        "columns": columns.indices + 1,
        "starts": columns.indptr + 1,
        "centre": columns.sum(axis=0) / len(audit),
        "centring": 1 - _TELLING / (_TELLING + columns.power(2).sum(axis=0)),
    }
    return data | PRIORS


def _groups(variables: Arrays, statistics: Arrays, blocks: Sequence[Block]) -> Groups:
    shown = {n: Variable(("chain", "draw", *dims), variables[n]) for n, dims in _SHOWN.items()}
    if blocks:
        dims, names = ("chain", "draw", "class", "block"), tuple(each.name for each in blocks)
        shown["error_scale"] = Variable(dims, variables["error_scale"].swapaxes(2, 3), names)
    return {"posterior": Group(shown, Provenance("NUTS"))} | sampler_group(statistics)
