"""Each metric under many weightings of the items at once, and the areas under noisy scores.

`y` holds class indices, `proba` is shaped (items, classes), and `weights` (weightings, items).
A metric that a weighting leaves undefined is NaN.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from stanal.arrays import Seed
from stanal.errors import InputError
from stanal.settings import whole

Metric = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
BINS = 10
LEVEL = 0.9  # of the intervals that come from an audit, or from the coders' votes
_LEAST = 1e-15  # probability, in the log loss
LOWER_IS_BETTER = ("log_loss", "calibration_error")


def accuracy(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the weighted fraction of items whose likeliest class is right."""
    return weights @ (proba.argmax(axis=1) == y) / weights.sum(axis=1)


def macro_f1(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the mean F1 of the classes that occur or are predicted."""
    classes, predicted = proba.shape[1], proba.argmax(axis=1)
    hits = _totals(weights * (predicted == y), y, classes)
    sizes = _totals(weights, y, classes) + _totals(weights, predicted, classes)
    return _mean_where_defined(_ratio(2 * hits, sizes))


def log_loss(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the weighted mean of minus the labels' log probabilities, in nats."""
    return weights @ -np.log(proba[np.arange(len(y)), y].clip(_LEAST)) / weights.sum(axis=1)


def calibration_error(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the classwise calibration error (Kull and others, 2019), as half its sum over classes.

    With two classes that is the error of either. With more it is still the part of the probability
    that would have to move, which a mean over the classes would hide.
    """
    return np.abs(calibration_gaps(y, proba, weights)).sum(axis=1)


def calibration_gaps(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give, for each class and bin of its probability, half of (observed - expected) / items."""
    items, classes = proba.shape
    cells = probability_bins(proba) + BINS * np.arange(classes)
    gaps = (y[:, None] == np.arange(classes)) - proba
    parts = gaps.ravel() / 2, cells.ravel(), np.arange(0, proba.size + 1, classes)
    by_cell = sparse.csr_array(parts, (items, BINS * classes))
    return weights @ by_cell / weights.sum(axis=1, keepdims=True)


def probability_bins(proba: np.ndarray) -> np.ndarray:
    """Number each probability's bin, of ten with equal widths."""
    return np.minimum((proba * BINS).astype(int), BINS - 1)


def binary_roc_area(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the chance that a positive scores above a negative. A tie counts one half."""
    hits, misses = _by_score(positive, score, weights)
    above = hits.cumsum(axis=1) - hits / 2  # a tie counts one half
    return _ratio((misses * above).sum(axis=1), hits.sum(axis=1) * misses.sum(axis=1))


def binary_pr_area(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the average precision, which is the area without interpolation."""
    hits, misses = _by_score(positive, score, weights)
    precision = hits.cumsum(axis=1) / (hits + misses).cumsum(axis=1).clip(1e-300)
    return _ratio((hits * precision).sum(axis=1), hits.sum(axis=1))


def one_against_rest(area: Metric) -> Metric:
    """Make a metric of an area: that of the second of two classes, or the mean over more."""

    def metric(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> np.ndarray:
        areas = [area(y == k, proba[:, k], weights) for k in judged_classes(y, proba)]
        return _mean_where_defined(np.column_stack(areas))

    return metric


def judged_classes(y: np.ndarray, proba: np.ndarray) -> np.ndarray:
    """Give the classes whose areas count: the second of two, or all that occur."""
    return np.array([1]) if proba.shape[1] == 2 else np.unique(y)


METRICS: dict[str, Metric] = {
    "accuracy": accuracy,
    "macro_f1": macro_f1,
    "log_loss": log_loss,
    "calibration_error": calibration_error,
    "roc_area": one_against_rest(binary_roc_area),
    "pr_area": one_against_rest(binary_pr_area),
}


def share_of(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Divide, with nothing out of nothing as zero, as conlleval does."""
    return above / np.where(below > 0, below, 1)


def _by_score(
    positive: np.ndarray, score: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the weights of the positives, and of the negatives, at each score from the top down."""
    values, rank = np.unique(-score, return_inverse=True)
    both = _totals(weights, rank + len(values) * ~positive, 2 * len(values))
    return both[:, : len(values)], both[:, len(values) :]


def _totals(weights: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    if len(weights) == 1:
        return np.bincount(group, weights[0], groups)[None]
    items = np.arange(len(group) + 1)
    return weights @ sparse.csr_array((np.ones(len(group)), group, items), (len(group), groups))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)


def _mean_where_defined(values: np.ndarray) -> np.ndarray:
    return _ratio(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))


def exact_interval(above: np.ndarray, below: np.ndarray, level: float) -> tuple[float, float]:
    """Give the interval of `sum(above) / sum(below)`, from each unit's part in both sums.

    Units of uneven weight count as a smaller sample, of Kish's size (Korn and Graubard, 1998).
    """
    if not below.any():
        return 0.0, 1.0
    unit = (below**2).sum() / below.sum()
    hits, misses = above.sum() / unit, (below - above).sum() / unit
    low = special.betaincinv(hits, misses + 1, (1 - level) / 2) if hits else 0
    high = special.betaincinv(hits + 1, misses, (1 + level) / 2) if misses else 1
    return float(low), float(high)


# ------------------------------------------------------------------------------------------------
# Areas under the curve when each score was measured with a normal error.
#
# The idea is Bob Carpenter's (LingPipe blog). In every function, `y` is true for the positive
# items, and `scores` has a value for each item, or a row of repeated measurements whose mean is its
# score. `sigma` is the error of one measurement: a number, or, given repeats, "estimate" for their
# pooled deviation or "integrate" for its posterior under the prior 1 / sigma.
#
# A model's posterior draws are no such repeats, because their errors are correlated between items.

Sigma = float | Literal["estimate", "integrate"]
_AREAS: dict[str, Metric] = {"roc_area": binary_roc_area, "pr_area": binary_pr_area}
_PAIRS_AT_ONCE = 1 << 20


class Measured(NamedTuple):
    scores: np.ndarray
    error: float  # of a score, which is a mean if there are repeats
    freedom: int | None  # of the error's posterior; None if it is taken as known

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Draw the true scores once, and their error's deviation too if that is uncertain."""
        spread = 1 if self.freedom is None else np.sqrt(self.freedom / rng.chisquare(self.freedom))
        return self.scores + self.error * spread * rng.standard_normal(len(self.scores))


def measurement_error(scores: ArrayLike) -> float:
    """Estimate the standard deviation of one measurement, from rows of repeated measurements.

    Parameters
    ----------
    scores : shaped (items, repeats).

    Returns
    -------
    That deviation, pooled over the rows.

    Examples
    --------
    >>> round(stanal.evaluation.measurement_error([[1, 3], [5, 7]]), 3)
    1.414
    """
    values = _numbers(scores)
    if values.ndim != 2 or values.shape[1] < 2 or not len(values):
        raise InputError(
            "Estimating sigma takes repeated measurements, shaped (items, 2 or more repeats), "
            f"not {values.shape}. Without them, give sigma as a number."
        )
    return float(np.sqrt(values.var(axis=1, ddof=1).mean()))


def roc_area(y: ArrayLike, scores: ArrayLike, sigma: Sigma = 0.0) -> float:
    """Give the expected area under the ROC curve, exactly, if each score has a normal error.

    Parameters
    ----------
    y : whether each item is positive.
    scores : one for each item, or a row of repeated measurements of it.
    sigma : the deviation of each score's normal error. Given repeats, it may be "estimate" for
        their pooled deviation, or "integrate" for its posterior.

    Returns
    -------
    The plain area at sigma 0, which tends to one half as sigma grows.

    Examples
    --------
    >>> stanal.evaluation.roc_area([True, False, True], [0.9, 0.5, 0.1])
    0.5
    """
    positive = _positives(y)
    values, error, freedom = _measured(scores, sigma, len(positive))
    if error == 0:
        return float(binary_roc_area(positive, values, np.ones((1, len(values))))[0])
    high, low = values[positive], values[~positive]
    total = 0.0
    for part in np.array_split(high, 1 + len(high) * len(low) // _PAIRS_AT_ONCE):
        gaps = (part[:, None] - low) / (error * np.sqrt(2))
        total += (special.ndtr(gaps) if freedom is None else special.stdtr(freedom, gaps)).sum()
    return total / (len(high) * len(low))


def pr_area(
    y: ArrayLike,
    scores: ArrayLike,
    sigma: Sigma = 0.0,
    *,
    draws: int = 2000,
    random_state: Seed = None,
) -> float:
    """Give the expected area under the precision-recall curve, by Monte Carlo.

    Parameters
    ----------
    y, scores, sigma : as for `roc_area`.
    draws : the number of Monte Carlo draws.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    The expected average precision.

    Examples
    --------
    >>> stanal.evaluation.pr_area([True, False], [0.9, 0.1], sigma=0.01)
    1.0
    """
    positive = _positives(y)
    measured, even = _measured(scores, sigma, len(positive)), np.ones((1, len(positive)))
    return _expected(
        lambda rng: binary_pr_area(positive, measured.draw(rng), even)[0],
        draws if measured.error else 1,
        random_state,
    )


def probability_better(
    y: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    sigma: Sigma = 0.0,
    *,
    metric: str = "roc_area",
    resample: bool = False,
    draws: int = 2000,
    random_state: Seed = None,
) -> float:
    """Give the chance that the first of two systems' scores have the larger area.

    Parameters
    ----------
    y, sigma : as for `roc_area`.
    first, second : two systems' scores for the same items.
    metric : "roc_area" or "pr_area".
    resample : whether the chance is about the population that the items were drawn from, by a
        paired Bayesian bootstrap. By default it is about these very items.
    draws : the number of Monte Carlo draws.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    That chance, in which a tie counts one half.

    Examples
    --------
    >>> stanal.evaluation.probability_better([True, False], [0.9, 0.1], [0.1, 0.9], sigma=0.01)
    1.0
    """
    if metric not in _AREAS:
        raise InputError(f"metric must be 'roc_area' or 'pr_area', not {metric!r}.")
    positive = _positives(y)
    systems = [_measured(scores, sigma, len(positive)) for scores in (first, second)]

    def wins(rng: np.random.Generator) -> float:
        shape = (1, len(positive))
        weights = rng.standard_exponential(shape) if resample else np.ones(shape)
        ours, theirs = (_AREAS[metric](positive, s.draw(rng), weights) for s in systems)
        return chance_above(ours, theirs)

    return _expected(wins, draws, random_state)


def chance_above(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Give the fraction of paired draws in which ours is higher. A tie counts one half."""
    lead = (ours - theirs).round(12)
    lead = lead[np.isfinite(lead)]
    return float((1 + np.sign(lead)).mean() / 2) if len(lead) else np.nan


def _expected(draw: Callable[[np.random.Generator], float], draws: int, seed: Seed) -> float:
    rng = np.random.default_rng(seed)
    return float(np.mean([draw(rng) for _ in range(whole("draws", draws, 1))]))


def _positives(y: ArrayLike) -> np.ndarray:
    values = np.asarray(y)
    if values.ndim != 1 or set(values.tolist()) != {0, 1}:
        raise InputError(
            "y must hold both True (or 1) for positive items and False (or 0) for the others, "
            "and nothing else. For named classes, pass y == 'the positive class'."
        )
    return values.astype(bool)


def _measured(scores: ArrayLike, sigma: Sigma, items: int) -> Measured:
    values = _numbers(scores)
    if values.ndim not in (1, 2) or len(values) != items or not values.size:
        raise InputError(
            f"scores must be shaped ({items},) or ({items}, repeats), not {values.shape}."
        )
    rows = values.reshape(items, -1)
    repeats = rows.shape[1]
    error = (
        measurement_error(values) if sigma in ("estimate", "integrate") else checked_sigma(sigma)
    )
    freedom = items * (repeats - 1) if sigma == "integrate" else None
    return Measured(rows.mean(axis=1), error / np.sqrt(repeats), freedom)


def checked_sigma(sigma: object) -> float:
    """Check that `sigma` is a finite number from zero up."""
    if not isinstance(sigma, int | float | np.number) or not 0 <= sigma < np.inf:
        raise InputError(
            f"sigma must be a finite number, zero or more, not {sigma!r}. With repeated "
            "measurements, it can also be 'estimate' or 'integrate'."
        )
    return float(sigma)


def _numbers(scores: ArrayLike) -> np.ndarray:
    try:
        values = np.asarray(scores, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("scores must be numbers, with as many repeats for every item.") from error
    if not np.isfinite(values).all():
        raise InputError("scores holds NaN or infinity. Leave those items out.")
    return values
