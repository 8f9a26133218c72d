"""`--keep`, `predict --labels` and `--explain`: the user's table comes back with more in it."""

import json
import re
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from tests.conftest import EXAMPLES

QUICK = ("--set=method=approximate", "--set=neighbours=0")


@pytest.fixture
def table(cli, reviews):
    """Some of its columns have names that stanal writes too. The first 60 rows have labels."""
    rows = reviews.assign(source="web", role="buyer", note="=1+1", code="007", stars=4)
    rows = rows.assign(label=rows.label.where(rows.index < 60), day=datetime(2024, 5, 6))
    rows.to_excel("data.xlsx", index=False)
    book = openpyxl.load_workbook("data.xlsx")
    for cell in book.active["G"]:
        cell.data_type = "s"
    book.save("data.xlsx")
    return rows


def test_a_workbooks_columns_are_as_wide_as_their_cells_need(cli, table):
    table.rename(columns={"text": "Review"}).to_csv("data.csv", index=False)
    cli("select", "data.csv", "--text=Review", "--keep", "--strategy=random", "--out=b.xlsx")
    sheet = openpyxl.load_workbook("b.xlsx").active
    widths = {cell.value: sheet.column_dimensions[cell.column_letter].width for cell in sheet[1]}
    assert widths["Review"] > 30
    assert widths["stars"] == widths["stanal_stamp"] == 16


def test_predictions_keep_every_column_with_its_type_and_add_the_given_labels(cli, table):
    Path("more.csv").write_text(f"id,label\n{table.id[70]},old\n")
    Path("codes.csv").write_text("class,formerly\npos,old|older\nneg,\n")
    cli("fit", "data.xlsx", "--codebook=codes.csv", *QUICK, "--out=m.nc")
    command = ["predict", "m.nc", "data.xlsx", "--keep", "--labels=more.csv", "--out"]
    for name, read in [("o.xlsx", pd.read_excel), ("o.parquet", pd.read_parquet)]:
        assert "'source' is kept as 'input_source'" in cli(*command, name).err
        out = read(name, **{"dtype": object} if name == "o.xlsx" else {})
        kept = out.drop(columns="source").rename(columns={"input_source": "source"})
        assert list(kept)[: table.shape[1]] == list(table)
        for column in table.columns.drop("label"):
            assert kept[column].tolist() == table[column].tolist(), column
    given = (out.index < 60) | (out.index == 70)
    assert out.source.tolist() == ["given" if each else "model" for each in given]
    assert out.label[given].tolist() == [*table.label[:60], "pos"]
    assert out.label[~given].tolist() == out.prediction[~given].tolist()

    cli(*command, "o.csv")
    cli(*command, "o.csv")
    back = cli("select", "data.xlsx", "--labels=o.csv", "--batch=0", "--audit=1").err
    assert "239 labels are a model's" in back
    assert "61 labelled" in back
    Path("o.csv").write_text(Path("o.csv").read_text().replace("buyer", "edited", 1))
    assert "would be lost" in cli(*command, "o.csv", status=1).err


def test_json_comes_back_as_it_was(cli, reviews):
    extra = {"n": 3, "x": 1.5, "ok": True, "no": None, "one": ["a"], "deep": {"y": [0.25]}}
    rows = [row | extra for row in reviews[:30].to_dict("records")]
    Path("d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli("fit", "d.jsonl", *QUICK, "--out=m.nc")
    cli("predict", "m.nc", "d.jsonl", "--keep", "--out=o.jsonl")
    back = map(json.loads, Path("o.jsonl").read_text().splitlines())
    assert [{key: row[key] for key in rows[0]} for row in back] == rows


@pytest.mark.parametrize("filled", ["label", "verdict"])
def test_a_batch_keeps_the_columns_and_either_column_of_labels_may_be_filled(cli, table, filled):
    table.rename(columns={"label": "verdict"}).to_csv("d.csv", index=False)
    command = ["select", "d.csv", "--label=verdict", "--keep", "--strategy=random", *QUICK]
    cli(*command, "--out=b.csv", "--audit=20")
    cli(*command, "--out=b.csv", "--audit=5")  # it is untouched, and so may be replaced
    batch = pd.read_csv("b.csv", dtype=str)
    assert batch.loc[0, ["role", "input_role", "code"]].tolist() == ["query", "buyer", "007"]
    assert batch.verdict.isna().all()
    batch.assign(code="mine").to_csv("noted.csv", index=False)
    assert "would be lost" in cli(*command, "--out=noted.csv", status=1).err
    batch[:10].assign(**{filled: "pos"}).to_csv("b.csv", index=False)
    assert "70 labelled" in cli(*command, "--labels=b.csv").err


def test_a_corrected_prediction_counts_whatever_the_datas_column_is_called(cli, table):
    table.rename(columns={"label": "Label"}).to_csv("d.csv", index=False)
    data = ["d.csv", "--label=Label"]
    cli("fit", *data, *QUICK, "--out=m.nc")
    cli("predict", "m.nc", "d.csv", "--keep", "--labels=d.csv", "--out=o.csv")
    out = pd.read_csv("o.csv", dtype=str)
    out.loc[100, "label"] = out.loc[101, "Label"] = "mixed"
    out.drop(columns="note").to_csv("o.csv", index=False)
    assert "62 labelled (mixed 2," in cli("select", *data, "--labels=o.csv", *QUICK).err


def test_because_names_words_of_the_text_and_labelled_rows(cli, table):
    cli("fit", "data.xlsx", *QUICK, "--out=m.nc")
    Path("new.csv").write_text("domain,text\nbooks,What a memoir: predictable and awful.\n")
    cli("predict", "m.nc", "new.csv", "--explain", "--out=o.csv")
    words, like = pd.read_csv("o.csv").because[0].split("; like ")
    assert "awful" in words.split(", ")
    row = table[:60].set_index("id").loc[like.split()[0]]
    assert re.fullmatch(r"\w+ \(neg\)(, \w+ \(neg\)){2}", like)
    assert row.label == "neg"
    cli("predict", "m.nc", "data.xlsx", "--explain", "--out=all.csv")
    assert (
        pd.read_csv("all.csv")
        .because.str.contains(f'{row.name} (neg) "{row.text[:20]}', regex=False)
        .any()
    )


def test_a_workbook_shows_the_definitions_and_is_read_back(cli):
    Path("codes.csv").write_text("class,description\ntext,=about words\ntext,or prose\nlabel,\n")
    command = ["select", EXAMPLES / "reviews.csv", "--codebook=codes.csv", "--strategy=random"]
    cli(*command, "--out=b.xlsx")
    cli(*command, "--out=b.xlsx")
    book = openpyxl.load_workbook("b.xlsx")
    assert book["classes"].sheet_state == "visible"
    assert list(book["classes"].values) == [("label", None), ("text", "=about words; or prose")]
    assert book["classes"]["B2"].data_type == "s"
    book.active["D2"] = "text"
    book.save("b.xlsx")
    assert "1 labelled" in cli(*command, "--labels=b.xlsx", *QUICK).err


@pytest.mark.parametrize("option", ["--keep", "--multi-label", "--coder-per-file", "--conflicts"])
def test_a_tagger_refuses_what_is_for_classes(cli, option):
    failed = cli("select", EXAMPLES / "sentences_test.conll", option, status=1)
    assert f"{option} is for classes" in failed.err
