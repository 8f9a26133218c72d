"""Each domain's offset: against quadrature, and as users meet it in a new domain."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanal
from analysis.calibration.logistic_calibration import uniformity
from analysis.calibration.side_calibration import offset_ranks
from stanal.data.items import ClassSet, OneClass
from stanal.models.calibrated import SD, own_chances, slab


@pytest.mark.parametrize("seed", range(5))
def test_laplaces_method_is_near_the_integral(seed):
    rng, grid = np.random.default_rng(seed), np.linspace(-10, 10, 4001)
    odds = rng.normal(size=15)
    y = rng.random(15) < special.expit(odds + rng.normal(0, SD))
    likelihood = special.expit(np.where(y, 1, -1) * (odds + grid[:, None])).prod(axis=1)
    density = likelihood * stats.norm.pdf(grid, 0, SD)
    mean = np.average(grid, weights=density)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    factor = np.log(np.trapezoid(density, grid) / likelihood[2000])
    for outcome, logits, targets, sign in [
        (OneClass(2), np.c_[0 * odds, odds], np.c_[~y, y], -1),
        (ClassSet(1), odds[:, None], y[:, None], 1),
    ]:
        found = slab(logits, targets, outcome)
        assert sign * found.mode[0] == pytest.approx(mean, abs=0.2 * sd)
        assert found.root[0, 0] == pytest.approx(sd, rel=0.05)
        assert found.log_bayes_factor == pytest.approx(factor, abs=0.03)


def test_the_chances_are_those_of_enumeration():
    factors = np.array([3.0, 0.2, 1.5])
    states = np.array(list(np.ndindex(2, 2, 2)))
    having = states.sum(axis=1)
    weights = special.beta(having + 0.5, 3.5 - having) * (factors**states).prod(axis=1)
    found = own_chances(np.log(factors), np.full(3, 10))
    assert found == pytest.approx(weights @ states / weights.sum())


def test_well_labelled_even_domains_do_not_silence_a_newcomer():
    evidence = np.append(np.full(15, -2.0), 0)
    assert own_chances(evidence, np.append(np.full(15, 200), 10))[-1] > 0.45
    assert own_chances(evidence, np.full(16, 10))[-1] < 0.1


def test_true_offsets_rank_uniformly_and_a_wrong_prior_is_caught():
    assert uniformity(pd.DataFrame(map(offset_ranks, range(300)))).min() > 0.002
    assert uniformity(pd.DataFrame(offset_ranks(n, 8) for n in range(300))).min() < 0.002


@pytest.fixture(scope="module")
def shifted():
    """Three even domains, and a fourth with one row in seven of the second class."""
    rng, domains = np.random.default_rng(0), np.repeat([*"abcd"], 300)
    y = (rng.random(1200) < np.where(domains == "d", 0.15, 0.5)).astype(int)
    return rng.normal(size=(1200, 100)) + 0.16 * y[:, None], y, domains


def fitted(shifted, labels, **settings):
    X, y, domains = shifted
    known = np.where(
        np.arange(1200) < 900, np.arange(1200) % 2 == 0, np.arange(1200) < 900 + labels
    )
    model = stanal.HierarchicalLogistic(method="approximate", neighbours=0, random_state=0)
    return model.set_params(**settings).fit(X, np.where(known, y, None), domains)


def test_a_domain_without_labels_is_unsure_of_its_share(shifted, tmp_path):
    (X, y, domains), model = shifted, fitted(shifted, 0)
    draws = model.sample_proba(X[900:], domains[900:])
    low, high = np.quantile(draws[:, :, 1].mean(axis=1), [0.05, 0.95])
    assert low < y[900:].mean() + 0.03
    assert high > 0.5
    assert draws.mean(axis=0) == pytest.approx(model.predict_proba(X[900:], domains[900:]))
    assert (
        np.ptp(np.quantile(model.sample_proba(X[:300], domains[:300]).mean(1), [0.05, 0.95])) < 0.2
    )
    model.save(tmp_path / "model.nc")
    again = stanal.load(tmp_path / "model.nc").sample_proba(X[900:910], domains[900:910])
    assert again == pytest.approx(draws[:, :10], abs=1e-5)


def test_a_few_labels_move_its_share(shifted):
    X, y, domains = shifted
    before, after = (
        fitted(shifted, labels).predict_proba(X[930:], domains[930:])[:, 1].mean() - y[930:].mean()
        for labels in (0, 30)
    )
    assert abs(after) < 0.4 * before


def test_complete_pooling_has_no_offset(shifted):
    X, model = shifted[0][:5], fitted(shifted, 30, pooling="complete")
    assert model.predict_proba(X, ["d"] * 5) == pytest.approx(model.predict_proba(X, ["a"] * 5))


def test_the_commands_name_the_domains_without_a_label(cli, reviews):
    labels = reviews.label.where((reviews.index < 60) & (reviews.domain != "kitchen"))
    reviews.assign(label=labels).to_csv("pool.csv", index=False)
    quick, cure = "--set=method=approximate", "--target kitchen --strategy random --batch 10"
    assert cure in cli("status", "pool.csv", quick).out
    assert cure not in cli("status", "pool.csv", quick, "--pooling=complete").out
    cli("fit", "pool.csv", quick, "--out=model.nc")
    assert cure in cli("predict", "model.nc", "pool.csv").err
    cli("select", "pool.csv", quick, *cure.split(), "--out=ten.csv")
    ten = pd.read_csv("ten.csv")
    ten.assign(label=ten.id.map(reviews.set_index("id").label)).to_csv("ten.csv", index=False)
    assert "no label in" not in cli("status", "pool.csv", quick, "--labels=ten.csv").out
