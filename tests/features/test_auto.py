"""The default features, with the real encoder."""

import tomllib
from pathlib import Path

import pytest

import stanal
from stanal.arrays import limits
from stanal.errors import InputError
from stanal.estimators.base import fit_of
from stanal.features import vectorizers
from stanal.features.vectorizers import embedding_width
from tests.conftest import EXAMPLES

QUICK = "--set=method=approximate"
pytestmark = pytest.mark.usefixtures("default_features")


@pytest.fixture
def no_encoder(monkeypatch):
    def refuse(name):
        raise InputError("Cannot get the encoder.")

    monkeypatch.setattr(vectorizers, "open_encoder", refuse)


def written():
    return tomllib.loads(Path("stanal.toml").read_text()).get("features")


def test_the_commands_and_a_learner_take_the_encoder(cli, pool):
    rows = pool(20)
    assert cli("fit", "pool.csv", QUICK, "--out=model.nc").err.count("Features: embeddings+") == 1
    assert embedding_width(stanal.load("model.nc").vectorizer_) == 384
    estimator = stanal.HierarchicalLogistic(method="approximate")
    learner = stanal.Learner(estimator, rows.text, rows.label.where(rows.index < 20))
    assert embedding_width(learner.model.vectorizer_) == 384


def test_init_writes_the_choice_down_and_another_model_still_runs(cli, pool):
    pool(20)
    cli("init", "pool.csv")
    assert written() == "embeddings+tfidf"
    assert "Not used here: its features" in cli("select", "--model=naive-bayes").err


@pytest.mark.parametrize("limit", ["encoded_texts", "encoded_characters"])
def test_a_large_pool_gets_words_alone(cli, pool, monkeypatch, limit):
    pool(20)
    monkeypatch.setattr(limits, limit, 299)
    assert "Features: tfidf, since 300 texts of" in cli("init", "pool.csv").err
    assert "Features: tfidf" in cli("select", QUICK, "--verbose").err


def test_without_the_encoder_it_goes_on_and_says_so(cli, pool, no_encoder):
    pool(20)
    assert "Warning: the features are tfidf" in cli("select", "pool.csv", QUICK).err
    assert "the features are tfidf" in cli("select", EXAMPLES / "sentences_test.conll").err
    cli("init", "pool.csv")
    assert written() is None


def test_the_tagger_takes_it_for_tokens_and_not_for_dicts():
    X, y, _ = (each[:8] for each in stanal.read_conll(EXAMPLES / "sentences_test.conll"))
    tagger = stanal.ChainCRF().fit(X, y)
    assert fit_of(tagger).schema.vectors is not None
    assert fit_of(tagger).posterior.sampler.max_treedepth == 6
    assert fit_of(tagger.fit(list(map(stanal.token_features, X)), y)).schema.vectors is None
    assert fit_of(stanal.ChainCRF(encoder=None).fit(X, y)).schema.vectors is None
