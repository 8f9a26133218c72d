"""Batch maxGEC beside the usual ways to pick a batch, under one signature."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import entr

from stanal.arrays import unit
from stanal.errors import InputError
from stanal.messages import progress
from stanal.selection.checks import checked_draws, checked_size
from stanal.selection.gibbs import batch_max_gec, predictive_gibbs_error
from stanal.selection.influence import batch_influence
from stanal.selection.shortlist import most_doubtful

# From draws to a score for each item. The highest come first.
Scorer: TypeAlias = Callable[[np.ndarray], np.ndarray]
# From draws, the items' features if there are any, and a size, to positions, best first.
Chooser: TypeAlias = Callable[[np.ndarray, sparse.csr_array | None, int], np.ndarray]
MEMORY = 24  # how many earlier picks the strategy "maxgec" keeps in mind
_LARGEST_PART = 250  # of a batch; each pick of maxGEC looks at all of its part's items
_COMPARED = 1500  # items, when influence has only their draws to go by


def _margin(draws: np.ndarray) -> np.ndarray:
    """Scheffer, Decomain and Wrobel (2001)."""
    top = np.sort(draws.mean(axis=0), axis=1)[:, -2:]
    return top[:, 0] - top[:, -1]


def closeness(draws: np.ndarray) -> np.ndarray:
    """One minus the margin, which influence takes for an item's doubt. It is never quite zero."""
    return (1 + _margin(draws)).clip(1e-9)


def _entropy(draws: np.ndarray) -> np.ndarray:
    return entr(draws.mean(axis=0)).sum(axis=1)


def _bald(draws: np.ndarray) -> np.ndarray:
    """What a label says about the draws (Houlsby, Huszar, Ghahramani and Lengyel, 2011)."""
    return _entropy(draws) - entr(draws).sum(axis=2).mean(axis=0)


def _gibbs(draws: np.ndarray) -> np.ndarray:
    return predictive_gibbs_error(draws.mean(axis=0))


def in_parts(batch: Callable[..., np.ndarray]) -> Chooser:
    """A large batch of maxGEC as several, each from its share of the items, so that time is linear.

    Little is lost, since a pick has only `MEMORY` of the others in mind.
    """

    def choose(draws: np.ndarray, X: sparse.csr_array | None, size: int) -> np.ndarray:
        picks = np.zeros(min(size, draws.shape[1]), dtype=np.intp)
        parts = -(-len(picks) // _LARGEST_PART)
        with progress(len(picks), "rows picked") as advance:
            for part in range(parts):
                count = len(picks[part::parts])
                found = batch(draws[:, part::parts], count, memory=MEMORY)
                picks[part::parts] = part + parts * found
                advance(count)
        return picks

    return choose


def _influence(draws: np.ndarray, X: sparse.csr_array | None, size: int) -> np.ndarray:
    """With no model at hand, the kernel is the items' correlation over the draws."""
    doubt = closeness(draws)
    kept = most_doubtful(doubt, size, _COMPARED)
    swings = (draws[:, kept] - draws[:, kept].mean(axis=0)).swapaxes(0, 1)
    swings = unit(swings.reshape(len(kept), draws.shape[0] * draws.shape[2]))
    return kept[batch_influence(swings @ swings.T, doubt[kept], size)]


class Rule(NamedTuple):
    """A strategy. It picks from a shortlist, to which influence or doubt first narrows the pool."""

    choose: Chooser
    needs_draws: bool = False  # if not, a posterior hands over only their mean, as one draw
    doubt: Scorer = _gibbs  # it never gets more than a rough mean, as one draw
    spare: float | None = None  # if influence narrows the pool: rows beyond the batch, for each

    def pick(
        self, draws: np.ndarray, X: sparse.csr_array | None, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """In a random order, so that ties fall at random."""
        order = rng.permutation(draws.shape[1])
        return order[self.choose(draws[:, order], None if X is None else X[order], size)]


def highest(score: Scorer) -> Chooser:
    return lambda draws, X, size: np.argsort(-score(draws), kind="stable")[:size]


RULES = {
    "maxgec": Rule(in_parts(batch_max_gec), needs_draws=True, spare=0.2),
    "gibbs": Rule(highest(_gibbs)),
    "random": Rule(lambda draws, X, size: np.arange(draws.shape[1])[:size]),
    "least-confidence": Rule(highest(lambda draws: -draws.mean(axis=0).max(axis=1))),
    "margin": Rule(highest(_margin), doubt=_margin),
    "entropy": Rule(highest(_entropy)),
    "bald": Rule(highest(_bald), needs_draws=True),
    "influence": Rule(_influence, spare=0),
    "maxgec-plain": Rule(in_parts(batch_max_gec), needs_draws=True, doubt=_margin),
}
STRATEGIES = tuple(RULES)


def rule_named(strategy: str) -> Rule:
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}.")
    return RULES[strategy]


def pick(
    proba: ArrayLike,
    size: int,
    strategy: str = "maxgec",
    random_state: int | np.random.Generator | None = None,
) -> np.ndarray:
    """Indices of up to `size` items, best first. Ties fall at random.

    Parameters
    ----------
    proba : probabilities shaped (draws, items, classes).
    size : how many items to pick.
    strategy : one of `STRATEGIES`.
    random_state : a seed or a NumPy generator.
    """
    rule, (draws, _) = rule_named(strategy), checked_draws(proba, None)
    return rule.pick(draws, None, checked_size(size), np.random.default_rng(random_state))
