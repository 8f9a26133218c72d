"""Batches of classes for Label Studio and doccano, and Label Studio's answers.

Both tools give each task an id of their own, so ours travels as `stanal_id`. doccano's export and
Label Studio's flat ones are then tables like any other.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from stanal.errors import InputError
from stanal.files.output import emit
from stanal.files.text import read_bytes
from stanal.messages import listed, log

ID = "stanal_id"
_EXTENSIONS = {"label-studio": ".json", "doccano": ".jsonl"}


def check_path(tool: str, path: Path | None) -> None:
    if path is None or path.suffix.lower() != _EXTENSIONS[tool]:
        raise InputError(
            f"--format {tool} needs --out with a name that ends in {_EXTENSIONS[tool]}."
        )
    beside = path.with_suffix(".xml")
    if tool == "label-studio" and beside.is_file() and not read_bytes(beside).startswith(b"<View"):
        raise InputError(f"The configuration would replace {beside}. Choose another --out.")


def write_batch(table: pd.DataFrame, classes: Sequence[str], tool: str, path: Path | None) -> None:
    assert path is not None
    rows = table.to_dict("records")
    if tool == "doccano":
        items = [{**_carried(row), "label": []} for row in rows]
        emit("".join(json.dumps(item) + "\n" for item in items).encode(), path)
        return
    emit(json.dumps([_task(row) for row in rows], indent=1).encode(), path)
    emit(_configuration(classes), path.with_suffix(".xml"))
    log.info(f"Wrote the project's labelling configuration to {path.with_suffix('.xml')}.")


def is_studio_export(records: list[tuple[int, Any]]) -> bool:
    return bool(records) and all(
        isinstance(task, dict) and isinstance(task.get("data"), dict) for _, task in records
    )


def studio_answers(records: list[tuple[int, Any]], path: Path) -> Iterator[tuple[str, ...]]:
    """The place, id, label and role of each task. A cancelled annotation is a skip."""
    for number, task in records:
        place = f"{path}, task {number}"
        try:
            name, role = task["data"].get(ID) or task["data"]["id"], task["data"].get("role")
            choices = {
                str(choice)
                for annotation in task.get("annotations") or []
                if not annotation.get("was_cancelled")
                for result in annotation["result"]
                for choice in result["value"].get("choices", [])
            }
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{place}: not a task from `stanal select --format label-studio`. Export the "
                f"project as JSON, with {ID} in the data of each task."
            ) from error
        if len(choices) > 1:
            raise InputError(
                f"{place}: the id {name!r} is labelled {listed(sorted(choices))}. Keep one label "
                "in Label Studio, and export again."
            )
        yield place, str(name), next(iter(choices), ""), str(role or "")


def _carried(row: dict[Any, Any]) -> dict[str, Any]:
    return {"text": row["text"], ID: row["id"], "domain": row["domain"], "role": row["role"]}


def _task(row: dict[Any, Any]) -> dict[str, Any]:
    if row["role"] != "query" or not row["suggestion"]:
        return {"data": _carried(row)}
    result = {"from_name": "label", "to_name": "text", "type": "choices"}
    guess = [{**result, "value": {"choices": [row["suggestion"]]}}]
    return {"data": _carried(row), "predictions": [{"score": row["probability"], "result": guess}]}


def _configuration(classes: Sequence[str]) -> bytes:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Text", name="text", value="$text")
    choices = ElementTree.SubElement(view, "Choices", name="label", toName="text", choice="single")
    for name in classes:
        ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode").encode() + b"\n"
