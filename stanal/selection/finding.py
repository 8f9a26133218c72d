"""The likeliest rows of a class that few rows have.

A fit that is to predict well learns little from a handful of such rows among hundreds of others.
So the rows are ranked by a Bayesian linear regression of their own, in which

    has_class = 0.5 + intercept + features @ weights + guesses @ their_weights + noise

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

from stanal.arrays import chunks, spread_evenly
from stanal.data.class_dataset import ClassDataset
from stanal.data.items import Items
from stanal.data.labels import class_counts, members
from stanal.features.blocks import COUNTS, EMBEDDINGS, GUESSES, POOL, PREDICTORS, WORDS
from stanal.features.matrices import tfidf
from stanal.features.vectorizers import parts_of
from stanal.features.words import SHORT, NgramVectorizer
from stanal.messages import progress

_MEASURED = 5000  # rows, which give the features' mean and covariance
_START, _START_LENGTH = "start", 150  # characters, which are about a title
# A class is scarce if it has under this part of an even share of the labels, and hardly by chance.
_SCARCE, _BY_CHANCE = 0.5, 0.01
_SHARES = 2  # even shares of a batch, for each such class
_MOST = 0.5  # of a batch, for all of them
_WATCHED = 20_000  # rows, among which a batch looks for scarce classes


class RankingPrior(NamedTuple):
    """The variances of the regression. That of a block of features is in a typical row."""

    found_noise: float = 0.2
    other_noise: float = 60.0
    intercept: float = 1.0
    features: float = 0.6  # the words, or any others that stand alone
    start: float = 0.2  # the first words of long texts, once more
    embeddings: float = 0.15
    predictors: float = 0.06
    # An embedding's direction counts for less once it has this fraction of the pool's variance.
    whitening: float = 0.01
    guess_mean: float = 0.3  # of the weight of all the guesses together
    guess_variance: float = 0.1


PRIOR = RankingPrior()


class Regressors:
    """The regression's features and the prior of their weights, as measured on some rows."""

    def __init__(self, dataset: ClassDataset) -> None:
        rows = dataset.rows_to_fit(np.zeros(len(dataset.labels), dtype=bool))
        sample = dataset.items(rows[spread_evenly(len(rows), min(len(rows), _MEASURED))])
        self._dataset, self._sample = dataset, sample
        self._blocks = [b for b in dataset.layout.blocks if b.name not in (POOL, GUESSES)]
        words = (b.of(sample.X) for b in self._blocks if b.name in (WORDS, COUNTS))
        self._usual_words = max([1, *(np.median(np.diff(each.indptr)) for each in words)])
        texts = dataset.texts
        is_long = texts is not None and np.median([*map(len, texts[sample.numbers])]) > SHORT
        parts = parts_of(dataset.vectorizer) if is_long else []
        self._start = next((part for part in parts if isinstance(part, NgramVectorizer)), None)

        blocks = self._by_block(sample.X, sample.numbers)
        self.mean = np.concatenate([_centre(*each) for each in blocks.items()])
        has_words = WORDS in blocks
        variances = {_START: PRIOR.start, PREDICTORS: PRIOR.predictors}
        variances |= {EMBEDDINGS: PRIOR.embeddings} if has_words else {}
        self._covariances = [
            _covariance(name, X) * variances.get(name, PRIOR.features) for name, X in blocks.items()
        ]

    def of(self, X: sparse.csr_array, rows: np.ndarray | None) -> sparse.csr_array:
        """Give them for the features of these rows of the pool, or of descriptions."""
        return sparse.hstack([*self._by_block(X, rows).values()], format="csr")

    def covariance_times(self, values: np.ndarray) -> np.ndarray:
        """Multiply a vector by the prior covariance of the weights."""
        parts = np.split(values, np.cumsum([len(each) for each in self._covariances])[:-1])
        pairs = zip(self._covariances, parts, strict=True)
        return np.concatenate([c @ part if c.ndim == 2 else c * part for c, part in pairs])

    def guesses(self, items: Items, name: object) -> np.ndarray:
        """Give how far each source favours the class, less its mean: (items, sources)."""
        dataset, columns = self._dataset, [np.zeros((items.size, 0))]
        for source, logits, usual in zip(
            dataset.layout.hints, items.hints, self._sample.hints, strict=True
        ):
            if not source.from_descriptions:
                own, classes = np.array([c == name for c in dataset.side_classes]), len(logits.T)
                lead = 1 if dataset.settings.multilabel else classes / max(classes - 1, 1)
                columns.append(lead * (logits - usual.mean(axis=0)) @ own[:, None])
        return np.hstack(columns)

    def _by_block(
        self, X: sparse.csr_array, rows: np.ndarray | None
    ) -> dict[str, sparse.csr_array]:
        blocks = {block.name: block.of(X) for block in self._blocks}
        if COUNTS in blocks and X.shape[0]:
            blocks[COUNTS] = tfidf(blocks[COUNTS], among=self._sample.X)
        for name in {WORDS, COUNTS} & blocks.keys() if rows is not None else ():
            # A row of few words has large weights on those, and would match by chance.
            words = np.diff(blocks[name].indptr)
            blocks[name] = blocks[name] * np.sqrt(words / (words + self._usual_words))[:, None]
        if self._start is not None and (texts := self._dataset.texts) is not None:
            starts = [] if rows is None else [text[:_START_LENGTH] for text in texts[rows]]
            # A description is all start.
            blocks[_START] = self._start.transform(starts) if starts else blocks[WORDS]
        return {name: sparse.csr_array(each) for name, each in blocks.items()}


def _centre(name: str, X: sparse.csr_array) -> np.ndarray:
    return np.zeros(X.shape[1]) if name in (WORDS, COUNTS, _START) else X.mean(axis=0)


def _covariance(name: str, X: sparse.csr_array) -> np.ndarray:
    """Give a covariance, or its diagonal, under which a block's part has a variance of one."""
    total = (X.power(2).mean(axis=0) - _centre(name, X) ** 2).sum()
    if name != EMBEDDINGS or total < 1e-12:
        return np.full(X.shape[1], 1 / total if total >= 1e-12 else 0.0)
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(X.toarray().T)))
    kept = 1 / (values + PRIOR.whitening * total)
    return (axes * kept / (kept @ values)) @ axes.T


class Ranking(NamedTuple):
    """The posterior mean of the weights, for one class."""

    weights: np.ndarray
    guess_weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Finder:
    """A ranker of a pool's rows for any class, by the labels so far."""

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
        regressors = self._regressors
        with progress(len(rows), "rows ranked") as advance:
            for part in chunks(len(rows)):
                items = self.dataset.items(rows[part])
                X, pairs = regressors.of(items.X, rows[part]), zip(names, rankings, strict=True)
                scores.append(
                    np.array([X @ w + regressors.guesses(items, n) @ g for n, (w, g) in pairs])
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
        even = max(counts.total(), len(self.taught)) / max(len(classes), 1)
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
        regressors, described = self._regressors, self.dataset.description(name)
        items, labelled = self._labelled
        X = sparse.vstack([labelled, regressors.of(described, None)], format="csr")
        has = np.append(self._has(name), np.ones(described.shape[0], dtype=bool))
        guesses = np.pad(regressors.guesses(items, name), [(0, described.shape[0]), (0, 0)])
        noise = np.where(has, PRIOR.found_noise, PRIOR.other_noise)
        parts = np.array([h.weight for h in self.dataset.layout.hints if not h.from_descriptions])
        parts /= parts.sum() or 1

        def weights(duals: np.ndarray) -> Ranking:
            by_guess = PRIOR.guess_variance * parts * (duals @ guesses)
            return Ranking(
                regressors.covariance_times(duals @ X - duals.sum() * regressors.mean), by_guess
            )

        def covariance_times(duals: np.ndarray) -> np.ndarray:
            w, g = weights(duals)
            intercept = PRIOR.intercept * duals.sum() - regressors.mean @ w
            return intercept + X @ w + guesses @ g + noise * duals

        start = PRIOR.guess_mean * parts
        covariance = LinearOperator((len(has), len(has)), covariance_times, dtype=float)
        duals, _ = cg(
            covariance, has - 0.5 - guesses @ start, M=sparse.diags_array(1 / (1 + noise))
        )
        learned = weights(duals)
        return Ranking(learned.weights, start + learned.guess_weights)

    @cached_property
    def _labelled(self) -> tuple[Items, sparse.csr_array]:
        """The labelled rows and their regressors, which every class's ranking shares."""
        items = self.dataset.items(self.taught)
        return items, self._regressors.of(items.X, self.taught)

    def _has(self, name: object) -> np.ndarray:
        return np.array([name in members(label) for label in self.labels[self.taught]], dtype=bool)

    @cached_property
    def _regressors(self) -> Regressors:
        return Regressors(self.dataset)
