"""Open a model file as the estimator that wrote it."""

import os
from pathlib import Path
from typing import Any

from stanal.errors import InputError
from stanal.files.model_file import read_model
from stanal.models import saving
from stanal.models.crf import ChainCRF
from stanal.models.crf import saving as crf_saving
from stanal.models.logistic import HierarchicalLogistic
from stanal.models.naive_bayes import HierarchicalNaiveBayes

MODELS: dict[str, Any] = {
    "logistic": HierarchicalLogistic,
    "naive-bayes": HierarchicalNaiveBayes,
    "crf": ChainCRF,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file written by `save` or `stanal fit`. It runs no code, and needs no CmdStan."""
    description, arrays = read_model(Path(path))
    kind = {kind.__name__: kind for kind in MODELS.values()}.get(description["model"])
    if kind is None or description["settings"].keys() - kind().get_params().keys():
        raise InputError(
            f"{path} holds a model from stanal {description['stanal_version']} that this version "
            "does not know. Upgrade stanal."
        )
    restore = crf_saving.restore if kind is ChainCRF else saving.restore
    return restore(kind, description, arrays)
