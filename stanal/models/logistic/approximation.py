"""The normal approximation to logistic.stan's posterior, and the posterior that it gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np
from scipy import linalg, stats

from stanal.arrays import Settings
from stanal.engine.diagnostics import Diagnostics
from stanal.models.items import Items, Training
from stanal.models.logistic.calibration import find_stretch
from stanal.models.logistic.hinted import Hints
from stanal.models.logistic.leaving_out import leave_out, residual_duals
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.logistic.priors import centre_and_spreads, read_priors
from stanal.models.logistic.propagation import Guess, propagate
from stanal.models.logistic.scales import updated_variances
from stanal.models.logistic.set_calibration import set_calibration
from stanal.models.logistic.terms import Term, prior_terms, prior_variance
from stanal.models.noise import paired
from stanal.models.outcomes import ClassSet
from stanal.models.posterior import Sampling

_DRAWS = 200
_MOST_EXACT = 300  # labels; with more, a row's variance is sooner estimated than worked out


class ApproximateLogistic(LogisticPosterior):
    def _term_sum(self, kind: str, terms: Sequence[Term]) -> "NormalSum":
        scales, labelled = self.arrays[f"{kind}_scales"], self.labelled
        duals = self.arrays["mean_pulls"], self.arrays["residual_pulls"]
        return NormalSum(terms, scales, labelled.items, *duals, labelled.seed, self._whitening)

    @cached_property
    def _whitening(self) -> np.ndarray | None:
        """A root of the inverse covariance of the labels, taken as noisy sightings of logits."""
        if "precision" not in self.arrays:
            return None
        terms: list[Term] = [*self._terms[0], *self._terms[1]]
        scales = np.append(self.arrays["weight_scales"][0], self.arrays["intercept_scales"][0])
        kernel = sum(scale**2 * term.gram() for scale, term in zip(scales, terms, strict=True))
        root = np.sqrt(self.arrays["precision"])
        factor = linalg.cholesky(np.eye(len(root)) + root[:, None] * kernel * root, lower=True)
        return linalg.solve_triangular(factor, np.diag(root), lower=True).T


def approximate(
    training: Training, settings: Settings, held: np.ndarray | None = None
) -> ApproximateLogistic:
    """`held` are the terms' variances, if they are known and need not be learned."""
    labelled = training.labelled()
    centre, spreads = centre_and_spreads(training)
    weights, intercepts = prior_terms(labelled, centre)
    terms: list[Term] = [*weights, *intercepts]
    priors = read_priors(settings, labelled, len(intercepts))
    hints, rng = Hints(labelled).contrasts(labelled.X), np.random.default_rng(training.seed)
    start = priors.typical_variances()
    units = np.repeat(spreads**2, len(intercepts))
    start[: len(weights)] /= units
    start = start if held is None else held
    base = labelled.outcome.base_logit * np.sqrt(start[: len(weights)] @ units)
    guess = Guess(start, priors.hint_mean, priors.hint_deviation, base)
    update = partial(updated_variances, priors, spreads) if held is None else None
    solution = propagate(terms, len(weights), hints, guess, labelled, rng, update)
    # Matheron's rule: a draw from the prior, less what the labels would have learned of it.
    residuals, also_converged = residual_duals(terms, solution, labelled.items, rng)
    scales = np.tile(np.sqrt(solution.variances), (_DRAWS, 1))
    arrays = {
        "centre": centre,
        "spread": spreads,
        "weight_scales": scales[:, : len(weights)],
        "intercept_scales": scales[:, len(weights) :],
        "hint_weights": np.tile(solution.hint_weights, (_DRAWS, 1)),
        "mean_pulls": solution.effects.dual,
        "residual_pulls": residuals.astype(np.float32),
    }
    if len(labelled.y) <= _MOST_EXACT:
        arrays["precision"] = solution.effects.precision
    if priors.calibrate:
        left_out = leave_out(weights, intercepts, hints, solution, residuals, labelled.items)
        arrays["stretch"] = find_stretch(left_out, labelled)
        if isinstance(labelled.outcome, ClassSet):
            arrays |= set_calibration(left_out, labelled, arrays["stretch"])
    failure = "The search did not converge: set method=nuts."
    problems = () if solution.converged and also_converged else (failure,)
    diagnostics = Diagnostics(np.nan, _DRAWS, 0, problems, approximate=True)
    return ApproximateLogistic(labelled, arrays, Sampling((1, _DRAWS), {}, diagnostics))


@dataclass(frozen=True, eq=False)
class NormalSum:
    """A TermSum that is normal, with the same scales in every draw."""

    terms: Sequence[Term]
    scales: np.ndarray  # (draws, terms)
    labelled: Items
    mean_duals: np.ndarray  # (labelled rows, contrasts)
    residual_duals: np.ndarray  # (labelled rows, solves)
    mixing_seed: int
    whitening: np.ndarray | None  # (labelled rows, labelled rows), where those are few

    def mean_and_variance(self, items: Items) -> tuple[np.ndarray, np.ndarray]:
        variances, free = self.scales[0] ** 2, self.mean_duals.shape[1]
        exact = prior_variance(self.terms, variances, items)
        if self.whitening is not None:
            duals = np.hstack([self.mean_duals, self.whitening])
            parts = (v * t.times(items, duals) for v, t in zip(variances, self.terms, strict=True))
            learned = sum(parts, start=next(parts))
            return learned[:, :free], (exact - _squares(learned[:, free:])).clip(0)
        mean, residual, prior = self._summed(items)
        # Much of the error in the residuals' variance is their prior's, which is known.
        return mean, exact * _squares(residual) / _squares(prior).clip(1e-300)

    def term_draws(self, items: Items, picked: np.ndarray) -> Iterator[np.ndarray]:
        for mean, residual, _ in self._each_term(items):
            yield self._mixed(mean, residual, len(picked))

    def draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        mean, residual, _ = self._summed(items)
        return self._mixed(mean, residual, len(picked))

    def term_duals(self) -> list[np.ndarray]:
        return [scale**2 * self.mean_duals[:, None] for scale in self.scales[0]]

    def _summed(self, items: Items) -> list[np.ndarray]:
        return reduce(lambda sums, more: list(map(np.add, sums, more)), self._each_term(items))

    def _each_term(self, items: Items) -> Iterator[list[np.ndarray]]:
        """Its mean, its residuals, and the draws from its prior that they began as."""
        duals, free = np.hstack([self.mean_duals, self.residual_duals]), self.mean_duals.shape[1]
        for term, scale in zip(self.terms, self.scales[0], strict=True):
            learned = scale**2 * term.times(items, duals)
            prior = scale * term.prior_draws(items, self.residual_duals.shape[1])
            yield [learned[:, :free], prior - learned[:, free:], prior]

    def _mixed(self, mean: np.ndarray, residual: np.ndarray, draws: int) -> np.ndarray:
        solves, shape = residual.shape[1], (-(-draws // 2), mean.shape[1])
        rng, count = np.random.default_rng(self.mixing_seed), shape[0] * shape[1]
        turns = [stats.ortho_group.rvs(solves, random_state=rng) for _ in range(0, count, solves)]
        noise = (residual @ np.hstack(turns)[:, :count]).reshape(-1, *shape)
        return mean[:, None] + paired(noise, draws)


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values)
