"""Pictures of a fitted classifier's posterior. Each function returns a Matplotlib figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stanal.arrays import Column, Inputs
from stanal.errors import InputError
from stanal.estimators.class_dataset import read_labels
from stanal.estimators.classifier import Classifier
from stanal.evaluation.table import encoded
from stanal.plots import drawing, measures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["plot_calibration", "plot_pooling", "plot_words"]


def plot_pooling(model: Classifier) -> "Figure":
    """How far each domain is pulled to the shared model, with 50% and 90% intervals."""
    return drawing.pooling(measures.pooling(_checked(model)))


def plot_words(model: Classifier, count: int = 15, names: Sequence[str] | None = None) -> "Figure":
    """The features that weigh most in all domains, and those that differ most between them.

    `names` names the columns of a model that was fitted on a bare matrix.
    """
    _checked(model)
    if names is not None and len(names) != model.n_features_in_:
        raise InputError(f"names has {len(names)} entries for {model.n_features_in_} features.")
    return drawing.words(
        measures.words(model, model.schema_.feature_names if names is None else names, count)
    )


def plot_calibration(model: Classifier, X: Inputs, y: Column, domains: Column = None) -> "Figure":
    """Accuracy against confidence. Use labelled rows that the model was not fitted on."""
    proba = _checked(model).predict_proba(X, domains)
    labels = read_labels(y, len(proba), model.missing_label)
    rows = pd.notna(labels)
    return drawing.calibration(
        measures.calibration(*encoded(labels[rows], proba[rows], model.classes_))
    )


def _checked(model: object) -> Classifier:
    if not isinstance(model, Classifier):
        raise InputError(
            f"These plots are for stanal's classifiers, not a {type(model).__name__}. "
            "From a Pipeline, pass its last step."
        )
    check_is_fitted(model)
    return model
