"""What naive Bayes is given: its priors, and the sufficient statistics of the rows.

Any descriptions of the classes are counted as labelled rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanal.arrays import Arrays
from stanal.data.domains import cell_names
from stanal.data.items import UNLABELLED, Items, Training
from stanal.models.hints import description_trust
from stanal.settings import positive, positives

_KAPPA_PRIOR = (1.0, 1.5)
_FITTED_PRIOR = 0.3  # a word's mean count in the prior that follows the labelled rows
_TRANSDUCTIVE_BACKGROUND = 0.9

_FIRST_NUMBER = -2  # of the descriptions' rows, which count down from it
_ENOUGH_AGREEMENT = 0.4  # beyond chance


@dataclass(frozen=True, kw_only=True)
class Priors:
    """The estimator's arguments about priors. None leaves one to the variant."""

    word: float | None
    background: float | None
    prevalence: float | Sequence[float]
    kappa: tuple[float, ...] | None
    strength: tuple[float, ...]
    shared_scale: tuple[float, ...]
    domain_scale: tuple[float, ...]
    exponent_logit_sd: float = 1.2  # which makes the contrast's exponent nearly uniform

    @property
    def kappa_or_usual(self) -> tuple[float, ...]:
        return self.kappa or _KAPPA_PRIOR

    def class_counts(self, classes: int) -> np.ndarray:
        """Give each class's Dirichlet count in the prior of the prevalence."""
        if np.ndim(self.prevalence) == 0:
            return np.full(classes, positive("prevalence_prior", self.prevalence))
        return np.array(positives("prevalence_prior", self.prevalence, classes))

    def word_counts(self, everything: Training, transductive: bool) -> np.ndarray | None:
        """Give each word's Dirichlet count, or None to leave those to `fitted_prior`."""
        size, background = self.word, self.background
        if background is None:
            background = _TRANSDUCTIVE_BACKGROUND if transductive and size is None else 0.0
        if size is None and (transductive or is_hierarchical(everything)):
            size = 1.0
        elif size is None and self.background is not None:
            size = _FITTED_PRIOR
        return None if size is None else size * _centre(everything.X.sum(axis=0), background)


def is_hierarchical(rows: Training) -> bool:
    """Tell whether there are domains, and they are pooled in part."""
    return rows.pooling == "partial" and rows.domains.shape[1] > 0


def fitted_prior(
    frequencies: np.ndarray, labels: np.ndarray, tokens: np.ndarray, k: int
) -> np.ndarray:
    """Give class k's word prior in one domain from its labelled rows, if the user gave none.

    A flat prior of one size smooths a class with few words more than the others, so that most
    rows then go to one class. This one follows the words' frequencies and the class's size.
    """
    sizes = tokens + max(tokens.sum() / max(labels.sum(), 1), 1)
    return _FITTED_PRIOR * np.sqrt(sizes[k] / sizes.mean()) * _centre(frequencies, 0.5)


def _centre(frequencies: np.ndarray, background: float) -> np.ndarray:
    """Mix flat counts with a fraction `background` of these frequencies, at a mean of one."""
    smoothed = frequencies + 0.5
    return 1 - background + background * smoothed / smoothed.mean()


class Counts(NamedTuple):
    """How many rows of each class each domain has, and how often they use each word."""

    levels: np.ndarray  # the sorted names of the domains that were counted
    labels: np.ndarray  # (domains, classes)
    words: sparse.csr_array  # (domains * classes, features)

    @property
    def tokens(self) -> np.ndarray:
        """The number of words in each domain and class."""
        return self.words.sum(axis=1).reshape(self.labels.shape)

    def of_class(self, code: int) -> sparse.csr_array:
        """Give one class's counts of words, shaped (domains, features)."""
        return self.words[code :: self.labels.shape[1]]

    def of_level(self, level: str) -> tuple[np.ndarray, sparse.csr_array]:
        """Give a domain's rows of each class, and their words: zeros, if it was not counted."""
        classes = self.labels.shape[1]
        for index in np.flatnonzero(self.levels == level):
            return self.labels[index], self.words[index * classes : (index + 1) * classes]
        return np.zeros(classes), sparse.csr_array((classes, self.words.shape[1]))


def row_levels(domains: np.ndarray, pooling: str) -> np.ndarray:
    """Name the domain that each row is counted in, which under complete pooling is one."""
    return (
        np.full(len(domains), "all", dtype=object) if pooling == "complete" else cell_names(domains)
    )


def count(rows: Training, membership: np.ndarray | None = None) -> Counts:
    """Count the labelled rows or, given `membership` shaped (rows, classes), all rows by that."""
    levels, codes = np.unique(row_levels(rows.domains, rows.pooling), return_inverse=True)
    if membership is None:
        members = np.flatnonzero(rows.y != UNLABELLED)
        classes, weights = rows.y[members], np.ones(len(members))
    else:
        members, classes = np.nonzero(membership)
        weights = membership[members, classes]
    cells = sparse.csr_array(
        (weights, (codes[members] * rows.classes + classes, members)),
        shape=(len(levels) * rows.classes, len(rows.y)),
    )
    words = (cells @ rows.X).tocsc().tocsr()  # sorts its indices, which fixes how sums round
    return Counts(levels, cells.sum(axis=1).reshape(-1, rows.classes), words)


def refilled(X: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Give a matrix with X's non-zero cells, and these values in them."""
    return sparse.csr_array((values, X.indices, X.indptr), X.shape)


def row_of_cells(X: sparse.csr_array) -> np.ndarray:
    """Give the row of each of X's non-zero cells."""
    return np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))


def rows_record(everything: Training) -> dict[str, np.ndarray]:
    """Give rows' counts, labels and domains as arrays for a model file."""
    return {
        "text_data": everything.X.data,
        "text_indices": everything.X.indices,
        "text_indptr": everything.X.indptr,
        "text_label": everything.y,
        "text_domain": np.unique(cell_names(everything.domains), return_inverse=True)[1],
    }


def rows_from_record(record: Arrays, labelled: Training, domains: np.ndarray) -> Training:
    """Rebuild the rows of `rows_record`. `domains` has each domain of the fit once, sorted."""
    parts = [record[f"text_{name}"] for name in ("data", "indices", "indptr")]
    y = record["text_label"]
    X = sparse.csr_array(tuple(parts), shape=(len(y), labelled.X.shape[1]))
    return labelled._replace(items=Items(X, domains[record["text_domain"]], np.arange(len(y))), y=y)


def with_descriptions(training: Training) -> tuple[Training, np.ndarray | None]:
    """Add each class's descriptions as one more labelled text in every domain, and give the trust.

    A description that the labels speak against counts as an empty text.
    """
    if training.descriptions is None:
        return training, None
    votes = _votes(training, training.descriptions)[training.known]
    trust = description_trust(votes, training.labelled().targets)
    kept = np.rint(trust)  # the programs take whole counts
    counts = sparse.csr_array(sparse.diags_array(kept) @ training.descriptions)
    first = np.unique(cell_names(training.domains), return_index=True)[1]
    cells = training.domains[first[: 1 if training.pooling == "complete" else None]]
    y = np.tile(np.arange(training.classes), len(cells) if kept.any() else 0)
    domains = np.repeat(cells, training.classes, axis=0)[: len(y)]
    items = training.items.followed_by(Items(counts[y], domains))
    if (numbers := training.items.numbers) is not None:
        items = items._replace(numbers=np.append(numbers, _FIRST_NUMBER - np.arange(len(y))))
    return training._replace(items=items, y=np.append(training.y, y)), trust


def strays(everything: Training, membership: np.ndarray) -> bool:
    """Tell whether a transductive fit that has only descriptions to go by ends up far from them.

    `membership` says how often each row was given each class.
    """
    if everything.descriptions is None or everything.items.numbers is None:
        return False
    if (everything.items.numbers[everything.y != UNLABELLED] > _FIRST_NUMBER).any():
        return False
    votes = _votes(everything, everything.descriptions)
    judged = (everything.y == UNLABELLED) & (votes.max(axis=1) > 0.5)
    agreeing = membership[judged, votes[judged].argmax(axis=1)].sum()
    chance = 1 / everything.classes
    return agreeing < judged.sum() * (chance + _ENOUGH_AGREEMENT * (1 - chance))


def _votes(training: Training, descriptions: sparse.csr_array) -> np.ndarray:
    """Give each description's fraction of the words that a row has of them, by their rarity."""
    X = training.X
    rarity = np.log((1 + X.shape[0]) / (1 + np.bincount(X.indices, minlength=X.shape[1])))
    matches = (X.sign() @ refilled(descriptions, rarity[descriptions.indices]).T).toarray()
    return matches / matches.sum(axis=1, keepdims=True).clip(1e-300)
