"""What each command does. All that they know of the files, they have from a Project."""

import logging
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

import stanal
from stanal.arrays import objects
from stanal.data.formula import Formula, split_period
from stanal.data.labels import no_answers
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, fit_of
from stanal.estimators.catalogue import is_program, kind_of, read_estimator, setting_names
from stanal.estimators.classifier import Classifier
from stanal.estimators.export import Exported
from stanal.estimators.findings import describe_fit, verdicts
from stanal.features.vectorizers import AUTO, WORDS_ALONE
from stanal.formats.cells import label_cell
from stanal.formats.output import Kind, check_table_path, protect, show, write_file, write_table
from stanal.labelling.coders import agreement_report, vote_table
from stanal.labelling.shares import Survey
from stanal.labelling.status import overview
from stanal.messages import log, quietly
from stanal.plots import shares as pictures
from stanal.plots.drawing import finds_figure, rendered
from stanal.project.batches import PAGE, BatchOptions
from stanal.project.classes import ClassProject
from stanal.project.opening import live_session, open_project, project_for, resumed
from stanal.project.options import SIDE_OPTIONS, ModelOptions, Source
from stanal.project.project import Predicting, Project, Scoring
from stanal.project.report import Report, ReportOptions
from stanal.project.tags import TagProject

Given: TypeAlias = dict[str, Any]  # a command's options, by the names that click gives them
_MOST_SHOWN = 120  # rows of a table that is printed
_SERVED_AUDIT = 200  # rows, up to which the page grows the audit sample


def job_options(given: Given) -> tuple[Source, ModelOptions]:
    """Sort a command's options into those on the files, and those on the model."""
    source, model = (
        {each.name: given[each.name] for each in fields(kind) if each.name in given}
        for kind in (Source, ModelOptions)
    )
    source |= {name: tuple(filter(None, source.get(name, ()))) for name in SIDE_OPTIONS}
    if given.get("per_token") and not model.get("model"):
        model["model"] = "crf"
    return Source(**source), ModelOptions(**model)


def init(path: Path, formatted: Callable[[str | None], bytes], given: Given) -> None:
    """Try the options, and write them to stanal.toml with the features that "auto" stands for.

    A name in --labels that has no extension is made a folder.
    """
    protect(path, None)
    folders = [each for each in given["labels"] if not (each.suffix or each.exists())]
    labels = tuple(each for each in given["labels"] if each not in folders)
    project = open_project(*job_options(given | {"labels": labels}))
    project.estimator()
    log.info(project.progress())
    is_auto = given["features"] in (None, AUTO) and not (given["encoder"] or given["vectors"])
    chosen = project.chosen_features() if is_auto else None
    # The fallback is not written down, so that the encoder is taken up once it can be had.
    content = formatted(None if chosen == WORDS_ALONE else chosen)
    if path.is_file() and path.read_bytes() not in (b"", content, formatted(None)):
        raise InputError(
            f"{path} is there already, with other options. Edit it, or delete it first."
        )
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        log.info(f"Made the folder {folder}. Every label file that you put there will be read.")
    write_file(path, content, Kind.SETTINGS)
    log.info(f"Wrote the options to {path}.")


def select(given: Given) -> None:
    """Write the next batch to label."""
    asked = BatchOptions(**{name: given[name] for name in BatchOptions._fields})
    project = open_project(*job_options(given))
    if given["out"] and given["out"].suffix.lower() == ".html" and not asked.format:
        from stanal.web.page import FORMAT

        project.write_batch(asked._replace(format=PAGE), FORMAT)
    else:
        project.write_batch(asked)


def fit(given: Given) -> None:
    """Fit on all the labels, save the model, and say what it has found."""
    fitted = fit_of(open_project(*job_options(given)).fit())
    for finding in describe_fit(fitted) if log.isEnabledFor(logging.DEBUG) else ():
        log.debug(finding)
    for verdict in verdicts(fitted):
        log.info(verdict)
    log.info(f"Wrote the model to {given['out']}.")


def predict(given: Given) -> None:
    """Write a stored model's predictions for the data."""
    model = read_estimator(model_file := given["model_file"])
    project = project_for(model, *job_options(given))
    protect(given["out"], Kind.ROWS, [*project.inputs, model_file])
    if not given["held_out"]:
        project.predict(model, Predicting(given["explain"], given["scheduler"]))
    elif isinstance(project, ClassProject) and isinstance(model, Classifier):
        project.predict_held_out(model)
    else:
        raise InputError("--held-out is for classes, and not for tags. Drop it.")
    if given["out"]:
        log.info(f"Wrote the predictions to {given['out']}.")


def evaluate(given: Given) -> None:
    """Write a stored model's scores on labelled data."""
    if given.get("settings", {}).keys() - {"missing_label"}:
        raise InputError("The model is fitted already, so --set takes only missing_label here.")
    model = read_estimator(model_file := given["model_file"])
    scoring = Scoring(given["seed"], given["sigma"], given["against"])
    project = project_for(model, *job_options(given))
    protect(
        given["out"], Kind.ROWS, [*project.inputs, *filter(None, (model_file, scoring.against))]
    )
    check_table_path(given["out"])
    write_table(project.evaluate(model, scoring).round(4), given["out"])


def status(given: Given) -> None:
    """Print the progress, the audit's score, advice and doubtful labels, or a search's recall."""
    project = open_project(*job_options(given))
    _check_output("plot", plot := given["plot"], ".png", Kind.FIGURE, project)
    learner, pool = project.learner(), project.labelled.pool
    show(overview(learner.dataset, learner.log, learner.kind))
    if project.has_coders:
        overlap = any(len(ballot) > 1 for ballot in learner.log.votes.values())
        panel = learner.panel if overlap or learner.log.unsupported.any() else None
        show("\n" + agreement_report(learner.log, panel))
    if not given["find"]:
        show("\n" + learner.status(given["goal"]).findings(pool.ids, pool.texts))
        return
    judged = learner.status(given["goal"], find := project.source.current_name(given["find"]))
    show("\n" + judged.findings(pool.ids))
    if plot:
        write_file(plot, rendered(finds_figure(judged.curve, find), "png"), Kind.FIGURE)
        log.info(f"Wrote the plot to {plot}.")


def shares(given: Given) -> None:
    """Write the classes' shares, and their plot if it is asked for."""
    (project, asked), plot = _questioned("shares", given), given["plot"]
    _check_output("plot", plot, ".png", Kind.FIGURE, project)
    learner = project.learner()
    log.info(project.progress())
    found = Survey(learner).shares(project.covariates(asked.by), asked.versus, asked.population)
    log.info(f"The shares and their 90% intervals are of {pictures.scope(asked.population)}.")
    table = pictures.as_written(found.table)
    shown = pictures.readable(table).to_string(index=False, max_rows=_MOST_SHOWN)
    _write_finding(table, found.draws, shown, given)
    if plot:
        write_file(plot, rendered(pictures.draw(table, asked.population), "png"), Kind.FIGURE)
    _say_written("shares", given)


def regress(given: Given) -> None:
    """Write the coefficients of a regression of the true class."""
    project, (*_, formula) = _questioned("regress", given)
    assert formula is not None
    learner = project.learner()
    log.info(project.progress())
    table, draws, _ = Survey(learner).regression(formula, project.covariates(formula.columns))
    log.info(f"The coefficients are log odds, with 90% intervals for {pictures.scope(True)}.")
    shown = pictures.significant(table, 3).to_string(index=False)
    _write_finding(pictures.significant(table, 6).astype(table.dtypes), draws, shown, given)
    _say_written("coefficients", given)


def coders(given: Given) -> None:
    """Write each item's label from its votes, and say how reliable the coders are."""
    project, _ = _questioned("coders", given)
    if len({coder for ballot in project.labelled.log.votes.values() for coder in ballot}) < 2:
        raise InputError(
            "The labels are by fewer than two coders. Name the coders' column with --coder, add "
            "--coder-per-file, or repeat --label for a column of each coder."
        )
    learner, places = project.learner(), pd.unique(project.places_as_written())
    panel, said = learner.panel, agreement_report(learner.log, learner.panel)
    if given["draws"] and panel is None:
        raise InputError("--draws needs the model of the coders, and here their majority counts.")
    table = vote_table(learner.log) if panel is None else panel.table
    table = table.loc[places[np.isin(places, table.index)]]
    table.insert(0, "id", project.labelled.pool.ids[table.index])
    if not given["out"]:
        log.info(said)
    table["label"] = objects("" if each is None else label_cell(each) for each in table["label"])
    _write_finding(table.round(6), None if panel is None else panel.model.exported, said, given)
    _say_written("items", given)


def report(given: Given) -> None:
    """Write one page on the job."""
    project, asked = _questioned("report", given)
    write_file(given["out"], Report(project, asked, given["examples"]).page(), Kind.REPORT)
    log.info(f"Wrote the report to {given['out']}.")


def _questioned(command: str, given: Given) -> tuple[ClassProject, ReportOptions]:
    """Open a job with the columns that a question names, and check the outputs before any work."""
    formula = Formula(given["formula"]) if given.get("formula") else None
    if command == "regress" and formula is None:
        raise InputError("--formula is empty. Give one such as 'complaint ~ region'.")
    by = tuple(dict.fromkeys(filter(None, given.get("by", ()))))
    asked = ReportOptions(by, given.get("versus") or None, given.get("population", False), formula)
    columns = [*(split_period(name)[0] for name in by), *(formula.columns if formula else ())]
    project = open_project(*job_options(given | {"covariates": tuple(dict.fromkeys(columns))}))
    if not isinstance(project, ClassProject):
        raise InputError(f"`stanal {command}` is for classes, and not for tags.")
    if formula is not None:
        formula.outcome = project.source.current_name(formula.outcome)
    _check_output("draws", given.get("draws"), ".nc", Kind.DRAWS, project)
    if command == "report":
        _check_output("out", given["out"], ".html", Kind.REPORT, project)
    else:
        protect(given["out"], Kind.ROWS, project.inputs)
        check_table_path(given["out"])
    return project, asked


def _check_output(
    option: str, path: Path | None, ending: str, kind: Kind, project: Project
) -> None:
    if path and path.suffix.lower() != ending:
        raise InputError(
            f"This is a {ending[1:].upper()} file, so end --{option} {path} in {ending}."
        )
    protect(path, kind, project.inputs)


def _write_finding(table: pd.DataFrame, draws: Exported | None, shown: str, given: Given) -> None:
    """Write a table and any draws. If the table goes to a file, print it as people read it."""
    write_table(table, given["out"])
    if given["draws"] and draws:
        write_file(given["draws"], draws.to_netcdf(), Kind.DRAWS)
    if given["out"]:
        show(shown)


def _say_written(what: str, given: Given) -> None:
    if written := [str(given[name]) for name in ("out", "plot", "draws") if given.get(name)]:
        log.info(f"Wrote the {what} to {' and '.join(written)}.")


def label(given: Given) -> None:
    """Run a session of labelling in the terminal."""
    from stanal.cli.terminal import Menu, run_session

    project = resumed(*job_options(given))
    if not isinstance(project, ClassProject):
        raise InputError("`stanal label` is for classes. To tag sentences, use `stanal serve`.")
    project.estimator()
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("`stanal label` needs a terminal. To label in a file, use `select`.")
    if len(project.labelled.pool.classes) < 2:
        raise InputError("Name the classes to choose from, as in --classes pos,neg.")
    with live_session(project, given["target"], find=given["find"]) as session:
        pool, source = project.labelled.pool, project.source
        run_session(session, pool, Menu(pool.classes, source.definitions, source.multi_label))


def serve(given: Given) -> None:
    """Serve the labelling page until the user stops it."""
    from stanal.web.desk import Desk
    from stanal.web.server import listening, run_server

    source, options = job_options(given)
    if source.out is None:
        if not (folders := [each for each in source.labels if each.is_dir()]):
            raise InputError("Name the file for the answers, as in --out labels.csv.")
        with quietly(silent=True):
            is_tagging = isinstance(open_project(source, options), TagProject)
        source = replace(source, out=folders[-1] / f"page.{'jsonl' if is_tagging else 'csv'}")
    project = resumed(source, options)
    if isinstance(project, TagProject):
        project.check_for_a_page(given["overlap"])
    audit, find = given["audit"], given["find"]
    audit = (0 if given["target"] or find else _SERVED_AUDIT) if audit is None else audit
    with (
        listening(given["host"], given["port"]) as socket,
        live_session(project, given["target"], audit, given["overlap"], find) as session,
        closing(Desk(project, session, source, given["blind"], given["goal"], find)) as desk,
    ):
        run_server(desk, socket, given["host"], not given["no_browser"])


def domains(given: Given) -> None:
    """Run the study of sharing across domains."""
    models = given.pop("models")
    project = open_project(*job_options(given | {"model": models[0] if models else None}))
    if not models:
        source, model = project.source, str(project.options.model)
        both = model == "logistic" and not (
            source.from_columns or source.multi_label or any(source.side)
        )
        models = ("logistic", "naive-bayes") if both else (model,)
    estimators = _estimators(project, models)
    _report(
        stanal.studies.study_domains(models=estimators, **_corpus(project), **_design(given)), given
    )


def active(given: Given) -> None:
    """Run the study of active learning."""
    models = given.pop("models")
    project = open_project(*job_options(given | {"model": models[0] if models else None}))
    estimators = _estimators(project, models or (str(project.options.model),))
    _report(
        stanal.studies.study_active(model=estimators, **_corpus(project), **_design(given)), given
    )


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
    from stanal.studies.domains import TABLES

    source, options, out = project.source, project.options, project.source.out
    assert out is not None
    outputs = {(out / f"{name}.csv").resolve() for name in ("results", "summary", *TABLES)}
    if clash := [path for path in project.inputs if path.resolve() in outputs]:
        raise InputError(f"The study would overwrite its input {clash[0]}. Choose another --out.")
    (pool, _, answers, _), features = project.truth(), None
    if not isinstance(project, TagProject):  # a tagger has them among its arguments
        is_encoded = options.encoder or source.vectors
        features = options.recipe(source, counts=False) if is_encoded else options.features
    return {
        "X": pool.X,
        "y": answers.supported_labels,
        "domains": pool.domains_if_any,
        "features": features,
        "seed": options.seed,
        "out": out,
    }


def _estimators(project: Project, models: tuple[str, ...]) -> dict[str, StanEstimator]:
    """Make each model with the settings that it has, and refuse a setting that none has."""
    known = {name: setting_names(kind_of(name)) for name in models}
    anywhere, options = set().union(*known.values()), project.options
    estimators: dict[str, StanEstimator] = {}
    for name, accepted in known.items():
        settings = {k: v for k, v in options.settings.items() if k in accepted or k not in anywhere}
        transductive = options.transductive and (
            "transductive" in accepted or "transductive" not in anywhere
        )
        mine = replace(options, model=name, settings=settings, transductive=transductive)
        if name == "crf":
            estimators[name] = TagProject(project.source, mine, project.files).estimator()
        else:  # a class such as NA has been declared by now
            odd = no_answers(project.as_written.pool.classes)
            classes = [*project.source.classes, *odd] if is_program(name) else odd
            source = project.source
            if "guess_columns" in anywhere - accepted:
                source = replace(source, guess=(), confidence=(), predictor=())
            estimators[name] = mine.estimator(source, classes=classes or None)
    return estimators


def _report(study: "stanal.studies.Study", given: Given) -> None:
    show(study.answer)
    log.info(f"Wrote report.html, with its tables and figures, to {given['out']}.")
