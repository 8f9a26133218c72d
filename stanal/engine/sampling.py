"""Run a compiled program, and read what it drew."""

import io
import json
import logging
import shutil
import weakref
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cmdstanpy
import joblib
import numpy as np

from stanal.engine.build import compiled
from stanal.engine.cache import discard, scratch_folder
from stanal.errors import InputError, StanError
from stanal.messages import bars_wanted

# Options of `sample` for a run that draws only generated quantities. They undo those of NUTS.
FIXED_PARAMETERS: dict[str, Any] = {
    **dict.fromkeys(["iter_warmup", "max_treedepth", "adapt_delta", "metric", "step_size"]),
    "fixed_param": True,
    "adapt_engaged": False,
}
_STATISTICS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


class Draws(NamedTuple):
    """Arrays that start with (chain, draw). The sampler's statistics have ArviZ's names."""

    variables: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]


def sample(program: str, data: Mapping[str, Any], **options: Any) -> cmdstanpy.CmdStanMCMC:
    """Call cmdstanpy's `sample`. The output files are removed with the result, or at exit."""
    model = compiled(program)
    folder = scratch_folder()
    options.setdefault("parallel_chains", min(options["chains"], joblib.cpu_count()))
    try:
        write_data(folder / "data.json", data)
        with hushed(progress := bars_wanted()):
            run = partial(
                model.sample,
                folder / "data.json",
                output_dir=folder,
                show_progress=progress,
                refresh=10,  # a sampler whose parent was killed ends at its next report
                **options,
            )
            fit = _stoppable(run, folder)
        (folder / "data.json").unlink()
    except BaseException as error:
        discard(folder)
        if isinstance(error, RuntimeError | OSError):
            reason = str(error).split("Command and output files")[0].strip()
            raise StanError(
                f"Stan could not sample {program}.stan. Check the priors, and that there is free "
                f"memory and disk space in {folder.parent}. It said: {reason}"
            ) from error
        raise
    weakref.finalize(fit, shutil.rmtree, folder, ignore_errors=True)
    return fit


def _stoppable(run: Callable[[], Any], folder: Path) -> Any:
    """Stopped while it starts its chains, cmdstanpy would wait for them all to finish."""
    worker = ThreadPoolExecutor(1)
    future = worker.submit(run)
    try:
        while not wait([future], 0.2).done:  # in steps, so that a signal is always seen
            pass
        return future.result()
    finally:
        while not future.done():
            discard(folder)
            wait([future], 0.1)
        worker.shutdown()


def write_data(path: Path, data: Mapping[str, Any]) -> None:
    """Several times as fast as cmdstanpy's writer, which can take longer than a short run."""
    path.write_text(json.dumps(data, default=lambda array: (1 * array).tolist()))


def read_draws(fit: Any) -> Draws:
    """Read a cmdstanpy result. An approximation's draws count as one chain, with no statistics."""
    if isinstance(fit, cmdstanpy.CmdStanMCMC):
        with hushed(False):
            variables = {
                name: values.reshape(fit.chains, fit.num_draws_sampling, *values.shape[1:])
                for name, values in fit.stan_variables().items()
            }
        found = fit.method_variables()
        if "divergent__" not in found or not found["stepsize__"].any():  # fixed_param
            return Draws(variables, {})
        statistics = {
            new: found[old][-fit.num_draws_sampling :].T for old, new in _STATISTICS.items()
        }
        statistics["diverging"] = statistics["diverging"].astype(bool)
        return Draws(variables, statistics)
    if isinstance(
        fit, cmdstanpy.CmdStanLaplace | cmdstanpy.CmdStanPathfinder | cmdstanpy.CmdStanVB
    ):
        return Draws({name: values[None] for name, values in fit.stan_variables().items()}, {})
    raise InputError(
        f"Expected posterior draws from cmdstanpy, not a {type(fit).__name__}. Pass the result "
        "of sample, pathfinder, laplace_sample or variational."
    )


@contextmanager
def hushed(progress: bool) -> Iterator[None]:
    """Silence cmdstanpy's log, whose findings we report ourselves, and keep stdout for results."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = cmdstanpy.utils.get_logger()
    with ExitStack() as stack:
        logger.addFilter(drop)
        stack.callback(logger.removeFilter, drop)
        if progress:
            stack.enter_context(redirect_stdout(io.StringIO()))
        yield
