"""The model of the coders beside the majority and crowd-kit, and whom it names as unreliable.

On weather_crowd, each run keeps a few random votes of each item. On convabuse, each adds a coder
who flips a coin on some random items. It needs the extra `benchmark`.
"""

from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from crowdkit.aggregation import MACE, DawidSkene, OneCoinDawidSkene
from threadpoolctl import threadpool_limits

from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner, coder_model
from stanal.messages import quietly

RUNS, VOTES = 10, (2, 3, 5)
PLANTED_RUNS, FLIPS = 3, (50, 200, 1500)
PEERS = {"Dawid-Skene": DawidSkene, "one coin": OneCoinDawidSkene, "MACE": MACE}


@cache
def corpus(folder: Path, name: str) -> tuple[pd.DataFrame, Learner]:
    """Items are numbered from 0. The learner has made their features, which every run shares."""
    frame = pd.read_csv(folder / name / f"{name}.csv", keep_default_na=False)
    frame = frame.rename(columns={"domain": "coder"}).drop_duplicates(["item", "coder"])
    frame["item"] = pd.factorize(frame["item"])[0]
    model = HierarchicalLogistic(classes=sorted(set(frame.label)))
    learner = Learner(model, frame.drop_duplicates("item").text)
    learner.dataset.items(np.arange(1))
    return frame, learner


def taught(first: Learner, votes: pd.DataFrame, seed: int) -> Learner:
    learner = Learner.of(first.spec, first.dataset, seed)
    for coder, own in votes.groupby("coder"):
        learner.teach(own["item"], own["label"], coder)
    with quietly(silent=True), threadpool_limits(1):
        learner.settle()
    return learner


def accuracies(folder: Path, count: int, seed: int) -> list[dict]:
    """A tie of the majority counts as a random choice among the tied classes."""
    frame, first = corpus(folder, "weather_crowd")
    votes, gold = (
        frame.sample(frac=1, random_state=seed).groupby("item").head(count),
        frame.groupby("item").gold.first(),
    )
    table, tallies = taught(first, votes, seed).panel.table, pd.crosstab(votes["item"], votes.label)
    most = tallies.eq(tallies.max(axis=1), axis=0)
    right = {
        "stanal": table.label == gold,
        "stanal, without the text": coder_model(votes, random_state=seed).items.label == gold,
        "majority": most.div(most.sum(axis=1), axis=0).stack()[list(gold.items())],
    }
    for name, peer in PEERS.items():
        found = peer().fit_predict(votes.rename(columns={"item": "task", "coder": "worker"}))
        right[f"crowd-kit, {name}"] = found[gold.index] == gold
    right["stanal's mean probability"] = table.probability
    return [
        {"votes": count, "method": name, "accuracy": each.mean()} for name, each in right.items()
    ]


def planted(folder: Path, flips: int, seed: int) -> dict:
    frame, first = corpus(folder, "convabuse")
    rng = np.random.default_rng([flips, seed])
    items = rng.choice(frame["item"].max() + 1, flips, replace=False)
    coins = pd.DataFrame({"item": items, "label": rng.choice(["ok", "abusive"], flips)})
    votes = pd.concat([frame, coins.assign(coder="planted")])
    table = taught(first, votes, seed).panel.model.reliability
    coder, real = table.loc["planted"], table.drop("planted")
    return {
        "flips": flips,
        "named": coder.unreliable,
        "called_random": coder.random,
        "real_named": real.unreliable.sum(),
        "planted_high": coder.high,
        "least_real_low": real.low.min(),
    }


if __name__ == "__main__":
    from analysis.labels.coders import accuracies, planted  # so that workers keep their corpora

    given = arguments(__doc__)
    parallel, stored = joblib.Parallel(given.jobs), joblib.Memory(given.work, verbose=0).cache
    run = joblib.delayed(stored(accuracies))
    runs = parallel(run(given.corpora, count, seed) for count in VOTES for seed in range(RUNS))
    by_method = pd.DataFrame([row for each in runs for row in each]).groupby(["votes", "method"])
    publish(
        by_method.accuracy.agg(accuracy="mean", error="sem", runs="size").reset_index(), "coders"
    )
    run = joblib.delayed(stored(planted))
    runs = parallel(run(given.corpora, n, seed) for n in FLIPS for seed in range(PLANTED_RUNS))
    sums = dict.fromkeys(["named", "called_random", "real_named"], "sum")
    table = (
        pd.DataFrame(runs)
        .groupby("flips")
        .agg(sums | {"planted_high": "max", "least_real_low": "min"})
    )
    publish(table.assign(runs=PLANTED_RUNS).reset_index(), "planted_coder")
