"""Blitzer's four domains with 80% for training: all the labels, and how few chosen ones will do."""

from pathlib import Path

import joblib
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner
from stanal.messages import quietly

BATCH, BUDGET, SEEDS = 200, 4000, (0, 1, 2)


def curves(folder: Path, seed: int) -> list[dict]:
    frame = load(folder, "multi_domain_sentiment").drop_duplicates("text")
    strata = frame["domain"] + frame["label"]
    pool, test = train_test_split(frame, train_size=0.8, stratify=strata, random_state=seed)

    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(pool["text"])
    peer = GridSearchCV(LogisticRegression(max_iter=1000), {"C": np.logspace(0, 3, 7)})
    peer.fit(words.transform(pool["text"]), pool["label"])
    rows = [("scikit-learn", len(pool), peer.score(words.transform(test["text"]), test["label"]))]

    def taught(rows: np.ndarray) -> float:
        learner.teach(rows, pool["label"].iloc[rows])
        return learner.quick_model.score(test["text"], test["label"], test["domain"])

    with quietly(silent=True):
        learner = Learner(HierarchicalLogistic(), pool["text"], None, pool["domain"], seed)
        for labels in range(BATCH, BUDGET + 1, BATCH):
            rows.append(("chosen", labels, taught(learner.next_batch(BATCH))))
        rows.append(("all", len(pool), taught(np.arange(len(pool)))))
    return [{"seed": seed, "arm": arm, "labels": n, "accuracy": 100 * a} for arm, n, a in rows]


if __name__ == "__main__":
    given = arguments(__doc__)
    found = joblib.Parallel(given.jobs)(joblib.delayed(curves)(given.corpora, s) for s in SEEDS)
    publish([row for rows in found for row in rows], "blitzer")
