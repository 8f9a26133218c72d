"""Does the unlabelled text help? Predict each label from the other rows, with it and without."""

import numpy as np
from scipy.special import gammaln

from stanal.arrays import Arrays
from stanal.models.items import UNLABELLED, Training
from stanal.models.naive_bayes.counts import Counts, count, refilled, row_levels, row_of_cells
from stanal.models.naive_bayes.settings import fitted_prior


def compare_left_out(everything: Training, arrays: Arrays, counts: Counts) -> np.ndarray:
    """How many labels were judged, and how many only the supervised or the transductive model got.

    `counts` includes the unlabelled rows. Their labels are not sampled again, so the comparison
    leans a little to transduction.
    """
    labelled = everything.labelled()
    if not len(labelled.y) or not (everything.y == UNLABELLED).any():
        return np.zeros(3, dtype=int)
    pooling = "none" if labelled.pooling == "none" else "complete"
    known, classes = count(labelled._replace(pooling=pooling)), range(labelled.classes)
    right = np.zeros((2, len(labelled.y)), dtype=bool)

    levels = row_levels(labelled.domains, pooling)
    for level in known.levels:
        (labels, words), rows = known.of_level(level), levels == level
        totals, tokens = words.sum(axis=0), words.sum(axis=1)
        shapes = words.toarray() + [fitted_prior(totals, labels, tokens, k) for k in classes]
        right[0, rows] = _is_right(labelled.take(rows), shapes, labels + arrays["prevalence_prior"])

    levels = row_levels(labelled.domains, labelled.pooling)
    everywhere = np.array([counts.of_class(k).sum(axis=0) for k in classes])
    for level in np.unique(levels):
        (labels, words), rows = counts.of_level(level), levels == level
        own, prior = words.toarray(), arrays["word_prior"]
        if "kappa" in arrays:  # psi from the other domains only, so that no row vouches for itself
            psi, kappa = prior + (everywhere - own).clip(0), np.median(arrays["kappa"], axis=(0, 1))
            prior = psi * (kappa / psi.sum(axis=1))[:, None]
        members = labels + arrays["prevalence_prior"]
        right[1, rows] = _is_right(labelled.take(rows), own + prior, members)
    return np.array([len(labelled.y), (right[0] > right[1]).sum(), (right[0] < right[1]).sum()])


def _is_right(rows: Training, shapes: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Classify rows by Dirichlet counts of words and of classes, taking each row out of them."""
    X, lengths = rows.X, rows.X.sum(axis=1)
    logits = np.empty((len(rows.y), rows.classes))
    for k, shape in enumerate(shapes):
        own = rows.y == k
        left = (shape[X.indices] - own[row_of_cells(X)] * X.data).clip(1e-12)
        total = shape.sum() - own * lengths
        words = refilled(X, gammaln(left + X.data) - gammaln(left)).sum(axis=1)
        logits[:, k] = np.log(members[k] - own) + words + gammaln(total) - gammaln(total + lengths)
    return logits.argmax(axis=1) == rows.y
