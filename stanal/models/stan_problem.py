"""The seam between a model and Stan: data on the way out, and a posterior on the way back."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from stanal.arrays import Arrays
from stanal.cores import one_thread
from stanal.engine.diagnostics import Diagnostics, diagnose
from stanal.engine.runs import Draws, RunOptions, StanData, StanFit, read_draws, sample
from stanal.engine.source import StanSource
from stanal.errors import InputError
from stanal.models.posterior import Sampling

PosteriorT = TypeVar("PosteriorT", covariant=True)


@dataclass(frozen=True)
class StanProblem(Generic[PosteriorT]):
    program: str | StanSource  # the name of a file in stan/, or a user's program
    data: StanData
    options: RunOptions
    posterior_from: Callable[[Draws], PosteriorT]

    @cached_property
    def stamped_data(self) -> StanData:
        """With a hash that our programs hand back, short enough for six significant figures."""
        if isinstance(self.program, StanSource):
            return self.data
        content = hashlib.sha256()
        for value in self.data.values():
            content.update(np.asarray(value).tobytes())
        return self.data | {"stamp": int(content.hexdigest(), 16) % 10**6}

    def solve(self, seed: int) -> PosteriorT:
        return self.read(sample(self.program, self.stamped_data, self.options | {"seed": seed}))

    def read(self, fit: StanFit) -> PosteriorT:
        """From our own run, or from a user's."""
        draws = read_draws(fit)
        if not np.all(draws.variables.get("stamp_drawn") == self.stamped_data.get("stamp")):
            raise InputError(
                "This fit is for other data or another model. Sample the data from the latest "
                "stan_problem call on this estimator."
            )
        with one_thread():
            return self.posterior_from(draws)


def sampling_of(draws: Draws, checked: Arrays) -> Sampling:
    """`checked` holds the quantities whose mixing matters, under names that a warning can use."""
    shape = draws.variables["stamp_drawn"].shape
    return Sampling(
        shape, draws.statistics, check_draws(checked, draws.statistics, shape), draws.fit
    )


def check_draws(checked: Arrays, statistics: Arrays, shape: tuple[int, ...]) -> Diagnostics:
    if not checked:  # a conjugate model: its draws are exact and independent
        return Diagnostics(1.0, float(np.prod(shape)), 0, ())
    if not statistics:
        problem = (
            "Its draws come from an approximation, which cannot be checked: compare with NUTS."
        )
        return Diagnostics(np.nan, np.nan, 0, (problem,))
    if shape[1] > 1 and not np.ptp(statistics["lp"], axis=1).all():
        problem = "A chain never moved: raise iter_warmup and adapt_delta."
        return Diagnostics(np.nan, 1, 0, (problem,))
    return diagnose(checked, int(statistics["diverging"].sum()))
