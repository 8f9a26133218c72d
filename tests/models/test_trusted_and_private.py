"""A model file holds a fit that passed its checks, and gives away no text."""

import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stanal
from analysis.calibration.simulated_jobs import made_up
from stanal import ChainCRF, FitWarning, HierarchicalLogistic, InputError, StanError
from stanal.features import encoder_files
from stanal.formats.model_file import read_model
from stanal.models import correction

SECRET = "Account 555123 of plot nineteen says awful lamp"
SHORT = ("--set=iter_warmup=10", "--set=iter_sampling=10")


@pytest.fixture
def data(cli):
    def write(rows):
        table = made_up(rows, 0).assign(label=lambda t: t.label.where(t.index < 20))
        table.loc[0, ["text", "label"]] = [SECRET, "neg"]
        table.loc[50, "text"] = "Zygmunt Xylander owes"
        table[["id", "text", "label"]].to_csv("data.csv", index=False)
        return table

    return write


@pytest.mark.parametrize("rows", [150, 300])
@pytest.mark.parametrize(
    "options", [["--set=method=approximate"], ["--model=naive-bayes"], ["--features=columns"]]
)
def test_a_model_file_quotes_no_text_and_keeps_no_word_of_one_unlabelled_row(
    cli, data, rows, options
):
    table = data(rows)
    if options == ["--features=columns"]:
        table.assign(text="", who=table.text.str.split().str[0]).drop(columns="vague").to_csv(
            "data.csv", index=False
        )
    cli("fit", "data.csv", *options, "--out=m.nc")
    description = json.dumps(read_model(Path("m.nc"))[0].description).lower()
    assert not any(part in description for part in ("555123 of", "zygm", "xyl"))
    assert "awful" in description
    assert Path("m.nc").stat().st_mode & 0o077 == 0


def test_dropping_those_words_leaves_the_features_that_scikit_learn_has_without_them(data):
    table = data(150)
    vectorizer = (
        HierarchicalLogistic(vectorizer="tfidf", method="approximate")
        .fit(table.text, table.label)
        .vectorizer_
    )
    whole = type(vectorizer)().fit(table.text)
    names, X = whole.get_feature_names_out(), whole.transform(table.text).toarray()
    kept = ((X > 0).sum(axis=0) > 1) | (X[:20] > 0).any(axis=0)
    assert vectorizer.get_feature_names_out().tolist() == names[kept].tolist()
    np.testing.assert_allclose(vectorizer.transform(table.text[:20]).toarray(), X[:20, kept])


def test_explanations_quote_the_rows_that_are_at_hand_and_of_the_predicted_class(data):
    table = data(150)
    model = HierarchicalLogistic(vectorizer="tfidf", method="approximate").fit(
        table.text, table.label
    )
    model.save("m.nc")
    loaded, new = stanal.load("m.nc"), ["Account says awful lamp"]
    assert SECRET in model.explain(new).because[0]
    assert SECRET in loaded.explain([*new, SECRET]).because[0]
    assert '"' not in loaded.explain(new).because[0]
    assert SECRET.encode() not in pickle.dumps(model)
    for row in loaded.explain(table.text).itertuples():
        assert set(table.label[row.similar]) == {row.prediction}


def test_a_model_file_is_private_even_in_the_place_of_an_open_one(cli, data):
    data(60)
    for _ in range(2):
        cli("fit", "data.csv", "--set=method=approximate", "--out=m.nc")
        assert Path("m.nc").stat().st_mode & 0o777 == 0o600
        os.chmod("m.nc", 0o644)


def test_the_cache_is_private_even_if_an_earlier_release_made_it(cli, data, tmp_path, monkeypatch):
    monkeypatch.setattr("stanal.environment.cache_folder", lambda: tmp_path / "cache")
    (old := tmp_path / "cache/pools/00").mkdir(0o755, parents=True)
    (old / "old.val").touch(0o644)
    data(3000)
    cli("fit", "data.csv", "--set=method=approximate", "--out=m.nc")
    inside = list((tmp_path / "cache").rglob("*"))
    assert sum(path.suffix == ".val" for path in inside) > 1
    assert [path for path in inside if path.stat().st_mode & 0o077] == []


def test_the_default_encoder_is_fetched_at_one_revision(monkeypatch):
    monkeypatch.setattr(encoder_files, "_from_hub", lambda name, revision, runner: Path(revision))
    assert len(encoder_files.find_home(encoder_files.DEFAULT).revision) == 40
    assert encoder_files.find_home(encoder_files.DEFAULT, "stored").revision == "stored"


@pytest.mark.parametrize("model", ["logistic", "naive-bayes"])
def test_a_fit_that_fails_its_checks_runs_longer_by_itself(cli, pool, model):
    pool(30)
    assert (
        "runs again for longer"
        in cli("fit", "pool.csv", f"--model={model}", *SHORT, "--out=m.nc").err
    )
    assert stanal.load("m.nc").diagnostics_.trusted


def test_a_fit_that_fails_again_is_not_saved(cli, pool, reviews):
    pool(30)
    cli("fit", "pool.csv", "--set=method=approximate", "--out=m.nc")
    before = Path("m.nc").read_bytes()
    assert (
        "was not saved"
        in cli("fit", "pool.csv", "--set=max_treedepth=1", "--out=m.nc", status=1).err
    )
    assert Path("m.nc").read_bytes() == before
    with pytest.warns(FitWarning):
        model = HierarchicalLogistic(vectorizer="tfidf", max_treedepth=1, random_state=0).fit(
            reviews.text[:30], reviews.label[:30]
        )
    assert model.stanfit_.num_draws_sampling == 2400
    with pytest.raises(InputError, match="was not saved"):
        model.save("other.nc")


def test_shares_get_a_full_fits_checks(monkeypatch):
    arguments = np.full((200, 2), 0.5), [0, 1] * 20 + [None] * 160
    monkeypatch.setattr(correction, "SAMPLER", replace(correction.SAMPLER, iter_sampling=90))
    assert len(stanal.class_shares(*arguments)) == 2
    monkeypatch.setattr(correction, "SAMPLER", replace(correction.SAMPLER, iter_sampling=8))
    with pytest.raises(StanError, match="in a longer run too"):
        stanal.class_shares(*arguments)


def test_spans_probabilities_are_calibrated_after_noisy_tags(tmp_path):
    """A quarter of the names have the wrong type, in the new sentences too."""
    rng, X, y = np.random.default_rng(0), [], []
    for kind in rng.integers(2, size=2400):
        name, *others = ("".join(rng.choice([*"abcdefghij"], 6)) for _ in range(4))
        X.append([others[0], ["met", "near"][kind], name.title(), *others[1:]])
        y.append(["O", "O", ["B-PER", "B-LOC"][kind ^ (rng.random() < 0.25)], "O", "O"])
    ChainCRF().fit(X[:400], y[:400]).save(tmp_path / "m.nc")
    found = stanal.load(tmp_path / "m.nc").predict_spans(list(map(" ".join, X[400:])))
    spans = pd.DataFrame(
        (span["probability"], f"B-{span['label']}" == tags[2])
        for own, tags in zip(found, y[400:], strict=True)
        for span in own
    )
    for _, some in spans.groupby(pd.qcut(spans[0], 3)):
        assert some[0].mean() == pytest.approx(some[1].mean(), abs=0.08)
