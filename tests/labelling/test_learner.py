import io
import threading
import warnings
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from stanal import (
    ChainCRF,
    FitWarning,
    HierarchicalLogistic,
    HierarchicalNaiveBayes,
    InputError,
    Learner,
    read_conll,
)
from stanal.engine.scratch import cancelled_by
from stanal.estimators.base import with_fit
from stanal.labelling.live import LiveSession
from stanal.messages import log, quietly

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = HierarchicalLogistic(method="approximate")
pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


def first(reviews, count):
    return reviews.label.where(reviews.index < count)


def selected(cli, *options):
    return pd.read_csv(io.StringIO(cli("select", "pool.csv", *options).out), dtype=str)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (HierarchicalLogistic(), []),
        (
            HierarchicalLogistic("none", iter_sampling=70),
            ["--pooling=none", "--set=iter_sampling=70"],
        ),
        (HierarchicalNaiveBayes(), ["--model=naive-bayes"]),
        (HierarchicalNaiveBayes(transductive=True), ["--model=naive-bayes", "--transductive"]),
    ],
)
def test_it_picks_what_select_picks_round_after_round(cli, pool, answer, estimator, options):
    """The rows are not in the order of their ids, which the learner never sees."""
    rows = pool()
    learner = Learner(estimator, rows.text, domains=rows.domain, random_state=7)
    options = [*options, "--seed=7"]
    for name, audit, target in [("1.csv", 0, None), ("2.csv", 6, None), ("3.csv", 0, "books")]:
        own = [f"--audit={audit}", f"--out={name}", *([f"--target={target}"] if target else [])]
        cli("select", "pool.csv", *options, *own)
        sample = learner.audit(audit)
        asked = np.concatenate([learner.next_batch(target=target), sample])
        assert rows.id[asked].tolist() == answer(name).id.tolist()
        learner.teach(asked, rows.label[asked])
        options = [*options, f"--labels={name}"]
    assert not hasattr(estimator, "classes_")


def test_it_picks_what_select_picks_from_a_table_of_numbers(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=60).round(2), "town": rng.choice(list("abc"), 60)})
    table.loc[::9, "age"] = None
    y = pd.Series(np.where(table.age > 0, "old", "young")).where(table.index < 20)
    table.assign(id=rng.permutation(60), label=y).to_csv(
        "pool.csv", index=False, float_format="%.3f"
    )
    learner = Learner(HierarchicalLogistic(vectorizer="columns", method="approximate"), table, y)
    expected = selected(cli, "--features=columns", "--set=method=approximate").id.astype(int)
    picks = pd.read_csv("pool.csv").set_index("id").loc[expected, ["age", "town"]]
    # Which of several equal rows is picked depends on their ids.
    assert table.iloc[learner.next_batch()].to_csv(index=False) == picks.to_csv(index=False)


def test_it_picks_the_sentences_that_select_picks(cli):
    X, y, _ = read_conll(EXAMPLES / "sentences_answers.conll")
    learner = Learner(ChainCRF(), X)
    rows = learner.next_batch()
    learner.teach(rows, [y[row] for row in rows])
    lines = ["".join(map("{}\t{}\n".format, X[row], y[row])) for row in rows]
    Path("1.conll").write_text("\n".join(lines), "utf-8")
    learner.estimator.set_params(classes=[f"{a}-{b}" for a in "BI" for b in ("LOC", "ORG", "PER")])
    cli("select", EXAMPLES / "sentences.txt", "--labels=1.conll", "--out=2.conll")
    assert [X[row] for row in learner.next_batch()] == read_conll("2.conll")[0]
    assert learner.model.score(X, y) > 0.6


def test_its_status_is_that_of_the_command(cli, pool, answer):
    rows = pool(60)
    cli("select", "pool.csv", "--batch=0", "--audit=40", "--out=a.csv")
    answer("a.csv")
    learner = Learner(QUICK, rows.text, first(rows, 60), rows.domain)
    assert learner.status().accuracy is None
    sample = learner.audit(40)
    learner.teach(sample, rows.label[sample])
    status = learner.status()
    said = cli("status", "pool.csv", "--labels=a.csv", "--set=method=approximate").out
    assert str(status).split("Labels to look")[0] in said
    assert status.advice in said
    quick = with_fit(clone(QUICK), learner.quick_fit)
    assert status.accuracy == quick.score(*(rows[c][sample] for c in ("text", "label", "domain")))
    assert status.interval[0] < status.accuracy < status.interval[1]


@pytest.mark.parametrize("kind", [HierarchicalLogistic, HierarchicalNaiveBayes])
def test_its_model_is_a_whole_fit_on_the_labels_so_far(word_counts, kind):
    X, y, domains = word_counts()
    settings = {"transductive": True, "chains": 2} if kind is HierarchicalNaiveBayes else {}
    learner = Learner(kind(**settings), X, [*y[:8], *[None] * 52], domains, random_state=3)
    before = learner.model
    assert learner.model is before
    learner.teach([9, 8, 0], [y[9], y[8], 1 - y[0]])
    labels = [1 - y[0], *y[1:10], *[None] * 50]
    direct = kind(**settings, random_state=3).fit(X, labels, domains)
    assert (learner.model.predict_proba(X, domains) == direct.predict_proba(X, domains)).all()
    assert learner.model is not before


def test_its_model_keeps_the_rows_as_they_were_given(reviews):
    texts, y = reviews.text[:60].tolist(), first(reviews, 20)[:60]
    estimator = HierarchicalNaiveBayes(transductive=True, vectorizer="counts", random_state=0)
    learner = Learner(estimator, texts, y)
    expected = estimator.fit(texts, y).predict_proba(None)
    texts.reverse()
    assert (learner.model.predict_proba(None) == expected).all()


def test_in_a_sampled_pool_teaching_is_as_starting_with_those_labels(reviews, monkeypatch):
    monkeypatch.setattr("stanal.data.class_dataset.SAMPLED", 60)
    taught = Learner(QUICK, reviews.text, first(reviews, 10))
    taught.next_batch()
    taught.teach(range(10, 50), reviews.label[10:50])
    fresh = Learner(QUICK, reviews.text, first(reviews, 50))
    assert taught.next_batch().tolist() == fresh.next_batch().tolist()


def test_numbers_as_classes_one_class_skips_and_copies():
    texts = ["good one", "Good  ONE", "bad one", "", "fine two", "poor two", "nice three"]
    learner = Learner(QUICK, texts)
    assert sorted(texts[row].lower()[:3] for row in learner.next_batch()) == [
        *("bad", "fin", "goo", "nic", "poo")
    ]
    learner.teach([1, 2], [0, None])
    batch = learner.next_batch()
    assert (sorted(batch[:3]), batch[3:].tolist()) == ([4, 5, 6], [2])
    assert (learner.next_batch() == batch).all()
    assert "fewer than two classes" in learner.status().advice
    with pytest.raises(InputError, match="only one class"):
        _ = learner.model
    learner.teach([2, 1], [1, None])
    assert learner.model.predict(texts[1:3]).tolist() == [0, 1]


def test_mistakes_are_named_and_change_nothing(reviews):
    learner = Learner(QUICK, reviews.text, first(reviews, 10), reviews.domain)
    before = learner.next_batch()
    for words, attempt in [
        ("stanal's estimators", lambda: Learner(LogisticRegression(), reviews.text)),
        ("300 rows but y has 2", lambda: Learner(QUICK, reviews.text, ["a", "b"])),
        ("random_state must be", lambda: Learner(QUICK, reviews.text, random_state=-1)),
        ("no row 300", lambda: learner.teach([20, 300], ["pos", "neg"])),
        ("no row -1", lambda: learner.teach([-1], ["pos"])),
        ("list of row numbers", lambda: learner.teach(20, "pos")),
        ("list of row numbers", lambda: learner.teach([True, False], ["pos", "neg"])),
        ("each of the 3 rows", lambda: learner.teach([20, 21, 22], "pos")),
        ("each of the 2 rows", lambda: learner.teach([20, 21], ["pos"])),
        ("mix types", lambda: learner.teach([20, 21], ["pos", 1])),
        ("Row 20 is given two", lambda: learner.teach([20, 20], ["pos", "neg"])),
        ("strategy must be", lambda: learner.next_batch(strategy="best")),
        ("size must be", lambda: learner.next_batch(-1)),
        ("size must be", lambda: learner.audit(0.5)),
        ("not a domain", lambda: learner.next_batch(target="cars")),
        ("goal is a score", lambda: learner.status(goal=90)),
        (
            "Sentence 1 has 2 tokens",
            lambda: Learner(ChainCRF(), [["a"], ["b", "c"]]).teach([1], [["O"]]),
        ),
    ]:
        with pytest.raises(InputError, match=words):
            attempt()
    assert (learner.next_batch() == before).all()


def samplers():
    return [child for child in psutil.Process().children(True) if child.name() == "logistic"]


def test_a_fit_is_cancelled_by_itself(word_counts):
    def fit(cancel):
        with cancelled_by(cancel):
            HierarchicalLogistic(chains=1, iter_warmup=10**8).fit(*word_counts())

    HierarchicalLogistic().stan_problem(*word_counts())  # compiles, if need be
    cancels = threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as threads:
        one, other = (threads.submit(fit, cancel) for cancel in cancels)
        while len(samplers()) < 2 and not one.done():
            cancels[0].wait(0.05)
        cancels[0].set()
        assert isinstance(one.exception(60), CancelledError)
        alive, done = len(samplers()), other.done()
        cancels[1].set()
        assert isinstance(other.exception(60), CancelledError)
    assert (alive, done, samplers()) == (1, False, [])


def test_a_background_fit_silences_no_other(reviews, capsys):
    filters, log_filters = list(warnings.filters), list(log.logger.filters)
    short = HierarchicalLogistic(vectorizer="counts", iter_sampling=4)
    session = LiveSession(
        Learner(clone(short).set_params(classes=["neg", "pos"]), reviews.text), Mock(source="none")
    )
    for label in ("pos", "neg"):
        session.answer(session.next().row, label)
    assert (warnings.filters, log.logger.filters) == (filters, log_filters)
    session.close()

    def speak():
        log.info("Heard.")
        short.fit(reviews.text[:9], reviews.label[:9])

    with quietly(silent=True), ThreadPoolExecutor(1) as other:
        with warnings.catch_warnings(action="error", category=FitWarning):
            speak()
        with pytest.warns(FitWarning):
            other.submit(speak).result()
    assert capsys.readouterr().err.count("Heard.") == 1


def test_a_quiet_block_within_a_silent_one_stays_silent(caplog):
    with quietly(silent=True), quietly():
        log.warning("Unheard.")
    log.warning("Heard.")
    assert [record.message for record in caplog.records] == ["Heard."]
