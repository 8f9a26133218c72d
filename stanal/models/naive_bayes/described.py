"""Descriptions in naive Bayes's prior: each counts as one more labelled text in every domain.

One that the labels speak against counts as an empty text.
"""

import numpy as np
from scipy import sparse

from stanal.models.domains import cell_names
from stanal.models.items import UNLABELLED, Training
from stanal.models.naive_bayes.counts import refilled
from stanal.models.trust import description_trust

_FIRST_NUMBER = -2  # of the descriptions' rows, which count down from it
_ENOUGH_AGREEMENT = 0.4  # beyond chance


def with_descriptions(training: Training) -> tuple[Training, dict[str, np.ndarray]]:
    """The rows with the descriptions' after them, and what the posterior must know of those."""
    if training.descriptions is None:
        return training, {}
    votes = _votes(training, training.descriptions)[training.known]
    trust = description_trust(votes, training.labelled().targets)
    kept = np.rint(trust)  # the programs take whole counts
    counts = sparse.csr_array(sparse.diags_array(kept) @ training.descriptions)
    first = np.unique(cell_names(training.domains), return_index=True)[1]
    cells = training.domains[first[: 1 if training.pooling == "complete" else None]]
    y = np.tile(np.arange(training.classes), len(cells) if kept.any() else 0)
    arrays = {"description_trust": trust, "description_rows": np.array([len(y)])}
    domains = np.repeat(cells, training.classes, axis=0)[: len(y)]
    numbers, own = training.numbers, _FIRST_NUMBER - np.arange(len(y))
    return training._replace(
        X=sparse.vstack([training.X, counts[y]], format="csr"),
        y=np.append(training.y, y),
        domains=np.vstack([training.domains, domains]),
        numbers=None if numbers is None else np.append(numbers, own),
    ), arrays


def strays(everything: Training, shares: np.ndarray) -> bool:
    """Whether a transductive fit that has only descriptions to go by ends up far from them.

    `shares` says how often each row was given each class.
    """
    if everything.descriptions is None or everything.numbers is None:
        return False
    if (everything.numbers[everything.y != UNLABELLED] > _FIRST_NUMBER).any():
        return False
    votes = _votes(everything, everything.descriptions)
    judged = (everything.y == UNLABELLED) & (votes.max(axis=1) > 0.5)
    agreeing, chance = shares[judged, votes[judged].argmax(axis=1)].sum(), 1 / everything.classes
    return agreeing < judged.sum() * (chance + _ENOUGH_AGREEMENT * (1 - chance))


def _votes(training: Training, descriptions: sparse.csr_array) -> np.ndarray:
    """Each description's share in the words that a row has of them. Rare words count more."""
    X = training.X
    rarity = np.log((1 + X.shape[0]) / (1 + np.bincount(X.indices, minlength=X.shape[1])))
    matches = (X.sign() @ refilled(descriptions, rarity[descriptions.indices]).T).toarray()
    return matches / matches.sum(axis=1, keepdims=True).clip(1e-300)
