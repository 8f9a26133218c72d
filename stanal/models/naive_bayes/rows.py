"""Keep all the rows of a fit, the unlabelled too, among the arrays of a model file."""

import numpy as np
from scipy import sparse

from stanal.models.inputs import cell_names
from stanal.models.posterior import Training


def as_arrays(everything: Training) -> dict[str, np.ndarray]:
    return {
        "text_data": everything.X.data,
        "text_indices": everything.X.indices,
        "text_indptr": everything.X.indptr,
        "text_label": everything.y,
        "text_domain": np.unique(cell_names(everything.domains), return_inverse=True)[1],
    }


def restore(arrays: dict[str, np.ndarray], labelled: Training, domains: np.ndarray) -> Training:
    """`domains` holds each domain of the fit once, sorted by name."""
    parts = arrays["text_data"], arrays["text_indices"], arrays["text_indptr"]
    X = sparse.csr_array(parts, shape=(len(arrays["text_label"]), labelled.X.shape[1]))
    return labelled._replace(X=X, y=arrays["text_label"], domains=domains[arrays["text_domain"]])
