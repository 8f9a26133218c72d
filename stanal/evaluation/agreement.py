"""How far coders agree. An item is the list of its labels, each a frozenset of classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, combinations, product

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import chunks, objects

Item = Sequence[frozenset]
_DRAWS = 1000


def krippendorff_alpha(items: Iterable[Item]) -> float:
    """Give Krippendorff's alpha with Jaccard's distance, which is nominal for single classes.

    Items with one label do not count. It is NaN if those that do all have the same label.
    """
    items = [item for item in items if len(item) > 1]
    if len(set(chain(*items))) < 2:
        return np.nan
    observed, expected, size = _disagreements(items, np.ones((1, len(items))))
    return float(1 - observed[0] * (size[0] - 1) / expected[0])


def alpha_interval(items: Iterable[Item], level: float) -> tuple[float, float]:
    """Give an interval for alpha, by a Bayesian bootstrap of items on which it is defined.

    As in Jeffreys's interval, half an item of each kind is added, one agreed and one not. So a few
    items with no disagreement do not make a certainty.
    """
    kinds = Counter(tuple(sorted(item, key=sorted)) for item in items if len(item) > 1)
    items, rng = sorted(kinds, key=lambda item: [*map(sorted, item)]), np.random.default_rng(0)
    weights = rng.gamma([kinds[item] for item in items], size=(_DRAWS, len(items)))
    observed, expected, size = _disagreements(items, weights)
    differing, agreed = 2 * rng.gamma(0.5, size=(2, _DRAWS))
    alphas = 1 - (observed + differing) / (size + differing + agreed) * size**2 / expected
    low, high = np.quantile(alphas, [(1 - level) / 2, (1 + level) / 2])
    return max(float(low), -1.0), float(high)


def _disagreements(items: Sequence[Item], weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sum the distances within items, and among all the labels, and count the labels.

    Each is given for each row of `weights`, which has a weight for each item.
    """
    within = [
        sum(2 * len(a ^ b) / (len(a | b) or 1) for a, b in combinations(item, 2)) / (len(item) - 1)
        for item in items
    ]
    codes, labels = pd.factorize(objects(chain(*items)))
    starts = np.cumsum([0, *map(len, items)])
    often = weights @ sparse.csr_array((np.ones(len(codes)), codes, starts))
    classes = list(set(chain(*labels)))
    masks = np.array([[name in label for name in classes] for label in labels], float, ndmin=2)
    sizes, among = masks.sum(axis=1), np.zeros(len(weights))
    for part in chunks(len(masks), 1000):
        shared = masks[part] @ masks.T
        either = sizes[part, None] + sizes - shared
        among += (often[:, part] @ ((either - shared) / either.clip(1)) * often).sum(axis=1)
    return weights @ within, among, often.sum(axis=1)


def confusions(items: Iterable[Item], nothing: str) -> Counter[tuple[str, ...]]:
    """Count the items in which one coder has a class where another has a second, or `nothing`."""
    counts: Counter[tuple[str, ...]] = Counter()
    for item in items:
        differences = ((a - b, b - a) for a, b in combinations(set(item), 2))
        pairs = (product(one or [nothing], other or [nothing]) for one, other in differences)
        counts.update({tuple(sorted(pair)) for pair in chain(*pairs)})
    return counts
