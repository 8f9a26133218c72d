"""Predictions from draws of linear weights, whichever program made them."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd
from scipy import special

from stanal.arrays import chunks, unit
from stanal.engine.diagnostics import pareto_k
from stanal.engine.source import StanSource
from stanal.models.class_posterior import ClassPosterior, log_proba_of, untied
from stanal.models.domains import cell_keys
from stanal.models.items import Items
from stanal.models.posterior import Variable

# The program's other variables are kept as "kind_name", each shaped (draws, runs, ...).
PARAMETER, GENERATED = "parameter", "generated"
_AXES = ("chain", "draw", "domain", "class", "feature")
_BAD_K, _MOST_BAD = 0.7, 0.05
_MOST_NUMBERS = 10_000_000  # in the draws that are worked on at once


def slots_of(domains: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each row's place among the keys `cells`, or the place after them."""
    return pd.Index(cells).get_indexer(cell_keys(domains)) % (len(cells) + 1)


@dataclass(frozen=True, eq=False)
class LinearPosterior(ClassPosterior):
    source: StanSource | None = None  # a model file does not hold it

    def proba(self, items: Items) -> np.ndarray:
        parts = (
            self.proba_draws(items.take(part), self._every) for part in self._parts(items.size)
        )
        return np.vstack([part.mean(axis=1) for part in parts])

    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        return special.softmax(self._logits(items, picked), axis=2)

    def rough_proba(self, items: Items) -> np.ndarray:
        return self.sample(items, 20).mean(axis=0)

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        slots, variables = self._slots(domains), {}
        for key, values in self.arrays.items():
            kind, _, name = key.partition("_")
            if kind in (PARAMETER, GENERATED):
                name += "_" if name in _AXES else ""  # ArviZ would take it for the axis
                dims = tuple(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))
                if values.shape[1] > 1:  # each domain had a run of its own
                    variables[name] = Variable(("domain", *dims), values[:, slots])
                else:
                    variables[name] = Variable(dims, values[:, 0])
        intercept = self.outcome.shown(self.arrays["intercept"][:, slots])
        return variables | {"intercept": Variable(("domain", "class"), intercept)}

    def headlines(self, domains: np.ndarray) -> dict[str, Variable]:
        """Generated quantities may depend on the rows, and then have no prior."""
        found = self.parameters(domains).items()
        return {n: each for n, each in found if not each.dims and f"{PARAMETER}_{n}" in self.arrays}

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        values = self.outcome.shown(self._of_features(self.arrays["weight"], features, domains))
        return {"weight": Variable(("domain", "feature", "class"), values)}

    def evidence(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        return self._of_features(self.arrays["weight"].mean(axis=0)[None], features, domains)[0]

    def shared_part(self, domains: np.ndarray) -> np.ndarray:
        """The cosine between a domain's weights and a new domain's, which knows only the shared."""
        weight = unit(self.arrays["weight"].reshape(*self.arrays["weight"].shape[:2], -1))
        return np.einsum("sdv,sv->sd", weight[:, self._slots(domains)], weight[:, -1]).clip(0, 1)

    def log_likelihood(self) -> np.ndarray:
        return self._pointwise

    def why_no_loo(self) -> str:
        """Its weights cannot be integrated out, so all rests on importance sampling."""
        bad = ~(pareto_k(untied(self._pointwise)) <= _BAD_K)
        if bad.mean() <= _MOST_BAD:
            return ""
        return (
            f"{bad.sum()} of its {len(bad)} labels sway the draws too much to be left out of them "
            f"(Pareto k above {_BAD_K})"
        )

    @cached_property
    def _pointwise(self) -> np.ndarray:
        items, y = self.labelled.items, self.labelled.y
        parts = self._parts(len(y))
        return np.hstack(
            [log_proba_of(y[p], self._logits(items.take(p), self._every)) for p in parts]
        )

    @property
    def _every(self) -> np.ndarray:
        return np.arange(prod(self.sampling.shape))

    def _logits(self, items: Items, picked: np.ndarray) -> np.ndarray:
        X, slots = items.X[:, self.arrays["features"]], self._slots(items.domains)
        logits = np.empty((items.size, len(picked), self.labelled.classes))
        for slot in np.unique(slots):
            weight, rows = self.arrays["weight"][picked, slot].astype(float), slots == slot
            products = np.tensordot(X[rows].toarray(), weight, (1, 1))
            logits[rows] = products + self.arrays["intercept"][picked, slot]
        return logits

    def _of_features(
        self, weight: np.ndarray, features: np.ndarray, domains: np.ndarray
    ) -> np.ndarray:
        """A feature that the program was not given weighs nothing."""
        places = pd.Index(self.arrays["features"]).get_indexer(features)
        return weight[:, :, places][:, self._slots(domains)] * (places >= 0)[:, None]

    def _slots(self, domains: np.ndarray) -> np.ndarray:
        return slots_of(domains, self.arrays["cells"])

    def _parts(self, rows: int) -> list[slice]:
        each = len(self._every) * self.labelled.classes + len(self.arrays["features"])
        return chunks(rows, _MOST_NUMBERS // each)
