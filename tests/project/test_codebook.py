import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stanal
from stanal.estimators.base import fit_of

BOOK = 'class,description\npos,superb\npos,a delight\nneg,"awful, a waste"\n'
QUICK = "--set=method=approximate"


@pytest.fixture
def files(cli, reviews):
    reviews.drop(columns="label").to_csv("pool.csv", index=False)
    reviews.to_csv("labelled.csv", index=False)
    reviews[["id", "label"]][:20].to_csv("labels.csv", index=False)
    Path("book.csv").write_text(BOOK)


def table(finished):
    return pd.read_csv(io.StringIO(finished.out))


@pytest.mark.parametrize("model", ["logistic", "naive-bayes"])
def test_with_no_label_there_are_suggestions_and_a_model(cli, files, model):
    options = ["pool.csv", "--codebook=book.csv", f"--model={model}"]
    assert set(table(cli("select", *options))["suggestion"]) <= {"pos", "neg"}
    cli("fit", *options, "--out=model.nc")
    found = stanal.load("model.nc")
    assert found.descriptions == {"pos": ["superb", "a delight"], "neg": ["awful, a waste"]}
    assert found.predict(["It is superb", "It is awful"], ["new"] * 2).tolist() == ["pos", "neg"]


def test_fit_says_what_it_trusts(cli, files):
    said = cli("fit", "labelled.csv", "--codebook=book.csv", QUICK, "--out=m.nc", "--verbose").err
    assert all(f"\n  {name} " in said for name in ("words", "pool", "as written"))
    assert "The descriptions agree with the labels." in said
    Path("book.csv").write_text("class,description\nneg,superb\nneg,a delight\npos,awful waste\n")
    said = cli("fit", "labelled.csv", "--codebook=book.csv", QUICK, "--out=model.nc").err
    assert "against the descriptions of 'neg', 'pos'" in said


def test_names_serve_and_former_names_count_as_the_class(cli, files):
    Path("book.csv").write_text("Class,formerly\ngood,POS\ngood,fine\nbad,neg\n Bad ,\n")
    cli("fit", "pool.csv", "--labels=labels.csv", "--codebook=book.csv", QUICK, "--out=model.nc")
    model = stanal.load("model.nc")
    assert model.descriptions == {"good": ["good"], "bad": ["bad"]}
    assert model.classes_.tolist() == ["bad", "good"]
    assert len(fit_of(model).posterior.labelled.y) == 20
    scores = table(cli("evaluate", "model.nc", "labelled.csv", "--codebook=book.csv"))
    assert scores.query("metric == 'accuracy'")["value"].iloc[0] > 0.6


def test_a_model_from_before_a_renaming_is_scored_under_the_new_names(cli, files):
    def accuracy(*options):
        scores = table(cli("evaluate", "old.nc", "labelled.csv", *options))
        return scores.query("metric == 'accuracy'")["value"].iloc[0]

    cli("fit", "pool.csv", "--labels=labels.csv", QUICK, "--out=old.nc")
    Path("book.csv").write_text("class,formerly\ngood,pos\nvery bad,neg\n")
    assert accuracy("--codebook=book.csv", "--against=old.nc") == accuracy() < 1
    Path("book.csv").write_text("class,formerly\nany,pos\nany,neg\nnone,\n")
    assert accuracy("--codebook=book.csv") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class,description,description\na,b,c\n", "several columns named 'description'"),
        ("class,description,Description\na,b,c\n", "'Description', which would not be read"),
        ("class,definition\na,b\n", "Call one column description"),
        ("name,description\na,b\n", "no column 'class'"),
        ("class,description\na,b\n,c\n", "line 3: the class is empty"),
        ("class,description\n", "names no class"),
        ('class,formerly\na,"[""b"", ""c""]"\n', "holds a list"),
        ("class,formerly\na,c\nb,c\n", "both formerly 'c'"),
        ("class,formerly\na,b\nb,\n", "also a former name"),
    ],
)
def test_a_faulty_codebook_is_refused(cli, files, text, message):
    Path("book.csv").write_text(text)
    assert message in cli("select", "pool.csv", "--codebook=book.csv", status=1).err


def test_further_columns_are_passed_over(cli, files):
    Path("book.csv").write_text(
        ",class,notes,description,definition\n0,pos,new,fine,x\n1,neg,,,y\n"
    )
    said = cli("fit", "pool.csv", "--codebook=book.csv", QUICK, "--out=model.nc").err
    assert "passed over: 'notes', 'definition'" in said
    assert stanal.load("model.nc").descriptions == {"pos": ["fine"], "neg": ["neg"]}


def test_the_codebook_is_never_written_over(cli, files):
    cli("select", "pool.csv", "--codebook=book.csv", "--out=book.csv", status=1)
    assert Path("book.csv").read_text() == BOOK


def test_the_active_study_starts_from_the_descriptions(cli, files):
    options = ["--initial=0", "--budget=10", "--repeats=1", "--strategy=influence", "--jobs=1"]
    cli("study", "active", "labelled.csv", "--codebook=book.csv", *options, QUICK, "--out=study")
    results = pd.read_csv("study/results.csv").query("metric == 'log_loss'")
    assert results["labels"].tolist() == [0, 10]
    assert abs(results["value"].iloc[0] - np.log(2)) > 0.005
