"""From a request to the code that serves it: that for tables, or that for token files."""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from stanal.errors import InputError
from stanal.files.tables import TABLES
from stanal.files.text import extension, read_bytes
from stanal.labelling.protection import protect
from stanal.labelling.request import Request
from stanal.messages import listed
from stanal.models.crf import ChainCRF
from stanal.models.loading import load

_NOT_SETTABLE = {"vectorizer", "domain_column", "classes", "missing_label"}
_TOKEN_FILES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bioes")
_TAGGED_LINE = re.compile(rb"\s(O|[BIES]-\S+)(\s|$)")


def run(command: str, request: Request, model_file: Path | None = None) -> None:
    """`select` or `fit`; or, with a model file, `predict` or `evaluate`."""
    protect(request, *filter(None, [model_file, request.against]))
    if model_file is None:
        getattr(job_for(is_tagging(request)), command)(request)
    else:
        model = load(model_file)
        getattr(job_for(isinstance(model, ChainCRF)), command)(model, request)


def job_for(tagging: bool) -> ModuleType:
    """Both modules have select, fit, predict, evaluate and corpus."""
    return import_module(f"stanal.labelling.{'tagging' if tagging else 'classifying'}")


def is_tagging(request: Request) -> bool:
    if request.model is not None:
        return request.model == "crf"
    if request.tag_column or request.per_token:
        return True
    return not request.columns and (
        all(map(_holds_tokens, request.data)) or any(map(_holds_tokens, request.labels))
    )


def require_table(request: Request, command: str) -> None:
    if is_tagging(request):
        raise InputError(
            f"`stanal {command}` is for classes, and not for token files. For those, use `select` "
            "to label and `evaluate` to score."
        )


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


def _holds_tokens(path: Path) -> bool:
    if extension(path) in (*TABLES, *_TOKEN_FILES):
        return extension(path) in _TOKEN_FILES
    if not path.is_file():  # a pipe can be read only once
        return False
    lines = [n for n in read_bytes(path)[:20_000].splitlines()[:-1] if n.strip() and n[:2] != b"# "]
    return sum(bool(_TAGGED_LINE.search(line)) for line in lines) > 0.9 * len(lines)
