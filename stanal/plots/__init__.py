"""Pictures of a fitted classifier's posterior. Each function returns a Matplotlib figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stanal.arrays import Column, Inputs
from stanal.errors import InputError
from stanal.estimators.class_labels import read_labels, set_codes
from stanal.estimators.classifier import Classifier
from stanal.estimators.learned import learned
from stanal.evaluation.table import encoded
from stanal.messages import listed
from stanal.plots import drawing, measures
from stanal.plots.effects import Probes, words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["plot_calibration", "plot_pooling", "plot_prior", "plot_shares", "plot_words"]


def plot_pooling(model: Classifier) -> "Figure":
    """How far each domain is pulled to the shared model, and how far that rests on the prior.

    Parameters
    ----------
    model : a classifier that was fitted with partial pooling.
    """
    return drawing.pooling(measures.pooling(_checked(model)))


def plot_prior(model: Classifier) -> "Figure":
    """The prior beside the posterior, for each parameter that the domains have in common.

    Parameters
    ----------
    model : a fitted classifier.
    """
    found = learned(_checked(model), model.prior())
    return drawing.prior([measures.before_and_after(each) for each in found])


def plot_words(model: Classifier, count: int = 15, names: Sequence[str] | None = None) -> "Figure":
    """The words that weigh most in all domains, and those that differ most, with intervals.

    Parameters
    ----------
    model : a fitted classifier. One with embeddings is asked about the pool's common words, each as
        a text of its own.
    count : how many words to show.
    names : those of the columns, for a model that was fitted on a bare matrix.
    """
    schema = _checked(model).schema_
    if names is not None and len(names) != model.n_features_in_:
        raise InputError(f"names has {len(names)} entries for {model.n_features_in_} features.")
    if names is None and schema.words:
        return drawing.words(words(model, Probes.of(schema.words, schema.vectorizer), count))
    return drawing.words(words(model, schema.feature_names if names is None else names, count))


def plot_calibration(model: Classifier, X: Inputs, y: Column, domains: Column = None) -> "Figure":
    """Accuracy against confidence.

    Parameters
    ----------
    model : a fitted classifier.
    X, y, domains : labelled rows that the model was not fitted on.
    """
    proba = _checked(model).predict_proba(X, domains)
    labels = read_labels(y, len(proba), model.missing_label, model.multilabel)
    rows = pd.notna(labels)
    if model.multilabel:
        truth = set_codes(labels[rows], model.classes_)
        return drawing.calibration(measures.calibration(truth, proba[rows]))
    return drawing.calibration(
        measures.calibration(*encoded(labels[rows], proba[rows], model.classes_))
    )


def plot_shares(shares: pd.DataFrame) -> "Figure":
    """Each class's share in each domain, with its interval.

    Parameters
    ----------
    shares : the table of `class_shares` or of `stanal shares`.
    """
    columns = ["domain", "class", "share", "low", "high"]
    if not isinstance(shares, pd.DataFrame) or shares.empty or set(columns) - set(shares):
        raise InputError(f"plot_shares takes the table of class_shares, with {listed(columns)}.")
    return drawing.shares(shares.assign(domain=shares["domain"].astype(object).fillna("").map(str)))


def _checked(model: object) -> Classifier:
    if not isinstance(model, Classifier):
        raise InputError(
            f"These plots are for stanal's classifiers, not a {type(model).__name__}. "
            "From a Pipeline, pass its last step."
        )
    check_is_fitted(model)
    return model
