"""The likeliest rows of a class that few rows have.

A fit that is to predict well learns little from a handful of such rows among hundreds of others.
So the rows are ranked by a Bayesian linear regression of their own, in which

    has_class = intercept + (x - mean) @ weights + guesses @ their_weights + noise

and a row of the class has far less noise than any other. Its description counts as one more such
row. Reading the best-ranked rows and ranking again is continuous active learning (Cormack and
Grossman, 2014).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.feature_extraction.text import TfidfTransformer

from stanal.arrays import chunks, spread_evenly
from stanal.data.class_dataset import ClassDataset
from stanal.data.items import Items
from stanal.data.labels import class_counts, members
from stanal.features.blocks import COUNTS, EMBEDDINGS, GUESSES, POOL, PREDICTORS
from stanal.messages import progress

_MEASURED = 5000  # rows, which give the features' mean and covariance
# A class is scarce if it has under this part of an even share of the labels, and hardly by chance.
_SCARCE, _BY_CHANCE = 0.5, 0.01
_SHARES = 2  # even shares of a batch, for each such class
_MOST = 0.5  # of a batch, for all of them
_WATCHED = 20_000  # rows, among which a batch looks for scarce classes


class RankingPrior(NamedTuple):
    """The variances of the regression, where words or plain features have one in a typical row."""

    found_noise: float = 0.3
    other_noise: float = 30.0
    intercept: float = 1.0
    embeddings: float = 0.25
    predictors: float = 0.1
    # An embedding's direction counts for less once it has this fraction of the pool's variance.
    whitening: float = 0.01
    guess_mean: float = 0.3  # of the weight of all the guesses together
    guess_variance: float = 0.1


PRIOR = RankingPrior()


class Ranking(NamedTuple):
    """The posterior mean of the weights, for one class."""

    weights: np.ndarray
    guess_weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Finder:
    """It ranks a pool's rows for any class, by the labels so far."""

    dataset: ClassDataset
    labels: np.ndarray  # of all its rows
    taught: np.ndarray  # the rows whose labels it learns from

    def has_lead(self, name: object) -> bool:
        """Tell whether there is a row of the class, a description of it, or a source of guesses."""
        is_guessed = self.dataset.settings.side.guesses and name in self.dataset.side_classes
        is_described = name in (self.dataset.settings.descriptions or ())
        return bool(is_guessed or is_described or self._has(name).any())

    def likeliest(self, names: Sequence[object], rows: np.ndarray, size: int) -> np.ndarray:
        """Give `size` of the rows, as the classes take turns to have their likeliest."""
        if not (size and len(rows)):
            return rows[:0]
        rankings, scores = [self.ranking(name) for name in names], []
        with progress(len(rows), "rows ranked") as advance:
            for part in chunks(len(rows)):
                items = self.dataset.items(rows[part])
                X, pairs = self._features(items.X), zip(names, rankings, strict=True)
                scores.append(
                    np.array([X @ w + self._guesses(items, n) @ g for n, (w, g) in pairs])
                )
                advance(items.size)
        best = np.argsort(-np.hstack(scores), axis=1, kind="stable")[:, :size]
        return rows[list(dict.fromkeys(best.T.flat))[:size]]

    def with_scarce(
        self, picks: np.ndarray, classes: list, candidates: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Give a part of a batch to the likeliest rows of the classes that are scarce.

        Influence favours rows that are typical of the pool, and a rare class has none of those. Nor
        does a fit doubt its rows, until it has seen a good many of them.
        """
        counts = class_counts(self.labels[self.taught])
        even = max(counts.total(), len(self.taught)) / len(classes)
        scarce = [name for name in classes if counts[name] < _SCARCE * even]
        scarce = [
            c for c in scarce if special.pdtr(counts[c], even) < _BY_CHANCE and self.has_lead(c)
        ]
        if not scarce:
            return picks
        size = int(min(_SHARES * len(scarce) / len(classes), _MOST) * len(picks) + rng.random())
        names = [scarce[place] for place in rng.permutation(len(scarce))[:size]]
        watched = np.sort(rng.permutation(len(candidates))[:_WATCHED])
        sought = self.likeliest(names, candidates[watched], size)
        others = picks[~np.isin(picks, sought)][: len(picks) - len(sought)]
        return np.insert(others, np.arange(len(sought)).clip(max=len(others)), sought)

    def ranking(self, name: object) -> Ranking:
        """Solve for the weights by conjugate gradients, in time that grows with the labels."""
        items, described = self._labelled, self.dataset.description(name)
        X = self._features(sparse.vstack([items.X, described], format="csr"))
        has = np.append(self._has(name), np.ones(described.shape[0], dtype=bool))
        guesses = self._guesses(items, name) - self._guesses(self._sample, name).mean(axis=0)
        guesses = np.vstack([guesses, np.zeros((described.shape[0], guesses.shape[1]))])
        noise = np.where(has, PRIOR.found_noise, PRIOR.other_noise)
        parts = np.array([h.weight for h in self.dataset.layout.hints if not h.from_descriptions])
        parts /= parts.sum() or 1

        def weights(duals: np.ndarray) -> Ranking:
            by_guess = PRIOR.guess_variance * parts * (duals @ guesses)
            return Ranking(self._covariance_times(duals @ X - duals.sum() * self._mean), by_guess)

        def covariance_times(duals: np.ndarray) -> np.ndarray:
            w, g = weights(duals)
            intercept = PRIOR.intercept * duals.sum() - self._mean @ w
            return intercept + X @ w + guesses @ g + noise * duals

        start = PRIOR.guess_mean * parts
        covariance = LinearOperator((len(has), len(has)), covariance_times, dtype=float)
        duals, _ = cg(covariance, has - guesses @ start, M=sparse.diags_array(1 / (1 + noise)))
        learned = weights(duals)
        return Ranking(learned.weights, start + learned.guess_weights)

    @cached_property
    def _labelled(self) -> Items:
        return self.dataset.items(self.taught)

    def _has(self, name: object) -> np.ndarray:
        return np.array([name in members(label) for label in self.labels[self.taught]], dtype=bool)

    @cached_property
    def _sample(self) -> Items:
        rows = self.dataset.rows_to_fit(np.zeros(len(self.labels), dtype=bool))
        return self.dataset.items(rows[spread_evenly(len(rows), min(len(rows), _MEASURED))])

    def _guesses(self, items: Items, name: object) -> np.ndarray:
        """Give how far each source of guesses favours the class, shaped (items, sources)."""
        dataset, columns = self.dataset, [np.zeros((items.size, 0))]
        for source, logits in zip(dataset.layout.hints, items.hints, strict=True):
            if not source.from_descriptions:
                own, classes = np.array([c == name for c in dataset.side_classes]), len(logits.T)
                lead = 1 if dataset.settings.multilabel else classes / max(classes - 1, 1)
                columns.append(lead * logits @ own[:, None])
        return np.hstack(columns)

    def _features(self, X: sparse.csr_array) -> sparse.csr_array:
        """Give the features as they are, or counts as tf-idf."""
        is_counted = self.dataset.layout.blocks[0].name == COUNTS
        return sparse.csr_array(self._tfidf.transform(X)) if is_counted and X.shape[0] else X

    @cached_property
    def _tfidf(self) -> TfidfTransformer:
        return TfidfTransformer(sublinear_tf=True).fit(self._sample.X)

    @cached_property
    def _mean(self) -> np.ndarray:
        return self._features(self._sample.X).mean(axis=0)

    def _covariance_times(self, values: np.ndarray) -> np.ndarray:
        variances, among_embeddings = self._covariance
        result, width = variances * values, len(among_embeddings)
        result[:width] = among_embeddings @ values[:width]
        return result

    @cached_property
    def _covariance(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights' prior variances, and the whole covariance of those of any embeddings."""
        X, among_embeddings = self._features(self._sample.X), np.zeros((0, 0))
        spread, variances = (X.power(2).mean(axis=0) - self._mean**2), np.zeros(X.shape[1])
        parts = {POOL: 0, GUESSES: 0, PREDICTORS: PRIOR.predictors}
        for block in self.dataset.layout.blocks:
            if (total := spread[block.columns].sum()) < 1e-12:
                continue
            variances[block.columns] = parts.get(block.name, 1) / total
            if block.name == EMBEDDINGS:
                values, axes = np.linalg.eigh(np.atleast_2d(np.cov(block.of(X).toarray().T)))
                kept = 1 / (values + PRIOR.whitening * total)
                part = PRIOR.embeddings if self.dataset.layout.given.stop > block.stop else 1
                among_embeddings = part / (kept @ values) * (axes * kept) @ axes.T
        return variances, among_embeddings
