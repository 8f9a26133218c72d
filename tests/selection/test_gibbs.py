from itertools import product

import numpy as np
import pytest

from stanal.selection import batch_max_gec, gibbs_error, max_gec, set_gibbs_error


def enumerated(proba, items, weights):
    labellings = product(range(proba.shape[2]), repeat=len(items))
    return 1 - sum((weights @ proba[:, items, list(y)].prod(axis=1)) ** 2 for y in labellings)


def greedy(proba, size, weights):
    picks = []
    for _ in range(size):
        gains = [
            -1 if item in picks else enumerated(proba, [*picks, item], weights)
            for item in range(proba.shape[1])
        ]
        picks.append(int(np.argmax(np.array(gains) > max(gains) - 1e-13)))
    return picks


def problem(seed):
    rng = np.random.default_rng(seed)
    draws, classes = rng.integers(1, 9), rng.integers(2, 4)
    proba = rng.dirichlet(np.full(classes, 0.5), (draws, 7))
    if seed % 3 == 1:  # duplicates
        proba[:, 4:] = proba[:, :3]
    if seed % 3 == 2:  # sampled labels, full of ties
        proba = np.eye(classes)[proba.argmax(axis=2)]
    return proba, rng.dirichlet(np.ones(draws)) if seed % 2 else np.full(draws, 1 / draws)


@pytest.mark.parametrize("seed", range(24))
def test_everything_equals_enumeration(seed):
    proba, weights = problem(seed)
    given = {"weights": 7 * weights} if seed % 2 else {}
    singles = [enumerated(proba, [item], weights) for item in range(7)]
    assert gibbs_error(proba, **given) == pytest.approx(singles, abs=1e-12)
    assert set_gibbs_error(proba[:, :5], **given) == pytest.approx(
        enumerated(proba, range(5), weights)
    )
    assert batch_max_gec(proba, 4, **given).tolist() == greedy(proba, 4, weights)
    assert max_gec(proba, **given) == greedy(proba, 1, weights)[0]


@pytest.mark.parametrize(("classes", "memory"), [(2, None), (5, None), (3, 4)])
def test_pruning_changes_no_pick(classes, memory):
    proba = np.random.default_rng(classes).dirichlet(np.full(classes, 0.4), (20, 1500))
    known = 1 if memory is None else memory / 11
    pairs = np.einsum("jik,tik->ijt", proba, proba)
    running, picks = np.ones((20, 20)), []
    for _ in range(12):
        scores = (pairs * running).sum(axis=(1, 2))
        scores[picks] = np.inf
        picks.append(scores.argmin())
        running *= 1 - known + known * pairs[picks[-1]]
    assert batch_max_gec(proba, 12, memory=memory).tolist() == picks


def test_a_copy_of_a_settled_question_is_passed_over():
    first, second = [0, 0, 1, 1], [0, 1, 1, 1]
    proba = np.eye(2)[np.array([first, first, second]).T]
    assert batch_max_gec(proba, 2).tolist() == [0, 2]


def test_a_long_batch_does_not_underflow():
    proba = np.random.default_rng(0).dirichlet(np.full(50, 20), (3, 400))
    picks = batch_max_gec(proba, 1000)
    assert sorted(picks) == list(range(400))
    late = np.einsum("jik,jik->i", proba[:, picks[300:]], proba[:, picks[300:]])
    assert late[:30].mean() < late[-30:].mean()


def test_nothing_to_pick():
    assert batch_max_gec(np.empty((3, 0, 2)), 5).tolist() == []
    assert batch_max_gec(np.full((3, 4, 2), 0.5), 0).tolist() == []
    assert set_gibbs_error(np.empty((3, 0, 2))) == pytest.approx(0)
    with pytest.raises(ValueError, match="empty"):
        max_gec(np.empty((3, 0, 2)))


@pytest.mark.parametrize(
    "function", [gibbs_error, set_gibbs_error, max_gec, lambda p: batch_max_gec(p, 1)]
)
@pytest.mark.parametrize(
    ("proba", "words"),
    [
        ([[0.5, 0.5]], "shape"),
        ([[[0.5, 0.5], [np.nan, 1]]], "NaN.*item 1"),
        ([[[0.5, 0.6]]], "sum to one"),
        ([[[1.5, -0.5]]], "negative"),
        ([[["a", "b"]]], "numbers"),
    ],
)
def test_bad_draws_are_named(function, proba, words):
    with pytest.raises(ValueError, match=words):
        function(proba)


@pytest.mark.parametrize(
    "given",
    [{"weights": w} for w in ([1], [1, -1], [0, 0], [1, np.nan])]
    + [{"size": -1}, {"size": 1.5}, {"memory": 0}],
)
def test_bad_arguments_are_named(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        batch_max_gec(np.full((2, 3, 2), 0.5), **{"size": 1} | given)
