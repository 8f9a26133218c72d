"""banking77's own test set, from five chosen labels a class."""

from pathlib import Path

import joblib

from analysis.corpora import load
from analysis.labels.protocol import BOTH, SEEDS, class_names
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner
from stanal.messages import quietly

BATCH, ROUNDS = 35, 11


def accuracy(folder: Path, with_names: bool, strategy: str, seed: int) -> dict:
    frame = load(folder, "banking77")
    pool, test = (frame[frame["split"] == part] for part in ("train", "test"))
    names = class_names("banking77", frame["label"])
    estimator = HierarchicalLogistic(
        vectorizer=BOTH, classes=list(names), descriptions=names if with_names else None
    )
    learner = Learner(estimator, pool["text"], random_state=seed)
    with quietly(silent=True):
        for size in [BATCH * ROUNDS] if strategy == "random" else [BATCH] * ROUNDS:
            picks = learner.next_batch(size, strategy)
            learner.teach(picks, pool["label"].iloc[picks])
        score = 100 * learner.model.score(test["text"], test["label"])
    return {"names": with_names, "strategy": strategy, "seed": seed, "accuracy": score}


if __name__ == "__main__":
    given = arguments(__doc__)
    rows = joblib.Parallel(given.jobs)(
        joblib.delayed(accuracy)(given.corpora, with_names, strategy, seed)
        for with_names in (True, False)
        for strategy in ("maxgec", "random")
        for seed in SEEDS
    )
    publish(rows, "banking77")
