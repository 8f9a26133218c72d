"""The criteria of a classifier's posterior, and of a pool that has no labels yet."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call

import numpy as np
from scipy import special

from stanal.cores import side_by_side
from stanal.data.domains import cell_names
from stanal.data.items import ClassSet, Items, Training, frequencies, predictive_gibbs_error
from stanal.features.blocks import COUNTS
from stanal.features.matrices import CentredRows, tfidf
from stanal.messages import progress
from stanal.models.classifier import DRAWS, Predictive
from stanal.models.naive_bayes.transductive import TransductivePosterior
from stanal.selection.draws import INFLUENCE, ONE_CLASS, SETS, Measure
from stanal.selection.gibbs import batch_max_gec, sets_batch_max_gec
from stanal.selection.influence import batch_influence
from stanal.selection.strategies import (
    Candidates,
    Criteria,
    distinct_uncertainties,
    filled_up,
    highest_in_order,
    max_gec_in_parts,
    shortlist,
    shortlist_capacity,
)

SHORTLIST = 2000  # rows that a strategy chooses among
_KEPT_DRAWS = 4  # times as few numbers as could be held; with many classes maxGEC can prune few
_TRACE = 1e-6  # far less than one draw's part in a frequency

_WATCHED = 20_000  # rows of the pool, among which the uncertain ones are sought

_TYPICAL, _UNCERTAIN = 1200, 300  # that are compared at once. The typical ones are the targets.

_KNOWN = 1000  # labelled or picked rows that they are compared with

_AT_ONCE = 200  # picks from one such sample

_INTERCEPT, _OWN_DOMAIN = 0.1, 0.2  # their parts in the variance of a logit


@dataclass(frozen=True, eq=False)
class ClassCriteria(Criteria[Items]):
    """A classifier's criteria. Without a `predictive`, only influence applies."""

    labelled: Training
    predictive: Predictive | None = None

    extra = 0.2  # a longer list gave worse picks

    def most_influential(
        self, candidates: Candidates[Items], size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Compare samples of the pool, so that its size hardly matters."""
        watched = np.sort(rng.permutation(len(candidates.rows))[: max(_WATCHED, 4 * size)])
        roughly = partial(self.rough_uncertainty, measure=INFLUENCE)
        rows, rough = distinct_uncertainties(
            candidates.only(candidates.rows[watched]), roughly, self.labelled.pooling
        )
        known, picks = self.labelled.items, rows[:0]
        with progress(size, "rows shortlisted") as advance:
            while len(picks) < size and len(rows):
                typical, rest = np.split(rng.permutation(len(rows)), [_TYPICAL])
                uncertain = rest[np.argsort(-rough[rest], kind="stable")[:_UNCERTAIN]]
                sample = np.append(typical, uncertain)
                items = candidates.items_of(rows[sample])
                seen = known.take(rng.permutation(known.size)[:_KNOWN])
                tasks = [
                    partial(self._prior_kernel, items.followed_by(seen)),
                    partial(self.uncertainty, items, INFLUENCE),
                ]
                kernel, uncertainty = side_by_side(call, tasks)
                best = batch_influence(
                    kernel,
                    np.append(uncertainty, np.zeros(seen.size)),
                    min(size - len(picks), _AT_ONCE),
                    labelled=items.size + np.arange(seen.size),
                    targets=np.arange(len(typical)),
                )
                known = known.followed_by(items.take(best))
                picks = np.append(picks, rows[sample[best]])
                rows, rough = np.delete(rows, sample[best]), np.delete(rough, sample[best])
                advance(len(best))
        return picks

    def most_uncertain(
        self, candidates: Candidates[Items], size: int, measure: str, keeps_draws: bool
    ) -> Candidates[Items]:
        capacity = min(SHORTLIST, shortlist_capacity(_KEPT_DRAWS * DRAWS * self.labelled.classes))
        roughly = partial(self.rough_uncertainty, measure=measure)
        return shortlist(
            candidates, size, capacity if keeps_draws else SHORTLIST, roughly, self.labelled.pooling
        )

    def uncertainty(self, items: Items, measure: str) -> np.ndarray:
        if self.predictive is None:
            return np.ones(items.size)
        draws = self.draws(items) if measure == "bald" else self.predictive.predict(items)[None]
        return self._measure(measure)(draws)

    def rough_uncertainty(self, items: Items, measure: str) -> np.ndarray:
        """Score the items by probabilities that are quicker to find."""
        if self.predictive is None:
            return np.ones(items.size)
        return self._measure(measure)(self.predictive.rough_proba(items)[None])

    def max_gec(self, items: Items, size: int) -> np.ndarray:
        return max_gec_in_parts(self.draws(items), size, self._batch_max_gec)

    def draws(self, items: Items, count: int = DRAWS) -> np.ndarray:
        """Give the items' probabilities, shaped (draws, items, classes)."""
        assert self.predictive is not None
        return self.predictive.sample(items, count)

    def _measure(self, name: str) -> Measure:
        return (SETS if isinstance(self.labelled.outcome, ClassSet) else ONE_CLASS)[name]

    @property
    def _batch_max_gec(self) -> Callable[..., np.ndarray]:
        return sets_batch_max_gec if isinstance(self.labelled.outcome, ClassSet) else batch_max_gec

    def _prior_kernel(self, items: Items) -> np.ndarray:
        """Give the logistic model's covariance of a logit at a variance of one, for any model."""
        blocks, kernel = self.labelled.layout.blocks, np.full((items.size,) * 2, _INTERCEPT)
        learned = None if self.predictive is None else self.predictive.posterior.block_fractions()
        fractions = np.full(len(blocks), 1 / len(blocks)) if learned is None else learned
        for block, part in zip(blocks, fractions, strict=True):
            X = block.of(items.X)
            if block.name == COUNTS:  # or else the longest texts and the commonest words would win
                X = tfidf(X)
            centre = X.mean(axis=0)
            products = CentredRows(X, centre).rough_gram()
            if (variance := products.diagonal().mean()) > 1e-24 * (centre @ centre):
                products *= (1 - _INTERCEPT) * part / variance
                kernel += products
        private = {"complete": 0, "partial": _OWN_DOMAIN, "none": 1}[self.labelled.pooling]
        cells = np.unique(cell_names(items.domains), return_inverse=True)[1]
        return np.multiply(kernel, 1 - private, out=kernel, where=cells[:, None] != cells)


@dataclass(frozen=True, eq=False, kw_only=True)
class ExactCriteria(ClassCriteria):
    """Batch maxGEC as it was published, with none of a round's shortcuts."""

    count: int  # of the draws
    memory: float | None

    def most_uncertain(
        self, candidates: Candidates[Items], size: int, measure: str, keeps_draws: bool
    ) -> Candidates[Items]:
        capacity, exactly = shortlist_capacity(self.count * self.labelled.classes), self.uncertainty
        pooling = self.labelled.pooling
        return shortlist(candidates, size, capacity, partial(exactly, measure=measure), pooling)

    def max_gec(self, items: Items, size: int) -> np.ndarray:
        return self._batch_max_gec(self.draws(items, self.count), size, memory=self.memory)


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledLabelCriteria(ClassCriteria):
    """The criteria of a transductive fit, whose draws of its own rows are labels."""

    predictive: TransductivePosterior
    count: int | None = None  # of the label vectors to use; None is all
    memory: float | None = None

    def most_uncertain(
        self, candidates: Candidates[Items], size: int, measure: str, keeps_draws: bool
    ) -> Candidates[Items]:
        return candidates

    def uncertainty(self, items: Items, measure: str) -> np.ndarray:
        """Break ties by a trace of the logits, since most rows have one label in all draws."""
        if measure in ("bald", INFLUENCE):
            return super().uncertainty(items, measure)
        logits, often = self.predictive.typical.log_joint(items), self.predictive.predict(items)
        leaning = special.softmax(logits / np.ptp(logits, axis=1).max().clip(1), axis=1)
        return ONE_CLASS[measure]((often + _TRACE * (leaning - often))[None])

    def max_gec(self, items: Items, size: int) -> np.ndarray:
        """Pick by the sampled labels. Copies, of labelled rows too, come last."""
        posterior, pooling = self.predictive, self.labelled.pooling
        asked, known = items.questions(pooling), self.labelled.items.questions(pooling)
        fresh = np.flatnonzero(~asked.duplicated() & ~asked.isin(known))
        # Rows that the draws do not tell apart are ranked by how far their best class leads.
        logits = np.sort(posterior.typical.log_joint(items.take(fresh)), axis=1)
        fresh = fresh[np.argsort(logits[:, -1] - logits[:, -2], kind="stable")]
        labels = posterior.label_draws(self.count)[:, posterior.places(items)[fresh]]
        return fresh[pick_by_labels(labels, size, self.memory)]


def class_criteria(predictive: Predictive) -> ClassCriteria:
    """Give the criteria that suit a fitted classifier."""
    if isinstance(predictive, TransductivePosterior):
        return SampledLabelCriteria(labelled=predictive.labelled, predictive=predictive)
    return ClassCriteria(predictive.posterior.labelled, predictive)


def pick_by_labels(labels: np.ndarray, size: int, memory: float | None = None) -> np.ndarray:
    """Pick columns of sampled labels, shaped (draws, items), by batch maxGEC. The first wins a tie.

    This is section 4.2 of Cuong, Lee, Ye, Chai and Chieu (2013). Once the picks tell all the draws
    apart, every item ties. The rule then starts afresh on the items left, so that a large batch is
    several small ones that each cover the draws.
    """
    classes = int(labels.max(initial=0)) + 1
    left = np.flatnonzero((labels != labels[0]).any(axis=0))
    errors = predictive_gibbs_error(frequencies(labels[:, left], classes))
    left = left[highest_in_order(errors, size, shortlist_capacity(len(labels) * classes))]
    picks: list[int] = []
    while len(picks) < size and len(left):
        wanted = size - len(picks) if memory else min(size - len(picks), len(labels))
        batch = batch_max_gec(np.eye(classes)[labels[:, left]], wanted, memory=memory)
        batch = batch if memory else batch[: _telling(labels[:, left[batch]])]
        picks.extend(left[batch])
        left = np.delete(left, batch)
    return filled_up(np.array(picks, dtype=np.intp), np.arange(labels.shape[1]), size)


def _telling(labels: np.ndarray) -> int:
    """Count the first columns that each tell apart some draws which those before it do not."""
    groups, count = np.zeros(len(labels), dtype=int), 1
    for index, column in enumerate(labels.T):
        distinct, groups = np.unique(groups * (int(column.max()) + 1) + column, return_inverse=True)
        if len(distinct) == count:
            return max(index, 1)
        count = len(distinct)
    return labels.shape[1]
