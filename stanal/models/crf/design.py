"""Sentences as one sparse matrix whose columns have independent standard normal weights.

A term is the shared model or one domain's departure from it. Each term of a sentence gets its own
copy of the sentence's features, times the term's prior scale, under keys shifted by the term's key.
The tokens' dense vectors stay apart: as with transitions, every term has all their weights.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.data.noise import scramble
from stanal.data.sentence_dataset import Sentences
from stanal.features.tokens import STEPS, feature_key, ranges
from stanal.tags import Rules


class Prior(NamedTuple):
    """The normal prior of the tagger's weights."""

    pooling: str
    scale: float  # of a whole weight
    domain_share: float  # of its variance
    vector_scale: float = 0.0  # of a whole weight of the tokens' vectors

    @property
    def vector_step(self) -> float:
        """What a step of a vector is worth, to weights that have the scales of the terms."""
        return self.vector_scale / self.scale / STEPS

    def terms(self, domain: np.ndarray) -> dict[int, float]:
        """Give the key and the scale of each term that applies in a domain. Term 0 is shared."""
        if self.pooling == "complete" or not len(domain):
            return {0: self.scale}
        if self.pooling == "none":
            return {feature_key(repr(domain.tolist())): self.scale}
        private = self.scale * (self.domain_share / len(domain)) ** 0.5
        by_level = {feature_key(repr(level)): private for level in enumerate(domain.tolist())}
        return {0: self.scale * (1 - self.domain_share) ** 0.5, **by_level}


class TaggedTraining(NamedTuple):
    """The tagged sentences, and all else that fixes the posterior."""

    sentences: Sentences
    tags: np.ndarray  # one index a token
    rules: Rules  # which taggings have any probability
    valid: Rules  # and which may be predicted
    prior: Prior
    seed: int

    def take(self, picked: np.ndarray) -> "TaggedTraining":
        """Give the picked sentences with their tags."""
        tags = self.tags[ranges(self.sentences.rows.lengths, picked)]
        return self._replace(sentences=self.sentences.take(picked), tags=tags)

    def with_share(self, share: float) -> "TaggedTraining":
        """Give the same sentences, under a prior that gives domains this part of the variance."""
        return self._replace(prior=self.prior._replace(domain_share=share))


class Design(NamedTuple):
    """The design matrix of some sentences, with the terms that each domain loads on."""

    matrix: sparse.csr_array  # (tokens, keys)
    keys: np.ndarray  # sorted
    domain: np.ndarray  # each sentence's column of the loading
    terms: np.ndarray  # sorted keys
    loading: np.ndarray  # (terms, domains): the term's scale there, or 0


class Columns(NamedTuple):
    """Where the weights of the training sentences are among Stan's parameters."""

    keys: np.ndarray  # sorted
    merged: np.ndarray  # each key's column for Stan
    part: np.ndarray  # the key's part in that column; their squares sum to one
    terms: np.ndarray


def design(sentences: Sentences, prior: Prior) -> Design:
    """Make the design matrix of some sentences under a prior."""
    rows = sentences.rows
    cells, domain = distinct_domains(sentences.domains)
    terms = [prior.terms(cell) for cell in cells] or [{0: prior.scale}]
    term_keys = np.array([list(cell) for cell in terms])  # (domains, terms of each)
    scales = np.array([list(cell.values()) for cell in terms])
    of_entry = np.repeat(np.repeat(domain, rows.lengths), rows.counts)
    columns, keys = pd.factorize((rows.keys[:, None] + term_keys[of_entry]).ravel(), sort=True)
    values = (rows.values[:, None] * scales[of_entry]).ravel()
    starts = np.append(0, np.cumsum(rows.counts)) * scales.shape[1]
    matrix = sparse.csr_array((values, columns, starts), (len(rows.counts), len(keys)))
    matrix.sum_duplicates()
    distinct = np.unique(term_keys)
    loading = np.array([[cell.get(key, 0.0) for cell in terms] for key in distinct.tolist()])
    return Design(matrix, keys, domain, distinct, loading)


def distinct_domains(domains: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Give the different rows of `domains`, and which of them each row is."""
    numbers: dict[tuple[str, ...], int] = {}
    index = [numbers.setdefault(tuple(row), len(numbers)) for row in domains.tolist()]
    return [np.array(cell, dtype=object) for cell in numbers], np.array(index, dtype=np.intp)


def merge_columns(full: Design) -> tuple[sparse.csr_array, Columns]:
    """Make one column of those that are multiples of one another, as a rare word's features are.

    The tags depend only on one combination of their weights, which is standard normal too, and
    the other combinations keep their prior. So this is exact.
    """
    by_column = full.matrix.tocsc()
    by_column.eliminate_zeros()
    sizes = np.diff(by_column.indptr)
    starts, used = by_column.indptr[:-1][sizes > 0], sizes > 0
    first = by_column.data[starts]
    ratios = by_column.data / np.repeat(first, sizes[used])
    marks = scramble(scramble(by_column.indices.astype(np.uint64)) + ratios.view(np.uint64))
    merged, _ = pd.factorize(np.add.reduceat(marks, starts))
    # Numbered by first token, a sentence's columns lie together in memory.
    leaders = np.unique(merged, return_index=True)[1]
    order = np.argsort(by_column.indices[starts[leaders]], kind="stable")
    merged, leaders = np.argsort(order)[merged], leaders[order]
    part = first / np.sqrt(np.bincount(merged, first**2))[merged]
    matrix = by_column[:, np.flatnonzero(used)[leaders]] @ sparse.diags_array(1 / part[leaders])
    return matrix.tocsr(), Columns(full.keys[used], merged, part, full.terms)


def locate(known: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the positions in `keys` of those that the sorted `known` has, and their places there."""
    _, positions, places = np.intersect1d(keys, known, assume_unique=True, return_indices=True)
    return positions, places
