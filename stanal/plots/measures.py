"""What the pictures of a posterior show, as plain values that a study can store."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from stanal.arrays import Json, objects
from stanal.data.items import Items
from stanal.estimators.findings import Learned, learned, prior_if_any
from stanal.evaluation.metrics import probability_bins
from stanal.features.matrices import checked_matrix
from stanal.features.vectorizers import Vectorizer
from stanal.models.classifier import ClassFit

_SHARING = ("shared_fraction", "domain_scale", "kappa")  # how the models name it
_BINS = 30
_MOST_CURVES = 6

_CANDIDATES = 3000  # the commonest features of the labelled rows


def quantiles(draws: np.ndarray) -> list:
    """Give a median with its 50% and 90% intervals."""
    return np.quantile(draws, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0).tolist()


def pooling(fit: ClassFit) -> Json:
    """Give each domain's pull, and the prior and the posterior of the parameter behind it."""
    posterior, names, sharing = fit.posterior, fit.domains.cells, []
    if posterior.labelled.pooling == "partial" and fit.domains.groupings:
        pull, parameters = posterior.pull(fit.domains.names), learned(fit, prior_if_any(fit))
        sharing = [each for each in parameters if each.name in _SHARING and each.prior is not None]
    else:
        pull = np.full((1, len(names)), float(posterior.labelled.pooling != "none"))
    return {
        "domains": names.tolist(),
        "quantiles": quantiles(pull),
        "sharing": [before_and_after(each) for each in sharing[:1]],
    }


def before_and_after(each: Learned) -> Json:
    """Give histograms on the same bins, which are even in the logarithm for a long tail."""
    assert each.prior is not None
    ends = np.array([np.quantile(draws, [0.005, 0.995]) for draws in (each.prior, each.posterior)])
    low, high = ends.min(), ends.max()
    is_long = bool(low > 0 and high > 1 and high > 30 * low)
    edges = (np.geomspace if is_long else np.linspace)(low, max(high, low + 1e-9), _BINS + 1)
    prior, posterior = (np.histogram(d, edges)[0] / len(d) for d in (each.prior, each.posterior))
    return {
        "title": each.title,
        "edges": edges.tolist(),
        "logarithmic": is_long,
        "prior": prior.tolist(),
        "posterior": posterior.tolist(),
        "point": None if np.ptp(each.posterior) else float(each.posterior[0]),
        "hardly_moved": each.hardly_moved,
    }


def calibration(targets: np.ndarray, proba: np.ndarray, classes: np.ndarray, sets: bool) -> Json:
    """Give a reliability curve for each of the classes that are furthest from calibrated.

    `targets` is a mask of each row's classes. Of two classes, the second says all.
    """
    curves = [_reliability(targets[:, k], proba[:, k], name) for k, name in enumerate(classes)]
    errors = [curve["error"] for curve in curves]
    curves = curves[1:] if len(classes) == 2 and not sets else curves
    return {
        "curves": sorted(curves, key=lambda curve: -curve["error"])[:_MOST_CURVES],
        "classes": len(curves),
        "error": float(np.mean(errors) if sets else np.sum(errors) / 2),
    }


def _reliability(has_class: np.ndarray, proba: np.ndarray, name: object) -> Json:
    """Give each bin's mean probability, its observed frequency with an interval, and its size."""
    bins, points = probability_bins(proba), []
    for members in (bins == value for value in np.unique(bins)):
        test = scipy.stats.binomtest(int(has_class[members].sum()), int(members.sum()))
        low, high = test.proportion_ci(method="wilson")
        points.append([proba[members].mean(), test.statistic, low, high, test.n])
    expected, observed, *_, sizes = np.transpose(points)
    error = abs(observed - expected) @ sizes / len(proba)
    return {"name": str(name), "points": np.array(points).tolist(), "error": float(error)}


class Probes(NamedTuple):
    """Words, and the features of each as a text of its own."""

    words: Sequence[str]
    X: sparse.csr_array

    @classmethod
    def of(cls, words: Sequence[str], vectorizer: Vectorizer) -> "Probes":
        """Encode each word as a text of its own."""
        return cls(words, checked_matrix(vectorizer.transform(objects(words)), counts=False))


class Effects(NamedTuple):
    """What each of some words adds to the logits. Two classes have one, the second's log odds."""

    words: list[str]
    means: np.ndarray  # (domains, words, classes)
    reach: np.ndarray  # what a word's effect counts for in the ranking
    draws: Callable[[np.ndarray], np.ndarray]  # of some words: (draws, domains, words, classes)
    unit: str


def words(fit: ClassFit, names: Probes | Sequence[str] | np.ndarray | None, count: int) -> Json:
    """Find the words that weigh most. `names` are the features', or else words to try as texts."""
    effects = _of_probes(fit, names) if isinstance(names, Probes) else _of_features(fit, names)
    if effects is None:
        return {"panels": []}
    classes, means = [str(name) for name in fit.classes], effects.means
    shared, one_logit = means.mean(axis=0, keepdims=True), means.shape[2] == 1

    def panel(title: str, strength: np.ndarray, differing: bool) -> Json:
        """Give each of the strongest words, in the domain and the class where it is strongest."""
        by_word = strength.swapaxes(0, 1).reshape(len(effects.words), -1)
        top = np.argsort(-by_word.max(axis=1) * effects.reach, kind="stable")[:count]
        domain, k = np.unravel_index(by_word[top].argmax(axis=1), strength[:, 0].shape)
        draws = effects.draws(top)
        together = draws.mean(axis=1, keepdims=True)
        values = (draws - together if differing else together)[:, domain, np.arange(len(top)), k]
        labels = np.array([effects.words[word] for word in top], dtype=object)
        notes = [
            (f", in {fit.domains.cells[d]}" if differing else "")
            + ("" if one_logit else f" → {classes[c]}")
            for d, c in zip(domain, k, strict=True)
        ]
        order = np.lexsort((-np.median(values, axis=0), k))
        return {
            "title": title,
            "words": labels[order].tolist(),
            "notes": [notes[place] for place in order],
            "quantiles": quantiles(values[:, order]),
        }

    title = "Mean over the domains" if len(means) > 1 else "Strongest words"
    panels = [panel(title, abs(shared) if one_logit else shared, differing=False)]
    if not np.allclose(means, shared, atol=1e-5):
        panels.append(panel("One domain, less that mean", abs(means - shared), differing=True))
    towards = classes[1] if one_logit else "the class named"
    return {"panels": panels, "unit": effects.unit, "towards": towards}


def _of_features(fit: ClassFit, names: Sequence[str] | np.ndarray | None) -> Effects | None:
    """Rank the features by their weight times their standard deviation in the labelled rows."""
    posterior, domains = fit.posterior, fit.domains.names
    X = posterior.labelled.layout.given.of(posterior.labelled.X)
    rows = np.bincount(X.indices, minlength=X.shape[1])
    features = np.argsort(-rows, kind="stable")[:_CANDIDATES]
    features = features[rows[features] > 0]
    if not len(features):
        return None
    used = X[:, features]
    return Effects(
        [f"feature {f}" if names is None else str(names[f]) for f in features],
        posterior.outcome.shown(posterior.mean_weights(features, domains)),
        np.sqrt((used.power(2).mean(axis=0) - used.mean(axis=0) ** 2).clip(0)),
        lambda picked: posterior.logit_weights(features[picked], domains),
        "Weight",
    )


def _of_probes(fit: ClassFit, probes: Probes) -> Effects:
    """Give each word's logits as a text of its own, less those at the mean of all the words."""
    side = fit.schema.side  # a word has no guess, and no predictor
    blank = side and pd.DataFrame("", range(len(probes.words)), side.columns)
    predictive, (X, hints) = fit.predictive, fit.schema.extended(probes.X, blank)
    X = sparse.vstack([X, sparse.csr_array(X.mean(axis=0)[None])], format="csr")
    hints, outcome = tuple(np.vstack([h, h.mean(axis=0)]) for h in hints), predictive.outcome

    def rises(picked: np.ndarray, proba: Callable[[Items], np.ndarray]) -> np.ndarray:
        every = (Items(X, np.tile(d, (X.shape[0], 1)), None, hints) for d in fit.domains.names)
        each = [proba(items.take(np.append(picked, X.shape[0] - 1))) for items in every]
        logits = outcome.shown(outcome.logits(np.stack(each, axis=-3)))
        return logits[..., :-1, :] - logits[..., -1:, :]

    return Effects(
        list(probes.words),
        rises(np.arange(len(probes.words)), predictive.predict),
        np.ones(len(probes.words)),
        partial(rises, proba=predictive.sample),
        "Logit of the word alone",
    )
