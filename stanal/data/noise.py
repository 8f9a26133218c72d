"""Random numbers that are a fixed function of a key and a feature.

Weights that Stan never sampled are drawn from these. A feature then has the same weights in every
call, whichever other rows are present, and only the features in use cost anything.
"""

import hashlib
from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from stanal.arrays import chunks
from stanal.features.matrices import is_dense

_BLOCK = 1 << 19  # numbers held at once


def key_of(*parts: object) -> int:
    """Hash some names and numbers into a key of 64 bits."""
    digest = hashlib.sha256(repr([str(part) for part in parts]).encode()).digest()
    return int.from_bytes(digest[:8], "little")


def keyed_normal(key: int, features: np.ndarray, count: int) -> np.ndarray:
    """Give standard normals shaped (features, count). A larger count extends each row."""
    starts = scramble(features.astype(np.uint64) + np.uint64(key))
    steps = np.arange(1, -(-count // 4) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = scramble(starts[:, None] + steps)
    return _quantiles()[bits.astype("<u8", copy=False).view("<u2")[:, :count]]


def project(
    rows: sparse.csr_array, key: int, count: int, centre: np.ndarray | None = None
) -> np.ndarray:
    """Give `(rows - centre) @ keyed_normal(key, every feature, count)`, and make neither matrix."""
    uses = np.bincount(rows.indices, minlength=rows.shape[1])
    features = np.flatnonzero(uses if centre is None else uses + (centre != 0))
    used = rows if len(features) == rows.shape[1] else rows[:, features]
    used = used.toarray() if is_dense(used) else used.tocsc()
    result = np.zeros((rows.shape[0], count))
    for block in chunks(len(features), max(_BLOCK // max(count, 1), rows.shape[0] // 4)):
        weights = keyed_normal(key, features[block], count)
        result += used[:, block] @ weights
        if centre is not None:
            result -= centre[features[block]] @ weights
    return result


def paired(noise: np.ndarray, draws: int) -> np.ndarray:
    """Follow each draw of (rows, pairs, ...) by its negative, which cancels Monte Carlo error."""
    both = np.stack([noise, -noise], axis=2)
    return both.reshape(noise.shape[0], 2 * noise.shape[1], *noise.shape[2:])[:, :draws]


def scramble(state: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's output function (Steele, Lea and Flood, 2014), in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    state ^= state >> np.uint64(31)
    return state


@cache
def _quantiles() -> np.ndarray:
    return ndtri((np.arange(1 << 16) + 0.5) / (1 << 16))
