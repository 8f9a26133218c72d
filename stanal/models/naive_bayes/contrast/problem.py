"""The data for contrast.stan, and what is kept of its draws."""

from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from stanal.engine.sampling import Draws
from stanal.models.inputs import UNLABELLED, cell_names
from stanal.models.naive_bayes import prevalence, rows
from stanal.models.naive_bayes.contrast.splits import Splits, dispersion
from stanal.models.naive_bayes.contrast.squares import Squares, sums_of_squares
from stanal.models.naive_bayes.settings import Settings
from stanal.models.posterior import Problem, Training, flat

_EXPONENT_DEVIATION = 1.2  # of its logit, which makes it nearly uniform
_RUN = {"iter_warmup": 200, "iter_sampling": 600}
SCALES = ("shared_scale", "domain_scale", "exponent")


def pose(training: Training, settings: Settings) -> Problem:
    labelled = training.take(training.y != UNLABELLED)
    splits = Splits.of(labelled)
    squares = sums_of_squares(splits, dispersion(labelled, splits))
    mean = np.append(np.log(settings.scale_priors[:, 0]), 0)
    deviation = np.append(settings.scale_priors[:, 1], _EXPONENT_DEVIATION)
    centre, axes = _coordinates(squares, settings.hierarchical, mean, deviation)
    data = {
        **prevalence.stan_data(splits.counts, settings),
        "G": len(squares.squares),
        **squares._asdict(),
        "prior_mean": mean,
        "prior_deviation": deviation,
        "centre": centre,
        "axes": axes,
    }
    texts = {}
    if settings.background:
        texts = rows.as_arrays(_by_domain(training, splits))
        texts["background"] = np.array([settings.background])
    return Problem("contrast", data, _RUN | settings.run, texts)


def digest(problem: Problem, draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays, checked = prevalence.digest(problem.data, draws)
    arrays |= problem.notes | {name: flat(draws.variables[name]) for name in SCALES}
    return arrays, checked | {name: draws.variables[name] for name in SCALES}


def _by_domain(everything: Training, splits: Splits) -> Training:
    """The rows of each domain added up, as one unlabelled row."""
    _, first, codes = np.unique(cell_names(everything.domains), True, True)
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    X, y = members @ splits.discounted(everything.X), np.full(len(first), UNLABELLED)
    return everything._replace(X=X, y=y, domains=everything.domains[first])


def _coordinates(
    found: Squares, private: bool, mean: np.ndarray, deviation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mode of the scales' posterior, and a root of the inverse information there."""

    def mean_squares(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their values, and the slopes of their logs."""
        exponent = special.expit(free[2])
        rarity = np.exp(exponent * found.log_rarity)
        shared = rarity * found.shared_gain * np.exp(2 * free[0])
        own = rarity * found.domain_gain * np.exp(2 * free[1]) * private
        tilt = (shared + own) * found.log_rarity * exponent * (1 - exponent)
        return 1 + shared + own, np.array([2 * shared, 2 * own, tilt]) / (1 + shared + own)

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        (values, slopes), z = mean_squares(free), (free - mean) / deviation
        total = found.freedom @ np.log(values) + found.squares @ (1 / values) + z @ z
        return total / 2, slopes @ (found.freedom - found.squares / values) / 2 + z / deviation

    bounds = np.column_stack([mean - 15, mean + 15])
    mode = optimize.minimize(loss, mean, jac=True, method="L-BFGS-B", bounds=bounds).x
    slopes = mean_squares(mode)[1]
    information = (slopes * found.freedom) @ slopes.T / 2 + np.diag(deviation**-2.0)
    return mode, np.linalg.cholesky(np.linalg.inv(information))
