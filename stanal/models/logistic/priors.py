"""The priors' settings, and the origin and unit of the features that they refer to."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanal.arrays import Settings
from stanal.models.items import Training
from stanal.models.logistic.hinted import Hints
from stanal.models.settings import flag, positive, positives

_ENOUGH_TO_CENTRE = 10  # labelled rows; with fewer, all the rows give the centre and the spread
BLOCK_PRIOR = 2.0


class Priors(NamedTuple):
    scale_median: float
    scale_spread: float
    shares: np.ndarray  # a Dirichlet count for the shared term and for each grouping
    blocks: np.ndarray  # and for each block of features
    first_intercept: float
    other_intercept_median: float
    other_intercept_spread: float
    hint_mean: np.ndarray
    hint_deviation: np.ndarray
    calibrate: bool

    def typical_variances(self) -> np.ndarray:
        """Of each term's weights, and then of each term's intercepts."""
        weights = np.outer(self.blocks / self.blocks.sum(), self.shares / self.shares.sum())
        others = [self.other_intercept_median**2] * (len(self.shares) - 1)
        return self.scale_median**2 * np.array([*weights.flat, self.first_intercept**2, *others])


def read_priors(settings: Settings, labelled: Training, terms: int) -> Priors:
    median, spread = positives(settings, "scale_prior", 2)
    median *= labelled.outcome.scale_factor
    shared, private = positives(settings, "share_prior", 2)
    count = BLOCK_PRIOR if settings["block_prior"] is None else positive(settings, "block_prior")
    first, other, other_spread = positives(settings, "intercept_prior", 3)
    shares = np.array([shared] + [private] * (terms - 1))
    blocks, hints = np.full(len(labelled.columns.blocks), count), Hints(labelled).prior(median)
    calibrate = flag("calibrate", settings["calibrate"])
    return Priors(median, spread, shares, blocks, first, other, other_spread, *hints, calibrate)


def centre_and_spreads(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and in each block their root mean square distance from it."""
    known = training.known
    X = training.X[known] if known.sum() >= _ENOUGH_TO_CENTRE else training.X
    centre, blocks = X.sum(axis=0) / X.shape[0], training.columns.blocks
    return centre, np.array([_spread(block.of(X), centre[block.columns]) for block in blocks])


def _spread(X: sparse.csr_array, centre: np.ndarray) -> float:
    absent = X.shape[0] - np.bincount(X.indices, minlength=X.shape[1])
    squares = ((X.data - centre[X.indices]) ** 2).sum() + absent @ centre**2
    spread = np.sqrt(squares / X.shape[0])
    return float(spread) if spread > 1e-12 * abs(centre).max() else 1.0
