"""A quick simulation-based calibration. Its script in analysis/ runs the full one."""

import pandas as pd
import pytest
from scipy import stats

from analysis.calibration.naive_bayes_calibration import DRAWS, PROGRAMS, ranks


def chances(program, error, simulations):
    """For each quantity, the p value of its ranks' being uniform."""
    table = pd.DataFrame(row for n in range(simulations) for row in ranks(program, error, n))
    shares = (table["rank"] + 0.5) / (DRAWS + 1)
    return shares.groupby(table["quantity"]).agg(lambda u: stats.kstest(u, "uniform").pvalue)


@pytest.mark.parametrize(
    "program", [pytest.param(p, marks=[pytest.mark.slow] * (p == "contrast")) for p in PROGRAMS]
)
def test_ranks_are_uniform_under_the_true_prior_and_not_under_a_wrong_one(program):
    assert chances(program, 1, 20).min() > 0.002
    assert chances(program, 3, 10).min() < 0.002
