"""Simulation-based calibration of the logistic model (Talts et al., 2018).

Parameters are drawn from the prior as the docs state it, weight by weight. If the fits are right,
the rank of each true value among its posterior draws is uniform.
"""

import warnings
from itertools import pairwise

import joblib
import numpy as np
import pandas as pd
from scipy import sparse, special, stats

from analysis.corpora import RESULTS
from analysis.measuring import arguments, publish
from stanal import FitWarning, HierarchicalLogistic
from stanal.data.items import Items, Training
from stanal.estimators.base import fit_of, model_of
from stanal.features.blocks import Block, HintSource, Layout

DRAWS = 39
PRIORS = {"scale_prior": (3, 0.35), "share_prior": (6, 1.5), "intercept_prior": (0.5, 0.1, 0.75)}
WRONG = PRIORS | {"scale_prior": (4.5, 0.35)}
WRONG_BLOCKS = WRONG | {"block_prior": 20}  # the descriptions' prior follows the scale's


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
            log_likelihood(fit_of(model).posterior),
        ),
    }
    return {name: int((draws[::8] < truth).sum()) for name, (truth, draws) in pairs.items()}


def log_likelihood(posterior) -> np.ndarray:
    """Of all the labels, under each draw of the weights."""
    rows = posterior.labelled
    return np.log(posterior.sample(rows.items, 8 * DRAWS)[:, np.arange(len(rows.y)), rows.y]).sum(1)


def block_ranks(seed: int, priors: dict = PRIORS) -> dict[str, int]:
    """Three blocks of features and two hints, in one domain."""
    rng, classes, rows = np.random.default_rng(seed), 2 + seed % 2, 40
    blocks = [rng.exponential(size=(rows, width)) for width in (2, 5, 50)]
    hints = np.log(rng.dirichlet(np.full(classes, 0.3), (2, rows)) + 0.02 / classes)
    scale, shares = rng.lognormal(np.log(3), 0.35), rng.dirichlet([2, 2, 2])
    hint_weights = 3 * rng.normal([0.075, 0.15], 0.075)
    logits = np.tensordot(hint_weights, hints, 1)
    logits += 0.5 * scale * rng.normal(size=classes) / np.sqrt(2)
    for block, share in zip(blocks, shares, strict=True):
        centred = block - block.mean(axis=0)
        weights = scale * np.sqrt(share / 2) * rng.normal(size=(block.shape[1], classes))
        logits += centred @ weights / np.sqrt((centred**2).sum(axis=1).mean())
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)

    edges = np.cumsum([0, 2, 5, 50])
    sources = (
        HintSource(name, weight, from_descriptions=False)
        for name, weight in {"plain": 0.075, "refined": 0.15}.items()
    )
    layout = Layout(tuple(Block(str(a), a, b) for a, b in pairwise(edges)), tuple(sources))
    domains = np.empty((rows, 0), object)
    items = Items(sparse.csr_array(np.hstack(blocks)), domains, hints=tuple(hints))
    model = HierarchicalLogistic(calibrate=False, chains=1, iter_sampling=8 * DRAWS, **priors)
    training = Training(items, y, classes, "complete", seed, layout)
    posterior = model_of(model).pose(training).solve(seed)
    found, likelihood = posterior.parameters(domains[:1]), log_likelihood(posterior)
    fractions, weights = found["block_fraction"].values, found["guess_weight"].values
    pairs = {
        "scale": (scale, found["scale"].values),
        "narrow block's share": (shares[0], fractions[:, 0]),
        "wide block's share": (shares[2], fractions[:, 2]),
        "plain hint's weight": (hint_weights[0], weights[:, 0]),
        "refined hint's weight": (hint_weights[1], weights[:, 1]),
        "log likelihood": (
            special.log_softmax(logits, axis=1)[np.arange(rows), y].sum(),
            likelihood,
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
    from matplotlib.figure import Figure

    given = arguments(__doc__, corpora=False)
    figure, rows = Figure(figsize=(12, 8.4), layout="constrained"), []
    cases = [
        ("domains, right priors", ranks, PRIORS, 400),
        ("domains, scale's prior 1.5 times too large", ranks, WRONG, 100),
        ("blocks and descriptions, right priors", block_ranks, PRIORS, 2000),
        ("blocks and descriptions, wrong priors", block_ranks, WRONG_BLOCKS, 100),
    ]
    for panel, (name, ranks_of, priors, runs) in zip(figure.subfigures(4), cases, strict=True):
        calls = (joblib.delayed(ranks_of)(seed, priors) for seed in range(runs))
        table = pd.DataFrame(joblib.Parallel(given.jobs)(calls))
        p_values = uniformity(table)
        rows += [{"case": name, "runs": runs, "quantity": q, "p": p} for q, p in p_values.items()]
        panel.suptitle(f"{name.capitalize()}: ranks in {runs} runs, and their 99% band")
        for axes, quantity in zip(panel.subplots(1, 6, sharey=True), table, strict=True):
            axes.axhspan(*stats.binom.interval(0.99, runs, 0.1), color="0.88")
            axes.hist(table[quantity], np.arange(0, DRAWS + 2, 4), rwidth=0.85)
            axes.set(xlabel=f"{quantity}\np = {p_values[quantity]:.2f}", xticks=[])
    publish(rows, "logistic_calibration")
    figure.savefig(RESULTS / "logistic_calibration.png", dpi=90)
