"""Checks of the estimators' arguments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanal.errors import InputError


def positive(settings: Mapping[str, Any], name: str, count: int | None = None) -> Any:
    """A setting that must be one positive number, or `count` of them."""
    try:
        values = np.asarray(settings[name], dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    shape = () if count is None else (count,)
    if values.shape != shape or not (np.isfinite(values) & (values > 0)).all():
        wanted = "a positive number" if count is None else f"{count} positive numbers"
        raise InputError(f"{name} must be {wanted}, not {settings[name]!r}.")
    return values.tolist()


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
