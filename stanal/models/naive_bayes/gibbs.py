"""The data for transductive.stan, the labels that its chains start from, and those it draws."""

import math
from collections.abc import Iterator
from functools import partial

import joblib
import numpy as np
from scipy import optimize, sparse

from stanal.arrays import flat, unit
from stanal.data.items import UNLABELLED, Training, frequencies
from stanal.data.noise import key_of
from stanal.engine.runs import FIXED_PARAMETERS, Draws, StanData
from stanal.errors import InputError
from stanal.features.matrices import leading_directions, tfidf
from stanal.models.model import Sampler, StanProblem
from stanal.models.naive_bayes.counts import (
    Priors,
    count,
    is_hierarchical,
    row_levels,
    row_of_cells,
    strays,
)
from stanal.models.naive_bayes.transductive import (
    GibbsDraws,
    TransductivePosterior,
    compare_left_out,
    membership,
)

# Long rows freeze a chain, so many short chains see more of the posterior than a few long ones.
_FIXED_RUN = {"chains": 10, "iter_warmup": 10, "iter_sampling": 20}
_SHORT_RUN = {"chains": 4, "iter_warmup": 10, "iter_sampling": 25}
# The hyperparameters mix slowly, so a small problem runs several sweeps for each draw kept.
_HIERARCHICAL_RUN = {"chains": 4, "iter_warmup": 40, "iter_sampling": 150}
_MOST_THINNING = 8
_WORK = 1_500_000  # of those sweeps together, in words visited
_MOST_COUNTS = 150_000_000  # Stan holds two dense copies
_EXACT = 1_000_000  # whole numbers below this survive six significant figures

GUESSES = 10
_STEADINESS = 4  # the gamma shape of the rows' weights; 1 would be the Bayesian bootstrap


def pose(
    training: Training, priors: Priors, sampler: Sampler, thinning: int, unlabelled_weight: float
) -> StanProblem[TransductivePosterior]:
    """Give transductive.stan its data. One sweep in `thinning` is kept as a draw."""
    hierarchical, prior = is_hierarchical(training), priors.word_counts(training, transductive=True)
    known, classes = count(training), training.classes
    used = np.flatnonzero(np.bincount(training.X.indices, minlength=training.X.shape[1]))
    column = np.zeros(training.X.shape[1], dtype=int)
    column[used] = np.arange(1, len(used) + 1)
    assert prior is not None
    unused = np.delete(prior, used)  # these merge into one, exactly
    word_prior = np.append(prior[used], [unused.sum()] if len(unused) else [])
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
        "H": int(hierarchical),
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
        "weight": unlabelled_weight,
        "prevalence_prior": priors.class_counts(classes),
        "word_prior": word_prior,
        "strength_prior": priors.strength,
        "kappa_prior": priors.kappa_or_usual,
        "S": GUESSES,
        "guess": guesses(training)[:, order] + 1,
        "warmup": sampler.iter_warmup,
        "draws": sampler.iter_sampling,
        "use_cpp": 1,
        "digits": max(int(math.log(_EXACT, classes) - 1e-9), 1),
    }
    # The split into processes decides the seeds, so it must not depend on the machine.
    processes = 2 if hierarchical and sampler.chains % 2 == 0 else 1
    options = {
        "chains": processes,
        "parallel_chains": min(processes, joblib.cpu_count()),
        "iter_sampling": sampler.chains // processes,
    }
    options = sampler.with_unit_metric() | FIXED_PARAMETERS | options
    posterior_from = partial(_posterior, training, prior, data, order, thinning)
    return StanProblem("transductive", data, options, posterior_from)


def usual_run(training: Training, quick: bool) -> tuple[dict[str, int], int]:
    """Give the numbers of chains and sweeps that suit a problem, and its thinning."""
    if not is_hierarchical(training):
        return _FIXED_RUN, 1
    if quick:
        return _SHORT_RUN, 1
    rows, features = training.X.shape
    work = training.X.sum() + 30 * rows + 12 * training.classes * features
    thinning = int(np.clip(_WORK // work, 1, _MOST_THINNING))
    sweeps = {name: thinning * _HIERARCHICAL_RUN[name] for name in ("iter_warmup", "iter_sampling")}
    return _HIERARCHICAL_RUN | sweeps, thinning


def _posterior(
    everything: Training,
    word_prior: np.ndarray,
    data: StanData,
    order: np.ndarray,
    thinning: int,
    draws: Draws,
) -> TransductivePosterior:
    """Turn the sampler's draws of the missing labels into a posterior, with its diagnostics.

    `everything` has the labelled and the unlabelled rows, and Stan's row `u` is the unlabelled row
    `order[u]`. Classes that no label tells apart are renamed, so that the chains agree on them.
    """
    labels = _unpacked(data, draws)[:, ::thinning, np.argsort(order)]
    kappa = None
    class_prior = None
    by_class = [
        flat(draws.variables[n])[:, ::thinning] for n in ("kappa", "class_prior") if data["H"]
    ]
    for members, renamed in list(alignments(labels, everything, data["prevalence_prior"])):
        for chain, names in enumerate(renamed):
            labels[chain][:, members] = names[labels[chain][:, members]]
            for values in by_class:
                values[chain] = values[chain][:, np.argsort(names)]
    if by_class:
        kappa, class_prior = by_class
    drawn = GibbsDraws(
        labels, kappa, class_prior, word_prior, data["prevalence_prior"], data["weight"]
    )
    has_strayed = strays(everything, membership(everything, flat(labels)))
    left_out = compare_left_out(everything, drawn)
    return TransductivePosterior.of(everything, drawn, left_out, has_strayed, draws.fit)


def alignments(
    labels: np.ndarray, everything: Training, prevalence_prior: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield masks of unlabelled rows, each with every chain's new name for every class.

    Classes without a label, and with the same prior, can trade places without changing the
    posterior. Without pooling they can do so in each domain by itself.
    """
    units = row_levels(everything.domains, "none" if everything.pooling == "none" else "complete")
    for each in np.unique(units):
        members = units[everything.y == UNLABELLED] == each
        unseen = ~np.isin(np.arange(everything.classes), everything.y[units == each])
        if unseen.sum() < 2:
            continue
        alike = np.outer(unseen, unseen) & np.equal.outer(prevalence_prior, prevalence_prior)
        barred = np.where(alike | np.eye(everything.classes, dtype=bool), 0, np.inf)
        fractions = [frequencies(chain[:, members], everything.classes) for chain in labels]
        reference = fractions[0]
        for _ in range(3):
            names = [optimize.linear_sum_assignment(barred - s.T @ reference)[1] for s in fractions]
            reference = np.mean(
                [s[:, np.argsort(new)] for s, new in zip(fractions, names, strict=True)], axis=0
            )
        yield members, np.array(names)


def _unpacked(data: StanData, draws: Draws) -> np.ndarray:
    """Read the labels that Stan packed as digits, shaped (chains, draws, rows)."""
    chains, length, classes = draws.variables["data_id_drawn"].size, data["draws"], data["K"]
    labels = np.empty((chains, length, data["U"]), dtype=np.min_scalar_type(classes))
    if data["U"]:
        packed = flat(draws.variables["packed"]).astype(np.int64)
        for draw in reversed(range(length)):  # the latest is the last digit
            slot = draw // data["digits"]
            packed[:, :, slot], labels[:, draw] = np.divmod(packed[:, :, slot], classes)
    return labels


def guesses(everything: Training) -> np.ndarray:
    """Guess the missing labels, for chains to start from: (GUESSES, unlabelled rows).

    Actively chosen rows lie near the boundary, and their words say little of their classes. A chain
    that they lead can freeze with the classes swapped, or around one long row. So a guess is a
    ridge regression on the texts' leading directions, under random weights of the labelled rows. It
    is UNLABELLED where a domain or a class has no labels.
    """
    y, classes = everything.y, everything.classes
    known, result = y != UNLABELLED, np.full((GUESSES, len(y)), UNLABELLED)
    if known.all() or len(np.unique(y[known])) < classes:
        return result[:, ~known]
    rng = np.random.default_rng(key_of(everything.seed, "guesses"))
    levels = np.unique(row_levels(everything.domains, everything.pooling), return_inverse=True)[1]
    points = _directions(everything.X, levels, 16 + 2 * classes, everything.seed)
    for level in np.unique(levels[known]):
        rows = levels == level
        teachers = known & rows if everything.pooling == "none" else known
        if len(np.unique(y[teachers])) < classes:
            continue
        seen, targets = points[teachers], np.eye(classes)[y[teachers]] - 1 / classes
        for guess in result:
            weighted = seen.T * rng.gamma(_STEADINESS, 1 / _STEADINESS, len(seen))
            slopes = np.linalg.solve(weighted @ seen + np.eye(len(weighted)), weighted @ targets)
            guess[rows] = (points[rows] @ slopes).argmax(axis=1)
    return result[:, ~known]


def _directions(X: sparse.csr_array, levels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Give unit vectors about each domain's mean, without the direction that all texts share."""
    left, values, _ = leading_directions(tfidf(X), count + 1, seed)
    points = left * values * (np.arange(len(values)) > 0)
    for level in np.unique(levels):
        points[levels == level] -= points[levels == level].mean(axis=0)
    return unit(np.where(abs(points) > 1e-14, points, 0))  # rounding error has no direction
