"""What the pictures of a posterior show, as plain values that a study can store."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from stanal.arrays import Json
from stanal.estimators.classifier import Classifier
from stanal.evaluation.metrics import confidence_bins
from stanal.evaluation.table import point_scores

_CANDIDATES = 3000  # the commonest features of the labelled rows


def pooling(model: Classifier) -> Json:
    if model.posterior_.labelled.pooling == "partial" and model.known_domains_.groupings:
        pull = model.posterior_.shared_part(model.known_domains_.names)
    else:
        pull = np.full((1, len(model.domains_)), float(model.posterior_.labelled.pooling != "none"))
    quantiles = np.quantile(pull, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    return {"domains": model.domains_.tolist(), "quantiles": quantiles.tolist()}


def words(model: Classifier, names: Sequence[str] | np.ndarray | None, count: int) -> Json:
    """Features are ranked by their weight times their deviation over the labelled rows."""
    labelled = model.posterior_.labelled
    X = labelled.columns.given.of(labelled.X)
    rows = np.bincount(X.indices, minlength=X.shape[1])
    features = np.argsort(-rows, kind="stable")[:_CANDIDATES]
    features = features[rows[features] > 0]
    if not len(features):
        return {"domains": model.domains_.tolist(), "panels": []}
    used = X[:, features]
    deviation = np.sqrt((used.power(2).mean(axis=0) - used.mean(axis=0) ** 2).clip(0))
    evidence = model.posterior_.evidence(features, model.known_domains_.names)
    classes = [str(name) for name in model.classes_]
    if len(classes) == 2:
        evidence = np.diff(evidence)
    shared = evidence.mean(axis=0)

    def panel(title: str, values: np.ndarray, strength: np.ndarray) -> Json:
        best = strength.argmax(axis=1)
        top = np.argsort(-strength.max(axis=1) * deviation, kind="stable")[:count]
        top = top[np.lexsort((-shared[top, best[top]], best[top]))]
        labels = [f"feature {f}" if names is None else str(names[f]) for f in features[top]]
        if len(classes) > 2:
            labels = [f"{label} → {classes[k]}" for label, k in zip(labels, best[top], strict=True)]
        return {"title": title, "words": labels, "values": values[:, top, best[top]].T.tolist()}

    panels = [
        panel(
            "Shared: weight in each domain", evidence, abs(shared) if len(classes) == 2 else shared
        )
    ]
    if not np.allclose(evidence, shared):
        panels.append(
            panel("Differing: weight minus its mean", evidence - shared, evidence.std(axis=0))
        )
    towards = f"towards {classes[1]}" if len(classes) == 2 else "towards the class named"
    return {"domains": model.domains_.tolist(), "panels": panels, "towards": towards}


def calibration(y: np.ndarray, proba: np.ndarray) -> Json:
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == y
    bins = confidence_bins(confidence)
    points = []
    for members in (bins == value for value in np.unique(bins)):
        test = stats.binomtest(int(right[members].sum()), int(members.sum()))
        low, high = test.proportion_ci(method="wilson")
        points.append([confidence[members].mean(), test.statistic, low, high, test.n])
    return {
        "points": np.array(points).tolist(),
        "error": point_scores(y, proba)["calibration_error"],
    }
