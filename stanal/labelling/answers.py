"""The rows of a label file: a batch that was filled in, or an annotation tool's export."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stanal.errors import InputError
from stanal.files import annotation
from stanal.files.output import from_text
from stanal.files.tables import JSON_LINES, json_records, read_table
from stanal.files.text import extension, read_text, unless_utf8
from stanal.labelling.request import Request

_SEVERAL = re.compile(r'\[.*,.*\]|\{"choices".*')  # a list of labels, as a table's cell holds it


class Answer(NamedTuple):
    place: str
    id: str
    label: str
    role: str
    text: str = ""


def read_answers(path: Path, request: Request) -> Iterator[Answer]:
    encoding = unless_utf8(path, request.encoding)
    if extension(path) == ".json":
        records = json_records(read_text(path, encoding), path)
        if not records:
            return
        if annotation.is_studio_export(records):
            yield from (Answer(*answer) for answer in annotation.studio_answers(records, path))
            return
    table = read_table(
        path, (annotation.ID, "id", "label", request.id, request.label), None, encoding
    )
    cure = "A label file needs the columns id and label, as `stanal select` writes them."
    exported = table.find(annotation.ID)
    columns = [
        exported or table.require(request.id, "id", cure=cure),
        table.require(request.label, "label", cure=cure),
        table.find("role"),
        table.find("text"),
    ]
    for line, row in zip(table.cells.index, table.cells.to_dict("records"), strict=True):
        name, label, role, text = (
            from_text(row[column].strip()) if column else "" for column in columns
        )
        if (exported or extension(path) in (".json", *JSON_LINES)) and _SEVERAL.fullmatch(label):
            raise InputError(
                f"{table.where(line)}: the id {name!r} has several labels, {label}. Keep one."
            )
        yield Answer(table.where(line), name, label, role.lower(), text)
