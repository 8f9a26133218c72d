"""The fast programs against the textbook ones in stan/textbook, which are run as they stand."""

import numpy as np
import pytest
from scipy import special

from analysis import textbook
from stanal import ChainCRF, HierarchicalLogistic, HierarchicalNaiveBayes
from stanal.engine.build import StanSource, compiled
from stanal.engine.diagnostics import ess
from stanal.estimators.base import fit_of
from stanal.models.hints import Hints

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::stanal.FitWarning")]


def program(name):
    return compiled(StanSource.read(f"textbook/{name}.stan"), optimised=False)


def sampled(name, data):
    run = {"chains": 1, "iter_warmup": 200, "iter_sampling": 1000, "show_progress": False}
    return program(name).sample(data, seed=0, **run).stan_variables()


def differences(ours, theirs):
    """Between means, and between mean absolute deviations, in Monte Carlo standard errors."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)[None]
    found = []
    for index in np.ndindex(ours.shape[2:]):
        both = [each[(..., *index)] for each in (ours, theirs)]
        for pair in (both, [abs(each - both[0].mean()) for each in both]):
            error = np.sqrt(sum(each.var() / ess(each) for each in pair))
            found.append(abs(pair[0].mean() - pair[1].mean()) / error)
    return np.array(found)


def log_proba(model, X, y, domains):
    """Of each label under each draw of the weights, by chain."""
    proba = model.sample_proba(X, domains, draws=2 * model.iter_sampling)
    return np.log(proba[:, np.arange(len(y)), y]).reshape(2, -1, len(y))


def test_logistic():
    rng = np.random.default_rng(0)
    X, domains = rng.normal(1, 2, (18, 3)), rng.integers(2, size=(18, 2))
    y = (X + rng.normal(size=X.shape) + 2 * domains[:, :1] * [1, 0, -1]).argmax(axis=1)
    model = HierarchicalLogistic(calibrate=False, iter_sampling=2000, random_state=0)
    model.set_params(scale_prior=(2, 0.4), share_prior=(3, 2), intercept_prior=(0.6, 0.3, 0.5))
    theirs = sampled("logistic", textbook.logistic_data(model, X, y, domains))
    pointwise = special.log_softmax(theirs["logits"], axis=2)[:, np.arange(18), y]

    def compared(model):
        data = model.fit(X, y, domains).to_arviz()
        pairs = [
            (data.posterior["shared_scale"], theirs["weight_scale"][:, 0]),
            (data.posterior["domain_scale"], theirs["weight_scale"][:, 1:]),
            (data.posterior["domain_intercept_scale"], theirs["intercept_scale"][:, 1:]),
            (log_proba(model, X, y, domains), pointwise),
        ]
        return np.concatenate([differences(*pair) for pair in pairs]).max()

    assert compared(model) < 4
    assert compared(model.set_params(share_prior=(2, 2))) > 4


def test_without_calibration_new_rows_get_the_textbooks_posterior_predictive():
    """They have features that no labelled row has, and some are of a new domain."""
    rng = np.random.default_rng(0)
    X, domains = rng.normal(size=(24, 16)), np.append(rng.integers(2, size=20), [2] * 4)
    X[:12, 12:] = 0
    y = (X[:12, :3] + rng.normal(size=(12, 3))).argmax(axis=1)
    model = HierarchicalLogistic(calibrate=False, method="nuts", iter_sampling=2000, random_state=0)
    theirs = sampled("logistic", textbook.logistic_data(model, X, y, domains))["proba"][:, 12:]

    def gap(model):
        model.fit(X[:12], y, domains[:12])
        return abs(model.predict_proba(X[12:], domains[12:]) - theirs.mean(axis=0))

    errors = np.array(
        [[c.std() / np.sqrt(ess(c[None])) for c in row.T] for row in theirs.swapaxes(0, 1)]
    )
    assert (gap(model) / errors).max() < 4
    assert (gap(model.set_params(scale_prior=(2, 0.35))) / errors).max() > 4


def test_logistic_with_blocks_and_hints():
    """The pool's columns and the hints are taken from the fit. What follows them is under test."""
    rng = np.random.default_rng(0)
    X, domains = rng.normal(size=(18, 3)), rng.integers(2, size=(18, 1))
    y = (X + rng.normal(size=X.shape)).argmax(axis=1)
    model = HierarchicalLogistic(descriptions=dict(enumerate(np.eye(3))), neighbours=3)
    model.set_params(calibrate=False, iter_sampling=2000, scale_prior=(2, 0.4), random_state=0)
    labelled = fit_of(model.fit(X, y, domains)).posterior.labelled
    hints = Hints(labelled)
    more = np.repeat([0, 1], 3), hints.logits(labelled.items), hints.weight_prior(2)
    theirs = sampled("logistic", textbook.logistic_data(model, labelled.X, y, domains, *more))
    pointwise = special.log_softmax(theirs["logits"], axis=2)[:, np.arange(18), y]

    def compared(model):
        data = model.to_arviz()
        pairs = [
            (data.posterior["block_fraction"], theirs["block_fraction"]),
            (data.posterior["description_weight"], theirs["hint_weight"]),
            (data.posterior["domain_scale"], theirs["weight_scale"][:, 1:]),
            (log_proba(model, X, y, domains), pointwise),
        ]
        return np.concatenate([differences(*pair) for pair in pairs]).max()

    assert compared(model) < 4
    assert compared(model.set_params(block_prior=4).fit(X, y, domains)) > 4


def test_naive_bayes():
    """The first two words are counted once at most, and so are merged in the fast program."""
    rng = np.random.default_rng(0)
    y, domains = np.arange(16) % 2, np.repeat(["a", "b"], [10, 6])
    X = np.hstack([np.eye(16, 2, dtype=int), rng.poisson(1 + 2 * y[:, None] * [1, 0], (16, 2))])
    model = HierarchicalNaiveBayes(iter_sampling=2000, random_state=0)
    model.set_params(
        word_prior=2.0, prevalence_prior=3.0, kappa_prior=(8, 3), strength_prior=(5, 3)
    )
    theirs = sampled("naive_bayes", textbook.naive_bayes_data(model, X, y, domains))

    def compared(model):
        ours = model.fit(X, y, domains).to_arviz().posterior
        pairs = [(np.log(ours[name]), np.log(theirs[name])) for name in ("kappa", "strength")]
        pairs += [(ours[name], theirs[name]) for name in ("mean_prevalence", "prevalence")]
        for word in range(4):  # one at a time, since only each word's own distribution is kept
            ours = model.to_arviz([word]).posterior.squeeze("feature")
            pairs += [(ours["shared_word_probability"], theirs["psi"][..., word])]
            pairs += [(ours["word_probability"], theirs["words"][..., word])]
        return np.concatenate([differences(*pair) for pair in pairs]).max()

    assert compared(model) < 4
    assert compared(model.set_params(word_prior=1.0)) > 4


def test_crf():
    """The posterior is log-concave, and so its mode is a sharp test. Two features are merged."""
    rng, tags, names = np.random.default_rng(0), ["B-X", "I-X", "O"], list("abcd")
    y = [["B-X", "I-X", "O"], ["O"], ["O", "B-X", "O", "B-X"], ["B-X", "I-X"]]
    x = np.column_stack([np.ones(10), rng.normal(size=10), np.eye(10)[2], 2 * np.eye(10)[2]])
    starts, domains = np.array([0, 3, 4, 8, 10]), np.array([0, 1, 0, 1])
    X = [[dict(zip(names, row, strict=True)) for row in s] for s in np.split(x, starts[1:-1])]
    model = ChainCRF(scale=1.2, domain_share=0.3, tol=1e-12).fit(X, y, domains)
    data = {
        **{"K": 3, "V": 4, "D": 2, "S": 4, "N": 10, "x": x, "scale": 1.2, "domain_share": 0.3},
        "tag": [tags.index(tag) + 1 for each in y for tag in each],
        "sentence_start": starts + 1,
        "domain": domains + 1,
        "follow_penalty": [[0, 0, 0], [0, 0, 0], [0, -1000, 0]],
        "open_penalty": [0, -1000, 0],
        "close_penalty": [0, 0, 0],
    }
    mode = program("crf").optimize(data, algorithm="lbfgs", inits=0, tol_rel_grad=1e2, sig_figs=12)
    assert model.objective_ == pytest.approx(-mode.optimized_params_np[0], rel=1e-6)
    ours, theirs = model.to_arviz(names)["mode"], mode.stan_variables()
    for name in ("weight", "transition"):
        whole = theirs[f"shared_{name}"] + theirs[f"own_{name}"]
        assert abs(whole).max() > 0.5
        assert ours[name].values == pytest.approx(whole, abs=1e-3)
