"""A study's corpus of tagged sentences."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from stanal.arrays import Column, Inputs, objects
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.crf import ChainCRF
from stanal.estimators.sentence_dataset import find_tags
from stanal.evaluation.entities import point_scores
from stanal.features.vectorizers import Recipe
from stanal.models.crf.strategies import PER_TOKEN, STRATEGIES
from stanal.studies.corpus import Arm, Corpus


class TagCorpus(Corpus):
    unit = "sentences"
    cost_unit = "tokens"
    strategies = (
        *STRATEGIES,
        f"maxgec{PER_TOKEN}",
        f"maxgec-map{PER_TOKEN}",
        f"least-confidence{PER_TOKEN}",
    )

    def predict(self, arm: Arm, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
        return objects(model.predict(*self.rows_of(arm, rows)))

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        entities = self.metric == "entity_f1"
        return point_scores(self.labels[rows].tolist(), predictions.tolist(), entities)

    def cost(self, rows: np.ndarray) -> int:
        return sum(map(len, self.labels[rows]))


def tag_corpus(
    X: Inputs,
    y: Column,
    domains: Column,
    models: dict[str, StanEstimator | None] | None,
    features: Recipe | None,
) -> TagCorpus:
    if features not in (None, "embeddings"):
        raise InputError(
            "A tagging study takes no features but 'embeddings'. In Python, give each token as a "
            "dict of your own features."
        )
    dataset = ChainCRF().read(X, y, domains)
    if pd.isna(dataset.labels).all():
        raise InputError("A study needs tagged sentences, and there are none. Check --tag-column.")
    taggings, classes, scheme = find_tags(dataset.labels, None)
    named = {name: _estimator(name, model) for name, model in (models or {"crf": None}).items()}
    if features:
        named = {n: clone(m).set_params(encoder=m.encoder or True) for n, m in named.items()}
    encoded = " and an encoder's vectors" if any(m.encoder for m in named.values()) else ""
    method = (
        f"Tokens have {'the features given' if dataset.dicts else 'the default features'}"
        f"{encoded}. "
        "Sentences are tagged by Viterbi under the posterior mode."
    )
    return TagCorpus(
        dict.fromkeys(named, dataset.sentences),
        taggings,
        classes,
        dataset.domains,
        dataset.keys,
        dict(named),
        "entity_f1" if scheme else "token_accuracy",
        method,
    )


def _estimator(name: str, model: StanEstimator | None) -> ChainCRF:
    model = ChainCRF() if model is None and name == "crf" else model
    if not isinstance(model, ChainCRF):
        raise InputError(
            "A study of taggings takes the model 'crf', or a ChainCRF under a name of your own; "
            f"{name!r} is neither."
        )
    return model
