import numpy as np
import pytest
from scipy import stats


@pytest.fixture(scope="session")
def log_jacobian():
    """A function that differentiates a transform numerically."""

    def at(transform, point):
        steps = 1e-6 * np.eye(len(point))
        rows = [(transform(point + step) - transform(point - step)) / 2e-6 for step in steps]
        return np.linalg.slogdet(rows)[1]

    return at


@pytest.fixture(scope="session")
def log_prevalence(log_jacobian):
    """The textbook density of two classes' labels and prevalence, at Stan's three coordinates."""

    def at(point, data):
        labels, prior = data["labels"], data["prevalence_prior"]
        minimum, shape = data["strength_prior"]
        pooled = prior + labels.sum(axis=0)

        def counts(strength):
            alpha = strength * pooled / pooled.sum()
            return prior + (labels * (alpha + 1) / (alpha + labels)).sum(axis=0)

        def natural(point):
            strength = minimum + np.exp(point[2])
            gammas = counts(strength) * np.exp(point[:2] / np.sqrt(counts(strength) + 0.5))
            return np.array([gammas[0] / gammas.sum(), gammas.sum(), strength])

        first, total, strength = natural(point)
        mean = np.array([first, 1 - first])
        return (
            stats.dirichlet.logpdf(mean, prior)
            + stats.pareto.logpdf(strength, shape, 0, minimum)
            + sum(stats.dirichlet_multinomial.logpmf(n, strength * mean, n.sum()) for n in labels)
            + stats.gamma.logpdf(total, counts(strength).sum())
            + log_jacobian(natural, point)
        )

    return at
