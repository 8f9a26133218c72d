"""Simulation-based calibration of the logistic model (Talts et al., 2018).

Parameters are drawn from the prior as the docs state it, weight by weight. If the fits are right,
the rank of each true value among its posterior draws is uniform.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

from stanal import FitWarning, HierarchicalLogistic

DRAWS = 39
PRIORS = {"scale_prior": (3, 0.35), "share_prior": (6, 1.5), "intercept_prior": (0.5, 0.1, 0.75)}
WRONG = PRIORS | {"scale_prior": (4.5, 0.35)}


def ranks(seed: int, priors: dict = PRIORS) -> dict[str, int]:
    """Problems alternate between two and three classes, and between few features and many."""
    rng = np.random.default_rng(seed)
    classes, features, domains = 2 + seed % 2, [3, 40][seed // 2 % 2], np.arange(24) % 2
    X = rng.exponential(size=(24, features))
    centred = X - X.mean(axis=0)
    spread = np.sqrt((centred**2).sum(axis=1).mean())
    scale, share = rng.lognormal(np.log(3), 0.35), rng.beta(6, 1.5)
    ratio = rng.lognormal(np.log(0.1), 0.75)

    def normal(*shape: int) -> np.ndarray:
        return scale * rng.normal(size=(*shape, classes)) / np.sqrt(2)

    weights = (share**0.5 * normal(features) + (1 - share) ** 0.5 * normal(2, features)) / spread
    intercepts = 0.5 * normal() + ratio * normal(2)
    logits = np.einsum("nv,nvk->nk", centred, weights[domains]) + intercepts[domains]
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)

    model = HierarchicalLogistic(classes=range(classes), calibrate=False, chains=1, **priors)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        model.set_params(iter_sampling=8 * DRAWS, random_state=seed).fit(X, y, domains)
    fit = model.to_arviz([0])
    found = {name: values.values[0] for name, values in fit.posterior.data_vars.items()}

    def contrast(draws: np.ndarray) -> np.ndarray:
        return draws[:, -1] - (classes > 2) * draws[:, 0]

    pairs = {
        "scale": (scale, found["scale"]),
        "shared fraction": (share, found["shared_fraction"]),
        "domain intercept scale": (scale * ratio, found["domain_intercept_scale"][:, 0]),
        "an intercept": (intercepts[0, -1] - intercepts[0, 0], contrast(found["intercept"][:, 0])),
        "a weight": (weights[0, 0, -1] - weights[0, 0, 0], contrast(found["weight"][:, 0, 0])),
        "log likelihood": (
            special.log_softmax(logits, axis=1)[np.arange(24), y].sum(),
            fit.log_likelihood["y"].values[0].sum(axis=1),
        ),
    }
    return {name: int((draws[::8] < truth).sum()) for name, (truth, draws) in pairs.items()}


def uniformity(table: pd.DataFrame) -> pd.Series:
    """For each quantity, the p-value of a Cramer-von Mises test."""
    jitter = np.random.default_rng(0).random(table.shape)
    return ((table + jitter) / (DRAWS + 1)).apply(
        lambda u: stats.cramervonmises(u, "uniform").pvalue
    )


if __name__ == "__main__":
    from corpora import RESULTS
    from matplotlib.figure import Figure
    from measuring import arguments, publish

    arguments(__doc__, corpora=False)
    figure, rows = Figure(figsize=(12, 4.2), layout="constrained"), []
    cases = [("right prior", PRIORS, 400), ("scale prior 1.5 times too large", WRONG, 100)]
    for panel, (name, priors, runs) in zip(figure.subfigures(2), cases, strict=True):
        table = pd.DataFrame([ranks(seed, priors) for seed in range(runs)])
        p_values = uniformity(table)
        rows.append({"fit with": name, "runs": runs, **p_values})
        panel.suptitle(f"{name.capitalize()}: ranks in {runs} runs, and their 99% band")
        for axes, quantity in zip(panel.subplots(1, 6, sharey=True), table, strict=True):
            axes.axhspan(*stats.binom.interval(0.99, runs, 0.1), color="0.88")
            axes.hist(table[quantity], np.arange(0, DRAWS + 2, 4), rwidth=0.85)
            axes.set(xlabel=f"{quantity}\np = {p_values[quantity]:.2f}", xticks=[])
    publish(rows, "logistic_calibration")
    figure.savefig(RESULTS / "logistic_calibration.png", dpi=90)
