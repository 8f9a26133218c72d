"""Predictions and parameters of a fitted logistic model."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from stanal.models.logistic.approximation import NormalEffect
from stanal.models.logistic.rows import Rows
from stanal.models.logistic.span import Effect
from stanal.models.logistic.terms import contrasts, labelled_rows, ones, term_levels
from stanal.models.marginals import moderation, with_mean
from stanal.models.noise import key_of
from stanal.models.posterior import Training, Variable

_MOST_NUMBERS = 10_000_000  # in the draws that are averaged at once


class LogisticPosterior:
    def __init__(self, labelled: Training, arrays: dict[str, np.ndarray]) -> None:
        def effect(name: str, rows: Rows) -> Effect | NormalEffect:
            scales, seed = arrays[f"{name}_scales"], key_of(labelled.seed, name)
            if "mean_pulls" in arrays:
                pulls = arrays["mean_pulls"], arrays["residual_pulls"]
                return NormalEffect(rows, pulls[0], pulls[1], scales, seed, labelled.seed)
            dual, loading = arrays[f"{name}_dual"], arrays[f"{name}_loading"]
            return Effect(rows, dual, loading, arrays[f"{name}_coefficients"], scales, seed)

        feature_rows, intercept_rows = labelled_rows(labelled, arrays["centre"])
        self.labelled = labelled
        self.slopes = effect("weight", feature_rows)
        self.intercepts = effect("intercept", intercept_rows)
        self.spread = arrays["spread"][0]
        self.stretch = arrays.get("stretch")
        self.contrasts = contrasts(labelled.classes)
        self.every_draw = np.arange(len(self.slopes.scales))

    def proba(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        step = max(2 * _MOST_NUMBERS // max(len(self.labelled.y), 1), 1)
        if isinstance(self.slopes, Effect) and X.shape[0] > step:  # rows times labels are held
            return np.vstack(
                [
                    self.proba(X[s : s + step], domains[s : s + step])
                    for s in range(0, X.shape[0], step)
                ]
            )
        if self.stretch is None:
            parts = self._parts(X.shape[0])
            return np.vstack(
                [self.proba_draws(X[p], domains[p], self.every_draw).mean(axis=1) for p in parts]
            )
        levels = term_levels(domains, self.labelled.pooling)
        slope, slope_variance = self.slopes.mean_and_variance(X, levels)
        intercept, variance = self.intercepts.mean_and_variance(ones(len(levels)), levels)
        logits = (self.stretch[0] * slope + self.stretch[1] * intercept) @ self.contrasts
        return special.softmax(logits / moderation(slope_variance + variance)[:, None], axis=1)

    def rough_proba(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        """With the prior's variance in place of the posterior's, which is most of the cost."""
        levels, logits = term_levels(domains, self.labelled.pooling), 0.0
        factors = (1, 1) if self.stretch is None else self.stretch
        for factor, effect, rows, pulls in zip(
            factors,
            (self.slopes, self.intercepts),
            (X, ones(len(levels))),
            self._pulls,
            strict=True,
        ):
            for term, own in enumerate(pulls):
                logits = logits + factor * effect.rows.carry(rows, levels, term, own)
        variance = (self.slopes.scales**2).mean(axis=0).sum() * self.slopes.rows.squared_lengths(X)
        return special.softmax(logits @ self.contrasts / moderation(variance)[:, None], axis=1)

    def proba_draws(
        self, X: sparse.csr_array, domains: np.ndarray, picked: np.ndarray
    ) -> np.ndarray:
        levels = term_levels(domains, self.labelled.pooling)
        free = self.slopes.draws(X, levels, picked)
        free += self.intercepts.draws(ones(len(levels)), levels, picked)
        if self.stretch is None:
            return special.softmax(free @ self.contrasts, axis=2)
        return with_mean(free @ self.contrasts, self.proba(X, domains))

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        scales = self.slopes.scales * self.spread
        total = np.sqrt((scales**2).sum(axis=1))
        levels = term_levels(domains, self.labelled.pooling)
        intercepts = self.intercepts.draws(ones(len(levels)), levels, self.every_draw)
        variables = {
            "scale": Variable((), total),
            "intercept": Variable(("domain", "class"), self._by_class(intercepts)),
        }
        if scales.shape[1] > 1:
            variables |= {
                "shared_fraction": Variable((), (scales[:, 0] / total) ** 2),
                "shared_scale": Variable((), scales[:, 0]),
                "domain_scale": Variable(("grouping",), scales[:, 1:]),
                "domain_intercept_scale": Variable(("grouping",), self.intercepts.scales[:, 1:]),
            }
        return variables

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        units, levels = self._units(features, domains)
        terms = self.slopes.term_draws(units, levels, self.every_draw, centred=True)
        first = next(terms)
        weights = self._by_class(sum(terms, start=first))
        shape = (len(weights), len(domains), len(features), -1)
        variables = {"weight": Variable(("domain", "feature", "class"), weights.reshape(shape))}
        if levels.shape[1] > 1:
            shared = self._by_class(first[: len(features)])
            variables["shared_weight"] = Variable(("feature", "class"), shared)
        return variables

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """The length of the shared term's learned weights, over that of all a domain's terms."""
        rows, levels = self.slopes.rows, term_levels(domains, self.labelled.pooling)
        lengths = []
        for term, pulls in enumerate(self.slopes.term_means()):
            columns = pulls.reshape(len(pulls), pulls.shape[1] * pulls.shape[2])
            image = rows.within_levels(term, columns).reshape(pulls.shape)
            lengths.append(rows.same_level(levels, term) @ np.einsum("nsc,nsc->ns", image, pulls))
        norms = np.sqrt(np.clip(lengths, 0, None))
        return (1 - norms[1:].sum(axis=0) / norms.sum(axis=0).clip(1e-300)).T

    def evidence(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        units, levels = self._units(features, domains)
        weights = sum(
            self.slopes.rows.carry(units, levels, term, pulls, centred=True)
            for term, pulls in enumerate(self._pulls[0])
        )
        return np.reshape(weights @ self.contrasts, (len(domains), len(features), -1))

    def log_likelihood(self) -> np.ndarray:
        y, result = self.labelled.y, np.empty((len(self.every_draw), len(self.labelled.y)))
        for part in self._parts(len(y)):
            logits = (self.slopes.fitted(part) + self.intercepts.fitted(part)) @ self.contrasts
            logs = special.log_softmax(logits, axis=2)
            result[:, part] = logs[np.arange(len(logs)), :, y[part]].T
        return result

    @cached_property
    def _pulls(self) -> list[list[np.ndarray]]:
        """The mean weights, and intercepts, of each term as coefficients of the labelled rows."""
        effects = (self.slopes, self.intercepts)
        return [[pulls.mean(axis=1) for pulls in effect.term_means()] for effect in effects]

    def _units(self, features: np.ndarray, domains: np.ndarray) -> tuple[Any, np.ndarray]:
        """A row that holds only one feature, for each domain and feature, and its levels."""
        levels = term_levels(domains, self.labelled.pooling)
        units = sparse.eye_array(self.labelled.X.shape[1], format="csr")
        return units[np.tile(features, len(levels))], np.repeat(levels, len(features), axis=0)

    def _parts(self, rows: int) -> list[slice]:
        step = max(_MOST_NUMBERS // (len(self.every_draw) * self.labelled.classes), 1)
        return [slice(start, start + step) for start in range(0, rows, step)]

    def _by_class(self, free: np.ndarray) -> np.ndarray:
        """(rows, draws, contrasts) as (draws, rows, classes); for two, the second's log odds."""
        logits = free.swapaxes(0, 1) @ self.contrasts
        return np.diff(logits) if self.labelled.classes == 2 else logits
