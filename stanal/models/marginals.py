"""Give draws of class probabilities an exact mean."""

import numpy as np

from stanal.arrays import chunks

_ROUNDS = 16
_SMALLEST = 1e-12
_CHUNK = 1 << 17  # numbers worked on at once, so that they stay in the processor's cache


def moderation(variance: np.ndarray) -> np.ndarray:
    """A normal logit with this variance predicts about as its mean divided by this would."""
    return np.sqrt(1 + np.pi / 8 * variance)


def with_mean(logits: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Probabilities from logits (items, draws, classes), whose mean over draws is `target`.

    Each item's logits are shifted by the same amount in every draw, so that the draws keep saying
    which items go together. No item's result depends on another.
    """
    result = np.empty(logits.shape)
    for part in chunks(len(logits), _CHUNK // (logits.shape[1] * logits.shape[2])):
        by_class = np.ascontiguousarray(logits[part].swapaxes(1, 2))
        result[part] = _rounded(_shifted(by_class, target[part]), target[part]).swapaxes(1, 2)
    return result


def _shifted(logits: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Both arrays have classes second. Steps grow until they overshoot, then shrink."""
    goal = np.log(target.clip(_SMALLEST))
    noise = logits - logits.mean(axis=2, keepdims=True)
    noise -= noise.mean(axis=1, keepdims=True)
    stretch = moderation(2 * (noise**2).mean(axis=(1, 2)))[:, None]
    noise += (goal * stretch)[:, :, None]
    odds = np.exp((noise - noise.max(axis=1, keepdims=True)).clip(-300))
    shift, pace, previous = np.zeros_like(goal), np.ones_like(goal), np.zeros_like(goal)
    for _ in range(_ROUNDS):
        factor = np.exp(shift)
        mean = factor * (odds @ (1 / (factor[:, None] @ odds)).swapaxes(1, 2))[:, :, 0]
        error = goal - np.log(mean / logits.shape[2])
        pace = np.where(error * previous > 0, 1.5 * pace, pace / 2).clip(1, 2 * stretch)
        shift, previous = (shift + pace * error).clip(-150, 150), error
    odds *= np.exp(shift)[:, :, None]
    return odds / odds.sum(axis=1, keepdims=True)


def _rounded(proba: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Hand what is left of some classes' excess to the classes that fall short."""
    mean = proba.mean(axis=2)
    kept = np.minimum(1, target / mean.clip(1e-300))
    shortfall = (target - mean).clip(0) + 1e-300
    freed = (1 - kept)[:, None] @ proba
    shares = shortfall / shortfall.sum(axis=1, keepdims=True)
    return proba * kept[:, :, None] + shares[:, :, None] * freed
