"""Data for the programs in stan/textbook, from what an estimator would be given."""

import numpy as np
import pandas as pd
from scipy import sparse


def logistic_data(model, X, y, domains, blocks=None, hints=(), hint_prior=((), ())) -> dict:
    """For partial pooling. `domains` has a column for each grouping, and `y` may be short.

    `blocks` numbers each feature's, and `hints` holds logits shaped (hints, rows, classes).
    """
    X = sparse.csr_array(X, dtype=float)
    used = np.unique(X.indices)  # it is spared the features that no row has
    X, blocks = X[:, used], np.zeros(len(used), dtype=int) if blocks is None else blocks[used]
    known = X[: len(y)]
    centre, levels, before = known.mean(axis=0), [np.zeros(X.shape[0], dtype=int)], 1
    for names in np.reshape(domains, (X.shape[0], -1)).T:
        levels.append(before + pd.factorize(names)[0])
        before = levels[-1].max() + 1
    shared, own = model.share_prior
    return {
        "N": X.shape[0],
        "N_labelled": len(y),
        "K": len(set(y)),
        "V": X.shape[1],
        "B": blocks.max() + 1,
        "H": len(hints),
        "T": len(levels),
        "L": before,
        "y": pd.factorize(np.asarray(y), sort=True)[0] + 1,
        "level": np.array(levels) + 1,
        "E": X.nnz,
        "value": X.data,
        "column": X.indices + 1,
        "row_start": X.indptr + 1,
        "centre": centre,
        "block": blocks + 1,
        "rms_length": np.sqrt(np.bincount(blocks, known.power(2).mean(axis=0) - centre**2)),
        "hint": hints,
        "hint_mean": hint_prior[0],
        "hint_sd": hint_prior[1],
        "block_prior": model.block_prior,
        "scale_prior": list(model.scale_prior),
        "share_prior": [shared] + [own] * (len(levels) - 1),
        "intercept_prior": list(model.intercept_prior),
    }


def naive_bayes_data(model, X, y, domains) -> dict:
    """For sharing="words", with `word_prior` and `kappa_prior` set."""
    classes = np.unique(y)
    cells = np.array([[(domains == d) & (y == k) for k in classes] for d in np.unique(domains)])
    return {
        "K": len(classes),
        "D": len(cells),
        "V": X.shape[1],
        "labels": cells.sum(axis=2),
        "counts": cells @ sparse.csr_array(X).toarray(),
        "prevalence_prior": np.full(len(classes), model.prevalence_prior),
        "word_prior": np.full(X.shape[1], model.word_prior),
        "strength_prior": list(model.strength_prior),
        "kappa_prior": list(model.kappa_prior),
    }
