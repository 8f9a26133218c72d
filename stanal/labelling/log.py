"""The one record of every answer and every audit. Labels, skips and votes are views of it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from enum import StrEnum
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from stanal.data.labels import class_counts, members
from stanal.labelling.kinds import LabelKind

Label: TypeAlias = str | frozenset[str] | list[str]  # a class, a set of classes, or tags


class Role(StrEnum):
    """Why a row was labelled."""

    UNASKED = ""  # its label came with the data, or in a file that is no batch
    QUERY = "query"
    AUDIT = "audit"
    REVIEW = "review"  # it had a label, and was to be looked at again


class Rank(NamedTuple):
    """A row's place in a search, which reads the likeliest rows of one class first."""

    name: Hashable  # of the class
    place: int  # how many rows the search had offered before it


class Answer(NamedTuple):
    """What one person said of one row."""

    row: int
    label: Label | None  # None is a skip, which changes no label
    coder: str = ""  # empty where the coders are not told apart
    role: Role = Role.UNASKED
    source: str = ""  # the file that holds it
    classes: frozenset | None = None  # those that there were to choose from, if that is known
    note: str = ""
    rank: Rank | None = None  # if a search of the pool as it now is offered the row


class AuditDraw(NamedTuple):
    """The rows that were drawn for an audit, whether or not their answers came back."""

    rows: np.ndarray
    groupings: tuple[str, ...] = ()  # of the domains from each of which they were drawn apart
    seed: int | None = None
    source: str = ""
    classes: frozenset | None = None  # as in Answer
    fault: str = ""  # why they are not known to be a random sample of the pool as it now is


class Verdicts(NamedTuple):
    """What the model of the coders has found."""

    labels: Mapping[int, Label] = MappingProxyType({})  # of the rows on which they differ
    unreliable: frozenset[str] = frozenset()  # coders


NO_VERDICTS = Verdicts()
Ballots: TypeAlias = dict[int, dict[str, Answer]]  # by row, and then by coder


class LabelLog:
    """Answers in the order in which they count. A log never changes.

    A coder's later answer replaces their earlier one. Where coders differ, a verdict gives the
    label, or else the majority. A review outranks every other answer, and a later review replaces
    an earlier one. But no answer counts against one with a class that came after it.
    """

    def __init__(
        self,
        size: int,
        answers: Iterable[Answer] = (),
        draws: Iterable[AuditDraw] = (),
        verdicts: Verdicts = NO_VERDICTS,
    ) -> None:
        self.size, self.answers, self.draws = size, list(answers), tuple(draws)
        self.verdicts = verdicts

    @classmethod
    def of(cls, labels: np.ndarray) -> "LabelLog":
        """Start from the labels that came with the data."""
        rows = np.flatnonzero(pd.notna(labels)).tolist()
        return cls(len(labels), (Answer(row, labels[row]) for row in rows))

    def extended(
        self, answers: Iterable[Answer] = (), draws: Iterable[AuditDraw] = ()
    ) -> "LabelLog":
        """Give a longer log. This one stays as it is, so another thread may go on reading it."""
        verdicts = self._verdicts_without(answers := list(answers))
        return LabelLog(self.size, (*self.answers, *answers), (*self.draws, *draws), verdicts)

    def withdrawing(self, answer: Answer) -> "LabelLog":
        """Give a log without this very answer."""
        answers = (each for each in self.answers if each is not answer)
        return LabelLog(self.size, answers, self.draws, self._verdicts_without([answer]))

    def decided(self, verdicts: Verdicts) -> "LabelLog":
        """Give the same log with these verdicts, in the place of any that it has."""
        return LabelLog(self.size, self.answers, self.draws, verdicts)

    def _verdicts_without(self, changed: list[Answer]) -> Verdicts:
        rows = {answer.row for answer in changed if answer.label is not None}
        labels = {row: label for row, label in self.verdicts.labels.items() if row not in rows}
        return self.verdicts._replace(labels=labels)

    @cached_property
    def votes(self) -> Ballots:
        """Each coder's latest label of each row, reviews aside."""
        votes: Ballots = defaultdict(dict)
        for answer in self.answers:
            if answer.label is not None and answer.role != Role.REVIEW:
                votes[answer.row][answer.coder] = answer
        return dict(votes)

    @cached_property
    def reviews(self) -> Ballots:
        reviews: Ballots = {}
        for answer in self.answers:
            if answer.label is not None and answer.role == Role.REVIEW:
                earlier = reviews.get(answer.row, {}).items()
                same = {coder: each for coder, each in earlier if each.source == answer.source}
                reviews[answer.row] = same | {answer.coder: answer}
        return reviews

    @cached_property
    def ballots(self) -> Ballots:
        """The answers that decide each row's label."""
        ballots = self.votes | self.reviews
        for row, votes in self.votes.items():
            if len(answers := [*votes.values(), *self.reviews.get(row, {}).values()]) > 1:
                current = [a for a in answers if not any(self._predates(a, b) for b in answers)]
                reviews = [answer for answer in current if answer.role == Role.REVIEW]
                ballots[row] = {answer.coder: answer for answer in reviews or current or answers}
        return ballots

    def _predates(self, answer: Answer, other: Answer) -> bool:
        if answer.classes is None or other.classes is None or isinstance(other.label, list):
            return False
        newer = other.classes.difference(answer.classes, members(answer.label))
        return not newer.isdisjoint(members(other.label))

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's label, or None if it has none or its coders are tied."""
        labels = np.full(self.size, None)
        for row, ballot in self.ballots.items():
            labels[row] = majority([answer.label for answer in ballot.values()])
        for row, verdict in self.verdicts.labels.items():
            labels[row] = verdict
        return labels

    @cached_property
    def known(self) -> np.ndarray:
        return pd.notna(self.labels)

    @cached_property
    def unsupported(self) -> np.ndarray:
        """A mask of the rows that only unreliable coders have labelled.

        They keep their labels, but no fit learns from those, and no figure takes them for the
        truth.
        """
        unreliable = self.verdicts.unreliable
        rows = (row for row, ballot in self.ballots.items() if ballot.keys() <= unreliable)
        return self.mask(rows if unreliable else ()) & ~self.reviewed

    @property
    def supported(self) -> np.ndarray:
        return self.known & ~self.unsupported

    @property
    def supported_labels(self) -> np.ndarray:
        return self.labels_at(np.where(self.supported, np.arange(self.size), -1))

    @property
    def tied(self) -> np.ndarray:
        return self.mask(self.ballots) & ~self.known

    @property
    def conflicts(self) -> np.ndarray:
        """A mask of the rows on which coders differ, and which no review has settled."""
        labels = (
            (row, [each.label for each in ballot.values()]) for row, ballot in self.ballots.items()
        )
        return self.mask(row for row, (first, *others) in labels if any(first != o for o in others))

    @cached_property
    def reviewed(self) -> np.ndarray:
        """A mask of the rows whose labels a review decides."""
        roles = ((row, next(iter(ballot.values())).role) for row, ballot in self.ballots.items())
        return self.mask(row for row, role in roles if role == Role.REVIEW)

    @cached_property
    def audited(self) -> np.ndarray:
        """A mask of the rows that any audit has drawn, even one that no longer holds."""
        return self.mask(row for draw in self.draws for row in draw.rows.tolist())

    @cached_property
    def skipped(self) -> np.ndarray:
        """A mask of the rows that were asked about, and have no label all the same."""
        asked = self.mask(answer.row for answer in self.answers if answer.role)
        return (asked | self.audited | self.tied) & ~self.known

    @property
    def order(self) -> np.ndarray:
        """Numbers that rise with when each row was first labelled. The data's own labels have 0."""
        order = np.zeros(self.size, dtype=int)
        for number, answer in reversed(list(enumerate(self.answers, 1))):
            if answer.label is not None and (answer.source or answer.role):
                order[answer.row] = number
        return order

    def places(self, name: Hashable) -> dict[int, int]:
        """Give the first place of each row that a search for this class has offered."""
        ranks = ((each.rank, each.row) for each in self.answers if each.rank)
        pairs = sorted(
            ((rank.place, row) for rank, row in ranks if rank.name == name), reverse=True
        )
        return {row: place for place, row in pairs}

    def judged_for(self, name: Hashable, kind: LabelKind) -> np.ndarray:
        """Mask the labelled rows, except those that were labelled before there was this class.

        Whoever gave a lone class, such as "exclude", had another in mind.
        """
        fewest, newer = 1 if kind.claims_are else 2, self.newer_classes(kind).items()
        older = (
            r for r, names in newer if name in names and len(kind.classes) - len(names) >= fewest
        )
        return self.known & ~self.mask(older)

    def newer_classes(self, kind: LabelKind) -> dict[int, frozenset]:
        """Find the labelled rows that nobody has looked at since some of these classes came.

        A class counts as known to all of a file's answers if any has it without being offered it.
        """
        used: dict[str, set] = defaultdict(set)
        for answer in self.answers:
            if answer.classes is not None and answer.label is not None:
                used[answer.source].update({*kind.counts([answer.label])} - answer.classes)
        unseen: dict[int, frozenset] = {}
        classes = frozenset(kind.classes)
        for draw in (each for each in self.draws if each.classes is not None):
            if newer := classes.difference(draw.classes or (), used[draw.source]):
                unseen |= {row: newer | unseen.get(row, newer) for row in draw.rows.tolist()}
        for row in self.ballots:
            answers = (*self.votes.get(row, {}).values(), *self.reviews.get(row, {}).values())
            if stated := [each for each in answers if each.classes is not None]:
                seen = (names for each in stated for names in (each.classes, used[each.source]))
                unseen[row] = classes.difference(*filter(None, seen))
        return {row: names for row, names in unseen.items() if names and self.known[row]}

    def labels_at(self, rows: np.ndarray) -> np.ndarray:
        """Give the labels of these rows, and None for each -1."""
        return np.append(self.labels, np.array([None]))[rows]

    def mask(self, rows: Iterable[int]) -> np.ndarray:
        """Give a mask of these rows among all."""
        mask = np.zeros(self.size, dtype=bool)
        mask[list(rows)] = True
        return mask


def majority(labels: list) -> Label | None:
    """Give the commonest label or, of sets, the classes that most have. A tie gives None."""
    if len(labels) == 1:
        return labels[0]
    if isinstance(labels[0], frozenset):
        counts = class_counts(labels)
        tied = any(2 * count == len(labels) for count in counts.values())
        return None if tied else frozenset(n for n in counts if 2 * counts[n] > len(labels))
    (first, most), *others = Counter(map(labels.index, labels)).most_common(2)
    return None if others and others[0][1] == most else labels[first]
