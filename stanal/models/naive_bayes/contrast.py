"""Domains that share the contrast between classes, and not their backgrounds: contrast.stan.

Given the scales, a rate is estimated by credibility: the best estimate that is linear in the
counts, which for a gamma prior and Poisson counts is the posterior mean.

Stan is given how each word's count in a domain splits between the classes.
A word's count in one class, less what the class's size predicts, is a noisy reading of its rate
there. Over the domains, the square of the weighted mean reading tells of both scales, and the
scatter about that mean tells of the domains' scale alone.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import optimize, sparse, special
from scipy.special import digamma

from stanal.arrays import Arrays, flat
from stanal.data.domains import cell_names
from stanal.data.items import UNLABELLED, Items, Training
from stanal.data.noise import key_of, keyed_normal, project
from stanal.engine.runs import Draws, StanData
from stanal.models.model import Provenance, Sampler, Sampling, StanProblem, Variable, stan_method
from stanal.models.naive_bayes.counts import (
    Counts,
    Priors,
    count,
    is_hierarchical,
    refilled,
    row_levels,
    row_of_cells,
    rows_from_record,
    rows_record,
)
from stanal.models.naive_bayes.posterior import NaiveBayesPosterior, Prevalence, trigamma

_REFERENCE = 1e-3  # the frequency of a word whose rarity is 1
_BIN = 0.25  # squares whose gains and rarities have logs this close are pooled
_LEAST = 1.5  # a word counted less often always splits the same way
Split: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # as `Splits.of_level` gives it

_SCALES = ("shared_scale", "domain_scale", "exponent")
_TYPICAL_WORDS = 200  # that stand for a domain's tokens in `pull`


class Splits(NamedTuple):
    """The labelled rows' counts, with repeats inside a row discounted."""

    frequency: np.ndarray  # of each word, over all domains
    concentration: float  # of one row's words about those of its class and domain
    counts: Counts

    @classmethod
    def of(cls, labelled: Training) -> "Splits":
        """Count the labelled rows' words by domain and class."""
        raw = count(labelled)
        frequency = labelled.X.sum(axis=0) + 0.5
        splits = cls(frequency / frequency.sum(), _concentration(labelled, raw), raw)
        return splits._replace(counts=count(labelled.with_features(splits.discounted(labelled.X))))

    @property
    def log_rarity(self) -> np.ndarray:
        return np.log(_REFERENCE / self.frequency)

    def discounted(self, X: sparse.csr_array) -> sparse.csr_array:
        """Give the expected number of fresh draws among each row's counts, without its repeats.

        On text a rare word counts about once however often it recurs. Where rows do not repeat
        themselves, counts stay as they are.
        """
        many, values = X.data > 1, X.data.copy()
        fresh = self.concentration * self.frequency[X.indices[many]]
        values[many] = fresh * (digamma(fresh + values[many]) - digamma(fresh))
        return refilled(X, values)

    def of_level(self, level: str) -> Split:
        """Give a domain's words, their counts as (classes, words), and each class's fraction.

        A domain that has shown only one class says nothing of the contrast, and has no words.
        """
        counts = self.counts.of_level(level)[1]
        tokens = counts.sum(axis=1)
        words = np.unique(counts.indices) if np.count_nonzero(tokens) > 1 else np.zeros(0, int)
        return words, counts[:, words].toarray(), tokens[:, None] / max(tokens.sum(), 1)

    def by_level(self) -> Iterator[Split]:
        """Yield each domain's part of the counts in turn."""
        return (split for split in map(self.of_level, self.counts.levels) if len(split[0]))


def dispersion(labelled: Training, splits: Splits) -> np.ndarray:
    """Give how much more each word's count varies among rows than independent draws would."""
    X, levels = splits.discounted(labelled.X), row_levels(labelled.domains, labelled.pooling)
    squares, expected = np.zeros((2, X.shape[1]))
    for level in splits.counts.levels:
        rows = X[levels == level]
        lengths, totals = rows.sum(axis=1), rows.sum(axis=0)
        sizes = lengths / max(lengths.sum(), 1)
        squares += rows.power(2).sum(axis=0) - 2 * totals * (sizes @ rows)
        squares += totals**2 * (sizes @ sizes)
        expected += totals * (1 - sizes @ sizes)
    return (squares + 0.1) / (expected + 0.1)


def _concentration(labelled: Training, raw: Counts) -> float:
    """Estimate it from how much more often two words of one row agree than two of like rows."""
    X, rows = labelled.X, row_of_cells(labelled.X)
    level = np.searchsorted(raw.levels, row_levels(labelled.domains, labelled.pooling))
    cell = level * labelled.classes + labelled.y
    lengths = X.sum(axis=1)
    others = raw.words.sum(axis=1)[cell] - lengths
    usable = (lengths > 1) & (others > 0)
    if not usable.any():
        return 1e8
    elsewhere = raw.words[cell[rows], X.indices] - X.data
    within = refilled(X, X.data * (X.data - 1)).sum(axis=1)[usable]
    between = refilled(X, X.data * elsewhere).sum(axis=1)[usable]
    lengths, others = lengths[usable], others[usable]
    same = np.average(within / lengths / (lengths - 1), weights=np.sqrt(lengths))
    chance = np.average(between / lengths / others, weights=np.sqrt(lengths))
    return float(np.clip((1 - same) / max(same - chance, 1e-12), 1e-3, 1e8))


class Squares(NamedTuple):
    """Sums of squares with their degrees of freedom, and how each scale raises their means."""

    squares: np.ndarray
    freedom: np.ndarray
    shared_gain: np.ndarray
    domain_gain: np.ndarray
    log_rarity: np.ndarray


def sums_of_squares(splits: Splits, dispersion: np.ndarray, apart: bool = False) -> Squares:
    """Give contrast.stan's sums. Domains that are `apart` have only their scales in common."""
    classes, levels = splits.counts.labels.shape[1], list(splits.by_level())
    if apart and levels:
        often = [words[counts.sum(axis=0) > _LEAST] for words, counts, _ in levels]
        each = [
            _squares(splits, dispersion, [level], kept)
            for level, kept in zip(levels, often, strict=True)
        ]
    else:
        kept = np.flatnonzero(splits.counts.words.sum(axis=0) > _LEAST)
        each = [_squares(splits, dispersion, levels, kept)]
    pooled = _pooled(Squares(*np.hstack(each)))
    free = (classes - 1) / classes  # a word's counts sum to its total, so one of them is not
    return pooled._replace(squares=free * pooled.squares, freedom=free * pooled.freedom)


def _squares(
    splits: Splits, dispersion: np.ndarray, levels: list[Split], kept: np.ndarray
) -> np.ndarray:
    """Give a row for each field of Squares, for the words `kept` in domains with one contrast."""
    classes = splits.counts.labels.shape[1]
    precision, precision_squared, score, square, readings = np.zeros((5, classes, len(kept)))
    for words, counts, size in levels:
        used = np.isin(words, kept)
        present = np.flatnonzero(size)
        at = np.ix_(present, np.searchsorted(kept, words[used]))
        counts, size, noise = counts[present][:, used], size[present], dispersion[words[used]]
        expected = size * counts.sum(axis=0)
        # A class's count moves with its rate less the mean rate, which has this much variance.
        signal = 1 - 2 * size + (size**2).sum()
        reading = (counts / expected - 1) / np.sqrt(signal)
        weight = expected * signal / (1 - size) / noise
        precision[at] += weight
        precision_squared[at] += weight**2
        score[at] += weight * reading
        square[at] += weight * reading**2
        readings[at] += 1
    seen = readings > 0
    rarity = np.broadcast_to(splits.log_rarity[kept], seen.shape)[seen]
    total, between = precision[seen], score[seen] ** 2 / precision[seen]
    typical, more = precision_squared[seen] / total, readings[seen] - 1
    means = Squares(between, np.ones(len(total)), total, typical, rarity)
    scatter = Squares(
        (square[seen] - between).clip(0), more, 0 * total, (total - typical) / more.clip(1), rarity
    )
    return np.hstack([np.array(means), np.array(scatter)[:, more > 0]])


def _pooled(each: Squares) -> Squares:
    logs = [np.log(each.shared_gain + 1e-9), np.log(each.domain_gain + 1e-9), each.log_rarity / 2]
    bins = np.round(np.array(logs) / _BIN).astype(np.int64) + 512
    group = np.unique([1 << 20, 1 << 10, 1] @ bins, return_inverse=True)[1]
    freedom = np.bincount(group, each.freedom)
    means = (np.bincount(group, each.freedom * values) / freedom for values in each[2:])
    return Squares(np.bincount(group, each.squares), freedom, *means)


def pose(training: Training, priors: Priors, sampler: Sampler) -> StanProblem["ContrastPosterior"]:
    """Give contrast.stan its data, with what turns its draws into a posterior."""
    labelled = training.labelled()
    splits = Splits.of(labelled)
    squares = sums_of_squares(splits, dispersion(labelled, splits), labelled.pooling == "none")
    medians, log_sds = np.transpose([priors.shared_scale, priors.domain_scale])
    mean, sd = np.append(np.log(medians), 0), np.append(log_sds, priors.exponent_logit_sd)
    centre, axes = _coordinates(squares, is_hierarchical(training), mean, sd)
    data = {
        **Prevalence.stan_data(splits.counts, labelled, priors),
        "G": len(squares.squares),
        **squares._asdict(),
        "prior_mean": mean,
        "prior_sd": sd,
        "centre": centre,
        "axes": axes,
    }
    texts = _by_domain(training, splits) if priors.background else None

    posterior_from = partial(_posterior, labelled, data, splits, texts, priors.background or 0.0)
    return StanProblem("contrast", data, sampler.with_unit_metric(), posterior_from)


def _posterior(
    labelled: Training,
    data: StanData,
    splits: Splits,
    texts: Training | None,
    background: float,
    draws: Draws,
) -> "ContrastPosterior":
    prevalence, checked = Prevalence.of(data, draws)
    scales = {name: draws.variables[name] for name in _SCALES}
    return ContrastPosterior(
        labelled=labelled,
        sampling=Sampling.of(draws, checked | scales),
        counts=splits.counts,
        prevalence=prevalence,
        scales=Scales(*map(flat, scales.values())),
        splits=splits,
        texts=texts,
        background=background,
    )


def _by_domain(everything: Training, splits: Splits) -> Training:
    """Add up the rows of each domain into one unlabelled row."""
    _, first, codes = np.unique(cell_names(everything.domains), True, True)
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    items = Items(members @ splits.discounted(everything.X), everything.domains[first])
    return everything._replace(items=items, y=np.full(len(first), UNLABELLED))


def _coordinates(
    squares: Squares, private: bool, mean: np.ndarray, sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the mode of the scales' posterior, and a root of the inverse information there."""

    def mean_squares(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the expected mean squares, and the slopes of their logs."""
        exponent = special.expit(point[2])
        rarity = np.exp(exponent * squares.log_rarity)
        shared = rarity * squares.shared_gain * np.exp(2 * point[0])
        domain = rarity * squares.domain_gain * np.exp(2 * point[1]) * private
        tilt = (shared + domain) * squares.log_rarity * exponent * (1 - exponent)
        return 1 + shared + domain, np.array([2 * shared, 2 * domain, tilt]) / (1 + shared + domain)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        (values, slopes), z = mean_squares(point), (point - mean) / sd
        total = squares.freedom @ np.log(values) + squares.squares @ (1 / values) + z @ z
        return total / 2, slopes @ (squares.freedom - squares.squares / values) / 2 + z / sd

    bounds = np.column_stack([mean - 15, mean + 15])
    mode = optimize.minimize(loss, mean, jac=True, method="L-BFGS-B", bounds=bounds).x
    slopes = mean_squares(mode)[1]
    information = (slopes * squares.freedom) @ slopes.T / 2 + np.diag(sd**-2.0)
    return mode, np.linalg.cholesky(np.linalg.inv(information))


class Rates(NamedTuple):
    """The rates of one class in one domain. Each array has an entry for every word."""

    log_mean: np.ndarray
    shared_sd: np.ndarray  # of the log, through the shared term
    domain_sd: np.ndarray
    probability: np.ndarray  # the domain's background times the rate


class Scales(NamedTuple):
    """Draws of the three parameters that contrast.stan samples."""

    shared: np.ndarray
    domain: np.ndarray
    exponent: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class ContrastPosterior(NaiveBayesPosterior):
    """The posterior of contrast.stan, with each word's rates estimated at the scales' medians."""

    scales: Scales
    splits: Splits
    texts: Training | None  # a row for each domain: the words of all its rows, labelled or not
    background: float  # their fraction of its background

    @classmethod
    def from_record(
        cls, labelled: Training, record: Arrays, sampling: Sampling, domains: np.ndarray
    ) -> Self:
        """Make the posterior from a model file's arrays. `domains` has each of the fit's once."""
        splits, background = Splits.of(labelled), float(record.get("background", [0])[0])
        return cls(
            labelled=labelled,
            sampling=sampling,
            counts=splits.counts,
            prevalence=Prevalence.from_record(record),
            scales=Scales(*(record[name] for name in _SCALES)),
            splits=splits,
            texts=rows_from_record(record, labelled, domains) if background else None,
            background=background,
        )

    def to_record(self) -> dict[str, np.ndarray]:
        record = self.prevalence.to_record() | dict(zip(_SCALES, self.scales, strict=True))
        if self.texts is None:
            return record
        return record | rows_record(self.texts) | {"background": np.array([self.background])}

    def provenance(self) -> Provenance:
        return Provenance(
            stan_method("contrast", self.sampling.statistics),
            "The words' rates, by a normal approximation. Contrasts are drawn afterwards, about "
            "their best linear estimates at the medians of the scales.",
        )

    @property
    def _apart(self) -> bool:
        """Whether each domain has a "shared" term of its own, as it has with no pooling."""
        return self.labelled.pooling == "none"

    @cached_property
    def _variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's prior variance in the shared term, and in a domain's own."""
        shared, domain, exponent = map(np.median, self.scales)
        rarity = np.exp(exponent * self.splits.log_rarity)
        return shared**2 * rarity, domain**2 * rarity

    @cached_property
    def _shared_rates(self) -> tuple[np.ndarray, np.ndarray]:
        return self._rates_from(self.splits.by_level())

    def _rates_from(self, levels: Iterable[Split]) -> tuple[np.ndarray, np.ndarray]:
        """Give the shared rates as about Gamma(observed, expected), each (classes, words)."""
        shared_variance, domain_variance = self._variances
        observed = np.tile(1 / shared_variance, (self.labelled.classes, 1))
        expected = observed.copy()
        for words, counts, size in levels:
            by_size = size * counts.sum(axis=0)
            credit = 1 / (1 + by_size * domain_variance[words])
            observed[:, words] += credit * counts
            expected[:, words] += credit * by_size
        return observed, expected

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        scales = {name: Variable((), each) for name, each in zip(_SCALES, self.scales, strict=True)}
        if not self.hierarchical:
            del scales["domain_scale"]
        return super().parameters(domains) | scales

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        """Draw the log rates, centred over the classes."""

        def normal(*name: object) -> np.ndarray:
            return keyed_normal(key_of(self.labelled.seed, *name), features, self.size).T

        common = [normal("shared", k) for k in range(self.labelled.classes)]
        by_domain = [
            [
                rates.log_mean[features]
                + rates.shared_sd[features] * normal(*self._shared_name(k, level))
                + rates.domain_sd[features] * normal("own", k, level)
                for k, rates in enumerate(self._rates(level))
            ]
            for level in row_levels(domains, self.labelled.pooling)
        ]
        observed, expected = (each[:, None, features] for each in self._shared_rates)
        shared = np.log(observed / expected)
        shared = shared + np.sqrt(trigamma(observed + 1)) * common
        each, together = np.transpose(by_domain, (2, 0, 3, 1)), np.transpose(shared, (1, 2, 0))
        variables = {"contrast": Variable(("domain", "feature", "class"), _centred(each))}
        if not self._apart:
            variables["shared_contrast"] = Variable(("feature", "class"), _centred(together))
        return variables

    def logit_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        return self.outcome.shown(self.weights(features, domains)["contrast"].values)

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """Give the shared rate's part in that of a domain's typical token."""
        result = np.ones((self.size, len(domains)))
        scale, exponent = self.scales.domain[:, None], self.scales.exponent[:, None]
        for index, level in enumerate(row_levels(domains, self.labelled.pooling)):
            words, counts, size = self.splits.of_level(level)
            if len(words):
                totals = counts.sum(axis=0)
                order = np.argsort(totals)
                spots = (np.arange(_TYPICAL_WORDS) + 0.5) / _TYPICAL_WORDS * totals.sum()
                typical = order[np.searchsorted(np.cumsum(totals[order]), spots)]
                variance = scale**2 * np.exp(exponent * self.splits.log_rarity[words[typical]])
                parts = [1 / (1 + part * totals[typical] * variance) for part in size]
                result[:, index] = np.mean(parts, axis=(0, 2))
        return result

    def recounted(self, labelled: Training) -> "ContrastPosterior":
        splits = Splits.of(labelled)
        return replace(self, labelled=labelled, counts=splits.counts, splits=splits)

    def log_rates(self, level: str, features: np.ndarray) -> np.ndarray:
        return np.array([rates.log_mean[features] for rates in self._rates(level)])

    def log_evidence(self, level: str, X: sparse.csr_array) -> np.ndarray:
        X = self.splits.discounted(X)
        return np.column_stack([X @ rates.log_mean for rates in self._rates(level)])

    def evidence_noise(self, level: str, X: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
        X, seed = self.splits.discounted(X), self.labelled.seed
        for k, rates in enumerate(self._rates(level)):
            # A word's probability is its rate over the sum of all, so a last row holds that sum.
            common = np.where(rates.probability > 1e-4, rates.probability, 0)
            rows = sparse.vstack([X, sparse.csr_array(common[None])], format="csr")
            terms = [(rates.shared_sd, key_of(seed, *self._shared_name(k, level)))]
            if self.hierarchical:
                terms.append((rates.domain_sd, key_of(seed, "own", k, level)))
            noise = np.sum(
                [
                    project(refilled(rows, rows.data * sd[rows.indices]), key, count)
                    for sd, key in terms
                ],
                axis=0,
            )
            yield noise[:-1] - X.sum(axis=1)[:, None] * noise[-1]

    def _rates(self, level: str) -> Iterator[Rates]:
        """Yield each class's rates. A standard deviation is that after one more occurrence."""
        words, counts, size = self.splits.of_level(level)
        background, totals = self._background(level), counts.sum(axis=0)
        variance = self._variances[1]
        common = self._rates_from([(words, counts, size)]) if self._apart else self._shared_rates
        for k, (observed, expected) in enumerate(zip(*common, strict=True)):
            shared = observed / expected
            shape, rate = shared.copy(), np.ones(len(shared))  # both times the private variance
            shape[words] += variance[words] * counts[k]
            rate[words] += variance[words] * size[k] * totals
            # Unless each class's probabilities sum to one, a row's length counts as evidence.
            mean = shape / rate / (background @ (shape / rate))
            yield Rates(
                np.log(mean),
                shared / shape * np.sqrt(trigamma(observed + 1)),
                np.sqrt(variance / (shape + variance)),
                background * mean,
            )

    def _shared_name(self, k: int, level: str) -> tuple[object, ...]:
        """Give what the shared term's random numbers are keyed by."""
        return ("shared", k, level) if self._apart else ("shared", k)

    def _background(self, level: str) -> np.ndarray:
        """Give a domain's word frequencies, whatever the class."""
        counts = self.counts.of_level(level)[1]
        counts = counts if counts.nnz else self.counts.words
        labelled = counts.sum(axis=0) / counts.sum() if counts.nnz else self.splits.frequency
        if self.texts is None:
            return labelled
        rows = self.texts.X[row_levels(self.texts.domains, self.texts.pooling) == level]
        if not rows.nnz:
            return labelled
        seen = rows.sum(axis=0)
        return (1 - self.background) * labelled + self.background * seen / seen.sum()


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=-1, keepdims=True)
