"""What the domain study finds where the truth is known, and how it says so."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import stats

from stanal import HierarchicalLogistic, HierarchicalNaiveBayes
from stanal.estimators.base import model_of
from stanal.plots import drawing
from stanal.studies import domains_report, study_domains
from stanal.studies.corpora import read_corpus
from stanal.studies.corpus import Arm, make_splits
from stanal.studies.domains_report import opening, summarise
from stanal.studies.report import Estimate
from stanal.studies.runner import _recall

QUICK = {"logistic": HierarchicalLogistic(method="approximate")}


@pytest.fixture
def coders(reviews):
    """Two coders label every text alike, and a third the other way round."""
    texts = reviews[:100]
    odd = texts.assign(domain="odd", label=texts.label.map({"pos": "neg", "neg": "pos"}))
    return pd.concat([texts.assign(domain="ann"), texts.assign(domain="bob"), odd])


@pytest.mark.parametrize("test_size", [0.3, 20])
def test_a_text_keeps_all_its_domains_and_one_side_of_a_split(coders, test_size):
    coders = coders.sample(270, random_state=0)
    labels = coders.label.where(np.arange(270) % 9 > 0)
    corpus = read_corpus(coders.text, labels, coders.domain, QUICK, None)
    for split in make_splits(corpus, 3, test_size, 0):
        test, pool, extra = (set(coders.text.iloc[rows]) for rows in split[:3])
        assert not test & (pool | extra)
        assert len(split.pool) > 2 * len(pool)
        assert len(split.test) + len(split.pool) > 0.9 * labels.notna().sum()
        assert test_size < 1 or len(split.test) == 60


@pytest.mark.slow
def test_the_report_shows_the_odd_domain(coders, tmp_path):
    design = {
        "features": "counts",
        "sizes": [40],
        "target_sizes": [0],
        "targets": 1,
        "repeats": 3,
        "n_jobs": 1,
        "out": tmp_path,
    }
    study = study_domains(coders.text, coders.label, coders.domain, models=QUICK, **design)
    served = study.transfer.query("metric == 'accuracy' and model == 'logistic'")
    served = served.set_index(["source", "domain"])["mean"]
    assert served["ann", "bob"] > 0.7 > 0.3 > served["ann", "odd"]
    found = study.by_domain.query("metric == 'accuracy' and model == 'logistic' and minus == ''")
    own = found.query("design == 'growing' and domain == 'odd'").set_index("pooling")
    assert own["mean"]["partial"] > 0.7 > 0.5 > own["mean"]["complete"]
    new = found.query("design == 'left-out' and pooling == 'complete'")
    assert new.set_index("domain")["mean"].idxmin() == "odd"
    assert "partial pooling is better at 40 labels" in study.answer
    page = BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")
    assert "leaving out 'ann', 'bob', 'odd'" in page.text
    headed = {table.th.text: table.text for table in page.find_all("table")}
    assert "odd" in headed["Domain"]
    assert "odd" in headed["Left out"]
    assert {"transfer.png", "transfer.csv", "by_domain.csv"} <= {p.name for p in tmp_path.iterdir()}


def test_poolings_are_compared_within_one_variant_of_naive_bayes(word_counts):
    for settings, sign in [({}, "exponent"), ({"word_prior": 1.0}, None)]:
        model = model_of(HierarchicalNaiveBayes(random_state=0, **settings)).for_every_pooling()
        dataset = model.read(*word_counts())
        for pooling in ("partial", "complete", "none"):
            fit = replace(model, pooling=pooling).fit(dataset, dataset.labels)
            assert ("exponent" in fit.groups(())["posterior"].variables) == bool(sign)


@pytest.mark.parametrize("repeats", [2, 3, 8])
def test_intervals_stay_in_range_and_hold_their_mean(repeats):
    rng = np.random.default_rng(0)
    for scores in rng.beta(0.5, 0.5, (200, repeats)):
        for values, about, least, most in [
            (scores, ("accuracy",), 0, 1),
            (scores - rng.random(repeats), ("accuracy", True), -1, 1),
            (5 * scores, ("log_loss",), 0, np.inf),
        ]:
            mean, low, high = Estimate.of(values, *about)
            assert least <= low <= mean <= high <= most


@pytest.mark.parametrize("about", [("accuracy",), ("accuracy", True), ("log_loss",)])
def test_away_from_the_bounds_they_are_t_intervals(about):
    scores = np.array([0.70, 0.72, 0.71, 0.69, 0.73])
    plain = stats.ttest_1samp(scores, 0).confidence_interval()
    assert Estimate.of(scores, *about)[1:] == pytest.approx(plain)


def summary_of(partial, none):
    rows = [
        {"repeat": repeat, "pooling": pooling, "value": value}
        for pooling, values in {"partial": partial, "complete": partial, "none": none}.items()
        for repeat, value in enumerate(values)
    ]
    same = {"design": "growing", "labels": 10, "metric": "accuracy", "model": "m", "domain": "all"}
    return summarise(pd.DataFrame(rows).assign(target="", source="", **same))


@pytest.mark.parametrize(
    ("partial", "none", "verdict"),
    [
        ([0.66, 0.54], [0.56, 0.441], "too few repeats"),
        ([0.66, 0.54, 0.6], [0.56, 0.44, 0.51], "helps at 10 labels"),
        ([0.56, 0.44, 0.51], [0.66, 0.54, 0.6], "hurts at 10 labels"),
        ([0.9, 0.5, 0.7], [0.5, 0.55, 0.5], "makes no clear difference"),
    ],
)
def test_the_verdict_follows_from_the_intervals(partial, none, verdict):
    summary = summary_of(partial, none)
    assert verdict in opening(summary, "accuracy", len(partial), chance=0.25)
    figure = domains_report.curves(summary.overall.query("minus == ''"), ["accuracy"], "Labels")
    low, high = figure.axes[0].get_ylim()
    assert 30 < low < 100 * np.mean(none) < high <= 100
    assert len({(line.get_color(), line.get_marker()) for line in figure.axes[0].lines}) == 3


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_run_is_still_drawn(version):
    stored = Path(__file__).with_name(f"run-format-{version}.json")
    assert json.loads(stored.read_text())["format"] == version
    for name, shown in _recall(stored)["portrait"].items():
        assert len(getattr(drawing, name)(shown).axes) == 2


def test_arms_at_chance_get_no_verdict():
    summary = summary_of([0.52, 0.51, 0.53], [0.48, 0.471, 0.49])
    assert "at chance, so there is no verdict" in opening(summary, "accuracy", 3, chance=0.5)
    assert "helps" in opening(summary, "accuracy", 3, chance=0.25)


@pytest.mark.slow
def test_adaptation_has_every_arm_and_the_opening_is_short(word_counts):
    design = {"sizes": [10], "target_sizes": [0, 8], "targets": 1, "repeats": 2, "n_jobs": 1}
    models = QUICK | {"plain": HierarchicalLogistic(method="approximate", calibrate=False)}
    study = study_domains(*word_counts(240, domains=2), models=models, **design)
    table = study.adaptation.query("metric == 'accuracy'")
    arms = ["source alone", "with its unlabelled texts", "with 8 of its labels"]
    means = table.query("minus == ''").set_index(["balance", "arm", "model"])["mean"]
    for balance in ("as it is", "shifted"):
        assert {(balance, arm, "logistic") for arm in arms} <= set(means.index)
        gaps = table.query("balance == @balance and arm == @arms[2] and model == 'logistic'")
        gaps, ours = gaps.set_index("minus")["mean"], means[balance, arms[2], "logistic"]
        assert gaps["source alone"] == pytest.approx(ours - means[balance, arms[0], "logistic"])
        for rival in ("plain", "scikit-learn"):
            assert gaps[rival] == pytest.approx(ours - means[balance, arms[2], rival])
    assert set(study.transfer["model"]) == {*models, "scikit-learn"}
    assert "none" not in set(study.summary.query("labels == 0")["minus"])
    assert "too few repeats" in study.answer
    assert "it gains" not in study.answer
    assert "\n" not in study.answer
    assert len(study.answer.split()) < 100


def test_a_small_source_has_the_pools_block_like_the_whole(reviews):
    corpus = read_corpus(reviews.text, reviews.label, reviews.domain, "logistic", "tfidf")

    def blocks(each):
        learner = each.learner(
            Arm("logistic", "partial", each.specs["logistic"]), np.arange(150), 0
        )
        return [block.name for block in learner.quick_fit.posterior.labelled.layout.blocks]

    assert "pool" in blocks(corpus.settled(300))
    assert "pool" not in blocks(corpus)
