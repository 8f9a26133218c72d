"""The active study in numbers, words and pictures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanal.arrays import Json
from stanal.plots.drawing import COLOURS, axis_limits, new_figure, tidy
from stanal.plots.page import Part, Picture, Section
from stanal.studies.corpus import Corpus, Split, describe_splits
from stanal.studies.report import (
    Estimate,
    Study,
    compared_text,
    curve_area,
    labels_needed,
    metric_name,
    portrait_sections,
    too_few_repeats,
)
from stanal.studies.runner import RunOutcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CONDITION = ["setting", "batch", "model"]
_LINES = ("-", "--", "-.", ":")


def summarise(results: pd.DataFrame, metric: str, goal: float | None) -> pd.DataFrame:
    """Give each strategy's `area`, `final` score, `labels_needed`, and area minus each other's.

    With several models, `area_minus_model` and `log_loss_minus_model` pair each with each other.
    """
    rows, scored = [], results[results["metric"] == metric]
    for (setting, batch, model), part in scored.groupby(_CONDITION, sort=False):
        curves = {
            strategy: runs.pivot(index="repeat", columns="labels", values="value")
            for strategy, runs in part.groupby("strategy", sort=False)
        }
        areas = {name: _areas(curve) for name, curve in curves.items()}
        finals = {name: curve.iloc[:, -1] for name, curve in curves.items()}
        aim = goal or finals.get("random", min(finals.values(), key=np.mean)).mean()
        for name, curve in curves.items():
            estimates = {
                ("area", ""): Estimate.of(areas[name], metric),
                ("final", ""): Estimate.of(finals[name], metric),
                ("labels_needed", ""): _needed(curve, aim),
                **{
                    ("area", o): Estimate.of(areas[name] - areas[o], metric, True)
                    for o in curves
                    if o != name
                },
            }
            place = {"setting": setting, "batch": batch, "strategy": name}
            estimates |= _against_models(results, place, model, metric)
            place |= {"model": model, "goal": aim}
            rows += [
                {**place, "measure": measure, "minus": minus, **estimate._asdict()}
                for (measure, minus), estimate in estimates.items()
            ]
    return pd.DataFrame(rows)


def _areas(curves: pd.DataFrame) -> pd.Series:
    return curves.apply(lambda row: curve_area(row.index.to_numpy(), row.to_numpy()), axis=1)


def _against_models(
    results: pd.DataFrame, place: Json, model: str, metric: str
) -> dict[tuple[str, str], Estimate]:
    """Pair a model's mean score and log loss along its curve with each other model's, by repeat."""
    alike, estimates = results[(results[list(place)] == pd.Series(place)).all(axis=1)], {}
    for measure, name in {"area_minus_model": metric, "log_loss_minus_model": "log_loss"}.items():
        areas = {
            other: _areas(rows.pivot(index="repeat", columns="labels", values="value"))
            for other, rows in alike[alike["metric"] == name].groupby("model", sort=False)
        }
        for other in areas.keys() - {model}:
            estimates[measure, other] = Estimate.of(areas[model] - areas[other], name, True)
    return dict(sorted(estimates.items()))


def _needed(curves: pd.DataFrame, goal: float) -> Estimate:
    """Count the labels with which the mean curve reaches the goal, or give NaN if it does not.

    The interval is by a bootstrap over the repeats.
    """
    labels, scores = curves.columns.to_numpy(), curves.to_numpy()
    resamples = np.random.default_rng(0).integers(len(scores), size=(400, len(scores)))
    draws = np.sort([labels_needed(labels, scores[rows].mean(axis=0), goal) for rows in resamples])
    low, high = draws[[10, 389]] if len(scores) > 2 else (np.nan, np.nan)
    return Estimate(labels_needed(labels, scores.mean(axis=0), goal), low, high)


def _needed_text(needed: Estimate) -> str:
    if np.isnan(needed.mean):
        return "not reached"
    high = "more" if np.isnan(needed.high) else f"{needed.high:.0f}"
    interval = "" if np.isnan(needed.low) else f" ({needed.low:.0f} to {high})"
    return f"{needed.mean:.0f}{interval}"


def answer(summary: pd.DataFrame, metric: str, repeats: int) -> Iterator[str]:
    """Yield the study's findings in words, a paragraph for each setting, batch size and model."""
    excuse, models = too_few_repeats(repeats), summary["model"].unique().tolist()
    for (setting, batch, model), part in summary.groupby(_CONDITION, sort=False):
        estimates = _lookup(part)
        names = list(part["strategy"].unique())
        ranked = sorted(names, key=lambda name: -estimates[name, "area", ""].mean)
        ours = "maxgec" if "maxgec" in names else ranked[0]
        rivals = [name for name in ranked if name not in (ours, "random")][:1]
        if "random" in names and ours != "random":
            rivals.insert(0, "random")
        needs = " and ".join(
            f"{name} {_needs(estimates[name, 'labels_needed', ''].mean)}"
            for name in [ours, *rivals[:1]]
        )
        score, goal = metric_name(metric), part["goal"].iloc[0]
        area = estimates[ours, "area", ""].text()
        sentences = [
            f"{_condition(setting, batch, model, models)}, to reach {goal:.1%} {score}, {needs}.",
            f"The mean {score} of {ours} along its learning curve is {area}.",
        ]
        for rival in rivals:
            lead = estimates[ours, "area", rival]
            who = "random picks" if rival == "random" else f"{rival}, the best other strategy"
            verdict = "Against" if excuse else f"That is {lead.verdict()}"
            sentences.append(f"{verdict} {who}: {lead.text(signed=True)} points.")
        for rival in models[: models.index(model)]:
            if gap := estimates.get((ours, "area_minus_model", rival)):
                loss = estimates.get((ours, "log_loss_minus_model", rival))
                sentences.append(
                    f"Along it, {compared_text(model, rival, metric, gap, loss, not excuse)}"
                )
        if excuse and rivals:
            sentences.append(f"But {excuse}")
        yield " ".join(sentences)


def sections(
    corpus: Corpus, splits: list[Split], outcomes: list[RunOutcome], study: Study, portrayed: str
) -> list[Section]:
    """Give the sections of the study's report."""
    result, models = [], study.results["model"].unique().tolist()
    for (setting, batch, model), part in study.results.groupby(_CONDITION, sort=False):
        summary = study.summary.groupby(_CONDITION).get_group((setting, batch, model))
        number = f"-{models.index(model) + 1}" * (len(models) > 1)
        parts: list[Part] = [
            Picture(f"curves-{setting}-{batch}{number}", _figure(part, corpus)),
            "The area is the mean score along the curve, in points. Labels needed are read from "
            "the mean curve, with straight lines between its points, and bootstrapped over the "
            "repeats.",
            _table(summary),
        ]
        result.append(Section(_condition(setting, batch, model, models), parts))
    method = Section("Method", [describe_splits(corpus, splits), corpus.method, corpus.settings])
    return [*result, *portrait_sections(outcomes, f"after labelling by {portrayed}"), method]


def _lookup(part: pd.DataFrame) -> dict[tuple[str, str, str], Estimate]:
    return {
        (r.strategy, r.measure, r.minus): Estimate(r.mean, r.low, r.high) for r in part.itertuples()
    }


def _needs(labels: float) -> str:
    return "does not get there" if np.isnan(labels) else f"needs {labels:.0f} labels"


def _condition(setting: str, batch: int, model: str, models: list[str]) -> str:
    return {
        "batch": f"In batches of {batch}",
        "adaptive": f"One label at a time (scored every {batch})",
        "non-adaptive": f"With all picks made at the start (scored every {batch})",
    }[setting] + f", with {model}" * (len(models) > 1)


def _table(summary: pd.DataFrame) -> pd.DataFrame:
    estimates, rows = _lookup(summary), []
    for name in summary["strategy"].unique():
        row = {"Strategy": name, "Area": estimates[name, "area", ""].text()}
        for other in ("random", "maxgec"):
            if other in set(summary["strategy"]):
                row[f"Minus {other}"] = (
                    estimates[name, "area", other].text(signed=True) if other != name else ""
                )
        for other in summary["minus"][summary["measure"] == "area_minus_model"].unique():
            gap = estimates.get((name, "area_minus_model", other))
            row[f"Minus the model {other}"] = gap.text(signed=True) if gap else ""
        row["Final score"] = estimates[name, "final", ""].text()
        goal = f"Labels for {summary['goal'].iloc[0]:.1%}"
        row[goal] = _needed_text(estimates[name, "labels_needed", ""])
        rows.append(row)
    return pd.DataFrame(rows)


def _figure(part: pd.DataFrame, corpus: Corpus) -> "Figure":
    panels = [("labels", corpus.metric)]
    panels += [(corpus.cost_unit, corpus.metric)] if corpus.cost_unit else [("labels", "log_loss")]
    figure = new_figure(10, 4)
    for axes, (across, metric) in zip(figure.subplots(1, 2), panels, strict=True):
        scale, drawn = 1 if metric == "log_loss" else 100, []
        for number, (name, runs) in enumerate(
            part[part["metric"] == metric].groupby("strategy", sort=False)
        ):
            points = runs.groupby("labels")
            places = points[across].mean()
            mean, low, high = (
                scale * np.array([Estimate.of(v, metric) for _, v in points["value"]]).T
            )
            drawn.append([mean, low, high])
            colour = "grey" if name == "random" else COLOURS[number % len(COLOURS)]
            label = name if (across, metric) == panels[0] else None
            axes.plot(
                places,
                mean,
                _LINES[number % len(_LINES)],
                color=colour,
                linewidth=2.2 if name == "maxgec" else 1.2,
                label=label,
            )
            if name in ("maxgec", "random"):
                axes.fill_between(places, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set(
            xlabel=f"{corpus.unit if across == 'labels' else across} labelled".capitalize(),
            ylabel=metric_name(metric, True),
            ylim=axis_limits(*np.hstack(drawn)),
        )
        tidy(axes)
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure
