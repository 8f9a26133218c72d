"""From a request to the code that serves it: that for tables, or that for token files."""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

from stanal.errors import InputError
from stanal.files.tables import TABLES
from stanal.files.text import extension, read_bytes
from stanal.labelling.protection import protect
from stanal.labelling.request import Request
from stanal.models.crf import ChainCRF
from stanal.models.loading import load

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


def _holds_tokens(path: Path) -> bool:
    if extension(path) in (*TABLES, *_TOKEN_FILES):
        return extension(path) in _TOKEN_FILES
    if not path.is_file():  # a pipe can be read only once
        return False
    lines = [n for n in read_bytes(path)[:20_000].splitlines()[:-1] if n.strip() and n[:2] != b"# "]
    return sum(bool(_TAGGED_LINE.search(line)) for line in lines) > 0.9 * len(lines)
