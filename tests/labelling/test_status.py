import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanal import HierarchicalLogistic, Learner
from stanal.files.stamp import has_new_rows, pool_mark
from stanal.labelling.audits import still_current
from stanal.labelling.judges import ClassJudge
from stanal.labelling.stopping import Evidence, advice

QUICK = ["--set", "method=approximate"]


def test_the_audit_sample_is_uniform_over_all_rows(reviews):
    X, y, hits = reviews.text[:30], [*reviews.label[:15], *[None] * 15], np.zeros(30)
    for seed in range(600):
        hits[Learner(HierarchicalLogistic(), X, y, random_state=seed).audit(5)] += 1
    assert hits.sum() == 3000
    assert stats.chisquare(hits).pvalue > 0.01


@pytest.mark.parametrize("stamped", [True, False])
def test_an_audit_of_a_smaller_pool_is_no_reason_to_stop(cli, pool, answer, reviews, stamped):
    """A batch with no stamp, as older ones are, gives itself away by the domains that it lacks."""
    first = reviews[:150] if stamped else reviews[reviews.domain == "books"]
    pool(rows=first)
    cli("select", "pool.csv", "--batch=40", "--audit=40", "--out=a.csv")
    answer("a.csv").drop(columns=[] if stamped else "stanal_stamp").to_csv("a.csv", index=False)
    options = ["pool.csv", "--labels=a.csv", *QUICK]
    pool(rows=first[::-1])
    assert "you can stop" in cli("status", *options, "--goal=0.6").out
    pool()
    report = cli("status", *options, "--goal=0.6").out
    assert "drawn before the data grew" in report
    assert "go on. Label a new audit sample" in report
    cli("select", *options, "--batch=0", "--audit=100", "--out=b.csv")
    assert {*answer("b.csv").id} & {*pd.read_csv("a.csv").query("role == 'audit'").id}
    report = cli("status", *options, "--labels=b.csv", "--goal=0.6").out
    assert "on 100 audit rows that were kept out of the fit.\n\nAdvice: you can stop" in report


def test_a_pool_that_only_lost_rows_has_no_new_ones():
    def mark(numbers):
        return pool_mark(map(str, numbers))

    for start in range(0, 6000, 300):
        before = mark(range(start, start + 300))
        assert not has_new_rows(before, mark(range(start + 100, start + 300)))
        assert has_new_rows(before, mark(range(start + 200, start + 490)))


def test_a_fair_audit_sample_with_no_stamp_is_never_doubted():
    rng = np.random.default_rng(0)
    for _ in range(300):
        domains = rng.choice(40, 500, p=rng.dirichlet(np.ones(40)))
        rows = rng.permutation(500)[: rng.integers(1, 60)]
        assert still_current(rows, [""] * len(rows), domains, domains).all()


def test_audit_labels_judge_the_fit_and_never_shape_it(cli, pool, answer):
    pool(60)
    assert "Accuracy: unknown" in cli("status", "pool.csv", *QUICK).out
    cli("select", "pool.csv", "--batch=5", "--audit=80", *QUICK, "--out=a.csv")
    written = pd.read_csv("a.csv")
    audit = written[written.role == "audit"]
    assert (len(audit), written.id.nunique()) == (80, 85)
    assert audit.label.isna().all()
    assert 5 < audit.suggestion.notna().sum() < 30
    assert audit.suggestion.dropna().str.contains("labelled already").all()
    batch, options, found = answer("a.csv"), ["pool.csv", "--labels=a.csv", *QUICK], []
    for _ in range(2):
        figures = re.search(
            r"Accuracy: (.*)% \(90% interval (.*)% to (.*)%\), on 80", cli("status", *options).out
        )
        found.append((*map(float, figures.groups()), cli("select", *options).out))
        swapped = batch.label.map({"pos": "neg", "neg": "pos"})
        batch.assign(label=batch.label.where(batch.role == "query", swapped)).to_csv("a.csv")
    (right, low, high, picks), (wrong, _, _, same_picks) = found
    assert 70 < low < right <= high
    assert right + wrong == pytest.approx(100, abs=0.11)
    assert picks == same_picks
    cli("select", *options, "--batch=0", "--audit=20", "--out=b.csv")
    assert len({*pd.read_csv("b.csv").id, *audit.id}) == 100


@pytest.mark.parametrize("model", [QUICK, ["--model=naive-bayes", "--set=iter_sampling=50"]])
def test_counts_and_a_planted_mistake(cli, pool, reviews, model):
    rows = reviews.copy()
    mistake = rows.index[rows.text.str.contains("awful|dreadful") & (rows.label == "neg")][0]
    rows.loc[mistake, "label"] = "pos"
    pool(200, rows)
    out = cli("status", "pool.csv", *model).out
    books = rows[:200].query("domain == 'books'").label.value_counts()
    assert re.search(rf"books +{books['neg']} +{books['pos']} +{100 - books.sum()}\n", out)
    assert f"{rows.id[mistake]}  given pos, but neg" in out


@pytest.mark.parametrize("labels", [0, 1, 3])
def test_with_next_to_no_labels(cli, pool, labels):
    pool(labels)
    assert "Advice: go on" in cli("status", "pool.csv", *QUICK).out


BOTH = np.arange(100) % 2
JUDGE = ClassJudge(None, BOTH.astype(object), None)


def audit_of(right, truth=BOTH):
    predicted = np.where(np.arange(len(truth)) < right, truth, 1 - truth)
    return JUDGE.audit(truth, predicted, np.ones(len(truth)))


SETTLED = Evidence({"a": 50, "b": 50}, 900, JUDGE.change(BOTH, BOTH), 20, audit_of(90))


@pytest.mark.parametrize(
    ("change", "goal", "words"),
    [
        ({}, None, "you can stop.*changed 0.0%"),
        ({"change": JUDGE.change(BOTH, np.arange(100) % 3)}, None, "go on.*still learning"),
        ({"change": JUDGE.change(BOTH, np.arange(100) % 3)}, 0.8, "you can stop.*goal of 80%"),
        ({}, 0.9, "go on.*larger audit"),
        ({}, 0.99, "you can stop.*out of reach"),
        ({"audit": None}, None, "go on.*audit sample"),
        ({"audit": audit_of(95, np.arange(100) // 95)}, 0.5, "go on.*no better than"),
        ({"stuck": JUDGE.stuck(np.zeros(100))}, 0.5, "go on.*predicts one class"),
        ({"counts": {"a": 98, "b": 2}}, 0.5, "go on.*fewer than 5 labels of 'b'"),
    ],
)
def test_advice(change, goal, words):
    assert re.search(words, advice(SETTLED._replace(**change), goal))


def test_the_interval_covers_at_every_true_accuracy():
    bounds = np.array([audit_of(right, BOTH[:40]).interval for right in range(41)])
    for truth in np.linspace(0.5, 0.995, 50):
        inside = (bounds[:, 0] <= truth) & (truth <= bounds[:, 1])
        assert stats.binom.pmf(np.arange(41), 40, truth) @ inside >= 0.9
