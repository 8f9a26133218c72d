"""The default strategy on a class of 1.5% that has a description, beside scikit-learn's."""

import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score

from analysis.labels.protocol import BOTH, WORDS
from analysis.labels.rare import pool_and_test, rare_classes
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner
from stanal.features.vectorizers import fit_vectorizer
from stanal.messages import quietly
from stanal.models.model import FULL

LABELS, BATCH = 250, 10
PENALTIES = (1, 10)  # scikit-learn's C
_WORDS = {"comp": "computer", "rec": "", "sci": "", "soc": "", "talk": "", "misc": "", "alt": ""}


def description(name: str) -> str:
    """Give the class's name in words, without a newsgroup's abbreviations."""
    words = name.replace("_", " ").replace(".", " ").replace("forsale", "for sale").split()
    return " ".join(filter(None, (_WORDS.get(word, word) for word in words)))


def peer(X, has: np.ndarray, example, C: float):
    """Balanced weights and margin sampling. The description is one more row of the class."""
    order = np.random.default_rng(0).permutation(len(has))
    read, rest = order[:BATCH], order[BATCH:]
    while True:
        model = LogisticRegression(C=C, class_weight="balanced", solver="liblinear", dual=True)
        model.set_params(max_iter=5000, random_state=0)
        model.fit(sparse.vstack([X[read], example], format="csr"), np.append(has[read], True))
        if len(read) >= LABELS:
            return model, has[read].sum()
        margins = abs(model.decision_function(X)[rest])
        picked, rest = np.split(rest[np.argsort(margins, kind="stable")], [BATCH])
        read = np.append(read, picked)


def runs(folder: Path, corpus: str, name: str, features: str) -> list[dict]:
    (pool, test), rows = pool_and_test(folder, corpus, name), []

    def record(arm: str, found: int, proba: np.ndarray, **more: float) -> None:
        scores = {"found": found, "f1": f1_score(test.has, proba > 0.5)}
        scores["average_precision"] = average_precision_score(test.has, proba)
        run = {"corpus": corpus, "task": name, "features": features, "arm": arm}
        rows.append(run | scores | more)

    with warnings.catch_warnings(action="ignore"), quietly(silent=True):
        vectorizer, X = fit_vectorizer(features, pool.texts, counts=False)
        example, new = vectorizer.transform([description(name)]), vectorizer.transform(test.texts)
        estimator = HierarchicalLogistic(vectorizer=features, classes=["other", "rare"])
        estimator.set_params(descriptions={"rare": description(name)})
        for C in PENALTIES:
            model, found = peer(X, pool.has, example, C)
            record(f"peer, C={C}", found, model.predict_proba(new)[:, 1])
        learner = Learner(estimator, pool.texts)
        for _ in range(LABELS // BATCH):
            picks = learner.next_batch(BATCH)
            learner.teach(picks, np.where(pool.has[picks], "rare", "other"))
        found, proba = pool.has[learner.log.known].sum(), learner.model.predict_proba(test.texts)
        record(
            "stanal", found, proba[:, 1], trust=learner.fit_at(FULL).posterior.description_trust[1]
        )
    return rows


if __name__ == "__main__":
    given = arguments(__doc__)
    remembered = joblib.Memory(given.work, verbose=0).cache(runs)
    found = joblib.Parallel(given.jobs, verbose=10)(
        joblib.delayed(remembered)(given.corpora, corpus, name, features)
        for features in (BOTH, WORDS)
        for corpus, name in rare_classes(given.corpora)
    )
    table = pd.DataFrame([row for rows in found for row in rows])
    publish(table, "rare_class")
    print(table.groupby(["features", "corpus", "arm"]).mean(numeric_only=True).round(3))
