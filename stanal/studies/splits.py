"""Test rows and the order of labelling. Every arm of a repeat gets the same."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.studies.task import Task


class Split(NamedTuple):
    test: np.ndarray
    pool: np.ndarray  # labelled rows that may be trained on, in a random order
    extra: np.ndarray  # rows that never had a label
    seed: int


def distinct_rows(task: Task) -> np.ndarray:
    """One row for each text, a labelled one if there is any. No text can then cross a split."""
    order = np.argsort(~task.known, kind="stable")
    return np.sort(order[~pd.Index(task.keys[order]).duplicated()])


def make_splits(task: Task, repeats: int, test_size: float, seed: int) -> list[Split]:
    """`test_size` is a fraction of each domain or, from 1 up, a number of rows from each."""
    if isinstance(test_size, bool) or not isinstance(test_size, int | float) or not test_size > 0:
        raise InputError(f"test_size must be a fraction or a number of rows, not {test_size!r}.")
    rows = distinct_rows(task)
    known, extra = rows[task.known[rows]], rows[~task.known[rows]]
    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        order = rng.permutation(known)
        domains = pd.Series(task.cells[order])
        sizes = domains.map(domains.value_counts()).to_numpy()
        quota = np.maximum(test_size * sizes, 1).round() if test_size < 1 else test_size
        held = ranks_in_domain(task, order) < quota
        splits.append(
            Split(np.sort(order[held]), order[~held], extra, int(rng.integers(2**31 - 1)))
        )
    return splits


def ranks_in_domain(task: Task, rows: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its domain come before it."""
    return pd.Series(rows).groupby(task.cells[rows]).cumcount().to_numpy()


def unlabelled(split: Split, labelled: np.ndarray) -> np.ndarray:
    return np.concatenate([split.pool[~np.isin(split.pool, labelled)], split.extra])


def describe_splits(task: Task, splits: list[Split]) -> str:
    repeated = len(task.keys) - len(distinct_rows(task))
    return (
        f"The corpus has {len(task.keys):,} {task.unit}. {repeated:,} repeat an earlier one and "
        f"were left out, so no text is on both sides of a split. Each of {len(splits)} repeats "
        f"holds out {len(splits[0].test):,} at random for testing, and gives every arm the same "
        "split, the same first labels and the same seed. Intervals are 95% t intervals over the "
        "repeats, and differences are paired by repeat. They show the chance in splits and "
        "labels on this corpus, and do not reach to other corpora."
    )
