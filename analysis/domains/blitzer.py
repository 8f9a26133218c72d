"""Blitzer's four domains with 80% for training: all the labels, and how few chosen ones do."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split

from analysis.corpora import load
from analysis.measuring import arguments, publish, quick_model
from stanal import HierarchicalLogistic, Learner
from stanal.messages import quietly

BATCH, BUDGET, SEEDS = 200, 4000, (0, 1, 2)
PEER = "scikit-learn"


def peer(pool: pd.DataFrame, test: pd.DataFrame) -> dict[int, float]:
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(pool["text"])
    model = GridSearchCV(LogisticRegression(max_iter=1000), {"C": np.logspace(0, 3, 7)})
    model.fit(words.transform(pool["text"]), pool["label"])
    return {len(pool): model.score(words.transform(test["text"]), test["label"])}


def ours(pool: pd.DataFrame, test: pd.DataFrame, features: str, seed: int) -> dict[int, float]:
    estimator, scores = HierarchicalLogistic(vectorizer=features), {}
    learner = Learner(estimator, pool["text"], None, pool["domain"], seed)
    for labels in [*range(BATCH, BUDGET + 1, BATCH), len(pool)]:
        with quietly(silent=True):
            rows = learner.next_batch(BATCH) if labels <= BUDGET else np.arange(labels)
            learner.teach(rows, pool["label"].iloc[rows])
            scores[labels] = quick_model(learner).score(test["text"], test["label"], test["domain"])
    return scores


def curve(folder: Path, arm: str, seed: int) -> list[dict]:
    frame = load(folder, "multi_domain_sentiment").drop_duplicates("text")
    strata = frame["domain"] + frame["label"]
    parts = train_test_split(frame, train_size=0.8, stratify=strata, random_state=seed)
    scores = peer(*parts) if arm == PEER else ours(*parts, arm, seed)
    return [{"arm": arm, "seed": seed, "labels": n, "accuracy": 100 * a} for n, a in scores.items()]


if __name__ == "__main__":
    given = arguments(__doc__)
    found = joblib.Parallel(given.jobs)(
        joblib.delayed(curve)(given.corpora, arm, seed)
        for arm in (PEER, "tfidf", "embeddings+tfidf")
        for seed in SEEDS
    )
    publish([row for rows in found for row in rows], "blitzer")
