"""The prior of the logits, as a sum of terms.

A term is a normal function of the row, with mean zero and the covariance `scale**2 * kernel`. NUTS
and the approximation both see the model only through the methods of `Term`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from stanal.arrays import in_c_order
from stanal.data.domains import cell_keys
from stanal.data.items import Items, Training
from stanal.data.noise import key_of, keyed_normal, project
from stanal.features.blocks import GUESSES, SIDE, Block
from stanal.features.matrices import CentredRows, CompactGram, rows_of
from stanal.models.hints import Hints
from stanal.settings import positive, positives

_ENOUGH_TO_CENTRE = 10  # labelled rows; with fewer, all the rows give the centre and the lengths
_FEW_PAIRS = 200_000  # of an item and a labelled row; those take less time than parting the levels
_DENSE_GAIN = 10  # how many more multiplications a second a dense product does than a sparse one


class Term(Protocol):
    """A term's kernel, between any items and the labelled rows that the term was made with."""

    @property
    def width(self) -> int:
        """The number of its weights that the labelled rows can depend on."""

    def design(self) -> np.ndarray:
        """Give the labelled rows' design matrix for those weights. It is for when they are few."""

    def gram(self) -> np.ndarray:
        """Give the kernel among the labelled rows, which is `design() @ design().T`."""

    @property
    def quick_gram(self) -> np.ndarray | CompactGram | LinearOperator:
        """`gram()` in the form that multiplies soonest, which may be in single precision."""

    def times(self, items: Items, coefficients: np.ndarray) -> np.ndarray:
        """Multiply the kernel between items and labelled rows by (labelled rows, columns)."""

    def diagonal(self, items: Items) -> np.ndarray:
        """Give the kernel between each item and itself."""

    def prior_draws(self, items: Items, count: int) -> np.ndarray:
        """Draw the term at scale one, shaped (items, count). An item's draws never change."""


class Levels(NamedTuple):
    """Which rows have a term's weights in common: all, or those that agree in some groupings."""

    groupings: tuple[int, ...] | None  # None for all rows

    def of(self, domains: np.ndarray) -> np.ndarray:
        """Give each row's level, as a key made from its name."""
        if self.groupings is None:
            return np.full(len(domains), key_of(""), dtype=np.uint64)
        return cell_keys(domains[:, list(self.groupings)])


@dataclass(frozen=True, eq=False)
class _ByLevel:
    """A term with independent weights at each level."""

    levels: Levels
    labelled: Items
    seed: int  # of its prior draws
    index: int  # among the terms of its kind

    @cached_property
    def members(self) -> sparse.csr_array:
        """Indicators of the labelled rows' levels, shaped (rows, levels)."""
        distinct, codes = np.unique(self.labelled_levels, return_inverse=True)
        places = np.arange(len(codes)), codes
        return sparse.csr_array((np.ones(len(codes)), places), (len(codes), len(distinct)))

    @cached_property
    def labelled_levels(self) -> np.ndarray:
        return self.levels.of(self.labelled.domains)

    def same_level(self, domains: np.ndarray) -> np.ndarray:
        """Mask the pairs at one level, shaped (rows with these domains, labelled rows)."""
        return self.levels.of(domains)[:, None] == self.labelled_levels

    def _each_level(self, items: Items) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield the key of each level's prior draws, and masks of its items and labelled rows."""
        levels = self.levels.of(items.domains)
        for level in np.unique(levels):
            key = key_of(self.seed, self.index, level)
            yield key, levels == level, self.labelled_levels == level


@dataclass(frozen=True, eq=False)
class WeightTerm(_ByLevel):
    """The term `(x - centre) @ weights[level]`, where x is one block of a row's features."""

    block: Block
    centre: np.ndarray  # of the block
    shared: "WeightTerm | None" = None  # the block's term for all rows, which has the products

    @property
    def width(self) -> int:
        return len(self.centre) * self.members.shape[1]

    def design(self) -> np.ndarray:
        centred = self._rows.X.toarray() - self.centre
        return (self.members.toarray()[:, :, None] * centred[:, None, :]).reshape(len(centred), -1)

    def gram(self) -> np.ndarray:
        if self.members.shape[1] == 1:
            return self._products
        return self._products * self.same_level(self.labelled.domains)

    def times(self, items: Items, coefficients: np.ndarray) -> np.ndarray:
        X, result = self.block.of(items.X), np.zeros((items.size, coefficients.shape[1]))
        if self.members.shape[1] > 2 and items.size * self.labelled.size <= _FEW_PAIRS:
            return (self._rows.products(X) * self.same_level(items.domains)) @ coefficients
        for _, new, known in self._each_level(items):
            if known.any():
                rows = CentredRows(rows_of(self._rows.X, known), self.centre)
                result[new] = rows.times(rows_of(X, new), coefficients[known])
        return result

    def diagonal(self, items: Items) -> np.ndarray:
        X, centre = self.block.of(items.X), self.centre
        return (X.power(2).sum(axis=1) - 2 * (X @ centre) + centre @ centre).clip(0)

    def prior_draws(self, items: Items, count: int) -> np.ndarray:
        X, draws = self.block.of(items.X), np.empty((items.size, count))
        for key, members, _ in self._each_level(items):
            draws[members] = project(rows_of(X, members), key, count, self.centre)
        return draws

    @cached_property
    def _rows(self) -> CentredRows:
        return CentredRows(self.block.of(self.labelled.X), self.centre)

    @cached_property
    def _products(self) -> np.ndarray:
        return self.shared.gram() if self.shared else self._rows.products(self._rows.X)

    @cached_property
    def quick_gram(self) -> np.ndarray | CompactGram:
        if self.labelled.size**2 <= _DENSE_GAIN * self._rows.X.nnz:
            return self.gram()
        return CompactGram(self._rows, self.members)


class InterceptTerm(_ByLevel):
    """The term `intercept[level]`."""

    @property
    def width(self) -> int:
        return self.members.shape[1]

    def design(self) -> np.ndarray:
        return self.members.toarray()

    def gram(self) -> np.ndarray:
        return self.same_level(self.labelled.domains).astype(float)

    @cached_property
    def quick_gram(self) -> LinearOperator:
        return aslinearoperator(self.members) @ aslinearoperator(self.members.T)

    def times(self, items: Items, coefficients: np.ndarray) -> np.ndarray:
        result = np.zeros((items.size, coefficients.shape[1]))
        for _, new, known in self._each_level(items):
            result[new] = coefficients[known].sum(axis=0)
        return result

    def diagonal(self, items: Items) -> np.ndarray:
        return np.ones(items.size)

    def prior_draws(self, items: Items, count: int) -> np.ndarray:
        draws = np.empty((items.size, count))
        for key, members, _ in self._each_level(items):
            draws[members] = keyed_normal(key, np.zeros(1), count)
        return draws


@dataclass(frozen=True, eq=False)
class Design:
    """The labelled rows as the logistic model sees them: its terms, and the hints."""

    labelled: Training
    centre: np.ndarray  # of the features
    lengths: np.ndarray  # in each block, the rows' root mean square distance from that

    def __post_init__(self) -> None:
        in_c_order(self)

    @classmethod
    def of(cls, training: Training) -> "Design":
        """Measure the features on the labelled rows or, if those are very few, on all."""
        return cls(training.labelled(), *centre_and_lengths(training))

    @cached_property
    def weights(self) -> list[WeightTerm]:
        """The terms of the weights: those of `intercepts` again, for each block in turn."""
        items, key = self.labelled.items, key_of(self.labelled.seed, "weight")
        pairs = product(self.labelled.layout.blocks, self._levels)
        shared, terms = dict[Block, WeightTerm](), []
        for index, (block, levels) in enumerate(pairs):
            centre = self.centre[block.columns]
            terms.append(WeightTerm(levels, items, key, index, block, centre, shared.get(block)))
            if levels.groupings is None:
                shared[block] = terms[-1]
        return terms

    @cached_property
    def intercepts(self) -> list[InterceptTerm]:
        """A shared term and one for each grouping, or the one term that the pooling leaves."""
        items, key = self.labelled.items, key_of(self.labelled.seed, "intercept")
        return [InterceptTerm(each, items, key, index) for index, each in enumerate(self._levels)]

    @property
    def terms(self) -> list[Term]:
        """The terms of the weights, and then those of the intercepts."""
        return [*self.weights, *self.intercepts]

    @property
    def units(self) -> np.ndarray:
        """For each term, what turns its scale into its standard deviation in a typical logit."""
        return np.repeat([*self.lengths, 1], len(self._levels))

    @cached_property
    def hints(self) -> Hints:
        return Hints(self.labelled)

    @cached_property
    def hint_contrasts(self) -> np.ndarray:
        """The labelled rows' hints, shaped (hints, rows, contrasts)."""
        return self.hints.contrasts(self.labelled.items)

    @cached_property
    def _levels(self) -> list[Levels]:
        groupings = tuple(range(self.labelled.domains.shape[1]))
        return {
            "partial": [Levels(None), *(Levels((grouping,)) for grouping in groupings)],
            "complete": [Levels(None)],
            "none": [Levels(groupings)],
        }[self.labelled.pooling]


def centre_and_lengths(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows' mean, and in each block their root mean square distance from it.

    For side columns that distance is the whole pool's, since the labels may all be from one year.
    """
    known = training.known
    X = training.X[known] if known.sum() >= _ENOUGH_TO_CENTRE else training.X
    centre, blocks = X.sum(axis=0) / X.shape[0], training.layout.blocks
    rows = (block.of(training.X if block.name in SIDE else X) for block in blocks)
    return centre, np.array([*map(_length, rows, (centre[block.columns] for block in blocks))])


def prior_variance(terms: Sequence[Term], variances: np.ndarray, items: Items) -> np.ndarray:
    """Give the prior variance of the terms' sum at each item, from that of each term's weights."""
    blocks = [term.block if isinstance(term, WeightTerm) else None for term in terms]
    one_of_each = dict(zip(blocks, terms, strict=True))
    diagonals = {block: term.diagonal(items) for block, term in one_of_each.items()}
    return variances @ [diagonals[block] for block in blocks]


def weighing(terms: Sequence[Term], *blocks: str) -> np.ndarray:
    """Mask the terms that weigh the blocks of these names."""
    return np.array([isinstance(term, WeightTerm) and term.block.name in blocks for term in terms])


def _length(X: sparse.csr_array, centre: np.ndarray) -> float:
    absent = X.shape[0] - np.bincount(X.indices, minlength=X.shape[1])
    squares = ((X.data - centre[X.indices]) ** 2).sum() + absent @ centre**2
    length = np.sqrt(squares / X.shape[0])
    return float(length) if length > 1e-12 * abs(centre).max() else 1.0


# ------------------------------------------------------------------------------------------------
# The logistic model's priors, with every number in them.

BLOCK_PRIOR = 2.0
_OF_BLOCK_PRIOR = {GUESSES: 0.25}  # what a block has of that count, if not all


@dataclass(frozen=True)
class Priors:
    """The priors of docs/logistic.md. Its table says which argument sets each."""

    scale_median: float  # of the lognormal prior on the standard deviation of a typical logit
    scale_log_sd: float
    shared_count: float  # the shared term's Dirichlet count in that variance
    grouping_count: float  # and that of each grouping into domains
    block_count: float  # and that of each block of features
    intercept_ratio: float  # the first term's intercept scale, over the logits'
    domain_ratio_median: float  # of the lognormal prior on that ratio in the other terms
    domain_ratio_log_sd: float

    @classmethod
    def checked(
        cls, scale_prior: object, share_prior: object, block_prior: object, intercept_prior: object
    ) -> "Priors":
        """Check the estimator's arguments of these names."""
        numbers = [
            *positives("scale_prior", scale_prior, 2),
            *positives("share_prior", share_prior, 2),
            BLOCK_PRIOR if block_prior is None else positive("block_prior", block_prior),
            *positives("intercept_prior", intercept_prior, 3),
        ]
        return cls(*numbers)

    def median(self, design: Design) -> float:
        """Give the median of the scale, which is smaller for sets of classes."""
        return self.scale_median * design.labelled.outcome.scale_factor

    def term_counts(self, design: Design) -> np.ndarray:
        """Give the Dirichlet counts of the shared term and of each grouping."""
        return np.array([self.shared_count] + [self.grouping_count] * (len(design.intercepts) - 1))

    def block_counts(self, design: Design) -> np.ndarray:
        """Give the Dirichlet counts of the blocks."""
        blocks = design.labelled.layout.blocks
        return self.block_count * np.array([_OF_BLOCK_PRIOR.get(each.name, 1.0) for each in blocks])

    def hint_prior(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Give the mean and the standard deviation of each hint's weight."""
        return design.hints.weight_prior(self.median(design))

    def typical_variances(self, design: Design) -> np.ndarray:
        """Give each term's variance in a typical logit, at the centre of the priors."""
        blocks, terms = self.block_counts(design), self.term_counts(design)
        weights = np.outer(blocks / blocks.sum(), terms / terms.sum())
        others = [self.domain_ratio_median**2] * (len(terms) - 1)
        return self.median(design) ** 2 * np.array(
            [*weights.flat, self.intercept_ratio**2, *others]
        )
