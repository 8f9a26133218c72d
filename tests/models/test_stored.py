"""Files written in a released format open, and predict what they did. Never write these again."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

from stanal.estimators.migrations import migrated
from stanal.formats.model_file import read_model
from tests.labelling.tagging_examples import unmarked

STORED = Path(__file__).parent / "stored"
MODELS = sorted(STORED.glob("format-*/*.nc"))


@pytest.mark.parametrize(
    "model",
    [pytest.param(path, marks=[pytest.mark.slow] * (path.stem == "own")) for path in MODELS],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_stored_model_predicts_as_it_did(cli, model):
    if model.stem == "spans":
        shutil.copytree(STORED / "encoder", "encoder")  # the folder that it names
        cli("predict", model, STORED / "texts.txt", "--out=found.jsonl")
        found, expected = (
            pd.json_normalize(pd.read_json(path, lines=True).to_dict("records"), "spans", "id")
            for path in ("found.jsonl", model.with_suffix(".jsonl"))
        )
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)
    elif model.stem == "crf":
        found = cli("predict", model, STORED / "sentences.txt").out
        assert unmarked(found) == model.with_suffix(".conll").read_text()
    else:
        vectors = ["--vectors", model.with_suffix(".npy")] if model.stem == "vectors" else []
        rows = STORED / ("guessed.csv" if model.stem == "guesses" else "reviews.csv")
        printed = cli("predict", model, rows, *vectors).out
        found = pd.read_csv(io.StringIO(printed)).drop(columns="probability")
        pd.testing.assert_frame_equal(found, pd.read_csv(model.with_suffix(".csv")), atol=1e-5)


@pytest.mark.parametrize("version", [1, 2])
def test_the_one_column_of_labels_that_a_stored_model_names_is_kept(version):
    contents, _ = read_model(STORED / f"format-{version}" / "logistic.nc")
    contents.description["table"]["label"] = "view"
    assert migrated(contents, version).description["table"]["label"] == ["view"]


def test_every_kind_of_model_is_stored():
    """Those of later formats have what each added, such as the pool or spans' calibration."""
    first = {"logistic", "approximate", "columns", "contrast", "words", "transductive", "crf"}
    second = {"logistic", "vectors", "contrast", "transductive", "spans", "sets"}
    third = {"logistic", "contrast", "words", "transductive", "columns", "sets", "spans"}
    fourth = {"logistic", "contrast", "transductive", "own"}
    for version, kinds in enumerate([first, second, third, fourth, {"guesses"}], 1):
        assert {path.stem for path in MODELS if path.parent.name == f"format-{version}"} == kinds
