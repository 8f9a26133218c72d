"""Pictures of a fitted classifier's posterior. Each function returns a Matplotlib figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs
from stanal.data.domains import read_domains
from stanal.data.formula import ALL_ROWS
from stanal.data.labels import read_labels, set_codes
from stanal.errors import InputError
from stanal.estimators.base import fit_of
from stanal.estimators.classifier import Classifier
from stanal.estimators.findings import learned
from stanal.evaluation.table import encoded
from stanal.messages import listed
from stanal.models.classifier import ClassFit
from stanal.plots import drawing, measures
from stanal.plots.shares import draw, group_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["plot_calibration", "plot_pooling", "plot_prior", "plot_shares", "plot_words"]


def plot_pooling(model: Classifier) -> "Figure":
    """Plot how far each domain is pulled to the shared model, and the prior behind that.

    Parameters
    ----------
    model : a classifier that was fitted with partial pooling.

    Returns
    -------
    A Matplotlib figure.

    Examples
    --------
    >>> stanal.plots.plot_pooling(model).savefig("pooling.png")
    """
    return drawing.pooling(measures.pooling(_checked(model)))


def plot_prior(model: Classifier) -> "Figure":
    """Plot the prior beside the posterior, for each parameter that the domains have in common.

    Parameters
    ----------
    model : a fitted classifier.

    Returns
    -------
    A Matplotlib figure.

    Examples
    --------
    >>> stanal.plots.plot_prior(model).savefig("prior.png")
    """
    fit = _checked(model)
    return drawing.prior(list(map(measures.before_and_after, learned(fit, fit.prior()))))


def plot_words(model: Classifier, count: int = 15, names: Sequence[str] | None = None) -> "Figure":
    """Plot the words that weigh most in all domains, and those that differ most.

    Parameters
    ----------
    model : a fitted classifier. One with embeddings is asked about the pool's common words, each as
        a text of its own.
    count : how many words to show.
    names : those of the columns, for a model that was fitted on a bare matrix.

    Returns
    -------
    A Matplotlib figure.

    Examples
    --------
    >>> stanal.plots.plot_words(model, count=10).savefig("words.png")
    """
    schema = (fit := _checked(model)).schema
    if names is not None and len(names) != model.n_features_in_:
        raise InputError(f"names has {len(names)} entries for {model.n_features_in_} features.")
    if names is None and schema.words:
        return drawing.words(
            measures.words(fit, measures.Probes.of(schema.words, schema.vectorizer), count)
        )
    return drawing.words(
        measures.words(fit, schema.feature_names if names is None else names, count)
    )


def plot_calibration(model: Classifier, X: Inputs, y: Column, domains: Column = None) -> "Figure":
    """Plot, for each class, how often rows have it against the probability that it was given.

    Parameters
    ----------
    model : a fitted classifier.
    X, y, domains : labelled rows that the model was not fitted on.

    Returns
    -------
    A Matplotlib figure. Of two classes it shows the second, and of many the six that are furthest
    from calibrated.

    Examples
    --------
    >>> new = ["Superb.", "Awful."], ["pos", "neg"], ["books", "books"]
    >>> stanal.plots.plot_calibration(model, *new).savefig("calibration.png")
    """
    classes, proba = _checked(model).classes, model.predict_proba(X, domains)
    labels = read_labels(y, len(proba), model.missing_label, model.multilabel)
    rows = pd.notna(labels)
    if model.multilabel:
        targets = set_codes(labels[rows], classes) == 1
    else:
        targets = np.eye(len(classes), dtype=bool)[encoded(labels[rows], proba[rows], classes)[0]]
    return drawing.calibration(
        measures.calibration(targets, proba[rows], classes, model.multilabel)
    )


def plot_shares(shares: pd.DataFrame, population: bool | None = None) -> "Figure":
    """Plot each class's share in each group with its interval, or over time as a line with a band.

    Parameters
    ----------
    shares : the table of `class_shares` or of `stanal shares`.
    population : whether its intervals are for a population, which the figure says. A table from
        `class_shares` knows that, and one that was read from a file does not.

    Returns
    -------
    A Matplotlib figure.

    Examples
    --------
    >>> shares = stanal.class_shares([[0.5, 0.5]] * 300, labels, domains)
    >>> stanal.plots.plot_shares(shares).savefig("shares.png")
    """
    columns = ["class", "share", "low", "high"]
    if not isinstance(shares, pd.DataFrame) or shares.empty or set(columns) - set(shares):
        raise InputError(f"plot_shares takes the table of class_shares, with {listed(columns)}.")
    table = shares.reset_index(drop=True)
    for name in group_columns(table):
        names = table[name].astype(object).fillna(ALL_ROWS)
        table[name] = read_domains(names, len(names)).cells
    return draw(table, shares.attrs.get("population", False) if population is None else population)


def _checked(model: object) -> ClassFit:
    if not isinstance(model, Classifier):
        raise InputError(
            f"These plots are for stanal's classifiers, not a {type(model).__name__}. "
            "From a Pipeline, pass its last step."
        )
    return fit_of(model)
