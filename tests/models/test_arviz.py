"""These also run on ArviZ 1.x, from a wheel: see the Makefile."""

import arviz as az
import numpy as np
import pytest
from matplotlib import pyplot

from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, InputError
from stanal.engine.diagnostics import diagnose, ess, pareto_k, rhat


@pytest.fixture(scope="module", params=[HierarchicalLogistic, HierarchicalNaiveBayes])
def model(request, reviews):
    labels = reviews.label.where(reviews.index < 80)
    return request.param(vectorizer="counts", random_state=0).fit(
        reviews.text, labels, reviews.domain
    )


def test_arviz_reads_the_posterior(model):
    data = model.to_arviz()
    assert data.posterior["domain"].values.tolist() == ["books", "hotels", "kitchen"]
    assert "feature" not in data.posterior.dims
    summary = az.summary(data)
    assert any("books" in name for name in summary.index)
    assert summary["r_hat"].astype(float).max() < 1.05
    assert data.sample_stats["diverging"].dtype == bool
    pointwise = data.log_likelihood["y"]
    assert pointwise.shape == (*data.sample_stats["diverging"].shape, 80)
    assert -np.inf < pointwise.min() < pointwise.max() <= 0
    assert len(az.loo(data, pointwise=True).pareto_k) == 80


def test_arviz_checks_the_prior_and_the_posterior(model):
    data = model.to_arviz(predictive=True)
    assert set(data.prior.data_vars) == set(data.posterior.data_vars)
    name = next(name for name, draws in data.prior.data_vars.items() if draws.ndim == 2)
    if az.__version__.startswith("0."):
        for group in ("prior", "posterior"):
            assert az.plot_ppc(data, group=group, num_pp_samples=5).lines
        assert az.plot_dist_comparison(data, var_names=name).size == 3
    else:
        for group in ("prior_predictive", "posterior_predictive"):
            assert "predictive_dist" in az.plot_ppc_dist(data, group=group, num_samples=5).viz
        assert "dist" in az.plot_prior_posterior(data, var_names=name).viz
    pyplot.close("all")


def test_importance_sampling_is_judged_by_its_weights_tail():
    draws = np.random.default_rng(0).normal(size=(4000, 1))
    light, heavy = pareto_k(-np.hstack([0.1 * draws, 8 * draws]))
    assert light < 0.3 < 1 < heavy
    assert not pareto_k(draws[:3])[0] <= 0.7


def test_weights_come_only_when_asked_for(model):
    posterior = model.to_arviz(["awful", "superb"]).posterior
    assert posterior["feature"].values.tolist() == ["awful", "superb"]
    name = next(n for n, v in posterior.data_vars.items() if {"domain", "feature"} <= set(v.dims))
    means = posterior[name].mean(["chain", "draw", "domain"]).sel({"class": "pos"})
    assert means.sel(feature="superb") > means.sel(feature="awful")
    with pytest.raises(InputError, match="no feature 'zebra'"):
        model.to_arviz(["zebra"])


def test_arviz_opens_the_model_file(model, tmp_path):
    model.save(tmp_path / "model.nc")
    assert az.summary(az.from_netcdf(tmp_path / "model.nc")).equals(az.summary(model.to_arviz()))


@pytest.mark.parametrize("kind", [HierarchicalLogistic, HierarchicalNaiveBayes])
def test_a_fit_without_labels_shows_its_prior(kind):
    model = kind(classes=[1, 2, 3], random_state=0).fit(np.eye(4), None, list("aabb"))
    assert model.to_arviz([0]).posterior["class"].values.tolist() == [1, 2, 3]


def test_draws_that_are_not_numbers_fail_the_checks():
    assert not diagnose({"scale": np.full((2, 500), np.nan)}).trusted


@pytest.mark.parametrize(("memory", "offset"), [(0, 0), (0.8, 0), (-0.4, 0), (0.5, 1)])
def test_our_diagnostics_are_arvizs(memory, offset):
    chains = np.random.default_rng(0).standard_t(3, size=(4, 1001))
    for step in range(1, 1001):
        chains[:, step] += memory * chains[:, step - 1]
    chains[0] += offset
    assert rhat(chains) == pytest.approx(float(az.rhat(chains)), abs=1e-3)
    assert ess(chains) == pytest.approx(float(az.ess(chains)), rel=0.05)
