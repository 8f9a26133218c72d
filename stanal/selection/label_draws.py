"""Batch maxGEC from sampled label vectors (Cuong, Lee, Ye, Chai and Chieu, 2013, section 4.2)."""

import numpy as np

from stanal.selection.gibbs import batch_max_gec, predictive_gibbs_error
from stanal.selection.shortlist import filled_up, most_doubtful, room_for


def frequencies(labels: np.ndarray, classes: int) -> np.ndarray:
    """How often each row of (draws, rows) has each class, shaped (rows, classes)."""
    rows = labels.shape[1]
    found = np.bincount((labels + classes * np.arange(rows)).ravel(), minlength=rows * classes)
    return found.reshape(rows, classes) / len(labels)


def pick_by_labels(labels: np.ndarray, size: int, memory: float | None = None) -> np.ndarray:
    """Columns of `labels`, shaped (draws, items), by the greedy rule. Earlier ones win ties.

    Once the picks tell all the draws apart, every item ties. The rule then starts afresh on the
    items left, so that a large batch is several small ones that each cover the draws.
    """
    classes = int(labels.max(initial=0)) + 1
    left = np.flatnonzero((labels != labels[0]).any(axis=0))
    errors = predictive_gibbs_error(frequencies(labels[:, left], classes))
    left = left[most_doubtful(errors, size, room_for(len(labels) * classes))]
    picks: list[int] = []
    while len(picks) < size and len(left):
        wanted = size - len(picks) if memory else min(size - len(picks), len(labels))
        batch = batch_max_gec(np.eye(classes)[labels[:, left]], wanted, memory=memory)
        batch = batch if memory else batch[: _telling(labels[:, left[batch]])]
        picks.extend(left[batch])
        left = np.delete(left, batch)
    return filled_up(np.array(picks, dtype=np.intp), np.arange(labels.shape[1]), size)


def _telling(labels: np.ndarray) -> int:
    """How many of the first columns each tell apart some draws that those before it do not."""
    groups, found = np.zeros(len(labels), dtype=int), 1
    for index, column in enumerate(labels.T):
        distinct, groups = np.unique(groups * (int(column.max()) + 1) + column, return_inverse=True)
        if len(distinct) == found:
            return max(index, 1)
        found = len(distinct)
    return labels.shape[1]
