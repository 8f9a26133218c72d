"""The Task for tables of texts, each of which has one class."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stanal import evaluation
from stanal.arrays import Json, objects
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.catalogue import load
from stanal.estimators.class_dataset import UNSEEN
from stanal.estimators.classifier import Classifier
from stanal.features.columns import ColumnVectorizer, numeric_columns
from stanal.features.given_vectors import GivenVectors
from stanal.features.vectorizers import parts_of
from stanal.files import doccano, label_studio
from stanal.files.output import check_table_path, emit, write_table
from stanal.files.overwrite import Kind, protect
from stanal.files.spans import ID
from stanal.files.stamp import STAMP, Stamp, row_check
from stanal.labelling import status
from stanal.labelling.pool import Pool, Source
from stanal.labelling.spelling import class_key, likely_slips, one_spelling
from stanal.labelling.tasks.class_answers import read_answers
from stanal.labelling.tasks.table_pool import read_pool
from stanal.labelling.tasks.task import (
    Batch,
    Output,
    Scoring,
    domains_for,
    read_labelled,
    warn_if_seen,
)
from stanal.messages import listed, log
from stanal.models.items import Items
from stanal.selection.gibbs import predictive_gibbs_error
from stanal.selection.strategies import STRATEGIES

_MOST_CLASSES = 1000
_TYPO_LIKENESS = 0.85
_OFTEN_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null"}


class Classes:
    read_pool = staticmethod(read_pool)
    read_answers = staticmethod(read_answers)

    def with_one_spelling(self, pool: Pool, declared: tuple[str, ...]) -> Pool:
        """The declared spelling wins, or else the commonest, and of those the shortest."""
        written = Counter(pool.labels.values[pool.labels.known])
        ranked = sorted(written, key=lambda name: (-written[name], len(name), name.swapcase()))
        spelling = one_spelling([*declared, *ranked], class_key(declared))
        values = objects(map(spelling.get, pool.labels.values))
        counts = Counter(values[pool.labels.known])
        if len(counts) > _MOST_CLASSES:
            raise InputError(
                f"The labels hold {len(counts):,} different classes, such as {listed(counts, 3)}; "
                f"{_MOST_CLASSES:,} is the limit. Check --label."
            )
        for name, slip in likely_slips(counts, declared, _TYPO_LIKENESS).items():
            place = pool.places[np.argmax(values == name)]
            log.warning(f"Warning: {place}: {name!r} {slip}. It counts as a class of its own.")
        if merged := [f"{n!r} as {spelling[n]!r}" for n in ranked if spelling[n] != n]:
            more = f" and {len(merged) - 3} more" if merged[3:] else ""
            log.info(f"Some labels count under another spelling: {', '.join(merged[:3])}{more}.")
        for name in (n for n in counts if n.lower() in _OFTEN_MISSING and n not in declared):
            log.info(f"{name!r} is a class. If it means no label, add --set missing_label={name}.")
        classes = tuple(sorted(set(spelling.values())))
        return replace(pool, labels=pool.labels._replace(values=values), classes=classes)

    def sorted_by_id(self, pool: Pool) -> Pool:
        order = np.argsort(~pool.labels.known, kind="stable")
        order = order[np.argsort(pool.ids[order], kind="stable")]
        if (again := pd.Index(pool.ids[order], dtype=object).duplicated()).any():
            log.info(f"{again.sum()} rows repeat the id and text of another, and count once.")
        return pool.take(order[~again])

    def progress(self, pool: Pool) -> str:
        counts = Counter(pool.labels.values)
        return status.progress(len(pool.ids), {name: counts[name] for name in pool.classes})

    def check_round(self, strategy: str, output: Output) -> None:
        output.check_tool()
        check_table_path(output.path)
        if strategy not in STRATEGIES:
            raise InputError(
                f"For a table, --strategy is one of {', '.join(STRATEGIES)}, and --per-token does "
                "not apply. For token files, add --model crf."
            )

    def start_round(self, pool: Pool, strategy: str, output: Output, can_learn: bool) -> None:
        if output.tool == "label-studio" and len(pool.classes) < 2:
            raise InputError("Label Studio needs to know the classes. Name them with --classes.")
        if output.tool == "label-studio":
            label_studio.configuration(pool.classes, spans=False)
        log.info(self.progress(pool))

    def write_batch(self, batch: Batch, wanted: int, output: Output) -> None:
        (path, tool), classes, count = output, batch.queries.classes, len(batch.queries.ids)
        if count < wanted:
            log.info(
                f"Only {count} texts are left to label." if count else "Nothing is left to label."
            )
        tables = [_query_table(batch), _audit_table(batch)]
        table = pd.concat([t for t in tables if len(t)] or tables[:1], ignore_index=True)
        if tool == "label-studio":
            guesses = list(
                zip(
                    table["suggestion"].where(table["role"] == "query", ""),
                    table["probability"],
                    strict=True,
                )
            )
            tasks = label_studio.class_tasks(_for_a_tool(table, batch.stamp), guesses)
            output.write_tasks(tasks, classes, spans=False)
        elif tool == "doccano":
            emit(doccano.class_lines(_for_a_tool(table, batch.stamp)), path)
        else:
            write_table(_stamped(table, batch.stamp), path, classes)
        if path and len(table):
            step = (
                f"Label them in {tool}, and pass its export"
                if tool
                else "Fill in its label column, and pass it"
            )
            log.info(f"Wrote {len(table)} texts to {path}. {step} back with --labels.")

    def fit(self, model: StanEstimator, pool: Pool, insisted: frozenset[str]) -> None:
        if not len(pool.ids):
            raise InputError("The data have no rows to fit on. Check the file.")
        if len(pool.classes) < 2:
            seen = f"only the class {listed(pool.classes)}" if pool.classes else "no labels"
            raise InputError(
                f"Found {seen}. Pass label files with --labels, name the data's label column with "
                "--label, or name the classes with --classes or --codebook."
            )
        log.info(f"{self.progress(pool)} Fitting...")
        if audited := (pool.labels.audit & pool.labels.known).sum():
            log.info(
                f"This fit learns from the {audited} audit labels too, so they cannot judge it."
            )
        model.fit(pool.inputs, pool.labels.values, pool.domains_if_any)

    def write_predictions(self, model: StanEstimator, source: Source, out: Path | None) -> None:
        assert isinstance(model, Classifier)
        check_table_path(out)
        protect(out, Kind.ROWS)
        pool = read_pool(replace(_as_fitted(model, source), labelled=False))
        proba = np.vstack([model.posterior_.predict(items) for items in _items(model, pool)])
        table = {
            "id": pool.ids,
            "prediction": model.classes_[proba.argmax(axis=1)],
            **{f"p_{name}": column for name, column in zip(model.classes_, proba.T, strict=True)},
            "gibbs_error": predictive_gibbs_error(proba),
        }
        write_table(pd.DataFrame(table).round(10), out)

    def scores(self, model: StanEstimator, source: Source, scoring: Scoring) -> pd.DataFrame:
        assert isinstance(model, Classifier)
        known = tuple(dict.fromkeys(source.current_name(str(name)) for name in model.classes_))
        pool = read_labelled(self, replace(_as_fitted(model, source), classes=known))
        rows = np.flatnonzero(pool.labels.known)
        if not len(rows):
            raise InputError(
                "Found no labels to score against. Pass --labels, or name their column with "
                "--label."
            )
        pool = pool.take(rows)
        classes = [*known, *sorted(set(pool.classes) - set(known))]
        return evaluation.scores(
            pool.labels.values,
            _scored_proba(model, pool, "the model") @ _places(model, source, classes),
            classes,
            pool.cells,
            sigma=scoring.sigma,
            rival=None if scoring.rival is None else _rival(scoring.rival, source, rows, classes),
            random_state=scoring.seed,
        )


def _blank_table(pool: Pool, role: str) -> pd.DataFrame:
    guess = {"suggestion": "", "probability": np.nan, "gibbs_error": np.nan}
    return pool.described().assign(label="", **guess, role=role)


def _query_table(batch: Batch) -> pd.DataFrame:
    table = _blank_table(batch.queries, "query")
    if batch.suggestions is None:  # every class is as likely as any other
        return table.assign(gibbs_error=1 - 1 / max(len(batch.queries.classes), 2)).round(4)
    classes, proba, table["gibbs_error"] = batch.suggestions
    if np.ptp(proba, axis=1).any():
        named = np.where(np.isin(classes, UNSEEN), -1, proba)  # a stand-in is never suggested
        table["suggestion"] = classes.astype(object)[named.argmax(axis=1)]
        table["probability"] = named.max(axis=1)
    return table.round(4)


def _audit_table(batch: Batch) -> pd.DataFrame:
    """It has no suggestions, which would sway the answers that judge them."""
    notes = np.where(pd.notna(batch.audit_labels), "(labelled already; leave it blank)", "")
    return _blank_table(batch.audit, "audit").assign(suggestion=notes)


def _stamped(table: pd.DataFrame, stamp: Stamp) -> pd.DataFrame:
    stamps = [
        Stamp(
            row_check(row),
            stamp.pool if row["role"] == "audit" else "",
            () if number else stamp.classes,
        )
        for number, row in enumerate(table.to_dict("records"))
    ]
    return table.assign(**{STAMP: objects(map(str, stamps))})


def _for_a_tool(table: pd.DataFrame, stamp: Stamp) -> list[Json]:
    """What it is to show of each row, and to hand back."""
    shown = _stamped(table[["text", "id", "domain", "role"]], stamp)
    return shown.rename(columns={"id": ID}).to_dict("records")


def _as_fitted(model: Classifier, source: Source) -> Source:
    """Fill in the column names that the model was fitted with."""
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
    mark = model.missing_label
    source = replace(
        source,
        decimal_marks=stored.get("decimal_marks", {}),
        missing=source.missing or (None if mark is None else str(mark)),
    )
    predictors = isinstance(model.vectorizer_, ColumnVectorizer | None)
    return replace(source, predictors=predictors, inherited=frozenset(names), **names)


def _items(model: Classifier, pool: Pool) -> Iterator[Items]:
    """The rows to predict, in chunks."""
    if not model.diagnostics_.trusted:
        log.warning(f"Warning: {model.diagnostics_}")
    X, domains = pool.inputs, domains_for(model, pool, "Add a domain column")
    if model.vectorizer_ is None:
        X = numeric_columns(X, model.feature_names_in_.tolist())
    posterior = model.set_params(domain_column=None).posterior_
    return map(posterior.recognised, model.in_chunks(X, domains))


def _scored_proba(model: Classifier, pool: Pool, name: str) -> np.ndarray:
    labelled, proba, seen = model.posterior_.labelled.items.hashes(), [], []
    for items in _items(model, pool):
        proba.append(model.posterior_.predict(items))
        seen.append(items.hashes().isin(labelled))
    warn_if_seen(np.concatenate(seen), "rows", name)
    return np.vstack(proba)


def _rival(path: Path, source: Source, rows: np.ndarray, classes: list[str]) -> np.ndarray:
    """Another model's probabilities for these rows of the data."""
    rival = load(path)
    if not isinstance(rival, Classifier) or not _places(rival, source, classes).any(axis=1).all():
        raise InputError(f"--against needs a classifier of the same classes: {listed(classes)}.")
    pool = read_pool(replace(_as_fitted(rival, source), labelled=False))
    own = _scored_proba(rival, pool.take(rows), str(path))
    return own @ _places(rival, source, classes)


def _places(model: Classifier, source: Source, classes: list[str]) -> np.ndarray:
    """A mask of which of these classes each of the model's is, now that some may be renamed."""
    names = [source.current_name(str(name)) for name in model.classes_]
    key = class_key(names)
    keys, wanted = map(key, names), pd.Index(list(map(key, classes)))
    return np.equal.outer(objects(keys), objects(wanted)) & ~wanted.duplicated()
