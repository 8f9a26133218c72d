"""The calibration, which is a wrapper around a posterior, and is all that `calibrate` changes."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn.metrics import log_loss

from analysis.calibration.log_loss import losses
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes, InputError
from stanal.data.items import Items, Training
from stanal.estimators.base import fit_of
from stanal.estimators.classifier import raw_items
from stanal.features.blocks import Layout
from stanal.models.calibrated import Calibrated, best_factors
from stanal.models.logistic.calibration import fitted_factors, neutral_factor

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


@pytest.mark.parametrize("multilabel", [False, True])
def test_without_it_nuts_predicts_what_the_program_generates(word_counts, multilabel):
    X, y, domains = word_counts(45, 3)
    labels = [[k, 2][: 1 + row % 2] for row, k in enumerate(y)] if multilabel else y
    model = HierarchicalLogistic(calibrate=False, method="nuts", multilabel=multilabel)
    program, data = model.stan_problem(X, labels, domains)
    fit = program.sample(data, chains=2, iter_warmup=100, iter_sampling=50, show_progress=False)
    generated = fit.stan_variable("proba")
    model.from_stanfit(fit)
    assert model.sample_proba(X, domains, draws=100) == pytest.approx(generated, abs=1e-4)
    assert model.predict_proba(X, domains) == pytest.approx(generated.mean(axis=0), abs=1e-4)
    model.set_params(calibrate=True).stan_problem(X, labels, domains)
    assert abs(model.from_stanfit(fit).predict_proba(X, domains) - generated.mean(0)).max() > 0.01


@pytest.mark.parametrize("kind", [HierarchicalLogistic, HierarchicalNaiveBayes])
def test_it_changes_no_draw_of_a_parameter(word_counts, kind):
    X, y, domains = word_counts()
    models = [kind(calibrate=each, random_state=0).fit(X, y, domains) for each in (True, False)]
    first, second = (model.to_arviz([0, 1]).posterior for model in models)
    assert all(first[name].equals(second[name]) for name in second.data_vars)
    draws, proba = models[0].sample_proba(X, domains), models[0].predict_proba(X, domains)
    assert draws.mean(axis=0) == pytest.approx(proba, abs=1e-3)
    assert abs(proba - models[1].predict_proba(X, domains)).max() > 0.01


def test_with_one_part_and_a_flat_prior_it_is_temperature_scaling():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 4, (500, 3))
    y = (logits / 3 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    labelled = Training(Items(None, None), y, 3, "complete", 0, Layout.plain(1))
    best = optimize.minimize_scalar(
        lambda t: log_loss(y, special.softmax(logits / t, axis=1)), bounds=(0.1, 10)
    )
    [factor] = best_factors(logits[None], labelled, lambda logs: 0.0, [0.0])
    assert 1 / factor == pytest.approx(best.x, rel=1e-3)


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_the_neutral_factor_gives_the_posterior_predictive_of_new_rows(monkeypatch, method):
    rng, y, found = np.random.default_rng(0), np.arange(400) % 6, []
    X = rng.normal(size=(6, 60))[y] / 2 + rng.normal(size=(400, 60))

    def keeping(left_out, labelled):
        found.append(neutral_factor(left_out, labelled))
        return fitted_factors(left_out, labelled)

    monkeypatch.setattr("stanal.models.logistic.model.fitted_factors", keeping)
    model = HierarchicalLogistic(method=method, neighbours=0, random_state=0).fit(X[:60], y[:60])
    fit = fit_of(model)
    items = fit.items(raw_items(model, X[60:], None))

    def gap(factor):
        proba = Calibrated(fit.posterior, np.full(3, factor)).predict(items)
        return abs(proba - fit.posterior.predict(items)).mean()

    assert gap(found[-1]) < gap(1) / 2


@pytest.mark.parametrize("differ", [False, True])
def test_naive_bayes_follows_a_domains_prevalence_only_where_it_is_no_chance(differ):
    """The words tell nothing, and there are eight domains."""
    rng, domains, gains = np.random.default_rng(0), np.arange(1000) % 8, []
    rates = np.where(domains % 2, 0.9, 0.1) if differ else np.full(1000, 0.25)
    for seed in range(6):
        X, y = rng.multinomial(10, np.full(30, 1 / 30), 1000), 1 * (rng.random(1000) < rates)
        model = HierarchicalNaiveBayes(random_state=seed).fit(X[:48], y[:48], domains[:48])
        base = np.full(952, (y[:48].sum() + 1) / 50)
        found = log_loss(y[48:], model.predict_proba(X[48:], domains[48:]))
        gains.append(log_loss(y[48:], base) - found)
    assert np.mean(gains) > (0.25 if differ else -0.02)


def test_an_uneven_prior_on_the_prevalence_holds_and_is_never_taken_out_of_order(word_counts):
    X, counts = word_counts()[0], pd.Series({"yes": 90, "no": 10})
    model = HierarchicalNaiveBayes(classes=["yes", "no"], prevalence_prior=counts.sort_index())
    assert model.fit(X, [None] * 60).predict_proba(X)[:, 1] == pytest.approx(0.9, abs=0.01)
    for by_name in (counts, counts.to_dict()):
        with pytest.raises(InputError, match="sorted order of the classes"):
            model.set_params(prevalence_prior=by_name).fit(X, [None] * 60)


def test_naive_bayes_is_not_made_sure_by_words_that_are_repeated():
    """Each word stands twenty times over, so the textbook's evidence is twenty times too strong."""
    rng, y = np.random.default_rng(0), np.arange(700) % 2
    X = 20 * rng.multinomial(10, rng.dirichlet(np.full(40, 12.0), 2)[y])

    def loss(**settings):
        model = HierarchicalNaiveBayes(random_state=0, **settings).fit(X[:200], y[:200])
        return log_loss(y[200:], model.predict_proba(X[200:]))

    assert loss() < np.log(2) < loss(word_prior=1.0) / 2
    assert loss(word_prior=1.0, calibrate=True) < np.log(2)


@pytest.mark.parametrize(
    "settings", [{"sharing": "words"}, {"word_prior": 1.0}, {"calibrate": False}]
)
def test_a_textbook_form_of_naive_bayes_has_none(word_counts, settings):
    assert not fit_of(HierarchicalNaiveBayes(**settings).fit(*word_counts()[:2])).calibration


def test_a_transductive_fit_cannot_have_one(word_counts):
    with pytest.raises(InputError, match="cannot be calibrated"):
        HierarchicalNaiveBayes(transductive=True, calibrate=True).fit(*word_counts())


def test_on_real_texts_the_defaults_beat_their_alternatives(corpora):
    def mean(model, corpus):
        runs = [losses(corpora, corpus, model, "counts", False, seed, [100]) for seed in range(4)]
        return {k: np.mean([run[0][k] for run in runs]) for k in ("default", "plain", "base_rates")}

    logistic = mean("logistic", "sentiment_sentences")
    assert logistic["default"] < logistic["plain"] + 0.005
    naive_bayes = mean("naive-bayes", "multi_domain_sentiment")
    assert naive_bayes["default"] < naive_bayes["base_rates"] < naive_bayes["plain"]
