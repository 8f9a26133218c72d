from pathlib import Path

import pytest

import stanal
from tests.labelling.tagging_examples import START, correct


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
