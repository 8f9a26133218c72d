"""The status of a search: what it has found, what is likely still unread, and whether to stop."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import chunks
from stanal.data.labels import members
from stanal.errors import InputError
from stanal.evaluation.metrics import LEVEL
from stanal.labelling.log import LabelLog
from stanal.messages import listed, printable
from stanal.models.recall import RecallPosterior, Search, hypergeometric_p

GOAL = 0.95
_FEWEST = 5  # finds, with fewer of which the ranking may know too little of the class
_BARS, _LONGEST_BAR = 10, 40
_QUANTILES = 0.5, (1 - LEVEL) / 2, (1 + LEVEL) / 2


class Reading(NamedTuple):
    """A search, as the log has it."""

    name: Hashable  # of the class
    search: Search
    others: int  # labels that were not read in its order
    passed: np.ndarray  # the rows that had their turn and have no label, where the log has them

    @classmethod
    def of(
        cls, log: LabelLog, name: Hashable, questions: pd.Index, unlabelled: np.ndarray
    ) -> "Reading":
        """Put the labels in the order of reading, or refuse them if they have none.

        Rows with equal `questions` count once. `unlabelled` has one row for each open question.
        """
        places = pd.Series(log.places(name), dtype=int).sort_values(kind="stable")
        offered = places.index.to_numpy(int)
        if not len(read := offered[log.supported[offered]]):
            raise InputError(
                f"The recall of {name!r} cannot be judged, since no label was read in the order of "
                "a search of the whole pool as it now is. Label the rows that `stanal select`, "
                "`label` or `serve` gives with --find and no --target, and keep their column "
                "stanal_stamp; in Python, those of next_batch(find=...). The labels so far will "
                "count as known."
            )
        last = places[read[-1]]
        rows = pd.unique(np.concatenate([read, np.flatnonzero(log.supported)]))
        rows = rows[~questions[rows].duplicated()]
        has = np.array([name in members(label) for label in log.labels[rows]])
        in_order = np.isin(rows, read)

        is_due = log.mask(offered[places <= last]) | log.audited | log.unsupported
        waiting = np.concatenate([unlabelled, np.flatnonzero(log.unsupported)])
        is_passed = questions[waiting].isin(questions[is_due])
        # Places count the rows before them, so they show labels that the files no longer have.
        absent = int(np.clip(last + 1 - (log.known | is_due).sum(), 0, (~is_passed).sum()))
        unread, passed = int((~is_passed).sum()) - absent, int(is_passed.sum()) + absent
        search = Search(has[in_order], unread, int(has[~in_order].sum()), passed)
        return cls(name, search, int((~in_order).sum()), waiting[is_passed])


@dataclass(frozen=True, repr=False)
class RecallStatus:
    """Printed, it is the report of `stanal status --find`."""

    found: int  # texts of the class, in the search or outside it
    unread: float  # the median number that have it, and are not found yet
    recall: float  # its median
    interval: tuple[float, float]  # of the recall, at 90%
    goal: float
    chance: float  # that the recall is at the goal or above it
    p_value: float  # of Callaghan and Müller-Hansen's test that it is below
    stop: bool
    advice: str
    curve: (
        pd.DataFrame
    )  # the texts `found` by each count of rows `read`, and later `low` and `high`
    _reading: Reading
    _unread_interval: tuple[float, float]

    def __repr__(self) -> str:
        return printable(self.findings())

    def findings(self, names: np.ndarray | None = None) -> str:
        """Give the report, with these names for the rows."""
        parts = "\n".join(self.figures()), "\n".join(self._bars()), self.passed(names), self.advice
        return "\n\n".join(filter(None, parts))

    def figures(self) -> list[str]:
        """Say what has been read and found, and what the two judges make of that."""
        (name, search, others, _), (low, high) = self._reading, self.interval
        left, (fewest, most) = search.unread + search.passed, self._unread_interval
        verdict = "allows" if self.p_value < 1 - LEVEL else "does not yet allow"
        return [
            f"The search has read {len(search.finds):,} texts, and found {search.finds.sum():,} "
            f"of {name!r}.",
            *[
                f"Another {others:,} labels, with {search.known:,} of that class, were not read in "
                "its order. They count as found, but say nothing of what is left."
            ]
            * bool(others),
            f"Likely among the {left:,} unread texts: {self.unread:,.0f} more (90% interval "
            f"{fewest:,.0f} to {most:,.0f}).",
            f"Recall: {self.recall:.1%} (90% interval {low:.1%} to {high:.1%}).",
            f"Callaghan and Müller-Hansen's test of a recall under {_percent(self.goal)}: p = "
            f"{self.p_value:.3f}, which {verdict} stopping at 90% confidence.",
        ]

    def finds(self) -> list[tuple[str, int]]:
        """Count the finds in each of a few equal parts of the reading."""
        finds = self._reading.search.finds
        return [
            (f"{part.start + 1:,} to {min(part.stop, len(finds)):,}", int(finds[part].sum()))
            for part in chunks(len(finds), -(-len(finds) // _BARS))
        ]

    def _bars(self) -> Iterator[str]:
        spans, counts = zip(*self.finds(), strict=True)
        yield "The finds, in the order of reading:"
        for span, count in zip(spans, counts, strict=True):
            bar = "#" * ceil(count * _LONGEST_BAR / max(*counts, _LONGEST_BAR))
            yield f"  {span:>{len(spans[-1])}}  {count:>{len(str(max(counts)))}} {bar}".rstrip()

    def passed(self, names: np.ndarray | None) -> str:
        """Say which rows have been passed over, if any have."""
        _, search, _, rows = self._reading
        if not search.passed:
            return ""
        said = f"{search.passed:,} texts had their turn and have no usable label, so any of them "
        said += "may have the class."
        if len(rows):
            shown = [f"row {row}" for row in rows] if names is None else names[rows]
            said += f" Label {listed(shown, 5)}."
        if search.passed > len(rows):
            said += " Some are in none of the label files: pass every batch, or select again."
        return said


def judge_recall(reading: Reading, goal: float | None, seed: int) -> RecallStatus:
    """Work out the recall of a search, and advise on it."""
    search, goal = reading.search, GOAL if goal is None else goal
    posterior, found, read = RecallPosterior.fit(search, seed), search.found, len(search.finds)
    missed = np.quantile(posterior.missed, _QUANTILES, method="inverted_cdf")
    recall, high, low = np.where(missed, found / (found + missed).clip(1), 1.0).tolist()
    chance = float(np.mean(posterior.missed <= search.most_missed(goal)))

    is_left = bool(search.unread or search.passed)
    stop = not is_left or (chance >= LEVEL and found >= _FEWEST)
    reason = f"The chance that the recall is {_percent(goal)} or more is {int(100 * chance)}%"
    reason += "." if stop else f", and stopping takes {LEVEL:.0%}."
    if not is_left:
        reason = "Every text has been read."
    elif found < _FEWEST:
        reason = f"With fewer than {_FEWEST} finds, the ranking may know too little of the class."

    so_far = {"read": np.arange(read + 1), "found": np.append(0, search.finds.cumsum())}
    further = np.quantile(posterior.further, _QUANTILES, axis=0) + search.finds.sum()
    ahead = pd.DataFrame(further.T, columns=["found", "low", "high"]).assign(read=posterior.ends)
    curve = pd.concat([pd.DataFrame(so_far), ahead[posterior.ends >= read]], ignore_index=True)
    curve[["found", "low", "high"]] += search.known
    return RecallStatus(
        found,
        float(missed[0]),
        recall,
        (low, high),
        goal,
        chance,
        hypergeometric_p(search, goal),
        stop,
        f"Advice: {'you can stop' if stop else 'go on'}. {reason}",
        curve,
        reading,
        (missed[1], missed[2]),
    )


def _percent(goal: float) -> str:
    return f"{100 * goal:.4g}%"
