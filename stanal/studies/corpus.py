"""What a study needs of a labelled corpus, whether its labels are classes or tags."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from stanal.arrays import Json
from stanal.estimators.base import StanEstimator
from stanal.labelling.learner import Learner
from stanal.models.domains import Domains
from stanal.models.settings import Effort


class Arm(NamedTuple):
    """One way to learn. A baseline has no estimator."""

    model: str
    pooling: str
    estimator: StanEstimator | None = None


@dataclass
class Corpus(ABC):
    """It is pickled for each run, and hashed to name the run's result."""

    inputs: dict[str, np.ndarray | sparse.csr_array]  # each model's X
    labels: np.ndarray  # None for a row that has none
    classes: np.ndarray
    domains: Domains
    keys: np.ndarray  # equal for rows whose texts are equal
    estimators: dict[str, StanEstimator]
    metric: str  # the score that the answer is about, from 0 to 1
    method: str  # sentences on the features, for the report

    unit: ClassVar[str]  # what a row is, in the plural
    cost_unit: ClassVar[str | None] = None  # what `cost` counts, if rows differ in it
    strategies: ClassVar[tuple[str, ...]]  # all that can be asked for
    baselines: ClassVar[tuple[Arm, ...]] = ()

    @abstractmethod
    def predict(self, arm: Arm, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
        """Whatever `scores` takes, with a first axis over the rows."""

    @abstractmethod
    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]: ...

    def predict_by_baseline(self, arm: Arm, labelled: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """As `predict`, for one of `baselines` that is fitted on the `labelled` rows."""
        raise NotImplementedError

    def portrait(self, arm: Arm, learner: Learner, test: np.ndarray) -> Json:
        """Plain values for those of `plots.drawing`'s pictures that apply, by their names."""
        return {}

    def cost(self, rows: np.ndarray) -> int:
        return len(rows)

    @cached_property
    def cells(self) -> np.ndarray:
        return self.domains.cells

    @property
    def known(self) -> np.ndarray:
        return pd.notna(self.labels)

    def rows_of(self, arm: Arm, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """An estimator's X and domains."""
        names = self.domains.names[rows] if self.domains.groupings else None
        return self.inputs[arm.model][rows], names

    def learner(self, arm: Arm, rows: np.ndarray, seed: int) -> Learner:
        """Over these rows, and so never the test rows. It has been taught none of their labels."""
        settings = {"pooling": arm.pooling, "classes": self.classes.tolist(), "random_state": seed}
        estimator = clone(arm.estimator).set_params(**settings)
        if "vectorizer" in estimator.get_params(deep=False):  # the features are made already
            estimator.set_params(vectorizer=None)
        X, domains = self.rows_of(arm, rows)
        return Learner(estimator, X, None, domains, seed)


def score_rows(found: dict[str, float], model: StanEstimator | None, effort: Effort) -> list[Json]:
    """A baseline has no model, and no checks to fail."""
    checks = None if model is None else model.posterior_.diagnostics
    fit = {
        "trusted": model is None or not model.posterior_.trouble(effort),
        "approximate": checks is not None and checks.approximate,
    }
    return [{"metric": metric, "value": value, **fit} for metric, value in found.items()]
