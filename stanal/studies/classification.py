"""A corpus of classified texts, as a study's task."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array

from stanal.errors import InputError
from stanal.evaluation.table import point_scores
from stanal.features.embeddings import Embeddings
from stanal.features.text import checked_texts
from stanal.features.vectorizers import ENCODED, fit_vectorizer, vectorizer_names
from stanal.labelling.picking import Fitted, cover
from stanal.labelling.pool import text_keys
from stanal.messages import listed
from stanal.models import inputs
from stanal.models.classifier import Classifier
from stanal.models.loading import MODELS
from stanal.plots import facts
from stanal.selection.strategies import STRATEGIES
from stanal.studies import baselines
from stanal.studies.task import BASELINE, Arm

_NAMED = ("logistic", "naive-bayes")


class Features(NamedTuple):
    X: sparse.csr_array
    names: np.ndarray | None


@dataclass
class ClassificationTask:
    features: dict[str, Features]  # by model, and for BASELINE
    y: np.ndarray
    classes: np.ndarray
    domains: np.ndarray
    keys: np.ndarray
    estimators: dict[str, Any]
    method: str

    metric = "accuracy"
    unit = "rows"
    cost_unit = None
    strategies = STRATEGIES
    baselines = tuple(Arm(BASELINE, pooling) for pooling in baselines.POOLINGS)

    def __post_init__(self) -> None:
        self.cells = inputs.cell_names(self.domains)
        self.known = self.y != inputs.UNLABELLED
        self.costs = np.ones(len(self.y), dtype=int)

    def fit(self, arm: Arm, labelled: np.ndarray, unlabelled: np.ndarray, seed: int) -> Any:
        if arm.estimator is None:
            return BaselineLearner(self, arm.pooling, labelled)
        return StanLearner(self, arm, labelled, unlabelled, seed)

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        decided = point_scores(self.y[rows], predictions[:, 0], ("accuracy", "macro_f1"))
        return point_scores(self.y[rows], predictions[:, 1]) | decided

    def portrait(self, learner: "StanLearner", test: np.ndarray) -> dict[str, Any]:
        model = learner.fitted.model
        return {
            "pooling": facts.pooling(model),
            "words": facts.words(model, learner.features.names, 15),
            "calibration": facts.calibration(self.y[test], learner.predict(test)[:, 1]),
        }


class StanLearner:
    """The estimator is handed the labelled rows' labels, and never the test rows."""

    def __init__(
        self,
        task: ClassificationTask,
        arm: Arm,
        labelled: np.ndarray,
        unlabelled: np.ndarray,
        seed: int,
    ) -> None:
        self.features = task.features[arm.model]
        self.domains = task.domains if task.domains.shape[1] else None
        self.rows = np.concatenate([labelled, unlabelled])
        y = np.full(len(self.rows), None)
        y[: len(labelled)] = task.classes[task.y[labelled]]
        model = clone(arm.estimator).set_params(
            pooling=arm.pooling, classes=list(task.classes), vectorizer=None, random_state=seed
        )
        self.fitted = Fitted(model, self.features.X[self.rows], y, self._domains(self.rows))
        self.cold = not len(labelled)
        self.trusted = model.diagnostics_.trusted
        self.approximate = model.diagnostics_.approximate

    def predict(self, rows: np.ndarray) -> np.ndarray:
        proba = self.fitted.model.predict_proba(self.features.X[rows], self._domains(rows))
        return np.stack([proba, proba], axis=1)

    def choose(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        positions = pd.Index(self.rows).get_indexer(candidates)
        if self.cold and strategy != "random":
            return self.rows[cover(self.fitted.X, positions, size, rng)]
        return self.rows[self.fitted.choose(positions, size, strategy, rng)]

    def _domains(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.domains is None else self.domains[rows]


class BaselineLearner:
    trusted = True

    def __init__(self, task: ClassificationTask, pooling: str, labelled: np.ndarray) -> None:
        self.X, self.cells = task.features[BASELINE].X, pd.factorize(task.cells)[0]
        self.model = baselines.TunedLogistic(
            self.X[labelled], task.y[labelled], self.cells[labelled], len(task.classes), pooling
        )

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.model.predict(self.X[rows], self.cells[rows])


def make_task(
    X: Any, y: Any, domains: Any, models: dict[str, Any] | None, features: Any
) -> ClassificationTask:
    if y is None or not len(y):
        raise InputError("A study needs labelled rows, and there are none. Check the label column.")
    raw = features is not None or _holds_texts(X)
    named = {name: _estimator(name, m) for name, m in (models or dict.fromkeys(_NAMED)).items()}
    recipes = {
        name: (model.vectorizer or features or ("counts" if model._counts else "tfidf"))
        if raw
        else None
        for name, model in named.items()
    }
    # Naive Bayes cannot read what is meant for the logistic model.
    recipes |= {
        name: "counts"
        for name, model in named.items()
        if model._counts and not model.vectorizer and _gives_fractions(features)
    }
    # The baselines get the logistic model's features.
    recipes[BASELINE] = next(
        (recipes[n] for n, m in named.items() if not m._counts),
        (features or "tfidf") if raw else None,
    )
    made: dict[tuple[int | str, bool], Features] = {}
    matrices = {}
    for name, recipe in recipes.items():
        counts = name in named and named[name]._counts
        key = (recipe if isinstance(recipe, str) else id(recipe), counts and recipe == "columns")
        matrices[name] = made[key] = made.get(key) or _features(X, recipe, counts)
        try:
            if counts:
                inputs.require_counts(matrices[name].X)
        except InputError:
            if models is not None:
                raise
            del named[name], matrices[name]  # naive Bayes was only a default, and cannot read these
    rows = matrices[BASELINE].X.shape[0]
    missing = next(iter(named.values())).missing_label
    if not inputs.is_labelled(inputs.label_array(y), missing).any():
        raise InputError("A study needs labelled rows, and there are none. Check the label column.")
    classes, codes = inputs.encode_labels(y, rows, None, missing)
    names, _ = inputs.encode_domains(domains, rows)
    if features == "columns":  # rows with equal predictors are still different cases
        keys = np.arange(rows)
    elif _holds_texts(X):
        keys = text_keys(checked_texts(X))
    else:
        keys = pd.factorize(inputs.row_hashes(matrices[BASELINE].X))[0]
    return ClassificationTask(matrices, codes, classes, names, keys, named, _method(recipes, named))


def _estimator(name: str, model: Any) -> Classifier:
    model = MODELS[name]() if model is None and name in _NAMED else model
    if not isinstance(model, Classifier) or name == BASELINE:
        raise InputError(
            f"A study of classes takes the models {listed(_NAMED)}, or stanal's classifiers "
            f"under names of your own; {name!r} is neither."
        )
    if model.domain_column is not None:
        raise InputError("Give a study its domains as an argument, and not by domain_column.")
    return model


def _gives_fractions(recipe: Any) -> bool:
    parts = dict(getattr(recipe, "transformer_list", [("", recipe)])).values()
    return any(part in ("tfidf", *ENCODED) or isinstance(part, Embeddings) for part in parts)


def _holds_texts(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return "text" in [str(column).lower() for column in X.columns]
    return not sparse.issparse(X) and isinstance(next(iter(X), None), str)


def _features(X: Any, recipe: Any, counts: bool) -> Features:
    if recipe is None:
        matrix = inputs.canonical(check_array(X, accept_sparse="csr"))
        return Features(
            matrix, np.array(X.columns, dtype=object) if hasattr(X, "columns") else None
        )
    vectorizer, matrix = fit_vectorizer(recipe, X, counts)
    return Features(inputs.canonical(matrix), vectorizer_names(vectorizer))


def _method(recipes: dict[str, Any], named: dict[str, Any]) -> str:
    used = "; ".join(f"{name}: {recipes[name] or 'as given'}" for name in named)
    return (
        f"Features ({used}) were made once from all the rows, without their labels, as they are "
        "for a pool that is being labelled."
    )
