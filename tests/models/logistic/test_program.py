"""logistic.stan and the code around it, against the model as a textbook would write it."""

import numpy as np
import pytest
from scipy import special, stats

from stanal import HierarchicalLogistic
from stanal.engine.diagnostics import ess

PRIORS = {"scale_prior": (2.0, 0.4), "share_prior": (3.0, 2.0), "intercept_prior": (0.6, 0.3, 0.5)}


def problem(rows, features, classes, groupings, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, (rows, features)) * (
        rng.random((rows, features)) < (0.2 if features > 20 else 1)
    )
    X[1] = X[0]
    return X, np.arange(rows) % classes, rng.integers(3, size=(rows, groupings))


def covariance(X, labelled, masks, weight_scale, intercept_scale):
    centred = X - X[:labelled].mean(axis=0)
    products = centred @ centred.T / (centred[:labelled] ** 2).sum(axis=1).mean()
    terms = zip(masks, weight_scale, intercept_scale, strict=True)
    return sum(mask * (w**2 * products + b**2) for mask, w, b in terms)


def masks_of(domains, pooling):
    same = [column[:, None] == column for column in domains.T]
    return {"partial": [1, *same], "complete": [1], "none": [np.all(same, axis=0)]}[pooling]


@pytest.mark.parametrize("pooling", ["partial", "complete", "none"])
@pytest.mark.parametrize(
    "shape", [(14, 50, 2, 1), (40, 2, 3, 1), (14, 6, 3, 2), (14, 50, 2, 3)], ids=str
)
def test_the_density_is_the_textbook_models(pooling, shape):
    X, y, domains = problem(*shape)
    program, data = HierarchicalLogistic(pooling, **PRIORS).stan_problem(X, y, domains)
    masks, rng, gaps = masks_of(domains, pooling), np.random.default_rng(1), []
    for _ in range(3):
        log_scale = rng.normal(0.7, 0.3)
        logits, log_others = rng.normal(size=(2, len(masks) - 1))
        z = rng.normal(size=(data["R"], shape[2] - 1))
        share = special.softmax([0, *logits])
        weight_scale = np.exp(log_scale) * np.sqrt(share)
        intercept_scale = np.exp(log_scale) * np.append(0.6, np.exp(log_others))
        variance = data["loading"] @ np.append(weight_scale, intercept_scale) ** 2
        # Normal coefficients on the basis give the labelled logits the textbook prior...
        expected = covariance(X, len(X), masks, weight_scale, intercept_scale)
        assert data["basis"] * variance @ data["basis"].T == pytest.approx(expected, abs=1e-4)
        # ...and Stan's density is theirs and the labels', with the Jacobian of its coordinates.
        damping = (np.exp(log_scale) / 2) ** (2 * data["saturation"])
        unit = np.sqrt(variance / (1 + data["information"] * variance / damping))[:, None]
        log_proba = special.log_softmax(data["basis"] @ (unit * z) @ data["contrasts"], axis=1)
        ours = (
            log_proba[np.arange(len(y)), y].sum()
            + (stats.norm.logpdf(unit * z, 0, np.sqrt(variance)[:, None]) + np.log(unit)).sum()
            + stats.norm.logpdf(log_scale, np.log(2), 0.4)
            + stats.dirichlet.logpdf(share, [3] + [2] * len(logits))
            + np.log(share).sum()
            + stats.norm.logpdf(log_others, np.log(0.3), 0.5).sum()
        )
        point = {
            "log_scale": log_scale,
            "term_logit": logits,
            "log_domain_ratio": log_others,
            "block_logit": [],
            "hint_weight": [],
            "z": z,
        }
        gaps.append(program.log_prob(point, data | {"use_cpp": 0}, sig_figs=17)["lp__"][0] - ours)
    assert np.ptp(gaps) < 1e-8


@pytest.mark.parametrize("described", [False, True])
@pytest.mark.parametrize(
    ("rows", "classes", "multilabel"), [(5, 2, False), (64, 4, False), (45, 3, True)]
)
def test_the_cpp_density_and_gradient_are_stans_own(reviews, rows, classes, multilabel, described):
    rng, names = np.random.default_rng(0), list("abcd")[:classes]
    y = [set(rng.choice(names, 2)) if multilabel else names[n % classes] for n in range(rows)]
    descriptions = dict(zip(names, reviews["text"], strict=False)) if described else None
    model = HierarchicalLogistic(
        vectorizer="tfidf", descriptions=descriptions, multilabel=multilabel, neighbours=5
    )
    program, data = model.stan_problem(
        reviews["text"][:100], y + [None] * (100 - rows), reviews["domain"][:100]
    )
    assert bool(data["H"]) == described
    point = {
        "log_scale": 1.7,
        "term_logit": rng.normal(size=data["T"] - 1),
        "log_domain_ratio": rng.normal(size=data["T"] - 1),
        "block_logit": rng.normal(size=data["B"] - 1),
        "hint_weight": rng.normal(size=data["H"]),
        "z": rng.normal(size=(data["R"], len(data["contrasts"]))),
    }
    fast, plain = (
        program.log_prob(point, data | {"use_cpp": use}, sig_figs=17).to_numpy() for use in (1, 0)
    )
    assert fast == pytest.approx(plain, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("shape", [(10, 40, 2, 1), (10, 1, 2, 2), (10, 3, 3, 1)], ids=str)
def test_predictions_match_importance_sampling_of_the_weights(shape):
    """Weights drawn from the prior one by one, weighted by the likelihood; with a new domain."""
    labelled, features, classes, _ = shape
    X, y, domains = problem(labelled + 4, *shape[1:])
    domains[-1] = 9
    rng, count = np.random.default_rng(0), 150_000 if features > 20 else 250_000
    centred = X - X[:labelled].mean(axis=0)
    spread = np.sqrt((centred[:labelled] ** 2).sum(axis=1).mean())
    scale = rng.lognormal(np.log(2), 0.4, count)
    share = rng.dirichlet([3] + [2] * domains.shape[1], count)
    logits, first_weight = np.zeros((count, len(X), classes)), 0
    for term, levels in enumerate([np.zeros(len(X)), *domains.T]):
        ratio = rng.lognormal(np.log(0.3), 0.5, count) if term else 0.6
        for level in np.unique(levels):
            draw = rng.standard_normal((count, features + 1, classes), np.float32) / np.sqrt(2)
            weights = draw[:, 1:] * (scale * np.sqrt(share[:, term]) / spread)[:, None, None]
            intercept = draw[:, :1] * (scale * ratio)[:, None, None]
            logits[:, levels == level] += centred[levels == level] @ weights + intercept
            first_weight += (level == levels[0]) * (weights[:, 0, -1] - weights[:, 0, 0])
    proba = special.softmax(logits, axis=2)
    importance = proba[:, np.arange(labelled), y[:labelled]].prod(axis=1)
    importance /= importance.sum()
    assert 1 / (importance @ importance) > 1000

    model = HierarchicalLogistic(calibrate=False, iter_sampling=3000, random_state=0, **PRIORS)
    model.fit(X[:labelled], y[:labelled], domains[:labelled])
    assert model.predict_proba(X, domains) == pytest.approx(
        np.tensordot(importance, proba, 1), abs=0.025
    )
    draws = model.sample_proba(X[-4:], domains[-4:], draws=6000)[:, :, 0]
    assert np.cov(draws.T) == pytest.approx(
        np.cov(proba[:, -4:, 0].T, aweights=importance), abs=0.008
    )
    posterior = model.to_arviz([0]).posterior
    error = scale.std() * np.sqrt(1 / ess(posterior["scale"].values) + importance @ importance)
    assert posterior["scale"].mean() == pytest.approx(importance @ scale, abs=4 * error)
    weight = posterior["weight"].sel(domain=" / ".join(map(str, domains[0]))).values[:, :, 0]
    weight = weight[..., 0] if classes == 2 else weight[..., -1] - weight[..., 0]
    deviation = np.sqrt(np.cov(first_weight, aweights=importance))
    assert weight.mean() == pytest.approx(importance @ first_weight, abs=0.15 * deviation)
    assert weight.std() == pytest.approx(deviation, rel=0.1)
