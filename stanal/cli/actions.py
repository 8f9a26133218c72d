"""What each command does."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from stanal.cli.request import Request
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.catalogue import load
from stanal.estimators.crf import ChainCRF
from stanal.estimators.findings import describe_fit
from stanal.files.output import check_table_path, show, write_table
from stanal.files.overwrite import Kind, protect
from stanal.files.stamp import Stamp, pool_mark
from stanal.labelling.candidates import labels_by_text
from stanal.labelling.journal import open_journal
from stanal.labelling.learner import Learner
from stanal.labelling.picker import Picker
from stanal.labelling.pool import Pool
from stanal.labelling.session import Session
from stanal.labelling.status import overview
from stanal.labelling.tasks.classes import Classes
from stanal.labelling.tasks.tags import Tags
from stanal.labelling.tasks.task import Batch, Output, Scoring, Task, read_labelled
from stanal.messages import log
from stanal.models.crf.strategies import PER_TOKEN

_READ_OPTIONS = ("id", "text", "label", "domain", "domain_per_file")  # which a model file keeps


def select(request: Request) -> None:
    output = Output(request.out, request.format)
    strategy = request.strategy + PER_TOKEN if request.per_token else request.strategy
    protect(request.out, Kind.ROWS, request.inputs)
    task, estimator = _task_and_estimator(request)
    task.check_round(strategy, output)
    pool, learner = _resume(task, estimator, request)

    audit = learner.audit(request.audit)
    task.start_round(pool, strategy, output, learner.can_learn())
    picks = learner.next_batch(request.batch, strategy, request.target)

    audit_labels = labels_by_text(learner.dataset, learner.labels, audit)
    stamp = Stamp(pool=pool_mark(pool.ids) if len(audit) else "", classes=request.classes)
    suggestions = learner.suggest(picks, strategy)
    batch = Batch(pool.take(picks), suggestions, pool.take(audit), audit_labels, stamp)
    task.write_batch(batch, request.batch, output)


def fit(request: Request) -> None:
    assert request.out is not None
    protect(request.out, Kind.MODEL, request.inputs)
    task, model = _task_and_estimator(request)
    pool = task.sorted_by_id(read_labelled(task, request))
    model.set_params(classes=list(pool.classes))
    task.fit(model, pool, frozenset(request.settings))
    model.read_options_ = {name: getattr(request, name) for name in _READ_OPTIONS}
    model.read_options_["decimal_marks"] = pool.decimal_marks
    model.save(request.out)
    if model.diagnostics_ is not None and model.diagnostics_.trusted:  # if not, the fit has warned
        log.info(model.diagnostics_)
    for finding in describe_fit(model):
        log.info(finding)
    log.info(f"Wrote the model to {request.out}.")


def predict(model_file: Path, request: Request) -> None:
    protect(request.out, None, [*request.inputs, model_file])
    model = load(model_file)
    task_for(model).write_predictions(model, request, request.out)


def evaluate(model_file: Path, request: Request) -> None:
    if request.settings.keys() - {"missing_label"}:
        raise InputError("The model is fitted already, so --set takes only missing_label here.")
    models = [model_file] if request.against is None else [model_file, request.against]
    protect(request.out, Kind.ROWS, [*request.inputs, *models])
    check_table_path(request.out)
    model, scoring = load(model_file), Scoring(request.seed, request.sigma, request.against)
    scores = task_for(model).scores(model, request, scoring)
    write_table(scores.round(4), request.out)


def status(request: Request) -> None:
    task, estimator = _task_and_estimator(request)
    pool, learner = _resume(task, estimator, request)
    show(overview(learner.dataset, learner.labels, learner.judge()))
    show("\n" + learner.status(request.goal).findings(pool.ids, pool.texts))


def label(request: Request) -> None:
    from stanal.cli.terminal import ask, keyboard

    out = request.out
    assert out is not None
    if request.model_name == "crf":
        raise InputError("`stanal label` is for classes. To tag sentences, use `select`.")
    task, estimator = _task_and_estimator(request)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("`stanal label` needs a terminal. To label in a file, use `select`.")
    protect(out, None, replace(request, labels=()).inputs)
    with open_journal(out) as journal:
        if out.exists() and out.stat().st_size:
            request = replace(request, labels=(*request.labels, out))
        pool, learner = _resume(task, estimator, request)
        if len(pool.classes) < 2:
            raise InputError("Name the classes to choose from, as in --classes pos,neg.")
        log.info(task.progress(pool))
        with closing(Picker(learner, pool.classes, request.target)) as picker, keyboard() as keys:
            session = Session(pool, journal, picker)
            try:
                session.run(lambda question: ask(question, pool.classes, keys))
            finally:
                log.info(f"{session.given} new labels are in {out}. The same command resumes.")


def task_for(estimator: StanEstimator) -> Task:
    return Tags() if isinstance(estimator, ChainCRF) else Classes()


def _task_and_estimator(request: Request) -> tuple[Task, StanEstimator]:
    """First, so that a mistake in the options shows before any work is done."""
    estimator = request.estimator(**request.feature_arguments())
    return task_for(estimator), estimator


def _resume(task: Task, estimator: StanEstimator, request: Request) -> tuple[Pool, Learner]:
    """The labelling as the files now stand. The learner's row numbers are those of the pool."""
    pool = task.sorted_by_id(read_labelled(task, request))
    estimator.set_params(classes=list(pool.classes))
    learner = Learner(estimator, pool.inputs, pool.labels, pool.domains_if_any, request.seed)
    # A setting that is given at its default value must not be shortened either.
    learner.effort = learner.effort._replace(insisted=frozenset(request.settings))
    return pool, learner
