"""`class_shares`, `stanal shares`, and audit samples that are drawn from each domain."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from analysis.calibration.logistic_calibration import uniformity
from analysis.calibration.share_calibration import WRONG, ranks
from analysis.measuring import quick_model
from stanal import HierarchicalLogistic, InputError, Learner, class_shares
from stanal.plots import plot_shares

QUICK = ("--set=method=approximate", "--set=neighbours=0")


def biased(sizes=(1500, 400, 100), audited=40):
    """A sharp classifier that leans far to `b`, the true labels, and an audit of each domain."""
    rng, domains = np.random.default_rng(0), np.repeat(["x", "y", "z"], sizes)
    logits = rng.normal(np.repeat([-2, 0, 2], sizes), 4)
    y = np.where(logits + rng.logistic(size=len(logits)) > 0, "b", "a").astype(object)
    audit = np.where(pd.Series(y).groupby(domains).cumcount() < audited, y, None)
    return special.expit(np.outer(logits + 3, [-1, 1])), y, audit, domains


def test_a_biased_classifier_is_corrected_and_narrows_the_audits_intervals():
    proba, y, audit, domains = biased()
    table = class_shares(proba, audit, domains)
    assert list(table) == ["domain", "class", "share", "low", "high"]
    assert table.groupby("domain").share.sum().to_numpy() == pytest.approx(1)
    found = table[table["class"] == "b"].set_index("domain")
    truth = pd.Series(y == "b").groupby(domains).mean()
    truth[""] = np.mean(y == "b")
    assert (abs(found.share - truth) < found.high - found.low).all()
    assert proba[:, 1].mean() > found.high[""] + 0.1
    assert found.share[""] == pytest.approx(found.share[["x", "y", "z"]] @ [0.75, 0.2, 0.05])
    assert (found.high - found.low).max() < 0.75 * np.ptp(stats.beta(20.5, 20.5).interval(0.9))
    assert table.equals(class_shares(pd.DataFrame(proba, columns=["a", "b"]), audit, domains))


def test_a_classifier_that_knows_nothing_leaves_the_audits_own_interval():
    audit = [0] * 70 + [1] * 30 + [None] * 20_000
    table = class_shares(np.full((len(audit), 2), 0.5), audit)
    assert table.domain.tolist() == ["", ""]
    assert table.loc[1, ["low", "high"]].tolist() == pytest.approx(
        stats.beta(30.5, 70.5).interval(0.9), abs=0.012
    )


def test_a_domain_that_is_labelled_whole_is_exact_and_one_with_no_label_is_wide(capsys):
    proba, y, audit, domains = biased((300, 300, 30))
    audit[domains == "y"] = None
    table = class_shares(proba, audit, domains).set_index(["class", "domain"]).loc["b"]
    assert table.loc["z"].tolist() == pytest.approx([np.mean(y[-30:] == "b")] * 3)
    assert np.ptp(table.loc["y"]) > 1.5 * np.ptp(table.loc["x"])
    assert "No audit row is from 'y'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("proba", "audit", "classes", "message"),
    [
        ([[0.5, 0.5]] * 2, [None, None], None, "Label a random sample"),
        ([[0.5, 0.5]] * 2, ["a"], None, "an entry for each of the 2 rows"),
        ([[0.5, 0.5]] * 2, ["a", None], None, "2 columns, but the classes are 'a'"),
        ([[0.5, 0.5]] * 2, ["a", "c"], ["a", "b"], "'c', which is not among"),
        ([[0.9, 0.9]] * 2, ["a", "b"], None, "must sum to one"),
        ([[np.nan, 1]] * 2, ["a", "b"], None, "must hold probabilities"),
        ([0.5, 0.5], ["a", "b"], None, "shaped"),
    ],
)
def test_bad_input_is_named(proba, audit, classes, message):
    with pytest.raises(InputError, match=message):
        class_shares(proba, audit, classes=classes)


@pytest.mark.slow
def test_true_counts_rank_uniformly_among_the_draws():
    assert uniformity(pd.DataFrame([ranks(seed) for seed in range(30)])).min() > 0.002


@pytest.mark.slow
def test_a_wrong_prior_is_caught():
    table = pd.DataFrame([ranks(seed, WRONG) for seed in range(40)]).dropna()
    assert uniformity(table).min() < 0.002


def test_the_command_needs_an_audit_and_never_takes_chosen_labels_for_one(cli, reviews, answer):
    lopsided = reviews.label.where((reviews.label == "pos") | (reviews.index < 20))
    reviews.assign(label=lopsided.where(reviews.index < 160)).to_csv("pool.csv", index=False)
    assert "--audit 30 --per-domain" in cli("shares", "pool.csv", status=1).err
    cli("select", "pool.csv", "--batch=0", "--audit=30", "--per-domain", "--out=audit.csv")
    assert answer("audit.csv").domain.value_counts().tolist() == [30, 30, 30]
    command = ["shares", "pool.csv", "--labels=audit.csv", *QUICK, "--out=s.csv", "--plot=s.png"]
    cli(*command)
    table, first = pd.read_csv("s.csv"), Path("s.csv").read_bytes()
    whole = table[table.domain.isna() & (table["class"] == "pos")].iloc[0]
    assert whole.share == pytest.approx((reviews.label == "pos").mean(), abs=0.06)
    assert len(table) == 8
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    assert [axes.get_title() for axes in plot_shares(table).axes] == ["neg", "pos"]
    cli(*command)
    assert Path("s.csv").read_bytes() == first
    assert "Add --audit" in cli("select", "pool.csv", "--per-domain", status=2).err


def test_accuracy_weighs_an_audit_of_each_domain_by_the_domains_sizes(cli, reviews):
    """The small domain's audit labels are all against the model."""
    rows = reviews.assign(domain=np.where(reviews.index % 10, "large", "small"))
    given = rows.label.where(rows.index >= 150).where(rows.domain == "large")
    flipped = rows.label.where(rows.domain == "large", rows.label.map({"pos": "neg", "neg": "pos"}))
    model = HierarchicalLogistic(method="approximate", neighbours=0)
    learner = Learner(model, rows.text, given, rows.domain)
    audit = learner.audit(8, per_domain=True)
    learner.teach(audit, flipped[audit])
    right = flipped[audit] == quick_model(learner).predict(rows.text[audit], rows.domain[audit])
    by_domain, status = right.groupby(rows.domain).mean(), learner.status()
    assert status.accuracy == pytest.approx(by_domain @ [0.9, 0.1])
    assert status.accuracy > right.mean() + 0.2
    assert np.ptp(status.interval) > np.ptp(stats.binomtest(14, 16).proportion_ci(0.9))

    rows.assign(label=given).to_csv("pool.csv", index=False)
    cli("select", "pool.csv", "--batch=0", "--audit=8", "--per-domain", "--out=audit.csv")
    batch = pd.read_csv("audit.csv")
    batch.assign(label=batch.id.map(flipped.set_axis(rows.id))).to_csv("audit.csv", index=False)
    report = cli("status", "pool.csv", "--labels=audit.csv", *QUICK).out
    assert f"Accuracy: {status.accuracy:.1%}" in report
    assert "Each domain counts by its size" in report

    rows.assign(label=given, side=rows.index % 3).to_csv("pool.csv", index=False)
    options = ["pool.csv", "--labels=audit.csv", "--domain=side", *QUICK]
    assert "drawn from each of other domains" in cli("shares", *options, status=1).err
    assert "Accuracy: unknown" in cli("status", *options).out
    assert "on 16 audit rows" in cli("status", *options, "--domain=domain").out


def test_rows_that_all_have_labels_are_counted(cli, reviews):
    reviews.to_csv("all.csv", index=False)
    share = round((reviews.label == "neg").mean(), 6)
    assert f",neg,{share},{share},{share}" in cli("shares", "all.csv").out.splitlines()
    with pytest.raises(InputError, match="stands for all the rows"):
        class_shares([[0.5, 0.5]] * 2, ["a", "b"], ["", "x"])
