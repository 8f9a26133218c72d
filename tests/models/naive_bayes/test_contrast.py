"""The model in which domains share the contrast between classes, and the priors' extra levels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import CountVectorizer

from stanal import HierarchicalNaiveBayes, InputError
from stanal.estimators.base import fit_of
from stanal.models.naive_bayes.contrast import Splits

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")
POOLINGS = ("partial", "complete", "none")


def fitted(X, y, domains=None, **settings):
    return HierarchicalNaiveBayes(missing_label=-1, random_state=0, **settings).fit(X, y, domains)


def simulate(shared, private, classes=2, rows=1200, domains=6, exponent=0):
    """Each domain has a background of its own. Also returns each row's true class probabilities."""
    rng = np.random.default_rng(0)
    background = rng.dirichlet(np.full(500, 0.7), domains)
    contrast = shared * rng.normal(size=(classes, 1, 500))
    contrast = contrast + private * rng.normal(size=(classes, domains, 500))
    spread = (1e-3 / background.mean(axis=0)) ** (exponent / 2)
    words = background * (1 + spread * contrast).clip(0.01)
    words /= words.sum(axis=2, keepdims=True)
    y, domain = rng.integers(classes, size=rows), np.arange(rows) % domains
    X = rng.multinomial(100, words[y, domain])
    return X, y, domain, softmax(np.einsum("iv,kiv->ik", X, np.log(words)[:, domain]), axis=1)


def test_the_density_is_that_of_scaled_chi_squares(log_prevalence):
    X, y, domains, _ = simulate(0.2, 0.1, rows=60, domains=2)
    program, data = HierarchicalNaiveBayes(prevalence_prior=(1.5, 2.5)).stan_problem(X, y, domains)
    gaps = []
    for point in np.random.default_rng(0).normal(size=(4, 6)):
        free = data["centre"] + data["axes"] @ point[3:]
        gain = np.exp(2 * free[:2]) @ [data["shared_gain"], data["domain_gain"]]
        scale = 1 + np.exp(expit(free[2]) * data["log_rarity"]) * gain
        expected = (
            stats.chi2.logpdf(data["squares"].clip(1e-300), data["freedom"], scale=scale).sum()
            + stats.norm.logpdf(free, data["prior_mean"], data["prior_sd"]).sum()
            + log_prevalence(point[:3], data)
        )
        values = {"prevalence_z": point[:2], "log_strength_excess": point[2:3], "z": point[3:]}
        gaps.append(program.log_prob(values, data, sig_figs=17)["lp__"].item() - expected)
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize(
    ("shared", "private", "classes"), [(0.25, 0.05, 2), (0.08, 0.25, 2), (0.2, 0.12, 4)]
)
def test_the_scales_are_recovered_from_domains_that_are_alike_and_that_differ(
    shared, private, classes
):
    model = fitted(*simulate(shared, private, classes, exponent=0.5)[:3])
    posterior = model.to_arviz().posterior
    assert model.diagnostics_.trusted
    assert float(posterior["shared_scale"].median()) == pytest.approx(shared, abs=0.04)
    assert float(posterior["domain_scale"].median()) == pytest.approx(private, abs=0.04)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_calibrated_on_texts_from_the_model(classes):
    X, y, domains, _ = simulate(0.2, 0.1, classes, rows=6000)
    proba = fitted(X[:600], y[:600], domains[:600]).predict_proba(X[600:], domains[600:])
    right, confidence = proba.argmax(axis=1) == y[600:], proba.max(axis=1)
    assert right.mean() == pytest.approx(confidence.mean(), abs=0.05)


def test_sharing_the_contrast_beats_both_extremes_and_nears_the_truth():
    X, y, domains, truth = simulate(0.2, 0.12, rows=4200)

    def accuracy(**settings):
        model = fitted(X[:1200], y[:1200], domains[:1200], **settings)
        return model.score(X[1200:], y[1200:], domains[1200:])

    rivals = accuracy(pooling="complete"), accuracy(pooling="none")
    assert accuracy() > max(rivals) + 0.01
    assert accuracy() > np.mean(truth.argmax(axis=1) == y) - 0.06


def test_a_domains_topic_words_are_no_evidence_though_its_labels_are_lopsided():
    """Word 2 is common in domain a, whose labels are mostly 1. It is as common in both classes."""
    y = np.array([1] * 36 + [0] * 4 + [0] * 36 + [1] * 4)
    domains = np.repeat(["a", "b"], 40)
    X = np.column_stack([y == 0, y == 1, domains == "a", domains == "b"]).astype(int)
    topic = [[0, 0, 1, 0]]
    assert fitted(X, y, domains, pooling="complete").predict_proba(topic, "c")[0, 1] > 0.85
    assert fitted(X, y, domains).predict_proba(topic, "c")[0, 1] == pytest.approx(0.5, abs=0.07)


def test_repeats_are_discounted_only_where_rows_repeat_themselves():
    X, y, domains, _ = simulate(0.2, 0.1, rows=120)
    for repeats in (1, 3):
        labelled = fit_of(fitted(repeats * X, y, domains, iter_sampling=10)).posterior.labelled
        kept = Splits.of(labelled).counts.words.sum() / labelled.X.sum()
        assert kept > 0.97 if repeats == 1 else kept < 0.6


def test_the_background_centres_the_prior_on_the_unlabelled_rows():

    X = np.array([[2, 0, 0], [0, 2, 1], *[[0, 0, 9]] * 5])
    y, seen = [0, 1, *[-1] * 5], X.sum(axis=0) + 0.5
    prior = 2 * (0.25 + 0.75 * seen / seen.mean())
    words = (X[:2] + prior) / (X[:2] + prior).sum(axis=1, keepdims=True)
    proba = fitted(X, y, word_prior=2, background=0.75).predict_proba(np.eye(3))
    assert proba == pytest.approx((words / words.sum(axis=0)).T)


def test_the_background_reaches_the_top_of_the_hierarchy():
    X, domains = np.array([[1, 1, 0], [1, 1, 0], *[[0, 0, 9]] * 4]), list("aaabbb")
    shares = [
        fitted(X, [0, 1, -1, -1, -1, -1], domains, sharing="words", word_prior=20, background=share)
        .to_arviz([2])
        .posterior["shared_word_probability"]
        .mean()
        for share in (0, 1)
    ]
    assert shares == pytest.approx([20 / 62, 60 * 36.5 / 41.5 / 62], abs=0.02)


def test_only_a_background_lets_unlabelled_rows_change_a_supervised_fit():
    X, y, domains, _ = simulate(0.2, 0.1, rows=300)
    y[60:] = -1
    for background, same in [(None, True), (0.9, False)]:
        few, all_ = (
            fitted(X[:n], y[:n], domains[:n], background=background, calibrate=False)
            for n in (60, 300)
        )
        assert np.allclose(few.predict_proba(X, domains), all_.predict_proba(X, domains)) == same


@pytest.mark.parametrize("domains", [None, list("aabb")])
@pytest.mark.parametrize("transductive", [False, True])
def test_with_nothing_else_to_go_by_the_prevalence_is_its_prior(domains, transductive):
    settings = {"classes": [0, 1], "prevalence_prior": (90, 10), "transductive": transductive}
    model = fitted(np.zeros((4, 3)), None, domains, **settings)
    assert model.predict_proba(np.zeros((1, 3)), "a")[0] == pytest.approx([0.9, 0.1], abs=0.04)


@pytest.mark.parametrize("sharing", ["contrast", "words"])
def test_domains_of_equal_prevalence_do_not_make_the_sampler_diverge(sharing, word_counts):
    X, y, _ = word_counts(1600, words=8)
    assert fitted(X, y, np.arange(1600) // 200, sharing=sharing).diagnostics_.divergences == 0


@pytest.mark.parametrize("settings", [{"word_prior": 1}, {"transductive": True}])
def test_settings_of_the_other_model_are_refused(settings):
    with pytest.raises(InputError, match="sharing='contrast' does not go with"):
        fitted(np.eye(2), [0, 1], sharing="contrast", **settings)


def test_on_reviews_the_default_can_be_trusted_and_beats_both_extremes(corpora):
    path = corpora / "multi_domain_sentiment" / "reviews.jsonl.gz"
    frame = pd.read_json(path, lines=True).drop_duplicates("text").sample(3000, random_state=0)
    X = CountVectorizer(min_df=2).fit_transform(frame["text"])
    y, domains = pd.factorize(frame["label"])[0], frame["domain"].to_numpy()
    models = [fitted(X[:800], y[:800], domains[:800], pooling=p) for p in POOLINGS]
    scores = [model.score(X[800:], y[800:], domains[800:]) for model in models]
    assert models[0].diagnostics_.trusted
    assert scores[0] > max(scores[1:])


def test_with_no_pooling_each_domain_has_a_contrast_of_its_own():
    words, domains = np.tile(4 * np.eye(2, dtype=int), (40, 1)), np.repeat(["a", "b"], 40)
    opposed = np.tile([0, 1], 40) ^ (domains == "b")
    model = fitted(words, opposed, domains, sharing="contrast", pooling="none")
    assert model.score(words, opposed, domains) == 1
    assert model.predict_proba(words[:1], ["new"])[0] == pytest.approx([0.5, 0.5], abs=1e-3)
    alone = fitted(words[:40], opposed[:40], sharing="contrast", pooling="complete")
    ours = model.predict_proba(words[:2], ["a", "a"])
    assert ours == pytest.approx(alone.predict_proba(words[:2]), abs=0.03)
