"""A study's corpus of classified texts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin, clone

from stanal.arrays import Column, Inputs, Json
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.catalogue import MODELS, is_program
from stanal.estimators.class_labels import (
    class_codes,
    find_classes,
    read_labels,
    refuse_no_answers,
    set_codes,
)
from stanal.estimators.classifier import Classifier
from stanal.estimators.descriptions import declared_classes, description_rows
from stanal.estimators.own_program import StanClassifier
from stanal.evaluation.class_sets import Decided, set_metrics
from stanal.evaluation.table import point_scores
from stanal.features.embeddings import Embeddings
from stanal.features.given_vectors import GivenVectors
from stanal.features.matrices import checked_matrix, column_names, require_counts, row_hashes
from stanal.features.text import checked_texts, holds_texts, text_keys
from stanal.features.vectorizers import (
    ENCODED,
    Recipe,
    default_recipe,
    embedding_width,
    fit_vectorizer,
    parts_of,
    reads_tables,
    vectorizer_names,
    words_to_try,
)
from stanal.labelling.learner import Learner
from stanal.messages import listed
from stanal.models.domains import read_domains
from stanal.plots import effects, measures
from stanal.selection.strategies import STRATEGIES
from stanal.studies.baselines import BASELINE, POOLINGS, TunedLogistic
from stanal.studies.corpus import Arm, Corpus

_NAMED = ("logistic", "naive-bayes")
_NO_LABELS = "A study needs labelled rows, and there are none. Check the label column."


@dataclass
class ClassCorpus(Corpus):
    """Predictions are shaped (rows, 2, classes): probabilities to decide by, and to be scored."""

    feature_names: dict[str, np.ndarray | effects.Probes | None]  # by model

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

    def portrait(self, arm: Arm, learner: Learner, test: np.ndarray) -> Json:
        model = learner.model  # in full, since an approximation has no posterior of its scales
        assert isinstance(model, Classifier)
        proba = self.predict(arm, model, test)[:, 1]
        return {
            "pooling": measures.pooling(model),
            "words": effects.words(model, self.feature_names[arm.model], 15),
            "calibration": measures.calibration(self._codes(test), proba),
        }

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        return class_codes(self.labels[rows], self.classes)


class SetCorpus(ClassCorpus):
    """Each row has a set of classes. What is to be decided by is the decisions themselves."""

    baselines = ()

    def predict(self, arm: Arm, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
        assert isinstance(model, Classifier)
        proba = model.predict_proba(*self.rows_of(arm, rows))
        return np.stack([model.posterior_.decided(proba), proba], axis=1)

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        system = Decided(predictions[:, 1], predictions[:, 0] == 1)
        found = set_metrics(self._codes(rows) == 1, system, np.ones((1, len(rows))))
        return {name: float(value[0]) for name, value in found}

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        return set_codes(self.labels[rows], self.classes)


def class_corpus(
    X: Inputs,
    y: Column,
    domains: Column,
    models: dict[str, StanEstimator | None] | None,
    features: Recipe | None,
    descriptions: Mapping | None,
) -> ClassCorpus:
    if y is None or not len(y):
        raise InputError(_NO_LABELS)
    given = models or dict.fromkeys(_NAMED)
    named = {name: _estimator(name, model, descriptions) for name, model in given.items()}
    recipes = _recipes(named, features, raw=features is not None or holds_texts(X))
    made: dict[object, tuple[TransformerMixin | None, sparse.csr_array]] = {}
    inputs: dict[str, sparse.csr_array] = {}
    names: dict[str, np.ndarray | effects.Probes | None] = {}
    for name, recipe in recipes.items():
        counts = name in named and named[name].needs_counts
        key = (recipe if isinstance(recipe, str) else id(recipe), counts and recipe == "columns")
        vectorizer, inputs[name] = made[key] = made.get(key) or _features(X, recipe, counts)
        names[name] = _names(X, vectorizer) if name in named else None
        if name in named and vectorizer is not None:
            named[name] = _for_matrix(named[name], vectorizer, inputs[name].shape[1])
        try:
            if counts:
                require_counts(inputs[name])
        except InputError:
            if models is not None:
                raise
            del named[name], inputs[name]  # naive Bayes was only a default, and cannot read these
    rows = inputs[BASELINE].shape[0]
    first = next(iter(named.values()))
    if any(model.multilabel != first.multilabel for model in named.values()):
        raise InputError("Either all of a study's models have multilabel=True, or none.")
    labels = read_labels(y, rows, first.missing_label, first.multilabel)
    if pd.isna(labels).all():
        raise InputError(_NO_LABELS)
    refuse_no_answers(
        labels, (c for model in named.values() for c in declared_classes(vars(model)))
    )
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
    described = [name for model in named.values() for name in model.descriptions or ()]
    classes, groups = find_classes(labels, described), read_domains(domains, rows)
    kind, metric = (SetCorpus, "micro_f1") if first.multilabel else (ClassCorpus, "accuracy")
    return kind(inputs, labels, classes, groups, keys, dict(named), metric, method, names)


def _estimator(name: str, model: StanEstimator | None, descriptions: Mapping | None) -> Classifier:
    if model is None and is_program(name):
        model = StanClassifier(name)
    model = MODELS[name]() if model is None and name in _NAMED else model
    if not isinstance(model, Classifier) or name == BASELINE:
        raise InputError(
            f"A study of classes takes the models {listed(_NAMED)}, .stan files, or stanal's "
            f"classifiers under names of your own; {name!r} is neither."
        )
    if isinstance(model, StanClassifier):
        if descriptions is not None:
            raise InputError("A program of your own takes no descriptions. Drop them.")
        model = model.checked()  # so that an edit gives new runs, and workers need no file
    if descriptions is not None:
        model = clone(model).set_params(descriptions=descriptions)
    declared_classes(vars(model))  # a mistake in them shows before any run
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
    return any(
        part in ("tfidf", *ENCODED) or isinstance(part, Embeddings | GivenVectors)
        for part in parts_of(recipe)
    )


def _features(
    X: Inputs, recipe: Recipe | None, counts: bool
) -> tuple[TransformerMixin | None, sparse.csr_array]:
    if recipe is None:
        return None, checked_matrix(X, counts=False)
    return fit_vectorizer(recipe, X, counts)


def _names(X: Inputs, vectorizer: TransformerMixin | None) -> np.ndarray | effects.Probes | None:
    """What the picture of the words is to show."""
    if vectorizer is None:
        return column_names(X)
    words = words_to_try(vectorizer, checked_texts(X) if holds_texts(X) else None)
    return effects.Probes.of(words, vectorizer) if words else vectorizer_names(vectorizer)


def _for_matrix(model: Classifier, vectorizer: TransformerMixin, width: int) -> Classifier:
    """The runs get this vectorizer's features ready made, and must fit as they would with it."""
    model, settings = clone(model), model.get_params(deep=False)
    if model.descriptions:
        rows = description_rows(model.descriptions, vectorizer, width, model.needs_counts)
        model.set_params(descriptions=rows)
    if reads_tables(vectorizer) and settings.get("neighbours") == "auto":
        model.set_params(neighbours=0, block_prior=None)
    if settings.get("embedding_width", 0) is None:
        model.set_params(embedding_width=embedding_width(vectorizer))
    return model
