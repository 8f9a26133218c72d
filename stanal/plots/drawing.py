"""Draw what `measures` found. No figure is registered with pyplot, so none needs closing."""

from typing import TYPE_CHECKING

import numpy as np

from stanal.arrays import Json
from stanal.messages import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE = "#1f63a8"


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def caption(text: object, longest: int = 40) -> str:
    """Users' text as a label: short, on one line, and never read as mathematics."""
    line = printable(" ".join(str(text).split()))
    return (line if len(line) <= longest else line[: longest - 1] + "…").replace("$", r"\$")


def tidy(axes: "Axes") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)


def pooling(shown: Json) -> "Figure":
    rows = np.arange(len(shown["domains"]))
    lowest, low, middle, high, highest = 100 * np.array(shown["quantiles"])
    figure = new_figure(6.5, min(1.3 + 0.28 * len(rows), 40))
    axes = figure.subplots()
    axes.hlines(rows, lowest, highest, color=BLUE, linewidth=1)
    axes.hlines(rows, low, high, color=BLUE, linewidth=4)
    axes.plot(middle, rows, "o", color="black", markersize=4)
    axes.set_yticks(rows, [caption(name) for name in shown["domains"]])
    axes.set(
        xlim=(-2, 102),
        ylim=(len(rows) - 0.5, -0.5),
        xlabel="Pull to the shared model, % (median, 50% and 90% intervals)",
    )
    tidy(axes)
    return figure


def words(shown: Json) -> "Figure":
    panels, domains = shown["panels"], [caption(name, 20) for name in shown["domains"]]
    if not panels:
        figure = new_figure(6.5, 1)
        figure.text(0.5, 0.5, "No labelled words yet.", ha="center")
        return figure
    longest = max(len(caption(word)) for panel in panels for word in panel["words"])
    width = max(2.2 + 0.075 * longest + min(0.22 * len(domains), 12), 4.5)
    figure = new_figure(width * len(panels), 1.8 + 0.24 * len(panels[0]["words"]))
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        reach = np.abs(panel["values"]).max() or 1
        image = axes.pcolormesh(panel["values"], cmap="RdBu", vmin=-reach, vmax=reach)
        axes.set_xticks(
            np.arange(len(domains)) + 0.5, domains, rotation=45, ha="right", rotation_mode="anchor"
        )
        axes.set_yticks(np.arange(len(panel["words"])) + 0.5, [caption(w) for w in panel["words"]])
        axes.invert_yaxis()
        axes.set_title(panel["title"], fontsize=10)
        figure.colorbar(image, label=caption(shown["towards"]))
    return figure


def calibration(shown: Json) -> "Figure":
    confidence, accuracy, low, high, items = np.array(shown["points"]).T
    figure = new_figure(4.8, 4.6)
    axes, below = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    start = np.floor(10 * confidence.min()) / 10
    axes.plot([start, 1], [start, 1], "--", color="grey", label="perfect calibration")
    axes.vlines(confidence, low, high, color=BLUE)
    axes.plot(confidence, accuracy, "o-", color=BLUE, label="observed, 95% interval")
    axes.set_ylabel("Accuracy")
    axes.set_title(f"Calibration error {shown['error']:.3f}", fontsize=10)
    axes.legend(frameon=False)
    below.bar(confidence, items, width=0.03, color="grey")
    below.set(xlabel="Probability of the predicted class", ylabel="Items")
    tidy(axes)
    tidy(below)
    return figure
