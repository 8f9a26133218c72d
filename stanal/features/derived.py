"""What follows from a row's features and the pool: its place there, and the descriptions' hints.

A hint is a probability for each class, before any label. The plain hint is the row's likeness to
each description. The refined hint first moves each class to the cluster of the pool that it points
to. That finds topics well, and leads astray where the classes are not topics, which shows as
disagreement between the two.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse, special

from stanal.arrays import Arrays, chunks, unit
from stanal.cores import one_thread, side_by_side
from stanal.errors import InputError
from stanal.features.blocks import EMBEDDINGS, POOL, Block, HintSource, Layout, text_blocks
from stanal.features.cache import pool_features, sparse_parts
from stanal.features.matrices import beside, row_hashes, rows_of
from stanal.features.pool import Graph, Topics
from stanal.features.vectorizers import Vectorizer, embedding_width, reads_tables
from stanal.settings import whole

PLAIN, REFINED = "as written", "refined on the pool"
_PLAIN_TEMPERATURE, _REFINED_TEMPERATURE = 0.05, 0.1  # of the softmax of the likenesses
_PLAIN_WEIGHT, _REFINED_WEIGHT = 0.075, 0.15  # as in HintSource
_ROUNDS = 5
_ENOUGH_AGREEMENT, _AGREEMENT_UNIT = 0.42, 0.05  # beyond chance

_ANCHORS = 6000  # rows that stand for the pool, however large it is
_NEIGHBOURS, _FEWEST_ROWS = 10, 200  # for neighbours="auto"
_WIDE = 64  # columns, from which a bare matrix is taken for the features of texts
_BESIDE_EMBEDDINGS = 0.3  # what words count for in the likeness of two rows, where those count 1
_AT_ONCE = 1000  # rows


Extended: TypeAlias = tuple[sparse.csr_array, tuple[np.ndarray, ...]]  # features, and hints


def plain_hint(likeness: np.ndarray) -> np.ndarray:
    """Turn likenesses shaped (rows, classes) into probabilities."""
    return special.softmax(likeness / _PLAIN_TEMPERATURE, axis=1)


@dataclass(frozen=True, eq=False)
class Refinement:
    """The classes' centres in the pool, after each has moved to the cluster it points to."""

    centres: np.ndarray  # of the classes among the places: (classes, width)
    beliefs: np.ndarray  # the anchors' probabilities
    reliability: np.ndarray  # how far it is believed before any label, as one number from 0 to 1

    @classmethod
    def fit(cls, likeness: np.ndarray, places: np.ndarray, ties: sparse.csr_array) -> "Refinement":
        """Move the centres by a few rounds of soft k-means over the pool's anchors."""
        proba, classes = plain_hint(likeness), likeness.shape[1]
        for _ in range(_ROUNDS):
            # Half way to equal shares, so that no class takes over or dies out.
            members = _summing_to_one(proba / np.sqrt(proba.mean(axis=0) + 1e-12))
            centres = unit(members.T @ places)
            proba = _near(centres, likeness, places)
        beliefs = (proba + ties @ proba) / 2
        agreement = np.mean(beliefs.argmax(axis=1) == likeness.argmax(axis=1))
        beyond_chance = (agreement - 1 / classes) / (1 - 1 / classes)
        reliability = special.expit((beyond_chance - _ENOUGH_AGREEMENT) / _AGREEMENT_UNIT)
        return cls(centres, beliefs.astype(np.float16), np.array([reliability]))

    def hint(self, likeness: np.ndarray, places: np.ndarray, ties: sparse.csr_array) -> np.ndarray:
        """Give rows' probabilities, from their own places and those of their anchors."""
        around = ties @ self.beliefs.astype(float)
        return _summing_to_one(_near(self.centres, likeness, places) + 2 * around)


def _summing_to_one(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=1, keepdims=True)


def _near(centres: np.ndarray, likeness: np.ndarray, places: np.ndarray) -> np.ndarray:
    return special.softmax((unit(places) @ centres.T + likeness) / _REFINED_TEMPERATURE, axis=1)


@dataclass(frozen=True, eq=False)
class Derived:
    """What extends a row's features. It sees no label, and treats each row by itself."""

    topics: list[Topics]  # for each block of features
    weights: np.ndarray  # of those blocks
    graph: Graph | None
    meanings: np.ndarray  # from a row's topics to its likeness to each class: (classes, topics)
    refinement: Refinement | None

    @classmethod
    def fit(
        cls,
        pool: sparse.csr_array,
        blocks: tuple[Block, ...],
        neighbours: int,
        descriptions: list[sparse.csr_array],
    ) -> "Derived":
        """Learn from the pool's features, and from some rows of features for each class."""
        pool = pool[~row_hashes(pool).duplicated()]
        topics = side_by_side(lambda block: Topics.fit(pool, block), blocks)
        weights = np.array([1.0 if b.name == EMBEDDINGS else _BESIDE_EMBEDDINGS for b in blocks])
        vectors = [each.centred(pool) for each in topics]
        meanings = _meanings(topics, weights, vectors, descriptions)
        if not neighbours:
            return cls(topics, weights, None, meanings, None)
        points = _points(vectors, weights)
        graph, refinement = Graph.fit(points, neighbours), None
        if descriptions:
            ties, likeness = graph.ties(points), np.hstack(vectors) @ meanings.T
            refinement = Refinement.fit(likeness, graph.place(points, ties), ties)
        return cls(topics, weights, graph, meanings, refinement)

    def layout(self, blocks: tuple[Block, ...]) -> Layout:
        """Give the layout of `extend`'s result, from the blocks of the features themselves."""
        if self.graph is not None:
            blocks += (Block(POOL, blocks[-1].stop, blocks[-1].stop + self._pool_width),)
        hints = [HintSource(PLAIN, _PLAIN_WEIGHT)] if len(self.meanings) else []
        if self.refinement is not None:
            hints += [HintSource(REFINED, _REFINED_WEIGHT, float(self.refinement.reliability[0]))]
        return Layout(blocks, tuple(hints))

    def extend(self, X: sparse.csr_array, columns: np.ndarray | None = None) -> Extended:
        """Give X with the pool's block, and its hints. `columns` are X's, if they are at hand."""
        columns = self.columns(X) if columns is None else columns
        places, hints = np.split(columns, [self._pool_width], axis=1)
        count = hints.shape[1] // max(len(self.meanings), 1)
        return (
            X if self.graph is None else beside(X, places),
            tuple(np.split(hints.copy(), count, axis=1)) if count else (),
        )

    def columns(self, X: sparse.csr_array) -> np.ndarray:
        """Give each row's place in the pool and then its hints, side by side."""
        if not X.shape[0]:  # the graph cannot be asked about no rows
            return self.columns(sparse.csr_array((1, X.shape[1])))[:0]
        parts = chunks(X.shape[0], _AT_ONCE)
        return np.vstack(side_by_side(lambda part: self._columns(rows_of(X, part)), parts))

    def points(self, X: sparse.csr_array) -> np.ndarray:
        """Give each row's features as a short unit vector. Further columns of X are not read."""
        return _points([each.centred(X) for each in self.topics], self.weights)

    @property
    def _pool_width(self) -> int:
        return 0 if self.graph is None else self.graph.axes.shape[1]

    def to_record(self) -> dict[str, np.ndarray]:
        """Give its arrays by the names that a model file and the cache have for them."""
        record = {"weights": self.weights, "meanings": self.meanings}
        for number, topics in enumerate(self.topics):
            record[f"topics{number}_columns"] = topics.columns
            record[f"topics{number}_directions"] = topics.directions
            record[f"topics{number}_centre"] = topics.centre
        if graph := self.graph:
            record |= {"graph_anchors": graph.anchors, "graph_neighbours": graph.neighbours}
            record |= {"graph_axes": graph.axes, "graph_places": graph.places}
        if refinement := self.refinement:
            record["refinement_centres"] = refinement.centres
            record["refinement_beliefs"] = refinement.beliefs
            record["refinement_promise"] = refinement.reliability
        return record

    @classmethod
    def from_record(cls, record: Arrays) -> "Derived":
        """Rebuild it from the arrays of `to_record`."""

        def read(part: str, *names: str) -> list[np.ndarray]:
            return [record[f"{part}_{name}"] for name in names]

        numbers, graph, refinement = range(len(record["weights"])), None, None
        topics = [Topics(*read(f"topics{n}", "columns", "directions", "centre")) for n in numbers]
        if "graph_anchors" in record:
            graph = Graph(*read("graph", "anchors", "neighbours", "axes", "places"))
        if "refinement_centres" in record:
            refinement = Refinement(*read("refinement", "centres", "beliefs", "promise"))
        return cls(topics, record["weights"], graph, record["meanings"], refinement)

    def _columns(self, X: sparse.csr_array) -> np.ndarray:
        vectors = [each.centred(X) for each in self.topics]
        likeness = np.hstack(vectors) @ self.meanings.T
        hints = [plain_hint(likeness)] if len(self.meanings) else []
        if self.graph is None:
            return np.hstack(hints)
        points = _points(vectors, self.weights)
        ties = self.graph.ties(points)
        places = self.graph.place(points, ties)
        if self.refinement is not None:
            hints.append(self.refinement.hint(likeness, places, ties))
        return np.hstack([places, *hints])


class PoolSettings(NamedTuple):
    """How the features are split into blocks, and whether the pool adds one."""

    neighbours: int | None = 0  # None leaves it to the size and the kind of the pool
    embedding_width: int | None = None  # None leaves it to the vectorizer or the matrix
    by_block: bool = False  # whether embeddings and words have a scale each
    of_texts: bool | None = None  # None leaves it to the vectorizer, or the matrix's width

    @classmethod
    def checked(cls, neighbours: object, embedding_width: object, by_block: bool) -> "PoolSettings":
        """Check an estimator's arguments of these names."""
        is_auto = isinstance(neighbours, str) and neighbours == "auto"
        return cls(
            None if is_auto else whole("neighbours (unless it is 'auto')", neighbours, 0),
            None if embedding_width is None else whole("embedding_width", embedding_width, 0),
            by_block,
        )

    def knowing(self, vectorizer: Vectorizer | None) -> "PoolSettings":
        """Fill in what a fitted vectorizer tells about its features."""
        if vectorizer is None:
            return self
        edge = embedding_width(vectorizer) if self.embedding_width is None else self.embedding_width
        return self._replace(embedding_width=edge, of_texts=not reads_tables(vectorizer))

    def settled(self, rows: int, width: int) -> "PoolSettings":
        """Fill in what is left to a pool's number of rows and of features."""
        neighbours, edge, _, of_texts = self
        of_texts = edge is not None or (width >= _WIDE if of_texts is None else of_texts)
        if neighbours is None:
            neighbours = _NEIGHBOURS if of_texts and rows >= _FEWEST_ROWS else 0
        return self._replace(neighbours=neighbours, of_texts=of_texts)


def derive(
    X: sparse.csr_array,
    order: np.ndarray,
    settings: PoolSettings,
    descriptions: list[sparse.csr_array],
) -> tuple[Extended, Layout, Derived | None]:
    """Learn the pool's graph and the descriptions' hints from the pool's features X.

    The rows that stand for the pool are drawn by their places in `order`. The result is X
    extended, its layout, and what extends new rows, if anything does.
    """
    neighbours, edge, by_block, of_texts = settings.settled(*X.shape)
    if edge is not None and edge > X.shape[1]:
        raise InputError(f"embedding_width must be from 0 to {X.shape[1]}, not {edge!r}.")
    plain = Layout.plain(X.shape[1]).blocks
    kinds = text_blocks(X, edge) if of_texts else plain
    blocks = kinds if by_block else plain
    if not (neighbours or descriptions):
        return (X, ()), Layout(blocks), None
    if len(descriptions) == 1:  # a class needs a rival to be told from
        descriptions = [*descriptions, X[:0]]
    anchors = order[np.sort(np.random.default_rng(0).permutation(len(order))[:_ANCHORS])]

    def make() -> Arrays:
        with one_thread():
            derived = Derived.fit(X[anchors], kinds, neighbours or 0, descriptions)
        return derived.to_record() | {"columns": derived.columns(X)}

    matrices = (part for each in (X, *descriptions) for part in sparse_parts(each).values())
    recipe = repr((kinds, neighbours)).encode()
    record = pool_features(X.shape[0], [recipe, anchors, *matrices], make)
    derived = Derived.from_record(record)
    return derived.extend(X, record["columns"]), derived.layout(blocks), derived


def _points(vectors: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Give unit vectors whose products are the weighted means of the blocks' cosines."""
    parts = zip(vectors, weights, strict=True)
    return unit(np.hstack([unit(each) * np.sqrt(weight) for each, weight in parts]))


def _meanings(
    topics: list[Topics],
    weights: np.ndarray,
    pool: list[np.ndarray],
    descriptions: list[sparse.csr_array],
) -> np.ndarray:
    """Give each class's direction, over the pool's variance, which differs among encoders."""
    if not descriptions:
        return np.zeros((0, sum(each.shape[1] for each in pool)))
    parts = [
        each.means(descriptions) / (vectors**2).sum(axis=1).mean().clip(1e-6)
        for each, vectors in zip(topics, pool, strict=True)
    ]
    weights = weights * [part.any() for part in parts]  # a user's vectors say nothing of them
    weights /= weights.sum() or 1
    return np.hstack([part * weight for part, weight in zip(parts, weights, strict=True)])
