"""What the pictures of a posterior show, as plain values that a study can store."""

import numpy as np
from scipy import stats

from stanal.arrays import Json
from stanal.estimators.classifier import Classifier
from stanal.estimators.learned import Learned, learned, prior_if_any
from stanal.evaluation.metrics import confidence_bins
from stanal.evaluation.table import point_scores

_SHARING = ("shared_fraction", "domain_scale", "kappa")  # how the models name it
_BINS = 30


def quantiles(draws: np.ndarray) -> list:
    """For a median with its 50% and 90% intervals."""
    return np.quantile(draws, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0).tolist()


def pooling(model: Classifier) -> Json:
    posterior, sharing = model.posterior_, []
    if posterior.labelled.pooling == "partial" and model.known_domains_.groupings:
        pull = posterior.shared_part(model.known_domains_.names)
        found = learned(model, prior_if_any(model))
        sharing = [each for each in found if each.name in _SHARING and each.prior is not None]
    else:
        pull = np.full((1, len(model.domains_)), float(posterior.labelled.pooling != "none"))
    return {
        "domains": model.domains_.tolist(),
        "quantiles": quantiles(pull),
        "sharing": [before_and_after(each) for each in sharing[:1]],
    }


def before_and_after(each: Learned) -> Json:
    """Histograms on the same bins, which are even in the logarithm for a long tail."""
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


def calibration(y: np.ndarray, proba: np.ndarray) -> Json:
    """For sets, each class of each row is an item of its own, which is a yes or a no."""
    if y.ndim > 1:
        y, proba = y.ravel(), np.column_stack([1 - proba.ravel(), proba.ravel()])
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
