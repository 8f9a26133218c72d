"""Ask, write the answer down, and ask again."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from stanal.errors import InputError
from stanal.labelling.live.journal import Journal, open_journal
from stanal.labelling.live.picker import Picker
from stanal.labelling.request import Request
from stanal.labelling.work import Work
from stanal.messages import log

Command = Enum("Command", ["SKIP", "UNDO", "QUIT"])


class Question(NamedTuple):
    heading: str
    text: str
    likeliest: list[str]  # every class, the most probable first


class Session:
    def __init__(self, work: Work, journal: Journal, picker: Picker) -> None:
        self.work, self.journal, self.picker = work, journal, picker
        self.classes = work.classes
        self.answers: dict[int, str] = {}
        self._history: list[tuple[tuple[int, np.ndarray], bytes]] = []

    def run(self, ask: Callable[[Question], str | Command]) -> None:
        item, told = self.picker.next(self.answers), None
        while item is not None:
            if (trouble := self.picker.trouble) and trouble != told:
                log.warning(f"Warning: the model could not be refitted. {trouble}")
                told = trouble
            answer = ask(self._question(*item))
            if answer is Command.QUIT:
                return
            try:
                item = self._undo(item) if answer is Command.UNDO else self._record(item, answer)
            except InputError as error:  # as on a full disk: the same item is asked again
                log.error(f"Error: that was not saved. {error}")
        log.info("Nothing is left to label.")

    @property
    def given(self) -> int:
        return sum(map(bool, self.answers.values()))

    def _question(self, row: int, proba: np.ndarray) -> Question:
        pool, count = self.work.pool, self.work.labels.known.sum() + self.given
        heading = " | ".join([f"{count} labelled", pool.ids[row], *pool.domains.iloc[row]])
        ranked = [self.classes[k] for k in np.argsort(-proba, kind="stable")]
        return Question(heading, pool.texts[row], ranked)

    def _record(
        self, item: tuple[int, np.ndarray], answer: str | Command
    ) -> tuple[int, np.ndarray] | None:
        label = answer if isinstance(answer, str) else ""
        cells = self.work.pool.described(np.array([item[0]])).iloc[0].to_dict()
        line = self.journal.append({**cells, "label": label, "role": "query"})
        self._history.append((item, line))
        self.answers[item[0]] = label
        following = self.picker.next(self.answers)
        if label:
            self.picker.learn(self.answers)
        return following

    def _undo(self, item: tuple[int, np.ndarray]) -> tuple[int, np.ndarray]:
        if not self._history:
            log.info(f"Nothing to undo. Labels from earlier can be mended in {self.journal.path}.")
            return item
        self.journal.remove(self._history[-1][1])
        item = self._history.pop()[0]
        if self.answers.pop(item[0]):
            self.picker.learn(self.answers)
        return item


@contextmanager
def open_session(request: Request) -> Iterator[Session]:
    out = request.out
    assert out is not None
    if out.exists() and any(path.exists() and out.samefile(path) for path in request.data):
        raise InputError(f"--out {out} is one of the data files. Choose another name.")
    with open_journal(out) as journal:
        resumed = (out,) if out.exists() and out.stat().st_size else ()
        work = Work(replace(request, labels=(*request.labels, *resumed)))
        if len(work.labels.classes) < 2:
            raise InputError("Name the classes to choose from, as in --classes pos,neg.")
        log.info(work.progress())
        with closing(Picker(work)) as picker:
            session = Session(work, journal, picker)
            try:
                yield session
            finally:
                log.info(f"{session.given} new labels are in {out}. The same command resumes.")
