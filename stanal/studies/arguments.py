"""From a study's arguments to its corpus."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.features.vectorizers import Recipe
from stanal.studies.classification import class_corpus
from stanal.studies.corpus import Corpus
from stanal.studies.tagging import tag_corpus

Models: TypeAlias = str | StanEstimator | Sequence[str] | Mapping[str, StanEstimator | None] | None


def read_corpus(
    X: Inputs,
    y: Column,
    domains: Column,
    models: Models,
    features: Recipe | None,
    descriptions: Mapping | None = None,
    single: bool = False,
) -> Corpus:
    first = next(iter(X), None) if isinstance(X, list | tuple | pd.Series | np.ndarray) else None
    tagging = isinstance(first, list | tuple) and all(isinstance(t, str | dict) for t in first)
    named = _by_name("logistic" if single and models is None and not tagging else models)
    if single and named and len(named) > 1:
        raise InputError("This study takes one model. Run it once for each.")
    if not tagging:
        return class_corpus(X, y, domains, named, features, descriptions)
    if descriptions is not None:
        raise InputError("descriptions are for classes, and not for tags. Drop them.")
    return tag_corpus(X, y, domains, named, features)


def _by_name(models: Models) -> dict[str, StanEstimator | None] | None:
    """Estimators by name; None stands for the model of that name with its defaults."""
    if models is None or isinstance(models, Mapping):
        return None if models is None else dict(models)
    if not isinstance(models, str | Iterable):
        return {type(models).__name__: models}
    names = [models] if isinstance(models, str) else list(models)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            "Give the models as a list of names, or as a dict from names to estimators."
        )
    return dict.fromkeys(names)
