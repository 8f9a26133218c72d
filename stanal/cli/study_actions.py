"""The studies, from the command line's options."""

from dataclasses import fields, replace
from typing import Any

from stanal.cli.actions import Given, job_options
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.catalogue import kind_of, setting_names
from stanal.estimators.class_labels import no_answers
from stanal.formats.output import show
from stanal.messages import log
from stanal.project.opening import open_project
from stanal.project.options import ModelOptions, Source
from stanal.project.project import Project
from stanal.project.tags import TagProject
from stanal.studies import Study, study_active, study_domains
from stanal.studies.domains import TABLES


def domains(models: tuple[str, ...], given: Given) -> None:
    project = open_project(*job_options(given | {"model": models[0] if models else None}))
    if not models:
        source, model = project.source, str(project.options.model)
        both = model == "logistic" and not (source.predictors or source.multi_label)
        models = ("logistic", "naive-bayes") if both else (model,)
    estimators = _estimators(project, models)
    _report(study_domains(models=estimators, **_corpus(project), **_design(given)), given)


def active(model: str | None, given: Given) -> None:
    project = open_project(*job_options(given | {"model": model}))
    estimators = _estimators(project, (str(project.options.model),))
    _report(study_active(model=estimators, **_corpus(project), **_design(given)), given)


def _design(given: Given) -> Given:
    """Give the options that are the study's own, if they were given."""
    shared = {field.name for kind in (Source, ModelOptions) for field in fields(kind)}
    return {
        name: value
        for name, value in given.items()
        if name not in shared and value not in (None, ())
    }


def _corpus(project: Project) -> dict[str, Any]:
    """Give the arguments that both studies take."""
    source, options, out = project.source, project.options, project.source.out
    assert out is not None
    outputs = {(out / f"{name}.csv").resolve() for name in ("results", "summary", *TABLES)}
    if clash := [path for path in project.inputs if path.resolve() in outputs]:
        raise InputError(f"The study would overwrite its input {clash[0]}. Choose another --out.")
    (pool, _, answers, _), features = project.as_written, None
    if not isinstance(project, TagProject):  # a tagger has them among its arguments
        is_encoded = options.encoder or source.vectors
        features = options.recipe(source, counts=False) if is_encoded else options.features
    return {
        "X": pool.inputs,
        "y": answers.labels,
        "domains": pool.domains_if_any,
        "features": features,
        "seed": options.seed,
        "out": out,
    }


def _estimators(project: Project, models: tuple[str, ...]) -> dict[str, StanEstimator]:
    """Each model takes the settings that it has; one that none has is an error."""
    known = {name: setting_names(kind_of(name)) for name in models}
    anywhere, options, estimators = set().union(*known.values()), project.options, {}
    for name, own in known.items():
        settings = {k: v for k, v in options.settings.items() if k in own or k not in anywhere}
        transductive = options.transductive and (
            "transductive" in own or "transductive" not in anywhere
        )
        mine = replace(options, model=name, settings=settings, transductive=transductive)
        if name == "crf":
            estimators[name] = TagProject(project.source, mine, project.files).estimator()
        else:  # a class such as NA has been declared by now
            odd = no_answers(project.as_written.pool.classes)
            estimators[name] = mine.estimator(project.source, classes=odd or None)
    return estimators


def _report(study: Study, given: Given) -> None:
    show(study.answer)
    log.info(f"Wrote report.html, with its tables and figures, to {given['out']}.")
