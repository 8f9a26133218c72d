"""An estimator from a command's options."""

from typing import Any

from stanal.errors import InputError
from stanal.labelling.request import Request
from stanal.messages import listed

_NOT_SETTABLE = {"vectorizer", "domain_column", "classes", "missing_label"}


def build_estimator(kind: Any, request: Request, **given: Any) -> Any:
    """An estimator with the arguments that the options and `--set` ask for."""
    arguments = {"random_state": request.seed, **given}
    if request.pooling:
        arguments["pooling"] = request.pooling
    known = kind().get_params()
    if request.transductive:
        if "transductive" not in known:
            raise InputError("--transductive is for naive Bayes. Add --model naive-bayes.")
        arguments["transductive"] = True
    settable = sorted(known.keys() - _NOT_SETTABLE)
    if unknown := [name for name in request.settings if name not in settable]:
        raise InputError(
            f"--set {unknown[0]}: this model has no such setting. It has {listed(settable, 30)}."
        )
    return kind(**arguments | request.settings)
