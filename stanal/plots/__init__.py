"""Pictures of a fitted classifier's posterior. Each function returns a Matplotlib figure."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stanal.errors import InputError
from stanal.evaluation.table import encoded
from stanal.models.classifier import Classifier
from stanal.models.export import feature_names
from stanal.models.inputs import is_labelled, label_array
from stanal.plots import drawing, facts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["plot_calibration", "plot_pooling", "plot_words"]


def plot_pooling(model: Any) -> "Figure":
    """How far each domain is pulled to the shared model, with 50% and 90% intervals."""
    return drawing.pooling(facts.pooling(_checked(model)))


def plot_words(model: Any, count: int = 15, names: Any = None) -> "Figure":
    """The features that weigh most in all domains, and those that differ most between them.

    `names` names the columns of a model that was fitted on a bare matrix.
    """
    _checked(model)
    if names is not None and len(names) != model.n_features_in_:
        raise InputError(f"names has {len(names)} entries for {model.n_features_in_} features.")
    return drawing.words(
        facts.words(model, feature_names(model) if names is None else names, count)
    )


def plot_calibration(model: Any, X: Any, y: Any, domains: Any = None) -> "Figure":
    """Accuracy against confidence. Use labelled rows that the model was not fitted on."""
    proba, labels = _checked(model).predict_proba(X, domains), label_array(y)
    if len(labels) != len(proba):
        raise InputError(f"X has {len(proba)} rows but y has {len(labels)}.")
    rows = np.flatnonzero(is_labelled(labels, model.missing_label))
    return drawing.calibration(
        facts.calibration(*encoded(labels[rows], proba[rows], model.classes_))
    )


def _checked(model: Any) -> Classifier:
    if not isinstance(model, Classifier):
        raise InputError(
            f"These plots are for stanal's classifiers, not a {type(model).__name__}. "
            "From a Pipeline, pass its last step."
        )
    check_is_fitted(model)
    return model
