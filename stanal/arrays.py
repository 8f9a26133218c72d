"""Names for the kinds of values that pass between folders, and ways to cut arrays up."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:  # slow to import, and `stanal.selection` needs neither
    import pandas as pd
    from scipy import sparse

Arrays: TypeAlias = Mapping[str, np.ndarray]
Json: TypeAlias = dict[str, Any]  # plain values, as a file holds them
Seed: TypeAlias = int | np.random.Generator | None

# What users pass as X, and as y or domains.
Inputs: TypeAlias = "Sequence | np.ndarray | pd.Series | pd.DataFrame | sparse.sparray"
Column: TypeAlias = "Sequence | np.ndarray | pd.Series | pd.DataFrame | None"


@dataclass
class Limits:
    """How much is held in memory, or is encoded unasked. No result depends on the first three."""

    bytes_at_once: int = 4 << 20  # of a file that is read in parts
    rows_at_once: int = 10_000  # of a pool, whose features are made together
    numbers_at_once: int = 10_000_000  # in the temporary arrays of one step
    shortlist_numbers: int = 20_000_000  # in the draws that a strategy picks among
    # The largest pools that "auto" gives to an encoder. Two cores take about five minutes for each.
    encoded_texts: int = 50_000
    encoded_characters: int = 8_000_000
    encoded_tokens: int = 500_000


limits = Limits()


def chunks(count: int, size: int | None = None) -> list[slice]:
    """Cover `count` rows with slices of `size` rows. For no rows, give one empty slice."""
    step = limits.rows_at_once if size is None else max(size, 1)
    return [slice(start, start + step) for start in range(0, count or 1, step)]


def chunks_in_memory(count: int, numbers_a_row: int) -> list[slice]:
    """Cover `count` rows with slices that fit the budget, if each row needs so many numbers."""
    return chunks(count, limits.numbers_at_once // max(numbers_a_row, 1))


def take(X: "np.ndarray | pd.DataFrame | sparse.csr_array", rows: np.ndarray | slice) -> Any:
    """Give rows by their numbers, in the form that X has."""
    return getattr(X, "iloc", X)[rows]


def objects(values: Iterable[object]) -> np.ndarray:
    """Make an array with an entry for each value, even if the values are lists."""
    return np.fromiter(values, dtype=object)


def flat(values: np.ndarray) -> np.ndarray:
    """Merge the first two axes of an array shaped (chain, draw, ...)."""
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to length one along the last axis. Zeros stay zeros."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30)


def spread_evenly(available: int, wanted: int) -> np.ndarray:
    """Give evenly spaced indices below `available`. They repeat if more are wanted."""
    return np.arange(wanted) * available // wanted


def in_c_order(instance: object) -> None:
    """Lay a frozen dataclass's arrays out as a model file gives them back.

    Sums round differently in another layout, and a loaded model must predict to the last digit.
    """
    for name, value in vars(instance).items():
        if isinstance(value, np.ndarray):
            vars(instance)[name] = np.asarray(value, order="C")


def prefixed(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Put a prefix before the name of each array."""
    return {prefix + name: values for name, values in arrays.items()}


def under(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Give the arrays whose names have a prefix, without it."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
