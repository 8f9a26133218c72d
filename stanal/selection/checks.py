"""Checks of the arrays that every criterion takes."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

_SUM_TOLERANCE = 1e-4  # leaves room for single precision and for draws read from text


def checked_draws(proba: ArrayLike, weights: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the draws as floats, and their weights scaled to sum to one."""
    draws = _floats(proba, "proba")
    if names := getattr(proba, "dims", ()):  # an xarray's own names say which axis is which
        places = {"draw": 0, "draws": 0, "sample": 0, "class": 2, "classes": 2}
        draws = draws.transpose(np.argsort([places.get(n, 1) for n in names], kind="stable"))
    if draws.ndim != 3 or not draws.shape[0] or not draws.shape[2]:
        hint = " For a single set of probabilities, pass proba[None]." if draws.ndim == 2 else ""
        raise ValueError(
            f"proba must have the shape (draws, items, classes), with at least one draw and one "
            f"class, not {draws.shape}.{hint}"
        )
    sums = (draws.reshape(-1, draws.shape[2]) @ np.ones(draws.shape[2])).reshape(draws.shape[:2])
    if not (abs(sums - 1) <= _SUM_TOLERANCE).all() or draws.min(initial=0) < 0:
        raise ValueError(_fault(draws, sums))
    return draws, _checked_weights(weights, len(draws))


def checked_size(size: object) -> int:
    if isinstance(size, bool) or not isinstance(size, Integral) or size < 0:
        raise ValueError(f"size must be a whole number, zero or more, not {size!r}.")
    return int(size)


def _fault(draws: np.ndarray, sums: np.ndarray) -> str:
    if not np.isfinite(sums).all():
        draw, item = np.argwhere(~np.isfinite(sums))[0]
        return f"proba holds NaN or infinity, first in draw {draw} of item {item}."
    if draws.min() < 0:
        draw, item, _ = np.argwhere(draws < 0)[0]
        return (
            f"proba holds a negative value, first in draw {draw} of item {item}. "
            "Pass probabilities, not logits or logarithms."
        )
    draw, item = np.argwhere(abs(sums - 1) > _SUM_TOLERANCE)[0]
    return (
        f"proba must sum to one over its last axis, but draw {draw} of item {item} sums to "
        f"{sums[draw, item]:.6g}. Check that the axes are (draws, items, classes)."
    )


def _checked_weights(weights: ArrayLike | None, count: int) -> np.ndarray:
    values = np.ones(count) if weights is None else _floats(weights, "weights")
    if values.shape != (count,):
        raise ValueError(f"weights must have the shape ({count},), one a draw, not {values.shape}.")
    if not np.isfinite(values).all() or values.min() < 0 or values.max() == 0:
        raise ValueError("weights must be free of NaN and infinity, not negative and not all zero.")
    values = values / values.max()
    return values / values.sum()


def _floats(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers with a regular shape.") from error
