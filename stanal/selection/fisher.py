"""Batches by Fisher information, for a logistic model.

After Hoi, Jin, Zhu and Lyu, "Batch mode active learning and its application to medical image
classification" (ICML 2006). They approximate the objective; here each greedy step is exact.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from stanal.arrays import chunks
from stanal.data.items import predictive_gibbs_error
from stanal.selection.draws import checked_draws, checked_size

_BLOCK = 1 << 22  # inner products held at once


def batch_fisher(
    X: ArrayLike | sparse.sparray, proba: ArrayLike, size: int, *, ridge: float = 0.01
) -> np.ndarray:
    """Pick items that each lower `trace(inverse(I_batch + ridge) @ I_pool)` the most.

    `I` is the sum over items of `p (1 - p) x x'`. With more than two classes, half the Gibbs error
    stands in for `p (1 - p)`. The first step takes time quadratic in the number of items.

    Parameters
    ----------
    X : the pool's features, dense or sparse.
    proba : predictive probabilities shaped (items, classes).
    size : how many items to pick.
    ridge : what is added to the diagonal of the batch's information.

    Returns
    -------
    The indices of `size` items, or of all if there are fewer, best first.

    Examples
    --------
    >>> stanal.selection.batch_fisher([[1, 0], [1, 0], [0, 1]], [[0.5, 0.5]] * 3, 2).tolist()
    [0, 2]
    """
    if np.ndim(proba) != 2:
        raise ValueError("proba must have the shape (items, classes). Average any draws first.")
    predictive = checked_draws(np.asarray(proba)[None], None)[0][0]
    if np.ndim(X) != 2 or np.shape(X)[0] != len(predictive):
        raise ValueError(
            f"X must have a row for each of proba's {len(predictive)} items, not the shape "
            f"{np.shape(X)}."
        )
    if not 0 < ridge < np.inf:
        raise ValueError(f"ridge must be a positive number, not {ridge!r}.")
    size = min(checked_size(size), len(predictive))
    roots = np.sqrt(predictive_gibbs_error(predictive) / (2 * ridge))
    Z = sparse.csr_array(X, dtype=float)
    if not np.isfinite(Z.data).all():
        raise ValueError("X holds NaN or infinity. Fill in the missing values first.")
    Z = sparse.csr_array(Z.multiply(roots[:, None]))

    # With A the inverse so far, picking z lowers the trace by |Z A z|^2 / (1 + z' A z).
    leverage, reach = Z.power(2).sum(axis=1), np.zeros(len(roots))
    for part in chunks(len(roots), _BLOCK // max(len(roots), 1)):
        reach[part] = (Z[part] @ Z.T).power(2).sum(axis=1)
    removed = np.zeros((size, Z.shape[1]))  # A = identity - removed' removed
    picks: list[int] = []

    def times_inverse(vector: np.ndarray) -> np.ndarray:
        return vector - (removed @ vector) @ removed

    for index in range(size):
        gain = reach / (1 + leverage)
        gain[picks] = -np.inf
        picks.append(int(gain.argmax()))
        direction = times_inverse(Z[picks[-1:]].toarray()[0]) / np.sqrt(1 + leverage[picks[-1]])
        along = Z @ direction
        reach += along * (along * (along @ along) - 2 * (Z @ times_inverse(Z.T @ along)))
        leverage -= along**2
        removed[index] = direction
    return np.array(picks, dtype=np.intp)
