"""One batch from a classifier, by any strategy."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from stanal.models.classifier import DRAWS, parts
from stanal.models.inputs import encode_domains, first_copies, row_hashes, rows_to_learn_from
from stanal.selection.gibbs import predictive_gibbs_error
from stanal.selection.strategies import NEED_DRAWS, pick

SHORTLIST = 2000  # the most uncertain rows, among which a strategy picks
_MOST_NUMBERS = 5_000_000  # in their draws; with many classes, the bound prunes few of them
_CLUSTERED = 5000  # rows that stand for the pool in the first batch
_CLUSTER_FEATURES = 5000


class Fitted:
    """A classifier and its pool, asked about rows by number. `X[rows]` gives their features."""

    def __init__(self, model: Any, X: Any, y: np.ndarray, domains: Any) -> None:
        self.X, self.domains = X, None if domains is None else np.asarray(domains)
        # Passing a transductive model its own rows again would count their words twice.
        self.own_rows = getattr(model, "transductive", False)
        rows = np.arange(len(y))
        if not self.own_rows:
            rows = rows_to_learn_from(pd.notna(y), encode_domains(domains, len(y))[0])
        self.labels = int(pd.notna(y).sum())
        self.model = model.fit(X[rows], y[rows], self._domains(rows))

    def proba(self, rows: np.ndarray) -> np.ndarray:
        if self.own_rows:
            return self.model.predict_proba(None)[rows]
        chunks = [rows[part] for part in parts(len(rows))]
        return np.vstack([self.model.predict_proba(self.X[c], self._domains(c)) for c in chunks])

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
        if self.own_rows and strategy == "maxgec":
            return self.model._select_among(candidates, size)
        if strategy == "maxgec" and size > 2 * self.labels:  # little more is known than the prior
            candidates = np.sort(cover(self.X, candidates, 2 * size, rng))
        rows = self.shortlist(candidates, size, strategy)
        proba = self.draws(rows) if strategy in NEED_DRAWS else self.proba(rows)[None]
        picks = rows[pick(proba, size, strategy, rng)]
        return np.concatenate([picks, candidates[~np.isin(candidates, picks)]])[:size]

    def shortlist(self, candidates: np.ndarray, size: int, strategy: str = "maxgec") -> np.ndarray:
        """Distinct rows: all, or the most uncertain. A large pool passes in chunks, and once."""
        numbers = _MOST_NUMBERS // (DRAWS * len(self.model.classes_))
        room = max(min(SHORTLIST, numbers) if strategy in NEED_DRAWS else SHORTLIST, 5 * size)
        if len(candidates) <= room or self.own_rows:
            return candidates[first_copies(self.X[candidates])]
        hashes, doubts = [], []
        for part in parts(len(candidates)):
            X = self.X[candidates[part]]
            proba = self.model._rough_proba(X, self._domains(candidates[part]))
            top = np.sort(proba, axis=1)[:, -2:]
            by_margin = strategy in ("margin", "maxgec")
            doubts.append(top[:, 0] - top[:, 1] if by_margin else predictive_gibbs_error(proba))
            hashes.append(row_hashes(X).to_numpy())
        distinct = np.flatnonzero(~pd.Index(np.concatenate(hashes)).duplicated())
        best = np.argsort(-np.concatenate(doubts)[distinct], kind="stable")[:room]
        return candidates[np.sort(distinct[best])]

    def _domains(self, rows: np.ndarray) -> Any:
        return None if self.domains is None else self.domains[rows]


def cover(X: Any, candidates: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """With no labels, the most typical row of each of `size` clusters, the largest first.

    Under the prior, maxGEC would pick the rows that are least like any other.
    """
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    shuffled = rng.permutation(candidates)
    if len(candidates) <= size or not size:
        return shuffled[:size]
    rows = shuffled[: max(_CLUSTERED, 2 * size)]
    points = sparse.csr_array(X[rows])
    uses = np.bincount(points.indices, minlength=points.shape[1])
    points, seed = (
        points[:, np.argsort(-uses, kind="stable")[:_CLUSTER_FEATURES]],
        rng.integers(2**31),
    )
    if points.shape[1] > 100:  # texts, whose leading directions are their topics
        left, values, _ = randomized_svd(normalize(points), 100, n_iter=2, random_state=seed)
        points = normalize(left * values)
    else:
        points = points.toarray()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows
        clusters = KMeans(size, n_init=3 if size <= 50 else 1, random_state=seed).fit(points)
    distances = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1)
    order = np.lexsort((distances, -np.bincount(clusters.labels_)[clusters.labels_]))
    picks = rows[order[~pd.Index(clusters.labels_[order]).duplicated()]]
    return np.concatenate([picks, shuffled[~np.isin(shuffled, picks)]])[:size]
