"""What is known of each row of a pool."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_ALL = slice(None)


class Labels(NamedTuple):
    values: np.ndarray  # a class, a frozenset of them, a list of tags, or None
    skipped: np.ndarray  # a mask of the rows that were asked about, and came back empty
    audit: np.ndarray  # a mask of the rows that were drawn for an audit
    sample: np.ndarray  # and of those that were drawn from the pool as it now is
    per_domain: np.ndarray  # and of those that were drawn from their domain alone
    order: np.ndarray  # rises with when a label was given; 0 for the data's own

    @classmethod
    def of(cls, values: np.ndarray) -> "Labels":
        """Before any round."""
        none = np.zeros(len(values), dtype=bool)
        return cls(values, none, none, none, none, np.zeros(len(values), dtype=int))

    @property
    def known(self) -> np.ndarray:
        return pd.notna(self.values)

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(*(each[rows] for each in self))

    def after_round(self, values: np.ndarray, asked: np.ndarray, answered: np.ndarray) -> "Labels":
        """With new values. Of the rows `asked` about, those `answered` got labels, in order."""
        skipped, order = self.skipped.copy(), self.order.copy()
        skipped[asked] = True
        first = pd.unique(answered[order[answered] == 0])
        order[first] = order.max(initial=0) + 1 + np.arange(len(first))
        return self._replace(values=values, skipped=skipped & pd.isna(values), order=order)

    def with_audit(
        self, rows: np.ndarray, per_domain: np.ndarray | bool, current: np.ndarray | slice = _ALL
    ) -> "Labels":
        """`current` is a mask of these rows, if some were drawn before the pool changed."""
        audit, sample, apart = self.audit.copy(), self.sample.copy(), self.per_domain.copy()
        audit[rows] = sample[rows[current]] = True
        apart[rows] |= per_domain
        return self._replace(audit=audit, sample=sample, per_domain=apart)
