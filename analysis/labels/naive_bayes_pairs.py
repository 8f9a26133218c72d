"""Naive Bayes on pairs of newsgroups, with each word counted once a post and with plain counts."""

import warnings
from itertools import combinations

import joblib
import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import FitWarning, HierarchicalNaiveBayes

RECIPES = ["counts", "plain-counts"]
PAIRS, LABELS = 20, 30
# The pairs on which plain counts were seen to fail, each with its number of labels.
KNOWN = [
    ("rec.sport.baseball", "rec.sport.hockey", 30),
    ("comp.os.ms-windows.misc", "comp.sys.ibm.pc.hardware", 200),
]


def scores(posts: pd.DataFrame, labels: int, recipe: str, seed: int) -> dict:
    """Random labels in the training posts, and the accuracy on the test posts."""
    pool = posts[posts["split"] == "train"].sample(frac=1, random_state=seed)
    test, found = posts[posts["split"] == "test"], {}
    y = pool["label"].where(np.arange(len(pool)) < labels)
    for name in ("supervised", "transductive"):
        model = HierarchicalNaiveBayes(vectorizer=recipe, transductive=name == "transductive")
        with warnings.catch_warnings(record=True, action="always", category=FitWarning) as caught:
            model.set_params(random_state=seed).fit(pool["text"], y)
        found[name] = model.score(test["text"], test["label"])
    return found | {"warned": any(each.category is FitWarning for each in caught)}


def random_pairs(frame: pd.DataFrame, seed: int) -> list[tuple[str, str, int]]:
    every = list(combinations(sorted(set(frame["label"])), 2))
    return [
        (*every[n], LABELS) for n in np.random.default_rng(seed).permutation(len(every))[:PAIRS]
    ]


def measure(frame: pd.DataFrame, pairs: list, recipes: list, seed: int, jobs: int) -> pd.DataFrame:
    cases = [(*pair, recipe) for pair in pairs for recipe in recipes]
    found = joblib.Parallel(jobs)(
        joblib.delayed(scores)(frame[frame["label"].isin([a, b])], labels, recipe, seed)
        for a, b, labels, recipe in cases
    )
    return pd.DataFrame(cases, columns=["first", "second", "labels", "features"]).join(
        pd.DataFrame(found)
    )


if __name__ == "__main__":
    given = arguments(__doc__)
    frame = load(given.corpora, "20newsgroups")
    tables = {
        name: measure(frame, pairs, RECIPES, 0, given.jobs).assign(pairs=name)
        for name, pairs in [("random", random_pairs(frame, 0)), ("known", KNOWN)]
    }
    publish(pd.concat(tables.values()), "naive_bayes_pairs")
    print(tables["random"].groupby("features")[["supervised", "transductive", "warned"]].mean())
