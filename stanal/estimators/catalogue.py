"""The estimators by name, and from a model file."""

import inspect
import os
from collections.abc import Iterable
from pathlib import Path

from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, model_of, with_fit
from stanal.estimators.crf import Tagger
from stanal.estimators.facades import Logistic, NaiveBayes, OwnProgram
from stanal.estimators.migrations import migrated
from stanal.estimators.storage import read_settings, unpack
from stanal.formats.model_file import read_model

MODELS: dict[str, type[StanEstimator]] = {
    "logistic": Logistic,
    "naive-bayes": NaiveBayes,
    "crf": Tagger,
}
_KINDS: tuple[type[StanEstimator], ...] = (*MODELS.values(), OwnProgram)


def is_program(model: str) -> bool:
    """Tell whether a model's name is the path of a user's own Stan program."""
    return model.lower().endswith(".stan")


def kind_of(model: str) -> type[StanEstimator]:
    """Give the estimator's class for a name that `--model` takes."""
    return OwnProgram if is_program(model) else MODELS[model]


def setting_names(kind: type[StanEstimator]) -> set[str]:
    """Give the names of an estimator's arguments."""
    return set(inspect.signature(kind).parameters)


def read_estimator(
    path: str | os.PathLike[str], kinds: Iterable[type[StanEstimator]] = _KINDS
) -> StanEstimator:
    """Read a model file as the one of these classes that it names."""
    contents = migrated(*read_model(Path(path)))
    description = contents.description
    kind = {each.kind: each for each in kinds}.get(description["model"])
    if kind is None or description["settings"].keys() - setting_names(kind):
        raise InputError(
            f"{path} holds a model from stanal {description['stanal_version']} that this version "
            "does not know. Upgrade stanal."
        )
    estimator = kind(**read_settings(description))
    fit = unpack(contents, model_of(estimator, stored=True), Path(path).absolute().parent)
    return with_fit(estimator, fit)
