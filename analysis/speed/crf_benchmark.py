"""A round beside CRFsuite, the worth of 50 draws, and a fit on all of CoNLL-2003.

Each measurement has a new process, so nothing is cached but the compiled program and the vectors.
CPU seconds and memory include CmdStan's process.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from analysis.labels.tagging import crfsuite
from analysis.measuring import arguments, cpu_seconds, publish
from stanal import ChainCRF, Learner, read_conll

TAGGED, IN_A_ROUND, POOL, REPEATS = 500, 200, 1928, 5


def alone(function, *arguments, **options):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments, **options).result()


@contextmanager
def timed():
    row, cpu, wall = {}, cpu_seconds(), time.perf_counter()
    yield row
    row.update(cpu_seconds=cpu_seconds() - cpu, wall_seconds=time.perf_counter() - wall)


def peak_gigabytes():
    """This process's peak plus its largest child's, as if they had come at one time."""
    kinds = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return sum(resource.getrusage(kind).ru_maxrss for kind in kinds) * 1024 / 1e9


def our_round(X, y, encoder):
    with timed() as row:
        Learner(ChainCRF(encoder=encoder), X, y).next_batch(20)
    return row | {"peak_gigabytes": peak_gigabytes()}


def crfsuite_round(X, y):
    """One fit, and its tagging of the rest of the pool."""
    with timed() as row:
        crfsuite(X[:IN_A_ROUND], y[:IN_A_ROUND], X[IN_A_ROUND:], {"c2": 0.2})
    return row


def a_round(X, y):
    X, y = X[:POOL], y[:IN_A_ROUND] + [None] * (POOL - IN_A_ROUND)
    runs = {
        "CRFsuite": (crfsuite_round, X, y),
        "stanal": (our_round, X, y, None),
        "stanal, with vectors": (our_round, X, y, True),
    }
    alone(*runs["stanal, with vectors"])  # fills the cache
    rows = [{"run": name} | alone(*run) for _ in range(REPEATS) for name, run in runs.items()]
    table = pd.DataFrame(rows).groupby("run", sort=False).median()
    return table.assign(times_crfsuite=table["wall_seconds"] / table["wall_seconds"].iloc[0])


def errors(X, y, draws, check=False, **settings):
    with timed() as row:
        model = ChainCRF(**{"encoder": None} | settings).fit(X[:TAGGED], y[:TAGGED])
        if check:
            print(model.sample_posterior().diagnostics_)
        found = model.gibbs_error(X[TAGGED : TAGGED + POOL], draws=draws)
    return row | {"peak_gigabytes": peak_gigabytes(), "errors": found}


def draws(X, y):
    quick = {"chains": 1, "iter_warmup": 15, "max_treedepth": 4}
    long = {"iter_warmup": 100, "iter_sampling": 150, "check": True}
    runs = {
        "50 draws": alone(errors, X, y, 50, random_state=0),
        "50 draws, as in crf_active.py": alone(errors, X, y, 50, random_state=1, **quick),
        "the mode alone": alone(errors, X, y, "mode"),
        "long run": alone(errors, X, y, 300, random_state=2, **long),
    }
    reference = runs["long run"]["errors"]
    for row in runs.values():
        row["rank_correlation"] = spearmanr(row.pop("errors"), reference).statistic
    return pd.DataFrame(runs).T


def whole(folder):
    with timed() as row:
        model = ChainCRF(encoder=None).fit(*read_conll(folder / "eng.train.gz")[:2])
    row["peak_gigabytes"] = peak_gigabytes()
    for name in ("testa", "testb"):
        row[f"f1_{name}"] = 100 * model.score(*read_conll(folder / f"eng.{name}.gz")[:2])
    return pd.DataFrame([row], ["eng.train"])


def main():
    folder = arguments(__doc__).corpora / "conll2003"
    X, y, _ = read_conll(folder / "eng.train.gz")
    rows = np.random.default_rng(0).permutation(len(X))[: TAGGED + POOL]
    X, y = [X[row] for row in rows], [y[row] for row in rows]
    ChainCRF(encoder=None).fit(X[:5], y[:5])  # compiles the program, if need be
    parts = {
        "round": lambda: a_round(X, y),
        "draws": lambda: draws(X, y),
        "whole": lambda: alone(whole, folder),
    }
    for name, measure in parts.items():
        publish(measure().reset_index(names="run"), f"crf_benchmark_{name}")


if __name__ == "__main__":
    main()
