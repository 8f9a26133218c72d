import numpy as np
import pytest
from scipy import sparse, special, stats

from stanal.data.items import with_mean
from stanal.data.noise import key_of, keyed_normal, project


def test_keyed_noise_is_independent_standard_normal():
    noise = keyed_normal(key_of("a"), np.arange(4000), 50)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    others = np.hstack(
        [noise, keyed_normal(key_of("b"), np.arange(4000), 50), np.roll(noise, 1, 0)]
    )
    assert abs(np.corrcoef(others.T) - np.eye(150)).max() < 0.08


def test_a_features_noise_does_not_depend_on_the_others(monkeypatch):
    monkeypatch.setattr("stanal.data.noise._BLOCK", 64)
    rows = sparse.random_array((20, 300), density=0.05, format="csr", rng=0)
    assert project(rows, 7, 5) == pytest.approx(rows @ keyed_normal(7, np.arange(300), 9)[:, :5])
    centre = np.where(np.arange(300) % 3, 0, np.arange(300) / 100)
    centred = (rows.toarray() - centre) @ keyed_normal(7, np.arange(300), 5)
    assert project(rows, 7, 5, centre) == pytest.approx(centred)


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize("spread", [0, 1, 8, 500])
def test_shifted_draws_have_the_mean_asked_for(classes, spread):
    rng = np.random.default_rng(0)
    target = special.softmax(
        rng.normal(size=(60, classes)) * np.geomspace(0.1, 900, 60)[:, None], axis=1
    )
    proba = with_mean(spread * rng.normal(size=(60, 100, classes)), target)
    assert proba.min() >= 0
    assert proba.sum(axis=2) == pytest.approx(1)
    assert proba.mean(axis=1) == pytest.approx(target, abs=1e-12)


def test_a_pure_shift_is_found():
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(30, 200, 3))
    expected = special.softmax(logits + 2 * rng.normal(size=(30, 1, 3)), axis=2)
    assert abs(with_mean(logits, expected.mean(axis=1)) - expected).max() < 0.02
