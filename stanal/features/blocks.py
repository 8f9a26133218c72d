"""The runs of columns in a matrix of features, each of which the labels may trust or not."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

EMBEDDINGS, WORDS, COUNTS, FEATURES, POOL = "embeddings", "words", "counts", "features", "pool"
_FILLED = 0.9  # of the rows have a value in each column of an embedding
_NARROWEST_EMBEDDING = 3


class Block(NamedTuple):
    name: str
    start: int
    stop: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)

    def of(self, X: sparse.csr_array) -> sparse.csr_array:
        return X if self.stop - self.start == X.shape[1] else X[:, self.columns]


class Layout(NamedTuple):
    """What the columns of a classifier's rows are."""

    blocks: tuple[Block, ...]  # of features, with a weight for each column
    hints: tuple[
        Block, ...
    ] = ()  # of probabilities from descriptions, with one weight for them all
    promise: tuple[float, ...] = ()  # how far, from 0 to 1, each hint is believed before any label
    described: tuple[int, ...] = ()  # the class of each of a hint's columns

    @classmethod
    def plain(cls, width: int, name: str = FEATURES) -> "Layout":
        return cls((Block(name, 0, width),))

    @property
    def given(self) -> Block:
        """The columns that come from the vectorizer, and not from the pool or the descriptions."""
        return Block(FEATURES, 0, max(b.stop for b in self.blocks if b.name != POOL))


def text_blocks(X: sparse.csr_array, edge: int | None) -> tuple[Block, ...]:
    """An embedding in the first `edge` columns, and then words. With None, X has to show where."""
    if edge is None:  # an embedding fills its columns, and words leave theirs mostly empty
        filled = np.bincount(X.indices, minlength=X.shape[1]) >= _FILLED * X.shape[0]
        edge = int(np.append(filled, False).argmin())
        edge = edge if edge >= min(_NARROWEST_EMBEDDING, X.shape[1]) else 0
    blocks = Block(EMBEDDINGS, 0, edge), Block(WORDS, edge, X.shape[1])
    return tuple(block for block in blocks if block.stop > block.start)
