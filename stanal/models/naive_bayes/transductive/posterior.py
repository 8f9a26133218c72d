"""Predictions from sampled labels: given one vector of them, the model is a supervised one."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, special

from stanal.models.inputs import UNLABELLED, cell_names, row_hashes
from stanal.models.marginals import with_mean
from stanal.models.naive_bayes.counts import Counts, count, row_levels
from stanal.models.naive_bayes.shared_words.components import psi_counts
from stanal.models.naive_bayes.shared_words.posterior import WordsPosterior
from stanal.models.naive_bayes.transductive.chains import frequencies
from stanal.models.naive_bayes.words import log_dirichlet
from stanal.models.noise import key_of
from stanal.models.posterior import Training, Variable, flat, spread_evenly

_MOST_STATES = 200  # label vectors that a prediction averages over
_BUDGET = 3_000_000  # numbers in their counts, if that leaves one for each chain
_OVERHEAD = 15_000  # numbers that could be worked on in the time that one more class takes


class TransductivePosterior:
    def __init__(self, everything: Training, arrays: dict[str, np.ndarray]) -> None:
        self.everything, self.arrays = everything, arrays
        self.unlabelled = everything.y == UNLABELLED
        self.labelled = everything.take(~self.unlabelled)
        self.sampled = flat(arrays["label_draws"])  # (draws, unlabelled rows)
        self.row_weights = np.where(self.unlabelled, arrays["unlabelled_weight"], 1)
        self.membership = self._membership(self.sampled)

    def label_draws(self) -> np.ndarray:
        """Class indices of all rows, shaped (draws, rows)."""
        labels = np.tile(self.everything.y.astype(self.sampled.dtype), (len(self.sampled), 1))
        labels[:, self.unlabelled] = self.sampled
        return labels

    def find(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        """For each row, an unlabelled one of the fit with its words and domain, or -1."""

        def keys(X: sparse.csr_array, domains: np.ndarray) -> pd.MultiIndex:
            return pd.MultiIndex.from_arrays([row_hashes(X), cell_names(domains)])

        rows = np.flatnonzero(self.unlabelled)
        own = keys(self.everything.X[rows], self.everything.domains[rows])
        first = ~own.duplicated()
        return np.append(rows[first], -1)[own[first].get_indexer(keys(X, domains))]

    def margins(self, rows: np.ndarray) -> np.ndarray:
        """How far these rows' best class leads, in logits. It ranks rows that the draws do not."""
        X, domains = self.everything.X[rows], self.everything.domains[rows]
        logits = np.sort(self._typical.log_joint(X, domains), axis=1)
        return logits[:, -1] - logits[:, -2]

    def proba(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        logits = np.full((X.shape[0], self.everything.classes), -np.inf)
        for state in self._states:
            logits = np.logaddexp(logits, state.log_joint(X, domains))
        return special.softmax(logits, axis=1)

    def proba_draws(
        self, X: sparse.csr_array, domains: np.ndarray, picked: np.ndarray
    ) -> np.ndarray:
        logits = self._typical.logit_noise(X, domains, picked)
        nearest = picked * len(self._states) // len(self.sampled)
        for index in np.unique(nearest):
            logits[:, nearest == index] += self._states[index].log_joint(X, domains)[:, None]
        return with_mean(logits, self.proba(X, domains))

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        return self._typical.parameters(domains)

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        return self._typical.weights(features, domains)

    def log_likelihood(self) -> np.ndarray:
        return self._typical.log_likelihood()

    def pull(self, domains: np.ndarray) -> np.ndarray:
        return self._typical.pull(domains)

    def evidence(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        return self._typical.evidence(features, domains)

    @cached_property
    def mean_counts(self) -> Counts:
        return count(self.everything, self.row_weights[:, None] * self.membership)

    @cached_property
    def _typical(self) -> WordsPosterior:
        """Every draw of the hyperparameters, with the words of the mean counts."""
        arrays = self._hyperparameters(slice(None))
        if "kappa" in arrays:
            means = [state.arrays["psi_mean"] for state in self._states]
            within = np.mean([state.arrays["psi_variance"] for state in self._states], axis=0)
            arrays |= {
                "psi_mean": np.mean(means, axis=0),
                "psi_variance": within + np.var(means, 0),
            }
        return WordsPosterior(self.labelled, arrays, self.mean_counts)

    @cached_property
    def _states(self) -> list[WordsPosterior]:
        X, chains = self.everything.X, len(self.arrays["label_draws"])
        affordable = _BUDGET // (X.nnz + self.mean_counts.labels.size * (X.shape[1] + _OVERHEAD))
        wanted = min(max(affordable // chains, 1) * chains, _MOST_STATES, len(self.sampled))
        return [self._state(draw) for draw in spread_evenly(len(self.sampled), wanted)]

    def _state(self, draw: int) -> WordsPosterior:
        membership = self._membership(self.sampled[draw : draw + 1])
        counts = count(self.everything, self.row_weights[:, None] * membership)
        arrays = self._hyperparameters(slice(draw, draw + 1))
        if "kappa" in arrays:
            prior, kappas = self.arrays["word_prior"], enumerate(arrays["kappa"][0])
            shapes = np.array([psi_counts(counts.of_class(k), prior, kappa) for k, kappa in kappas])
            total = shapes.sum(axis=1, keepdims=True)
            mean = shapes / total
            arrays |= {"psi_mean": mean, "psi_variance": mean * (1 - mean) / (total + 1)}
        return WordsPosterior(self.labelled, arrays, counts)

    def _hyperparameters(self, draws: slice) -> dict[str, np.ndarray]:
        arrays = {name: self.arrays[name] for name in ("word_prior", "prevalence_prior")}
        arrays["prevalence"] = self._prevalence[draws]
        if "kappa" in self.arrays:
            class_prior = flat(self.arrays["class_prior"])[draws]
            arrays["kappa"] = flat(self.arrays["kappa"])[draws]
            arrays["strength"] = class_prior.sum(axis=1)
            arrays["mean_prevalence"] = class_prior / arrays["strength"][:, None]
        return arrays

    @cached_property
    def _prevalence(self) -> np.ndarray:
        """One conjugate draw for each label vector, shaped (draws, domains, classes)."""
        levels, shape = self.mean_counts.levels, self.mean_counts.labels.shape
        names = row_levels(self.everything.domains, self.everything.pooling)
        start = np.searchsorted(levels, names) * self.everything.classes
        members = np.array(
            [np.bincount(start + y, self.row_weights, np.prod(shape)) for y in self.label_draws()]
        ).reshape(-1, *shape)
        hierarchical = "class_prior" in self.arrays
        prior = flat(self.arrays["class_prior"])[:, None] if hierarchical else None
        members += self.arrays["prevalence_prior"] if prior is None else prior
        rng = np.random.default_rng(key_of(self.everything.seed, "prevalence"))
        return np.exp(log_dirichlet(rng, members))

    def _membership(self, sampled: np.ndarray) -> np.ndarray:
        membership = np.eye(self.everything.classes)[self.everything.y]
        membership[self.unlabelled] = frequencies(sampled, self.everything.classes)
        return membership
