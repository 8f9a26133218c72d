"""One batch from a fitted classifier, by any strategy."""

from typing import Any

import numpy as np
from scipy import sparse

from stanal.models.classifier import DRAWS, shortlist
from stanal.models.inputs import first_copies
from stanal.selection.gibbs import predictive_gibbs_error
from stanal.selection.strategies import NEED_DRAWS, pick


class Fitted:
    """A classifier with the matrix that it was fitted on, asked about rows by number."""

    def __init__(self, model: Any, X: sparse.csr_array, y: np.ndarray, domains: Any) -> None:
        self.X, self.domains = X, None if domains is None else np.asarray(domains)
        self.model = model.fit(X, y, domains)
        # Passing a transductive model its own rows again would count their words twice.
        self.own_rows = getattr(model, "transductive", False)

    def proba(self, rows: np.ndarray) -> np.ndarray:
        if self.own_rows:
            return self.model.predict_proba(None)[rows]
        return self.model.predict_proba(self.X[rows], self._domains(rows))

    def draws(self, rows: np.ndarray) -> np.ndarray:
        if self.own_rows:
            return self.model.sample_proba(None)[:, rows]
        return self.model.sample_proba(self.X[rows], self._domains(rows))

    def choose(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        """Rows with the same features as an earlier one tell nothing new, and come last."""
        if strategy == "random" or not len(candidates) or not size:
            return rng.permutation(candidates)[:size]
        distinct = first_copies(self.X[candidates])
        rows = candidates[distinct]
        if strategy in NEED_DRAWS:
            numbers = DRAWS * len(self.model.classes_)
            rows = shortlist(rows, size, numbers, lambda: predictive_gibbs_error(self.proba(rows)))
        proba = self.draws(rows) if strategy in NEED_DRAWS else self.proba(rows)[None]
        return np.concatenate([rows[pick(proba, size, strategy, rng)], candidates[~distinct]])[
            :size
        ]

    def _domains(self, rows: np.ndarray) -> Any:
        return None if self.domains is None else self.domains[rows]
