import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from stanal.engine.diagnostics import ess, rhat


@pytest.mark.parametrize("memory", [-0.9, -0.4, 0, 0.5, 0.95, 1])
def test_rhat_and_ess_are_arvizs(memory):
    rng = np.random.default_rng(0)
    for trial in range(40):
        shape = rng.integers(2, 5), rng.choice([8, 9, 11, 20, 75, 150, 601])
        chains = signal.lfilter([1], [1, -memory], rng.standard_t(3, shape))
        chains = chains.round() if trial % 3 else chains * rng.lognormal(size=(shape[0], 1))
        assert rhat(chains) == pytest.approx(array_stats.rhat(chains))
        assert ess(chains) == pytest.approx(array_stats.ess(chains))
        assert ess(chains[:1]) == pytest.approx(array_stats.ess(chains[:1]))
