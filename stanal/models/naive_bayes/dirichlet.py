"""What the posterior says of one class's words in one domain."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from stanal.models.naive_bayes.counts import refilled
from stanal.models.noise import project


class WordGammas(NamedTuple):
    """Word probabilities proportional to independent Gamma(shape, scale) variables.

    With equal scales this is a Dirichlet, and all that follows is exact. Uncertainty about the
    shared words adds to a word's scale, so that its mean and variance are the posterior's.
    """

    shape: np.ndarray
    scale: np.ndarray
    seen: np.ndarray  # the columns that have counts

    @classmethod
    def of(
        cls, counts: np.ndarray, prior_mean: np.ndarray, prior_variance: np.ndarray | float
    ) -> "WordGammas":
        mean = counts + prior_mean
        scale = 1 + prior_variance / mean
        return cls(mean / scale, scale, np.flatnonzero(counts))

    def log_mean(self, features: np.ndarray) -> np.ndarray:
        mean = self.shape * self.scale
        return np.log(mean[features] / mean.sum())

    def log_marginal(self, X: sparse.csr_array) -> np.ndarray:
        """The Dirichlet-multinomial log probability of each row's words, in a given order."""
        shape, many = self.shape[X.indices], X.data > 1
        rising = np.log(shape)
        rising[many] = gammaln(shape[many] + X.data[many]) - gammaln(shape[many])
        mean = self.shape * self.scale
        scale = mean @ self.scale / mean.sum()
        total, lengths = mean.sum() / scale, X.sum(axis=1)
        words = refilled(X, rising).sum(axis=1) + X @ np.log(self.scale)
        return words - lengths * np.log(scale) - gammaln(total + lengths) + gammaln(total)

    def log_noise(self, X: sparse.csr_array, own: int, shared: int, count: int) -> np.ndarray:
        """Draws of each row's log likelihood about its mean, by a normal approximation.

        A word's variance is the one that it has once the row's own count is added. Without that,
        words never seen would swamp the rest, though a row that holds them tells of them too.
        """
        mean = self.shape * self.scale
        centre = sparse.csr_array(
            (mean[self.seen] / mean.sum(), self.seen, [0, len(self.seen)]), (1, X.shape[1])
        )
        rows = sparse.vstack([X, centre], format="csr")
        variance = trigamma(self.shape[rows.indices] + np.maximum(rows.data, 1))
        private = 1 / self.scale[rows.indices]
        noise = project(refilled(rows, rows.data * np.sqrt(variance * private)), own, count)
        if (private < 1).any():
            noise += project(
                refilled(rows, rows.data * np.sqrt(variance * (1 - private))), shared, count
            )
        return noise[:-1] - X.sum(axis=1)[:, None] * noise[-1]


def log_dirichlet(rng: np.random.Generator, counts: np.ndarray) -> np.ndarray:
    """Logs of Dirichlet draws along the last axis. Plain draws would often round to zero."""
    counts = counts.clip(1e-100)
    logs = np.log(rng.standard_gamma(counts + 1)) - rng.standard_exponential(counts.shape) / counts
    logs -= logs.max(axis=-1, keepdims=True)
    return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))


def trigamma(a: np.ndarray) -> np.ndarray:
    """Within 2% from 1 up, and much quicker than SciPy's."""
    return (1 + (0.5 + 1 / (6 * a)) / a) / a
