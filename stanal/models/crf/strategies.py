"""The ways to pick sentences that Cuong et al. (2013) compare, and batch maxGEC."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stanal.errors import InputError
from stanal.models.crf.estimator import ChainCRF


def _least_confidence(model: ChainCRF, X: Any, domains: Any) -> np.ndarray:
    return -model.sample_log_proba(X, model.predict(X, domains), domains, draws="mode")[0]


# These take the sentences with the highest scores, all of which grow with a sentence's length.
_SCORES: dict[str, Callable[[ChainCRF, Any, Any], np.ndarray]] = {
    "gibbs": lambda model, X, domains: model.gain(X, domains),
    "maxgec-map": lambda model, X, domains: model.gain(X, domains, draws="mode"),
    "entropy": lambda model, X, domains: model.entropy(X, domains),
    "least-confidence": _least_confidence,
}
STRATEGIES = ("maxgec", *_SCORES, "longest", "random")
NEED_DRAWS = ("maxgec", "gibbs")  # for the others, the mode is enough
_PAPER = {
    "passive": "random",
    "segent": "entropy",
    "leastconf": "least-confidence",
    "maxgec-50": "gibbs",
}


def strategy_name(name: str) -> str:
    """Ours for it; the paper's names will do too."""
    ours = _PAPER.get(name.lower(), name.lower())
    if ours not in STRATEGIES:
        raise InputError(
            f"For tagging, a strategy is one of {', '.join(STRATEGIES)}, not {name!r}."
        )
    return ours


def pick_sentences(
    model: ChainCRF,
    X: Sequence[Any],
    domains: Any,
    size: int,
    strategy: str,
    rng: np.random.Generator,
    per_token: bool = False,
) -> np.ndarray:
    """Indices of up to `size` sentences, best first. Ties fall at random."""
    strategy, order = strategy_name(strategy), rng.permutation(len(X))
    if strategy == "random" or not len(X) or not size:
        return order[:size]
    X, domains = [X[i] for i in order], None if domains is None else np.asarray(domains)[order]
    if strategy == "maxgec":
        return order[model.select(X, size, domains, per_token=per_token)]
    scores = lengths = np.array([len(sentence) for sentence in X])
    if strategy != "longest":
        scores = _SCORES[strategy](model, X, domains) / (lengths.clip(1) if per_token else 1)
    return order[np.argsort(-scores, kind="stable")[:size]]
