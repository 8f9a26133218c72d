"""The data for transductive.stan, and the labels that it draws."""

import math
from functools import partial

import joblib
import numpy as np

from stanal.arrays import flat
from stanal.engine.runs import FIXED_PARAMETERS, Draws, StanData
from stanal.errors import InputError
from stanal.models.items import UNLABELLED, Training
from stanal.models.naive_bayes.chains import alignments, compare_left_out
from stanal.models.naive_bayes.counts import count, row_levels, row_of_cells, rows_as_arrays
from stanal.models.naive_bayes.described import strays
from stanal.models.naive_bayes.settings import Variant
from stanal.models.naive_bayes.starts import GUESSES, guesses
from stanal.models.naive_bayes.transductive import (
    TransductivePosterior,
    membership,
    weighted_counts,
)
from stanal.models.settings import LONGER, longer_run, whole
from stanal.models.stan_problem import StanProblem

# Long rows freeze a chain, so many short chains see more of the posterior than a few long ones.
_FIXED_RUN = {"chains": 10, "iter_warmup": 10, "iter_sampling": 20}
_SHORT_RUN = {"chains": 4, "iter_warmup": 10, "iter_sampling": 25}
# The hyperparameters mix slowly, so a small problem runs several sweeps for each draw kept.
_HIERARCHICAL_RUN = {"chains": 4, "iter_warmup": 40, "iter_sampling": 150}
_MOST_THINNING = 8
_WORK = 1_500_000  # of those sweeps together, in words visited
_SAMPLED = ("kappa", "class_prior")
_MOST_COUNTS = 150_000_000  # Stan holds two dense copies
_EXACT = 1_000_000  # whole numbers below this survive six significant figures


def pose(training: Training, variant: Variant) -> StanProblem[TransductivePosterior]:
    run, thinning = _run(training, variant)
    known, classes = count(training), training.classes
    used = np.flatnonzero(np.bincount(training.X.indices, minlength=training.X.shape[1]))
    column = np.zeros(training.X.shape[1], dtype=int)
    column[used] = np.arange(1, len(used) + 1)
    assert variant.word_prior is not None
    unused = np.delete(variant.word_prior, used)  # these merge into one, exactly
    word_prior = np.append(variant.word_prior[used], [unused.sum()] if len(unused) else [])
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
        "H": int(variant.hierarchical),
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
        "weight": variant.unlabelled_weight,
        "prevalence_prior": variant.prevalence_prior,
        "word_prior": word_prior,
        "strength_prior": variant.strength_prior,
        "kappa_prior": variant.kappa_prior,
        "S": GUESSES,
        "guess": guesses(training)[:, order] + 1,
        "warmup": run["iter_warmup"],
        "draws": run["iter_sampling"],
        "use_cpp": 1,
        "digits": max(int(math.log(_EXACT, classes) - 1e-9), 1),
    }
    # The split into processes decides the seeds, so it must not depend on the machine.
    processes = 2 if variant.hierarchical and run["chains"] % 2 == 0 else 1
    options = {
        "chains": processes,
        "parallel_chains": min(processes, joblib.cpu_count()),
        "iter_sampling": run["chains"] // processes,
    }
    posterior_from = partial(_posterior, training, variant, data, order, thinning)
    return StanProblem(
        "transductive", data, variant.options | FIXED_PARAMETERS | options, posterior_from
    )


def _posterior(
    everything: Training,
    variant: Variant,
    data: StanData,
    order: np.ndarray,
    thinning: int,
    draws: Draws,
) -> TransductivePosterior:
    """`order` has the place among our unlabelled rows of each of Stan's."""
    assert variant.word_prior is not None
    labels = _unpacked(data, draws)[:, ::thinning, np.argsort(order)]
    arrays = {
        **rows_as_arrays(everything),
        "word_prior": variant.word_prior,
        "prevalence_prior": variant.prevalence_prior,
        "unlabelled_weight": np.array([variant.unlabelled_weight]),
    }
    if variant.hierarchical:
        arrays |= {name: flat(draws.variables[name])[:, ::thinning] for name in _SAMPLED}
    for members, renamed in list(alignments(labels, everything, variant.prevalence_prior)):
        for chain, names in enumerate(renamed):
            labels[chain][:, members] = names[labels[chain][:, members]]
            for name in _SAMPLED if variant.hierarchical else ():
                arrays[name][chain] = arrays[name][chain][:, np.argsort(names)]
    arrays["label_draws"] = labels
    counts = weighted_counts(everything, arrays, flat(labels))
    arrays["left_out"] = compare_left_out(everything, arrays, counts)
    if strays(everything, membership(everything, flat(labels))):
        arrays["strays"] = np.ones(1)
    return TransductivePosterior.of(everything, arrays, draws.fit)


def _run(training: Training, variant: Variant) -> tuple[dict[str, int], int]:
    """How many chains and sweeps, and one in how many of those is kept."""
    thinning = 1
    if not variant.hierarchical:
        run = _FIXED_RUN
    elif variant.effort.quick:
        run = _SHORT_RUN
    else:
        rows, features = training.X.shape
        work = training.X.sum() + 30 * rows + 12 * training.classes * features
        thinning = int(np.clip(_WORK // work, 1, _MOST_THINNING))
        run = {
            n: size * (1 if n == "chains" else thinning) for n, size in _HIERARCHICAL_RUN.items()
        }
    checked = {name: whole(name, value, 1) for name, value in (run | variant.run).items()}
    if variant.effort.longer:
        longer = longer_run(variant.options | checked, run)
        return {name: int(longer.get(name, checked[name])) for name in run}, LONGER * thinning
    return checked, 1 if "iter_sampling" in variant.run else thinning


def _unpacked(data: StanData, draws: Draws) -> np.ndarray:
    """Shaped (chains, draws, rows)."""
    chains, length, classes = draws.variables["stamp_drawn"].size, data["draws"], data["K"]
    labels = np.empty((chains, length, data["U"]), dtype=np.min_scalar_type(classes))
    if data["U"]:
        packed = flat(draws.variables["packed"]).astype(np.int64)
        for draw in reversed(range(length)):  # the latest is the last digit
            slot = draw // data["digits"]
            packed[:, :, slot], labels[:, draw] = np.divmod(packed[:, :, slot], classes)
    return labels
