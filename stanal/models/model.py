"""What every model has: checked settings, a way to read rows, and a way to fit them.

An estimator turns its arguments into a `Model`, and keeps the `Fit` that this returns. Both are
frozen. The `Learner` and the studies use them directly.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from stanal.arrays import Column, Inputs, Json
from stanal.data.dataset import Dataset
from stanal.data.domains import Domains
from stanal.engine.diagnostics import Diagnostics
from stanal.engine.runs import RunOptions, StanFit
from stanal.errors import InputError
from stanal.messages import log
from stanal.models.variables import Groups
from stanal.settings import one_of, whole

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
