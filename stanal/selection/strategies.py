"""The table of strategies, and `select`, through which every batch is picked.

A strategy first narrows the candidates to a shortlist, and then chooses among those. What it needs
to know of a fit, it asks of `Criteria`, which classes.py and tags.py supply.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import ceil
from typing import Any, Generic, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stanal.arrays import chunks, limits, unit
from stanal.data.dataset import ItemsT
from stanal.errors import InputError
from stanal.messages import progress
from stanal.selection.draws import INFLUENCE, ONE_CLASS, checked_draws, checked_size
from stanal.selection.gibbs import batch_max_gec
from stanal.selection.influence import batch_influence

CLASSES, TAGS = "classes", "tags"
PER_TOKEN = "-per-token"  # after a name, for tags: divide each sentence's worth by its length
_ROWS_A_PICK = 5  # rows of a shortlist, at the least


class Candidates(NamedTuple, Generic[ItemsT]):
    """The rows that may be picked."""

    rows: np.ndarray
    items_of: Callable[[np.ndarray], ItemsT]  # makes any rows' features

    def only(self, rows: np.ndarray) -> "Candidates[ItemsT]":
        """Keep these rows, in this order."""
        return Candidates(rows, self.items_of)


class Criteria(ABC, Generic[ItemsT]):
    """What a strategy may ask about rows. A `measure` of uncertainty is a name, as "entropy" is."""

    extra = 0.0  # the rows that influence offers maxGEC beyond the batch, as a fraction of it

    @abstractmethod
    def most_influential(
        self, candidates: Candidates[ItemsT], size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Give up to `size` rows whose labels would tell most about the others, best first."""

    @abstractmethod
    def most_uncertain(
        self, candidates: Candidates[ItemsT], size: int, measure: str, keeps_draws: bool
    ) -> Candidates[ItemsT]:
        """Shortlist by a rough measure. If the draws are to be kept, fewer rows fit in memory."""

    @abstractmethod
    def uncertainty(self, items: ItemsT, measure: str) -> np.ndarray:
        """Score each item by itself. The highest are the most uncertain."""

    @abstractmethod
    def max_gec(self, items: ItemsT, size: int) -> np.ndarray:
        """Give the positions of up to `size` items by batch maxGEC, best first."""


Narrow: TypeAlias = Callable[[Criteria, Candidates, int, np.random.Generator], Candidates]
Choose: TypeAlias = Callable[[Criteria, Any, int], np.ndarray]  # from items to their positions


class Strategy(NamedTuple):
    """A way to pick a batch."""

    narrow: Narrow
    choose: Choose | None  # None takes the shortlist as it stands
    kinds: tuple[str, ...] = (CLASSES, TAGS)  # of label that it serves
    samples_tagger: bool = False  # whether it needs a tagger's draws, and not just its mode
    first_for_tags: str = "random"  # the strategy that stands in for it before there is a fit
    seeks_scarce: bool = False  # whether a part of a batch looks for classes that are hardly seen


def _at_random(_: Criteria, rows: Candidates, size: int, rng: np.random.Generator) -> Candidates:
    return rows.only(rng.permutation(rows.rows)[:size])


def _all(_: Criteria, rows: Candidates, size: int, rng: np.random.Generator) -> Candidates:
    return rows


def _by_influence(extra: bool) -> Narrow:
    def narrow(by: Criteria, rows: Candidates, size: int, rng: np.random.Generator) -> Candidates:
        return rows.only(by.most_influential(rows, size + ceil(extra * by.extra * size), rng))

    return narrow


def _by_uncertainty(measure: str = "gibbs", keeps_draws: bool = False) -> Narrow:
    return lambda by, rows, size, rng: by.most_uncertain(rows, size, measure, keeps_draws)


def _highest(measure: str) -> Choose:
    return lambda by, items, size: np.argsort(-by.uncertainty(items, measure), kind="stable")[:size]


def _max_gec(by: Criteria, items: Any, size: int) -> np.ndarray:
    return by.max_gec(items, size)


TABLE = {
    "maxgec": Strategy(
        _by_influence(extra=True), _max_gec, first_for_tags="influence", seeks_scarce=True
    ),
    "gibbs": Strategy(_by_uncertainty(), _highest("gibbs"), samples_tagger=True),
    "random": Strategy(_at_random, None),
    "least-confidence": Strategy(_by_uncertainty(), _highest("least-confidence")),
    "margin": Strategy(_by_uncertainty("margin"), _highest("margin"), (CLASSES,)),
    "entropy": Strategy(_by_uncertainty(), _highest("entropy")),
    "bald": Strategy(_by_uncertainty(keeps_draws=True), _highest("bald"), (CLASSES,)),
    "influence": Strategy(
        _by_influence(extra=False), None, first_for_tags="influence", seeks_scarce=True
    ),
    "maxgec-plain": Strategy(_by_uncertainty("margin", True), _max_gec, samples_tagger=True),
    "maxgec-map": Strategy(_by_uncertainty(), _highest("gibbs"), (TAGS,)),
    "longest": Strategy(_all, _highest("length"), (TAGS,), first_for_tags="longest"),
}
EXACT_MAX_GEC = Strategy(_by_uncertainty(keeps_draws=True), _max_gec)  # an estimator's `select`
STRATEGIES = tuple(name for name, each in TABLE.items() if CLASSES in each.kinds)
TAG_STRATEGIES = tuple(name for name, each in TABLE.items() if TAGS in each.kinds)


def strategy_named(name: str, kind: str = CLASSES) -> Strategy:
    """Look a strategy up. For tags, its name may end in PER_TOKEN."""
    if kind == TAGS:
        if name.removesuffix(PER_TOKEN) not in TAG_STRATEGIES:
            raise InputError(
                f"For tagging, a strategy is one of {', '.join(TAG_STRATEGIES)}, not {name!r}."
            )
        return TABLE[name.removesuffix(PER_TOKEN)]
    if name not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, not {name!r}.")
    return TABLE[name]


def select(
    criteria: Criteria[ItemsT],
    candidates: Candidates[ItemsT],
    size: int,
    strategy: Strategy,
    rng: np.random.Generator,
    shuffle: bool = True,
) -> np.ndarray:
    """Pick `size` of the candidates, best first. Copies of another candidate come last.

    Ties fall at random or, without `shuffle`, to the first row.
    """
    if not size or not len(candidates.rows):
        return candidates.rows[:0]
    rows, items_of = strategy.narrow(criteria, candidates, size, rng)
    if strategy.choose is not None:
        rows = rng.permutation(rows) if shuffle else rows
        rows = rows[strategy.choose(criteria, items_of(rows), size)]
    return filled_up(rows, candidates.rows, size)


def shortlist(
    candidates: Candidates[ItemsT],
    size: int,
    capacity: int,
    uncertainty: Callable[[ItemsT], np.ndarray],
    pooling: str,
) -> Candidates[ItemsT]:
    """Keep the candidates that ask distinct questions: all, or the `capacity` most uncertain."""
    if len(candidates.rows) > capacity:
        rows, scores = distinct_uncertainties(candidates, uncertainty, pooling)
        return candidates.only(rows[highest_in_order(scores, size, capacity)])
    items, places = candidates.items_of(candidates.rows), pd.Index(candidates.rows)
    distinct = candidates.rows[~items.questions(pooling).duplicated()]
    return Candidates(distinct, lambda rows: items.take(places.get_indexer(rows)))


def distinct_uncertainties(
    candidates: Candidates[ItemsT], uncertainty: Callable[[ItemsT], np.ndarray], pooling: str
) -> tuple[np.ndarray, np.ndarray]:
    """Give the candidates that ask what no earlier one does, with their scores."""
    questions, scores = [], []
    for part in chunks(len(candidates.rows)):
        items = candidates.items_of(candidates.rows[part])
        questions.append(items.questions(pooling).to_numpy())
        scores.append(uncertainty(items))
    distinct = ~pd.Index(np.concatenate(questions)).duplicated()
    return candidates.rows[distinct], np.concatenate(scores)[distinct]


def highest_in_order(scores: np.ndarray, size: int, capacity: int) -> np.ndarray:
    """Give the sorted positions of the highest scores: `capacity`, or several for each pick."""
    return np.sort(np.argsort(-scores, kind="stable")[: max(capacity, _ROWS_A_PICK * size)])


def shortlist_capacity(numbers_a_row: int) -> int:
    """Give how many rows a shortlist may have, if each has this many numbers in its draws."""
    return limits.shortlist_numbers // numbers_a_row


def filled_up(picks: np.ndarray, candidates: np.ndarray, size: int) -> np.ndarray:
    """Give the picks and, if they are too few, the other candidates in their order."""
    return np.concatenate([picks, candidates[~np.isin(candidates, picks)]])[:size]


# ------------------------------------------------------------------------------------------------
# The strategies on bare draws, with no model and no features.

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
    """Criteria whose items are the draws themselves, which are all at hand."""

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
