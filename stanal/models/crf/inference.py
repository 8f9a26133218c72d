"""Find the mode of crf.stan. The posterior draws from it only when it has to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, permutations

import numpy as np

from stanal.arrays import Settings, spread_evenly
from stanal.engine.runs import optimize
from stanal.engine.scratch import in_background
from stanal.models.crf.design import SHARES, TaggedTraining, chooses_share, distinct_domains
from stanal.models.crf.entities import SpanCalibration, entities
from stanal.models.crf.posterior import ChainPosterior, Mode
from stanal.models.crf.stan_data import for_mode
from stanal.models.crf.weights import log_proba
from stanal.models.settings import positive, sampler_settings, whole
from stanal.tags import Tag, spans

_FEWEST, _MOST = 10, 2000  # tagged sentences for cross-validation
_SURE = 2.5  # standard errors by which a larger share must predict better


def infer(training: TaggedTraining, settings: Settings, tags: Sequence[Tag] = ()) -> ChainPosterior:
    """Find the mode. Given the entity `tags` by their codes, calibrate its spans meanwhile."""
    if chooses_share(settings) and training.prior.pooling == "partial":
        training = training.with_share(_chosen_share(training, settings))
    if not tags or len(training.sentences.domains) < _FEWEST:
        return _at_mode(training, settings)
    with in_background(partial(_span_calibration, training, settings, tags)) as calibration:
        return replace(_at_mode(training, settings), span_calibration=calibration.result())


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
    halves = _halves(training)
    scores = (_held_out(halves, share, settings) for share in SHARES)
    for share, (own, larger) in zip(SHARES, pairwise(scores), strict=False):
        gains = larger - own
        if gains.mean() <= _SURE * gains.std() / np.sqrt(len(gains)):
            return share
    return SHARES[-1]


def _span_calibration(
    training: TaggedTraining, settings: Settings, tags: Sequence[Tag]
) -> SpanCalibration:
    """Fit it to the entities of each half of the sentences, as the other half predicts them."""
    proba, right = [], []
    for half, other in permutations(_halves(training)):
        predicted = entities(half.sentences, _at_mode(other, settings).at_mode, tags)
        for found, codes in zip(predicted, half.sentences.split(half.tags), strict=True):
            true = spans([tags[code] for code in codes])
            proba += [probability for _, probability in found]
            right += [span in true for span, _ in found]
    return SpanCalibration.fit(np.array(proba), np.array(right))


def _halves(training: TaggedTraining) -> tuple[TaggedTraining, TaggedTraining]:
    """Split the tagged sentences, or a sample of them, so that both halves have every domain."""
    _, domain = distinct_domains(training.sentences.domains)
    rows = np.argsort(domain, kind="stable")[spread_evenly(len(domain), min(len(domain), _MOST))]
    return training.take(rows[::2]), training.take(rows[1::2])


def _held_out(halves: tuple[TaggedTraining, ...], share: float, settings: Settings) -> np.ndarray:
    """The log probability of each sentence's tags, under the mode of the other half."""
    modes = (_at_mode(half.with_share(share), settings).at_mode for half in halves[::-1])
    pairs = zip(halves, modes, strict=True)
    return np.concatenate([log_proba(half.sentences, half.tags, mode)[0] for half, mode in pairs])
