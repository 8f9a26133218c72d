"""A user's program that takes a value for each row, or gives its own `proba` or `log_lik`."""

import io
import pickle
import shutil
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanal
from stanal import InputError, Learner, StanClassifier
from stanal.engine.build import SOURCES, StanSource
from stanal.estimators.base import fit_of
from stanal.models.own_program.posterior import StoredProgram

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")
SHORT = {"chains": 1, "iter_warmup": 100, "iter_sampling": 100, "random_state": 0}
STARS = ["poor", "fair", "good", "best"]  # in no alphabetical order
# It sees no text, and so can be right only if each row's `height` comes with that row.
BY_HEIGHT = """
data {
  int N; array[N] int y; vector[N] height;
  int N_new; vector[N_new] height_new;
}
parameters { real slope; }
model {
  slope ~ normal(0, 3);
  for (n in 1 : N) y[n] - 1 ~ bernoulli_logit(slope * height[n]);
}
generated quantities {
  matrix[N_new, 2] proba = inv_logit(slope * height_new * [-1, 1]);
}
"""


@pytest.fixture
def people(cli):
    """Texts that tell nothing, in three domains that are mixed up. The program is height.stan."""
    Path("height.stan").write_text(BY_HEIGHT)
    rng = np.random.default_rng(0)
    height = rng.normal(size=120).round(3)
    texts = [f"person number {n} of {n % 7}" for n in range(120)]
    columns = {"id": np.arange(120), "text": texts, "domain": rng.choice(list("cab"), 120)}
    return pd.DataFrame(
        columns | {"height": height, "label": np.where(height > 0, "tall", "short")}
    )


def by_height(**settings):
    settings = {"row_data": ["height"], "vectorizer": "counts", **SHORT, **settings}
    return StanClassifier("height.stan", **settings)


def ratings(rows=160):
    rng = np.random.default_rng(0)
    X, domains = rng.normal(size=(rows, 4)), rng.choice(["b", "a"], rows)
    score = X @ [3, -2, 0, 0] + rng.logistic(size=rows)
    return X, np.array(STARS)[np.digitize(score, [-3, 0, 3])], domains


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["partial", "none"])
def test_row_data_follows_its_rows(people, pooling):
    X, y = people[["text", "height"]], people.label.where(people.index % 2 == 0)
    model = by_height(pooling=pooling).fit(X, y, people.domain)
    assert model.score(X, people.label, people.domain) == 1
    pointwise = model.to_arviz().log_likelihood["y"].mean(["chain", "draw"]).to_numpy()
    for domain in "abc":  # the surest labels are those of the tallest and the shortest
        rows = (people.domain[::2] == domain).to_numpy()
        assert (np.diff(pointwise[rows][np.argsort(abs(people.height[::2][rows]))]) >= 0).all()
    with pytest.raises(InputError, match="needs the column 'height' for the rows to predict"):
        model.predict(people[["text"]], people.domain)


@pytest.mark.slow
def test_row_data_follows_its_rows_in_every_round(people):
    model = by_height(classes=["short", "tall"])
    learner = Learner(model, people[["text", "height"]], None, people.domain)
    for _ in range(3):
        left = people.height[~learner.log.known].abs()
        rows = learner.next_batch(6, "margin")
        learner.teach(rows, people.label[rows])
    assert set(rows) == set(left.nsmallest(6).index)


@pytest.mark.slow
def test_the_commands_and_a_study_take_row_data(cli, people):
    people.assign(label=people.label[:40]).to_csv("some.csv", index=False)
    people.to_csv("all.csv", index=False)
    own = ["--model=height.stan", "--features=counts", '--set=row_data=["height"]']
    assert len(cli("select", "some.csv", *own, "--batch=3").out.splitlines()) == 4
    cli("fit", "some.csv", *own, "--out=model.nc")
    found = pd.read_csv(io.StringIO(cli("predict", "model.nc", "all.csv").out))
    assert found.prediction.tolist() == people.label.tolist()
    Path("height.stan").write_text(BY_HEIGHT.replace("3", "1"))
    assert "exactly as it was" in cli("predict", "model.nc", "all.csv", status=1).err

    Path("height.stan").write_text(BY_HEIGHT)
    models = {"height": by_height(), "text": stanal.HierarchicalNaiveBayes(vectorizer="counts")}
    design = {"strategies": ["random"], "budget": 20, "repeats": 3, "n_jobs": 1}
    study = stanal.studies.study_active(
        people[["text", "height"]], people.label, model=models, **design
    )
    assert "text is worse than height" in study.answer
    gap = study.summary.query("measure == 'area_minus_model' and model == 'height'").iloc[0]
    curves = (
        study.results.query("metric == 'accuracy'").groupby(["model", "repeat"])["value"].mean()
    )
    paired = curves["height"] - curves["text"]
    assert [gap["mean"], gap["low"], gap["high"]] == pytest.approx(
        [paired.mean(), *stats.ttest_1samp(paired, 0).confidence_interval()]
    )


@pytest.mark.parametrize("size", ["N", "rows", "size(y)"])
def test_data_with_a_value_for_each_row_is_refused(people, monkeypatch, size):
    monkeypatch.setattr("stanal.engine.build._build", None)
    code = BY_HEIGHT.replace("vector[N] height", f"int rows; vector[{size}] age")
    Path("age.stan").write_text(
        code.replace("vector[N_new] height_new;", "")
        .replace("height[n]", "age[n]")
        .replace("height_new", "zeros_vector(N_new)")
    )
    model = StanClassifier(
        "age.stan", data={"rows": 120, "age": people.height}, vectorizer="counts"
    )
    with pytest.raises(InputError, match=r"a value for each row.*row_data=\['age'\]"):
        model.fit(people.text, people.label)


def test_mistakes_with_row_data_are_named(people, monkeypatch):
    monkeypatch.setattr("stanal.engine.build._build", None)
    X = people[["text", "height"]]
    for words, model, given in [
        ("goes in row_data", by_height(row_data=None), X),
        ("declares no data 'text'", by_height(row_data=["height", "text"]), X),
        ("pandas or polars frame", by_height(), people.text),
        ("'height'", by_height(), people[["text"]]),
        ("numbers.*'height'", by_height(), X.assign(height="tall")),
        ("2 of them have no value", by_height(), X.assign(height=people.height[2:])),
    ]:
        with pytest.raises(InputError, match=words):
            model.fit(given, people.label)


@pytest.mark.slow
def test_the_ordinal_program_gives_its_own_probabilities(tmp_path):
    X, y, domains = ratings()
    model = StanClassifier("reference/ordinal.stan", classes=STARS, **SHORT)
    model.fit(X[:100], y[:100], domains[:100])
    drawn, slot = model.stanfit_.stan_variables(), (domains == "b").astype(int)
    slot = slot if model.domains_[0] == "a" else 1 - slot
    score = np.einsum("nv,svn->sn", X, drawn["slope"][:, :, slot]) + drawn["shift"][:, slot]
    below = special.expit(drawn["cutpoint"][:, None] - score[:, :, None])
    by_rank = np.diff(below, prepend=0, append=1)
    expected = by_rank[:, :, [STARS.index(name) for name in model.classes_]]
    assert model.sample_proba(X, domains, draws=100) == pytest.approx(expected, abs=1e-6)
    assert model.predict_proba(X, domains) == pytest.approx(expected.mean(axis=0), abs=1e-6)
    assert model.score(X[100:], y[100:], domains[100:]) > 0.6
    pointwise = np.log(by_rank[:, np.arange(100), [STARS.index(name) for name in y[:100]]])
    assert model.to_arviz().log_likelihood["y"][0].to_numpy() == pytest.approx(pointwise, abs=1e-5)

    plain = stanal.HierarchicalLogistic(random_state=0).fit(X[:100], y[:100], domains[:100])
    assert az.compare({"plain": plain.loo(), "ordinal": model.loo()}).index[0] == "ordinal"
    model.save(tmp_path / "model.nc")
    for copy in (stanal.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(X, domains) == model.predict_proba(X, domains)).all()
    assert len(set(model.select(X, 5, domains))) == 5
    with pytest.raises(InputError, match="gives only its own proba"):
        model.to_arviz([0])
    with pytest.raises(InputError, match="needs the order of the classes"):
        model.set_params(classes=None).fit(X, y)


@pytest.mark.slow
def test_the_commands_keep_the_order_of_the_classes_and_give_the_pools_features(cli, reviews):
    shutil.copy(SOURCES / "reference/ordinal.stan", "mine.stan")
    stars = np.where(reviews.label == "neg", "poor", np.where(reviews.index % 2, "good", "best"))
    reviews.assign(label=pd.Series(stars)[:80]).to_csv("some.csv", index=False)
    own = ["--model=mine.stan", "--classes=poor,good,best", "--set=max_features=40"]
    own += ["--set=neighbours=5", "--set=chains=1", "--set=iter_sampling=400"]
    cli("fit", "some.csv", *own, "--features=tfidf", "--out=model.nc")
    found = pd.read_csv(io.StringIO(cli("predict", "model.nc", "some.csv").out))
    assert np.mean((found.p_poor > 0.5) == (stars == "poor")) > 0.8
    surest = found.nlargest(20, "p_poor")
    assert (surest.p_good > surest.p_best).all()
    assert (
        fit_of(stanal.load("model.nc")).posterior.features.max()
        >= stanal.load("model.nc").n_features_in_
    )


@pytest.mark.slow
def test_the_program_for_noisy_labels_finds_the_noise_and_predicts_the_true_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    truth = (X[:, 0] > 0).astype(int)
    given = np.where(rng.random(600) < 0.3, rng.integers(2, size=600), truth)
    noisy, plain = (
        StanClassifier(f"reference/{name}.stan", **SHORT).fit(X[:400], given[:400])
        for name in ("noisy_labels", "logistic")
    )
    data = noisy.to_arviz()
    low, high = np.quantile(data.posterior["noise"], [0.01, 0.99])
    assert 0.1 < low < 0.3 < high < 0.5
    of_truth = [
        m.predict_proba(X[400:])[np.arange(200), truth[400:]].mean() for m in (noisy, plain)
    ]
    assert of_truth[0] > of_truth[1] + 0.1
    own = noisy.stanfit_.stan_variable("log_lik")
    assert data.log_likelihood["y"][0].to_numpy() == pytest.approx(own)
    assert "own log_lik" in data.log_likelihood.attrs["method"]


def test_a_model_file_never_has_cpp_run(people):
    Path("anything.hpp").write_text("inline int anything() { return 0; }")
    Path("sent.stan").write_text("// C++ header: anything.hpp" + BY_HEIGHT)
    stored = StoredProgram("sent.stan", Path(), {}, ("height",))
    with pytest.raises(InputError, match=r"never has C\+\+ run"):
        stored.contract(StanSource.read("sent.stan").digest)
