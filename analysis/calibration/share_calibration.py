"""Simulation-based calibration of shares.stan, and of the counts that are made from its draws.

Parameters and labels are drawn as the docs state the model. If all is right, the rank of each true
count among its draws is uniform.
"""

from unittest import mock

import joblib
import numpy as np
import pandas as pd
from scipy import special

from analysis.calibration.logistic_calibration import DRAWS, uniformity
from analysis.measuring import arguments, publish
from stanal.arrays import spread_evenly
from stanal.data.outcomes import ClassSet, OneClass
from stanal.models import shares

DOMAINS, ROWS, AUDITED = 4, 150, [12, 12, 5, 0]
WRONG = {"least_error": 0.01, "error_prior": (0.05, 0.1)}


def ranks(seed: int, priors: dict | None = None) -> dict[str, int]:
    """Problems take turns at two classes, three, and sets of three."""
    rng, classes, several = np.random.default_rng(seed), 2 + (seed % 3 > 0), seed % 3 == 2
    domains = np.repeat(np.arange(DOMAINS), ROWS)
    said = rng.normal(size=(DOMAINS, classes))[domains] + rng.normal(size=(len(domains), classes))
    proba = special.expit(said) if several else special.softmax(said, axis=1)
    floored = 0.99 * proba + 0.01 / classes
    logits = special.logit(floored) if several else np.log(floored)
    means = logits.reshape(DOMAINS, ROWS, classes).mean(axis=1)

    slope = rng.normal(0.8, 0.5)
    scales = rng.lognormal(rng.normal(np.log(0.4), 1), 0.5, classes)
    errors = np.hypot(0.6, scales) * rng.standard_t(4, (DOMAINS, classes))
    intercepts = means.mean(axis=0) + 1.5 * rng.standard_t(4, classes) + errors - errors.mean(0)
    intercepts += rng.normal(slope, 0.5) * (means - means.mean(axis=0))
    true = intercepts[domains] + slope * (logits - means[domains])
    if several:
        y = has = (true + rng.logistic(size=true.shape) > 0).astype(int)
    else:
        y = (true + rng.gumbel(size=true.shape)).argmax(axis=1)
        has = np.eye(classes)[y]

    audit = np.tile(np.arange(ROWS), DOMAINS) < np.array(AUDITED)[domains]
    shown, outcome = y.copy(), (ClassSet if several else OneClass)(classes)
    shown[~audit] = -1
    with mock.patch.dict(shares.PRIORS, priors or {}):
        rows = shares.Population(outcome, proba, domains, shown, audit * 1.0, np.ones(len(y)))
        draws = shares.count_draws(rows, seed).likely
    truth = has.reshape(DOMAINS, ROWS, classes).sum(axis=1)
    draws = draws[spread_evenly(len(draws), DRAWS)]
    quantities = {
        "a domain with 12 audit rows": lambda counts: counts[..., 0, 0],
        "a domain with 5": lambda counts: counts[..., 2, 1],
        "a domain with none": lambda counts: counts[..., 3, 0],
        "all the rows": lambda counts: counts[..., 0].sum(axis=-1),
        "the gap between two domains": lambda counts: counts[..., 0, 1] - counts[..., 1, 1],
    }
    # Counts can be equal, and such ties fall at random.
    return {
        name: int((of(draws) + rng.random(DRAWS) < of(truth) + rng.random()).sum())
        for name, of in quantities.items()
    }


if __name__ == "__main__":
    given, rows = arguments(__doc__, corpora=False), []
    for case, priors, runs in (("right priors", None, 900), ("errors too small", WRONG, 300)):
        calls = (joblib.delayed(ranks)(seed, priors) for seed in range(runs))
        p_values = uniformity(pd.DataFrame(joblib.Parallel(given.jobs)(calls)))
        rows += [{"case": case, "runs": runs, "quantity": q, "p": p} for q, p in p_values.items()]
    publish(rows, "share_calibration")
