"""How far coders agree. An item is the list of its labels, each a frozenset of classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, combinations, product

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer

from stanal.arrays import chunks

Item = Sequence[frozenset]


def krippendorff_alpha(items: Iterable[Item]) -> float:
    """Give Krippendorff's alpha with Jaccard's distance, which is nominal for single classes.

    Items with one label do not count. It is NaN if those that do all have the same label.
    """
    items = [item for item in items if len(item) > 1]
    counts = Counter(chain(*items))
    if len(counts) < 2:
        return np.nan
    observed = sum(
        2 * len(a ^ b) / (len(a | b) or 1) / (len(item) - 1)
        for item in items
        for a, b in combinations(item, 2)
    )
    masks, often = MultiLabelBinarizer().fit_transform(counts), np.array(list(counts.values()))
    masks, sizes, expected = masks.astype(float), masks.sum(axis=1), 0.0
    for part in chunks(len(masks), 1000):
        shared = masks[part] @ masks.T
        either = sizes[part, None] + sizes - shared
        expected += often[part] @ ((either - shared) / either.clip(1)) @ often
    return float(1 - observed * (often.sum() - 1) / expected)


def confusions(items: Iterable[Item], nothing: str) -> Counter[tuple[str, ...]]:
    """Count the items in which one coder has a class where another has a second, or `nothing`."""
    counts: Counter[tuple[str, ...]] = Counter()
    for item in items:
        differences = ((a - b, b - a) for a, b in combinations(set(item), 2))
        pairs = (product(one or [nothing], other or [nothing]) for one, other in differences)
        counts.update({tuple(sorted(pair)) for pair in chain(*pairs)})
    return counts
