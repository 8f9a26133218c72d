"""Narrow a pool to the rows whose draws can be held at once."""

from collections.abc import Callable
from typing import Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from stanal.arrays import chunks

MOST_NUMBERS = 20_000_000  # in the draws of a shortlist
_ROOM_A_PICK = 5


class Comparable(Protocol):
    """Some rows, as a model reads them."""

    def take(self, rows: np.ndarray) -> Self: ...

    def questions(self, pooling: str) -> pd.Index:
        """Equal for rows that a model with this pooling cannot tell apart."""


ItemsT = TypeVar("ItemsT", bound=Comparable)


def room_for(numbers_each: int) -> int:
    """How many rows fit in memory, if each has this many numbers in its draws."""
    return MOST_NUMBERS // numbers_each


def most_doubtful(doubts: np.ndarray, size: int, room: int) -> np.ndarray:
    """The positions of the largest, in order: as many as fit, and several for each pick."""
    return np.sort(np.argsort(-doubts, kind="stable")[: max(room, _ROOM_A_PICK * size)])


def shortlist(
    candidates: np.ndarray,
    size: int,
    room: int,
    items_of: Callable[[np.ndarray], ItemsT],
    doubt: Callable[[ItemsT], np.ndarray],
    pooling: str,
) -> tuple[np.ndarray, ItemsT]:
    """Rows to pick `size` from, and their items: all that are distinct, or the most doubtful.

    A row that asks the same as an earlier one tells nothing new.
    """
    if len(candidates) <= room:
        items = items_of(candidates)
        distinct = np.flatnonzero(~items.questions(pooling).duplicated())
        return candidates[distinct], items.take(distinct)
    rows, doubts = distinct_doubts(candidates, items_of, doubt, pooling)
    rows = rows[most_doubtful(doubts, size, room)]
    return rows, items_of(rows)


def distinct_doubts(
    candidates: np.ndarray,
    items_of: Callable[[np.ndarray], ItemsT],
    doubt: Callable[[ItemsT], np.ndarray],
    pooling: str,
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates that ask what no earlier one does, and their doubts. They pass in chunks."""
    questions, doubts = [], []
    for part in chunks(len(candidates)):
        items = items_of(candidates[part])
        questions.append(items.questions(pooling).to_numpy())
        doubts.append(doubt(items))
    distinct = ~pd.Index(np.concatenate(questions)).duplicated()
    return candidates[distinct], np.concatenate(doubts)[distinct]


def filled_up(picks: np.ndarray, candidates: np.ndarray, size: int) -> np.ndarray:
    """The picks and, if they are too few, the other candidates in their order."""
    return np.concatenate([picks, candidates[~np.isin(candidates, picks)]])[:size]
