"""Products with the labelled rows' covariance, at a cost that grows only with their non-zeros."""

import numpy as np
from scipy import sparse

from stanal.models.logistic.rows import Rows


class Kernel:
    """One term's covariance at scale one: inner products of centred rows within each level."""

    def __init__(self, rows: Rows, term: int) -> None:
        X = rows.X if rows.dense is None else sparse.csr_array(rows.dense)
        centre = rows.centre * (rows.dense is None)
        count, level = X.shape[0], np.unique(rows.levels[:, term], return_inverse=True)[1]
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
        self.members = sparse.csr_array((np.ones(count), (np.arange(count), level)))
        self.offsets = (X @ centre - centre @ centre / 2)[:, None]
        self.diagonal = rows.squared_lengths(rows.X)

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        def level_sums(values: np.ndarray) -> np.ndarray:
            return self.members @ (self.members.T @ values)

        products = self.common @ (self.common.T @ values.astype(np.float32))
        centring = self.offsets * level_sums(values) + level_sums(self.offsets * values)
        return products + self.private * values - centring
