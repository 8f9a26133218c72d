"""The part of the logits that comes from descriptions: each hint times a weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from stanal.models.items import Training
from stanal.models.trust import description_trust

# Of the plain and the refined hint's weights, as fractions of the logits' median scale.
_MEANS, _DEVIATION = np.array([0.075, 0.15]), 0.075
_LEAST_DOUBT = 0.1  # of that deviation stays, so that labels can take up a hint with no promise
_FLOOR = 0.02  # the chance that a hint means nothing for a row, which bounds its logits


@dataclass(frozen=True, eq=False)
class Hints:
    labelled: Training

    def prior(self, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the deviation of each one's weight."""
        promise = np.array(self.labelled.columns.promise)
        mean = scale * _MEANS[: len(promise)] * promise
        return mean, scale * _DEVIATION * promise.clip(_LEAST_DOUBT)

    @cached_property
    def trust(self) -> np.ndarray:
        """In each class's description."""
        logits = _logits(self._proba(self.labelled.X))
        votes = special.softmax(np.tensordot(self.labelled.columns.promise, logits, 1), axis=1)
        return description_trust(votes, self.labelled.targets)

    def logits(self, X: sparse.csr_array) -> np.ndarray:
        """Shaped (hints, rows, classes). A distrusted description's votes go to all alike."""
        proba = self._proba(X) * self.trust
        return _logits(proba + (1 - proba.sum(axis=2, keepdims=True)) / self.labelled.classes)

    def contrasts(self, X: sparse.csr_array) -> np.ndarray:
        """The same as free logits."""
        return self.labelled.outcome.free(self.logits(X))

    def _proba(self, X: sparse.csr_array) -> np.ndarray:
        """A class that only the labels name has an even share."""
        layout, classes = self.labelled.columns, self.labelled.classes
        proba = np.ones((len(layout.hints), X.shape[0], classes))
        for own, hint in zip(proba, layout.hints, strict=True):
            given = hint.of(X).toarray()
            own[:, layout.described] = given.shape[1] * given[:, : len(layout.described)]
        return proba / proba.sum(axis=2, keepdims=True)


def _logits(proba: np.ndarray) -> np.ndarray:
    logs = np.log(proba + _FLOOR / proba.shape[2])
    return logs - logs.mean(axis=2, keepdims=True)
