"""The layout of a classifier's rows: blocks of columns, and sources of hints."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

EMBEDDINGS, WORDS, COUNTS, FEATURES, POOL = "embeddings", "words", "counts", "features", "pool"
GUESSES, PREDICTORS = SIDE = "guesses", "predictors"  # the blocks of the side columns
_FILLED = 0.9  # of the rows have a value in each column of an embedding
_NARROWEST_EMBEDDING = 3


class Block(NamedTuple):
    """A run of columns whose weights have one prior scale, such as the words."""

    name: str
    start: int
    stop: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)

    def of(self, X: sparse.csr_array) -> sparse.csr_array:
        """Give the block's columns of a matrix."""
        return X if self.stop - self.start == X.shape[1] else X[:, self.columns]


class HintSource(NamedTuple):
    """Something that gives each row logits of the classes before any label.

    The model adds those to its own, times one weight that it learns.
    """

    name: str
    weight: float  # the prior mean of that weight, as a fraction of the logits' median scale
    reliability: float = 1.0  # from 0 to 1. It shrinks the prior of the weight towards zero.
    classes: tuple[int, ...] = ()  # those that its first columns are for, if it is described
    # If so, it gives probabilities in place of logits, and labels may speak against some classes.
    from_descriptions: bool = True
    sd: float = 0.075  # of the weight's prior, in the same unit
    domain_sd: float = 0.0  # and of the part of the weight that is each domain's own


class Layout(NamedTuple):
    """What a classifier's rows consist of: blocks of features, and hints."""

    blocks: tuple[Block, ...]
    hints: tuple[HintSource, ...] = ()  # in the order of `Items.hints`

    @classmethod
    def plain(cls, width: int, name: str = FEATURES) -> "Layout":
        """Make the layout of one block and no hints."""
        return cls((Block(name, 0, width),))

    @property
    def given(self) -> Block:
        """The columns that come from the vectorizer, and not from the pool or beside it."""
        return Block(FEATURES, 0, max(b.stop for b in self.blocks if b.name not in (POOL, *SIDE)))

    @property
    def has_side(self) -> bool:
        """Whether the rows have guesses or predictors."""
        has_block = any(block.name in SIDE for block in self.blocks)
        return has_block or not all(hint.from_descriptions for hint in self.hints)


def text_blocks(X: sparse.csr_array, edge: int | None) -> tuple[Block, ...]:
    """Split the columns into an embedding, up to `edge`, and words. With None, X shows where."""
    if edge is None:  # an embedding fills its columns, and words leave theirs mostly empty
        filled = np.bincount(X.indices, minlength=X.shape[1]) >= _FILLED * X.shape[0]
        edge = int(np.append(filled, False).argmin())
        edge = edge if edge >= min(_NARROWEST_EMBEDDING, X.shape[1]) else 0
    blocks = Block(EMBEDDINGS, 0, edge), Block(WORDS, edge, X.shape[1])
    return tuple(block for block in blocks if block.stop > block.start)
