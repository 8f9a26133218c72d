"""A batch, and the formats in which it goes out and its answers come back."""

from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stanal.errors import InputError
from stanal.features.text import folded
from stanal.formats import label_studio
from stanal.formats.output import Kind, emit, protect
from stanal.formats.stamp import Stamp
from stanal.labelling.learner import Suggestions
from stanal.labelling.log import Role
from stanal.messages import listed, log
from stanal.project.options import Source
from stanal.project.pool import Entry, Pool

LABEL_STUDIO, DOCCANO, PAGE = "label-studio", "doccano", "page"
_ENDINGS = {LABEL_STUDIO: ".json", DOCCANO: ".jsonl", PAGE: ".html"}


class BatchOptions(NamedTuple):
    """What `select` is asked for."""

    batch: int = 10
    strategy: str = "maxgec"
    target: str | None = None
    find: str | None = None
    per_token: bool = False
    audit: int = 0
    per_domain: bool = False
    relabel: str | None = None
    conflicts: bool = False
    format: str | None = None  # the annotation tool, if there is one
    overlap: float = 0.0  # the fraction of a team's rows that go to two coders
    blind: bool = False


class Batch(NamedTuple):
    """The rows that were picked or are to be reviewed, followed by those of the audit sample."""

    rows: Pool
    stamps: list[Stamp]
    suggestions: Suggestions | None  # for the picks, once there is a model
    earlier: np.ndarray  # each row's label so far, or for a review its coders' labels in words
    settled: np.ndarray  # a mask of the audit rows whose labels will serve as they are
    voters: np.ndarray  # the names of those who have labelled each row
    unreliable: frozenset[str]  # coders
    is_blind: bool  # whether it is to show nobody's opinion, a model's or a person's

    def take(self, rows: np.ndarray) -> "Batch":
        """Give these rows, in this order."""
        suggestions = self.suggestions
        if suggestions is not None:  # the rows after the picks repeat one, which is never shown
            suggestions = suggestions.take(rows.clip(max=len(suggestions.predictions) - 1))
        stamps = [self.stamps[row] for row in rows]
        by_row = self.earlier[rows], self.settled[rows], self.voters[rows]
        return Batch(self.rows.take(rows), stamps, suggestions, *by_row, *self[-2:])

    def having(self, role: Role) -> np.ndarray:
        """Mask the rows that were asked for in this role."""
        return np.array([stamp.role == role for stamp in self.stamps], dtype=bool)


class Format(NamedTuple):
    """A way in which the batches of one kind of label go out, and their answers come back."""

    write: Callable[[Batch, Path | None, Source], None]
    read: Callable[[Path, Pool, Source], list[Entry] | None]  # None if the file is another's
    next_step: str  # what the user does with the batch


def check_name(tool: str, path: Path | None) -> None:
    """Refuse an output that this annotation tool could not import, before any work is done."""
    if path is None or path.suffix.lower() != _ENDINGS[tool]:
        raise InputError(f"--format {tool} needs --out with a name that ends in {_ENDINGS[tool]}.")
    if tool == LABEL_STUDIO:
        protect(label_studio.configuration_path(path), Kind.CONFIGURATION)


def write_tasks(tasks: bytes, configuration: bytes, path: Path | None) -> None:
    """Write Label Studio's tasks, with the project's configuration beside them."""
    assert path is not None
    beside = label_studio.configuration_path(path)
    emit(tasks, path)
    emit(configuration, beside, Kind.CONFIGURATION)
    log.info(f"Wrote the project's labelling configuration to {beside}.")


# ------------------------------------------------------------------------------------------------
# A round's rows dealt out to several coders, with some given to two.


def dealt(batch: Batch, team: Sequence[str], overlap: float, seed: int) -> list[Batch]:
    """Give each coder a batch of about the same size, in a random order.

    The rows that go to two are a random fraction `overlap`, and every pair of coders gets about as
    many of them. A review has the last word. So it goes to one coder, who is not unreliable and, if
    that can be, has not labelled the row.
    """
    rng = np.random.default_rng([seed, max((each.round for each in batch.stamps), default=0)])
    order, is_review = rng.permutation(len(batch.stamps)), batch.having(Role.REVIEW)
    can_share = order[(~batch.settled & ~is_review)[order]]
    shared = set(can_share[: round(overlap * len(can_share))].tolist())
    coders, names = range(len(team)), list(map(folded, team))
    reviewers = [
        coder for coder in coders if not names[coder] or names[coder] not in batch.unreliable
    ]
    if is_review.any() and not reviewers:
        raise InputError(
            f"A review has the last word, but the labels of {listed(team)} are unreliable. Name "
            "someone else with --for."
        )
    hands: list[list[int]] = [[] for _ in coders]
    together: dict[tuple[int, ...], int] = dict.fromkeys(combinations(coders, 2), 0)
    for row in sorted(order.tolist(), key=lambda row: (row not in shared, batch.settled[row])):
        if row in shared:
            takers = min(together, key=lambda p: (len(hands[p[0]]) + len(hands[p[1]]), together[p]))
            together[takers] += 1
        else:
            parties, able = (batch.voters[row], reviewers) if is_review[row] else ((), coders)
            takers = (min(able, key=lambda coder: (names[coder] in parties, len(hands[coder]))),)
        for coder in takers:
            hands[coder].append(row)
    batches = (batch.take(rng.permutation(np.array(hand, dtype=int))) for hand in hands)
    return [
        each._replace(stamps=[stamp._replace(coder=name) for stamp in each.stamps])
        for each, name in zip(batches, names, strict=True)
    ]
