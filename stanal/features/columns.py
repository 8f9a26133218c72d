"""A table's numbers, dates and categories as predictors."""

import re
import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Inputs, Json
from stanal.errors import InputError
from stanal.features.text import folded
from stanal.features.transformer import Transformer
from stanal.messages import listed, log

# ------------------------------------------------------------------------------------------------
# Dates as people write them in a table's cells.

DAY_FIRST, MONTH_FIRST, PLAIN = "day first", "month first", "plain"
_DAY_AND_MONTH = r"^(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(?:\d{4}|\d\d)\b"
# A year of four digits beside a month or a quarter, so that no code or bare name passes for a date.
_WITH_YEAR = r"\d{4}[-/.]\d\d?(?:\D|$)|\d{4}-?q[1-4]$|\d\d?[-/.]\d{4}$|.*\b[a-z]{3,9}\b.*\b\d{4}\b"
_MOSTLY = (
    0.8  # a column with this share of dates, or of numbers, is such a column with mistakes in it
)


def date_order(cells: pd.Series) -> str:
    """Say in which order a column of lower-case texts has its dates, or nothing if it has none.

    It is PLAIN if no cell could be read in two ways. A column that does not show whether 1/2/2024
    is in January is refused.
    """
    cells = cells.drop_duplicates()
    first, second = cells.str.extract(_DAY_AND_MONTH).astype(float).T.to_numpy()
    if not (np.isfinite(first) | cells.str.match(_WITH_YEAR)).mean() >= _MOSTLY:
        return ""
    if np.isfinite(np.fmax(days(cells, DAY_FIRST), days(cells, MONTH_FIRST))).mean() < _MOSTLY:
        return ""
    if not np.isfinite(first).any():
        return PLAIN
    if (first > 12).any() == (second > 12).any():
        raise InputError(
            f"The column {cells.name!r} has dates such as {cells[np.isfinite(first)].iloc[0]!r}, "
            "and does not show whether the day or the month comes first. Write them like "
            "2024-12-31."
        )
    return DAY_FIRST if (first > 12).any() else MONTH_FIRST


def days(cells: pd.Series, order: str) -> np.ndarray:
    """Count the days from 1970 to each date. It is NaN for a cell that is no date in this order."""
    codes, distinct = pd.factorize(cells)
    texts = pd.Series(distinct, dtype=str)
    month = texts.str.extract(_DAY_AND_MONTH)[int(order == DAY_FIRST)].astype(float)
    texts = texts.where(texts.str.match(_WITH_YEAR) | (month <= 12) & (order != PLAIN), "")
    if order == DAY_FIRST:  # pandas's own dayfirst would also turn 2024-01-02 round
        texts = texts.str.replace(r"^(\d\d?)[-/. ]+(\d\d?)[-/. ]+", r"\2/\1/", regex=True)
    with warnings.catch_warnings(action="ignore"):  # of time zones that it does not know
        dates = pd.to_datetime(texts.str.upper(), errors="coerce", format="mixed", utc=True)
    since = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return since.to_numpy(float, na_value=np.nan)[codes]


# ------------------------------------------------------------------------------------------------
# A table's numeric and categorical columns as predictors.

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", ".", "-")
_LOCAL_NUMBER = re.compile(r"[-+]?\d[\d. ]*,[\d,.]+")
_COMMA_DECIMAL = "[-+]?([0-9]*|[1-9][0-9]{0,2}([. ][0-9]{3})+)(,[0-9]+)?([eE][-+]?[0-9]+)?"
_EITHER = "[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_UNIT = "[$¢£¥\u20a0-\u20c0%]"
_AMOUNT = (
    rf"^(?P<sign>[-+]?)(?P<before>{_UNIT})? ?(?P<number>[-+]?[\d., ]*\d) ?(?P<after>{_UNIT})?$"
)
_ZONE = r"(\d:\d\d(?::[\d.]+)?) ?(?:z|[-+]\d\d:?\d\d)\b"  # after a time of day
_POINT_DECIMAL = r"[-+]?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?([eE][-+]?[0-9]+)?"


class ColumnVectorizer(Transformer):
    """Categories become indicators, and so does being missing. Numbers are standardised.

    With `counts`, numbers stay as they are and a missing cell adds nothing. With `dates`, a column
    of dates is the number of days.
    """

    kind = "ColumnVectorizer"

    def __init__(self, counts: bool = False, dates: bool = False) -> None:
        self.counts = counts
        self.dates = dates

    def fit(self, X: Inputs, y: None = None) -> Self:
        frame = _named(X)
        if not len(frame.columns):
            raise InputError("There are no columns to predict from. Add some, or use the texts.")
        self.columns_ = [self._describe(frame[name]) for name in frame.columns]
        return self

    def transform(self, X: Inputs) -> sparse.csr_array:
        frame = _only(_named(X), [column["name"] for column in self.columns_])
        blocks = [_encode(frame[column["name"]], column) for column in self.columns_]
        return sparse.hstack(blocks, format="csr")

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        names = []
        for column in self.columns_:
            name = column["name"]
            if "levels" in column:
                names += [f"{name}={level or '(missing)'}" for level in column["levels"]]
            else:
                names += [name, f"{name}=(missing)"][: 1 + column["gaps"]]
        return np.array(names, dtype=object)

    def keep_features(self, kept: np.ndarray) -> None:
        """Forget the categories that are not in this mask. Columns of numbers stay."""
        start = 0
        for column in self.columns_:
            width = len(column["levels"]) if "levels" in column else 1 + column["gaps"]
            if "levels" in column:
                column["levels"] = list(compress(column["levels"], kept[start : start + width]))
            start += width

    def _describe(self, cells: pd.Series) -> Json:
        text = _text(cells)
        present = text[~text.isin(_MISSING)]
        numeric = pd.to_numeric(present, errors="coerce").notna() | present.str.fullmatch(
            _LOCAL_NUMBER
        )
        is_named = isinstance(cells.dtype, pd.CategoricalDtype)
        is_numeric = numeric.mean() >= _MOSTLY
        order = date_order(present) if self.dates and not (is_named or is_numeric) else ""
        if is_named or not (is_numeric or order):
            if not numeric.all() and present.str.match(r"\W*\d").mean() > 0.5:
                log.warning(
                    f"Warning: the column {cells.name!r} is read as categories, because "
                    f"{present[~numeric].iloc[0]!r} is not a plain number."
                )
            levels = sorted(set(text) - ({""} if self.counts else set()))
            return {"name": cells.name, "levels": levels}
        numbers = numbers_in(cells, order)
        if self.counts:
            return {"name": cells.name, "mean": 0.0, "scale": 1.0, "gaps": False}
        mean, scale = float(np.nanmean(numbers)), float(np.nanstd(numbers))
        gaps = bool(np.isnan(numbers).any())
        dated = {"dates": order} if order else {}
        # Two deviations make a number weigh as much as an even indicator (Gelman, 2008).
        return {"name": cells.name, "mean": mean, "scale": 2 * scale or 1.0, "gaps": gaps} | dated


def decimal_mark(cells: pd.Series, otherwise: str | None = None) -> str | None:
    """Give the mark that a column of texts shows its decimals by, or "" if it is not all numbers.

    Where either would do, as for 1.234 beside 17, it is `otherwise`, or else the point. For 1,234
    beside 17 it is then None, and the column is left to be refused.
    """
    text = _text(cells)
    present = text[~text.isin(_MISSING)]
    comma, point = (present.str.fullmatch(p).all() for p in (_COMMA_DECIMAL, _POINT_DECIMAL))
    if otherwise == "" or not (comma or point):
        return ""
    if comma != point:
        shown = "," if comma else "."
        if otherwise not in (None, shown) and present.str.fullmatch(_EITHER).any():
            log.warning(
                f"Warning: the column {cells.name!r} has the decimal mark {shown!r} here, but had "
                f"{otherwise!r} in the fit. Check numbers such as 1.234 in both."
            )
        return shown
    dotted = present[present.str.contains(".", regex=False)]
    if otherwise or not len(dotted):
        return otherwise
    if len(dotted) < len(present):
        log.warning(
            f"Warning: in the column {cells.name!r}, the point of {dotted.iloc[0]} is read as a "
            "decimal point. If it marks thousands, remove it."
        )
    return None if present.str.contains(",").any() else "."


def with_decimal_points(cells: pd.Series, mark: str | None) -> pd.Series:
    """Rewrite a column of texts, whose decimal mark is `mark`, with points and no thousands."""
    text = _text(cells)
    if not mark or not text.str.contains("," if mark == "." else r"[,.]|\d \d").any():
        return cells
    marks = str.maketrans(",", ".", ". ") if mark == "," else str.maketrans("", "", ",")
    return cells.where(text.isin(_MISSING), text.str.translate(marks)).astype(object)


def without_unit(cells: pd.Series) -> pd.Series:
    """Take the currency or percent sign off the cells that are amounts, such as `-$1,200`."""
    if cells.dtype.kind in "iufbM" or isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    parts = _text(cells).str.extract(_AMOUNT).fillna("")
    units = parts["before"] + parts["after"]
    if len(found := sorted(set(units) - {""})) > 1:
        raise InputError(
            f"The column {cells.name!r} has amounts in {listed(found)}. Put them in one unit."
        )
    return cells.astype(object).mask(units != "", parts["sign"] + parts["number"])


def numeric_columns(X: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Give the named columns of a table of text cells, as numbers."""
    numbers = _only(X, names).apply(numbers_in)
    for row, column in np.argwhere(numbers.isna().to_numpy()):
        raise InputError(f"{X.index[row]}: {names[column]!r} is empty, and this model needs it.")
    return numbers


def row_contents(X: Inputs) -> list[str]:
    """Give a text for each row, the same whether its cells were read as texts or as numbers."""
    frame, columns = _named(X), []
    for _, cells in frame.sort_index(axis=1).items():
        text = _text(cells)
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        columns.append(numbers.map(repr).where(numbers.notna() | text.isin(_MISSING), text))
    return ["\t".join(row) for row in zip(*columns, strict=True)] or [""] * len(frame)


def _only(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Give the named columns, in any letter case."""
    by_key = {name.casefold(): name for name in frame.columns}
    sources = [name if name in frame.columns else by_key.get(name.casefold()) for name in names]
    if absent := [name for name, source in zip(names, sources, strict=True) if source is None]:
        raise InputError(f"The model needs the column {listed(absent)}. Add it to the data.")
    return frame[sources].set_axis(list(names), axis=1)


def _named(X: Inputs) -> pd.DataFrame:
    return pd.DataFrame(X).rename(columns=str)


def _text(cells: pd.Series) -> pd.Series:
    written = cells.astype(object).where(cells.notna(), "").map(str)
    plain = {cell: folded(cell).replace("\u2212", "-") for cell in written.unique()}
    return written.map(plain).astype(str)


def numbers_in(cells: pd.Series, dates: str = "") -> np.ndarray:
    """Read cells as numbers, with NaN for a missing one. Given a `date_order`, they are days."""
    if not dates and cells.dtype.kind in "iuf" and not np.isinf(cells.dropna()).any():
        return cells.to_numpy(float, na_value=np.nan)
    text = _text(cells)
    missing = text.isin(_MISSING).to_numpy()
    if dates:
        numbers = days(text.mask(missing, ""), dates)
    else:
        plain = pd.to_numeric(text.mask(missing).str.removesuffix("%"), errors="coerce")
        numbers = plain.to_numpy(float, na_value=np.nan) / np.where(text.str.endswith("%"), 100, 1)
    for row in np.flatnonzero(~missing & ~np.isfinite(numbers)):
        as_before = f" with the {dates}, as its others are" * (dates not in ("", PLAIN))
        form = "2024-12-31" if dates else "1234.5 (a comma could mark decimals or thousands)"
        raise InputError(
            f"{place_of(cells, row)}: the column {cells.name!r} holds "
            f"{'dates' if dates else 'numbers'}, but {text.iloc[row]!r} is not one{as_before}. "
            f"Write it like {form}, or leave it empty."
        )
    return numbers


def values_in(cells: pd.Series) -> pd.Series | None:
    """Read a column as numbers or as dates, as people write them. For categories, give None."""
    if cells.dtype.kind == "M":
        return cells.dt.tz_localize(None)
    if cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.CategoricalDtype):
        cells = with_decimal_points(bare := without_unit(cells), decimal_mark(bare))
    [column] = ColumnVectorizer(dates=True).fit(cells.to_frame()).columns_
    if "levels" in column:
        return None
    return dates_in(cells) if "dates" in column else pd.Series(numbers_in(cells), cells.index)


def dates_in(cells: pd.Series) -> pd.Series:
    """Read cells as dates, each by its own clock, with NaT for a missing one."""
    text = _text(cells).str.replace(_ZONE, r"\1", regex=True)
    if not (order := date_order(present := text[~text.isin(_MISSING)])):
        raise InputError(
            f"The column {cells.name!r} holds {listed(present.unique()[:3]) or 'nothing'}, and no "
            "dates. Write them like 2024-12-31."
        )
    seconds = (numbers_in(text, order) * 86_400).round()
    return pd.Series(pd.to_datetime(seconds, unit="s"), cells.index)


def place_of(cells: pd.Series, row: np.integer) -> str:
    """Say where a cell is, by its file and line or by its frame's index."""
    return cells.index[row] if isinstance(cells.index[row], str) else f"Row {cells.index[row]}"


def _encode(cells: pd.Series, column: Json) -> sparse.csr_array:
    if "levels" in column:
        codes = pd.Index(column["levels"], dtype=object).get_indexer(_text(cells))
        rows = np.flatnonzero(codes >= 0)
        shape = (len(cells), len(column["levels"]))
        return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape)
    numbers = (numbers_in(cells, column.get("dates", "")) - column["mean"]) / column["scale"]
    both = np.column_stack([np.nan_to_num(numbers), np.isnan(numbers)])
    return sparse.csr_array(both[:, : 1 + column["gaps"]])
