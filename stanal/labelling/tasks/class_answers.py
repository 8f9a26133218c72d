"""Classes from a label file: a batch that was filled in, or an annotation tool's export."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from stanal.errors import InputError
from stanal.features.text import folded
from stanal.files import label_studio
from stanal.files.cells import as_cell, from_text
from stanal.files.header import column_key
from stanal.files.records import field, read_records
from stanal.files.spans import ID
from stanal.files.stamp import STAMP, Stamp
from stanal.files.tables import Table, read_table
from stanal.files.text import extension, members
from stanal.labelling.answers import Answer
from stanal.labelling.pool import Pool, Source, file_names
from stanal.labelling.tasks.label_column import class_set, read_classes, read_coders, unless_missing
from stanal.labelling.tasks.row_finder import Entry, RowFinder
from stanal.labelling.votes import Label, respelled
from stanal.messages import listed, log, quietly

_CURE = (
    "A label file needs the columns id and label, as `stanal select` writes them. --id and --label "
    "name others."
)


def read_answers(path: Path, pool: Pool, source: Source) -> tuple[Pool, list[Answer]]:
    finder, answers, strangers = RowFinder(pool), [], []
    for entry in _file_entries(path, source):
        rows = finder.rows(entry)
        if entry.label is not None and not finder.has_its_text(entry, rows[0]):
            strangers.append((entry, pool.texts[rows[0]]))
        stamp = Stamp.read(entry.stamp)
        answers.append(Answer(entry.place, rows, entry.label, entry.role, stamp, entry.coder))
    if strangers:
        entry, own = strangers[0]
        log.warning(
            f"Warning: {entry.place}: the text is {entry.text[:40]!r}, but in the data the id "
            f"{entry.id!r} has {own[:40]!r} ({len(strangers)} such). The labels go by id, so they "
            "are wrong if the data were renumbered."
        )
    if all(answer.label is None for answer in answers):
        log.info(f"{path} holds no labels yet. Fill in its label column.")
    return pool, answers


def label_files_name_it(source: Source) -> bool:
    """Whether --label names a column or a control of some label file, if not of the data."""
    for path in (part for whole in source.labels for part in members(whole)):
        if tasks := _tasks(path, source):
            if label_studio.has_control(tasks, source.label):
                return True
        elif tasks is None:
            with quietly(silent=True):
                if _table(path, source).find(source.label):
                    return True
    return False


def _file_entries(path: Path, source: Source) -> list[Entry]:
    """In a zip from doccano each member has a file, under the same name in every export.

    People who each run a tool of their own are all its first user, so there the file names them.
    """
    files = tuple(dict.fromkeys(source.labels))
    own_name = file_names(files)[files.index(path)]
    parts = {part: own_name if part == path else file_names((part,))[0] for part in members(path)}
    entries = [entry for part, name in parts.items() for entry in _entries(part, source, name)]
    if not source.coder and len({entry.coder for entry in entries} - {""}) == 1:
        return [entry._replace(coder=folded(own_name)) for entry in entries]
    return entries


def _entries(path: Path, source: Source, coder: str) -> Iterator[Entry]:
    if (tasks := _tasks(path, source)) is None:
        yield from _table_entries(_table(path, source), source, coder)
        return
    for place, data, annotations in label_studio.chosen_classes(tasks, path, source.label):
        names = [as_cell(field(data, key)).strip() for key in (ID, source.id, "id") if key]
        if not any(names):
            raise InputError(
                f"{place}: not a task from `stanal select --format label-studio`. Export the "
                f"project as JSON, with {ID} in the data of each task."
            )
        role, stamp = (as_cell(field(data, key)) for key in ("role", STAMP))
        texts = _text_columns(partial(_key_in, data), source)
        text = "\n".join(as_cell(field(data, key)) for key in texts)
        entry = Entry(place, next(filter(None, names)), None, role, text, stamp, "")
        yield from _annotated(entry, annotations, source) if annotations else [entry]


def _annotated(
    entry: Entry, annotations: list[tuple[str, list[str]]], source: Source
) -> Iterator[Entry]:
    """The entries of a task. With several classes a text, to submit no choice means none."""
    for annotator, choices in annotations:
        names = sorted({as_cell(choice).strip() for choice in choices})
        if len(names) > 1 and not source.multi_label:
            raise InputError(
                f"{entry.place}: the id {entry.id!r} is labelled {listed(names)}. Add "
                "--multi-label, or keep one label in Label Studio and export again; if the project "
                "asks several questions, name one with --label."
            )
        label = class_set(names, entry.place) if source.multi_label else "".join(names)
        coder = folded(annotator) if source.has_coders else ""
        yield entry._replace(label=unless_missing(label, source.missing), coder=coder)


def _text_columns(find: Callable[[str], str | None], source: Source) -> list[str]:
    """Those that the data have their texts in, or else that of a batch."""
    for names in (source.text or ["text"], ["text"]):
        if all(found := list(map(find, names))):
            return list(filter(None, found))
    return []


def _key_in(data: dict, key: str) -> str | None:
    return key if field(data, key) else None


def _tasks(path: Path, source: Source) -> list | None:
    """Those of Label Studio's full export, or None if the file is not one."""
    if extension(path) != ".json":
        return None
    records = read_records(path, source.label_encodings)
    return records if all(label_studio.is_task(record) for _, record in records) else None


def _table(path: Path, source: Source) -> Table:
    wanted: tuple = (ID, "id", "label", "annotation_id", source.id, source.label, source.coder)
    wanted += source.text or ()
    return read_table(path, wanted, None, source.label_encodings, exact=source.multi_label)


def _table_entries(table: Table, source: Source, own_name: str) -> Iterator[Entry]:
    if table.find("annotation_id"):
        log.info(
            f"{table.path} is a flat export, which leaves out tasks that were skipped, so they "
            "may be offered again. Label Studio's export as JSON has them."
        )
        if table.cells.empty:
            return
    ids = table.find(ID) or table.require(source.id, "id", cure=_CURE)
    labels = _labels(table, source)
    coders = read_coders(table, source, own_name, [label is not None for label in labels])
    texts = _text_columns(table.find, source)
    columns: list[Sequence[str | None]] = [[ids], [table.find("role")], texts, [table.find(STAMP)]]
    rows = table.cells.to_dict("records")
    for place, row, label, coder in zip(table.places(), rows, labels, coders, strict=True):
        name, role, text, stamp = (
            "\n".join(from_text(row[column].strip()) for column in each if column)
            for each in columns
        )
        yield Entry(place, name, label, role.lower(), text.strip(), stamp, coder)


def _labels(table: Table, source: Source) -> list[Label | None]:
    """With --keep our tables have the data's column of labels too. Either may be filled in."""
    columns = [table.require(source.label, "label", cure=_CURE)]
    if table.find(STAMP, "gibbs_error") and "label" in table.cells:
        keys = {"label", column_key(source.label or "label")}
        alike = (name for name in table.cells if column_key(name) in keys)
        columns = list(dict.fromkeys(["label", *alike]))
    read = zip(*(read_classes(table, column, source) for column in columns), strict=True)
    given = (next((label for label in own if label is not None), None) for own in read)
    return [None if label is None else respelled(label, from_text) for label in given]
