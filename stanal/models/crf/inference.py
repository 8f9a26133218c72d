"""Find the mode of crf.stan. The posterior draws from it only when it has to."""

import numpy as np

from stanal.arrays import Settings
from stanal.engine.runs import optimize
from stanal.models.crf.design import TaggedTraining
from stanal.models.crf.posterior import ChainPosterior, Mode
from stanal.models.crf.stan_data import for_mode
from stanal.models.settings import Effort, positive, sampler_settings, whole


def infer(training: TaggedTraining, settings: Settings, effort: Effort) -> ChainPosterior:
    """The mode is as quick to find as any shortcut would be, so the effort changes nothing."""
    steps, tolerance = whole("max_iter", settings["max_iter"], 1), positive(settings, "tol")
    sampler, chain = sampler_settings(settings), for_mode(training)
    if not len(training.tags):
        mode = Mode(chain.columns, np.zeros(len(chain.data["unit"])), 0.0, True)
        return ChainPosterior(training, mode, sampler)
    search = {"iter": steps, "tol_rel_obj": tolerance / np.finfo(float).eps}
    found = optimize("crf", chain.data | {"stamp": 0}, search)
    weights = chain.weights(found.variables["z"])
    mode = Mode(chain.columns, weights, -found.log_density, found.converged)
    return ChainPosterior(training, mode, sampler, stanfit=found.fit)
