"""What every model's posterior can do. It knows classes and tags only by their numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from stanal.engine.diagnostics import Diagnostics
from stanal.engine.runs import StanFit
from stanal.models.settings import Effort

ItemsT = TypeVar("ItemsT")


class Variable(NamedTuple):
    """The values of one quantity, and a name for each of their axes."""

    dims: tuple[str, ...]
    values: np.ndarray
    names: tuple[str, ...] = ()  # along the last axis, if only the model knows them


Groups: TypeAlias = dict[str, dict[str, Variable]]  # by ArviZ's names, such as "sample_stats"


class Posterior(Protocol[ItemsT]):
    """It never changes. Items are rows as the model reads them: features and domains."""

    @property
    def diagnostics(self) -> Diagnostics | None:
        """None if there are no draws to check."""

    @property
    def stanfit(self) -> StanFit | None: ...

    def trouble(self, effort: Effort) -> str:
        """Why a fit made with this effort is not to be trusted. It is empty if it can be."""

    def predict(self, items: ItemsT) -> np.ndarray:
        """An entry for each item: its classes' probabilities, or its best tagging."""

    def gibbs_error(self, items: ItemsT) -> np.ndarray: ...

    def variables(self, domains: np.ndarray, features: Sequence) -> Groups:
        """For ArviZ: the parameters of these domains, with the weights of these features."""

    # The steps of a round, in the order in which the Learner takes them.

    def ready_for(self, strategy: str) -> Self:
        """With whatever draws the strategy needs."""

    def shortlist(
        self,
        candidates: np.ndarray,
        size: int,
        strategy: str,
        items_of: Callable[[np.ndarray], ItemsT],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, ItemsT]:
        """The rows among which the strategy is to pick `size`, and their items."""

    def pick(self, items: ItemsT, size: int, strategy: str, rng: np.random.Generator) -> np.ndarray:
        """The positions of up to `size` items, best first."""


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a posterior's draws were made."""

    shape: tuple[int, ...]  # chains, and draws in each
    statistics: dict[str, np.ndarray]  # of NUTS, shaped so
    diagnostics: Diagnostics
    stanfit: StanFit | None = None

    def __getstate__(self) -> dict[str, object]:
        """A copy cannot keep cmdstanpy's result, whose files go when the original does."""
        return vars(replace(self, stanfit=None))
