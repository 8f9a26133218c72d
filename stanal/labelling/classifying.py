"""The commands' work on tables of texts."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.evaluation import scores
from stanal.features.columns import ColumnVectorizer, numeric_columns
from stanal.features.vectorizers import fit_vectorizer
from stanal.files.output import check_table_path, write_table
from stanal.labelling.jobs import build_estimator
from stanal.labelling.labels import Labels, class_key, gather_labels
from stanal.labelling.picking import Fitted
from stanal.labelling.pool import Pool, read_pool, text_keys
from stanal.labelling.request import Request
from stanal.labelling.sharing import describe_sharing
from stanal.messages import listed, log
from stanal.models.classifier import Classifier
from stanal.models.inputs import canonical, cell_names
from stanal.models.loading import MODELS, load
from stanal.selection.gibbs import predictive_gibbs_error
from stanal.selection.strategies import STRATEGIES

_UNSEEN = ("(unseen class 1)", "(unseen class 2)")  # stand-ins until two classes are known


def select(request: Request) -> None:
    check_table_path(request.out)
    if request.strategy not in STRATEGIES or request.per_token:
        raise InputError(
            f"For a table, --strategy is one of {', '.join(STRATEGIES)}, and --per-token does not "
            "apply. For token files, add --model crf."
        )
    pool, labels = labelled_pool(request)
    model = estimator(request, [*labels.classes, *_UNSEEN[len(labels.classes) :]], None)
    fresh, skipped = candidates(pool, labels, request.target)
    picks, proba = fresh[:0], np.zeros((0, len(model.classes)))
    if len(fresh) + len(skipped):
        log.info(f"{_progress(pool, labels)} Fitting...")
        fitted = fit_on_pool(model, pool, labels.values, request)
        rng = np.random.default_rng([request.seed, int(labels.known.sum())])
        picks = fitted.choose(fresh, request.batch, request.strategy, rng)
        again = fitted.choose(skipped, request.batch - len(picks), request.strategy, rng)
        picks = np.concatenate([picks, again])
        proba = fitted.proba(picks)
    if len(picks) < request.batch:
        log.info(
            f"Only {len(picks)} texts are left to label."
            if len(picks)
            else "Nothing is left to label."
        )
    write_table(
        _batch(pool.take(picks), proba, sorted(model.classes), labels), request.out, labels.classes
    )
    if request.out and len(picks):
        log.info(
            f"Wrote {len(picks)} texts to {request.out}. Fill in its label column, "
            "and pass it back with --labels."
        )


def fit(request: Request) -> None:
    pool, labels = labelled_pool(request)
    if len(labels.classes) < 2:
        seen = f"only the class {listed(labels.classes)}" if labels.classes else "no labels"
        raise InputError(
            f"Found {seen}. Pass label files with --labels, name the data's label column with "
            "--label, or name the classes with --classes."
        )
    model = estimator(request, labels.classes, features(request))
    log.info(f"{_progress(pool, labels)} Fitting...")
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
    if seen := int(model._was_fitted_on(_model_inputs(model, pool)).sum()):
        log.warning(
            f"Warning: the model was fitted on {seen} of these {len(truth)} rows, so the scores "
            "flatter it. Evaluate on a random sample that was kept out of the fit."
        )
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


def labelled_pool(request: Request) -> tuple[Pool, Labels]:
    """Sorted by id, so that the order of the files and of their rows changes nothing."""
    pool = read_pool(request)
    labels = gather_labels(pool, request)
    order = np.argsort(pool.ids, kind="stable")
    return pool.take(order), labels.take(order)


def features(request: Request) -> str:
    counts = request.model == "naive-bayes"
    if counts and request.features not in (None, "counts", "columns"):
        raise InputError(
            f"Naive Bayes needs whole counts, which --features {request.features} does not give. "
            "Use --features counts, or --model logistic."
        )
    return request.features or ("counts" if counts else "tfidf")


def estimator(request: Request, classes: list[str], vectorizer: str | None) -> Any:
    features(request)
    kind = MODELS[request.model or "logistic"]
    return build_estimator(kind, request, classes=classes, vectorizer=vectorizer)


def fit_on_pool(model: Any, pool: Pool, y: np.ndarray, request: Request) -> Fitted:
    _, matrix = fit_vectorizer(features(request), pool.inputs, model._counts)
    return Fitted(model, canonical(matrix), y, pool.groups)


def candidates(pool: Pool, labels: Labels, target: str | None) -> tuple[np.ndarray, np.ndarray]:
    """One row for each text without a label: those never offered, and those that were skipped."""
    keys = text_keys(pool.texts)
    wanted = ~np.isin(keys, keys[labels.known]) & np.array(
        [bool(t.strip()) for t in pool.texts], bool
    )
    if target is not None:
        wanted &= _in_domain(pool, target)
    rows = np.flatnonzero(wanted)
    rows = np.sort(rows[np.unique(keys[rows], return_index=True)[1]])
    skipped = np.isin(keys[rows], keys[labels.skipped])
    return rows[~skipped], rows[skipped]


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
    stored = {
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
        new = sorted(set(cell_names(pool.domains.to_numpy())) - set(model.domains_))
        if new:
            log.info(
                f"The model has not seen the domain {listed(new)}, and predicts it as a new one."
            )
    return model.set_params(domain_column=None).predict_proba(
        _model_inputs(model, pool), pool.groups
    )


def _rival_proba(request: Request, rows: np.ndarray, classes: list[str]) -> np.ndarray:
    assert request.against is not None
    rival = load(request.against)
    keys = [class_key(str(name)) for name in getattr(rival, "classes_", ())]
    wanted = [class_key(name) for name in classes]
    if not isinstance(rival, Classifier) or set(keys) - set(wanted):
        raise InputError(f"--against needs a classifier of the same classes: {listed(classes)}.")
    proba = np.zeros((rows.sum(), len(classes)))
    pool = read_pool(as_fitted(rival, request)).take(np.flatnonzero(rows))
    proba[:, [wanted.index(key) for key in keys]] = predicted(rival, pool)
    return proba


def _model_inputs(model: Any, pool: Pool) -> Any:
    if model.vectorizer_ is not None:
        return pool.inputs
    return numeric_columns(pool.predictors, model.feature_names_in_)


def _in_domain(pool: Pool, target: str) -> np.ndarray:
    if pool.groups is None:
        raise InputError(
            "--target needs domains. Name their column with --domain, or use --domain-per-file."
        )
    names = np.column_stack([pool.domains.to_numpy(), cell_names(pool.domains.to_numpy())])
    known = sorted(set(names.ravel()))
    meant = [target] if target in known else [n for n in known if class_key(n) == class_key(target)]
    if not meant:
        raise InputError(f"--target {target!r} is not a domain. The data have {listed(known, 20)}.")
    return np.isin(names, meant).any(axis=1)


def _batch(rows: Pool, proba: np.ndarray, classes: list[str], labels: Labels) -> pd.DataFrame:
    named = np.where(np.isin(classes, labels.classes), proba, -1)  # a stand-in is never suggested
    best = np.array(classes, dtype=object)[named.argmax(axis=1)]
    return pd.DataFrame(
        {
            "id": rows.ids,
            "domain": "" if rows.groups is None else cell_names(rows.domains.to_numpy()),
            "text": rows.texts,
            "label": "",
            "suggestion": best if labels.classes else "",
            "probability": named.max(axis=1) if labels.classes else np.nan,
            "gibbs_error": predictive_gibbs_error(proba),
            "role": "query",
        }
    ).round(4)


def _progress(pool: Pool, labels: Labels) -> str:
    counts = Counter(labels.values[labels.known])
    each = ", ".join(f"{name} {counts[name]}" for name in labels.classes[:8])
    detail = f" ({each}{', ...' * (len(labels.classes) > 8)})" if counts else ""
    return f"{len(pool.ids):,} rows, {counts.total():,} labelled{detail}."
