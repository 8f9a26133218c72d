"""What every model has: checked settings, a way to fit, and its seams to Stan and to ArviZ.

An estimator turns its arguments into a `Model`, and keeps the `Fit` that this returns. Both are
frozen. The `Learner` and the studies use them directly.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from stanal.arrays import Arrays, Column, Inputs, Json
from stanal.cores import one_thread
from stanal.data.dataset import Dataset
from stanal.data.domains import Domains
from stanal.engine.build import StanSource
from stanal.engine.diagnostics import Diagnostics, diagnose
from stanal.engine.runs import Draws, RunOptions, StanData, StanFit, read_draws, sample
from stanal.errors import InputError, SamplerError
from stanal.messages import log
from stanal.settings import one_of, whole

# ------------------------------------------------------------------------------------------------
# A posterior's quantities on their way to ArviZ, each with a record of how it was made.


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


# ------------------------------------------------------------------------------------------------
# What every model has: checked settings, a way to read rows, and a way to fit them.

POOLINGS = ("partial", "complete", "none")
RUN_SETTINGS = frozenset({"iter_warmup", "iter_sampling", "adapt_delta"})
LONGER = 4  # how many times as long a second run is
_CAUTIOUS_DELTA = 0.95

FitT = TypeVar("FitT", bound="Fit")


class Effort(NamedTuple):
    """The shortcuts that a model may take, where it has any."""

    quick: bool = False  # the fit is only to select by
    steady: bool = False  # it is one of many to compare, so should be quick and free of noise
    longer: bool = False  # it follows a fit that failed the sampler's checks


FULL = Effort()


@dataclass(frozen=True)
class Sampler:
    """The settings of NUTS, under cmdstanpy's names."""

    chains: int
    iter_warmup: int
    iter_sampling: int
    adapt_delta: float = 0.8
    max_treedepth: int = 10

    def __post_init__(self) -> None:
        for name in ("chains", "iter_warmup", "iter_sampling", "max_treedepth"):
            vars(self)[name] = whole(name, vars(self)[name], 1)
        if not isinstance(self.adapt_delta, float) or not 0 < self.adapt_delta < 1:
            raise InputError(f"adapt_delta must lie between 0 and 1, not {self.adapt_delta!r}.")

    def longer(self, usual: "Sampler") -> "Sampler":
        """Give the settings of a second run, which is longer than both this and the usual one."""
        return replace(
            self,
            iter_warmup=LONGER * max(self.iter_warmup, usual.iter_warmup),
            iter_sampling=LONGER * max(self.iter_sampling, usual.iter_sampling),
            adapt_delta=max(self.adapt_delta, _CAUTIOUS_DELTA),
        )

    def with_unit_metric(self) -> RunOptions:
        """Give the options for a program that scales its own coordinates, as all of ours do.

        The warm-up then has only a step size to find.
        """
        return asdict(self) | {"metric": "unit_e", "step_size": 0.1, "inits": 1}


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(ABC):
    """A fitted model: its posterior, and what it needs to read new rows."""

    failure: str = ""  # why it is not to be trusted, if it ran longer and failed again
    read_options: Json | None = None  # how the command line read the data

    @property
    @abstractmethod
    def classes(self) -> np.ndarray:
        """The sorted classes or tags."""

    @property
    @abstractmethod
    def domains(self) -> Domains:
        """Each domain of the fit once."""

    @property
    @abstractmethod
    def diagnostics(self) -> Diagnostics | None:
        """What the checks of the draws found, if there are any draws."""

    @property
    @abstractmethod
    def stanfit(self) -> StanFit | None:
        """cmdstanpy's result, if Stan ran in this process."""

    @abstractmethod
    def fit_warning(self, effort: Effort = FULL) -> str:
        """Say why a fit made with this effort is not to be trusted, or nothing if it can be."""

    @abstractmethod
    def groups(self, features: Sequence) -> Groups:
        """Give ArviZ's groups, with the weights of these features."""

    @property
    def calibration(self) -> Mapping[str, float | np.ndarray]:
        """The factors of its calibration by name, if it has one."""
        return {}

    def has_converged(self) -> bool:
        """Tell whether the sampler, or the search for the mode, passed its own checks."""
        return not self.fit_warning() if self.diagnostics is None else self.diagnostics.converged


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC, Generic[FitT]):
    """A model's settings, checked once. Each kind of model adds its priors."""

    pooling: str
    seed: int
    sampler: Sampler
    usual_sampler: Sampler  # the estimator's defaults
    chosen: frozenset[str] = frozenset()  # the settings that the user set, which no shortcut undoes

    search_settings: ClassVar[frozenset[str]] = RUN_SETTINGS  # those that a longer fit changes

    def __post_init__(self) -> None:
        one_of("pooling", self.pooling, POOLINGS)

    @abstractmethod
    def read(self, X: Inputs, y: Column, domains: Column, by_content: bool = False) -> Dataset:
        """Check a user's rows. With `by_content`, their order has no effect on any result."""

    @abstractmethod
    def fit(
        self,
        dataset: Any,
        labels: np.ndarray,
        effort: Effort = FULL,
        hidden: np.ndarray | None = None,
    ) -> FitT:
        """Fit on a dataset from `read`. Labels in the `hidden` mask only name classes."""

    def fit_in_full(
        self,
        dataset: Dataset,
        labels: np.ndarray,
        hidden: np.ndarray | None = None,
        always: bool = False,
    ) -> FitT:
        """Fit with no shortcut, and run for longer if that fails the sampler's checks.

        A run whose length the user has set stays as it is, unless `always` is true.
        """
        fit = self.fit(dataset, labels, FULL, hidden)
        if fit.has_converged() or (self.chosen & self.search_settings and not always):
            return fit
        log.info("The fit failed its checks, so it runs again for longer...")
        fit = self.fit(dataset, labels, Effort(longer=True), hidden)
        return fit if fit.has_converged() else replace(fit, failure=fit.fit_warning())

    def run(self, effort: Effort = FULL, **usual: float) -> Sampler:
        """Give the sampler's settings for a fit, with these in place of any the user left alone."""
        changes: dict[str, Any] = {n: value for n, value in usual.items() if n not in self.chosen}
        sampler, defaults = replace(self.sampler, **changes), replace(self.usual_sampler, **changes)
        return sampler.longer(defaults) if effort.longer else sampler

    def for_every_pooling(self) -> Self:
        """Give the model in a form in which a change of `pooling` changes nothing else."""
        return self


# ------------------------------------------------------------------------------------------------
# The seam between a model and Stan: data on the way out, and checked draws on the way back.

PosteriorT = TypeVar("PosteriorT", covariant=True)
OtherT = TypeVar("OtherT")


@dataclass(frozen=True)
class StanProblem(Generic[PosteriorT]):
    """A program with its data, and a function that makes a posterior of its draws."""

    program: str | StanSource  # the name of a file in stan/, or a user's program
    data: StanData
    options: RunOptions
    posterior_from: Callable[[Draws], PosteriorT]

    @cached_property
    def identified_data(self) -> StanData:
        """The data with a hash, `data_id`, that our programs hand back in six digits."""
        if isinstance(self.program, StanSource):
            return self.data
        # cmdstanpy would write a tuple as one of Stan's, and not as a vector.
        data = {n: np.array(v) if isinstance(v, tuple) else v for n, v in self.data.items()}
        content = hashlib.sha256()
        for value in data.values():
            content.update(np.asarray(value).tobytes())
        return data | {"data_id": int(content.hexdigest(), 16) % 10**6}

    def solve(self, seed: int) -> PosteriorT:
        """Run Stan, and give the posterior."""
        return self.read(sample(self.program, self.identified_data, self.options | {"seed": seed}))

    def read(self, fit: StanFit) -> PosteriorT:
        """Give the posterior from a run on these data, whether that was ours or a user's."""
        draws = read_draws(fit)
        if not np.all(draws.variables.get("data_id_drawn") == self.identified_data.get("data_id")):
            raise InputError(
                "This fit is for other data or another model. Sample the data from the latest "
                "stan_problem call on this estimator."
            )
        with one_thread():
            return self.posterior_from(draws)

    def then(self, step: Callable[[PosteriorT], OtherT]) -> "StanProblem[OtherT]":
        """Give the same problem, with one more step applied to its posterior."""
        both = partial(_in_turn, self.posterior_from, step)
        return StanProblem(self.program, self.data, self.options, both)


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a posterior's draws were made."""

    shape: tuple[int, ...]  # chains, and draws in each
    statistics: dict[str, np.ndarray]  # of NUTS, shaped so
    diagnostics: Diagnostics
    stanfit: StanFit | None = None

    @classmethod
    def of(cls, draws: Draws, checked: Arrays) -> "Sampling":
        """Check a run. `checked` has the quantities that must mix, by names a warning can use."""
        shape, statistics = draws.variables["data_id_drawn"].shape, draws.statistics
        return cls(shape, statistics, check_draws(checked, statistics, shape), draws.fit)

    @property
    def size(self) -> int:
        """The number of draws in all chains."""
        return prod(self.shape)

    def __getstate__(self) -> dict[str, object]:
        """Leave out cmdstanpy's result, whose files go when the original does."""
        return vars(replace(self, stanfit=None))


def check_draws(checked: Arrays, statistics: Arrays, shape: tuple[int, ...]) -> Diagnostics:
    """Diagnose some quantities of a run, which may be exact, approximate or by NUTS."""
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


def _in_turn(first: Callable, second: Callable, draws: Draws) -> Any:
    return second(first(draws))


def sample_until_converged(
    program: str, data: StanData, sampler: Sampler, seed: int, checked: Iterable[str], cure: str
) -> Draws:
    """Run NUTS. While the `checked` variables fail, run it again with smaller steps, or refuse."""
    longer = sampler.longer(sampler)
    for run in (sampler, *(replace(longer, adapt_delta=delta) for delta in (0.99, 0.999))):
        draws = read_draws(sample(program, data, asdict(run) | {"inits": 0.5, "seed": seed}))
        quantities = {name: draws.variables[name] for name in checked if name in draws.variables}
        checks = diagnose(quantities, int(draws.statistics["diverging"].sum()))
        if checks.trusted:
            return draws
    raise SamplerError(
        f"The sampler of the {program} failed its checks in a longer run too (R-hat "
        f"{checks.rhat:.2f}, {checks.ess:.0f} effective draws, {checks.divergences} divergences). "
        f"{cure}, or try another seed."
    )
