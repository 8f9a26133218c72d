"""A study's corpus of classified texts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Column, Inputs, Json
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.catalogue import MODELS
from stanal.estimators.class_dataset import class_codes, find_classes, read_labels
from stanal.estimators.classifier import Classifier
from stanal.evaluation.table import point_scores
from stanal.features.embeddings import Embeddings
from stanal.features.matrices import checked_matrix, column_names, require_counts, row_hashes
from stanal.features.text import checked_texts, holds_texts, text_keys
from stanal.features.vectorizers import (
    ENCODED,
    Recipe,
    default_recipe,
    fit_vectorizer,
    vectorizer_names,
)
from stanal.messages import listed
from stanal.models.domains import read_domains
from stanal.plots import measures
from stanal.selection.strategies import STRATEGIES
from stanal.studies.baselines import BASELINE, POOLINGS, TunedLogistic
from stanal.studies.corpus import Arm, Corpus

_NAMED = ("logistic", "naive-bayes")
_NO_LABELS = "A study needs labelled rows, and there are none. Check the label column."


@dataclass
class ClassCorpus(Corpus):
    """Predictions are shaped (rows, 2, classes): probabilities to decide by, and to be scored."""

    feature_names: dict[str, np.ndarray | None]  # by model

    unit = "rows"
    strategies = STRATEGIES
    baselines = tuple(Arm(BASELINE, pooling) for pooling in POOLINGS)

    def predict(self, arm: Arm, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
        proba = model.predict_proba(*self.rows_of(arm, rows))
        return np.stack([proba, proba], axis=1)

    def predict_by_baseline(self, arm: Arm, labelled: np.ndarray, rows: np.ndarray) -> np.ndarray:
        X, cells, y = self.inputs[BASELINE], pd.factorize(self.cells)[0], self._codes(labelled)
        model = TunedLogistic(X[labelled], y, cells[labelled], len(self.classes), arm.pooling)
        return model.predict(X[rows], cells[rows])

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        decided = point_scores(self._codes(rows), predictions[:, 0], ("accuracy", "macro_f1"))
        return point_scores(self._codes(rows), predictions[:, 1]) | decided

    def portrait(self, arm: Arm, model: StanEstimator, test: np.ndarray) -> Json:
        assert isinstance(model, Classifier)
        proba = self.predict(arm, model, test)[:, 1]
        return {
            "pooling": measures.pooling(model),
            "words": measures.words(model, self.feature_names[arm.model], 15),
            "calibration": measures.calibration(self._codes(test), proba),
        }

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        return class_codes(self.labels[rows], self.classes)


def class_corpus(
    X: Inputs,
    y: Column,
    domains: Column,
    models: dict[str, StanEstimator | None] | None,
    features: Recipe | None,
) -> ClassCorpus:
    if y is None or not np.size(y):
        raise InputError(_NO_LABELS)
    named = {name: _estimator(name, m) for name, m in (models or dict.fromkeys(_NAMED)).items()}
    recipes = _recipes(named, features, raw=features is not None or holds_texts(X))
    made: dict[object, tuple[sparse.csr_array, np.ndarray | None]] = {}
    inputs, names = {}, {}
    for name, recipe in recipes.items():
        counts = name in named and named[name].needs_counts
        key = (recipe if isinstance(recipe, str) else id(recipe), counts and recipe == "columns")
        inputs[name], names[name] = made[key] = made.get(key) or _features(X, recipe, counts)
        try:
            if counts:
                require_counts(inputs[name])
        except InputError:
            if models is not None:
                raise
            del named[name], inputs[name]  # naive Bayes was only a default, and cannot read these
    rows = inputs[BASELINE].shape[0]
    labels = read_labels(y, rows, next(iter(named.values())).missing_label)
    if pd.isna(labels).all():
        raise InputError(_NO_LABELS)
    if features == "columns":  # rows with equal predictors are still different cases
        keys = np.arange(rows)
    elif holds_texts(X):
        keys = text_keys(checked_texts(X))
    else:
        keys = pd.factorize(row_hashes(inputs[BASELINE]))[0]
    used = "; ".join(f"{name}: {recipes[name] or 'as given'}" for name in named)
    method = (
        f"Features ({used}) were made once from all the rows, without their labels, as they are "
        "for a pool that is being labelled."
    )
    classes, groups = find_classes(labels, None), read_domains(domains, rows)
    return ClassCorpus(
        inputs, labels, classes, groups, keys, dict(named), "accuracy", method, names
    )


def _estimator(name: str, model: StanEstimator | None) -> Classifier:
    model = MODELS[name]() if model is None and name in _NAMED else model
    if not isinstance(model, Classifier) or name == BASELINE:
        raise InputError(
            f"A study of classes takes the models {listed(_NAMED)}, or stanal's classifiers "
            f"under names of your own; {name!r} is neither."
        )
    if model.domain_column is not None:
        raise InputError("Give a study its domains as an argument, and not by domain_column.")
    return model


def _recipes(
    named: dict[str, Classifier], features: Recipe | None, raw: bool
) -> dict[str, Recipe | None]:
    """Each model's, and the baselines', which get the logistic model's. None takes X as it is."""
    if not raw:
        return dict.fromkeys([*named, BASELINE])
    recipes = {}
    for name, model in named.items():
        # Naive Bayes cannot read what is meant for the logistic model.
        shared = None if model.needs_counts and _gives_fractions(features) else features
        recipes[name] = model.vectorizer or shared or default_recipe(model.needs_counts)
    logistic = (recipes[name] for name, model in named.items() if not model.needs_counts)
    return {**recipes, BASELINE: next(logistic, features or default_recipe(counts=False))}


def _gives_fractions(recipe: Recipe | None) -> bool:
    parts = dict(getattr(recipe, "transformer_list", [("", recipe)])).values()
    return any(part in ("tfidf", *ENCODED) or isinstance(part, Embeddings) for part in parts)


def _features(
    X: Inputs, recipe: Recipe | None, counts: bool
) -> tuple[sparse.csr_array, np.ndarray | None]:
    """The matrix, and the names of its columns."""
    if recipe is None:
        return checked_matrix(X, counts=False), column_names(X)
    vectorizer, matrix = fit_vectorizer(recipe, X, counts)
    return matrix, vectorizer_names(vectorizer)
