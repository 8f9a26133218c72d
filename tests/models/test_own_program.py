"""StanClassifier, compile_stan, and the programs in stan/reference."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanal
from stanal import HierarchicalLogistic, InputError, StanClassifier, compile_stan
from stanal.engine.build import SOURCES, StanSource
from stanal.estimators.base import fit_of
from stanal.plots import plot_pooling, plot_prior, plot_words
from stanal.selection import batch_max_gec, proba_from
from stanal.studies.corpus import spec_of

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")
LOGISTIC = "reference/logistic.stan"
SHORT = {"chains": 1, "iter_warmup": 60, "iter_sampling": 60}
# The least that a program can be, with an include, data of its own and a way to go wrong.
SMALL = """data {
  int N; int K; int V; matrix[N, V] X; array[N] int y;
  #include "more data.stan"
}
parameters { matrix[V, K] weight; vector[K] bias; }
model {
  to_vector(weight) ~ normal(0, width);  // #include nothing
  bias ~ std_normal();
  if (N > 0) y ~ categorical_logit_glm(X, bias, weight);
}
generated quantities {
  vector[K + extra] intercept = append_row(bias, zeros_vector(extra));
  real mean_label = sum(y) * 1.0 / N;
  array[N] simplex[K] p;
  for (n in 1 : N) p[n] = softmax((X[n] * weight)' + bias);
}
"""


@pytest.fixture
def small(tmp_path):
    """As Notepad saves it, under a name that make could not take."""
    (tmp_path / "more data.stan").write_text("real<lower=0> width; int extra;")
    path = tmp_path / "1st model (é).stan"
    path.write_text(SMALL, "utf-8-sig", newline="\r\n")
    return path


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=[pytest.mark.slow] * (path.stem != "logistic"))
        for path in sorted(SOURCES.glob("reference/*.stan"))
        if path.stem != "ordinal"  # it has no weights, and test_own_results.py has it
    ],
    ids=lambda p: p.stem,
)
def test_each_reference_program_learns_and_is_saved(path, word_counts, tmp_path):
    X, y, domains = word_counts(150, 3, words=15)
    model = StanClassifier(path, random_state=0, **SHORT).fit(X[:90], y[:90], domains[:90])
    X, y, domains = X[90:], y[90:], np.append(domains[90:-5], ["new"] * 5)
    assert model.score(X, y, domains) > 0.8
    draws = model.sample_proba(X, domains, draws=60)
    assert draws.mean(axis=0) == pytest.approx(model.predict_proba(X, domains))
    assert (model.select(X, 4, domains, draws=60) == batch_max_gec(draws, 4)).all()
    data = model.to_arviz([0], predictive=True)
    assert data.prior["weight"].shape == data.posterior["weight"].shape == (1, 60, 3, 1, 3)
    assert len(plot_words(model, 3).axes) == 2

    model.save(tmp_path / "model.nc")
    assert b"transformed" not in (tmp_path / "model.nc").read_bytes()
    loaded = stanal.load(tmp_path / "model.nc")
    assert loaded.stan_file == path.name
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert (copy.sample_proba(X, domains, draws=60) == draws).all()
    with pytest.raises(InputError, match="does not hold it"):
        loaded.to_arviz(predictive=True)
    assert len(plot_pooling(loaded).axes) == 1


def test_the_reference_logistic_is_the_plain_model():
    rng = np.random.default_rng(0)
    X, domains = rng.normal(1, 2, (60, 3)), rng.choice(["a", "b", "c"], 60)
    y = (X + 2 * rng.normal(size=X.shape) + np.outer(domains == "a", [3, 0, 0])).argmax(axis=1)
    rows = np.tile(rng.normal(1, 2, (10, 3)), (3, 1)), np.repeat(["a", "b", "new"], 10)
    theirs = StanClassifier(LOGISTIC, random_state=0).fit(X, y, domains).predict_proba(*rows)

    def gap(**settings):
        model = HierarchicalLogistic(calibrate=False, iter_sampling=1500, random_state=0)
        return abs(model.set_params(**settings).fit(X, y, domains).predict_proba(*rows) - theirs)

    assert gap().mean() < 0.01 < gap(pooling="complete").mean()


def test_pooling_decides_what_a_domain_learns_from_others():
    X, domains = np.tile(np.eye(2), (20, 1)), np.repeat(["a", "b"], 20)
    opposed = np.tile([0, 1], 20) ^ (domains == "b")
    for pooling, accuracy in [("none", 1), ("partial", 1), ("complete", 0.5)]:
        model = StanClassifier(LOGISTIC, pooling, random_state=0, **SHORT).fit(X, opposed, domains)
        assert model.score(X, opposed, domains) == accuracy
        assert ("domain" in model.to_arviz().posterior["scale"].dims) == (pooling == "none")


def test_ones_own_program_and_its_draws(small, word_counts):
    X, y, _ = word_counts(80, 3, words=4)
    model = StanClassifier(small, data={"width": 0.3, "extra": 0}, max_features=None)
    program, data = model.stan_problem(X, y)
    assert program.exe_file == compile_stan(small).exe_file
    assert "real<lower=0> width" in program.code()
    assert "p" in program.src_info()["generated quantities"]
    fit = program.sample(data, chains=2, iter_sampling=300, seed=0, show_progress=False)
    ours = model.from_stanfit(fit).sample_proba(X, draws=600)
    assert ours == pytest.approx(proba_from(fit), abs=1e-5)
    pointwise = model.to_arviz().log_likelihood["y"].to_numpy().reshape(600, 80)
    assert pointwise == pytest.approx(np.log(ours[:, np.arange(80), y]), abs=1e-5)
    with pytest.raises(InputError, match="no draws"):
        proba_from(program.optimize(data))

    model.set_params(**SHORT).fit(X[:20], y[:20])
    assert "mean_label" in model.to_arviz().posterior
    assert not plot_prior(model).axes  # what follows from the rows has no prior
    model.set_params(pooling="none").fit(X[:20], y[:20], np.arange(20) % 2)  # a run has no rows
    model.set_params(pooling="partial")

    with pytest.raises(InputError, match=r"intercept the shape \(4,\), but \(D, K\) is \(1, 3\)"):
        model.set_params(data={"width": 1, "extra": 1}).fit(X, y)
    with pytest.raises(InputError, match=r"(?s)could not start.*width is -1"):
        model.set_params(data={"width": -1, "extra": 0}).fit(X, y)
    with pytest.raises(InputError, match=r"too large to sample.*Lower max_features"):
        model.set_params(data={"width": 1, "extra": 0}, iter_sampling=10**6).fit(X, y)


def test_the_pull_is_the_shared_fraction_before_any_label():
    model = StanClassifier(LOGISTIC, classes=[0, 1], random_state=0, **SHORT)
    posterior = fit_of(model.fit(np.eye(200), None, np.arange(200) % 3)).posterior
    shared = model.to_arviz().posterior["shared_fraction"].to_numpy().ravel()
    assert abs(posterior.pull(fit_of(model).domains.names).T - shared).mean() < 0.07


def test_leave_one_out_is_withheld_where_each_row_has_weights_of_its_own(capsys):
    model = StanClassifier(LOGISTIC, chains=1, iter_sampling=400, random_state=0)
    assert "log_likelihood" not in model.fit(np.eye(20), np.arange(20) % 2).to_arviz()
    assert "Pareto k" in capsys.readouterr().err


def test_features_past_the_limit_weigh_nothing(word_counts):
    X, y, _ = word_counts()
    model = StanClassifier(LOGISTIC, max_features=5, random_state=0, **SHORT).fit(X, y)
    found = model.to_arviz(range(30)).posterior
    weights, uses = found["weight"].to_numpy()[0, :, 0, :, 0], (X > 0).sum(axis=0)
    assert weights.any(axis=0).sum() == 5
    assert uses[weights.any(axis=0)].min() >= uses[~weights.any(axis=0)].max()
    some = model.fit(X, np.where(np.arange(60) < 2, y, None))  # the pool breaks the many ties
    data = some.to_arviz(range(30), predictive=True)
    used = [(data[group]["weight"] != 0).any("draw") for group in ("prior", "posterior")]
    assert used[0].equals(used[1])
    model.fit(X, y)
    second = special.expit(X @ weights.T + found["intercept"].to_numpy().ravel()).mean(axis=1)
    assert model.predict_proba(X)[:, 1] == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("real<lower=0> spread;", "real<lower=0> spread", r"(?s)not valid Stan.*line 1\d"),
        ("real<lower=0> spread;", "real spread; real nu;", "asks for the data 'nu'.*data="),
        ("weight", "beta", r"must have `array\[D\] matrix\[V, K\] weight;`"),
        ("intercept[d]", "alpha[d]", "not valid Stan"),
        ("data {\n  int<lower=0> N;", "data {\n  int N; int domain;", "domain in another shape"),
        ("data {\n  int<lower=0> N;", "#include absent.stan\ndata { int N;", "includes absent"),
        ("data {\n  int<lower=0> N;", "#include mine.stan\ndata { int N;", "includes itself"),
    ],
)
def test_a_broken_contract_is_named_before_anything_is_compiled(cli, monkeypatch, old, new, words):
    monkeypatch.setattr("stanal.engine.build._build", None)
    Path("mine.stan").write_text(StanSource.read(LOGISTIC).code.replace(old, new))
    with pytest.raises(InputError, match=words):
        StanClassifier("mine.stan").fit(np.eye(2), [0, 1])
    assert "mine.stan" in cli("select", "absent.csv", "--model=mine.stan", status=1).err


def test_other_mistakes_are_named(cli):
    for words, model in [
        ("Cannot read absent.stan", StanClassifier("absent.stan")),
        ("path of a .stan file", StanClassifier(StanSource.read(LOGISTIC).code)),
        ("gives the data 'N' itself", StanClassifier(LOGISTIC, data={"N": 1})),
        ("Cannot read logistic.stan", StanClassifier("logistic.stan")),
        ("array of numbers", StanClassifier(LOGISTIC, data={"nu": "three"})),
        ("array of numbers", StanClassifier(LOGISTIC, data={"nu": [[1], [2, 3]]})),
        ("declares no data 'nu'", StanClassifier(LOGISTIC, data={"nu": 1})),
        ("max_features must be", StanClassifier(LOGISTIC, max_features=0)),
        ("too large to sample", StanClassifier(LOGISTIC, iter_sampling=10**8)),
    ]:
        with pytest.raises(InputError, match=words):
            model.fit(np.eye(2), [0, 1])
    assert "or a .stan file" in cli("select", "a.csv", "--model=mine", status=2).err


@pytest.mark.slow
def test_the_commands_and_both_studies(cli, reviews):
    reviews.to_csv("all.csv", index=False)
    reviews.assign(label=reviews.label[:45]).to_csv("some.csv", index=False)
    Path("logistic.stan").write_text(StanSource.read(LOGISTIC).code)
    own = ["--model=logistic.stan", "--features=counts", "--set=max_features=30"]
    own += [f"--set={name}={value}" for name, value in SHORT.items()]
    assert len(cli("select", "some.csv", *own, "--batch=3").out.splitlines()) == 4
    assert "The prior has" in cli("fit", "some.csv", *own, "--out=model.nc", "--verbose").err
    cli("fit", "some.csv", *own, "--out=logistic.stan", status=1)
    design = ["--repeats=1", "--jobs=1", "--out=study"]
    active = ["study", "active", "all.csv", *own, *design, "--budget=20", "--strategy=maxgec"]
    cli("study", "domains", "all.csv", *own, *design, "--sizes=10", "--targets=0")
    results = pd.read_csv("study/results.csv").query("model == 'logistic.stan'")
    assert set(results["pooling"]) == {"partial", "complete", "none"}
    assert "failed" not in cli(*active).out
    Path("logistic.stan").write_text("")
    assert "prediction" in cli("predict", "model.nc", "all.csv").out


def test_an_edit_is_a_new_run_of_a_study(cli):
    from stanal.studies.runner import fingerprint

    marks = set()
    for median in ("8", "8", "4"):
        Path("a.stan").write_text(StanSource.read(LOGISTIC).code.replace("(8)", f"({median})"))
        marks.add(fingerprint(spec_of(StanClassifier("a.stan"))))
    assert len(marks) == 2


@pytest.mark.parametrize("kind", [HierarchicalLogistic, stanal.HierarchicalNaiveBayes])
def test_our_own_programs_show_their_source(kind, word_counts):
    program, _ = kind().stan_problem(*word_counts())
    assert "#include" not in program.code()
    assert "data_id" in program.src_info()["inputs"]
    assert compile_stan(program.stan_file).exe_file == program.exe_file
