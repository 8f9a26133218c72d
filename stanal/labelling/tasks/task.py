"""What the commands need of a kind of label. `Classes` and `Tags` are the two Tasks."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.files import label_studio
from stanal.labelling.learner import Suggestions
from stanal.labelling.pool import Answer, Pool, Source, with_answers
from stanal.messages import listed, log

_EXTENSIONS = {"label-studio": ".json", "doccano": ".jsonl"}


class Output(NamedTuple):
    path: Path | None  # None is standard output
    tool: str | None = None  # "label-studio" or "doccano"

    def check_tool(self) -> None:
        if self.tool is None:
            return
        ending = _EXTENSIONS[self.tool]
        if self.path is None or self.path.suffix.lower() != ending:
            raise InputError(f"--format {self.tool} needs --out with a name that ends in {ending}.")
        if self.tool == "label-studio":
            label_studio.check_configuration(self.path)


class Batch(NamedTuple):
    queries: Pool
    suggestions: Suggestions | None  # for the queries, once there is a model
    audit: Pool
    audit_known: np.ndarray  # a mask of the audit rows that have a label already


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

    def check_round(self, strategy: str, audit: int, output: Output) -> None:
        """Refuse what cannot be done, before any work is."""

    def start_round(self, pool: Pool, strategy: str, output: Output, can_learn: bool) -> None:
        """Refuse what these classes rule out, and say what is about to happen."""

    def write_batch(self, batch: Batch, wanted: int, output: Output) -> None: ...

    def fit(self, model: StanEstimator, pool: Pool, out: Path, insisted: frozenset[str]) -> None:
        """Fit the model that is to be saved in `out`. `insisted` names the settings given."""

    def write_predictions(self, model: StanEstimator, source: Source, out: Path | None) -> None: ...

    def scores(
        self, model: StanEstimator, source: Source, scoring: Scoring, out: Path | None
    ) -> pd.DataFrame: ...


def read_labelled(task: Task, source: Source) -> Pool:
    """Label files override the data's own labels, and later files override earlier ones."""
    pool = task.read_pool(source)
    for path in source.labels:
        pool = with_answers(*task.read_answers(path, pool, source), path)
    if source.formerly:
        now = (old and source.current_name(old) for old in pool.labels.values)
        pool = replace(pool, labels=pool.labels._replace(values=objects(now)))
    return task.with_one_spelling(pool, source.classes)


def check_domains(model: StanEstimator, pool: Pool, cure: str) -> None:
    """Of rows that the model is to predict."""
    if pool.cells is None and len(model.domains_) > 1:
        raise InputError(
            f"The model has the domains {listed(model.domains_)}, but the data name none. {cure}, "
            "or use --domain or --domain-per-file."
        )
    if pool.cells is None or not model.known_domains_.groupings:
        return
    if new := sorted(set(pool.cells) - set(model.domains_)):
        log.info(f"The model has not seen the domain {listed(new)}, and predicts it as a new one.")


def warn_if_seen(seen: np.ndarray, unit: str, name: str = "the model") -> None:
    """`seen` is a mask of the rows to be scored that the model was fitted on."""
    if seen.any():
        log.warning(
            f"Warning: {name} was fitted on {seen.sum()} of these {len(seen)} {unit}, so the "
            "scores flatter it. Evaluate on a random sample that was kept out of the fit."
        )
