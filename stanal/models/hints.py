"""Hints: logits that rows have before any label, from any number of sources.

The logistic model adds each hint to its own logits, times a weight that it learns. Guesses are one
kind of source, and descriptions of the classes another. The labels also decide how far each class's
description is trusted, so that one that is swapped or misleading is set aside.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from stanal.data.items import Items, Training
from stanal.features.blocks import HintSource

_MOST_DOMAINS = 30  # of a grouping, in which a guess has a weight of its own
_LEAST_RELIABILITY = 0.1  # in a weight's standard deviation, so that labels can take up any hint
_FLOOR = 0.02  # the chance that a hint means nothing for a row, which bounds its logits


# The chance that a row has the class that its descriptions vote for. A sound description takes it
# this part of the way from its prevalence to the most that can be, and an unsound one leaves this
# part of it.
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
    voting = (np.bincount(voted, minlength=classes)[:, None] + 1) / (len(targets) + classes)
    # A description knows nothing of how common its class is, so that of a rare one gets the votes
    # of half the pool. However sound, it can be right on no more rows than the class has. That
    # excuse fades as the class comes near an even share.
    most = np.maximum(prevalence / voting, (prevalence * classes) ** 2).clip(max=1)

    def log_evidence(rates: np.ndarray) -> np.ndarray:
        logs = right * np.log(rates) + wrong * np.log1p(-rates)
        return special.logsumexp(logs, axis=1) - np.log(rates.shape[1])

    sound = np.log(_SOUND_FRACTIONS) + log_evidence(prevalence + _SOUND * (most - prevalence))
    either = np.logaddexp(sound, np.log1p(-_SOUND_FRACTIONS) + log_evidence(prevalence * _UNSOUND))
    posterior = special.softmax(np.log(_THEIR_PRIOR) + either.sum(axis=1)) @ np.exp(sound - either)
    # Squared, since it multiplies probabilities whose logarithms are what counts.
    return (posterior / (_THEIR_PRIOR @ _SOUND_FRACTIONS)).clip(max=1) ** 2


class OwnWeight(NamedTuple):
    """The part of a hint's weight that is one domain's own."""

    hint: int
    grouping: int
    domain: str


@dataclass(frozen=True, eq=False)
class Hints:
    """The hints of a fit, as logits.

    There is a weight for each hint, and after those comes each `OwnWeight`. To Stan and to EP such
    a part is one more hint, which is zero outside its domain.
    """

    labelled: Training

    def weight_prior(self, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Give the prior mean and standard deviation of each weight, at a median scale."""
        sources, own = self._sources, self.own_weights
        mean = [each.weight * each.reliability for each in sources] + [0.0] * len(own)
        sd = [each.sd * max(each.reliability, _LEAST_RELIABILITY) for each in sources]
        sd += [sources[each.hint].domain_sd for each in own]
        return scale * np.array(mean), scale * np.array(sd)

    @cached_property
    def own_weights(self) -> list[OwnWeight]:
        """One for each guess, in each of the domains that have the most labels."""
        varying = [hint for hint, source in enumerate(self._sources) if source.domain_sd]
        groupings = self.labelled.domains.T if self.labelled.pooling != "complete" else ()
        return [
            OwnWeight(hint, grouping, domain)
            for grouping, names in enumerate(groupings)
            for domain, _ in Counter(sorted(names)).most_common(_MOST_DOMAINS)
            for hint in varying
        ]

    @cached_property
    def from_descriptions(self) -> np.ndarray:
        """A mask of the weights that are those of descriptions."""
        own = [False] * len(self.own_weights)
        return np.array([source.from_descriptions for source in self._sources] + own, bool)

    @cached_property
    def trust(self) -> np.ndarray | None:
        """The trust in each class's description, from 0 to 1, if any hint comes from those."""
        if not self.from_descriptions.any():
            return None
        pairs = zip(self._sources, self.labelled.items.hints, strict=True)
        votes = sum(
            source.reliability * _centred_logs(self._described(source, given))
            for source, given in pairs
            if source.from_descriptions
        )
        return description_trust(special.softmax(votes, axis=1), self.labelled.targets)

    def logits(self, items: Items) -> np.ndarray:
        """Give the items' hints as logits, shaped (hints, items, classes).

        What a distrusted description gives its class is shared evenly among all classes.
        """
        logits = np.zeros((len(self._sources), items.size, self.labelled.classes))
        for hint, source, given in zip(logits, self._sources, items.hints, strict=True):
            if source.from_descriptions:
                proba = self._described(source, given) * self.trust
                given = _centred_logs(proba + (1 - proba.sum(1, keepdims=True)) / proba.shape[1])
            hint[:] = given
        return logits

    def contrasts(self, items: Items) -> np.ndarray:
        """Give what each weight multiplies, as contrasts: (weights, items, contrasts)."""
        hints = self.labelled.outcome.to_contrasts(self.logits(items))
        own = [hints[h] * (items.domains[:, [g]] == name) for h, g, name in self.own_weights]
        return np.array([*hints, *own]) if own else hints

    def weighted(self, items: Items, weights: np.ndarray) -> np.ndarray:
        """Sum `contrasts` under weights shaped (draws, weights): (items, draws, contrasts)."""
        hints = self.labelled.outcome.to_contrasts(self.logits(items))
        return np.einsum("nsh,hnc->nsc", self.by_row(items.domains, weights), hints)

    def by_row(self, domains: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Give each hint's whole weight in each row's domains, shaped (rows, draws, hints)."""
        count = len(self._sources)
        whole = np.tile(weights[:, :count], (len(domains), 1, 1))
        for own, draws in zip(self.own_weights, weights[:, count:].T, strict=True):
            whole[domains[:, own.grouping] == own.domain, :, own.hint] += draws
        return whole

    @property
    def _sources(self) -> tuple[HintSource, ...]:
        return self.labelled.layout.hints

    def _described(self, source: HintSource, given: np.ndarray) -> np.ndarray:
        """Put a hint's columns under their classes. A class that it lacks has an even part."""
        proba = np.ones((len(given), self.labelled.classes))
        proba[:, source.classes] = given.shape[1] * given[:, : len(source.classes)]
        return proba / proba.sum(axis=1, keepdims=True)


def _centred_logs(proba: np.ndarray) -> np.ndarray:
    logs = np.log(proba + _FLOOR / proba.shape[1])
    return logs - logs.mean(axis=1, keepdims=True)
