"""Simulation-based calibration of shares.stan, and of the shares and coefficients made from it.

Parameters and labels are drawn as the docs state the model. If all is right, the rank of each true
value among its draws is uniform. A true coefficient is drawn given every row's label, by a long
Metropolis chain that shares no code with stanal's Laplace approximation.
"""

from contextlib import suppress
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from scipy import special

from analysis.calibration.logistic_calibration import DRAWS, uniformity
from analysis.measuring import arguments, publish
from stanal.arrays import spread_evenly
from stanal.data.items import ClassSet, OneClass
from stanal.errors import SamplerError
from stanal.models import correction
from stanal.models.shares import Shares, group_design, regress

GROUPS, ROWS, AUDITED = 4, 150, [12, 12, 5, 0]
WRONG = {"bias_scale": 0.02, "tails": 100}  # as if the classifier had no bias


def labels_of(rng, proba, several, blocks, audit, explained_by) -> np.ndarray:
    """Draw each row's classes as a mask. `blocks` has columns, and their least scale of error."""
    floored = 0.99 * proba + 0.01 / proba.shape[1]
    logits = special.logit(floored) if several else np.log(floored)
    fitted = explained_by @ np.linalg.lstsq(explained_by, logits)[0]
    slope, classes = rng.normal(0.8, 0.5), proba.shape[1]
    true = logits.mean(axis=0) + 1.5 * rng.standard_t(4, classes)
    true = true + rng.normal(slope, 0.5) * (fitted - logits.mean(axis=0))
    for columns, least in blocks:
        scales = np.hypot(least, rng.lognormal(rng.normal(np.log(0.4), 1), 0.5, classes))
        centred = columns - columns[audit].mean(axis=0)
        true = true + centred @ (scales * rng.standard_t(4, (columns.shape[1], classes)))
        slope = slope + centred @ rng.normal(0, 0.4, (columns.shape[1], 1))
    true += slope * (logits - fitted)
    if several:
        return true + rng.logistic(size=true.shape) > 0
    return np.eye(classes, dtype=bool)[(true + rng.gumbel(size=true.shape)).argmax(axis=1)]


def audited(proba, has, several, audit, strata) -> correction.Audited:
    y, outcome = (
        has.astype(int) if several else has.argmax(axis=1),
        ClassSet if several else OneClass,
    )
    y[~audit] = -1
    return correction.Audited(
        outcome(has.shape[1]), proba, y, audit, strata, np.arange(len(y)), np.nan * proba
    )


def share_ranks(rng, seed: int) -> dict[str, int]:
    """Problems take turns at two classes, three, and sets of three. Two strata cross the groups."""
    classes, several = 2 + (seed % 3 > 0), seed % 3 == 2
    groups, strata = np.repeat(np.arange(GROUPS), ROWS), np.arange(GROUPS * ROWS) % 2
    said = rng.normal(size=(GROUPS, classes))[groups] + rng.normal(size=(len(groups), classes))
    proba = special.expit(said) if several else special.softmax(said, axis=1)
    audit = np.tile(np.arange(ROWS), GROUPS) < np.array(AUDITED)[groups]
    cells = np.eye(2 * GROUPS)[2 * groups + strata]
    blocks = [(np.eye(GROUPS)[groups], 0.8), (np.eye(2)[strata], 0.8), (cells, 0.3)]
    has = labels_of(rng, proba, several, blocks, audit, cells)
    design = group_design([("group", groups), ("strata", strata)], [])
    found = Shares(audited(proba, has, several, audit, strata), groups, design, False, seed)
    draws, truth = found.totals.values, has.reshape(GROUPS, ROWS, classes).sum(axis=1)
    draws = draws[spread_evenly(len(draws), DRAWS)]
    quantities = {
        "a group with 12 audit rows": lambda counts: counts[..., 0, 0],
        "a group with 5": lambda counts: counts[..., 2, 1],
        "a group with none": lambda counts: counts[..., 3, 0],
        "all the rows": lambda counts: counts[..., 0].sum(axis=-1),
        "the gap between two groups": lambda counts: counts[..., 0, 1] - counts[..., 1, 1],
    }
    # Counts can be equal, and such ties fall at random.
    return {
        name: int((of(draws) + rng.random(DRAWS) < of(truth) + rng.random()).sum())
        for name, of in quantities.items()
    }


def coefficient_ranks(rng, seed: int) -> dict[str, int]:
    """The terms are a yes or no and a number, on the scales that stanal would give them."""
    size, number = GROUPS * ROWS, rng.normal(size=(GROUPS * ROWS // 2, 2))
    number = (number - number.mean(axis=0)).ravel()  # and so orthogonal to the other term
    terms = np.column_stack([np.arange(size) % 2 - 0.5, number / 2 / number.std()])
    X, audit = np.column_stack([np.ones(size), terms]), np.arange(size) < 40
    said = special.expit(terms @ rng.normal(size=2) + 1.5 * rng.normal(size=size))
    proba = np.column_stack([1 - said, said])
    has = labels_of(rng, proba, False, [(np.sqrt(2) * terms, 0.8)], audit, X)
    rows = audited(proba, has, False, audit, np.zeros(size, dtype=int))
    draws = regress(rows, X, seed).coefficients.likely
    below = draws[spread_evenly(len(draws), DRAWS)] < metropolis(rng, X, has[:, 1])
    names = ["an intercept", "the coefficient of a yes or no", "that of a number"]
    return dict(zip(names, below.sum(axis=0).tolist(), strict=True))


def metropolis(rng, X: np.ndarray, y: np.ndarray, steps: int = 3000) -> np.ndarray:
    def density(beta: np.ndarray) -> float:
        return y @ X @ beta - np.logaddexp(0, X @ beta).sum() - ((beta / [10, 5, 5]) ** 2).sum() / 2

    beta, height = np.zeros(3), -np.inf
    for step in rng.normal(size=(steps, 3)) * rng.choice([0.1, 0.4], (steps, 1)):
        if np.log(rng.random()) < (proposed := density(beta + step)) - height:
            beta, height = beta + step, proposed
    return beta


def ranks(seed: int, priors: dict | None = None) -> dict[str, int]:
    rng = np.random.default_rng(seed)
    with mock.patch.dict(correction.PRIORS, priors or {}), suppress(*[SamplerError] * bool(priors)):
        return share_ranks(rng, seed) | coefficient_ranks(rng, seed)
    return {}  # under wrong priors the sampler may fail its checks, and then gives no ranks


if __name__ == "__main__":
    given, rows = arguments(__doc__, corpora=False), []
    for case, priors, runs in (("right priors", None, 240), ("wrong priors", WRONG, 30)):
        calls = (joblib.delayed(ranks)(seed, priors) for seed in range(runs))
        table = pd.DataFrame(joblib.Parallel(given.jobs)(calls)).dropna()
        counts = {"case": case, "runs": runs, "refused": runs - len(table)}
        rows += [counts | {"quantity": q, "p": p} for q, p in uniformity(table).items()]
    publish(rows, "share_calibration")
