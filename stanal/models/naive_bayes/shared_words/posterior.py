"""Predictions and parameters under a Dirichlet prior on each class's words."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from stanal.models.naive_bayes.counts import Counts, count, row_levels
from stanal.models.naive_bayes.posterior import NaiveBayesPosterior
from stanal.models.naive_bayes.settings import fitted_prior
from stanal.models.naive_bayes.words import Words, log_dirichlet
from stanal.models.noise import key_of
from stanal.models.posterior import Training, Variable


class WordsPosterior(NaiveBayesPosterior):
    """Fixed priors are the hierarchy with no uncertainty left above the domains."""

    def __init__(
        self, labelled: Training, arrays: dict[str, np.ndarray], counts: Counts | None = None
    ) -> None:
        super().__init__(labelled, arrays, count(labelled) if counts is None else counts)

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

    def log_likelihood(self) -> np.ndarray:
        """Of each labelled row's class and words together."""
        X, y = self.labelled.X, self.labelled.y
        result = np.empty((self.size, len(y)))
        for k in np.unique(y):
            vocabulary = np.unique(X[y == k].indices)
            psi = self._psi(k, vocabulary)
            for level, members in self._by_level(self.labelled.domains):
                rows = members & (y == k)
                used = np.unique(X[rows].indices)
                shared = None if psi is None else psi[:, np.searchsorted(vocabulary, used)]
                logs = self._log_words(level, k, used, shared)
                prevalence = self._prevalence(level)[:, k, None].clip(1e-300)
                result[:, rows] = (X[rows][:, used] @ logs.T).T + np.log(prevalence)
        return result

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """The shared model's part in each domain's words, shaped (draws, domains)."""
        if not self.hierarchical:
            return np.full((self.size, len(domains)), float(self.labelled.pooling != "none"))
        levels, kappa = row_levels(domains, self.labelled.pooling), self.arrays["kappa"][:, None]
        tokens = np.array([self.counts.of_level(level)[1].sum(axis=1) for level in levels])
        return (kappa / (kappa + tokens)).mean(axis=2)

    def _log_rates(self, level: str, features: np.ndarray) -> np.ndarray:
        return np.array([words.log_mean(features) for words in self._words(level)])

    def _log_evidence(self, level: str, X: sparse.csr_array) -> np.ndarray:
        return np.column_stack([words.log_marginal(X) for words in self._words(level)])

    def _log_noise(self, level: str, X: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
        seed = self.labelled.seed
        for k, words in enumerate(self._words(level)):
            yield words.log_noise(X, key_of(seed, "words", k, level), key_of(seed, "psi", k), count)

    def _words(self, level: str) -> Iterator[Words]:
        """Class after class."""
        labels, counts = self.counts.of_level(level)
        frequencies, tokens = counts.sum(axis=0), counts.sum(axis=1)
        for k in range(self.labelled.classes):
            own = counts[[k]].toarray()[0]
            if self.hierarchical:
                kappa = np.median(self.arrays["kappa"][:, k])  # its mean may not exist
                mean, variance = self.arrays["psi_mean"][k], self.arrays["psi_variance"][k]
                yield Words.of(own, kappa * mean, kappa**2 * variance)
            else:
                yield Words.of(own, self._fixed_prior(frequencies, labels, tokens, k), 0.0)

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
