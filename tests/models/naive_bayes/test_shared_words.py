"""The model in which domains share each class's words, against its definition."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

from stanal import HierarchicalNaiveBayes
from stanal.estimators.base import fit_of

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")

# In class 0, words 2 to 4 are never counted twice in a domain. In class 1, words 0, 2 and 4.
X = np.array([[3, 0, 1, 0, 0], [0, 2, 0, 0, 0], [0, 1, 1, 4, 0], [2, 0, 1, 1, 0], [1, 3, 0, 2, 1]])
Y = np.array([0, 0, 1, 0, 1])
DOMAINS = np.array(["a", "a", "a", "b", "b"])
MERGED = [[2, 3, 4], [0, 2, 4]]
PRIORS = {
    "word_prior": 0.7,
    "prevalence_prior": (1.5, 2.5),
    "kappa_prior": (2.0, 1.2),
    "strength_prior": (0.5, 2.0),
}


def posted(**settings):
    return HierarchicalNaiveBayes(**{"sharing": "words", "random_state": 0, **settings})


def log_ordered(counts, alpha):
    """The Dirichlet-multinomial probability of one sequence, over the last axis."""
    total = alpha.sum(axis=-1)
    words = (gammaln(alpha + counts) - gammaln(alpha)).sum(axis=-1)
    return words + gammaln(total) - gammaln(total + counts.sum())


def test_the_density_is_the_textbook_one_with_words_and_prevalence_integrated_out(
    log_jacobian, log_prevalence
):
    program, data = posted(**PRIORS).stan_problem(X, Y, DOMAINS)
    assert list(data["width"]) == [3, 3]

    def natural(point):
        """Two kappas, then per class two of psi's parts and a total."""
        excess = data["excess_centre"] + data["excess_unit"] * point[:2]
        gammas = np.exp(
            data["gamma_centre"]
            + data["gamma_unit"] * point[2:]
            + data["gamma_slope"] * np.repeat(np.tanh(point[:2] / 4), 3)
        ).reshape(2, 3)
        parts = [[*(g[:2] / g.sum()), g.sum()] for g in gammas]
        return np.hstack([2 + np.exp(excess), *parts])

    def reference(point, rng):
        rest, total = natural(point), 0
        for k, merged in enumerate(MERGED):
            kappa, (one, two, size) = rest[k], rest[2 + 3 * k : 5 + 3 * k]
            split = rng.dirichlet(np.ones(3))  # any split of the merged part must do
            psi = np.empty(5)
            psi[np.setdiff1d(range(5), merged)], psi[merged] = (one, two), (1 - one - two) * split
            total += stats.pareto.logpdf(kappa, 1.2, 0, 2) + stats.dirichlet.logpdf(psi, [0.7] * 5)
            for domain in "ab":
                counts = X[np.equal(DOMAINS, domain) & np.equal(Y, k)].sum(axis=0)
                total += stats.dirichlet_multinomial.logpmf(counts, kappa * psi, counts.sum())
            singles = X[np.equal(Y, k)].sum(axis=0)[merged]
            total += 2 * np.log(1 - one - two) - stats.dirichlet.logpdf(split, 0.7 + singles)
            total += stats.gamma.logpdf(size, data["gamma_total"][k])
        return total + log_jacobian(natural, point)

    rng = np.random.default_rng(0)
    gaps = []
    for point in rng.normal(size=(5, 11)):
        values = {
            "prevalence_z": point[8:10],
            "log_strength_excess": point[10:],
            "excess_z": point[:2],
            "gamma_z": point[2:8],
        }
        found = program.log_prob(values, data, sig_figs=17)["lp__"].item()
        gaps.append(found - reference(point[:8], rng) - log_prevalence(point[8:], data))
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("pooling", ["complete", "none"])
def test_with_fixed_priors_predictions_are_dirichlet_multinomial(pooling):
    model = posted(pooling=pooling, **PRIORS).fit(X, Y, DOMAINS)
    new = np.array([[2, 0, 0, 3, 0], [0, 1, 0, 0, 4], [0, 0, 0, 0, 0]])
    rows = np.equal(DOMAINS, "a") | (pooling == "complete")
    logits = np.log(np.bincount(Y[rows]) + np.array([1.5, 2.5])) + [
        [log_ordered(x, 0.7 + X[rows & np.equal(Y, k)].sum(axis=0)) for k in (0, 1)] for x in new
    ]
    assert model.predict_proba(new, ["a"] * 3) == pytest.approx(softmax(logits, axis=1))


def test_the_hierarchy_agrees_with_weighted_draws_from_the_prior():
    rng, size = np.random.default_rng(0), 200_000
    mean = rng.dirichlet([1.5, 2.5], size)
    alpha = 0.5 * (1 + rng.pareto(2, (size, 1))) * mean
    kappa = 2 * (1 + rng.pareto(1.2, (2, size, 1)))
    beta = kappa * rng.dirichlet([0.7] * 5, (2, size))

    def labels(domain):
        return np.bincount(Y[np.equal(DOMAINS, domain)], minlength=2)

    def words(domain, k):
        return X[np.equal(DOMAINS, domain) & np.equal(Y, k)].sum(axis=0)

    log_weights = sum(
        log_ordered(labels(d), alpha) + sum(log_ordered(words(d, k), beta[k]) for k in (0, 1))
        for d in "ab"
    )
    model = posted(iter_sampling=2000, **PRIORS).fit(X, Y, DOMAINS)
    drawn = np.log(model.to_arviz().posterior["kappa"].values).mean(axis=(0, 1))
    assert drawn == pytest.approx(np.log(kappa[:, :, 0]) @ softmax(log_weights), abs=0.1)
    for domain in ["a", "b", "unseen"]:
        for x in np.array([[1, 1, 0, 0, 0], [0, 2, 0, 1, 0], [1, 0, 0, 2, 1], [0, 0, 2, 0, 0]]):
            logits = [
                logsumexp(
                    log_weights
                    + log_ordered(np.eye(2)[k], alpha + labels(domain))
                    + log_ordered(x, beta[k] + words(domain, k))
                )
                for k in (0, 1)
            ]
            found = model.predict_proba([x], [domain])[0]
            assert found == pytest.approx(softmax(logits), abs=0.04)


@pytest.mark.parametrize(("kappa", "pull"), [(30, 0.03), (3000, 0.75)])
def test_kappa_is_recovered_from_domains_that_differ_and_that_are_alike(kappa, pull):
    rng = np.random.default_rng(1)
    psi = rng.dirichlet(np.ones(200), 2)
    counts = [rng.multinomial(1000, rng.dirichlet(kappa * p)) for _ in range(12) for p in psi]
    model = posted().fit(counts, [0, 1] * 12, np.repeat(range(12), 2))
    low, high = np.quantile(model.to_arviz().posterior["kappa"], [0.002, 0.998], axis=(0, 1))
    assert model.diagnostics_.trusted
    assert (low < kappa).all()
    assert (kappa < high).all()
    assert (high / low < 4).all()
    shared_part = fit_of(model).posterior.pull(fit_of(model).domains.names)
    assert shared_part.mean() == pytest.approx(pull, rel=0.2)


def test_evidence_is_what_one_occurrence_adds_to_the_logits():
    model = posted().fit(X, Y, DOMAINS)
    logs = np.log(model.predict_proba(np.eye(6, 5), ["b"] * 6))
    added = logs[:5] - logs[5]
    found = fit_of(model).posterior.mean_weights(np.arange(5), fit_of(model).domains.names)[1]
    assert found == pytest.approx(added - added.mean(axis=1, keepdims=True), abs=0.05)
