"""The data for logistic.stan, and the posterior that its draws give."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import linalg, optimize, special

from stanal.arrays import Settings, flat
from stanal.engine.runs import Draws, StanData
from stanal.models.items import Training
from stanal.models.logistic.calibration import find_stretch, leave_one_out
from stanal.models.logistic.centred import is_dense
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.logistic.priors import centre_and_spread, read_priors
from stanal.models.logistic.span import SampledSum, find_basis
from stanal.models.logistic.terms import Term, contrasts, prior_terms
from stanal.models.settings import nuts_options
from stanal.models.stan_problem import StanProblem, sampling_of

_PACE = (0.35, 1.2, 1.2)  # the largest units of the three kinds of scale parameter


class SampledLogistic(LogisticPosterior):
    def _term_sum(self, kind: str, terms: Sequence[Term]) -> SampledSum:
        scales, inverse, loading, coefficients = (
            self.arrays[f"{kind}_{name}"] for name in ("scales", "dual", "loading", "coefficients")
        )
        return SampledSum(terms, scales, self.labelled.items, inverse, loading, coefficients)


def pose(training: Training, settings: Settings) -> StanProblem[SampledLogistic]:
    labelled = training.labelled()
    count, classes = len(labelled.y), training.classes
    centre, spread = centre_and_spread(training)
    weight_terms, intercept_terms = prior_terms(labelled, centre)
    weights, intercepts = find_basis(weight_terms, count), find_basis(intercept_terms, count)
    basis = np.hstack([weights.vectors / spread, intercepts.vectors])
    loading, terms = linalg.block_diag(weights.loading, intercepts.loading), len(weight_terms)
    priors = read_priors(settings, terms)
    typical, shares = priors.typical_variances(), priors.shares
    # With as many weights as labels the logits saturate, and the labels fix only their direction.
    saturation = min(1.0, len(weights.loading) / max(count, 1))
    curvature = _curvature_at_mode(basis * np.sqrt(loading @ typical), labelled.y, classes)
    curvature /= 1 + curvature * saturation * priors.scale_median**2 / 2
    share_spread = np.sqrt(1 / shares[0] + 1 / shares[-1])
    widths = [priors.scale_spread, 2 * share_spread, 2 * priors.other_intercept_spread]
    data = {
        "N": count,
        "K": classes,
        "T": terms,
        "R": basis.shape[1],
        "y": labelled.y + 1,
        "basis": basis,
        "loading": loading,
        "contrasts": contrasts(classes),
        "scale_median": priors.scale_median,
        "scale_spread": priors.scale_spread,
        "share_prior": shares,
        "first_intercept": priors.first_intercept,
        "other_intercept_median": priors.other_intercept_median,
        "other_intercept_spread": priors.other_intercept_spread,
        "information": curvature @ basis**2,
        "saturation": saturation,
        "pace": np.minimum(_PACE, widths),
    }
    known = {
        "centre": centre,
        "spread": np.array([spread]),
        "weight_dual": weights.inverse,
        "weight_loading": weights.loading,
        "intercept_dual": intercepts.inverse,
        "intercept_loading": intercepts.loading,
    }
    posterior_from = partial(_posterior, labelled, data, known, priors.calibrate)
    return StanProblem("logistic", data, nuts_options(settings), posterior_from)


def _posterior(
    labelled: Training, data: StanData, known: dict[str, np.ndarray], calibrate: bool, draws: Draws
) -> SampledLogistic:
    found, spread, split = draws.variables, known["spread"][0], len(known["weight_loading"])
    scales = np.hstack([flat(found["weight_scale"]), flat(found["intercept_scale"])])
    variance = scales**2 @ data["loading"].T
    z = flat(found["z"]) if data["R"] else np.zeros((len(scales), 0, data["K"] - 1))
    growth = np.exp(flat(found["log_scale"]))[:, None] / data["scale_median"]
    unit = coefficient_unit(variance, data["information"], growth, data["saturation"])
    coefficients = (z * unit[:, :, None]).swapaxes(0, 1)
    arrays = known | {
        "weight_scales": flat(found["weight_scale"]) / spread,
        "weight_coefficients": (coefficients[:split] / spread).astype(np.float32, order="C"),
        "intercept_scales": flat(found["intercept_scale"]),
        "intercept_coefficients": coefficients[split:].astype(np.float32, order="C"),
    }
    if calibrate:
        arrays["stretch"] = np.ones(2)
    if calibrate and data["N"]:
        logits = np.tensordot(data["basis"], coefficients, 1)
        root = data["basis"] * np.sqrt(variance.mean(axis=0))
        left_out = leave_one_out(logits, root, split, labelled.y)
        arrays["stretch"] = find_stretch(left_out, labelled.y, not is_dense(labelled.X))
    checked = {
        "the weights' scales": found["weight_scale"],
        "the intercepts' scales": found["intercept_scale"],
        "the total scale": found["log_scale"],
        "the leading coefficients": _leading(z, data["information"], found["log_scale"].shape),
    }
    return SampledLogistic(labelled, arrays, sampling_of(draws, checked))


def coefficient_unit(
    variance: np.ndarray, information: np.ndarray, growth: np.ndarray, saturation: float
) -> np.ndarray:
    """What coordinates.stanfunctions multiplies z by. Stan does not write the products out."""
    return np.sqrt(variance / (1 + information * variance / growth ** (2 * saturation)))


def _leading(z: np.ndarray, information: np.ndarray, chains: tuple[int, ...]) -> np.ndarray:
    """The few coefficients that the labels say most about; thousands would raise false alarms."""
    picked = z[:, np.argsort(-information)[:4], :2]
    return picked.reshape(*chains, *picked.shape[1:])


def _curvature_at_mode(root: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """Each label's information about a contrast, when the logits are `root @ standard normals`."""
    if not len(y):
        return np.zeros(0)
    to_logits, targets = contrasts(classes), np.eye(classes)[y]

    def log_proba(z: np.ndarray) -> np.ndarray:
        return special.log_softmax(root @ z.reshape(-1, classes - 1) @ to_logits, axis=1)

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_proba(z)
        slope = root.T @ ((targets - np.exp(logs)) @ to_logits.T)
        return z @ z / 2 - (logs * targets).sum(), z - slope.ravel()

    start = np.zeros(root.shape[1] * (classes - 1))
    mode = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return (1 - np.exp(2 * log_proba(mode)).sum(axis=1)).clip(0) / (2 * (classes - 1))
