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


class ReadingOrder(NamedTuple):
    """A search, as the log has it."""

    name: Hashable  # of the class
    search: Search
    others: int  # labels that were not read in its order
    blank: dict[int, str]  # the rows that were skipped, with the file of each
    disputed: int  # rows that have a vote for the class and not the class, or an unreliable label
    absent: int  # rows that the search offered, and that the log lacks

    @classmethod
    def of(
        cls,
        log: LabelLog,
        name: Hashable,
        judged: np.ndarray,
        unread: np.ndarray,
        questions: pd.Index,
    ) -> "ReadingOrder":
        """Put the labels in the order of reading, or refuse them if they have none.

        `judged` masks the rows whose labels say whether they have the class, and `unread` lists the
        others. Rows with equal `questions` count once.
        """
        places = pd.Series(log.places(name), dtype=int).sort_values(kind="stable")
        offered, is_disputed = places.index.to_numpy(int), _disputed(log, name)
        is_settled = judged & ~is_disputed
        if not len(read := offered[is_settled[offered]]):
            raise InputError(
                f"The recall of {name!r} cannot be judged, since no label was read in the order of "
                "a search of the whole pool as it now is. Label the rows that `stanal select`, "
                "`label` or `serve` gives with --find and no --target, and keep their column "
                "stanal_stamp; in Python, those of next_batch(find=...). The labels so far will "
                "count as known."
            )
        settled = pd.unique(np.concatenate([read, np.flatnonzero(is_settled)]))
        settled = settled[~questions[settled].duplicated()]
        has = np.array([name in members(label) for label in log.labels[settled]])
        in_order = np.isin(settled, read)

        # Offered rows after the last that was read are simply the next ones. Those before it were
        # passed over, as were any whose places no row has.
        due = offered[places <= places[read[-1]]]
        absent = max(int(places[read[-1]]) + 1 - len(due), 0)
        unread = unread[~questions[unread].isin(questions[is_disputed])]
        is_blank = questions[unread].isin(questions[log.mask(due) | (log.audited & ~log.known)])
        waiting, disputed = int((~is_blank).sum()), questions[is_disputed].nunique()
        absent = min(absent, waiting)
        passed = int(is_blank.sum()) + disputed + absent
        search = Search(has[in_order], waiting - absent, int(has[~in_order].sum()), passed)
        files = {answer.row: answer.source for answer in log.answers}
        blank = {row: files.get(row, "") for row in unread[is_blank].tolist()}
        return cls(name, search, int((~in_order).sum()), blank, disputed, absent)


def _disputed(log: LabelLog, name: Hashable) -> np.ndarray:
    """Mask the rows that may have the class, although a coder or their label says otherwise."""
    outvoted = (
        row
        for row, ballot in log.ballots.items()
        if name not in members(log.labels[row])
        and any(name in members(answer.label) for answer in ballot.values())
    )
    return log.mask(outvoted) | log.unsupported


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
    # The texts `found` by each count of rows `read`. Rows yet to be read have `low` and `high`.
    curve: pd.DataFrame
    _reading: ReadingOrder
    _unread_interval: tuple[float, float]

    def __repr__(self) -> str:
        return printable(self.findings())

    def findings(self, names: np.ndarray | None = None) -> str:
        """Give the report, with these names for the rows."""
        parts = "\n".join(self.figures()), "\n".join(self._bars()), self.passed(names), self.advice
        return "\n\n".join(filter(None, parts))

    def figures(self) -> list[str]:
        """Say what has been read and found, and what the two judges make of that."""
        (name, search, others, *_), (low, high) = self._reading, self.interval
        left, (fewest, most) = search.unread + search.passed, self._unread_interval
        verdict = "allows" if self.p_value < 1 - LEVEL else "does not yet allow"
        read = f"The search has read {_texts(len(search.finds))}"
        lines = [f"{read}, and found {search.finds.sum():,} of {name!r}."]
        if others:
            lines.append(
                f"Labelled outside its order: {_texts(others)}, with {search.known:,} of that "
                "class. Such finds count, but say nothing of what is left."
            )
        if not left:
            return lines
        return [
            *lines,
            f"Likely among the {_texts(left)} left: {self.unread:,.0f} more (90% interval "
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
        _, search, _, blank, disputed, absent = self._reading
        said = [f"The search has passed over {_texts(search.passed)}, which may have the class."]
        if blank:
            rows = [f"row {row}" for row in blank] if names is None else names[[*blank]]
            files = sorted({*blank.values()} - {"", "teach"})
            said.append(f"Label {listed(rows, 5)}{f', in {listed(files)}' * bool(files)}.")
        if disputed:
            said.append(f"Settle the coders' {disputed:,} with `stanal select --conflicts`.")
        if absent:
            said.append(f"The label files lack {absent:,}: pass every batch, or select again.")
        return " ".join(said) * bool(search.passed)


def judge_recall(reading: ReadingOrder, goal: float | None, seed: int) -> RecallStatus:
    """Work out the recall of a search, and advise on it."""
    search, goal = reading.search, GOAL if goal is None else goal
    posterior, found, read = RecallPosterior.fit(search, seed), search.found, len(search.finds)
    missed = np.quantile(posterior.missed, _QUANTILES, method="inverted_cdf")
    recall, high, low = np.where(missed, found / (found + missed).clip(1), 1.0).tolist()
    chance = float(np.mean(posterior.missed <= search.most_missed(goal)))

    is_left = bool(search.unread or search.passed)
    stop = not is_left or (chance >= LEVEL and found >= _FEWEST)
    reason = f"The chance that the recall has reached {_percent(goal)} is {int(100 * chance)}%"
    reason += "." if stop else f", and it should be {LEVEL:.0%} before you stop."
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


def _texts(count: int) -> str:
    return f"{count:,} text{'s' * (count != 1)}"
