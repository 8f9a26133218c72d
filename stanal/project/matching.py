"""Which rows of a pool an entry of a label file is about, after a spreadsheet has had its way."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.data.formula import NO_VALUE
from stanal.errors import InputError
from stanal.features.text import MADE_ID, content_id, folded, spreadsheet_key
from stanal.marks import ERROR_CELL
from stanal.messages import listed
from stanal.project.class_names import is_one_edit, shared_start
from stanal.project.pool import Entry, Pool

_SHORTEST_CUT, _SHORTEST_WITH_TYPO = 30, 12  # characters
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?E\+(\d\d?)", re.IGNORECASE)
_LONGEST_MADE_ID = 30  # characters, with the number of a repeat
_KEPT_DIGITS = 15  # of a number in a spreadsheet


class Line(NamedTuple):
    """How a label file names a row."""

    place: str
    id: str
    text: str
    has_label: bool


class RowFinder:
    """An index of a pool, which finds the rows that an entry of a label file is about."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.ids = pool, pd.Index(pool.ids, dtype=object)
        self.numbers = np.arange(len(pool.ids))

    def matched(self, lines: list[tuple[Entry, str, str]]) -> list[Entry]:
        """Give each entry its row, from the id and the text beside it. Blanks may have none."""
        entries = []
        for entry, name, text in lines:
            line = Line(entry.place, name, text, entry.label is not None)
            if (row := self._row(line)) is not None:
                self._check_text(line, row)
                entries.append(entry._replace(row=row))
        return entries

    def _row(self, line: Line) -> int | None:
        """Find the first row with the id, even if `007` has become `7`, or it has been rounded."""
        paper = self.pool.papers.get(line.id)
        alike = [paper.id if paper and line.id not in self.ids else line.id]
        if alike[0] not in self.ids:
            rounded = self._rounded_to(line.id)
            alike = (
                sorted(self._loose.get(spreadsheet_key(line.id), ()))
                or rounded
                or self._made_as(line.id)
            )
            if line.text and (rounded or len(alike) > 1):
                alike = self._with_text(alike, line.text)
            if len(alike) != 1:
                if line.has_label:
                    raise InputError(f"{line.place}: {self._fault(line, alike, rounded)}")
                return None
        return int(self.numbers[self.ids.get_loc(alike[0])].ravel()[0])

    def _check_text(self, line: Line, row: int) -> None:
        """Refuse a label beside another row's text. One that was cut or garbled does no harm."""
        text, actual = folded(line.text), self.pool.texts[row]
        if not (line.has_label and text) or text == folded(actual):
            return
        # A paper's id is no number that other data could share, and its text varies by export.
        if (paper := self.pool.papers.get(line.id)) and (
            text not in self._ids_by_text or text in map(folded, paper.texts)
        ):
            return
        cure = "If the ids are right all the same, delete the label file's column of texts."
        if text in self._ids_by_text:
            raise InputError(
                f"{line.place}: the id is {line.id!r}, but the text is that of "
                f"{self._ids_by_text[text][0]!r}. If one column was sorted alone, or the data's "
                f"ids have changed, restore the ids. {cure}"
            )
        if not _is_same_text(line.text, actual):
            start = max(shared_start(line.text, actual) - 20, 0)
            given, quoted = (
                "..." * bool(start) + each[start : start + 60] for each in (line.text, actual)
            )
            raise InputError(
                f"{line.place}: this label is for the text {given!r}, but at "
                f"{self.pool.places[row]} the id {line.id!r} has {quoted!r}. Use the data that "
                "were labelled, or if these are other data that are numbered alike, leave this "
                f"label file out. {cure}"
            )

    @cached_property
    def _loose(self) -> dict[str, set[str]]:
        spellings = defaultdict(set)
        for name in self.ids:
            if name[0].isdigit():
                spellings[spreadsheet_key(name)].add(name)
        return spellings

    @cached_property
    def _values(self) -> np.ndarray:
        return pd.to_numeric(self.ids, errors="coerce").to_numpy(float)

    @cached_property
    def _ids_by_text(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for text, name in zip(self.pool.texts, self.ids, strict=True):
            ids[folded(text)].append(name)
        return dict(ids)

    @cached_property
    def _by_made_id(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for name, text, domain in zip(
            self.ids, self.pool.texts, self.pool.domains.to_numpy(), strict=True
        ):
            for stem in {content_id(domain, text), content_id([NO_VALUE] * len(domain), text)}:
                ids[stem].append(name)
        return dict(ids)

    def _made_as(self, name: str) -> list[str]:
        """Find the row that had this id made for it, before it had an id or a domain of its own."""
        if not MADE_ID.fullmatch(name) or len(name) > _LONGEST_MADE_ID:
            return []
        stem, _, copy = name.partition("-")
        place = int(copy or 1) - 1
        return self._by_made_id.get(stem, [])[place : place + 1]

    def _rounded_to(self, name: str) -> list[str]:
        """Give the ids that a spreadsheet could have turned into this one."""
        if short := _SCIENTIFIC.fullmatch(name):
            decimals = len(short[1] or "")
            reach = 10.0 ** int(short[2]) * max(0.5 * 10.0**-decimals, 10.0 ** (1 - _KEPT_DIGITS))
        elif name.isdecimal() and _KEPT_DIGITS < len(name) < 300:
            reach = 10.0 ** (len(name) - _KEPT_DIGITS)
            if name[_KEPT_DIGITS:].strip("0") and int(name) != float(name):
                return []
        else:
            return []
        near = np.isclose(self._values, float(name.replace(",", ".")), rtol=1e-15, atol=reach)
        return sorted(set(self.ids[near]))

    def _with_text(self, ids: list[str], text: str) -> list[str]:
        if same := set(ids).intersection(self._ids_by_text.get(folded(text), ())):
            return sorted(same)
        rows = np.flatnonzero(self.ids.isin(ids))
        return sorted({self.ids[row] for row in rows if _is_same_text(text, self.pool.texts[row])})

    def _fault(self, line: Line, alike: list[str], rounded: list[str]) -> str:
        if rounded:
            return (
                f"a spreadsheet has rounded the id {line.id!r}, which could be "
                f"{listed(alike or rounded, 3)}. Restore it; batches in .xlsx keep long ids whole."
            )
        if alike:
            return f"the id {line.id!r} could be {listed(alike)}. Restore it."
        absent = f"the id {line.id!r} is not in the data."
        if line.text and MADE_ID.fullmatch(line.id) and folded(line.text) not in self._ids_by_text:
            for row, text in enumerate(self.pool.texts):
                if abs(len(text) - len(line.text)) < 10 and _is_same_text(line.text, text):
                    return (
                        f"{absent} It was made from the text, which seems to have changed at "
                        f"{self.pool.places[row]}. Undo that, or put the new id {self.ids[row]} "
                        "here."
                    )
        return (
            f"{absent} If its row is gone for good, delete this line to drop its label. If not, "
            "use the data files, and the --id, --text and --domain options, that the batch was "
            "selected with: an id that was made from a text changes if that is edited."
        )


def _is_same_text(given: str, actual: str) -> bool:
    """Tell whether it is the row's text, but for punctuation, one typo, a cut or a wrong encoding.

    A text that was joined from several columns, or has predictors after it, may come in part.
    """
    if ERROR_CELL.fullmatch(given.strip()) or given.startswith(f"{actual.strip()} ["):
        return True
    if folded(given) in map(folded, actual.splitlines()):
        return True
    may_be_cut = given.rstrip().endswith(("...", "\u2026")) or len(given) >= _SHORTEST_CUT
    for text, whole in _comparable(given.lower(), actual.lower()):
        if text == whole or (may_be_cut and whole.startswith(text)):
            return True
        if len(whole) >= _SHORTEST_WITH_TYPO and is_one_edit(text, whole):
            return True
    return False


def _comparable(given: str, actual: str) -> Iterator[list[str]]:
    """Yield the two texts in forms to compare.

    A wrong encoding leaves only ASCII whole, unless the two texts share some other script.
    """
    yield [re.sub(r"\W", "", unicodedata.normalize("NFKD", text)) for text in (given, actual)]
    if not (actual + given).isascii() and _scripts(given) & _scripts(actual) <= {"LATIN"}:
        yield [re.sub(r"[^a-z0-9]", "", text) for text in (given, actual)]


def _scripts(text: str) -> set[str]:
    return {unicodedata.name(char, "").partition(" ")[0] for char in set(text) if char.isalpha()}
