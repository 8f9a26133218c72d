"""What passes between the classifiers' common shell and each model."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse


class Training(NamedTuple):
    """The rows that a model learns from."""

    X: sparse.csr_array
    y: np.ndarray  # indices into the classes
    domains: np.ndarray  # names, shaped (rows, groupings)
    classes: int
    pooling: str
    seed: int

    def take(self, rows: np.ndarray) -> "Training":
        return self._replace(X=self.X[rows], y=self.y[rows], domains=self.domains[rows])


class Problem(NamedTuple):
    program: str
    data: dict[str, Any]  # for Stan
    options: dict[str, Any]  # for cmdstanpy's `sample`
    notes: Any  # whatever else the model needs to read the draws


class Variable(NamedTuple):
    """Draws of one quantity, shaped (draws, *dims)."""

    dims: tuple[str, ...]
    values: np.ndarray


class Posterior(Protocol):
    """A fitted model, built from its labelled rows and the arrays that the model file stores."""

    def proba(self, X: sparse.csr_array, domains: np.ndarray) -> np.ndarray:
        """Predictive probabilities, shaped (items, classes)."""

    def proba_draws(self, X: sparse.csr_array, domains: np.ndarray, picked: np.ndarray) -> Any:
        """Probabilities under the picked draws, shaped (items, draws, classes)."""

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        """The hyperparameters, and these domains' intercepts or prevalences."""

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        """The parameters of these features, in these domains and in all."""

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """How far, from 0 to 1, each domain is pulled to the shared model: (draws, domains)."""

    def evidence(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """What each feature adds to the mean logits, shaped (domains, features, classes)."""

    def log_likelihood(self) -> np.ndarray:
        """Shaped (draws, labelled rows)."""


def flat(values: np.ndarray) -> np.ndarray:
    """(chain, draw, ...) as (draws, ...)."""
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def spread_evenly(available: int, wanted: int) -> np.ndarray:
    """Indices of draws from all along the chains. They repeat if more are wanted than there are."""
    return np.arange(wanted) * available // wanted
