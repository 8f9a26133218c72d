"""Ask, write the answer down, and ask again."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from stanal.errors import InputError
from stanal.files.cells import label_cell
from stanal.labelling.journal import Journal
from stanal.labelling.picker import Picker
from stanal.labelling.pool import Pool
from stanal.labelling.votes import Label
from stanal.messages import log

Command = Enum("Command", ["SKIP", "UNDO", "QUIT"])


class Question(NamedTuple):
    heading: str
    text: str
    likeliest: list[str]  # every class, the most probable first


class Session:
    def __init__(self, pool: Pool, journal: Journal, picker: Picker) -> None:
        self.pool, self.journal, self.picker = pool, journal, picker
        self.answers: dict[int, Label | None] = {}
        self._history: list[tuple[tuple[int, np.ndarray], bytes]] = []

    def run(self, ask: Callable[[Question], Label | Command]) -> None:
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
        return sum(label is not None for label in self.answers.values())

    def _question(self, row: int, proba: np.ndarray) -> Question:
        pool, count = self.pool, self.pool.labels.known.sum() + self.given
        heading = " | ".join([f"{count} labelled", pool.ids[row], *pool.domains.iloc[row]])
        ranked = [pool.classes[k] for k in np.argsort(-proba, kind="stable")]
        return Question(heading, pool.texts[row], ranked)

    def _record(
        self, item: tuple[int, np.ndarray], answer: Label | Command
    ) -> tuple[int, np.ndarray] | None:
        label = None if isinstance(answer, Command) else answer
        cells = self.pool.take(np.array([item[0]])).described().iloc[0].to_dict()
        written = "" if label is None else label_cell(label)
        line = self.journal.append({**cells, "label": written, "role": "query"})
        self._history.append((item, line))
        self.answers[item[0]] = label
        following = self.picker.next(self.answers)
        if label is not None:
            self.picker.learn(self.answers)
        return following

    def _undo(self, item: tuple[int, np.ndarray]) -> tuple[int, np.ndarray]:
        if not self._history:
            log.info(f"Nothing to undo. Labels from earlier can be mended in {self.journal.path}.")
            return item
        self.journal.remove(self._history[-1][1])
        item = self._history.pop()[0]
        if self.answers.pop(item[0]) is not None:
            self.picker.learn(self.answers)
        return item
