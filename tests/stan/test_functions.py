"""The changes of coordinates in stan/functions, against SciPy's densities and their Jacobians."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from stanal.engine.build import StanSource, compiled
from stanal.models.logistic.nuts import coefficient_unit


@pytest.fixture(scope="module")
def calls():
    """Pairs of Stan's arguments and results. The priors' `a` is the same in all."""
    program = compiled(StanSource.read(Path(__file__).with_name("calls.stan")), optimised=False)
    rng, found = np.random.default_rng(0), []
    fixed = {"a": rng.gamma(3, size=3), "b": rng.gamma(3, size=3), "labels": [[2, 0, 5], [1, 1, 0]]}
    for _ in range(4):
        data = fixed | {"x": rng.normal(size=3), "z": rng.normal(size=(3, 2))}
        run = {"fixed_param": True, "chains": 1, "iter_sampling": 1, "show_progress": False}
        fit = program.sample(data, sig_figs=17, **run)
        found.append((data, {name: value[0] for name, value in fit.stan_variables().items()}))
    return found


def log_jacobian(transform, point):
    steps = 1e-6 * np.eye(len(point))
    rows = [(transform(point + step) - transform(point - step)) / 2e-6 for step in steps]
    return np.linalg.slogdet(rows)[1]


def dirichlet_density(x, a, **_):
    def shares(logits):
        return special.softmax([*logits, x[2]])[:2]

    return stats.dirichlet.logpdf(special.softmax(x), a) + log_jacobian(shares, x[:2])


def gamma_density(x, a, **_):
    return stats.gamma.logpdf(np.exp(x[0]), a[0]) + log_jacobian(np.exp, x[:1])


def pareto_density(x, a, **_):
    return stats.pareto.logpdf(a[0] + np.exp(x), a[1], 0, a[0]).sum() + log_jacobian(np.exp, x)


def normal_density(z, a, **_):
    return stats.norm.logpdf(z, 0, np.sqrt(a)[:, None]).sum()


def prevalence_density(x, a, b, **_):
    def natural(z):
        gammas = a * np.exp(z / np.sqrt(a + 0.5))
        return np.append(gammas[:2] / gammas.sum(), gammas.sum())

    *shares, total = natural(x)
    prior = stats.dirichlet.logpdf([*shares, 1 - sum(shares)], b)
    return prior + stats.gamma.logpdf(total, a.sum()) + log_jacobian(natural, x)


@pytest.mark.parametrize(
    "density",
    [dirichlet_density, gamma_density, pareto_density, normal_density, prevalence_density],
)
def test_a_density_is_the_usual_one_with_its_jacobian(calls, density):
    found = [results[density.__name__] for _, results in calls]
    assert np.ptp(found) > 0.1
    assert np.ptp(found - np.array([density(**data) for data, _ in calls])) < 1e-7


def test_labels_are_dirichlet_multinomial_in_their_given_order(calls):
    data, results = calls[0]
    expected = sum(
        stats.dirichlet_multinomial.logpmf(n, data["a"], sum(n))
        - special.gammaln(sum(n) + 1)
        + special.gammaln(np.add(n, 1)).sum()
        for n in data["labels"]
    )
    assert results["labels_density"] == pytest.approx(expected)


def test_coefficients_have_their_prior_variance_and_python_recovers_them(calls):
    for data, results in calls:
        unit = results["coefficients"] / data["z"]
        assert unit[:, 0] ** 2 * results["z_variance"] == pytest.approx(data["a"])
        ours = coefficient_unit(data["a"], data["b"], np.exp(data["x"][0]), 0.7)
        assert unit == pytest.approx(np.column_stack([ours, ours]))


def test_the_linear_changes_of_coordinates(calls):
    for data, results in calls:
        x, a, b, z = (data[name] for name in "xabz")
        assert results["word_gammas"] == pytest.approx(z[:, 0] + a * x + b * np.tanh(z[0, 1] / 4))
        assert results["prevalence_gammas"] == pytest.approx(np.log(a) + x / np.sqrt(a + 0.5))
        factor = np.diag(a)
        factor[np.ix_([0, 2], [0, 2])] = z[:2]
        assert results["weights"] == pytest.approx(factor @ x)
