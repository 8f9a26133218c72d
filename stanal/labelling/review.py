"""Labels to look at again: those of one class, or those on which coders differ."""

from collections import Counter

import numpy as np

from stanal.arrays import objects
from stanal.data.labels import members
from stanal.errors import InputError
from stanal.evaluation.agreement import confusions, krippendorff_alpha
from stanal.features.text import name_key
from stanal.formats.cells import NO_CLASS, label_cell
from stanal.labelling.log import LabelLog
from stanal.messages import listed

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


def rows_in_conflict(log: LabelLog) -> np.ndarray:
    """Give the rows on which coders differ. Ties come first, since they have no label at all."""
    rows = np.flatnonzero(log.conflicts)
    return rows[np.argsort(log.known[rows], kind="stable")]


def earlier_labels(log: LabelLog, rows: np.ndarray) -> np.ndarray:
    """Write out each row's label, or what each coder gave it."""

    def written(row: int) -> str:
        votes = [f"{coder}: {label_cell(each.label)}" for coder, each in log.ballots[row].items()]
        return "; ".join(sorted(votes)) if len(votes) > 1 else label_cell(log.labels[row])

    return objects(map(written, rows.tolist()))


def agreement_report(log: LabelLog) -> str:
    """Say how far the coders agree. Reviews do not count, as they see the coders' labels."""
    coders = Counter(coder for ballot in log.votes.values() for coder in ballot)
    ballots = (ballot.values() for ballot in log.votes.values() if len(ballot) > 1)
    items = [[frozenset(members(answer.label)) for answer in ballot] for ballot in ballots]
    each = [f"{coder} {count:,}" for coder, count in sorted(coders.items())]
    lines = [f"Labels by coder: {', '.join(each[:20]) or 'none'}{', ...' * bool(each[20:])}."]
    if not items:
        return f"{lines[0]} No row has two coders, so their agreement is unknown."
    alpha = krippendorff_alpha(items)
    figure = "undefined, since all the labels are alike," if np.isnan(alpha) else f"{alpha:.3f}"
    lines.append(f"Krippendorff's alpha is {figure} on {len(items):,} rows with several coders.")
    pairs = sorted(confusions(items, NO_CLASS).items(), key=lambda pair: (-pair[1], pair[0]))
    lines += ["The classes that they confuse most, with the number of rows:"] * bool(pairs)
    for pair, count in pairs[:_SHOWN]:
        names = [name for name in pair if name != NO_CLASS]
        lines.append(f"  {' and '.join(names) if names[1:] else f'{names[0]} or not'}: {count:,}")
    if conflicts := log.conflicts.sum():
        lines.append(
            f"They differ on {conflicts:,} rows that are not settled, of which {log.tied.sum():,} "
            "are ties. `stanal select --conflicts` writes a batch of them."
        )
    return "\n".join(lines)
