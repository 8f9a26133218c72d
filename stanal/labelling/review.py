"""Labels to look at again: those of one class, or those on which coders differ."""

from collections import Counter

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.errors import InputError
from stanal.estimators.class_labels import members
from stanal.evaluation.agreement import confusions, krippendorff_alpha
from stanal.features.text import name_key
from stanal.files.cells import NO_CLASS, label_cell
from stanal.labelling.pool import Pool
from stanal.labelling.votes import Votes
from stanal.messages import listed

_SHOWN = 5  # pairs of classes


def rows_of_class(pool: Pool, name: str) -> np.ndarray:
    """With those that are tied and have a vote for it. Rows that were reviewed before come last."""
    key, ballots = name_key(name), pool.votes.current
    if key not in map(name_key, [*pool.classes, *pool.votes.names()]):
        raise InputError(
            f"--relabel {name}: there is no such class. There are {listed(pool.classes, 30)}."
        )
    held = (
        ballots.get(own, {}).values() if label is None else [label]
        for own, label in zip(pool.ids, pool.labels.values, strict=True)
    )
    rows = np.flatnonzero([any(key in map(name_key, members(v)) for v in some) for some in held])
    return rows[np.argsort([own in pool.votes.reviewed for own in pool.ids[rows]], kind="stable")]


def rows_in_conflict(pool: Pool) -> np.ndarray:
    """Ties come first, since they have no label at all."""
    rows = np.flatnonzero(pd.Index(pool.ids, dtype=object).isin(pool.votes.conflicts()))
    return rows[np.argsort(pool.labels.known[rows], kind="stable")]


def earlier_labels(pool: Pool) -> np.ndarray:
    """For each row, its label, or what each coder gave it."""
    ballots = pool.votes.current

    def written(name: str, label: object) -> str:
        own = sorted(ballots.get(name, {}).items())
        each = (f"{coder}: {label_cell(vote)}" for coder, vote in own)
        return "; ".join(each) if len(own) > 1 else label_cell(label)

    return objects(map(written, pool.ids, pool.labels.values))


def agreement_report(votes: Votes) -> str:
    """Reviews do not count in it: they are given with the coders' labels in view."""
    coders = Counter(coder for own in votes.given.values() for coder in own)
    ballots = (own.values() for own in votes.given.values() if len(own) > 1)
    items = [[frozenset(members(label)) for label in labels] for labels in ballots]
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
    if conflicts := votes.conflicts():
        ties = sum(label is None for label in votes.winners().values())
        lines.append(
            f"They differ on {len(conflicts):,} rows that are not settled, of which {ties:,} are "
            "ties. `stanal select --conflicts` writes a batch of them."
        )
    return "\n".join(lines)
