"""`stanal init` and stanal.toml."""

import os
import tomllib
from pathlib import Path

import pandas as pd
import pytest

OPTIONS = ["--text=body", "--label=verdict", "--features=counts", "--seed=3", "--batch=4"]
OPTIONS += ["--set=method=approximate", "--set=block_prior=None", "--set=scale_prior=4,0.5"]
OPTIONS += ["--set=neighbours=0", '--classes=pos,neg,"so, so"']


@pytest.fixture
def project(cli, reviews):
    rows = reviews[:80].assign(label=reviews.label[:30])
    rows.rename(columns={"text": "body", "label": "verdict"}).to_csv("data.csv", index=False)
    cli("init", "data.csv", "--labels=labels", *OPTIONS)
    return rows


def test_the_file_stands_for_its_options_from_any_folder_and_flags_win(cli, project, monkeypatch):
    assert tomllib.loads(Path("stanal.toml").read_text())["labels"] == ["labels"]
    typed, short = cli("select", "data.csv", *OPTIONS, "--config="), cli("select")
    assert "stanal.toml" not in typed.err
    assert "Read options from stanal.toml: data, text" in short.err
    assert short.out == typed.out
    two = cli("select", "--batch=2")
    assert len(two.out.splitlines()) == 3
    assert "batch" not in two.err.partition("What you typed replaces its batch.")[0]
    assert "normal approximation" in cli("fit", "--set=calibrate=False", "--out=m.nc").err
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert cli("select", "--config=../stanal.toml").out == typed.out
    assert "Missing argument" in cli("select", status=2).err
    assert "absent.toml" in cli("select", "--config=absent.toml", status=1).err


def test_a_folder_is_read_in_the_order_of_its_names(cli, project):
    for name, label in [("round10.csv", "neg"), ("round2.csv", "pos"), ("~$round2.csv", "x")]:
        Path("labels", name).write_text(f"id,label\n{project.id[50]},{label}\n")
    Path("labels/notes.md").write_text("Notes")
    found = cli("select", "--out=labels/round11.csv").err
    assert f"31 labelled (neg {(project.label == 'neg').sum() + 1}," in found
    assert "passed over: 'notes.md'" in found
    assert "save it where it is" in found
    assert "put the labelled file in the folder labels" in cli("select", "--out=elsewhere.csv").err
    cli("select", "--out=labels/round11.csv")
    assert "would be lost" in cli("select", "--out=labels/round2.csv", status=1).err


def test_the_files_labels_go_with_its_own_data_only(cli, project):
    Path("labels/a.csv").write_text(f"id,label\n{project.id[50]},pos\n")
    cli("fit", "--out=m.nc")
    cli("predict", "m.nc", "--out=own.csv")
    assert (pd.read_csv("own.csv").source == "given").sum() == 31
    Path("new.csv").write_text(f"id,domain,body\n{project.id[50]},books,Another text\n")
    assert "source" not in cli("predict", "m.nc", "new.csv").out
    assert "fitted on all 31" in cli("evaluate", "m.nc", status=1).err


def test_a_study_takes_the_options_that_mean_the_same_there(cli, project):
    design = ["--strategy=random", "--budget=15", "--repeats=2", "--jobs=1", "--out=study"]
    assert "features" in cli("study", "active", *design).err.splitlines()[0]
    assert set(pd.read_csv("study/results.csv").batch) == {10}


def test_init_tries_the_options_and_replaces_nothing(cli, project):
    before = Path("stanal.toml").read_bytes()
    cli("init", "data.csv", "--labels=labels", *OPTIONS)
    assert "is there already" in cli("init", "data.csv", "--text=body", status=1).err
    assert Path("stanal.toml").read_bytes() == before
    assert "no column 'text'" in cli("init", "data.csv", "--config=b.toml", status=1).err
    assert not Path("b.toml").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('feature = "counts"', "unknown key 'feature'. Did you mean 'features'?"),
        ('[stanal]\ntext = "a"', "unknown key 'stanal'"),
        ('out = "x.csv"', "unknown key 'out'"),
        ('features = "words"', "key 'features': 'words' is not one of"),
        ("seed = 1.5", "key 'seed'"),
        ('id = ["a", "b"]', "key 'id': give one value"),
        ("features = counts", "not valid TOML: Invalid value (at line 1"),
    ],
)
def test_a_mistake_in_the_file_is_named(cli, line, message):
    Path("stanal.toml").write_text(line)
    failed = cli("status", "data.csv", status=1).err
    assert failed.startswith("Error: stanal.toml")
    assert message in failed


def test_a_file_as_people_type_it(cli, project):
    lines = ['data = "data.csv"', 'text = "body"', "multi_label = false", 'classes = "pos, neg"']
    Path("stanal.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert "80 rows, 0 labelled" in cli("select", "--strategy=random").err


def test_a_remark_on_a_file_is_made_once_and_a_warning_every_time(cli, reviews):
    text = reviews[:30].to_csv(index=False).replace("the", "thé")
    Path("a.csv").write_bytes(f"A title\n\n{text}".encode("cp1252"))
    command = "select", "a.csv", "--strategy", "random"
    assert "not UTF-8" in cli(*command, "--target", "nowhere", status=1).err
    assert "not UTF-8" in cli(*command).err
    again = cli(*command).err
    assert "not UTF-8" not in again
    assert "as a title" in again
    assert "not UTF-8" in cli(*command, "--verbose").err
    os.utime("a.csv", (0, 0))
    assert "not UTF-8" in cli(*command).err


def test_a_label_file_that_is_saved_again_is_remarked_on_again(cli, pool):
    ids = pool().id
    Path("labels").mkdir()
    Path("labels/1.csv").write_bytes(f"id,label\n{ids[0]},négatif\n".encode("cp1252"))
    command = "select", "pool.csv", "--labels=labels", "--strategy=random"
    assert ["not UTF-8" in cli(*command).err for _ in range(2)] == [True, False]
    os.utime("labels/1.csv", (0, 0))
    assert "not UTF-8" in cli(*command).err


def test_fit_keeps_its_priors_for_verbose(cli, pool):
    pool(30)
    command = "fit", "pool.csv", "--features", "tfidf", "--out", "model.nc"
    assert cli(*command).err.splitlines()[1:] == [
        "The fit has passed its checks.",
        "Wrote the model to model.nc.",
    ]
    said = cli(*command, "--verbose").err
    assert "R-hat" in said
    assert "The prior has" in said


def test_a_setting_that_python_cannot_make_is_taken_as_text(cli, reviews):
    reviews.to_csv("data.csv", index=False)
    assert "'{[1]:2}'" in cli("fit", "data.csv", "--set=chains={[1]:2}", "--out=m.nc", status=1).err


def test_an_error_on_other_data_names_the_file_of_options(cli, reviews):
    reviews.rename(columns={"text": "Review"}).to_csv("first.csv", index=False)
    reviews.to_csv("second.csv", index=False)
    cli("init", "first.csv", "--text=Review", "--features=tfidf")
    assert "Give --config ''" in cli("select", "second.csv", status=1).err
    assert "--config" not in cli("select", "--label=none", status=1).err
