from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import log_loss

import stanal
from stanal import HierarchicalLogistic, InputError
from stanal.estimators.base import fit_of
from stanal.estimators.classifier import raw_items
from stanal.messages import messages_shown
from stanal.models.logistic.calibration import left_out_mean
from stanal.models.logistic.propagation import log_normaliser_slopes

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


@pytest.mark.parametrize("variance", [0.1, 4, 60])
def test_a_labels_slope_and_curvature_equal_quadrature(variance):
    means, grid = np.linspace(-3, 6, 901), np.linspace(-8, 8, 2001)
    logs = np.log(special.expit(means[:, None] + variance**0.5 * grid) @ stats.norm.pdf(grid))
    slope, curvature = log_normaliser_slopes(means, np.full(901, variance))
    assert slope[1:-1] == pytest.approx(np.gradient(logs, 0.01)[1:-1], abs=2e-3)
    assert curvature[1:-1] == pytest.approx(-np.diff(logs, 2) / 0.01**2, abs=5e-3)


@pytest.mark.parametrize(("classes", "pooling"), [(2, "partial"), (2, "none"), (5, "complete")])
def test_it_agrees_with_nuts(word_counts, classes, pooling):
    X, y, domains = word_counts(400, classes, words=300)
    y = np.where(np.arange(400) % 7, y, (y + 1) % classes)
    found = []
    for method in ("nuts", "approximate"):
        model = HierarchicalLogistic(pooling, method=method, calibrate=False, random_state=0)
        model.set_params(iter_sampling=300).fit(X[:90], y[:90], domains[:90])
        found.append(model.sample_proba(X, domains, draws=600))
    exact, rough = (draws[:, 90:].mean(axis=0) for draws in found)
    assert abs(exact - rough).mean() < 0.025
    assert stats.spearmanr((exact**2).sum(axis=1), (rough**2).sum(axis=1))[0] > 0.9
    for rows in (slice(90), slice(90, None)):
        spreads = [draws[:, rows].std(axis=0).mean() for draws in found]
        assert spreads[1] == pytest.approx(spreads[0], rel=0.2 if rows.start else 0.9)


def test_the_exact_variance_is_the_one_that_many_residuals_estimate(word_counts, monkeypatch):
    X, y, domains = word_counts(120, 3, words=100)
    monkeypatch.setattr("stanal.models.logistic.propagation._RESIDUALS", 4000)
    found = []
    for most in (60, 59):
        monkeypatch.setattr("stanal.models.logistic.ep._MOST_EXACT", most)
        model = HierarchicalLogistic(method="approximate", random_state=0)
        posterior = fit_of(model.fit(X[:60], y[:60], domains[:60])).posterior
        items = fit_of(model).items(raw_items(model, X, [*domains[:-1], "new"]))
        sums = posterior.slopes, posterior.intercepts
        found.append(np.array([each.mean_and_variance(items)[1] for each in sums]))
    assert not np.array_equal(*found)
    assert found[0] == pytest.approx(found[1], rel=0.1)


@pytest.mark.parametrize(("shared", "low", "high"), [(0.95, 0.85, 1), (0.1, 0, 0.45)])
def test_it_learns_how_much_is_shared(shared, low, high):
    rng = np.random.default_rng(0)
    X, domains = rng.normal(size=(1000, 40)) / 40**0.5, rng.integers(4, size=1000)
    weights = shared**0.5 * rng.normal(size=40) + (1 - shared) ** 0.5 * rng.normal(size=(4, 40))
    y = rng.random(1000) < special.expit(8 * (X * weights[domains]).sum(axis=1))
    model = HierarchicalLogistic(method="approximate", random_state=0).fit(X, y, domains)
    assert low < model.to_arviz().posterior["shared_fraction"].mean() < high
    assert model.diagnostics_.trusted


def test_it_takes_over_says_so_and_can_be_overruled(word_counts, monkeypatch, capsys, tmp_path):
    X, y, domains = word_counts(60, 3)
    monkeypatch.setattr("stanal.models.logistic.model._MOST_WORK", 100)
    with messages_shown(verbose=True):
        model = HierarchicalLogistic(iter_sampling=20, random_state=0).fit(X, y, domains)
    assert "approximation takes over" in capsys.readouterr().err
    assert model.stanfit_ is None
    model.save(tmp_path / "model.nc")
    loaded, draws = stanal.load(tmp_path / "model.nc"), model.sample_proba(X, domains)
    assert "approximation" in str(loaded.diagnostics_)
    assert loaded.sample_proba(X[[7, 2]], domains[[7, 2]]) == pytest.approx(draws[:, [7, 2]])
    assert loaded.to_arviz([0, 1]).posterior["weight"].shape == (1, 200, 3, 2, 3)
    assert model.set_params(method="nuts").fit(X, y, domains).stanfit_ is not None
    with pytest.raises(InputError, match="method must be"):
        model.set_params(method="laplace").fit(X, y)


@pytest.mark.parametrize("labels", [1, 2, 30])
@pytest.mark.parametrize("X", [np.ones((30, 2)), np.eye(30), 1e6 + np.arange(30.0)[:, None]])
def test_degenerate_data(X, labels):
    y = [0] * labels + [None] * (30 - labels)
    model = HierarchicalLogistic(method="approximate", classes=[0, 1], random_state=0).fit(X, y)
    assert model.predict_proba(X)[0, 0] > 0.5
    assert model.diagnostics_.trusted


def test_a_term_s_left_out_mean_is_that_of_a_regression_without_the_row():
    rng = np.random.default_rng(0)
    own, other = (design @ design.T for design in rng.normal(size=(2, 8, 3)))
    covariance, values = own + other + np.eye(8), rng.normal(size=(8, 1))
    precision = np.linalg.inv(covariance)
    residuals = rng.multivariate_normal(np.zeros(8), precision, 100_000).T
    found = left_out_mean(SimpleNamespace(quick_gram=own), precision @ values, residuals, np.inf)
    for row, rest in enumerate(~np.eye(8, dtype=bool)):
        expected = own[row, rest] @ np.linalg.solve(covariance[rest][:, rest], values[rest])
        assert found[row] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("method", ["nuts", "approximate"])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_labels_that_are_sure_do_not_flatten_the_calibration(method, noise):
    """One column all but decides the class, so most rows' sites have next to no precision."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    y = (X[:, 0] + noise * rng.normal(size=1200) > 0).astype(int)
    model = HierarchicalLogistic(method=method, random_state=0).fit(X[:200], y[:200])
    plain = HierarchicalLogistic(method=method, calibrate=False, random_state=0).fit(
        X[:200], y[:200]
    )
    ours, theirs = (log_loss(y[200:], each.predict_proba(X[200:])) for each in (model, plain))
    assert ours < theirs + 0.03 < 0.3
