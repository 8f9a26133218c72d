"""The exports here are written after the tools' documentation."""

import json
from xml.etree import ElementTree

import pytest

from stanal import InputError
from stanal.files.label_studio import write_span_tasks
from stanal.files.tagged import read_tagged

TEXT = "😀 😀 Ana Ruiz in Oslo/Lima"
TOKENS = ["😀", "😀", "Ana", "Ruiz", "in", "Oslo/Lima"]
TAGS = ["O", "O", "B-PER", "I-PER", "O", "O"]


def region(start, end, kind="PER", **more):
    return {"start": start, "end": end, "labels": [kind], **more}


def annotation(*regions, **more):
    results = [{"type": "labels", "from_name": "label", "value": value} for value in regions]
    return {"result": [*results, {"type": "relation"}], "was_cancelled": False, **more}


def task(*annotations):
    data = {"text": TEXT, "stanal_id": "t1"}
    return [{"id": 7, "data": data, "annotations": list(annotations), "predictions": [3]}]


def row(**keys):
    return {"id": 7, "text": TEXT, "stanal_id": "t1", **keys}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.json").write_text(
            content if isinstance(content, str) else json.dumps(content)
        )
        return read_tagged(tmp_path / "a.json")

    return read


@pytest.mark.parametrize(
    "export",
    [
        task(annotation(region(4, 12, text="Ana Ruiz"))),
        task(annotation(region(4, 12))),
        task(annotation(region(6, 14, text="Ana Ruiz"))),  # in UTF-16 units
        task(annotation(region(6, 14))),
        task(annotation(region(4, 12)), annotation(was_cancelled=True)),
        task(annotation(region(4, 12), updated_at="2025-02"), annotation(updated_at="2025-01")),
        [row(label=[region(4, 12)], annotation_id=1)],
        row(label=[[4, 12, "PER"]], Comments=[]),
        row(label=[[3, 13, "PER"]]),
        row(label=[[5, 10, "PER"]]),
        row(
            entities=[{"id": 1, "label": "PER", "start_offset": 4, "end_offset": 12}], relations=[]
        ),
    ],
)
def test_each_form_of_export(read, export):
    [sentence] = read(export)
    assert (sentence.tokens, sentence.tags, sentence.notes["id"]) == (TOKENS, TAGS, "t1")


def test_no_entities_is_not_no_answer(read):
    for export in (task(annotation()), row(label=[]), [row(annotation_id=1)]):
        assert read(export)[0].tags == ["O"] * 6
    for export in (task(), task(annotation(was_cancelled=True)), row()):
        assert read(export)[0].tags is None


def test_a_token_with_two_entities_is_split(read):
    [sentence] = read(row(label=[[21, 25, "LOC"], [16, 20, "LOC"]]))
    assert (sentence.tokens[5:], sentence.tags[5:]) == (["Oslo/", "Lima"], ["B-LOC", "B-LOC"])


def test_differing_annotations_are_reported(read, capsys):
    read(task(annotation(), annotation(region(4, 12))))
    assert "task 1: its 2 annotations differ" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (row(label=[[4, 12, "PER"], [8, 15, "ORG"]]), "line 1: the spans .* overlap"),
        (row(label=[[4, 99, "PER"]]), "line 1: .* outside its text"),
        (row(label=["positive"]), "not a text with labelled spans"),
        (row(label=["pos"]), "not a text with labelled spans"),
        (task({"result": [{"type": "choices"}]}), "task 1: this is not a text with labelled"),
        ('{"text": "a"}\n{"text": ', "line 2: not valid JSON"),
    ],
)
def test_bad_exports_are_named(read, export, message):
    with pytest.raises(InputError, match=message):
        read(export)


def test_a_types_name_stays_text_in_the_configuration(tmp_path):
    write_span_tasks([], ['"/><Script a="&'], tmp_path / "batch.json")
    view = ElementTree.parse(tmp_path / "batch.xml").getroot()
    assert [tag.tag for tag in view.iter()] == ["View", "Labels", "Label", "Text"]
    assert view[0][0].get("value") == '"/><Script a="&'
