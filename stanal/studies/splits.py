"""Test rows and the order of labelling. Every arm of a repeat gets the same."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.studies.corpus import Corpus


class Split(NamedTuple):
    test: np.ndarray
    pool: np.ndarray  # labelled rows that may be trained on, in a random order
    extra: np.ndarray  # rows that never had a label
    seed: int


def distinct_rows(corpus: Corpus) -> np.ndarray:
    """One row for each text, a labelled one if there is any. No text can then cross a split."""
    order = np.argsort(~corpus.known, kind="stable")
    return np.sort(order[~pd.Index(corpus.keys[order]).duplicated()])


def make_splits(corpus: Corpus, repeats: int, test_size: float, seed: int) -> list[Split]:
    """`test_size` is a fraction of each domain or, from 1 up, a number of rows from each."""
    if isinstance(test_size, bool) or not isinstance(test_size, int | float) or not test_size > 0:
        raise InputError(f"test_size must be a fraction or a number of rows, not {test_size!r}.")
    rows = distinct_rows(corpus)
    known, extra = rows[corpus.known[rows]], rows[~corpus.known[rows]]
    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        order = rng.permutation(known)
        domains = pd.Series(corpus.cells[order])
        sizes = domains.map(domains.value_counts()).to_numpy()
        quota = np.maximum(test_size * sizes, 1).round() if test_size < 1 else test_size
        held = ranks_in_domain(corpus, order) < quota
        splits.append(
            Split(np.sort(order[held]), order[~held], extra, int(rng.integers(2**31 - 1)))
        )
    return splits


def ranks_in_domain(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its domain come before it."""
    return pd.Series(rows).groupby(corpus.cells[rows]).cumcount().to_numpy()


def describe_splits(corpus: Corpus, splits: list[Split]) -> str:
    repeated = len(corpus.keys) - len(distinct_rows(corpus))
    return (
        f"The corpus has {len(corpus.keys):,} {corpus.unit}. {repeated:,} repeat an earlier one "
        f"and were left out, so no text is on both sides of a split. Each of {len(splits)} repeats "
        f"holds out {len(splits[0].test):,} at random for testing, and gives every arm the same "
        "split, the same first labels and the same seed. Intervals are 95% t intervals over the "
        "repeats, and differences are paired by repeat. They show the chance in splits and "
        "labels on this corpus, and do not reach to other corpora."
    )
