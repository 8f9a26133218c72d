"""Sentences as one sparse matrix whose columns have independent standard normal weights.

A term is the shared model or one domain's departure from it. Each term of a sentence gets its own
copy of the sentence's features, times the term's prior scale, under keys shifted by the term's key.
The tokens' dense vectors stay apart: as with transitions, every term has all their weights.
"""

from itertools import pairwise
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Settings
from stanal.errors import InputError
from stanal.features import tokens
from stanal.features.token_vectors import STEPS
from stanal.features.tokens import TokenRows, feature_key
from stanal.models.domains import POOLINGS, question_keys
from stanal.models.noise import scramble
from stanal.models.settings import one_of, positive
from stanal.tags import Rules

SHARES = (0.01, 0.12, 0.4)  # of the prior variance that may be a domain's own


class Sentences(NamedTuple):
    rows: TokenRows
    domains: np.ndarray  # names, shaped (sentences, groupings)
    vectors: np.ndarray  # (tokens, dimensions), in STEPS; with no encoder, there are no dimensions

    def take(self, picked: np.ndarray) -> "Sentences":
        vectors = self.vectors[tokens.ranges(self.rows.lengths, picked)]
        return Sentences(tokens.take(self.rows, picked), self.domains[picked], vectors)

    def followed_by(self, others: "Sentences") -> "Sentences":
        rows = TokenRows(*map(np.append, self.rows, others.rows))
        return Sentences(rows, *map(np.vstack, zip(self[1:], others[1:], strict=True)))

    def hashes(self) -> pd.Index:
        """Equal for sentences with equal features, within one process."""
        _, counts, keys, values = self.rows
        token_ends = np.append(0, np.cumsum(self.rows.lengths))
        ends = np.append(0, np.cumsum(counts))[token_ends]
        return pd.Index(
            hash((counts[a:b].tobytes(), keys[c:d].tobytes(), values[c:d].tobytes()))
            for (a, b), (c, d) in zip(pairwise(token_ends), pairwise(ends), strict=True)
        )

    def questions(self, pooling: str) -> pd.Index:
        return question_keys(self.hashes(), self.domains, pooling)

    def split(self, by_token: np.ndarray) -> list[np.ndarray]:
        """Values for all the tokens, as an array for each sentence."""
        return np.split(by_token, np.cumsum(self.rows.lengths))[:-1]


class Prior(NamedTuple):
    pooling: str
    scale: float  # of a whole weight
    domain_share: float  # of its variance
    vector_scale: float = 0.0  # of a whole weight of the tokens' vectors

    @classmethod
    def of(cls, settings: Settings) -> "Prior":
        """For a share that the tags are to choose, it has the least."""
        share = SHARES[0] if chooses_share(settings) else settings["domain_share"]
        if not isinstance(share, Real) or not 0 < float(share) < 1:
            raise InputError(f'domain_share must lie between 0 and 1, or be "auto", not {share!r}.')
        scale, vector_scale = positive(settings, "scale"), positive(settings, "vector_scale")
        return cls(one_of(settings, "pooling", POOLINGS), scale, float(share), vector_scale)

    @property
    def vector_step(self) -> float:
        """What a step of a vector is worth, to weights that have the scales of the terms."""
        return self.vector_scale / self.scale / STEPS

    def terms(self, domain: np.ndarray) -> dict[int, float]:
        """The key and the scale of each term that applies in a domain. The shared term is 0."""
        if self.pooling == "complete" or not len(domain):
            return {0: self.scale}
        if self.pooling == "none":
            return {feature_key(repr(domain.tolist())): self.scale}
        private = self.scale * (self.domain_share / len(domain)) ** 0.5
        own = {feature_key(repr(level)): private for level in enumerate(domain.tolist())}
        return {0: self.scale * (1 - self.domain_share) ** 0.5, **own}


def chooses_share(settings: Settings) -> bool:
    return str(settings["domain_share"]) == "auto"


class TaggedTraining(NamedTuple):
    """The tagged sentences, and all else that fixes the posterior."""

    sentences: Sentences
    tags: np.ndarray  # one index a token
    rules: Rules  # which taggings have any probability
    valid: Rules  # and which may be predicted
    prior: Prior
    seed: int

    def take(self, picked: np.ndarray) -> "TaggedTraining":
        tags = self.tags[tokens.ranges(self.sentences.rows.lengths, picked)]
        return self._replace(sentences=self.sentences.take(picked), tags=tags)

    def with_share(self, share: float) -> "TaggedTraining":
        return self._replace(prior=self.prior._replace(domain_share=share))


class Design(NamedTuple):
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
    """The different rows of `domains`, and which of them each row is."""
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
    """The positions in `keys` of those that are in the sorted `known`, and their places there."""
    _, found, places = np.intersect1d(keys, known, assume_unique=True, return_indices=True)
    return found, places
