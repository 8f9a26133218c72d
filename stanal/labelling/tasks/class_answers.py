"""Classes from a label file: a batch that was filled in, or an annotation tool's export."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.features.text import folded, name_key
from stanal.files import label_studio
from stanal.files.output import from_text
from stanal.files.spans import ID
from stanal.files.tables import JSON_LINES, json_records, read_table
from stanal.files.text import extension, read_text
from stanal.labelling.pool import Answer, Pool, Source
from stanal.messages import listed, log

_SEVERAL = re.compile(r'\[.*,.*\]|\{"choices".*')  # a list of labels, as a table's cell holds it


class _Entry(NamedTuple):
    place: str
    id: str
    label: str
    role: str
    text: str = ""


def read_answers(path: Path, pool: Pool, source: Source) -> tuple[Pool, list[Answer]]:
    finder, answers = _Finder(pool), []
    for entry in _entries(path, source):
        rows = finder.rows(entry)
        if entry.label:
            finder.check_text(entry, rows[0])
        answers.append(Answer(entry.place, rows, entry.label or None, entry.role))
    if not any(answer.label for answer in answers):
        log.info(f"{path} holds no labels yet. Fill in its label column.")
    return pool, answers


def _entries(path: Path, source: Source) -> Iterator[_Entry]:
    # A batch is written as UTF-8, but may have been saved again as the data are.
    encoding = ("utf-8", source.encoding) if source.encoding else None
    if extension(path) == ".json":
        records = json_records(read_text(path, encoding), path)
        if not records:
            return
        if label_studio.is_export(records):
            yield from (_Entry(*entry) for entry in label_studio.chosen_classes(records, path))
            return
    table = read_table(path, (ID, "id", "label", source.id, source.label), None, encoding)
    cure = "A label file needs the columns id and label, as `stanal select` writes them."
    exported = table.find(ID)
    columns = [
        exported or table.require(source.id, "id", cure=cure),
        table.require(source.label, "label", cure=cure),
        table.find("role"),
        table.find("text"),
    ]
    for place, row in zip(table.places(), table.cells.to_dict("records"), strict=True):
        name, label, role, text = (
            from_text(row[column].strip()) if column else "" for column in columns
        )
        if (exported or extension(path) in (".json", *JSON_LINES)) and _SEVERAL.fullmatch(label):
            raise InputError(f"{place}: the id {name!r} has several labels, {label}. Keep one.")
        yield _Entry(place, name, label, role.lower(), text)


class _Finder:
    """Rows by id, even after a spreadsheet has turned `007` into `7`."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.ids = pool, pd.Index(pool.ids, dtype=object)
        self.numbers = np.arange(len(pool.ids))

    @cached_property
    def loose(self) -> dict[str, set[str]]:
        spellings = defaultdict(set)
        for name in self.ids:
            if name[0].isdigit():
                spellings[name_key(name)].add(name)
        return spellings

    @cached_property
    def ids_by_text(self) -> dict[str, str]:
        return dict(zip(map(folded, self.pool.texts), self.ids, strict=True))

    def check_text(self, entry: _Entry, row: int) -> None:
        """A text that was cut or garbled does no harm, but that of another row shows a mix-up."""
        text = folded(entry.text)
        if text and text != folded(self.pool.texts[row]) and text in self.ids_by_text:
            raise InputError(
                f"{entry.place}: the id is {entry.id!r}, but the text is that of "
                f"{self.ids_by_text[text]!r}. If one column was sorted alone, or the data's ids "
                "have changed, restore the ids; to go by ids alone, delete the text column."
            )

    def rows(self, entry: _Entry) -> list[int]:
        if entry.id in self.ids:
            return self.numbers[self.ids.get_loc(entry.id)].ravel().tolist()
        alike = sorted(self.loose.get(name_key(entry.id), ()))
        if len(alike) == 1:
            return self.rows(entry._replace(id=alike[0]))
        if not entry.label:
            return []
        if alike:
            raise InputError(
                f"{entry.place}: the id {entry.id!r} could be {listed(alike)}. Restore it."
            )
        raise InputError(
            f"{entry.place}: the id {entry.id!r} is not in the data. Use the data files, and "
            "the --id, --text and --domain options, that the batch was selected with."
        )
