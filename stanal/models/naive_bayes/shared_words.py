"""A Dirichlet prior on each class's words, fixed or shared by the domains: naive_bayes.stan."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from stanal.arrays import Arrays, flat
from stanal.engine.runs import FIXED_PARAMETERS, Draws, StanData
from stanal.models.items import Training
from stanal.models.naive_bayes.components import (
    ComponentGuess,
    Components,
    guess,
    merge_singles,
    psi_counts,
)
from stanal.models.naive_bayes.counts import Counts, count, row_levels
from stanal.models.naive_bayes.dirichlet import WordGammas, log_dirichlet
from stanal.models.naive_bayes.posterior import (
    NaiveBayesPosterior,
    prevalence_data,
    prevalence_draws,
)
from stanal.models.naive_bayes.settings import Variant, fitted_prior
from stanal.models.noise import key_of
from stanal.models.posterior import Sampling, Variable
from stanal.models.stan_problem import StanProblem, sampling_of

_SHORT_RUN = {"iter_warmup": 40, "iter_sampling": 100}


def pose(training: Training, variant: Variant) -> StanProblem["WordsPosterior"]:
    labelled, hierarchical = training.labelled(), variant.hierarchical
    counts = count(labelled)
    word_prior, kappa_prior = variant.word_prior, variant.kappa_prior
    parts = []
    if hierarchical and word_prior is not None:
        parts = [merge_singles(counts.of_class(k), word_prior) for k in range(training.classes)]
    guesses = [guess(part, *kappa_prior) for part in parts]
    starts = np.cumsum([1] + [len(part.prior) for part in parts])
    data = {
        **prevalence_data(counts, variant),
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
    if not hierarchical:
        options = variant.options | FIXED_PARAMETERS
        return StanProblem(
            "naive_bayes", data, options, partial(_conjugate, labelled, data, word_prior)
        )
    options = variant.nuts(_SHORT_RUN if variant.effort.quick else {})
    assert word_prior is not None
    posterior_from = partial(_hierarchical, labelled, data, word_prior, parts, guesses)
    return StanProblem("naive_bayes", data, options, posterior_from)


def _conjugate(
    labelled: Training, data: StanData, word_prior: np.ndarray | None, draws: Draws
) -> "WordsPosterior":
    arrays, checked = prevalence_draws(data, draws)
    if word_prior is not None:
        arrays["word_prior"] = word_prior
    return WordsPosterior.of(labelled, arrays, sampling_of(draws, checked))


def _hierarchical(
    labelled: Training,
    data: StanData,
    word_prior: np.ndarray,
    parts: list[Components],
    guesses: list[ComponentGuess],
    draws: Draws,
) -> "WordsPosterior":
    (arrays, checked), found = prevalence_draws(data, draws), draws.variables
    gamma_z = np.split(flat(found["gamma_z"]), np.cumsum(data["width"])[:-1], axis=1)
    by_class = zip(parts, guesses, gamma_z, flat(found["excess_z"]).T, strict=True)
    means, variances = np.swapaxes([_psi_moments(*each) for each in by_class], 0, 1)
    arrays |= {"kappa": flat(found["kappa"]), "psi_mean": means, "psi_variance": variances}
    arrays["word_prior"] = word_prior
    sampling = sampling_of(draws, checked | {"kappa": found["kappa"]})
    return WordsPosterior.of(labelled, arrays, sampling)


def _psi_moments(
    words: Components, g: ComponentGuess, z: np.ndarray, excess_z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every word's posterior mean and variance, splitting the merged component again."""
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


def psi_given(counts: Counts, prior: np.ndarray, kappa: np.ndarray) -> dict[str, np.ndarray]:
    """Its mean and variance at one kappa for each class, with no sampling."""
    shapes = np.array([psi_counts(counts.of_class(k), prior, each) for k, each in enumerate(kappa)])
    total = shapes.sum(axis=1, keepdims=True)
    mean = shapes / total
    return {"psi_mean": mean, "psi_variance": mean * (1 - mean) / (total + 1)}


def _joined(pieces: Iterable[np.ndarray | float]) -> np.ndarray:
    return np.hstack([np.zeros(0), *pieces])


class WordsPosterior(NaiveBayesPosterior):
    """Fixed priors are the hierarchy with no uncertainty left above the domains."""

    @classmethod
    def of(cls, labelled: Training, arrays: Arrays, sampling: Sampling) -> Self:
        return cls(labelled, arrays, sampling, count(labelled))

    @classmethod
    def restored(
        cls, labelled: Training, arrays: Arrays, sampling: Sampling, domains: np.ndarray
    ) -> Self:
        return cls.of(labelled, arrays, sampling)

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        variables = super().parameters(domains)
        if self.hierarchical:
            variables["kappa"] = Variable(("class",), self.arrays["kappa"])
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

    def shared_part(self, domains: np.ndarray) -> np.ndarray:
        """The shared model's part in each domain's words, shaped (draws, domains)."""
        if not self.hierarchical:
            return np.full((self.size, len(domains)), float(self.labelled.pooling != "none"))
        levels, kappa = row_levels(domains, self.labelled.pooling), self.arrays["kappa"][:, None]
        tokens = np.array([self.counts.of_level(level)[1].sum(axis=1) for level in levels])
        return (kappa / (kappa + tokens)).mean(axis=2)

    def _counting(self, labelled: Training) -> "WordsPosterior":
        counts, arrays = count(labelled), dict(self.arrays)
        if self.hierarchical:
            arrays |= psi_given(counts, arrays["word_prior"], np.median(arrays["kappa"], axis=0))
        return WordsPosterior(labelled, arrays, self.sampling, counts)

    def _log_rates(self, level: str, features: np.ndarray) -> np.ndarray:
        return np.array([words.log_mean(features) for words in self._words(level)])

    def _log_evidence(self, level: str, X: sparse.csr_array) -> np.ndarray:
        return np.column_stack([words.log_marginal(X) for words in self._words(level)])

    def _log_noise(self, level: str, X: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
        seed = self.labelled.seed
        for k, words in enumerate(self._words(level)):
            yield words.log_noise(X, key_of(seed, "words", k, level), key_of(seed, "psi", k), count)

    def _words(self, level: str) -> Iterator[WordGammas]:
        """Class after class."""
        labels, counts = self.counts.of_level(level)
        frequencies, tokens = counts.sum(axis=0), counts.sum(axis=1)
        for k in range(self.labelled.classes):
            own = counts[[k]].toarray()[0]
            if self.hierarchical:
                kappa = np.median(self.arrays["kappa"][:, k])  # its mean may not exist
                mean, variance = self.arrays["psi_mean"][k], self.arrays["psi_variance"][k]
                yield WordGammas.of(own, kappa * mean, kappa**2 * variance)
            else:
                yield WordGammas.of(own, self._fixed_prior(frequencies, labels, tokens, k), 0.0)

    def _fixed_prior(
        self, frequencies: np.ndarray, labels: np.ndarray, tokens: np.ndarray, k: int
    ) -> np.ndarray:
        if "word_prior" in self.arrays:
            return self.arrays["word_prior"]
        return fitted_prior(frequencies, labels, tokens, k)

    def _psi(self, k: int, features: np.ndarray) -> np.ndarray | None:
        """Draws with the posterior's mean and variance, shaped (draws, features)."""
        if not self.hierarchical:
            return None
        mean = self.arrays["psi_mean"][k, features]
        variance = self.arrays["psi_variance"][k, features]
        total = (mean * (1 - mean) / variance.clip(1e-30) - 1).clip(1e-3, 1e15)
        counts = np.stack([mean * total, (1 - mean) * total], axis=-1)
        draws = log_dirichlet(
            self._rng("psi", k), np.broadcast_to(counts, (self.size, *counts.shape))
        )
        return np.exp(draws[:, :, 0])

    def _log_words(
        self, level: str, k: int, features: np.ndarray, psi: np.ndarray | None
    ) -> np.ndarray:
        """Conjugate draws of these words' log probabilities, with all other words as one."""
        labels, counts = self.counts.of_level(level)
        own = counts[[k]].toarray()[0]
        if psi is None:
            prior = self._fixed_prior(counts.sum(axis=0), labels, counts.sum(axis=1), k)
            kappa, asked = prior.sum(), np.tile((own + prior)[features], (self.size, 1))
        else:
            kappa = self.arrays["kappa"][:, k, None]
            asked = own[features] + kappa * psi
        rest = own.sum() + kappa - asked.sum(axis=1, keepdims=True)
        return log_dirichlet(self._rng("words", k, level), np.hstack([asked, rest]))[:, :-1]
