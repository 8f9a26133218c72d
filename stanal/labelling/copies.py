"""Near-copies: texts that are the same but for a prefix, a link or a word or two, as retweets are.

Two texts are near-copies if they have the same words once links, mentions, hashtags and "RT" are
taken out. They are so too if they share most of their pairs of neighbouring words, by Dice's
coefficient. That must also hold without the pairs that are common in the pool, so that two letters
on one form are not taken for each other.
"""

import re
from collections import Counter
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from stanal.arrays import chunks, spread_evenly
from stanal.data.dataset import Dataset
from stanal.features.text import TOKEN, folded, split_tokens

_TRIMMINGS = re.compile(r"https?://\S+|www\.\S+|(?:\bvia )?[@#]\w+|^\W*(?:(?:rt|fwd?|re)\b\W*)+")
_LONGEST = 5000  # characters of a text that are compared
_FEWEST_WORDS, _FEWEST_PAIRS, _ALIKE = 3, 6, 0.75
_COMMON, _FEWEST_COMMON, _SURVEYED = 0.1, 25, 1000  # a pair's share and count in so many texts
_MOST_PRODUCTS = 5_000_000  # held at once


class _Wording(NamedTuple):
    key: int  # equal for texts with the same words
    pairs: frozenset[int]


class NearCopies:
    """A finder of near-copies. It compares only the rows that it is asked about."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._wordings: dict[int, _Wording] = {}

    def of(self, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Give a mask of those `among` that are copies or near-copies of any of the `rows`."""
        return np.diff(self._links(among, self._once(rows)).indptr) > 0

    def distinct(self, rows: np.ndarray, settled: np.ndarray) -> np.ndarray:
        """Give the rows, less any near-copy of a `settled` row or of an earlier one that stays.

        An exact copy stays, since it was offered for being in another domain.
        """
        links, kept = self._links(rows, np.concatenate([rows, settled])).tolil().rows, []
        keys = self._dataset.keys[np.concatenate([rows, settled])]
        counts = np.arange(len(keys)) >= len(rows)
        for place, others in enumerate(links):
            if not (counts[others] & (keys[others] != keys[place])).any():
                kept.append(place)
                counts[place] = True
        return rows[kept]

    def clusters(self, rows: np.ndarray) -> np.ndarray:
        """Number the rows, alike for those that near-copies lead from one to the other."""
        if not len(rows):
            return rows
        firsts, keys = self._once(rows), self._dataset.keys
        numbers = connected_components(self._links(firsts, firsts), directed=False)[1]
        return numbers[pd.Index(keys[firsts]).get_indexer(keys[rows])]

    def _once(self, rows: np.ndarray) -> np.ndarray:
        return rows[~pd.Index(self._dataset.keys[rows]).duplicated()]

    def _links(self, first: np.ndarray, second: np.ndarray) -> sparse.csr_array:
        """Give a mask, shaped (first, second), of the copies and near-copies."""
        if not (len(first) and len(second)):
            return sparse.csr_array((len(first), len(second)), dtype=bool)
        wordings = list(map(self._wording, chain(first.tolist(), second.tolist())))
        keys = _indicators([[each.key] for each in wordings])
        links = sparse.lil_array(keys[: len(first)] @ keys[len(first) :].T, dtype=bool)
        pairs = _indicators([list(each.pairs) for each in wordings])
        ours, theirs, sizes = pairs[: len(first)], pairs[len(first) :], np.diff(pairs.indptr)
        for part in chunks(len(first), _MOST_PRODUCTS // len(second)):
            shared = (ours[part] @ theirs.T).tocoo()
            a, b = shared.row + part.start, shared.col + len(first)
            least = np.maximum(_ALIKE * (sizes[a] + sizes[b]) / 2, _FEWEST_PAIRS)
            for one, other in zip(a[shared.data >= least], b[shared.data >= least], strict=True):
                if self._are_alike(wordings[one], wordings[other]):
                    links[one, other - len(first)] = True
        return links.tocsr()

    def _are_alike(self, one: _Wording, other: _Wording) -> bool:
        if one.key == other.key:
            return True
        a, b = one.pairs - self._common, other.pairs - self._common
        return 2 * len(a & b) >= _ALIKE * max(len(a) + len(b), 1)

    @cached_property
    def _common(self) -> frozenset[int]:
        order = self._dataset.order
        some = order[spread_evenly(len(order), min(len(order), _SURVEYED))].tolist()
        counts = Counter(chain.from_iterable(self._wording(row).pairs for row in some))
        most = max(_COMMON * len(some), _FEWEST_COMMON)
        return frozenset(pair for pair, count in counts.items() if count > most)

    def _wording(self, row: int) -> _Wording:
        if row not in self._wordings:
            text = self._dataset.wording(row)
            [tokens] = split_tokens([_TRIMMINGS.sub(" ", folded(text[:_LONGEST]))], TOKEN)
            words = tuple(token for token in tokens if token[0].isalnum())
            is_whole = len(words) >= _FEWEST_WORDS and len(text) <= _LONGEST
            key = hash(words) if is_whole else int(self._dataset.keys[row])
            self._wordings[row] = _Wording(key, frozenset(map(hash, pairwise(words))))
        return self._wordings[row]


def _indicators(rows: list[list[int]]) -> sparse.csr_array:
    codes, distinct = pd.factorize(np.fromiter(chain.from_iterable(rows), np.int64))
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array(
        (np.ones(len(codes), np.int32), codes, starts), (len(rows), len(distinct))
    )
