"""Which rows of a pool an entry of a label file is about, after a spreadsheet has had its way."""

import re
import unicodedata
from collections import defaultdict
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.features.text import folded, name_key
from stanal.labelling.pool import Pool
from stanal.labelling.votes import Label
from stanal.messages import listed

_COMPARED = 300  # characters at the start of a text
_ALIKE = 0.8
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?E\+(\d\d?)", re.IGNORECASE)
_KEPT_DIGITS = 15  # of a number in a spreadsheet
_MADE_ID = re.compile(r"t[0-9a-f]{12}(-\d+)?")


class Entry(NamedTuple):
    place: str
    id: str
    label: Label | None
    role: str
    text: str
    stamp: str
    coder: str


class RowFinder:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.ids = pool, pd.Index(pool.ids, dtype=object)
        self.numbers = np.arange(len(pool.ids))

    def rows(self, entry: Entry) -> list[int]:
        """By id, even if `007` has become `7`, or a long number has been rounded."""
        alike = [entry.id]
        if entry.id not in self.ids:
            rounded = self._rounded_to(entry.id)
            alike = sorted(self._loose.get(name_key(entry.id), ())) or rounded
            if entry.text and (rounded or len(alike) > 1):
                alike = self._with_text(alike, entry.text)
            if len(alike) != 1:
                if entry.label is not None:
                    raise InputError(f"{entry.place}: {self._fault(entry, alike, rounded)}")
                return []
        return self.numbers[self.ids.get_loc(alike[0])].ravel().tolist()

    def has_its_text(self, entry: Entry, row: int) -> bool:
        """A text that was cut or garbled does no harm, but that of another row shows a mix-up."""
        text, own = folded(entry.text), self.pool.texts[row]
        if not text or text == folded(own):
            return True
        if text in self._ids_by_text:
            raise InputError(
                f"{entry.place}: the id is {entry.id!r}, but the text is that of "
                f"{self._ids_by_text[text][0]!r}. If one column was sorted alone, or the data's "
                "ids have changed, restore the ids; to go by ids alone, delete the text column."
            )
        return _resembles(entry.text, own)

    @cached_property
    def _loose(self) -> dict[str, set[str]]:
        spellings = defaultdict(set)
        for name in self.ids:
            if name[0].isdigit():
                spellings[name_key(name)].add(name)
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

    def _rounded_to(self, name: str) -> list[str]:
        """The ids that a spreadsheet could have turned into this one."""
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
        return sorted({self.ids[row] for row in rows if _resembles(text, self.pool.texts[row])})

    def _fault(self, entry: Entry, alike: list[str], rounded: list[str]) -> str:
        if rounded:
            return (
                f"a spreadsheet has rounded the id {entry.id!r}, which could be "
                f"{listed(alike or rounded, 3)}. Restore it; batches in .xlsx keep long ids whole."
            )
        if alike:
            return f"the id {entry.id!r} could be {listed(alike)}. Restore it."
        absent = f"the id {entry.id!r} is not in the data."
        if (
            entry.text
            and _MADE_ID.fullmatch(entry.id)
            and folded(entry.text) not in self._ids_by_text
        ):
            starts = {text[:_COMPARED]: ids[0] for text, ids in self._ids_by_text.items()}
            for start in get_close_matches(folded(entry.text)[:_COMPARED], starts, 1, _ALIKE):
                [row, *_] = self.rows(entry._replace(id=starts[start]))
                return (
                    f"{absent} It was made from the text, which seems to have changed at "
                    f"{self.pool.places[row]}. Undo that, or put the new id {starts[start]} here."
                )
        return (
            f"{absent} Use the data files, and the --id, --text and --domain options, that the "
            "batch was selected with. An id that was made from a text changes if that is edited."
        )


def _resembles(given: str, own: str) -> bool:
    """A wrong encoding leaves only ASCII whole, unless the two texts share some other script."""
    given, own = (text[: 10 * _COMPARED].lower() for text in (given, own))
    garbled = not own.isascii() and _scripts(given) & _scripts(own) <= {"LATIN"}
    given, own = (re.sub(r"[^a-z0-9]" if garbled else r"\W", "", text) for text in (given, own))
    length = min(len(given), _COMPARED)
    return SequenceMatcher(None, given[:length], own[:length], autojunk=False).ratio() >= _ALIKE


def _scripts(text: str) -> set[str]:
    return {unicodedata.name(char, "").partition(" ")[0] for char in set(text) if char.isalpha()}
