"""What descriptions of the classes say of a row before any label, as probabilities.

The plain hint is the row's likeness to each description. The refined hint first moves each class
to the cluster of the pool that it points to. That finds topics well, and leads astray where the
classes are not topics, which shows as disagreement between the two.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from sklearn.preprocessing import normalize

from stanal.arrays import unit

PLAIN, REFINED = "as written", "refined on the pool"
_PLAIN_HEAT, _REFINED_HEAT = 0.05, 0.1  # the differences in likeness that change the odds e-fold
_ROUNDS = 5
_ENOUGH_AGREEMENT, _AGREEMENT_UNIT = 0.42, 0.05  # beyond chance


def plain_hint(likeness: np.ndarray) -> np.ndarray:
    """From likenesses shaped (rows, classes)."""
    return special.softmax(likeness / _PLAIN_HEAT, axis=1)


@dataclass(frozen=True, eq=False)
class Refinement:
    centres: np.ndarray  # of the classes among the places: (classes, width)
    beliefs: np.ndarray  # the anchors' probabilities
    promise: np.ndarray  # how far it is believed before any label, as one number from 0 to 1

    @classmethod
    def fit(cls, likeness: np.ndarray, places: np.ndarray, ties: sparse.csr_array) -> "Refinement":
        """From the anchors of the pool."""
        proba, classes = plain_hint(likeness), likeness.shape[1]
        for _ in range(_ROUNDS):
            # Half way to equal shares, so that no class takes over or dies out.
            members = normalize(proba / np.sqrt(proba.mean(axis=0) + 1e-12), "l1")
            centres = unit(members.T @ places)
            proba = _near(centres, likeness, places)
        beliefs = (proba + ties @ proba) / 2
        agreement = np.mean(beliefs.argmax(axis=1) == likeness.argmax(axis=1))
        beyond_chance = (agreement - 1 / classes) / (1 - 1 / classes)
        promise = special.expit((beyond_chance - _ENOUGH_AGREEMENT) / _AGREEMENT_UNIT)
        return cls(centres, beliefs.astype(np.float16), np.array([promise]))

    def hint(self, likeness: np.ndarray, places: np.ndarray, ties: sparse.csr_array) -> np.ndarray:
        around = ties @ self.beliefs.astype(float)
        return normalize(_near(self.centres, likeness, places) + 2 * around, "l1")


def _near(centres: np.ndarray, likeness: np.ndarray, places: np.ndarray) -> np.ndarray:
    return special.softmax((unit(places) @ centres.T + likeness) / _REFINED_HEAT, axis=1)
