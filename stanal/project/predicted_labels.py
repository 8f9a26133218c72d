"""Which of a table's labels are a model's, by whichever of stanal's columns are left in it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.features.text import spreadsheet_key
from stanal.formats.cells import JOINER, from_text
from stanal.formats.spans import ID
from stanal.formats.stamp import COPIED, PREDICTED, STAMP, Stamp, digest
from stanal.formats.tables import Table

_FEWEST_ALIKE = 5  # labels that are all as suggested, and so are taken for the suggestions


def guess_digest(cell: str) -> str:
    """Give what a stamp keeps of a suggestion or a prediction. An empty cell gives nothing."""
    return digest(sorted(_names(cell)), 4) if cell.strip() else ""


class Origins(NamedTuple):
    """What a table's columns say of where each of its rows came from."""

    stamps: list[Stamp]  # empty if it has none
    sources: pd.Series | None  # as `_sources` gives them

    @classmethod
    def of(cls, table: Table) -> "Origins":
        column = table.find(STAMP)
        stamps = [Stamp.read(c, str(table.path)) for c in table.cells[column]] if column else []
        return cls(stamps, _sources(table, stamps))


def copied_rows(table: Table) -> set[int]:
    """Find the rows into which `predict --labels` copied a person's label."""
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
        raise InputError(
            f"{table.path}: the column {column!r} seems to hold a model's predictions, and nothing "
            "says which of them a person gave. Pass the files that people labelled. If a person "
            "has checked every row, keep only the columns of ids and labels."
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
    if (own := table.find("prediction")) and own != column:
        return _digests(table.cells[own])
    proba = table.cells.filter(regex="^p_").apply(pd.to_numeric, errors="coerce")
    if several or proba.shape[1] < 2 or not np.allclose(proba.sum(axis=1), 1, atol=0.05):
        return None
    return _digests(proba.idxmax(axis=1).str.removeprefix("p_"))


def _has_probabilities(table: Table, column: str, is_data: bool) -> bool:
    """Whether it has a column that only predictions have. The data may have such as predictors."""
    classes = {f"p_{name}" for cell in set(table.cells[column]) for name in _names(cell)}
    has_one = not is_data and not classes.isdisjoint(map(spreadsheet_key, table.cells.columns))
    return "gibbs_error" in table.cells or has_one
