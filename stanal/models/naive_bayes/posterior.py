"""What every variant's posterior does alike: add the prevalence to the words' evidence."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from stanal.models.marginals import with_mean
from stanal.models.naive_bayes.counts import Counts, row_levels
from stanal.models.naive_bayes.words import log_dirichlet
from stanal.models.noise import key_of, paired
from stanal.models.posterior import Training, Variable


class NaiveBayesPosterior:
    """A subclass supplies the three methods that follow, each for one level (a domain, or all)."""

    def _log_rates(self, level: str, features: np.ndarray) -> np.ndarray:
        """The log evidence of one occurrence, shaped (classes, features)."""
        raise NotImplementedError

    def _log_evidence(self, level: str, X: sparse.csr_array) -> np.ndarray:
        """That of whole rows, shaped (rows, classes)."""
        raise NotImplementedError

    def _log_noise(self, level: str, X: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
        """For each class, draws of that about its mean, shaped (rows, count)."""
        raise NotImplementedError

    def __init__(self, labelled: Training, arrays: dict[str, np.ndarray], counts: Counts) -> None:
        self.labelled, self.arrays, self.counts = labelled, arrays, counts
        self.hierarchical, self.size = "strength" in arrays, len(arrays["prevalence"])
        if self.hierarchical:
            self.class_prior = arrays["strength"][:, None] * arrays["mean_prevalence"]
        else:
            self.class_prior = np.tile(arrays["prevalence_prior"], (self.size, 1))

    def log_joint(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        """Of each row's words and each class, shaped (rows, classes)."""
        logits = np.empty((X.shape[0], self.labelled.classes))
        for level, rows in self._by_level(domains):
            counts = self.class_prior + self.counts.of_level(level)[0]
            prevalence = (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
            logits[rows] = np.log(prevalence.clip(1e-300)) + self._log_evidence(level, X[rows])
        return logits

    def logit_noise(
        self, X: sparse.csr_array, domains: np.ndarray, picked: np.ndarray
    ) -> np.ndarray:
        """How the logits vary over the picked draws, shaped (rows, draws, classes)."""
        logits = np.empty((X.shape[0], len(picked), self.labelled.classes))
        for level, rows in self._by_level(domains):
            logits[rows] = np.log(self._prevalence(level)[picked].clip(1e-6))
            for k, noise in enumerate(self._log_noise(level, X[rows], -(-len(picked) // 2))):
                logits[rows, :, k] += paired(noise, len(picked))
        return logits

    def proba(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        return special.softmax(self.log_joint(X, domains), axis=1)

    def proba_draws(
        self, X: sparse.csr_array, domains: np.ndarray, picked: np.ndarray
    ) -> np.ndarray:
        return with_mean(self.logit_noise(X, domains, picked), self.proba(X, domains))

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        levels = row_levels(domains, self.labelled.pooling)
        prevalence = np.stack([self._prevalence(level) for level in levels], axis=1)
        variables = {"prevalence": Variable(("domain", "class"), prevalence)}
        if self.hierarchical:
            variables |= {
                "mean_prevalence": Variable(("class",), self.arrays["mean_prevalence"]),
                "strength": Variable((), self.arrays["strength"]),
            }
        return variables

    def evidence(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """What one occurrence adds to each class's logit: (domains, features, classes)."""
        levels = row_levels(domains, self.labelled.pooling)
        logs = np.array([self._log_rates(level, np.asarray(features)) for level in levels])
        return (logs - logs.mean(axis=1, keepdims=True)).swapaxes(1, 2)

    def _by_level(self, domains: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        levels = row_levels(domains, self.labelled.pooling)
        return ((level, levels == level) for level in np.unique(levels))

    def _prevalence(self, level: str) -> np.ndarray:
        """The fit's draws, or for a domain that it did not count, draws from the population."""
        for index in np.flatnonzero(self.counts.levels == level):
            return self.arrays["prevalence"][:, index]
        return np.exp(log_dirichlet(self._rng("prevalence", level), self.class_prior))

    def _rng(self, *name: object) -> np.random.Generator:
        return np.random.default_rng(key_of(self.labelled.seed, *name))
