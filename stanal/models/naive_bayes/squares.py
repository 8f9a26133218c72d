"""The analysis of variance that contrast.stan takes as its data.

A word's count in one class, less what the class's size predicts, is a noisy reading of its rate
there. Over the domains, the square of the weighted mean reading tells of both scales, and the
scatter about that mean tells of the domains' scale alone.
"""

from typing import NamedTuple

import numpy as np

from stanal.models.naive_bayes.splits import Splits

_BIN = 0.25  # squares whose gains and rarities have logs this close are pooled
_LEAST = 1.5  # a word counted less often always splits the same way


class Squares(NamedTuple):
    squares: np.ndarray
    freedom: np.ndarray
    shared_gain: np.ndarray
    domain_gain: np.ndarray
    log_rarity: np.ndarray


def sums_of_squares(splits: Splits, dispersion: np.ndarray) -> Squares:
    classes = splits.counts.labels.shape[1]
    kept = np.flatnonzero(splits.counts.words.sum(axis=0) > _LEAST)
    precision, precision_squared, score, square, readings = np.zeros((5, classes, len(kept)))
    for words, counts, share in splits.by_level():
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
    pooled = _pooled(Squares(*np.hstack([np.array(means), np.array(scatter)[:, more > 0]])))
    free = (classes - 1) / classes  # a word's counts sum to its total, so one of them is not
    return pooled._replace(squares=free * pooled.squares, freedom=free * pooled.freedom)


def _pooled(each: Squares) -> Squares:
    logs = [np.log(each.shared_gain + 1e-9), np.log(each.domain_gain + 1e-9), each.log_rarity / 2]
    bins = np.round(np.array(logs) / _BIN).astype(np.int64) + 512
    group = np.unique([1 << 20, 1 << 10, 1] @ bins, return_inverse=True)[1]
    freedom = np.bincount(group, each.freedom)
    means = (np.bincount(group, each.freedom * values) / freedom for values in each[2:])
    return Squares(np.bincount(group, each.squares), freedom, *means)
