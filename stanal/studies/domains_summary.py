"""The domain study in numbers, and the answer that follows from them."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from stanal.arrays import Json
from stanal.evaluation.metrics import LOWER_IS_BETTER
from stanal.evaluation.table import OVERALL
from stanal.messages import listed
from stanal.studies.baselines import BASELINE
from stanal.studies.summaries import Estimate, metric_name, too_few_repeats

GROWING, LEFT_OUT, TRANSFER = "growing", "left-out", "transfer"
BEST_BASELINE = "best baseline"
_RIVALS = {
    "complete": "one model for all",
    "none": "a model for each",
    BEST_BASELINE: "the best scikit-learn baseline",
}


class Summaries(NamedTuple):
    """Each arm's mean, with an empty `minus`; and partial pooling minus each of its rivals."""

    overall: pd.DataFrame
    by_domain: pd.DataFrame  # where a domain is left out, that one
    transfer: pd.DataFrame  # from the labels of each `source` to each `domain`


def summarise(results: pd.DataFrame) -> Summaries:
    results = results.dropna(subset="value")
    is_overall, design = results["domain"] == OVERALL, results["design"]
    left_out = results[is_overall & (design == LEFT_OUT)]
    by_domain = [
        results[~is_overall & (design == GROWING)],
        left_out.assign(domain=left_out["target"]),
    ]
    transfer = _summary(results[~is_overall & (design == TRANSFER)], "source", "domain")
    return Summaries(
        _summary(results[is_overall & (design != TRANSFER)]),
        _summary(pd.concat(by_domain), "domain"),
        transfer.drop(columns=["design", "pooling", "minus"]),
    )


def answer(summaries: Summaries, metric: str, repeats: int) -> Iterator[str]:
    summary, by_domain, _ = summaries
    differences = summary[(summary["metric"] == metric) & (summary["minus"] != "")]
    excuse = too_few_repeats(repeats)
    for model, own in differences.groupby("model", sort=False):
        growing = own[own["design"] == GROWING]
        if growing.empty:
            continue
        yield f"For {model}, {excuse or _verdict(growing)}"
        for labels in dict.fromkeys([growing["labels"].min(), growing["labels"].max()]):
            yield (
                f"At {labels} labels a domain, the {metric_name(metric)} of partial pooling is, in "
                f"points, {_against(growing[growing['labels'] == labels])}."
            )
        new = own[own["design"] == LEFT_OUT]
        if len(new):
            labels, names = (
                new["labels"].min(),
                by_domain["domain"][by_domain["design"] == LEFT_OUT],
            )
            against = _against(new[new["labels"] == labels])
            yield (
                f"In a new domain with {labels} labels it is {against}. That is the mean over "
                f"leaving out {listed(names.unique())}."
            )


def _summary(results: pd.DataFrame, *more: str) -> pd.DataFrame:
    keys = ["design", "labels", "metric", *more]
    rows = [
        dict(zip(keys, place, strict=True)) | row
        for place, part in results.groupby(keys, sort=False)
        for row in _compared(part, place[2])
    ]
    return pd.DataFrame(rows, columns=[*keys, "model", "pooling", "minus", *Estimate._fields])


def _compared(part: pd.DataFrame, metric: str) -> Iterator[Json]:
    """A pooling is compared with those of its own model, and with the best baseline."""
    # Pair by left-out domain too, so that a failed run removes only its own pair.
    wide = part.set_index(["repeat", "target", "model", "pooling"])["value"].unstack([2, 3])
    arms = list(dict.fromkeys(zip(part["model"], part["pooling"], strict=True)))
    sign = -1 if metric in LOWER_IS_BETTER else 1
    baselines = [arm for arm in arms if arm[0] == BASELINE]
    best = max(baselines, key=lambda arm: sign * wide[arm].mean(), default=None)
    for model, pooling in arms:
        values = {"": wide[model, pooling]}
        if pooling == "partial":
            rivals = {"complete": (model, "complete"), "none": (model, "none"), BEST_BASELINE: best}
            values |= {name: values[""] - wide[arm] for name, arm in rivals.items() if arm in arms}
        for minus, series in values.items():
            estimate = Estimate.of(series.groupby("repeat").mean(), metric, bool(minus))
            yield {"model": model, "pooling": pooling, "minus": minus, **estimate._asdict()}


def _verdict(growing: pd.DataFrame) -> str:
    """It names a difference at the sizes whose interval leaves out zero, and at no others."""

    def compared(rival: str, better: str, worse: str) -> str:
        rows = growing[growing["minus"] == rival]
        found = {better: rows["labels"][rows["low"] > 0], worse: rows["labels"][rows["high"] < 0]}
        where = [
            f"{word} at every size"
            if len(sizes) == len(rows) > 1
            else f"{word} at {', '.join(map(str, sizes))} labels a domain"
            for word, sizes in found.items()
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
        for row in rows.itertuples()
    )
