"""The rows to ask about next in a live session, with nobody waiting for a fit.

The next row comes at once from the last fit's draws, reweighted by the answers since. After every
few answers the next fit runs in the background.
"""

import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from stanal.arrays import objects
from stanal.cores import give_memory_back, one_core
from stanal.data.labels import members, set_codes
from stanal.engine.scratch import cancelled_by
from stanal.features.encoder import open_encoder
from stanal.labelling.learner import NO_LEAD, Learner
from stanal.labelling.log import Answer, Label, LabelLog, Role
from stanal.labelling.suggestions import Suggestions
from stanal.messages import quietly, warn_of
from stanal.models.classifier import ClassFit

# Influence spreads a list's rows over the pool. To take only the top of each new list, or to choose
# among many of its rows, loses that. So a list is used as `select` would use it for one batch.
_BATCH = 10  # answers to listed rows, after which there is a new fit
_CHOICE = 3  # the first open rows of a list, among which maxGEC picks
_AHEAD = 20  # rows that a fit lists, to last until the next one has ended,
_FOR_A_CODER = 10  # and as many more for each coder
_SEARCHED_AHEAD = 1000  # rows that a search lists, since a large pool takes a while to rank
_FEWEST_DRAWS = 10  # effective ones; the weights are tempered to keep as many


class Question(NamedTuple):
    row: int
    role: Role = Role.QUERY
    suggestion: Label | None = None
    ranked: tuple[str, ...] = ()  # the classes, from the likeliest down, if there is a model


class Snapshot(NamedTuple):
    """What one fit would ask about."""

    log: LabelLog  # that it has learned from
    rows: pd.Index  # the best first. None of them had been asked about.
    suggestions: Suggestions | None
    draws: np.ndarray | None = None  # a classifier's, shaped (draws, rows, classes)
    is_search: bool = False  # whether the rows are the likeliest of one class

    def pick(self, taken: Collection[int], answers: Sequence[Answer]) -> Question | None:
        """Give the best row that is not taken, in the light of any answers on the others."""
        free = [place for place, row in enumerate(self.rows.tolist()) if row not in taken]
        if not free:
            return None
        if self.suggestions is None:
            return Question(int(self.rows[free[0]]))
        suggestions, best = self.suggestions.take(np.array(free[:1])), 0
        if self.draws is not None and isinstance(fit := suggestions.fit, ClassFit):
            known, rows = {*fit.classes.tolist()}, {*self.rows.tolist()}
            new = [a for a in answers if a.row in rows and a.label is not None]
            new = [answer for answer in new if known.issuperset(members(answer.label))]
            targets = set_codes(objects(answer.label for answer in new), fit.classes.tolist()) == 1
            drawn = self.draws[:, self.rows.get_indexer([answer.row for answer in new])]
            outcome = fit.predictive.outcome
            proba = reweighted(self.draws[:, free[:_CHOICE]], outcome.likelihood(drawn, targets))
            errors = outcome.gibbs_error(proba)
            suggestions, best = Suggestions(fit, proba, errors), int(errors.argmax())
        row = int(self.rows[free[best]])
        return Question(row, Role.QUERY, suggestions.label(best), suggestions.ranked(best))


def reweighted(draws: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Give predictive probabilities after new labels, which have `chances` under each draw."""
    logs = np.log(chances.clip(1e-6)).sum(axis=1)
    while 1 / (special.softmax(logs) ** 2).sum() < min(_FEWEST_DRAWS, len(logs) / 2):
        logs = 0.8 * logs
    return np.tensordot(special.softmax(logs), draws, 1)


class Lookahead:
    """It keeps a snapshot, and makes a new one in a thread of its own whenever that is wanted."""

    def __init__(
        self,
        learner: Learner,
        target: str | None,
        state: Callable[[], tuple[Learner, Sequence[Answer]]],
        find: Hashable | None = None,
    ) -> None:
        """`state` gives a learner for one thread alone, and the answers since this was made."""
        self.snapshot: Snapshot | None = None
        self.refit_error: str | None = None  # why the last refit failed
        self._fresh, skipped = learner.candidates(target)
        self.rows: list[int] = [*self._fresh.tolist(), *skipped.tolist()]  # all that it may give
        self._state, self._first, self._target, self._find = state, None, target, find
        self.searched: set[int] = set()  # the rows that it has given in the order of a search
        self._listed: set[int] = set()  # the rows that it has given from a list
        self._unfitted = self._asked_for = self._made = 0  # counts of answers, and of fits
        self._wanted, self._closed = threading.Event(), threading.Event()
        if self.rows:
            self.snapshot = self._snapshot(learner, [])
        if find is not None and self.rows and not (self.snapshot and self.snapshot.is_search):
            warn_of(NO_LEAD)
        if self.snapshot is None and len(self._fresh):
            rows = learner.next_batch(_AHEAD + _FOR_A_CODER, target=target)
            self._first = Snapshot(learner.log, pd.Index(rows), learner.suggest(rows, "influence"))
        open_encoder.cache_clear()  # the pool is encoded, and that left it hundreds of megabytes
        self._worker = threading.Thread(target=self._keep_fitting, daemon=True)
        self._worker.start()

    def pick(self, taken: Collection[int], answers: Sequence[Answer]) -> Question | None:
        """Give the best row that is not taken or, if no fit has listed one, any."""
        if (latest := self.snapshot or self._first) and (question := latest.pick(taken, answers)):
            self._listed.add(question.row)
            if latest.is_search and self._target is None:
                self.searched.add(question.row)
            return question
        return next((Question(row) for row in self.rows if row not in taken), None)

    def notice(self, row: int) -> None:
        """Count a change to a row's answer.

        One that no list led to calls for a fit at once, and so does any in a search, which is
        quick.
        """
        self._unfitted += 1
        if self._unfitted >= _BATCH or row not in self._listed or self._find is not None:
            self._unfitted, self._asked_for = 0, self._asked_for + 1
            self._wanted.set()

    @property
    def is_fitting(self) -> bool:
        return self._made < self._asked_for

    def close(self) -> None:
        """End any fit that is under way."""
        self._closed.set()
        self._wanted.set()
        self._worker.join()

    def _keep_fitting(self) -> None:
        while True:
            give_memory_back()
            self._wanted.wait()
            self._wanted.clear()
            if self._closed.is_set():
                return
            asked_for, (learner, answers) = self._asked_for, self._state()
            try:
                with quietly(silent=True), cancelled_by(self._closed), one_core():
                    self.snapshot = self._snapshot(learner, answers)
                self.refit_error = None
            except Exception as error:  # labelling goes on with the draws that there are
                self.refit_error = str(error)
            self._made = asked_for

    def _snapshot(self, learner: Learner, answers: Sequence[Answer]) -> Snapshot | None:
        if self._find is not None:
            rows = learner.search(self._find, _SEARCHED_AHEAD, self._target)
            if rows is not None:
                return Snapshot(learner.log, pd.Index(rows), None, is_search=True)
        if not (len(self._fresh) and learner.can_learn()):
            return None
        fit, rng = learner.quick_fit, np.random.default_rng([learner.seed, len(answers)])
        if self._closed.is_set():
            return None
        candidates = self._fresh[~np.isin(self._fresh, [answer.row for answer in answers])]
        size = _AHEAD + _FOR_A_CODER * max(len({answer.coder for answer in answers[-100:]}), 1)
        if not len(rows := learner.pick(candidates, size, "influence", rng)):
            return None
        snapshot = Snapshot(learner.log, pd.Index(rows), learner.suggest(rows, "influence"))
        if not isinstance(fit, ClassFit):
            return snapshot
        draws = fit.predictive.sample(learner.dataset.items(rows))
        return snapshot._replace(draws=np.ascontiguousarray(draws))
