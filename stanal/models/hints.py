"""Hints: class probabilities that rows have before any label, from any number of sources.

The logistic model adds each hint's centred logarithm to its logits, times a weight that it learns.
Descriptions of the classes are one source. The labels also decide how far each class's description
is trusted, so that one that is swapped or misleading is set aside.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from stanal.data.items import Items, Training

_WEIGHT_SD = 0.075  # of a hint's weight, as a fraction of the logits' median scale
_LEAST_RELIABILITY = 0.1  # that counts for that, so that labels can take up an unreliable hint
_FLOOR = 0.02  # the chance that a hint means nothing for a row, which bounds its logits


# The chance that a row has the class that its descriptions vote for. A sound description takes it
# this part of the way from its prevalence to one, and an unsound one leaves this part of it.
_SOUND, _UNSOUND = np.array([0.4, 0.6, 0.8]), np.array([0.3, 1.0])

# The fraction of a codebook's descriptions that may be sound, and the prior of each.
_SOUND_FRACTIONS = np.array([[0.001], [0.5], [0.9], [0.999]])
_THEIR_PRIOR = np.array([0.15, 0.2, 0.2, 0.45])


def description_trust(votes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Give each class's trust: its description's posterior chance of being sound, over its prior.

    It is one until labels make the description less likely to be sound. `votes` holds each labelled
    row's probabilities by the descriptions alone, and `targets` masks its classes. A row counts
    for as much as its likeliest class leads the next, and not at all if it has no class.
    """
    classes, voted = votes.shape[1], votes.argmax(axis=1)
    leads = np.diff(np.sort(votes)[:, -2:])[:, 0] * targets.any(axis=1)
    hits = targets[np.arange(len(voted)), voted]
    right = np.bincount(voted, leads * hits, classes)[:, None]
    wrong = np.bincount(voted, leads * ~hits, classes)[:, None]
    prevalence = (targets.sum(axis=0)[:, None] + 1) / (len(targets) + classes)

    def log_evidence(rates: np.ndarray) -> np.ndarray:
        logs = right * np.log(rates) + wrong * np.log1p(-rates)
        return special.logsumexp(logs, axis=1) - np.log(rates.shape[1])

    sound = np.log(_SOUND_FRACTIONS) + log_evidence(prevalence + _SOUND * (1 - prevalence))
    either = np.logaddexp(sound, np.log1p(-_SOUND_FRACTIONS) + log_evidence(prevalence * _UNSOUND))
    posterior = special.softmax(np.log(_THEIR_PRIOR) + either.sum(axis=1)) @ np.exp(sound - either)
    # Squared, since it multiplies probabilities whose logarithms are what counts.
    return (posterior / (_THEIR_PRIOR @ _SOUND_FRACTIONS)).clip(max=1) ** 2


@dataclass(frozen=True, eq=False)
class Hints:
    """The hints of a fit, as logits."""

    labelled: Training

    def weight_prior(self, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Give the prior mean and standard deviation of each hint's weight, at a median scale."""
        weight = np.array([source.weight for source in self.labelled.layout.hints])
        sd = scale * _WEIGHT_SD * self._reliability.clip(_LEAST_RELIABILITY)
        return scale * weight * self._reliability, sd

    @cached_property
    def trust(self) -> np.ndarray | None:
        """The trust in each class's description, from 0 to 1, if any hint comes from those."""
        if not self._from_descriptions.any():
            return None
        logits = _centred_logs(self._proba(self.labelled.items))
        votes = np.tensordot(self._reliability * self._from_descriptions, logits, 1)
        return description_trust(special.softmax(votes, axis=1), self.labelled.targets)

    def logits(self, items: Items) -> np.ndarray:
        """Give the items' hints as logits, shaped (hints, items, classes).

        What a distrusted description gives its class is shared evenly among all classes.
        """
        proba = self._proba(items)
        if self.trust is not None:
            proba[self._from_descriptions] *= self.trust
        return _centred_logs(proba + (1 - proba.sum(axis=2, keepdims=True)) / proba.shape[2])

    def contrasts(self, items: Items) -> np.ndarray:
        """Give the same as contrasts, shaped (hints, items, contrasts)."""
        return self.labelled.outcome.to_contrasts(self.logits(items))

    @property
    def _reliability(self) -> np.ndarray:
        return np.array([source.reliability for source in self.labelled.layout.hints])

    @property
    def _from_descriptions(self) -> np.ndarray:
        return np.array([source.from_descriptions for source in self.labelled.layout.hints], bool)

    def _proba(self, items: Items) -> np.ndarray:
        """Put each hint's columns under their classes. A class that it lacks has an even part."""
        sources = self.labelled.layout.hints
        proba = np.ones((len(sources), items.size, self.labelled.classes))
        for hint, source, given in zip(proba, sources, items.hints, strict=True):
            hint[:, source.classes] = given.shape[1] * given[:, : len(source.classes)]
        return proba / proba.sum(axis=2, keepdims=True)


def _centred_logs(proba: np.ndarray) -> np.ndarray:
    logs = np.log(proba + _FLOOR / proba.shape[2])
    return logs - logs.mean(axis=2, keepdims=True)
