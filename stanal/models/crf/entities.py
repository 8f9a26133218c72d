"""The entities of the best tagging, each with the probability of that very entity."""

from collections.abc import Sequence

import numpy as np

from stanal.models.crf.design import Sentences
from stanal.models.crf.weights import Weights, best_tags, chains_by_domain
from stanal.selection.sequences import given_the_next, marginals
from stanal.tags import Span, Tag, continuing, of_kind, spans


def entities(
    sentences: Sentences, mode: Weights, tags: Sequence[Tag]
) -> list[list[tuple[Span, float]]]:
    """For each sentence. The probability is the sum over all taggings that have the entity."""
    best, joined = sentences.split(best_tags(sentences, mode)), continuing(tags)
    found: list[list[tuple[Span, float]]] = [[] for _ in best]
    for part in chains_by_domain(sentences, mode):
        cuts = np.cumsum(part.chains.lengths)[:-1]
        by_token = marginals(part.chains)[0], given_the_next(part.chains)
        each = zip(part.sentences, *(np.split(values, cuts) for values in by_token), strict=True)
        for row, proba, backward in each:
            found[row] = [
                (span, _probability(span, proba, backward, of_kind(tags, span.kind), joined))
                for span in spans([tags[code] for code in best[row]])
            ]
    return found


def _probability(
    span: Span, proba: np.ndarray, backward: np.ndarray, kind: np.ndarray, joined: np.ndarray
) -> float:
    """From the token after the span to the one before it, keeping the taggings that fit."""
    last = min(span.stop, len(proba) - 1)
    mass = proba[last]
    for token in range(last - 1, span.start - 1, -1):
        mass = mass @ (backward[token] * (joined.T if token + 1 < span.stop else ~joined.T))
    mass = mass * kind
    if span.start:
        mass = mass @ (backward[span.start - 1] * ~joined.T)
    return min(float(mass.sum()), 1.0)
