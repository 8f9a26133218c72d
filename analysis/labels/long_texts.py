"""What the pool does on long texts under tf-idf, from random labels."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.labels.protocol import SEEDS, WORDS
from analysis.measuring import arguments, publish, quick_model
from stanal import HierarchicalLogistic, Learner
from stanal.messages import quietly

CORPORA, SIZES = ("20newsgroups", "multi_domain_sentiment"), (60, 200, 600)
POOL, TEST = 4000, 1500


def accuracies(folder: Path, corpus: str, neighbours: int | str, seed: int) -> list[dict]:
    frame = load(folder, corpus).drop_duplicates("text").sample(POOL + TEST, random_state=seed)
    pool, test, rows = frame[:POOL], frame[POOL:], []
    estimator = HierarchicalLogistic(
        vectorizer=WORDS, classes=sorted(set(frame["label"])), neighbours=neighbours
    )
    learner = Learner(estimator, pool["text"], random_state=seed)
    for size in SIZES:
        with quietly(silent=True):
            learner.teach(np.arange(size), pool["label"][:size])
            accuracy = 100 * quick_model(learner).score(test["text"], test["label"])
        run = {"corpus": corpus, "labels": size, "neighbours": neighbours, "seed": seed}
        rows.append(run | {"accuracy": accuracy})
    return rows


if __name__ == "__main__":
    given = arguments(__doc__)
    found = joblib.Parallel(given.jobs)(
        joblib.delayed(accuracies)(given.corpora, corpus, neighbours, seed)
        for corpus in CORPORA
        for neighbours in ("auto", 0)
        for seed in SEEDS
    )
    runs = pd.DataFrame([row for rows in found for row in rows])
    publish(runs, "long_texts")
    print(runs.pivot_table("accuracy", ["corpus", "neighbours"], "labels", sort=False).round(1))
