"""Whether an audit sample still stands for the pool, and how much each of its rows does."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from stanal.files.stamp import has_new_rows, pool_mark

_NO_CHANCE = 1e-4


def still_current(
    rows: np.ndarray, marks: Sequence[str], ids: np.ndarray, domains: np.ndarray | None
) -> np.ndarray:
    """A mask of the audit rows of one file. `marks` are of the pools that they were drawn from.

    Rows with no mark, as in older batches, are current unless they lack too large a domain.
    """
    now = pool_mark(ids) if any(marks) else ""
    current = np.array([not (mark and has_new_rows(mark, now)) for mark in marks], dtype=bool)
    unmarked = np.array([not mark for mark in marks], dtype=bool)
    if domains is not None and unmarked.any():
        shares = pd.Series(domains).value_counts(normalize=True)
        absent = shares.drop(list(set(domains[rows[unmarked]])))
        # The chance of missing the largest few of those, times the ways to choose so many.
        counts = np.arange(1, len(absent) + 1)
        chances = unmarked.sum() * np.log1p(-absent.cumsum().to_numpy()) + counts * np.log(
            len(shares)
        )
        current[unmarked] = not (chances < np.log(_NO_CHANCE)).any()
    return current


def fits_the_domains(rows: np.ndarray, strata: np.ndarray, domains: np.ndarray | None) -> bool:
    """Whether the audit rows of each domain were drawn alike. `strata` are from their stamps."""
    stamped = strata != ""
    cells = np.zeros(len(rows)) if domains is None else domains[rows]
    return bool((pd.Series(strata[stamped]).groupby(cells[stamped]).nunique() < 2).all())


def audit_weights(pool: np.ndarray, sample: np.ndarray, per_domain: bool) -> np.ndarray | None:
    """From the domains of both: what each audit row counts for, or None if all count alike.

    A sample that has lost its stamps is taken as drawn per domain if it is far out of proportion.
    """
    sizes = pd.Series(pool).value_counts()
    drawn = pd.Series(sample).value_counts().reindex(sizes.index, fill_value=0)
    expected = sizes * len(sample) / len(pool)
    if len(sizes) < 2 or not (per_domain or stats.chisquare(drawn, expected).pvalue < _NO_CHANCE):
        return None
    weights = (sizes[sample] / drawn[sample]).to_numpy()
    return weights / weights.mean()
