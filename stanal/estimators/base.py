"""What all estimators have in common.

An estimator is a facade in scikit-learn's manner. It turns its arguments into a `Model`, and keeps
the `Fit` that this returns. The rest of stanal reaches those by `model_of` and `fit_of`. public.py
adds scikit-learn's own base classes.
"""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from stanal.arrays import Column, Inputs, Seed
from stanal.data.dataset import Dataset
from stanal.errors import InputError
from stanal.estimators import storage
from stanal.estimators.export import datasets
from stanal.formats.model_file import format_model
from stanal.formats.output import Kind, write_file
from stanal.messages import warn_of
from stanal.models.model import Fit, Model, Sampler
from stanal.settings import draw_seed


class StanEstimator(ABC):
    """The base of stanal's estimators."""

    kind: ClassVar[str]  # its public name, which a model file has too
    pooling: str
    classes: Sequence | None
    random_state: Seed
    classes_: np.ndarray
    domains_: np.ndarray
    _fit: Fit

    def fit(self, X: Inputs, y: Column, domains: Column = None) -> Self:
        """Learn from the labelled rows. Pass the unlabelled ones too, since they can help.

        Parameters
        ----------
        X : texts or a table if there is a `vectorizer`, or else a matrix. For the tagger, a list of
            tokens for each sentence.
        y : each row's class, or each sentence's tags. None and NaN mark the rows without a label.
        domains : each row's domain, or a column for each way of grouping the rows. None means that
            there is one domain.

        Returns
        -------
        The estimator itself.

        Examples
        --------
        >>> model = stanal.HierarchicalLogistic(vectorizer="tfidf", random_state=0)
        >>> model.fit(texts, labels, domains).classes_.tolist()
        ['neg', 'pos']
        """
        model, dataset = self._start(X, y, domains)
        fit = model.fit_in_full(dataset, dataset.labels)
        warn_of(fit.fit_warning())
        return self._adopt(fit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `stanal.load` and `arviz.from_netcdf` open.

        Parameters
        ----------
        path : the file to write. It may replace an earlier model file, and no other file. Only its
            owner can read it.

        Examples
        --------
        >>> model.save("model.nc")
        """
        fit = fit_of(self)
        if fit.failure:
            raise InputError(
                f"The model was not saved, since a longer run failed too. {fit.failure}"
            )
        contents = storage.pack(self.kind, settings_of(self), fit)
        write_file(Path(path), format_model(contents, datasets(fit.groups(()), fit)), Kind.MODEL)

    @abstractmethod
    def _model(self) -> Model:
        """Check the arguments, and give the model that they describe."""

    def _stored_model(self) -> Model:
        """Give the model of a fit that was read from a file."""
        return self._model()

    def _shared_settings(self, **fallbacks: Any) -> dict[str, Any]:
        """Give the fields that every `Model` has. `fallbacks` are for arguments that are None."""
        defaults = {
            n: p.default for n, p in inspect.signature(self._own_class()).parameters.items()
        }
        names = [each.name for each in fields(Sampler)]

        def sampler(values: Mapping[str, Any]) -> Sampler:
            given = {name: values[name] for name in names}
            return Sampler(**given | {n: v for n, v in fallbacks.items() if given[n] is None})

        changeable = [name for name in (*names, "method", "max_iter") if name in defaults]
        return {
            "pooling": self.pooling,
            "seed": draw_seed(self.random_state),
            "sampler": sampler(vars(self)),
            "usual_sampler": sampler(defaults),
            "chosen": frozenset(n for n in changeable if vars(self)[n] != defaults[n]),
        }

    def _own_class(self) -> type:
        """Give stanal's own class, even for a user's subclass of it."""
        return next(kind for kind in type(self).__mro__ if kind.__module__.startswith("stanal."))

    def _start(self, X: Inputs, y: Column, domains: Column) -> tuple[Model, Dataset]:
        self.__dict__.pop("_fit", None)  # a fit that fails leaves no older one to predict
        model = self._model()
        dataset = model.read(X, y, domains)
        if y is None and not dataset.declared:
            raise InputError(
                "fit requires y to be passed, but the target y is None. "
                "With no labels yet, name the classes: classes=[...]."
            )
        return model, dataset

    def _adopt(self, fit: Fit) -> Self:
        """Keep a fit, and set the attributes that the manual names."""
        self._fit, self.classes_, self.domains_ = fit, fit.classes, fit.domains.cells
        self.diagnostics_, self.stanfit_ = fit.diagnostics, fit.stanfit
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __getstate__(self) -> dict[str, object]:
        """Leave out cmdstanpy's result, whose files go when the original does."""
        state = dict(cast(dict, super().__getstate__()))
        return {**state, "stanfit_": None} if "stanfit_" in state else state


EstimatorT = TypeVar("EstimatorT", bound=StanEstimator)


def settings_of(estimator: StanEstimator) -> dict[str, Any]:
    """Give the arguments that an estimator was made with."""
    names = sorted(inspect.signature(type(estimator)).parameters)
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}


def with_settings(estimator: EstimatorT, **changes: object) -> EstimatorT:
    """Make an estimator like this one, not fitted, with some of its arguments changed."""
    return type(estimator)(**settings_of(estimator) | changes)


def model_of(estimator: StanEstimator, stored: bool = False) -> Any:
    """Check an estimator's arguments, and give its `Model`, or that of a `stored` fit."""
    return estimator._stored_model() if stored else estimator._model()  # noqa: SLF001


def fit_of(estimator: StanEstimator) -> Any:
    """Give a fitted estimator's `Fit`, which is a `ClassFit` or a `ChainFit`."""
    if not estimator.__sklearn_is_fitted__():
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {estimator.kind} is not fitted yet. Call fit first.")
    return estimator._fit  # noqa: SLF001


def with_fit(estimator: EstimatorT, fit: Fit) -> EstimatorT:
    """Give an estimator a fit that its model made, and return it."""
    return estimator._adopt(fit)  # noqa: SLF001
