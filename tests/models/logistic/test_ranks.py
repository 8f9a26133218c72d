"""A quick simulation-based calibration."""

import pandas as pd
import pytest

from analysis.calibration.logistic_calibration import WRONG, block_ranks, ranks, uniformity


@pytest.mark.parametrize("ranks", [ranks, pytest.param(block_ranks, marks=pytest.mark.slow)])
def test_true_values_rank_uniformly_among_the_draws(ranks):
    assert uniformity(pd.DataFrame([ranks(seed) for seed in range(40)])).min() > 0.002


def test_a_wrong_prior_is_caught():
    assert uniformity(pd.DataFrame([ranks(seed, WRONG) for seed in range(20)]))["scale"] < 0.002
