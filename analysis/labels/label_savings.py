"""Learning curves on eight corpora, beside scikit-learn's with the same features."""

import warnings
from collections.abc import Iterator
from copy import copy
from itertools import groupby, islice
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from analysis.labels.protocol import (
    CORPORA,
    PEER,
    ROUNDS,
    SEEDS,
    WORDS,
    Arm,
    Split,
    described,
    peer_rounds,
    score,
    split,
)
from analysis.measuring import arguments, publish, quick_model
from stanal import HierarchicalLogistic, Learner
from stanal.estimators.classifier import raw_items
from stanal.features.vectorizers import fit_vectorizer
from stanal.messages import quietly

ARMS = {
    "default": Arm(),
    **{name: Arm(strategy=name) for name in ("influence", "margin", "maxgec-plain")},
    "names": Arm(names="right"),
    "no pool": Arm(pool=False),
    "no pool, margin": Arm(pool=False, strategy="margin"),
    "peer": Arm(pool=False, strategy=PEER),
    "peer, names": Arm(pool=False, names="right", strategy=PEER),
    "tfidf": Arm(WORDS),
    "tfidf, no pool": Arm(WORDS, pool=False),
    "tfidf, no pool, margin": Arm(WORDS, pool=False, strategy="margin"),
    "tfidf, peer": Arm(WORDS, pool=False, strategy=PEER),
    "swapped names": Arm(names="swapped"),
}


def our_rounds(learner: Learner, data: Split, strategy: str) -> Iterator[np.ndarray]:
    """The test probabilities after each round of `stanal select`. The learner sees no test text."""
    test = None
    while True:
        picks = learner.next_batch(data.batch, strategy)
        learner.teach(picks, data.pool["label"][picks])
        fit = learner.quick_fit
        test = test or list(fit.in_chunks(raw_items(quick_model(learner), data.test["text"], None)))
        yield np.vstack([fit.predictive.predict(items) for items in test])


def rounds_of_peer(data: Split, arm: Arm, seed: int) -> Iterator[np.ndarray]:
    vectorizer, pool = fit_vectorizer(arm.features, data.pool["text"], counts=False)
    names = vectorizer.transform(list(data.names.values())) if arm.names else None
    test = vectorizer.transform(data.test["text"])
    return peer_rounds(pool, data.codes(data.pool), test, data.batch, seed, names)


def curves(folder: Path, corpus: str, seed: int, arms: dict[str, Arm]) -> list[dict]:
    """Of arms that differ in their strategy alone, and so can share their features."""
    data, rows = split(folder, corpus, seed), []
    features, pool, names, _ = next(iter(arms.values()))
    estimator = HierarchicalLogistic(vectorizer=features, classes=list(data.names))
    estimator.set_params(neighbours="auto" if pool else 0, descriptions=described(data, names))
    start = Learner(estimator, data.pool["text"], random_state=seed)
    for name, arm in arms.items():
        with warnings.catch_warnings(action="ignore"), quietly(silent=True):
            if arm.strategy == PEER:
                found = list(islice(rounds_of_peer(data, arm, seed), ROUNDS))
            else:
                start.dataset.items(np.arange(1))
                found = list(islice(our_rounds(copy(start), data, arm.strategy), ROUNDS))
            marks = dict(zip(data.batch * np.arange(1, ROUNDS + 1), found, strict=True))
            if names and arm.strategy != PEER:
                marks[0] = start.model.predict_proba(data.test["text"])
        for labels, proba in sorted(marks.items()):
            point = {"corpus": corpus, "seed": seed, "arm": name, "labels": labels}
            rows.append(point | score(proba, data.codes(data.test)))
    return rows


def measure(folder: Path, work: Path, jobs: int, arms=ARMS, seeds=SEEDS) -> pd.DataFrame:
    remembered = joblib.Memory(work, verbose=0).cache(curves)  # so that a stopped run resumes
    groups = [dict(group) for _, group in groupby(arms.items(), lambda named: named[1][:3])]
    found = joblib.Parallel(jobs, verbose=10)(
        joblib.delayed(remembered)(folder, corpus, seed, group)
        for seed in seeds
        for corpus in CORPORA
        for group in groups
    )
    return pd.DataFrame([row for rows in found for row in rows])


if __name__ == "__main__":
    given = arguments(__doc__)
    publish(measure(given.corpora, given.work, given.jobs), "label_curves")
