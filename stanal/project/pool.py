"""The rows of the user's data files, and what those files and the label files say of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import take
from stanal.data.domains import cell_names
from stanal.errors import InputError
from stanal.formats.conll import Sentence
from stanal.formats.stamp import Stamp
from stanal.formats.tables import Paper
from stanal.labelling.log import Label, Role
from stanal.messages import listed

_FEW_VALUES = 50  # so many classes or domains are never taken for a sign of the wrong column


@dataclass(frozen=True)
class Pool:
    """The rows of the user's data files."""

    ids: np.ndarray
    texts: np.ndarray  # for a table of predictors, a summary of each row
    inputs: np.ndarray | pd.DataFrame  # the texts, the predictors or lists of tokens
    domains: pd.DataFrame  # a column for each grouping; perhaps none
    places: np.ndarray  # file and line, for messages
    classes: tuple[str, ...] = ()  # sorted; those declared and those seen
    sentences: np.ndarray | None = None  # as token files have them, line by line
    decimal_marks: Mapping[str, str] = field(default_factory=dict)  # as the predictors show them
    table: pd.DataFrame | None = None  # all the data's columns, if they are kept
    row_data: pd.DataFrame | None = None  # the columns that a user's own program is given
    side: pd.DataFrame | None = None  # the guesses, confidences and predictors
    covariates: pd.DataFrame | None = None  # the columns of --by and of a formula
    added: np.ndarray | None = None  # a mask of the sentences that only label files have
    papers: Mapping[str, Paper] = field(default_factory=dict)  # by the id of any of their records

    @property
    def X(self) -> np.ndarray | pd.DataFrame:
        """An estimator's X: the inputs, beside any row data or side columns."""
        more = self.row_data if self.side is None else self.side
        if more is None:
            return self.inputs
        frame = self.inputs
        if not isinstance(frame, pd.DataFrame):
            frame = pd.DataFrame({"text": frame}, self.places, dtype=object)
        return frame.assign(**{name: cells.to_numpy() for name, cells in more.items()})

    @property
    def domains_if_any(self) -> pd.DataFrame | None:
        """An estimator's `domains`."""
        return self.domains if len(self.domains.columns) else None

    @property
    def cells(self) -> np.ndarray | None:
        """One name for each row's domains, if there are any."""
        return None if self.domains_if_any is None else cell_names(self.domains.to_numpy())

    def take(self, rows: np.ndarray | slice) -> "Pool":
        """Give these rows, in this order."""
        return replace(
            self,
            ids=self.ids[rows],
            texts=self.texts[rows],
            inputs=take(self.inputs, rows),
            domains=self.domains.iloc[rows],
            places=self.places[rows],
            sentences=None if self.sentences is None else self.sentences[rows],
            table=None if self.table is None else self.table.iloc[rows],
            row_data=None if self.row_data is None else self.row_data.iloc[rows],
            side=None if self.side is None else self.side.iloc[rows],
            covariates=None if self.covariates is None else self.covariates.iloc[rows],
            added=None if self.added is None else self.added[rows],
        )

    def described(self) -> pd.DataFrame:
        """Give the columns that a table of these rows starts with."""
        domains = "" if self.domains_if_any is None else self.cells
        return pd.DataFrame({"id": self.ids, "domain": domains, "text": self.texts})


class LabelFile(NamedTuple):
    path: Path
    rank: int  # its place in --labels. The files of a folder have one rank between them.

    @property
    def source(self) -> str:
        """Its name in the log, where the data have none."""
        return "" if self == DATA else str(self.path)


DATA = LabelFile(Path(), -1)  # where the data's own labels are from


class Entry(NamedTuple):
    """What one line of a file says of one row. In the log it becomes an Answer."""

    place: str
    label: Label | None  # as it was written; None if it was left blank
    row: int = -1  # of the pool
    file: LabelFile = DATA
    role: Role = Role.UNASKED
    stamp: Stamp = Stamp()
    classes: frozenset | None = None  # as in Answer
    coder: str = ""
    note: str = ""  # that the coder wrote beside it
    annotator: str = ""  # the number or name that an annotation tool has for the coder
    created: str = ""  # when, if such a tool says so
    updated: str = ""
    is_second: bool = False  # whether it was asked for although the row had a label
    is_echo: bool = False  # whether it may be nobody's answer, and so yields to any other
    is_listed: bool = False  # whether its classes came apart, so that no mark within one joins two
    offered: tuple[str, ...] = ()  # the classes that had a column of ticks each
    sentence: Sentence | None = None  # with the tokens that its tags are for


def role_of(written: str, stamp: Stamp) -> Role:
    """Give a row's role, by its stamp first, in case the column was deleted or typed over."""
    named = (Role(name) for name in (stamp.role, written.lower()) if name in list(Role) and name)
    return next(named, Role.QUERY if written else Role.UNASKED)


def file_names(paths: Sequence[Path]) -> list[str]:
    """Name a domain or a coder after each file: its stem, with its folder where stems repeat."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    return [f"{path.resolve().parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)]


def refuse_one_a_row(values: Sequence[str], rows: int, what: str, cure: str) -> None:
    """Refuse classes or domains that hardly any two rows share, as a column of ids has."""
    if len(values) > max(rows / 2, _FEW_VALUES):
        raise InputError(
            f"The {rows:,} rows have {len(values):,} different {what}, such as "
            f"{listed(values[:3])}; the limit is one for every two rows. {cure}"
        )
