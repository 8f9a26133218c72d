"""Open the kind of project that the options and the files call for."""

from dataclasses import replace
from pathlib import Path

from stanal.data.inputs import column_list
from stanal.data.labels import missing_marks
from stanal.estimators.base import StanEstimator
from stanal.estimators.crf import Tagger
from stanal.formats.conll import holds_entity_tags, split_lines
from stanal.formats.sentences import COLUMN_FILES
from stanal.formats.tables import TABLES
from stanal.formats.text import extension, read_bytes
from stanal.project.classes import ClassProject
from stanal.project.label_files import label_files
from stanal.project.options import ModelOptions, Source
from stanal.project.project import Project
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
