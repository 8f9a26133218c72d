"""Batches for Label Studio, and its exports.

Suggestions go out as predictions, which count only once a person submits them.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from stanal.arrays import Json
from stanal.errors import InputError
from stanal.files.atomic import check_writable, write_bytes
from stanal.files.spans import ID, Offer, checked_span
from stanal.files.tables import JsonRecords
from stanal.files.text import read_bytes
from stanal.messages import listed, log, printable
from stanal.tags import Span

_CONTROL, _TEXT = "label", "text"  # the names of the configuration's tags
_NAMES = {"from_name": _CONTROL, "to_name": _TEXT}


def check_configuration(batch: Path) -> None:
    """It is written beside the batch, and only over another configuration."""
    path = batch.with_suffix(".xml")
    check_writable(path)
    if path.is_file() and not read_bytes(path).lstrip().startswith(b"<View"):
        raise InputError(f"The configuration would replace {path}. Choose another --out.")


def write_class_tasks(table: pd.DataFrame, classes: Sequence[str], path: Path) -> None:
    tasks = []
    for row in table.to_dict("records"):
        task: Json = {"data": {_TEXT: row["text"], ID: row["id"]}}
        task["data"] |= {"domain": row["domain"], "role": row["role"]}
        if row["role"] == "query" and row["suggestion"]:
            guess = {**_NAMES, "type": "choices", "value": {"choices": [row["suggestion"]]}}
            task["predictions"] = [{"score": row["probability"], "result": [guess]}]
        tasks.append(task)
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Text", name=_TEXT, value=f"${_TEXT}")
    choices = ElementTree.SubElement(view, "Choices", name=_CONTROL, toName=_TEXT, choice="single")
    for name in classes:
        ElementTree.SubElement(choices, "Choice", value=name)
    _write(tasks, view, path)


def write_span_tasks(offers: Sequence[Offer], kinds: Sequence[str], path: Path) -> None:
    tasks = []
    for offer in offers:
        data = offer.fields()
        values = [
            {"start": start, "end": end, "text": data[_TEXT][start:end], "labels": [kind]}
            for start, end, kind in offer.spans()
        ]
        result = [
            {"id": f"s{i}", **_NAMES, "type": "labels", "value": value}
            for i, value in enumerate(values)
        ]
        prediction: Json = {"model_version": "stanal", "result": result}
        if "gibbs_error" in offer.notes:
            prediction["score"] = round(1 - float(offer.notes["gibbs_error"]), 4)
        tasks.append({"data": data, "predictions": [prediction] if result else []})
    view = ElementTree.Element("View")
    labels = ElementTree.SubElement(view, "Labels", name=_CONTROL, toName=_TEXT)
    for kind in kinds:
        ElementTree.SubElement(labels, "Label", value=printable(kind))
    ElementTree.SubElement(view, "Text", name=_TEXT, value=f"${_TEXT}", granularity="word")
    _write(tasks, view, path)


def is_export(records: JsonRecords) -> bool:
    """Of whole tasks. Its flat exports of classes are tables like any other."""
    return bool(records) and all(
        isinstance(task, dict) and isinstance(task.get("data"), dict) for _, task in records
    )


def chosen_classes(records: JsonRecords, path: Path) -> Iterator[tuple[str, ...]]:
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


def submitted_spans(task: Json, text: str, place: str) -> list[Span] | None:
    """The spans of the latest annotation that was not skipped."""
    kept = [each for each in task.get("annotations") or () if not each.get("was_cancelled")]
    kept.sort(key=lambda each: each.get("updated_at") or "")
    versions = []
    for annotation in kept:
        kinds = {item.get("type") for item in annotation["result"]}
        if "choices" in kinds and "labels" not in kinds:
            raise TypeError("a class for the whole text")
        values = [item["value"] for item in annotation["result"] if item.get("type") == "labels"]
        versions.append(regions(values, text))
    if any(set(version) != set(versions[-1]) for version in versions):
        log.warning(f"Warning: {place}: its {len(versions)} annotations differ. The latest counts.")
    return versions[-1] if versions else None


def regions(values: list[Json], text: str) -> list[Span]:
    """Some versions of Label Studio count an emoji as two characters, as JavaScript does."""
    if not all(isinstance(value["labels"], list) for value in values):
        raise TypeError("no list of labels")
    pairs = [(value, kind) for value in values for kind in value["labels"]]
    plain = [checked_span(value["start"], value["end"], kind) for value, kind in pairs]
    units = accumulate((1 + (ord(char) > 0xFFFF) for char in text), initial=0)
    index = {unit: position for position, unit in enumerate(units)}
    doubled = [Span(index.get(start, -1), index.get(stop, -1), kind) for start, stop, kind in plain]

    def misfits(reading: list[Span]) -> int:
        count = 0
        for (start, stop, _), (value, _) in zip(reading, pairs, strict=True):
            covered = text[start:stop]
            count += 3 * (not 0 <= start <= stop <= len(text))
            count += 3 * (covered != value.get("text", covered))
            count += (covered != covered.strip()) + text[max(start - 1, 0) : start + 1].isalnum()
        return count

    return min(plain, doubled, key=misfits)


def _write(tasks: list[Json], view: ElementTree.Element, path: Path) -> None:
    ElementTree.indent(view)
    beside = path.with_suffix(".xml")
    write_bytes(beside, ElementTree.tostring(view, encoding="unicode").encode() + b"\n")
    log.info(f"Wrote the project's labelling configuration to {beside}.")
    write_bytes(path, json.dumps(tasks, ensure_ascii=False, indent=1).encode() + b"\n")
