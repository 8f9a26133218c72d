"""Dates as people write them in a table's cells."""

import warnings

import numpy as np
import pandas as pd

from stanal.errors import InputError

DAY_FIRST, MONTH_FIRST, PLAIN = "day first", "month first", "plain"
_DAY_AND_MONTH = r"^(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(?:\d{4}|\d\d)\b"
# A year of four digits beside a month or a quarter, so that no code or bare name passes for a date.
_WITH_YEAR = r"\d{4}[-/.]\d\d?(?:\D|$)|\d{4}-?q[1-4]$|\d\d?[-/.]\d{4}$|.*\b[a-z]{3,9}\b.*\b\d{4}\b"
_MOSTLY = 0.8  # a column with this share of dates is one of dates, with mistakes in it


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
