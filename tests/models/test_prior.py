"""The prior beside the posterior, and the short run."""

import numpy as np
import pytest
from scipy import stats

from stanal import FitWarning, HierarchicalLogistic, HierarchicalNaiveBayes, Learner
from stanal.estimators.base import fit_of
from stanal.estimators.findings import describe_fit
from stanal.models.logistic.model import _SHORT_RUN
from stanal.plots import plot_prior


def test_the_prior_is_the_documented_one_whatever_the_labels(word_counts):
    model = HierarchicalLogistic(iter_sampling=2000, random_state=0).fit(*word_counts(30))
    data = model.to_arviz(predictive=True)
    expected = {"scale": stats.lognorm(0.35, scale=8), "shared_fraction": stats.beta(1.5, 1)}
    for name, distribution in expected.items():
        assert stats.kstest(data.prior[name].to_numpy().ravel(), distribution.cdf).statistic < 0.05
    y = data.observed_data["y"]
    assert float((data.prior_predictive["y"] == y).mean()) == pytest.approx(0.5, abs=0.02)
    assert float((data.posterior_predictive["y"] == y).mean()) > 0.9


def test_replicated_labels_follow_the_predictions_and_the_prior_s_prevalence(word_counts):
    X, y, domains = word_counts(40, 3)
    model = HierarchicalNaiveBayes("complete", prevalence_prior=(70, 20, 10), random_state=0)
    data = model.fit(X // 4, y, domains).to_arviz(predictive=True)
    shares = np.eye(3)[data.posterior_predictive["y"]].mean(axis=(0, 1))
    assert shares == pytest.approx(model.predict_proba(X // 4, domains), abs=0.08)
    prior = np.eye(3)[data.prior_predictive["y"]].mean(axis=(0, 1, 2))
    assert prior == pytest.approx([0.7, 0.2, 0.1], abs=0.02)
    assert data.constant_data["row_domain"].to_numpy().tolist() == domains.tolist()


@pytest.mark.filterwarnings("ignore::stanal.FitWarning")
@pytest.mark.parametrize("rows", [4, 120])
def test_it_says_when_the_labels_have_hardly_moved_the_prior(rows):
    X, domains = np.random.default_rng(0).normal(size=(rows, 10)), np.arange(rows) % 2
    model = HierarchicalLogistic(random_state=0).fit(X, (X[:, 0] > 0) ^ (domains == 1), domains)
    [sharing] = [text for text in describe_fit(fit_of(model)) if "domains share" in text]
    assert "The prior has" in sharing
    [axes] = [axes for axes in plot_prior(model).axes if axes.get_xlabel() == "shared_fraction"]
    assert ("hardly moved" in sharing) == ("hardly moved" in axes.get_title()) == (rows == 4)
    if rows > 4:
        assert model.to_arviz().posterior["shared_fraction"].median() < 0.3


@pytest.mark.filterwarnings("error::stanal.FitWarning")
def test_a_short_run_that_fails_its_check_is_made_in_full(word_counts, monkeypatch):
    def draws(**settings):
        learner = Learner(HierarchicalLogistic(**settings), *word_counts())
        return learner.quick_fit.posterior.sampling.shape[1]

    assert draws() == 150
    monkeypatch.setitem(_SHORT_RUN, "iter_sampling", 5)
    assert draws() == 600
    with pytest.warns(FitWarning, match="not to be trusted"):
        assert draws(iter_sampling=5) == 5
