"""Checks of the estimators' arguments, and how much effort a fit is worth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stanal.arrays import Settings
from stanal.engine.runs import RunOptions
from stanal.errors import InputError
from stanal.messages import listed


class Effort(NamedTuple):
    """The shortcuts that a model may take, where it has any."""

    quick: bool = False  # the fit is only to select by
    steady: bool = False  # it is one of many to compare, so should be quick and free of noise
    insisted: frozenset[str] = frozenset()  # settings that no shortcut may change
    longer: bool = False  # it follows a fit that failed the sampler's checks


FULL = Effort()
RUN_SETTINGS = ("iter_warmup", "iter_sampling", "adapt_delta")
LONGER = 4  # how many times as long a second run is
_CAUTIOUS_DELTA = 0.95


def longer_run(given: Settings, usual: Settings) -> dict[str, float]:
    """Give the settings of a second run: longer than both the first and the usual one."""
    lengths = {name: LONGER * max(given[name], usual[name]) for name in RUN_SETTINGS[:2]}
    return lengths | {"adapt_delta": max(given["adapt_delta"], _CAUTIOUS_DELTA)}


def sampler_settings(settings: Settings) -> RunOptions:
    names = ("chains", "iter_warmup", "iter_sampling", "max_treedepth")
    options = {name: whole(name, settings[name], 1) for name in names}
    delta = settings["adapt_delta"]
    if not isinstance(delta, float) or not 0 < delta < 1:
        raise InputError(f"adapt_delta must lie between 0 and 1, not {delta!r}.")
    return {**options, "adapt_delta": delta}


def nuts_options(settings: Settings) -> RunOptions:
    """The programs scale their own coordinates, so the warm-up has only a step size to find."""
    return sampler_settings(settings) | {"metric": "unit_e", "step_size": 0.1, "inits": 1}


def positive(settings: Settings, name: str) -> float:
    return float(_positives(settings, name, (), "a positive number"))


def positives(settings: Settings, name: str, count: int) -> list[float]:
    return _positives(settings, name, (count,), f"{count} positive numbers").tolist()


def one_of(settings: Settings, name: str, choices: Sequence[str]) -> str:
    if not isinstance(settings[name], str) or settings[name] not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {settings[name]!r}.")
    return settings[name]


def whole(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def _positives(settings: Settings, name: str, shape: tuple[int, ...], wanted: str) -> np.ndarray:
    try:
        values = np.asarray(settings[name], dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape != shape or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{name} must be {wanted}, not {settings[name]!r}.")
    return values
