"""Theorems 1 to 5 of Cuong et al., against every policy there is on small problems."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import entr

from stanal.selection import batch_max_gec, policy_entropy, policy_gibbs_error, set_gibbs_error

GREEDY_BOUND, BATCH_BOUND = 1 - 1 / np.e, 1 - np.exp(-(np.e - 1) / np.e)


def problem(seed, decoys):
    """Three items that split the hypotheses, after decoys whose labels are all but certain."""
    rng = np.random.default_rng(seed)
    telling = rng.beta(0.15, 0.15, (8, 3))
    chance = np.hstack([rng.uniform(0, 0.03, (8, decoys)), telling])
    return np.stack([1 - chance, chance], axis=2), rng.dirichlet(np.full(8, 3))


def every_policy(items, batches, size, history=()):
    """Each as a table from the history to the next batch."""
    if not batches:
        yield {}
        return
    free = set(range(items)) - {item for item, _ in history}
    for batch in combinations(sorted(free), size):
        answers = [tuple(zip(batch, y, strict=True)) for y in product((0, 1), repeat=size)]
        branches = [list(every_policy(items, batches - 1, size, history + a)) for a in answers]
        for tables in product(*branches):
            yield {history: batch} | {
                key: value for table in tables for key, value in table.items()
            }


def posterior(proba, prior, history):
    return prior * np.prod([proba[:, item, label] for item, label in history], axis=0)


def maxgec_policy(proba, prior, batches, size):
    def policy(history):
        if len(history) == batches * size:
            return None
        free = np.setdiff1d(np.arange(proba.shape[1]), [item for item, _ in history])
        return free[batch_max_gec(proba[:, free], size, weights=posterior(proba, prior, history))]

    return policy


def extreme_value(proba, prior, batches, size, best, history=()):
    """The value of the best or worst policy, by exhaustive search of each branch."""
    if not batches:
        path = posterior(proba, prior, history).sum()
        return path * (1 - path)
    free = set(range(proba.shape[1])) - {item for item, _ in history}
    return best(
        sum(
            extreme_value(
                proba, prior, batches - 1, size, best, (*history, *zip(batch, y, strict=True))
            )
            for y in product((0, 1), repeat=size)
        )
        for batch in combinations(free, size)
    )


def remaining_entropy(proba, prior, table, history=()):
    """G: the expected entropy of the labels that the policy did not ask for."""
    if history in table:
        [item] = table[history]
        return sum(remaining_entropy(proba, prior, table, (*history, (item, y))) for y in (0, 1))
    rest = sorted(set(range(proba.shape[1])) - {item for item, _ in history})
    weights = posterior(proba, prior, history)
    joint = [weights @ proba[:, rest, y].prod(axis=1) for y in product((0, 1), repeat=len(rest))]
    return weights.sum() * entr(joint / weights.sum()).sum()


@pytest.mark.parametrize("seed", range(3))
def test_theorems_1_and_2(seed):
    proba, prior = problem(seed, 2)
    tables = list(every_policy(5, 2, 1))
    H = np.array([policy_entropy(proba, table.get, weights=prior) for table in tables])
    V = np.array([policy_gibbs_error(proba, table.get, weights=prior) for table in tables])
    G = np.array([remaining_entropy(proba, prior, table) for table in tables])
    assert np.ptp(G) > 0.5
    assert G[H.argmax()] == pytest.approx(G.min())
    assert policy_entropy(proba, range(5), weights=prior) == pytest.approx(H + G)
    assert (V <= H).all()
    assert V.max() == pytest.approx(extreme_value(proba, prior, 2, 1, max))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("batches", "size", "bound"),
    [(1, 3, GREEDY_BOUND), (3, 1, GREEDY_BOUND), (2, 2, BATCH_BOUND)],
    ids=["theorem 3", "theorem 4", "theorem 5"],
)
def test_greedy_is_near_the_best_where_a_bad_policy_is_not(seed, batches, size, bound):
    proba, prior = problem(seed, 4)
    best, worst = (extreme_value(proba, prior, batches, size, end) for end in (max, min))
    value = policy_gibbs_error(proba, maxgec_policy(proba, prior, batches, size), weights=prior)
    assert worst < bound * best < value <= best + 1e-12


def test_a_fixed_policy_is_worth_its_set():
    proba, prior = problem(0, 2)
    expected = set_gibbs_error(proba[:, [4, 0, 2]], weights=prior)
    assert policy_gibbs_error(proba, [4, 0, 2], weights=prior) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("policy", "words"), [(lambda _: 0, "twice"), ([99], "items are 0 to 29"), (range(30), "paths")]
)
def test_bad_policies_are_named(policy, words):
    with pytest.raises(ValueError, match=words):
        policy_entropy(np.full((2, 30, 2), 0.5), policy)
