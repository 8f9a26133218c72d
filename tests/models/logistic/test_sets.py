"""`multilabel=True`: the program against importance sampling, and the estimator around it."""

import arviz as az
import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer

import stanal
from stanal import HierarchicalLogistic, InputError, Learner, plots
from stanal.models.classifier import best_threshold
from stanal.selection import STRATEGIES

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")
QUICK = {"multilabel": True, "vectorizer": "tfidf", "method": "approximate", "random_state": 0}


def test_predictions_match_importance_sampling_of_the_weights():
    """Weights are drawn from the prior as the docs state it, and weighted by the likelihood."""
    rng, labelled, classes, count = np.random.default_rng(0), 5, 4, 400_000
    X, domains = rng.normal(size=(9, 2)), np.array([0, 1, 0, 1, 0, 0, 1, 2, 2])
    y = [[0], [0, 3], [], [1], [0, 2]]
    centred = X - X[:labelled].mean(axis=0)
    centred /= np.sqrt((centred[:labelled] ** 2).sum(axis=1).mean())
    scale, share = rng.lognormal(np.log(3 / 8 * 4), 0.35, count), rng.beta(1.5, 1, count)
    logits = np.full((count, len(X), classes), stats.norm.ppf(1.5 / classes))
    terms = [(0 * domains, share, 0.5), (domains, 1 - share, rng.lognormal(np.log(0.15), 1, count))]
    for levels, part, ratio in terms:
        for level in np.unique(levels):
            draw = rng.standard_normal((3, classes, count), np.float32)
            weights, intercept = (draw[1:] * np.sqrt(part)).transpose(2, 0, 1), (draw[0] * ratio).T
            logits[:, levels == level] += centred[levels == level] @ weights + intercept[:, None]
    proba = special.expit(scale[:, None, None] * logits)
    has = MultiLabelBinarizer().fit_transform(y)
    importance = np.where(has, proba[:, :labelled], 1 - proba[:, :labelled]).prod(axis=(1, 2))
    importance /= importance.sum()
    assert 1 / (importance @ importance) > 1000

    model = HierarchicalLogistic(multilabel=True, scale_prior=(4, 0.35), calibrate=False)
    model.set_params(iter_sampling=2000, random_state=0).fit(X[:labelled], y, domains[:labelled])
    expected = np.tensordot(importance, proba, 1)
    assert model.predict_proba(X, domains) == pytest.approx(expected, abs=0.03)
    assert model.to_arviz().posterior["scale"].mean() == pytest.approx(importance @ scale, rel=0.05)
    model.set_params(method="approximate").fit(X[:labelled], y, domains[:labelled])
    assert model.predict_proba(X, domains) == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_it_learns_saves_and_goes_to_arviz(topics, method, tmp_path):
    y, test = topics.label.where(topics.index < 70), topics[200:]
    model = HierarchicalLogistic(**QUICK | {"method": method}, iter_warmup=40, iter_sampling=100)
    model.fit(topics.text[:200], y[:200], topics.domain[:200]).save(tmp_path / "m.nc")
    loaded, rows = stanal.load(tmp_path / "m.nc"), (test.text, test.domain)
    proba, predicted = model.predict_proba(*rows), loaded.predict(*rows)
    assert (loaded.predict_proba(*rows) == proba).all()
    assert predicted == model.predict(*rows)
    assert [] in predicted
    truth, chosen = map(MultiLabelBinarizer().fit_transform, (test.label, predicted))
    score = model.score(test.text, test.label, test.domain)
    assert score == pytest.approx(f1_score(truth, chosen, average="micro"))
    assert score > 0.85
    assert model.sample_proba(*rows).mean(axis=0) == pytest.approx(proba, abs=1e-6)
    assert len(set(model.select(test.text, 5, test.domain))) == 5
    fit = model.to_arviz(["soup"], predictive=True)
    assert fit.posterior["weight"].mean(["chain", "draw", "domain"]).argmax("class").item() == 1
    assert fit.posterior_predictive["y"].shape[2:] == fit.observed_data["y"].shape == (70, 3)
    assert 70 * 3 * np.log(0.6) < az.loo(fit, pointwise=True).loo_i.sum() < 0
    assert "food: soup" in model.explain(["we went there soup waiter"], "north").because[0]
    plots.plot_words(model)
    plots.plot_calibration(model, test.text, test.label, test.domain)


def test_descriptions_predict_with_no_label_and_help_with_few(topics):
    descriptions = {"cost": "price bill cheap", "food": "soup bread menu", "staff": "waiter rude"}
    model = HierarchicalLogistic(**QUICK, descriptions=descriptions).fit(topics.text, None)
    assert model.predict(["the soup and the bread"]) == [["food"]]
    y, plain = topics.label.where(topics.index < 20), HierarchicalLogistic(**QUICK)
    described, bare = (
        m.fit(topics.text, y).score(topics.text, topics.label) for m in (model, plain)
    )
    assert described > bare + 0.05


def test_every_strategy_picks_and_an_empty_set_is_a_label(topics):
    learner = Learner(HierarchicalLogistic(**QUICK, neighbours=0), topics.text)
    learner.teach([0, 1], [[], None])
    assert learner.log.known.sum() == 1
    assert len(learner.next_batch(3)) == 3
    learner.teach(range(40), topics.label[:40])
    for strategy in STRATEGIES:
        assert len(set(learner.next_batch(4, strategy)) - set(range(40))) == 4


def test_it_is_cross_validated(topics):
    scores = cross_val_score(HierarchicalLogistic(**QUICK), topics.text, topics.label, cv=KFold(2))
    assert scores.min() > 0.9


def test_the_threshold_gives_the_best_expected_f1():
    proba = np.random.default_rng(0).beta(0.3, 2, (200, 5))

    def expected(threshold):
        return 2 * proba[proba > threshold].sum() / ((proba > threshold).sum() + proba.sum())

    assert expected(best_threshold(proba)) == pytest.approx(max(map(expected, proba.ravel())))


@pytest.mark.parametrize(
    ("y", "multilabel", "message"),
    [
        (["a", "b"], True, "each entry of y is a collection"),
        (np.eye(2, dtype=int), True, "y is a matrix"),
        ([[1, 0, 0], [0, 1, 1]], True, "y is a matrix"),
        ([["a"], [None]], True, "each entry of y is a collection"),
        ([["a"]], True, "X has 2 rows but y has 1"),
        ([["a"], ["a", "b"]], False, "multilabel=True"),
        ([["a", "c"], ["a", "b"]], False, "multilabel=True"),
        ([["a"], ["b"]], "yes", "True or False"),
    ],
)
def test_bad_labels_are_named(y, multilabel, message):
    with pytest.raises(InputError, match=message):
        HierarchicalLogistic(multilabel=multilabel).fit(np.eye(2), y)
