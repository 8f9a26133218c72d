"""Predictions from sampled labels: given one vector of them, the model is a supervised one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special
from scipy.special import gammaln

from stanal.arrays import Arrays, flat, in_c_order, spread_evenly
from stanal.data.domains import cell_names
from stanal.data.items import UNLABELLED, Items, Training, frequencies, with_mean
from stanal.data.noise import key_of
from stanal.engine.diagnostics import Diagnostics, diagnose
from stanal.engine.runs import StanFit
from stanal.features.matrices import row_hashes
from stanal.models.classifier import DRAWS, ClassPosterior
from stanal.models.model import Provenance, Sampling, Variable
from stanal.models.naive_bayes.counts import (
    Counts,
    count,
    fitted_prior,
    refilled,
    row_levels,
    row_of_cells,
    rows_from_record,
    rows_record,
)
from stanal.models.naive_bayes.posterior import Prevalence, log_dirichlet
from stanal.models.naive_bayes.shared_words import SharedWords, WordsPosterior

_MOST_DISAGREEMENT = 0.1
_HURT_LEVEL = 0.25  # of a sign test; lenient, since the comparison leans to transduction

_MOST_STATES = 200  # label vectors that a prediction averages over
_BUDGET = 3_000_000  # numbers in their counts, if that leaves one for each chain
_OVERHEAD = 15_000  # numbers that could be worked on in the time that one more class takes


@dataclass(frozen=True, eq=False)
class GibbsDraws:
    """What transductive.stan drew, with the fixed priors that it drew under."""

    labels: np.ndarray  # (chains, draws, unlabelled rows)
    kappa: np.ndarray | None  # (chains, draws, classes), where there is a hierarchy
    class_prior: np.ndarray | None  # and the Dirichlet counts of a domain's prevalence, likewise
    word_prior: np.ndarray
    prevalence_prior: np.ndarray
    unlabelled_weight: float

    def __post_init__(self) -> None:
        in_c_order(self)

    def row_weights(self, everything: Training) -> np.ndarray:
        """Give what each row's words count for."""
        return np.where(everything.y == UNLABELLED, self.unlabelled_weight, 1)

    def counts(self, everything: Training, draws: slice = slice(None)) -> Counts:
        """Give the mean counts of all the rows under some draws of the missing labels."""
        fractions = membership(everything, flat(self.labels)[draws])
        return count(everything, self.row_weights(everything)[:, None] * fractions)


def membership(everything: Training, sampled: np.ndarray) -> np.ndarray:
    """Give how often each row has each class, from draws shaped (draws, unlabelled rows)."""
    fractions = np.eye(everything.classes)[everything.y]
    fractions[everything.y == UNLABELLED] = frequencies(sampled, everything.classes)
    return fractions


class GibbsDiagnostics(Diagnostics):
    """The checks of a transductive fit. R-hat and effective size are NaN without a hierarchy."""

    disagreement: float  # the fraction of unlabelled rows on which the oddest chain differs
    labels_hold: bool  # whether the chains agree about them, and the unlabelled rows do no harm

    @property
    def good_enough_to_select(self) -> bool:
        return self.labels_hold

    def __str__(self) -> str:
        figures = []
        if not np.isnan(self.disagreement):
            figures += [f"chains differ on at most {self.disagreement:.1%} of the unlabelled rows"]
        if not np.isnan(self.rhat):
            figures += [f"R-hat at most {self.rhat:.3f}, at least {self.ess:.0f} effective draws"]
        start = "The sampler's checks pass" if self.trusted else "This fit is not to be trusted"
        summary = f"{start}: {', '.join(figures)}." if figures else f"{start}."
        return " ".join([summary, *self.problems])


def disagreement(labels: np.ndarray, classes: int) -> float:
    """Give how much more often the oddest chain differs from the others than from itself.

    It is near zero for chains that sample one distribution. For frozen chains it is the share of
    rows that they label differently.
    """
    chains, length, rows = labels.shape
    if chains < 2 or not rows:
        return np.nan
    total, itself = frequencies(labels.reshape(-1, rows), classes), np.empty(chains)
    with_others = np.empty(chains)
    for index, chain in enumerate(labels):
        in_chain = frequencies(chain, classes)
        early, late = chain[: max(length // 2, 1)], chain[length // 2 :]
        itself[index] = np.vdot(frequencies(early, classes), frequencies(late, classes)) / rows
        with_others[index] = np.vdot(in_chain, chains * total - in_chain) / (chains - 1) / rows
    others = (itself.sum() - itself) / (chains - 1)
    return float(((itself + others) / 2 - with_others).max().clip(0))


def check_chains(draws: GibbsDraws, left_out: np.ndarray, has_strayed: bool) -> GibbsDiagnostics:
    """Diagnose a run. `left_out` is the result of `compare_left_out`."""
    mixing = Diagnostics(np.nan, np.nan, 0, ())
    if draws.kappa is not None and draws.class_prior is not None:
        mixing = diagnose({"kappa": draws.kappa, "the strength": draws.class_prior.sum(axis=2)})
    problems = []
    judged, only_supervised, only_transductive = left_out.tolist()
    if special.bdtr(only_transductive, only_supervised + only_transductive, 0.5) < _HURT_LEVEL:
        problems.append(
            f"The unlabelled text hurts, it seems: of {judged} labels held out, the supervised "
            f"model gets {only_supervised - only_transductive} more right. The texts cluster by "
            "something other than the classes: turn transductive off, or lower unlabelled_weight."
        )
    if has_strayed:
        problems.append(
            "With no labels to hold it, the fit has strayed from the descriptions. The texts "
            "cluster by something other than the classes: turn transductive off, or label some."
        )
    differing = disagreement(draws.labels, len(draws.prevalence_prior))
    if differing > _MOST_DISAGREEMENT:
        problems.append(
            "The chains disagree about the missing labels, so the probabilities are a vote among "
            "them: label more rows, raise chains, or lower unlabelled_weight."
        )
    cure = ["If they stay stuck, use pooling 'complete', which has no kappa."] * (
        not mixing.trusted
    )
    result = GibbsDiagnostics(mixing.rhat, mixing.ess, 0, (*problems, *mixing.problems, *cure))
    result.disagreement, result.labels_hold = differing, not problems
    return result


def compare_left_out(everything: Training, draws: GibbsDraws) -> np.ndarray:
    """Count the labels, and those that only the supervised, or only the transductive, fit gets.

    The missing labels are not sampled again, so the comparison leans a little to transduction.
    """
    labelled = everything.labelled()
    if not len(labelled.y) or not (everything.y == UNLABELLED).any():
        return np.zeros(3, dtype=int)
    pooling = "none" if labelled.pooling == "none" else "complete"
    known, classes = count(labelled._replace(pooling=pooling)), range(labelled.classes)
    right = np.zeros((2, len(labelled.y)), dtype=bool)

    levels = row_levels(labelled.domains, pooling)
    for level in known.levels:
        (labels, words), rows = known.of_level(level), levels == level
        totals, tokens = words.sum(axis=0), words.sum(axis=1)
        shapes = words.toarray() + [fitted_prior(totals, labels, tokens, k) for k in classes]
        right[0, rows] = _is_right(labelled.take(rows), shapes, labels + draws.prevalence_prior)

    levels = row_levels(labelled.domains, labelled.pooling)
    counts = draws.counts(everything)
    everywhere = np.array([counts.of_class(k).sum(axis=0) for k in classes])
    for level in np.unique(levels):
        (labels, words), rows = counts.of_level(level), levels == level
        in_domain, prior = words.toarray(), draws.word_prior
        if (
            draws.kappa is not None
        ):  # psi from the other domains only, so that no row vouches for itself
            psi = prior + (everywhere - in_domain).clip(0)
            kappa = np.median(draws.kappa, axis=(0, 1))
            prior = psi * (kappa / psi.sum(axis=1))[:, None]
        members = labels + draws.prevalence_prior
        right[1, rows] = _is_right(labelled.take(rows), in_domain + prior, members)
    return np.array([len(labelled.y), (right[0] > right[1]).sum(), (right[0] < right[1]).sum()])


def _is_right(rows: Training, shapes: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Classify rows by Dirichlet counts of words and of classes, taking each row out of them."""
    X, lengths = rows.X, rows.X.sum(axis=1)
    logits = np.empty((len(rows.y), rows.classes))
    for k, shape in enumerate(shapes):
        is_own = rows.y == k
        left = (shape[X.indices] - is_own[row_of_cells(X)] * X.data).clip(1e-12)
        total = shape.sum() - is_own * lengths
        words = refilled(X, gammaln(left + X.data) - gammaln(left)).sum(axis=1)
        logits[:, k] = (
            np.log(members[k] - is_own) + words + gammaln(total) - gammaln(total + lengths)
        )
    return logits.argmax(axis=1) == rows.y


@dataclass(frozen=True, eq=False, kw_only=True)
class TransductivePosterior(ClassPosterior):
    """It answers for its own rows by their sampled labels, since it has counted their words."""

    everything: Training
    draws: GibbsDraws
    left_out: np.ndarray  # as `compare_left_out` gives it
    has_strayed: bool

    @classmethod
    def of(
        cls,
        everything: Training,
        draws: GibbsDraws,
        left_out: np.ndarray,
        has_strayed: bool,
        stanfit: StanFit | None = None,
    ) -> Self:
        """Check the draws. Each of Stan's iterations was a whole chain."""
        checks = check_chains(draws, left_out, has_strayed)
        return cls(
            labelled=everything.labelled(),
            sampling=Sampling(draws.labels.shape[:2], {}, checks, stanfit),
            everything=everything,
            draws=draws,
            left_out=left_out,
            has_strayed=has_strayed,
        )

    @classmethod
    def from_record(cls, labelled: Training, record: Arrays, domains: np.ndarray) -> Self:
        """Make the posterior from a model file's arrays. `domains` has each of the fit's once."""
        draws = GibbsDraws(
            record["label_draws"],
            record.get("kappa"),
            record.get("class_prior"),
            record["word_prior"],
            record["prevalence_prior"],
            float(record["unlabelled_weight"][0]),
        )
        everything = rows_from_record(record, labelled, domains)
        return cls.of(everything, draws, record["left_out"], "strays" in record)

    def to_record(self) -> dict[str, np.ndarray]:
        record = {
            "label_draws": self.draws.labels,
            "kappa": self.draws.kappa,
            "class_prior": self.draws.class_prior,
            "word_prior": self.draws.word_prior,
            "prevalence_prior": self.draws.prevalence_prior,
            "unlabelled_weight": np.array([self.draws.unlabelled_weight]),
            "left_out": self.left_out,
            "strays": np.ones(1) if self.has_strayed else None,
        }
        present = {name: values for name, values in record.items() if values is not None}
        return rows_record(self.everything) | present

    @cached_property
    def membership(self) -> np.ndarray:
        """How often each of the fit's rows had each class, shaped (rows, classes)."""
        return membership(self.everything, self._sampled)

    def label_draws(self, draws: int | None = None) -> np.ndarray:
        """Give the class indices of the fit's rows, shaped (draws, rows). None is every draw."""
        sampled = self._sampled[spread_evenly(len(self._sampled), draws or len(self._sampled))]
        labels = np.tile(self.everything.y.astype(sampled.dtype), (len(sampled), 1))
        labels[:, self.everything.y == UNLABELLED] = sampled
        return labels

    def recognised(self, items: Items) -> Items:
        """Take an item with an unlabelled row's words and domain for that row of the fit."""

        def keys(items: Items) -> pd.MultiIndex:
            return pd.MultiIndex.from_arrays([row_hashes(items.X), cell_names(items.domains)])

        unlabelled = self.everything.items.take(self.everything.y == UNLABELLED)
        unlabelled = unlabelled.take(~keys(unlabelled).duplicated())
        assert unlabelled.numbers is not None
        return items._replace(
            numbers=np.append(unlabelled.numbers, -1)[keys(unlabelled).get_indexer(keys(items))]
        )

    def places(self, items: Items) -> np.ndarray:
        """Give where each item is among the fit's rows, or -1."""
        if items.numbers is None:
            return np.full(items.size, -1)
        return pd.Index(self.everything.items.numbers).get_indexer(items.numbers)

    def predict(self, items: Items) -> np.ndarray:
        places = self.places(items)
        proba = self.membership[places]
        proba[places < 0] = super().predict(items.take(places < 0))
        return proba

    def sample(self, items: Items, draws: int | None = None) -> np.ndarray:
        """Give its own rows' sampled labels as ones and zeros, and other rows' probabilities."""
        places = self.places(items)
        proba = np.eye(self.everything.classes)[self.label_draws(draws or DRAWS)[:, places]]
        proba[:, places < 0] = super().sample(items.take(places < 0), draws)
        return proba

    def proba(self, items: Items) -> np.ndarray:
        logits = np.full((items.size, self.everything.classes), -np.inf)
        for state in self._states:
            logits = np.logaddexp(logits, state.log_joint(items))
        return special.softmax(logits, axis=1)

    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        logits = self.typical.logit_draws(items, picked)
        nearest = picked * len(self._states) // len(self._sampled)
        for index in np.unique(nearest):
            logits[:, nearest == index] += self._states[index].log_joint(items)[:, None]
        return with_mean(logits, self.proba(items))

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        return self.typical.parameters(domains)

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        return self.typical.weights(features, domains)

    def logit_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        return self.typical.logit_weights(features, domains)

    def mean_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        return self.typical.mean_weights(features, domains)

    def pull(self, domains: np.ndarray) -> np.ndarray:
        return self.typical.pull(domains)

    def provenance(self) -> Provenance:
        return Provenance(
            "Collapsed Gibbs sampling of the missing labels, in transductive.stan",
            "The prevalence, which is drawn afterwards given each draw's labels, and the words' "
            "probabilities, which are drawn given the mean counts over all draws",
        )

    def why_no_loo(self) -> str:
        return "the labels that it sampled for the other rows rest on the one to be left out"

    def log_likelihood(self) -> np.ndarray:
        raise NotImplementedError(self.why_no_loo())

    def log_likelihood_provenance(self) -> Provenance:
        raise NotImplementedError(self.why_no_loo())

    @cached_property
    def typical(self) -> WordsPosterior:
        """A supervised posterior with every draw of the hyperparameters, and the mean counts."""
        states, shared = [state.shared for state in self._states if state.shared], None
        if self.draws.kappa is not None:
            means, within = [s.psi_mean for s in states], [s.psi_variance for s in states]
            variance = np.mean(within, axis=0) + np.var(means, axis=0)
            shared = SharedWords(flat(self.draws.kappa), np.mean(means, axis=0), variance)
        return self._supervised(self._mean_counts, slice(None), shared)

    @property
    def _sampled(self) -> np.ndarray:
        """The missing labels, shaped (draws, unlabelled rows)."""
        return flat(self.draws.labels)

    @cached_property
    def _mean_counts(self) -> Counts:
        return self.draws.counts(self.everything)

    @cached_property
    def _states(self) -> list[WordsPosterior]:
        """The supervised posteriors under as many label vectors as there is time for."""
        X, chains = self.everything.X, len(self.draws.labels)
        affordable = _BUDGET // (X.nnz + self._mean_counts.labels.size * (X.shape[1] + _OVERHEAD))
        wanted = min(max(affordable // chains, 1) * chains, _MOST_STATES, len(self._sampled))
        return [self._state(slice(n, n + 1)) for n in spread_evenly(len(self._sampled), wanted)]

    def _state(self, draw: slice) -> WordsPosterior:
        counts, kappa, shared = self.draws.counts(self.everything, draw), self.draws.kappa, None
        if kappa is not None:
            shared = SharedWords.given_kappa(counts, self.draws.word_prior, flat(kappa)[draw])
        return self._supervised(counts, draw, shared)

    def _supervised(
        self, counts: Counts, draws: slice, shared: SharedWords | None
    ) -> WordsPosterior:
        prevalence = Prevalence(self._prevalence[draws], self.draws.prevalence_prior)
        if self.draws.class_prior is not None:
            class_prior = flat(self.draws.class_prior)[draws]
            strength = class_prior.sum(axis=1)
            prevalence = replace(
                prevalence, mean=class_prior / strength[:, None], strength=strength
            )
        return WordsPosterior(
            labelled=self.labelled,
            sampling=self.sampling,
            counts=counts,
            prevalence=prevalence,
            word_prior=self.draws.word_prior,
            shared=shared,
        )

    @cached_property
    def _prevalence(self) -> np.ndarray:
        """One conjugate draw for each label vector, shaped (draws, domains, classes)."""
        levels, shape = self._mean_counts.levels, self._mean_counts.labels.shape
        names = row_levels(self.everything.domains, self.everything.pooling)
        start = np.searchsorted(levels, names) * self.everything.classes
        weights, class_prior = self.draws.row_weights(self.everything), self.draws.class_prior
        members = np.array(
            [np.bincount(start + y, weights, np.prod(shape)) for y in self.label_draws()]
        ).reshape(-1, *shape)
        members += (
            self.draws.prevalence_prior if class_prior is None else flat(class_prior)[:, None]
        )
        rng = np.random.default_rng(key_of(self.everything.seed, "prevalence"))
        return np.exp(log_dirichlet(rng, members))
