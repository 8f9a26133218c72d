"""Means over repeats with their intervals, and what a learning curve comes to."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

FEWEST_REPEATS = 3


class Estimate(NamedTuple):
    """A mean and its 95% t interval, cut to the score's range. It is NaN for a single value."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(
        cls, values: pd.Series | np.ndarray, metric: str, is_difference: bool = False
    ) -> "Estimate":
        """Missing values, as from failed runs or unmatched pairs, are left out."""
        present = np.asarray(values, dtype=float)
        present = present[np.isfinite(present)]
        if len(present) < 2:
            return cls(present[0] if len(present) else np.nan, np.nan, np.nan)
        if np.ptp(present) < 1e-12 and len(present) < 5:  # a tie by chance, and no certainty
            return cls(present.mean(), np.nan, np.nan)
        reach = stats.t.ppf(0.975, len(present) - 1) * present.std(ddof=1) / np.sqrt(len(present))
        most = np.inf if metric == "log_loss" else 1.0
        ends = np.clip(
            present.mean() + np.array([-reach, reach]), -most if is_difference else 0, most
        )
        return cls(present.mean(), *ends)

    def text(self, scale: float = 100, digits: int = 1, signed: bool = False) -> str:
        if np.isnan(self.mean):
            return "no result"
        mean, low, high = (f"{scale * v:{'+' if signed else ''}.{digits}f}" for v in self)
        return mean if np.isnan(self.low) else f"{mean} ({low} to {high})"

    def verdict(self) -> str:
        """For a difference in which more is better."""
        if self.low > 0:
            return "better than"
        return "worse than" if self.high < 0 else "not clearly different from"


def too_few_repeats(repeats: int) -> str:
    """What stands in for a verdict, since two scores can agree by chance. Empty if none need."""
    if repeats >= FEWEST_REPEATS:
        return ""
    return (
        f"there is no verdict, since so few repeats cannot tell. It takes {FEWEST_REPEATS} or more."
    )


def metric_name(metric: str, heading: bool = False) -> str:
    name = metric.replace("_", " ").replace("f1", "F1")
    unit = "" if metric == "log_loss" else ", %"
    return name[0].upper() + name[1:] + unit if heading else name


def curve_area(labels: np.ndarray, scores: np.ndarray) -> float:
    """The area under a learning curve over its width: the mean score along the way."""
    return float(np.trapezoid(scores, labels) / (labels[-1] - labels[0]))


def labels_needed(labels: np.ndarray, scores: np.ndarray, goal: float) -> float:
    """Where the curve, drawn with straight lines, first reaches the goal; NaN if it never does."""
    reached = np.flatnonzero(scores >= goal - 1e-12)
    if not len(reached):
        return np.nan
    span = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(goal, scores[span], labels[span]))
