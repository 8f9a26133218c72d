"""Simulation-based calibration of the parameters of guesses, predictors and the domains' offsets.

They are drawn from the priors as docs/methods.md states them. A wrong prior is the control.
"""

import joblib
import numpy as np
import pandas as pd
from scipy import sparse, special

from analysis.calibration.logistic_calibration import DRAWS, PRIORS, log_likelihood, uniformity
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic
from stanal.data.items import Items, Training
from stanal.estimators.base import model_of
from stanal.features.blocks import Layout
from stanal.models.calibrated import Balance

ROWS = 60


def guess_ranks(seed: int, exaggeration: float = 1.0) -> dict[str, int]:
    """Two sources, one with a confidence, and a predictor, in two domains."""
    rng, classes, domain = np.random.default_rng(seed), 2 + seed % 2, np.arange(ROWS) % 2
    frame = pd.DataFrame(rng.normal(size=(ROWS, 5)), columns=["x", "y", "z", "sure", "year"])
    frame[["a", "b"]] = rng.integers(classes, size=(ROWS, 2))
    columns = {"guess_columns": ["a", "b"], "confidence_columns": "sure"}
    estimator = HierarchicalLogistic(classes=range(classes), predictor_columns="year", **columns)
    estimator.set_params(calibrate=False, chains=1, iter_sampling=8 * DRAWS, **PRIORS)
    model, none = model_of(estimator), np.zeros(ROWS, dtype=int)
    training = model.read(frame, None, domain).training(
        np.arange(ROWS), none, np.arange(classes), "partial", seed
    )

    scale, shared = rng.lognormal(np.log(3), 0.35), rng.beta(6, 1.5)
    ratio, fractions = rng.lognormal(np.log(0.1), 0.75), rng.dirichlet([2, 0.5, 2])

    def normal(*shape: int) -> np.ndarray:
        return scale * rng.normal(size=(*shape, classes)) / np.sqrt(2)

    logits = (0.5 * normal() + ratio * normal(2))[domain]
    for block, fraction in zip(training.layout.blocks, fractions, strict=True):
        X = block.of(training.X).toarray()
        X = (X - X.mean(axis=0)) * np.sqrt(fraction / X.var(axis=0).sum())
        weights = shared**0.5 * normal(X.shape[1]) + (1 - shared) ** 0.5 * normal(2, X.shape[1])
        logits += np.einsum("nv,nvk->nk", X, weights[domain])
    lead = 3 * (0.7 + 0.4 * np.log(classes - 1))
    mean, sd = exaggeration * lead / 2**0.7, lead / 2**0.4
    overall = rng.normal(mean * np.array([1, 1, 0.45]), sd * np.array([0.5, 0.5, 0.6]))
    by_domain = overall + rng.normal(0, 0.3 * sd * np.array([1, 1, 0]), (2, 3))
    logits += np.einsum("nh,hnk->nk", by_domain[domain], training.items.hints)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)

    posterior = model.pose(training._replace(y=y)).solve(seed)
    found = {name: v.values for name, v in posterior.parameters(training.domains[:2]).items()}
    pairs = {
        "a vote's weight": (overall[0], found["guess_weight"][:, 0]),
        "a confidence's weight": (overall[2], found["guess_weight"][:, 2]),
        "a vote's weight in a domain": (by_domain[1, 1], found["domain_guess_weight"][:, 1, 1]),
        "the confusions' fraction": (fractions[1], found["block_fraction"][:, 1]),
        "the predictors' fraction": (fractions[2], found["block_fraction"][:, 2]),
        "log likelihood": (
            special.log_softmax(logits, axis=1)[np.arange(ROWS), y].sum(),
            log_likelihood(posterior),
        ),
    }
    return {name: int((draws[::8] < truth).sum()) for name, (truth, draws) in pairs.items()}


def offset_ranks(seed: int, exaggeration: float = 1.0) -> dict[str, int]:
    """Four domains with 20 labels each, and one with none. Ties, at zero, fall at random."""
    rng, classes = np.random.default_rng(seed), 2 + seed % 2
    domain, names = np.arange(80) % 4, np.array([*"abcde"], dtype=object)[:, None]
    has_one = rng.random((5, 1)) < rng.beta(0.5, 0.5)
    offsets = has_one * rng.normal(0, exaggeration * 1.5 / np.sqrt(2), (5, classes))
    logits = rng.normal(size=(80, classes))
    y = (logits + offsets[domain] + rng.gumbel(size=logits.shape)).argmax(axis=1)
    items = Items(sparse.csr_array((80, 1)), names[domain])
    labelled = Training(items, y, classes, "partial", seed, Layout.plain(1))
    draws = Balance.fit(logits, labelled).draws(names, 50 * DRAWS)[:, :DRAWS]
    gaps = np.diff(offsets[:, None, :2] - draws[:, :, :2])[:, :, 0]
    ranks = (gaps > 0).sum(axis=1) + rng.integers((gaps == 0).sum(axis=1) + 1)
    return {"a labelled domain's offset": int(ranks[0]), "a new domain's offset": int(ranks[4])}


if __name__ == "__main__":
    given, rows = arguments(__doc__, corpora=False), []
    cases = [
        ("guesses, right priors", guess_ranks, 1, 400),
        ("guesses, true weights twice the prior's", guess_ranks, 2, 60),
        ("offsets, right prior", offset_ranks, 1, 1000),
        ("offsets, true ones three times the prior's", offset_ranks, 3, 1000),
    ]
    for name, ranks_of, exaggeration, runs in cases:
        calls = (joblib.delayed(ranks_of)(seed, exaggeration) for seed in range(runs))
        p_values = uniformity(pd.DataFrame(joblib.Parallel(given.jobs)(calls)))
        rows += [{"case": name, "runs": runs, "quantity": q, "p": p} for q, p in p_values.items()]
    publish(rows, "side_calibration")
