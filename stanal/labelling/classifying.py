"""`fit`, `predict` and `evaluate` on tables of texts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.evaluation import scores
from stanal.features.columns import ColumnVectorizer, numeric_columns
from stanal.features.text import folded
from stanal.files.output import check_table_path, write_table
from stanal.labelling import batch
from stanal.labelling.labels import class_key, gather_labels
from stanal.labelling.pool import Pool, read_pool
from stanal.labelling.request import Request
from stanal.labelling.work import Work
from stanal.messages import listed, log
from stanal.models.classifier import Classifier
from stanal.models.inputs import cell_names
from stanal.models.loading import load
from stanal.models.sharing import describe_sharing
from stanal.selection.gibbs import predictive_gibbs_error


def select(request: Request) -> None:
    batch.select(request)


def fit(request: Request) -> None:
    work = Work(request)
    pool, labels = work.pool, work.labels
    if not len(pool.ids):
        raise InputError(f"{request.data[0]} has no rows to fit on. Check the file.")
    if len(labels.classes) < 2:
        seen = f"only the class {listed(labels.classes)}" if labels.classes else "no labels"
        raise InputError(
            f"Found {seen}. Pass label files with --labels, name the data's label column with "
            "--label, or name the classes with --classes."
        )
    model = work.estimator(vectorizer=work.recipe)
    log.info(f"{work.progress()} Fitting...")
    if audited := (labels.audit & labels.known).sum():
        log.info(f"This fit learns from the {audited} audit labels too, so they cannot judge it.")
    model.fit(pool.inputs, labels.values, pool.groups)
    model._table = {
        name: getattr(request, name)
        for name in ("id", "text", "label", "domain", "domain_per_file")
    }
    model.save(request.out)
    if model.diagnostics_.trusted:  # if not, the fit has warned
        log.info(model.diagnostics_)
    log.info(describe_sharing(model))
    log.info(f"Wrote the model to {request.out}.")


def predict(model: Any, request: Request) -> None:
    check_table_path(request.out)
    pool = read_pool(as_fitted(model, request))
    proba = predicted(model, pool)
    table = {
        "id": pool.ids,
        "prediction": model.classes_[proba.argmax(axis=1)],
        **{f"p_{name}": column for name, column in zip(model.classes_, proba.T, strict=True)},
        "gibbs_error": predictive_gibbs_error(proba),
    }
    write_table(pd.DataFrame(table).round(10), request.out)


def evaluate(model: Any, request: Request) -> None:
    check_table_path(request.out)
    given = request
    request = replace(as_fitted(model, request), classes=tuple(map(str, model.classes_)))
    pool = read_pool(request)
    labels = gather_labels(pool, request)
    if not labels.known.any():
        raise InputError(
            "Found no labels to score against. Pass --labels, or name their column with --label."
        )
    pool, truth = pool.take(np.flatnonzero(labels.known)), labels.values[labels.known]
    classes = [*request.classes, *sorted(set(truth) - set(request.classes))]
    proba = np.pad(predicted(model, pool), [(0, 0), (0, len(classes) - len(request.classes))])
    _warn_if_seen(model, pool, "the model")
    domains = None if pool.groups is None else cell_names(pool.domains.to_numpy())
    rival = None if request.against is None else _rival_proba(given, labels.known, classes)
    table = scores(
        truth, proba, classes, domains, sigma=request.sigma, rival=rival, random_state=request.seed
    )
    write_table(table.round(4), request.out)


def corpus(request: Request) -> dict[str, Any]:
    """The arguments that a study takes from the files."""
    pool = read_pool(request)
    labels = gather_labels(pool, request)
    return {"X": pool.inputs, "y": labels.values, "domains": pool.groups}


def as_fitted(model: Any, request: Request) -> Request:
    """Fill in the column names that the model was fitted with."""
    table = getattr(model, "_table", None) or {}
    by_columns = isinstance(model.vectorizer_, ColumnVectorizer) or model.vectorizer_ is None
    if model.vectorizer_ is None and not hasattr(model, "feature_names_in_"):
        raise InputError(
            "This model was fitted on a bare matrix, so it cannot read a table. Use it from "
            "Python, or fit it with vectorizer= or on a data frame."
        )
    if not (request.domain or request.domain_per_file):
        named = [name for name in model._groupings if name != "domain" or len(model._groupings) > 1]
        domain = tuple(table.get("domain", named))
        request = replace(
            request, domain=domain, domain_per_file=table.get("domain_per_file", False)
        )
    stored: dict[str, Any] = {
        name: table.get(name) for name in ("id", "text", "label") if getattr(request, name) is None
    }
    return replace(
        request, features="columns" if by_columns else None, inherited=frozenset(stored), **stored
    )


def predicted(model: Any, pool: Pool) -> np.ndarray:
    if not model.diagnostics_.trusted:
        log.warning(f"Warning: {model.diagnostics_}")
    if pool.groups is None and len(model.domains_) > 1:
        raise InputError(
            f"The model has the domains {listed(model.domains_)}, but the data name none. "
            "Add a domain column, or use --domain or --domain-per-file."
        )
    if pool.groups is not None and model._groupings:
        known = set(model._domains.ravel())
        spelled = {folded(name): name for name in sorted(known)}
        names = set(pool.domains.to_numpy().ravel()) - known
        pool = pool._replace(
            domains=pool.domains.replace({n: spelled.get(folded(n), n) for n in names})
        )
        new = sorted(set(cell_names(pool.domains.to_numpy())) - set(model.domains_))
        if new:
            log.info(
                f"The model has not seen the domain {listed(new)}, and predicts it as a new one."
            )
    model.set_params(domain_column=None)
    # A transductive fit has counted its own rows' words already.
    proba = (
        model._proba_counting_once if getattr(model, "transductive", False) else model.predict_proba
    )
    return proba(_model_inputs(model, pool), pool.groups)


def _rival_proba(request: Request, rows: np.ndarray, classes: list[str]) -> np.ndarray:
    assert request.against is not None
    rival = load(request.against)
    keys = [class_key(str(name)) for name in getattr(rival, "classes_", ())]
    wanted = [class_key(name) for name in classes]
    if not isinstance(rival, Classifier) or set(keys) - set(wanted):
        raise InputError(f"--against needs a classifier of the same classes: {listed(classes)}.")
    proba = np.zeros((rows.sum(), len(classes)))
    pool = read_pool(as_fitted(rival, request)).take(np.flatnonzero(rows))
    _warn_if_seen(rival, pool, str(request.against))
    proba[:, [wanted.index(key) for key in keys]] = predicted(rival, pool)
    return proba


def _warn_if_seen(model: Any, pool: Pool, name: str) -> None:
    if seen := int(model._was_fitted_on(_model_inputs(model, pool)).sum()):
        log.warning(
            f"Warning: {name} was fitted on {seen} of these {len(pool.ids)} rows, so the scores "
            "flatter it. Evaluate on a random sample that was kept out of the fit."
        )


def _model_inputs(model: Any, pool: Pool) -> Any:
    if model.vectorizer_ is not None:
        return pool.inputs
    return numeric_columns(pool.predictors, model.feature_names_in_)
