"""Labels needed to match word tf-idf, logistic regression and margin sampling at 500 labels."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import safe_sparse_dot

from analysis.corpora import RESULTS, load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, Learner

CORPORA = ["banking77", "sentiment_sentences", "youtube_spam", "20newsgroups"]
PAIR = ["comp.sys.mac.hardware", "comp.windows.x"]
RECIPES = ["tfidf", "embeddings+tfidf"]
BUDGET, BATCH, REPEATS = 500, 20, 4


def corpus(folder: Path, name: str) -> pd.DataFrame:
    frame = load(folder, name).drop_duplicates("text")
    frame = frame[frame["label"].isin(PAIR)] if name == "20newsgroups" else frame
    return frame.sample(min(len(frame), 4500), random_state=0, ignore_index=True)


def split(rows: int, seed: int) -> list[np.ndarray]:
    """The test rows, and the pool in a random order."""
    return np.split(np.random.default_rng(seed).permutation(rows), [rows // 3])


def peer_curve(X, y: np.ndarray, seed: int) -> Iterator[float]:
    test, pool = split(len(y), seed)
    labelled = pool[:BATCH]
    while True:
        # Coordinates in the span of the labelled rows give the same model, much sooner.
        products = safe_sparse_dot(X, X[labelled].T, dense_output=True)
        values, vectors = np.linalg.eigh(products[labelled])
        used = products @ (vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9]))
        model = LogisticRegression(C=100, max_iter=300).fit(used[labelled], y[labelled])
        yield model.score(used[test], y[test])
        rest = pool[~np.isin(pool, labelled)]
        top = np.sort(model.predict_proba(used[rest]), axis=1)[:, -2:]
        labelled = np.append(labelled, rest[np.argsort(top[:, 1] - top[:, 0])[:BATCH]])


def our_curve(estimator, X, y: np.ndarray, seed: int) -> Iterator[float]:
    """The rounds of `stanal select`, on features made once. The learner never sees a test row."""
    test, pool = split(len(y), seed)
    learner = Learner(estimator.set_params(classes=sorted(set(y))), X[pool], random_state=seed)
    while True:
        picks = learner.next_batch(BATCH)
        learner.teach(picks, y[pool[picks]])
        yield learner.quick_model.score(X[test], y[test])


def mean_curve(curves: list[Iterator[float]], goal: float = np.inf) -> list[float]:
    """Up to the budget, or until it reaches the goal."""
    means = []
    for scores in islice(zip(*curves, strict=True), BUDGET // BATCH):
        means.append(float(np.mean(scores)))
        if means[-1] >= goal:
            break
    return means


def needed(curve: list[float], goal: float) -> float:
    """By a straight line between rounds; infinite if the budget is not enough."""
    scores = np.array([0, *curve])
    if scores.max() < goal:
        return np.inf
    last = int(np.argmax(scores >= goal))
    return BATCH * np.interp(goal, scores[last - 1 : last + 1], [last - 1, last])


def word_peer(frame: pd.DataFrame) -> list[float]:
    """Words alone or with pairs: whichever ends higher on the test rows, which favours the peer."""
    y, curves = frame["label"].to_numpy(), []
    for longest in (1, 2):
        X = TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True).fit_transform(
            frame["text"]
        )
        curves.append(mean_curve([peer_curve(X, y, seed) for seed in range(REPEATS)]))
    return max(curves, key=lambda curve: curve[-1])


def with_our_features(frame: pd.DataFrame, recipe: str, goal: float) -> dict:
    prior = HierarchicalLogistic(vectorizer=recipe, classes=[0, 1]).fit(frame["text"], None)
    X, y = prior.vectorizer_.transform(frame["text"]), frame["label"].to_numpy()
    ours = [our_curve(HierarchicalLogistic(), X, y, seed) for seed in range(REPEATS)]
    return {
        "peer": mean_curve([peer_curve(X, y, seed) for seed in range(REPEATS)], goal),
        "stanal": mean_curve(ours, goal),
    }


def with_naive_bayes(frame: pd.DataFrame, goal: float) -> list[float]:
    prior = HierarchicalNaiveBayes(vectorizer="counts", classes=[0, 1]).fit(frame["text"], None)
    X, y = prior.vectorizer_.transform(frame["text"]), frame["label"].to_numpy()
    model = HierarchicalNaiveBayes(transductive=True)
    return mean_curve([our_curve(model, X, y, seed) for seed in range(REPEATS)], goal)


def draw(table: pd.DataFrame) -> None:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    arms = {
        ("peer", "words"): ("scikit-learn, word tf-idf, margin sampling", "0.7"),
        ("peer", RECIPES[-1]): ("the same with stanal's features", "#8db7e0"),
        ("stanal", RECIPES[-1]): (f"stanal, --features {RECIPES[-1]}", "#1f63a8"),
    }
    for place, (arm, (name, colour)) in enumerate(arms.items()):
        part = table.groupby(["learner", "features"]).get_group(arm)
        rows, labels = np.arange(len(part)) + 0.27 * (place - 1), part["labels"]
        bars = axes.barh(rows, labels.clip(upper=BUDGET), 0.25, color=colour, label=name)
        axes.bar_label(bars, [f"{n:.0f}" if n <= BUDGET else "more" for n in labels], padding=3)
    names = [f"{row.corpus}\nto reach {row.goal:.1%}" for row in part.itertuples()]
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Labels needed", xlim=(0, 1.08 * BUDGET), ylim=(len(names) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(RESULTS / "label_savings.png", dpi=100)


if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    remembered = joblib.Memory(given.work, verbose=0).cache  # so that a stopped run resumes
    for name in CORPORA:
        frame = corpus(given.corpora, name)
        curves = {("peer", "words"): remembered(word_peer)(frame)}
        goal = curves["peer", "words"][-1]
        for recipe in RECIPES:
            found = remembered(with_our_features)(frame, recipe, goal)
            curves |= {(learner, recipe): curve for learner, curve in found.items()}
        if name == "20newsgroups":  # the one task whose classes are topics
            curves["transductive naive Bayes", "counts"] = remembered(with_naive_bayes)(frame, goal)
        for (learner, features), curve in curves.items():
            arm = {"corpus": name, "learner": learner, "features": features, "goal": goal}
            rows.append(arm | {"labels": round(needed(curve, goal), 0), "best": max(curve)})
            print(rows[-1], flush=True)
    publish(rows, "label_savings")
    draw(pd.DataFrame(rows))
