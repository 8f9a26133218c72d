"""Checks of single arguments. Each returns the value in its plain type, or names the mistake."""

import operator
from collections.abc import Sequence
from numbers import Real

import numpy as np

from stanal.arrays import Seed
from stanal.errors import InputError
from stanal.messages import listed


def whole(name: str, value: object, least: int) -> int:
    """Check that a value is a whole number, `least` or more."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def flag(name: str, value: object) -> bool:
    """Check that a value is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    """Check that a value is one of some names."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {value!r}.")
    return value


def fraction(name: str, value: object) -> float:
    """Check that a value is a number from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def positive(name: str, value: object) -> float:
    """Check that a value is a finite number above zero."""
    return float(_positive_array(name, value, (), "a positive number"))


def positives(name: str, value: object, count: int) -> tuple[float, ...]:
    """Check that a value is a sequence of `count` finite numbers above zero."""
    return tuple(_positive_array(name, value, (count,), f"{count} positive numbers").tolist())


def draw_seed(random_state: Seed) -> int:
    """Draw a seed for Stan from a number, a generator, or NumPy's global state."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    try:
        return int(np.random.RandomState(operator.index(random_state)).randint(2**31 - 1))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be a whole number, 0 to 2**32 - 1, not {random_state!r}."
        ) from error


def _positive_array(name: str, value: object, shape: tuple[int, ...], wanted: str) -> np.ndarray:
    try:
        values = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape != shape or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return values
