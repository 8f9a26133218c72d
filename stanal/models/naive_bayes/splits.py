"""How each word's count in a domain splits between the classes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma

from stanal.models.items import Training
from stanal.models.naive_bayes.counts import Counts, count, refilled, row_levels, row_of_cells

_REFERENCE = 1e-3  # the frequency of a word whose rarity is 1


class Splits(NamedTuple):
    """The labelled rows' counts, with repeats inside a row discounted."""

    frequency: np.ndarray  # of each word, over all domains
    concentration: float  # of one row's words about those of its class and domain
    counts: Counts

    @classmethod
    def of(cls, labelled: Training) -> "Splits":
        raw = count(labelled)
        frequency = labelled.X.sum(axis=0) + 0.5
        splits = cls(frequency / frequency.sum(), _concentration(labelled, raw), raw)
        return splits._replace(counts=count(labelled._replace(X=splits.discounted(labelled.X))))

    @property
    def log_rarity(self) -> np.ndarray:
        return np.log(_REFERENCE / self.frequency)

    def discounted(self, X: sparse.csr_array) -> sparse.csr_array:
        """How many occurrences are expected to be fresh draws, and not the row repeating itself.

        On text a rare word counts about once however often it recurs. Where rows do not repeat
        themselves, counts stay as they are.
        """
        many, values = X.data > 1, X.data.copy()
        fresh = self.concentration * self.frequency[X.indices[many]]
        values[many] = fresh * (digamma(fresh + values[many]) - digamma(fresh))
        return refilled(X, values)

    def of_level(self, level: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A domain's words, their counts shaped (classes, words), and each class's share of all.

        A domain that has shown only one class says nothing of the contrast, and has no words.
        """
        counts = self.counts.of_level(level)[1]
        tokens = counts.sum(axis=1)
        words = np.unique(counts.indices) if np.count_nonzero(tokens) > 1 else np.zeros(0, int)
        return words, counts[:, words].toarray(), tokens[:, None] / max(tokens.sum(), 1)

    def by_level(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return (found for found in map(self.of_level, self.counts.levels) if len(found[0]))


def dispersion(labelled: Training, splits: Splits) -> np.ndarray:
    """How much more each word's count varies from row to row than independent draws would."""
    X, levels = splits.discounted(labelled.X), row_levels(labelled.domains, labelled.pooling)
    squares, expected = np.zeros((2, X.shape[1]))
    for level in splits.counts.levels:
        rows = X[levels == level]
        lengths, totals = rows.sum(axis=1), rows.sum(axis=0)
        shares = lengths / max(lengths.sum(), 1)
        squares += rows.power(2).sum(axis=0) - 2 * totals * (shares @ rows)
        squares += totals**2 * (shares @ shares)
        expected += totals * (1 - shares @ shares)
    return (squares + 0.1) / (expected + 0.1)


def _concentration(labelled: Training, raw: Counts) -> float:
    """From how much more often two words of one row are equal than two of similar rows."""
    X, rows = labelled.X, row_of_cells(labelled.X)
    level = np.searchsorted(raw.levels, row_levels(labelled.domains, labelled.pooling))
    cell = level * labelled.classes + labelled.y
    lengths = X.sum(axis=1)
    others = raw.words.sum(axis=1)[cell] - lengths
    usable = (lengths > 1) & (others > 0)
    if not usable.any():
        return 1e8
    elsewhere = raw.words[cell[rows], X.indices] - X.data
    within = refilled(X, X.data * (X.data - 1)).sum(axis=1)[usable]
    between = refilled(X, X.data * elsewhere).sum(axis=1)[usable]
    lengths, others = lengths[usable], others[usable]
    same = np.average(within / lengths / (lengths - 1), weights=np.sqrt(lengths))
    chance = np.average(between / lengths / others, weights=np.sqrt(lengths))
    return float(np.clip((1 - same) / max(same - chance, 1e-12), 1e-3, 1e8))
