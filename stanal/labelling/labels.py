"""Labels from the data and from label files, with one spelling for each class."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.features.text import folded
from stanal.labelling.answers import Answer, read_answers
from stanal.labelling.pool import Pool
from stanal.labelling.request import Request
from stanal.messages import listed, log

_WHOLE_NUMBER = re.compile(r"([-+]?)(\d+)(?:[.,]0*)?")


class Labels(NamedTuple):
    values: np.ndarray  # a class or None for each row of the pool
    classes: list[str]  # sorted; those declared and those seen
    skipped: np.ndarray  # rows that an earlier batch offered, and that came back empty
    audit: np.ndarray  # rows of the audit sample
    order: np.ndarray  # rises with when a label was given; 0 for the data's own

    @property
    def known(self) -> np.ndarray:
        return np.not_equal(self.values, None)  # type: ignore[call-overload]

    def take(self, rows: np.ndarray) -> "Labels":
        masks = self.skipped[rows], self.audit[rows]
        return Labels(self.values[rows], self.classes, *masks, self.order[rows])


def gather_labels(pool: Pool, request: Request) -> Labels:
    """Label files override the data's own labels, and later files override earlier ones."""
    written, places = pool.labels.copy(), pool.places.copy()
    offered, audit = np.zeros((2, len(written)), dtype=bool)
    order, clock = np.zeros(len(written), dtype=int), count(1)
    finder = _Finder(pool)
    for path in request.labels:
        given: dict[int, Answer] = {}
        before = written.copy()
        for answer in read_answers(path, request):
            rows = finder.rows(answer)
            offered[rows] |= bool(answer.role)
            audit[rows] |= answer.role == "audit"
            if not answer.label or not rows:
                continue
            finder.check_text(answer, rows[0])
            earlier = given.setdefault(rows[0], answer)
            if class_key(earlier.label) != class_key(answer.label):
                raise InputError(
                    f"{answer.place}: the id {answer.id!r} is labelled {answer.label!r}, but "
                    f"{earlier.label!r} at {earlier.place}. Keep one of them."
                )
            written[rows], places[rows] = answer.label, answer.place
            order[rows] = order[rows[0]] or next(clock)
        changed = [r for r in given if before[r] and class_key(before[r]) != class_key(written[r])]
        if changed:
            log.info(f"{path} changes the earlier labels of {listed(pool.ids[changed], 3)}.")
        if not given:
            log.info(f"{path} holds no labels yet. Fill in its label column.")
    spelling = _spellings(written, request.classes)
    values = np.array(
        [spelling[class_key(label)] if label else None for label in written], dtype=object
    )
    _flag_surprises(values, places, request.classes)
    return Labels(values, sorted(spelling.values()), offered & (written == ""), audit, order)


def class_key(label: str) -> str:
    """The same for `Spam ` and `spam`, and for `1` and `1.0`."""
    key = folded(label)
    number = _WHOLE_NUMBER.fullmatch(key)
    return key if not number else number[1].strip("+") + (number[2].lstrip("0") or "0")


class _Finder:
    """Rows by id, even after a spreadsheet has turned `007` into `7`."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.ids = pool, pd.Index(pool.ids, dtype=object)
        self.numbers = np.arange(len(pool.ids))

    @cached_property
    def loose(self) -> dict[str, set[str]]:
        spellings = defaultdict(set)
        for name in self.ids:
            if name[0].isdigit():
                spellings[class_key(name)].add(name)
        return spellings

    @cached_property
    def ids_by_text(self) -> dict[str, str]:
        return dict(zip(map(folded, self.pool.texts), self.ids, strict=True))

    def check_text(self, answer: Answer, row: int) -> None:
        """A text that was cut or garbled does no harm, but that of another row shows a mix-up."""
        text = folded(answer.text)
        if text and text != folded(self.pool.texts[row]) and text in self.ids_by_text:
            raise InputError(
                f"{answer.place}: the id is {answer.id!r}, but the text is that of "
                f"{self.ids_by_text[text]!r}. If one column was sorted alone, or the data's ids "
                "have changed, restore the ids; to go by ids alone, delete the text column."
            )

    def rows(self, answer: Answer) -> list[int]:
        if answer.id in self.ids:
            return self.numbers[self.ids.get_loc(answer.id)].ravel().tolist()
        alike = sorted(self.loose.get(class_key(answer.id), ()))
        if len(alike) == 1:
            return self.rows(answer._replace(id=alike[0]))
        if not answer.label:
            return []
        if alike:
            raise InputError(
                f"{answer.place}: the id {answer.id!r} could be {listed(alike)}. Restore it."
            )
        raise InputError(
            f"{answer.place}: the id {answer.id!r} is not in the data. Use the data files, and "
            "the --id, --text and --domain options, that the batch was selected with."
        )


def _spellings(written: np.ndarray, declared: Sequence[str]) -> dict[str, str]:
    """For each class, the declared spelling or else the commonest, and of those the shortest."""
    counts = Counter(label for label in written if label)
    ranked = sorted(counts, key=lambda label: (-counts[label], len(label), label.swapcase()))
    spelling: dict[str, str] = {}
    for label in (*declared, *ranked):
        spelling.setdefault(class_key(label), label)
    return spelling


def _flag_surprises(values: np.ndarray, places: np.ndarray, declared: Sequence[str]) -> None:
    counts = Counter(value for value in values if value is not None)
    if len(counts) > 1000:
        raise InputError(
            f"The labels hold {len(counts):,} different classes, such as {listed(counts, 3)}; "
            "1,000 is the limit. Check --label."
        )
    for label in sorted(counts.keys() - set(declared)):
        settled = [
            *declared,
            *(c for c in counts if counts[c] > counts[label] and counts[label] < 4),
        ]
        close = [
            other
            for other in settled
            if difflib.SequenceMatcher(None, class_key(label), class_key(other)).ratio() >= 0.85
            and re.sub(r"\D", "", label) == re.sub(r"\D", "", other)
        ]
        if close or declared:
            doubt = f"may be a typo for {close[0]!r}" if close else "is not among --classes"
            place = places[np.argmax(values == label)]
            log.warning(f"Warning: {place}: {label!r} {doubt}. It counts as a class of its own.")
