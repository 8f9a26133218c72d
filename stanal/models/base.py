"""What all three estimators have in common."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from stanal.errors import InputError
from stanal.messages import listed
from stanal.models.inputs import cell_names, encode_domains

POOLINGS = ("partial", "complete", "none")


class StanEstimator(BaseEstimator):
    pooling: str
    random_state: Any

    def _learn_domains(self, domains: Any, rows: int) -> np.ndarray:
        """Keep the distinct domains, and return each row's, shaped (rows, groupings)."""
        if self.pooling not in POOLINGS:
            raise InputError(f"pooling must be one of {listed(POOLINGS)}, not {self.pooling!r}.")
        names, self._groupings = encode_domains(domains, rows)
        self.domains_, first = np.unique(cell_names(names), return_index=True)
        self._domains = names[first]
        return names

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31 - 1))
        try:
            return int(check_random_state(self.random_state).randint(2**31 - 1))
        except ValueError as error:
            raise InputError(
                f"random_state must be a whole number, 0 to 2**32 - 1, not {self.random_state!r}."
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        """A copy cannot keep cmdstanpy's result, whose files go when the original does."""
        state = dict(super().__getstate__())
        return {**state, "stanfit_": None} if "stanfit_" in state else state
