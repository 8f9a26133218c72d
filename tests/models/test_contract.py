"""What both classifiers promise."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from stanal import FitWarning, HierarchicalLogistic, HierarchicalNaiveBayes, InputError
from stanal.arrays import limits
from stanal.selection import batch_max_gec, gibbs_error

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


@pytest.fixture(params=[HierarchicalLogistic, HierarchicalNaiveBayes])
def make(request):
    quick = {"iter_warmup": 40, "iter_sampling": 100, "random_state": 0}
    return lambda **settings: request.param(**quick | settings)


@pytest.mark.parametrize("pooling", ["partial", "complete", "none"])
@pytest.mark.parametrize("classes", [2, 4])
def test_predictions_hang_together(make, word_counts, pooling, classes):
    X, y, domains = word_counts(200, classes)
    model = make(pooling=pooling).fit(X[:120], y[:120], domains[:120])
    assert model.score(X[120:], y[120:], domains[120:]) > 0.8
    X, domains = X[120:], np.append(domains[120:-5], ["new"] * 5)
    proba, draws = model.predict_proba(X, domains), model.sample_proba(X, domains, draws=51)
    assert draws.shape == (51, 80, classes)
    assert draws.std(axis=0).max() > 0.05
    assert draws.mean(axis=0) == pytest.approx(proba, abs=1e-9)
    assert model.gibbs_error(X, domains) == pytest.approx(gibbs_error(draws), abs=1e-9)
    assert (model.predict(X, domains) == proba.argmax(axis=1)).all()
    assert (model.select(X, 6, domains, draws=51) == batch_max_gec(draws, 6)).all()
    some = [79, 3, 3, 40]  # a row's result does not depend on its company
    assert model.predict_proba(X[some], domains[some]) == pytest.approx(proba[some])
    assert model.sample_proba(X[some], domains[some], draws=51) == pytest.approx(
        draws[:, some], abs=1e-7
    )


def test_pooling_decides_what_a_domain_learns_from_others(make):
    words = np.tile(4 * np.eye(2, dtype=int), (40, 1))
    domains = np.repeat(["a", "b"], 40)
    opposed = np.tile([0, 1], 40) ^ (domains == "b")
    for pooling, low, high in [("none", 1, 1), ("partial", 1, 1), ("complete", 0.5, 0.5)]:
        assert (
            low
            <= make(pooling=pooling).fit(words, opposed, domains).score(words, opposed, domains)
            <= high
        )
    for pooling, low, high in [("none", 0.4, 0.6), ("partial", 0.7, 1), ("complete", 0.9, 1)]:
        model = make(pooling=pooling).fit(words, np.tile([0, 1], 40), domains)
        assert low < model.predict_proba(words[:1], ["new"])[0, 0] <= high


def test_the_seed_and_not_the_container_fixes_the_result(make, word_counts):
    X, y, domains = word_counts()
    results = [
        make(random_state=seed).fit(given, y, domains).sample_proba(given, domains, draws=4)
        for given, seed in [(X, 1), (sparse.coo_matrix(X), 1), (pd.DataFrame(X), 1), (X, 2)]
    ]
    assert (results[0] == results[1]).all()
    assert (results[0] == results[2]).all()
    assert (results[0] != results[3]).any()


def test_every_way_to_say_unlabelled(make, word_counts):
    X, y, _ = word_counts()
    names = ["yes" if label else "no" for label in y[:20]]
    ways = [
        (make(), [*names, *[None] * 40], ["no", "yes"]),
        (make(), [*names, *[np.nan] * 40], ["no", "yes"]),
        (make(), np.array([*names, *[np.nan] * 39, ""]), ["no", "yes"]),
        (make(missing_label=-1), np.array([*names, *[-1] * 40]), ["no", "yes"]),
        (make(), pd.array([*y[:20], *[None] * 40], dtype="Int64"), [0, 1]),
        (make(missing_label=-1), np.append(y[:20], [-1] * 40), [0, 1]),
    ]
    for model, labels, classes in ways:
        assert model.fit(X, labels).classes_.tolist() == classes
        assert (model.predict_proba(X) == ways[0][0].predict_proba(X)).all()
        assert model.score(X, labels) == model.score(X[:20], labels[:20])


@pytest.mark.parametrize("pooling", ["partial", "none"])
@pytest.mark.parametrize("labels", [0, 1, 6])
def test_a_cold_start(make, word_counts, pooling, labels):
    X, _, domains = word_counts()
    y = ["b"] * labels + [None] * (60 - labels)
    model = make(classes=["c", "a", "b"], pooling=pooling).fit(X, y, domains)
    assert model.classes_.tolist() == ["a", "b", "c"]
    mean = model.predict_proba(X, domains).mean(axis=0)
    if labels:
        assert mean[0] == pytest.approx(mean[2], abs=0.1)
        assert (
            mean.argmax() == 1 if labels > 1 else mean.min() > 0.05
        )  # one label rules out no class
    else:
        assert mean == pytest.approx(1 / 3, abs=0.1)
    assert len(set(model.select(X, 10, domains))) == 10


def test_selecting_from_small_and_repetitive_pools(make, word_counts):
    X, y, _ = word_counts()
    model = make().fit(X, y)
    picks = model.select(X[[0, 0, 1, 1, 2]], 99)
    assert sorted(picks[:3]) == [0, 2, 4]
    assert sorted(picks) == [0, 1, 2, 3, 4]
    assert len(model.select(X[:0], 5)) == len(model.predict(X[:0])) == 0


def test_a_pool_too_large_for_its_draws_is_cut_to_the_most_uncertain(
    make, word_counts, monkeypatch
):
    X, y, _ = word_counts(200)
    model = make().fit(X[:20], y[:20])
    whole = model.predict_proba(X)
    monkeypatch.setattr(limits, "shortlist_numbers", 15 * 400)
    monkeypatch.setattr(limits, "rows_at_once", 7)
    assert set(model.select(X, 3)) <= set(np.argsort(-model.gibbs_error(X))[:15])
    assert model.predict_proba(X) == pytest.approx(whole)


def test_a_hundred_thousand_features_stay_sparse(make):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(3000), 20)
    columns = np.where(np.arange(60_000) % 20 < 6, rows % 2, rng.integers(100_000, size=60_000))
    X = sparse.csr_array((np.ones(60_000), (rows, columns)), (3000, 100_000))
    y, domains = np.where(np.arange(3000) < 100, np.arange(3000) % 2, -1), np.arange(3000) % 3
    make().fit(X[:20, :9], y[:20]).select(X[:9, :9], 1)  # so that no import is counted
    tracemalloc.start()
    model = make(missing_label=-1).fit(X, y, domains)
    model.select(X, 5, domains, draws=20)
    assert model.score(X, np.arange(3000) % 2, domains) > 0.95
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100 * 100_000  # less than the labelled rows alone would take, dense


def test_texts_and_frames_work_with_scikit_learn(make, reviews):
    model = make(vectorizer="counts", domain_column="domain")
    assert cross_val_score(model, reviews[["domain", "text"]], reviews.label, cv=2).min() > 0.85
    pipeline = make_pipeline(CountVectorizer(), make()).fit(reviews.text[:99], reviews.label[:99])
    copy = pickle.loads(pickle.dumps(pipeline))
    assert (copy.predict_proba(reviews.text) == pipeline.predict_proba(reviews.text)).all()


def test_scikit_learns_own_checks(make):
    unlabelled = {"check_supervised_y_no_nan": "NaN in y means unlabelled"}
    model = make(chains=1, iter_warmup=20, iter_sampling=30)
    results = check_estimator(model, expected_failed_checks=unlabelled, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_short_run_says_that_it_is_not_to_be_trusted(make, word_counts):
    with pytest.warns(FitWarning, match="not to be trusted.*iter_sampling"):
        model = make(iter_sampling=10).fit(*word_counts())
    assert not model.diagnostics_.trusted


def test_running_stan_oneself(make, word_counts, tmp_path):
    X, y, domains = word_counts()
    model = make()
    with pytest.raises(InputError, match="stan_problem"):
        model.from_stanfit(None)
    program, data = model.stan_problem(X, y, domains)
    with pytest.raises(NotFittedError):
        model.predict(X, domains)
    fit = program.sample(
        data,
        chains=2,
        iter_warmup=200,
        iter_sampling=400,
        seed=1,
        save_warmup=True,
        show_progress=False,
        output_dir=tmp_path,
    )
    assert model.from_stanfit(fit).stanfit_ is fit
    ours = make(iter_sampling=400).fit(X, y, domains)
    assert abs(model.predict_proba(X, domains) - ours.predict_proba(X, domains)).mean() < 0.02
    assert "lp__" in ours.stanfit_.summary().index
    with pytest.raises(InputError, match="posterior draws"):
        model.from_stanfit("a fit")
    model.stan_problem(X, np.roll(y, 1), domains)
    with pytest.raises(InputError, match="other data"):
        model.from_stanfit(fit)


def test_mistakes_are_named(make, word_counts):
    X, y, domains = word_counts()
    for words, attempt in [
        ("one class.*classes=", lambda: make().fit(X, [1] * 60)),
        ("60 rows but y has 59", lambda: make().fit(X, y[1:])),
        ("mix types", lambda: make().fit(X, ["a", 1] * 30)),
        ("missing_label=-1.*classes=", lambda: make().fit(X, [0, 1, -1] * 20)),
        ("missing_label='nan'", lambda: make().fit(X, ["a", "b", "nan"] * 20)),
        ("missing_label=-1", lambda: make().fit(X, y).score(X, [0, 1, -1] * 20)),
        ("60 rows", lambda: make().fit(X, y, domains[1:])),
        ("row 59 is missing", lambda: make().fit(X, y, [*domains[1:], None])),
        ("vectorizer=", lambda: make().fit(["a text"] * 60, y)),
        ("Row 1 of X", lambda: make(vectorizer="counts").fit(["a", None], [0, 1])),
        ("pooling must be", lambda: make(pooling="some").fit(X, y)),
        ("chains must be", lambda: make(chains=0).fit(X, y)),
        ("adapt_delta", lambda: make(adapt_delta=2.0).fit(X, y)),
        ("several domains", lambda: make().fit(X, y, domains).predict(X)),
        ("same type", lambda: make().fit(X, y).score(X, y.astype(str))),
        ("draws must be", lambda: make().fit(X, y).sample_proba(X, draws=0)),
    ]:
        with pytest.raises(InputError, match=words):
            attempt()
