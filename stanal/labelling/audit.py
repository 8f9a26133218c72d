"""Audit samples: how they are drawn, what has become of their rows, and what they show of labels.

Each row has a lot, a random number that depends on the seed and on the row's text alone. A draw
takes every row whose lot is at or below a cut-off, in the whole pool or in each domain. So the seed
and the cut-off, which each row of a batch carries, give back the whole sample, whichever rows were
deleted. And after the pool changes, a new draw takes most of the old rows again. Survey
statisticians call such lots permanent random numbers.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.data.dataset import Dataset
from stanal.data.domains import cell_names, question_keys
from stanal.data.noise import scramble
from stanal.errors import InputError
from stanal.labelling.copies import NearCopies
from stanal.labelling.kinds import LabelKind
from stanal.labelling.log import Answer, AuditDraw, LabelLog, Role
from stanal.messages import listed

_FEWEST_WRONG, _OFTEN = 3, 0.1  # of a file's labels that an audit checks
# A text is frequent if its copies are this share of the pool, or its near-copies twice that of the
# sample, and if they are at least so many.
_FREQUENT, _FEWEST_COPIES = 0.05, 10


def how_to_draw(size: int, per_domain: bool = False) -> str:
    """Say what to run, as the end of a sentence."""
    flag, argument = (" --per-domain", ", per_domain=True") if per_domain else ("", "")
    return f"`stanal select --batch 0 --audit {size}{flag}`, or audit({size}{argument}) in Python"


class Frame:
    """The rows that an audit is drawn from: those of the data that have a text."""

    def __init__(self, dataset: Dataset, added: np.ndarray | None = None) -> None:
        """`added` is a mask of the rows that came from label files, and not from the data."""
        self.dataset, self._added = dataset, added

    @cached_property
    def rows(self) -> np.ndarray:
        readable = self.dataset.readable
        return np.flatnonzero(readable if self._added is None else readable & ~self._added)

    @cached_property
    def hashes(self) -> np.ndarray:
        """A number for each of the `rows`, from its text and from which copy of that text it is."""
        texts = self.dataset.hashes[self.rows]
        order = np.argsort(
            pd.factorize(self.dataset.domains.cells[self.rows], sort=True)[0], kind="stable"
        )
        copies = pd.Series(texts)[order].groupby(texts[order]).cumcount().sort_index()
        return _mixed(texts + copies.to_numpy(np.uint64))

    @cached_property
    def questions(self) -> np.ndarray:
        """Equal numbers for the rows of the dataset that have one text and one domain."""
        return question_keys(self.dataset.keys, self.dataset.domains.names).to_numpy()

    def lots(self, seed: int) -> pd.Series:
        """Give the lots by row, from the lowest up."""
        lots = _mixed(self.hashes ^ _mixed(np.array([seed % 2**64], np.uint64)))
        return pd.Series(lots, self.rows).sort_values()

    def strata(self, groupings: Sequence[str]) -> np.ndarray:
        """Name each row of the dataset by its domains in these groupings."""
        names, known = self.dataset.domains
        return cell_names(names[:, [known.index(grouping) for grouping in groupings]])


class Sample(NamedTuple):
    """The rows of all the draws that still hold."""

    rows: np.ndarray
    answered_by: np.ndarray  # the row itself, or a copy whose label serves; -1 if there is none
    weights: np.ndarray  # how many rows of the pool each stands for
    is_stratified: bool = False
    open_questions: int = 0  # the unanswered rows, with the copies of each counted once
    fault: str = ""  # why no figure can rest on it, and the cure
    groupings: Sequence[str] = ()  # whose domains are its strata

    @property
    def answered(self) -> np.ndarray:
        return self.answered_by >= 0


def current_sample(frame: Frame, log: LabelLog, kind: LabelKind) -> Sample:
    """Give the audit sample that holds now, with its rows' weights, or with its fault."""
    sound = [draw for draw in log.draws if not draw.fault]
    if not sound:
        none = np.zeros(0, dtype=int)
        return Sample(none, none, none, fault=log.draws[-1].fault if log.draws else "")
    rows, newer = np.unique(np.concatenate([draw.rows for draw in sound])), log.newer_classes(kind)
    answered_by, fault = stand_ins(frame, log, log.supported & ~log.mask(newer), rows), ""
    older = stand_ins(frame, log, log.supported, rows)[answered_by < 0]
    count = len(set(frame.questions[rows[answered_by < 0]]))
    if names := {name for row in older[older >= 0].tolist() for name in newer[row]}:
        fault = (
            f"The audit sample was labelled before there was the class {listed(sorted(names))}, so "
            f"its rows must be looked at again. {how_to_draw(count)}, asks for them."
        )
    groupings = sorted({grouping for draw in sound for grouping in draw.groupings})
    strata = frame.strata(groupings)
    sizes, drawn = pd.Series(strata[frame.rows]).value_counts(), Counter(strata[rows])
    weights = np.array([sizes[stratum] / drawn[stratum] for stratum in strata[rows]])
    is_stratified = bool(groupings) and len(sizes) > 1
    return Sample(rows, answered_by, weights, is_stratified, count, fault, groupings)


def why_unanswered(log: LabelLog, sample: Sample) -> str:
    """Say what became of the sample's unanswered rows, as the end of a sentence about them."""
    unsupported = bool(log.unsupported[sample.rows[~sample.answered]].any())
    return (
        "were skipped, deleted or tied" + ", or have only an unreliable coder's label" * unsupported
    )


def stand_ins(frame: Frame, log: LabelLog, usable: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Give each row if it is `usable`, or else a usable copy in its domain, or else -1."""
    labelled = frame.dataset.in_order(usable)
    copies = pd.Series(labelled, frame.questions[labelled]).groupby(level=0).last()
    copy = copies.reindex(frame.questions[rows], fill_value=-1).to_numpy()
    return np.where(usable[rows], rows, np.where(log.tied[rows], -1, copy))


class HeldOut(NamedTuple):
    """What an audit keeps from the fits that it is to judge."""

    rows: np.ndarray  # a mask of those whose labels they do not see
    clusters: np.ndarray  # for each row of the sample, a number that its near-copies have too
    frequent: np.ndarray  # a mask of the sample's rows whose texts are learned all the same


def held_out(frame: Frame, log: LabelLog, sample: Sample, near: NearCopies) -> HeldOut:
    """Hold out the audit's rows, with their copies and near-copies, unless they are frequent.

    Any model of this pool knows a text that fills much of it. One that did not would be judged by
    that one text, and would be unlike the model that is fitted in the end.
    """
    keys, clusters = frame.dataset.keys, near.clusters(sample.rows)
    copies, near_copies = np.bincount(keys)[keys[sample.rows]], np.bincount(clusters)[clusters]
    frequent = copies >= max(_FREQUENT * len(keys), _FEWEST_COPIES)
    frequent |= near_copies >= max(2 * _FREQUENT * len(clusters), _FEWEST_COPIES)
    frequent = np.isin(clusters, clusters[frequent])
    clusters[frequent] = len(clusters) + np.arange(frequent.sum())  # as known rows, each a unit
    audited = np.flatnonzero(log.audited & ~frame.dataset.copies(sample.rows[frequent]))
    rows, labelled = frame.dataset.copies(audited), np.flatnonzero(log.known)
    rows[labelled] |= near.of(audited, labelled)
    return HeldOut(rows, clusters, frequent)


class Wanted(NamedTuple):
    """What an audit is to be extended by."""

    size: int  # rows, of the pool or of each domain
    seed: int  # unless an earlier draw has one
    per_domain: bool
    distinct: bool  # whether the copies of a text in its domain are asked about once
    awaited: np.ndarray  # a mask of rows whose answers are on their way


class Request(NamedTuple):
    """The rows to ask about for an audit."""

    rows: np.ndarray
    answered_by: np.ndarray  # as in Sample: some of the rows may have labels that will serve
    draw: AuditDraw
    size: int  # that was asked for
    cuts: dict[str, int]  # by stratum, the highest lot up to which every row is drawn


def draw_rows(frame: Frame, log: LabelLog, kind: LabelKind, wanted: Wanted) -> Request:
    """Ask first about the sample's unanswered rows, and then about new ones."""
    size, seed, per_domain, distinct, awaited = wanted
    seed = max((each.seed for each in log.draws if each.seed is not None), default=seed)
    groupings = tuple(frame.dataset.domains.groupings) if per_domain else ()
    sample, lots = current_sample(frame, log, kind), frame.lots(seed)
    order, drawn, strata = lots.index.to_numpy(), log.mask(sample.rows), frame.strata(groupings)
    unanswered = log.mask(sample.rows[~sample.answered]) & ~awaited
    queue = np.concatenate([order[unanswered[order]], order[~drawn[order]]])
    if distinct:
        settled = frame.questions[sample.rows[sample.answered]]
        questions = pd.Index(frame.questions[queue])
        queue = queue[~questions.duplicated() & (unanswered[queue] | ~questions.isin(settled))]
    asked = queue[pd.Series(queue).groupby(strata[queue]).cumcount() < size]
    drawn[asked] = True
    covered = np.isin(frame.questions, frame.questions[drawn]) if distinct else drawn
    reached = lots[pd.Series(covered[order]).groupby(strata[order]).cummin().to_numpy(bool)]
    cuts = reached.groupby(strata[reached.index]).max().to_dict()
    source = f"audit {len(log.draws) + 1}"
    draw = AuditDraw(
        reached.index.union(asked).to_numpy(), groupings, seed, source, frozenset(kind.classes)
    )
    fresh = log.supported & ~log.mask(log.newer_classes(kind))
    return Request(asked, stand_ins(frame, log, fresh, asked), draw, size, cuts)


class Checked(NamedTuple):
    """What the audit's answers say of the other labels in one file."""

    answers: list[Answer]  # all of the file's
    checked: int
    contradictions: list  # the audit's labels where they differ


def checked_sources(log: LabelLog, kind: LabelKind) -> dict[str, Checked]:
    """Compare each file that is no audit or review with the audit's own answers."""
    audit = {
        a.row: (n, a.label)
        for n, a in enumerate(log.answers)
        if a.role == Role.AUDIT and a.label is not None
    }
    sources: dict[str, list[tuple[int, Answer]]] = defaultdict(list)
    for number, answer in enumerate(log.answers if audit else ()):
        if answer.label is not None and answer.role in (Role.UNASKED, Role.QUERY):
            sources[answer.source].append((number, answer))
    by_source, current = {}, frozenset(kind.classes)
    for source, numbered in sources.items():
        drawn = [
            (n, a) for n, a in numbered if log.audited[a.row] and (a.classes or current) >= current
        ]
        # A later file that is mostly about the audit's rows corrects it, and is not checked by it.
        is_correction = 2 * len(drawn) > len(numbered)
        pairs = [
            (answer.label, audit[answer.row][1])
            for number, answer in drawn
            if answer.row in audit and not (is_correction and number > audit[answer.row][0])
        ]
        others = [second for first, second in pairs if first != second]
        # One who writes down only their corrections has let the other labels stand.
        checked = len(drawn) if others and len(others) == len(pairs) else len(pairs)
        by_source[source] = Checked([answer for _, answer in numbered], checked, others)
    return by_source


def refuse_wrong_labels(log: LabelLog, kind: LabelKind) -> None:
    """Refuse labels that are no answers to a batch, if an audit shows them to be often wrong.

    Each file is judged, and then all of them together, since each may be a small part of one lot.
    A class that they never use may have come after them, and so shows no mistake.
    """
    files = {
        source: checked
        for source, checked in checked_sources(log, kind).items()
        if checked.answers[0].role == Role.UNASKED
    }
    used = set(kind.counts([a.label for each in files.values() for a in each.answers]))
    for sources in (*([source] for source in files), list(files)):
        labels = (label for source in sources for label in files[source].contradictions)
        wrong = sum(len(used) < 2 or used.issuperset(kind.counts([label])) for label in labels)
        checked = sum(files[source].checked for source in sources)
        if wrong >= max(_FEWEST_WRONG, _OFTEN * checked):
            cures = ["take their files out of --labels, or out of the folder"] * any(sources)
            cures += ["leave out the data's with --label '', or in Python y=None"] * ("" in sources)
            raise InputError(
                f"The audit contradicts {wrong} of the {checked} labels that it drew from "
                f"{listed(source or 'the data' for source in sources)}, so those labels cannot "
                f"count as the truth. To go on, {' and '.join(cures)}. Then label any audit rows "
                "that were left blank. If it is the audit that is wrong, correct its answers."
            )


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """Scramble 64-bit numbers as SplitMix64 does. Stored audits depend on this very recipe."""
    return scramble(numbers + np.uint64(0x9E3779B97F4A7C15))
