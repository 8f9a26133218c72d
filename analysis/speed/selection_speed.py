"""batch_max_gec against scikit-activeml's BatchBALD, on the same draws."""

import time
import tracemalloc

import numpy as np
from scipy.special import softmax
from skactiveml.pool import batch_bald

from analysis.measuring import arguments, publish
from stanal.selection import batch_max_gec

DRAWS, ITEMS, BATCH = 100, 20_000, 10


def draws(classes: int, rng: np.random.Generator) -> np.ndarray:
    """From a linear model with uncertain weights, so that items are correlated as real ones are."""
    weights = rng.normal(size=(30, classes)) + rng.normal(size=(DRAWS, 30, classes))
    return softmax(rng.normal(size=(ITEMS, 30)) @ weights / 3, axis=2)


def cost(function, proba: np.ndarray) -> tuple[float, float]:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function(proba, BATCH)
        times.append(time.perf_counter() - start)
    tracemalloc.start()
    function(proba, BATCH)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return float(np.median(times)), peak


if __name__ == "__main__":
    arguments(__doc__, corpora=False)
    rows = []
    for classes in (2, 10):
        proba = draws(classes, np.random.default_rng(0))
        (ours, our_mb), (theirs, their_mb) = cost(batch_max_gec, proba), cost(batch_bald, proba)
        rows.append(
            {
                "classes": classes,
                "maxgec_seconds": ours,
                "batchbald_seconds": theirs,
                "ratio": theirs / ours,
                "maxgec_mb": our_mb,
                "batchbald_mb": their_mb,
            }
        )
    publish(rows, "selection_speed")
