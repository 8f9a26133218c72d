"""The backend for problems too large for NUTS: a normal posterior, by expectation propagation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import linalg

from stanal.arrays import Arrays, in_c_order
from stanal.cores import one_thread
from stanal.data.items import Items, Training
from stanal.data.noise import paired
from stanal.engine.diagnostics import Diagnostics
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.logistic.propagation import Solution, Start, propagate
from stanal.models.logistic.terms import Design, Priors, Term, prior_variance
from stanal.models.model import Sampling

_DRAWS = 200
_MOST_EXACT = 300  # labels; with more, a row's variance is sooner estimated than worked out


def fit(design: Design, priors: Priors) -> tuple[LogisticPosterior, Solution]:
    """Approximate the posterior. The solution is for the calibration, which would find it again."""
    start = Start(priors.typical_variances(design) / design.units**2, *priors.hint_prior(design))
    solution = propagate(design, start, priors)
    scales, count = np.tile(np.sqrt(solution.variances), (_DRAWS, 1)), len(design.weights)
    record = {
        "centre": design.centre,
        "spread": design.lengths,
        "weight_scales": scales[:, :count],
        "intercept_scales": scales[:, count:],
        "hint_weights": np.tile(solution.hint_weights, (_DRAWS, 1)),
        "mean_pulls": solution.sites.dual,
        "residual_pulls": solution.residual_duals.astype(np.float32),
    }
    if len(design.labelled.y) <= _MOST_EXACT:
        record["precision"] = solution.sites.precision
    problems = () if solution.converged else ("The search did not converge: set method=nuts.",)
    sampling = Sampling((1, _DRAWS), {}, Diagnostics(np.nan, _DRAWS, 0, problems, approximate=True))
    return from_record(design.labelled, record, sampling), solution


def from_record(labelled: Training, record: Arrays, sampling: Sampling) -> LogisticPosterior:
    """Make the posterior from its arrays, by the names that a model file has for them."""
    design = Design(labelled, record["centre"], record["spread"])
    precision = record.get("precision")
    scales, whitening = (record["weight_scales"], record["intercept_scales"]), None
    if precision is not None:
        terms = zip(np.hstack(scales)[0], design.terms, strict=True)
        kernel, root = sum(scale**2 * term.gram() for scale, term in terms), np.sqrt(precision)
        with one_thread():
            factor = linalg.cholesky(np.eye(len(root)) + root[:, None] * kernel * root, lower=True)
            whitening = linalg.solve_triangular(factor, np.diag(root), lower=True).T
    duals = record["mean_pulls"], record["residual_pulls"]
    return LogisticPosterior(
        labelled=labelled,
        sampling=sampling,
        description_trust=design.hints.trust,
        design=design,
        slopes=NormalSum(design.weights, scales[0], *duals, labelled.seed, precision, whitening),
        intercepts=NormalSum(
            design.intercepts, scales[1], *duals, labelled.seed, precision, whitening
        ),
        hint_weights=record["hint_weights"],
    )


@dataclass(frozen=True, eq=False)
class NormalSum:
    """A TermSum that is normal, with the same scales in every draw."""

    terms: Sequence[Term]
    scales: np.ndarray  # (draws, terms)
    mean_duals: np.ndarray  # (labelled rows, contrasts)
    residual_duals: np.ndarray  # (labelled rows, residuals)
    mixing_seed: int
    precision: np.ndarray | None  # of the sites, where those are few
    whitening: np.ndarray | None  # and then a root of the inverse of K + diag(1 / precision)

    is_sampled = False

    def __post_init__(self) -> None:
        in_c_order(self)

    def to_record(self, kind: str) -> dict[str, np.ndarray]:
        record = {"mean_pulls": self.mean_duals, "residual_pulls": self.residual_duals}
        record[f"{kind}_scales"] = self.scales
        return record if self.precision is None else record | {"precision": self.precision}

    def mean_and_variance(self, items: Items) -> tuple[np.ndarray, np.ndarray]:
        variances, contrasts = self.scales[0] ** 2, self.mean_duals.shape[1]
        exact = prior_variance(self.terms, variances, items)
        if self.whitening is not None:
            duals = np.hstack([self.mean_duals, self.whitening])
            parts = (v * t.times(items, duals) for v, t in zip(variances, self.terms, strict=True))
            learned = sum(parts, start=next(parts))
            return learned[:, :contrasts], (exact - _squares(learned[:, contrasts:])).clip(0)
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
        """Yield each term's mean, its draws about that, and the prior draws that those began as."""
        duals = np.hstack([self.mean_duals, self.residual_duals])
        contrasts = self.mean_duals.shape[1]
        for term, scale in zip(self.terms, self.scales[0], strict=True):
            learned = scale**2 * term.times(items, duals)
            prior = scale * term.prior_draws(items, self.residual_duals.shape[1])
            yield [learned[:, :contrasts], prior - learned[:, contrasts:], prior]

    def _mixed(self, mean: np.ndarray, residual: np.ndarray, draws: int) -> np.ndarray:
        """Make any number of draws about the mean, as random rotations of the few residuals."""
        residuals, shape = residual.shape[1], (-(-draws // 2), mean.shape[1])
        rng, count = np.random.default_rng(self.mixing_seed), shape[0] * shape[1]
        turns = [_rotation(residuals, rng) for _ in range(0, count, residuals)]
        noise = (residual @ np.hstack(turns)[:, :count]).reshape(-1, *shape)
        return mean[:, None] + paired(noise, draws)


def _rotation(size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw an orthogonal matrix uniformly (Mezzadri, 2007)."""
    q, r = np.linalg.qr(rng.normal(size=(size, size)))
    return q * np.sign(r.diagonal())


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values)
