"""What the pool adds to a row: its place among the rows around it, and the descriptions' hints.

`Topics` reduces each block of features to a short dense vector. `Graph` then averages those by
label spreading (Zhou, Bousquet, Lal, Weston and Schoelkopf, 2004), applied to the vectors in place
of the labels. Rows in one cluster come out alike, and so share their logits.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse, special

from stanal.arrays import Arrays, chunks, unit
from stanal.cores import one_thread, side_by_side
from stanal.errors import InputError
from stanal.features.blocks import EMBEDDINGS, POOL, WORDS, Block, HintSource, Layout, text_blocks
from stanal.features.cache import pool_features, sparse_parts
from stanal.features.matrices import (
    beside,
    by_halves,
    is_dense,
    leading_directions,
    row_hashes,
    rows_of,
    scaled_rows,
)
from stanal.features.text import fewest_texts
from stanal.features.vectorizers import Vectorizer, embedding_width, reads_tables
from stanal.settings import whole

_DIRECTIONS = 300
_MOST_COLUMNS = 30_000  # the commonest. Each takes 600 bytes in the model file.
_RARITY = 0.35  # the power of idf by which words count again, since common ones hide topics

# Stored models predict by _OWN_PART, _LENGTH, _SAME and the two temperatures below. No file records
# them, so a change to one needs a new version of the model file.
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


# ------------------------------------------------------------------------------------------------
# What follows from a row's features and the pool: its place there, and the descriptions' hints.
#
# A hint is a probability for each class, before any label. The plain hint is the row's likeness to
# each description. The refined hint first moves each class to the cluster of the pool that it
# points to. That finds topics well, and leads astray where the classes are not topics, which shows
# as disagreement between the two.

PLAIN, REFINED = "as written", "refined on the pool"
_PLAIN_TEMPERATURE, _REFINED_TEMPERATURE = 0.05, 0.1  # of the softmax of the likenesses
_PLAIN_WEIGHT, _REFINED_WEIGHT = 0.075, 0.15  # as in HintSource
_ROUNDS = 5
_ENOUGH_AGREEMENT, _AGREEMENT_UNIT = 0.42, 0.05  # beyond chance

_ANCHORS = 6000  # rows that stand for the pool, however large it is
_NEIGHBOURS, _FEWEST_ROWS = 10, 200  # for neighbours="auto"
_WIDE = 64  # columns, from which a bare matrix is taken for the features of texts
_BESIDE_EMBEDDINGS = 0.3  # what words count for in the likeness of two rows, where those count 1
_EXTENDED_AT_ONCE = 1000  # rows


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
class PoolFeatures:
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
    ) -> "PoolFeatures":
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
        parts = chunks(X.shape[0], _EXTENDED_AT_ONCE)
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
    def from_record(cls, record: Arrays) -> "PoolFeatures":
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
) -> tuple[Extended, Layout, PoolFeatures | None]:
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
            derived = PoolFeatures.fit(X[anchors], kinds, neighbours or 0, descriptions)
        return derived.to_record() | {"columns": derived.columns(X)}

    matrices = (part for each in (X, *descriptions) for part in sparse_parts(each).values())
    recipe = repr((kinds, neighbours)).encode()
    record = pool_features(X.shape[0], [recipe, anchors, *matrices], make)
    derived = PoolFeatures.from_record(record)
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
