"""Learning from unlabelled rows, as a user meets it."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import stanal
from stanal import FitWarning, HierarchicalNaiveBayes, InputError, Learner
from stanal.estimators.base import fit_of
from stanal.estimators.classifier import raw_items
from stanal.models.naive_bayes.gibbs import guesses
from stanal.models.naive_bayes.transductive import disagreement
from stanal.selection.classes import pick_by_labels

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")
QUICK = {"chains": 4, "iter_warmup": 10, "iter_sampling": 20}


def transductive(**settings):
    fixed = {"transductive": True, "missing_label": -1, "random_state": 0}
    return HierarchicalNaiveBayes(**fixed | settings)


def topics(rows, classes=2, length=20, seed=0):
    """So many words that a few labelled rows show few of them."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return rng.multinomial(length, rng.dirichlet(np.full(400, 0.8), classes)[y]), y


def first(y, count):
    return np.where(np.arange(len(y)) < count, y, -1)


@pytest.mark.parametrize("classes", [2, 4])
def test_unlabelled_rows_teach_the_words_that_labelled_rows_lack(classes):
    X, y = topics(900, classes)
    given = first(y[:600], 2 * classes)
    supervised = transductive(transductive=False).fit(X[:600], given)
    model = transductive().fit(X[:600], given)
    assert supervised.score(X[600:], y[600:]) < 0.88
    assert model.score(X[600:], y[600:]) > 0.94
    assert np.mean(model.transduction_ == y[:600]) > 0.95
    assert model.label_draws_.shape == (200, 600)
    assert (model.label_draws_[:, : 2 * classes] == y[: 2 * classes]).all()
    assert model.diagnostics_.trusted


def test_a_long_labelled_row_near_the_boundary_does_not_mislead_the_start():
    """The first two rows lean to the other class, and hold most of the labelled words."""
    X, y = topics(600)
    X[:2] = [
        X[3:30:2].sum(axis=0) + X[30:46:2].sum(axis=0),
        X[2:30:2].sum(axis=0) + X[31:46:2].sum(axis=0),
    ]
    guessed = guesses(fit_of(transductive(**QUICK).fit(X, first(y, 12))).posterior.everything)
    assert np.mean(guessed == y[12:]) > 0.8


def test_a_domain_without_labels_learns_its_own_words():
    """A little of each row is in words that the domains share, and the rest in its domain's own."""
    y, target = np.arange(600) % 2, np.arange(600) >= 300
    common, own = topics(600, length=3)[0], topics(600, length=30, seed=1)[0]
    X = np.hstack([common, own * ~target[:, None], own * target[:, None]])
    given, domains = first(y, 300), np.where(target, "new", "old")
    supervised = transductive(transductive=False).fit(X, given, domains)
    model = transductive(**QUICK).fit(X, given, domains)
    assert supervised.score(X[target], y[target], "new") < 0.9
    assert np.mean(model.transduction_[target] == y[target]) > 0.96
    assert target[model.select(None, 20, "new")].all()


@pytest.mark.parametrize("pooling", ["complete", "partial", "none"])
def test_with_no_labels_the_chains_name_their_clusters_alike(pooling):
    X, y = topics(600, 3, length=60)
    domains = np.arange(600) // 300
    model = transductive(pooling=pooling, classes=list("abc"), **QUICK).fit(X, None, domains)
    assert model.diagnostics_.disagreement < 0.03
    for domain in (0, 1):
        table = pd.crosstab(y[domains == domain], model.transduction_[domains == domain])
        assert (table.max() > 95).sum() == 3


def test_chains_that_disagree_are_reported():
    """Two classes can split four equal topics in several ways."""
    X, _ = topics(200, 4, length=200)
    with pytest.warns(FitWarning, match="chains disagree about the missing labels"):
        model = transductive(classes=[0, 1]).fit(X, None)
    assert model.diagnostics_.disagreement > 0.1
    assert not model.diagnostics_.good_enough_to_select


def test_disagreement_is_between_chains_and_not_within_them():
    coins = np.random.default_rng(0).integers(2, size=(4, 40, 500))
    assert disagreement(coins, 2) < 0.01
    frozen = np.zeros((4, 40, 500), dtype=int)
    frozen[0, :, :150] = 1
    assert disagreement(frozen, 2) == pytest.approx(0.3)


def test_text_that_clusters_by_something_else_is_reported_and_a_low_weight_cures_it():
    subject, _ = topics(1000, length=60)
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=1000)
    X = np.hstack([subject, rng.poisson(0.2 + 3 * np.eye(2)[y])])
    with pytest.warns(FitWarning, match="unlabelled text hurts"):
        model = transductive().fit(X, first(y, 150))
    assert np.mean(model.transduction_[150:] == y[150:]) < 0.6
    with warnings.catch_warnings(action="error", category=FitWarning):
        model = transductive(unlabelled_weight=0.01).fit(X, first(y, 150))
    assert np.mean(model.transduction_[150:] == y[150:]) > 0.75


def test_picks_maximise_the_papers_estimate_of_the_gibbs_error():
    labels = np.random.default_rng(0).choice(3, size=(300, 25), p=[0.7, 0.2, 0.1])

    def error(items):
        shares = np.unique(labels[:, items], axis=0, return_counts=True)[1] / len(labels)
        return 1 - shares @ shares

    picks = list(pick_by_labels(labels, 5))
    for step in range(5):
        best = max(error([*picks[:step], item]) for item in range(25))
        assert error(picks[: step + 1]) == pytest.approx(best)


def test_a_batch_goes_on_with_uncertain_items_once_the_draws_are_told_apart():
    labels = np.zeros((8, 60), dtype=int)
    labels[:4, 30:] = 1
    labels = np.random.default_rng(0).permuted(labels, axis=0)
    picks = pick_by_labels(labels, 35)
    assert sorted(picks[:30]) == list(range(30, 60))
    assert list(picks[30:]) == [0, 1, 2, 3, 4]


def test_selecting_among_the_fitted_rows():
    X, y = topics(80, length=6)
    X[[78, 79]] = X[[0, 20]]
    model = transductive().fit(X, first(y, 10))
    everything = model.select(None, 999)
    assert sorted(everything) == list(range(10, 80))
    assert sorted(everything[-2:]) == [78, 79]
    assert list(model.select(None, 7)) == list(everything[:7])
    errors = model.gibbs_error(None)
    assert errors[everything[0]] == pytest.approx(errors[:78].max())
    assert model.sample_proba(None).mean(axis=0) == pytest.approx(model.predict_proba(None))
    assert (model.predict(None) == model.transduction_).all()


def test_rows_of_the_fit_are_counted_once_if_asked():
    X, y = topics(80, length=6)
    model = transductive(**QUICK).fit(X[:70], first(y[:70], 10), "a")
    items = fit_of(model).items(raw_items(model, X, ["a"] * 69 + ["b"] * 11))
    found = fit_of(model).posterior.predict(fit_of(model).posterior.recognised(items))
    assert (found[10:69] == model.predict_proba(None)[10:69]).all()
    assert found[69:] == pytest.approx(model.predict_proba(X[69:], "b"))


@pytest.mark.parametrize("strategy", ["least-confidence", "margin", "entropy", "gibbs"])
def test_rows_that_the_draws_do_not_tell_apart_are_ranked_by_their_margins(strategy):
    X, y = topics(60, length=400)
    learner = Learner(transductive(**QUICK), X, first(y, 20))
    assert set(learner.model.predict_proba(None).ravel()) == {0, 1}
    assert (
        learner.next_batch(8, strategy).tolist() == learner.next_batch(8, "maxgec-plain").tolist()
    )


def test_the_compiled_scoring_draws_what_the_stan_definition_does():
    """The rows are long, with words repeated often, and alike enough for labels to vary."""
    X, y = np.random.default_rng(0).poisson(np.linspace(0.1, 9, 200), (60, 200)), np.arange(60) % 3
    model = transductive(pooling="none", word_prior=3000, background=1, **QUICK)
    program, data = model.stan_problem(X, first(y, 3), y % 2)
    run = {"fixed_param": True, "adapt_engaged": False, "chains": 1, "iter_sampling": 2, "seed": 0}
    fits = [program.sample(data | {"use_cpp": cpp}, show_progress=False, **run) for cpp in (0, 1)]
    assert (fits[0].draws() == fits[1].draws()).all()
    assert model.from_stanfit(fits[0]).label_draws_.shape == (40, 60)
    assert model.gibbs_error(None).mean() > 0.2


VARIANTS = [
    {"transductive": True},
    {"transductive": True, "pooling": "complete", "unlabelled_weight": 0.3},
    {"transductive": True, "pooling": "none"},
    {"sharing": "words"},
    {"sharing": "words", "background": 0.9},
    {"sharing": "contrast", "background": 0.9},
    {"sharing": "contrast", "pooling": "complete", "background": 0.5},
]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
@pytest.mark.parametrize("labels", [0, 45])
def test_every_variant_keeps_the_classifiers_promises(settings, labels, word_counts, tmp_path):
    X, y, domains = word_counts(120, 3)
    run = {"chains": 1, "iter_warmup": 30, "iter_sampling": 40, "classes": [0, 1, 2]}
    model = transductive(**{"transductive": False} | run | settings)
    model.fit(X[:90], first(y[:90], labels), domains[:90])
    assert not labels or model.score(X[90:], y[90:], domains[90:]) > 0.8
    X, domains = X[90:], [*domains[90:-1], "new"]
    proba, draws = model.predict_proba(X, domains), model.sample_proba(X, domains, draws=21)
    assert draws.mean(axis=0) == pytest.approx(proba, abs=1e-9)
    assert model.sample_proba(X[-2:], domains[-2:], 21) == pytest.approx(draws[:, -2:], abs=1e-7)
    assert len(set(model.select(X, 5, domains))) == 5
    pull = fit_of(model).posterior.pull(fit_of(model).domains.names)
    assert pull.shape == (40, 3)
    assert 0 <= pull.min() <= pull.max() <= 1
    assert np.isfinite(
        fit_of(model).posterior.mean_weights(np.arange(30), fit_of(model).domains.names)
    ).all()
    model.save(tmp_path / "model.nc")
    for copy in (stanal.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        assert (copy.sample_proba(X, domains, draws=21) == draws).all()
        assert copy.to_arviz([0]).posterior.equals(model.to_arviz([0]).posterior)
        assert str(copy.diagnostics_) == str(model.diagnostics_)


def test_with_every_row_labelled_nothing_is_left_to_select(word_counts):
    X, y, domains = word_counts()
    model = transductive(**QUICK).fit(X, y, domains)
    assert (model.transduction_ == y).all()
    assert len(model.select(None, 5)) == 0
    assert model.score(X, y, domains) > 0.9


def test_the_default_run_of_a_small_hierarchy_can_be_trusted(word_counts):
    X, y, domains = word_counts(150)
    model = transductive().fit(X, first(y, 30), domains)
    assert model.diagnostics_.trusted
    assert model.to_arviz().posterior["kappa"].shape == (4, 150, 2)


def test_mistakes_are_named(word_counts):
    X, y, domains = word_counts()
    for words, settings in [
        ("transductive must be", {"transductive": "yes"}),
        ("unlabelled_weight must be above 0", {"unlabelled_weight": 0}),
        ("unlabelled_weight must be a number", {"unlabelled_weight": 2}),
        ("Add transductive=True", {"transductive": False, "unlabelled_weight": 0.5}),
        ("background must be", {"background": -1}),
        ("sharing must be", {"sharing": "all"}),
        ("does not go with transductive", {"sharing": "contrast"}),
        ("prevalence_prior must be 2", {"prevalence_prior": [1, 2, 3]}),
        ("word_prior must be", {"word_prior": 0}),
    ]:
        with pytest.raises(InputError, match=words):
            transductive(**settings).fit(X, y, domains)
    with pytest.raises(InputError, match="no domain 'd9'"):
        transductive(**QUICK).fit(X, y, domains).select(None, 1, "d9")
    supervised = HierarchicalNaiveBayes().fit(X, y)
    assert not hasattr(supervised, "label_draws_")
    with pytest.raises(InputError, match="Only a transductive fit"):
        supervised.select(None, 1)


def test_thirty_labels_are_enough_on_a_pair_of_newsgroups(corpora):
    posts = pd.read_json(corpora / "20newsgroups" / "train.jsonl.gz", lines=True)
    posts = posts[posts["label"].isin(["rec.autos", "sci.med"])].sample(frac=1, random_state=0)
    X, y = CountVectorizer(min_df=2).fit_transform(posts["text"]), pd.factorize(posts["label"])[0]
    assert np.mean(transductive().fit(X, first(y, 30)).transduction_ == y) > 0.96
