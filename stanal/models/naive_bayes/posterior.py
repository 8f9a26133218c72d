"""Predictions and parameters of a fitted naive Bayes model."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from stanal.models.marginals import with_mean
from stanal.models.naive_bayes.counts import count, row_levels
from stanal.models.naive_bayes.words import Words, log_dirichlet
from stanal.models.noise import key_of, paired
from stanal.models.posterior import Training, Variable


class NaiveBayesPosterior:
    """Fixed priors are the hierarchy with no uncertainty left above the domains."""

    def __init__(self, labelled: Training, arrays: dict[str, np.ndarray]) -> None:
        self.labelled, self.arrays, self.counts = labelled, arrays, count(labelled)
        self.hierarchical = "kappa" in arrays
        self.size, classes = len(arrays["prevalence"]), labelled.classes
        if self.hierarchical:
            self.class_prior = arrays["strength"][:, None] * arrays["mean_prevalence"]
            self.kappa = arrays["kappa"]
            self.psi_mean, self.psi_variance = arrays["psi_mean"], arrays["psi_variance"]
        else:
            prior = arrays["word_prior"]
            self.class_prior = np.tile(arrays["prevalence_prior"], (self.size, 1))
            self.kappa = np.full((self.size, classes), prior.sum())
            self.psi_mean = np.broadcast_to(prior / prior.sum(), (classes, len(prior)))
            self.psi_variance = np.broadcast_to(0.0, self.psi_mean.shape)

    def proba(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        logits = np.empty((X.shape[0], self.labelled.classes))
        for level, rows in self._by_level(domains):
            counts = self.class_prior + self._labels(level)
            logits[rows] = np.log((counts / counts.sum(axis=1, keepdims=True)).mean(axis=0))
            part = X[rows]
            for k in range(self.labelled.classes):
                logits[rows, k] += self._words(level, k).log_marginal(part)
        return special.softmax(logits, axis=1)

    def proba_draws(
        self, X: sparse.csr_array, domains: np.ndarray, picked: np.ndarray
    ) -> np.ndarray:
        logits = np.empty((X.shape[0], len(picked), self.labelled.classes))
        seed, pairs = self.labelled.seed, -(-len(picked) // 2)
        for level, rows in self._by_level(domains):
            logits[rows] = np.log(self._prevalence(level)[picked].clip(1e-6))
            part = X[rows]
            for k in range(self.labelled.classes):
                keys = key_of(seed, "words", k, level), key_of(seed, "psi", k)
                noise = self._words(level, k).log_noise(part, *keys, pairs)
                logits[rows, :, k] += paired(noise, len(picked))
        return with_mean(logits, self.proba(X, domains))

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        levels = row_levels(domains, self.labelled.pooling)
        prevalence = np.stack([self._prevalence(level) for level in levels], axis=1)
        variables = {"prevalence": Variable(("domain", "class"), prevalence)}
        if self.hierarchical:
            variables |= {
                "mean_prevalence": Variable(("class",), self.arrays["mean_prevalence"]),
                "strength": Variable((), self.arrays["strength"]),
                "kappa": Variable(("class",), self.kappa),
            }
        return variables

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        levels = row_levels(domains, self.labelled.pooling)
        psi = [self._psi(k, features) for k in range(self.labelled.classes)]
        logs = [
            [self._log_words(level, k, features, shared) for k, shared in enumerate(psi)]
            for level in levels
        ]
        words = np.exp(logs).transpose(2, 0, 3, 1)
        variables = {"word_probability": Variable(("domain", "feature", "class"), words)}
        if self.hierarchical:
            shared = np.transpose(psi, (1, 2, 0))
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
                logs = self._log_words(level, k, used, psi[:, np.searchsorted(vocabulary, used)])
                prevalence = self._prevalence(level)[:, k, None].clip(1e-300)
                result[:, rows] = (X[rows][:, used] @ logs.T).T + np.log(prevalence)
        return result

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """The shared model's part in each domain's words, shaped (draws, domains)."""
        levels = row_levels(domains, self.labelled.pooling)
        tokens = np.array([self.counts.tokens[self.counts.levels == d].sum(axis=0) for d in levels])
        return (self.kappa[:, None] / (self.kappa[:, None] + tokens)).mean(axis=2)

    def evidence(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """What one occurrence adds to each class's logit: (domains, features, classes)."""
        logs = np.array(
            [
                [self._words(level, k).log_mean(features) for k in range(self.labelled.classes)]
                for level in row_levels(domains, self.labelled.pooling)
            ]
        )
        return (logs - logs.mean(axis=1, keepdims=True)).swapaxes(1, 2)

    def _by_level(self, domains: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        levels = row_levels(domains, self.labelled.pooling)
        return ((level, levels == level) for level in np.unique(levels))

    def _labels(self, level: str) -> np.ndarray:
        return self.counts.labels[self.counts.levels == level].sum(axis=0)

    def _word_counts(self, level: str, k: int) -> np.ndarray:
        rows = np.flatnonzero(self.counts.levels == level) * self.labelled.classes + k
        return self.counts.words[rows].sum(axis=0)

    def _words(self, level: str, k: int) -> Words:
        kappa = np.median(self.kappa[:, k])  # its mean may not exist
        return Words.of(
            self._word_counts(level, k), kappa * self.psi_mean[k], kappa**2 * self.psi_variance[k]
        )

    def _prevalence(self, level: str) -> np.ndarray:
        """Stan's draws, or for a domain without labels, draws from the population."""
        for index in np.flatnonzero(self.counts.levels == level):
            return self.arrays["prevalence"][:, index]
        return np.exp(log_dirichlet(self._rng("prevalence", level), self.class_prior))

    def _psi(self, k: int, features: np.ndarray) -> np.ndarray:
        """Draws with the posterior's mean and variance, shaped (draws, features)."""
        mean, variance = self.psi_mean[k, features], self.psi_variance[k, features]
        total = (mean * (1 - mean) / variance.clip(1e-30) - 1).clip(1e-3, 1e15)
        counts = np.stack([mean * total, (1 - mean) * total], axis=-1)
        draws = log_dirichlet(
            self._rng("psi", k), np.broadcast_to(counts, (self.size, *counts.shape))
        )
        return np.exp(draws[:, :, 0])

    def _log_words(self, level: str, k: int, features: np.ndarray, psi: np.ndarray) -> np.ndarray:
        """Conjugate draws of these words' log probabilities, with all other words as one."""
        counts, kappa = self._word_counts(level, k), self.kappa[:, k, None]
        asked = counts[features] + kappa * psi
        rest = counts.sum() + kappa - asked.sum(axis=1, keepdims=True)
        return log_dirichlet(self._rng("words", k, level), np.hstack([asked, rest]))[:, :-1]

    def _rng(self, *name: object) -> np.random.Generator:
        return np.random.default_rng(key_of(self.labelled.seed, *name))
