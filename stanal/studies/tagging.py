"""A corpus of tagged sentences, as a study's task."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from stanal.errors import InputError
from stanal.evaluation.entities import point_scores
from stanal.labelling.pool import text_keys
from stanal.models.crf import ChainCRF
from stanal.models.crf.inputs import find_tags, sentence_lists, tag_lists, uses_dicts
from stanal.models.crf.strategies import STRATEGIES, pick_sentences
from stanal.models.inputs import cell_names, encode_domains
from stanal.studies.task import Arm

_PER_TOKEN = "-per-token"


@dataclass
class TaggingTask:
    X: list[list[Any]]
    y: list[Any]  # a list of tags, or None
    classes: np.ndarray
    entities: bool
    domains: np.ndarray
    keys: np.ndarray
    estimators: dict[str, Any]
    method: str

    unit = "sentences"
    cost_unit = "tokens"
    strategies = (*STRATEGIES, f"maxgec-map{_PER_TOKEN}")
    baselines = ()

    def __post_init__(self) -> None:
        self.metric = "entity_f1" if self.entities else "token_accuracy"
        self.cells = cell_names(self.domains)
        self.known = np.array([bool(tags) for tags in self.y])
        self.costs = np.array([len(sentence) for sentence in self.X])

    def fit(self, arm: Arm, labelled: np.ndarray, unlabelled: np.ndarray, seed: int) -> "Tagger":
        model = clone(arm.estimator).set_params(
            pooling=arm.pooling, classes=self.classes.tolist(), random_state=seed
        )
        rows = labelled if len(labelled) else unlabelled[:1]
        X, domains = self.inputs(rows)
        y = [self.y[row] for row in labelled] or None
        return Tagger(self, model.fit(X, y, domains))

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        return point_scores([self.y[row] for row in rows], list(predictions), self.entities)

    def portrait(self, learner: "Tagger", test: np.ndarray) -> dict[str, Any]:
        return {}

    def inputs(self, rows: np.ndarray) -> tuple[list[list[Any]], np.ndarray | None]:
        return [self.X[row] for row in rows], self.domains[rows] if self.domains.shape[1] else None


@dataclass
class Tagger:
    task: TaggingTask
    model: ChainCRF

    @property
    def trusted(self) -> bool:
        return self.model._found.converged

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return np.fromiter(self.model.predict(*self.task.inputs(rows)), object, len(rows))

    def choose(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        X, domains = self.task.inputs(candidates)
        name, per_token = strategy.removesuffix(_PER_TOKEN), strategy.endswith(_PER_TOKEN)
        return candidates[pick_sentences(self.model, X, domains, size, name, rng, per_token)]


def make_task(
    X: Any, y: Any, domains: Any, models: dict[str, Any] | None, features: Any
) -> TaggingTask:
    if features is not None:
        raise InputError(
            "A tagging study takes no choice of features. In Python, give each token as a dict "
            "of your own features."
        )
    sentences = sentence_lists(X)
    given = tag_lists(y, [len(sentence) for sentence in sentences])
    if not any(given):
        raise InputError("A study needs tagged sentences, and there are none. Check --tag-column.")
    taggings, classes, scheme = find_tags(given, None)
    names, _ = encode_domains(domains, len(sentences))
    named = {name: _estimator(name, model) for name, model in (models or {"crf": None}).items()}
    if dicts := uses_dicts(sentences):
        keys = pd.factorize(np.array(list(map(repr, sentences)), dtype=object))[0]
    else:
        keys = text_keys([" ".join(map(str, sentence)) for sentence in sentences])
    method = (
        f"Tokens have {'the features given' if dicts else 'the default features'}. Sentences are "
        "tagged by Viterbi under the posterior mode."
    )
    return TaggingTask(sentences, taggings, classes, bool(scheme), names, keys, named, method)


def _estimator(name: str, model: Any) -> ChainCRF:
    model = ChainCRF() if model is None and name == "crf" else model
    if not isinstance(model, ChainCRF):
        raise InputError(
            "A study of taggings takes the model 'crf', or a ChainCRF under a name of your own; "
            f"{name!r} is neither."
        )
    return model
