"""The estimators by name, and from a model file."""

import os
from pathlib import Path

from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.crf import ChainCRF
from stanal.estimators.logistic import HierarchicalLogistic
from stanal.estimators.naive_bayes import HierarchicalNaiveBayes
from stanal.estimators.storage import Contents, read_settings
from stanal.files.model_file import read_model

MODELS: dict[str, type[StanEstimator]] = {
    "logistic": HierarchicalLogistic,
    "naive-bayes": HierarchicalNaiveBayes,
    "crf": ChainCRF,
}


def load(path: str | os.PathLike[str]) -> StanEstimator:
    """Read a file written by `save` or `stanal fit`. It runs no code, and needs no CmdStan."""
    description, arrays = read_model(Path(path))
    kind = {kind.__name__: kind for kind in MODELS.values()}.get(description["model"])
    if kind is None or description["settings"].keys() - kind().get_params().keys():
        raise InputError(
            f"{path} holds a model from stanal {description['stanal_version']} that this version "
            "does not know. Upgrade stanal."
        )
    # A file from before these settings holds the plain model, and a new fit gives that again.
    plain = {"neighbours": 0, "block_prior": None} if kind is HierarchicalLogistic else {}
    model = kind(**{**plain, **read_settings(description)})
    model.read_options_ = description["table"]
    return model.restore(Contents(description, arrays))
