"""`Learner.next_batch` after `teach`, against the peer's fits and BatchBALD, in one process."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import arguments, partly_labelled, publish
from analysis.speed import peer_round
from stanal import HierarchicalLogistic, Learner

START, ROUNDS = 470, 6  # of ten labels each. The first also makes features, and is not counted.
PEER = "bootstrap and BatchBALD"


def rounds(corpora: Path, way: str) -> dict:
    frame = partly_labelled(load(corpora, "multi_domain_sentiment"), START)
    labels, seconds = frame["label"].copy(), []
    if way == PEER:
        X = peer_round.features(frame["text"])
    else:
        model = HierarchicalLogistic(vectorizer="tfidf", method=way.removeprefix("stanal, method="))
        learner = Learner(model, frame["text"], labels, frame["domain"])
    for _ in range(ROUNDS):
        start = time.perf_counter()
        if way == PEER:
            rows = peer_round.next_batch(X, labels, "batchbald")
            labels[rows] = frame["truth"][rows]
        else:
            rows = learner.next_batch(10)
            learner.teach(rows, frame["truth"][rows])
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return {"way": way, "seconds": np.median(seconds[1:]), "peak_mb": round(peak)}


if __name__ == "__main__":
    given, found = arguments(__doc__), []
    for way in (PEER, "stanal, method=auto", "stanal, method=approximate"):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            found.append(process.submit(rounds, given.corpora, way).result())
    table = pd.DataFrame(found)
    publish(table.assign(speed_ratio=table["seconds"][0] / table["seconds"]), "next_batch")
