"""The terms that add up to a row's logits, and the classes' contrasts."""

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from stanal.models.inputs import cell_names
from stanal.models.logistic.rows import Rows
from stanal.models.noise import key_of
from stanal.models.posterior import Training


def term_levels(domains: np.ndarray, pooling: str) -> np.ndarray:
    """Each row's level in each term, as a key made from its name: (rows, terms)."""
    shared = np.full(len(domains), "")
    if pooling == "none":
        columns = [cell_names(domains)]
    else:
        columns = [shared, *(domains.T if pooling == "partial" else [])]
    return np.column_stack([_keys(column) for column in columns])


def _keys(names: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(names)
    return np.array([key_of(name) for name in distinct], dtype=np.uint64)[codes]


def ones(rows: int) -> sparse.csr_array:
    """The feature whose weights are the intercepts."""
    return sparse.csr_array(np.ones((rows, 1)))


def labelled_rows(labelled: Training, centre: np.ndarray) -> tuple[Rows, Rows]:
    """As the weights see them, and as the intercepts do."""
    levels = term_levels(labelled.domains, labelled.pooling)
    return Rows(labelled.X, levels, centre), Rows(ones(len(levels)), levels, np.zeros(1))


def contrasts(classes: int) -> np.ndarray:
    """From K - 1 standard normals to K logits that sum to zero, any two a standard normal apart."""
    return linalg.helmert(classes) / np.sqrt(2)
