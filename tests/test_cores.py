import threading

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

from stanal import HierarchicalLogistic, cores, messages
from stanal.arrays import limits
from stanal.features import pool as pool_features
from stanal.models.logistic import posterior


def test_no_result_depends_on_the_cores(reviews, monkeypatch):
    monkeypatch.setattr(pool_features, "_EXTENDED_AT_ONCE", 50)
    monkeypatch.setattr(posterior, "_AT_ONCE", 50)
    monkeypatch.setattr("stanal.features.cache._FEWEST_ROWS", 10**6)
    y, found = reviews.label.where(reviews.index < 40), []
    for count in (1, 3):
        monkeypatch.setattr(cores, "_cores", lambda count=count: count)
        model = HierarchicalLogistic(vectorizer="tfidf", method="approximate", random_state=0)
        with threadpool_limits(count):
            model.fit(reviews.text, y, reviews.domain)
            found.append(model.predict_proba(reviews.text, reviews.domain))
    assert np.array_equal(*found)


def test_a_failure_in_a_thread_is_the_callers():
    with pytest.raises(ZeroDivisionError):
        cores.side_by_side(lambda number: 1 / number, [2, 1, 0, 3])


def test_limits_that_overlap_end_with_the_last():
    """As those of two threads do."""

    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2):
        before, first, second = threads(), cores.one_thread(), cores.one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before


def test_only_a_long_wait_shows_progress(monkeypatch, capsys):
    monkeypatch.setenv("STANAL_PROGRESS", "0")
    for seconds, shown in [(100, ""), (-1, "1,500 of 2,000 rows picked.\n")]:
        monkeypatch.setattr(messages, "_BETWEEN_LINES", seconds)
        with messages.progress(2000, "rows picked", done=500) as advance:
            advance(1000)
        assert capsys.readouterr().err == shown


def test_a_users_vectorizer_stays_in_the_callers_thread(reviews, monkeypatch):
    monkeypatch.setattr(limits, "rows_at_once", 100)
    threads = set()

    def lengths(texts):
        threads.add(threading.current_thread())
        return np.array([[len(text)] for text in texts])

    model = HierarchicalLogistic(vectorizer=FunctionTransformer(lengths), method="approximate")
    model.fit(reviews.text, reviews.label).predict(reviews.text)
    assert threads == {threading.current_thread()}


def test_work_that_runs_ahead_comes_back_in_order():
    assert list(cores.one_ahead(abs, [-1, -2, -3])) == [1, 2, 3]
