"""The studies, from the command line's options."""

from dataclasses import fields, replace
from typing import Any

from stanal.cli.request import Request
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.catalogue import kind_of, setting_names
from stanal.files.output import show
from stanal.labelling.tasks.classes import Classes
from stanal.labelling.tasks.tags import Tags
from stanal.labelling.tasks.task import read_labelled
from stanal.messages import log
from stanal.studies import Study, study_active, study_domains
from stanal.studies.domains import TABLES

_OWN_MEANING = {"batch", "goal"}  # a study's options, whatever they are to other commands


def domains(models: tuple[str, ...], given: dict[str, Any]) -> None:
    request, design = _split(given, models[0] if models else None)
    if not models:
        both = request.model_name == "logistic" and request.features != "columns"
        both &= not request.multi_label
        models = ("logistic", "naive-bayes") if both else (request.model_name,)
    estimators = _estimators(request, models)
    _report(study_domains(models=estimators, **_corpus(request), **design), request)


def active(model: str | None, given: dict[str, Any]) -> None:
    request, design = _split(given, model)
    estimators = _estimators(request, (request.model_name,))
    _report(study_active(model=estimators, **_corpus(request), **design), request)


def _split(given: dict[str, Any], model: str | None) -> tuple[Request, dict[str, Any]]:
    """The options that other commands have too, and those of the study that were given."""
    shared = {field.name for field in fields(Request)} - _OWN_MEANING
    request = Request(model=model, **{name: given[name] for name in shared & given.keys()})
    own = {name: value for name, value in given.items() if name not in shared}
    return request, {name: value for name, value in own.items() if value not in (None, ())}


def _corpus(request: Request) -> dict[str, Any]:
    """The arguments that both studies take."""
    assert request.out is not None
    outputs = {(request.out / f"{name}.csv").resolve() for name in ("results", "summary", *TABLES)}
    if clash := [path for path in request.inputs if path.resolve() in outputs]:
        raise InputError(f"The study would overwrite its input {clash[0]}. Choose another --out.")
    tagging, encoded = request.is_tagging, request.encoder or request.vectors
    pool = read_labelled(Tags() if tagging else Classes(), request)
    features = request.recipe(counts=False) if encoded and not tagging else request.features
    return {
        "X": pool.inputs,
        "y": pool.labels.values,
        "domains": pool.domains_if_any,
        "features": None if tagging else features,  # a tagger has them among its arguments
        "seed": request.seed,
        "out": request.out,
    }


def _estimators(request: Request, models: tuple[str, ...]) -> dict[str, StanEstimator]:
    """Each model takes the settings that it has; one that none has is an error."""
    known = {name: setting_names(kind_of(name)) for name in models}
    anywhere = set().union(*known.values())
    estimators = {}
    for name, own in known.items():
        settings = {k: v for k, v in request.settings.items() if k in own or k not in anywhere}
        transductive = request.transductive and (
            "transductive" in own or "transductive" not in anywhere
        )
        mine = replace(request, model=name, settings=settings, transductive=transductive)
        estimators[name] = mine.estimator(**mine.feature_arguments() if name == "crf" else {})
    return estimators


def _report(study: Study, request: Request) -> None:
    show(study.answer)
    log.info(f"Wrote report.html, with its tables and figures, to {request.out}.")
