"""Fit the normal approximation, and carry it to other rows as `Effect` carries Stan's draws."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, stats

from stanal.models.inputs import UNLABELLED
from stanal.models.logistic.calibration import LeftOut, find_stretch
from stanal.models.logistic.kernels import Kernel
from stanal.models.logistic.priors import centre_and_spread, read_priors
from stanal.models.logistic.propagation import propagate, solve, summed
from stanal.models.logistic.rows import Rows
from stanal.models.logistic.terms import labelled_rows
from stanal.models.noise import key_of, paired
from stanal.models.posterior import Training

DRAWS = 200
_SOLVES = 100  # independent residuals; each draw of each contrast is a mix of them


def approximate(training: Training, settings: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """The arrays to keep, and whether the search converged."""
    labelled = training.take(training.y != UNLABELLED)
    centre, spread = centre_and_spread(training)
    both = labelled_rows(labelled, centre)
    terms = both[0].levels.shape[1]
    priors, rng = read_priors(settings, terms), np.random.default_rng(training.seed)
    kernels = [Kernel(rows, term) for rows in both for term in range(terms)]
    variances = priors.typical_variances() / np.repeat([spread**2, 1], terms)
    targets = np.eye(training.classes, dtype=bool)[labelled.y]
    sites, cavity, variances, converged = propagate(kernels, variances, priors.shares, targets, rng)

    # Matheron's rule: a draw from the prior, less what the labels would have learned of it.
    scales, root = np.sqrt(variances).reshape(2, terms), np.sqrt(sites.precision)[:, None]
    prior = sum(
        scale * rows.noise(rows.X, rows.levels, term, key_of(training.seed, name), _SOLVES)
        for name, rows, own in zip(("weight", "intercept"), both, scales, strict=True)
        for term, scale in enumerate(own)
    )
    noisy = root * prior + rng.normal(size=(len(root), _SOLVES))
    solved, also_converged = solve(summed(kernels, variances), root, noisy)
    arrays = {
        "centre": centre,
        "spread": np.array([spread]),
        "weight_scales": np.tile(scales[0], (DRAWS, 1)),
        "intercept_scales": np.tile(scales[1], (DRAWS, 1)),
        "mean_pulls": sites.pull,
        "residual_pulls": (root * solved).astype(np.float32),
    }
    if priors.calibrate:
        intercept = summed(kernels[terms:], variances[terms:])(sites.pull)
        information = (sites.precision / (1 + sites.precision * cavity)).sum()
        own_part = sites.pull / (information + 1 / variances[terms])
        mean = summed(kernels, variances)(sites.pull) - cavity[:, None] * sites.pull
        left_out = LeftOut(mean, intercept - own_part, cavity)
        arrays["stretch"] = find_stretch(left_out, labelled.y, both[0].dense is None)
    return arrays, converged and also_converged


@dataclass(frozen=True)
class NormalEffect:
    """The methods are those of `Effect`."""

    rows: Rows
    mean_pulls: np.ndarray  # (rows, contrasts)
    residual_pulls: np.ndarray  # (rows, solves)
    scales: np.ndarray  # (draws, terms), the same in every draw
    seed: int
    mixing_seed: int

    def mean_and_variance(self, X: sparse.csr_array, levels: np.ndarray) -> tuple[Any, Any]:
        mean, residual, prior = map(sum, zip(*self._terms(X, levels), strict=True))
        # Much of the error in the residuals' variance is their prior's, which is known.
        exact = (self.scales[0] ** 2).sum() * self.rows.squared_lengths(X)
        return mean, exact * _squares(residual) / _squares(prior).clip(1e-300)

    def draws(self, X: sparse.csr_array, levels: np.ndarray, picked: np.ndarray) -> np.ndarray:
        mean, residual, _ = map(sum, zip(*self._terms(X, levels), strict=True))
        return self._mixed(mean, residual, len(picked))

    def term_draws(
        self, X: sparse.csr_array, levels: np.ndarray, picked: np.ndarray, centred: bool = False
    ) -> Iterator[np.ndarray]:
        for mean, residual, _ in self._terms(X, levels, centred):
            yield self._mixed(mean, residual, len(picked))

    def term_means(self) -> list[np.ndarray]:
        return [scale**2 * self.mean_pulls[:, None] for scale in self.scales[0]]

    def fitted(self, part: slice) -> np.ndarray:
        return self.draws(self.rows.X[part], self.rows.levels[part], np.arange(len(self.scales)))

    def _terms(
        self, X: sparse.csr_array, levels: np.ndarray, centred: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each term's mean, its residuals, and the draws from its prior that they began as."""
        pulls, free = np.hstack([self.mean_pulls, self.residual_pulls]), self.mean_pulls.shape[1]
        for term, scale in enumerate(self.scales[0]):
            learned = scale**2 * self.rows.carry(X, levels, term, pulls, centred)
            prior = scale * self.rows.noise(
                X, levels, term, self.seed, pulls.shape[1] - free, centred
            )
            yield learned[:, :free], prior - learned[:, free:], prior

    def _mixed(self, mean: Any, residual: Any, draws: int) -> np.ndarray:
        solves, shape = residual.shape[1], (-(-draws // 2), mean.shape[1])
        rng, count = np.random.default_rng(self.mixing_seed), shape[0] * shape[1]
        turns = [stats.ortho_group.rvs(solves, random_state=rng) for _ in range(0, count, solves)]
        noise = (residual @ np.hstack(turns)[:, :count]).reshape(-1, *shape)
        return mean[:, None] + paired(noise, draws)


def _squares(values: Any) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values)
