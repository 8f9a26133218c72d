"""The ways to pick sentences that Cuong et al. (2013) compare, and ours."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np

from stanal.errors import InputError
from stanal.models.crf.design import Sentences
from stanal.models.crf.weights import Weights, batch_max_gec, best_tags, entropy, gain, log_proba

PER_TOKEN = "-per-token"  # after any name: divide each sentence's worth by its length


def _least_confidence(sentences: Sentences, mode: Weights) -> np.ndarray:
    return -log_proba(sentences, best_tags(sentences, mode), mode)[0]


# These take the sentences with the highest scores, all of which grow with a sentence's length.
_SCORES: dict[str, Callable[[Sentences, Weights], np.ndarray]] = {
    "gibbs": gain,
    "maxgec-map": gain,
    "entropy": entropy,
    "least-confidence": _least_confidence,
    "longest": lambda sentences, _: sentences.rows.lengths,
    "random": lambda sentences, _: np.zeros(len(sentences.domains)),
}
_SPARE = {"maxgec": 0.1, "influence": 0.0}  # what influence offers beyond a batch, as a part of it
STRATEGIES = (*_SPARE, "maxgec-plain", *_SCORES)
_NEED_DRAWS = ("maxgec-plain", "gibbs")  # the others are given the mode
_NEED_NO_MODEL = ("longest", "random")


class Strategy(NamedTuple):
    rule: str
    per_token: bool

    @classmethod
    def named(cls, name: str) -> "Strategy":
        rule = name.removesuffix(PER_TOKEN)
        if rule not in STRATEGIES:
            raise InputError(
                f"For tagging, a strategy is one of {', '.join(STRATEGIES)}, not {name!r}."
            )
        return cls(rule, rule != name and rule not in _NEED_NO_MODEL)

    def __str__(self) -> str:
        return self.rule + (PER_TOKEN if self.per_token else "")

    @property
    def needs_draws(self) -> bool:
        return self.rule in _NEED_DRAWS

    @property
    def by_influence(self) -> bool:
        return self.rule in _SPARE

    def offered(self, size: int) -> int:
        """How many of the most influential sentences it picks `size` from."""
        return size + ceil(_SPARE[self.rule] * size)

    def costs(self, sentences: Sentences) -> np.ndarray:
        lengths = sentences.rows.lengths
        return lengths.clip(1) if self.per_token else np.ones(len(lengths))

    def pick(self, sentences: Sentences, weights: Weights, size: int) -> np.ndarray:
        """The positions of up to `size` sentences, best first. The first wins a tie."""
        costs = self.costs(sentences)
        if self.rule in ("maxgec", "maxgec-plain"):
            return batch_max_gec(sentences, weights, size, costs)
        scores = _SCORES[self.rule](sentences, weights)
        return np.argsort(-scores / costs, kind="stable")[:size]
