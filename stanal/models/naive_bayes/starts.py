"""Guesses at the missing labels, for chains to start from. They leave the posterior as it is.

Actively chosen rows lie near the boundary, and their words say little of their classes. A chain
that they lead can freeze with the classes swapped, or around one long row. Along the texts' leading
directions (latent semantic analysis), such rows count for little and clear ones decide.
"""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from stanal.models.items import UNLABELLED, Training
from stanal.models.naive_bayes.counts import row_levels
from stanal.models.noise import key_of

GUESSES = 10
_STEADINESS = 4  # the gamma shape of the rows' weights; 1 would be the Bayesian bootstrap


def guesses(everything: Training) -> np.ndarray:
    """Shaped (GUESSES, unlabelled rows). UNLABELLED where a domain or a class has no labels.

    Each is a ridge regression on the labelled rows, under random weights of its own.
    """
    y, classes = everything.y, everything.classes
    known, result = y != UNLABELLED, np.full((GUESSES, len(y)), UNLABELLED)
    if known.all() or len(np.unique(y[known])) < classes:
        return result[:, ~known]
    rng = np.random.default_rng(key_of(everything.seed, "guesses"))
    levels = np.unique(row_levels(everything.domains, everything.pooling), return_inverse=True)[1]
    points = _directions(everything.X, levels, 16 + 2 * classes, everything.seed)
    for level in np.unique(levels[known]):
        rows = levels == level
        teachers = known & rows if everything.pooling == "none" else known
        if len(np.unique(y[teachers])) < classes:
            continue
        seen, targets = points[teachers], np.eye(classes)[y[teachers]] - 1 / classes
        for guess in result:
            weighted = seen.T * rng.gamma(_STEADINESS, 1 / _STEADINESS, len(seen))
            slopes = np.linalg.solve(weighted @ seen + np.eye(len(weighted)), weighted @ targets)
            guess[rows] = (points[rows] @ slopes).argmax(axis=1)
    return result[:, ~known]


def _directions(X: sparse.csr_array, levels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Unit vectors about each domain's mean, less the first direction, which all texts share."""
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(X)
    left, values, _ = randomized_svd(weighted, count + 1, n_iter=2, random_state=seed)
    points = left * values * (np.arange(len(values)) > 0)
    for level in np.unique(levels):
        points[levels == level] -= points[levels == level].mean(axis=0)
    return normalize(points)
