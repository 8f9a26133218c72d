"""Simulation-based calibration of coders.stan, and of the items' probabilities made from it.

Parameters, true classes and votes are drawn as the docs state the model. Problems take turns at two
classes, three, and so many that the coders err evenly.
"""

from unittest import mock

import joblib
import numpy as np
import pandas as pd
from scipy import special

from analysis.calibration.logistic_calibration import DRAWS, uniformity
from analysis.measuring import arguments, publish
from stanal.arrays import flat, spread_evenly
from stanal.errors import SamplerError
from stanal.models import coders

ITEMS, CODERS, REVIEWED = 60, 4, 3
WRONG = {"spread_prior": (0.05, 0.1), "least_spread": 0.05, "trust_prior": (1, 10)}


def drawn(rng, chances: np.ndarray) -> np.ndarray:
    return (np.log(chances) + rng.gumbel(size=chances.shape)).argmax(axis=-1)


def ranks(seed: int, priors: dict | None = None) -> dict[str, int]:
    rng, classes = np.random.default_rng(seed), (2, 3, coders.MOST_CLASSES + 1)[seed % 3]
    typical, spread = rng.normal(np.log(4 * (classes - 1)), 1), rng.lognormal(np.log(0.6), 0.7)
    skill = typical + np.hypot(0.3, spread) * rng.standard_t(4, CODERS)
    is_wrong, prevalence = ~np.eye(classes, dtype=bool), np.full(classes, 1 / classes)
    odds = -skill[:, None, None] * is_wrong
    if classes <= coders.MOST_CLASSES:
        distance, lean = rng.normal(0, 0.25, is_wrong.shape), rng.normal(0, 0.4, (CODERS, classes))
        odds *= 1 + distance - distance[is_wrong].mean()
        odds += (lean[:, None] - lean[:, :, None] + rng.normal(0, 0.4, odds.shape)) * is_wrong
        prevalence = rng.dirichlet(np.ones(classes))
    confusions, trust = special.softmax(odds, axis=2), rng.beta(3, 1)
    proba = special.softmax(2 * rng.normal(size=(ITEMS, classes)), axis=1)
    truth = drawn(rng, trust * proba + (1 - trust) * prevalence)
    is_given = rng.random((ITEMS, CODERS)) < 0.4
    is_given[np.arange(ITEMS), np.arange(ITEMS) % CODERS] = True
    item, coder = np.nonzero(is_given)
    votes = coders.Votes(item, coder, drawn(rng, confusions[coder, truth[item]]))
    known = np.where(np.arange(ITEMS) < REVIEWED, truth, -1)
    try:
        with mock.patch.dict(coders.PRIORS, priors or {}):
            posterior = coders.CoderPosterior.fit(votes, classes, proba, known, seed)
    except SamplerError:  # the run is refused, and gives no ranks
        return {}

    draws = {name: flat(each) for name, each in posterior.draws.variables.items()}
    pairs = {
        "the typical skill": (draws["typical_skill"], typical),
        "the skills' spread": (draws["log_spread"], np.log(spread)),
        "a coder's skill": (draws["skill"][:, 0], skill[0]),
        "a coder's chance of being right": (draws["chances"][:, 1, 0], np.log(confusions[1, 0, 0])),
        "and of one mistake": (draws["chances"][:, 2, -1], np.log(confusions[2, -1, -2])),
        "the trust in the classifier": (draws["trust"], trust),
    }
    picked = spread_evenly(len(draws["trust"]), DRAWS)
    found = {name: int((each[picked] < true).sum()) for name, (each, true) in pairs.items()}
    # With the classes from the likeliest down, the true one's place in the distribution is uniform.
    chances = posterior.proba[-1]
    place = chances[chances > chances[truth[-1]]].sum() + rng.random() * chances[truth[-1]]
    return found | {"an item's class": int(place * (DRAWS + 1))}


if __name__ == "__main__":
    given, rows = arguments(__doc__, corpora=False), []
    for case, priors, runs in (("right priors", None, 300), ("wrong priors", WRONG, 30)):
        calls = (joblib.delayed(ranks)(seed, priors) for seed in range(runs))
        table = pd.DataFrame(joblib.Parallel(given.jobs)(calls)).dropna()
        counts = {"case": case, "runs": runs, "refused": runs - len(table)}
        rows += [counts | {"quantity": q, "p": p} for q, p in uniformity(table).items()]
    publish(rows, "coder_calibration")
