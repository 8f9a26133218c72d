"""The domain study's pictures."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanal.plots.drawing import COLOURS, caption, limits, new_figure, tidy
from stanal.studies.summaries import metric_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Each baseline looks like the pooling that it is nearest to.
_LOOKS = {
    "partial": 0,
    "complete": 1,
    "none": 2,
    "pooled + per-domain": 0,
    "pooled": 1,
    "separate": 2,
}
_STYLES = ("o-", "s--", "^:")
_MOST_WRITTEN = 20  # domains whose scores fit in their cells


def curves(means: pd.DataFrame, metrics: list[str], axis: str) -> "Figure":
    """A column for each model, so that no panel has over three lines, and a row for each score."""
    models, sizes = list(means["model"].unique()), np.sort(means["labels"].unique())
    figure = new_figure(max(3.3 * len(models), 4.5) + 0.4, 2.9 * len(metrics) + 0.7)
    grid = figure.subplots(len(metrics), len(models), squeeze=False, sharex=True)
    for row, metric in zip(grid, metrics, strict=True):
        scored = means[means["metric"] == metric].copy()
        scored[["mean", "low", "high"]] *= 1 if metric == "log_loss" else 100
        # Naive Bayes's log loss can be many times the others', and would flatten them.
        is_shared = metric != "log_loss" or scored["mean"].max() < 3 * scored["mean"].min()
        for axes, model in zip(row, models, strict=True):
            own = scored[scored["model"] == model]
            _lines(axes, own, sizes)
            if len(shown := scored if is_shared else own):
                axes.set_ylim(*limits(shown["mean"], shown["low"], shown["high"]))
        row[0].set_ylabel(metric_name(metric, True))
    for top, bottom, model in zip(grid[0], grid[-1], models, strict=True):
        top.set_title(caption(model))
        bottom.set_xlabel(axis)
        bottom.legend(frameon=False, fontsize=9, loc="upper center", bbox_to_anchor=(0.5, -0.22))
    return figure


def transfer(scores: pd.DataFrame) -> "Figure":
    """From the domains whose labels are learned from, down, to those that are scored, across."""
    own = scores.reindex(scores.columns).to_numpy().diagonal()
    gaps, side = scores.to_numpy() - own, min(0.55 * max(scores.shape), 11)
    reach = max(np.nanmax(abs(gaps), initial=0), 1)
    figure = new_figure(side + 3.2, side + 1.5)
    axes = figure.subplots()
    image = axes.pcolormesh(gaps, cmap="RdBu", vmin=-reach, vmax=reach)
    for (row, column), score in np.ndenumerate(scores) if len(own) <= _MOST_WRITTEN else ():
        ink = "white" if abs(gaps[row, column]) > 0.6 * reach else "black"
        text = "" if np.isnan(score) else f"{score:.0f}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=ink)
    across, down = ([caption(name, 20) for name in each] for each in (scores.columns, scores.index))
    axes.set_xticks(
        np.arange(len(across)) + 0.5, across, rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(np.arange(len(down)) + 0.5, down)
    axes.set(xlabel="Scored on", ylabel="Labels from")
    axes.invert_yaxis()
    figure.colorbar(image, label="Points above the domain's own labels")
    return figure


def _lines(axes: "Axes", means: pd.DataFrame, sizes: np.ndarray) -> None:
    for pooling, rows in means.groupby("pooling", sort=False):
        look = _LOOKS[pooling]
        places = np.searchsorted(sizes, rows["labels"]) + 0.05 * (look - 1)
        axes.plot(places, rows["mean"], _STYLES[look], color=COLOURS[look], label=pooling, ms=5)
        axes.vlines(places, rows["low"], rows["high"], color=COLOURS[look], alpha=0.5)
    axes.set_xticks(range(len(sizes)), sizes)
    axes.set_xlim(-0.3, len(sizes) - 0.7)
    tidy(axes)
