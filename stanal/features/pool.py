"""A row's place in the pool: its vector, averaged with those of the rows around it.

`Topics` reduces each block of features to a short dense vector. `Graph` then averages those by
label spreading (Zhou, Bousquet, Lal, Weston and Schoelkopf, 2004), applied to the vectors in place
of the labels. Rows in one cluster come out alike, and so share their logits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from stanal.arrays import chunks, unit
from stanal.cores import side_by_side
from stanal.features.blocks import WORDS, Block
from stanal.features.matrices import by_halves, is_dense, leading_directions, scaled_rows
from stanal.features.text import fewest_texts

_DIRECTIONS = 300
_MOST_COLUMNS = 30_000  # the commonest. Each takes 600 bytes in the model file.
_RARITY = 0.35  # the power of idf by which words count again, since common ones hide topics

_OWN_PART, _STEPS = 0.15, 15  # of a row's own vector in each averaging, and how many there are
_WIDTH = 200  # of the result
# Unit vectors are rounded to whole numbers at this length. Their products are then exact in single
# precision, so a row has the same neighbours among any other rows.
_LENGTH = 4000
_SAME = 0.999  # a cosine at which a row is not its neighbour's neighbour, but its copy
_AT_ONCE = 256  # rows
_GROUP = 16  # anchors


@dataclass(frozen=True, eq=False)
class Topics:
    """The leading directions of one block of features: for words, latent semantic analysis."""

    columns: np.ndarray
    directions: np.ndarray  # (columns, directions), in half precision
    centre: np.ndarray  # of the pool's unit vectors

    @classmethod
    def fit(cls, pool: sparse.csr_array, block: Block) -> "Topics":
        """Find the directions by a randomised singular value decomposition of the pool."""
        uses = np.bincount(block.of(pool).indices, minlength=block.stop - block.start)
        common = np.sort(np.argsort(-uses, kind="stable")[:_MOST_COLUMNS])
        common = common[uses[common] >= min(fewest_texts(pool.shape[0]), uses.max())]
        X, weights = pool[:, block.start + common], np.ones(len(common))
        if block.name == WORDS:
            weights = np.log((1 + X.shape[0]) / uses[common].clip(1)) ** _RARITY
        X = scaled_rows(X @ sparse.diags_array(weights)).astype(np.float32)
        X = X.toarray() if is_dense(X) else X.tocsc()  # by columns, products stay in the cache
        left, values, axes = leading_directions(X, min(_DIRECTIONS, *X.shape), seed=0)
        kept = values >= 1e-4 * values[0]
        directions = (axes[kept] * weights).T.astype(np.float16, order="C")
        return cls(block.start + common, directions, unit((left * values)[:, kept]).mean(axis=0))

    def centred(self, X: sparse.csr_array) -> np.ndarray:
        """Give the rows' unit vectors less their mean. A row with no features is at that mean."""
        return self._centred(self._vectors(X))

    def means(self, groups: list[sparse.csr_array]) -> np.ndarray:
        """Give the same for the mean direction of each group of rows."""
        owners = np.repeat(np.arange(len(groups)), [group.shape[0] for group in groups])
        members = owners == np.arange(len(groups))[:, None]
        return self._centred(members @ unit(self._vectors(sparse.vstack(groups, format="csr"))))

    def _vectors(self, X: sparse.csr_array) -> np.ndarray:
        """Project the rows, summing in one order whichever other rows are present."""
        return (X[:, self.columns].astype(np.float32).tocsc() @ self._directions).astype(float)

    def _centred(self, vectors: np.ndarray) -> np.ndarray:
        return (unit(vectors) - self.centre) * vectors.any(axis=1, keepdims=True)

    @cached_property
    def _directions(self) -> np.ndarray:
        return self.directions.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Graph:
    """A nearest-neighbour graph of the pool's unit vectors, which are called its anchors."""

    anchors: np.ndarray  # as whole numbers
    neighbours: np.ndarray  # how many each point has, as one number
    axes: np.ndarray  # from a point to the leading directions of the places
    places: np.ndarray  # of the anchors

    @classmethod
    def fit(cls, points: np.ndarray, neighbours: int) -> "Graph":
        """Link each point to its nearest neighbours, and spread the vectors along the links."""
        anchors = _rounded(points).astype(np.int16)
        unsmoothed = anchors.astype(np.float32) / _LENGTH
        count = np.array([min(neighbours, len(anchors))])
        links = _links(unsmoothed, anchors.astype(np.float32), count[0])
        average = ((1 - _OWN_PART) * scaled_rows(links + links.T, 1)).astype(np.float32)

        def spread(places: np.ndarray) -> np.ndarray:
            own = _OWN_PART * places
            for _ in range(_STEPS):
                places = average @ places
                places += own
            return places

        places = by_halves(spread, unsmoothed).astype(float)
        places -= places.mean(axis=0)
        axes = np.linalg.eigh(places.T @ places)[1][:, -_WIDTH:]
        return cls(anchors, count, axes.astype(np.float16), (places @ axes).astype(np.float16))

    def ties(self, points: np.ndarray) -> sparse.csr_array:
        """Give weights on each point's nearest anchors that sum to one: (points, anchors)."""
        return scaled_rows(_links(points, self._anchors, self.neighbours[0]), 1)

    def place(self, points: np.ndarray, ties: sparse.csr_array) -> np.ndarray:
        """Average each point with its anchors' places, whether it is in the pool or new."""
        axes, places = self._in_double_precision
        return _OWN_PART * points @ axes + (1 - _OWN_PART) * (ties @ places)

    @cached_property
    def _anchors(self) -> np.ndarray:
        return self.anchors.astype(np.float32)

    @cached_property
    def _in_double_precision(self) -> tuple[np.ndarray, np.ndarray]:
        return self.axes.astype(float), self.places.astype(float)


def _links(points: np.ndarray, anchors: np.ndarray, count: int) -> sparse.csr_array:
    """Give the cubed cosines between each point and its nearest anchors, but not its copies."""

    def closest(part: slice) -> tuple[np.ndarray, np.ndarray]:
        products = _rounded(points[part]) @ anchors.T
        copied = np.flatnonzero(products.max(axis=1) > _SAME * _LENGTH**2)
        products[copied] *= products[copied] <= _SAME * _LENGTH**2
        columns = _largest(products, count)
        return columns, np.take_along_axis(products, columns, 1).astype(float) / _LENGTH**2

    nearest, cosines = zip(*side_by_side(closest, chunks(len(points), _AT_ONCE)), strict=True)
    weights, starts = np.vstack(cosines).clip(0).ravel() ** 3, np.arange(len(points) + 1) * count
    parts = weights, np.vstack(nearest).ravel(), starts
    return sparse.csr_array(parts, shape=(len(points), len(anchors)))


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Find the columns of each row's largest values, sorting only the best groups of them."""
    rows, width = values.shape
    groups, rest = divmod(width, _GROUP)
    if groups <= count:
        return np.argpartition(values, -count, axis=1)[:, -count:].copy()
    maxima = values[:, : width - rest].reshape(rows, _GROUP, groups).max(axis=1)
    best = np.argpartition(maxima, -count, axis=1)[:, -count:]
    members = (best[:, :, None] + groups * np.arange(_GROUP)).reshape(rows, -1)
    members = np.hstack([members, np.tile(np.arange(width - rest, width), (rows, 1))])
    places = np.argpartition(np.take_along_axis(values, members, 1), -count, axis=1)[:, -count:]
    return np.take_along_axis(members, places, 1)


def _rounded(points: np.ndarray) -> np.ndarray:
    return np.rint(points * _LENGTH).astype(np.float32)
