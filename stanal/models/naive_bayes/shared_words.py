"""A Dirichlet prior on each class's words, fixed or shared by the domains: naive_bayes.stan.

A guess at the posterior centres and scales NUTS's coordinates. It follows the Chinese restaurant
view of the Dirichlet-multinomial: of a word's count in a domain, some "tables" were drawn afresh
from psi, and given those psi is conjugate.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, sparse
from scipy.special import digamma, gammaln, polygamma, softmax

from stanal.arrays import Arrays, flat, in_c_order
from stanal.data.items import Training
from stanal.data.noise import key_of, project
from stanal.engine.runs import FIXED_PARAMETERS, Draws, StanData
from stanal.models.model import Provenance, Sampler, Sampling, StanProblem, Variable, stan_method
from stanal.models.naive_bayes.counts import (
    Counts,
    Priors,
    count,
    fitted_prior,
    is_hierarchical,
    refilled,
    row_levels,
)
from stanal.models.naive_bayes.posterior import (
    NaiveBayesPosterior,
    Prevalence,
    log_dirichlet,
    trigamma,
)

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
    """The centres and the units of the sampler's coordinates for one class."""

    excess_centre: float
    excess_unit: float
    gamma_centre: np.ndarray
    gamma_unit: np.ndarray
    gamma_slope: np.ndarray
    gamma_total: float


def merge_singles(counts: sparse.csr_array, prior: np.ndarray) -> Components:
    """Merge the words that no domain repeats, which is exact. `counts` is (domains, features)."""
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
    """Give the Dirichlet counts of psi given kappa, with the tables at their expected number."""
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


class WordGammas(NamedTuple):
    """Word probabilities proportional to independent Gamma(shape, scale) variables.

    With equal scales this is a Dirichlet, and all that follows is exact. Uncertainty about the
    shared words adds to a word's scale, so that its mean and variance are the posterior's.
    """

    shape: np.ndarray
    scale: np.ndarray
    seen: np.ndarray  # the columns that have counts

    @classmethod
    def of(
        cls, counts: np.ndarray, prior_mean: np.ndarray, prior_variance: np.ndarray | float
    ) -> "WordGammas":
        """Add a domain's counts to Dirichlet counts that have this mean and variance."""
        mean = counts + prior_mean
        scale = 1 + prior_variance / mean
        return cls(mean / scale, scale, np.flatnonzero(counts))

    def log_mean(self, features: np.ndarray) -> np.ndarray:
        """Give the logs of these words' mean probabilities."""
        mean = self.shape * self.scale
        return np.log(mean[features] / mean.sum())

    def log_marginal(self, X: sparse.csr_array) -> np.ndarray:
        """Give the Dirichlet-multinomial log probability of each row's words, in a given order."""
        shape, many = self.shape[X.indices], X.data > 1
        rising = np.log(shape)
        rising[many] = gammaln(shape[many] + X.data[many]) - gammaln(shape[many])
        mean = self.shape * self.scale
        scale = mean @ self.scale / mean.sum()
        total, lengths = mean.sum() / scale, X.sum(axis=1)
        words = refilled(X, rising).sum(axis=1) + X @ np.log(self.scale)
        return words - lengths * np.log(scale) - gammaln(total + lengths) + gammaln(total)

    def log_noise(
        self, X: sparse.csr_array, domain_key: int, shared_key: int, count: int
    ) -> np.ndarray:
        """Draw each row's log likelihood about its mean, by a normal approximation.

        A word's variance is the one that it has once the row's own count is added. Without that,
        words never seen would swamp the rest, though a row that holds them tells of them too.
        """
        mean = self.shape * self.scale
        centre = sparse.csr_array(
            (mean[self.seen] / mean.sum(), self.seen, [0, len(self.seen)]), (1, X.shape[1])
        )
        rows = sparse.vstack([X, centre], format="csr")
        variance = trigamma(self.shape[rows.indices] + np.maximum(rows.data, 1))
        private = 1 / self.scale[rows.indices]
        noise = project(refilled(rows, rows.data * np.sqrt(variance * private)), domain_key, count)
        if (private < 1).any():
            noise += project(
                refilled(rows, rows.data * np.sqrt(variance * (1 - private))), shared_key, count
            )
        return noise[:-1] - X.sum(axis=1)[:, None] * noise[-1]


@dataclass(frozen=True, eq=False)
class SharedWords:
    """The level above the domains: each class's word probabilities psi, and their weight kappa."""

    kappa: np.ndarray  # (draws, classes)
    psi_mean: np.ndarray  # (classes, words)
    psi_variance: np.ndarray

    def __post_init__(self) -> None:
        in_c_order(self)

    @classmethod
    def given_kappa(cls, counts: Counts, prior: np.ndarray, kappa: np.ndarray) -> "SharedWords":
        """Work out psi's moments at the median of kappa's draws, with no sampling."""
        medians = enumerate(np.median(kappa, axis=0))
        shapes = np.array([psi_counts(counts.of_class(k), prior, each) for k, each in medians])
        total = shapes.sum(axis=1, keepdims=True)
        mean = shapes / total
        return cls(kappa, mean, mean * (1 - mean) / (total + 1))


def pose(training: Training, priors: Priors, sampler: Sampler) -> StanProblem["WordsPosterior"]:
    """Give naive_bayes.stan its data, with what turns its draws into a posterior."""
    labelled, hierarchical = training.labelled(), is_hierarchical(training)
    counts, word_prior = count(labelled), priors.word_counts(training, transductive=False)
    kappa_prior, parts = priors.kappa_or_usual, []
    if hierarchical and word_prior is not None:
        parts = [merge_singles(counts.of_class(k), word_prior) for k in range(training.classes)]
    guesses = [guess(part, *kappa_prior) for part in parts]
    starts = np.cumsum([1] + [len(part.prior) for part in parts])
    data = {
        **Prevalence.stan_data(counts, labelled, priors),
        "tokens": counts.tokens,
        "W": int(starts[-1] - 1),
        "width": np.diff(starts),
        "singles": _joined(part.singles for part in parts),
        "C": sum(len(part.cell_count) for part in parts),
        "cell_component": _joined(
            part.cell_component + start for part, start in zip(parts, starts, strict=False)
        ).astype(int),
        "cell_count": _joined(part.cell_count for part in parts),
        "word_prior": _joined(part.prior for part in parts),
        "kappa_prior": kappa_prior,
        **{name: _joined(getattr(g, name) for g in guesses) for name in ComponentGuess._fields},
    }
    options = sampler.with_unit_metric() | ({} if hierarchical else FIXED_PARAMETERS)
    posterior_from = partial(_posterior, labelled, data, word_prior, parts, guesses)
    return StanProblem("naive_bayes", data, options, posterior_from)


def _posterior(
    labelled: Training,
    data: StanData,
    word_prior: np.ndarray | None,
    parts: list[Components],
    guesses: list[ComponentGuess],
    draws: Draws,
) -> "WordsPosterior":
    """Undo the sampler's coordinates, and check the draws."""
    (prevalence, checked), drawn, shared = Prevalence.of(data, draws), draws.variables, None
    if parts:
        gamma_z = np.split(flat(drawn["gamma_z"]), np.cumsum(data["width"])[:-1], axis=1)
        by_class = zip(parts, guesses, gamma_z, flat(drawn["excess_z"]).T, strict=True)
        means, variances = np.swapaxes([_psi_moments(*each) for each in by_class], 0, 1)
        shared = SharedWords(flat(drawn["kappa"]), means, variances)
        checked["kappa"] = drawn["kappa"]
    return WordsPosterior(
        labelled=labelled,
        sampling=Sampling.of(draws, checked),
        counts=count(labelled),
        prevalence=prevalence,
        word_prior=word_prior,
        shared=shared,
    )


def _psi_moments(
    words: Components, g: ComponentGuess, z: np.ndarray, excess_z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give every word's posterior mean and variance, splitting the merged component again."""
    logs = g.gamma_centre + g.gamma_unit * z + np.outer(np.tanh(excess_z / 4), g.gamma_slope)
    psi = softmax(logs, axis=1)
    first, second = psi.mean(axis=0), (psi**2).mean(axis=0)
    size, total = len(words.repeated), words.others.sum()
    is_repeated = np.zeros(size + len(words.others), dtype=bool)
    is_repeated[words.repeated] = True
    mean, square = np.empty(len(is_repeated)), np.empty(len(is_repeated))
    mean[is_repeated], square[is_repeated] = first[:size], second[:size]
    mean[~is_repeated] = first[-1] * words.others / total
    square[~is_repeated] = second[-1] * words.others * (words.others + 1) / (total * (total + 1))
    return mean, (square - mean**2).clip(0)


def _joined(pieces: Iterable[np.ndarray | float]) -> np.ndarray:
    return np.hstack([np.zeros(0), *pieces])


@dataclass(frozen=True, eq=False, kw_only=True)
class WordsPosterior(NaiveBayesPosterior):
    """The posterior of naive_bayes.stan, with each domain's words integrated out."""

    word_prior: np.ndarray | None  # None leaves it to `fitted_prior`
    shared: SharedWords | None  # None where there is no hierarchy

    @classmethod
    def from_record(cls, labelled: Training, record: Arrays, sampling: Sampling) -> Self:
        """Make the posterior from a model file's arrays."""
        shared = None
        if "kappa" in record:
            shared = SharedWords(record["kappa"], record["psi_mean"], record["psi_variance"])
        return cls(
            labelled=labelled,
            sampling=sampling,
            counts=count(labelled),
            prevalence=Prevalence.from_record(record),
            word_prior=record.get("word_prior"),
            shared=shared,
        )

    def to_record(self) -> dict[str, np.ndarray]:
        record = self.prevalence.to_record()
        if self.word_prior is not None:
            record["word_prior"] = self.word_prior
        if shared := self.shared:
            record["kappa"] = shared.kappa
            record |= {"psi_mean": shared.psi_mean, "psi_variance": shared.psi_variance}
        return record

    def provenance(self) -> Provenance:
        words = "Each domain's word probabilities, which are drawn afterwards from their conjugate"
        if self.shared is None:
            return Provenance("Exact draws from naive_bayes.stan", f"{words} posterior")
        return Provenance(
            stan_method("naive_bayes", self.sampling.statistics),
            f"{words} posterior. The shared ones keep only their means and variances.",
        )

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        variables = super().parameters(domains)
        if self.shared:
            variables["kappa"] = Variable(("class",), self.shared.kappa)
        return variables

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        classes = range(self.labelled.classes)
        psi = [self._psi(k, features) for k in classes]
        logs = [
            [self._log_words(level, k, features, psi[k]) for k in classes]
            for level in row_levels(domains, self.labelled.pooling)
        ]
        words = np.exp(logs).transpose(2, 0, 3, 1)
        variables = {"word_probability": Variable(("domain", "feature", "class"), words)}
        if self.hierarchical:
            shared = np.transpose(np.array(psi), (1, 2, 0))
            variables["shared_word_probability"] = Variable(("feature", "class"), shared)
        return variables

    def logit_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        words = self.weights(features, domains)["word_probability"].values
        return self.outcome.shown(np.log(words.clip(1e-300)))

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """Give `kappa / (kappa + tokens)`, the shared model's part in each domain's words."""
        if self.shared is None:
            return np.full((self.size, len(domains)), float(self.labelled.pooling != "none"))
        levels, kappa = row_levels(domains, self.labelled.pooling), self.shared.kappa[:, None]
        tokens = np.array([self.counts.of_level(level)[1].sum(axis=1) for level in levels])
        return (kappa / (kappa + tokens)).mean(axis=2)

    def recounted(self, labelled: Training) -> "WordsPosterior":
        counts, shared = count(labelled), self.shared
        if shared and self.word_prior is not None:
            shared = SharedWords.given_kappa(counts, self.word_prior, shared.kappa)
        return replace(self, labelled=labelled, counts=counts, shared=shared)

    def log_rates(self, level: str, features: np.ndarray) -> np.ndarray:
        return np.array([words.log_mean(features) for words in self._words(level)])

    def log_evidence(self, level: str, X: sparse.csr_array) -> np.ndarray:
        return np.column_stack([words.log_marginal(X) for words in self._words(level)])

    def evidence_noise(self, level: str, X: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
        seed = self.labelled.seed
        for k, words in enumerate(self._words(level)):
            yield words.log_noise(X, key_of(seed, "words", k, level), key_of(seed, "psi", k), count)

    def _words(self, level: str) -> Iterator[WordGammas]:
        """Yield the posterior of each class's words in one domain."""
        labels, counts = self.counts.of_level(level)
        frequencies, tokens = counts.sum(axis=0), counts.sum(axis=1)
        for k in range(self.labelled.classes):
            of_class = counts[[k]].toarray()[0]
            if self.shared:
                kappa = np.median(self.shared.kappa[:, k])  # its mean may not exist
                mean, variance = self.shared.psi_mean[k], self.shared.psi_variance[k]
                yield WordGammas.of(of_class, kappa * mean, kappa**2 * variance)
            else:
                yield WordGammas.of(
                    of_class, self._fixed_prior(frequencies, labels, tokens, k), 0.0
                )

    def _fixed_prior(
        self, frequencies: np.ndarray, labels: np.ndarray, tokens: np.ndarray, k: int
    ) -> np.ndarray:
        if self.word_prior is not None:
            return self.word_prior
        return fitted_prior(frequencies, labels, tokens, k)

    def _psi(self, k: int, features: np.ndarray) -> np.ndarray | None:
        """Draw class k's shared probabilities by their mean and variance: (draws, features)."""
        if self.shared is None:
            return None
        mean, variance = self.shared.psi_mean[k, features], self.shared.psi_variance[k, features]
        total = (mean * (1 - mean) / variance.clip(1e-30) - 1).clip(1e-3, 1e15)
        counts = np.stack([mean * total, (1 - mean) * total], axis=-1)
        draws = log_dirichlet(
            self._rng("psi", k), np.broadcast_to(counts, (self.size, *counts.shape))
        )
        return np.exp(draws[:, :, 0])

    def _log_words(
        self, level: str, k: int, features: np.ndarray, psi: np.ndarray | None
    ) -> np.ndarray:
        """Draw these words' log probabilities from their posterior, with all others as one."""
        labels, counts = self.counts.of_level(level)
        of_class = counts[[k]].toarray()[0]
        if self.shared is None:
            prior = self._fixed_prior(counts.sum(axis=0), labels, counts.sum(axis=1), k)
            kappa, asked = prior.sum(), np.tile((of_class + prior)[features], (self.size, 1))
        else:
            kappa = self.shared.kappa[:, k, None]
            asked = of_class[features] + kappa * psi
        rest = of_class.sum() + kappa - asked.sum(axis=1, keepdims=True)
        return log_dirichlet(self._rng("words", k, level), np.hstack([asked, rest]))[:, :-1]
