import re
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

from stanal import HierarchicalLogistic, Learner
from stanal.estimators.base import model_of
from stanal.labelling.audit import Frame
from stanal.labelling.kinds import ClassKind
from stanal.labelling.scores import AuditRows, audit_score
from stanal.labelling.status import Evidence, advice, change_between
from stanal.project.stamps import has_new_rows, pool_mark

QUICK = ["--set", "method=approximate"]


def test_the_audit_sample_is_uniform_over_all_rows(reviews):
    X, y, hits = reviews.text[:30], [*reviews.label[:15], *[None] * 15], np.zeros(30)
    for seed in range(600):
        hits[Learner(HierarchicalLogistic(), X, y, random_state=seed).audit(5)] += 1
    assert hits.sum() == 3000
    assert stats.chisquare(hits).pvalue > 0.01


@pytest.mark.parametrize("fault", ["drawn before the data grew", "has no stamp"])
def test_an_audit_that_does_not_hold_gives_no_figure_until_it_is_mended(
    cli, pool, answer, reviews, fault
):
    pool(rows=reviews[:200])
    cli("select", "pool.csv", "--batch=40", "--audit=40", "--out=a.csv")
    options, first = ["pool.csv", "--labels=a.csv", *QUICK], answer("a.csv")
    pool(rows=reviews[:200][::-1])
    assert "you can stop" in cli("status", *options, "--goal=0.6").out
    if fault == "has no stamp":
        first.drop(columns="stanal_stamp").to_csv("a.csv", index=False)
    else:
        pool()
    report = cli("status", *options, "--goal=0.6").out
    assert re.search(f"Accuracy: unknown.*{fault}.*--batch 0 --audit 40.*\n\nAdvice: go on", report)
    assert fault in cli("shares", *options, status=1).err
    cli("select", *options, "--batch=0", "--audit=40", "--out=b.csv")
    assert answer("b.csv").suggestion.notna().sum() > 20  # most of them are labelled already
    report = cli("status", *options, "--labels=b.csv", "--goal=0.6").out
    assert "on 40 audit rows that were kept out of the fit.\n\nAdvice: you can stop" in report


def test_new_rows_are_noticed_even_where_more_were_removed():
    def mark(numbers):
        return pool_mark(
            Frame(
                model_of(HierarchicalLogistic(vectorizer="tfidf")).read(
                    [*map(str, numbers)], None, None
                )
            )
        )

    for start in range(0, 30_000, 300):
        before = mark(range(start, start + 300))
        assert not has_new_rows(before, mark(range(start + 100, start + 300)))
        assert has_new_rows(before, mark(range(start + 31, start + 330)))
        assert has_new_rows(before, mark(range(start + 1, start + 301)))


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
        found.append(
            (*map(float, figures.groups()), re.sub(r"round=\d+", "", cli("select", *options).out))
        )
        swapped = batch.label.map({"pos": "neg", "neg": "pos"})
        batch.assign(label=batch.label.where(batch.role == "query", swapped)).to_csv("a.csv")
        rows = pd.read_csv("pool.csv")  # or the audit would show the data's labels to be wrong
        rows.assign(label=rows.label.mask(rows.id.isin(audit.id))).to_csv("pool.csv", index=False)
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
KIND = ClassKind(SimpleNamespace(declared=None), BOTH.astype(object))


def audit_of(right, truth=BOTH, unanswered=0):
    rows = np.arange(len(truth))
    predicted, answered = np.where(rows < right, truth, 1 - truth), rows >= unanswered
    tallies = KIND.tallies(np.where(answered, truth, None), predicted)
    return audit_score(KIND, AuditRows(tallies, answered, np.ones(len(rows)), rows))


UNSETTLED, RARE = change_between(KIND, BOTH, BOTH * (np.arange(100) < 70)), np.arange(400) // 388
SETTLED = Evidence({"a": 50, "b": 50}, 900, recent=20, score=audit_of(90), shares=(0.5, 0.5))
SETTLED = SETTLED._replace(change=change_between(KIND, BOTH, BOTH))


@pytest.mark.parametrize(
    ("change", "goal", "words"),
    [
        ({}, None, "you can stop.*changed 0.0%"),
        ({"change": UNSETTLED}, None, "go on.*still learning"),
        ({"change": UNSETTLED}, 0.8, "you can stop.*goal of 80%"),
        ({}, 0.9, "go on.*larger audit"),
        ({}, 0.99, "you can stop.*out of reach"),
        ({"score": None}, None, "go on.*audit sample"),
        ({"score": audit_of(95, np.arange(100) // 95)}, 0.5, "go on.*no better than"),
        ({"stuck": KIND.stuck(np.zeros(100))}, 0.5, "go on.*predicts one class"),
        ({"counts": {"a": 98, "b": 2}}, 0.5, "go on.*fewer than 5 labels of 'b'"),
        ({"audit_fault": "It is old."}, 0.5, "go on.*Mend the audit"),
        ({"unanswered": 0.3}, None, "go on.*rest of the audit"),
        ({"score": audit_of(397, RARE), "shares": (0.98, 0.02)}, 0.95, "go on.*little of '1'"),
        ({"score": audit_of(400, RARE), "shares": (0.97, 0.03)}, 0.7, "you can stop"),
    ],
)
def test_advice(change, goal, words):
    stop, text = advice(SETTLED._replace(**change), goal)
    assert re.search(words, text)
    assert stop == ("you can stop" in words)


def test_a_rare_class_has_not_settled_because_the_common_ones_have():
    kind, now = (
        ClassKind(SimpleNamespace(declared=None), np.arange(3).astype(object)),
        np.arange(1000) % 2,
    )
    now[:10], before = 2, now.copy()
    assert change_between(kind, now, now).agreement == 1
    assert change_between(kind, now, before).agreement < 0.5


def test_precision_and_recall_are_scikit_learns_with_exact_intervals():
    rng, rows = np.random.default_rng(0), np.arange(200)
    truth, noise = rng.integers(3, size=(2, 200))
    predicted = np.where(rng.random(200) < 0.7, truth, noise)
    kind = ClassKind(SimpleNamespace(declared=None), truth.astype(object))
    found = audit_score(
        kind, AuditRows(kind.tallies(truth, predicted), rows >= 0, np.ones(200), rows)
    )
    precision, recall, _, support = precision_recall_fscore_support(truth, predicted)
    np.testing.assert_allclose(
        found.by_class[["precision", "recall", "audited"]].T, [precision, recall, support]
    )
    exact = stats.binomtest(round(recall[0] * support[0]), support[0]).proportion_ci(0.9)
    assert found.by_class.loc[0, ["recall_low", "recall_high"]].tolist() == pytest.approx(
        list(exact)
    )


def test_unanswered_rows_widen_each_interval_to_all_that_they_could_have_been():
    """Every way to answer them is tried, and the widest of those intervals is the one given."""
    kind, rows = (
        ClassKind(SimpleNamespace(declared=None), np.arange(3).astype(object)),
        np.arange(30),
    )
    truth, predicted = (rows % 3).astype(object), np.where(rows < 24, rows % 3, 0)

    def ends(labels):
        audit = AuditRows(kind.tallies(labels, predicted), pd.notna(labels), np.ones(30), rows)
        score = audit_score(kind, audit)
        lows, highs = (
            score.by_class.filter(like=end).to_numpy().ravel() for end in ("low", "high")
        )
        return np.array([[score.interval[0], *lows], [score.interval[1], *highs]])

    every = np.array([ends(np.append(way, truth[4:])) for way in product(range(3), repeat=4)])
    widest = [every[:, 0].min(axis=0), every[:, 1].max(axis=0)]
    np.testing.assert_allclose(ends(np.append([None] * 4, truth[4:])), widest)


def test_the_interval_covers_at_every_true_accuracy():
    bounds = np.array([audit_of(right, BOTH[:40]).interval for right in range(41)])
    for truth in np.linspace(0.5, 0.995, 50):
        inside = (bounds[:, 0] <= truth) & (truth <= bounds[:, 1])
        assert stats.binom.pmf(np.arange(41), 40, truth) @ inside >= 0.9
