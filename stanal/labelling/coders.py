"""Where coders differ, the model of the coders gives the label, with the text as its prior."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.data.labels import class_counts, members
from stanal.errors import InputError, SamplerError
from stanal.estimators.coders import CoderModel, Poll, coder_name
from stanal.evaluation.agreement import alpha_interval, confusions, krippendorff_alpha
from stanal.evaluation.metrics import LEVEL
from stanal.features.text import name_key
from stanal.formats.cells import NO_CLASS, label_cell
from stanal.labelling.log import Label, LabelLog, Verdicts
from stanal.messages import listed, warn_of

VOTES = ("model", "majority")
# How sure the coders alone must be, to go against the majority of a row that judges a model.
_SURE = 0.9


@dataclass(frozen=True, eq=False)
class Panel:
    """The coders of a log, and what the model of them makes of its rows."""

    log: LabelLog
    model: CoderModel
    judging: np.ndarray  # a mask of the rows that score a classifier, which has no say in them

    @classmethod
    def of(
        cls,
        log: LabelLog,
        rows: np.ndarray,
        predicted: pd.DataFrame | None,
        judging: np.ndarray,
        seed: int,
    ) -> "Panel | None":
        """Fit the model to the votes on `rows`, which are in an order that no file's order changes.

        `predicted` has their held-out probabilities, by class. If the draws are not to be trusted,
        it warns and gives None.
        """
        by_row = _votes(log)
        votes = [(place, *vote) for place, row in enumerate(rows.tolist()) for vote in by_row[row]]
        item, names, labels = map(objects, zip(*votes, strict=True))
        coder, coders = pd.factorize(names, sort=True)
        classes = sorted({*class_counts(labels), *(() if predicted is None else predicted)})
        reviewed = log.labels_at(np.where(log.reviewed[rows], rows, -1))
        index = pd.Index(rows), pd.Index(coders)
        poll = Poll(*index, objects(classes), item.astype(int), coder, labels, reviewed)
        proba = None if predicted is None else predicted.reindex(columns=classes, fill_value=0.0)
        try:
            model = CoderModel(poll, None if proba is None else proba.to_numpy(), seed)
        except SamplerError as error:
            warn_of(f"{error} For now the majority counts.")
            return None
        return cls(log, model, judging)

    @cached_property
    def proba(self) -> pd.DataFrame:
        """Each class's probability for each row that has votes, by its number."""
        proba = self.model.proba.copy()
        if len(judges := np.flatnonzero(self.judging[proba.index])):
            proba.iloc[judges] = self.model.by_votes_alone(judges)
        return proba

    @cached_property
    def table(self) -> pd.DataFrame:
        """The `label`, `probability` and `votes` of each row that has an answer, by its number."""
        log, model, rows, proba = self.log, self.model, self.proba.index, self.proba.to_numpy()
        best = model.decided(proba)
        is_unsure = self.judging[rows] & (model.chance(best, proba) < _SURE)
        labels = np.where(is_unsure, log.labels[rows], best)
        table, counted = model.table(labels, proba), vote_table(log)
        parts = counted[log.reviewed[counted.index]], table[~log.reviewed[table.index]]
        return pd.concat(parts).sort_index()

    @cached_property
    def verdicts(self) -> Verdicts:
        """The labels of the rows on which coders differ, and the coders who are unreliable."""
        labels, coders = self.table["label"].dropna(), self.model.reliability
        labels = labels[(self.log.conflicts & ~self.log.reviewed)[labels.index]].to_dict()
        # If all are, the fault is the task's, and there are no better labels to go by.
        unreliable = () if coders["unreliable"].all() else coders.index[coders["unreliable"]]
        return Verdicts(labels, frozenset(unreliable))


def voted_rows(log: LabelLog) -> np.ndarray:
    """Mask the rows whose votes tell of the coders, if there are two coders and two labels."""
    if len({answer.coder for answer in log.answers}) < 2:
        return log.mask([])
    votes = _votes(log)
    coders, labels = ({vote[part] for each in votes.values() for vote in each} for part in (0, 1))
    is_enough = len(coders) > 1 and len(labels) > 1
    return log.mask(row for row, each in votes.items() if each and is_enough)


def vote_table(log: LabelLog) -> pd.DataFrame:
    """Give `Panel.table` by the plain majority, whose share of the votes is its `probability`."""
    rows = sorted(log.ballots)
    ballots = ([answer.label for answer in log.ballots[row].values()] for row in rows)
    pairs = zip(ballots, labels := log.labels[rows], strict=True)
    shares = [np.nan if label is None else said.count(label) / len(said) for said, label in pairs]
    votes = [len(log.votes.get(row, ())) for row in rows]
    columns = {"label": pd.Series(labels, rows, object), "probability": shares, "votes": votes}
    return pd.DataFrame(columns, rows)


def _votes(log: LabelLog) -> dict[int, list[tuple[str, Label]]]:
    """Give the coders and labels of each row's votes.

    A review may give a class that came after a vote, and then the coder is not to blame. A vote
    with no stamp is taken to have had the classes that its file shows.
    """
    shown: dict[str, set] = defaultdict(set)
    for answer in log.answers:
        shown[answer.source].update(members(answer.label))
    votes = {}
    for row, ballot in log.votes.items():
        answers = list((ballot if log.reviewed[row] else log.ballots[row]).values())
        if log.reviewed[row]:
            found = set(members(log.labels[row]))
            answers = [a for a in answers if found <= shown[a.source].union(a.classes or ())]
        votes[row] = sorted((a.coder, a.label) for a in answers if a.label is not None)
    return votes


# ------------------------------------------------------------------------------------------------
# Labels to look at again: those of one class, or those on which coders differ.

_SHOWN = 5  # pairs of classes


def rows_of_class(log: LabelLog, name: str, classes: tuple[str, ...]) -> np.ndarray:
    """Give the rows of a class, and those that are tied with a vote for it.

    Rows that were reviewed before come last.
    """
    key, rows = name_key(name), []
    for row, ballot in log.ballots.items():
        labels = [log.labels[row]] if log.known[row] else [a.label for a in ballot.values()]
        rows += [row] * any(key in map(name_key, members(label)) for label in labels)
    if not rows and key not in map(name_key, classes):
        raise InputError(
            f"--relabel {name}: there is no such class. There are {listed(classes, 30)}."
        )
    return np.array(sorted(rows, key=lambda row: (row in log.reviews, row)), dtype=int)


def rows_in_conflict(log: LabelLog, panel: Panel | None) -> np.ndarray:
    """Give the rows on which coders differ, and those that only unreliable coders have labelled.

    Another answer helps most where a row has no label, and then where its label is least likely.
    """
    rows = np.flatnonzero(log.conflicts | log.unsupported)
    table = vote_table(log) if panel is None else panel.table
    return rows[np.argsort(table["probability"].fillna(0)[rows].to_numpy(), kind="stable")]


def earlier_labels(log: LabelLog, rows: np.ndarray) -> np.ndarray:
    """Write out each row's label, or what each coder gave it, with any notes."""

    def written(row: int) -> str:
        votes = [
            f"{coder_name(coder)}: " * bool(len(log.ballots[row]) > 1 or log.unsupported[row])
            + label_cell(answer.label)
            + f" ({answer.note})" * bool(answer.note)
            for coder, answer in log.ballots[row].items()
        ]
        return "; ".join(sorted(votes))

    return objects(map(written, rows.tolist()))


def agreement_report(log: LabelLog, panel: Panel | None = None) -> str:
    """Say how far the coders agree, how reliable each is, and what is left to settle."""
    lines = agreement(log)
    if panel is not None:
        lines += ["", str(panel.model)]
    if conflicts := log.conflicts.sum():
        decided = f" The model of the coders gives {len(log.verdicts.labels):,} of them a label."
        tied = f" {log.tied.sum():,} are ties, and have none." * bool(log.tied.any())
        lines.append(f"They differ on {conflicts:,} rows that are not settled.")
        lines[-1] += decided * bool(log.verdicts.labels) + tied
    if unsupported := log.unsupported.sum():
        lines.append(
            f"{unsupported:,} rows have only unreliable coders' labels, which no fit learns from, "
            "and no figure takes for the truth."
        )
    if conflicts or unsupported:
        lines.append("`stanal select --conflicts` writes a batch of them, the least sure first.")
    return "\n".join(lines)


def agreement(log: LabelLog) -> list[str]:
    """Say how far the coders agree. Reviews do not count, as they see the coders' labels."""
    coders = Counter(coder for ballot in log.votes.values() for coder in ballot)
    ballots = (ballot.values() for ballot in log.votes.values() if len(ballot) > 1)
    items = [[frozenset(members(answer.label)) for answer in ballot] for ballot in ballots]
    each = [f"{coder_name(coder)} {count:,}" for coder, count in sorted(coders.items())]
    lines = [f"Labels by coder: {', '.join(each[:20]) or 'none'}{', ...' * bool(each[20:])}."]
    if not items:
        return [f"{lines[0]} No row has two coders, so their agreement is unknown."]
    where = f"on {len(items):,} rows with several coders"
    if np.isnan(alpha := krippendorff_alpha(items)):
        lines.append(f"Krippendorff's alpha is undefined, since all the labels are alike, {where}.")
    else:
        low, high = alpha_interval(items, LEVEL)
        ends = f"90% interval {min(low, alpha):.3f} to {max(high, alpha):.3f}"
        lines.append(f"Krippendorff's alpha is {alpha:.3f} {where} ({ends}).")
    pairs = sorted(confusions(items, NO_CLASS).items(), key=lambda pair: (-pair[1], pair[0]))
    lines += ["The classes that they confuse most, with the number of rows:"] * bool(pairs)
    for pair, count in pairs[:_SHOWN]:
        names = [name for name in pair if name != NO_CLASS]
        lines.append(f"  {' and '.join(names) if names[1:] else f'{names[0]} or not'}: {count:,}")
    return lines
