"""The estimators by name, and from a model file."""

import inspect
import os
from pathlib import Path

from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, model_of, with_fit
from stanal.estimators.crf import ChainCRF
from stanal.estimators.logistic import HierarchicalLogistic
from stanal.estimators.migrations import migrated
from stanal.estimators.naive_bayes import HierarchicalNaiveBayes
from stanal.estimators.own_program import StanClassifier
from stanal.estimators.storage import read_settings, unpack
from stanal.formats.model_file import read_model

MODELS: dict[str, type[StanEstimator]] = {
    "logistic": HierarchicalLogistic,
    "naive-bayes": HierarchicalNaiveBayes,
    "crf": ChainCRF,
}
_KINDS: list[type[StanEstimator]] = [*MODELS.values(), StanClassifier]


def is_program(model: str) -> bool:
    """Tell whether a model's name is the path of a user's own Stan program."""
    return model.lower().endswith(".stan")


def kind_of(model: str) -> type[StanEstimator]:
    """Give the estimator's class for a name that `--model` takes."""
    return StanClassifier if is_program(model) else MODELS[model]


def setting_names(kind: type[StanEstimator]) -> set[str]:
    """Give the names of an estimator's arguments."""
    return set(inspect.signature(kind).parameters)


def load(path: str | os.PathLike[str]) -> StanEstimator:
    """Read a file written by `save` or `stanal fit`. Reading runs no code, and needs no CmdStan.

    Parameters
    ----------
    path : the model file, from this release or an earlier one.

    Returns
    -------
    The fitted estimator.

    Examples
    --------
    >>> model.save("model.nc")
    >>> stanal.load("model.nc").classes_.tolist()
    ['neg', 'pos']
    """
    contents = migrated(*read_model(Path(path)))
    description = contents.description
    kind = {each.__name__: each for each in _KINDS}.get(description["model"])
    if kind is None or description["settings"].keys() - setting_names(kind):
        raise InputError(
            f"{path} holds a model from stanal {description['stanal_version']} that this version "
            "does not know. Upgrade stanal."
        )
    estimator = kind(**read_settings(description))
    fit = unpack(contents, model_of(estimator, stored=True), Path(path).absolute().parent)
    return with_fit(estimator, fit)
