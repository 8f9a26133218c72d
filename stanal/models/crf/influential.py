"""The sentences whose tags would settle the most doubt about the pool's other tokens."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from stanal.features.tokens import ranges
from stanal.models.crf.design import SHARES, Prior, Sentences, design
from stanal.models.crf.strategies import Strategy
from stanal.selection.influence import group_influence

_WATCHED = 10_000  # sentences, among which the doubtful tokens are sought
_KEPT = 1500  # of those tokens, which are compared at once
_AT_ONCE = 100  # picks from one such sample
BEFORE_A_FIT = Prior("partial", scale=1.5, domain_share=SHARES[0], vector_scale=8.0)


def most_influential(
    candidates: np.ndarray,
    size: int,
    items_of: Callable[[np.ndarray], Sentences],
    doubt: Callable[[Sentences], np.ndarray],
    prior: Prior,
    strategy: Strategy,
    rng: np.random.Generator,
) -> np.ndarray:
    """Up to `size` of the candidates, best first. `doubt` gives a value for each token.

    Candidates come in the order of their ids, which are hashes. So the first are a random sample,
    and nearly the same one in every round, whose vectors are in the cache.
    """
    rows = candidates[: max(_WATCHED, 4 * size)]
    items = items_of(rows)
    doubts, costs = doubt(items), strategy.costs(items)
    sentence = np.repeat(np.arange(len(rows)), items.rows.lengths)
    shuffled = rng.permutation(len(doubts))
    left, picks = shuffled[np.argsort(-doubts[shuffled], kind="stable")], np.zeros(0, dtype=int)
    while len(picks) < size and len(left):
        kept = np.sort(left[:_KEPT])
        among, groups = np.unique(sentence[kept], return_inverse=True)
        places = np.searchsorted(ranges(items.rows.lengths, among), kept)
        kernel = prior_kernel(items.take(among), places, prior)
        wanted = min(size - len(picks), _AT_ONCE)
        best = among[group_influence(kernel, doubts[kept], groups, costs[among], wanted)]
        picks, left = np.append(picks, best), left[~np.isin(sentence[left], best)]
    return rows[picks]


def prior_kernel(sentences: Sentences, tokens: np.ndarray, prior: Prior) -> np.ndarray:
    """The prior covariance of these tokens' emissions for one tag, at a mean variance of one."""
    full = design(sentences, prior)
    features, vectors = full.matrix[tokens], sentences.vectors[tokens] * prior.vector_step
    loading = full.loading[:, np.repeat(full.domain, sentences.rows.lengths)[tokens]]
    kernel = (features @ features.T).toarray() + (vectors @ vectors.T) * (loading.T @ loading)
    return kernel / (kernel.diagonal().mean() or 1)


def rarity(sentences: Sentences) -> np.ndarray:
    """A token's doubt before there are tags. Names are rare words, and "the" is soon learned."""
    rows = sentences.rows
    feature, _ = pd.factorize(rows.keys)
    token = np.repeat(np.arange(len(rows.counts)), rows.counts)
    sums = np.bincount(token, 1 / np.bincount(feature)[feature], len(rows.counts))
    return sums / rows.counts.clip(1)
