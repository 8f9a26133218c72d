"""Simulation-based calibration of recall.stan, with finds drawn row by row as the docs state it."""

from unittest import mock

import joblib
import numpy as np
import pandas as pd
from scipy import special

from analysis.calibration.logistic_calibration import DRAWS, uniformity
from analysis.measuring import arguments, publish
from stanal.arrays import flat, spread_evenly
from stanal.errors import SamplerError
from stanal.models import recall

WRONG = {"unlike_prior": (0.001, 0.3), "decay_prior": (20, 0.3)}


def ranks(seed: int, priors: dict | None = None) -> dict[str, int]:
    rng = np.random.default_rng(seed)
    size, known, passed = int(10 ** rng.uniform(2, 4.5)), rng.integers(10), rng.integers(4)
    count, top = int(size * rng.uniform(0.05, 0.8)), min(0.01, 40 / size)
    level, t = rng.normal(-3, 2), (np.arange(size) + 0.5) / size
    power, decay, fraction = rng.lognormal(np.log([0.5, 5, 0.03]), [0.75, 1, 1])
    curve = special.expit(level - power * np.log((t + top) / (0.1 + top)) - decay * (t - 0.1))
    unlike = fraction * (curve.sum() + known + 15)
    has = rng.random(size) > (1 - curve) * np.exp(-unlike * 2 * (1 - t) / size)
    missed = has[count:].sum() + rng.binomial(passed, rng.random())
    try:
        with mock.patch.dict(recall.PRIORS, priors or {}):
            search = recall.Search(has[:count], size - count, int(known), int(passed))
            posterior = recall.RecallPosterior.fit(search, seed)
    except SamplerError:  # the run is refused, and gives no ranks
        return {}
    draws = {name: flat(each) for name, each in posterior.draws.variables.items()}
    pairs = {
        "the level": (draws["level"], level),
        "the power": (draws["log_power"], np.log(power)),
        "the decay": (draws["log_decay"], np.log(decay)),
        "the unlike rows": (draws["log_unlike"], np.log(fraction)),
        "the rows missed": (
            posterior.missed + rng.random(len(draws["level"])),
            missed + rng.random(),
        ),
    }
    picked = spread_evenly(len(draws["level"]), DRAWS)
    return {name: int((each[picked] < true).sum()) for name, (each, true) in pairs.items()}


if __name__ == "__main__":
    given, rows = arguments(__doc__, corpora=False), []
    for case, priors, runs in (("right priors", None, 400), ("wrong priors", WRONG, 40)):
        calls = (joblib.delayed(ranks)(seed, priors) for seed in range(runs))
        table = pd.DataFrame(joblib.Parallel(given.jobs)(calls)).dropna()
        counts = {"case": case, "runs": runs, "refused": runs - len(table)}
        rows += [counts | {"quantity": q, "p": p} for q, p in uniformity(table).items()]
    publish(rows, "recall_calibration")
