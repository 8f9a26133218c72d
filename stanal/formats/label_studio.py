"""Batches for Label Studio, and its exports.

Suggestions go out as predictions, which count only once a person submits them.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from stanal.arrays import Json
from stanal.errors import InputError
from stanal.formats.records import Records
from stanal.formats.spans import ID, Marked, Offer
from stanal.messages import listed

_CONTROL, _TEXT = "label", "text"  # the names of the configuration's tags
_NAMES = {"from_name": _CONTROL, "to_name": _TEXT}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Annotation(NamedTuple):
    annotator: str
    choices: list[str]  # the classes that are ticked
    created: str  # when, in a form that sorts; empty if the export does not say
    updated: str


class Chosen(NamedTuple):
    place: str
    data: Json  # of the task
    annotations: list[Annotation]  # those that were submitted


def configuration_path(batch: Path) -> Path:
    """Give the path of the labelling configuration that goes beside a batch."""
    return batch.with_suffix(".xml")


def configuration(names: Sequence[str], spans: bool, several: bool = False) -> bytes:
    """Write a project's configuration, for entity types or for one or `several` classes a text."""
    if odd := [name for name in names if _NOT_XML.search(name)]:
        raise InputError(
            f"The class {odd[0]!r} has a character that Label Studio's XML cannot hold. Rename it."
        )
    view, shown = ElementTree.Element("View"), {"name": _TEXT, "value": f"${_TEXT}"}
    named = {"name": _CONTROL, "toName": _TEXT}
    if spans:
        control = ElementTree.SubElement(view, "Labels", named)
        ElementTree.SubElement(view, "Text", shown, granularity="word")
    else:
        ElementTree.SubElement(view, "Text", shown)
        if several:
            ElementTree.SubElement(view, "Header", value="Tick all that apply, which may be none.")
        choice = "multiple" if several else "single"
        control = ElementTree.SubElement(view, "Choices", named, choice=choice)
    for name in names:
        # It reads $name in a value as a variable. An alias is what the exports then hold.
        value = name.replace("$", "$\u2060")
        option = ElementTree.SubElement(control, "Label" if spans else "Choice", value=value)
        if value != name:
            option.set("alias", name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode").encode() + b"\n"


def class_tasks(rows: Sequence[Json], guesses: Sequence[tuple[list[str], float]]) -> bytes:
    """Write texts as tasks.

    `guesses` has for each row the classes to suggest, if any, and their probability.
    """
    tasks = []
    for row, (names, probability) in zip(rows, guesses, strict=True):
        guess = {**_NAMES, "type": "choices", "value": {"choices": names}}
        predicted = {"predictions": [{"score": probability, "result": [guess]}]} if names else {}
        tasks.append({"data": row, **predicted})
    return _formatted(tasks)


def span_tasks(offers: Sequence[Offer]) -> bytes:
    """Write sentences as tasks, with their suggested spans."""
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
    return _formatted(tasks)


def is_task(record: object) -> bool:
    """Tell whether a record is a whole task. Flat exports have none, and are plain tables."""
    return (
        isinstance(record, dict)
        and isinstance(record.get("data"), dict)
        and bool({"annotations", "predictions"} & record.keys() or ID in record["data"])
    )


def chosen_classes(records: Records, path: Path, control: str | None) -> list[Chosen]:
    """Give those of the `control` with this name, or of all. A cancelled annotation is a skip."""
    answers, kinds = [], set()
    for number, task in records:
        place = f"{path}, task {number}"
        try:
            results = [(each, _results(each, control)) for each in _submitted(task)]
            ticked = [
                Annotation(
                    _annotator(each),
                    [
                        choice
                        for result in its_results
                        for choice in _choices(result.get("value", {}))
                    ],
                    *(str(each.get(key) or "") for key in ("created_at", "updated_at")),
                )
                for each, its_results in results
            ]
            kinds |= {
                str(result.get("type")) for _, its_results in results for result in its_results
            }
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{place}: not a task as Label Studio exports it. Export the project as JSON."
            ) from error
        answers.append(Chosen(place, task["data"], ticked))
    has_classes = any(given.choices for each in answers for given in each.annotations)
    if (kinds := kinds - {"choices", "taxonomy"}) and not has_classes:
        raise InputError(
            f"{path} has answers of the type {listed(sorted(kinds))}, and no classes. Use Choices "
            "or Taxonomy in the project; for spans, add --model crf."
        )
    return answers


def has_control(records: Records, name: str | None) -> bool:
    """Tell whether any task has an answer to the question with this name."""
    with suppress(KeyError, TypeError, AttributeError):  # such a task is refused when it is read
        annotations = (each for _, task in records for each in _submitted(task))
        return bool(name) and any(_results(each, name) for each in annotations)
    return False


def submitted_spans(task: Json, control: str | None) -> list[list[Marked]]:
    """Give the spans of each annotation that was not skipped, the latest last."""
    versions = []
    for annotation in sorted(_submitted(task), key=lambda each: each.get("updated_at") or ""):
        results = _results(annotation, control)
        kinds = {item.get("type") for item in results} - {"relation", "textarea"}
        if kinds and "labels" not in kinds:
            raise TypeError("answers, but none that marks characters")
        values = [item["value"] for item in results if item.get("type") == "labels"]
        versions.append([span for value in values for span in region(value)])
    return versions


def last_change(task: Json) -> str:
    """Give the time at which any of a task's annotations was last changed."""
    return max((str(each.get("updated_at") or "") for each in _submitted(task)), default="")


def region(value: Json) -> Iterator[Marked]:
    """Yield a span for each label of a marked region."""
    if not isinstance(value["labels"], list):
        raise TypeError("no list of labels")
    for kind in value["labels"]:
        yield Marked.checked(value["start"], value["end"], kind, value.get("text"))


def _submitted(task: Json) -> list[Json]:
    return [each for each in task.get("annotations") or () if not each.get("was_cancelled")]


def _annotator(annotation: Json) -> str:
    """Give a user's number, which an export may have written out as the whole user."""
    user = annotation.get("completed_by")
    return str(user.get("id") or user.get("email") if isinstance(user, dict) else user)


def _results(annotation: Json, control: str | None) -> list[Json]:
    return [each for each in annotation["result"] if control in (None, each.get("from_name"))]


def _choices(value: Json) -> list[str]:
    """List the chosen classes. A class in a taxonomy is named by its whole path."""
    paths = [" / ".join(path) for path in value.get("taxonomy", [])]
    return [*map(str, value.get("choices", [])), *paths]


def _formatted(tasks: Sequence[Json]) -> bytes:
    return json.dumps(tasks, ensure_ascii=False, indent=1).encode() + b"\n"
