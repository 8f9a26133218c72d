"""The entities of the best tagging, each with the calibrated probability of that very entity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from stanal.models.crf.design import Sentences
from stanal.models.crf.weights import Weights, best_tags, chains_by_domain
from stanal.selection.sequences import given_the_next, marginals
from stanal.tags import Span, Tag, continuing, of_kind, spans

_SUREST = 1e-4  # no probability counts as nearer than this to zero or one
# Student's t priors on the slope's logarithm and the intercept hold a few entities to the model's
# own probabilities, and give way to many.
_TAILS, _PRIOR_SCALES = 3, np.array([0.3, 0.5])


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
        return float(special.expit(self.slope * _logits(np.array(probability)) + self.intercept))


def _logits(proba: np.ndarray) -> np.ndarray:
    return special.logit(proba.clip(_SUREST, 1 - _SUREST))


def entities(
    sentences: Sentences,
    mode: Weights,
    tags: Sequence[Tag],
    calibration: SpanCalibration | None = None,
) -> list[list[tuple[Span, float]]]:
    """Find those of each sentence, with the summed probability of all taggings that have them."""
    best, joined = sentences.split(best_tags(sentences, mode)), continuing(tags)
    found: list[list[tuple[Span, float]]] = [[] for _ in best]
    for part in chains_by_domain(sentences, mode):
        cuts = np.cumsum(part.chains.lengths)[:-1]
        by_token = marginals(part.chains)[0], given_the_next(part.chains)
        each = zip(part.sentences, *(np.split(values, cuts) for values in by_token), strict=True)
        for row, proba, backward in each:
            for span in spans([tags[code] for code in best[row]]):
                raw = _probability(span, proba, backward, of_kind(tags, span.kind), joined)
                found[row].append((span, calibration.applied(raw) if calibration else raw))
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
