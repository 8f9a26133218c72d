"""Matrices of features, checked and put in one form."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from stanal.arrays import Inputs
from stanal.errors import InputError
from stanal.features.text import holds_texts


def checked_matrix(X: Inputs, counts: bool, least_rows: int = 1) -> sparse.csr_array:
    """One form for dense and sparse input, so that both give the same draws. X is not changed."""
    if not isinstance(X, pd.DataFrame) and holds_texts(X):
        raise InputError("X holds texts, not numbers. Pass vectorizer='tfidf' or 'counts'.")
    X = np.asarray(X) if isinstance(X, np.matrix) else X
    checked = check_array(
        X, "csr", ensure_all_finite=False, ensure_min_samples=least_rows, input_name="X"
    )
    matrix = sparse.csr_array(checked, dtype=float)
    if (faulty := ~np.isfinite(matrix.data)).any():
        raise InputError(
            f"X holds NaN or infinity, first in row {_row_of(matrix, faulty)}. Fill it in or drop "
            "the row; for a table with gaps, pass vectorizer='columns'."
        )
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    if counts:
        require_counts(matrix)
    return matrix


def column_names(X: Inputs) -> np.ndarray | None:
    """Those of a data frame, if they are texts."""
    names = list(getattr(X, "columns", ()))
    return np.array(names, dtype=object) if {type(name) for name in names} == {str} else None


def require_counts(X: sparse.csr_array) -> None:
    for faulty, problem in [
        (X.data < 0, "Negative values in data"),
        (X.data != X.data.round(), "Fractions in data"),
    ]:
        if faulty.any():
            raise InputError(
                f"{problem}: naive Bayes needs whole counts, but row {_row_of(X, faulty)} holds "
                f"{X.data[faulty][0]:.4g}. Use word counts as features, or the logistic model."
            )


def _row_of(X: sparse.csr_array, faulty: np.ndarray) -> int:
    """The first with one of these masked values."""
    return int(np.searchsorted(X.indptr, faulty.argmax(), side="right")) - 1


def rows_of(X: sparse.csr_array, rows: np.ndarray | slice) -> sparse.csr_array:
    """`X[rows]`, without a copy if that is all of X."""
    every = np.arange(X.shape[0])
    return X if np.array_equal(every[rows], every) else X[rows]


def beside(X: sparse.csr_array, more: np.ndarray) -> sparse.csr_array:
    """X with more columns. SciPy takes several times as long to make those sparse."""
    rows, width = more.shape
    columns = np.tile(np.arange(width, dtype=np.int32), rows)
    starts = np.arange(0, more.size + 1, width, dtype=np.int32 if more.size < 2**31 else np.int64)
    filled = sparse.csr_array((more.ravel(), columns, starts), more.shape)
    both = sparse.hstack([X, filled], format="csr")
    both.eliminate_zeros()
    return both


def is_dense(X: sparse.csr_array) -> bool:
    return X.nnz * 4 >= X.shape[0] * X.shape[1]


def quickest(X: sparse.csr_array) -> sparse.csr_array | np.ndarray:
    """The form in which it multiplies a dense matrix soonest."""
    return X.toarray() if is_dense(X) else X


def row_hashes(X: sparse.csr_array) -> pd.Index:
    """Equal for equal rows, within one process."""
    columns = X.indices.astype(np.int64)
    spans = zip(X.indptr[:-1], X.indptr[1:], strict=True)
    return pd.Index(
        [hash((columns[a:b].tobytes(), X.data[a:b].astype(np.float32).tobytes())) for a, b in spans]
    )
