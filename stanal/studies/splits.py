"""Test rows and the order of labelling. Every arm of a repeat gets the same."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.models.domains import question_keys
from stanal.studies.corpus import Corpus


class Split(NamedTuple):
    test: np.ndarray
    pool: np.ndarray  # labelled rows that may be trained on, in a random order
    extra: np.ndarray  # rows that never had a label
    seed: int


def distinct_rows(corpus: Corpus) -> np.ndarray:
    """One row for each text in each domain, a labelled one if there is any."""
    order = np.argsort(~corpus.known, kind="stable")
    return np.sort(order[~question_keys(corpus.keys, corpus.domains.names)[order].duplicated()])


def make_splits(corpus: Corpus, repeats: int, test_size: float, seed: int) -> list[Split]:
    """`test_size` is a fraction of each domain or, from 1 up, a number of rows from each."""
    if isinstance(test_size, bool) or not isinstance(test_size, int | float) or not test_size > 0:
        raise InputError(f"test_size must be a fraction or a number of rows, not {test_size!r}.")
    rows = distinct_rows(corpus)
    known, extra = rows[corpus.known[rows]], rows[~corpus.known[rows]]
    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        order = pool = rng.permutation(known)
        if pd.Index(corpus.keys[known]).has_duplicates:  # the rows of a text are held out together
            places = np.random.default_rng([seed, repeat, 1]).permutation(corpus.keys.max() + 1)
            order = known[np.argsort(places[corpus.keys[known]], kind="stable")]
        domains = pd.Series(corpus.cells[order])
        sizes = domains.map(domains.value_counts()).to_numpy()
        quota = np.maximum(test_size * sizes, 1).round() if test_size < 1 else test_size
        test = np.sort(order[ranks_in_domain(corpus, order) < quota])
        free = ~np.isin(corpus.keys, corpus.keys[test])
        splits.append(
            Split(test, pool[free[pool]], extra[free[extra]], int(rng.integers(2**31 - 1)))
        )
    return splits


def ranks_in_domain(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its domain come before it."""
    return pd.Series(rows).groupby(corpus.cells[rows]).cumcount().to_numpy()


def describe_splits(corpus: Corpus, splits: list[Split]) -> str:
    repeated = len(corpus.keys) - len(distinct_rows(corpus))
    return (
        f"The corpus has {len(corpus.keys):,} {corpus.unit}. {repeated:,} repeat an earlier one of "
        "their domain, and were left out. No text is on both sides of a split, even in two "
        f"domains. Each of {len(splits)} repeats holds out {len(splits[0].test):,} at random for "
        "testing, and gives every arm the same split, the same first labels and the same seed. "
        "Intervals are 95% t intervals over the repeats, cut to the range that a score can have, "
        "and differences are paired by repeat. They show the chance in splits and labels on this "
        "corpus, and do not reach to other corpora."
    )
