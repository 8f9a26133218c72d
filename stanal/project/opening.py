"""Open the kind of project that the options and the files call for, or a live session on it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from stanal.data.inputs import column_list
from stanal.data.labels import missing_marks
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator
from stanal.estimators.crf import Tagger
from stanal.formats.conll import holds_entity_tags, split_lines
from stanal.formats.output import protect
from stanal.formats.sentences import COLUMN_FILES
from stanal.formats.stamp import Stamp
from stanal.formats.tables import TABLES
from stanal.formats.text import extension, read_bytes
from stanal.labelling.kinds import LabelKind
from stanal.labelling.live import AuditTurns, LiveSession
from stanal.labelling.log import Answer, LabelLog, Role
from stanal.messages import log
from stanal.project.class_names import label_digest
from stanal.project.classes import ClassProject
from stanal.project.journal import (
    ColumnsJournal,
    CsvJournal,
    FileJournal,
    SpanJournal,
    locked,
)
from stanal.project.label_files import label_files
from stanal.project.options import ModelOptions, Source
from stanal.project.project import Project, without_long_names
from stanal.project.stamps import class_digests, pool_mark, with_rank
from stanal.project.tags import TagProject


def open_project(source: Source, options: ModelOptions) -> Project:
    """Open a job's files.

    Without --model, files of tokens get the tagger, and any others the logistic model.
    """
    source, files = _completed(source, options), label_files(source)
    if options.model is None:
        token_files = not source.columns and (
            all(map(_holds_tokens, source.data)) or any(_holds_tokens(each.path) for each in files)
        )
        options = replace(options, model="crf" if source.tag_column or token_files else "logistic")
    return (TagProject if options.model == "crf" else ClassProject)(source, options, files)


def project_for(model: StanEstimator, source: Source, options: ModelOptions) -> Project:
    """Open the data that a fitted model is to predict, or to be scored on."""
    kind = TagProject if isinstance(model, Tagger) else ClassProject
    return kind(_completed(source, options), options)


def _completed(source: Source, options: ModelOptions) -> Source:
    """Add what the model's options say of how the files are read."""
    marks = map(str, missing_marks(options.settings.get("missing_label", ())))
    from_columns = options.features == "columns"
    row_data = tuple(map(str, column_list(options.settings.get("row_data"))))
    missing = (*source.missing, *marks)
    return replace(source, from_columns=from_columns, missing=missing, row_data=row_data)


def _holds_tokens(path: Path) -> bool:
    if extension(path) in (*TABLES, *COLUMN_FILES):
        return extension(path) in COLUMN_FILES
    if not path.is_file() or extension(path) == ".zip":  # a pipe can be read only once
        return False
    start = read_bytes(path)[:20_000].decode(errors="replace")
    return holds_entity_tags(split_lines(start)[:-1])


# ------------------------------------------------------------------------------------------------
# Open a live session on a job's files, for the terminal or for the labelling page.

_NAMING_EVERY = 20  # rows


def resumed(source: Source, options: ModelOptions) -> Project:
    """Open a job with the answers that its `out` holds already."""
    out = source.out
    earlier = (out,) if out and out.is_file() and out.stat().st_size else ()
    project = open_project(replace(source, labels=(*source.labels, *earlier), team=()), options)
    if earlier:
        log.info(f"It goes on from the answers in {out}.")
    return project


@contextmanager
def live_session(
    project: Project,
    target: str | None,
    audit: int = 0,
    overlap: float = 0.0,
    find: str | None = None,
) -> Iterator[LiveSession]:
    """Give a session whose answers go to the job's `out`, which no other may write meanwhile.

    It mixes in audit rows until the sample has `audit` of them.
    """
    source, out = project.source, project.source.out
    assert out is not None
    kinds: dict = {".csv": partial(CsvJournal, coder_column=source.coder)}
    if isinstance(project, TagProject):
        kinds = {".jsonl": SpanJournal, ".conll": ColumnsJournal}
    if out.suffix.lower() not in kinds:
        raise InputError(
            f"Each answer is added to --out {out} as it is given, so end its name in "
            f"{' or '.join(kinds)}."
        )
    project.estimator()
    protect(out, None, filter(None, (*source.data, source.codebook, source.vectors)))
    with locked(out):
        learner = project.learner()
        log.info(project.progress())
        sought = learner.kind.sought(source.current_name(find)) if find else None
        common, kind, before = project.stamp(learner), learner.kind, learner.log
        turns = AuditTurns.planned(learner, audit)
        added = {name for entry in project.labelled.entries for name in entry.stamp.added}
        stamps = _Stamps(common, kind, before, turns, pool_mark(learner.frame), added)
        journal: FileJournal = kinds[out.suffix.lower()](out, project.labelled.pool, stamps)
        with closing(LiveSession(learner, journal, target, turns, overlap, sought)) as session:
            try:
                yield session
            finally:
                count = (
                    "1 new label is" if session.given == 1 else f"{session.given} new labels are"
                )
                log.info(f"{count} in {out}. The same command resumes.")


class _Stamps:
    """It gives each answer's stamp. That of an audit row says how far the sample had come."""

    def __init__(
        self,
        common: Stamp,
        kind: LabelKind,
        before: LabelLog,
        turns: AuditTurns,
        pool: str,
        added: set[str],
    ) -> None:
        self._common, self._kind, self._turns, self._pool = common, kind, turns, pool
        self._labels, self._as_before = before.labels, {*kind.classes} - added
        self._places: dict[int, int] = {}  # of the rows, in the order of their first answers

    def __call__(self, answer: Answer) -> Stamp:
        used = () if answer.label is None else self._kind.counts([answer.label])
        added = {*used} - self._as_before
        if added and not self._common.classes:  # or it would be the only class that is declared
            added |= self._as_before
        # Long names are repeated only now and then, in case the first row is taken out.
        place = self._places.setdefault(answer.row, len(self._places))
        common = without_long_names(self._common) if place % _NAMING_EVERY else self._common
        stamp = common._replace(
            role=answer.role or Role.QUERY,
            coder=answer.coder,
            is_signed=True,
            was=label_digest(self._labels[answer.row]),
            under=class_digests(sorted(answer.classes or self._kind.classes)),
            added=tuple(sorted(added)),
        )
        if answer.role != Role.AUDIT:
            return with_rank(stamp, answer.rank, self._pool)
        turns = self._turns
        drawn = turns.drawn.get(answer.row, turns.drawn_before)
        cut = int(turns.lots.iloc[drawn - 1]) if drawn else -1
        return stamp._replace(
            seed=turns.seed, cut=cut, drawn=drawn, among=len(turns.lots), pool=self._pool
        )
