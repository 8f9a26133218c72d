from pathlib import Path

import pandas as pd
import pytest

import stanal
from tests.labelling.tagging_examples import START, correct


@pytest.fixture
def pool(cli, reviews):
    """Writes pool.csv, with this many labels in it, and returns all the rows with their labels."""

    def write(labels=0, rows=reviews):
        rows.assign(label=rows.label.where(rows.index < labels)).to_csv("pool.csv", index=False)
        return rows

    return write


@pytest.fixture
def answer(reviews):
    """Fills in a CSV batch, as a person would, and returns it."""

    def fill(path):
        batch = pd.read_csv(path, dtype=str)
        batch["label"] = batch.id.map(reviews.set_index("id").label)
        batch.to_csv(path, index=False)
        return batch

    return fill


@pytest.fixture
def first(cli):
    """A first batch of sentences, with its tags corrected."""
    cli(*START, "--out", "1.conll")
    correct("1.conll")
    return Path("1.conll")


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    """Fitted in Python, on BIOES tags."""
    X = [["Ana", "Ruiz", "left", "Köln"], ["to", "Oslo"]]
    y = [["B-PER", "E-PER", "O", "S-LOC"], ["O", "S-LOC"]]
    path = tmp_path_factory.mktemp("tagger") / "model.nc"
    stanal.ChainCRF().fit(X, y).save(path)
    return path
