"""The data for logistic.stan, and what is kept of its draws."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from stanal.engine.sampling import Draws
from stanal.models.inputs import UNLABELLED
from stanal.models.logistic.calibration import find_stretch, leave_one_out
from stanal.models.logistic.priors import centre_and_spread, read_priors
from stanal.models.logistic.span import Block, find_blocks
from stanal.models.logistic.terms import contrasts, labelled_rows
from stanal.models.posterior import Problem, Training, flat

_PACE = (0.35, 1.2, 1.2)


class Notes(NamedTuple):
    centre: np.ndarray
    spread: float  # root mean square length of the centred rows
    weights: Block
    intercepts: Block
    calibrate: bool
    sparse: bool


def pose(training: Training, settings: Mapping[str, Any]) -> Problem:
    labelled = training.take(training.y != UNLABELLED)
    count, classes = len(labelled.y), training.classes
    centre, spread = centre_and_spread(training)
    feature_rows, intercept_rows = labelled_rows(labelled, centre)
    weights, intercepts = _joined(find_blocks(feature_rows)), _joined(find_blocks(intercept_rows))
    basis = np.hstack([weights.basis / spread, intercepts.basis])
    terms = feature_rows.levels.shape[1]
    loading = np.vstack(
        [
            np.pad(weights.loading, [(0, 0), (0, terms)]),
            np.pad(intercepts.loading, [(0, 0), (terms, 0)]),
        ]
    )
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
    notes = Notes(centre, spread, weights, intercepts, priors.calibrate, feature_rows.dense is None)
    return Problem("logistic", data, {}, notes)


def digest(problem: Problem, draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
    data, notes, found = problem.data, problem.notes, draws.variables
    scales = np.hstack([flat(found["weight_scale"]), flat(found["intercept_scale"])])
    variance = scales**2 @ data["loading"].T
    growth = np.exp(flat(found["log_scale"]))[:, None] / data["scale_median"]
    z_variance = 1 + data["information"] * variance / growth ** (2 * data["saturation"])
    z = flat(found["z"]) if data["R"] else np.zeros((len(scales), 0, data["K"] - 1))
    coefficients = (z * np.sqrt(variance / z_variance)[:, :, None]).swapaxes(0, 1)
    split = len(notes.weights.loading)
    arrays = {
        "centre": notes.centre,
        "spread": np.array([notes.spread]),
        "weight_scales": flat(found["weight_scale"]) / notes.spread,
        "weight_dual": notes.weights.dual,
        "weight_loading": notes.weights.loading,
        "weight_coefficients": (coefficients[:split] / notes.spread).astype(np.float32, order="C"),
        "intercept_scales": flat(found["intercept_scale"]),
        "intercept_dual": notes.intercepts.dual,
        "intercept_loading": notes.intercepts.loading,
        "intercept_coefficients": coefficients[split:].astype(np.float32, order="C"),
    }
    if notes.calibrate:
        arrays["stretch"] = np.ones(2)
    if notes.calibrate and data["N"]:
        logits, y = np.tensordot(data["basis"], coefficients, 1), data["y"] - 1
        left_out = leave_one_out(logits, data["basis"] * np.sqrt(variance.mean(axis=0)), split, y)
        arrays["stretch"] = find_stretch(left_out, y, notes.sparse)
    checked = {
        "the weights' scales": found["weight_scale"],
        "the intercepts' scales": found["intercept_scale"],
        "the total scale": found["log_scale"],
        "the leading coefficients": _leading(z, data["information"], found["log_scale"].shape),
    }
    return arrays, checked


def _leading(z: np.ndarray, information: np.ndarray, chains: tuple[int, ...]) -> np.ndarray:
    """The few coefficients that the labels say most about; thousands would raise false alarms."""
    picked = z[:, np.argsort(-information)[:4], :2]
    return picked.reshape(*chains, *picked.shape[1:])


def _joined(blocks: list[Block]) -> Block:
    bases, loadings, duals = zip(*blocks, strict=True)
    return Block(np.hstack(bases), np.vstack(loadings), np.hstack(duals))


def _curvature_at_mode(root: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """Each label's information about a contrast, when the logits are `root @ standard normals`."""
    if not len(y):
        return np.zeros(0)
    to_logits, targets = contrasts(classes), np.eye(classes)[y]

    def log_proba(z: np.ndarray) -> np.ndarray:
        return special.log_softmax(root @ z.reshape(-1, classes - 1) @ to_logits, axis=1)

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_proba(z)
        pull = root.T @ ((targets - np.exp(logs)) @ to_logits.T)
        return z @ z / 2 - (logs * targets).sum(), z - pull.ravel()

    start = np.zeros(root.shape[1] * (classes - 1))
    mode = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return (1 - np.exp(2 * log_proba(mode)).sum(axis=1)).clip(0) / (2 * (classes - 1))
