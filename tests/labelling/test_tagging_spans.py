"""Entities as spans of the raw text: in the annotation tools, and in predictions."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import stanal
from stanal import read_conll
from stanal.tags import spans, to_iob2
from tests.labelling.tagging_examples import BY_MODE, START, TEST, ids, learned, true_spans


def test_label_studio_and_doccano_give_what_columns_do(cli, first):
    cli(*START, "--format", "label-studio", "--out", "1.json")
    cli(*START, "--format", "doccano", "--out", "1.jsonl")
    tasks = json.loads(Path("1.json").read_bytes())
    rows = list(map(json.loads, Path("1.jsonl").read_bytes().splitlines()))
    assert [t["data"]["stanal_id"] for t in tasks] == [r["stanal_id"] for r in rows] == ids(first)
    assert "holds no tags" in cli(*START, "--labels", "1.json").err
    for task, row in zip(tasks, rows, strict=True):
        row["label"] = true_spans(row["text"])
        values = [{"start": a, "end": b, "labels": [kind]} for a, b, kind in row["label"]]
        task["annotations"] = [{"result": [{"type": "labels", "value": v} for v in values]}]
    Path("1.json").write_text(json.dumps(tasks[::-1]))
    Path("1.jsonl").write_text("\n".join(map(json.dumps, rows)))
    outputs = {cli(*START, *BY_MODE, "--labels", name).out for name in (first, "1.json", "1.jsonl")}
    assert len(outputs) == 1
    for tool, name in [("label-studio", "1.json"), ("doccano", "1.jsonl")]:
        assert "would be lost" in cli(*START, "--format", tool, "--out", name, status=1).err


def test_suggestions_reach_label_studio_under_the_configurations_names(cli, first):
    again = (*START, *BY_MODE, "--labels", first)
    cli(*again, "--out", "2.conll")
    cli(*again, "--format", "label-studio", "--out", "2.json")
    labels, text = ElementTree.parse("2.xml").getroot()
    assert [label.get("value") for label in labels] == ["LOC", "ORG", "PER"]
    (X, y, _), names = read_conll("2.conll"), set()
    for task, tokens, tags in zip(json.loads(Path("2.json").read_bytes()), X, y, strict=True):
        shown = task["data"][text.get("value").removeprefix("$")]
        results = [result for each in task["predictions"] for result in each["result"]]
        assert tags == to_iob2(tags)
        assert [
            (shown[r["value"]["start"] : r["value"]["end"]], *r["value"]["labels"]) for r in results
        ] == [(" ".join(tokens[start:stop]), kind) for start, stop, kind in spans(tags)]
        names |= {(r["from_name"], r["to_name"]) for r in results}
    assert names == {(labels.get("name"), text.get("name"))}
    Path("3.xml").write_text("<data/>")
    assert (
        "would replace 3.xml"
        in cli(*again, "--format", "label-studio", "--out", "3.json", status=1).err
    )


TEXTS = ["😀  Ana Ruiz left Köln.\r\nAna Ruiz (to Oslo)\u2028", "", " =to Oslo, Oslo!"]


def test_spans_point_into_the_unchanged_text(cli, model_file):
    pd.DataFrame({"id": ["007", "b", "c"], "text": TEXTS}).to_csv("a.csv", index=False)
    Path("a.txt").write_text(f"\t{TEXTS[2]}  \n\nAna left\n")
    Path("a.conll").write_text("# sent_id = 1\n# text = (to Oslo)\n(\nto\nOslo\n)\n\nto\nOslo\n")
    found = {}
    for name in ("a.csv", "a.txt", "a.conll"):
        cli("predict", model_file, name, "--out", f"{name}.jsonl")
        found[name] = [json.loads(n) for n in Path(f"{name}.jsonl").read_text("utf-8").splitlines()]
    assert [row["id"] for row in found["a.csv"]] == ["007", "b", "c"]
    assert [row["text"] for row in found["a.csv"]] == TEXTS
    assert [row["text"] for row in found["a.txt"]] == [f"\t{TEXTS[2]}  ", "Ana left"]
    assert [row["text"] for row in found["a.conll"]] == ["(to Oslo)", "to Oslo"]
    for rows in found.values():
        expected = stanal.load(model_file).predict_spans([row["text"] for row in rows])
        for row, own in zip(rows, expected, strict=True):
            assert row["spans"] == [pytest.approx(span, abs=1e-4) for span in own]
    names = [TEXTS[0][span["start"] : span["end"]] for span in found["a.csv"][0]["spans"]]
    assert {"Köln", "Oslo"} < set(names)
    assert learned("a.txt", "a.txt.jsonl") == learned("a.conll", "a.conll.jsonl") == [None] * 2
    Path("a.txt.jsonl").write_text(Path("a.txt.jsonl").read_text().replace('"no"', '"yes"'))
    assert learned("a.txt", "a.txt.jsonl")[0][:2] == ["O", "B-LOC"]


@pytest.mark.parametrize(("tool", "name"), [("label-studio", "1.json"), ("doccano", "1.jsonl")])
def test_a_batch_for_a_tool_has_the_text_as_it_was_written(cli, tool, name):
    text = "😀  Ana Ruiz (of Orbix) flew to Oslo.\r\nThen she left."
    pd.DataFrame({"text": [text]}).to_csv("a.csv", index=False)
    for _ in range(2):  # it is known to be untouched
        cli("select", "a.csv", TEST, "--model=crf", "--format", tool, "--out", name)
    record = json.loads(Path(name).read_bytes())
    if tool == "doccano":
        units = record["text"].encode("utf-16-le")
        shown = [units[2 * a : 2 * b].decode("utf-16-le") for a, b, _ in record["label"]]
        record["label"] = [[4, 12, "PER"]]
    else:
        values = [result["value"] for result in record[0]["predictions"][0]["result"]]
        shown = [text[value["start"] : value["end"]] for value in values]
        marked = {"type": "labels", "value": {"start": 3, "end": 11, "labels": ["PER"]}}
        record[0]["annotations"] = [{"result": [marked]}]
    assert (record if tool == "doccano" else record[0]["data"])["text"] == text
    assert {"Ana Ruiz", "Oslo"} <= set(shown)
    Path(name).write_text(json.dumps(record))
    assert learned("a.csv", name) == [["O", "B-PER", "I-PER", *"O" * 12]]


def test_corrected_spans_go_back_to_their_own_rows(cli, model_file):
    Path("a.csv").write_text("id,domain,text\n1,news,to Oslo\n2,chat,to Oslo\n")
    cli("predict", model_file, "a.csv", "--out=a.jsonl")
    Path("a.jsonl").write_text(Path("a.jsonl").read_text().replace("LOC", "ORG", 1))
    assert learned("a.csv", "a.jsonl") == [["O", "B-ORG"], None]
