"""A round's rows dealt out to several coders, with some given to two."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from stanal.errors import InputError
from stanal.features.text import folded
from stanal.labelling.log import Role
from stanal.messages import listed
from stanal.project.batches import Batch


def dealt(batch: Batch, team: Sequence[str], overlap: float, seed: int) -> list[Batch]:
    """Give each coder a batch of about the same size, in a random order.

    The rows that go to two are a random fraction `overlap`, and every pair of coders gets about as
    many of them. A review has the last word. So it goes to one coder, who is not unreliable and, if
    that can be, has not labelled the row.
    """
    rng = np.random.default_rng([seed, max((each.round for each in batch.stamps), default=0)])
    order, is_review = rng.permutation(len(batch.stamps)), batch.having(Role.REVIEW)
    can_share = order[(~batch.settled & ~is_review)[order]]
    shared = set(can_share[: round(overlap * len(can_share))].tolist())
    coders, names = range(len(team)), list(map(folded, team))
    reviewers = [
        coder for coder in coders if not names[coder] or names[coder] not in batch.unreliable
    ]
    if is_review.any() and not reviewers:
        raise InputError(
            f"A review has the last word, but the labels of {listed(team)} are unreliable. Name "
            "someone else with --for."
        )
    hands: list[list[int]] = [[] for _ in coders]
    together: dict[tuple[int, ...], int] = dict.fromkeys(combinations(coders, 2), 0)
    for row in sorted(order.tolist(), key=lambda row: (row not in shared, batch.settled[row])):
        if row in shared:
            takers = min(together, key=lambda p: (len(hands[p[0]]) + len(hands[p[1]]), together[p]))
            together[takers] += 1
        else:
            parties, able = (batch.voters[row], reviewers) if is_review[row] else ((), coders)
            takers = (min(able, key=lambda coder: (names[coder] in parties, len(hands[coder]))),)
        for coder in takers:
            hands[coder].append(row)
    batches = (batch.take(rng.permutation(np.array(hand, dtype=int))) for hand in hands)
    return [
        each._replace(stamps=[stamp._replace(coder=name) for stamp in each.stamps])
        for each, name in zip(batches, names, strict=True)
    ]
