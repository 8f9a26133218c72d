import numpy as np
import pytest

from stanal.selection import STRATEGIES, pick

PROBA = np.random.default_rng(0).dirichlet(np.ones(3), (20, 40))


@pytest.mark.parametrize("strategy", STRATEGIES)
class TestContract:
    @pytest.mark.parametrize(("size", "expected"), [(0, 0), (1, 1), (12, 12), (99, 40)])
    def test_picks_are_distinct_items(self, strategy, size, expected):
        picks = pick(PROBA, size, strategy)
        assert picks.dtype.kind == "i"
        assert len(picks) == len(set(picks) & set(range(40))) == expected

    def test_an_empty_pool_gives_nothing(self, strategy):
        assert len(pick(PROBA[:, :0], 3, strategy)) == 0

    def test_a_seed_fixes_the_picks_and_the_draws_stay(self, strategy):
        given = PROBA.copy()
        assert (pick(given, 9, strategy, 1) == pick(given, 9, strategy, 1)).all()
        assert (given == PROBA).all()

    def test_ties_fall_at_random(self, strategy):
        assert len({pick(np.full((4, 30, 2), 0.5), 1, strategy, seed)[0] for seed in range(9)}) > 3

    def test_the_order_of_the_classes_is_nothing(self, strategy):
        assert (pick(PROBA, 5, strategy, 0) == pick(PROBA[:, :, ::-1], 5, strategy, 0)).all()

    def test_bad_input_is_named(self, strategy):
        with pytest.raises(ValueError, match="sum to one"):
            pick(2 * PROBA, 1, strategy)
        with pytest.raises(ValueError, match="size"):
            pick(PROBA, -1, strategy)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("least-confidence", 0),
        ("margin", 1),
        ("entropy", 2),
        ("gibbs", 3),
        ("maxgec", 3),
        ("bald", 4),
    ],
)
def test_each_criterion_has_its_own_favourite(strategy, expected):
    sure = [
        [0.35, 0.33, 0.32, 0, 0, 0],
        [0.5, 0.5, 0, 0, 0, 0],
        [0.5, 0.1, 0.1, 0.1, 0.1, 0.1],
        [0.38, 0.25, 0.2, 0.17, 0, 0],
    ]
    proba = np.array([[*sure, np.eye(6)[label]] for label in (0, 0, 1)])
    assert pick(proba, 1, strategy).tolist() == [expected]


def test_an_unknown_strategy_is_named():
    with pytest.raises(ValueError, match="least-confidence"):
        pick(PROBA, 1, "best")


@pytest.mark.parametrize("size", [251, 700, 2000])
def test_a_large_batch_has_distinct_items_and_the_doubtful_ones_first(size):
    proba = np.tile([0.99, 0.01], (20, 1001, 1))
    doubtful = np.arange(0, 1001, 2)
    proba[:, doubtful] = np.random.default_rng(0).dirichlet([5, 5], (20, len(doubtful)))
    picks = pick(proba, size, "maxgec", random_state=0)
    assert len(set(picks)) == len(picks) == min(size, 1001)
    assert set(picks[:400]) <= set(doubtful)
