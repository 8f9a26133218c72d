"""What each label says about its row's logits, when the other rows leave those normal.

Under the softmax, a label's probability is the logistic function of its class's lead over a soft
maximum of the rivals. That lead is taken as normal, with the moments that it would have among
equal rivals. With two classes this is exact, and so it is for each class of a set.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from stanal.models.outcomes import ClassSet, Outcome

# The logistic function as a mixture of normal distribution functions (Monahan and Stefanski, 1992).
_SHARES = np.array([[0.2522016], [0.5852251], [0.1625734]])
_SLOPES = np.array([[0.9079308], [0.5777873], [0.3640377]])


class LabelEffects(NamedTuple):
    """The normal factor that stands in for each label: a "site" of expectation propagation."""

    dual: np.ndarray  # (rows, contrasts); the mean logits are the covariance times these
    precision: np.ndarray  # (rows,), averaged over the contrasts


def label_effects(
    outcome: Outcome, mean: np.ndarray, targets: np.ndarray, cavity: np.ndarray
) -> LabelEffects:
    """`mean` is the posterior's, and `cavity` a contrast's variance without the row's own label."""
    if isinstance(outcome, ClassSet):
        signs, variance = np.where(targets, 1.0, -1.0), np.repeat(cavity, outcome.classes)
        slope, precision = _on_the_lead((signs * mean).ravel(), variance)
        return LabelEffects(
            signs * slope.reshape(mean.shape), precision.reshape(mean.shape).mean(1)
        )
    to_logits, rivals = outcome.contrasts, targets.shape[1] - 1
    # The mean (Blom, 1958) and, closely, the variance of the largest of so many standard normals.
    largest = special.ndtri((rivals - 0.375) / (rivals + 0.25))
    variance = cavity / 2 * (1 + 1 / (1 + 0.88 * np.log(rivals)))
    softness = np.sqrt(1 + cavity / 2 * (largest / np.log(max(rivals, 2))) ** 2)

    logits = mean @ to_logits
    others = np.where(targets, -np.inf, logits / softness[:, None])
    top = others.max(axis=1)
    threat = np.exp(others - top[:, None])
    total = threat.sum(axis=1)
    threat /= total[:, None]
    lead = logits[targets] - softness * (top + np.log(total))

    slope, precision = _on_the_lead(lead, variance)
    focus = np.einsum("ik,ik->i", threat, threat)
    trace = precision * (1 + focus) + slope * (1 - focus) / softness
    return LabelEffects(slope[:, None] * (targets - threat) @ to_logits.T, trace / (2 * rivals))


def _on_the_lead(lead: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dual and the precision of a label whose probability is the logistic of its lead."""
    left_out = lead  # Newton's method, for the lead that the label itself raises to `lead`
    for _ in range(50):
        slope, curvature = log_average(left_out, variance)
        give = (1 - variance * curvature).clip(1e-3)
        step = (left_out + variance * slope - lead) / give
        left_out = left_out - step
        if abs(step).max() < 1e-5:
            break
    return slope, curvature.clip(0) / give


def log_average(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope in `mean` of log E[expit(normal)], and minus its second derivative."""
    rates = _SLOPES / np.sqrt(1 + _SLOPES**2 * variance)
    z = rates * mean
    logs = np.log(_SHARES) + special.log_ndtr(z)
    top = logs.max(axis=0)
    heights = _SHARES * rates * np.exp(-(z**2) / 2 - top) / np.exp(logs - top).sum(axis=0)
    heights /= np.sqrt(2 * np.pi)
    slope = heights.sum(axis=0)
    return slope, slope**2 + (heights * z * rates).sum(axis=0)
