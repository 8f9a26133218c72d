"""What a classifier predicts by: a posterior, or a `Calibrated` one.

Classes are known here only by their numbers. Nothing here ever changes, and nothing selects.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stanal.arrays import chunks, chunks_in_memory, in_c_order, spread_evenly
from stanal.data.items import Items, Training
from stanal.data.outcomes import Outcome
from stanal.models.stan_problem import Sampling
from stanal.models.variables import Group, Provenance, Variable

DRAWS = 200  # that are given when no number is asked for


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictive(ABC):
    """A predictive distribution of rows' labels, with draws that say which rows go together."""

    threshold: float = 0.5  # the probability above which a class of a set is predicted

    @property
    @abstractmethod
    def posterior(self) -> "ClassPosterior":
        """The posterior of the parameters, which no calibration changes."""

    @abstractmethod
    def proba(self, items: Items) -> np.ndarray:
        """Give the predictive probabilities of a chunk of items, shaped (items, classes)."""

    @abstractmethod
    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        """Give their probabilities under the picked draws, shaped (items, draws, classes)."""

    @abstractmethod
    def log_likelihood(self) -> np.ndarray:
        """Give each label's log probability given its text, for `az.loo`: (draws, rows)."""

    def rough_proba(self, items: Items) -> np.ndarray:
        """Give probabilities that are quick to find, and tell uncertain rows from the rest."""
        return self.predict(items)

    def factors_by_name(self) -> dict[str, float | np.ndarray]:
        """Give the factors of the calibration, if there is one."""
        return {}

    @property
    def outcome(self) -> Outcome:
        return self.posterior.labelled.outcome

    def predict(self, items: Items) -> np.ndarray:
        """Give the predictive probabilities of any number of items."""
        if not items.size:
            return np.empty((0, self.outcome.classes))
        return np.vstack([self.proba(items.take(part)) for part in chunks(items.size)])

    def sample(self, items: Items, draws: int | None = None) -> np.ndarray:
        """Give probabilities under draws from all along the chains: (draws, items, classes)."""
        picked = spread_evenly(self.posterior.sampling.size, draws or DRAWS)
        proba = np.empty((len(picked), items.size, self.outcome.classes))
        for part in chunks(items.size) if items.size else ():
            proba[:, part] = self.proba_draws(items.take(part), picked).swapaxes(0, 1)
        return proba

    def decided(self, proba: np.ndarray) -> np.ndarray:
        """Give a mask of the classes to predict, from predictive probabilities."""
        return self.outcome.decided(proba, self.threshold)

    def replicates(self, items: Items, rng: np.random.Generator) -> Variable:
        """Draw a label for each item under each draw."""
        draws, outcome = self.posterior.sampling.size, self.outcome
        parts = chunks_in_memory(items.size, draws * outcome.classes)
        labels = [outcome.drawn(self.sample(items.take(part), draws), rng) for part in parts]
        return self.posterior.by_chain(Variable(outcome.label_dims, np.hstack(labels)))


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPosterior(Predictive):
    """A classifier's posterior. It predicts as its model does, with nothing added."""

    labelled: Training
    sampling: Sampling
    description_trust: np.ndarray | None = None  # from 0 to 1 for each class, if any is described
    description_rows: int = 0  # how many of the last labelled rows stand for descriptions

    @abstractmethod
    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        """Give draws of the hyperparameters, and of these domains' intercepts or prevalences."""

    @abstractmethod
    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        """Give draws of these features' parameters, in these domains and in all."""

    @abstractmethod
    def mean_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """Give what each feature adds to the mean logits, shaped (domains, features, classes)."""

    @abstractmethod
    def pull(self, domains: np.ndarray) -> np.ndarray:
        """Give each domain's pull to the shared model, from 0 to 1, shaped (draws, domains)."""

    @abstractmethod
    def provenance(self) -> Provenance:
        """Say how the draws of the parameters were made."""

    @abstractmethod
    def log_likelihood_provenance(self) -> Provenance:
        """Say how `log_likelihood` is made."""

    @abstractmethod
    def to_record(self) -> dict[str, np.ndarray]:
        """Give its arrays by the names that a model file has for them."""

    def __post_init__(self) -> None:
        in_c_order(self)

    @property
    def posterior(self) -> Self:
        return self

    @property
    def observed(self) -> Training:
        """The user's labelled rows, without any that stand for descriptions."""
        return self.labelled.take(np.arange(len(self.labelled.y) - self.description_rows))

    @property
    def has_weights(self) -> bool:
        """Whether the logits are linear in the features, so that those have weights."""
        return True

    def why_no_loo(self) -> str:
        """Say why leave-one-out would not be sound, or nothing if it would be."""
        return ""

    def block_fractions(self) -> np.ndarray | None:
        """Give each block's mean fraction of the logits' variance, if the model learns that."""
        return None

    def recognised(self, items: Items) -> Items:
        """Give the items with the numbers of those that it was fitted on, if that matters to it."""
        return items

    def logit_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """Give draws of `mean_weights` as plots show it: (draws, domains, features, classes)."""
        return self.weights(features, domains)["weight"].values

    def hyperparameters(self, domains: np.ndarray) -> dict[str, Variable]:
        """Give the parameters that sum a fit up, which are those of no one domain."""
        return {name: v for name, v in self.parameters(domains).items() if "domain" not in v.dims}

    def group(self, domains: np.ndarray, features: Sequence[int]) -> Group:
        """Give these domains' parameters and these features' weights, by chain, for ArviZ."""
        variables = self.parameters(domains)
        if (trust := self.description_trust) is not None:
            repeated = np.tile(trust, (self.sampling.size, 1))
            variables["description_trust"] = Variable(("description",), repeated, is_point=True)
        if len(features):
            variables |= self.weights(np.array(features), domains)
        return Group({n: self.by_chain(each) for n, each in variables.items()}, self.provenance())

    def by_chain(self, variable: Variable) -> Variable:
        """Split a variable's first axis, which is of all the draws, into chain and draw."""
        values = variable.values.reshape(*self.sampling.shape, *variable.values.shape[1:])
        return variable._replace(dims=("chain", "draw", *variable.dims), values=values)
