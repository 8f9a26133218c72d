"""Python's many containers for rows and labels."""

import multiprocessing
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import stanal
from stanal import ChainCRF, FitWarning, HierarchicalLogistic, InputError, selection
from stanal.labelling.learner import Learner

X, Y = np.array([[0.0, 1], [1, 0], [0, 2], [3, 0]]), [0, 1, 0, 1]


def quick(**settings):
    return HierarchicalLogistic(method="approximate", random_state=0, **settings)


def test_a_numpy_matrix_is_an_array():
    matrix = sparse.csr_matrix(X).todense()
    assert (
        quick().fit(matrix, Y).predict_proba(matrix) == quick().fit(X, Y).predict_proba(X)
    ).all()


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sparse.csr_array])
def test_a_gap_is_named_by_its_row(container):
    with pytest.raises(InputError, match="NaN or infinity, first in row 2"):
        quick().fit(container(np.where(X == 2, np.nan, X)), Y)


@pytest.mark.parametrize("kind", ["Int64", "int64[pyarrow]", "category"])
def test_whole_numbers_with_gaps_stay_whole(kind):
    y = pd.Series([0, 1, None, 1], dtype="Int64").astype(kind)
    for given in (y, y.array):
        assert quick().fit(X, given).predict(X).dtype.kind == "i"


def test_a_polars_frame_may_hold_the_domains():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"text": ["good", "bad", "so good", "so bad"], "shop": list("aabb")})
    model = quick(vectorizer="tfidf", domain_column="shop")
    assert (
        repr(model.fit(frame, polars.Series([1, 0, 1, None])).predict(frame).tolist())
        == "[1, 0, 1, 0]"
    )
    assert model.domains_.tolist() == ["a", "b"]


def sampled(_=None):
    return HierarchicalLogistic(chains=1, random_state=0).fit(X, Y).predict_proba(X).tolist()


@pytest.mark.filterwarnings("ignore::stanal.FitWarning", "ignore:.*fork")
def test_a_forked_worker_fits_though_polars_is_installed():
    pytest.importorskip("polars")
    here, context = sampled(), multiprocessing.get_context("fork")
    results = context.Queue()
    worker = context.Process(target=lambda: results.put(sampled()), daemon=True)
    worker.start()
    np.testing.assert_allclose(results.get(timeout=120), here)


def test_an_xarrays_dimensions_are_followed():
    import xarray

    draws = np.random.default_rng(0).dirichlet([1, 1], (30, 8))
    named = xarray.DataArray(draws, dims=("draw", "obs", "class")).transpose("obs", "draw", "class")
    np.testing.assert_equal(selection.batch_max_gec(named, 3), selection.batch_max_gec(draws, 3))


def test_tags_in_other_schemes_are_entities_or_get_a_word():
    tokens = [["Ana", "van", "Ruiz", "left"]]
    tags = [["B-PER", "M-PER", "E-PER", "O"]]
    assert ChainCRF().fit(tokens, tags).predict(tokens) == tags
    with pytest.warns(FitWarning, match="write them as B-PER"):
        ChainCRF().fit(tokens, [["PER-B", "PER-I", "PER-I", "O"]])


@pytest.mark.parametrize("marks", [[98, 99], {98, 99}, range(98, 100), np.array([98, 99])])
def test_several_marks_for_no_label(marks, tmp_path):
    model = HierarchicalLogistic(missing_label=marks, method="approximate")
    model.fit(np.eye(8), [1, 2, 98, 99] * 2).save(tmp_path / "m.nc")
    assert stanal.load(tmp_path / "m.nc").classes_.tolist() == [1, 2]


def test_a_frames_further_columns_are_never_dropped_in_silence(reviews):
    X, y = reviews[["text", "domain"]].assign(year=2020)[:20], reviews.label[:20]
    model = HierarchicalLogistic(vectorizer="tfidf", method="approximate", classes=["neg", "pos"])
    with pytest.warns(FitWarning, match="nothing from the column 'domain', 'year'"):
        model.fit(X, y)
    with pytest.warns(FitWarning, match="nothing from the column 'year'"):
        Learner(model.set_params(domain_column="domain"), X)
    with warnings.catch_warnings(action="error"):
        model.fit(X[["text", "domain"]], y)
