"""Blitzer's twelve pairs of a source and a target, with no label of the target."""

from itertools import permutations
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic

DOMAINS = ("books", "dvd", "electronics", "kitchen")


def peer(labelled: pd.DataFrame, test: pd.DataFrame) -> float:
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(labelled["text"])
    model = GridSearchCV(LogisticRegression(max_iter=1000), {"C": np.logspace(0, 3, 7)})
    model.fit(words.transform(labelled["text"]), labelled["label"])
    return model.score(words.transform(test["text"]), test["label"])


def pair(folder: Path, source: str, target: str) -> dict:
    """Half of the target's reviews are in the pool, without labels, and the rest are scored."""
    frame = load(folder, "multi_domain_sentiment").drop_duplicates("text")
    labelled, new = (frame[frame["domain"] == name] for name in (source, target))
    test = new.sample(frac=0.5, random_state=0)
    pool = pd.concat([labelled, new.drop(test.index).assign(label=None)])
    scores = {"scikit-learn": peer(labelled, test)}
    for features in ("tfidf", "embeddings+tfidf"):
        model = HierarchicalLogistic(vectorizer=features, method="approximate", random_state=0)
        model.fit(pool["text"], pool["label"], pool["domain"])
        scores[features] = model.score(test["text"], test["label"], test["domain"])
    return {"source": source, "target": target} | {arm: 100 * a for arm, a in scores.items()}


if __name__ == "__main__":
    given = arguments(__doc__)
    calls = (joblib.delayed(pair)(given.corpora, *names) for names in permutations(DOMAINS, 2))
    table = pd.DataFrame(joblib.Parallel(given.jobs)(calls))
    publish(table, "blitzer_pairs")
    print(table.mean(numeric_only=True))
