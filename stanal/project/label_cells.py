"""What the cells of a table's labels hold: a class, a list of them, or nobody's answer."""

import re
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from stanal.data.inputs import SideColumns
from stanal.errors import InputError
from stanal.features.text import name_key, spreadsheet_key
from stanal.formats.cells import JOINER, NO_CLASS, as_cell, column_values, from_text, value_of
from stanal.formats.records import NOT_ACCEPTED
from stanal.formats.spans import ID
from stanal.formats.stamp import COPIED, PREDICTED, STAMP, Stamp, digest
from stanal.formats.tables import Table
from stanal.labelling.log import Label
from stanal.messages import listed, log
from stanal.project.options import Source

Value: TypeAlias = str | list | dict | None  # None is no answer, even where "" would be one
SUBMISSION = "annotation_id"  # the column by which Label Studio's flat exports are known
DASHES = frozenset([NO_CLASS, f"'{NO_CLASS}", "\u2013", "\u2014"])  # as typed or autocorrected
# Prodigy's and Mechanical Turk's columns of verdicts, with the values that accept and that reject.
_VERDICTS = {
    "answer": (("accept",), NOT_ACCEPTED),
    "AssignmentStatus": (("approved", "submitted"), ("rejected",)),
}
_BIT = r"""['"]?(?:[01](?:\.\d*)?|true|false)['"]?"""
_BITS = re.compile(rf"(?![01],0$)(?:c|array)?[\[({{\s]*{_BIT}(?:[\s,;|]+{_BIT})+[\])}}\s;]*")

_FEWEST_ALIKE = 5  # labels that are all as suggested, and so are taken for the suggestions


class LabelCells:
    """A table's cells, read as the tool that wrote it means them."""

    def __init__(self, table: Table, source: Source, is_data: bool) -> None:
        self.table, self.source, self.is_data, self.places = table, source, is_data, table.places()
        self._origins, self._unopened = Origins.of(table), unopened_rows(table)
        stamped = (
            name for stamp in set(self._origins.stamps) for name in stamp.classes + stamp.added
        )
        self.declared = {
            name_key(name): name for name in (*source.formerly, *stamped, *source.classes)
        }
        self.is_flat = bool(table.find(SUBMISSION))
        comments = table.cells.loc[:, table.cells.columns == "Comments"].to_numpy().ravel()
        has_lists = len(comments) and all(isinstance(value_of(cell), list) for cell in comments)
        self._is_doccano = not self.is_flat and bool(table.find(ID) or has_lists)

    def values(self, column: str, by_coders: bool = False) -> list[Value]:
        """Give each cell's value. One that is a declared class is that, whatever it looks like.

        If `by_coders`, each cell is known to be a list of answers.
        """
        cells, missing = self.table.cells[column].tolist(), self.source.missing_keys
        keys = {cell: name_key(cell) for cell in set(cells)}
        plain = {cell for cell, key in keys.items() if key in self.declared or key in missing}
        others = ["" if c in plain and not isinstance(value_of(c), list) else c for c in cells]
        are_binary = self.declared.keys() == {"0", "1"} and not self.source.multi_label
        if not (by_coders or are_binary):
            self._refuse_indicators(others)
        values: list[Value] = [*column_values(others, self.source.multi_label or by_coders)]
        left_out = self._not_answered(column)
        for row, (cell, value) in enumerate(zip(cells, values, strict=True)):
            if row in left_out or keys[cell] in missing:
                values[row] = None
            elif isinstance(value, str):
                values[row] = cell.strip() if self.is_data or cell in plain else from_text(value)
        return values

    def label(self, value: Value, row: int) -> Label | None:
        """Make a class of a value or, with --multi-label, a set of them. None is no label."""
        if isinstance(value, dict) and (not value or (self.is_flat and "choices" in value)):
            value = value.get("choices", [])
        place, several = self.places[row], self.source.multi_label
        if value is None:
            return None
        if isinstance(value, str):
            return self._set_in_text(value, place) if several else value or None
        if isinstance(value, list) and not any(isinstance(each, list | dict) for each in value):
            if several and (value or not self._is_doccano):  # it has [] for a row nobody opened
                return class_set(map(as_cell, value), place)
            if len(value) < 2:
                return as_cell(value).strip() or None
        fault = "is no list of classes" if several else "is several labels or an object"
        cure = "" if several else "For several classes a text, add --multi-label. "
        raise InputError(
            f"{place}: {as_cell(value)[:60]} {fault}. {cure}For several coders' answers, name the "
            "list of the coders with --coder. For a field inside it, write --label a.b, and for "
            "tags or spans, add --model crf."
        )

    def _set_in_text(self, text: str, place: str) -> Label | None:
        """Read a set of classes from a cell's text.

        In Label Studio, to submit no choice means none. doccano joins classes with #.
        """
        if not (text.strip(f"{JOINER} \t\r\n\xa0") or self.is_flat):
            return None
        is_joined = self._is_doccano and name_key(text) not in self.declared
        return class_set(text.split("#") if is_joined and all(text.split("#")) else [text], place)

    def _not_answered(self, column: str) -> set[int]:
        """Find the rows whose label nobody gave: unopened tasks, rejections and predictions."""
        table = self.table
        name, rejected = _rejected_rows(table, column)
        if rejected:
            log.remark(
                f"{table.path}: {len(rejected)} rows were rejected or ignored, as their column "
                f"{name!r} says, and their labels do not count."
            )
        several = self.source.multi_label
        # A person's label that agrees with a declared guess is no sign that it is a prediction.
        sources = SideColumns((*self.source.guess, *self.source.other_guesses))
        guessed = set(sources.found_in(table.cells.columns)) - {column}
        others = table._replace(cells=table.cells.loc[:, ~table.cells.columns.isin(guessed)])
        if predicted := predicted_rows(others, self._origins, column, several, self.is_data):
            log.info(
                f"{table.path}: {len(predicted)} labels are a model's, and do not count. If you "
                "have checked one, write given as its source."
            )
        return rejected | predicted | self._unopened

    def _refuse_indicators(self, cells: list[str]) -> None:
        """Refuse lists with a zero or a one for each class, since nothing names the classes."""
        filled = {cell.strip().lower() for cell in cells} - {"", "[]"}
        lengths = {len(re.findall(_BIT, cell)) if _BITS.fullmatch(cell) else 0 for cell in filled}
        if len(lengths) == 1 and lengths != {0}:
            row = next(row for row, cell in enumerate(cells) if cell.strip().lower() in filled)
            raise InputError(
                f"{self.places[row]}: {cells[row][:60]} is a list of zeros and ones, or of "
                "probabilities, which does not say what the classes are. Write their names, as in "
                f"a{JOINER}b, or give each a column and its own --label, with --multi-label. If "
                "these are coders' answers, add --classes 0,1, or name the list of the coders with "
                "--coder."
            )


def class_set(names: Iterable[str], place: str) -> frozenset[str]:
    """Make a label of the parts of a cell, or of the choices of an annotation."""
    parts = frozenset(part.strip() for name in names for part in name.split(JOINER)) - {""}
    if parts & DASHES and parts - DASHES:
        raise InputError(
            f"{place}: {NO_CLASS!r} means no class, but stands beside "
            f"{listed(sorted(parts - DASHES))}. Keep one or the other."
        )
    return parts - DASHES


def unopened_rows(table: Table) -> set[int]:
    """Find the tasks of Label Studio's flat export that nobody has answered."""
    column = table.find(SUBMISSION)
    return {n for n, cell in enumerate(table.cells[column] if column else ()) if not cell.strip()}


def _rejected_rows(table: Table, column: str) -> tuple[str, set[int]]:
    """Find the rows that a column of verdicts rejects, unless that column holds the labels."""
    for name, (accepting, rejecting) in _VERDICTS.items():
        if column != name and list(table.cells.columns).count(name) == 1:
            verdicts = [cell.strip().lower() for cell in table.cells[name]]
            if {*verdicts} <= {"", *accepting, *rejecting}:
                return name, {row for row, verdict in enumerate(verdicts) if verdict in rejecting}
    return "", set()


def guess_digest(cell: str) -> str:
    """Give what a stamp keeps of a suggestion or a prediction. An empty cell gives nothing."""
    return digest(sorted(_names(cell)), 4) if cell.strip() else ""


class Origins(NamedTuple):
    """What a table's columns say of where each of its rows came from."""

    stamps: list[Stamp]  # empty if it has none
    sources: pd.Series | None  # as `_sources` gives them

    @classmethod
    def of(cls, table: Table) -> "Origins":
        """Read from a table's own columns where each of its labels came from."""
        column = table.find(STAMP)
        stamps = [Stamp.read(c, str(table.path)) for c in table.cells[column]] if column else []
        return cls(stamps, _sources(table, stamps))


def copied_rows(table: Table) -> set[int]:
    """Find the rows into which `predict --labels` or `coders` copied a person's label."""
    if list(table.cells) == ["id", "label", "probability", "votes"]:
        return set(range(len(table.cells)))
    sources = Origins.of(table).sources
    return set() if sources is None else set(np.flatnonzero(sources == "given").tolist())


def predicted_rows(
    table: Table, origins: Origins, column: str, multi_label: bool, is_data: bool
) -> set[int]:
    """Find the labels that a model gave and nobody corrected, or refuse if that cannot be told."""
    cells, (stamps, sources) = table.cells, origins
    is_batch = {"suggestion", "gibbs_error"} <= set(cells) or (
        sources is None and (any(stamp.version for stamp in stamps) or "role" in cells)
    )
    is_ours = "gibbs_error" in cells or cells.columns.str.startswith("p_").sum() > 1
    if sources is None and not (is_ours or stamps or table.find("prediction")) and is_data:
        return set()
    labels = _digests(cells[column])
    guesses = _guesses(table, column, stamps, multi_label)
    agree = (labels != "") & (True if guesses is None else labels == guesses)
    if sources is not None and (not is_data or is_ours or (sources == "given").any()):
        return set(np.flatnonzero((sources == "model") & agree).tolist())
    if is_batch:
        suggested = np.array([bool(stamp.guess) for stamp in stamps or [Stamp()] * len(cells)])
        is_renamed = not (table.find("suggestion", ID)) and suggested.sum() >= _FEWEST_ALIKE
        is_doubtful = column == "suggestion" or (is_renamed and agree[suggested].all())
    else:
        has_sign = guesses is not None or _has_probabilities(table, column, is_data)
        is_doubtful = has_sign and (is_ours or not is_data) and agree.mean() > 0.5
    if is_doubtful:
        as_guesses = bool(is_data and "gibbs_error" not in cells and is_ours)
        raise InputError(
            f"{table.path}: the column {column!r} seems to hold a model's predictions, and nothing "
            "says which of them a person gave. Pass the files that people labelled. If a person "
            "has checked every row, keep only the columns of ids and labels."
            + " If the columns p_* are a model's guesses beside people's labels, add --guess 'p_*'."
            * as_guesses
        )
    return set()


def _names(cell: str) -> list[str]:
    return [spreadsheet_key(name) for name in from_text(cell).split(JOINER)]


def _digests(cells: pd.Series) -> pd.Series:
    return cells.map({cell: guess_digest(cell) for cell in set(cells)})


def _sources(table: Table, stamps: list[Stamp]) -> pd.Series | None:
    """Give `given` or `model` for each row, if the table says so as `predict --labels` does."""
    for name, cells in table.cells.items():
        if {cell.strip().lower() for cell in cells[:20]} <= {"given", "model", ""}:
            values = cells.map(lambda cell: cell.strip().lower())
            kinds = set(values) - {""}
            is_named = name == table.find("source")
            if kinds in ({"given", "model"}, {"model"}) or (kinds == {"given"} and is_named):
                return values
    roles = pd.Series([stamp.role for stamp in stamps], dtype=object)
    if roles.isin([COPIED, PREDICTED]).any():
        return roles.map({COPIED: "given", PREDICTED: "model"}).set_axis(table.cells.index)
    return None


def _guesses(table: Table, column: str, stamps: list[Stamp], several: bool) -> pd.Series | None:
    """Give the digest of each row's prediction, from its stamp, its column or the probabilities."""
    if any(stamp.guess for stamp in stamps):
        return pd.Series([stamp.guess for stamp in stamps], table.cells.index)
    if (predicted := table.find("prediction")) and predicted != column:
        return _digests(table.cells[predicted])
    proba = table.cells.filter(regex="^p_").apply(pd.to_numeric, errors="coerce")
    if several or proba.shape[1] < 2 or not np.allclose(proba.sum(axis=1), 1, atol=0.05):
        return None
    return _digests(proba.idxmax(axis=1).str.removeprefix("p_"))


def _has_probabilities(table: Table, column: str, is_data: bool) -> bool:
    """Tell whether it has a column that only predictions have.

    The data may have such as predictors.
    """
    classes = {f"p_{name}" for cell in set(table.cells[column]) for name in _names(cell)}
    has_one = not is_data and not classes.isdisjoint(map(spreadsheet_key, table.cells.columns))
    return "gibbs_error" in table.cells or has_one
