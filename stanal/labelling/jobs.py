"""What every command does first: protect the user's files, and tell texts from token files."""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from stanal.errors import InputError
from stanal.files.atomic import check_writable
from stanal.files.tables import TABLES, read_table
from stanal.files.text import extension, read_bytes
from stanal.labelling.request import Request
from stanal.messages import listed

_TOKEN_FILES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bioes")
_TAGGED_LINE = re.compile(rb"\s(O|[BIES]-\S+)(\s|$)")


def job_for(request: Request, model: Any = None) -> ModuleType:
    """The module whose select, fit, predict, evaluate and corpus serve this request."""
    if model is not None:
        tagging = type(model).__name__ == "ChainCRF"
    elif request.model is not None:
        tagging = request.model == "crf"
    elif request.tag_column or request.per_token:
        tagging = True
    else:
        tagging = not request.columns and (
            all(map(_holds_tokens, request.data)) or any(map(_holds_tokens, request.labels))
        )
    return import_module(f"stanal.labelling.{'tagging' if tagging else 'classifying'}")


def require_table(request: Request, command: str) -> None:
    if not job_for(request).__name__.endswith("classifying"):
        raise InputError(
            f"`stanal {command}` is for classes, and not for token files. For those, use `select` "
            "to label and `evaluate` to score."
        )


def protect(request: Request, *other_inputs: Path) -> None:
    """Refuse an output that is an input, or a table that holds labels, before any work is done."""
    out = request.out
    if out is None:
        return
    check_writable(out)
    if not out.is_file():
        return
    if any(p.exists() and out.samefile(p) for p in (*request.data, *request.labels, *other_inputs)):
        raise InputError(f"--out {out} is one of the input files. Choose another name.")
    if _holds_labels(out, request.label):
        raise InputError(f"--out {out} holds labels, which would be lost. Choose another name.")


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
    settable = sorted(known.keys() - {"vectorizer", "domain_column", "classes", "missing_label"})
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


def _holds_labels(path: Path, name: str | None) -> bool:
    if extension(path) not in (*TABLES, ".txt", "") or not path.stat().st_size:
        return False
    try:
        if extension(path) == ".json" and b'"annotations"' in read_bytes(path):  # Label Studio's
            return True
        table = read_table(path, ("label", name))
        columns = {table.find("label"), table.find(name)} - {None}
    except InputError:  # a table that was mangled while it was filled in is still someone's work
        return extension(path) in TABLES
    return any(table.cells[column].str.strip().any() for column in columns)
