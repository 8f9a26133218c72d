"""Scores of predictions that give each item a set of classes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import chunks
from stanal.evaluation.metrics import LOWER_IS_BETTER, binary_pr_area, binary_roc_area, share_of
from stanal.evaluation.noise import chance_above
from stanal.evaluation.table import domain_groups

_LEVEL, _RESAMPLES, _WEIGHTS_AT_ONCE = 0.95, 1000, 1 << 20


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
