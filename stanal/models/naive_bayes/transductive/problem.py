"""The data for transductive.stan, and what is kept of its draws."""

import math
from typing import Any, NamedTuple

import joblib
import numpy as np

from stanal.engine.sampling import FIXED_PARAMETERS, Draws
from stanal.errors import InputError
from stanal.models.inputs import UNLABELLED
from stanal.models.naive_bayes import rows
from stanal.models.naive_bayes.counts import count, row_levels, row_of_cells
from stanal.models.naive_bayes.settings import Settings
from stanal.models.naive_bayes.transductive.chains import alignments
from stanal.models.naive_bayes.transductive.held_out import compare_left_out
from stanal.models.naive_bayes.transductive.posterior import TransductivePosterior
from stanal.models.naive_bayes.transductive.starts import GUESSES, guesses
from stanal.models.posterior import Problem, Training, flat
from stanal.models.settings import whole

# Long rows freeze a chain, so many short chains see more of the posterior than a few long ones.
_FIXED_RUN = {"chains": 10, "iter_warmup": 10, "iter_sampling": 20}
_HURRIED_RUN = {"chains": 4, "iter_warmup": 10, "iter_sampling": 25}
# The hyperparameters mix slowly, so a small problem runs several sweeps for each draw kept.
_HIERARCHICAL_RUN = {"chains": 4, "iter_warmup": 40, "iter_sampling": 150}
_MOST_THINNING = 8
_WORK = 1_500_000  # of those sweeps together, in words visited
_SAMPLED = ("kappa", "class_prior")
_MOST_COUNTS = 150_000_000  # Stan holds three dense copies
_EXACT = 1_000_000  # whole numbers below this survive six significant figures


class Notes(NamedTuple):
    everything: Training
    settings: Settings
    order: np.ndarray  # for each of Stan's unlabelled rows, its place among ours
    thinning: int


def pose(training: Training, settings: Settings) -> Problem:
    run, thinning = _run(training, settings)
    known, classes = count(training), training.classes
    used = np.flatnonzero(np.bincount(training.X.indices, minlength=training.X.shape[1]))
    column = np.zeros(training.X.shape[1], dtype=int)
    column[used] = np.arange(1, len(used) + 1)
    assert settings.word_prior is not None
    unused = np.delete(settings.word_prior, used)  # these merge into one, exactly
    word_prior = np.append(settings.word_prior[used], [unused.sum()] if len(unused) else [])
    if known.labels.size * len(word_prior) > _MOST_COUNTS:
        raise InputError(
            f"{len(known.levels)} domains, {classes} classes and {len(used):,} words are too many "
            "for a transductive fit. Use fewer words, or pooling='complete'."
        )
    by_labels = np.argsort(-known.labels.sum(axis=1), kind="stable")
    place = np.argsort(by_labels)
    unlabelled = training.take(training.y == UNLABELLED)
    levels = place[np.searchsorted(known.levels, row_levels(unlabelled.domains, training.pooling))]
    order = np.argsort(levels, kind="stable")
    X, cells = unlabelled.X[order], known.words.tocoo()
    # With a row's cells in order of count, the processor predicts the inner loop's length.
    by_count = np.argsort(16 * row_of_cells(X) + X.data.clip(max=15).astype(int), kind="stable")
    data = {
        "H": int(settings.hierarchical),
        "K": classes,
        "D": len(known.levels),
        "V": len(word_prior),
        "labels": known.labels[by_labels],
        "L": cells.nnz,
        "known_domain": place[cells.row // classes] + 1,
        "known_class": cells.row % classes + 1,
        "known_word": column[cells.col],
        "known_count": cells.data,
        "U": len(order),
        "rows_before": np.searchsorted(levels[order], np.arange(len(known.levels) + 1)),
        "C": X.nnz,
        "cells_before": X.indptr,
        "word": column[X.indices[by_count]],
        "times": X.data[by_count].astype(int),
        "weight": settings.unlabelled_weight,
        "prevalence_prior": settings.prevalence_prior,
        "word_prior": word_prior,
        "strength_prior": settings.strength_prior,
        "kappa_prior": settings.kappa_prior,
        "S": GUESSES,
        "guess": guesses(training)[:, order] + 1,
        "warmup": run["iter_warmup"],
        "draws": run["iter_sampling"],
        "fast": 1,
        "digits": max(int(math.log(_EXACT, classes) - 1e-9), 1),
    }
    # The split into processes decides the seeds, so it must not depend on the machine.
    processes = 2 if settings.hierarchical and run["chains"] % 2 == 0 else 1
    options = {
        "chains": processes,
        "parallel_chains": min(processes, joblib.cpu_count()),
        "iter_sampling": run["chains"] // processes,
    }
    notes = Notes(training, settings, order, thinning)
    return Problem("transductive", data, FIXED_PARAMETERS | options, notes)


def digest(problem: Problem, draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
    everything, settings, order, thinning = problem.notes
    labels = _unpacked(problem.data, draws)[:, ::thinning, np.argsort(order)]
    arrays = {
        **rows.as_arrays(everything),
        "word_prior": settings.word_prior,
        "prevalence_prior": settings.prevalence_prior,
        "unlabelled_weight": np.array([settings.unlabelled_weight]),
    }
    if settings.hierarchical:
        arrays |= {name: flat(draws.variables[name])[:, ::thinning] for name in _SAMPLED}
    for members, renamed in list(alignments(labels, everything, settings.prevalence_prior)):
        for chain, names in enumerate(renamed):
            labels[chain][:, members] = names[labels[chain][:, members]]
            for name in _SAMPLED if settings.hierarchical else ():
                arrays[name][chain] = arrays[name][chain][:, np.argsort(names)]
    arrays["label_draws"] = labels
    arrays["left_out"] = compare_left_out(TransductivePosterior(everything, arrays))
    return arrays, {}


def _run(training: Training, settings: Settings) -> tuple[dict[str, int], int]:
    """How many chains and sweeps, and one in how many of those is kept."""
    thinning = 1
    if not settings.hierarchical:
        run = _FIXED_RUN
    elif settings.hurried:
        run = _HURRIED_RUN
    else:
        rows, features = training.X.shape
        work = training.X.sum() + 30 * rows + 12 * training.classes * features
        thinning = int(np.clip(_WORK // work, 1, _MOST_THINNING))
        run = {
            n: size * (1 if n == "chains" else thinning) for n, size in _HIERARCHICAL_RUN.items()
        }
    checked = {name: whole(name, value, 1) for name, value in (run | settings.run).items()}
    return checked, 1 if "iter_sampling" in settings.run else thinning


def _unpacked(data: dict[str, Any], draws: Draws) -> np.ndarray:
    """Shaped (chains, draws, rows)."""
    chains, length, classes = draws.variables["stamp_drawn"].size, data["draws"], data["K"]
    labels = np.empty((chains, length, data["U"]), dtype=np.min_scalar_type(classes))
    if data["U"]:
        packed = flat(draws.variables["packed"]).astype(np.int64)
        for draw in reversed(range(length)):  # the latest is the last digit
            slot = draw // data["digits"]
            packed[:, :, slot], labels[:, draw] = np.divmod(packed[:, :, slot], classes)
    return labels
