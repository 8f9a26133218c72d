"""The priors' settings, and the origin and unit of the features that they refer to."""

from typing import NamedTuple

import numpy as np

from stanal.arrays import Settings
from stanal.models.items import UNLABELLED, Training
from stanal.models.settings import flag, positives

_ENOUGH_TO_CENTRE = 10  # labelled rows; with fewer, all the rows give the centre and the spread


class Priors(NamedTuple):
    scale_median: float
    scale_spread: float
    shares: np.ndarray  # a Dirichlet count for each term
    first_intercept: float
    other_intercept_median: float
    other_intercept_spread: float
    calibrate: bool

    def typical_variances(self) -> np.ndarray:
        """Of each term's weights, and then of each term's intercepts."""
        others = [self.other_intercept_median**2] * (len(self.shares) - 1)
        fractions = [*self.shares / self.shares.sum(), self.first_intercept**2, *others]
        return self.scale_median**2 * np.array(fractions)


def read_priors(settings: Settings, terms: int) -> Priors:
    median, spread = positives(settings, "scale_prior", 2)
    shared, private = positives(settings, "share_prior", 2)
    first, other, other_spread = positives(settings, "intercept_prior", 3)
    shares = np.array([shared] + [private] * (terms - 1))
    calibrate = flag("calibrate", settings["calibrate"])
    return Priors(median, spread, shares, first, other, other_spread, calibrate)


def centre_and_spread(training: Training) -> tuple[np.ndarray, float]:
    """The rows' mean, and their root mean square distance from it."""
    known = training.y != UNLABELLED
    X = training.X[known] if known.sum() >= _ENOUGH_TO_CENTRE else training.X
    centre = X.sum(axis=0) / X.shape[0]
    absent = X.shape[0] - np.bincount(X.indices, minlength=X.shape[1])
    squares = ((X.data - centre[X.indices]) ** 2).sum() + absent @ centre**2
    spread = np.sqrt(squares / X.shape[0])
    return centre, float(spread) if spread > 1e-12 * abs(centre).max() else 1.0
