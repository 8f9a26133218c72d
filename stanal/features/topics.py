"""Rows as short dense vectors, along the leading directions of a pool's features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from stanal.arrays import unit
from stanal.features.blocks import WORDS, Block
from stanal.features.matrices import is_dense
from stanal.features.text import fewest_texts

_DIRECTIONS = 300
_MOST_COLUMNS = 30_000  # the commonest. Each takes 600 bytes in the model file.
_RARITY = 0.35  # the power of idf by which words count again, since common ones hide topics


@dataclass(frozen=True, eq=False)
class Topics:
    """For one block of features. For words, this is latent semantic analysis."""

    columns: np.ndarray
    directions: np.ndarray  # (columns, directions), in half precision
    centre: np.ndarray  # of the pool's unit vectors

    @classmethod
    def fit(cls, pool: sparse.csr_array, block: Block) -> "Topics":
        uses = np.bincount(block.of(pool).indices, minlength=block.stop - block.start)
        common = np.sort(np.argsort(-uses, kind="stable")[:_MOST_COLUMNS])
        common = common[uses[common] >= min(fewest_texts(pool.shape[0]), uses.max())]
        X, weights = pool[:, block.start + common], np.ones(len(common))
        if block.name == WORDS:
            weights = np.log((1 + X.shape[0]) / uses[common].clip(1)) ** _RARITY
        X = normalize(X @ sparse.diags_array(weights)).astype(np.float32)
        X = X.toarray() if is_dense(X) else X.tocsc()  # by columns, products stay in the cache
        left, values, axes = randomized_svd(X, min(_DIRECTIONS, *X.shape), n_iter=2, random_state=0)
        kept = values >= 1e-4 * values[0]
        directions = (axes[kept] * weights).T.astype(np.float16, order="C")
        return cls(block.start + common, directions, unit((left * values)[:, kept]).mean(axis=0))

    def centred(self, X: sparse.csr_array) -> np.ndarray:
        """Unit vectors less their mean. A row with none of the columns is at that mean."""
        return self._centred(self._vectors(X))

    def means(self, groups: list[sparse.csr_array]) -> np.ndarray:
        """The same for the mean direction of each group of rows."""
        owners = np.repeat(np.arange(len(groups)), [group.shape[0] for group in groups])
        members = owners == np.arange(len(groups))[:, None]
        return self._centred(members @ unit(self._vectors(sparse.vstack(groups, format="csr"))))

    def _vectors(self, X: sparse.csr_array) -> np.ndarray:
        """Each row's are summed in one order, whichever rows come with it."""
        return (X[:, self.columns].astype(np.float32).tocsc() @ self._directions).astype(float)

    def _centred(self, vectors: np.ndarray) -> np.ndarray:
        return (unit(vectors) - self.centre) * vectors.any(axis=1, keepdims=True)

    @cached_property
    def _directions(self) -> np.ndarray:
        return self.directions.astype(np.float32)
