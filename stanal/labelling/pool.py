"""The rows of the user's data files, and the answers in label files that join them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import take
from stanal.errors import InputError
from stanal.features.text import name_key
from stanal.files.splitting import TOKENIZER
from stanal.files.stamp import Stamp
from stanal.files.text import Encodings
from stanal.labelling.audits import still_current
from stanal.labelling.labels import Labels
from stanal.messages import listed, log
from stanal.models.domains import cell_names

NO_DOMAIN = "(none)"


@dataclass(frozen=True)
class Source:
    data: tuple[Path, ...]
    labels: tuple[Path, ...] = ()  # later files win
    classes: tuple[str, ...] = ()  # declared, in the spelling that wins
    formerly: Mapping[str, str] = field(default_factory=dict)  # classes by their old names' keys
    vectors: Path | None = None  # the user's own embeddings of the data's rows

    # The names of columns. None stands for the default name, and "" for no such column.
    text: tuple[str, ...] | None = None  # several are joined
    id: str | None = None
    label: str | None = None
    domain: tuple[str, ...] = ()
    inherited: frozenset[str] = frozenset()  # those named by a model file, which data may lack

    columns: tuple[str, ...] = ()  # of files with no header
    domain_per_file: bool = False
    encoding: str | None = None
    tag_column: int | None = None  # counted from 1
    predictors: bool = False  # whether the other columns are the features, and not the text
    missing: str | None = None  # a label that means unlabelled
    labelled: bool = True  # if not, the data's own labels are not read
    exact: bool = False  # whether a table's cells keep all their spaces and line ends
    blanks: bool = False  # whether a table's empty texts count as sentences

    # How a model's data were read, so that new rows are read alike.
    decimal_marks: Mapping[str, str] = field(default_factory=dict)  # by predictor
    tokenizer: int = TOKENIZER

    @property
    def label_encodings(self) -> Encodings:
        """What stanal writes is UTF-8, but it may have been saved again as the data are."""
        return ("utf-8", self.encoding) if self.encoding else None

    def current_name(self, name: str) -> str:
        """Of a class that may have been renamed."""
        return self.formerly.get(name_key(name), name)


def file_names(paths: tuple[Path, ...]) -> list[str]:
    """A domain's name for each file: its stem, with its folder where stems repeat."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    return [f"{path.resolve().parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)]


@dataclass(frozen=True)
class Pool:
    ids: np.ndarray
    texts: np.ndarray  # for a table of predictors, a summary of each row
    inputs: np.ndarray | pd.DataFrame  # an estimator's X: the texts, predictors or lists of tokens
    domains: pd.DataFrame  # a column for each grouping; perhaps none
    places: np.ndarray  # file and line, for messages
    labels: Labels
    classes: tuple[str, ...] = ()  # sorted; those declared and those seen
    sentences: np.ndarray | None = None  # as token files have them, line by line
    decimal_marks: Mapping[str, str] = field(default_factory=dict)  # as the predictors show them

    @property
    def domains_if_any(self) -> pd.DataFrame | None:
        """An estimator's `domains`."""
        return self.domains if len(self.domains.columns) else None

    @property
    def cells(self) -> np.ndarray | None:
        """One name for each row's domains, if there are any."""
        return None if self.domains_if_any is None else cell_names(self.domains.to_numpy())

    def take(self, rows: np.ndarray) -> "Pool":
        return Pool(
            self.ids[rows],
            self.texts[rows],
            take(self.inputs, rows),
            self.domains.iloc[rows],
            self.places[rows],
            self.labels.take(rows),
            self.classes,
            None if self.sentences is None else self.sentences[rows],
            self.decimal_marks,
        )

    def described(self) -> pd.DataFrame:
        """The columns that a table of these rows starts with."""
        domains = "" if self.domains_if_any is None else self.cells
        return pd.DataFrame({"id": self.ids, "domain": domains, "text": self.texts})


class Answer(NamedTuple):
    """One entry of a label file."""

    place: str
    rows: list[int]  # of the pool; several if they are the same item
    label: str | list[str] | None  # a class as it was written, or tags; None if it was left blank
    role: str  # "query" or "audit" if a batch asked for it, and otherwise empty
    stamp: Stamp


def with_answers(pool: Pool, answers: Iterable[Answer], path: Path) -> Pool:
    """A file overrides earlier labels, but may not contradict itself. Blanks change no label."""
    before, values, places = pool.labels.values, pool.labels.values.copy(), pool.places.copy()
    given: dict[int, Answer] = {}
    audit: dict[int, str] = {}  # the mark of the pool that each row was drawn from
    asked, answered = [], []
    for answer in answers:
        asked += answer.rows if answer.role else []
        audit |= dict.fromkeys(answer.rows if answer.role == "audit" else [], answer.stamp.pool)
        if answer.label is None:
            continue
        earlier = given.setdefault(answer.rows[0], answer)
        if not _agree(earlier.label, answer.label):
            raise InputError(_contradiction(answer, earlier, pool.ids[answer.rows[0]]))
        for row in answer.rows:
            values[row], places[row] = answer.label, answer.place
        answered += answer.rows
    if changed := [r for r in given if before[r] is not None and not _agree(before[r], values[r])]:
        log.info(f"{path} changes the earlier labels of {listed(pool.ids[changed], 3)}.")
    labels = pool.labels.after_round(values, np.array(asked, int), np.array(answered, int))
    if audit:
        drawn = np.array(list(audit))
        current = still_current(drawn, list(audit.values()), pool.ids, pool.cells)
        labels = labels.with_audit(drawn, current)
    return replace(pool, labels=labels, places=places)


def _agree(first: object, second: object) -> bool:
    if isinstance(first, str) and isinstance(second, str):
        return name_key(first) == name_key(second)
    return first == second


def _contradiction(answer: Answer, earlier: Answer, name: str) -> str:
    if isinstance(answer.label, str):
        fault = f"the id {name!r} is labelled {answer.label!r}, but {earlier.label!r}"
    else:
        fault = "this sentence has other tags"
    return f"{answer.place}: {fault} at {earlier.place}. Keep one of them."
