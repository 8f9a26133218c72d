"""Draw what `measures` found. No figure is registered with pyplot, so none needs closing."""

import io
import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from stanal.arrays import Json
from stanal.messages import printable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE = "#1f63a8"
# After Okabe and Ito's, which readers with any colour vision can tell apart.
COLOURS = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_INTERVALS = "(median, 50% and 90% intervals)"


def new_figure(width: float, height: float) -> "Figure":
    """Make a figure of this size in inches, which pyplot does not keep."""
    from matplotlib.figure import Figure

    if "ipykernel" in sys.modules:  # a notebook shows no figure until pyplot has made one
        from matplotlib import pyplot

        pyplot.close(pyplot.figure())
    return Figure(figsize=(width, height), layout="constrained")


def rendered(figure: "Figure", kind: str) -> bytes:
    """Give a figure as the bytes of a file of this kind, such as "png"."""
    import matplotlib

    content = io.BytesIO()
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        metadata = {"Date": None} if kind == "svg" else {"Software": "stanal, with Matplotlib"}
        figure.savefig(content, format=kind, dpi=130, metadata=metadata)
    return content.getvalue()


def caption(text: object, longest: int = 40) -> str:
    """Make a label of users' text: short, on one line, and never read as mathematics."""
    line = printable(" ".join(str(text).split()))
    return (line if len(line) <= longest else line[: longest - 1] + "…").replace("$", r"\$")


def tidy(axes: "Axes") -> None:
    """Give axes a light grid, and no frame above or to the right."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def axis_limits(means: ArrayLike, lows: ArrayLike, highs: ArrayLike) -> tuple[float, float]:
    """Give limits that show the means, and as much of their intervals as leaves them apart."""
    least, most = np.nanmin(np.asarray(means)), np.nanmax(np.asarray(means))
    slack = max(0.5 * (most - least), 0.03 * abs(most), 1e-3)
    low = max(np.nanmin(np.append(lows, least)), least - slack)
    high = min(np.nanmax(np.append(highs, most)), most + slack)
    margin = max(0.05 * (high - low), 0.1 * slack)
    return max(low - margin, 0), min(high + margin, max(most, 100))


def pooling(shown: Json) -> "Figure":
    """Draw each domain's pull, and the parameters behind it, from `measures.pooling`."""
    heights = [min(1.3 + 0.28 * len(shown["domains"]), 40), *[2.2] * len(shown["sharing"])]
    figure = new_figure(6.5, sum(heights))
    axes, *below = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    _intervals(axes, map(caption, shown["domains"]), 100 * np.array(shown["quantiles"]))
    axes.set(xlim=(-2, 102), xlabel=f"Pull to the shared model, % {_INTERVALS}")
    for panel, each in zip(below, shown["sharing"], strict=True):
        _before_and_after(panel, each)
        panel.legend(frameon=False)
    return figure


def prior(shown: list[Json]) -> "Figure":
    """Draw each parameter's prior beside its posterior, from `measures.before_and_after`."""
    if not shown:
        return _notice("This model has no parameters above its domains.")
    columns = min(len(shown), 3)
    rows = -(-len(shown) // columns)
    figure = new_figure(3.3 * columns + 0.5, 2.1 * rows + 0.4)
    for place, each in enumerate(shown, 1):
        _before_and_after(figure.add_subplot(rows, columns, place), each)
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
    return figure


def words(shown: Json) -> "Figure":
    """Draw the words' effects with their intervals, from `measures.words`."""
    if not (panels := shown["panels"]):
        return _notice("No labelled words yet.")
    labels = [
        [caption(word[:30] + note, 70) for word, note in zip(p["words"], p["notes"], strict=True)]
        for p in panels
    ]
    width = sum(3.4 + 0.075 * max(map(len, each)) for each in labels)
    figure = new_figure(max(width, 6.5), 1.3 + 0.24 * len(labels[0]))
    every = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, panel, names in zip(every, panels, labels, strict=True):
        axes.axvline(0, color="grey", linewidth=1)
        _intervals(axes, names, np.array(panel["quantiles"]))
        axes.set_title(panel["title"], fontsize=10)
    figure.supxlabel(
        f"{shown['unit']}, towards {caption(shown['towards'], 25)} {_INTERVALS}", size=10
    )
    return figure


def calibration(shown: Json) -> "Figure":
    """Draw each class's reliability curve, from `measures.calibration`."""
    curves, columns = shown["curves"], min(len(shown["curves"]), 3)
    rows = -(-len(curves) // columns)
    figure = new_figure(max(3.2 * columns + 0.4, 4.8), (4.2 if columns == 1 else 3.3) * rows + 0.6)
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=(4, 1) * rows)
    for place, curve in enumerate(curves):
        expected, observed, low, high, items = np.array(curve["points"]).T
        row, column = divmod(place, columns)
        axes = figure.add_subplot(grid[2 * row, column])
        below = figure.add_subplot(grid[2 * row + 1, column], sharex=axes)
        axes.plot([0, 1], [0, 1], "--", color="grey")
        axes.vlines(expected, low, high, color=BLUE)
        axes.plot(expected, observed, "o-", color=BLUE, markersize=4)
        axes.set_title(f"{caption(curve['name'], 22)}: error {curve['error']:.3f}", fontsize=10)
        axes.tick_params(labelbottom=False)
        below.bar(expected, items, width=0.04, color="grey")
        if not column:
            axes.set_ylabel("Fraction with the class")
            below.set_ylabel("Items")
        tidy(axes)
        tidy(below)
    some = f", and the {len(curves)} worst of {shown['classes']} classes" * (
        len(curves) < shown["classes"]
    )
    if shown["classes"] > 1:
        figure.suptitle(f"Calibration error {shown['error']:.3f}{some}", size=11)
    figure.supxlabel("Probability given to the class (bars are 95% intervals)", size=10)
    return figure


def _notice(text: str) -> "Figure":
    figure = new_figure(6.5, 1)
    figure.text(0.5, 0.5, text, ha="center")
    return figure


def _intervals(axes: "Axes", names: Iterable[str], quantiles: np.ndarray) -> None:
    lowest, low, middle, high, highest = quantiles
    rows = np.arange(len(middle))
    axes.hlines(rows, lowest, highest, color=BLUE, linewidth=1)
    axes.hlines(rows, low, high, color=BLUE, linewidth=4)
    axes.plot(middle, rows, "o", color="black", markersize=4)
    axes.set_yticks(rows, list(names))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    tidy(axes)


def _before_and_after(axes: "Axes", shown: Json) -> None:
    axes.stairs(shown["prior"], shown["edges"], fill=True, color="0.8", label="prior")
    if shown["point"] is None:
        axes.stairs(shown["posterior"], shown["edges"], color=BLUE, linewidth=2, label="posterior")
    else:
        axes.axvline(shown["point"], color=BLUE, linewidth=2, label="the approximation's value")
    if shown["hardly_moved"]:
        axes.set_title("The labels have hardly moved this", fontsize=10)
    axes.set(xlabel=caption(shown["title"]), yticks=[])
    axes.set_xscale("log" if shown["logarithmic"] else "linear")
    axes.spines[["top", "right", "left"]].set_visible(False)


def finds_figure(curve: "pd.DataFrame", name: object) -> "Figure":
    """Draw a search's finds against the texts read, and those that reading on is likely to add."""
    figure = new_figure(7, 4.2)
    axes, so_far, ahead = figure.subplots(), curve[curve["low"].isna()], curve.dropna()
    axes.step(so_far["read"], so_far["found"], where="post", color=BLUE, label="So far")
    if len(ahead) > 1:
        colour, read = COLOURS[1], ahead["read"]
        axes.plot(read, ahead["found"], "--", color=colour, label="If the reading goes on")
        band = ahead["low"], ahead["high"]
        axes.fill_between(read, *band, color=colour, alpha=0.2, lw=0, label="Its 90% interval")
    axes.set(xlabel="Texts read in the order of the search", ylabel=f"Found of {caption(name)}")
    axes.set(xlim=(0, curve["read"].max()), ylim=(0, None))
    axes.locator_params(integer=True)
    axes.legend(loc="lower right", frameon=False)
    tidy(axes)
    return figure
