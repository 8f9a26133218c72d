"""Predictions and parameters of a fitted logistic model."""

import numpy as np
from scipy import sparse, special

from stanal.models.logistic.span import Effect, Rows
from stanal.models.logistic.terms import contrasts, labelled_rows, ones, term_levels
from stanal.models.marginals import moderation, with_mean
from stanal.models.noise import key_of
from stanal.models.posterior import Training, Variable

_MOST_NUMBERS = 10_000_000  # in the draws that are averaged at once


class LogisticPosterior:
    def __init__(self, labelled: Training, arrays: dict[str, np.ndarray]) -> None:
        def effect(name: str, rows: Rows) -> Effect:
            parts = (
                arrays[f"{name}_{part}"] for part in ("dual", "loading", "coefficients", "scales")
            )
            dual, loading, coefficients, scales = parts
            return Effect(rows, dual, loading, coefficients, scales, key_of(labelled.seed, name))

        feature_rows, intercept_rows = labelled_rows(labelled, arrays["centre"])
        self.labelled = labelled
        self.slopes = effect("weight", feature_rows)
        self.intercepts = effect("intercept", intercept_rows)
        self.spread = arrays["spread"][0]
        self.stretch = arrays.get("stretch")
        self.contrasts = contrasts(labelled.classes)
        self.every_draw = np.arange(len(self.slopes.scales))

    def proba(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        if self.stretch is None:
            step = max(_MOST_NUMBERS // (len(self.every_draw) * self.labelled.classes), 1)
            parts = [slice(start, start + step) for start in range(0, X.shape[0], step)]
            return np.vstack(
                [self.proba_draws(X[p], domains[p], self.every_draw).mean(axis=1) for p in parts]
            )
        levels = term_levels(domains, self.labelled.pooling)
        slope, slope_variance = self.slopes.mean_and_variance(X, levels)
        intercept, variance = self.intercepts.mean_and_variance(ones(len(levels)), levels)
        logits = (self.stretch[0] * slope + self.stretch[1] * intercept) @ self.contrasts
        return special.softmax(logits / moderation(slope_variance + variance)[:, None], axis=1)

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
        levels = term_levels(domains, self.labelled.pooling)
        units = sparse.eye_array(self.labelled.X.shape[1], format="csr")[features]
        repeated = units[np.tile(np.arange(len(features)), len(levels))]
        terms = self.slopes.term_draws(
            repeated, np.repeat(levels, len(features), axis=0), self.every_draw, centred=True
        )
        first = next(terms)
        weights = self._by_class(sum(terms, start=first))
        shape = (len(weights), len(levels), len(features), -1)
        variables = {"weight": Variable(("domain", "feature", "class"), weights.reshape(shape))}
        if levels.shape[1] > 1:
            shared = self._by_class(first[: len(features)])
            variables["shared_weight"] = Variable(("feature", "class"), shared)
        return variables

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """The shared term's part in the squared length of what a domain's weights have learned."""
        rows = self.slopes.rows
        products = rows.products(rows.X)
        levels = term_levels(domains, self.labelled.pooling)
        lengths = np.zeros((levels.shape[1], len(self.every_draw), len(levels)))
        for term, pulls in enumerate(self.slopes.term_means()):
            for level in np.unique(levels[:, term]):
                own = rows.levels[:, term] == level
                image = np.tensordot(products[np.ix_(own, own)], pulls[own], 1)
                squares = np.einsum("nsc,nsc->s", image, pulls[own])
                lengths[term][:, levels[:, term] == level] = squares[:, None]
        return 1 - lengths[1:].sum(axis=0) / lengths.sum(axis=0).clip(1e-300)

    def evidence(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        levels = term_levels(domains, self.labelled.pooling)
        return self.slopes.mean_weights(features, levels) @ self.contrasts

    def log_likelihood(self) -> np.ndarray:
        logits = (self.slopes.fitted() + self.intercepts.fitted()) @ self.contrasts
        y = self.labelled.y
        return special.log_softmax(logits, axis=2)[np.arange(len(y)), :, y].T

    def _by_class(self, free: np.ndarray) -> np.ndarray:
        """(rows, draws, contrasts) as (draws, rows, classes); for two, the second's log odds."""
        logits = free.swapaxes(0, 1) @ self.contrasts
        return np.diff(logits) if self.labelled.classes == 2 else logits
