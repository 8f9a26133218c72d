import numpy as np
import pytest

from stanal.selection import batch_influence, pick
from stanal.selection.influence import group_influence


def by_definition(kernel, doubt, size, labelled, targets, noise):
    """The posterior covariance is worked out anew for every pick."""
    seen = list(labelled)
    for _ in range(size):
        inverse = np.linalg.inv(kernel[np.ix_(seen, seen)] + noise * np.eye(len(seen)))
        S = kernel - kernel[:, seen] @ inverse @ kernel[seen]
        gains = doubt * (S[:, targets] ** 2 @ doubt[targets]) / (S.diagonal() + noise)
        gains[seen] = -1
        seen.append(gains.argmax())
    return seen[len(labelled) :]


@pytest.mark.parametrize("seed", range(10))
def test_it_picks_as_its_definition_does(seed):
    rng = np.random.default_rng(seed)
    X, doubt, noise = rng.normal(size=(40, 12)) / 12**0.5, rng.random(40), rng.uniform(0.05, 1)
    labelled, targets = rng.permutation(40)[:seed], rng.permutation(40)[:25]
    found = batch_influence(X @ X.T, doubt, 15, labelled=labelled, targets=targets, noise=noise)
    assert found.tolist() == by_definition(X @ X.T, doubt, 15, labelled, targets, noise)


def test_large_clusters_come_first_and_outliers_last():
    clusters = np.repeat([0, 1, 2], [1, 4, 10])
    kernel = 1.0 * (clusters[:, None] == clusters)
    assert clusters[batch_influence(kernel, np.ones(15), 2)].tolist() == [2, 1]
    assert clusters[batch_influence(kernel, np.ones(15), 1, labelled=[14])].tolist() == [1]
    assert sorted(batch_influence(kernel, np.zeros(15), 99, labelled=[0])) == list(range(1, 15))


def test_from_draws_alone_it_takes_one_of_each_group_that_moves_together():
    groups = np.repeat([0, 1], 5)
    first = np.random.default_rng(0).uniform(0.1, 0.9, (300, 2))[:, groups]
    assert set(groups[pick(np.stack([first, 1 - first], axis=2), 2, "influence", 0)]) == {0, 1}


@pytest.mark.parametrize(
    "bad",
    [
        {"kernel": np.eye(2)},
        {"doubt": [1, -1, 1]},
        {"doubt": [1, np.nan, 1]},
        {"noise": 0},
        {"labelled": [3]},
        {"targets": [True, False, True]},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        batch_influence(**{"kernel": np.eye(3), "doubt": np.ones(3), "size": 1} | bad)


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_picked_as_by_conditioning_afresh_each_time(seed):
    rng = np.random.default_rng(seed)
    rows, doubt = rng.normal(size=(30 + seed, 4)), rng.random(30)  # further rows are labelled
    kernel, groups, costs = rows @ rows.T / 4, np.arange(30) % 8, rng.integers(1, 4, 8)
    picks = []
    for _ in range(8):
        seen = np.append(np.isin(groups, picks), np.ones(seed, dtype=bool))
        noisy = kernel[np.ix_(seen, seen)] + 0.1 * np.eye(seen.sum())
        S = (kernel - kernel[:, seen] @ np.linalg.solve(noisy, kernel[seen]))[:30, :30]
        gains = doubt * (S**2 @ doubt) / (S.diagonal() + 0.1)
        picks.append(max({*range(8)} - {*picks}, key=lambda g: gains[groups == g].sum() / costs[g]))
    assert group_influence(kernel, doubt, groups, costs, 9).tolist() == picks
