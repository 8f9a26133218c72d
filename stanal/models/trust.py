"""Which descriptions the labels bear out. One that is swapped or misleading is set aside."""

import numpy as np
from scipy import special

# The chance that a row has the class that its descriptions vote for. A sound description takes it
# this part of the way from the class's share to one, and an unsound one leaves this part of it.
_SOUND, _UNSOUND = np.array([0.4, 0.6, 0.8]), np.array([0.3, 1.0])
# The share of sound descriptions in a codebook, and the prior of that.
_SHARES, _HOPE = np.array([[0.001], [0.5], [0.9], [0.999]]), np.array([0.15, 0.2, 0.2, 0.45])


def description_trust(votes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each class, from 0 to 1. It is one until labels make the description less likely sound.

    `votes` holds each labelled row's probabilities by the descriptions alone, and `targets` is a
    mask of its classes. A row counts for as much as its likeliest class leads the next, and not at
    all if it has no class.
    """
    classes, voted = votes.shape[1], votes.argmax(axis=1)
    leads = np.diff(np.sort(votes)[:, -2:])[:, 0] * targets.any(axis=1)
    hits = targets[np.arange(len(voted)), voted]
    right = np.bincount(voted, leads * hits, classes)[:, None]
    wrong = np.bincount(voted, leads * ~hits, classes)[:, None]
    share = (targets.sum(axis=0)[:, None] + 1) / (len(targets) + classes)

    def log_evidence(rates: np.ndarray) -> np.ndarray:
        logs = right * np.log(rates) + wrong * np.log1p(-rates)
        return special.logsumexp(logs, axis=1) - np.log(rates.shape[1])

    sound = np.log(_SHARES) + log_evidence(share + _SOUND * (1 - share))
    either = np.logaddexp(sound, np.log1p(-_SHARES) + log_evidence(share * _UNSOUND))
    posterior = special.softmax(np.log(_HOPE) + either.sum(axis=1)) @ np.exp(sound - either)
    # Squared, since it multiplies probabilities whose logarithms are what counts.
    return (posterior / (_HOPE @ _SHARES)).clip(max=1) ** 2
