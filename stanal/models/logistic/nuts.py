"""The backend that runs logistic.stan: its data, and the posterior that its draws give.

Normal weights on any number of features are seen through the span of the labelled rows.
The labelled rows' values have the covariance `sum(scale[term]**2 * gram[term])`. `find_basis` makes
that diagonal for Stan, and `SampledSum` carries the sampled coefficients to other rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from stanal.arrays import Arrays, flat, in_c_order
from stanal.cores import side_by_side
from stanal.data.items import Items, Training
from stanal.data.noise import paired
from stanal.engine.runs import Draws, StanData
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.logistic.terms import Design, Priors, Term, prior_variance
from stanal.models.model import Sampler, Sampling, StanProblem

_NULL = 1e-10  # eigenvalues below this fraction of the largest are rounding error

_LARGEST_UNITS = (0.35, 1.2, 1.2, 1.0)  # of the coordinates of the four kinds of scale parameter
_PER_OVERLAP = 3  # with less the blocks' fractions mix slowly, and with more the steps get short


class Basis(NamedTuple):
    """A sum of terms on the labelled rows, as `vectors @ independent coefficients`."""

    vectors: np.ndarray  # (rows, columns)
    loading: np.ndarray  # (columns, terms): the coefficients' variances are loading @ scales**2
    inverse: np.ndarray  # (rows, columns): for each pair of terms, the transposed pseudo-inverse


def find_basis(terms: Sequence[Term], units: np.ndarray, rows: int) -> Basis:
    """Find a basis in which the terms' covariance is diagonal, whatever their scales are.

    Two covariance matrices can be diagonalised at once, so the terms go in pairs. Each is first
    divided by its unit, which brings them all to one size.
    """
    pairs = side_by_side(partial(_pair_basis, terms, units, rows), range(0, len(terms), 2))
    vectors, loadings, inverses = zip(*pairs, strict=True)
    return Basis(np.hstack(vectors), np.vstack(loadings), np.hstack(inverses))


def _pair_basis(terms: Sequence[Term], units: np.ndarray, rows: int, first: int) -> Basis:
    pair = terms[first : first + 2]
    vectors, values, leading = _eigensystem(pair, units[first : first + 2], rows)
    # Among columns with equal loadings any rotation would do; a nudge picks the orthogonal one.
    _, rotation = np.linalg.eigh(leading + np.diag(1e-7 * values / values.max(initial=1e-300)))
    fraction = np.einsum("ij,ij->j", rotation, leading @ rotation).clip(0, 1)
    loading = np.zeros((len(values), len(terms)))
    loading[:, first + len(pair) - 1] = 1 - fraction
    loading[:, first] += fraction
    root = np.sqrt(values)
    return Basis(vectors * root @ rotation, loading, vectors / root @ rotation)


def _eigensystem(
    pair: Sequence[Term], units: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the eigenvectors and values of two kernels' sum, and the first one whitened by them."""
    if rows == 0:
        return np.zeros((0, 0)), np.zeros(0), np.zeros((0, 0))
    if sum(term.width for term in pair) < rows:
        designs = [term.design() / unit for term, unit in zip(pair, units, strict=True)]
        vectors, singular, _ = np.linalg.svd(np.hstack(designs), full_matrices=False)
        vectors, values = _without_nulls(vectors, singular**2)
        whitened = (vectors / np.sqrt(values)).T @ designs[0]
        return vectors, values, whitened @ whitened.T
    grams = [term.gram() / unit**2 for term, unit in zip(pair, units, strict=True)]
    values, vectors = np.linalg.eigh(np.sum(grams, axis=0))
    vectors, values = _without_nulls(vectors, values)
    whitening = vectors / np.sqrt(values)
    return vectors, values, whitening.T @ grams[0] @ whitening


def _without_nulls(vectors: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    keep = values > _NULL * values.max(initial=0)
    return vectors[:, keep], values[keep]


@dataclass(frozen=True, eq=False)
class SampledSum:
    """A `TermSum` from Stan's draws of the coefficients of a `Basis`."""

    terms: Sequence[Term]
    scales: np.ndarray  # (draws, terms)
    labelled: Items
    inverse: np.ndarray  # as in Basis
    loading: np.ndarray
    coefficients: np.ndarray  # (columns, draws, contrasts)

    is_sampled = True

    def __post_init__(self) -> None:
        in_c_order(self)

    def to_record(self, kind: str) -> dict[str, np.ndarray]:
        record = {"scales": self.scales, "dual": self.inverse, "loading": self.loading}
        record["coefficients"] = self.coefficients
        return {f"{kind}_{name}": values for name, values in record.items()}

    def mean_and_variance(self, items: Items) -> tuple[np.ndarray, np.ndarray]:
        """Give the exact mean over draws, and a contrast's variance at the mean of the scales."""
        mean = np.zeros((items.size, self.coefficients.shape[2]))
        covariance = np.zeros((items.size, len(self.loading)))  # covariance with the coefficients
        variances = (self.scales**2).mean(axis=0)
        for index, term, columns in self._each_term():
            link = term.times(items, self.inverse[:, columns])
            mean += link @ self._mean_gains[index, columns]
            covariance[:, columns] += variances[index] * link
        prior = prior_variance(self.terms, variances, items)
        return mean, (prior - np.einsum("ij,ij->i", covariance @ self._explained, covariance)).clip(
            0
        )

    def term_draws(self, items: Items, picked: np.ndarray) -> Iterator[np.ndarray]:
        """Follow Matheron's rule: draw from the prior, and agree with Stan on labelled rows."""
        scales, labelled = self.scales[picked], self.labelled
        both = items.followed_by(labelled)
        gap = self.coefficients[:, picked].astype(float)
        pairs, contrasts = -(-len(picked) // 2), gap.shape[2]
        priors = []
        noises = side_by_side(lambda term: term.prior_draws(both, pairs * contrasts), self.terms)
        for index, _, columns in self._each_term():
            prior = (
                paired(noises.pop(0).reshape(-1, pairs, contrasts), len(picked))
                * scales[:, index, None]
            )
            gap[columns] -= np.tensordot(self.inverse[:, columns].T, prior[items.size :], 1)
            priors.append(prior[: items.size])
        gap /= (self.loading @ scales.T**2)[:, :, None]
        for (index, term, columns), prior in zip(self._each_term(), priors, strict=True):
            gains = gap[columns] * scales[:, index, None] ** 2
            duals = self.inverse[:, columns] @ gains.reshape(len(gains), len(picked) * contrasts)
            yield prior + term.times(items, duals).reshape(prior.shape)

    def draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        terms = self.term_draws(items, picked)
        return sum(terms, start=next(terms))

    def term_duals(self) -> list[np.ndarray]:
        gains, variances = self._gains(), self.scales**2
        return [
            np.tensordot(self.inverse[:, columns], gains[columns], 1) * variances[:, index, None]
            for index, _, columns in self._each_term()
        ]

    def _each_term(self) -> Iterator[tuple[int, Term, slice]]:
        """Yield each term's index, the term, and its pair's columns of the basis."""
        stop = 0
        for first in range(0, len(self.terms), 2):
            start, stop = stop, stop + self.loading[:, first : first + 2].any(axis=1).sum()
            for index, term in enumerate(self.terms[first : first + 2], first):
                yield index, term, slice(start, stop)

    def _gains(self) -> np.ndarray:
        """Give the coefficients over their prior variances."""
        return self.coefficients / (self.loading @ self.scales.T**2)[:, :, None]

    @cached_property
    def _mean_gains(self) -> np.ndarray:
        return np.tensordot(self.scales**2, self._gains(), (0, 1)) / len(self.scales)

    @cached_property
    def _explained(self) -> np.ndarray:
        """The coefficients' prior less posterior covariance, between their prior precisions."""
        precision = 1 / (self.loading @ (self.scales**2).mean(axis=0))
        _, draws, contrasts = self.coefficients.shape
        centred = self.coefficients - self.coefficients.mean(axis=1, keepdims=True, dtype=float)
        centred = centred.reshape(len(precision), draws * contrasts) * precision[:, None]
        return np.diag(precision) - centred @ centred.T / (draws * contrasts)


def pose(design: Design, priors: Priors, sampler: Sampler) -> StanProblem[LogisticPosterior]:
    """Give logistic.stan its data, with what turns its draws into a posterior."""
    labelled, outcome, hints = design.labelled, design.labelled.outcome, design.hint_contrasts
    rows, count = len(labelled.y), len(design.weights)
    weights = find_basis(design.weights, design.units[:count], rows)
    intercepts = find_basis(design.intercepts, design.units[count:], rows)
    hint_mean, hint_sd = priors.hint_prior(design)
    data = {
        "N": rows,
        "K": labelled.classes,
        "multilabel": int(labelled.y.ndim > 1),
        "T": len(design.intercepts),
        "B": len(design.lengths),
        "H": len(hints),
        "R": len(weights.loading) + len(intercepts.loading),
        "y": labelled.targets,
        "basis": np.hstack([weights.vectors, intercepts.vectors]),
        "loading": linalg.block_diag(weights.loading, intercepts.loading),
        "hints": np.hstack([np.zeros((rows, 0)), *(hints @ outcome.contrasts)]),
        "contrasts": outcome.contrasts,
        "base_logit": outcome.base_logit,
        "scale_median": priors.median(design),
        "scale_log_sd": priors.scale_log_sd,
        "term_prior": priors.term_counts(design),
        "block_prior": priors.block_counts(design),
        "hint_mean": hint_mean,
        "hint_sd": hint_sd,
        "intercept_ratio": priors.intercept_ratio,
        "domain_ratio_median": priors.domain_ratio_median,
        "domain_ratio_log_sd": priors.domain_ratio_log_sd,
        "use_cpp": 1,
        "generate": 0,
    }
    data |= _coordinates(design, priors, data, len(weights.loading))
    posterior_from = partial(_posterior, design, data, weights, intercepts)
    return StanProblem("logistic", data, sampler.with_unit_metric(), posterior_from)


def from_record(labelled: Training, record: Arrays, sampling: Sampling) -> LogisticPosterior:
    """Make the posterior from its arrays, by the names that a model file has for them."""
    design = Design(labelled, record["centre"], record["spread"])

    def term_sum(kind: str, terms: Sequence[Term]) -> SampledSum:
        names = "scales", "dual", "loading", "coefficients"
        scales, inverse, loading, coefficients = (record[f"{kind}_{name}"] for name in names)
        return SampledSum(terms, scales, labelled.items, inverse, loading, coefficients)

    return LogisticPosterior(
        labelled=labelled,
        sampling=sampling,
        description_trust=design.hints.trust,
        design=design,
        slopes=term_sum("weight", design.weights),
        intercepts=term_sum("intercept", design.intercepts),
        hint_weights=record["hint_weights"],
    )


def _coordinates(design: Design, priors: Priors, data: StanData, directions: int) -> StanData:
    """Give the data that shape the sampler's coordinates, and leave the posterior as it is.

    `directions` is the number of the basis's columns that belong to the weights.
    """
    labelled, hints, median = design.labelled, design.hint_contrasts, data["scale_median"]
    # With as many weights as labels the logits saturate, and the labels fix only their direction.
    saturation = min(1.0, directions / max(len(labelled.y), 1))
    expected = labelled.outcome.base_logit * median + np.tensordot(data["hint_mean"], hints, 1)
    root = data["basis"] * np.sqrt(data["loading"] @ priors.typical_variances(design))
    curvature = _curvature_at_mode(expected, root, labelled)
    curvature /= 1 + curvature * saturation * median**2 / 2
    # Where the bases of several blocks overlap, the labels fix their sum, and say less of each.
    overlapping = min(data["B"], -(-len(design.weights) // 2))
    prior_sds = [
        priors.scale_log_sd,
        2 * np.sqrt(1 / data["term_prior"][0] + 1 / data["term_prior"][-1]),
        2 * priors.domain_ratio_log_sd,
        2 * np.sqrt(2 / priors.block_count),
    ]
    return {
        "information": curvature @ data["basis"] ** 2 / _PER_OVERLAP ** (overlapping - 1),
        "saturation": saturation,
        "unit": np.minimum(_LARGEST_UNITS, prior_sds),
        "hint_unit": (data["hint_sd"] ** -2 + (hints**2).sum(axis=2) @ curvature) ** -0.5,
    }


def _posterior(
    design: Design, data: StanData, weights: Basis, intercepts: Basis, draws: Draws
) -> LogisticPosterior:
    """Undo the sampler's coordinates, and check the draws."""
    by_chain, split = draws.variables, len(weights.loading)
    drawn = {name: flat(values) for name, values in by_chain.items()}
    count, units = len(drawn["log_scale"]), design.units[: len(design.weights)]
    by_block = np.sqrt(drawn["block_fraction"])[:, :, None] * drawn["weight_scale"][:, None]
    scales = np.hstack([by_block.reshape(count, -1), drawn["intercept_scale"]])
    z = drawn["z"] if data["R"] else np.zeros((count, 0, len(data["contrasts"])))
    growth = np.exp(drawn["log_scale"])[:, None] / data["scale_median"]
    variance = scales**2 @ data["loading"].T
    unit = coefficient_unit(variance, data["information"], growth, data["saturation"])
    coefficients = (z * unit[:, :, None]).swapaxes(0, 1).astype(np.float32)
    record = {
        "centre": design.centre,
        "spread": design.lengths,
        "weight_scales": scales[:, : len(units)] / units,
        "weight_dual": weights.inverse,
        "weight_loading": weights.loading * units**2,
        "weight_coefficients": coefficients[:split],
        "intercept_scales": drawn["intercept_scale"],
        "intercept_dual": intercepts.inverse,
        "intercept_loading": intercepts.loading,
        "intercept_coefficients": coefficients[split:],
        "hint_weights": drawn["hint_weight"] if data["H"] else np.zeros((count, 0)),
    }
    checked = {
        "the weights' scales": by_chain["weight_scale"],
        "the intercepts' scales": by_chain["intercept_scale"],
        "the total scale": by_chain["log_scale"],
        "the leading coefficients": _leading(z, data["information"], by_chain["log_scale"].shape),
    }
    if data["B"] > 1:
        checked["the blocks' fractions"] = by_chain["block_fraction"]
    if data["H"]:
        checked["the hints' weights"] = by_chain["hint_weight"]
    return from_record(design.labelled, record, Sampling.of(draws, checked))


def coefficient_unit(
    variance: np.ndarray, information: np.ndarray, growth: np.ndarray, saturation: float
) -> np.ndarray:
    """Give what coordinates.stanfunctions multiplies z by. Stan does not write the products out."""
    return np.sqrt(variance / (1 + information * variance / growth ** (2 * saturation)))


def _leading(z: np.ndarray, information: np.ndarray, chains: tuple[int, ...]) -> np.ndarray:
    """Pick the few best-informed coefficients to check. Thousands would raise false alarms."""
    picked = z[:, np.argsort(-information)[:4], :2]
    return picked.reshape(*chains, *picked.shape[1:])


def _curvature_at_mode(mean: np.ndarray, root: np.ndarray, labelled: Training) -> np.ndarray:
    """Give each label's information about a contrast, if those are `mean + root @ normals`."""
    if not len(labelled.y):
        return np.zeros(0)
    outcome, targets, contrasts = labelled.outcome, labelled.targets, mean.shape[1]

    def logits(z: np.ndarray) -> np.ndarray:
        return (mean + root @ z.reshape(-1, contrasts)) @ outcome.contrasts

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        at = logits(z)
        slope = root.T @ ((targets - outcome.proba(at)) @ outcome.contrasts.T)
        return z @ z / 2 - outcome.log_proba(at, targets).sum(), z - slope.ravel()

    start = np.zeros(root.shape[1] * contrasts)
    mode = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return outcome.curvature(outcome.proba(logits(mode)))
