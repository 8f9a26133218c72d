"""Find the mode of crf.stan. The posterior draws from it only when it has to."""

from itertools import pairwise

import numpy as np

from stanal.arrays import Settings, spread_evenly
from stanal.engine.runs import optimize
from stanal.models.crf.design import SHARES, TaggedTraining, chooses_share, distinct_domains
from stanal.models.crf.posterior import ChainPosterior, Mode
from stanal.models.crf.stan_data import for_mode
from stanal.models.crf.weights import log_proba
from stanal.models.settings import Effort, positive, sampler_settings, whole

_FEWEST, _MOST = 10, 2000  # tagged sentences that choose the domains' share
_SURE = 2.5  # standard errors by which a larger share must predict better


def infer(training: TaggedTraining, settings: Settings, effort: Effort) -> ChainPosterior:
    """The mode is as quick to find as any shortcut would be, so the effort changes nothing."""
    if chooses_share(settings) and training.prior.pooling == "partial":
        training = training.with_share(_chosen_share(training, settings))
    return _at_mode(training, settings)


def _at_mode(training: TaggedTraining, settings: Settings) -> ChainPosterior:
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


def _chosen_share(training: TaggedTraining, settings: Settings) -> float:
    """The least share, unless a larger one clearly predicts held-out sentences better.

    A share that is too large costs most in the domains with few tags, which have no say here.
    """
    cells, domain = distinct_domains(training.sentences.domains)
    if len(cells) < 2 or len(domain) < _FEWEST:
        return SHARES[0]
    rows = np.argsort(domain, kind="stable")[spread_evenly(len(domain), min(len(domain), _MOST))]
    halves = training.take(rows[::2]), training.take(rows[1::2])
    scores = (_held_out(halves, share, settings) for share in SHARES)
    for share, (own, larger) in zip(SHARES, pairwise(scores), strict=False):
        gains = larger - own
        if gains.mean() <= _SURE * gains.std() / np.sqrt(len(gains)):
            return share
    return SHARES[-1]


def _held_out(halves: tuple[TaggedTraining, ...], share: float, settings: Settings) -> np.ndarray:
    """The log probability of each sentence's tags, under the mode of the other half."""
    modes = (_at_mode(half.with_share(share), settings).at_mode for half in halves[::-1])
    pairs = zip(halves, modes, strict=True)
    return np.concatenate([log_proba(half.sentences, half.tags, mode)[0] for half, mode in pairs])
