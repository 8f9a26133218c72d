"""A posterior's quantities on their way to ArviZ, each with a record of how it was made."""

from typing import NamedTuple, TypeAlias

import numpy as np

from stanal.arrays import Arrays


class Variable(NamedTuple):
    """The values of one quantity, and a name for each of their axes."""

    dims: tuple[str, ...]
    values: np.ndarray
    names: tuple[str, ...] = ()  # along the last axis, if only the model knows them
    is_point: bool = False  # whether it is one estimate, repeated in every draw


class Provenance(NamedTuple):
    """How a group was made. Its fields become the group's attributes."""

    method: str
    integrated_out: str = "nothing"


class Group(NamedTuple):
    """One of ArviZ's groups."""

    variables: dict[str, Variable]
    provenance: Provenance
    is_calibrated: bool = False  # whether a fit's calibration, if it has one, applies to it


Groups: TypeAlias = dict[str, Group]  # by ArviZ's names, such as "sample_stats"


def sampler_group(statistics: Arrays) -> Groups:
    """Give the group `sample_stats`, if NUTS left any."""
    variables = {name: Variable(("chain", "draw"), values) for name, values in statistics.items()}
    return {"sample_stats": Group(variables, Provenance("NUTS"))} if variables else {}


def stan_method(program: str, statistics: Arrays) -> str:
    """Name how a program's draws were made. Only NUTS leaves statistics."""
    return f"{'NUTS' if statistics else 'Draws without NUTS'} on {program}.stan"
