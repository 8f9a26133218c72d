"""The domain study in numbers, words and pictures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanal.evaluation.metrics import LOWER_IS_BETTER
from stanal.evaluation.table import OVERALL
from stanal.plots.drawing import caption, new_figure, tidy
from stanal.studies.baselines import BASELINE
from stanal.studies.corpus import Corpus
from stanal.studies.report import Part, Picture, Section, portrait_sections, settings_text
from stanal.studies.runner import Outcome
from stanal.studies.splits import Split, describe_splits
from stanal.studies.summaries import Estimate, metric_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GROWING, LEFT_OUT = "growing", "left-out"
BEST_BASELINE = "best baseline"
_RIVALS = {
    "complete": "one model for all",
    "none": "a model for each",
    BEST_BASELINE: "the best scikit-learn baseline",
}
_LINES = {
    "partial": "-",
    "complete": "--",
    "none": ":",
    "pooled + per-domain": "-",
    "pooled": "--",
    "separate": ":",
}


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Each arm's mean, with an empty `minus`; and partial pooling minus each of its rivals."""
    rows = []
    overall = results[results["domain"] == OVERALL].dropna(subset="value")
    for (design, labels, metric), part in overall.groupby(
        ["design", "labels", "metric"], sort=False
    ):
        place = {"design": design, "labels": labels, "metric": metric}
        # Pair by left-out domain too, so that a failed run removes only its own pair.
        wide = part.pivot_table("value", ["repeat", "target"], ["model", "pooling"], sort=False)
        baselines = [arm for arm in wide if arm[0] == BASELINE]
        sign = -1 if metric in LOWER_IS_BETTER else 1
        best = max(baselines, key=lambda arm: sign * wide[arm].mean(), default=None)
        for model, pooling in wide:
            values = {"": wide[model, pooling]}
            if pooling == "partial":
                rivals = {
                    "complete": (model, "complete"),
                    "none": (model, "none"),
                    BEST_BASELINE: best,
                }
                values |= {
                    n: values[""] - wide[arm] for n, arm in rivals.items() if arm in list(wide)
                }
            for minus, series in values.items():
                estimate = Estimate.of(series.groupby("repeat").mean())
                arm = {"model": model, "pooling": pooling, "minus": minus}
                rows.append(place | arm | estimate._asdict())
    return pd.DataFrame(rows)


def answer(summary: pd.DataFrame, metric: str) -> Iterator[str]:
    differences = summary[(summary["metric"] == metric) & (summary["minus"] != "")]
    for model, own in differences.groupby("model", sort=False):
        growing = own[own["design"] == GROWING]
        if growing.empty:
            continue
        sentences = [f"For {model}, {_verdict(growing)}"]
        sizes = growing["labels"].min(), growing["labels"].max()
        for labels in dict.fromkeys(sizes):
            sentences.append(
                f"At {labels} labels a domain, the {metric_name(metric)} of partial pooling is, in "
                f"points, {_against(growing[growing['labels'] == labels])}."
            )
        new = own[own["design"] == LEFT_OUT]
        if len(new):
            labels = new["labels"].min()
            against = _against(new[new["labels"] == labels])
            sentences.append(f"In a new domain with {labels} labels it is {against}.")
        yield from sentences


def sections(
    corpus: Corpus, splits: list[Split], outcomes: list[Outcome], summary: pd.DataFrame, source: int
) -> list[Section]:
    designs = [
        (
            GROWING,
            "As labels grow",
            "Labels in each domain",
            "Every domain has the same number of labels, picked at random.",
        ),
        (
            LEFT_OUT,
            "In a new domain",
            "Labels in the new domain",
            f"One domain is left out, and scored alone. Each other domain has {source} labels.",
        ),
    ]
    result = []
    metrics = [m for m in (corpus.metric, "log_loss") if m in set(summary["metric"])]
    for design, title, axis, lead in designs:
        part = summary[summary["design"] == design]
        if len(part):
            parts: list[Part] = [lead, Picture(design, _figure(part, metrics, axis))]
            for metric in metrics:
                parts += [f"{metric_name(metric, True)}, with 95% intervals:", _table(part, metric)]
            result.append(Section(title, parts))
    method = [describe_splits(corpus, splits), corpus.method]
    if corpus.baselines:
        method.append(
            "The baselines are scikit-learn's logistic regression on the same features. "
            "Its C is chosen by five-fold cross-validation on the training labels: for accuracy "
            "where predictions are scored, and for log loss where probabilities are. The best "
            "baseline is the one with the best mean test score at each size, which favours it."
        )
    portraits = portrait_sections(outcomes, "with partial pooling and the most labels")
    return [*result, *portraits, Section("Method", [*method, settings_text(corpus.estimators)])]


def _verdict(growing: pd.DataFrame) -> str:
    def compared(rival: str) -> str:
        rows = growing[growing["minus"] == rival]
        found = {
            "better": rows["labels"][rows["low"] > 0],
            "worse": rows["labels"][rows["high"] < 0],
        }
        where = [
            f"{word} "
            + (
                "at every size"
                if len(sizes) == len(rows)
                else f"at {', '.join(map(str, sizes))} labels a domain"
            )
            for word, sizes in found.items()
            if len(sizes)
        ]
        return " and ".join(where) or "not clearly different"

    if growing["low"].isna().all():
        return "so few repeats cannot tell whether sharing helps."
    rows = growing[growing["minus"] == "none"]
    helps, hurts = (rows["low"] > 0).any(), (rows["high"] < 0).any()
    if helps and hurts:
        opening = "helps at some sizes and hurts at others"
    elif helps or hurts:
        opening = "helps" if helps else "hurts"
    else:
        opening = "makes no clear difference"
    return (
        f"sharing across domains {opening}. Against a model for each domain, partial pooling is "
        f"{compared('none')}; against one model for all, it is {compared('complete')}."
    )


def _against(rows: pd.DataFrame) -> str:
    return ", ".join(
        f"{Estimate(row.mean, row.low, row.high).text(signed=True)} against {_RIVALS[row.minus]}"
        for row in rows.itertuples()
    )


def _table(part: pd.DataFrame, metric: str) -> pd.DataFrame:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    scale, digits = (1, 3) if metric == "log_loss" else (100, 1)
    for row in part[part["metric"] == metric].itertuples():
        arm = (row.model, f"partial minus {row.minus}" if row.minus else row.pooling)
        cells = rows.setdefault(arm, {"Model": arm[0], "Pooling": arm[1]})
        cells[f"{row.labels} labels"] = Estimate(row.mean, row.low, row.high).text(
            scale, digits, bool(row.minus)
        )
    models = list(part["model"].unique())
    return pd.DataFrame(
        [rows[arm] for arm in sorted(rows, key=lambda a: (models.index(a[0]), "minus" in a[1]))]
    )


def _figure(part: pd.DataFrame, metrics: list[str], axis: str) -> "Figure":
    figure = new_figure(3 + 3.8 * len(metrics), 4)
    models = list(part["model"].unique())
    sizes = np.sort(part["labels"].unique())
    for axes, metric in zip(
        figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True
    ):
        means = part[(part["metric"] == metric) & (part["minus"] == "")]
        arms = means.groupby(["model", "pooling"], sort=False)
        scale = 1 if metric == "log_loss" else 100
        for number, ((model, pooling), rows) in enumerate(arms):
            colour = "grey" if model == BASELINE else f"C{models.index(model)}"
            places = np.searchsorted(sizes, rows["labels"]) + 0.12 * (number / len(arms) - 0.5)
            label = f"{caption(model)}, {pooling}" if metric == metrics[0] else None
            axes.plot(
                places, scale * rows["mean"], _LINES[pooling], marker=".", color=colour, label=label
            )
            axes.vlines(places, scale * rows["low"], scale * rows["high"], color=colour, alpha=0.35)
        axes.set_xticks(range(len(sizes)), sizes)
        axes.set(xlabel=axis, ylabel=metric_name(metric, True))
        if metric == "log_loss" and means["mean"].max() > 4 * means["mean"].min():
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" * (f"{x:e}"[0] in "235"))
            axes.set_ylim(0.8 * means["mean"].min(), 1.25 * means["mean"].max())
        tidy(axes)
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure
