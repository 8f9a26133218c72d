"""What a new domain gains from its unlabelled texts, and from a few of its labels.

Each domain in turn is the target, and the others are the source. The target is taken as it is, and
again with its balance of classes shifted.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from stanal.arrays import Json
from stanal.models.model import FULL, Effort, Fit
from stanal.plots.page import Part
from stanal.studies.baselines import BASELINE
from stanal.studies.corpus import Arm, Corpus, Split, ranks_in_domain, score_rows
from stanal.studies.report import Estimate, metric_name, paired, too_few_repeats

ADAPTATION = "adaptation"
AS_IT_IS, SHIFTED = "as it is", "shifted"
ONE_SOURCE, ALONE, UNLABELLED = "one other domain", "source alone", "with its unlabelled texts"
KEPT = 0.18  # of the rows of half of the classes, in a shifted target
_KEYS = ["balance", "metric", "arm", "model"]
_METHOD = (
    "One domain is the target, and each of the others has {source} labels. With the source alone, "
    "the target's texts are not in the model's pool, though like all texts they count in the "
    "vocabulary. A shifted target keeps {kept:.0%} of the rows of half of the classes, which take "
    "turns. From one other domain, the figure is the mean of the matrix below, off its diagonal."
)


def with_labels(count: int) -> str:
    """Name the arm that has this many of the target's labels."""
    return f"with {count} of its labels"


def predicted(
    corpus: Corpus, arm: Arm, split: Split, labelled: np.ndarray
) -> tuple[np.ndarray, Fit | None]:
    """Fit an arm on the `labelled` rows, and give its predictions of the test rows and its fit."""
    if arm.spec is None:
        return corpus.predict_by_baseline(arm, labelled, split.test), None
    fit = corpus.taught(arm, split, labelled).refit(Effort(steady=True))
    return corpus.predict(arm, fit, split.test), fit


def adapt(
    corpus: Corpus, arm: Arm, split: Split, target: str, turn: int, source: int, sizes: list[int]
) -> Json:
    """Score one model on one target, in each arm and under each balance."""
    # Else a small source would lack the pool's block, and the target's texts get the credit for it.
    corpus, inside = corpus.settled(len(split.pool) + len(split.extra)), corpus.cells == target
    others = split.pool[(ranks_in_domain(corpus, split.pool) < source) & ~inside[split.pool]]
    test, scores = split.test[inside[split.test]], []

    def keeping(mask: np.ndarray) -> Split:
        pool, extra = split.pool[mask[split.pool]], split.extra[mask[split.extra]]
        return split._replace(pool=pool, extra=extra, test=test)

    alone = predicted(corpus, arm, keeping(~inside), others)
    balances = {AS_IT_IS: np.ones(len(inside), dtype=bool)}
    if (thinned := corpus.half_of_the_classes(turn)) is not None:
        lucky = np.random.default_rng([split.seed, turn]).random(len(inside)) < KEPT
        balances[SHIFTED] = ~inside | (corpus.known & (~thinned | lucky))
    for balance, mask in balances.items():
        within, arms = keeping(mask), {ALONE: alone}
        own, scored = within.pool[inside[within.pool]], mask[test]
        if arm.spec is not None:  # the baseline has no use for unlabelled texts
            arms[UNLABELLED] = predicted(corpus, arm, within, others)
        for size in sizes:
            arms[with_labels(size)] = predicted(corpus, arm, within, np.append(others, own[:size]))
        for name, (predictions, fit) in arms.items() if scored.any() else ():
            rows = score_rows(corpus.scores(test[scored], predictions[scored]), fit, FULL)
            scores += [{"balance": balance, "arm": name, **row} for row in rows]
    return {"scores": scores}


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Give each arm's mean, with an empty `minus`, and its paired differences.

    Those are from the same model with the source alone, and from the other models in the same arm.
    """
    table = []
    for (balance, metric), part in results.groupby(["balance", "metric"], sort=False):
        wide = part.set_index(["repeat", "target", "arm", "model"])["value"].unstack([2, 3])
        arms = list(dict.fromkeys(zip(part["arm"], part["model"], strict=True)))
        for arm, model in arms:
            rivals = {other: (arm, other) for its, other in arms if its == arm and other != model}
            if arm not in (ALONE, ONE_SOURCE):
                rivals[ALONE] = ALONE, model
            estimates = paired(wide, (arm, model), rivals, metric)
            table += [(balance, metric, arm, model, minus, *each) for minus, each in estimates]
    return pd.DataFrame(table, columns=[*_KEYS, "minus", *Estimate._fields])


def answer(summary: pd.DataFrame, model: str, metric: str, repeats: int, chance: float) -> str:
    """Say what one model gains in a new domain, or nothing if that was not tried."""
    rows = summary[(summary["model"] == model) & (summary["metric"] == metric)]
    found = {
        (r.balance, r.arm, r.minus): Estimate(r.mean, r.low, r.high) for r in rows.itertuples()
    }
    if (alone := found.get((AS_IT_IS, ALONE, ""))) is None:
        return ""
    most = rows["arm"][(rows["minus"] == ALONE) & (rows["balance"] == AS_IT_IS)].iloc[-1]
    if alone.is_at(chance) and found[AS_IT_IS, most, ""].is_at(chance):
        return "In a new domain it is at chance, so there is no verdict on adapting to one."
    gains = [
        f"{found[AS_IT_IS, arm, ALONE].text(signed=True)} {arm}"
        for arm in dict.fromkeys([UNLABELLED, most])
    ]
    text = f"A new domain gets {alone.mean:.1%} {metric_name(metric)} from the source alone"
    if too_few_repeats(repeats):
        return f"{text}."
    text += f". In points, it gains {' and '.join(gains)}"
    if most != UNLABELLED and (shifted := found.get((SHIFTED, most, ALONE))):
        text += f", or {shifted.text(signed=True)} if its balance is shifted"
    return f"{text}."


def parts(summary: pd.DataFrame, first: str, source: int) -> Iterator[Part]:
    """Yield the report's section: for each score, a table of the arms and one of differences."""
    if summary.empty:
        return
    yield _METHOD.format(source=source, kept=KEPT)
    models = [*dict.fromkeys(summary["model"])]
    place = {name: number for number, name in enumerate(sorted(models, key=BASELINE.__eq__))}
    # Each pair of models once, with the earlier one first.
    shown = summary[~(summary["minus"].map(place) < summary["model"].map(place))]
    for metric in (each for each in (first, "log_loss") if each in set(summary["metric"])):
        scale, digits = (1, 3) if metric == "log_loss" else (100, 1)
        rows: dict[tuple, dict[str, str]] = {}
        for row in shown[shown["metric"] == metric].itertuples():
            name = f"{row.model} minus {row.minus}" if row.minus else row.model
            key = row.balance, bool(row.minus), row.minus != ALONE, place[row.model], name
            cells = rows.setdefault(key, {"Balance": row.balance, "Model": name})
            text = Estimate(row.mean, row.low, row.high).text(scale, digits, bool(row.minus))
            cells[row.arm.capitalize()] = text
        yield f"{metric_name(metric, True)}, with 95% intervals. The differences are paired."
        yield pd.DataFrame([rows[key] for key in sorted(rows)])
