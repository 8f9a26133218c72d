import base64
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from stanal import HierarchicalLogistic, InputError, Learner
from stanal.selection import STRATEGIES
from stanal.studies import runner, study_active, study_domains
from stanal.studies.active import Plan, simulate
from stanal.studies.baselines import Choice, TunedLogistic
from stanal.studies.corpora import read_corpus
from stanal.studies.corpus import Arm, make_splits
from stanal.studies.report import curve_area, labels_needed

QUICK = {"logistic": HierarchicalLogistic(method="approximate")}
SMALL = {"strategies": ["maxgec", "random"], "budget": 20, "repeats": 2, "n_jobs": 1}


@pytest.fixture
def active(reviews):
    def run(y=reviews.label, **design):
        return study_active(reviews.text, y, reviews.domain, **{"model": QUICK} | SMALL | design)

    return run


@pytest.fixture
def no_report(monkeypatch):
    """Its figures take longer than a small study's runs."""
    monkeypatch.setattr("stanal.studies.active.write_study", lambda *_: None)


@pytest.mark.slow
def test_the_domain_study_from_the_command_line(cli, reviews):
    reviews.replace({"books": "<script>books"}).to_csv("data.csv")
    design = ["--sizes=5,30", "--target-sizes=0", "--targets=1", "--repeats=2", "--jobs=1"]
    short = ["--set=chains=1", "--set=iter_warmup=30", "--set=iter_sampling=40"]
    answer = cli("study", "domains", "data.csv", *design, *short, "--out=study").out
    results = pd.read_csv("study/results.csv").query("metric == 'accuracy' and domain == 'all'")
    assert results.groupby(["model", "pooling"]).size().tolist() == [6] * 9
    means = results.query("labels == 5").groupby(["model", "pooling"]).value.mean()
    assert means["logistic", "partial"] > means["logistic", "none"]
    again = cli("study", "domains", "data.csv", *design, *short, "--model=logistic", "--out=study")
    assert "52 runs, of which 52" in again.err
    page = Path("study/report.html").read_text()
    assert answer.split(".")[0] in page[: page.index("<h2>")]
    assert "<script" not in page
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="(.*?)"', page))
    assert {"growing", "left-out", "words-1", "pooling-1"} <= {
        p.stem for p in Path("study").glob("*.png")
    }


def test_hostile_names_stay_text_in_the_report(tmp_path, reviews):
    hostile = "</td></text><img src=x onerror=alert(1)>&lt;$\\frac{$\x1b\uffff"
    counter = CountVectorizer(token_pattern=r"\S+", lowercase=False)
    texts = reviews.text + reviews.label.map({"pos": " <b>$\\x$<script>", "neg": ""})
    study_domains(
        texts,
        reviews.label + hostile,
        reviews.domain + hostile,
        models={f"mine{hostile}": HierarchicalLogistic(method="approximate")},
        features=counter,
        sizes=[10],
        target_sizes=[0],
        targets=1,
        repeats=1,
        out=tmp_path,
        n_jobs=1,
    )
    page = BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")
    ours = "html head meta title style body h1 h2 div p img table thead tbody tr th td"
    assert {tag.name for tag in page.find_all()} <= set(ours.split())
    assert "<img src=x onerror=alert(1)>&lt;" in page.get_text()
    figures = [base64.b64decode(image["src"].partition(",")[2]) for image in page.find_all("img")]
    shown = [ElementTree.fromstring(figure) for figure in figures]
    assert not [e for svg in shown for e in svg.iter() if e.tag.endswith(("img", "script", "}b"))]
    words = "".join(text for svg in shown for text in svg.itertext())
    assert all(name in words for name in ("<b>$\\x$<script>", "books</td>", "pos</td>"))


@pytest.mark.slow
def test_every_strategy_and_setting(active):
    study = active(
        strategies=None,
        setting=["batch", "adaptive", "non-adaptive"],
        batch=2,
        budget=13,
        repeats=1,
    )
    curves = study.results.query("metric == 'log_loss'").pivot_table(
        "value", ["setting", "strategy"], "labels"
    )
    assert curves.shape == (3 * len(STRATEGIES), 3)
    assert curves[10].nunique() == 1  # every arm starts from the same labels
    assert curves.xs("random", level="strategy")[13].nunique() == 1
    assert curves.xs("maxgec", level="strategy")[13].nunique() > 1


def test_nothing_is_learned_from_test_labels_and_repeats_never_cross(reviews):
    both = pd.concat([reviews, reviews.assign(text=reviews.text.str.upper())])
    corpus = read_corpus(both.text, both.label, both.domain, QUICK, None)
    [split] = make_splits(corpus, 1, 0.3, 0)
    texts = both.text.str.lower().to_numpy()
    assert not set(texts[split.test]) & set(texts[split.pool])
    run = (
        Arm("logistic", "partial", corpus.specs["logistic"]),
        split,
        Plan("batch", 5, "maxgec", 5, 20),
        False,
    )
    before = simulate(corpus, *run)
    unseen = ~np.isin(np.arange(600), before["picks"])
    corpus.labels[unseen] = np.where(corpus.labels[unseen] == "pos", "neg", "pos")
    after = simulate(corpus, *run)
    assert after["picks"] == before["picks"]
    assert after["scores"][-6]["value"] == pytest.approx(1 - before["scores"][-6]["value"])


@pytest.mark.usefixtures("no_report")
def test_results_are_reused_only_when_nothing_changed(active, reviews, tmp_path, capsys):
    def done(**design):
        study = active(out=tmp_path, **design)
        return study, int(re.search(r"of which (\d+)", capsys.readouterr().err)[1])

    first, _ = done()
    next((tmp_path / "runs").iterdir()).write_text('{"form')
    again, count = done()
    assert (count, again.results.equals(first.results)) == (3, True)
    assert done(y=["neg" if reviews.label[0] == "pos" else "pos", *reviews.label[1:]])[1] == 0
    assert (
        done(model={"logistic": HierarchicalLogistic(method="approximate", calibrate=False)})[1]
        == 0
    )


@pytest.mark.usefixtures("no_report")
def test_runs_of_another_results_version_are_never_reused(active, tmp_path, capsys, monkeypatch):
    def done():
        active(out=tmp_path / "study", strategies=["random"], repeats=1)
        return int(re.search(r"of which (\d+)", capsys.readouterr().err)[1])

    assert [done(), done()] == [0, 1]
    monkeypatch.setattr(runner, "RESULTS_VERSION", runner.RESULTS_VERSION + 1)
    assert done() == 0


def test_a_worker_with_other_code_is_refused(active, monkeypatch):
    hashes = iter(["ours", *["theirs"] * 4])
    monkeypatch.setattr("stanal.studies.runner._code_version", lambda: next(hashes))
    with pytest.raises(InputError, match="Install the same stanal"):
        active()


@pytest.mark.usefixtures("no_report")
@pytest.mark.slow
def test_a_killed_study_resumes(cli, reviews):
    reviews.to_csv("data.csv")
    words = [
        "study",
        "active",
        "data.csv",
        "--set=method=approximate",
        "--budget=20",
        "--out=study",
    ]
    words += ["--repeats=6", "--strategy=maxgec", "--strategy=random", "--features=tfidf"]
    process = subprocess.Popen([sys.executable, "-m", "stanal", *words, "--jobs=2"])
    while process.poll() is None and len(list(Path("study/runs").glob("*.json"))) < 2:
        time.sleep(0.02)
    process.kill()
    process.wait()
    kept = {path: path.stat().st_mtime_ns for path in Path("study/runs").glob("*.json")}
    assert f"12 runs, of which {len(kept)} are" in cli(*words, "--jobs=1").err
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert 2 <= len(kept) < 12


def test_a_study_approximates_unless_told_not_to_and_says_so(active, no_report):
    design = {"strategies": ["random"], "repeats": 1}
    quick = active(model=HierarchicalLogistic(), **design)
    assert quick.results.approximate.all()
    assert "set method=nuts" in quick.answer
    exact = active(model=HierarchicalLogistic(method="nuts"), **design)
    assert not exact.results.approximate.any()
    assert "method=nuts" not in exact.answer


def test_a_study_says_how_long_it_will_take(active, monkeypatch, capsys):
    """On a clock that each fit moves by a minute."""
    fits, real = [], Learner.refit
    monkeypatch.setattr(Learner, "refit", lambda *given: fits.append(1) or real(*given))
    monkeypatch.setattr(runner, "time", SimpleNamespace(perf_counter=lambda: 60 * len(fits)))
    monkeypatch.setattr(runner, "_FEWEST_FORECAST", 1)
    monkeypatch.setattr("stanal.studies.corpora.ClassCorpus.portrait", lambda *_: {})
    active(budget=30)
    assert "They should take about 12 minutes." in capsys.readouterr().err


def test_a_slow_strategy_counts_in_the_forecast_wherever_it_stands(active, monkeypatch, capsys):
    """On a clock that only its picks move, by an hour each."""
    asked, real = [], Learner.next_batch

    def next_batch(learner, size, strategy, *rest):
        asked.append(strategy)
        return real(learner, size, strategy, *rest)

    monkeypatch.setattr(Learner, "next_batch", next_batch)
    clock = SimpleNamespace(perf_counter=lambda: 3600 * asked.count("margin"))
    monkeypatch.setattr(runner, "time", clock)
    monkeypatch.setattr(runner, "_FEWEST_FORECAST", 1)
    monkeypatch.setattr("stanal.studies.corpora.ClassCorpus.portrait", lambda *_: {})
    for strategies in (["margin", "random"], ["random", "margin"]):
        active(strategies=strategies, budget=20, repeats=2)
        assert "They should take about 2 hours." in capsys.readouterr().err


def test_a_failed_run_is_reported_and_the_rest_go_on(active, monkeypatch, tmp_path):
    monkeypatch.setattr("stanal.selection.classes.ClassCriteria.max_gec", lambda *_: 1 / 0)
    study = active(out=tmp_path)
    assert len(study.failures) == 2
    assert "2 of 4 runs failed" in study.answer
    assert set(study.results.strategy) == {"random"}
    assert "ZeroDivisionError" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_joblib_and_dask_give_the_serial_results(active):
    distributed = pytest.importorskip("distributed")
    model = {"logistic": HierarchicalLogistic(chains=1, iter_warmup=20, iter_sampling=30)}
    serial = active(model=model).results
    assert active(model=model, n_jobs=2).results.equals(serial)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None
    ) as cluster:
        assert active(model=model, scheduler=cluster.scheduler_address).results.equals(serial)


@pytest.mark.parametrize(("classes", "intercepts"), [(2, True), (3, True), (3, False)])
def test_the_baseline_is_scikit_learns_fit_on_copied_features(word_counts, classes, intercepts):
    X, y, domains = word_counts(90, classes)
    X, cells = sparse.csr_array(X / 5.0), pd.factorize(domains)[0]
    ours = TunedLogistic(X[:60], y[:60], cells[:60], classes, "pooled + per-domain")
    ours.choices[1] = Choice(intercepts, C=3.0)  # at the grid's top, neither solver converges
    own = sparse.csr_array(intercepts * np.eye(3)[cells] * np.sqrt(X[:60].power(2).sum() / 60))
    copies = (X * (cells == cell)[:, None] for cell in range(3))
    wide = sparse.hstack([X, *copies, own], format="csr")
    plain = LogisticRegression(C=ours.choices[1].C, tol=1e-9, max_iter=9999)
    expected = plain.fit(wide[:60], y[:60]).predict_proba(wide[60:])
    assert ours.predict(X[60:], cells[60:])[:, 1] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("shares_differ", [True, False])
def test_the_pooled_baseline_takes_intercepts_only_where_they_help(shares_differ):
    rng, cells = np.random.default_rng(0), np.arange(120) % 20
    X = rng.normal(size=(120, 5))
    y = cells % 2 if shares_differ else (X[:, 0] + rng.normal(size=120) > 0).astype(int)
    tuned = TunedLogistic(sparse.csr_array(X), y, cells, 2, "pooled")
    assert tuned.choices[1].intercepts == shares_differ


def test_summaries():
    labels, scores = np.array([10, 20, 40]), np.array([0.5, 0.7, 0.9])
    assert curve_area(labels, scores) == pytest.approx((10 * 0.6 + 20 * 0.8) / 30)
    assert [labels_needed(labels, scores, goal) for goal in (0.4, 0.8)] == pytest.approx([10, 30])
    assert np.isnan(labels_needed(labels, scores, 0.95))


def test_impossible_designs_are_named(active, reviews):
    with pytest.raises(InputError, match="at most the 210"):
        active(budget=500)
    with pytest.raises(InputError, match="has only 70"):
        study_domains(reviews.text, reviews.label, reviews.domain, sizes=[99])
    with pytest.raises(InputError, match="two or more domains"):
        study_domains(reviews.text, reviews.label, None)
