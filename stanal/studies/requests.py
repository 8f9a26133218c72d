"""The studies, from the command line's options."""

from dataclasses import replace
from typing import Any

from stanal.errors import InputError
from stanal.labelling.estimators import build_estimator
from stanal.labelling.jobs import is_tagging, job_for
from stanal.labelling.request import Request
from stanal.labelling.work import recipe
from stanal.models.loading import MODELS
from stanal.studies.active import study_active
from stanal.studies.domains import study_domains
from stanal.studies.report import Study


def run_study(
    kind: str, request: Request, models: tuple[str, ...], design: dict[str, Any]
) -> Study:
    """`design` holds the study function's own arguments; None leaves one at its default."""
    request = replace(request, model=models[0] if models else None)
    tagging = is_tagging(request)
    job = job_for(tagging)
    _check_folder(request)
    if not models:
        both = kind == "domains" and request.features != "columns"
        models = ("crf",) if tagging else ("logistic", "naive-bayes") if both else ("logistic",)
    estimators = _estimators(request, models)
    features = recipe(replace(request, model=None)) if request.encoder else request.features
    arguments = {name: value for name, value in design.items() if value is not None}
    arguments |= {"out": request.out, "features": features, "seed": request.seed}
    if kind == "domains":
        return study_domains(**job.corpus(request), models=estimators, **arguments)
    return study_active(**job.corpus(request), model=estimators, **arguments)


def _estimators(request: Request, models: tuple[str, ...]) -> dict[str, Any]:
    """Each model takes the settings that it has; one that none has is an error."""
    known = {name: MODELS[name]().get_params() for name in models}
    anywhere = set().union(*known.values())
    estimators = {}
    for name, own in known.items():
        settings = {k: v for k, v in request.settings.items() if k in own or k not in anywhere}
        transductive = request.transductive and (
            "transductive" in own or "transductive" not in anywhere
        )
        mine = replace(request, settings=settings, transductive=transductive)
        estimators[name] = build_estimator(MODELS[name], mine)
    return estimators


def _check_folder(request: Request) -> None:
    assert request.out is not None
    outputs = {(request.out / name).resolve() for name in ("results.csv", "summary.csv")}
    if clash := [path for path in (*request.data, *request.labels) if path.resolve() in outputs]:
        raise InputError(f"The study would overwrite its input {clash[0]}. Choose another --out.")
