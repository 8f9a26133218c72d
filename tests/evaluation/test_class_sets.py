import numpy as np
import pytest
from scipy import stats

from stanal.evaluation.table import Decided, set_scores


def test_a_few_items_with_no_mistake_or_no_hit_claim_no_certainty():
    truth = np.arange(30)[:, None] < [20, 4, 6]
    chosen = truth & [True, True, False]
    ours = Decided(np.where(chosen, 0.9, 0.1), chosen)
    scores = set_scores(truth, ours, ["a", "b", "c"], None, None, 0).set_index("metric")
    assert (scores.high > scores.low).all()
    for name, right, count in [("f1_b", 4, 4), ("f1_c", 0, 6), ("accuracy", 24, 30)]:
        exact = stats.binomtest(right, count).proportion_ci()  # Clopper and Pearson's
        assert scores.loc[name, ["low", "high"]].tolist() == pytest.approx(exact, abs=0.04)
