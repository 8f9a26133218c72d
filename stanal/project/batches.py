"""A batch, and the formats in which it goes out and its answers come back."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stanal.errors import InputError
from stanal.formats import label_studio
from stanal.formats.output import emit
from stanal.formats.overwrite import Kind, protect
from stanal.formats.stamp import Stamp
from stanal.labelling.log import Role
from stanal.labelling.suggestions import Suggestions
from stanal.messages import log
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
