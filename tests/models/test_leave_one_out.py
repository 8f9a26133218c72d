"""`log_likelihood` gives `az.loo` what refitting without each label would."""

import numpy as np
import pytest
from sklearn.base import clone

from analysis.calibration.leave_one_out import compare
from analysis.corpora import load
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


def refitted(model, X, y, domains):
    logs = []
    for row in range(len(y)):
        fit = clone(model).fit(X, np.where(np.arange(len(y)) == row, None, y), domains)
        logs.append(np.log(fit.predict_proba(X[[row]], domains[[row]])[0, y[row]]))
    return np.array(logs)


def by_arviz(model, *rows):
    loo = clone(model).fit(*rows).loo()
    assert np.mean(loo.pareto_k <= 0.7) >= 0.95
    return loo.loo_i.to_numpy()


def only_domains_tell(rows):
    """Each row has a word to itself, and nothing but its domain tells of its class."""
    rng, domains = np.random.default_rng(0), np.arange(rows) % 8
    y = np.where(rng.random(rows) < 0.6, domains % 3, rng.integers(3, size=rows))
    return np.eye(rows), y, domains


@pytest.mark.parametrize("pooling", ["complete", "none"])
def test_conjugate_naive_bayes_is_exact(word_counts, pooling):
    X, y, domains = word_counts(24, words=40, domains=2)
    X, model = X // 2, HierarchicalNaiveBayes(pooling, calibrate=False, random_state=0)
    found = by_arviz(model.set_params(iter_sampling=2000), X, y, domains)
    assert found == pytest.approx(
        refitted(model.set_params(iter_sampling=10), X, y, domains), abs=0.05
    )


@pytest.mark.parametrize("pooling", ["partial", "none"])
@pytest.mark.parametrize("calibrate", [True, False])
def test_a_label_is_left_out_of_its_own_words_and_of_its_domain(pooling, calibrate):
    """The priors hold the scales, which the approximation does not leave the label out of."""
    X, y, domains = only_domains_tell(48)
    model = HierarchicalLogistic(pooling, calibrate=calibrate, method="approximate", random_state=0)
    model.set_params(share_prior=(600, 400), intercept_prior=(0.5, 0.4, 0.01))
    found, exact = by_arviz(model, X, y, domains), refitted(model, X, y, domains)
    assert abs(found.sum() - exact.sum()) < np.sqrt(48) * exact.std()  # one standard error
    assert np.corrcoef(found, exact)[0, 1] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("calibrate", [False, True])
def test_after_nuts_it_is_left_out_of_the_scales_too(calibrate):
    rows = only_domains_tell(48)
    model = HierarchicalLogistic(calibrate=calibrate, chains=1, iter_sampling=400, random_state=0)
    found, exact = by_arviz(model, *rows), refitted(model.set_params(iter_sampling=150), *rows)
    assert abs(found.sum() - exact.sum()) < np.sqrt(48) * exact.std()


@pytest.mark.parametrize(
    "model",
    [
        HierarchicalLogistic(vectorizer="tfidf", chains=1, iter_sampling=300),
        HierarchicalNaiveBayes(vectorizer="counts"),
        HierarchicalNaiveBayes("none", vectorizer="counts", sharing="contrast"),
        HierarchicalNaiveBayes(vectorizer="counts", sharing="words", chains=1, iter_warmup=40),
    ],
)
def test_it_agrees_with_ten_folds_on_real_texts(corpora, model):
    frame = load(corpora, "youtube_spam").drop_duplicates("text").sample(150, random_state=1)
    found = compare(model.set_params(random_state=0), frame, labels=60)
    assert abs(found["errors_apart"]) < 2
    assert found["bad_pareto_k"] < 0.05


def test_a_transductive_fit_says_that_it_has_none(word_counts, capsys):
    X, y, _ = word_counts()
    model = HierarchicalNaiveBayes(transductive=True, random_state=0)
    data = model.fit(X, np.where(np.arange(60) < 20, y, None)).to_arviz(predictive=True)
    assert "log_likelihood" not in data
    assert "Leave-one-out would mislead" in capsys.readouterr().err
    assert data.prior_predictive["y"].shape[2] == data.posterior_predictive["y"].shape[2] == 20


def test_rows_that_are_all_but_certain_raise_no_alarm(reviews):
    model = HierarchicalLogistic(vectorizer="tfidf", random_state=0)
    by_arviz(model, reviews.text, reviews.label.where(reviews.index < 150), reviews.domain)
