"""Predictions and parameters when domains share the contrast between classes.

Given the scales, a rate is estimated by credibility: the best estimate that is linear in the
counts, which for a gamma prior and Poisson counts is the posterior mean.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from stanal.models.naive_bayes.contrast.problem import SCALES
from stanal.models.naive_bayes.contrast.splits import Splits
from stanal.models.naive_bayes.counts import refilled, row_levels
from stanal.models.naive_bayes.posterior import NaiveBayesPosterior
from stanal.models.naive_bayes.words import trigamma
from stanal.models.noise import key_of, keyed_normal, project
from stanal.models.posterior import Training, Variable

_PULL_WORDS = 200


class Rates(NamedTuple):
    """One class in one domain. Each array has an entry for every word."""

    log_mean: np.ndarray
    shared_deviation: np.ndarray  # of the log, through the shared term
    own_deviation: np.ndarray
    probability: np.ndarray  # the domain's background times the rate


class ContrastPosterior(NaiveBayesPosterior):
    def __init__(
        self, labelled: Training, arrays: dict[str, np.ndarray], texts: Training | None = None
    ) -> None:
        """`texts` has a row for each domain: the words of all its rows, labelled or not."""
        self.splits, self.texts = Splits.of(labelled), texts
        super().__init__(labelled, arrays, self.splits.counts)
        shared, own, exponent = (np.median(arrays[name]) for name in SCALES)
        rarity = np.exp(exponent * self.splits.log_rarity)
        self.own_variance = own**2 * rarity
        # The shared rates are about Gamma(observed, expected).
        self.observed = np.tile(1 / (shared**2 * rarity), (labelled.classes, 1))
        self.expected = self.observed.copy()
        for words, counts, share in self.splits.by_level():
            expected = share * counts.sum(axis=0)
            credit = 1 / (1 + expected * self.own_variance[words])
            self.observed[:, words] += credit * counts
            self.expected[:, words] += credit * expected

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        names = [name for name in SCALES if self.hierarchical or name != "domain_scale"]
        return super().parameters(domains) | {n: Variable((), self.arrays[n]) for n in names}

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        """Log rates, centred over the classes."""

        def normal(*name: object) -> np.ndarray:
            return keyed_normal(key_of(self.labelled.seed, *name), features, self.size).T

        common = [normal("shared", k) for k in range(self.labelled.classes)]
        own = [
            [
                rates.log_mean[features]
                + rates.shared_deviation[features] * common[k]
                + rates.own_deviation[features] * normal("own", k, level)
                for k, rates in enumerate(self._rates(level))
            ]
            for level in row_levels(domains, self.labelled.pooling)
        ]
        observed = self.observed[:, None, features]
        shared = np.log(observed / self.expected[:, None, features])
        shared = shared + np.sqrt(trigamma(observed + 1)) * common
        each, together = np.transpose(own, (2, 0, 3, 1)), np.transpose(shared, (1, 2, 0))
        return {
            "contrast": Variable(("domain", "feature", "class"), _centred(each)),
            "shared_contrast": Variable(("feature", "class"), _centred(together)),
        }

    def log_likelihood(self) -> np.ndarray:
        """Of each labelled row's class, given its words."""
        X, y, domains = self.labelled[:3]
        result = np.empty((self.size, len(y)))
        step = max(10_000_000 // (self.size * self.labelled.classes), 1)
        for start in range(0, len(y), step):
            rows = slice(start, start + step)
            noise = self.logit_noise(X[rows], domains[rows], np.arange(self.size))
            noise += self.log_joint(X[rows], domains[rows])[:, None] - noise.mean(1, keepdims=True)
            result[:, rows] = special.log_softmax(noise, axis=2)[
                np.arange(len(noise)), :, y[rows]
            ].T
        return result

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """The shared rate's part in that of a domain's typical token: (draws, domains)."""
        result = np.ones((self.size, len(domains)))
        scale, exponent = self.arrays["domain_scale"][:, None], self.arrays["exponent"][:, None]
        for index, level in enumerate(row_levels(domains, self.labelled.pooling)):
            words, counts, share = self.splits.of_level(level)
            if len(words):
                totals = counts.sum(axis=0)
                order = np.argsort(totals)
                spots = (np.arange(_PULL_WORDS) + 0.5) / _PULL_WORDS * totals.sum()
                typical = order[np.searchsorted(np.cumsum(totals[order]), spots)]
                variance = scale**2 * np.exp(exponent * self.splits.log_rarity[words[typical]])
                parts = [1 / (1 + part * totals[typical] * variance) for part in share]
                result[:, index] = np.mean(parts, axis=(0, 2))
        return result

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
            terms = [(rates.shared_deviation, key_of(seed, "shared", k))]
            terms += [(rates.own_deviation, key_of(seed, "own", k, level))] * self.hierarchical
            noise = np.sum(
                [
                    project(refilled(rows, rows.data * deviation[rows.indices]), key, count)
                    for deviation, key in terms
                ],
                axis=0,
            )
            yield noise[:-1] - X.sum(axis=1)[:, None] * noise[-1]

    def _rates(self, level: str) -> Iterator[Rates]:
        """Class after class. As in `Words`, a deviation is that left after one more occurrence."""
        words, counts, share = self.splits.of_level(level)
        background, totals, variance = (
            self._background(level),
            counts.sum(axis=0),
            self.own_variance,
        )
        for k, observed in enumerate(self.observed):
            shared = observed / self.expected[k]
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
