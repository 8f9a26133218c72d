"""How many labels does selection save?"""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, Json
from stanal.errors import InputError
from stanal.features.vectorizers import Recipe
from stanal.messages import listed
from stanal.plots.drawing import COLOURS, axis_limits, new_figure, tidy
from stanal.plots.page import Part, Picture, Section
from stanal.settings import whole
from stanal.studies.corpora import Models, read_corpus
from stanal.studies.corpus import Arm, Corpus, Split, describe_splits, make_splits, score_rows
from stanal.studies.report import (
    Estimate,
    Study,
    cautions,
    compared_text,
    curve_area,
    failures_of,
    labels_needed,
    metric_name,
    output_folder,
    portrait_sections,
    tidy_results,
    too_few_repeats,
    write_study,
)
from stanal.studies.runner import Run, RunOutcome, carry_out

# ------------------------------------------------------------------------------------------------
# The active study in numbers, words and pictures.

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


# ------------------------------------------------------------------------------------------------
# How many labels does selection save?

SETTINGS = ("batch", "adaptive", "non-adaptive")
_BUDGET = 200


class Plan(NamedTuple):
    setting: str
    batch: int
    strategy: str
    initial: int
    budget: int

    @property
    def marks(self) -> list[int]:
        """The numbers of labels at which the model is scored."""
        return [*range(self.initial, self.budget, self.batch), self.budget]

    @property
    def fitted(self) -> Sequence[int]:
        """And those at which it is fitted."""
        one_by_one = self.setting == "adaptive" and self.strategy != "random"
        return range(self.initial, self.budget + 1) if one_by_one else self.marks


def study_active(
    X: Inputs,
    y: Column,
    domains: Column = None,
    *,
    out: str | os.PathLike[str] | None = None,
    model: Models = None,
    features: Recipe | None = None,
    descriptions: Mapping | None = None,
    strategies: Sequence[str] | None = None,
    setting: str | Sequence[str] = "batch",
    batch: int | Sequence[int] = 10,
    initial: int = 10,
    budget: int | None = None,
    goal: float | None = None,
    repeats: int = 5,
    test_size: float = 0.3,
    seed: int = 0,
    n_jobs: int = -1,
    scheduler: str | None = None,
) -> Study:
    """Simulate labelling by each strategy, and compare their learning curves.

    Parameters
    ----------
    X, y, domains : as for an estimator's `fit`.
    out : a folder for the results and a report. A study that was stopped resumes from it.
    model : an estimator, a .stan file, or "logistic", "naive-bayes" or "crf". A list of names, or
        a dict of estimators, compares several models too.
    features, descriptions : as the classifiers' `vectorizer` and `descriptions`.
    strategies : the names of those to compare. By default it is all.
    setting : "batch" picks `batch` rows at a time, "adaptive" one at a time, and "non-adaptive" all
        at the start. It may be a list.
    batch : the number of labels between scores, or a list of such numbers.
    initial : the number of random labels to start from.
    budget : the number of labels in all. By default it is 200 more.
    goal : the score, from 0 to 1, for which labels are counted. By default it is the last one of
        random picks.
    repeats : the number of random splits.
    test_size : a fraction of each domain, or a number of its rows.
    seed : of the splits and the fits.
    n_jobs : how many runs go at once. With -1 it is one for each core.
    scheduler : the address of a Dask cluster to run on.

    Returns
    -------
    A `Study`, with the `answer` in words, the `results`, their `summary` and any `failures`.

    Examples
    --------
    >>> design = {"strategies": ["maxgec", "random"], "budget": 20, "repeats": 2, "n_jobs": 1}
    >>> stanal.studies.study_active(texts, labels, **design).failures
    []
    """
    corpus = read_corpus(X, y, domains, model, features, descriptions, single=True)
    arms = [Arm(name, spec.pooling, spec) for name, spec in corpus.specs.items()]
    splits = make_splits(corpus, whole("repeats", repeats, 1), test_size, whole("seed", seed, 0))
    initial, capacity = whole("initial", initial, 0), min(len(split.pool) for split in splits)
    budget = min(initial + _BUDGET, capacity) if budget is None else whole("budget", budget, 1)
    if not initial < budget <= capacity:
        raise InputError(
            f"The budget ({budget}) must be above the initial labels ({initial}), and at most the "
            f"{capacity} labelled {corpus.unit} left once repeats and test rows are set aside."
        )
    if goal is not None and not 0 < goal <= 1:
        raise InputError(f"goal is a score from 0 to 1, such as 0.9, not {goal!r}.")
    plans = [
        Plan(mode, whole("batch", size, 1), strategy, initial, budget)
        for mode in _chosen("setting", setting, SETTINGS)
        for size in dict.fromkeys(np.atleast_1d(batch).tolist())
        for strategy in _chosen(
            "strategy", corpus.strategies if strategies is None else strategies, corpus.strategies
        )
    ]
    runs = [
        _run(arm, repeat, split, plan, repeat == 0 and plan == plans[0])
        for repeat, split in enumerate(splits)
        for arm in arms
        for plan in plans
    ]
    folder = output_folder(out)
    outcomes = carry_out(corpus, runs, folder, n_jobs, scheduler)
    results = tidy_results(outcomes)
    summary = summarise(results, corpus.metric, goal)
    findings = [*answer(summary, corpus.metric, repeats), *corpus.guesses_alone()]
    study = Study(
        "\n".join([*findings, *cautions(outcomes)]), results, summary, failures_of(outcomes)
    )
    if folder is not None:
        parts = sections(corpus, splits, outcomes, study, plans[0].strategy)
        write_study(study, "How many labels does selection save?", parts, folder)
    return study


def simulate(corpus: Corpus, arm: Arm, split: Split, plan: Plan, portray: bool) -> Json:
    """Make one learning curve by a Learner's rounds. It reads only the picked rows' labels.

    The result has the test `scores` at each number of labels, the `picks` in their order and, if
    `portray` asks for it, a `portrait`: the values for the report's pictures of the last fit.
    """
    rows = np.concatenate([split.pool, split.extra])
    learner = corpus.learner(arm, rows, split.seed)
    learner.effort = learner.effort._replace(steady=True)
    learner.withhold(np.arange(len(split.pool), len(rows)))  # nobody could answer for these
    # Positions among the rows. The pool is in a random order, which every strategy starts with.
    picks = np.arange(plan.budget if plan.strategy == "random" else plan.initial)
    ahead = {"adaptive": 1, "batch": plan.batch, "non-adaptive": plan.budget}[plan.setting]
    scores = []
    for count in plan.fitted:
        labelled = rows[picks[:count]]
        learner.teach(picks[:count], corpus.labels[labelled])
        if count in plan.marks:
            point = {"labels": count}
            if corpus.cost_unit:
                point[corpus.cost_unit] = corpus.cost(labelled)
            fit = learner.quick_fit
            metrics = corpus.scores(split.test, corpus.predict(arm, fit, split.test))
            scores += [point | row for row in score_rows(metrics, fit, learner.effort)]
        if len(picks) == count < plan.budget:
            size = min(ahead, plan.budget - count)
            picks = np.concatenate([picks, learner.next_batch(size, plan.strategy)])
    portrait = corpus.portrait(arm, learner, split.test) if portray else None
    return {"scores": scores, "picks": rows[picks].tolist(), "portrait": portrait}


def _run(arm: Arm, repeat: int, split: Split, plan: Plan, portray: bool) -> Run:
    about = {"setting": plan.setting, "batch": plan.batch, "strategy": plan.strategy}
    about |= {"model": arm.model, "repeat": repeat}
    halfway = (plan.initial + plan.budget) // 2
    short = plan._replace(setting="batch", initial=halfway)
    short = short._replace(budget=min(halfway + plan.batch, plan.budget))
    trial = Run(about, simulate, (arm, split, short, False), len(short.fitted))
    return Run(about, simulate, (arm, split, plan, portray), len(plan.fitted), trial)


def _chosen(kind: str, given: str | Sequence[str], known: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    if not names or set(names) - set(known):
        raise InputError(
            f"Each {kind} must be one of {listed(known, 20)}; got {listed(names) or 'none'}."
        )
    return names
