"""What the served page can ask for. Each public method takes and gives plain values."""

import hmac
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

from stanal.arrays import Json
from stanal.environment import private_record
from stanal.errors import InputError
from stanal.features.text import folded, name_key
from stanal.formats.cells import JOINER, as_cell
from stanal.labelling.kinds import TagKind
from stanal.labelling.live import LiveSession
from stanal.labelling.log import Label, Role
from stanal.messages import listed
from stanal.project.class_names import MOST_CLASSES, refuse_typos
from stanal.project.label_cells import DASHES
from stanal.project.options import Source
from stanal.project.project import Project
from stanal.tags import OUTSIDE, Span, parse, tags_of
from stanal.web.page import classes_json, item_json, job_json, label_json, page, text_of
from stanal.web.progress import Progress

_LISTED = 50  # rows of a search, or of the history
_LONGEST_NAME, _LONGEST_NOTE = 80, 2000
_ROLES = Role.QUERY, Role.AUDIT, Role.REVIEW
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Desk:
    """A client of a live session. The page knows a row by a key, which hides why it is asked."""

    def __init__(
        self,
        project: Project,
        session: LiveSession,
        source: Source,
        blind: bool,
        goal: float | None,
        find: str | None = None,
    ) -> None:
        """`source` is as the user gave it, without the answers that `project` resumes from."""
        assert source.out is not None
        self.secret, self._session, self._blind = _secret_for(source.out), session, blind
        self._source, self._team = project.source, source.team
        self._pool, self._out = project.labelled.pool, source.out
        self._declared = project.labelled.declared
        self._progress = Progress(source, project.options, goal, find)
        # Copies of a sentence have one id, which stands for the copy that is tagged or asked about.
        rows = [*range(len(self._pool.ids)), *session.learner.log.ballots, *session.askable]
        self._rows = {self._pool.ids[row]: row for row in rows}

    def page(self) -> tuple[bytes, str]:
        """Give the page, and its content security policy."""
        job = job_json(self._source, self._pool, self._session.classes, self._team)
        return page(job | {"id": self._mark("job"), "out": self._out.name}, is_served=True)

    def coder(self, name: str) -> str:
        """Check a name, and give it as the label files have it."""
        name = folded(_one_line(name))
        if not (name[:1].isalnum() and len(name) <= _LONGEST_NAME):
            raise InputError("Give a short name that starts with a letter or a digit.")
        if self._team and name not in map(folded, self._team):
            raise InputError(f"This job is for {listed(self._team)}. Choose one of those names.")
        return name

    def state(self, coder: str, waiting: str | None = None, opened: str | None = None) -> Json:
        """Give the counts and the classes. Keep the coder's next row, and any from a list."""
        session = self._session
        if opened is not None:
            session.hold(self._asked(opened)[0], coder)
        is_theirs = waiting is None or session.keep(*self._asked(waiting), coder)
        own = sum(answer.label is not None for answer in session.history(coder))
        state: Json = {"own": own, "labelled": session.labelled, "rows": len(self._pool.ids)}
        state["classes"] = classes_json(self._source, session.classes)
        return state | {"isTheirs": is_theirs, "refitError": session.lookahead.refit_error}

    def next(self, coder: str) -> Json:
        """Give the coder's row, or None, with the state."""
        if (question := self._session.next(coder)) is None:
            return self.state(coder) | {"item": None}
        hints = () if self._blind else (question.suggestion, question.ranked)
        key = self._key(question.row, question.role)
        return self.state(coder) | {"item": item_json(self._pool, question.row, key, *hints)}

    def answer(self, coder: str, key: str, label: list[Json] | None, note: str = "") -> Json:
        """Record an answer, and then give the next row."""
        (row, role), note = self._asked(key), _one_line(note)
        if len(note) > _LONGEST_NOTE:
            raise InputError(f"A note has at most {_LONGEST_NOTE:,} characters. Shorten it.")
        for mark in label or ():  # the server may have started again since the class was added
            if mark["name"] not in self._session.classes:
                mark["name"] = self._new_class(mark["name"])
        self._session.answer(row, self._label(label, row), coder, role, note)
        return self.next(coder)

    def undo(self, coder: str) -> Json:
        """Take back the coder's last answer, and give their row."""
        if not self._session.undo(coder):
            raise InputError("There is nothing to undo. Earlier answers are in the history.")
        return self.next(coder)

    def history(self, coder: str, words: str = "") -> Json:
        """List the coder's answers on the texts that have these words, the latest first."""
        answers = {answer.row: answer for answer in self._session.history(coder)}
        items = (
            self._item(row, answers[row].role or Role.QUERY)
            | {"label": label_json(answers[row].label), "note": answers[row].note}
            for row in self._with_words(answers, words)
        )
        return _first_of(items)

    def search(self, coder: str, words: str) -> Json:
        """List the unlabelled rows that have these words."""
        rows = self._with_words(sorted(self._session.open_rows(coder)), words)
        return _first_of(self._item(row, Role.QUERY) for row in rows)

    def take(self, coder: str, key: str) -> Json:
        """Keep a row from a list for the coder, unless another has it by now."""
        if not self._session.hold(self._asked(key)[0], coder):
            raise InputError("Someone else has this text now. Choose another.")
        return {}

    def add(self, coder: str, name: str) -> Json:
        """Add a class, and give the state."""
        if (known := self._new_class(name)) != _one_line(name):
            raise InputError(f"There is the class {known!r} already.")
        return self.state(coder)

    def progress(self, coder: str) -> Json:
        """Give the counts as they are now, and the other figures as they last were."""
        session, (classes, coders) = self._session, self._session.counts()
        figures = self._progress.latest(session.version)
        settled, doubts = session.reviewed, figures.pop("doubts", [])
        figures["doubts"] = [
            self._item(row, Role.REVIEW)
            | ({"choices": []} if self._blind else {k: doubt[k] for k in ("earlier", "choices")})
            for doubt in doubts
            if (row := self._rows.get(doubt["id"])) is not None and row not in settled
        ]
        by_class = [[name, classes[name]] for name in session.classes]
        return figures | {"counts": by_class, "coders": sorted(coders.items())}

    def close(self) -> None:
        """End any work on the figures."""
        self._progress.close()

    def _item(self, row: int, role: Role) -> Json:
        return item_json(self._pool, row, self._key(row, role))

    def _key(self, row: int, role: Role) -> str:
        return f"{self._mark(f'{role} {self._pool.ids[row]}')} {self._pool.ids[row]}"

    def _mark(self, text: str) -> str:
        return hmac.new(self.secret.encode(), text.encode(), "sha256").hexdigest()[:16]

    def _asked(self, key: str) -> tuple[int, Role]:
        """Undo `_key`. A key holds across a restart, so that no answer on its way is lost."""
        row = self._rows.get(key.partition(" ")[2])
        for role in _ROLES:
            if row is not None and key == self._key(row, role):
                return row, role
        raise InputError("This text is no longer in the data. Load the page again.")

    def _label(self, marks: list[Json] | None, row: int) -> Label | None:
        if marks is None:
            return None
        if not isinstance(self._session.kind, TagKind):
            if self._source.multi_label:
                return frozenset(mark["name"] for mark in marks)
            [mark] = marks
            return mark["name"]
        spans, length = (
            sorted(Span(m["start"], m["stop"], m["name"]) for m in marks),
            len(self._pool.inputs[row]),
        )
        ends = [0, *(end for span in spans for end in span[:2]), length]
        if any(a > b for a, b in pairwise(ends)) or any(a == b for a, b, _ in spans):
            raise ValueError("spans that overlap, are empty or lie outside the sentence")
        return tags_of(spans, length)

    def _with_words(self, rows: Iterable[int], words: str) -> Iterator[int]:
        wanted = folded(words).split()
        for row in rows:
            text = folded(text_of(self._pool, row)) if wanted else ""
            if all(word in text for word in wanted):
                yield row

    def _new_class(self, given: str) -> str:
        """Add a class that every command will read as it is, or give the one of that name."""
        name, source, session = _one_line(given), self._source, self._session
        known = {name_key(each): each for each in session.classes}
        if same := known.get(name_key(source.current_name(name))):
            return same
        if isinstance(session.kind, TagKind):
            is_taken = name == OUTSIDE or " " in name or parse(name)[0] != OUTSIDE
        else:
            is_taken = JOINER in name or name in DASHES or name_key(name) in source.missing_keys
        if is_taken or not 0 < len(name) <= _LONGEST_NAME or len(known) >= MOST_CLASSES:
            raise InputError(f"{name!r} cannot be a class. Give a short name, in letters.")
        undeclared = {k: n for k, n in session.counts()[0].items() if k not in self._declared}
        refuse_typos(Counter(undeclared), [name], lambda _: f"With the class {name!r}")
        session.add_class(name)
        return name


def _first_of(items: Iterator[Json]) -> Json:
    some = list(islice(items, _LISTED + 1))
    return {"items": some[:_LISTED], "hasMore": len(some) > _LISTED}


def _one_line(text: str) -> str:
    return " ".join(as_cell(_CONTROLS.sub(" ", text)).split())


def _secret_for(out: Path) -> str:
    """Give the secret of the link to this label file's page, which stays the same on a restart."""
    path = private_record("links", out)
    if not (path.exists() and path.stat().st_size):
        path.touch(0o600)
        path.write_text(secrets.token_urlsafe(24))
    return path.read_text()
