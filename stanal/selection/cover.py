"""Typical rows from all over a pool, for when the labels say little yet."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.selection.shortlist import filled_up

_CLUSTERED = 5000  # rows that stand for the pool
_CLUSTER_FEATURES = 5000
_DIRECTIONS = 100


def cover(
    features_of: Callable[[np.ndarray], sparse.csr_array],
    candidates: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The most typical row of each of `size` clusters, the largest first.

    Under the prior, maxGEC would pick the rows that are least like any other.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    shuffled = rng.permutation(candidates)
    if len(candidates) <= size or not size:
        return shuffled[:size]
    rows, seed = shuffled[: max(_CLUSTERED, 2 * size)], int(rng.integers(2**31))
    points = _points(features_of(rows), seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows
        clusters = KMeans(size, n_init=3 if size <= 50 else 1, random_state=seed).fit(points)
    distances = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1)
    order = np.lexsort((distances, -np.bincount(clusters.labels_)[clusters.labels_]))
    return filled_up(rows[order[~pd.Index(clusters.labels_[order]).duplicated()]], shuffled, size)


def _points(X: sparse.csr_array, seed: int) -> np.ndarray:
    """Few features as they are. Many are those of texts, whose leading directions are topics."""
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    uses = np.bincount(X.indices, minlength=X.shape[1])
    common = X[:, np.argsort(-uses, kind="stable")[:_CLUSTER_FEATURES]]
    if common.shape[1] <= _DIRECTIONS:
        return common.toarray()
    left, values, _ = randomized_svd(normalize(common), _DIRECTIONS, n_iter=2, random_state=seed)
    return normalize(left * values)
