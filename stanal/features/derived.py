"""Columns that follow a row's features: its place in the pool, and what descriptions say of it."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin

from stanal.arrays import Arrays, Settings, chunks, unit
from stanal.cores import one_thread, side_by_side
from stanal.errors import InputError
from stanal.features.blocks import EMBEDDINGS, POOL, Block, Layout, text_blocks
from stanal.features.cache import pool_features, sparse_parts
from stanal.features.hints import PLAIN, REFINED, Refinement, plain_hint
from stanal.features.matrices import beside, row_hashes, rows_of
from stanal.features.neighbours import Graph
from stanal.features.topics import Topics
from stanal.features.vectorizers import embedding_width, reads_tables

ANCHORS = 6000  # rows that stand for the pool, however large it is
_NEIGHBOURS, _FEWEST_ROWS = 10, 200  # for neighbours="auto"
_WIDE = 64  # columns, from which a bare matrix is taken for the features of texts
_BESIDE_EMBEDDINGS = 0.3  # what words count for in the likeness of two rows, where those count 1
_AT_ONCE = 2000  # rows


@dataclass(frozen=True, eq=False)
class Derived:
    """It never sees a label, and a row's columns do not depend on the rows that come with it."""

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
        """`descriptions` holds some rows of features, or none, for each of the classes."""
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
        """That of `extend`'s result, where these are the blocks of the features themselves."""
        if self.graph is not None:
            blocks += (Block(POOL, blocks[-1].stop, blocks[-1].stop + self.graph.axes.shape[1]),)
        start, width = blocks[-1].stop, len(self.meanings)
        promises = {PLAIN: 1.0} if width else {}
        if self.refinement is not None:
            promises[REFINED] = float(self.refinement.promise[0])
        hints = (
            Block(name, start + n * width, start + (n + 1) * width)
            for n, name in enumerate(promises)
        )
        return Layout(blocks, tuple(hints), tuple(promises.values()))

    def extend(self, X: sparse.csr_array) -> sparse.csr_array:
        return beside(X, self.columns(X))

    def columns(self, X: sparse.csr_array) -> np.ndarray:
        if not X.shape[0]:  # scikit-learn's functions refuse to work on no rows
            return self.columns(sparse.csr_array((1, X.shape[1])))[:0]
        parts = chunks(X.shape[0], _AT_ONCE)
        return np.vstack(side_by_side(lambda part: self._columns(rows_of(X, part)), parts))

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
            record["refinement_promise"] = refinement.promise
        return record

    @classmethod
    def from_record(cls, record: Arrays) -> "Derived":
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


def derive(
    X: sparse.csr_array,
    order: np.ndarray,
    vectorizer: TransformerMixin | None,
    settings: Settings,
    descriptions: list[sparse.csr_array],
) -> tuple[sparse.csr_array, Layout, Derived | None]:
    """The pool's features X, with the columns that the logistic model's settings ask for.

    The rows that stand for the pool are drawn by their places in `order`.
    """
    neighbours, edge = settings["neighbours"], settings["embedding_width"]
    if edge is None:
        edge = embedding_width(vectorizer)
    elif not _is_count(edge) or edge > X.shape[1]:
        raise InputError(f"embedding_width must be from 0 to {X.shape[1]}, not {edge!r}.")
    of_texts = X.shape[1] >= _WIDE if vectorizer is None else not reads_tables(vectorizer)
    of_texts |= edge is not None
    if isinstance(neighbours, str) and neighbours == "auto":
        neighbours = _NEIGHBOURS if of_texts and X.shape[0] >= _FEWEST_ROWS else 0
    elif not _is_count(neighbours):
        raise InputError(f"neighbours must be 'auto', 0 or more, not {neighbours!r}.")
    plain = Layout.plain(X.shape[1]).blocks
    kinds = text_blocks(X, edge) if of_texts else plain
    blocks = plain if settings["block_prior"] is None else kinds
    if not (neighbours or descriptions):
        return X, Layout(blocks), None
    if len(descriptions) == 1:  # a class needs a rival to be told from
        descriptions = [*descriptions, X[:0]]
    drawn = np.sort(np.random.default_rng(0).permutation(len(order))[:ANCHORS])

    def make() -> Arrays:
        with one_thread():
            derived = Derived.fit(X[order[drawn]], kinds, int(neighbours), descriptions)
        return derived.to_record() | {"columns": derived.columns(X)}

    matrices = (part for each in (X, *descriptions) for part in sparse_parts(each).values())
    recipe = repr((kinds, int(neighbours))).encode()
    found = pool_features(X.shape[0], [recipe, order[drawn], *matrices], make)
    derived = Derived.from_record(found)
    return beside(X, found["columns"]), derived.layout(blocks), derived


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and type(value) is not bool and int(value) >= 0


def _points(vectors: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Unit vectors, whose products are the weighted means of the blocks' cosines."""
    parts = zip(vectors, weights, strict=True)
    return unit(np.hstack([unit(each) * np.sqrt(weight) for each, weight in parts]))


def _meanings(
    topics: list[Topics],
    weights: np.ndarray,
    pool: list[np.ndarray],
    descriptions: list[sparse.csr_array],
) -> np.ndarray:
    """In units of the pool's variance, since some encoders keep all their vectors close."""
    if not descriptions:
        return np.zeros((0, sum(each.shape[1] for each in pool)))
    parts = [
        each.means(descriptions) / (vectors**2).sum(axis=1).mean().clip(1e-6)
        for each, vectors in zip(topics, pool, strict=True)
    ]
    weights = weights * [part.any() for part in parts]  # a user's vectors say nothing of them
    weights /= weights.sum() or 1
    return np.hstack([part * weight for part, weight in zip(parts, weights, strict=True)])
