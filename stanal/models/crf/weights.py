"""From Stan's parameters to the scores of any sentence.

Stan has only the combinations of weights that the tagged sentences touch. The rest are zero at the
mode. In a draw they come from the prior, as a fixed function of the feature and the draw, so that
sentences with an unseen word in common stay correlated, and no result depends on the other rows.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanal.arrays import chunks
from stanal.features.tokens import ranges
from stanal.models.crf.design import (
    Columns,
    Sentences,
    TaggedTraining,
    design,
    distinct_domains,
    locate,
)
from stanal.models.noise import key_of, keyed_normal, paired
from stanal.selection import sequences
from stanal.selection.sequences import Chains
from stanal.selection.strategies import closeness
from stanal.tags import Rules

_NUMBERS = 1 << 23  # held at once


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
        """`matrix` times the weights of `keys`. Shaped (draws, rows, tags)."""
        found, places = locate(self.columns.keys, keys)
        merged = matrix[:, found] @ self._merging[places]
        merged.sort_indices()
        shape = (self.count, self.tags)
        scores = merged.astype(self._learned.dtype) @ self._learned.reshape(-1, np.prod(shape))
        scores = scores.reshape(-1, *shape).astype(float)
        if self.drawn:
            scores += self._noise(matrix, keys)
        return scores.swapaxes(0, 1)

    def transitions(self, terms: dict[int, float]) -> np.ndarray:
        """The sum of these terms, each times its scale. Shaped (draws, from, to)."""
        return self._sum(terms, "transition", self._moves).reshape(-1, self.tags, self.tags)

    def vector_emissions(self, terms: dict[int, float], vectors: np.ndarray) -> np.ndarray:
        """What the tokens' vectors add under these terms. Shaped (draws, tokens, tags)."""
        weights = self._sum(terms, "vector", self._vector_weights) * self.training.prior.vector_step
        scores = vectors @ weights.reshape(self.count * self.tags, self._width).T
        return scores.reshape(len(vectors), self.count, self.tags).swapaxes(0, 1)

    def _sum(self, terms: dict[int, float], kind: str, by_term: np.ndarray) -> np.ndarray:
        """`by_term` is shaped (Stan's terms, draws, weights), and the result (draws, weights)."""
        keys = np.array(list(terms))
        values = np.zeros((len(keys), *by_term.shape[1:]))
        if self.drawn:
            values += paired(self._normal(kind, keys, by_term.shape[2]), self.count)
        found, places = locate(self.columns.terms, keys)
        values[found] = by_term[places]
        return np.tensordot(list(terms.values()), values, 1)

    def _noise(self, matrix: sparse.sparray, keys: np.ndarray) -> np.ndarray:
        """`matrix` times prior draws of the weights of `keys`. Shaped (rows, draws, tags)."""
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
    sentences: np.ndarray  # which ones
    tokens: np.ndarray  # and which tokens they have, among those of all the sentences
    chains: Chains


def chains_by_domain(
    sentences: Sentences, weights: Weights, rules: Rules | None = None
) -> Iterator[Part]:
    """The scores of all the sentences, in parts that have one domain and fit in memory."""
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
            chains = Chains(emissions, transitions, lengths[picked])
            yield Part(picked, ranges(lengths, picked), chains)


def gain(sentences: Sentences, weights: Weights) -> np.ndarray:
    """Each sentence's `-log(1 - Gibbs error)`."""
    return _each(sentences, weights, lambda chains: sequences.gain(sequences.log_agreement(chains)))


def entropy(sentences: Sentences, mode: Weights) -> np.ndarray:
    return _each(sentences, mode, lambda chains: sequences.entropy(chains)[0])


def best_tags(sentences: Sentences, mode: Weights) -> np.ndarray:
    """Of every token, in the most probable valid tagging of its sentence."""
    tags = np.zeros(len(sentences.rows.counts), dtype=np.intp)
    for part in chains_by_domain(sentences, mode, mode.training.valid):
        tags[part.tokens] = sequences.viterbi(part.chains)[0]
    return tags


def marginals(sentences: Sentences, weights: Weights) -> list[np.ndarray]:
    """For each sentence, shaped (draws, tokens, tags)."""
    proba = np.empty((len(sentences.rows.counts), weights.count, weights.tags))
    for part in chains_by_domain(sentences, weights):
        proba[part.tokens] = sequences.marginals(part.chains).swapaxes(0, 1)
    return [sentence.swapaxes(0, 1) for sentence in sentences.split(proba)]


def token_doubts(sentences: Sentences, mode: Weights) -> np.ndarray:
    """One minus the margin between each token's two likeliest tags."""
    doubts = np.zeros(len(sentences.rows.counts))
    for part in chains_by_domain(sentences, mode):
        doubts[part.tokens] = closeness(sequences.marginals(part.chains))
    return doubts


def log_proba(sentences: Sentences, tags: np.ndarray, weights: Weights) -> np.ndarray:
    """Of the taggings given as one index a token. Shaped (draws, sentences)."""
    result = np.zeros((weights.count, len(sentences.domains)))
    for part in chains_by_domain(sentences, weights):
        result[:, part.sentences] = sequences.log_proba(part.chains, tags[part.tokens])
    return result


def batch_max_gec(
    sentences: Sentences, weights: Weights, size: int, costs: np.ndarray
) -> np.ndarray:
    agreement = np.empty((len(costs), weights.count, weights.count))
    for part in chains_by_domain(sentences, weights):
        agreement[part.sentences] = sequences.log_agreement(part.chains)
    return sequences.pick_batch(agreement, size, costs)


def _each(
    sentences: Sentences, weights: Weights, measure: Callable[[Chains], np.ndarray]
) -> np.ndarray:
    values = np.zeros(len(sentences.domains))
    for part in chains_by_domain(sentences, weights):
        values[part.sentences] = measure(part.chains)
    return values
