"""Choose between NUTS and the approximation, and fit."""

from dataclasses import replace

import numpy as np

from stanal.arrays import Settings
from stanal.cores import one_thread
from stanal.messages import log
from stanal.models.domains import cell_names
from stanal.models.items import Training
from stanal.models.logistic import nuts
from stanal.models.logistic.approximation import approximate
from stanal.models.logistic.posterior import LogisticPosterior
from stanal.models.logistic.set_calibration import with_pool_threshold
from stanal.models.outcomes import ClassSet
from stanal.models.settings import Effort, nuts_options, one_of, sampler_settings

_METHODS = ("auto", "nuts", "approximate")
_MOST_WORK, _MOST_WORK_TO_SELECT = 4e6, 1.2e6  # multiplications in a gradient, for "auto"
_SHORT_RUN = {"iter_warmup": 40, "iter_sampling": 150, "adapt_delta": 0.65}
SHORTENED = ("method", *_SHORT_RUN)  # the settings that a shortcut may change


def infer(training: Training, settings: Settings, effort: Effort) -> LogisticPosterior:
    unshortened, settings = settings, _with_shortcuts(settings, effort)
    sampler_settings(settings)  # a mistake in them shows whichever method is used
    method, labels = one_of(settings, "method", _METHODS), int(training.known.sum())
    most = _MOST_WORK_TO_SELECT if effort.quick else _MOST_WORK
    if method == "auto" and labels and _work(training, labels) >= most:
        log.info(
            f"With {labels:,} labels and {training.classes} classes NUTS would be slow, so a "
            "normal approximation takes over. Set method=nuts to insist on NUTS."
        )
        method = "approximate"
    with one_thread():
        if method == "approximate" and labels:
            return with_pool_threshold(approximate(training, settings), training)
        problem = nuts.pose(training, settings)
    posterior, longer = problem.solve(training.seed), nuts_options(unshortened)
    if posterior.trouble(effort) and longer != problem.options:  # the short run fell short
        return replace(problem, options=longer).solve(training.seed)
    return posterior


def _with_shortcuts(settings: Settings, effort: Effort) -> Settings:
    shortcuts: dict[str, object] = {}
    if effort.quick:
        shortcuts |= _SHORT_RUN
    if effort.steady:
        shortcuts["method"] = "approximate"
    return {**settings, **{k: v for k, v in shortcuts.items() if k not in effort.insisted}}


def _work(training: Training, labels: int) -> int:
    """About how many multiplications one of Stan's gradients takes."""
    terms = 1 + training.domains.shape[1] * (training.pooling == "partial")
    cells = (
        1 if training.pooling == "complete" else len(np.unique(cell_names(training.domains))) + 1
    )
    columns = min(labels * -(-terms // 2), training.columns.given.stop * cells)
    logits = len(training.outcome.contrasts)
    if logits > 1:  # the blocks' shares then rest on many coefficients, and mix slowly
        columns *= len(training.columns.blocks)
    if isinstance(training.outcome, ClassSet):  # and so does the total scale
        columns *= 3
    # Each coefficient also costs about as much as a hundred multiplications, and each label's
    # draws take memory however few the features are.
    return (labels + 100) * max(columns, min(labels, 400)) * logits
