import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stanal
from stanal.estimators.base import fit_of

FIT = ["fit", "data.csv", "--vectors=vectors.npy", "--set=method=approximate", "--out=model.nc"]


@pytest.fixture
def rows(cli):
    """Only the vectors tell the classes, and the ids are not in the rows' order."""
    rng = np.random.default_rng(0)
    truth = rng.choice(["no", "yes"], 60)
    frame = pd.DataFrame({"id": rng.permutation(60), "text": [f"text {n}" for n in range(60)]})
    frame.assign(label=np.where(np.arange(60) < 20, truth, "")).to_csv("data.csv", index=False)
    np.save("vectors.npy", (rng.normal(size=(60, 4)) + 5 * (truth == "yes")[:, None]).astype("f4"))
    return truth


@pytest.mark.parametrize("features", ["embeddings", "embeddings+tfidf"])
def test_each_row_keeps_its_vector(cli, rows, features):
    cli(*FIT, "--features", features)
    found = cli("predict", "model.nc", "data.csv", "--vectors=vectors.npy").out
    assert pd.read_csv(io.StringIO(found))["prediction"].tolist() == rows.tolist()
    assert "with --vectors" in cli("predict", "model.nc", "data.csv", status=1).err
    np.save("other.npy", np.ones((60, 5)))
    wrong = cli("predict", "model.nc", "data.csv", "--vectors=other.npy", status=1)
    assert "vectors of 4 numbers, and these have 5" in wrong.err


def test_vectors_with_zeros_are_still_a_block_of_their_own(cli, rows):
    np.save("vectors.npy", np.load("vectors.npy").clip(0) * [0, 1, 1, 1])
    cli(*FIT, "--features=embeddings+tfidf")
    first, second = fit_of(stanal.load("model.nc")).posterior.labelled.layout.blocks
    assert (first, second.name) == (("embeddings", 0, 4), "words")


def test_a_codebook_beside_vectors_alone_is_said_to_say_nothing(cli, rows):
    Path("book.csv").write_text("class\nno\nyes\n")
    assert "say nothing" in cli(*FIT, "--codebook=book.csv").err


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((59, 4)), "shape (59, 4), for 60 rows"),
        (np.ones(60), "shape (60,)"),
        (np.full((60, 2), "a"), "values of the type"),
        (np.full((60, 2), np.nan), "NaN or infinity in row 0"),
        (np.full((60, 2), None), "not a whole .npy file"),
    ],
)
def test_faulty_vectors_are_refused(cli, rows, vectors, message):
    np.save("vectors.npy", vectors)
    assert message in cli(*FIT, status=1).err


def test_a_cut_off_file_and_clashing_options_are_refused(cli, rows):
    assert "Drop one" in cli(*FIT, "--encoder=name", status=1).err
    assert "Drop one" in cli(*FIT, "--features=tfidf", status=1).err
    Path("vectors.npy").write_bytes(Path("vectors.npy").read_bytes()[:-9])
    assert "not a whole .npy file" in cli(*FIT, status=1).err
