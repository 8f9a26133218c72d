"""A job as its files hold it. The commands, the terminal and a web page are equal clients of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.data.labels import class_counts
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, fit_of, model_of, with_fit, with_settings
from stanal.estimators.catalogue import is_program
from stanal.estimators.coders import coder_name
from stanal.estimators.facades import OwnProgram
from stanal.features.text import folded, name_key
from stanal.formats.output import Kind, protect
from stanal.formats.stamp import LAYOUT, Stamp
from stanal.formats.text import zip_members
from stanal.labelling.audit import Frame, refuse_wrong_labels
from stanal.labelling.coders import (
    Panel,
    earlier_labels,
    rows_in_conflict,
    rows_of_class,
    voted_rows,
)
from stanal.labelling.learner import Learner
from stanal.labelling.log import NO_VERDICTS, Answer, LabelLog, Role, Verdicts
from stanal.messages import listed, log
from stanal.models.model import Fit
from stanal.project.batches import PAGE, Batch, BatchOptions, Format, check_name, dealt
from stanal.project.class_names import domains_spelled_alike, label_digest, respelled
from stanal.project.label_files import in_order_of_counting, label_files, with_coders
from stanal.project.options import ModelOptions, Source
from stanal.project.pool import Entry, LabelFile, Pool, file_names, refuse_one_a_row
from stanal.project.stamps import (
    ClassesOffered,
    audit_draws,
    audit_stamps,
    class_digests,
    pool_mark,
    with_rank,
    with_ranks,
)

ModelT = TypeVar("ModelT", bound=StanEstimator)
_NAMED_IN_EVERY_ROW = 200  # characters of the classes' names. More stand only in the first stamp.
# A model file keeps these, to read new data as it read its own.
_READ_OPTIONS = (
    "id",
    "text",
    "label",
    "domain",
    "domain_per_file",
    "coder",
    "coder_per_file",
    "votes",
    "formerly",
    "missing",
)


class Labelled(NamedTuple):
    """A pool, and all that its files say of it, in the order in which that counts."""

    pool: Pool
    entries: list[Entry]
    log: LabelLog
    declared: tuple[str, ...]  # the classes that the options or the latest batch name

    def take(self, rows: np.ndarray) -> "Labelled":
        """Give these rows with their entries, numbered anew."""
        place = np.full(len(self.pool.ids), -1)
        place[rows] = np.arange(len(rows))
        moved = (entry._replace(row=int(place[entry.row])) for entry in self.entries)
        entries = [entry for entry in moved if entry.row >= 0]
        return Labelled(self.pool.take(rows), entries, log_of(entries, len(rows)), self.declared)


class Scoring(NamedTuple):
    """What `evaluate` is asked for."""

    seed: int = 0
    sigma: float = 0.0
    against: Path | None = None  # a model file to compare with


class Predicting(NamedTuple):
    """What `predict` is asked for."""

    explain: bool = False
    scheduler: str | None = None  # the address of a Dask cluster to predict on


class Project(ABC, Generic[ModelT]):
    """Files are read when first needed. There is a subclass for classes, and one for tags."""

    formats: ClassVar[Mapping[str | None, Format]]
    rows_are: ClassVar[str]

    def __init__(
        self,
        source: Source,
        options: ModelOptions | None = None,
        files: list[LabelFile] | None = None,
    ) -> None:
        self.source, self.options = source.with_codebook(), options or ModelOptions()
        self.files = label_files(source) if files is None else files

    @abstractmethod
    def estimator(self) -> ModelT:
        """Make the estimator that the options ask for."""

    @abstractmethod
    def chosen_features(self) -> str:
        """Give the name of the features that `--features auto` stands for, and say so."""

    @abstractmethod
    def progress(self) -> str:
        """Say how many rows there are, and how many of them have each label."""

    @abstractmethod
    def predict(self, model: ModelT, asked: Predicting) -> None:
        """Write the predictions of a fitted model for the data."""

    @abstractmethod
    def evaluate(self, model: ModelT, scoring: Scoring) -> pd.DataFrame:
        """Score a fitted model on the labelled rows that it was not fitted on."""

    @abstractmethod
    def _read_data(self) -> tuple[Pool, list[Entry]]:
        """Give the data's rows in their order, and their own labels as they are written."""

    @abstractmethod
    def _spelled(self, labelled: Labelled) -> Labelled:
        """Give each class one spelling in all the labels, and the pool its classes."""

    @abstractmethod
    def _sorting(self, labelled: Labelled) -> np.ndarray:
        """Order the rows so that the order of the files changes no fit, and breaks no tie."""

    @abstractmethod
    def _check_round(self, asked: BatchOptions) -> str:
        """Refuse what cannot be done before any work is, and give the strategy's name."""

    @abstractmethod
    def _start_round(self, asked: BatchOptions, strategy: str, can_learn: bool) -> None:
        """Refuse what these classes rule out, and say what is about to happen."""

    @abstractmethod
    def _fit(self, model: Any) -> Fit:
        """Fit the estimator's model on every label."""

    def _classes_by_name(self, pool: Pool) -> dict[str, str]:
        """Give the class of each name that a label may hold."""
        return {name: name for name in pool.classes}

    def _matched(self, pool: Pool, entries: list[Entry]) -> tuple[Pool, list[Entry]]:
        """Find the rows of entries that have none yet, and add any that are new to the pool."""
        return pool, entries

    def _understood(self, entries: list[Entry], declared: tuple[str, ...]) -> list[Entry]:
        """Take out of the labels what is no class."""
        return entries

    @property
    def has_coders(self) -> bool:
        """Whether the options or the layout of the labels tell coders apart."""
        return self.source.has_coders or any(entry.coder for entry in self.as_written.entries)

    @property
    def inputs(self) -> list[Path]:
        """The files that are read, and so are never to be written."""
        source, model = self.source, self.options.model
        program = Path(model) if model and is_program(model) else None
        others = filter(None, (source.codebook, source.vectors, program))
        return [*source.data, *(file.path for file in self.files), *others]

    @cached_property
    def as_written(self) -> Labelled:
        """The data's rows in their own order, with the labels of all the files."""
        source, (pool, entries) = self.source, self._read_data()
        given = [entry for file in self.files for entry in self._read_labels(file, pool)]
        pool, given = self._matched(pool, given)
        stamps = [entry.stamp for entry in given if entry.stamp.classes]
        latest = max(stamps[::-1], key=lambda stamp: stamp.round, default=Stamp())
        added = sorted({name for entry in given for name in entry.stamp.added})
        stamped = [*(() if source.classes else latest.classes), *added]
        stamped = [
            source.current_name(n) for n in stamped if name_key(n) not in source.missing_keys
        ]
        declared = tuple(dict.fromkeys([*source.classes, *stamped]))
        entries = self._understood([*entries, *given], declared)
        entries = with_coders(entries, source)
        if source.formerly:
            entries = [e._replace(label=respelled(e.label, source.current_name)) for e in entries]
        entries = in_order_of_counting(entries, pool.ids, source)
        labelled = self._spelled(Labelled(pool, entries, log_of(entries, len(pool.ids)), declared))
        if any(entry.stamp.version for entry in given):
            classes = self._classes_by_name(labelled.pool)
            offered = ClassesOffered(labelled.entries, classes, declared, source)
            entries = [entry._replace(classes=offered(entry)) for entry in labelled.entries]
            labelled = labelled._replace(entries=entries, log=log_of(entries, labelled.log.size))
        return labelled

    @cached_property
    def labelled(self) -> Labelled:
        """The same as every fit has them: each row once, and sorted."""
        pool = self.as_written.pool
        for grouping, names in pool.domains.items():
            cure = f"Check that {grouping!r} is the column for --domain."
            refuse_one_a_row(names.unique(), len(names), "domains", cure)
        return self.as_written.take(self._sorting(self.as_written))

    def learner(self) -> Learner:
        """Resume the labelling as the files now stand. Its rows are those of `labelled`."""
        model, (pool, entries, answers, _) = model_of(self._with_classes()), self.labelled
        # A setting that is given at its default value must not be shortened either.
        model = replace(model, chosen=model.chosen.union(self.options.settings))
        dataset = model.read(pool.X, answers.labels, pool.domains_if_any, by_content=True)
        learner = Learner.of(model, dataset, self.options.seed, self.source.votes or "model")
        learner.frame = Frame(learner.dataset, pool.added)
        if any(entry.stamp.find for entry in entries):
            mark = pool_mark(learner.frame)
            answers = with_ranks(answers, entries, pool.classes, mark, self.source)
        learner.log = answers.extended(
            draws=audit_draws(entries, learner.frame, pool, learner.seed)
        )
        learner.settle()
        refuse_wrong_labels(learner.log, learner.kind)
        self.labelled = with_verdicts(self.labelled, learner.log.verdicts)
        return learner

    def truth(self) -> Labelled:
        """Give `as_written` with labels to score a classifier by, which has no say in them."""
        labelled, verdicts = self.as_written, NO_VERDICTS
        answers, order = labelled.log, np.argsort(labelled.pool.ids, kind="stable")
        if self.source.votes != "majority" and (answers.conflicts & ~answers.reviewed).any():
            rows, judging = order[voted_rows(answers)[order]], np.ones(answers.size, dtype=bool)
            panel = Panel.of(answers, rows, None, judging, self.options.seed)
            verdicts = NO_VERDICTS if panel is None else panel.verdicts
        return with_verdicts(labelled, verdicts)

    def stamp(self, learner: Learner) -> Stamp:
        """Give what every row of a batch that is made now says of it."""
        under = class_digests(learner.kind.classes)
        answers = len(learner.log.answers)
        return Stamp(LAYOUT, Role.QUERY, answers, under=under, classes=self.labelled.declared)

    def write_batch(self, asked: BatchOptions, form: Format | None = None) -> None:
        """Write the next batch to label, or one for each coder of a team.

        `form` is for a format that is not among this project's own.
        """
        source, form = self.source, form or self.formats[asked.format]
        if source.team and source.out is None:
            raise InputError("--for writes a file for each coder. Name them with --out round1.csv.")
        if asked.overlap and len(source.team) < 2:
            raise InputError("--overlap gives rows to two coders. Name them, as in --for ana,ben.")
        for out in source.outputs:
            protect(out, Kind.ROWS, self.inputs)
        self.estimator()  # so that a mistake in the options shows before any work is done
        strategy = self._check_round(asked)
        for out in source.outputs if asked.format else ():
            check_name(str(asked.format), out)
        whole = self._next_batch(asked, strategy)
        batches, is_mixed = [whole], bool(source.team or asked.blind or asked.format == PAGE)
        if is_mixed:
            batches = dealt(whole, source.team or [""], asked.overlap, self.options.seed)
        pairs = zip(batches, source.outputs, strict=True)
        written = [(batch, out) for batch, out in pairs if batch.stamps or not source.team]
        for batch, out in written:
            form.write(_naming_classes_once(batch), out, source)
        if source.out and whole.stamps:
            if audited := np.maximum.accumulate(whole.having(Role.AUDIT)).sum():
                where = f"{audited} of the" if is_mixed else f"The last {audited}"
                log.info(
                    f"{where} {self.rows_are} are the audit sample, which is drawn at random. "
                    "Label them all, since each that is left out widens the intervals."
                )
            folders = {path.resolve(): path for path in source.labels if path.is_dir()}
            way_back = "pass it back with --labels" + ", beside the others" * bool(source.labels)
            if not asked.format and source.out.resolve().parent in folders:
                way_back = "save it where it is"
            elif folders:
                way_back = f"put the labelled file in the folder {next(iter(folders.values()))}"
            said = ", and ".join(f"{len(b.stamps)} {self.rows_are} to {out}" for b, out in written)
            log.info(f"Wrote {said}. {form.next_step}, and {way_back}.")

    def fit(self) -> ModelT:
        """Fit on every label, and save the model unless it fails its checks in a longer run too."""
        source = self.source
        assert source.out is not None
        protect(source.out, Kind.MODEL, self.inputs)
        estimator = self._with_classes()
        if any(entry.role == Role.AUDIT for entry in self.labelled.entries) or self.has_coders:
            self.learner()  # it settles the votes, and refuses labels that the audit contradicts
        options = {name: getattr(source, name) for name in _READ_OPTIONS}
        options["decimal_marks"] = self.labelled.pool.decimal_marks
        fit = replace(self._fit(model_of(estimator)), read_options=options)
        with_fit(estimator, fit).save(source.out)
        return estimator

    def _with_classes(self) -> ModelT:
        """Give the estimator, with the classes that the files show."""
        estimator, (pool, _, answers, declared) = self.estimator(), self.labelled
        classes = list(pool.classes)
        if isinstance(estimator, OwnProgram):  # it may go by the order of those declared
            seen = class_counts(answers.labels[answers.known])
            classes = [c for c in dict.fromkeys([*declared, *classes]) if c in pool.classes]
            classes = [c for c in classes if c in declared or c not in seen]
        return with_settings(estimator, classes=classes)

    def _read_labels(self, file: LabelFile, pool: Pool) -> Iterator[Entry]:
        """Yield a label file's entries.

        In a zip from doccano each member has a file, under the same name in every export.
        """
        if file.path.suffix.lower() == ".html":
            raise InputError(
                f"{file.path} is a page, and holds no labels. Open it in the browser in which it "
                "was labelled, choose Save labels, and pass the file that this gives."
            )
        for part in zip_members(file.path):
            readings = (form.read(part, pool, self.source) for form in self.formats.values())
            member = "" if part == file.path else folded(file_names([part])[0])
            for entry in next(entries for entries in readings if entries is not None):
                yield entry._replace(file=file, annotator=entry.annotator or member)

    def _next_batch(self, asked: BatchOptions, strategy: str) -> Batch:
        learner, pool = self.learner(), self.labelled.pool
        if asked.per_domain and pool.cells is None:
            raise InputError(
                "--per-domain needs domains. Name their column with --domain, or drop it."
            )
        stamp, answers, audit = self.stamp(learner), learner.log, None
        if asked.audit:
            audit = learner.draw_audit(asked.audit, asked.per_domain, distinct=True)
        self._start_round(asked, strategy, learner.can_learn())
        if asked.relabel is not None or asked.conflicts:
            rows, suggestions = self._to_review(learner, asked), None
            stamps = [stamp._replace(role=Role.REVIEW)] * len(rows)
            earlier = earlier_labels(answers, rows)
        else:
            find = self.source.current_name(asked.find) if asked.find else None
            rows = learner.next_batch(asked.batch, strategy, asked.target, find)
            # In a search, a suggestion of the common class would only sway people to miss a find.
            suggestions = None if asked.blind or find else learner.suggest(rows, strategy)
            mark = pool_mark(learner.frame) if find else ""
            if blank := {
                a.source for a in answers.answers if find and a.rank and answers.skipped[a.row]
            }:
                log.info(
                    f"Fill in the blank rows of {listed(sorted(blank))} too: they rank higher."
                )
            stamps = [with_rank(stamp, learner.ranks.get(row), mark) for row in rows.tolist()]
            earlier = answers.labels[rows]
            if len(rows) < asked.batch:
                left = f"Only {len(rows)} {self.rows_are} are" if len(rows) else "Nothing is"
                log.info(f"{left} left to label.")
        settled = np.zeros(len(rows), dtype=bool)
        if audit is not None:
            rows, settled = np.append(rows, audit.rows), np.append(settled, audit.answered_by >= 0)
            serving = np.where(audit.answered_by >= 0, audit.answered_by, audit.rows)
            earlier = np.append(earlier, answers.labels[serving])
            stamps = stamps + audit_stamps(audit, learner.frame, stamp)
            # One more vote by the same coder would leave a tie as it is, so those are reviewed.
            for place in np.flatnonzero(
                (answers.tied | answers.unsupported)[rows] & np.isin(rows, audit.rows)
            ):
                stamps[place] = stamp._replace(role=Role.REVIEW)
                earlier[place] = earlier_labels(answers, rows[[place]])[0]
        stamps = [
            each._replace(was=label_digest(label))
            for each, label in zip(
                stamps, np.where(settled, earlier, answers.labels[rows]), strict=True
            )
        ]
        voters = objects(set(answers.votes.get(row, ())) for row in rows.tolist())
        people = voters, answers.verdicts.unreliable
        return Batch(pool.take(rows), stamps, suggestions, earlier, settled, *people, asked.blind)

    def _to_review(self, learner: Learner, asked: BatchOptions) -> np.ndarray:
        if asked.relabel is not None:
            name = self.source.current_name(asked.relabel)
            rows = rows_of_class(learner.log, name, self.labelled.pool.classes)
        elif self.has_coders:
            rows = rows_in_conflict(learner.log, learner.panel)
        else:
            raise InputError(
                "--conflicts needs to know the coders. Add --coder or --coder-per-file."
            )
        if asked.target is not None:
            rows = rows[learner.in_domain(asked.target)[rows]]
        log.info(
            f"{len(rows):,} rows are to be looked at again. One that is left blank stays as it is."
        )
        return rows[: asked.batch]


def _naming_classes_once(batch: Batch) -> Batch:
    """If the classes' names are long, leave them in the first row's stamp alone."""
    first, rest = batch.stamps[:1], batch.stamps[1:]
    return batch._replace(stamps=[*first, *map(without_long_names, rest)])


def without_long_names(stamp: Stamp) -> Stamp:
    """Leave the classes out of a stamp, if their names are too long to stand in every row."""
    is_short = sum(map(len, stamp.classes)) <= _NAMED_IN_EVERY_ROW
    return stamp if is_short else stamp._replace(classes=())


def with_verdicts(labelled: Labelled, verdicts: Verdicts) -> Labelled:
    """Give the log what the model of the coders has found, and say what follows from that."""
    pool, answers = labelled.pool, labelled.log
    answers = answers if verdicts == answers.verdicts else answers.decided(verdicts)
    if decided := verdicts.labels:
        log.info(f"The model of the coders decides {len(decided):,} rows on which they differ.")
        pool = replace(
            pool, classes=tuple(sorted({*pool.classes, *class_counts(decided.values())}))
        )
    if verdicts.unreliable:
        names, alone = (
            listed(map(coder_name, sorted(verdicts.unreliable))),
            answers.unsupported.sum(),
        )
        unused = f" {alone:,} rows have no other, and shape no fit or figure." * bool(alone)
        log.warning(
            f"Warning: the labels of {names} are unreliable.{unused} `stanal coders` says more."
        )
    if ties := pool.ids[answers.tied].tolist():
        log.info(
            f"The coders are tied on {len(ties):,} rows, which are left out: "
            f"{listed(sorted(ties), 3)}. Settle them with `stanal select --conflicts`."
        )
    return labelled._replace(pool=pool, log=answers)


def log_of(entries: list[Entry], size: int) -> LabelLog:
    """Make the log of these entries' answers, for a pool of this size."""
    answers = (
        Answer(e.row, e.label, e.coder, e.role, e.file.source, e.classes, e.note) for e in entries
    )
    return LabelLog(size, answers)


def domains_for(model: StanEstimator, pool: Pool, cure: str) -> pd.DataFrame | None:
    """Give the domains of rows that the model is to predict, spelled as its own are."""
    known = fit_of(model).domains.names.ravel()
    pool = replace(pool, domains=domains_spelled_alike(pool.domains, known))
    if pool.cells is None and len(model.domains_) > 1:
        raise InputError(
            f"The model has the domains {listed(model.domains_)}, but the data name none. {cure}, "
            "or use --domain or --domain-per-file."
        )
    given = pool.cells if fit_of(model).domains.groupings else None
    if given is not None and (new := sorted(set(given) - set(model.domains_))):
        log.info(f"The model has not seen the domain {listed(new)}, and predicts it as a new one.")
    return pool.domains_if_any


def unseen_rows(seen: np.ndarray, rows_are: str) -> np.ndarray:
    """Give the rows to be scored, from a mask of those that a model was fitted on."""
    if seen.all():
        raise InputError(
            f"The model was fitted on all {len(seen)} of the labelled {rows_are}, so they cannot "
            "score it. Give it other labelled data, or ask `stanal status`, which keeps an audit "
            "sample out of its fit."
        )
    if seen.any():
        log.info(f"The model was fitted on {seen.sum()} of these {rows_are}, which are left out.")
    return np.flatnonzero(~seen)
