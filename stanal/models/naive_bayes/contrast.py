"""Domains that share the contrast between classes, and not their backgrounds: contrast.stan.

Given the scales, a rate is estimated by credibility: the best estimate that is linear in the
counts, which for a gamma prior and Poisson counts is the posterior mean.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, sparse, special

from stanal.arrays import Arrays, flat
from stanal.engine.runs import Draws, StanData
from stanal.models.domains import cell_names
from stanal.models.items import UNLABELLED, Training
from stanal.models.naive_bayes.counts import refilled, row_levels, rows_as_arrays, rows_from_arrays
from stanal.models.naive_bayes.dirichlet import trigamma
from stanal.models.naive_bayes.posterior import (
    NaiveBayesPosterior,
    prevalence_data,
    prevalence_draws,
)
from stanal.models.naive_bayes.settings import Variant
from stanal.models.naive_bayes.splits import Split, Splits, Squares, dispersion, sums_of_squares
from stanal.models.noise import key_of, keyed_normal, project
from stanal.models.posterior import Sampling, Variable
from stanal.models.stan_problem import StanProblem, sampling_of

_EXPONENT_DEVIATION = 1.2  # of its logit, which makes it nearly uniform
_RUN = {"iter_warmup": 200, "iter_sampling": 600}
_SCALES = ("shared_scale", "domain_scale", "exponent")
_TYPICAL_WORDS = 200  # that stand for a domain's tokens in `shared_part`


def pose(training: Training, variant: Variant) -> StanProblem["ContrastPosterior"]:
    labelled = training.labelled()
    splits = Splits.of(labelled)
    squares = sums_of_squares(splits, dispersion(labelled, splits), labelled.pooling == "none")
    mean = np.append(np.log(variant.scale_priors[:, 0]), 0)
    deviation = np.append(variant.scale_priors[:, 1], _EXPONENT_DEVIATION)
    centre, axes = _coordinates(squares, variant.hierarchical, mean, deviation)
    data = {
        **prevalence_data(splits.counts, variant),
        "G": len(squares.squares),
        **squares._asdict(),
        "prior_mean": mean,
        "prior_deviation": deviation,
        "centre": centre,
        "axes": axes,
    }
    kept, domains = {}, training.domains[:0]
    if variant.background:
        texts = _by_domain(training, splits)
        kept = rows_as_arrays(texts) | {"background": np.array([variant.background])}
        domains = texts.domains
    posterior_from = partial(_posterior, labelled, domains, data, kept)
    return StanProblem("contrast", data, variant.nuts(_RUN), posterior_from)


def _posterior(
    labelled: Training, domains: np.ndarray, data: StanData, kept: Arrays, draws: Draws
) -> "ContrastPosterior":
    arrays, checked = prevalence_draws(data, draws)
    arrays |= {**kept, **{name: flat(draws.variables[name]) for name in _SCALES}}
    sampling = sampling_of(draws, checked | {name: draws.variables[name] for name in _SCALES})
    return ContrastPosterior.restored(labelled, arrays, sampling, domains)


def _by_domain(everything: Training, splits: Splits) -> Training:
    """The rows of each domain added up, as one unlabelled row."""
    _, first, codes = np.unique(cell_names(everything.domains), True, True)
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    X, y = members @ splits.discounted(everything.X), np.full(len(first), UNLABELLED)
    return everything._replace(X=X, y=y, domains=everything.domains[first], numbers=None)


def _coordinates(
    found: Squares, private: bool, mean: np.ndarray, deviation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mode of the scales' posterior, and a root of the inverse information there."""

    def mean_squares(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their values, and the slopes of their logs."""
        exponent = special.expit(free[2])
        rarity = np.exp(exponent * found.log_rarity)
        shared = rarity * found.shared_gain * np.exp(2 * free[0])
        own = rarity * found.domain_gain * np.exp(2 * free[1]) * private
        tilt = (shared + own) * found.log_rarity * exponent * (1 - exponent)
        return 1 + shared + own, np.array([2 * shared, 2 * own, tilt]) / (1 + shared + own)

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        (values, slopes), z = mean_squares(free), (free - mean) / deviation
        total = found.freedom @ np.log(values) + found.squares @ (1 / values) + z @ z
        return total / 2, slopes @ (found.freedom - found.squares / values) / 2 + z / deviation

    bounds = np.column_stack([mean - 15, mean + 15])
    mode = optimize.minimize(loss, mean, jac=True, method="L-BFGS-B", bounds=bounds).x
    slopes = mean_squares(mode)[1]
    information = (slopes * found.freedom) @ slopes.T / 2 + np.diag(deviation**-2.0)
    return mode, np.linalg.cholesky(np.linalg.inv(information))


class Rates(NamedTuple):
    """One class in one domain. Each array has an entry for every word."""

    log_mean: np.ndarray
    shared_deviation: np.ndarray  # of the log, through the shared term
    own_deviation: np.ndarray
    probability: np.ndarray  # the domain's background times the rate


@dataclass(frozen=True, eq=False)
class ContrastPosterior(NaiveBayesPosterior):
    splits: Splits
    texts: Training | None  # a row for each domain: the words of all its rows, labelled or not

    @classmethod
    def restored(
        cls, labelled: Training, arrays: Arrays, sampling: Sampling, domains: np.ndarray
    ) -> Self:
        splits = Splits.of(labelled)
        texts = rows_from_arrays(arrays, labelled, domains) if "background" in arrays else None
        return cls(labelled, arrays, sampling, splits.counts, splits, texts)

    @property
    def _apart(self) -> bool:
        """With no pooling, each domain has a "shared" term of its own."""
        return self.labelled.pooling == "none"

    @cached_property
    def _variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's in the shared term, and in a domain's own."""
        shared, own, exponent = (np.median(self.arrays[name]) for name in _SCALES)
        rarity = np.exp(exponent * self.splits.log_rarity)
        return shared**2 * rarity, own**2 * rarity

    @cached_property
    def _shared_rates(self) -> tuple[np.ndarray, np.ndarray]:
        return self._rates_from(self.splits.by_level())

    def _rates_from(self, levels: Iterable[Split]) -> tuple[np.ndarray, np.ndarray]:
        """They are about Gamma(observed, expected), both shaped (classes, words)."""
        shared_variance, own_variance = self._variances
        observed = np.tile(1 / shared_variance, (self.labelled.classes, 1))
        expected = observed.copy()
        for words, counts, share in levels:
            by_size = share * counts.sum(axis=0)
            credit = 1 / (1 + by_size * own_variance[words])
            observed[:, words] += credit * counts
            expected[:, words] += credit * by_size
        return observed, expected

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        names = [name for name in _SCALES if self.hierarchical or name != "domain_scale"]
        return super().parameters(domains) | {n: Variable((), self.arrays[n]) for n in names}

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        """Log rates, centred over the classes."""

        def normal(*name: object) -> np.ndarray:
            return keyed_normal(key_of(self.labelled.seed, *name), features, self.size).T

        common = [normal("shared", k) for k in range(self.labelled.classes)]
        own = [
            [
                rates.log_mean[features]
                + rates.shared_deviation[features] * normal(*self._shared_name(k, level))
                + rates.own_deviation[features] * normal("own", k, level)
                for k, rates in enumerate(self._rates(level))
            ]
            for level in row_levels(domains, self.labelled.pooling)
        ]
        observed, expected = (each[:, None, features] for each in self._shared_rates)
        shared = np.log(observed / expected)
        shared = shared + np.sqrt(trigamma(observed + 1)) * common
        each, together = np.transpose(own, (2, 0, 3, 1)), np.transpose(shared, (1, 2, 0))
        variables = {"contrast": Variable(("domain", "feature", "class"), _centred(each))}
        if not self._apart:
            variables["shared_contrast"] = Variable(("feature", "class"), _centred(together))
        return variables

    def logit_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        return self.outcome.shown(self.weights(features, domains)["contrast"].values)

    def shared_part(self, domains: np.ndarray) -> np.ndarray:
        """The shared rate's part in that of a domain's typical token: (draws, domains)."""
        result = np.ones((self.size, len(domains)))
        scale, exponent = self.arrays["domain_scale"][:, None], self.arrays["exponent"][:, None]
        for index, level in enumerate(row_levels(domains, self.labelled.pooling)):
            words, counts, share = self.splits.of_level(level)
            if len(words):
                totals = counts.sum(axis=0)
                order = np.argsort(totals)
                spots = (np.arange(_TYPICAL_WORDS) + 0.5) / _TYPICAL_WORDS * totals.sum()
                typical = order[np.searchsorted(np.cumsum(totals[order]), spots)]
                variance = scale**2 * np.exp(exponent * self.splits.log_rarity[words[typical]])
                parts = [1 / (1 + part * totals[typical] * variance) for part in share]
                result[:, index] = np.mean(parts, axis=(0, 2))
        return result

    def _counting(self, labelled: Training) -> "ContrastPosterior":
        splits = Splits.of(labelled)
        return replace(self, labelled=labelled, counts=splits.counts, splits=splits)

    def _log_rates(self, level: str, features: np.ndarray) -> np.ndarray:
        return np.array([rates.log_mean[features] for rates in self._rates(level)])

    def _log_evidence(self, level: str, X: sparse.csr_array) -> np.ndarray:
        X = self.splits.discounted(X)
        return np.column_stack([X @ rates.log_mean for rates in self._rates(level)])

    def _log_noise(self, level: str, X: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
        X, seed = self.splits.discounted(X), self.labelled.seed
        for k, rates in enumerate(self._rates(level)):
            # A word's probability is its rate over the sum of all, so a last row holds that sum.
            common = np.where(rates.probability > 1e-4, rates.probability, 0)
            rows = sparse.vstack([X, sparse.csr_array(common[None])], format="csr")
            terms = [(rates.shared_deviation, key_of(seed, *self._shared_name(k, level)))]
            if self.hierarchical:
                terms.append((rates.own_deviation, key_of(seed, "own", k, level)))
            noise = np.sum(
                [
                    project(refilled(rows, rows.data * deviation[rows.indices]), key, count)
                    for deviation, key in terms
                ],
                axis=0,
            )
            yield noise[:-1] - X.sum(axis=1)[:, None] * noise[-1]

    def _rates(self, level: str) -> Iterator[Rates]:
        """Class by class. As in `WordGammas`, a deviation is that after one more occurrence."""
        words, counts, share = self.splits.of_level(level)
        background, totals = self._background(level), counts.sum(axis=0)
        variance = self._variances[1]
        common = self._rates_from([(words, counts, share)]) if self._apart else self._shared_rates
        for k, (observed, expected) in enumerate(zip(*common, strict=True)):
            shared = observed / expected
            shape, rate = shared.copy(), np.ones(len(shared))  # both times the private variance
            shape[words] += variance[words] * counts[k]
            rate[words] += variance[words] * share[k] * totals
            # Unless each class's probabilities sum to one, a row's length counts as evidence.
            mean = shape / rate / (background @ (shape / rate))
            yield Rates(
                np.log(mean),
                shared / shape * np.sqrt(trigamma(observed + 1)),
                np.sqrt(variance / (shape + variance)),
                background * mean,
            )

    def _shared_name(self, k: int, level: str) -> tuple[object, ...]:
        """What the shared term's random numbers are keyed by."""
        return ("shared", k, level) if self._apart else ("shared", k)

    def _background(self, level: str) -> np.ndarray:
        counts = self.counts.of_level(level)[1]
        counts = counts if counts.nnz else self.counts.words
        own = counts.sum(axis=0) / counts.sum() if counts.nnz else self.splits.frequency
        if self.texts is None:
            return own
        rows = self.texts.X[row_levels(self.texts.domains, self.texts.pooling) == level]
        if not rows.nnz:
            return own
        seen, share = rows.sum(axis=0), self.arrays["background"][0]
        return (1 - share) * own + share * seen / seen.sum()


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=-1, keepdims=True)
