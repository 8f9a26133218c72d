"""Run a program through cmdstanpy, for draws or for its mode, and read what it found."""

import io
import json
import logging
import multiprocessing
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import joblib
import numpy as np
import orjson
from cmdstanpy import (
    CmdStanLaplace,
    CmdStanMCMC,
    CmdStanMLE,
    CmdStanPathfinder,
    CmdStanVB,
    utils,
)
from cmdstanpy.utils import stancsv
from numpy.typing import ArrayLike

from stanal.engine.build import compiled
from stanal.engine.diagnostics import arviz_stats
from stanal.engine.scratch import Result, discard, run_in, scratch_folder
from stanal.engine.source import StanSource
from stanal.errors import InputError, StanError
from stanal.messages import bars_wanted

StanData: TypeAlias = dict[str, Any]  # numbers and arrays, by their names in the data block
RunOptions: TypeAlias = dict[str, Any]  # arguments of cmdstanpy's `sample` or `optimize`
StanFit: TypeAlias = CmdStanMCMC | CmdStanMLE | CmdStanLaplace | CmdStanPathfinder | CmdStanVB

# Options of `sample` for a run that draws only generated quantities. They undo those of NUTS.
FIXED_PARAMETERS: RunOptions = {
    **dict.fromkeys(["iter_warmup", "max_treedepth", "adapt_delta", "metric", "step_size"]),
    "fixed_param": True,
    "adapt_engaged": False,
}
_MANY_BYTES = 10_000_000  # of one chain's draws
_STATISTICS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


def _parse_csv(csv_bytes_list: list[bytes]) -> np.ndarray:
    """cmdstanpy would use polars, which is slow to import and whose threads fail after a fork."""
    is_first = os.getpid() == _FIRST_PROCESS and multiprocessing.parent_process() is None
    if is_first and sum(map(len, csv_bytes_list)) > _MANY_BYTES:
        return _cmdstanpy_parse_csv(csv_bytes_list)
    return (
        np.loadtxt(csv_bytes_list, delimiter=",", ndmin=2) if csv_bytes_list else np.empty((0, 0))
    )


_FIRST_PROCESS, _cmdstanpy_parse_csv = os.getpid(), stancsv.csv_bytes_list_to_numpy
stancsv.csv_bytes_list_to_numpy = _parse_csv


class Draws(NamedTuple):
    """Arrays that start with (chain, draw). The sampler's statistics have ArviZ's names."""

    variables: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]
    fit: StanFit


class Optimum(NamedTuple):
    variables: dict[str, np.ndarray]
    log_density: float
    converged: bool
    fit: StanFit


def sample(program: str | StanSource, data: StanData, options: RunOptions) -> CmdStanMCMC:
    progress = bars_wanted()
    cores = min(options["chains"], joblib.cpu_count())
    defaults: RunOptions = {"parallel_chains": cores, "show_progress": progress}
    model = compiled(program)
    method = partial(model.sample, **defaults | options)
    # What checks the draws of NUTS is imported while they are made.
    meanwhile = None if options.get("fixed_param") else arviz_stats
    return _run(method, data, f"sample {model.name}.stan", progress, meanwhile)


def optimize(program: str, data: StanData, options: RunOptions) -> Optimum:
    """Run L-BFGS from zero."""
    fixed: RunOptions = {"algorithm": "lbfgs", "inits": 0, "seed": 0, "require_converged": False}
    method = partial(compiled(program).optimize, **fixed | options)
    fit = _run(method, data, f"find the mode of {program}.stan", progress=False)
    with _hushed(progress=False):
        return Optimum(fit.stan_variables(), float(fit.optimized_params_np[0]), fit.converged, fit)


def read_draws(fit: StanFit) -> Draws:
    """An approximation's draws count as one chain, with no statistics."""
    if isinstance(fit, CmdStanLaplace | CmdStanPathfinder | CmdStanVB):
        return Draws({name: values[None] for name, values in fit.stan_variables().items()}, {}, fit)
    if not isinstance(fit, CmdStanMCMC):
        raise InputError(
            f"Expected posterior draws from cmdstanpy, not a {type(fit).__name__}. Pass the result "
            "of sample, pathfinder, laplace_sample or variational."
        )
    with _hushed(progress=False):
        variables = {
            name: values.reshape(fit.chains, fit.num_draws_sampling, *values.shape[1:])
            for name, values in fit.stan_variables().items()
        }
    found = fit.method_variables()
    if "divergent__" not in found or not found["stepsize__"].any():  # fixed_param
        return Draws(variables, {}, fit)
    statistics = {new: found[old][-fit.num_draws_sampling :].T for old, new in _STATISTICS.items()}
    statistics["diverging"] = statistics["diverging"].astype(bool)
    return Draws(variables, statistics, fit)


def _run(
    method: Callable[..., Result],
    data: StanData,
    aim: str,
    progress: bool,
    meanwhile: Callable[[], object] | None = None,
) -> Result:
    """Call cmdstanpy in a scratch folder, which is removed with its result, or at exit."""
    folder = scratch_folder()
    try:
        _write_data(folder / "data.json", data)
        # With a short `refresh`, Stan ends at its next report if this process is killed.
        call = partial(method, folder / "data.json", output_dir=folder, refresh=10)
        with _hushed(progress):
            fit = run_in(folder, call, meanwhile)
        (folder / "data.json").unlink()
    except BaseException as error:
        discard(folder)
        if isinstance(error, RuntimeError | OSError):
            reason = str(error).split("Command and output files")[0].strip()
            raise StanError(
                f"Stan could not {aim}. Check the priors, and that there is free memory and disk "
                f"space in {folder.parent}; `stanal doctor` mends a damaged CmdStan. "
                f"It said: {reason}"
            ) from error
        raise
    weakref.finalize(fit, shutil.rmtree, folder, ignore_errors=True)
    return fit


def _write_data(path: Path, data: StanData) -> None:
    """Many times as fast as cmdstanpy's writer, which can take longer than a short run."""
    path.write_bytes(orjson.dumps({name: _as_json(value) for name, value in data.items()}))


def _as_json(value: ArrayLike) -> orjson.Fragment:
    numbers = np.asarray(value)
    numbers = numbers.astype(np.int64 if numbers.dtype.kind in "biu" else float, order="C")
    if numbers.ndim and np.isfinite(numbers).all():  # for NaN and infinity, orjson writes null
        return orjson.Fragment(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY))
    return orjson.Fragment(json.dumps(numbers.tolist()))


@contextmanager
def _hushed(progress: bool) -> Iterator[None]:
    """Silence cmdstanpy's log, whose findings we report ourselves, and keep stdout for results."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = utils.get_logger()
    with ExitStack() as stack:
        logger.addFilter(drop)
        stack.callback(logger.removeFilter, drop)
        if progress:
            stack.enter_context(redirect_stdout(io.StringIO()))
        yield
