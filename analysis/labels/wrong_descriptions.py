"""What wrong descriptions cost, at a few random labels a class."""

import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from analysis.labels.protocol import BOTH, CORPORA, SEEDS, described, split
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, Learner
from stanal.messages import quietly

SIZES = (3, 10)  # labels a class
NAMES = ("right", "swapped", "two swapped", "meaningless", "random words")
MODELS = {
    "logistic": HierarchicalLogistic(vectorizer=BOTH, method="approximate"),
    "naive Bayes": HierarchicalNaiveBayes(vectorizer="counts"),
}


def accuracies(folder: Path, corpus: str, seed: int, model: str, names: str | None) -> list[dict]:
    data, rows = split(folder, corpus, seed), []
    estimator = MODELS[model].set_params(
        classes=list(data.names), descriptions=described(data, names)
    )
    learner = Learner(estimator, data.pool["text"], random_state=seed)
    for size in SIZES:
        known = np.arange(size * len(data.names))
        with warnings.catch_warnings(action="ignore"), quietly(silent=True):
            learner.teach(known, data.pool["label"][known])
            accuracy = 100 * learner.model.score(data.test["text"], data.test["label"])
        run = {"model": model, "labels_a_class": size, "corpus": corpus, "seed": seed}
        rows.append(run | {"names": names or "none", "accuracy": accuracy})
    return rows


if __name__ == "__main__":
    given = arguments(__doc__)
    remembered = joblib.Memory(given.work, verbose=0).cache(accuracies)
    found = joblib.Parallel(given.jobs)(
        joblib.delayed(remembered)(given.corpora, corpus, seed, model, names)
        for seed in SEEDS
        for corpus in CORPORA
        for model in MODELS
        for names in (None, *NAMES)
    )
    runs = pd.DataFrame([row for rows in found for row in rows])
    means = runs.pivot_table("accuracy", ["model", "labels_a_class", "corpus"], "names")
    gains = means[list(NAMES)].sub(means["none"], axis=0)
    publish(gains.assign(without=means["none"]).reset_index(), "wrong_descriptions")
    print(gains.groupby(["model", "labels_a_class"]).agg(["mean", "min"]).round(1))
