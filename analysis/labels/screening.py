"""`--find` beside ASReview's default recipe, and the two rules for stopping at 95% recall."""

import warnings
from collections.abc import Callable
from copy import copy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from analysis.labels.protocol import BOTH, WORDS
from analysis.labels.rare import (
    OTHER_REVIEWS,
    TUNING_REVIEWS,
    Task,
    pool_and_test,
    rare_classes,
    review,
)
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner
from stanal.messages import quietly
from stanal.models.recall import Search, hypergeometric_p

BATCH, GOAL, LOOKS = 10, 0.95, 25  # the advice is asked for about so many times in the whole pool
REVIEW_RUNS, CLASS_RUNS = 6, 2


def loss(finds: np.ndarray) -> float:
    """ASReview's loss: the area above the recall curve, from 0 at best to 1 at worst."""
    rows, relevant = len(finds), finds.sum()
    best = relevant * (rows - (relevant - 1) / 2)
    return (best - finds.cumsum().sum()) / (relevant * (rows - relevant))


def reading(has: np.ndarray, known: list[int], batch: Callable) -> np.ndarray:
    """Read until the last find, and give whether each row after the known ones has the class."""
    read = list(known)
    while has[read].sum() < has.sum():
        read += batch(read).tolist()
    return np.append(has[read[len(known) :]], np.zeros(len(has) - len(read), dtype=bool))


def asreview(task: Task) -> Callable:
    """The recipe "ELAS u4" of ASReview 3.0, in the scikit-learn estimators that it wraps."""
    X = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_df=0.95).fit_transform(
        task.texts
    )

    def batch(read: list[int]) -> np.ndarray:
        y = task.has[read]
        weights = np.where(y, 1, y.sum() / (9.8 * (~y).sum()))
        model = LinearSVC(C=0.11, random_state=0).fit(X[read], y, weights / weights.mean())
        scores = model.decision_function(X)
        scores[read] = -np.inf
        return np.argsort(-scores, kind="stable")[: min(BATCH, len(scores) - len(read))]

    return batch


def ours(learner: Learner, has: np.ndarray, known: list[int], judged: bool) -> dict[str, float]:
    """Read to the last find, and on until the advice is to stop if that is to be judged."""
    learner.teach(known, has[known].astype(int))
    finds, stop, covered, step = [], None, [], BATCH * -(-len(has) // (LOOKS * BATCH))
    while 1 + sum(finds) < has.sum() or (judged and stop is None):
        rows = learner.next_batch(BATCH, find=1)
        learner.teach(rows, has[rows].astype(int))
        finds += has[rows].tolist()
        if judged and stop is None and (len(finds) % step == 0 or len(rows) < BATCH):
            status = learner.status(GOAL, find=1)
            covered.append(status.interval[0] <= status.found / has.sum() <= status.interval[1])
            stop = len(finds) if status.stop else None
    whole = np.append(finds, np.zeros(len(has) - 2 - len(finds))).astype(bool)
    if not judged:
        return {"loss": loss(whole)}
    looks = [*range(step, len(whole), step), len(whole)]
    searches = ((n, Search(whole[:n], len(whole) - n, known=1)) for n in looks)
    stops = {
        "advice": stop,
        "test": next(n for n, s in searches if hypergeometric_p(s, GOAL) < 0.1),
    }
    stops["hindsight"] = np.searchsorted(1 + whole.cumsum(), GOAL * has.sum()) + 1
    figures = {"loss": loss(whole), "covered": np.mean(covered)}
    for rule, count in stops.items():
        figures[f"{rule}_saved"] = 1 - (count + 2) / len(has)
        figures[f"{rule}_recall"] = (1 + whole[:count].sum()) / has.sum()
    return figures


def runs(folder: Path, corpus: str, name: str, arm: str) -> list[dict]:
    is_review = corpus == "screening"
    task = review(folder, name) if is_review else pool_and_test(folder, corpus, name)[0]
    group = (
        ("tuning reviews" if name in TUNING_REVIEWS else "other reviews") if is_review else corpus
    )
    rows = []
    with warnings.catch_warnings(action="ignore"), quietly(silent=True):
        if arm == "asreview":
            batch = asreview(task)
        else:
            start = Learner(HierarchicalLogistic(vectorizer=arm, classes=[0, 1]), task.texts)
            start.dataset.items(np.arange(1))
        for seed in range(REVIEW_RUNS if is_review else CLASS_RUNS):
            rng = np.random.default_rng(seed)
            known = [rng.choice(np.flatnonzero(mask)) for mask in (task.has, ~task.has)]
            if arm == "asreview":
                figures = {"loss": loss(reading(task.has, known, batch))}
            else:
                figures = ours(copy(start), task.has, known, judged=arm == BOTH)
            rows.append({"group": group, "task": name, "arm": arm, "seed": seed} | figures)
    return rows


if __name__ == "__main__":
    given = arguments(__doc__)
    tasks = [("screening", name) for name in (*TUNING_REVIEWS, *OTHER_REVIEWS)]
    remembered = joblib.Memory(given.work, verbose=0).cache(runs)
    found = joblib.Parallel(given.jobs, verbose=10)(
        joblib.delayed(remembered)(given.corpora, corpus, name, arm)
        for corpus, name in [*tasks, *rare_classes(given.corpora)]
        for arm in (BOTH, WORDS, "asreview")
    )
    table = pd.DataFrame([row for rows in found for row in rows])
    publish(table, "screening")
    print(table.pivot_table("loss", ["group", "task"], "arm").round(3))
    judged = table[table["arm"] == BOTH].set_index("group").loc[:, "covered":]
    reached = judged.filter(like="recall").ge(GOAL).add_suffix("_reached")
    print(pd.concat([judged, reached], axis=1).groupby("group").mean().round(3).T)
