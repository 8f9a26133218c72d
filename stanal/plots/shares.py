"""A table of shares or coefficients as people read it: in figures, and in a table of words."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanal.data.domains import cell_names
from stanal.data.formula import ALL_ROWS, NO_VALUE, period_starts
from stanal.plots.drawing import BLUE, COLOURS, caption, new_figure, tidy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FEWEST_PERIODS = 3  # that make a line
_MOST_LINES = 4  # in one panel, whose bands can still be told apart


def group_columns(table: pd.DataFrame) -> list[str]:
    """Give the columns that name the groups, which are those before `class`."""
    return list(table.columns[: table.columns.get_loc("class")])


def is_overall(table: pd.DataFrame) -> pd.Series:
    """Mask the rows that are for all the data's rows together."""
    return (table[group_columns(table)] == ALL_ROWS).all(axis=1)


def time_column(table: pd.DataFrame) -> str | None:
    """Find the column whose groups are periods, if there is one."""
    for column in group_columns(table):
        names = set(table[column]) - {ALL_ROWS, NO_VALUE}
        is_timed = len(names) >= _FEWEST_PERIODS and (starts := period_starts(names)).notna().all()
        if is_timed and starts.min().year >= 1600 and starts.max().year <= 2200:  # else, codes
            return column
    return None


def scope(population: bool) -> str:
    """Say what the shares are of."""
    return "the population that the rows are a sample of" if population else "the rows of this file"


def as_written(table: pd.DataFrame) -> pd.DataFrame:
    """Round shares as their file has them. Whatever is shown starts here, so that it agrees."""
    return table.round(6)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Write each share, and any difference, with its interval in one cell."""

    def cells(columns: list[str], form: str) -> list[str]:
        figures = (100 * table[columns]).itertuples(index=False)
        return [
            "" if np.isnan(row[0]) or (not any(row) and "+" in form) else form.format(*row)
            for row in figures
        ]

    columns = group_columns(table)
    shown = table[[*columns, "class"]].astype(object)
    shown.loc[is_overall(table), columns[:1]] = "(all rows)"
    shown["share, % (90% interval)"] = cells(["share", "low", "high"], "{:.1f} ({:.1f} to {:.1f})")
    if "difference" in table:
        names = ["difference", "difference_low", "difference_high"]
        shown["difference, points"] = cells(names, "{:+z.1f} ({:+z.1f} to {:+z.1f})")
    return shown.drop(columns=columns) if is_overall(table).all() else shown


def significant(table: pd.DataFrame, digits: int) -> pd.DataFrame:
    """Write a table's numbers to so many significant digits, as coefficients have any size."""

    def written(number: float) -> str:
        return np.format_float_positional(number, digits, fractional=False, trim="-")

    return table.assign(**table.select_dtypes("number").map(written))


def draw(table: pd.DataFrame, population: bool) -> "Figure":
    """Draw a line with a band over time, a row for each group, or else the classes by rank."""
    if is_overall(table).all():
        return ranked(table, population)
    if time := time_column(table):
        return _over_time(table[~table[time].isin([ALL_ROWS, NO_VALUE])], time, population)
    return _by_group(table, population)


def ranked(table: pd.DataFrame, population: bool) -> "Figure":
    """Draw the classes' shares of all the rows, from the largest."""
    table = table[is_overall(table)].sort_values("share", ascending=False, kind="stable")
    figure = new_figure(7, min(1.1 + 0.26 * len(table), 150))
    axes = figure.subplots()
    _rows(axes, np.arange(len(table)), table, BLUE)
    axes.set_yticks(range(len(table)), list(map(caption, table["class"])))
    axes.set_ylim(len(table) - 0.5, -0.5)
    figure.supxlabel(_axis_title(population), size=10)
    return figure


def _by_group(table: pd.DataFrame, population: bool) -> "Figure":
    """Draw a panel for each class, and in it a row for each group."""
    named = cell_names(table[group_columns(table)].to_numpy())
    places, groups = pd.factorize(np.where(is_overall(table), "(all rows)", named))
    names, classes = list(map(caption, groups)), table["class"].unique()
    columns = min(len(classes), 4)
    rows, margin = -(-len(classes) // columns), 0.6 + 0.08 * max(map(len, names))
    height = min(rows * (0.8 + 0.22 * len(names)) + 0.4, 150)
    figure = new_figure(max(2.4 * columns + margin, 6.5), height)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, name in zip(panels, classes, strict=False):
        own = (table["class"] == name).to_numpy()
        _rows(axes, places[own], table[own], [COLOURS[each] for each in is_overall(table)[own]])
        axes.set_title(caption(name, 30), fontsize=10)
    for axes in panels[len(classes) :]:
        axes.remove()
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    figure.supxlabel(_axis_title(population), size=10)
    return figure


def _over_time(table: pd.DataFrame, time: str, population: bool) -> "Figure":
    """Draw a panel for each class, with a line for each value of any other columns.

    Where those are many, each has panels of its own.
    """
    from matplotlib import dates

    others = [column for column in group_columns(table) if column != time]
    line = pd.Series(cell_names(table[others].to_numpy()) if others else "", table.index)
    panel = table["class"].map(lambda name: caption(name, 30))
    keys = [pd.factorize(table["class"])[0]]
    if line.nunique() > _MOST_LINES:
        keys, panel = [*keys, pd.factorize(line)[0]], panel + ": " + line.map(caption)
        line = line.str[:0]
    panels = table.assign(**{time: period_starts(table[time])}).groupby(keys)
    columns = 2 if len(panels) in (2, 4) else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = new_figure(max(9, 3.3 * columns), min(2.6 * rows + 0.9, 150))
    for place, (_, own) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        for colour, name in zip(COLOURS, line.unique(), strict=False):
            each = own[line[own.index] == name].sort_values(time)
            share, low, high = 100 * each[["share", "low", "high"]].to_numpy().T
            axes.fill_between(each[time], low, high, color=colour, alpha=0.18, linewidth=0)
            axes.plot(each[time], share, "o-", color=colour, markersize=3)
        locator = dates.AutoDateLocator(minticks=2, maxticks=7)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        axes.set_title(panel[own.index[0]], fontsize=10)
        axes.set_ylim(0, max(105 * own["high"].max(), 1))
        tidy(axes)
    if line.nunique() > 1:
        names = list(map(caption, line.unique()))
        figure.legend(axes.get_lines(), names, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel(_axis_title(population), size=10)
    return figure


def _rows(axes: "Axes", places: np.ndarray, table: pd.DataFrame, colours: str | list[str]) -> None:
    axes.hlines(places, 100 * table["low"], 100 * table["high"], colors=colours, linewidth=2.5)
    axes.plot(100 * table["share"], places, "o", color="black", markersize=4)
    axes.set_xlim(0, max(105 * table["high"].max(), 1))
    tidy(axes)


def _axis_title(population: bool) -> str:
    return f"Share of {scope(population)}, % (with 90% interval)"
