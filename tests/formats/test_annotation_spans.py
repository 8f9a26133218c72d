"""The exports here are written after the tools' documentation."""

import json
import random
from xml.etree import ElementTree

import pytest

from stanal import InputError
from stanal.formats.doccano import span_lines
from stanal.formats.label_studio import configuration
from stanal.formats.spans import Offer
from stanal.formats.tagged import read_tagged
from stanal.tags import spans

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
        row(label=[[5, 15, "PER"]]),
        row(label=[[6, 14, "PER"]], Comments=[]),  # in UTF-16 units
        row(label=[[7, 12, "PER"]]),
        row(entities=[[4, 12, "PER"]]),
        row(entities=[{"start": 0, "end": 8, "entity_group": "PER", "word": "Ana Ruiz"}]),
        row(spans=[{"start": 4, "end": 12, "label": "PER"}], tokens=[{}], answer="accept"),
        task(annotation(region(0, 8, text="Ana Ruiz"))),  # only its own text tells
        [
            row(label=[region(4, 12)], annotation_id=2, updated_at="2025-02"),
            row(annotation_id=1, updated_at="2025-01"),
        ],
        {"tokens": TOKENS, "ner_tags": TAGS, "stanal_id": "t1"},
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
    assert "row 1: its 2 annotations differ" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (row(label=[[4, 12, "PER"], [8, 15, "ORG"]]), "row 1: the spans .* overlap"),
        (row(label=[[4, 99, "PER"]]), "row 1: .* outside its text"),
        (task(annotation(region(4, 12, text="Tom Vale"))), "should cover 'Tom Vale', but does not"),
        (task({"result": [{"type": "hypertextlabels"}]}), "not a text with labelled spans"),
        ({"tokens": ["a", "b"], "tags": ["O"]}, "row 1 has 2 tokens but 1 tags"),
        ({"tokens": ["a", "b"], "tags": [0, 1]}, "the tags are numbers"),
        (row(tokens=TOKENS, entities=[{"start": 2, "end": 4, "type": "PER"}]), "may count tokens"),
        (row(label=["positive"]), "not a text with labelled spans"),
        (row(label=["pos"]), "not a text with labelled spans"),
        (task({"result": [{"type": "choices"}]}), "row 1: this is not a text with labelled"),
        ('{"text": "a"}\n{"text": ', "line 2: not valid JSON"),
    ],
)
def test_bad_exports_are_named(read, export, message):
    with pytest.raises(InputError, match=message):
        read(export)


def test_an_answer_that_was_rejected_gives_no_tags(read):
    assert (
        read(row(spans=[{"start": 4, "end": 12, "label": "PER"}], answer="reject"))[0].tags is None
    )


def test_spans_land_on_their_words_in_any_unit(read):
    """Offsets are counted here as each tool does, and the right words must come back."""
    rng, filler = random.Random(0), ["😀", "so", "é", "\r\n", "👍🏽", "met", "in"]
    units = {
        "doccano": lambda text: len(text.encode("utf-16-le")) // 2,
        "code points": len,
        "line ends as one": lambda text: len(text.replace("\r\n", "\n")),
    }
    for _ in range(300):
        before, after = (" ".join(rng.choices(filler, k=rng.randrange(1, 8))) for _ in range(2))
        tool, text = rng.choice(list(units)), f"{before} Ana Ruiz {after} Ana Ruiz"
        start = units[tool](before) + 1
        span = (
            [start, start + 8, "PER"]
            if tool == "doccano"
            else region(start, start + 8, text="Ana Ruiz")
        )
        [sentence] = read(row(text=text, label=[span]))
        skipped = len(before.split())
        assert spans(sentence.tags) == [(skipped, skipped + 2, "PER")], (tool, text)


def test_doccano_gets_offsets_as_it_counts_them():
    line = json.loads(span_lines([Offer(TOKENS, TAGS, {"id": "t1"}, TEXT)]))
    [(start, stop, _)] = line["label"]
    assert line["text"].encode("utf-16-le")[2 * start : 2 * stop].decode("utf-16-le") == "Ana Ruiz"


def test_a_types_name_stays_text_in_the_configuration():
    view = ElementTree.fromstring(configuration(['"/><Script a="&'], spans=True))
    assert [tag.tag for tag in view.iter()] == ["View", "Labels", "Label", "Text"]
    assert view[0][0].get("value") == '"/><Script a="&'
    with pytest.raises(InputError, match="cannot hold"):
        configuration(["a\x1bb"], spans=False)
