"""What a study needs of a labelled corpus, and its splits. A repeat's arms share one split."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from stanal import __version__
from stanal.arrays import Json
from stanal.data.domains import Domains, question_keys
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, model_of, with_settings
from stanal.labelling.learner import Learner
from stanal.models.model import Effort, Fit, Model
from stanal.settings import draw_seed


class Arm(NamedTuple):
    """One way to learn. A baseline has only a name, and no `spec`."""

    model: str
    pooling: str
    spec: Model | None = None


@dataclass
class Corpus(ABC):
    """A study's rows and models. It is pickled for each run, and hashed to name the result."""

    datasets: dict[str, Any]  # the rows as each model reads them, with any features made already
    specs: dict[str, Model]
    labels: np.ndarray  # None for a row that has none
    classes: np.ndarray
    domains: Domains
    keys: np.ndarray  # equal for rows whose texts are equal
    settings: str  # a sentence on the estimators, for the report
    metric: str  # the score that the answer is about, from 0 to 1
    method: str  # sentences on the features, for the report

    unit: ClassVar[str]  # what a row is, in the plural
    cost_unit: ClassVar[str | None] = None  # what `cost` counts, if rows differ in it
    strategies: ClassVar[tuple[str, ...]]  # all that can be asked for
    baselines: ClassVar[tuple[Arm, ...]] = ()

    @abstractmethod
    def predict(self, arm: Arm, fit: Any, rows: np.ndarray) -> np.ndarray:
        """Give whatever `scores` takes, with a first axis over the rows."""

    @abstractmethod
    def scores(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        """Give each metric of the predictions for these rows."""

    @abstractmethod
    def features(self, name: str) -> object:
        """Give all that a model reads of the rows, by which its results are known again."""

    def predict_by_baseline(self, arm: Arm, labelled: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Give the same by one of `baselines`, which is fitted on the `labelled` rows."""
        raise NotImplementedError

    def portrait(self, arm: Arm, learner: Learner, test: np.ndarray) -> Json:
        """Give plain values for those of `plots.drawing`'s pictures that apply, by their names."""
        return {}

    def guesses_alone(self) -> list[str]:
        """Say how each source of guesses scores with no model, in a sentence each."""
        return []

    def half_of_the_classes(self, turn: int) -> np.ndarray | None:
        """Mask the rows of every other class, or give None if a row has no one class."""
        return None

    def settled(self, rows: int) -> Self:
        """Give a corpus whose models treat every pool as they would one of so many rows."""
        return self

    @property
    def chance(self) -> float:
        """The score of a model that has learned nothing of the rows."""
        return 0.0

    def cost(self, rows: np.ndarray) -> int:
        """Count what labelling these rows takes, in `cost_unit`s."""
        return len(rows)

    @cached_property
    def cells(self) -> np.ndarray:
        return self.domains.cells

    @property
    def known(self) -> np.ndarray:
        return pd.notna(self.labels)

    def learner(self, arm: Arm, rows: np.ndarray, seed: int) -> Learner:
        """Make a learner over these rows, which are no test rows, with none of their labels."""
        assert arm.spec is not None
        model = replace(arm.spec, pooling=arm.pooling, seed=draw_seed(seed))
        return Learner.of(model, self.datasets[arm.model].subset(rows, self.classes), seed)

    def taught(self, arm: Arm, split: "Split", labelled: np.ndarray) -> Learner:
        """Make a learner over a split's pool, which has the labels of these rows."""
        # The same rows in every run of a repeat, so that the cache has their neighbours.
        learner = self.learner(arm, np.concatenate([split.pool, split.extra]), split.seed)
        learner.teach(pd.Index(split.pool).get_indexer(labelled), self.labels[labelled])
        return learner


def spec_of(estimator: StanEstimator) -> Model:
    """Give an estimator's model, without a seed of its own, since each run has one."""
    return model_of(with_settings(estimator, random_state=0))


def settings_text(estimators: Mapping[str, StanEstimator]) -> str:
    """Say which stanal and which estimators a study was made with."""
    named = "; ".join(
        f"{name} is {' '.join(repr(model).split())}" for name, model in estimators.items()
    )
    return f"Made with stanal {__version__}, where {named}."


def score_rows(scores: dict[str, float], fit: Fit | None, effort: Effort) -> list[Json]:
    """Give a row for each score, with what the fit's checks found. A baseline has no fit."""
    checks = None if fit is None else fit.diagnostics
    flags = {
        "trusted": fit is None or not fit.fit_warning(effort),
        "approximate": checks is not None and checks.approximate,
    }
    return [{"metric": metric, "value": value, **flags} for metric, value in scores.items()]


class Split(NamedTuple):
    test: np.ndarray
    pool: np.ndarray  # labelled rows that may be trained on, in a random order
    extra: np.ndarray  # rows that never had a label
    seed: int


def distinct_rows(corpus: Corpus) -> np.ndarray:
    """Give one row for each text in each domain, a labelled one if there is any."""
    order = np.argsort(~corpus.known, kind="stable")
    return np.sort(order[~question_keys(corpus.keys, corpus.domains.names)[order].duplicated()])


def make_splits(corpus: Corpus, repeats: int, test_size: float, seed: int) -> list[Split]:
    """Split the corpus at random for each repeat.

    `test_size` is a fraction of each domain or, from 1 up, a number of rows from each.
    """
    if isinstance(test_size, bool) or not isinstance(test_size, int | float) or not test_size > 0:
        raise InputError(f"test_size must be a fraction or a number of rows, not {test_size!r}.")
    rows = distinct_rows(corpus)
    known, extra = rows[corpus.known[rows]], rows[~corpus.known[rows]]
    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        order = pool = rng.permutation(known)
        if pd.Index(corpus.keys[known]).has_duplicates:  # the rows of a text are held out together
            places = np.random.default_rng([seed, repeat, 1]).permutation(corpus.keys.max() + 1)
            order = known[np.argsort(places[corpus.keys[known]], kind="stable")]
        domains = pd.Series(corpus.cells[order])
        sizes = domains.map(domains.value_counts()).to_numpy()
        quota = np.maximum(test_size * sizes, 1).round() if test_size < 1 else test_size
        test = np.sort(order[ranks_in_domain(corpus, order) < quota])
        free = ~np.isin(corpus.keys, corpus.keys[test])
        splits.append(
            Split(test, pool[free[pool]], extra[free[extra]], int(rng.integers(2**31 - 1)))
        )
    return splits


def ranks_in_domain(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """Count, for each row, the rows of its domain that come before it."""
    return pd.Series(rows).groupby(corpus.cells[rows]).cumcount().to_numpy()


def describe_splits(corpus: Corpus, splits: list[Split]) -> str:
    """Say how the corpus was split, for a report's method."""
    repeated = len(corpus.keys) - len(distinct_rows(corpus))
    return (
        f"The corpus has {len(corpus.keys):,} {corpus.unit}. {repeated:,} repeat an earlier one of "
        "their domain, and were left out. No text is on both sides of a split, even in two "
        f"domains. Each of {len(splits)} repeats holds out {len(splits[0].test):,} at random for "
        "testing, and gives every arm the same split, the same first labels and the same seed. "
        "Intervals are 95% t intervals over the repeats, cut to the range that a score can have, "
        "and differences are paired by repeat. They show the chance in splits and labels on this "
        "corpus, and do not reach to other corpora."
    )
