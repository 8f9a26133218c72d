"""Find the mode of a compiled program."""

import shutil
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import cmdstanpy
import numpy as np

from stanal.engine.build import compiled
from stanal.engine.cache import discard, scratch_folder
from stanal.engine.sampling import hushed, write_data
from stanal.errors import StanError


class Mode(NamedTuple):
    fit: cmdstanpy.CmdStanMLE
    variables: dict[str, np.ndarray]
    log_density: float
    converged: bool


def optimize(program: str, data: Mapping[str, Any], **options: Any) -> Mode:
    """Run L-BFGS from zero. The output files are removed with the result, or at exit."""
    model = compiled(program)
    folder = scratch_folder()
    try:
        write_data(folder / "data.json", data)
        with hushed(False):
            fit = model.optimize(
                folder / "data.json",
                output_dir=folder,
                algorithm="lbfgs",
                inits=0,
                seed=0,
                require_converged=False,
                refresh=10,  # an optimiser whose parent was killed ends at its next report
                **options,
            )
            mode = Mode(fit, fit.stan_variables(), float(fit.optimized_params_np[0]), fit.converged)
        (folder / "data.json").unlink()
    except BaseException as error:
        discard(folder)
        if isinstance(error, RuntimeError | OSError):
            raise StanError(
                f"Stan could not find the mode of {program}.stan. Check the priors, and that "
                f"there is free memory and disk space in {folder.parent}. It said: {error}"
            ) from error
        raise
    weakref.finalize(fit, shutil.rmtree, folder, ignore_errors=True)
    return mode
