"""What the supervised variants do alike: add the classes' prevalence to the words' evidence."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from stanal.arrays import flat
from stanal.engine.runs import Draws, StanData
from stanal.models.class_posterior import ClassPosterior, log_proba_of
from stanal.models.items import Items, Training
from stanal.models.marginals import with_mean
from stanal.models.naive_bayes.counts import Counts, row_levels
from stanal.models.naive_bayes.dirichlet import log_dirichlet
from stanal.models.naive_bayes.settings import Variant
from stanal.models.noise import key_of, paired
from stanal.models.posterior import Variable

_FEWEST_FOLDS = 10
_BUDGET = 50_000_000  # numbers to work on in all the folds
_OVERHEAD = 5000  # numbers that could be worked on in the time that one more class takes


def prevalence_data(counts: Counts, variant: Variant) -> StanData:
    """As naive_bayes.stan and contrast.stan both take it."""
    return {
        "H": int(variant.hierarchical),
        "K": counts.labels.shape[1],
        "D": len(counts.levels),
        "labels": counts.labels,
        "prevalence_prior": variant.prevalence_prior,
        "strength_prior": variant.strength_prior,
    }


def prevalence_draws(
    data: StanData, draws: Draws
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The arrays to keep, and the quantities whose mixing is checked."""
    found = draws.variables
    none = np.zeros((found["stamp_drawn"].size, 0, data["K"]))
    arrays = {"prevalence": flat(found["prevalence"]) if data["D"] else none}
    if not data["H"]:
        return arrays | {"prevalence_prior": data["prevalence_prior"]}, {}
    arrays["mean_prevalence"] = flat(found["mean_prevalence"])
    arrays["strength"] = flat(found["strength"])[:, 0]
    checked = {"the strength": found["strength"], "the mean prevalence": found["mean_prevalence"]}
    return arrays, checked


@dataclass(frozen=True, eq=False)
class NaiveBayesPosterior(ClassPosterior):
    """A variant supplies the abstract methods, each for one level: a domain, or all of them."""

    counts: Counts

    @abstractmethod
    def _log_rates(self, level: str, features: np.ndarray) -> np.ndarray:
        """The log evidence of one occurrence, shaped (classes, features)."""

    @abstractmethod
    def _log_evidence(self, level: str, X: sparse.csr_array) -> np.ndarray:
        """That of whole rows, shaped (rows, classes)."""

    @abstractmethod
    def _log_noise(self, level: str, X: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
        """For each class, draws of that about its mean, shaped (rows, count)."""

    @abstractmethod
    def _counting(self, labelled: Training) -> "NaiveBayesPosterior":
        """With the words of these rows alone, and the same draws of all else."""

    @property
    def hierarchical(self) -> bool:
        return "strength" in self.arrays

    @property
    def size(self) -> int:
        """The number of draws."""
        return len(self.arrays["prevalence"])

    @cached_property
    def class_prior(self) -> np.ndarray:
        if self.hierarchical:
            return self.arrays["strength"][:, None] * self.arrays["mean_prevalence"]
        return np.tile(self.arrays["prevalence_prior"], (self.size, 1))

    def log_joint(self, items: Items) -> np.ndarray:
        """Of each row's words and each class, shaped (rows, classes)."""
        logits = np.empty((items.size, self.labelled.classes))
        for level, rows in self._by_level(items.domains):
            counts = self.class_prior + self.counts.of_level(level)[0]
            prevalence = (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
            evidence = self._log_evidence(level, items.X[rows])
            logits[rows] = np.log(prevalence.clip(1e-300)) + evidence
        return logits

    def logit_noise(self, items: Items, picked: np.ndarray) -> np.ndarray:
        """How the logits vary over the picked draws, shaped (rows, draws, classes)."""
        logits = np.empty((items.size, len(picked), self.labelled.classes))
        for level, rows in self._by_level(items.domains):
            logits[rows] = np.log(self._prevalence(level)[picked].clip(1e-6))
            for k, noise in enumerate(self._log_noise(level, items.X[rows], -(-len(picked) // 2))):
                logits[rows, :, k] += paired(noise, len(picked))
        return logits

    def proba(self, items: Items) -> np.ndarray:
        return special.softmax(self.log_joint(items), axis=1)

    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        return with_mean(self.logit_noise(items, picked), self.proba(items))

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

    def log_likelihood(self) -> np.ndarray:
        """The words are integrated out given the other rows. The prevalence varies.

        Each row is left out alone if there is time to count so often, and otherwise with others.
        """
        labelled, rows = self.labelled, len(self.observed.y)
        cost = labelled.X.nnz + self.counts.labels.size * (labelled.X.shape[1] + _OVERHEAD)
        folds = min(rows, max(_FEWEST_FOLDS, _BUDGET // cost))
        fold = np.full(len(labelled.y), -1)  # descriptions are never left out
        fold[:rows] = self._rng("folds").permutation(rows) % folds
        result = np.zeros((self.size, len(fold)))
        for number in range(folds):
            left_out = np.flatnonzero(fold == number)
            others = self._counting(labelled.take(fold != number))
            for level, own in self._by_level(labelled.domains[left_out]):
                evidence = others._log_evidence(level, labelled.X[left_out[own]])  # noqa: SLF001
                logits = evidence[:, None] + np.log(self._prevalence(level).clip(1e-300))
                result[:, left_out[own]] = log_proba_of(labelled.y[left_out[own]], logits)
        return result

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
