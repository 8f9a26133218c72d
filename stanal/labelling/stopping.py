"""Advice on stopping, from what `status` has observed."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from stanal.messages import listed

_FEWEST = 5  # labels of each class
_FEWEST_RECENT = 10
_SETTLED = 0.95  # Cohen's kappa between predictions (Bloodgood and Vijay-Shanker, 2009)


class Audit(NamedTuple):
    right: int
    size: int
    commonest: int  # rows of the commonest class, which guessing would get right
    outdated: bool = False  # whether the pool has rows that it could not have been drawn from

    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, whose coverage is at least 90% at every size."""
        low, high = stats.binomtest(self.right, self.size).proportion_ci(0.9)
        return low, high


class Evidence(NamedTuple):
    counts: dict[str, int]  # the labels that the model learns from, by class
    left: int  # texts without a label
    predicted: np.ndarray = np.zeros(0)  # classes, for a sample of the pool
    now: np.ndarray = np.zeros(0)  # predictions for that sample with all the labels,
    before: np.ndarray = np.zeros(0)  # and without the recent ones
    recent: int = 0
    audit: Audit | None = None


def advice(evidence: Evidence, goal: float | None) -> str:
    stop, reason = _judge(evidence, goal)
    if not stop and not evidence.left:
        return f"Advice: every text has a label, but more data would be needed to go on. {reason}"
    return f"Advice: {'you can stop' if stop else 'go on'}. {reason}"


def _judge(evidence: Evidence, goal: float | None) -> tuple[bool, str]:
    counts, audit = evidence.counts, evidence.audit
    if sum(map(bool, counts.values())) < 2:
        return False, "The labels show fewer than two classes."
    shares = pd.Series(evidence.predicted).value_counts(normalize=True)
    if shares.iloc[0] > 0.999:
        return False, f"The model predicts one class, {shares.index[0]!r}, for nearly every row."
    if rare := [name for name, count in counts.items() if count < _FEWEST]:
        return False, f"There are fewer than {_FEWEST} labels of {listed(rare)}."
    if audit and audit.outdated:
        return (
            False,
            "Label a new audit sample before you stop: add --audit 100 to `stanal select`.",
        )
    if audit and audit.right <= audit.commonest:
        return False, "On the audit sample the model does no better than the commonest class."
    if audit and goal is not None and audit.interval()[0] >= goal:
        return True, f"The whole interval of the accuracy is at or above your goal of {goal:.0%}."
    changed = float(np.mean(evidence.now != evidence.before))
    movement = f"The last {evidence.recent} labels changed {changed:.1%} of the predictions"
    if evidence.recent < _FEWEST_RECENT:
        return False, "There are too few labels to tell whether the predictions have settled."
    if _kappa(evidence.now, evidence.before) < _SETTLED:
        return False, f"{movement}, so the model is still learning."
    if audit is None:
        return False, f"{movement}, which is little; but label an audit sample before you stop."
    if goal is not None and audit.interval()[1] >= goal:
        return False, f"{movement}, which is little; a larger audit sample would settle your goal."
    short = "" if goal is None else " The goal is out of reach with these features: try others."
    return True, f"{movement}, so as many again are unlikely to gain more than that.{short}"


def _kappa(first: np.ndarray, second: np.ndarray) -> float:
    chance = sum(np.mean(first == name) * np.mean(second == name) for name in np.unique(first))
    return float((np.mean(first == second) - chance) / (1 - chance)) if chance < 1 else 0.0
