"""The named-entity experiment of Cuong et al. (2013), with batch maxGEC added.

It resumes from the runs in the work folder. About 50 minutes on one core.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from analysis.corpora import RESULTS
from analysis.measuring import arguments, publish
from stanal import ChainCRF, read_conll
from stanal.studies import study_active

POOL, TEST, QUERIES, BATCH = 1928, 969, 500, 20
# Our name, then the paper's name and its area.
METHODS = {
    "random": ("Passive", 72.8),
    "longest": ("Longest", 67.0),
    "entropy": ("SegEnt", 75.4),
    "least-confidence": ("LeastConf", 75.5),
    "maxgec-map": ("maxGEC-MAP", 75.8),
    "gibbs": ("maxGEC-50", 76.0),
    "maxgec-plain": ("batch maxGEC-50", np.nan),
    "maxgec-map-per-token": ("maxGEC-MAP per token", np.nan),
}


def subset(corpora):
    """Different sentences of eng.train, at random: the paper does not say which it took."""
    X, y, _ = read_conll(corpora / "conll2003" / "eng.train.gz")
    distinct = list({" ".join(tokens).casefold(): row for row, tokens in enumerate(X)}.values())
    chosen = np.random.default_rng(0).permutation(distinct)[: POOL + TEST]
    return [X[row] for row in chosen], [y[row] for row in chosen]


def area(curve, axis, end):
    """As the paper has it: a percentage of the most there can be, from no tags, where F1 is 0."""
    grid = np.linspace(0, end, 2001)
    scores = np.interp(grid, [0, *curve[axis]], [0, *curve["value"]])
    return 100 * np.trapezoid(scores, grid) / end


def summarise(curves):
    """Areas by sentences, and by tokens over the range that every run covers."""
    runs = curves.groupby(["strategy", "repeat"], sort=False)
    tokens = runs["tokens"].max().min()
    areas = runs.apply(area, "labels", QUERIES, include_groups=False).unstack()
    by_token = runs.apply(area, "tokens", tokens, include_groups=False).unstack()
    last = curves[curves["labels"] == QUERIES].groupby("strategy")
    table = pd.DataFrame(METHODS.values(), list(METHODS), ["method", "paper"])
    table["area"] = areas.mean(axis=1)
    for rival in ("random", "least-confidence"):
        gaps = areas - areas.loc[rival]
        name = f"over_{METHODS[rival][0].lower()}"
        table[name] = gaps.mean(axis=1)
        table[f"{name}_95"] = stats.t.ppf(0.975, gaps.shape[1] - 1) * gaps.sem(axis=1)
    table["area_by_tokens"] = by_token.mean(axis=1)
    table["last_f1"] = 100 * last["value"].mean()
    table["tokens"] = last["tokens"].mean()
    print(f"Areas by tokens cover the first {tokens} tokens.")
    return table.round(2)


def draw(curves, path):
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    means = curves.groupby(["strategy", "labels"])[["tokens", "value"]].mean().reset_index()
    for strategy, (name, _) in METHODS.items():
        curve = means[means["strategy"] == strategy]
        style = "-" if "maxGEC" in name else "--"
        for panel, axis in zip(panels, ["labels", "tokens"], strict=True):
            panel.plot(curve[axis], 100 * curve["value"], style, label=name, linewidth=1.3)
    panels[0].set(xlabel="Sentences tagged", ylabel="Entity F1, %")
    panels[1].set(xlabel="Tokens tagged")
    panels[0].legend(frameon=False)
    for panel in panels:
        panel.grid(alpha=0.3)
    figure.savefig(path, dpi=100)


def main():
    given = arguments(__doc__)
    study = study_active(
        *subset(given.corpora),
        out=given.work,
        model=ChainCRF(encoder=None, chains=1, iter_warmup=15, max_treedepth=4),
        strategies=list(METHODS),
        batch=BATCH,
        initial=BATCH,
        budget=QUERIES,
        repeats=3,
        test_size=TEST,
        n_jobs=given.jobs,
    )
    results = study.results[study.results["metric"] == "entity_f1"]
    curves = results[["strategy", "repeat", "labels", "tokens", "value"]]
    publish(curves, "crf_active_curves")
    publish(summarise(curves), "crf_active")
    draw(curves, RESULTS / "crf_active.png")


if __name__ == "__main__":
    main()
