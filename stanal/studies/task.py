"""What a study needs of classification or of tagging, and the rows that both split alike."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from stanal.errors import InputError

BASELINE = "scikit-learn"
Models = str | Any | Sequence[str] | Mapping[str, Any] | None


class Arm(NamedTuple):
    """One way to learn. A baseline has no estimator."""

    model: str
    pooling: str
    estimator: Any = None


class Learner(Protocol):
    @property
    def trusted(self) -> bool:
        """Whether the sampler's checks passed, where there were any."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Whatever `Task.scores` takes, with a first axis over the rows."""

    def choose(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        """Row numbers, in the order that they were picked."""


class Task(Protocol):
    """A corpus, in rows. It is pickled for each run, and hashed to name the run's result."""

    metric: str  # the score that the answer is about, from 0 to 1
    unit: str  # what a row is, in the plural
    cost_unit: str | None  # what `costs` counts, if rows differ in it
    costs: np.ndarray
    keys: np.ndarray  # equal for rows whose texts are equal
    cells: np.ndarray  # the name of each row's domain
    known: np.ndarray  # a mask of the rows that have a label
    estimators: dict[str, Any]
    baselines: tuple[Arm, ...]
    strategies: tuple[str, ...]  # all that can be asked for; "random" and "maxgec" are among them
    method: str  # sentences on the features and the baselines, for the report

    def fit(self, arm: Arm, labelled: np.ndarray, unlabelled: np.ndarray, seed: int) -> Learner:
        """Learn from the labels of the `labelled` rows, and of no others."""

    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]: ...

    def portrait(self, learner: Any, test: np.ndarray) -> dict[str, Any]:
        """Plain values for those of `plots.drawing`'s pictures that apply, by their names."""


def score_rows(learner: Learner, found: dict[str, float]) -> list[dict[str, Any]]:
    fit = {"trusted": learner.trusted, "approximate": getattr(learner, "approximate", False)}
    return [{"metric": metric, "value": value, **fit} for metric, value in found.items()]


def make_task(
    X: Any, y: Any, domains: Any, models: Models, features: Any, single: bool = False
) -> Task:
    """Both modules have `make_task(X, y, domains, models by name or None, features)`."""
    first = next(iter(X), None) if isinstance(X, list | tuple | pd.Series) else None
    tagging = isinstance(first, list | tuple) and all(isinstance(t, str | dict) for t in first)
    module = import_module(f"stanal.studies.{'tagging' if tagging else 'classification'}")
    named = _by_name("logistic" if single and models is None and not tagging else models)
    if single and named and len(named) > 1:
        raise InputError("This study takes one model. Run it once for each.")
    task = module.make_task(X, y, domains, named, features)
    if not task.known.any():
        raise InputError("A study needs labelled rows, and there are none. Check the label column.")
    return task


def _by_name(models: Models) -> dict[str, Any] | None:
    """Estimators by name; None stands for the model of that name with its defaults."""
    if models is None or isinstance(models, Mapping):
        return None if models is None else dict(models)
    if hasattr(models, "fit"):
        return {type(models).__name__: models}
    names = [models] if isinstance(models, str) else list(models)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            "Give the models as a list of names, or as a dict from names to estimators."
        )
    return dict.fromkeys(names)
