"""Run a program through cmdstanpy, for draws or for its mode, and read what it found."""

import io
import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import joblib
import numpy as np
import orjson
import pandas as pd
from cmdstanpy import (
    CmdStanLaplace,
    CmdStanMCMC,
    CmdStanMLE,
    CmdStanPathfinder,
    CmdStanVB,
    utils,
)
from numpy.typing import ArrayLike

from stanal.arrays import Arrays
from stanal.engine.build import StanSource, compiled
from stanal.engine.scratch import Result, discard, run_in, scratch_folder
from stanal.errors import InputError, StanError
from stanal.messages import bars_wanted, filtered

StanData: TypeAlias = dict[str, Any]  # numbers and arrays, by their names in the data block
RunOptions: TypeAlias = dict[str, Any]  # arguments of cmdstanpy's `sample` or `optimize`
StanFit: TypeAlias = CmdStanMCMC | CmdStanMLE | CmdStanLaplace | CmdStanPathfinder | CmdStanVB

# Options of `sample` for a run that draws only generated quantities. They undo those of NUTS.
FIXED_PARAMETERS: RunOptions = {
    **dict.fromkeys(["iter_warmup", "max_treedepth", "adapt_delta", "metric", "step_size"]),
    "fixed_param": True,
    "adapt_engaged": False,
}
_IN_NEW_PROCESS = """
import pathlib, pickle, sys
path = pathlib.Path(sys.argv[1])
fit = pickle.loads(path.read_bytes())()
fit.stan_variables()  # reads the draws, which then travel with it
path.write_bytes(pickle.dumps(fit))
"""
_STATISTICS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


def _note_fork() -> None:
    global _polars_inherited
    _polars_inherited = "polars" in sys.modules


# cmdstanpy reads its files with polars if that is installed, and polars hangs after a fork.
_polars_inherited = "polars" in sys.modules and multiprocessing.parent_process() is not None
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class Draws(NamedTuple):
    """A run's variables and its sampler's statistics, as arrays that start with (chain, draw)."""

    variables: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]
    fit: StanFit


class Optimum(NamedTuple):
    """A program's variables at its mode."""

    variables: dict[str, np.ndarray]
    log_density: float
    converged: bool
    fit: StanFit


def sample(program: str | StanSource, data: StanData, options: RunOptions) -> CmdStanMCMC:
    """Compile a program if need be, and draw from it through cmdstanpy."""
    progress = bars_wanted()
    cores = min(options["chains"], joblib.cpu_count())
    defaults: RunOptions = {"parallel_chains": cores, "show_progress": progress}
    model = compiled(program)
    method = partial(model.sample, **defaults | options)
    return _run(method, data, f"sample {model.name}.stan", progress)


def optimize(program: str, data: StanData, options: RunOptions) -> Optimum:
    """Find a program's mode by L-BFGS, starting from zero."""
    fixed: RunOptions = {"algorithm": "lbfgs", "inits": 0, "seed": 0, "require_converged": False}
    method = partial(compiled(program).optimize, **fixed | options)
    fit = _run(method, data, f"find the mode of {program}.stan", progress=False)
    with _hushed(progress=False):
        return Optimum(fit.stan_variables(), float(fit.optimized_params_np[0]), fit.converged, fit)


def generate(program: StanSource, data: StanData, parameters: Arrays, name: str) -> np.ndarray:
    """Run a program's generated quantities on stored draws, and give one of them by draw.

    `parameters` has every variable of its parameters block, shaped (draws, ...). cmdstanpy takes
    draws only from the files of a run, so the executable is called directly.
    """
    executable, folder = compiled(program).exe_file, scratch_folder()
    draws, output = folder / "draws.csv", folder / "output.csv"
    command = [executable, "generate_quantities", f"fitted_params={draws}", "random", "seed=0"]
    command += ["data", f"file={folder / 'data.json'}", "output", f"file={output}", "sig_figs=9"]
    try:
        _write_data(folder / "data.json", data)
        _write_draws(draws, parameters)
        _check(run_in(folder, lambda: subprocess.run(command, capture_output=True)))
        table = pd.read_csv(output, comment="#", usecols=lambda c: c.split(".")[0] == name)
    except (RuntimeError, OSError) as error:
        raise StanError(
            f"Stan could not predict by {program.name}.stan. It said: {error}"
        ) from error
    finally:
        discard(folder)
    sizes = [int(size) for size in table.columns[-1].split(".")[1:]]
    return table.to_numpy().reshape(len(table), *sizes, order="F")


def read_draws(fit: StanFit) -> Draws:
    """Read a cmdstanpy result. An approximation's draws count as one chain, with no statistics."""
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
    columns = fit.method_variables()
    if "divergent__" not in columns or not columns["stepsize__"].any():  # fixed_param
        return Draws(variables, {}, fit)
    statistics = {
        new: columns[old][-fit.num_draws_sampling :].T for old, new in _STATISTICS.items()
    }
    statistics["diverging"] = statistics["diverging"].astype(bool)
    return Draws(variables, statistics, fit)


def _run(
    method: Callable[..., Result],
    data: StanData,
    aim: str,
    progress: bool,
) -> Result:
    """Call cmdstanpy in a scratch folder, which is removed with its result, or at exit."""
    folder = scratch_folder()
    try:
        _write_data(folder / "data.json", data)
        # With a short `refresh`, Stan ends at its next report if this process is killed.
        call = partial(method, folder / "data.json", output_dir=folder, refresh=10)
        if _polars_inherited:
            call = partial(_in_new_process, call, folder)
        with _hushed(progress):
            fit = run_in(folder, call)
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


def _in_new_process(call: Callable[[], Result], folder: Path) -> Result:
    """Call cmdstanpy in a fresh interpreter, for a forked worker in which it would hang."""
    path = folder / "call.pickle"
    path.write_bytes(pickle.dumps(call))
    _check(subprocess.run([sys.executable, "-P", "-c", _IN_NEW_PROCESS, path], capture_output=True))
    return pickle.loads(path.read_bytes())


def _check(process: subprocess.CompletedProcess[bytes]) -> None:
    if process.returncode:
        said = (process.stderr or process.stdout).decode(errors="replace").strip()
        raise RuntimeError("\n".join(said.splitlines()[-5:]))


def _write_data(path: Path, data: StanData) -> None:
    """Write Stan's JSON. cmdstanpy's own writer can take longer than a short run."""
    path.write_bytes(orjson.dumps({name: _as_json(value) for name, value in data.items()}))


def _as_json(value: ArrayLike) -> orjson.Fragment:
    numbers = np.asarray(value)
    real = np.float32 if numbers.dtype == np.float32 else float
    numbers = numbers.astype(np.int64 if numbers.dtype.kind in "biu" else real, order="C")
    if numbers.ndim and np.isfinite(numbers).all():  # for NaN and infinity, orjson writes null
        return orjson.Fragment(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY))
    return orjson.Fragment(json.dumps(numbers.tolist()))


@contextmanager
def _hushed(progress: bool) -> Iterator[None]:
    """Silence cmdstanpy's log, whose findings we report ourselves, and keep stdout for results."""
    muted = filtered(lambda _: False, utils.get_logger())
    with muted, redirect_stdout(io.StringIO()) if progress else nullcontext():
        yield


def _write_draws(path: Path, variables: Arrays) -> None:
    """Write draws as CmdStan does, with the first index of each variable changing fastest."""
    names = [
        ".".join([name, *(str(place + 1) for place in reversed(index))])
        for name, values in variables.items()
        for index in np.ndindex(values.shape[:0:-1])
    ]
    table = np.hstack([values.reshape(len(values), -1, order="F") for values in variables.values()])
    np.savetxt(path, table, "%.12g", ",", header=",".join(names), comments="")
