"""The logistic model's priors, with every number in them."""

from dataclasses import dataclass

import numpy as np

from stanal.features.blocks import GUESSES
from stanal.models.logistic.terms import Design
from stanal.settings import positive, positives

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
