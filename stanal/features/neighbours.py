"""A row's place in the pool: its vector, averaged with those of the rows around it.

The averaging is label spreading (Zhou, Bousquet, Lal, Weston and Schoelkopf, 2004), applied to
the vectors in place of the labels. Rows in one cluster come out alike, and so share their logits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from stanal.arrays import chunks

_OWN_PART, _STEPS = 0.15, 15  # of a row's own vector in each averaging, and how many there are
_WIDTH = 200  # of the result
# Unit vectors are rounded to whole numbers at this length. Their products are then exact in single
# precision, so a row has the same neighbours among any other rows.
_LENGTH = 4000
_SAME = 0.999  # a cosine at which a row is not its neighbour's neighbour, but its copy
_AT_ONCE = 256  # rows


@dataclass(frozen=True, eq=False)
class Graph:
    """Points are unit vectors. The anchors are the points of the pool."""

    anchors: np.ndarray  # as whole numbers
    neighbours: np.ndarray  # how many each point has, as one number
    axes: np.ndarray  # from a point to the leading directions of the places
    places: np.ndarray  # of the anchors

    @classmethod
    def fit(cls, points: np.ndarray, neighbours: int) -> "Graph":
        anchors = _rounded(points).astype(np.int16)
        places = own = anchors.astype(np.float32) / _LENGTH
        count = np.array([min(neighbours, len(anchors))])
        links = _links(own, anchors.astype(np.float32), count[0])
        average = normalize(links + links.T, "l1")
        for _ in range(_STEPS):
            places = _OWN_PART * own + (1 - _OWN_PART) * (average @ places)
        places = places - places.mean(axis=0)
        axes = np.linalg.eigh(places.T @ places)[1][:, -_WIDTH:]
        return cls(anchors, count, axes.astype(np.float16), (places @ axes).astype(np.float16))

    def ties(self, points: np.ndarray) -> sparse.csr_array:
        """Weights on each point's nearest anchors that sum to one: (points, anchors)."""
        return normalize(_links(points, self._anchors, self.neighbours[0]), "l1")

    def place(self, points: np.ndarray, ties: sparse.csr_array) -> np.ndarray:
        """One more averaging. It is the same for a row of the pool and for a new one."""
        around = ties @ self.places.astype(float)
        return _OWN_PART * points @ self.axes.astype(float) + (1 - _OWN_PART) * around

    @cached_property
    def _anchors(self) -> np.ndarray:
        return self.anchors.astype(np.float32)


def _links(points: np.ndarray, anchors: np.ndarray, count: int) -> sparse.csr_array:
    """The cubed cosines between each point and its nearest anchors, apart from its own copies."""
    nearest, cosines = [], []
    for part in chunks(len(points), _AT_ONCE):
        products = _rounded(points[part]) @ anchors.T
        products[products > _SAME * _LENGTH**2] = 0
        nearest.append(np.argpartition(products, -count, axis=1)[:, -count:].copy())
        cosines.append(np.take_along_axis(products, nearest[-1], 1).astype(float) / _LENGTH**2)
    weights, starts = np.vstack(cosines).clip(0).ravel() ** 3, np.arange(len(points) + 1) * count
    parts = weights, np.vstack(nearest).ravel(), starts
    return sparse.csr_array(parts, shape=(len(points), len(anchors)))


def _rounded(points: np.ndarray) -> np.ndarray:
    return np.rint(points * _LENGTH).astype(np.float32)
