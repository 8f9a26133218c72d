"""A new domain whose classes may be balanced differently: with none of its labels, and with ten."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import optimize, special

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner
from stanal.messages import quietly

CORPORA = {"multi_domain_sentiment": 4, "sentiment_sentences": 3}  # with their numbers of domains
ROWS, SOURCE, FEW, KEPT = 800, 400, 10, 0.18
# The features, the method, how often the source is drawn, and how often the target's ten are.
ARMS = [
    ("embeddings+tfidf", "approximate", 6, 3),
    ("tfidf", "approximate", 6, 3),
    ("embeddings+tfidf", "nuts", 2, 1),
]


def log_loss(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    return -special.log_expit(np.where(y, logits, -logits))


def refitted_offset(logits: np.ndarray, y: np.ndarray) -> float:
    """The likeliest offset on the log odds, under a standard normal prior."""
    return optimize.minimize_scalar(lambda b: b**2 / 2 + log_loss(logits + b, y).sum()).x


def trials(folder: Path, corpus: str, place: int, shifted: bool, arm: tuple) -> list[dict]:
    (features, method, sources, tens), rng = arm, np.random.default_rng([place, shifted])
    frame = load(folder, corpus).drop_duplicates("text").sample(frac=1, random_state=0)
    frame, classes = frame.groupby("domain").head(ROWS), sorted(set(frame["label"]))
    target = sorted(set(frame["domain"]))[place]
    thinned = shifted & (frame["domain"] == target) & (frame["label"] == classes[place % 2])
    frame = frame[~thinned | (rng.random(len(frame)) < KEPT)].reset_index(drop=True)
    inside = np.flatnonzero(frame["domain"] == target)
    estimator = HierarchicalLogistic(vectorizer=features, method=method, classes=classes)
    start = Learner(estimator, frame["text"], None, frame["domain"])
    items, y = start.dataset.items(inside), (frame["label"].iloc[inside] == classes[1]).to_numpy()

    def fitted(rows: np.ndarray):
        learner = start.fork()
        learner.teach(rows, frame["label"].iloc[rows])
        with quietly(silent=True):
            return learner.quick_fit.predictive

    def logits(predictive) -> np.ndarray:
        return special.logit(predictive.predict(items)[:, 1])

    found = []
    for _ in range(sources):
        source = rng.choice(np.flatnonzero(frame["domain"] != target), SOURCE, replace=False)
        none = fitted(source)
        low, high = np.quantile(none.sample(items)[:, :, 1].mean(axis=1), [0.05, 0.95])
        before = logits(none)
        for ten, rest in (np.split(rng.permutation(len(inside)), [FEW]) for _ in range(tens)):
            after = fitted(np.append(source, inside[ten]))
            arms = {
                "no_label": before,
                "refitted_offset": before + refitted_offset(before[ten], y[ten]),
                "ten_labels": logits(after),
                "ten_without_offsets": logits(replace(after, balance=None)),
            }
            row = {name: log_loss(each[rest], y[rest]).mean() for name, each in arms.items()}
            found.append(row | {"covered": low <= y.mean() <= high, "width": high - low})
    about = {"features": features, "method": method, "corpus": corpus, "shifted": shifted}
    return [about | {"target": target, "trials": len(found), **pd.DataFrame(found).mean()}]


if __name__ == "__main__":
    given = arguments(__doc__)
    calls = (
        joblib.delayed(trials)(given.corpora, corpus, place, shifted, arm)
        for arm, (corpus, count), shifted in product(ARMS, CORPORA.items(), (True, False))
        for place in range(count)
    )
    table = pd.DataFrame(row for rows in joblib.Parallel(given.jobs)(calls) for row in rows)
    publish(table, "new_balance")
    means = table.groupby(["shifted", "corpus", "features", "method"]).mean(numeric_only=True)
    print(means.round(3).to_string())
