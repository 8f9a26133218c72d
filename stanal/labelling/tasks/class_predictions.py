"""A fitted classifier on a table: its predictions, and its scores."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stanal import evaluation
from stanal.arrays import Inputs, Json, objects
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.catalogue import load
from stanal.estimators.class_labels import set_codes, sets_from
from stanal.estimators.classifier import Classifier
from stanal.evaluation.class_sets import Decided, set_scores
from stanal.features.columns import ColumnVectorizer, numeric_columns
from stanal.features.given_vectors import GivenVectors
from stanal.features.vectorizers import parts_of
from stanal.files.cells import label_cell
from stanal.files.output import check_table_path, write_table
from stanal.files.overwrite import Kind, protect
from stanal.labelling.pool import Pool, Source
from stanal.labelling.spelling import class_key
from stanal.labelling.tasks.kept_columns import with_kept
from stanal.labelling.tasks.table_pool import read_pool
from stanal.labelling.tasks.task import (
    Output,
    Scoring,
    Task,
    domains_for,
    read_labelled,
    warn_if_seen,
)
from stanal.messages import listed, log
from stanal.models.items import Items


def write_predictions(task: Task, model: Classifier, given: Source, output: Output) -> None:
    check_table_path(output.path)
    # A table with more in it may have been edited, so only the very same one replaces it.
    protect(output.path, None if given.keep or given.labels or output.explain else Kind.ROWS)
    source = _as_fitted(model, given)
    pool = (
        read_labelled(task, source) if source.labels else read_pool(replace(source, labelled=False))
    )
    classes, (X, domains) = list(source.classes), _inputs(model, pool)
    own = np.vstack([model.posterior_.predict(items) for items in _items(model, X, domains)])
    proba, chosen = _as_classes(model, source, own, classes)
    if model.multilabel:
        predicted = objects(map(label_cell, sets_from(chosen, objects(classes))))
    else:
        predicted = objects(classes)[proba.argmax(axis=1)]
    table = {
        "id": pool.ids,
        "prediction": predicted if model.multilabel or source.formerly else model.labels_from(own),
        **{f"p_{name}": column for name, column in zip(classes, proba.T, strict=True)},
        "gibbs_error": model.posterior_.outcome.gibbs_error(proba),
    }
    if source.labels:
        known, labels = pool.labels.known, objects(map(label_cell, pool.labels.values))
        table["label"] = np.where(known, labels, predicted)
        table["source"] = np.where(known, "given", "model")
    if output.explain:
        log.info(f"Explaining {len(pool.ids):,} predictions...")
        table["because"] = model.explain(X, domains)["because"].to_numpy()
    result = pd.DataFrame(table).round(10)
    write_table(result if pool.table is None else with_kept(result, pool.table, True), output.path)


def scores(task: Task, model: Classifier, given: Source, scoring: Scoring) -> pd.DataFrame:
    source = _as_fitted(model, given)
    pool = read_labelled(task, source)
    again = pd.Index(pool.ids, dtype=object).duplicated() & source.has_coders
    rows = np.flatnonzero(pool.labels.known & ~again)
    if not len(rows):
        raise InputError(
            "Found no labels to score against. Pass --labels, or name their column with --label."
        )
    pool = pool.take(rows)
    classes = [*source.classes, *sorted(set(pool.classes) - set(source.classes))]
    ours = _as_classes(model, source, _scored_proba(model, pool, "the model"), classes)
    rival = None if scoring.rival is None else _rival(scoring.rival, given, source, rows, classes)
    if not model.multilabel:
        return evaluation.scores(
            pool.labels.values,
            ours.proba,
            classes,
            pool.cells,
            sigma=scoring.sigma,
            rival=None if rival is None else rival.proba,
            random_state=scoring.seed,
        )
    if scoring.sigma:
        raise InputError("--sigma is for models with one class a text. Drop it.")
    truth = set_codes(pool.labels.values, classes) == 1
    return set_scores(truth, ours, classes, pool.cells, rival, scoring.seed)


def _as_fitted(model: Classifier, source: Source) -> Source:
    """Fill in the column names and the other options that the model was fitted with."""
    stored, groupings = model.read_options_ or {}, model.known_domains_.groupings
    if model.vectorizer_ is None and model.schema_.column_names is None:
        raise InputError(
            "This model was fitted on a bare matrix, so it cannot read a table. Use it from "
            "Python, or fit it with vectorizer= or on a data frame."
        )
    if source.vectors and not any(isinstance(p, GivenVectors) for p in parts_of(model.vectorizer_)):
        log.warning("Warning: the model was not fitted with --vectors, and does not use them.")
        source = replace(source, vectors=None)
    if not (source.domain or source.domain_per_file):
        domain = tuple(stored.get("domain", () if groupings == ["domain"] else groupings))
        source = replace(
            source, domain=domain, domain_per_file=stored.get("domain_per_file", False)
        )
    names: Json = {n: stored.get(n) for n in ("id", "text", "label") if getattr(source, n) is None}
    if isinstance(names.get("text"), str):  # format 1 has one name
        names["text"] = [names["text"]]
    if source.multi_label and not model.multilabel:
        raise InputError("The model was fitted without --multi-label. Drop it, or fit again.")
    if not source.has_coders:
        names |= {name: stored[name] for name in ("coder", "coder_per_file") if name in stored}
    earlier = {key: source.current_name(name) for key, name in stored.get("formerly", {}).items()}
    mark = model.missing_label
    source = replace(
        source,
        multi_label=model.multilabel,
        classes=tuple(dict.fromkeys(source.current_name(str(name)) for name in model.classes_)),
        formerly=earlier | dict(source.formerly),
        decimal_marks=stored.get("decimal_marks", {}),
        missing=source.missing or (None if mark is None else str(mark)),
    )
    predictors = isinstance(model.vectorizer_, ColumnVectorizer | None)
    return replace(source, predictors=predictors, inherited=frozenset(names), **names)


def _inputs(model: Classifier, pool: Pool) -> tuple[Inputs, pd.DataFrame | None]:
    """The model's X and domains."""
    if not model.diagnostics_.trusted:
        log.warning(f"Warning: {model.diagnostics_}")
    X, domains = pool.inputs, domains_for(model, pool, "Add a domain column")
    if model.set_params(domain_column=None).vectorizer_ is None:
        X = numeric_columns(X, model.feature_names_in_.tolist())
    return X, domains


def _items(model: Classifier, X: Inputs, domains: pd.DataFrame | None) -> Iterator[Items]:
    return map(model.posterior_.recognised, model.in_chunks(X, domains))


def _scored_proba(model: Classifier, pool: Pool, name: str) -> np.ndarray:
    labelled, proba, seen = model.posterior_.labelled.items.hashes(), [], []
    for items in _items(model, *_inputs(model, pool)):
        proba.append(model.posterior_.predict(items))
        seen.append(items.hashes().isin(labelled))
    warn_if_seen(np.concatenate(seen), "rows", name)
    return np.vstack(proba)


def _rival(
    path: Path, given: Source, source: Source, rows: np.ndarray, classes: list[str]
) -> Decided:
    """Another model's predictions for these rows. `source` is `given` as the first one reads it."""
    rival = load(path)
    is_alike = isinstance(rival, Classifier) and rival.multilabel == source.multi_label
    if not (is_alike and _places(rival, source, classes).any(axis=1).all()):
        raise InputError(f"--against needs a classifier of the same classes: {listed(classes)}.")
    assert isinstance(rival, Classifier)
    pool = read_pool(replace(_as_fitted(rival, given), labelled=False))
    return _as_classes(rival, source, _scored_proba(rival, pool.take(rows), str(path)), classes)


def _as_classes(model: Classifier, source: Source, own: np.ndarray, classes: list[str]) -> Decided:
    """From the model's own probabilities. Some of its classes may have been merged since."""
    places = _places(model, source, classes)
    if not model.multilabel:
        proba = own @ places
        return Decided(proba, np.eye(len(classes), dtype=bool)[proba.argmax(axis=1)])
    proba = -np.expm1(np.log1p(-own.clip(max=1 - 1e-16)) @ places)  # of having any of them
    return Decided(proba, model.posterior_.decided(proba))


def _places(model: StanEstimator, source: Source, classes: list[str]) -> np.ndarray:
    """A mask of which of these classes each of the model's is, now that some may be renamed."""
    names = [source.current_name(str(name)) for name in model.classes_]
    key = class_key(names)
    keys, wanted = map(key, names), pd.Index(list(map(key, classes)))
    return np.equal.outer(objects(keys), objects(wanted)) & ~wanted.duplicated()
