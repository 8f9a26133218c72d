"""Sparse matrices of features: checks, one form for all of them, and their inner products."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from stanal.arrays import Inputs, chunks, chunks_in_memory
from stanal.cores import side_by_side
from stanal.errors import InputError
from stanal.features.text import holds_texts

_NULL = 1e-5  # of the largest singular value; what is smaller is rounding error
_MOST_DENSE = 1200  # columns; enough for an embedding beside sparse features


def checked_matrix(X: Inputs, counts: bool, least_rows: int = 1) -> sparse.csr_array:
    """Put dense or sparse input in one form, so that both give the same draws."""
    if not isinstance(X, pd.DataFrame) and holds_texts(X):
        raise InputError("X holds texts, not numbers. Pass vectorizer='tfidf' or 'counts'.")
    X = np.asarray(X) if isinstance(X, np.matrix) else X
    is_plain = isinstance(X, np.ndarray | sparse.csr_array) and X.dtype == float and X.ndim == 2
    if not (is_plain and min(np.shape(X))):
        from sklearn.utils import check_array

        X = check_array(
            X, "csr", ensure_all_finite=False, ensure_min_samples=least_rows, input_name="X"
        )
    matrix = sparse.csr_array(X, dtype=float)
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
    """Give the names of a data frame's columns, if they are texts."""
    names = list(getattr(X, "columns", ()))
    return np.array(names, dtype=object) if {type(name) for name in names} == {str} else None


def require_counts(X: sparse.csr_array) -> None:
    """Refuse a matrix that has negative values or fractions."""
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
    """Find the first row that has one of the masked values."""
    return int(np.searchsorted(X.indptr, faulty.argmax(), side="right")) - 1


def rows_of(X: sparse.csr_array, rows: np.ndarray | slice) -> sparse.csr_array:
    """Give `X[rows]`, without a copy if that is all of X."""
    every = np.arange(X.shape[0])
    return X if np.array_equal(every[rows], every) else X[rows]


def as_sparse(X: np.ndarray | sparse.csr_array) -> sparse.csr_array:
    """Give X as sparse rows. SciPy takes several times as long with a nearly full matrix."""
    if not isinstance(X, np.ndarray):
        return sparse.csr_array(X)
    rows, width = X.shape
    columns = np.tile(np.arange(width, dtype=np.int32), rows)
    starts = np.arange(rows + 1, dtype=np.int32 if X.size < 2**31 else np.int64) * width
    has_zeros = not X.all()  # they are taken out in place, and so from a copy
    filled = sparse.csr_array((X.flatten() if has_zeros else X.ravel(), columns, starts), X.shape)
    if has_zeros:
        filled.eliminate_zeros()
    return filled


def beside(X: sparse.csr_array, more: np.ndarray) -> sparse.csr_array:
    """Add dense columns to X."""
    return sparse.hstack([X, as_sparse(more)], format="csr")


def scaled_rows(X: sparse.csr_array, power: int = 2) -> sparse.csr_array:
    """Give each row the length one or, with a `power` of 1, the sum one. Zeros stay zeros."""
    scaled = sparse.csr_array(X, dtype=float, copy=True)
    rows = np.repeat(np.arange(X.shape[0]), np.diff(scaled.indptr))
    lengths = np.bincount(rows, abs(scaled.data) ** power) ** (1 / power)
    scaled.data /= np.where(lengths > 0, lengths, 1)[rows]
    return scaled


def inverse_frequencies(texts: int, frequencies: np.ndarray) -> np.ndarray:
    """Give the smoothed idf of words that stand in so many of the texts."""
    return 1 + np.log((1 + texts) / (1 + frequencies))


def tfidf(counts: sparse.csr_array, among: sparse.csr_array | None = None) -> sparse.csr_array:
    """Weigh logarithmic counts by their idf `among` some rows or themselves, as unit rows."""
    among, weighted = counts if among is None else among, counts.astype(float)
    idf = inverse_frequencies(among.shape[0], np.bincount(among.indices, minlength=among.shape[1]))
    weighted.data = (1 + np.log(weighted.data)) * idf[weighted.indices]
    return scaled_rows(weighted)


def leading_directions(
    X: sparse.sparray | np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the leading terms of X's singular value decomposition, as `numpy.linalg.svd` does.

    It is the randomised method of Halko, Martinsson and Tropp (2011), with two power iterations.
    """
    if X.shape[0] < X.shape[1]:
        right, values, left = leading_directions(X.T, count, seed)
        return left.T, values, right.T
    span = np.random.RandomState(seed).normal(size=(X.shape[1], count + 10)).astype(X.dtype)
    span = by_halves(lambda half: X.T @ (X @ (X.T @ (X @ half))), span)
    span = linalg.qr(span, mode="economic", check_finite=False)[0]  # on the shorter side
    span = _orthonormal(by_halves(lambda half: X @ half, span))[0]
    right, values, rotation = _orthonormal(by_halves(lambda half: X.T @ half, span))
    return span @ rotation[:, :count], values[:count], right[:, :count].T


def _orthonormal(tall: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write a matrix as `left * values @ right.T`. Where a value is all but zero, so is `left`."""
    parts = (tall[rows].astype(float) for rows in chunks(len(tall), 2000))
    squares, right = np.linalg.eigh(sum(part.T @ part for part in parts))
    values, right = np.sqrt(squares[::-1].clip(0)), right[:, ::-1]
    scales = np.divide(1, values, out=0 * values, where=values > _NULL * values[0])
    return tall @ (right * scales).astype(tall.dtype), values, right.astype(tall.dtype)


def by_halves(work: Callable[[np.ndarray], np.ndarray], columns: np.ndarray) -> np.ndarray:
    """Give `work(columns)`, for work that treats each column by itself, on two cores."""
    return np.hstack(side_by_side(work, map(np.ascontiguousarray, np.array_split(columns, 2, 1))))


def is_dense(X: sparse.csr_array) -> bool:
    """Tell whether a quarter or more of the entries are non-zero."""
    return X.nnz * 4 >= X.shape[0] * X.shape[1]


def quickest(X: sparse.csr_array) -> sparse.csr_array | np.ndarray:
    """Give X in the form in which it multiplies a dense matrix soonest."""
    return X.toarray() if is_dense(X) else X


def row_hashes(X: sparse.csr_array) -> pd.Index:
    """Hash each row. Equal rows have equal hashes within one process."""
    columns = X.indices.astype(np.int64)
    spans = zip(X.indptr[:-1], X.indptr[1:], strict=True)
    return pd.Index(
        [hash((columns[a:b].tobytes(), X.data[a:b].astype(np.float32).tobytes())) for a, b in spans]
    )


class CentredRows(NamedTuple):
    """Rows less their centre. Sparse ones are never made dense, and dense ones round less."""

    X: sparse.csr_array
    centre: np.ndarray

    def products(self, others: sparse.csr_array) -> np.ndarray:
        """Give the centred rows' inner products, shaped (other rows, these rows)."""
        X, centre = self
        if is_dense(X):
            centred = X.toarray() - centre
            return quickest(others) @ centred.T - centred @ centre
        uses = np.bincount(X.indices, minlength=X.shape[1])
        common = np.flatnonzero(uses * 8 > X.shape[0])
        common = np.sort(common[np.argsort(-uses[common], kind="stable")[:_MOST_DENSE]])
        rare = X.copy()
        rare.data[np.isin(rare.indices, common)] = 0
        rare.eliminate_zeros()
        products = others[:, common].toarray() @ X[:, common].toarray().T
        products += (others @ rare.T.tocsr()).toarray()
        products -= (others @ centre)[:, None]
        products -= X @ centre - centre @ centre
        return products

    def rough_gram(self) -> np.ndarray:
        """Give `products` among the rows themselves, in single precision, several times as soon."""
        X, centre = self
        uses = np.bincount(X.indices, minlength=X.shape[1])
        is_common = (uses * 20 > X.shape[0]) | is_dense(X)
        if not is_dense(X):
            is_common[np.argsort(-uses, kind="stable")[_MOST_DENSE:]] = False
        # The dense columns are centred before they are rounded, so a large mean loses nothing.
        common = (X[:, is_common].toarray() - centre[is_common]).astype(np.float32)
        gram = common @ common.T
        if uses[~is_common].any():
            rare, centre = X[:, ~is_common], centre[~is_common]
            offsets = (rare @ centre - centre @ centre / 2).astype(np.float32)
            rare = rare.astype(np.float32)
            gram += (rare @ rare.T.tocsr()).toarray()
            gram -= offsets
            gram -= offsets[:, None]
        return gram

    def times(self, others: sparse.csr_array, coefficients: np.ndarray) -> np.ndarray:
        """Give `products(others) @ coefficients`, by way of the weights if that is cheaper."""
        X, centre = self
        if 2 * coefficients.shape[1] > X.shape[0] and not (is_dense(X) and X.shape[1] < X.shape[0]):
            parts = chunks_in_memory(others.shape[0], X.shape[0])
            return np.vstack([self.products(rows_of(others, p)) @ coefficients for p in parts])
        if is_dense(X):
            weights = (X.toarray() - centre).T @ coefficients
            return quickest(others) @ weights - centre @ weights
        used = np.zeros(X.shape[1], dtype=bool)
        used[X.indices] = True
        used &= np.bincount(others.indices, minlength=len(used)) > 0
        values = others[:, used] @ (X[:, used].T @ coefficients)
        values -= np.outer(others @ centre, coefficients.sum(axis=0))
        return values - (X @ centre - centre @ centre) @ coefficients


class CompactGram:
    """The Gram matrix of the rows within each level, which multiplies at the cost of X itself."""

    def __init__(self, rows: CentredRows, members: sparse.csr_array) -> None:
        """Take the rows, and indicators of their levels shaped (rows, levels)."""
        X, centre = rows
        if is_dense(X):
            X, centre = sparse.csr_array(X.toarray() - centre), 0 * centre
        count, level = X.shape[0], members.indices.astype(np.int64)
        owner = np.repeat(np.arange(count), np.diff(X.indptr))
        _, column, uses = np.unique(
            level[owner] * X.shape[1] + X.indices, return_inverse=True, return_counts=True
        )
        alone = uses[column] == 1  # a weight that only one row uses adds to the diagonal alone
        self.private = np.bincount(owner[alone], X.data[alone] ** 2, count)[:, None]
        places = owner[~alone], (np.cumsum(uses > 1) - 1)[column[~alone]]
        values = X.data[~alone].astype(np.float32)
        # By columns, so that both products skip about in the rows' array, which is the smaller.
        self.common = sparse.csc_array((values, places), (count, np.count_nonzero(uses > 1)))
        self.members = members
        self.offsets = (X @ centre - centre @ centre / 2)[:, None]

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        def level_sums(values: np.ndarray) -> np.ndarray:
            return self.members @ (self.members.T @ values)

        products = self.common @ (self.common.T @ values.astype(np.float32))
        centring = self.offsets * level_sums(values) + level_sums(self.offsets * values)
        return products + self.private * values - centring
