"""What all estimators have in common."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from stanal.arrays import Column, Inputs, Json, Seed
from stanal.errors import InputError
from stanal.estimators import storage
from stanal.estimators.dataset import Dataset
from stanal.estimators.inference_data import named_groups
from stanal.formats.model_file import Contents, format_model
from stanal.formats.overwrite import Kind, write_file
from stanal.messages import log, warn_of
from stanal.models.domains import Domains
from stanal.models.posterior import Posterior
from stanal.models.settings import FULL, RUN_SETTINGS, Effort, longer_run


class StanEstimator(BaseEstimator, ABC):
    """A facade. `fit` is `read` and then `learn`, which a Learner calls apart."""

    _search_settings: ClassVar[tuple[str, ...]] = RUN_SETTINGS  # that a longer fit changes

    pooling: str
    classes: Sequence | None
    random_state: Seed

    posterior_: Posterior
    classes_: np.ndarray
    known_domains_: Domains
    read_options_: Json | None = None  # how the command line read the data
    gave_up_ = ""  # why the fit is not to be trusted, if it ran longer and failed again

    @abstractmethod
    def read(self, X: Inputs, y: Column, domains: Column, by_content: bool = False) -> Dataset:
        """Check the rows. The estimator is not changed."""

    @abstractmethod
    def learn(
        self,
        dataset: Dataset,
        labels: np.ndarray,
        effort: Effort = FULL,
        hidden: np.ndarray | None = None,
    ) -> Self:
        """Fit, with no warning. The labels of the `hidden` mask's rows only name classes."""

    @abstractmethod
    def restore(self, contents: Contents) -> Self:
        """Take up the fit in a model file."""

    @abstractmethod
    def _packed(self) -> Contents: ...

    def fit(self, X: Inputs, y: Column, domains: Column = None) -> Self:
        """Learn from the labelled rows. Pass the unlabelled ones too, since they can help.

        Parameters
        ----------
        X : texts or a table if there is a `vectorizer`, or else a matrix. For the tagger, a list of
            tokens for each sentence.
        y : each row's class, or each sentence's tags. None and NaN mark the rows without a label.
        domains : each row's domain, or a column for each way of grouping the rows. None means that
            there is one domain.
        """
        dataset = self._start(X, y, domains)
        warn_of(self.learn_in_full(dataset, dataset.labels).posterior_.trouble(FULL))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `stanal.load` and `arviz.from_netcdf` open.

        Parameters
        ----------
        path : the file to write. It may replace an earlier model file, and no other file. Only its
            owner can read it.
        """
        check_is_fitted(self)
        if self.gave_up_:
            raise InputError(
                f"The model was not saved, since a longer run failed too. {self.gave_up_}"
            )
        kind = self._own_class().__name__
        classes, domains, settings = self.classes_, self.known_domains_, self.get_params(deep=False)
        common = storage.describe(kind, settings, classes, domains, self.read_options_)
        description, arrays = self._packed()
        contents = Contents(common | description, arrays)
        groups = named_groups(self.posterior_.variables(domains.names, ()), classes, domains)
        write_file(Path(path), format_model(contents, groups), Kind.MODEL)

    def learn_in_full(
        self,
        dataset: Dataset,
        labels: np.ndarray,
        hidden: np.ndarray | None = None,
        always: bool = False,
    ) -> Self:
        """Fit as `learn` does, and run for longer if that fails the sampler's checks.

        A run whose length the user has set stays as it is, unless `always` is true.
        """
        self.gave_up_ = ""
        if self.learn(dataset, labels, FULL, hidden).has_converged():
            return self
        usual, given = self._usual_settings(), self.get_params(deep=False)
        if always or all(given[name] == usual[name] for name in self._search_settings):
            log.info("The fit failed its checks, so it runs again for longer...")
            self.learn(dataset, labels, Effort(longer=True), hidden)
            self.gave_up_ = "" if self.has_converged() else self.posterior_.trouble(FULL)
        return self

    def has_converged(self) -> bool:
        checks = self.posterior_.diagnostics
        return not self.posterior_.trouble(FULL) if checks is None else checks.converged

    def for_every_pooling(self) -> Self:
        """With the settings under which a change of `pooling` changes nothing else."""
        return self

    def _usual_settings(self) -> dict[str, Any]:
        """Give the defaults of our own class, even for a user's subclass of it."""
        return {
            name: p.default for name, p in inspect.signature(self._own_class()).parameters.items()
        }

    def _own_class(self) -> type:
        return next(kind for kind in type(self).__mro__ if kind.__module__.startswith("stanal."))

    def _settings_for(self, effort: Effort) -> dict[str, Any]:
        settings = self.get_params(deep=False)
        return (
            settings | longer_run(settings, self._usual_settings()) if effort.longer else settings
        )

    def _set_shared_attributes(
        self, posterior: Posterior, classes: np.ndarray, domains: Domains
    ) -> Self:
        self.posterior_, self.classes_, self.known_domains_ = posterior, classes, domains
        self.diagnostics_, self.stanfit_ = posterior.diagnostics, posterior.stanfit
        self.domains_ = domains.cells
        return self

    def _start(self, X: Inputs, y: Column, domains: Column) -> Dataset:
        self.__dict__.pop("posterior_", None)  # a fit that fails leaves no older one to predict
        dataset = self.read(X, y, domains)
        if y is None and self.classes is None and not getattr(self, "descriptions", None):
            raise InputError(
                "fit requires y to be passed, but the target y is None. "
                "With no labels yet, name the classes: classes=[...]."
            )
        return dataset

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __getstate__(self) -> dict[str, object]:
        """A copy cannot keep cmdstanpy's result, whose files go when the original does."""
        state = dict(super().__getstate__())
        return {**state, "stanfit_": None} if "stanfit_" in state else state


def draw_seed(random_state: Seed) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise InputError(
            f"random_state must be a whole number, 0 to 2**32 - 1, not {random_state!r}."
        ) from error
