"""Names for the kinds of values that pass between folders, and ways to cut arrays up."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:  # slow to import, and `stanal.selection` needs neither
    import pandas as pd
    from scipy import sparse

Arrays: TypeAlias = Mapping[str, np.ndarray]
Json: TypeAlias = dict[str, Any]  # plain values, as a file holds them
Settings: TypeAlias = Mapping[str, Any]  # an estimator's arguments, not yet checked
Seed: TypeAlias = int | np.random.Generator | None

# What users pass as X, and as y or domains.
Inputs: TypeAlias = "Sequence | np.ndarray | pd.Series | pd.DataFrame | sparse.sparray"
Column: TypeAlias = "Sequence | np.ndarray | pd.Series | pd.DataFrame | None"

ROWS_AT_ONCE = 10_000


def chunks(count: int, size: int | None = None) -> list[slice]:
    """Slices that cover `count` rows, `size` at a time. For no rows, one that is empty."""
    step = ROWS_AT_ONCE if size is None else max(size, 1)
    return [slice(start, start + step) for start in range(0, count or 1, step)]


def take(X: "np.ndarray | pd.DataFrame | sparse.csr_array", rows: np.ndarray | slice) -> Any:
    """Rows by number, in the form that X has."""
    return getattr(X, "iloc", X)[rows]


def objects(values: Iterable[object]) -> np.ndarray:
    """An entry for each value, even if the values are lists."""
    return np.fromiter(values, dtype=object)


def flat(values: np.ndarray) -> np.ndarray:
    """(chain, draw, ...) as (draws, ...)."""
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def unit(vectors: np.ndarray) -> np.ndarray:
    """At length one along the last axis. Zeros stay zeros."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30)


def spread_evenly(available: int, wanted: int) -> np.ndarray:
    """Indices of draws from all along the chains. They repeat if more are wanted than there are."""
    return np.arange(wanted) * available // wanted
