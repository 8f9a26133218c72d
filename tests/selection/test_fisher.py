import numpy as np
import pytest
from scipy import sparse

from stanal.selection.fisher import batch_fisher


def by_inversion(X, p, size, ridge):
    each = [q * (1 - q) * np.outer(x, x) for x, q in zip(X, p, strict=True)]
    batch, picks = ridge * np.eye(X.shape[1]), []
    for _ in range(size):
        traces = np.array([np.trace(np.linalg.solve(batch + one, sum(each))) for one in each])
        traces[picks] = np.inf
        picks.append(traces.argmin())
        batch += each[picks[-1]]
    return picks


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("features", "ridge"), [(3, 0.01), (40, 0.01), (10, 2.0)])
def test_picks_equal_those_from_inverting_the_information(form, features, ridge):
    rng = np.random.default_rng(features)
    X, p = rng.normal(size=(25, features)), rng.random(25)
    found = batch_fisher(form(X), np.column_stack([p, 1 - p]), 8, ridge=ridge)
    assert list(found) == by_inversion(X, p, 8, ridge)


def test_a_copy_of_a_pick_waits_and_a_certain_item_comes_last():
    X = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    proba = [[0.5, 0.5], [0.5, 0.5], [0.8, 0.2], [1, 0]]
    assert list(batch_fisher(X, proba, 9)) == [0, 2, 1, 3]


def test_an_empty_pool_gives_no_picks():
    assert len(batch_fisher(np.zeros((0, 3)), np.zeros((0, 2)), 4)) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.eye(3)}, "a row for each"),
        ({"X": [[np.nan], [1]]}, "NaN"),
        ({"proba": np.full((1, 2, 2), 0.5)}, "items, classes"),
        ({"proba": np.ones((2, 2))}, "sum to one"),
        ({"size": -1}, "size"),
        ({"ridge": 0}, "ridge"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        batch_fisher(**{"X": np.eye(2), "proba": np.full((2, 2), 0.5), "size": 1} | change)
