"""scikit-learn's logistic regression: pooled, separate, and pooled plus per-domain features."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg, sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from stanal.evaluation.table import point_scores

BASELINE = "scikit-learn"
POOLINGS = ("pooled", "separate", "pooled + per-domain")
GRID = 10.0 ** np.arange(-1, 4.1, 0.5)  # values of C, for rows of length one
_FOLDS = 5


class TunedLogistic:
    """C is cross-validated on the training labels twice: for accuracy, and for log loss."""

    def __init__(
        self, X: sparse.csr_array, y: np.ndarray, cells: np.ndarray, classes: int, pooling: str
    ) -> None:
        self.X, self.y, self.cells, self.classes, self.pooling = X, y, cells, classes, pooling
        self.square = (X.power(2).sum() or 1) / max(len(y), 1)  # of a typical row's length
        self.grid = GRID / self.square
        self.choices = [len(GRID) // 2] * 2
        if len(y) < _FOLDS:
            return
        folds = np.empty(len(y), dtype=int)
        folds[np.lexsort((y, cells))] = np.arange(len(y)) % _FOLDS  # stratified both ways
        kernel = self._kernel(X, cells)
        held_out = np.empty((len(GRID), len(y), classes))
        for fold in range(_FOLDS):
            test = folds == fold
            held_out[:, test] = self._proba(kernel, ~test, kernel[test], cells[test], self.grid)
        found = [point_scores(y, proba, ("accuracy", "log_loss")) for proba in held_out]
        indices = range(len(GRID))
        self.choices = [
            max(indices, key=lambda i: (found[i]["accuracy"], -found[i]["log_loss"])),
            min(indices, key=lambda i: found[i]["log_loss"]),
        ]

    def predict(self, X: sparse.csr_array, cells: np.ndarray) -> np.ndarray:
        """Shaped (rows, 2, classes): probabilities to decide by, and to be scored as such."""
        everything = np.ones(len(self.y), dtype=bool)
        kernel, links = self._kernel(self.X, self.cells), self._kernel(X, cells)
        return self._proba(kernel, everything, links, cells, self.grid[self.choices]).swapaxes(0, 1)

    def _kernel(self, X: sparse.csr_array, cells: np.ndarray) -> np.ndarray:
        """A pooled model gets a column for each domain's intercept, as long as a typical row."""
        products, same = (X @ self.X.T).toarray(), cells[:, None] == self.cells
        if self.pooling == "separate":
            return products
        copies = self.pooling == "pooled + per-domain"  # a copy of the features for each domain
        return products * (1 + copies * same) + self.square * same

    def _proba(
        self,
        kernel: np.ndarray,
        train: np.ndarray,
        links: np.ndarray,
        cells: np.ndarray,
        grid: np.ndarray,
    ) -> np.ndarray:
        proba = np.empty((len(grid), len(cells), self.classes))
        for own, new in self._models(train, cells):
            fitted = _path(kernel[np.ix_(own, own)], self.y[own], self.classes, grid)
            proba[:, new] = [predict(links[np.ix_(new, own)]) for predict in fitted]
        return proba

    def _models(self, train: np.ndarray, cells: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        if self.pooling != "separate":
            return [(train, np.ones(len(cells), dtype=bool))]
        return [(train & (self.cells == cell), cells == cell) for cell in np.unique(cells)]


def _path(
    kernel: np.ndarray, y: np.ndarray, classes: int, grid: np.ndarray
) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
    """Fit on coordinates in the span of the rows. That gives the same model, and much sooner."""
    seen, counts = np.unique(y), np.bincount(y, minlength=classes)
    smoothed = (counts + 1) / (len(y) + classes)
    if len(seen) < 2:
        yield from (lambda links: np.tile(smoothed, (len(links), 1)) for _ in grid)
        return
    root = linalg.cholesky(kernel + np.eye(len(y)) * 1e-9 * (kernel.max() or 1), lower=True)
    model = LogisticRegression(tol=1e-6, max_iter=500, warm_start=True)

    def predict(links: np.ndarray) -> np.ndarray:
        """A class that was never seen keeps its smoothed share, and so a finite log loss."""
        duals = linalg.solve_triangular(root, model.coef_.T, lower=True, trans="T")
        logits = links @ duals + model.intercept_
        proba = np.tile(smoothed, (len(links), 1))
        free = np.hstack([np.zeros_like(logits), logits]) if len(seen) == 2 else logits
        proba[:, seen] = special.softmax(free, axis=1) * smoothed[seen].sum()
        return proba

    for C in grid:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=C).fit(root, y)
        yield predict
