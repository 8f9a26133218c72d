"""The data for logistic.stan, and the posterior that its draws give."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import linalg, optimize

from stanal.arrays import Arrays, Settings, flat
from stanal.cores import one_thread
from stanal.engine.runs import Draws, StanData
from stanal.models.items import Training
from stanal.models.logistic.approximation import approximate
from stanal.models.logistic.calibration import find_stretch
from stanal.models.logistic.hinted import Hints
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.logistic.priors import centre_and_spreads, read_priors
from stanal.models.logistic.set_calibration import with_pool_threshold
from stanal.models.logistic.span import SampledSum, find_basis
from stanal.models.logistic.terms import Term, prior_terms
from stanal.models.settings import nuts_options
from stanal.models.stan_problem import StanProblem, sampling_of

_PACE = (0.35, 1.2, 1.2, 1.0)  # the largest units of the four kinds of scale parameter
_PER_OVERLAP = 3  # with less the blocks' shares mix slowly, and with more the steps get short


class SampledLogistic(LogisticPosterior):
    def _term_sum(self, kind: str, terms: Sequence[Term]) -> SampledSum:
        scales, inverse, loading, coefficients = (
            self.arrays[f"{kind}_{name}"] for name in ("scales", "dual", "loading", "coefficients")
        )
        return SampledSum(terms, scales, self.labelled.items, inverse, loading, coefficients)


def pose(training: Training, settings: Settings) -> StanProblem[SampledLogistic]:
    labelled = training.labelled()
    count, outcome = len(labelled.y), labelled.outcome
    centre, spreads = centre_and_spreads(training)
    weight_terms, intercept_terms = prior_terms(labelled, centre)
    terms = len(intercept_terms)
    term_spreads = np.repeat(spreads, terms)
    weights = find_basis(weight_terms, term_spreads, count)
    intercepts = find_basis(intercept_terms, np.ones(terms), count)
    basis = np.hstack([weights.vectors, intercepts.vectors])
    loading = linalg.block_diag(weights.loading, intercepts.loading)
    priors, hints = read_priors(settings, labelled, terms), Hints(labelled).contrasts(labelled.X)
    typical, shares = priors.typical_variances(), priors.shares
    # With as many weights as labels the logits saturate, and the labels fix only their direction.
    saturation = min(1.0, len(weights.loading) / max(count, 1))
    expected = outcome.base_logit * priors.scale_median + np.tensordot(priors.hint_mean, hints, 1)
    curvature = _curvature_at_mode(expected, basis * np.sqrt(loading @ typical), labelled)
    curvature /= 1 + curvature * saturation * priors.scale_median**2 / 2
    # Where the bases of several blocks overlap, the labels fix their sum, and say less of each.
    overlapping = min(len(spreads), -(-len(weight_terms) // 2))
    information = curvature @ basis**2 / _PER_OVERLAP ** (overlapping - 1)
    share_spread = np.sqrt(1 / shares[0] + 1 / shares[-1])
    widths = [priors.scale_spread, 2 * share_spread, 2 * priors.other_intercept_spread]
    widths.append(2 * np.sqrt(2 / priors.blocks[0]))
    hint_information = (hints**2).sum(axis=2) @ curvature
    data = {
        "N": count,
        "K": training.classes,
        "multilabel": int(labelled.y.ndim > 1),
        "T": terms,
        "B": len(spreads),
        "H": len(hints),
        "R": basis.shape[1],
        "y": labelled.targets,
        "basis": basis,
        "loading": loading,
        "hints": np.hstack([np.zeros((count, 0)), *(hints @ outcome.contrasts)]),
        "contrasts": outcome.contrasts,
        "base_logit": outcome.base_logit,
        "scale_median": priors.scale_median,
        "scale_spread": priors.scale_spread,
        "share_prior": shares,
        "block_prior": priors.blocks,
        "hint_mean": priors.hint_mean,
        "hint_deviation": priors.hint_deviation,
        "first_intercept": priors.first_intercept,
        "other_intercept_median": priors.other_intercept_median,
        "other_intercept_spread": priors.other_intercept_spread,
        "information": information,
        "saturation": saturation,
        "pace": np.minimum(_PACE, widths),
        "hint_pace": (priors.hint_deviation**-2 + hint_information) ** -0.5,
        "use_cpp": 1,
    }
    known = {
        "centre": centre,
        "spread": spreads,
        "weight_dual": weights.inverse,
        "weight_loading": weights.loading * term_spreads**2,
        "intercept_dual": intercepts.inverse,
        "intercept_loading": intercepts.loading,
    }
    calibration_at = partial(_calibration_at, training, settings) if priors.calibrate else None
    posterior_from = partial(_posterior, training, data, known, calibration_at)
    return StanProblem("logistic", data, nuts_options(settings), posterior_from)


def _posterior(
    training: Training,
    data: StanData,
    known: dict[str, np.ndarray],
    calibration_at: Callable[[np.ndarray], Arrays] | None,
    draws: Draws,
) -> SampledLogistic:
    found, split = draws.variables, len(known["weight_loading"])
    # Shaped (draws, blocks, terms).
    by_block = (
        np.sqrt(flat(found["block_share"]))[:, :, None] * flat(found["weight_scale"])[:, None]
    )
    scales = np.hstack([by_block.reshape(len(by_block), -1), flat(found["intercept_scale"])])
    hint_weights = flat(found["hint_weight"]) if data["H"] else np.zeros((len(scales), 0))
    variance = scales**2 @ data["loading"].T
    z = flat(found["z"]) if data["R"] else np.zeros((len(scales), 0, len(data["contrasts"])))
    growth = np.exp(flat(found["log_scale"]))[:, None] / data["scale_median"]
    unit = coefficient_unit(variance, data["information"], growth, data["saturation"])
    coefficients = (z * unit[:, :, None]).swapaxes(0, 1)
    arrays = known | {
        "weight_scales": (by_block / known["spread"][:, None]).reshape(len(scales), -1),
        "weight_coefficients": coefficients[:split].astype(np.float32, order="C"),
        "intercept_scales": flat(found["intercept_scale"]),
        "intercept_coefficients": coefficients[split:].astype(np.float32, order="C"),
        "hint_weights": hint_weights,
    }
    if calibration_at:
        by_term = np.hstack([arrays["weight_scales"], arrays["intercept_scales"]])
        arrays |= calibration_at((by_term**2).mean(axis=0))
    checked = {
        "the weights' scales": found["weight_scale"],
        "the intercepts' scales": found["intercept_scale"],
        "the total scale": found["log_scale"],
        "the leading coefficients": _leading(z, data["information"], found["log_scale"].shape),
    }
    if data["B"] > 1:
        checked["the blocks' shares"] = found["block_share"]
    if data["H"]:
        checked["the descriptions' weights"] = found["hint_weight"]
    posterior = SampledLogistic(training.labelled(), arrays, sampling_of(draws, checked))
    return with_pool_threshold(posterior, training)


def _calibration_at(training: Training, settings: Settings, variances: np.ndarray) -> Arrays:
    """The approximation leaves each label out in closed form, at the variances that NUTS found."""
    if not len(training.labelled().y):
        return {"stretch": find_stretch(None, training)}
    with one_thread():
        found = approximate(training, settings, variances).arrays
    return {key: found[key] for key in ("stretch", "class_stretch", "threshold") if key in found}


def coefficient_unit(
    variance: np.ndarray, information: np.ndarray, growth: np.ndarray, saturation: float
) -> np.ndarray:
    """What coordinates.stanfunctions multiplies z by. Stan does not write the products out."""
    return np.sqrt(variance / (1 + information * variance / growth ** (2 * saturation)))


def _leading(z: np.ndarray, information: np.ndarray, chains: tuple[int, ...]) -> np.ndarray:
    """The few coefficients that the labels say most about; thousands would raise false alarms."""
    picked = z[:, np.argsort(-information)[:4], :2]
    return picked.reshape(*chains, *picked.shape[1:])


def _curvature_at_mode(mean: np.ndarray, root: np.ndarray, labelled: Training) -> np.ndarray:
    """Each label's information about a contrast, if those are `mean + root @ standard normals`."""
    if not len(labelled.y):
        return np.zeros(0)
    outcome, targets, free = labelled.outcome, labelled.targets, mean.shape[1]

    def logits(z: np.ndarray) -> np.ndarray:
        return (mean + root @ z.reshape(-1, free)) @ outcome.contrasts

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        at = logits(z)
        slope = root.T @ ((targets - outcome.proba(at)) @ outcome.contrasts.T)
        return z @ z / 2 - outcome.log_proba(at, targets).sum(), z - slope.ravel()

    start = np.zeros(root.shape[1] * free)
    mode = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return outcome.curvature(outcome.proba(logits(mode)))
