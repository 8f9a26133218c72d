"""The answers in label files, and how they join a pool."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.errors import InputError
from stanal.features.text import name_key
from stanal.files.cells import label_cell
from stanal.files.stamp import Stamp
from stanal.labelling.audits import fits_the_domains, still_current
from stanal.labelling.labels import Labels
from stanal.labelling.pool import Pool
from stanal.labelling.spelling import class_key, commonest_first, one_spelling
from stanal.labelling.votes import Label, Votes, respelled
from stanal.messages import listed, log

REVIEW = "review"  # the role of a row that is asked about again
CODERS_CURE = (
    "If they are by several coders, name their column with --coder, or add --coder-per-file."
)


class Answer(NamedTuple):
    """One entry of a label file."""

    place: str
    rows: list[int]  # of the pool; several if they are the same item
    label: Label | list[str] | None  # classes as they were written, or tags; None if left blank
    role: str  # "query", "audit" or "review" if a batch asked for it, and otherwise empty
    stamp: Stamp
    coder: str = ""  # empty unless the options ask for coders


def with_answers(pool: Pool, answers: Sequence[Answer], path: Path) -> Pool:
    """A file overrides earlier labels, but may not contradict itself. Blanks change no label."""
    votes = pool.votes.followed_by(votes_in(answers, pool.ids))
    given = [answer for answer in answers if answer.label is not None]
    _note_changes(pool, given, path)
    values, places = pool.labels.values.copy(), pool.places.copy()
    for answer in given:
        for row in answer.rows:
            values[row], places[row] = answer.label, answer.place
    asked = np.array([row for answer in answers if answer.role for row in answer.rows], int)
    answered = np.array([row for answer in given for row in answer.rows], int)
    labels = _with_audit(pool.labels.after_round(values, asked, answered), pool, answers, path)
    return replace(pool, labels=labels, places=places, votes=votes)


def votes_in(answers: Iterable[Answer], ids: np.ndarray) -> Votes:
    """Of one file, in which no coder may give a row two labels."""
    first: dict[tuple[int, str], Answer] = {}
    given: dict[str, dict] = {}
    reviewed: dict[str, dict] = {}
    for answer in (each for each in answers if each.label is not None):
        name = ids[answer.rows[0]]
        earlier = first.setdefault((answer.rows[0], answer.coder), answer)
        if not _agree(earlier.label, answer.label):
            raise InputError(_contradiction(answer, earlier, name))
        if answer.role == REVIEW or answer.coder:
            ballots = reviewed if answer.role == REVIEW else given
            ballots.setdefault(name, {})[answer.coder] = answer.label
    return Votes(given, reviewed)


def with_winners(pool: Pool, declared: Sequence[str]) -> Pool:
    """Where there are votes, the majority's label. A tie has none, and is not asked about again."""
    names = [*declared, *commonest_first(pool.votes.names())]
    votes = pool.votes.respelled(one_spelling(names, class_key(declared)).__getitem__)
    if not (winners := votes.winners()):
        return pool
    if ties := sorted(name for name, label in winners.items() if label is None):
        log.info(
            f"The coders are tied on {len(ties):,} rows, which are left out: {listed(ties, 3)}. "
            "Settle them with `stanal select --conflicts`."
        )
    values = objects(map(winners.get, pool.ids, pool.labels.values))
    skipped = pool.labels.skipped | pd.Index(pool.ids, dtype=object).isin(ties)
    return replace(pool, labels=pool.labels._replace(values=values, skipped=skipped), votes=votes)


def _with_audit(labels: Labels, pool: Pool, answers: Sequence[Answer], path: Path) -> Labels:
    stamps = {row: each.stamp for each in answers if each.role == "audit" for row in each.rows}
    if not stamps:
        return labels
    drawn, strata = np.array(list(stamps)), np.array([each.stratum for each in stamps.values()])
    if not fits_the_domains(drawn, strata, pool.cells):
        log.warning(
            f"Warning: the audit sample in {path} was drawn from each of other domains, and is no "
            "random sample of these. Its labels count as any others. To judge by it, give the "
            "--domain that it was drawn with; you may add another --domain beside that."
        )
        return labels
    current = still_current(drawn, [each.pool for each in stamps.values()], pool.ids, pool.cells)
    return labels.with_audit(drawn, strata != "", current)


def _note_changes(pool: Pool, given: Sequence[Answer], path: Path) -> None:
    """Of labels that this file replaces, and of those that a review has settled otherwise."""
    changed: list[str] = []
    outranked: list[str] = []
    for answer in given:
        row = answer.rows[0]
        name = pool.ids[row]
        if settled := pool.votes.reviewed.get(name):
            if not any(_agree(label, answer.label) for label in settled.values()):
                (changed if answer.role == REVIEW else outranked).append(name)
        elif answer.role != REVIEW:
            own = pool.votes.given.get(name, {}).get(answer.coder)
            before = own if answer.coder else pool.labels.values[row]
            if before is not None and not _agree(before, answer.label):
                changed.append(name)
    if changed:
        log.info(f"{path} changes the earlier labels of {listed(dict.fromkeys(changed), 3)}.")
    if outranked:
        log.info(
            f"{path} has other labels for {listed(dict.fromkeys(outranked), 3)} than a review "
            "batch has. Those of the review count."
        )


def _agree(first: object, second: object) -> bool:
    if isinstance(first, str | frozenset) and isinstance(second, str | frozenset):
        return respelled(first, name_key) == respelled(second, name_key)
    return first == second


def _contradiction(answer: Answer, earlier: Answer, name: str) -> str:
    if isinstance(answer.label, list):
        return f"{answer.place}: this sentence has other tags at {earlier.place}. Keep one of them."
    now, before = label_cell(answer.label), label_cell(earlier.label)
    whose = f"Both count as by {answer.coder!r}; --coder names a column of coders."
    return (
        f"{answer.place}: the id {name!r} is labelled {now!r}, but {before!r} at {earlier.place}. "
        f"Keep one of them. {whose if answer.coder else CODERS_CURE}"
    )
