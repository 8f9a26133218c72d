"""Tables of scores with their intervals, overall and by domain: for classes, sets and tags."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from stanal.arrays import Json, Seed, chunks
from stanal.errors import InputError
from stanal.evaluation.metrics import (
    LOWER_IS_BETTER,
    METRICS,
    binary_pr_area,
    binary_roc_area,
    calibration_gaps,
    chance_above,
    checked_sigma,
    share_of,
)
from stanal.messages import listed
from stanal.tags import Tag, marks_entities, matches, parse, spans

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


# ------------------------------------------------------------------------------------------------
# Scores of predictions that give each item a set of classes.

_LEVEL, _RESAMPLES = 0.95, 1000


class Decided(NamedTuple):
    """A system's predictions. Both are shaped (items, classes)."""

    proba: np.ndarray
    chosen: np.ndarray  # a mask of the classes that it predicts


def overlap(first: Iterable[frozenset], second: Iterable[frozenset]) -> np.ndarray:
    """Give the numerator and the denominator of micro F1 in each item: (2, items)."""
    pairs = zip(first, second, strict=True)
    return np.array([(2 * len(a & b), len(a) + len(b)) for a, b in pairs]).T


def set_scores(
    truth: np.ndarray,
    ours: Decided,
    classes: Sequence[str],
    domains: np.ndarray | None,
    rival: Decided | None,
    seed: int,
) -> pd.DataFrame:
    """Score sets of classes as `scores` does, by a Bayesian bootstrap. `truth` is a mask."""
    rng, tables = np.random.default_rng(seed), []
    for domain, rows in domain_groups(domains, len(truth)):
        targets, count = truth[rows], int(rows.sum())
        systems = [Decided(*(part[rows] for part in each)) for each in (ours, rival) if each]
        drawn: list[list[pd.DataFrame]] = [[] for _ in systems]
        for part in chunks(_RESAMPLES, _WEIGHTS_AT_ONCE // count):
            weights = rng.standard_exponential((len(range(_RESAMPLES)[part]), count))
            for samples, system in zip(drawn, systems, strict=True):
                samples.append(pd.DataFrame(dict(set_metrics(targets, system, weights, classes))))
        first, *second = map(pd.concat, drawn)
        having = (targets | systems[0].chosen).sum(axis=0)
        bearing = {f"f1_{name}": number for name, number in zip(classes, having, strict=True)}
        for name, [value] in set_metrics(targets, systems[0], np.ones((1, count)), classes):
            extra = 0 if name == "log_loss" else rng.beta(1, bearing.get(name, count), _RESAMPLES)
            low, high = _interval(first[name].to_numpy(), extra)
            row = {"domain": domain, "metric": name, "value": value}
            row |= {"low": min(low, value), "high": max(high, value), "n": count}
            if second:
                sign = -1 if name in LOWER_IS_BETTER else 1
                row["beats_rival"] = chance_above(
                    *(sign * d[name].to_numpy() for d in (first, *second))
                )
            tables.append(row)
    return pd.DataFrame(tables)


def _interval(drawn: np.ndarray, extra: np.ndarray | float) -> tuple[float, float]:
    """Give a bootstrap's interval, with one more item of the weight `extra`.

    It is wrong for the low end, and right for the high one.
    """
    kept = (1 - extra) * drawn
    low, high = np.quantile(kept, (1 - _LEVEL) / 2), np.quantile(kept + extra, (1 + _LEVEL) / 2)
    return float(low), float(high)


def set_metrics(
    truth: np.ndarray, system: Decided, weights: np.ndarray, classes: Sequence[str] = ()
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each metric's name and its value under each weighting, and each class's own F1.

    Means are over the classes that occur. The log loss is that of an item's whole set.
    """
    (proba, chosen), weights = system, weights / weights.sum(axis=1, keepdims=True)
    right, true, claimed = (weights @ mask for mask in (truth & chosen, truth, chosen))
    f1, occurring = share_of(2 * right, true + claimed), truth.sum(axis=0) > 0
    yield "micro_f1", share_of(2 * right.sum(axis=1), (true + claimed).sum(axis=1))
    yield "macro_f1", share_of(f1 @ occurring, occurring.sum())
    yield "micro_precision", share_of(right.sum(axis=1), claimed.sum(axis=1))
    yield "micro_recall", share_of(right.sum(axis=1), true.sum(axis=1))
    yield "accuracy", weights @ (truth == chosen).all(axis=1)
    yield "log_loss", weights @ -np.log(np.where(truth, proba, 1 - proba).clip(1e-15)).sum(axis=1)
    if len(mixed := np.flatnonzero(occurring & ~truth.all(axis=0))):
        for name, area in (("roc_area", binary_roc_area), ("pr_area", binary_pr_area)):
            yield name, np.mean([area(truth[:, k], proba[:, k], weights) for k in mixed], axis=0)
    yield from ((f"f1_{name}", f1[:, k]) for k, name in enumerate(classes) if occurring[k])


# ------------------------------------------------------------------------------------------------
# Scores of taggings: entities as conlleval counts them, and tokens.

Taggings = Sequence[Sequence[Tag]]


def tagging_scores(
    y: Taggings,
    predicted: Taggings,
    domains: ArrayLike | None = None,
    *,
    level: float = 0.95,
    resamples: int = 1000,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Score anyone's tags, overall and by domain, with intervals.

    An entity is right if its type and both its ends are. Intervals are by a Bayesian bootstrap of
    the `n` sentences and one more, so that a small sample never claims certainty.

    Parameters
    ----------
    y, predicted : the true and the predicted tags, as a list for each sentence.
    domains : each sentence's domain.
    level : the coverage of the intervals.
    resamples : the number of bootstrap draws.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    A data frame with a row for each domain and metric: `domain`, `metric`, `value`, `low`, `high`
    and `n`. The first rows, whose domain is "all", cover every sentence.

    Examples
    --------
    >>> table = stanal.evaluation.tagging_scores([["B-PER", "O"]], [["B-PER", "B-LOC"]])
    >>> float(table.set_index("metric").loc["entity_precision", "value"])
    0.5
    """
    check_bootstrap(level, resamples)
    parts = dict(ratios(y, predicted, by_kind=True))
    rng, rows = np.random.default_rng(random_state), []
    for domain, members in domain_groups(domains, len(y)):
        for name, counts in parts.items():
            above, below = counts[:, members]
            value = float(share_of(above.sum(), below.sum()))
            bounds = cautious_interval(above, below, level, resamples, rng)
            rows.append((domain, name, value, *bounds, members.sum()))
    return pd.DataFrame(rows, columns=["domain", "metric", "value", "low", "high", "n"])


def cautious_interval(
    above: np.ndarray, below: np.ndarray, level: float, resamples: int = 20_000, seed: Seed = 0
) -> tuple[float, float]:
    """Bootstrap an F1's interval, from each sentence's numerator and denominator.

    It has one more sentence, of the usual size: all wrong for the low end, and all right for the
    high one. For one entity a sentence that is Clopper and Pearson's interval.
    """
    counted, rng = below > 0, np.random.default_rng(seed)
    pairs, repeats = np.unique(np.array([above, below])[:, counted], axis=1, return_counts=True)
    right, total = pairs @ rng.standard_gamma(repeats[:, None], (len(repeats), resamples))
    more = (below[counted].mean() if counted.any() else 1) * rng.standard_exponential(len(total))
    low = np.quantile(right / (total + more), (1 - level) / 2)
    return float(low), float(np.quantile((right + more) / (total + more), (1 + level) / 2))


def tagging_point_scores(y: Taggings, predicted: Taggings, entities: bool) -> dict[str, float]:
    """Give each metric of some taggings, with no interval."""
    by_metric = ratios(y, predicted, entities=entities)
    return {name: float(share_of(*counts.sum(axis=1))) for name, counts in by_metric}


def ratios(
    y: Taggings, predicted: Taggings, by_kind: bool = False, entities: bool | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each metric's name, and its numerator and denominator by sentence: (2, sentences)."""
    pairs = _paired(y, predicted)
    tags = {tag for pair in pairs for tagging in pair for tag in tagging}
    if marks_entities(tags) if entities is None else entities:
        right, true, claimed = np.array([matches(*pair) for pair in pairs]).T
        yield "entity_f1", np.array([2 * right, true + claimed])
        yield "entity_precision", np.array([right, claimed])
        yield "entity_recall", np.array([right, true])
    yield "token_accuracy", np.array([matches(*pair, entities=False)[:2] for pair in pairs]).T
    if by_kind:
        marked = [(set(spans(truth)), set(spans(guess))) for truth, guess in pairs]
        for kind in sorted({parse(tag)[1] for tag in tags} - {""}):
            counts = [
                [sum(s.kind == kind for s in some) for some in (a & b, [*a, *b])] for a, b in marked
            ]
            yield f"f1_{kind}", (np.array(counts) * [2, 1]).T


def _paired(y: Taggings, predicted: Taggings) -> list[tuple[Sequence[Tag], Sequence[Tag]]]:
    if len(y) != len(predicted) or not len(y):
        raise InputError(
            f"y has {len(y)} sentences and the predictions {len(predicted)}. "
            "Give as many of each, and at least one."
        )
    pairs = list(zip(y, predicted, strict=True))
    for number, (truth, guess) in enumerate(pairs):
        if any(tags is None or isinstance(tags, str) for tags in (truth, guess)):
            raise InputError(f"Sentence {number} has no list of tags. Leave untagged ones out.")
        if len(truth) != len(guess):
            raise InputError(
                f"Sentence {number} has {len(truth)} true tags but {len(guess)} predicted ones."
            )
    return pairs
