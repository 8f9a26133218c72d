"""Run crf.stan for its mode or for draws, and keep what it found as weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stanal.engine.optimizing import optimize
from stanal.engine.sampling import read_draws, sample
from stanal.errors import InputError
from stanal.models.crf.design import Columns, Sentences, Training
from stanal.models.crf.problem import Problem, for_mode, starting_points
from stanal.models.crf.weights import Weights, chains_by_domain
from stanal.models.posterior import spread_evenly
from stanal.models.settings import positive, whole
from stanal.selection import sequences

_MOST_DRAWN = 300_000_000  # numbers in one run; each takes about 30 bytes on its way from Stan


class Mode(NamedTuple):
    columns: Columns
    weights: np.ndarray
    objective: float  # minus the log likelihood, plus half the squared standardised weights
    converged: bool


class Run(NamedTuple):
    weights: np.ndarray  # (draws, weights): every chain's first draw, then every chain's second...
    chains: int
    statistics: dict[str, np.ndarray]  # (chain, draw)
    own: bool  # whether we ran it, and so can run it for longer
    fit: Any

    def first(self, count: int) -> np.ndarray:
        return self.weights[
            np.arange(count) if self.own else spread_evenly(len(self.weights), count)
        ]


def find_mode(training: Training, settings: Mapping[str, Any]) -> tuple[Mode, Any]:
    """The mode, and cmdstanpy's result unless there were no tags and so no search."""
    steps, tolerance = whole("max_iter", settings["max_iter"], 1), positive(settings, "tol")
    problem = for_mode(training)
    if not len(training.tags):
        return Mode(problem.columns, np.zeros(len(problem.data["unit"])), 0.0, True), None
    found = optimize("crf", problem.data, iter=steps, tol_rel_obj=tolerance / np.finfo(float).eps)
    weights = problem.weights(found.variables["z"])
    return Mode(problem.columns, weights, -found.log_density, found.converged), found.fit


def sampler_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    names = ["chains", "iter_warmup", "iter_sampling", "max_treedepth"]
    delta = settings["adapt_delta"]
    if not isinstance(delta, float) or not 0 < delta < 1:
        raise InputError(f"adapt_delta must lie between 0 and 1, not {delta!r}.")
    return {name: whole(name, settings[name], 1) for name in names} | {"adapt_delta": delta}


def check_size(weights: int, draws: int) -> None:
    if weights * draws > _MOST_DRAWN:
        raise InputError(
            f"{draws:,} draws of this model's {weights:,} weights would not fit in memory. Ask for "
            f"at most {_MOST_DRAWN // weights:,} in all (chains times iter_sampling, or draws), or "
            'select by the mode alone: draws="mode", or --strategy maxgec-map.'
        )


def draw(problem: Problem, mode: np.ndarray, seed: int, options: dict[str, Any]) -> Run:
    # The coordinates are scaled already, so the warm-up has only a step size to find.
    fixed = {"metric": "unit_e", "step_size": 0.1, "sig_figs": 6, "seed": seed}
    inits = starting_points(problem, mode, options["chains"], seed)
    inits_option = inits if len(inits) > 1 else inits[0]
    return read(
        problem, sample("crf", problem.data, inits=inits_option, **fixed | options), own=True
    )


def read(problem: Problem, fit: Any, own: bool) -> Run:
    draws = read_draws(fit)
    if not np.all(draws.variables.get("stamp_drawn") == problem.data["stamp"]):
        raise InputError(
            "This fit is for other data or another model. Sample the data from the latest "
            "stan_problem call on this estimator."
        )
    z = draws.variables["z"]
    weights = np.empty((z.shape[1], z.shape[0], z.shape[2]), dtype=np.float32)
    for index in range(len(weights)):
        weights[index] = problem.weights(z[:, index])
    return Run(weights.reshape(-1, z.shape[2]), len(z), draws.statistics, own, fit)


def plain_trouble(run: Run) -> str:
    """What even a run too short for R-hat can show to be wrong."""
    stuck = run.statistics["acceptance_rate"].mean(axis=1).min() < 0.2
    if not stuck and not run.statistics["diverging"].any():
        return ""
    return (
        f"These draws are not to be trusted: the sampler {'hardly moved' if stuck else 'diverged'}."
        " Raise iter_warmup and adapt_delta, or lower scale."
    )


def log_proba(sentences: Sentences, tags: np.ndarray, weights: Weights) -> np.ndarray:
    result = np.zeros((weights.count, len(sentences.domains)))
    for part in chains_by_domain(sentences, weights):
        result[:, part.sentences] = sequences.log_proba(part.chains, tags[part.tokens])
    return result
