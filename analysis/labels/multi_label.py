"""Several classes for a text: micro F1 on GoEmotions, beside one-against-rest scikit-learn.

The pool is 6,000 texts of the training split, and the test split is scored. It needs the extra
`embeddings`, and resumes from its work folder.
"""

import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import linalg, sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner
from stanal.messages import quietly

SIZES, POOL, SEEDS = (200, 1000), 6000, 5
GRID, THRESHOLDS = (1, 3, 10, 30, 100, 300), np.arange(0.02, 0.61, 0.01)


def micro_f1(truth: np.ndarray, chosen: np.ndarray) -> float:
    return 2 * (truth * chosen).sum() / (truth.sum() + chosen.sum())


def peers(X: sparse.csr_array, Y: np.ndarray, test: sparse.csr_array) -> dict[str, np.ndarray]:
    """C and the thresholds are tuned for micro F1 by five-fold cross-validation.

    The fits are on coordinates in the span of the rows, which gives the same model much sooner.
    """
    root = linalg.cholesky((X @ X.T).toarray() + 1e-8 * np.eye(len(Y)), lower=True)
    new = linalg.solve_triangular(root, (X @ test.T).toarray(), lower=True).T
    best: dict[str, tuple[float, np.ndarray]] = {}
    for C in GRID:
        model = OneVsRestClassifier(LogisticRegression(C=C, max_iter=500))
        with warnings.catch_warnings(action="ignore"):  # of classes that a fold lacks
            held = np.zeros(Y.shape)
            for train, rest in KFold(5).split(Y):
                held[rest] = model.fit(root[train], Y[train]).predict_proba(root[rest])
            proba = model.fit(root, Y).predict_proba(new)
        one = max(THRESHOLDS, key=lambda threshold: micro_f1(Y, held > threshold))
        each = np.full(Y.shape[1], one)
        for k in range(len(each)):  # it moves from the common one only for a gain
            tried = [np.where(np.arange(len(each)) == k, t, each) for t in (one, *THRESHOLDS)]
            each = tried[np.argmax([micro_f1(Y, held > thresholds) for thresholds in tried])]
        for name, thresholds in (("one threshold", one), ("a threshold a class", each)):
            score = micro_f1(Y, held > thresholds)
            if name not in best or score > best[name][0]:
                best[name] = score, proba > thresholds
    return {f"scikit-learn, {name}": chosen for name, (_, chosen) in best.items()}


def run(folder: Path, features: str, strategy: str, seed: int) -> list[dict]:
    """Batches are of 50 up to 200 labels, and then of 100. The peer gets the random labels."""
    frame = pd.read_csv(folder / "goemotions/goemotions.csv.gz", keep_default_na=False)
    frame["label"] = frame.label.str.split("|")
    test = frame[frame.split == "test"]
    pool = frame[(frame.split == "train") & ~frame.text.isin(test.text)].drop_duplicates("text")
    pool, binarizer = pool.sample(POOL, random_state=seed), MultiLabelBinarizer().fit(frame.label)
    model = HierarchicalLogistic(multilabel=True, classes=binarizer.classes_, vectorizer=features)
    learner, taught, found = Learner(model, pool.text, random_state=seed), [], []
    while len(taught) < SIZES[-1]:
        with quietly(silent=True):
            rows = learner.next_batch(50 if len(taught) < SIZES[0] else 100, strategy)
            learner.teach(rows, pool.label.iloc[rows])
            taught += rows.tolist()
            if len(taught) not in SIZES:
                continue
            chosen = {f"stanal, {strategy}": binarizer.transform(learner.model.predict(test.text))}
        if strategy == "random":
            X, new = map(learner.model.vectorizer_.transform, (pool.text.iloc[taught], test.text))
            Y = binarizer.transform(pool.label.iloc[taught])
            chosen |= peers(sparse.csr_array(X), Y, sparse.csr_array(new))
        for arm, predicted in chosen.items():
            scores = {
                f"{kind}_f1": f1_score(binarizer.transform(test.label), predicted, average=kind)
                for kind in ("micro", "macro")
            }
            found.append(
                {"features": features, "labels": len(taught), "arm": arm, "seed": seed} | scores
            )
    return found


def leads(results: pd.DataFrame) -> pd.DataFrame:
    """In points of micro F1, paired by pool, with half the width of a 95% t interval."""
    f1 = 100 * results.pivot(index=["features", "labels", "seed"], columns="arm", values="micro_f1")
    gaps = {
        "random less peer": f1["stanal, random"] - f1["scikit-learn, a threshold a class"],
        "chosen less random": f1["stanal, maxgec"] - f1["stanal, random"],
    }
    each = pd.concat(gaps, names=["lead"]).groupby(["lead", "features", "labels"])
    reach = stats.t.ppf(0.975, SEEDS - 1) * each.sem()
    return pd.DataFrame({"mean": each.mean(), "reach": reach}).reset_index()


if __name__ == "__main__":
    given = arguments(__doc__)
    stored = joblib.delayed(joblib.Memory(given.work, verbose=0).cache(run))
    calls = (
        stored(given.corpora, features, strategy, seed)
        for features in ("tfidf", "embeddings+tfidf")
        for seed in range(SEEDS)
        for strategy in ("random", "maxgec")
    )
    results = pd.DataFrame([row for rows in joblib.Parallel(given.jobs)(calls) for row in rows])
    publish(results, "multi_label")
    publish(leads(results.round(4)), "multi_label_leads")
