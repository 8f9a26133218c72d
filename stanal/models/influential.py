"""A pool's most influential rows, found on samples of it, so that its size hardly matters."""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from stanal.cores import side_by_side
from stanal.features.blocks import COUNTS
from stanal.features.centred import CentredRows
from stanal.messages import progress
from stanal.models.domains import cell_names
from stanal.models.items import Items, Training
from stanal.selection.influence import batch_influence
from stanal.selection.shortlist import distinct_doubts

_WATCHED = 20_000  # rows of the pool, among which the doubtful ones are sought
_TYPICAL, _DOUBTFUL = 1200, 300  # that are compared at once. The typical ones are the targets.
_KNOWN = 1000  # labelled or picked rows that they are compared with
_AT_ONCE = 200  # picks from one such sample
_INTERCEPT, _OWN_DOMAIN = 0.1, 0.2  # their parts in the variance of a logit
Doubt = Callable[[Items], np.ndarray]


def _even(items: Items) -> np.ndarray:
    return np.ones(items.size)


class Beliefs(NamedTuple):
    """What influence asks of a fit. The defaults are for when there is none."""

    labelled: Training
    shares: np.ndarray | None = None  # of the blocks of features
    doubt: Doubt = _even
    rough_doubt: Doubt = _even


def most_influential(
    candidates: np.ndarray,
    size: int,
    items_of: Callable[[np.ndarray], Items],
    beliefs: Beliefs,
    rng: np.random.Generator,
) -> np.ndarray:
    """Up to `size` candidates that ask distinct questions, best first."""
    watched = candidates[np.sort(rng.permutation(len(candidates))[: max(_WATCHED, 4 * size)])]
    rows, rough = distinct_doubts(watched, items_of, beliefs.rough_doubt, beliefs.labelled.pooling)
    known, picks = beliefs.labelled.items, rows[:0]
    with progress(size, "rows shortlisted") as advance:
        while len(picks) < size and len(rows):
            order = rng.permutation(len(rows))
            typical, rest = order[:_TYPICAL], order[_TYPICAL:]
            sample = np.append(typical, rest[np.argsort(-rough[rest], kind="stable")[:_DOUBTFUL]])
            items, seen = items_of(rows[sample]), known.take(rng.permutation(known.size)[:_KNOWN])
            both = items.followed_by(seen)
            tasks = partial(prior_kernel, both, beliefs), partial(beliefs.doubt, items)
            kernel, doubt = side_by_side(call, tasks)
            best = batch_influence(
                kernel,
                np.append(doubt, np.zeros(seen.size)),
                min(size - len(picks), _AT_ONCE),
                labelled=items.size + np.arange(seen.size),
                targets=np.arange(len(typical)),
            )
            known, picks = known.followed_by(items.take(best)), np.append(picks, rows[sample[best]])
            rows, rough = np.delete(rows, sample[best]), np.delete(rough, sample[best])
            advance(len(best))
    return picks


def prior_kernel(items: Items, beliefs: Beliefs) -> np.ndarray:
    """The logistic model's covariance of a logit, at a variance of one. It serves any model."""
    blocks, kernel = beliefs.labelled.columns.blocks, np.zeros((items.size, items.size))
    shares = np.full(len(blocks), 1 / len(blocks)) if beliefs.shares is None else beliefs.shares
    for block, share in zip(blocks, shares, strict=True):
        X = block.of(items.X)
        if block.name == COUNTS:  # or else the longest texts and the commonest words would decide
            X = sparse.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(X))
        centre = X.mean(axis=0)
        products = CentredRows(X, centre).products(X)
        if (variance := products.diagonal().mean()) > 1e-24 * (centre @ centre):
            kernel += share / variance * products
    kernel = (1 - _INTERCEPT) * kernel + _INTERCEPT
    own = {"complete": 0, "partial": _OWN_DOMAIN, "none": 1}[beliefs.labelled.pooling]
    cells = np.unique(cell_names(items.domains), return_inverse=True)[1]
    return kernel * (1 - own * (cells[:, None] != cells))
