"""Classes from a label file: a batch that was filled in, or an annotation tool's export."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from stanal.errors import InputError
from stanal.files import label_studio
from stanal.files.cells import as_cell, from_text
from stanal.files.records import field, read_records
from stanal.files.spans import ID
from stanal.files.stamp import STAMP, Stamp
from stanal.files.tables import Table, read_table
from stanal.files.text import extension, members
from stanal.labelling.pool import Answer, Pool, Source
from stanal.labelling.tasks.label_column import given_class, read_classes
from stanal.labelling.tasks.row_finder import Entry, RowFinder
from stanal.messages import log, quietly

_CURE = (
    "A label file needs the columns id and label, as `stanal select` writes them. --id and --label "
    "name others."
)


def read_answers(path: Path, pool: Pool, source: Source) -> tuple[Pool, list[Answer]]:
    finder, answers, strangers = RowFinder(pool), [], []
    for entry in (entry for part in members(path) for entry in _entries(part, source)):
        rows = finder.rows(entry)
        if entry.label and not finder.has_its_text(entry, rows[0]):
            strangers.append((entry, pool.texts[rows[0]]))
        stamp = Stamp.read(entry.stamp)
        answers.append(Answer(entry.place, rows, entry.label or None, entry.role, stamp))
    if strangers:
        entry, own = strangers[0]
        log.warning(
            f"Warning: {entry.place}: the text is {entry.text[:40]!r}, but in the data the id "
            f"{entry.id!r} has {own[:40]!r} ({len(strangers)} such). The labels go by id, so they "
            "are wrong if the data were renumbered."
        )
    if not any(answer.label for answer in answers):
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


def _entries(path: Path, source: Source) -> Iterator[Entry]:
    if (tasks := _tasks(path, source)) is None:
        yield from _table_entries(_table(path, source), source)
        return
    for place, data, label in label_studio.chosen_classes(tasks, path, source.label):
        names = [as_cell(field(data, key)).strip() for key in (ID, source.id, "id") if key]
        if not any(names):
            raise InputError(
                f"{place}: not a task from `stanal select --format label-studio`. Export the "
                f"project as JSON, with {ID} in the data of each task."
            )
        role, stamp = (as_cell(field(data, key)) for key in ("role", STAMP))
        texts = _text_columns(partial(_key_in, data), source)
        text = "\n".join(as_cell(field(data, key)) for key in texts)
        label = given_class(as_cell(label).strip(), source.missing)
        yield Entry(place, next(filter(None, names)), label, role, text, stamp)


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
    wanted = (ID, "id", "label", "annotation_id", source.id, source.label, *(source.text or ()))
    return read_table(path, wanted, None, source.label_encodings)


def _table_entries(table: Table, source: Source) -> Iterator[Entry]:
    if table.find("annotation_id"):
        log.info(
            f"{table.path} is a flat export, which leaves out tasks that were skipped, so they "
            "may be offered again. Label Studio's export as JSON has them."
        )
        if table.cells.empty:
            return
    ids = table.find(ID) or table.require(source.id, "id", cure=_CURE)
    labels = read_classes(table, table.require(source.label, "label", cure=_CURE), source.missing)
    texts = _text_columns(table.find, source)
    columns: list[Sequence[str | None]] = [[ids], [table.find("role")], texts, [table.find(STAMP)]]
    rows = table.cells.to_dict("records")
    for place, row, label in zip(table.places(), rows, labels, strict=True):
        name, role, text, stamp = (
            "\n".join(from_text(row[column].strip()) for column in each if column)
            for each in columns
        )
        yield Entry(place, name, from_text(label), role.lower(), text.strip(), stamp)
