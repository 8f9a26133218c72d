"""The criteria of a tagger, by partition functions and with no sum over taggings.

With `A[j, t]` the chance that draws j and t give a sentence the same tagging, the Gibbs error of a
set is one minus the mean of the product of its sentences' `A`. That rounds to one on long ones,
so ranking is by the gain `-log(1 - Gibbs error)`, and `A` stays a logarithm.
"""

import sys
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from stanal.data.sentence_dataset import Sentences
from stanal.features.tokens import ranges
from stanal.models.crf import chains
from stanal.models.crf.design import Prior, design
from stanal.models.crf.weights import (
    Weights,
    best_tags,
    by_sentence,
    chains_by_domain,
    entropy,
    log_proba,
)
from stanal.selection.draws import INFLUENCE, ONE_CLASS, checked_size
from stanal.selection.influence import group_influence
from stanal.selection.strategies import Candidates, Criteria, shortlist, shortlist_capacity

_WATCHED = 10_000  # sentences, among which the uncertain tokens are sought

_UNCERTAIN, _KNOWN = 1500, 600  # untagged and tagged tokens, which are compared at once

_AT_ONCE = 100  # picks from one such comparison

_VECTORS = 0.6  # of their prior scale. With all of it, too many names look alike.

_TIE = 1e-10  # gains this close are equal, and the first sentence wins


def _rarity(sentences: Sentences) -> np.ndarray:
    """Score each token by how rare its features are. Names are rare, and "the" is soon learned."""
    rows = sentences.rows
    feature, _ = pd.factorize(rows.keys)
    token = np.repeat(np.arange(len(rows.counts)), rows.counts)
    sums = np.bincount(token, 1 / np.bincount(feature)[feature], len(rows.counts))
    return sums / rows.counts.clip(1)


def _prior_kernel(sentences: Sentences, tokens: np.ndarray, prior: Prior) -> np.ndarray:
    """Give the prior covariance of these tokens' emissions, at a mean variance of one."""
    lengths = sentences.rows.lengths
    owners = np.repeat(np.arange(len(lengths)), lengths)[tokens]
    used, sentence = np.unique(owners, return_inverse=True)
    full = design(sentences.take(used), prior)
    features = full.matrix[np.searchsorted(ranges(lengths, used), tokens)]
    vectors = sentences.vectors[tokens] * (_VECTORS * prior.vector_step)
    loading = full.loading[:, full.domain[sentence]]
    kernel = (features @ features.T).toarray() + (vectors @ vectors.T) * (loading.T @ loading)
    return kernel / (kernel.diagonal().mean() or 1)


def gain(agreement: np.ndarray) -> np.ndarray:
    """Give each sentence's `-log(1 - Gibbs error)`, from its `log_agreement`.

    The gain of a set is that of the sum of its sentences' log agreements.
    """
    pairs = agreement.reshape(len(agreement), agreement.shape[1] ** 2)
    return (np.log(pairs.shape[1]) - _log_sum(pairs)).clip(0)


def pick_batch(agreement: np.ndarray, size: int, costs: np.ndarray | None = None) -> np.ndarray:
    """Pick by exact batch maxGEC from `log_agreement`. With `costs`, it is by gain per cost."""
    size = min(checked_size(size), len(agreement))
    j, t = np.triu_indices(agreement.shape[1])
    pairs = agreement[:, j, t]
    weights = np.where(j == t, 0, np.log(2))
    picks: list[int] = []
    for _ in range(size):
        weights -= _log_sum(weights)
        gains = -_log_sum(pairs + weights) / (1 if costs is None else costs)
        gains[picks] = -np.inf
        picks.append(int(np.argmax(gains >= gains.max() - _TIE)))
        weights += pairs[picks[-1]]
    return np.array(picks, dtype=np.intp)


def _log_sum(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=-1, keepdims=True)
    return np.log(np.exp((logs - top).clip(-700)).sum(axis=-1)) + top[..., 0]


def sentence_gains(sentences: Sentences, weights: Weights) -> np.ndarray:
    """Give each sentence's `-log(1 - Gibbs error)`."""
    return by_sentence(sentences, weights, lambda scores: gain(chains.log_agreement(scores)))


@dataclass(frozen=True, eq=False)
class TagCriteria(Criteria[Sentences]):
    """A tagger's criteria. Without a `mode`, rare words count as uncertain, for influence."""

    prior: Prior
    per_token: bool = False  # whether to divide each sentence's worth by its length
    mode: Weights | None = None
    draws: Weights | None = None  # for the Gibbs error, in place of the mode

    extra = 0.1

    def most_influential(
        self, candidates: Candidates[Sentences], size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Find the sentences whose tags would remove the most uncertainty about other tokens.

        Candidates come in the order of their ids, which are hashes. So the first are a random
        sample, and nearly the same one in every round, whose vectors are in the cache.
        """
        rows = candidates.rows[: max(_WATCHED, 4 * size)]
        items = candidates.items_of(rows)
        if self.mode is not None:
            items = items.followed_by(self.mode.training.sentences)
        uncertainty, costs = self._token_uncertainty(items), self._costs(items)
        sentence = np.repeat(np.arange(len(costs)), items.rows.lengths)
        shuffled = rng.permutation(len(uncertainty))
        ranked = shuffled[np.argsort(-uncertainty[shuffled], kind="stable")]
        tagged, picks = np.arange(len(costs)) >= len(rows), np.zeros(0, dtype=int)
        while len(picks) < size and not tagged[sentence].all():
            known = tagged[sentence[ranked]]
            kept = ranked[~known][:_UNCERTAIN]
            kernel = _prior_kernel(items, np.append(kept, ranked[known][:_KNOWN]), self.prior)
            among, groups = np.unique(sentence[kept], return_inverse=True)
            wanted = min(size - len(picks), _AT_ONCE)
            best = among[group_influence(kernel, uncertainty[kept], groups, costs[among], wanted)]
            picks, tagged[best] = np.append(picks, best), True
        return rows[picks]

    def most_uncertain(
        self, candidates: Candidates[Sentences], size: int, measure: str, keeps_draws: bool
    ) -> Candidates[Sentences]:
        """Shortlist by the Gibbs error under the mode, whatever the measure."""
        capacity = shortlist_capacity(self._weights.count**2) if keeps_draws else sys.maxsize
        roughly = partial(replace(self, draws=None).uncertainty, measure="gibbs")
        return shortlist(candidates, size, capacity, roughly, self.prior.pooling)

    def uncertainty(self, items: Sentences, measure: str) -> np.ndarray:
        if measure == "length":
            return items.rows.lengths
        return _MEASURES[measure](items, self._weights) / self._costs(items)

    def max_gec(self, items: Sentences, size: int) -> np.ndarray:
        agreement = np.empty((len(items.domains), self._weights.count, self._weights.count))
        for part in chains_by_domain(items, self._weights):
            agreement[part.sentences] = chains.log_agreement(part.chains)
        return pick_batch(agreement, size, self._costs(items))

    def gibbs_error(self, items: Sentences) -> np.ndarray:
        """Give each sentence's Gibbs error, by the draws if there are any."""
        return -np.expm1(-sentence_gains(items, self._weights))

    @property
    def _weights(self) -> Weights:
        weights = self.draws or self.mode
        assert weights is not None
        return weights

    def _costs(self, items: Sentences) -> np.ndarray:
        return items.rows.lengths.clip(1) if self.per_token else np.ones(len(items.domains))

    def _token_uncertainty(self, items: Sentences) -> np.ndarray:
        """Give one minus the margin between each token's two likeliest tags."""
        if self.mode is None:
            return _rarity(items)
        uncertainty = np.zeros(len(items.rows.counts))
        for part in chains_by_domain(items, self.mode):
            uncertainty[part.tokens] = ONE_CLASS[INFLUENCE](chains.marginals(part.chains))
        return uncertainty


def _least_confidence(sentences: Sentences, mode: Weights) -> np.ndarray:
    return -log_proba(sentences, best_tags(sentences, mode), mode)[0]


_MEASURES = {"gibbs": sentence_gains, "entropy": entropy, "least-confidence": _least_confidence}
