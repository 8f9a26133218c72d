"""A round's rows dealt out to several coders, with some given to two."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from stanal.features.text import folded
from stanal.labelling.log import Role
from stanal.project.batches import Batch


def dealt(batch: Batch, team: Sequence[str], overlap: float, seed: int) -> list[Batch]:
    """Give each coder a batch of about the same size, in an order that marks no row as the audit's.

    The rows that go to two are a random fraction `overlap`, and every pair of coders gets about as
    many of them. A review has the last word, so it goes to one.
    """
    rng = np.random.default_rng([seed, max((each.round for each in batch.stamps), default=0)])
    order, to_label = rng.permutation(len(batch.stamps)), ~batch.settled
    can_share = order[(to_label & ~batch.having(Role.REVIEW))[order]]
    shared = set(can_share[: round(overlap * len(can_share))].tolist())
    coders = range(len(team))
    hands: list[list[int]] = [[] for _ in coders]
    together = Counter(dict.fromkeys(combinations(coders, 2), 0))
    for row in sorted(order.tolist(), key=lambda row: (row not in shared, not to_label[row])):
        if row in shared:
            takers = min(together, key=lambda p: (len(hands[p[0]]) + len(hands[p[1]]), together[p]))
            together[takers] += 1
        for coder in takers if row in shared else [min(coders, key=lambda c: len(hands[c]))]:
            hands[coder].append(row)
    batches = (batch.take(rng.permutation(np.array(hand, dtype=int))) for hand in hands)
    return [
        each._replace(stamps=[stamp._replace(coder=folded(name)) for stamp in each.stamps])
        for each, name in zip(batches, team, strict=True)
    ]
