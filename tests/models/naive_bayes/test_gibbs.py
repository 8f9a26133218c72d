"""The sampler of missing labels, against sums over every labelling."""

from itertools import product

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, softmax

from stanal import HierarchicalNaiveBayes
from stanal.estimators.base import fit_of
from stanal.estimators.classifier import raw_items

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")

# Words repeat, one of them often enough for the sampler's other formula, and the last is unused.
X = np.array(
    [[3, 0, 1, 0], [0, 2, 1, 0], [1, 1, 0, 0], [2, 0, 2, 0], [0, 0, 0, 0], [10, 4, 1, 0]],
)
Y = np.array([0, 1, -1, -1, -1, -1])
DOMAINS = np.array(["b", "b", "a", "b", "a", "b"])


def sampled(**settings):
    run = {"chains": 4, "iter_warmup": 20, "iter_sampling": 5000, "random_state": 0}
    return HierarchicalNaiveBayes(transductive=True, missing_label=-1, **run | settings)


def labellings(y, classes):
    result = np.tile(y, (classes ** (y < 0).sum(), 1))
    result[:, y < 0] = list(product(range(classes), repeat=(y < 0).sum()))
    return result


def frequencies(draws, options):
    return np.array([(draws == option).all(axis=1).mean() for option in options])


def log_urn(counts, alpha):
    total = alpha.sum(axis=-1)
    words = (gammaln(alpha + counts) - gammaln(alpha)).sum(axis=-1)
    return words + gammaln(total) - gammaln(total + counts.sum(axis=-1))


def log_joint(X, y, alpha, beta, groups=None):
    groups = np.zeros(len(y)) if groups is None else groups
    return sum(
        log_urn(np.bincount(y[rows], minlength=len(alpha)), alpha)
        + sum(log_urn(X[rows & (y == k)].sum(axis=0), beta) for k in range(len(alpha)))
        for rows in (groups == group for group in np.unique(groups))
    )


@pytest.mark.parametrize(
    ("alpha", "word_prior", "background", "pooling"),
    [
        ([0.1, 0.1], 0.1, 0, "complete"),
        ([1, 2, 0.5], 0.7, 0, "complete"),
        ([1, 2], 1.5, 0.8, "complete"),
        ([1, 2], 0.7, 0, "none"),
    ],
)
def test_labellings_are_drawn_as_often_as_enumeration_says(alpha, word_prior, background, pooling):
    alpha, classes = np.array(alpha), range(len(alpha))
    settings = {"word_prior": word_prior, "background": background, "prevalence_prior": alpha}
    sweeps = 60_000 if word_prior < 0.5 else 5000  # small priors mix slowly
    model = sampled(pooling=pooling, classes=list(classes), iter_sampling=sweeps, **settings)
    model.fit(X, Y, DOMAINS)
    seen = X.sum(axis=0) + 0.5
    beta = word_prior * (1 - background + background * seen / seen.mean())
    options, groups = labellings(Y, len(alpha)), DOMAINS if pooling == "none" else None
    exact = softmax([log_joint(X, y, alpha, beta, groups) for y in options])
    assert frequencies(model.label_draws_, options) == pytest.approx(exact, abs=0.012)


def test_rows_that_are_visited_seldom_keep_the_chain_exact():
    """The last two rows are sure while their labels agree, which the one before them may end."""
    X = np.array([[6, 0, 0], [0, 6, 0], [1, 1, 1], [8, 0, 2], [0, 9, 2]])
    y, prior = np.array([0, 1, -1, -1, -1]), np.full(3, 0.02)
    model = sampled(word_prior=0.02, chains=20, iter_sampling=1000).fit(X, y)
    options = labellings(y, 2)
    exact = softmax([log_joint(X, labels, np.ones(2), prior) for labels in options])
    assert frequencies(model.label_draws_, options) == pytest.approx(exact, abs=0.012)


def test_with_no_labels_the_partitions_are_drawn_as_enumeration_says():
    y = np.full(4, -1)
    draws = sampled(word_prior=0.7, classes=[0, 1]).fit(X[:4], y).label_draws_
    options = labellings(y, 2)[:8]  # those that put the first row in class 0
    exact = softmax([log_joint(X[:4], o, np.ones(2), np.full(4, 0.7)) for o in options])
    assert frequencies(draws ^ draws[:, :1], options) == pytest.approx(exact, abs=0.012)


def test_new_rows_are_predicted_as_enumeration_says(monkeypatch):
    """With so many label vectors that the Monte Carlo error is well within the tolerance."""
    monkeypatch.setattr("stanal.models.naive_bayes.transductive._MOST_STATES", 2000)
    monkeypatch.setattr("stanal.models.naive_bayes.transductive._BUDGET", 10**9)
    model = sampled(word_prior=0.7).fit(X, Y)
    for x in np.array([[2, 1, 0, 0], [0, 1, 3, 1], [0, 0, 0, 0]]):
        more = np.vstack([X, x])
        logits = [
            logsumexp([log_joint(more, y, np.ones(2), np.full(4, 0.7)) for y in options])
            for options in (labellings(np.append(Y, k), 2) for k in (0, 1))
        ]
        assert model.predict_proba([x])[0] == pytest.approx(softmax(logits), abs=0.03)


def test_with_a_tiny_weight_labels_follow_the_supervised_predictions():
    model = sampled(word_prior=0.7, unlabelled_weight=1e-4).fit(X, Y)
    supervised = HierarchicalNaiveBayes(word_prior=0.7).fit(X[:2], Y[:2]).predict_proba(X[2:])
    assert model.predict_proba(None)[2:] == pytest.approx(supervised, abs=0.012)
    new = fit_of(model).items(raw_items(model, X[2:], None))._replace(numbers=None)
    assert fit_of(model).posterior.predict(new) == pytest.approx(supervised, abs=0.002)


def test_a_weight_is_the_share_of_one_row_that_another_sees():
    """With two unlabelled rows, the chain's transition matrix can be written out."""
    rows, weight, options = X[:4], 0.3, labellings(Y[:4], 2)

    def chance(i, y):
        shares = np.where(Y[:4] < 0, weight, 1.0) * (np.arange(4) != i)
        logits = [
            np.log(1 + shares @ (y == k)) + log_urn(rows[i], 0.2 + (shares * (y == k)) @ rows)
            for k in (0, 1)
        ]
        return softmax(logits)

    two, three = (
        np.array([[chance(i, a)[b[i]] * (a[5 - i] == b[5 - i]) for b in options] for a in options])
        for i in (2, 3)
    )
    exact = np.linalg.matrix_power((two @ three + three @ two) / 2, 100)[0]
    model = sampled(word_prior=0.2, unlabelled_weight=weight).fit(rows, Y[:4])
    assert frequencies(model.label_draws_, options) == pytest.approx(exact, abs=0.012)


def test_the_hierarchy_agrees_with_weighted_draws_from_the_prior():
    """Domain a has no labels. Under each draw of the prior, every labelling is written out."""
    rows, y, domains = X[[0, 1, 2, 3, 5]], Y[[0, 1, 2, 3, 5]], np.array(list("bbaba"))
    options, pareto = labellings(y, 2), (2.0, 1.5)
    rng, size = np.random.default_rng(0), 200_000
    prior = {
        "kappa": pareto[0] * (1 + rng.pareto(pareto[1], (size, 2))),
        "strength": pareto[0] * (1 + rng.pareto(pareto[1], size)),
        "mean_prevalence": rng.dirichlet([1, 1], size),
    }
    alpha = prior["strength"][:, None] * prior["mean_prevalence"]
    beta = prior["kappa"][:, :, None] * rng.dirichlet([0.7] * 4, (size, 2))

    def log_likelihood(labels, domain):
        members = (domains == domain) & (labels == [[0], [1]])
        return log_urn(members.sum(axis=1), alpha) + log_urn(members @ rows, beta).sum(axis=1)

    weights = softmax([log_likelihood(o, "a") + log_likelihood(o, "b") for o in options])
    model = sampled(word_prior=0.7, kappa_prior=pareto, strength_prior=pareto)
    posterior = model.fit(rows, y, domains).to_arviz().posterior
    assert frequencies(model.label_draws_, options) == pytest.approx(weights.sum(axis=1), abs=0.02)
    for name, drawn in prior.items():
        found = np.log(posterior[name].values).mean(axis=(0, 1))
        assert found == pytest.approx(weights.sum(axis=0) @ np.log(drawn), abs=0.06)
