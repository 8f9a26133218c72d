"""One text in two domains is two questions, unless the model must give both one answer."""

import io

import numpy as np
import pandas as pd
import pytest

from stanal import ChainCRF, HierarchicalLogistic, HierarchicalNaiveBayes, Learner

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


@pytest.fixture
def twice(reviews):
    """Twelve texts, each with two coders. The first coder has labelled eight."""
    first = reviews[["text", "label"]][:12].assign(domain="ann")
    second = first.assign(domain="bob", label=None)
    return pd.concat([first.assign(label=first.label[:8]), second, second], ignore_index=True)


@pytest.mark.parametrize(("pooling", "left"), [("partial", 16), ("none", 16), ("complete", 4)])
@pytest.mark.parametrize("strategy", ["maxgec", "margin"])
def test_select_asks_each_question_once(cli, twice, pooling, left, strategy):
    twice.to_csv("data.csv", index=False)
    options = f"--pooling={pooling}", f"--strategy={strategy}", "--set=method=approximate"
    batch = pd.read_csv(io.StringIO(cli("select", "data.csv", "--batch=99", *options).out))
    assert len(batch) == len(batch.drop_duplicates(["text", "domain"])) == left


@pytest.mark.parametrize(("pooling", "distinct"), [("partial", 24), ("complete", 12)])
def test_an_estimator_puts_only_true_copies_last(twice, pooling, distinct):
    model = HierarchicalNaiveBayes(pooling, vectorizer="counts", random_state=0)
    picks = model.fit(twice.text, twice.label, twice.domain).select(twice.text, 36, twice.domain)
    assert sorted(picks[:distinct]) == list(range(distinct))
    assert list(picks[distinct:]) == list(range(distinct, 36))
    assert list(picks[12:24]) != list(range(12, 24)) or pooling == "complete"


def test_the_text_of_an_audit_row_is_asked_about_in_no_domain(twice):
    learner = Learner(HierarchicalLogistic(method="approximate"), twice.text, None, twice.domain)
    rows = learner.audit(2)
    learner.teach(rows, ["pos", "neg"])
    resumed = Learner(learner.estimator, twice.text, learner.log.labels, twice.domain)
    resumed.log = learner.log
    assert set(twice.text[resumed.next_batch(99)]) == set(twice.text) - set(twice.text[rows])


def test_sentences_too():
    X, y = [["Paris", "wins"], ["Paris", "wins"], ["Paris", "wins"]], [["B-LOC", "O"], None, None]
    for pooling, picks in [("partial", [2]), ("complete", [])]:
        learner = Learner(ChainCRF(pooling), X, y, ["news", "news", "sport"])
        assert np.array_equal(learner.next_batch(3, "least-confidence"), picks)
