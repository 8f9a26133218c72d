"""The strategies on bare draws, with no model and no features."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stanal.arrays import unit
from stanal.messages import progress
from stanal.selection.draws import checked_draws, checked_size
from stanal.selection.gibbs import batch_max_gec
from stanal.selection.influence import batch_influence
from stanal.selection.measures import INFLUENCE, ONE_CLASS
from stanal.selection.strategies import (
    Candidates,
    Criteria,
    highest_in_order,
    select,
    strategy_named,
)

MEMORY = 24  # how many earlier picks the strategy "maxgec" keeps in mind
_LARGEST_PART = 250  # of a batch; each pick of maxGEC looks at all of its part's items
_COMPARED = 1500  # items, when influence has only their draws to go by


def pick(
    proba: ArrayLike,
    size: int,
    strategy: str = "maxgec",
    random_state: int | np.random.Generator | None = None,
) -> np.ndarray:
    """Pick a batch from anyone's draws, by one of the strategies. Ties fall at random.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    size : how many items to pick.
    strategy : one of `STRATEGIES`.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    The indices of up to `size` items, best first.

    Examples
    --------
    >>> stanal.selection.pick([[[0.9, 0.1], [0.5, 0.5], [0.7, 0.3]]], 2, "margin").tolist()
    [1, 2]
    """
    chosen = strategy_named("maxgec-plain" if strategy == "maxgec" else strategy)
    (draws, _), rng = checked_draws(proba, None), np.random.default_rng(random_state)
    candidates: Candidates[Any] = Candidates(np.arange(draws.shape[1]), lambda rows: draws[:, rows])
    return select(DrawCriteria(), candidates, checked_size(size), chosen, rng)


def max_gec_in_parts(
    draws: np.ndarray, size: int, batch: Callable[..., np.ndarray] = batch_max_gec
) -> np.ndarray:
    """Pick a large batch as several, each from its own part of the items, so that time is linear.

    Little is lost, since a pick has only `MEMORY` of the others in mind.
    """
    picks = np.zeros(min(size, draws.shape[1]), dtype=np.intp)
    parts = -(-len(picks) // _LARGEST_PART)
    with progress(len(picks), "rows picked") as advance:
        for part in range(parts):
            count = len(picks[part::parts])
            picks[part::parts] = part + parts * batch(draws[:, part::parts], count, memory=MEMORY)
            advance(count)
    return picks


class DrawCriteria(Criteria[Any]):
    """Its items are the draws themselves, which are all at hand."""

    def most_influential(
        self, candidates: Candidates, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Take the items' correlation over the draws for the kernel."""
        rows = rng.permutation(candidates.rows)
        uncertainty = self.uncertainty(draws := candidates.items_of(rows), INFLUENCE)
        kept = highest_in_order(uncertainty, size, _COMPARED)
        centred = (draws[:, kept] - draws[:, kept].mean(axis=0)).swapaxes(0, 1)
        centred = unit(centred.reshape(len(kept), -1))
        return rows[kept[batch_influence(centred @ centred.T, uncertainty[kept], size)]]

    def most_uncertain(
        self, candidates: Candidates, size: int, measure: str, keeps_draws: bool
    ) -> Candidates:
        return candidates

    def uncertainty(self, items: np.ndarray, measure: str) -> np.ndarray:
        return ONE_CLASS[measure](items)

    def max_gec(self, items: np.ndarray, size: int) -> np.ndarray:
        return max_gec_in_parts(items, size)
