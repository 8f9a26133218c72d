"""A fitted classifier on a table: its predictions, and its scores."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from stanal import evaluation
from stanal.arrays import Inputs, Json, chunks, objects
from stanal.cores import ROWS_A_TASK, on_cluster
from stanal.data.domains import unlabelled_domains
from stanal.data.inputs import RawItems
from stanal.data.items import Outcome
from stanal.data.labels import missing_marks, set_codes
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, fit_of, settings_of, with_fit, with_settings
from stanal.estimators.classifier import Classifier, raw_items
from stanal.estimators.explanation import explanations, quotations_for
from stanal.evaluation.table import Decided, set_scores
from stanal.features.columns import ColumnVectorizer, numeric_columns
from stanal.features.embeddings import GivenVectors
from stanal.features.matrices import row_hashes
from stanal.features.text import MADE_ID, name_key
from stanal.features.vectorizers import parts_of
from stanal.formats.cells import label_cell
from stanal.formats.output import spooled, write_parts
from stanal.formats.stamp import COPIED, LAYOUT, PREDICTED, STAMP, Stamp
from stanal.labelling.audit import how_to_draw
from stanal.labelling.kinds import ClassKind
from stanal.labelling.learner import Learner
from stanal.labelling.status import balance_advice
from stanal.messages import listed, log, progress, without_repeats
from stanal.models.classifier import ClassFit, best_threshold
from stanal.project.class_formats import chosen_cells, clashing, with_kept
from stanal.project.class_names import class_key, label_digest
from stanal.project.label_cells import guess_digest
from stanal.project.options import SIDE_OPTIONS, Source, renamed_for, spelled_as
from stanal.project.pool import Pool
from stanal.project.project import Predicting, Scoring, domains_for, unseen_rows
from stanal.project.tables import read_pool, with_columns


class Given(NamedTuple):
    """What people have said of a pool."""

    labels: np.ndarray  # for each row, or None
    answers: int  # how many there are in all


class _Result(NamedTuple):
    """What the model makes of a chunk of rows."""

    pool: Pool
    proba: np.ndarray  # of its own classes
    more: dict[str, np.ndarray]  # further columns


def write(
    model: Classifier, source: Source, pools: Iterable[Pool], given: Given | None, asked: Predicting
) -> None:
    """Write a prediction for each row, while holding only a few chunks of them.

    If labels are `given`, or explanations are asked for, there is one pool.
    """
    classes, fit = list(source.classes), _as_the_commands_read(model)

    def tables(results: Iterable[_Result]) -> Iterator[tuple[pd.DataFrame, pd.DataFrame | None]]:
        done = 0
        for pool, model_proba, more in results:
            decided, rows = _as_classes(model, source, model_proba, classes), len(pool.ids)
            if model.multilabel or source.formerly:
                shown = chosen_cells(decided.chosen, classes)
            else:
                shown = fit.labels_from(model_proba)  # in the classes' own type
            own = given and given._replace(labels=given.labels[done : done + rows])
            table = _laid_out(pool, decided, classes, fit.predictive.outcome, shown, own, more)
            yield table, pool.table
            done += rows

    with without_repeats(), closing(_results(model, pools, asked)) as results:
        write_parts(_with_kept(tables(results), source.out), source.out)


def _results(
    model: Classifier, pools: Iterable[Pool], asked: Predicting
) -> Generator[_Result, None, None]:
    """Predict the pools' rows a chunk at a time, here or on a cluster."""
    fit, quotations, waiting = fit_of(model), None, deque[Pool]()
    parts: Iterable[tuple[Pool, RawItems]] = ((pool, _checked_rows(model, pool)) for pool in pools)
    if asked.explain:
        parts = [(pool, rows)] = list(parts)
        log.info(f"Explaining {len(pool.ids):,} predictions...")
        quotations = quotations_for(fit, rows)

    def tasks() -> Iterator[RawItems]:
        for pool, rows in parts:
            for chunk in chunks(len(pool.ids), ROWS_A_TASK if asked.scheduler else None):
                waiting.append(pool.take(chunk))
                yield rows.take(chunk)

    work = partial(_predicted, fit, quotations)
    results = (
        on_cluster(asked.scheduler, work, tasks()) if asked.scheduler else fit.each(work, tasks())
    )
    with progress(None, "rows predicted") as advance:
        for proba, more in results:
            yield _Result(waiting.popleft(), proba, more)
            advance(len(proba))


def _predicted(
    fit: ClassFit, quotations: Mapping[str, str] | None, rows: RawItems
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Give some rows' probabilities and, if there are `quotations` for that, the reasons."""
    if quotations is None:
        return fit.predictive.predict(fit.items(rows)), {}
    proba, reasons = explanations(fit, rows, quotations)
    return proba, {"because": reasons["because"].to_numpy()}


def _with_kept(
    parts: Iterator[tuple[pd.DataFrame, pd.DataFrame | None]], out: Path | None
) -> Iterator[pd.DataFrame]:
    """Put any columns of the data before ours. Which those are is known only after the last row."""
    parts = chain([first := next(parts)], parts)
    if first[1] is None:
        yield from (ours for ours, _ in parts)
        return
    with spooled(parts, out) as again:
        columns, apart = dict[str, None](), set[str]()
        for ours, theirs in again():
            columns |= dict.fromkeys(cast(pd.DataFrame, theirs).columns)
            apart |= clashing(ours, theirs)
        for ours, theirs in again():
            yield with_kept(ours, with_columns(theirs, list(columns)), True, apart)


def held_out_table(learner: Learner, pool: Pool, places: np.ndarray) -> pd.DataFrame:
    """Give predictions from cross-fitted probabilities, with which rows are the audit's.

    `places` has the learner's number for each row of the pool.
    """
    answers, sample, classes = learner.log, learner.sample, list(learner.kind.classes)
    if sample.fault or not sample.answered.any():
        cure = sample.fault or f"Pass it with --labels. {how_to_draw(100)}, draws one."
        raise InputError(f"--held-out is for a job with a labelled audit sample. {cure}")
    if unanswered := (~sample.answered).sum():
        raise InputError(
            f"{unanswered} audit rows have no label, so the rest are no random sample, and other "
            f"programs could not allow for that. {how_to_draw(sample.open_questions)}, asks for "
            "them."
        )
    held = answers.known | answers.audited
    proba = learner.cross_fit().proba(np.arange(answers.size), held, learner.seed)[places]
    assert isinstance(learner.kind, ClassKind)
    outcome = learner.kind.outcome
    chosen = outcome.decided(proba, best_threshold(proba))
    predicted = chosen_cells(chosen, classes)
    labels, strata = answers.labels.copy(), learner.frame.strata(sample.groupings)
    labels[sample.rows] = answers.labels[sample.answered_by]
    chances = pd.Series(strata).map(dict(zip(strata[sample.rows], 1 / sample.weights, strict=True)))
    is_drawn = answers.mask(sample.rows)[places] & ~pd.Index(places).duplicated()
    more = {
        "audit": is_drawn.astype(int),
        "audit_probability": chances.where(learner.dataset.readable, 0).to_numpy()[places],
    }
    given = Given(labels[places], len(answers.answers))
    table = _laid_out(pool, Decided(proba, chosen), classes, outcome, predicted, given, more)
    return table if pool.table is None else with_kept(table, pool.table, first=True)


def unfitted(model: Classifier, source: Source) -> Classifier:
    """Give an estimator with a stored model's settings, that reads a pool as the commands do."""
    settings = settings_of(model)
    changes: Json = {name: None for name in ("domain_column", "text_column") if name in settings}
    if described := settings.get("descriptions"):
        changes["descriptions"] = {source.current_name(str(k)): v for k, v in described.items()}
    if model.vectorizer is None:
        changes["vectorizer"] = "columns" if source.from_columns else model.default_recipe
    return with_settings(model, **changes)


def _laid_out(
    pool: Pool,
    decided: Decided,
    classes: Sequence,
    outcome: Outcome,
    predicted: np.ndarray,
    given: Given | None,
    more: dict[str, np.ndarray],
) -> pd.DataFrame:
    """Give the answer for each row first, and the figures behind it last."""
    columns = {"id": pool.ids, "prediction": predicted, "probability": outcome.likelihood(*decided)}
    last = {f"p_{name}": column for name, column in zip(classes, decided.proba.T, strict=True)}
    last["gibbs_error"] = outcome.gibbs_error(decided.proba)
    if given is not None:
        known, cells = pd.notna(given.labels), objects(map(str, predicted))
        columns["label"] = np.where(known, objects(map(label_cell, given.labels)), cells)
        columns["source"] = np.where(known, "given", "model")
        stamps = (  # by these, a label that was corrected is told from one that is old
            Stamp(LAYOUT, PREDICTED, guess=guess_digest(cell))
            if label is None
            else Stamp(LAYOUT, COPIED, given.answers, label_digest(label))
            for label, cell in zip(given.labels, cells, strict=True)
        )
        last[STAMP] = objects(map(str, stamps))
    return pd.DataFrame(columns | more | last).round(10)


def scores(
    model: Classifier,
    rival: StanEstimator | None,
    given: Source,
    pool: Pool,
    labels: np.ndarray,
    scoring: Scoring,
) -> pd.DataFrame:
    """Score the model on the labelled rows that neither it nor its rival was fitted on."""
    source, rows = as_fitted(model, given, rival), np.flatnonzero(pd.notna(labels))
    if not len(rows):
        raise InputError(
            "Found no labels to score against. Pass --labels, or name their column with --label."
        )
    classes = [*source.classes, *sorted(set(pool.classes) - set(source.classes))]
    rivals = [] if rival is None else [_rival(rival, given, source, classes)]
    scored = [(each, *_scored(each, its_pool, rows)) for each, its_pool in [(model, pool), *rivals]]
    kept = unseen_rows(np.any([seen for _, _, seen in scored], axis=0), "rows")
    ours, *others = (_as_classes(each, source, proba[kept], classes) for each, proba, _ in scored)
    truth, cells = labels[rows[kept]], pool.take(rows[kept]).cells
    if not model.multilabel:
        return evaluation.scores(
            truth,
            ours.proba,
            classes,
            cells,
            sigma=scoring.sigma,
            rival=others[0].proba if others else None,
            random_state=scoring.seed,
        )
    if scoring.sigma:
        raise InputError("--sigma is for models with one class a text. Drop it.")
    targets = set_codes(truth, classes) == 1
    return set_scores(targets, ours, classes, cells, next(iter(others), None), scoring.seed)


def as_fitted(model: Classifier, source: Source, rival: StanEstimator | None = None) -> Source:
    """Fill in the column names and the other options that the model was fitted with."""
    stored, groupings = fit_of(model).read_options or {}, fit_of(model).domains.groupings
    if model.vectorizer_ is None and fit_of(model).schema.column_names is None:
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
    if source.multi_label and not model.multilabel:
        raise InputError("The model was fitted without --multi-label. Drop it, or fit again.")
    if not source.has_coders:
        names |= {name: stored[name] for name in ("coder", "coder_per_file") if name in stored}
    names["votes"] = source.votes or stored.get("votes")
    earlier = {key: source.current_name(name) for key, name in stored.get("formerly", {}).items()}
    codes = [] if model.missing_label is None else map(str, missing_marks(model.missing_label))
    source = replace(
        source,
        multi_label=model.multilabel,
        classes=tuple(dict.fromkeys(source.current_name(str(name)) for name in model.classes_)),
        formerly=earlier | dict(source.formerly),
        decimal_marks=stored.get("decimal_marks", {}),
        missing=(*source.missing, *stored.get("missing", ()), *codes),
    )
    inputs = fit_of(model).model.inputs
    if inputs.text_column is not None and "text" in names:
        names["text"] = names["text"] or (str(inputs.text_column),)
    names |= dict(zip(SIDE_OPTIONS, inputs.side, strict=True))
    inherited = frozenset([*names, "row_data"])
    theirs = fit_of(rival).model.inputs.side.guesses if isinstance(rival, Classifier) else ()
    fitted = replace(
        source,
        from_columns=isinstance(model.vectorizer_, ColumnVectorizer | None),
        row_data=inputs.row_columns,
        inherited=inherited,
        other_guesses=(*source.guess, *theirs),
        guessed_as=_guessed_as(model, source, stored.get("formerly", {})),
        **names,
    )
    return replace(fitted, renamed=renamed_for(fitted, source))


def _guessed_as(model: Classifier, source: Source, stored: dict[str, str]) -> dict[str, str]:
    """Give the model's class for each name that a guess may have for it, older or newer."""
    own = list(map(str, model.classes_))
    by_name = {source.current_name(name): name for name in reversed(own)}
    names = {old: by_name[new] for old, new in source.formerly.items() if new in by_name} | stored
    names |= {name_key(new): name for new, name in by_name.items()}
    return names | {name_key(name): name for name in own} if source.formerly else {}


def _as_the_commands_read(model: Classifier) -> ClassFit:
    """Have the model take its texts and domains from a pool, and give its fit."""
    if not model.diagnostics_.trusted:
        log.warning(f"Warning: {model.diagnostics_}")
    # The commands have always known a transductive fit's own rows, whatever the file's version.
    fit = fit_of(model)
    as_read = replace(fit.model, inputs=replace(fit.model.inputs, text_column=None))
    fit = replace(fit, model=as_read, recognises_rows=True)
    with_fit(model, fit).domain_column = None
    return fit


def _checked_rows(model: Classifier, pool: Pool) -> RawItems:
    """Give the rows that are to be predicted, with advice on domains that have no label."""
    X, domains = _inputs(model, pool)
    rows = raw_items(model, X, domains)
    if domains is not None and (advice := balance_advice(_without_labels(model, domains))):
        log.info(advice)
    return rows


def _inputs(model: Classifier, pool: Pool) -> tuple[Inputs, pd.DataFrame | None]:
    """Give the pool's rows as the model's X and domains."""
    if model.vectorizer_ is None:
        pool = replace(pool, inputs=numeric_columns(pool.inputs, model.feature_names_in_.tolist()))
    X, side = pool.X, fit_of(model).schema.side
    if side is not None and isinstance(X, pd.DataFrame):
        X = spelled_as(X, side.columns)
    return X, domains_for(model, pool, "Add a domain column")


def _without_labels(model: Classifier, domains: pd.DataFrame) -> list[str]:
    """List the domains of some rows in which the model has no label, if it has any elsewhere."""
    fit = fit_of(model)
    if not fit.domains.groupings or fit.model.pooling == "complete":
        return []
    names = fit.domains.match(domains, len(domains))
    return unlabelled_domains(names, fit.posterior.observed.domains)


def _scored(model: Classifier, pool: Pool, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the probabilities of these rows, and a mask of those that the model was fitted on."""
    fit, raw = _as_the_commands_read(model), raw_items(model, *_inputs(model, pool.take(rows)))
    given = fit.posterior.labelled.layout.given  # a text is known again under any other guess
    fitted, proba, hashes = row_hashes(given.of(fit.posterior.observed.X)), [], []
    for items in fit.in_chunks(raw):
        proba.append(fit.predictive.predict(items))
        hashes.append(row_hashes(given.of(items.X)).isin(fitted))
    seen = np.concatenate(hashes)
    if isinstance(pool.inputs, pd.DataFrame) and fitted.has_duplicates:
        # Equal predictors are different cases, so only ids tell. Made ones recur in other files.
        names = {example.name for example in fit.schema.examples}
        are_telling = names <= set(pool.ids) or not all(map(MADE_ID.fullmatch, names))
        seen &= pd.Index(pool.ids[rows], dtype=object).isin(names) & are_telling
    return np.vstack(proba), seen


def _rival(
    rival: StanEstimator, given: Source, source: Source, classes: list[str]
) -> tuple[Classifier, Pool]:
    """Give another model, and the data as it reads them. `source` is as the first one does."""
    if (
        not isinstance(rival, Classifier)
        or rival.multilabel != source.multi_label
        or not _places(rival, source, classes).any(axis=1).all()
    ):
        raise InputError(f"--against needs a classifier of the same classes: {listed(classes)}.")
    return rival, read_pool(replace(as_fitted(rival, given), labelled=False))[0]


def _as_classes(
    model: Classifier, source: Source, model_proba: np.ndarray, classes: list[str]
) -> Decided:
    """Decide among today's classes from the model's own, some of which may have been merged."""
    places = _places(model, source, classes)
    if not model.multilabel:
        proba = model_proba @ places
        return Decided(proba, np.eye(len(classes), dtype=bool)[proba.argmax(axis=1)])
    proba = -np.expm1(np.log1p(-model_proba.clip(max=1 - 1e-16)) @ places)  # of having any of them
    return Decided(proba, fit_of(model).predictive.decided(proba))


def _places(model: StanEstimator, source: Source, classes: list[str]) -> np.ndarray:
    """Mask which of these classes each of the model's is, now that some may be renamed."""
    names = [source.current_name(str(name)) for name in model.classes_]
    key = class_key(names)
    keys, wanted = map(key, names), pd.Index(list(map(key, classes)))
    return np.equal.outer(objects(keys), objects(wanted)) & ~wanted.duplicated()
