"""The domain study in numbers, words and pictures."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import Json
from stanal.evaluation.metrics import LOWER_IS_BETTER
from stanal.evaluation.table import OVERALL
from stanal.messages import listed
from stanal.plots.drawing import COLOURS, axis_limits, caption, new_figure, tidy
from stanal.plots.page import Part, Picture, Section
from stanal.studies import adaptation
from stanal.studies.baselines import BASELINE
from stanal.studies.corpus import Corpus, Split, describe_splits
from stanal.studies.report import (
    Estimate,
    cautions,
    compared_text,
    metric_name,
    paired,
    portrait_sections,
    too_few_repeats,
)
from stanal.studies.runner import RunOutcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


GROWING, LEFT_OUT, TRANSFER = "growing", "left-out", "transfer"
BEST_BASELINE = "best baseline"
_RIVALS = {
    "complete": "one model for all",
    "none": "a model for each",
    BEST_BASELINE: "the best scikit-learn baseline",
}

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

_POOLED = ("", "complete", "none")  # the means, and the differences within one model
_BASELINES = (
    "The baselines are scikit-learn's logistic regression on the same features. Five-fold "
    "cross-validation on the training labels chooses its C, and whether a pooled one has an "
    "intercept for each domain: for accuracy where predictions are scored, and for log loss where "
    "probabilities are. The best baseline is the one with the best mean test score at each size, "
    "which favours it."
)


class Summaries(NamedTuple):
    """Each arm's mean, with an empty `minus`; and partial pooling minus each of its rivals."""

    overall: pd.DataFrame
    by_domain: pd.DataFrame  # where a domain is left out, that one
    transfer: pd.DataFrame  # from the labels of each `source` to each `domain`
    adaptation: pd.DataFrame  # as `adaptation.summarise` gives it


def summarise(results: pd.DataFrame) -> Summaries:
    """Give the means and paired differences: overall, by domain, and from domain to domain."""
    results = results.dropna(subset="value")
    is_overall, design = results["domain"] == OVERALL, results["design"]
    left_out = results[is_overall & (design == LEFT_OUT)]
    by_domain = [
        results[~is_overall & (design == GROWING)],
        left_out.assign(domain=left_out["target"]),
    ]
    transfers = results[~is_overall & (design == TRANSFER)]
    transfer = _summary(transfers, "source", "domain")
    elsewhere = transfers[transfers["source"] != transfers["domain"]]
    elsewhere = elsewhere.assign(
        balance=adaptation.AS_IT_IS,
        arm=adaptation.ONE_SOURCE,
        target=elsewhere.groupby(["source", "domain"]).ngroup().astype(str),
    )
    return Summaries(
        _summary(results[is_overall & design.isin([GROWING, LEFT_OUT])]),
        _summary(pd.concat(by_domain), "domain"),
        transfer.drop(columns=["design", "pooling", "minus"]),
        adaptation.summarise(pd.concat([elsewhere, results[design == adaptation.ADAPTATION]])),
    )


def opening(summaries: Summaries, metric: str, repeats: int, chance: float) -> str:
    """Give the first model's findings in one short paragraph."""
    summary = summaries.overall[summaries.overall["metric"] == metric]
    growing = summary[(summary["design"] == GROWING) & (summary["model"] != BASELINE)]
    if growing.empty:
        return "No model has a result."
    model = growing["model"].iloc[0]
    verdict = too_few_repeats(repeats) or _verdict(growing[growing["model"] == model], chance)
    adapted = adaptation.answer(summaries.adaptation, model, metric, repeats, chance)
    pair = next(model_differences(summaries.overall, metric, repeats, chance), "")
    return " ".join(filter(None, [f"For {model}, {verdict}", adapted, pair]))


def findings(summaries: Summaries, metric: str, repeats: int, chance: float) -> Iterator[str]:
    """Yield all the models' findings in words, a paragraph at a time."""
    summary, by_domain, _, adapted = summaries
    ours = summary[(summary["metric"] == metric) & (summary["model"] != BASELINE)]
    for model, of_model in ours.groupby("model", sort=False):
        growing = of_model[of_model["design"] == GROWING]
        if growing.empty:
            continue
        sentences = [f"For {model}, {too_few_repeats(repeats) or _verdict(growing, chance)}"]
        for labels in dict.fromkeys([growing["labels"].min(), growing["labels"].max()]):
            sentences.append(
                f"At {labels} labels a domain, the {metric_name(metric)} of partial pooling is, in "
                f"points, {_against(growing[growing['labels'] == labels])}."
            )
        new = of_model[of_model["design"] == LEFT_OUT]
        if len(new):
            labels = new["labels"].min()
            names = by_domain["domain"][by_domain["design"] == LEFT_OUT]
            against = _against(new[new["labels"] == labels])
            sentences.append(
                f"In a new domain with {labels} labels it is {against}. That is the mean over "
                f"leaving out {listed(names.unique())}."
            )
        yield " ".join(
            [*sentences, adaptation.answer(adapted, model, metric, repeats, chance)]
        ).strip()
    yield from model_differences(summary, metric, repeats, chance)


def model_differences(
    summary: pd.DataFrame, metric: str, repeats: int, chance: float
) -> Iterator[str]:
    """Compare each pair of models, under partial pooling and with the most labels."""
    rows = summary[(summary["design"] == GROWING) & (summary["pooling"] == "partial")]
    rows = rows[rows["labels"] == rows["labels"].max()]
    gaps = {
        (r.model, r.minus, r.metric): Estimate(r.mean, r.low, r.high) for r in rows.itertuples()
    }
    for rival, model in combinations(rows["model"].unique(), 2):
        if (model, rival, metric) not in gaps:
            continue
        lead, loss = gaps[model, rival, metric], gaps.get((model, rival, "log_loss"))
        text = compared_text(model, rival, metric, lead, loss, not too_few_repeats(repeats))
        if all(gaps[name, "", metric].is_at(chance) for name in (model, rival)):
            text = f"{rival} and {model} are both at chance, so there is no verdict."
        yield f"At {rows['labels'].iloc[0]} labels a domain, {text}"


def _summary(results: pd.DataFrame, *more: str) -> pd.DataFrame:
    keys = ["design", "labels", "metric", *more]
    rows = [
        dict(zip(keys, place, strict=True)) | row
        for place, part in results.groupby(keys, sort=False)
        for row in _compared(part, place[2], has_labels=place[1] > 0)
    ]
    return pd.DataFrame(rows, columns=[*keys, "model", "pooling", "minus", *Estimate._fields])


def _compared(part: pd.DataFrame, metric: str, has_labels: bool) -> Iterator[Json]:
    """Pair partial pooling with the other poolings, the other models and the best baseline.

    Where the scored domain has no label, a model for each domain has none at all, and is no rival.
    """
    wide = part.set_index(["repeat", "target", "model", "pooling"])["value"].unstack([2, 3])
    arms = list(dict.fromkeys(zip(part["model"], part["pooling"], strict=True)))
    sign = -1 if metric in LOWER_IS_BETTER else 1
    fair = [arm for arm in arms if has_labels or arm[1] not in ("none", "separate")]
    baselines = [arm for arm in fair if arm[0] == BASELINE]
    best = max(baselines, key=lambda arm: sign * wide[arm].mean(), default=None)
    for model, pooling in arms:
        rivals = {"complete": (model, "complete"), "none": (model, "none"), BEST_BASELINE: best}
        rivals |= {other: (other, pooling) for other, _ in arms if other != model}
        against = {
            n: arm for n, arm in rivals.items() if pooling == "partial" and arm and arm in fair
        }
        for minus, estimate in paired(wide, (model, pooling), against, metric):
            yield {"model": model, "pooling": pooling, "minus": minus, **estimate._asdict()}


def _verdict(growing: pd.DataFrame, chance: float) -> str:
    """Say at which sizes partial pooling differs, which is where the interval leaves out zero.

    Where it and its rival are both at chance, neither is called better.
    """
    means = growing[growing["minus"] == ""]
    learned = {
        (row.labels, row.pooling)
        for row in means.itertuples()
        if not Estimate(row.mean, row.low, row.high).is_at(chance)
    }
    if not learned:
        return "every pooling is at chance, so there is no verdict. Try more labels."

    def compared(rival: str, better: str, worse: str) -> str:
        rows = growing[growing["minus"] == rival]
        counts = rows["labels"].isin([n for n, pooling in learned if pooling in ("partial", rival)])
        sizes_where = {
            better: rows["labels"][counts & (rows["low"] > 0)],
            worse: rows["labels"][counts & (rows["high"] < 0)],
        }
        where = [
            f"{word} at every size"
            if len(sizes) == len(rows) > 1
            else f"{word} at {', '.join(map(str, sizes))} labels a domain"
            for word, sizes in sizes_where.items()
            if len(sizes)
        ]
        return " and ".join(where)

    sharing = compared("none", "helps", "hurts") or "makes no clear difference"
    pooling = compared("complete", "better", "worse") or "not clearly different"
    return (
        f"sharing across domains {sharing}, against a model for each domain. Against one model for "
        f"all, partial pooling is {pooling}."
    )


def _against(rows: pd.DataFrame) -> str:
    return ", ".join(
        f"{Estimate(row.mean, row.low, row.high).text(signed=True)} against {_RIVALS[row.minus]}"
        for row in rows[rows["minus"].isin(_RIVALS)].itertuples()
    )


def curves(means: pd.DataFrame, metrics: list[str], axis: str) -> "Figure":
    """Plot scores against labels, with a column for each model and a row for each score."""
    models, sizes = list(means["model"].unique()), np.sort(means["labels"].unique())
    figure = new_figure(max(3.3 * len(models), 4.5) + 0.4, 2.9 * len(metrics) + 0.7)
    grid = figure.subplots(len(metrics), len(models), squeeze=False, sharex=True)
    for row, metric in zip(grid, metrics, strict=True):
        scored = means[means["metric"] == metric].copy()
        scored[["mean", "low", "high"]] *= 1 if metric == "log_loss" else 100
        # Naive Bayes's log loss can be many times the others', and would flatten them.
        is_shared = metric != "log_loss" or scored["mean"].max() < 3 * scored["mean"].min()
        for axes, model in zip(row, models, strict=True):
            of_model = scored[scored["model"] == model]
            _lines(axes, of_model, sizes)
            if len(shown := scored if is_shared else of_model):
                axes.set_ylim(*axis_limits(shown["mean"], shown["low"], shown["high"]))
        row[0].set_ylabel(metric_name(metric, True))
    for top, bottom, model in zip(grid[0], grid[-1], models, strict=True):
        top.set_title(caption(model))
        bottom.set_xlabel(axis)
        bottom.legend(frameon=False, fontsize=9, loc="upper center", bbox_to_anchor=(0.5, -0.22))
    return figure


def transfer(scores: pd.DataFrame) -> "Figure":
    """Plot each domain's score, across, when the model learns from each domain, down."""
    in_domain = scores.reindex(scores.columns).to_numpy().diagonal()
    gaps, side = scores.to_numpy() - in_domain, min(0.55 * max(scores.shape), 11)
    reach = max(np.nanmax(abs(gaps), initial=0), 1)
    figure = new_figure(side + 3.2, side + 1.5)
    axes = figure.subplots()
    image = axes.pcolormesh(gaps, cmap="RdBu", vmin=-reach, vmax=reach)
    for (row, column), score in np.ndenumerate(scores) if len(in_domain) <= _MOST_WRITTEN else ():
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
    figure.colorbar(image, label="Points above the\ndomain's own labels")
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


def sections(
    corpus: Corpus,
    splits: list[Split],
    outcomes: list[RunOutcome],
    summaries: Summaries,
    source: int,
) -> list[Section]:
    """Give the sections of the study's report."""

    def rows(summary: pd.DataFrame, design: str, *metrics: str) -> pd.DataFrame:
        return summary[(summary["design"] == design) & summary["metric"].isin(metrics)]

    overall, by_domain, transfer, adapted = summaries
    metric, both = corpus.metric, (corpus.metric, "log_loss")
    growing = "Every domain has the same number of labels, picked at random."
    left_out = f"One domain is left out, and scored alone. Each other domain has {source} labels."
    found = findings(summaries, metric, len(splits), corpus.chance)
    by_title: dict[str, Iterable[Part]] = {
        "Findings": [*found, *corpus.guesses_alone(), *cautions(outcomes)],
        "As labels grow": _curves(
            rows(overall, GROWING, *both), metric, growing, "Labels in each domain"
        ),
        "By domain": _by_domain(rows(by_domain, GROWING, metric)),
        "In a new domain": _curves(
            rows(overall, LEFT_OUT, *both), metric, left_out, "Labels in the new domain"
        ),
        "By the domain left out": _by_left_out(rows(by_domain, LEFT_OUT, metric)),
        "Adapting to a new domain": adaptation.parts(adapted, metric, source),
        "How each domain's labels serve the others": _transfer(
            transfer[transfer["metric"] == metric]
        ),
    }
    method: list[Part] = [describe_splits(corpus, splits), corpus.method]
    method += [_BASELINES] * bool(corpus.baselines)
    return [
        *(Section(title, parts) for title, each in by_title.items() if (parts := list(each))),
        *portrait_sections(outcomes, "with partial pooling and the most labels"),
        Section("Method", [*method, corpus.settings]),
    ]


def _curves(part: pd.DataFrame, first: str, lead: str, axis: str) -> Iterator[Part]:
    if part.empty:
        return
    metrics = sorted(part["metric"].unique(), key=lambda metric: metric != first)
    yield f"{lead} The bars are 95% intervals. Those that are too long run off the figure."
    yield Picture(part["design"].iloc[0], curves(part[part["minus"] == ""], metrics, axis))
    for metric in metrics:
        of_metric = part[part["metric"] == metric]
        yield f"{metric_name(metric, True)}, with 95% intervals:"
        across = of_metric["labels"].astype(str) + " labels"
        yield _table(of_metric, {"Model": of_metric["model"], "Pooling": _arms(of_metric)}, across)


def _by_domain(part: pd.DataFrame) -> Iterator[Part]:
    most = part[(part["labels"] == part["labels"].max()) & part["minus"].isin(_POOLED)]
    for model, of_model in most.groupby("model", sort=False):
        yield f"{_heading(of_model, model)}, at {of_model['labels'].iloc[0]} labels a domain:"
        yield _table(of_model, {"Domain": of_model["domain"]}, _arms(of_model))


def _by_left_out(part: pd.DataFrame) -> Iterator[Part]:
    ours = part[(part["model"] != BASELINE) & part["minus"].isin(_POOLED)]
    for model, of_model in ours.groupby("model", sort=False):
        of_model = of_model.sort_values(["domain", "labels"], kind="stable")
        yield f"{_heading(of_model, model)}:"
        yield _table(
            of_model,
            {"Left out": of_model["domain"], "Its labels": of_model["labels"]},
            _arms(of_model),
        )


def _transfer(part: pd.DataFrame) -> Iterator[Part]:
    if part.empty:
        return
    yield (
        f"Each model has complete pooling, and {part['labels'].iloc[0]} labels of one domain "
        "alone. The colour compares each score with that from the scored domain's own labels, on "
        "the diagonal. transfer.csv has the intervals."
    )
    for number, (model, of_model) in enumerate(part.groupby("model", sort=False)):
        means = of_model.pivot(index="source", columns="domain", values="mean")
        yield f"{_heading(of_model, model)}:"
        yield Picture(TRANSFER + f"-{number + 1}" * bool(number), transfer(100 * means))


def _heading(part: pd.DataFrame, model: str) -> str:
    return f"{metric_name(part['metric'].iloc[0], True)}, of {model}"


def _arms(part: pd.DataFrame) -> pd.Series:
    return part["pooling"].where(part["minus"] == "", "partial minus " + part["minus"])


def _table(part: pd.DataFrame, down: dict[str, pd.Series], across: pd.Series) -> pd.DataFrame:
    """Put each summary's row in the cell that `down` and `across` name, differences last."""
    models = {name: place for place, name in enumerate(part["model"].unique())}
    order = pd.DataFrame({"model": part["model"].map(models), "minus": part["minus"] != ""})
    rows: dict[tuple, dict[str, object]] = {}
    for row in part.loc[order.sort_values(["model", "minus"], kind="stable").index].itertuples():
        names = {title: column[row.Index] for title, column in down.items()}
        scale, digits = (1, 3) if row.metric == "log_loss" else (100, 1)
        text = Estimate(row.mean, row.low, row.high).text(scale, digits, bool(row.minus))
        rows.setdefault(tuple(names.values()), dict(names))[across[row.Index]] = text
    return pd.DataFrame(rows.values())
