"""Labelling one row at a time, by any number of people: who gets which row, and what they said."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import special

from stanal.arrays import objects
from stanal.cores import give_memory_back, one_core
from stanal.data.labels import members, set_codes
from stanal.engine.scratch import cancelled_by
from stanal.errors import InputError
from stanal.features.encoder import open_encoder
from stanal.labelling.kinds import TagKind
from stanal.labelling.learner import NO_LEAD, Learner, Suggestions
from stanal.labelling.log import Answer, Label, LabelLog, Rank, Role
from stanal.messages import quietly, warn_of
from stanal.models.classifier import ClassFit

# ------------------------------------------------------------------------------------------------
# The rows to ask about next in a live session, with nobody waiting for a fit.
#
# The next row comes at once from the last fit's draws, reweighted by the answers since. After every
# few answers the next fit runs in the background.

# Influence spreads a list's rows over the pool. To take only the top of each new list, or to choose
# among many of its rows, loses that. So a list is used as `select` would use it for one batch.
_BATCH = 10  # answers to listed rows, after which there is a new fit
_CHOICE = 3  # the first open rows of a list, among which maxGEC picks
_AHEAD = 20  # rows that a fit lists, to last until the next one has ended,
_FOR_A_CODER = 10  # and as many more for each coder
_SEARCHED_AHEAD = 1000  # rows that a search lists, since a large pool takes a while to rank
_FEWEST_DRAWS = 10  # effective ones; the weights are tempered to keep as many


class Question(NamedTuple):
    """A row that is put before a person."""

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
    """The next rows to ask about. It refits in a thread of its own whenever that is wanted."""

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


# ------------------------------------------------------------------------------------------------
# Labelling one row at a time, by any number of people: who gets which row, and what they said.

_BLOCK = 4  # questions, of which one is the audit's
_LEASE = 300  # seconds without a sign of a coder, after which their row may go to another


class Journal(Protocol):
    """Where answers are kept. A change is on disk when its call returns, or else not made."""

    source: str  # of its answers in a log

    def replace(self, old: Answer | None, new: Answer | None) -> None: ...


class AuditTurns(NamedTuple):
    """An audit that grows a row at a time, in the order of the lots, and so can stop anywhere."""

    rows: list[int]  # those of the sample so far, and then the new ones
    settled: frozenset[int]  # those that have the labels that they need
    lots: pd.Series  # of the whole pool, from the lowest up
    seed: int
    drawn: dict[int, int]  # how many of the lots are drawn, once a new row is asked about
    drawn_before: int

    @classmethod
    def planned(cls, learner: Learner, size: int) -> "AuditTurns":
        """Plan for a sample of this size, and keep its rows from the learner's picks and fits."""
        sample, log, questions = learner.sample, learner.log, learner.frame.questions
        more = np.clip(size - len(sample.rows), 0, len(learner.frame.rows) // _BLOCK)
        request = learner.draw_audit(int(more) + sample.open_questions * bool(size), False, True)
        seed, lots = request.draw.seed or 0, learner.frame.lots(request.draw.seed or 0)
        new = request.rows[~np.isin(request.rows, sample.rows)]
        # A lot is drawn once its question, and those of all the lower lots, have been asked.
        turns = pd.Series(np.arange(len(new)), questions[new]).reindex(questions[lots.index])
        turns = turns.fillna(len(new)).mask(turns.index.isin(questions[sample.rows]), -1).cummax()
        before, *drawn = np.searchsorted(turns, np.arange(-1, len(new)), "right").tolist()
        old = sample.rows[~pd.Index(questions[sample.rows]).duplicated()] if size else new[:0]
        settled = {*sample.rows[sample.answered], *request.rows[request.answered_by >= 0]}
        settled |= {*np.flatnonzero(log.tied | log.unsupported)}  # those need a review
        rows, by_row = [*old.tolist(), *new.tolist()], dict(zip(new.tolist(), drawn, strict=True))
        return cls(rows, frozenset(map(int, settled)), lots, seed, by_row, before)


class LiveSession:
    """A session that any thread may call. No row is ever before two people at once."""

    def __init__(
        self,
        learner: Learner,
        journal: Journal,
        target: str | None = None,
        audit: AuditTurns | None = None,
        overlap: float = 0.0,
        find: Hashable | None = None,
    ) -> None:
        """`overlap` is the fraction of the rows that go to a second coder afterwards.

        `find` is a class whose likeliest rows are to come first.
        """
        self.learner, self.kind, self.classes = learner, learner.kind, [*learner.kind.classes]
        self._journal, self._audit, self._overlap = journal, audit, overlap
        self._lock, self._rng = threading.RLock(), np.random.default_rng(learner.seed)
        own = (answer for answer in learner.log.answers if answer.source == journal.source)
        self._saved: dict[Hashable, Answer] = {}
        for answer in own:
            if answer.label is not None or self._slot(answer) not in self._saved:
                self._saved[self._slot(answer)] = answer
        self._given: dict[Hashable, Answer] = {}  # those of them that are this session's
        self._changes: dict[str, list[tuple[Answer, Answer | None, bool]]] = defaultdict(list)
        self._open: dict[str, list[Question]] = defaultdict(list)  # a coder answers the last first
        self._asked: dict[int, Question] = {}
        self._holders: dict[int, tuple[str, float]] = {}  # who was last seen with a row, and when
        self._audit_turns: list[bool] = []
        self._passed: set[int] = set()  # audit rows that were skipped, and keep an older answer
        self._is_audit_complete = not (audit and audit.drawn)
        self.version = 0  # it rises with each change of an answer
        self._labelled_before = {*np.flatnonzero(learner.log.known).tolist()}
        self._labelled_before -= {a.row for a in self._saved.values() if self._is_alone(a)}
        self._complete_the_audit()
        self._find, self._places = find, learner.log.places(find)
        self.lookahead = Lookahead(learner, target, self._state, find)

    @property
    def given(self) -> int:
        """How many labels this session has."""
        with self._lock:
            return sum(answer.label is not None for answer in self._given.values())

    @property
    def labelled(self) -> int:
        """How many rows have a label, from this session or from before."""
        with self._lock:
            rows = (answer.row for answer in self._saved.values() if answer.label is not None)
            return len(self._labelled_before.union(rows))

    @property
    def reviewed(self) -> set[int]:
        """The rows that a review in the journal has settled."""
        with self._lock:
            answers = (each for each in self._saved.values() if each.label is not None)
            return {answer.row for answer in answers if answer.role == Role.REVIEW}

    @property
    def askable(self) -> list[int]:
        """The rows that were open to questions at the start, with one for each text."""
        audit = self._audit
        drawn = [] if audit is None else [row for row in audit.rows if row not in audit.settled]
        return [*self.lookahead.rows, *drawn]

    def next(self, coder: str = "") -> Question | None:
        """Give this coder's row, which is theirs until they answer, or None if none is left."""
        with self._lock:
            waiting = self._open[coder]
            while waiting and not self.hold(waiting[-1].row, coder):
                waiting.pop()
            if not waiting and (question := self._pick(coder)):
                waiting.append(question)
                self._asked[question.row] = question
                self.hold(question.row, coder)
            return waiting[-1] if waiting else None

    def hold(self, row: int, coder: str) -> bool:
        """Keep a row from the other coders for a while. False means that one of them has it."""
        with self._lock:
            if is_free := row not in self._held(but=coder):
                self._holders[row] = coder, time.monotonic()
            return is_free

    def keep(self, row: int, role: Role, coder: str) -> bool:
        """Confirm the row that a coder was given, perhaps before a restart, if it is still open."""
        with self._lock:
            if all(each.row != row for each in self._open[coder]):
                is_answered = any(answer.row == row for answer in self._given.values())
                if is_answered or not self.hold(row, coder):
                    return False
                self._open[coder].append(Question(row, role))
            return self.hold(row, coder)

    def open_rows(self, coder: str) -> list[int]:
        """List the rows that have no label, and that no other coder has."""
        with self._lock:
            taken = {a.row for a in self._given.values() if a.label is not None}
            taken |= self._held(but=coder) | self._labelled_before
        return [row for row in self.askable if row not in taken]

    def answer(
        self,
        row: int,
        label: Label | None,
        coder: str = "",
        role: Role | None = None,
        note: str = "",
    ) -> None:
        """Record a coder's label, in the place of any that they gave the row.

        None skips it, which takes no label away. Without a `role`, it must be the row that `next`
        gave them.
        """
        with self._lock:
            waiting = self._open[coder]
            if role is None and not (waiting and waiting[-1].row == row):
                raise InputError("That row is not the one being asked about. Ask for the next one.")
            role = role or waiting[-1].role
            source, classes = self._journal.source, frozenset(self.classes)
            new = Answer(row, label, coder, role, source, classes, note)
            old, was_given = self._saved.get(slot := self._slot(new)), slot in self._given
            new = new._replace(rank=(old and old.rank) or self._rank(row, role))
            if label is None and old and old.label is not None:
                self._passed |= {row} if role == Role.AUDIT else set()
            elif old != new:  # a page sends an answer again if it has had no reply
                self._replace(old, new)
                self._given[slot] = new
                self._changes[coder].append((new, old, was_given))
            for questions in self._open.values():
                questions[:] = [each for each in questions if each.row != row]
            self._holders.pop(row, None)
            self._complete_the_audit()

    def undo(self, coder: str = "") -> bool:
        """Take back a coder's last answer in this session. False means that there is none.

        What it replaced counts again. If there was nothing, they are asked that again.
        """
        with self._lock:
            changes = self._changes[coder]
            changes[:] = [c for c in changes if self._saved[self._slot(c[0])].coder == coder]
            if not changes:
                return False
            new, old, was_given = changes[-1]
            self._replace(new, old)
            changes.pop()
            del self._given[slot := self._slot(new)]
            self._given |= {slot: old} if old and was_given else {}
            if old is None and new.role != Role.REVIEW:
                question = self._asked.get(new.row, Question(new.row))
                self._open[coder].append(question._replace(role=new.role))
                self.hold(new.row, coder)
            return True

    def history(self, coder: str) -> list[Answer]:
        """Give a coder's last answer on each row in the journal, with the latest row first."""
        with self._lock:
            own = {a.row: a for a in self._saved.values() if a.coder == coder}
        return [*own.values()][::-1]

    def add_class(self, name: str) -> None:
        """Offer another class. Once a label has it, the audit's rows are asked about again."""
        with self._lock:
            self.classes = [*dict.fromkeys([*self.classes, name])]

    def counts(self) -> tuple[Counter, Counter]:
        """Count the labels of each class, and the answers of each coder."""
        learner, _ = self._state()
        log = learner.log
        coders = Counter(coder for ballot in log.votes.values() for coder in ballot)
        return self.kind.counts(log.labels[log.known]), coders

    def close(self) -> None:
        """End any fit that is under way."""
        self.lookahead.close()

    def _state(self) -> tuple[Learner, list[Answer]]:
        with self._lock:
            return self.learner.fork(), [*self._given.values()]

    def _slot(self, answer: Answer) -> Hashable:
        """Give what is equal for the answers that replace each other.

        A row has a vote by each coder, and one review. A sentence has one tagging, and one review.
        """
        is_review = answer.role == Role.REVIEW
        if isinstance(self.kind, TagKind):
            return int(self.learner.frame.questions[answer.row]), is_review, ""
        return answer.row, is_review, "" if is_review else answer.coder

    def _rank(self, row: int, role: Role) -> Rank | None:
        """Give the rank of a row that is answered now, if the search offered it."""
        if role != Role.QUERY or row not in self.lookahead.searched:
            return None
        ranks = ((each.row, each.rank) for each in self._given.values())
        places = {earlier: rank.place for earlier, rank in ranks if rank} | self._places
        return Rank(self._find, places.get(row, len(places)))

    def _is_alone(self, answer: Answer) -> bool:
        return [*self.learner.log.votes.get(answer.row, {}).values()] == [answer]

    def _replace(self, old: Answer | None, new: Answer | None) -> None:
        self._journal.replace(old, new)
        log = self.learner.log if old is None else self.learner.log.withdrawing(old)
        self.learner.log = log if new is None else log.extended([new])
        if new is not None:
            self._saved[self._slot(new)] = new
        elif old is not None:
            del self._saved[self._slot(old)]
        self.version += 1
        if (changed := new or old) and changed.role != Role.AUDIT:
            self.lookahead.notice(changed.row)

    def _held(self, but: str) -> set[int]:
        since = time.monotonic() - _LEASE
        return {row for row, (name, seen) in self._holders.items() if name != but and seen > since}

    def _pick(self, coder: str) -> Question | None:
        held, answers = self._held(but=coder), [*self._given.values()]
        if second := next((q for q in self._second_opinions(coder) if q.row not in held), None):
            return second
        self._audit_turns = self._audit_turns or (self._rng.permutation(_BLOCK) == 0).tolist()
        due = (self._audited(row) for row in self._due() if row not in held)
        if self._audit_turns.pop() and (audited := next(due, None)):
            return audited
        return self.lookahead.pick(held.union(a.row for a in answers), answers) or next(due, None)

    def _audited(self, row: int) -> Question:
        """Ask with no suggestion, except that a sentence that comes again has its tags so far."""
        is_tagging = isinstance(self.kind, TagKind)
        return Question(row, Role.AUDIT, self.learner.log.labels[row] if is_tagging else None)

    def _complete_the_audit(self) -> None:
        """Once no row is due, record the whole draw, whose last rows may have needed no asking."""
        if self._audit and not self._is_audit_complete and next(self._due(), None) is None:
            last = self._audit.rows[-1]
            if not any(a.row == last and a.role == Role.AUDIT for a in self._given.values()):
                self._journal.replace(None, Answer(last, None, role=Role.AUDIT))
            self._is_audit_complete = True

    def _second_opinions(self, coder: str) -> Iterator[Question]:
        """Yield the overlap's rows that wait for this coder. They are spaced evenly among all."""
        by_row: dict[int, list[Answer]] = defaultdict(list)
        for answer in self._saved.values() if self._overlap else ():
            by_row[answer.row].append(answer)
        for number, (row, answers) in enumerate(by_row.items()):
            is_shared = int((number + 1) * self._overlap) > int(number * self._overlap)
            votes = [each for each in answers if each.label is not None]
            is_new_to_them = all(each.coder != coder for each in answers)
            if is_shared and is_new_to_them and len(votes) == 1 and votes[0].role != Role.REVIEW:
                yield self._asked.get(row, Question(row))._replace(role=votes[0].role or Role.QUERY)

    def _due(self) -> Iterator[int]:
        """Yield the audit's rows that nobody has judged with every class in use to choose from."""
        if self._audit is None:
            return
        answers, added = self._given.values(), {*self.classes} - {*self.kind.classes}
        added &= {*self.kind.counts(a.label for a in answers if added and a.label is not None)}
        done = {a.row for a in answers if a.label is not None and added.issubset(a.classes or ())}
        done |= {a.row for a in answers if a.label is None and a.role == Role.AUDIT} | self._passed
        done |= set() if added else self._audit.settled
        yield from (row for row in self._audit.rows if row not in done)
