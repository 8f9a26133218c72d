"""How each word's count in a domain splits between the classes: the data of contrast.stan.

A word's count in one class, less what the class's size predicts, is a noisy reading of its rate
there. Over the domains, the square of the weighted mean reading tells of both scales, and the
scatter about that mean tells of the domains' scale alone.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import digamma

from stanal.models.items import Training
from stanal.models.naive_bayes.counts import Counts, count, refilled, row_levels, row_of_cells

_REFERENCE = 1e-3  # the frequency of a word whose rarity is 1
_BIN = 0.25  # squares whose gains and rarities have logs this close are pooled
_LEAST = 1.5  # a word counted less often always splits the same way
Split: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # as `Splits.of_level` gives it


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

    def of_level(self, level: str) -> Split:
        """A domain's words, their counts shaped (classes, words), and each class's share of all.

        A domain that has shown only one class says nothing of the contrast, and has no words.
        """
        counts = self.counts.of_level(level)[1]
        tokens = counts.sum(axis=1)
        words = np.unique(counts.indices) if np.count_nonzero(tokens) > 1 else np.zeros(0, int)
        return words, counts[:, words].toarray(), tokens[:, None] / max(tokens.sum(), 1)

    def by_level(self) -> Iterator[Split]:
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


class Squares(NamedTuple):
    squares: np.ndarray
    freedom: np.ndarray
    shared_gain: np.ndarray
    domain_gain: np.ndarray
    log_rarity: np.ndarray


def sums_of_squares(splits: Splits, dispersion: np.ndarray, apart: bool = False) -> Squares:
    """If the domains are `apart`, each has a contrast of its own, and only the scales are one."""
    classes, levels = splits.counts.labels.shape[1], list(splits.by_level())
    if apart and levels:
        often = [words[counts.sum(axis=0) > _LEAST] for words, counts, _ in levels]
        each = [
            _squares(splits, dispersion, [level], kept)
            for level, kept in zip(levels, often, strict=True)
        ]
    else:
        kept = np.flatnonzero(splits.counts.words.sum(axis=0) > _LEAST)
        each = [_squares(splits, dispersion, levels, kept)]
    pooled = _pooled(Squares(*np.hstack(each)))
    free = (classes - 1) / classes  # a word's counts sum to its total, so one of them is not
    return pooled._replace(squares=free * pooled.squares, freedom=free * pooled.freedom)


def _squares(
    splits: Splits, dispersion: np.ndarray, levels: list[Split], kept: np.ndarray
) -> np.ndarray:
    """A row for each field of Squares, for the words `kept` in domains that share a contrast."""
    classes = splits.counts.labels.shape[1]
    precision, precision_squared, score, square, readings = np.zeros((5, classes, len(kept)))
    for words, counts, share in levels:
        used = np.isin(words, kept)
        present = np.flatnonzero(share)
        at = np.ix_(present, np.searchsorted(kept, words[used]))
        counts, share, noise = counts[present][:, used], share[present], dispersion[words[used]]
        expected = share * counts.sum(axis=0)
        # A class's count moves with its rate less the mean rate, which has this much variance.
        signal = 1 - 2 * share + (share**2).sum()
        reading = (counts / expected - 1) / np.sqrt(signal)
        weight = expected * signal / (1 - share) / noise
        precision[at] += weight
        precision_squared[at] += weight**2
        score[at] += weight * reading
        square[at] += weight * reading**2
        readings[at] += 1
    seen = readings > 0
    rarity = np.broadcast_to(splits.log_rarity[kept], seen.shape)[seen]
    total, between = precision[seen], score[seen] ** 2 / precision[seen]
    typical, more = precision_squared[seen] / total, readings[seen] - 1
    means = Squares(between, np.ones(len(total)), total, typical, rarity)
    scatter = Squares(
        (square[seen] - between).clip(0), more, 0 * total, (total - typical) / more.clip(1), rarity
    )
    return np.hstack([np.array(means), np.array(scatter)[:, more > 0]])


def _pooled(each: Squares) -> Squares:
    logs = [np.log(each.shared_gain + 1e-9), np.log(each.domain_gain + 1e-9), each.log_rarity / 2]
    bins = np.round(np.array(logs) / _BIN).astype(np.int64) + 512
    group = np.unique([1 << 20, 1 << 10, 1] @ bins, return_inverse=True)[1]
    freedom = np.bincount(group, each.freedom)
    means = (np.bincount(group, each.freedom * values) / freedom for values in each[2:])
    return Squares(np.bincount(group, each.squares), freedom, *means)
