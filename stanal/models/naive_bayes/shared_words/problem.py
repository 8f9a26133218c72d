"""The data for naive_bayes.stan, and what is kept of its draws."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from stanal.engine.sampling import FIXED_PARAMETERS, Draws
from stanal.models.inputs import UNLABELLED
from stanal.models.naive_bayes import prevalence
from stanal.models.naive_bayes.counts import count
from stanal.models.naive_bayes.settings import Settings
from stanal.models.naive_bayes.shared_words.components import (
    Components,
    Guess,
    guess,
    merge_singles,
)
from stanal.models.posterior import Problem, Training, flat

_HURRIED_RUN = {"iter_warmup": 40, "iter_sampling": 100}


class Notes(NamedTuple):
    word_prior: np.ndarray | None
    components: list[Components]
    guesses: list[Guess]


def pose(training: Training, settings: Settings) -> Problem:
    counts, hierarchical = count(training.take(training.y != UNLABELLED)), settings.hierarchical
    word_prior, kappa_prior = settings.word_prior, settings.kappa_prior
    parts = []
    if hierarchical and word_prior is not None:
        parts = [merge_singles(counts.of_class(k), word_prior) for k in range(training.classes)]
    guesses = [guess(part, *kappa_prior) for part in parts]
    starts = np.cumsum([1] + [len(part.prior) for part in parts])
    data = {
        **prevalence.stan_data(counts, settings),
        "tokens": counts.tokens,
        "W": int(starts[-1] - 1),
        "width": np.diff(starts),
        "singles": _joined(part.singles for part in parts),
        "C": sum(len(part.cell_count) for part in parts),
        "cell_component": _joined(
            part.cell_component + start for part, start in zip(parts, starts, strict=False)
        ).astype(int),
        "cell_count": _joined(part.cell_count for part in parts),
        "word_prior": _joined(part.prior for part in parts),
        "kappa_prior": kappa_prior,
        **{name: _joined(getattr(g, name) for g in guesses) for name in Guess._fields},
    }
    run = _HURRIED_RUN | settings.run if settings.hurried else {}
    options = run if hierarchical else FIXED_PARAMETERS
    return Problem("naive_bayes", data, options, Notes(word_prior, parts, guesses))


def digest(problem: Problem, draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
    data, notes, found = problem.data, problem.notes, draws.variables
    arrays, checked = prevalence.digest(data, draws)
    if not data["H"]:
        return arrays if notes.word_prior is None else arrays | {"word_prior": notes.word_prior}, {}
    gamma_z = np.split(flat(found["gamma_z"]), np.cumsum(data["width"])[:-1], axis=1)
    moments = [
        _psi_moments(part, g, z, excess_z)
        for part, g, z, excess_z in zip(
            notes.components, notes.guesses, gamma_z, flat(found["excess_z"]).T, strict=True
        )
    ]
    arrays |= {
        "kappa": flat(found["kappa"]),
        "psi_mean": np.array([mean for mean, _ in moments]),
        "psi_variance": np.array([variance for _, variance in moments]),
    }
    return arrays, checked | {"kappa": found["kappa"]}


def _psi_moments(
    words: Components, g: Guess, z: np.ndarray, excess_z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every word's posterior mean and variance, splitting the merged component again."""
    logs = g.gamma_centre + g.gamma_unit * z + np.outer(np.tanh(excess_z / 4), g.gamma_slope)
    psi = softmax(logs, axis=1)
    first, second = psi.mean(axis=0), (psi**2).mean(axis=0)
    size, total = len(words.repeated), words.others.sum()
    is_repeated = np.zeros(size + len(words.others), dtype=bool)
    is_repeated[words.repeated] = True
    mean, square = np.empty(len(is_repeated)), np.empty(len(is_repeated))
    mean[is_repeated], square[is_repeated] = first[:size], second[:size]
    mean[~is_repeated] = first[-1] * words.others / total
    square[~is_repeated] = second[-1] * words.others * (words.others + 1) / (total * (total + 1))
    return mean, (square - mean**2).clip(0)


def _joined(pieces: Iterable[Any]) -> np.ndarray:
    return np.hstack([np.zeros(0), *pieces])
