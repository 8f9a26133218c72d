import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from stanal import HierarchicalLogistic, InputError
from stanal.data.items import Items
from stanal.estimators.base import fit_of
from stanal.evaluation import scores

pytestmark = pytest.mark.filterwarnings("ignore::stanal.FitWarning")


def simulate(shared, private, rows=500, features=12, seed=0):
    """Rows of length about one, with a column of domains for each scale in `private`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)) / np.sqrt(features)
    domains = rng.integers(5, size=(rows, len(private)))

    def weights(scale, *shape):
        raw = rng.normal(size=(*shape, features))
        return scale * raw / np.sqrt((raw**2).mean())

    total = weights(shared) + sum(weights(s, 5)[d] for s, d in zip(private, domains.T, strict=True))
    return X, rng.random(rows) < special.expit((X * total).sum(axis=1)), domains


@pytest.mark.parametrize(("shared", "private"), [(4, 1.5), (1.5, 4)], ids=["alike", "differing"])
def test_the_scales_are_recovered(shared, private):
    """In the median of five data sets, since one alone can mislead."""
    model = HierarchicalLogistic(scale_prior=(4, 0.7), share_prior=(1, 1), random_state=0)
    found = []
    for seed in range(5):
        model.set_params(chains=1, iter_sampling=300).fit(*simulate(shared, [private], seed=seed))
        posterior = model.to_arviz().posterior.median()
        pull = np.median(fit_of(model).posterior.pull(fit_of(model).domains.names))
        found.append([posterior["shared_scale"], posterior["domain_scale"], pull])
    *scales, pull = np.median(found, axis=0)
    assert scales == pytest.approx([shared, private], abs=0.7)
    assert pull > 0.6 if shared > private else pull < 0.4


def test_each_grouping_learns_its_own_scale():
    X, y, domains = simulate(2, [0.3, 4], rows=700)
    frame = pd.DataFrame(domains, columns=["language", "product"])
    model = HierarchicalLogistic(iter_sampling=300, random_state=0).fit(X, y, frame)
    scale = model.to_arviz().posterior["domain_scale"]
    assert (scale.sel(grouping="product") > 1.5 * scale.sel(grouping="language")).mean() > 0.95
    swapped = frame[["product", "language"]]
    assert (model.predict_proba(X, swapped) == model.predict_proba(X, frame)).all()
    with pytest.raises(InputError, match="fitted on 2"):
        model.predict(X, frame["product"])


def test_the_units_of_the_features_do_not_matter():
    X, y, domains = simulate(4, [1], rows=150)
    first, second = (
        HierarchicalLogistic(random_state=0).fit(given, y, domains).predict_proba(given, domains)
        for given in (X, 1e4 * X + 1e6)
    )
    assert abs(first - second).mean() < 0.02


def test_the_closed_form_moments_are_those_of_the_draws(word_counts):
    X, y, domains = word_counts(60, 3, 200)
    model = HierarchicalLogistic(iter_sampling=1500, random_state=0).fit(
        X[:40], y[:40], domains[:40]
    )
    effect = fit_of(model).posterior.slopes
    items = Items(sparse.csr_array(X[35:], dtype=float), domains[35:, None])
    mean, variance = effect.mean_and_variance(items)
    draws = effect.draws(items, np.arange(3000))
    assert (abs(draws.mean(axis=1) - mean).max(axis=1) < 0.1 * np.sqrt(variance)).all()
    assert draws.var(axis=1).mean(axis=1) == pytest.approx(variance, rel=0.15)
    evidence = fit_of(model).posterior.mean_weights(np.arange(5), fit_of(model).domains.names)
    weights = model.to_arviz(range(5)).posterior["weight"]
    assert abs(weights.mean(["chain", "draw"]) - evidence).max() < 0.1 * weights.std()


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_labels_that_tell_nothing_leave_a_fit_unsure(method):
    """Each row has words of its own, through which its label could leak into the calibration."""
    rng, classes = np.random.default_rng(0), 20
    words = rng.random((1040, 3000)) < 0.3 / np.arange(1, 3001) ** 0.6
    X, y = sparse.csr_array(normalize(words)), rng.integers(classes, size=len(words))
    model = HierarchicalLogistic(method=method, neighbours=0, iter_sampling=150, random_state=0)
    proba = model.set_params(classes=range(classes)).fit(X[:40], y[:40]).predict_proba(X[40:])
    assert log_loss(y[40:], proba) < np.log(classes) + 0.3


def test_calibration_leaves_a_right_model_nearly_alone():
    X, y, _ = simulate(4, [0], rows=3000, features=40)
    losses = []
    for calibrate in (True, False):
        model = HierarchicalLogistic(calibrate=calibrate, random_state=0).fit(X[:200], y[:200])
        table = scores(y[200:], model.predict_proba(X[200:]), resamples=1).set_index("metric")
        losses.append(table.value["log_loss"])
    assert losses[0] < losses[1] + 0.015


@pytest.mark.parametrize("bad", [{"scale_prior": 8}, {"share_prior": (0, 1)}, {"calibrate": "no"}])
def test_bad_priors_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        HierarchicalLogistic(**bad).fit(np.eye(2), [0, 1])
