import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline, make_union

import stanal
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, InputError

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")
QUICK = {"iter_warmup": 30, "iter_sampling": 40, "random_state": 0}


def assert_survives(model, X, domains, path):
    model.save(path)
    loaded = stanal.load(path)
    assert loaded.classes_.tolist() == model.classes_.tolist()
    assert (loaded.predict_proba(X, domains) == model.predict_proba(X, domains)).all()
    assert (
        loaded.sample_proba(X, domains, draws=9) == model.sample_proba(X, domains, draws=9)
    ).all()
    assert loaded.to_arviz([0]).posterior.equals(model.to_arviz([0]).posterior)
    assert str(loaded.diagnostics_) == str(model.diagnostics_)
    return loaded


@pytest.mark.parametrize("kind", [HierarchicalLogistic, HierarchicalNaiveBayes])
@pytest.mark.parametrize(
    ("pooling", "classes", "labels"),
    [
        ("partial", ["é", "中/文"], 60),
        ("none", [False, True], 60),
        ("complete", [3, 7], 60),
        ("partial", [0, 1], 0),
    ],
)
def test_a_model_survives_its_file(kind, pooling, classes, labels, word_counts, tmp_path):
    X, y, domains = word_counts()
    X = pd.DataFrame(X).add_prefix("w")
    y = [classes[code] for code in y[:labels]] + [None] * (60 - labels)
    model = kind(pooling, classes=classes, **QUICK).fit(X, y, domains)
    loaded = assert_survives(model, X, ["new", *domains[1:]], tmp_path / "a model.nc")
    assert loaded.get_params() == model.get_params()
    assert [path.name for path in tmp_path.iterdir()] == ["a model.nc"]


@pytest.mark.parametrize(
    "vectorizer",
    [
        "tfidf",
        text.TfidfVectorizer(use_idf=False, stop_words=["the"], lowercase=False),
        text.HashingVectorizer(n_features=512),
        make_pipeline(text.CountVectorizer(binary=True), text.TfidfTransformer()),
        make_union(
            text.TfidfVectorizer(), text.TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3))
        ),
    ],
)
def test_vectorizers_survive(vectorizer, reviews, tmp_path):
    model = HierarchicalLogistic(vectorizer=vectorizer, **QUICK).fit(
        reviews.text[:40], reviews.label[:40]
    )
    loaded = assert_survives(model, reviews.text[40:60], None, tmp_path / "model.nc")
    assert_survives(loaded, reviews.text[40:60], None, tmp_path / "model.nc")


def test_code_is_never_saved_and_the_old_file_stays(reviews, tmp_path):
    path = tmp_path / "model.nc"
    path.write_text("precious")
    vectorizer = text.CountVectorizer(analyzer=str.split)
    model = HierarchicalLogistic(vectorizer=vectorizer, **QUICK).fit(
        reviews.text[:9], reviews.label[:9]
    )
    with pytest.raises(InputError, match="analyzer cannot be saved"):
        model.save(path)
    assert path.read_text() == "precious"


def test_bad_files_are_named(word_counts, tmp_path):
    good, bad = tmp_path / "good.nc", tmp_path / "bad.nc"
    HierarchicalLogistic(**QUICK).fit(*word_counts()).save(good)
    whole = good.read_bytes()

    def refused(words):
        with pytest.raises(InputError, match=words):
            stanal.load(bad)

    refused("Cannot read")
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        bad.write_bytes(whole[:length])
        refused("cut off")
    bad.write_text("id,text\n")
    refused("not a stanal model")
    xarray.Dataset({"a": ("b", np.ones(3))}).to_netcdf(bad, engine="h5netcdf")
    refused("not a stanal model")
    bad.write_bytes(whole)
    with h5py.File(bad, "r+") as file:
        file["stanal/labels"][0] += 1
    refused("damaged")
    with h5py.File(bad, "r+") as file:
        file["stanal"].attrs["format_version"] = 99
    refused("version 99.*Upgrade")
