"""The round: fit, shortlist and pick. Commands, studies and notebooks all go through it."""

from collections.abc import Iterable, Sized
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from stanal.arrays import Column, Inputs, Seed
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, draw_seed
from stanal.estimators.classifier import Classifier
from stanal.features.text import holds_texts
from stanal.features.vectorizers import default_recipe
from stanal.labelling.candidates import audit_sample, query_candidates
from stanal.labelling.judges import Judge, judge_for
from stanal.labelling.labels import Labels
from stanal.labelling.status import Fits, Status, assess
from stanal.messages import warn_of
from stanal.models.posterior import Posterior
from stanal.models.settings import FULL, Effort, flag, whole
from stanal.selection.shortlist import filled_up


class Suggestions(NamedTuple):
    classes: np.ndarray
    predictions: np.ndarray  # as `Posterior.predict` gives them
    gibbs_errors: np.ndarray
    posterior: Posterior | None = None


class Learner:
    """The labelling loop: ask which rows to label next, teach it their labels, and ask again.

    Parameters
    ----------
    estimator : one of stanal's. It is copied, and never changed. For texts, a classifier with no
        vectorizer gets the commands' default.
    X, y, domains : as for the estimator's `fit`. `y` may have no labels, or be None.
    random_state : the seed of the picks, and of the fits unless the estimator has its own.
    """

    def __init__(
        self,
        estimator: StanEstimator,
        X: Inputs,
        y: "Column | Labels" = None,
        domains: Column = None,
        random_state: Seed = 0,
    ) -> None:
        is_number = isinstance(random_state, int | np.integer)
        self.seed = whole("random_state", random_state, 0) if is_number else draw_seed(random_state)
        self.estimator = _prepared(estimator, X, self.seed)
        values = y.values if isinstance(y, Labels) else y  # the commands resume from label files
        self.dataset = self.estimator.read(X, values, domains, by_content=True)
        self.labels = y if isinstance(y, Labels) else Labels.of(self.dataset.labels)
        self.effort = Effort(quick=True)
        self._withheld = np.zeros(len(self.labels.values), dtype=bool)
        self._models: dict[Effort, StanEstimator] = {}  # fitted on the labels as they now stand
        self._posteriors: dict[str, Posterior] = {}  # by the strategy that each is ready for

    def next_batch(
        self, size: int = 10, strategy: str = "maxgec", target: object = None
    ) -> np.ndarray:
        """The numbers of the rows to label next, best first.

        No text is asked about twice in a domain, or at all under complete pooling. Skipped rows
        come back only when no others are left.

        Parameters
        ----------
        size : how many rows to pick.
        strategy : one of `stanal.selection.STRATEGIES`, or for a tagger one of its own.
        target : the name of the one domain to pick from. By default it picks from all.
        """
        size, strategy = whole("size", size, 0), self.dataset.strategy(strategy)
        rng = np.random.default_rng([self.seed, int(self.labels.known.sum())])
        fresh, skipped = self.candidates(target)
        picks = self._pick(fresh, size, strategy, rng)
        return np.concatenate([picks, self._pick(skipped, size - len(picks), strategy, rng)])

    def audit(self, size: int, per_domain: bool = False) -> np.ndarray:
        """The numbers of more random rows. Their labels judge the fits, and shape none.

        Parameters
        ----------
        size : how many rows to add to the audit sample.
        per_domain : whether to draw that many from each domain.
        """
        if not whole("size", size, 0):
            return np.zeros(0, dtype=int)
        rows = audit_sample(self.dataset, self.labels, size, self.seed, per_domain)
        self.withhold(rows)
        self._update(self.labels.with_audit(rows, flag("per_domain", per_domain)))
        return rows

    def teach(self, rows: Iterable[int], labels: Column) -> None:
        """Give some rows their labels, or correct them.

        Parameters
        ----------
        rows : row numbers, as `next_batch` and `audit` give them.
        labels : a label for each of those rows. None skips a row.
        """
        rows = self._checked_rows(rows)
        if isinstance(labels, str) or not isinstance(labels, Sized) or len(labels) != len(rows):
            raise InputError(
                f"labels must be a list with an entry for each of the {len(rows)} rows."
            )
        answers = self.dataset.read_labels(labels, rows)
        values, given = self.labels.values.copy(), pd.notna(answers)
        values[rows[given]] = answers[given]
        for row, answer in zip(rows[given], answers[given], strict=True):
            if values[row] != answer:
                raise InputError(f"Row {row} is given two labels. Keep one of them.")
        self.dataset = self.dataset.relabelled(values)
        self._update(self.labels.after_round(values, rows, rows[given]))

    def status(self, goal: float | None = None) -> Status:
        """Progress, accuracy or entity F1 on the audit sample, advice, and doubtful labels.

        Parameters
        ----------
        goal : the score, from 0 to 1, at which you would stop labelling.
        """
        if goal is not None and not 0 < goal <= 1:
            raise InputError(f"goal is an accuracy from 0 to 1, such as 0.9, not {goal!r}.")

        def without(hidden: np.ndarray) -> StanEstimator:
            return self.refit(self.effort._replace(steady=True), hidden=hidden)

        fits = Fits(lambda: self.quick_model, without)
        left = sum(map(len, query_candidates(self.dataset, self.labels, self.estimator.pooling)))
        return assess(self.dataset, self.labels, self.judge(), left, fits, self.seed, goal)

    @property
    def model(self) -> StanEstimator:
        """The estimator, fitted in full on the labels so far, except those of the audit sample."""
        return self._model_at(FULL)

    # What follows is for the rest of stanal, and is no part of the public interface.

    @property
    def quick_model(self) -> StanEstimator:
        """The fit that picks. It is made when first needed, and again after new labels."""
        return self._model_at(self.effort)

    def refit(
        self, effort: Effort, values: np.ndarray | None = None, hidden: np.ndarray | None = None
    ) -> StanEstimator:
        """A new fit on the labels, or on other `values`, without audit rows or `hidden` ones."""
        left_out = self.dataset.copies(self.labels.audit)
        if hidden is not None:
            left_out |= self.dataset.copies(hidden)
        values = self.labels.values if values is None else values
        return clone(self.estimator).learn(self.dataset, values, effort, left_out)

    def judge(self) -> Judge:
        return judge_for(self.estimator, self.dataset, self.labels.values)

    def can_learn(self, values: np.ndarray | None = None) -> bool:
        """Whether such a fit would be worth picking by."""
        values = self.labels.values if values is None else values
        return self.dataset.can_learn(values[~self.dataset.copies(self.labels.audit)])

    def candidates(self, target: object = None) -> tuple[np.ndarray, np.ndarray]:
        """The rows that may be picked: those never asked about, and those that were skipped."""
        fresh, skipped = query_candidates(self.dataset, self.labels, self.estimator.pooling, target)
        return fresh[~self._withheld[fresh]], skipped[~self._withheld[skipped]]

    def withhold(self, rows: np.ndarray) -> None:
        """Never pick these rows, or copies of them."""
        self._withheld |= self.dataset.copies(rows)

    def suggest(self, rows: np.ndarray, strategy: str) -> Suggestions | None:
        """What the posterior that a strategy picks by says of these rows, if there is one."""
        if not (len(rows) and (self.can_learn() or getattr(self.estimator, "descriptions", None))):
            return None
        posterior = self._fit_for(self.dataset.strategy(strategy))
        classes, items = self.quick_model.classes_, self.dataset.items(rows)
        return Suggestions(
            classes, posterior.predict(items), posterior.gibbs_error(items), posterior
        )

    def _pick(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        size = min(size, len(candidates))
        if not size or strategy == "random":
            return rng.permutation(candidates)[:size]
        if not self.can_learn():
            return self.dataset.first_batch(candidates, size, strategy, rng)
        posterior = self._fit_for(strategy)
        rows, items = posterior.shortlist(candidates, size, strategy, self.dataset.items, rng)
        return filled_up(rows[posterior.pick(items, size, strategy, rng)], candidates, size)

    def _model_at(self, effort: Effort) -> StanEstimator:
        if effort not in self._models:
            self._models[effort] = self.refit(effort)
            warn_of(self._models[effort].posterior_.trouble(effort))
        return self._models[effort]

    def _fit_for(self, strategy: str) -> Posterior:
        if strategy not in self._posteriors:
            fitted = self.quick_model.posterior_
            self._posteriors[strategy] = ready = fitted.ready_for(strategy)
            if ready is not fitted:
                warn_of(ready.trouble(self.effort))
        return self._posteriors[strategy]

    def _update(self, labels: Labels) -> None:
        self.labels, self._models, self._posteriors = labels, {}, {}

    def _checked_rows(self, rows: Iterable[int]) -> np.ndarray:
        numbers, count = np.array(list(rows) if np.iterable(rows) else rows), len(self._withheld)
        if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
            raise InputError(
                "rows must be a list of row numbers, as next_batch gives, even for one."
            )
        if outside := [int(row) for row in numbers if not 0 <= row < count]:
            raise InputError(f"There is no row {outside[0]}: X has the rows 0 to {count - 1}.")
        return numbers.astype(int)


def _prepared(estimator: StanEstimator, X: Inputs, seed: int) -> StanEstimator:
    if not isinstance(estimator, StanEstimator):
        raise InputError(
            "A Learner needs one of stanal's estimators, such as HierarchicalLogistic(), not "
            f"{estimator!r}. Give it a transformer as its vectorizer, in place of a Pipeline."
        )
    copy = clone(estimator)
    if copy.random_state is None:
        copy.set_params(random_state=seed)
    if isinstance(copy, Classifier) and copy.vectorizer is None and holds_texts(X):
        copy.set_params(vectorizer=default_recipe(copy.needs_counts))
    return copy
