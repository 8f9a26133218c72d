"""The sentences whose tags would settle the most doubt about the pool's other tokens."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.features.tokens import ranges
from stanal.models.crf.design import Prior, Sentences, design
from stanal.models.crf.strategies import Strategy
from stanal.selection.influence import group_influence

_WATCHED = 10_000  # sentences, among which the doubtful tokens are sought
_DOUBTFUL, _KNOWN = 1500, 600  # untagged and tagged tokens, which are compared at once
_AT_ONCE = 100  # picks from one such comparison
_VECTORS = 0.6  # of their prior scale. With all of it, too many names look alike.


def _rarity(sentences: Sentences) -> np.ndarray:
    """Names are rare words, and "the" is soon learned."""
    rows = sentences.rows
    feature, _ = pd.factorize(rows.keys)
    token = np.repeat(np.arange(len(rows.counts)), rows.counts)
    sums = np.bincount(token, 1 / np.bincount(feature)[feature], len(rows.counts))
    return sums / rows.counts.clip(1)


class TagBeliefs(NamedTuple):
    """What influence asks of a fit. The defaults are for when there is none."""

    prior: Prior
    tagged: Sentences | None = None
    doubt: Callable[[Sentences], np.ndarray] = _rarity  # of each token


def most_influential(
    candidates: np.ndarray,
    size: int,
    items_of: Callable[[np.ndarray], Sentences],
    beliefs: TagBeliefs,
    strategy: Strategy,
    rng: np.random.Generator,
) -> np.ndarray:
    """Up to `size` of the candidates, best first.

    Candidates come in the order of their ids, which are hashes. So the first are a random sample,
    and nearly the same one in every round, whose vectors are in the cache.
    """
    rows = candidates[: max(_WATCHED, 4 * size)]
    items = items_of(rows) if beliefs.tagged is None else items_of(rows).followed_by(beliefs.tagged)
    doubts, costs = beliefs.doubt(items), strategy.costs(items)
    sentence = np.repeat(np.arange(len(costs)), items.rows.lengths)
    shuffled = rng.permutation(len(doubts))
    ranked = shuffled[np.argsort(-doubts[shuffled], kind="stable")]
    tagged, picks = np.arange(len(costs)) >= len(rows), np.zeros(0, dtype=int)
    while len(picks) < size and not tagged[sentence].all():
        known = tagged[sentence[ranked]]
        kept = ranked[~known][:_DOUBTFUL]
        kernel = prior_kernel(items, np.append(kept, ranked[known][:_KNOWN]), beliefs.prior)
        among, groups = np.unique(sentence[kept], return_inverse=True)
        wanted = min(size - len(picks), _AT_ONCE)
        best = among[group_influence(kernel, doubts[kept], groups, costs[among], wanted)]
        picks, tagged[best] = np.append(picks, best), True
    return rows[picks]


def prior_kernel(sentences: Sentences, tokens: np.ndarray, prior: Prior) -> np.ndarray:
    """The prior covariance of these tokens' emissions for one tag, at a mean variance of one."""
    lengths = sentences.rows.lengths
    owners = np.repeat(np.arange(len(lengths)), lengths)[tokens]
    used, sentence = np.unique(owners, return_inverse=True)
    full = design(sentences.take(used), prior)
    features = full.matrix[np.searchsorted(ranges(lengths, used), tokens)]
    vectors = sentences.vectors[tokens] * (_VECTORS * prior.vector_step)
    loading = full.loading[:, full.domain[sentence]]
    kernel = (features @ features.T).toarray() + (vectors @ vectors.T) * (loading.T @ loading)
    return kernel / (kernel.diagonal().mean() or 1)
