"""The formats of batches of texts to classify: a table, Label Studio and doccano."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from stanal.arrays import Json, objects
from stanal.data.guesses import is_pattern, matching
from stanal.data.labels import sets_from
from stanal.errors import InputError
from stanal.features.text import folded
from stanal.formats import doccano, label_studio
from stanal.formats.cells import JOINER, NO_CLASS, as_cell, as_shown, from_text, label_cell
from stanal.formats.header import column_key
from stanal.formats.output import emit, write_table
from stanal.formats.records import field, read_records
from stanal.formats.spans import ID
from stanal.formats.stamp import COPIED, LAYOUT, STAMP, Stamp
from stanal.formats.tables import Table, read_table
from stanal.formats.text import extension, zip_members
from stanal.labelling.log import Role
from stanal.messages import listed, log, quietly
from stanal.models.classifier import ClassFit
from stanal.project.batches import DOCCANO, LABEL_STUDIO, Batch, Format, write_tasks
from stanal.project.class_names import label_digest
from stanal.project.label_cells import (
    SUBMISSION,
    class_set,
    copied_rows,
    guess_digest,
    unopened_rows,
)
from stanal.project.label_columns import read_labels, wanted_columns
from stanal.project.matching import RowFinder
from stanal.project.options import Source
from stanal.project.pool import Entry, Pool, role_of

_SETTLED = "(labelled already; leave it blank)"
_NOTES = "coder_note", "note"  # the first is for data that have a column of the second name
_GUESS = {"suggestion": "", "probability": np.nan, "gibbs_error": np.nan}
_CURE = (
    "A label file needs the columns id and label, as `stanal select` writes them. --id and --label "
    "name others."
)


def _write_table(batch: Batch, path: Path | None, source: Source) -> None:
    table = _for_a_coder(_batch_table(batch, source), batch, source)
    if source.coder and column_key(source.coder) not in map(column_key, table):
        table.insert(table.columns.get_loc("label") + 1, source.coder, "")
    if source.coder and source.team:
        column = next(name for name in table if column_key(name) == column_key(source.coder))
        table[column] = [stamp.coder for stamp in batch.stamps]
    choices = {name: source.definitions.get(name, "") for name in batch.rows.classes}
    write_table(table, path, choices | ({NO_CLASS: ""} if source.multi_label else {}))


def _write_label_studio(batch: Batch, path: Path | None, source: Source) -> None:
    def classes(cell: str) -> list[str]:
        return [name for name in cell.split(JOINER) if name != NO_CLASS] if several else [cell]

    table, several = _batch_table(batch, source), source.multi_label
    pairs = zip(table["suggestion"], table["probability"], strict=True)
    guesses = [([] if np.isnan(chance) else classes(cell), chance) for cell, chance in pairs]
    configuration = label_studio.configuration(batch.rows.classes, False, several)
    tasks = _for_a_tool(_for_a_coder(table, batch, source))
    write_tasks(label_studio.class_tasks(tasks, guesses), configuration, path)


def _write_doccano(batch: Batch, path: Path | None, source: Source) -> None:
    table = _for_a_coder(_batch_table(batch, source), batch, source)
    emit(doccano.class_lines(_for_a_tool(table)), path)


def _batch_table(batch: Batch, source: Source) -> pd.DataFrame:
    """Lay a batch out as a table.

    No column shows the data's own labels, which would sway the answers or pass for them.

    Nor do audit rows have suggestions, since their answers are to judge those.
    """
    table = batch.rows.described().assign(label="", **_GUESS)
    table["role"] = objects(str(stamp.role) for stamp in batch.stamps)
    table.loc[batch.settled, "suggestion"] = _SETTLED
    if (reviewed := batch.having(Role.REVIEW)).any() and not batch.is_blind:
        earlier = np.where(reviewed, batch.earlier, "")
        table.insert(table.columns.get_loc("label") + 1, "earlier", earlier)
    for name, values in _guesses(batch, source.multi_label).items():
        picks = np.flatnonzero(batch.having(Role.QUERY))
        table.loc[picks, name] = values[picks] if isinstance(values, np.ndarray) else values
    table, guesses = table.round(4), table["suggestion"].where(batch.having(Role.QUERY), "")
    pairs = zip(batch.stamps, guesses, strict=True)
    stamps = (stamp._replace(guess=guess_digest(guess)) for stamp, guess in pairs)
    if batch.rows.table is not None:
        kept = batch.rows.table.copy()
        hidden = {column_key(name) for name in (*source.label_columns, source.coder) if name}
        hidden |= {"label"} if source.label is None else set()
        kept.loc[:, kept.columns.map(column_key).isin(hidden)] = ""
        unswayed = batch.having(Role.AUDIT) | batch.is_blind
        kept.loc[unswayed, kept.columns.map(column_key).isin(_opinions(kept, source))] = ""
        table = with_kept(table, kept, first=False)
    return table.assign(**{STAMP: objects(map(str, stamps))})


def _opinions(table: pd.DataFrame, source: Source) -> set[str]:
    """Give the keys of the data's columns that hold guesses, or say how sure those are."""
    names = [*source.guess, *source.confidence]
    patterns = (name for name in source.guess if is_pattern(name, table.columns))
    return set(map(column_key, [*names, *(c for each in patterns for c in matching(each, table))]))


def _for_a_coder(table: pd.DataFrame, batch: Batch, source: Source) -> pd.DataFrame:
    """Add room for a note. For a team, or blind, leave out all that a coder does not need."""
    theirs = () if batch.rows.table is None else batch.rows.table.columns
    note = _NOTES[0] if _NOTES[1] in map(column_key, theirs) else _NOTES[1]
    if not (source.team or batch.is_blind):
        table.insert(table.columns.get_loc("role") + 1, note, "")
        return table
    table.insert(table.columns.get_loc("label") + 1, note, np.where(batch.settled, _SETTLED, ""))
    table["suggestion"] = table["suggestion"].replace(_SETTLED, "")
    unneeded = [name for name in ("domain", "suggestion") if (table[name] == "").all()]
    return table.drop(columns=[*unneeded, "probability", "gibbs_error", "role"])


def _guesses(batch: Batch, several: bool) -> dict[str, np.ndarray | float]:
    if any(stamp.find for stamp in batch.stamps):
        return {}
    if batch.suggestions is None:  # every label is as likely as any other
        count = max(len(batch.rows.classes), 2)
        return {"gibbs_error": 1 - (0.5**count if several else 1 / count)}
    fit, proba, gibbs_errors = batch.suggestions
    if (chosen := batch.suggestions.chosen) is None or not isinstance(fit, ClassFit):
        return {"gibbs_error": gibbs_errors}
    return {
        "suggestion": chosen_cells(chosen, fit.classes),
        "probability": fit.predictive.outcome.likelihood(proba, chosen),
        "gibbs_error": gibbs_errors,
    }


def chosen_cells(chosen: np.ndarray, classes: Iterable) -> np.ndarray:
    """Write each row's class or classes as a cell, from a mask shaped (rows, classes)."""
    return objects(map(label_cell, sets_from(chosen, objects(classes))))


def _for_a_tool(table: pd.DataFrame) -> list[Json]:
    """Give what it is to show of each row, and to hand back."""
    notes = [name for name in _NOTES if name in table and (table[name] == "").all()]
    unshown = ["text", "label", *_GUESS, *notes]
    shown = table[["text", *table.columns.drop(unshown, errors="ignore")]]
    shown = shown.map(lambda cell: as_cell(as_shown(cell)))
    return shown.rename(columns={"id": ID}).to_dict("records")


def with_kept(
    ours: pd.DataFrame, theirs: pd.DataFrame, first: bool, apart: Collection[str] | None = None
) -> pd.DataFrame:
    """Join the data's columns to ours.

    Their columns come `first`, or last. Ours keep their names, and none of their cells is lost.

    Two columns of one name become one, unless they are `apart`: by default, if they are `clashing`.
    """
    ours, theirs = ours.reset_index(drop=True), theirs.reset_index(drop=True)
    apart = clashing(ours, theirs) if apart is None else apart
    for name in theirs.columns.intersection(ours.columns):
        if name not in apart:
            is_filled = theirs[name].map(str.strip) != ""
            ours[name] = theirs[name] = theirs[name].where(is_filled, ours[name])
            continue
        other = f"input_{name}"
        while other in theirs:
            other = f"input_{other}"
        log.info(f"The data's column {name!r} is kept as {other!r}, since stanal writes that name.")
        theirs = theirs.rename(columns={name: other})
    both = pd.concat([theirs, ours] if first else [ours, theirs], axis=1)
    return both.loc[:, ~both.columns.duplicated()]


def clashing(ours: pd.DataFrame, theirs: pd.DataFrame) -> set[str]:
    """Name the data's columns that have something which our column of that name lacks."""
    return {
        name
        for name in theirs.columns.intersection(ours.columns)
        for cell, our in zip(theirs[name], ours[name], strict=True)
        if cell.strip() not in ("", str(our).strip())
    }


def _read_label_studio(path: Path, pool: Pool, source: Source) -> list[Entry] | None:
    if (tasks := _tasks(path, source)) is None:
        return None
    lines, asked = [], [n for n in source.label_columns if label_studio.has_control(tasks, n)]
    if len(asked) > 1:
        raise InputError(f"{path} has the questions {listed(asked)}. Name one, with one --label.")
    for place, data, annotations in label_studio.chosen_classes(
        tasks, path, next(iter(asked), None)
    ):
        names = [as_cell(field(data, key)).strip() for key in (ID, source.id, "id") if key]
        if not any(names):
            raise InputError(
                f"{place}: not a task from `stanal select --format label-studio`. Export the "
                f"project as JSON, with {ID} in the data of each task."
            )
        name, stamp = next(filter(None, names)), Stamp.read(as_cell(field(data, STAMP)), place)
        texts = _text_columns(partial(_key_in, data), source)
        text = "\n".join(as_cell(field(data, key)) for key in texts)
        blank = Entry(place, None, role=role_of(as_cell(field(data, "role")), stamp), stamp=stamp)
        entries = list(_annotated(blank, name, annotations, source)) or [blank]
        lines += [(entry, name, text) for entry in entries]
    return RowFinder(pool).matched(lines)


def _annotated(
    blank: Entry, name: str, annotations: list[label_studio.Annotation], source: Source
) -> Iterator[Entry]:
    """Yield an entry for each annotation of a task.

    With several classes a text, to submit no choice means none.
    """
    for annotator, choices, created, updated in annotations:
        names = sorted({as_cell(choice).strip() for choice in choices})
        if len(names) > 1 and not source.multi_label:
            raise InputError(
                f"{blank.place}: the id {name!r} is labelled {listed(names)}. Add "
                "--multi-label, or keep one label in Label Studio and export again; if the project "
                "asks several questions, name one with --label."
            )
        label = class_set(names, blank.place) if source.multi_label else "".join(names)
        entry = blank._replace(label=None if label == "" else label, is_listed=True)
        yield entry._replace(annotator=folded(annotator), created=created, updated=updated)


def _read_table(path: Path, pool: Pool, source: Source) -> list[Entry]:
    """Read a batch that was filled in, a table of ids and labels, or a tool's flat export."""
    with _out_of_place(path, source):
        table = _table(path, source)
        if not (table.find(SUBMISSION) and len(unopened_rows(table)) == len(table.cells)):
            table.require(*source.label_columns, "label", cure=_CURE)
        if not table.find(ID):
            table.require(source.id, "id", cure=_CURE)
    if is_flat := bool(table.find(SUBMISSION)):
        log.remark(
            f"{table.path} is a flat export, which leaves out tasks that were skipped, so they "
            "may be offered again. Label Studio's export as JSON has them."
        )

    def cells(columns: Sequence[str | None]) -> list[str]:
        rows = table.cells[list(filter(None, columns))].itertuples()
        return ["\n".join(from_text(cell.strip()) for cell in row[1:]).strip() for row in rows]

    ids = cells([table.find(ID, source.id, "id")])
    labels, places, copied = _labels(table, source), table.places(), copied_rows(table)
    notes = cells([table.find(*_NOTES)])
    roles, stamps, suggestions = (
        cells([table.find(name)]) for name in ("role", STAMP, "suggestion")
    )
    times = (
        cells([table.find(name) if is_flat else None]) for name in ("created_at", "updated_at")
    )
    lines, texts = [], cells(_text_columns(table.find, source))
    for row, (created, updated) in enumerate(zip(*times, strict=True)):
        stamp = Stamp.read(stamps[row], places[row])
        for entry in labels.get(row) or [Entry(places[row], None)]:
            is_corrected = stamp.role == COPIED and stamp.was != label_digest(entry.label)
            entry = entry._replace(
                role=role_of(roles[row], stamp),
                stamp=stamp,
                created=created,
                updated=updated,
                is_second=stamp.version < LAYOUT and suggestions[row] == _SETTLED,
                note=notes[row].replace(_SETTLED, "").strip(),
                is_echo=row in copied and not is_corrected,
            )
            lines.append((entry, ids[row], texts[row]))
    return RowFinder(pool).matched(lines)


def named_in_label_files(paths: Sequence[Path], source: Source) -> set[str]:
    """Find the names of --label that are a column or a control of some label file."""
    names, present = source.label_columns, set[str]()
    for path in (part for whole in paths for part in zip_members(whole)):
        if present.issuperset(names):
            break
        if (tasks := _tasks(path, source)) is not None:
            present.update(name for name in names if label_studio.has_control(tasks, name))
        else:
            with quietly(silent=True), _out_of_place(path, source):
                present.update(filter(_table(path, source).find, names))
    return present


def _text_columns(find: Callable[[str], str | None], source: Source) -> list[str]:
    """Find the columns that the data have their texts in, or else that of a batch."""
    for names in (source.text or ["text"], ["text"]):
        if all(columns := list(map(find, names))):
            return list(filter(None, columns))
    return []


def _key_in(data: dict, key: str) -> str | None:
    return key if field(data, key) else None


def _tasks(path: Path, source: Source) -> list | None:
    """Give the tasks of Label Studio's full export, or None if the file is not one."""
    if extension(path) != ".json":
        return None
    records = read_records(path, source.label_encodings)
    return records if all(label_studio.is_task(record) for _, record in records) else None


def _table(path: Path, source: Source) -> Table:
    wanted = (ID, "id", SUBMISSION, source.id, *(source.text or ()), *wanted_columns(source))
    return read_table(path, wanted, None, source.label_encodings, exact=source.multi_label)


@contextmanager
def _out_of_place(path: Path, source: Source) -> Iterator[None]:
    """Add a cure to the refusal of a file that is read only because it lies in a folder."""
    try:
        yield
    except InputError as error:
        folders = [each for each in source.labels if each.is_dir() and each in path.parents]
        if not folders:
            raise
        cure = f"If it is no label file, move it out of {folders[0]}."
        raise InputError(f"{error} {cure}") from error


def _labels(table: Table, source: Source) -> dict[int, list[Entry]]:
    """Give each row's labels. With --keep our tables have the data's columns of them too."""
    named = [*filter(None, map(table.find, source.label_columns))]
    groups = [named or [*filter(None, [table.find("label")])]]
    if table.find(STAMP, "gibbs_error") and "label" in table.cells:  # any may be filled in
        theirs = [[name] for name in table.cells if name != "label" == column_key(name)]
        groups = [
            ["label"],
            *(group for group in (named, *theirs) if group != ["label"]),
        ]
    labels: dict[int, list[Entry]] = {}
    for columns in filter(None, groups[::-1]):
        by_row = defaultdict(list)
        for entry in read_labels(table, columns, source, is_data=False):
            by_row[entry.row].append(entry)
        labels |= by_row
    return labels


# In the order in which they try a label file. doccano's export of classes is a plain table.
FORMATS = {
    LABEL_STUDIO: Format(_write_label_studio, _read_label_studio, "Label them in Label Studio"),
    DOCCANO: Format(_write_doccano, _read_table, "Label them in doccano"),
    None: Format(_write_table, _read_table, "Fill in its label column"),
}
