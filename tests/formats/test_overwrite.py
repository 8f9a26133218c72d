"""No output replaces anything that a person made."""

import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import stanal
from stanal.formats import label_studio
from stanal.labelling.learner import Learner

STORED = Path(__file__).parents[1] / "models" / "stored"
SELECT = ("select", "pool.csv", "--set=method=approximate", "--batch=2")
TAG = ("select", STORED / "sentences.txt", "--model=crf", "--classes=PER")
PREDICT = ("predict", STORED / "format-1/words.nc", STORED / "reviews.csv")
FIT = ("fit", "pool.csv", "--set=method=approximate")
POOL = 'id,text,label\n1,good,=pos\n2,bad,neg\n3,so good # id = 5,\n4,"=so\r\nbad",\n5,dull,\n'
THEIRS = {
    "column.csv": "text\nA kettle\n",
    "sentences.txt": "A kettle boils.\n",
    "untagged.tsv": "A\nkettle\n\nIt\nboils\n",
    "tagged.conll": "Ana\tB-PER\n",
    "tagged.tsv": "Ana\tB-PER\nleft\tO\n",
    "notes": "Ask Ana about row 7\n",
    "roles.csv": "id,role\n1,teacher\n",
    "scores.csv": "metric,value\nsales,3\n",
    "guesses.csv": "id,prediction\n1,pos\n",
    "broken.json": '[{"text": "a", "label"',
    "texts.json": '[{"data": {"text": "A kettle"}}]',
    "trace.nc": "\x89HDF\r\n\x1a\n",
}


@pytest.fixture(autouse=True)
def pool(cli):
    Path("pool.csv").write_text(POOL, newline="")


@pytest.fixture
def refused(cli):
    def check(path, *commands):
        before = Path(path).read_bytes()
        for command in commands or (SELECT, TAG, PREDICT, FIT):
            message = cli(*command, "--out", path, status=1).err
            assert "would be lost" in message or "End " in message
        assert Path(path).read_bytes() == before

    return check


@pytest.mark.parametrize("name", THEIRS)
def test_a_file_that_is_not_ours_stays(refused, name):
    Path(name).write_text(THEIRS[name], "latin-1", newline="")
    refused(name)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.xlsx", "a.json", "a.parquet", "a.txt"])
def test_our_own_untouched_tables_are_replaced(cli, name):
    for command in (SELECT, (*SELECT, "--audit=4"), PREDICT, (*SELECT, "--strategy=random")):
        cli(*command, "--out", name)


@pytest.mark.parametrize("tool", [(), ("--format=label-studio",), ("--format=doccano",)])
def test_our_own_untouched_batches_are_replaced(cli, tool):
    name = "a.tsv" if not tool else "a.json" if "studio" in tool[0] else "a.jsonl"
    for command in (SELECT, TAG, (*TAG, "--seed=1"), (*SELECT, "--audit=4"), SELECT):
        cli(*command, *tool, "--out", name)


@pytest.mark.parametrize(
    "column", ["label", "suggestion", "probability", "id", "domain", "role", "mine"]
)
@pytest.mark.parametrize("answer", ["1", "+"])
def test_an_answer_in_any_column_of_a_batch_stays(cli, refused, column, answer):
    cli(*SELECT, "--out=a.csv")
    batch = pd.read_csv("a.csv", dtype=str, keep_default_na=False)
    batch.loc[0, column] = answer
    batch.to_csv("a.csv", index=False)
    refused("a.csv")


@pytest.mark.parametrize(
    ("command", "name", "old", "new"),
    [
        (SELECT, "a.csv", "id,", "3 is pos\nid,"),
        (TAG, "a.conll", "\tO\n", "\tO\tPER\n"),
        (TAG, "a.conll", "# id", "# ask Ana\n# id"),
    ],
)
def test_notes_in_a_batch_stay(cli, refused, command, name, old, new):
    cli(*command, "--out", name)
    Path(name).write_text(Path(name).read_text("utf-8").replace(old, new), "utf-8")
    refused(name, command)


def test_a_corrected_prediction_stays(cli, refused):
    cli(*PREDICT, "--out=a.csv")
    table = pd.read_csv("a.csv")
    table.loc[0, "prediction"] = "neg" if table["prediction"][0] == "pos" else "pos"
    table.to_csv("a.csv", index=False)
    refused("a.csv")


@pytest.mark.parametrize("formula", [True, False])
def test_a_formula_or_a_hidden_sheet_stays(cli, refused, formula):
    cli(*SELECT, "--out=a.xlsx")
    book = openpyxl.load_workbook("a.xlsx")
    if formula:
        book.active["D2"] = "=E2"
    else:
        book.create_sheet("mine").sheet_state = "hidden"
    book.save("a.xlsx")
    refused("a.xlsx")


def test_a_tools_export_and_an_edited_configuration_stay(cli, refused):
    cli(*TAG, "--format=doccano", "--out=a.jsonl")
    rows = [json.loads(line) | {"id": 1} for line in Path("a.jsonl").read_bytes().splitlines()]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    refused("a.jsonl", (*TAG, "--format=doccano"), SELECT)
    Path("b.xml").write_bytes(
        label_studio.configuration(["a"], False).replace(b"single", b"multiple")
    )
    assert "replace b.xml" in cli(*SELECT, "--format=label-studio", "--out=b.json", status=1).err


def test_only_a_model_replaces_a_model(cli, refused):
    shutil.copy(STORED / "format-1/words.nc", "m.nc")
    refused("m.nc", SELECT, TAG, PREDICT)
    cli(*FIT, "--out=m.nc")
    Path("m.nc").write_bytes(Path("m.nc").read_bytes()[:-1000])
    cli(*FIT, "--out=m.nc")
    with pytest.raises(stanal.InputError, match="would be lost"):
        stanal.load("m.nc").save("pool.csv")


def test_labels_that_are_saved_during_the_fit_stay(cli, monkeypatch):
    def pick_while_someone_saves(*arguments):
        Path("a.csv").write_text("id,label\n3,pos\n")
        return next_batch(*arguments)

    next_batch = Learner.next_batch
    monkeypatch.setattr(Learner, "next_batch", pick_while_someone_saves)
    assert "would be lost" in cli(*SELECT, "--out=a.csv", status=1).err
    assert Path("a.csv").read_text() == "id,label\n3,pos\n"
    assert not list(Path().glob(".stanal*"))


@pytest.mark.parametrize("name", ["results.csv", "summary.csv", "report.html"])
def test_a_study_replaces_nothing_in_its_folder_that_it_did_not_write(cli, reviews, name):
    reviews.to_csv("data.csv", index=False)
    Path(name).write_text("id,label\n1,pos\n")
    assert f"replace {name}" in cli("study", "active", "data.csv", "--out=.", status=1).err
    assert not Path("runs").exists()


def test_a_study_does_not_take_a_jobs_report_for_its_own(cli, reviews):
    reviews.to_csv("data.csv", index=False)
    Path("report.html").write_text("<p>Made with stanal 0.2.0, with the seed 0.</p>")
    assert "replace report.html" in cli("study", "active", "data.csv", "--out=.", status=1).err
