"""The Stan program and its results, against CRFsuite and against the model written out in NumPy."""

from itertools import product

import numpy as np
import pycrfsuite
import pytest
from scipy import optimize
from scipy.special import log_softmax, softmax

from analysis.calibration import crf_calibration
from analysis.calibration.crf_calibration import Token, fit_with_vectors
from stanal import ChainCRF, read_conll, token_features
from stanal.engine.build import compiled
from stanal.estimators.base import fit_of

TAGS = ["B-X", "I-X", "O"]
NAMES = ["bias", "size", "rare", "rarer", "unseen"]
# Tokens by features. The last sentence is held out, and its domain is new.
VALUES = np.array(
    [
        [[1, 0.5, 1, 2, 0], [1, 1.0, 0, 0, 0], [1, -1.0, 0, 0, 0]],
        [[1, -0.7, 0, 0, 0], [1, 1.2, 0, 0, 0], [1, 0.1, 0, 0, 0]],
        [[1, -1.5, 0, 0, 0], [1, -0.2, 0, 0, 0], [1, 0.9, 0, 0, 0]],
        [[1, 1.0, 1, 0, 0], [1, 0.0, 0, 0, 1], [1, -1.0, 0, 1, 1]],
    ]
)
X = [[dict(zip(NAMES, token, strict=True)) for token in sentence] for sentence in VALUES]
Y = [["B-X", "I-X", "O"], ["O", "B-X", "O"], ["O", "O", "B-X"]]
# The same model, with the second and the last feature as the dimensions of a vector.
DENSE = [[Token(["bias", "rare", "rarer"], t[[0, 2, 3, 1, 4]]) for t in s] for s in VALUES]
DOMAINS = [0, 1, 0, 2]
VALID = [
    list(tags)
    for tags in product(TAGS, repeat=3)
    if ("O", "I-X") not in zip(("O", *tags), tags, strict=False)
]
PATHS = np.array([[TAGS.index(tag) for tag in tags] for tags in VALID])
SHARES = {"partial": 0.25, "complete": 0.0, "none": 1.0}


def whole_weights(z, share):
    """From standard normals (..., shared and 3 domains, features and previous tags, tags)."""
    return 1.5 * (np.sqrt(1 - share) * z[..., :1, :, :] + np.sqrt(share) * z[..., 1:, :, :])


def log_proba(weights, sentence):
    own = weights[..., DOMAINS[sentence], :, :]
    scores = (VALUES[sentence] @ own[..., :5, :])[..., np.arange(3), PATHS].sum(axis=-1)
    return log_softmax(scores + own[..., 5 + PATHS[:, :-1], PATHS[:, 1:]].sum(axis=-1), axis=-1)


def log_likelihood(weights):
    return sum(log_proba(weights, s)[..., VALID.index(tags)] for s, tags in enumerate(Y))


def fitted(dense, **settings):
    """The model on the first three sentences, and all four as it reads them."""
    model = ChainCRF(domain_share=0.25, vector_scale=1.5, **settings)
    if dense:
        return fit_with_vectors(model, DENSE[:3], Y, DOMAINS[:3]), DENSE
    return model.fit(X[:3], Y, DOMAINS[:3]), X


def crfsuite_objective(X, y, scale, folder):
    trainer = pycrfsuite.Trainer("lbfgs", verbose=False)
    trainer.set_params({"c1": 0, "c2": 1 / (2 * scale**2), "epsilon": 1e-7, "delta": 1e-9})
    trainer.set_params({"feature.possible_states": True, "feature.possible_transitions": True})
    for features, tags in zip(X, y, strict=True):
        trainer.append(features, tags)
    trainer.train(str(folder / "crfsuite"))
    return trainer.logparser.last_iteration["loss"]


def test_the_mode_is_crfsuites(tagged, tmp_path):
    dicts = [[d | {"size": len(d) / 9} for d in token_features(s)] for s in tagged[0][:35]]
    model = ChainCRF(scale=0.8, constrained=False, tol=1e-12).fit(dicts[:30], tagged[1][:30])
    theirs = crfsuite_objective(dicts[:30], tagged[1][:30], 0.8, tmp_path)
    assert model.objective_ == pytest.approx(theirs, rel=1e-6)
    tagger = pycrfsuite.Tagger()
    with tagger.open(str(tmp_path / "crfsuite")):
        for sentence, proba in zip(dicts[30:], model.predict_proba(dicts[30:]), strict=True):
            tagger.set(sentence)
            rows = [[tagger.marginal(tag, i) for tag in model.classes_] for i in range(len(proba))]
            assert proba == pytest.approx(np.array(rows), abs=1e-4)


def test_the_default_search_reaches_crfsuites_objective_on_real_text(corpora, tmp_path):
    X, y, _ = (part[:150] for part in read_conll(corpora / "wnut17" / "emerging.dev.conll"))
    theirs = crfsuite_objective(map(token_features, X), y, 1.5, tmp_path)
    assert ChainCRF(constrained=False).fit(X, y).objective_ == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("pooling", SHARES)
def test_each_poolings_mode_is_the_written_models(pooling, dense):
    def weights(z):
        return whole_weights(z.reshape(4, 8, 3), SHARES[pooling])

    best = optimize.minimize(lambda z: z @ z / 2 - log_likelihood(weights(z)), np.zeros(96))
    model, X = fitted(dense, pooling=pooling, tol=1e-12)
    assert model.objective_ == pytest.approx(best.fun, rel=1e-6)
    for s in range(4):
        ours = model.sample_log_proba([X[s]] * 13, VALID, [DOMAINS[s]] * 13, draws="mode")
        assert ours[0] == pytest.approx(log_proba(weights(best.x), s), abs=1e-3)


@pytest.mark.parametrize("tags", [2, 3, 4, 5, 7, 9, 11, 13, 15])
def test_the_hand_written_gradient_is_stans_own(tags):
    rng = np.random.default_rng(tags)
    names = ["O", *(f"{place}-{kind}" for kind in range(7) for place in "BI")][:tags]
    if tags == 5:
        names = ["O", "B-0", "I-0", "E-0", "S-0"]
    y = [["O"], ["S-0", "O", "B-0", "E-0"] if tags == 5 else [names[1], "O", *names[1:3]][:4]] * 4
    values = [rng.normal(0, 2, (len(each), 1 + tags % 4)) for each in y]  # up to 3 dimensions
    X = [[Token([f"x{rng.integers(3)}"], token) for token in each] for each in values]
    model = fit_with_vectors(ChainCRF(classes=names, random_state=0), X, y, list("aabbccab"))
    program, data = compiled("crf"), fit_of(model).posterior.stan_problem().identified_data
    assert 0 < data["M"] < len(data["unit"])
    point = {"z": rng.normal(size=len(data["unit"]))}
    fast, plain = (
        program.log_prob(point, data | {"use_cpp": use}, sig_figs=17).to_numpy() for use in (1, 0)
    )
    assert fast == pytest.approx(plain, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("dense", [False, True])
def test_draws_match_importance_sampling_from_the_prior(dense):
    weights = whole_weights(np.random.default_rng(0).standard_normal((150_000, 4, 8, 3)), 0.25)
    mass = softmax(log_likelihood(weights))
    assert 1 / (mass @ mass) > 1500
    model, X = fitted(dense, random_state=0, iter_sampling=2000)
    named = [0, 2, 3] if dense else [0, 1, 2, 3]
    posterior = model.to_arviz([NAMES[index] for index in named]).posterior
    drawn = np.concatenate([posterior["weight"], posterior["transition"]], axis=3)
    expected = weights[:, :2, [*named, 5, 6, 7]]
    mean = np.tensordot(mass, expected, 1)
    assert abs(mean).max() > 1
    assert drawn.mean(axis=(0, 1)) == pytest.approx(mean, abs=0.13)
    deviation = np.sqrt(np.tensordot(mass, (expected - mean) ** 2, 1))
    assert drawn.std(axis=(0, 1)) == pytest.approx(deviation, rel=0.08)
    for s in (0, 3):
        logs = model.sample_log_proba([X[s]] * 13, VALID, [DOMAINS[s]] * 13, draws=4000)
        predictive = mass @ np.exp(log_proba(weights, s))
        assert np.exp(logs).mean(axis=0) == pytest.approx(predictive, abs=0.025)


@pytest.mark.slow
def test_ranks_of_simulated_truths_are_uniform_unless_the_prior_is_wrong():
    """Nine quantities are tested, at one false alarm in a thousand for them all."""
    assert crf_calibration.p_values(crf_calibration.simulate(30)).min() > 0.001 / 9
    wrong = crf_calibration.simulate(8, crf_calibration.WRONG_SCALE)
    assert crf_calibration.p_values(wrong).min() < 0.001 / 9
