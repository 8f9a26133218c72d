"""From Stan's parameters to the scores, tags and entities of any sentence.

Stan has only the combinations of weights that the tagged sentences touch. The rest are zero at the
mode. In a draw they come from the prior, as a fixed function of the feature and the draw, so that
sentences with an unseen word in common stay correlated, and no result depends on the other rows.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from stanal.arrays import chunks
from stanal.data.noise import key_of, keyed_normal, paired
from stanal.data.sentence_dataset import Sentences
from stanal.features.tokens import ranges
from stanal.models.crf import chains
from stanal.models.crf.chains import Chains, given_the_next
from stanal.models.crf.design import Columns, TaggedTraining, design, distinct_domains, locate
from stanal.tags import Rules, Span, Tag, continuing, of_kind, spans

_NUMBERS = 1 << 23  # held at once

_SUREST = 1e-4  # no probability counts as nearer than this to zero or one
# Student's t priors on the slope's logarithm and the intercept hold a few entities to the model's
# own probabilities, and give way to many.
_TAILS, _PRIOR_SCALES = 3, np.array([0.3, 0.5])


class Weights:
    """The mode, or some draws. `values` are Stan's standard normal weights: (draws, weights)."""

    def __init__(self, training: TaggedTraining, columns: Columns, values: np.ndarray, drawn: bool):
        self.training, self.columns, self.drawn = training, columns, drawn
        self.count, self.tags = len(values), len(training.rules.open)
        self._width = training.sentences.vectors.shape[1]
        each = self.tags * (self.tags + self._width)
        split = values.shape[1] - len(columns.terms) * each
        by_term = values[:, split:].reshape(self.count, -1, each).swapaxes(0, 1)
        self._moves, self._vector_weights = np.split(by_term, [self.tags**2], axis=2)
        by_column = values[:, :split].reshape(self.count, split // self.tags, self.tags)
        self._merging = sparse.csr_array(
            (columns.part, (np.arange(len(columns.keys)), columns.merged)),
            (len(columns.keys), split // self.tags),
        )
        # A key's weight is its prior noise, plus its part in what the tags add to that.
        self._learned = by_column.swapaxes(0, 1).copy()
        if drawn:
            self._learned -= self._noise(self._merging.T, columns.keys)

    def emissions(self, matrix: sparse.csr_array, keys: np.ndarray) -> np.ndarray:
        """Multiply `matrix` by the weights of `keys`. The result is (draws, rows, tags)."""
        known, places = locate(self.columns.keys, keys)
        merged = matrix[:, known] @ self._merging[places]
        merged.sort_indices()
        shape = (self.count, self.tags)
        scores = merged.astype(self._learned.dtype) @ self._learned.reshape(-1, np.prod(shape))
        scores = scores.reshape(-1, *shape).astype(float)
        if self.drawn:
            scores += self._noise(matrix, keys)
        return scores.swapaxes(0, 1)

    def transitions(self, terms: dict[int, float]) -> np.ndarray:
        """Sum these terms' transition scores, each times its scale: (draws, from, to)."""
        return self._sum(terms, "transition", self._moves).reshape(-1, self.tags, self.tags)

    def vector_emissions(self, terms: dict[int, float], vectors: np.ndarray) -> np.ndarray:
        """Give what the tokens' vectors add under these terms, shaped (draws, tokens, tags)."""
        weights = self._sum(terms, "vector", self._vector_weights) * self.training.prior.vector_step
        scores = vectors @ weights.reshape(self.count * self.tags, self._width).T
        return scores.reshape(len(vectors), self.count, self.tags).swapaxes(0, 1)

    def _sum(self, terms: dict[int, float], kind: str, by_term: np.ndarray) -> np.ndarray:
        """Sum some terms of `by_term`, which is (Stan's terms, draws, weights), by their scales."""
        keys = np.array(list(terms))
        values = np.zeros((len(keys), *by_term.shape[1:]))
        if self.drawn:
            values += paired(self._normal(kind, keys, by_term.shape[2]), self.count)
        known, places = locate(self.columns.terms, keys)
        values[known] = by_term[places]
        return np.tensordot(list(terms.values()), values, 1)

    def _noise(self, matrix: sparse.sparray, keys: np.ndarray) -> np.ndarray:
        """Multiply `matrix` by prior draws of the weights of `keys`: (rows, draws, tags)."""
        width = -(-self.count // 2) * self.tags
        by_column, total = matrix.tocsc(), np.zeros((matrix.shape[0], width))
        for block in chunks(len(keys), _NUMBERS // 4 // width):
            noise = self._normal("emission", keys[block], self.tags)
            total += by_column[:, block] @ noise.reshape(-1, width)
        return paired(total.reshape(-1, width // self.tags, self.tags), self.count)

    def _normal(self, kind: str, keys: np.ndarray, width: int) -> np.ndarray:
        pairs = -(-self.count // 2)
        noise = keyed_normal(key_of(self.training.seed, kind), keys, pairs * width)
        return noise.reshape(len(keys), pairs, width)


class Part(NamedTuple):
    """The scores of some of the sentences."""

    sentences: np.ndarray  # which ones
    tokens: np.ndarray  # and which tokens they have, among those of all the sentences
    chains: Chains


def chains_by_domain(
    sentences: Sentences, weights: Weights, rules: Rules | None = None
) -> Iterator[Part]:
    """Yield the scores of all the sentences, in parts that have one domain and fit in memory."""
    prior, lengths = weights.training.prior, sentences.rows.lengths
    rules = weights.training.rules if rules is None else rules
    cells, domain = distinct_domains(sentences.domains)
    for index, cell in enumerate(cells):
        terms = prior.terms(cell)
        transitions = np.where(rules.follow, weights.transitions(terms), -np.inf)
        members = np.flatnonzero(domain == index)
        members = members[np.argsort(-lengths[members], kind="stable")]
        each = weights.tags * weights.count + sentences.vectors.shape[1]  # numbers for a token
        load = np.cumsum(lengths[members] * each + weights.count**2)
        for picked in np.split(members, np.flatnonzero(np.diff(load // _NUMBERS)) + 1):
            some = sentences.take(picked)
            part = design(some, prior)
            emissions = weights.emissions(part.matrix, part.keys)
            emissions += weights.vector_emissions(terms, some.vectors)
            sizes = lengths[picked][lengths[picked] > 0]
            emissions[:, np.cumsum(sizes) - sizes] += np.where(rules.open, 0, -np.inf)
            emissions[:, np.cumsum(sizes) - 1] += np.where(rules.close, 0, -np.inf)
            scores = Chains(emissions, transitions, lengths[picked])
            yield Part(picked, ranges(lengths, picked), scores)


def entropy(sentences: Sentences, mode: Weights) -> np.ndarray:
    """Give the Shannon entropy of each sentence's tagging, in nats."""
    return by_sentence(sentences, mode, lambda scores: chains.entropy(scores)[0])


def best_tags(sentences: Sentences, mode: Weights) -> np.ndarray:
    """Give every token's tag in the most probable valid tagging of its sentence."""
    tags = np.zeros(len(sentences.rows.counts), dtype=np.intp)
    for part in chains_by_domain(sentences, mode, mode.training.valid):
        tags[part.tokens] = chains.viterbi(part.chains)[0]
    return tags


def marginals(sentences: Sentences, weights: Weights) -> list[np.ndarray]:
    """Give each sentence's tag probabilities, shaped (draws, tokens, tags)."""
    proba = np.empty((len(sentences.rows.counts), weights.count, weights.tags))
    for part in chains_by_domain(sentences, weights):
        proba[part.tokens] = chains.marginals(part.chains).swapaxes(0, 1)
    return [sentence.swapaxes(0, 1) for sentence in sentences.split(proba)]


def log_proba(sentences: Sentences, tags: np.ndarray, weights: Weights) -> np.ndarray:
    """Give the log probability of taggings that have one index a token: (draws, sentences)."""
    result = np.zeros((weights.count, len(sentences.domains)))
    for part in chains_by_domain(sentences, weights):
        result[:, part.sentences] = chains.log_proba(part.chains, tags[part.tokens])
    return result


def by_sentence(
    sentences: Sentences, weights: Weights, measure: Callable[[Chains], np.ndarray]
) -> np.ndarray:
    """Apply a function that gives a number for each sentence of some chains, to all sentences."""
    values = np.zeros(len(sentences.domains))
    for part in chains_by_domain(sentences, weights):
        values[part.sentences] = measure(part.chains)
    return values


class SpanCalibration(NamedTuple):
    """Platt's scaling: an entity with the probability p is right with `expit(a logit(p) + b)`."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, proba: np.ndarray, right: np.ndarray) -> "SpanCalibration":
        """Find the posterior mode, from entities that were predicted in held-out sentences."""
        logits, signs = _logits(proba), np.where(right, 1, -1)

        def loss(point: np.ndarray) -> float:
            misfit = -special.log_expit(signs * (np.exp(point[0]) * logits + point[1])).sum()
            return misfit + (_TAILS + 1) / 2 * np.log1p((point / _PRIOR_SCALES) ** 2 / _TAILS).sum()

        log_slope, intercept = optimize.minimize(loss, np.zeros(2)).x
        return cls(float(np.exp(log_slope)), float(intercept))

    def applied(self, probability: float) -> float:
        """Give the calibrated value of an entity's probability."""
        return float(special.expit(self.slope * _logits(np.array(probability)) + self.intercept))


def _logits(proba: np.ndarray) -> np.ndarray:
    return special.logit(proba.clip(_SUREST, 1 - _SUREST))


def entities(
    sentences: Sentences,
    mode: Weights,
    tags: Sequence[Tag],
    calibration: SpanCalibration | None = None,
) -> list[list[tuple[Span, float]]]:
    """Find each sentence's entities, with the summed probability of all taggings that have each."""
    best, joined = sentences.split(best_tags(sentences, mode)), continuing(tags)
    by_sentence: list[list[tuple[Span, float]]] = [[] for _ in best]
    for part in chains_by_domain(sentences, mode):
        cuts = np.cumsum(part.chains.lengths)[:-1]
        by_token = chains.marginals(part.chains)[0], given_the_next(part.chains)
        each = zip(part.sentences, *(np.split(values, cuts) for values in by_token), strict=True)
        for row, proba, backward in each:
            for span in spans([tags[code] for code in best[row]]):
                raw = _probability(span, proba, backward, of_kind(tags, span.kind), joined)
                by_sentence[row].append((span, calibration.applied(raw) if calibration else raw))
    return by_sentence


def _probability(
    span: Span, proba: np.ndarray, backward: np.ndarray, kind: np.ndarray, joined: np.ndarray
) -> float:
    """Sum over the taggings that fit, from the token after the span to the one before it."""
    last = min(span.stop, len(proba) - 1)
    mass = proba[last]
    for token in range(last - 1, span.start - 1, -1):
        mass = mass @ (backward[token] * (joined.T if token + 1 < span.stop else ~joined.T))
    mass = mass * kind
    if span.start:
        mass = mass @ (backward[span.start - 1] * ~joined.T)
    return min(float(mass.sum()), 1.0)
