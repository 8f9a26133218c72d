"""Anyone's draws as probabilities shaped (draws, items, classes), and their uncertainty.

They may come in the objects of cmdstanpy, ArviZ and xarray, none of which is imported.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from stanal.data.items import ClassSet, predictive_gibbs_error
from stanal.errors import InputError
from stanal.messages import log
from stanal.settings import whole

_GROUPS = ("predictions", "posterior", "posterior_predictive")  # of ArviZ, in the order searched
_DRAW_AXES = ("chain", "draw", "sample", "draws", "__sample__")
_ROUNDING = 1e-4

_SUM_TOLERANCE = 1e-4  # leaves room for single precision and for draws read from text


def proba_from(draws: object, var_name: str | None = None) -> np.ndarray:
    """Find the items' probabilities among another program's draws, and merge the chains.

    Parameters
    ----------
    draws : a cmdstanpy fit, an ArviZ InferenceData or DataTree, an xarray Dataset or DataArray, or
        an array whose first axis is the draws.
    var_name : the variable that holds the items' probabilities. It may be left out if only one
        looks like that. With one probability for each item, it is that of the second class.

    Returns
    -------
    An array shaped (draws, items, classes).

    Examples
    --------
    >>> import numpy as np
    >>> stanal.selection.proba_from(np.full((100, 7), 0.25)).shape
    (100, 7, 2)
    """
    variables: dict[str, Any] = {}
    for name, values in _variables(draws):
        variables.setdefault(name, values)
    if len(variables) == 1 and (var_name is None or "" in variables):
        [var_name] = variables
    elif var_name is None:
        var_name = _only_likely(variables)
        log.info(f"Taking {var_name!r} as the items' probabilities. Name another as var_name.")
    if var_name not in variables:
        raise InputError(f"The draws have no variable {var_name!r}. They have {list(variables)}.")
    return _as_proba(_by_draw(variables[var_name]), var_name or "the array")


def _variables(draws: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(draws, "optimized_params_np"):
        raise InputError("An optimum has no draws. Pass the result of sample, or of pathfinder.")
    if hasattr(draws, "stan_variables"):
        yield from draws.stan_variables().items()
    elif groups := [getattr(draws, name) for name in _GROUPS if hasattr(draws, name)]:
        for group in groups:
            yield from group.data_vars.items()
    elif hasattr(draws, "data_vars"):
        yield from draws.data_vars.items()
    elif hasattr(draws, "ndim"):
        yield "", draws
    else:
        raise InputError(
            f"Expected a cmdstanpy fit, an ArviZ object with one of the groups {list(_GROUPS)}, or "
            f"an xarray, not a {type(draws).__name__}."
        )


def _by_draw(values: Any) -> np.ndarray:
    """Give the values with one axis of draws, first. An xarray's names say which axes those are."""
    names = [name for name in _DRAW_AXES if name in getattr(values, "dims", ())]
    if not names:
        return np.asarray(values)
    array = values.transpose(*names, ...).to_numpy()
    return array.reshape(int(np.prod(array.shape[: len(names)])), *array.shape[len(names) :])


def _only_likely(variables: dict[str, Any]) -> str:
    """Name the one variable that looks like the items' probabilities, or refuse to guess.

    Sampled labels could pass for probabilities, and so could a simplex or a domain's shares.
    """
    likely = []
    for name, values in variables.items():
        array = _by_draw(values)
        try:
            proba = _as_proba(array, name)
        except InputError:
            continue
        is_simplex = array.ndim == 2 and _sums_to_one(array, 1)
        if (proba % 1).any() and not is_simplex and "domain" not in getattr(values, "dims", ()):
            likely.append(name)
    if len(likely) == 1:
        return likely[0]
    if likely:
        raise InputError(f"Any of {likely} could hold the probabilities. Name one as var_name.")
    raise InputError(
        f"None of {list(variables)} holds a probability for each item. Compute them for the pool "
        "first: in Stan's generated quantities, or with bambi's predict(idata, data=pool)."
    )


def _as_proba(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim not in (2, 3) or array.dtype.kind not in "fiub" or not array.size:
        raise InputError(
            f"{name} must hold numbers by draw and item, and perhaps class, but with its chains "
            f"merged it has the shape {array.shape}. Give it one axis of items."
        )
    if not ((array >= 0) & (array <= 1)).all():
        raise InputError(
            f"{name} has values that are not from 0 to 1. Pass probabilities, not logits."
        )
    array = array.astype(float)
    if array.ndim == 2 or (array.shape[2] == 1 and not _sums_to_one(array, 1)):
        second = array.reshape(array.shape[:2])
        return np.stack([1 - second, second], axis=2)
    for classes in (2, 1):
        if array.shape[classes] > 1 and _sums_to_one(array, classes):
            return np.moveaxis(array, classes, 2)
    raise InputError(
        f"{name} has the shape {array.shape}, and sums to one over neither of its last two axes. "
        "If its first two are chains and draws, name them so in an xarray, or merge them."
    )


def _sums_to_one(array: np.ndarray, axis: int) -> bool:
    return bool((abs(array.sum(axis=axis) - 1) <= _ROUNDING).all())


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
    """Check that a batch's size is a whole number from zero up."""
    return whole("size", size, 0)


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


# ------------------------------------------------------------------------------------------------
# Measures of an item's uncertainty, from probabilities shaped (draws, items, classes).
#
# Only "bald" looks at more than their mean. For sets, each class has a probability of its own.

Measure: TypeAlias = Callable[[np.ndarray], np.ndarray]
INFLUENCE = "influence"  # the measure by which influence weighs items. It is never quite zero.


def _margin(draws: np.ndarray) -> np.ndarray:
    """Give minus the gap between the two likeliest classes (Scheffer and others, 2001)."""
    top = np.sort(draws.mean(axis=0), axis=1)[:, -2:]
    return top[:, 0] - top[:, -1]


def _entropies(proba: np.ndarray) -> np.ndarray:
    return special.entr(proba).sum(axis=-1)


def _set_entropies(proba: np.ndarray) -> np.ndarray:
    return _entropies(proba) + _entropies(1 - proba)


def _bald(entropies: Measure) -> Measure:
    """Give what a label says about the draws (Houlsby, Huszar, Ghahramani and Lengyel, 2011)."""
    return lambda draws: entropies(draws.mean(axis=0)) - entropies(draws).mean(axis=0)


def _of_mean(measure: Measure) -> Measure:
    return lambda draws: measure(draws.mean(axis=0))


ONE_CLASS: dict[str, Measure] = {
    "gibbs": _of_mean(predictive_gibbs_error),
    "least-confidence": _of_mean(lambda p: -p.max(axis=1)),
    "margin": _margin,
    "entropy": _of_mean(_entropies),
    "bald": _bald(_entropies),
    INFLUENCE: lambda draws: (1 + _margin(draws)).clip(1e-9),
}
SETS: dict[str, Measure] = {
    "gibbs": _of_mean(lambda p: ClassSet(p.shape[1]).gibbs_error(p)),
    "least-confidence": _of_mean(lambda p: -(0.5 + abs(p - 0.5)).prod(axis=1)),
    "margin": _of_mean(lambda p: -abs(2 * p - 1).min(axis=1)),  # of the class nearest even odds
    "entropy": _of_mean(_set_entropies),
    "bald": _bald(_set_entropies),
    INFLUENCE: _of_mean(lambda p: (p * (1 - p)).sum(axis=1).clip(1e-9)),
}
