"""The next item at once, by reweighting the last fit's draws, while the next fit runs."""

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from stanal.arrays import objects
from stanal.engine.scratch import cancelled_by
from stanal.estimators.base import StanEstimator
from stanal.estimators.class_labels import set_codes
from stanal.labelling.learner import Learner
from stanal.labelling.votes import Label
from stanal.messages import quietly
from stanal.models.class_posterior import ClassPosterior
from stanal.models.outcomes import ClassSet, OneClass

Answers = Mapping[int, Label | None]  # this session's, by row; None is a skip
_FIRST = 10  # influential rows, asked about before any model has a say
_AHEAD = 30  # rows that a fit lists by influence, for as long as the next one takes
_CHOICE = 5  # the first open ones of those, among which maxGEC picks
_FEWEST_DRAWS = 10  # effective ones; the weights are tempered to keep as many


class Snapshot(NamedTuple):
    answers: Answers  # those that the fit has learned from
    rows: pd.Index
    draws: np.ndarray  # (draws, rows, classes)


def reweighted(draws: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Predictive probabilities after some new labels, which have `chances` under each draw."""
    logs = np.log(chances.clip(1e-6)).sum(axis=1)
    while 1 / (special.softmax(logs) ** 2).sum() < min(_FEWEST_DRAWS, len(logs) / 2):
        logs = 0.8 * logs
    return np.tensordot(special.softmax(logs), draws, 1)


class Picker:
    def __init__(self, learner: Learner, classes: Sequence[str], target: str | None) -> None:
        self.learner, self.classes = learner, classes
        self.fresh, self.skipped = learner.candidates(target)
        self.snapshot: Snapshot | None = None
        self.trouble: str | None = None  # why the last refit failed
        self._first: dict[int, np.ndarray] = {}  # with their probabilities
        self._even = np.full(len(classes), 1 / len(classes))
        several = getattr(learner.estimator, "multilabel", False)
        self._outcome = ClassSet(len(classes)) if several else OneClass(len(classes))
        self._latest: Answers = {}
        self._wanted, self._closed = threading.Event(), threading.Event()
        if len(self.fresh) and learner.can_learn():
            self.snapshot = self._snapshot(learner.quick_model, {})
        elif len(self.fresh):
            rows = learner.next_batch(_FIRST, target=target)
            described = learner.suggest(rows, "influence")
            proba = described.predictions if described else [self._even] * len(rows)
            self._first = dict(zip(rows.tolist(), proba, strict=True))
        self._worker = threading.Thread(target=self._keep_fitting, daemon=True)
        self._worker.start()

    def next(self, answers: Answers) -> tuple[int, np.ndarray] | None:
        """A row and its probabilities, or None when every text has been asked about."""
        asked, snapshot = list(answers), self.snapshot
        if waiting := [row for row in self._first if row not in answers]:
            return waiting[0], self._first[waiting[0]]
        if snapshot and (open_ := ~snapshot.rows.isin(asked)).any():
            new = {
                snapshot.rows.get_loc(row): label
                for row, label in answers.items()
                if label is not None and row in snapshot.rows and row not in snapshot.answers
            }
            targets = set_codes(objects(new.values()), self.classes) == 1
            chances = self._outcome.chance(snapshot.draws[:, list(new)], targets)
            proba = reweighted(snapshot.draws, chances)
            choice = np.flatnonzero(open_)[:_CHOICE]
            best = choice[self._outcome.gibbs_error(proba[choice]).argmax()]
            return int(snapshot.rows[best]), proba[best]
        rest = np.concatenate([self.fresh, self.skipped])
        rest = rest[~np.isin(rest, asked)]
        return (int(rest[0]), self._even) if len(rest) else None

    def learn(self, answers: Answers) -> None:
        """Have the model refitted on these answers, once any fit under way has ended."""
        self._latest = dict(answers)
        self._wanted.set()

    def close(self) -> None:
        """End any fit of its own that is under way."""
        self._closed.set()
        self._wanted.set()
        self._worker.join()

    def _keep_fitting(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            if self._closed.is_set():
                return
            try:
                with quietly(silent=True), cancelled_by(self._closed):
                    self.snapshot, self.trouble = self._refit(self._latest), None
            except Exception as error:  # labelling goes on with the draws that there are
                self.trouble = str(error)

    def _refit(self, answers: Answers) -> Snapshot | None:
        learner, values = self.learner, self.learner.labels.values.copy()
        for row, label in answers.items():
            values[row] = label
        if not learner.can_learn(values):
            return None
        return self._snapshot(learner.refit(learner.effort, values), answers)

    def _snapshot(self, model: StanEstimator, answers: Answers) -> Snapshot | None:
        posterior, rows = model.posterior_, self.fresh[~np.isin(self.fresh, list(answers))]
        if not len(rows) or self._closed.is_set():
            return None
        assert isinstance(posterior, ClassPosterior)
        rng, items_of = np.random.default_rng(self.learner.seed), self.learner.dataset.items
        rows, items = posterior.shortlist(rows, _AHEAD, "influence", items_of, rng)
        return Snapshot(answers, pd.Index(rows), np.ascontiguousarray(posterior.sample(items)))
