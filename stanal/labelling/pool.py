"""The rows of the user's data files, and the answers in label files that join them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import objects, take
from stanal.errors import InputError
from stanal.features.text import name_key
from stanal.files.cells import label_cell
from stanal.files.splitting import TOKENIZER
from stanal.files.stamp import Stamp
from stanal.files.text import Encodings
from stanal.labelling.audits import still_current
from stanal.labelling.labels import Labels
from stanal.labelling.spelling import class_key, commonest_first, one_spelling
from stanal.labelling.votes import Label, Votes, respelled
from stanal.messages import listed, log
from stanal.models.domains import cell_names

NO_DOMAIN = "(none)"
CODERS_CURE = "If they are by several coders, add --coder COLUMN or --coder-per-file."
REVIEW = "review"  # the role of a row that is asked about again


@dataclass(frozen=True)
class Source:
    data: tuple[Path, ...]
    labels: tuple[Path, ...] = ()  # later files win
    classes: tuple[str, ...] = ()  # declared, in the spelling that wins
    formerly: Mapping[str, str] = field(default_factory=dict)  # classes by their old names' keys
    vectors: Path | None = None  # the user's own embeddings of the data's rows
    multi_label: bool = False
    coder: str | None = None  # the column that says who gave each label
    coder_per_file: bool = False
    keep: bool = False  # whether the pool holds all the data's columns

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

    @property
    def has_coders(self) -> bool:
        return bool(self.coder or self.coder_per_file)

    def current_name(self, name: str) -> str:
        """Of a class that may have been renamed."""
        return self.formerly.get(name_key(name), name)


def file_names(paths: tuple[Path, ...]) -> list[str]:
    """A domain's or a coder's name for each file: its stem, with its folder where stems repeat."""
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
    table: pd.DataFrame | None = None  # all the data's columns, if they are kept
    votes: Votes = field(default_factory=lambda: Votes({}, {}))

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
            None if self.table is None else self.table.iloc[rows],
            self.votes,
        )

    def described(self) -> pd.DataFrame:
        """The columns that a table of these rows starts with."""
        domains = "" if self.domains_if_any is None else self.cells
        return pd.DataFrame({"id": self.ids, "domain": domains, "text": self.texts})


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
    before, values, places = pool.labels.values, pool.labels.values.copy(), pool.places.copy()
    votes, given = votes_in(answers, pool.ids), [a for a in answers if a.label is not None]
    for answer in given:
        for row in answer.rows:
            values[row], places[row] = answer.label, answer.place
    plain = dict.fromkeys(a.rows[0] for a in given if not a.coder and a.role != REVIEW)
    differing = (r for r in plain if before[r] is not None and not _agree(before[r], values[r]))
    if changed := [name for row in differing if (name := pool.ids[row]) not in pool.votes.reviewed]:
        log.info(f"{path} changes the earlier labels of {listed(changed, 3)}.")
    asked = np.array([row for answer in answers if answer.role for row in answer.rows], int)
    answered = np.array([row for answer in given for row in answer.rows], int)
    labels = pool.labels.after_round(values, asked, answered)
    if audit := {row: a.stamp for a in answers if a.role == "audit" for row in a.rows}:
        drawn, stamps = np.array(list(audit)), audit.values()
        current = still_current(drawn, [each.pool for each in stamps], pool.ids, pool.cells)
        labels = labels.with_audit(drawn, np.array([each.per_domain for each in stamps]), current)
    return replace(pool, labels=labels, places=places, votes=pool.votes.followed_by(votes))


def votes_in(answers: Iterable[Answer], ids: np.ndarray) -> Votes:
    """Of one file, in which no coder may give a row two labels."""
    first: dict[tuple[int, str], Answer] = {}
    given: dict[str, dict] = {}
    reviewed: dict[str, dict] = {}
    for answer in (each for each in answers if each.label is not None):
        earlier, name = (
            first.setdefault((answer.rows[0], answer.coder), answer),
            ids[answer.rows[0]],
        )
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


def _agree(first: object, second: object) -> bool:
    if isinstance(first, str | frozenset) and isinstance(second, str | frozenset):
        return respelled(first, name_key) == respelled(second, name_key)
    return first == second


def _contradiction(answer: Answer, earlier: Answer, name: str) -> str:
    if isinstance(answer.label, list):
        return f"{answer.place}: this sentence has other tags at {earlier.place}. Keep one of them."
    now, before = label_cell(answer.label), label_cell(earlier.label)
    whose = f"Both are by {answer.coder!r}." if answer.coder else CODERS_CURE
    return (
        f"{answer.place}: the id {name!r} is labelled {now!r}, but {before!r} at {earlier.place}. "
        f"Keep one of them. {whose}"
    )
