"""What the commands need of a kind of label. `Classes` and `Tags` are the two Tasks."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.features.text import name_key
from stanal.files import label_studio
from stanal.files.output import emit
from stanal.files.overwrite import Kind, protect
from stanal.files.stamp import Stamp
from stanal.labelling.answers import Answer, with_answers, with_winners
from stanal.labelling.learner import Suggestions
from stanal.labelling.pool import Pool, Source
from stanal.labelling.spelling import domains_spelled_alike
from stanal.labelling.votes import respelled
from stanal.messages import listed, log
from stanal.tags import parse

_EXTENSIONS = {"label-studio": ".json", "doccano": ".jsonl"}


class Output(NamedTuple):
    path: Path | None  # None is standard output
    tool: str | None = None  # "label-studio" or "doccano"
    definitions: Mapping[str, str] = {}  # of the classes, to show beside a batch
    explain: bool = False  # whether predictions give their reasons

    def check_tool(self) -> None:
        if self.tool is None:
            return
        ending = _EXTENSIONS[self.tool]
        if self.path is None or self.path.suffix.lower() != ending:
            raise InputError(f"--format {self.tool} needs --out with a name that ends in {ending}.")
        if self.tool == "label-studio":
            protect(label_studio.configuration_path(self.path), Kind.CONFIGURATION)

    def write_tasks(self, tasks: bytes, configuration: bytes) -> None:
        """For Label Studio, with the project's configuration beside them."""
        assert self.path is not None
        beside = label_studio.configuration_path(self.path)
        emit(tasks, self.path)
        emit(configuration, beside, Kind.CONFIGURATION)
        log.info(f"Wrote the project's labelling configuration to {beside}.")


class Batch(NamedTuple):
    queries: Pool
    suggestions: Suggestions | None  # for the queries, once there is a model
    audit: Pool
    audit_labels: np.ndarray  # those that the audit rows have already, or None
    stamp: Stamp  # with the declared classes, and the pool that the audit rows are from
    per_domain: bool = False  # whether those were drawn from each domain apart
    review: bool = False  # whether the queries have labels already, to be looked at again

    def audit_stamps(self) -> list[Stamp]:
        if not self.per_domain or self.audit.cells is None:
            return [self.stamp] * len(self.audit.ids)
        return list(map(self.stamp.drawn_from, self.audit.cells))


class Scoring(NamedTuple):
    seed: int
    sigma: float = 0.0
    rival: Path | None = None  # a model file to compare with


class Task(Protocol):
    def read_pool(self, source: Source) -> Pool:
        """The data files' rows, in order, with their own labels as they are written."""

    def read_answers(self, path: Path, pool: Pool, source: Source) -> tuple[Pool, list[Answer]]:
        """A label file's answers, and the pool with any rows that they add or mend."""

    def with_one_spelling(self, pool: Pool, declared: tuple[str, ...]) -> Pool:
        """With its classes, and their names made alike in all the labels."""

    def sorted_by_id(self, pool: Pool) -> Pool:
        """So that the order of the files and of their rows changes no fit, and breaks no tie."""

    def progress(self, pool: Pool) -> str: ...

    def check_round(self, strategy: str, output: Output) -> None:
        """Refuse what cannot be done, before any work is."""

    def start_round(self, pool: Pool, strategy: str, output: Output, can_learn: bool) -> None:
        """Refuse what these classes rule out, and say what is about to happen."""

    def write_batch(self, batch: Batch, wanted: int, output: Output, source: Source) -> None: ...

    def fit(self, model: StanEstimator, pool: Pool, insisted: frozenset[str]) -> None:
        """`insisted` names the settings given."""

    def write_predictions(self, model: StanEstimator, source: Source, output: Output) -> None: ...

    def scores(self, model: StanEstimator, source: Source, scoring: Scoring) -> pd.DataFrame: ...


def read_labelled(task: Task, source: Source) -> Pool:
    """Label files override the data's own labels, and later files override earlier ones."""
    pool = task.read_pool(source)
    declared: dict[str, Path] = {}  # the classes that batches were made with
    for path in source.labels:
        pool, answers = task.read_answers(path, pool, source)
        pool = with_answers(pool, answers, path)
        declared |= {name: path for answer in answers for name in answer.stamp.classes}
    if source.formerly:
        now = objects(old and respelled(old, source.current_name) for old in pool.labels.values)
        votes = pool.votes.respelled(source.current_name)
        pool = replace(pool, labels=pool.labels._replace(values=now), votes=votes)
    pool = task.with_one_spelling(with_winners(pool, source.classes), source.classes)
    present = {name_key(each) for name in pool.classes for each in (name, parse(name)[1])}
    if not source.classes and (gone := [n for n in declared if name_key(n) not in present]):
        log.warning(
            f"Warning: {declared[gone[0]]} was made with classes that have no label yet, and so "
            f"are left out: {listed(gone)}. To keep them, give --classes or --codebook again."
        )
    return pool


def domains_for(model: StanEstimator, pool: Pool, cure: str) -> pd.DataFrame | None:
    """Of rows that the model is to predict, spelled as its own are."""
    known = model.known_domains_.names.ravel()
    pool = replace(pool, domains=domains_spelled_alike(pool.domains, known))
    if pool.cells is None and len(model.domains_) > 1:
        raise InputError(
            f"The model has the domains {listed(model.domains_)}, but the data name none. {cure}, "
            "or use --domain or --domain-per-file."
        )
    given = pool.cells if model.known_domains_.groupings else None
    if given is not None and (new := sorted(set(given) - set(model.domains_))):
        log.info(f"The model has not seen the domain {listed(new)}, and predicts it as a new one.")
    return pool.domains_if_any


def warn_if_seen(seen: np.ndarray, unit: str, name: str = "the model") -> None:
    """`seen` is a mask of the rows to be scored that the model was fitted on."""
    if seen.any():
        log.warning(
            f"Warning: {name} was fitted on {seen.sum()} of these {len(seen)} {unit}, so the "
            "scores flatter it. Evaluate on a random sample that was kept out of the fit."
        )
