"""scikit-learn's logistic regression: pooled, separate, and pooled plus per-domain features."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from stanal.evaluation.table import point_scores

BASELINE = "scikit-learn"
POOLINGS = ("pooled", "separate", "pooled + per-domain")
GRID = 10.0 ** np.arange(-1, 4.1, 0.5)  # values of C, for rows of length one
_FOLDS = 5


class Choice(NamedTuple):
    intercepts: bool
    C: float


class TunedLogistic:
    """Logistic regression that is cross-validated twice: for accuracy, and for log loss.

    That chooses C, and whether a pooled model has a column for each domain's intercept. Such
    columns are a gain where the domains' class shares differ, and a loss of points where not.
    """

    def __init__(
        self, X: sparse.csr_array, y: np.ndarray, cells: np.ndarray, classes: int, pooling: str
    ) -> None:
        self.X, self.y, self.cells, self.classes, self.pooling = X, y, cells, classes, pooling
        self.square = (X.power(2).sum() or 1) / max(len(y), 1)  # of a typical row's length
        grid, offers = GRID / self.square, [False] if pooling == "separate" else [False, True]
        self.choices = [Choice(offers[-1], grid[len(grid) // 2])] * 2
        if len(y) < _FOLDS:
            return
        held_out = {}
        for intercepts in offers:
            for C, proba in zip(grid, self._held_out(intercepts, grid), strict=True):
                held_out[Choice(intercepts, C)] = point_scores(y, proba, ("accuracy", "log_loss"))
        self.choices = [
            max(
                held_out, key=lambda each: (held_out[each]["accuracy"], -held_out[each]["log_loss"])
            ),
            min(held_out, key=lambda each: held_out[each]["log_loss"]),
        ]

    def predict(self, X: sparse.csr_array, cells: np.ndarray) -> np.ndarray:
        """Give probabilities to decide by, and others to be scored: (rows, 2, classes)."""
        everything, each = np.ones(len(self.y), dtype=bool), []
        for intercepts, C in self.choices:
            kernel = self._kernel(self.X, self.cells, intercepts)
            links = self._kernel(X, cells, intercepts)
            each.append(self._proba(kernel, everything, links, cells, np.array([C]))[0])
        return np.stack(each, axis=1)

    def _held_out(self, intercepts: bool, grid: np.ndarray) -> np.ndarray:
        """Give the training rows' probabilities from the other folds: (grid, rows, classes)."""
        y, cells = self.y, self.cells
        folds = np.empty(len(y), dtype=int)
        folds[np.lexsort((y, cells))] = np.arange(len(y)) % _FOLDS  # stratified both ways
        kernel = self._kernel(self.X, cells, intercepts)
        proba = np.empty((len(grid), len(y), self.classes))
        for fold in range(_FOLDS):
            test = folds == fold
            proba[:, test] = self._proba(kernel, ~test, kernel[test], cells[test], grid)
        return proba

    def _kernel(self, X: sparse.csr_array, cells: np.ndarray, intercepts: bool) -> np.ndarray:
        products, same = (X @ self.X.T).toarray(), cells[:, None] == self.cells
        copies = self.pooling == "pooled + per-domain"  # a copy of the features for each domain
        return products * (1 + copies * same) + intercepts * self.square * same

    def _proba(
        self,
        kernel: np.ndarray,
        train: np.ndarray,
        links: np.ndarray,
        cells: np.ndarray,
        grid: np.ndarray,
    ) -> np.ndarray:
        proba = np.empty((len(grid), len(cells), self.classes))
        for known, new in self._models(train, cells):
            fitted = _path(kernel[np.ix_(known, known)], self.y[known], self.classes, grid)
            proba[:, new] = [predict(links[np.ix_(new, known)]) for predict in fitted]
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
    model = LogisticRegression(solver="newton-cg", tol=1e-6, max_iter=500, warm_start=True)

    def predict(links: np.ndarray) -> np.ndarray:
        """A class that was never seen keeps its smoothed share, and so a finite log loss."""
        duals = linalg.solve_triangular(root, model.coef_.T, lower=True, trans="T")
        logits = links @ duals + model.intercept_
        proba = np.tile(smoothed, (len(links), 1))
        free = np.hstack([np.zeros_like(logits), logits]) if len(seen) == 2 else logits
        proba[:, seen] = special.softmax(free, axis=1) * smoothed[seen].sum()
        return proba

    by_penalty: list[np.ndarray] = []
    for C in grid:
        model.C = C
        if len(by_penalty) > 1:  # start where the path is heading
            model.coef_ = 2 * by_penalty[-1] - by_penalty[-2]
        # Its line search warns where it can improve no further.
        with (
            warnings.catch_warnings(action="ignore"),
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            by_penalty.append(model.fit(root, y).coef_)
        yield predict
