"""The next item at once, by reweighting the last fit's draws, while the next fit runs."""

import logging
import threading
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from stanal.engine.cache import end_stan
from stanal.errors import FitWarning
from stanal.labelling.picking import cover
from stanal.labelling.work import Work
from stanal.messages import bars_hidden, log
from stanal.selection.gibbs import predictive_gibbs_error

Answers = Mapping[int, str]  # this session's, by row; "" is a skip
_FIRST = 10  # rows that cover the pool, asked about before any model has a say
_FEWEST_DRAWS = 10  # effective ones; the weights are tempered to keep as many


class Snapshot(NamedTuple):
    answers: Answers  # those that the fit has learned from
    rows: pd.Index
    draws: np.ndarray  # (draws, rows, classes)


def reweighted(draws: np.ndarray, items: list[int], labels: list[int]) -> np.ndarray:
    """Predictive probabilities once these items have these labels."""
    logs = np.log(draws[:, items, labels].clip(1e-6)).sum(axis=1)
    while 1 / (special.softmax(logs) ** 2).sum() < min(_FEWEST_DRAWS, len(logs) / 2):
        logs = 0.8 * logs
    return np.tensordot(special.softmax(logs), draws, 1)


class Picker:
    def __init__(self, work: Work) -> None:
        self.work, self.y = work, work.training_labels()
        self.fresh, self.skipped = work.candidates()
        self.snapshot: Snapshot | None = None
        self.trouble: str | None = None  # why the last refit failed
        self._first = self.fresh[:0]
        self._worker: threading.Thread | None = None
        self._latest: Answers = {}
        self._wanted, self._closed = threading.Event(), False
        if len(self.fresh) and pd.notna(self.y).any():
            self.snapshot = self._fit({})
        elif len(self.fresh):
            rng = np.random.default_rng(work.request.seed)
            self._first = cover(work.features, self.fresh, _FIRST, rng)

    def next(self, answers: Answers) -> tuple[int, np.ndarray] | None:
        """A row and its probabilities, or None when every text has been asked about."""
        asked, classes, snapshot = list(answers), self.work.classes, self.snapshot
        even = np.full(len(classes), 1 / len(classes))
        if waiting := [row for row in self._first if row not in answers]:
            return int(waiting[0]), even
        if snapshot and (open_ := ~snapshot.rows.isin(asked)).any():
            new = [
                (snapshot.rows.get_loc(row), classes.index(label))
                for row, label in answers.items()
                if label and row in snapshot.rows and row not in snapshot.answers
            ]
            proba = reweighted(snapshot.draws, [i for i, _ in new], [k for _, k in new])
            best = np.where(open_, predictive_gibbs_error(proba), -1).argmax()
            return int(snapshot.rows[best]), proba[best]
        rest = np.concatenate([self.fresh, self.skipped])
        rest = rest[~np.isin(rest, asked)]
        return (int(rest[0]), even) if len(rest) else None

    def learn(self, answers: Answers) -> None:
        """Have the model refitted on these answers, once any fit under way has ended."""
        self._latest = dict(answers)
        self._wanted.set()
        if self._worker is None:
            log.addFilter(_in_main_thread)
            warnings.filterwarnings("ignore", category=FitWarning)
            self._worker = threading.Thread(target=self._keep_fitting, daemon=True)
            self._worker.start()

    def close(self) -> None:
        self._closed = True
        self._wanted.set()
        while self._worker and self._worker.is_alive():
            end_stan()
            self._worker.join(0.1)
        log.removeFilter(_in_main_thread)

    def _keep_fitting(self) -> None:
        while self._wanted.wait() and not self._closed:
            self._wanted.clear()
            try:
                with bars_hidden():
                    self.snapshot, self.trouble = self._fit(self._latest), None
            except Exception as error:  # labelling goes on with the draws that there are
                self.trouble = str(error)

    def _fit(self, answers: Answers) -> Snapshot | None:
        y, rows = self.y.copy(), self.fresh[~np.isin(self.fresh, list(answers))]
        for row, label in answers.items():
            y[row] = label or None
        y[self.work.copies(self.work.labels.audit)] = None
        if not len(rows) or pd.isna(y).all():
            return None
        fitted = self.work.fitted(y)
        if self._closed:
            return None
        rows = fitted.shortlist(rows, 1)
        return Snapshot(answers, pd.Index(rows), np.ascontiguousarray(fitted.draws(rows)))


def _in_main_thread(record: logging.LogRecord) -> bool:
    return record.thread == threading.main_thread().ident
