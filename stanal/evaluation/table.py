"""All the metrics with their intervals, overall and by domain."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from stanal.arrays import Json, Seed, chunks
from stanal.errors import InputError
from stanal.evaluation.metrics import LOWER_IS_BETTER, METRICS, calibration_gaps
from stanal.evaluation.noise import chance_above, checked_sigma
from stanal.messages import listed

OVERALL = "all"
_WEIGHTS_AT_ONCE = 1 << 20


def scores(
    y: ArrayLike,
    proba: ArrayLike,
    classes: Sequence | None = None,
    domains: ArrayLike | None = None,
    *,
    level: float = 0.95,
    resamples: int = 1000,
    sigma: float = 0.0,
    rival: ArrayLike | None = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Score anyone's probabilities, overall and by domain, with intervals.

    Parameters
    ----------
    y : the true labels.
    proba : probabilities shaped (items, classes).
    classes : the names of those columns. By default they are the sorted labels.
    domains : each item's domain.
    level : the coverage of the intervals.
    resamples : the number of bootstrap draws.
    sigma : adds the areas under a normal error of this size in each probability.
    rival : another system's probabilities. They add the column `beats_rival`: the chance that this
        system is the better one, by a paired bootstrap.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    A data frame with a row for each domain and metric: `domain`, `metric`, `value`, `low`, `high`
    and `n`. The first rows, whose domain is "all", cover every item.

    Examples
    --------
    >>> table = stanal.evaluation.scores(["a", "b"], [[0.8, 0.2], [0.6, 0.4]])
    >>> float(table.set_index("metric").loc["accuracy", "value"])
    0.5
    """
    codes, ours = encoded(y, proba, classes)
    systems = [ours] if rival is None else [ours, encoded(y, rival, classes)[1]]
    check_bootstrap(level, resamples)
    groups = domain_groups(domains, len(codes))
    rng, sigma = np.random.default_rng(random_state), checked_sigma(sigma)
    return pd.DataFrame(
        {"domain": name, **row}
        for name, rows in groups
        for row in _rows(codes[rows], [p[rows] for p in systems], level, resamples, sigma, rng)
    )


def domain_groups(domains: ArrayLike | None, items: int) -> list[tuple[str, np.ndarray]]:
    """Give the title and the mask of all the items, and then of each domain's."""
    groups = [(OVERALL, np.ones(items, dtype=bool))]
    if domains is None:
        return groups
    names = np.asarray(domains).astype(str)
    if names.shape != (items,):
        raise InputError(f"domains must be shaped ({items},) like y, not {names.shape}.")
    for name in np.unique(names).tolist():
        groups.append((f"{name} (domain)" if name == OVERALL else name, names == name))
    return groups


def point_scores(
    y: np.ndarray, proba: np.ndarray, names: Iterable[str] = METRICS
) -> dict[str, float]:
    """Give these metrics, with equal weights and no intervals."""
    even = np.ones((1, len(y)))
    return {name: float(METRICS[name](y, proba, even)[0]) for name in names}


def encoded(
    y: ArrayLike, proba: ArrayLike, classes: Iterable | None
) -> tuple[np.ndarray, np.ndarray]:
    """Check labels and probabilities, and give the labels as class indices."""
    labels, values = np.array(y, dtype=object), np.asarray(proba, dtype=float)
    if labels.ndim != 1 or not len(labels) or pd.isna(labels).any():
        raise InputError(
            "y must be a list of labels with none missing. Leave unlabelled items out."
        )
    names = sorted(set(labels)) if classes is None else list(classes)
    if values.shape != (len(labels), len(names)):
        raise InputError(
            f"proba must be shaped ({len(labels)}, {len(names)}), for the items and the classes "
            f"{listed(names)}, not {values.shape}. Name its columns with classes=."
        )
    if not (values >= 0).all() or not np.allclose(values.sum(axis=1), 1, atol=1e-3):
        raise InputError("Each row of proba must hold probabilities that sum to one, and no NaN.")
    index = {name: code for code, name in enumerate(names)}
    if unknown := set(labels) - index.keys():
        raise InputError(
            f"y holds {listed(unknown)}, which is not among the classes {listed(names)}."
        )
    return np.array([index[label] for label in labels]), values


def _rows(
    y: np.ndarray,
    systems: list[np.ndarray],
    level: float,
    resamples: int,
    sigma: float,
    rng: np.random.Generator,
) -> Iterator[Json]:
    proba, count, seed = systems[0], len(y), rng.integers(2**63)
    more_y, more_systems = _with_unseen(y, systems)
    shapes = np.append(np.ones(count), np.full(len(more_y) - count, 2 / (len(more_y) - count)))

    def weightings() -> Iterator[np.ndarray]:
        """The Bayesian bootstrap, which unlike the plain one never loses a rare class."""
        again = np.random.default_rng(seed)
        for part in chunks(resamples, _WEIGHTS_AT_ONCE // count):
            yield again.standard_gamma(shapes, (len(range(resamples)[part]), len(shapes)))

    def row(name: str, value: float, draws: list[np.ndarray]) -> Json:
        low, high = np.quantile(draws[0], [(1 - level) / 2, (1 + level) / 2])
        if name == "accuracy":
            test = scipy.stats.binomtest(round(value * count), count)
            low, high = test.proportion_ci(level, "wilson")
        if name == "calibration_error":  # resampling only adds to it, so bound its error instead
            gaps = calibration_gaps(y, proba, np.ones((1, count)))
            moved = (calibration_gaps(more_y, more_systems[0], w) for w in weightings())
            reach = np.quantile(abs(np.vstack(list(moved)) - gaps).sum(axis=1), level)
            low, high = max(value - reach, 0), min(value + reach, 1)
        low, high = np.minimum(low, value), np.maximum(high, value)
        result = {"metric": name, "value": value, "low": low, "high": high, "n": count}
        if len(draws) > 1:
            ours, theirs = (-values if name in LOWER_IS_BETTER else values for values in draws)
            result["beats_rival"] = chance_above(ours, theirs)
        return result

    for name, value in point_scores(y, proba).items():
        metric = METRICS[name]
        # An added miss at a probability of nearly zero would swamp the log loss.
        least = 0.01 * (name == "log_loss") * (np.arange(len(more_y)) >= count)[:, None]
        draws = [
            np.concatenate([metric(more_y, p.clip(least), w) for w in weightings()])
            for p in more_systems
        ]
        yield row(name, value, draws)
    for name in ("roc_area", "pr_area") if sigma else ():
        metric, even = METRICS[name], np.ones((1, count))
        value = float(np.mean([metric(y, rng.normal(proba, sigma), even) for _ in range(100)]))
        draws = [
            np.concatenate(
                [metric(more_y, rng.normal(p, sigma), w[None]) for ws in weightings() for w in ws]
            )
            for p in more_systems
        ]
        yield row(f"noisy_{name}", value, draws)


def _with_unseen(y: np.ndarray, systems: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Add a hit and a miss for each class, so that a small sample is never taken as certain.

    They get the weight of two items in all. Where one system hits, its rival misses.
    """
    classes, widened = np.unique(y), []
    for order, proba in zip((1, -1), systems, strict=False):
        ends = proba[:, classes].argmax(axis=0), proba[:, classes].argmin(axis=0)
        widened.append(np.vstack([proba, proba[np.concatenate(ends[::order])]]))
    return np.concatenate([y, classes, classes]), widened


def check_bootstrap(level: float, resamples: int) -> None:
    """Refuse a level or a number of resamples that cannot be."""
    if not 0 < level < 1 or resamples < 1:
        raise InputError("level must lie between 0 and 1, and resamples must be 1 or more.")
