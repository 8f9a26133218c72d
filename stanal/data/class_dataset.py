"""Texts, a table or a matrix, with a class for some of the rows."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Column, Inputs, objects, take
from stanal.data.dataset import Dataset
from stanal.data.domains import Domains, read_domains
from stanal.data.guesses import announce_classes, check_votes, guessed_classes
from stanal.data.inputs import (
    InputSettings,
    RawItems,
    Side,
    check_spelling,
    description_rows,
    warn_of_unused_columns,
)
from stanal.data.items import Items, Training
from stanal.data.labels import (
    UNSEEN,
    class_codes,
    class_ranks,
    find_classes,
    read_labels,
    refuse_no_answers,
)
from stanal.features.blocks import COUNTS, Layout
from stanal.features.columns import row_contents
from stanal.features.matrices import checked_matrix, column_names, require_counts
from stanal.features.pool import Extended, PoolFeatures, derive
from stanal.features.vectorizers import (
    AUTO,
    Vectorizer,
    fit_vectorizer,
    raw_rows,
    reads_tables,
    resolved,
    vectorizer_names,
    with_features,
)
from stanal.formats.stamp import digest

SAMPLED = 50_000  # unlabelled rows that are enough to tell a pool's words and their frequencies

_QUOTED = 50  # characters of a labelled text that an explanation quotes


class Example(NamedTuple):
    """A labelled row, as an explanation names it. A model never holds its text."""

    row: int  # of X
    name: str
    digest: str  # of its quotation, by which its text is known again


def quotation(text: str) -> str:
    """Give the start of a text, as an explanation quotes it."""
    start = " ".join(text[: 20 * _QUOTED].split())
    return start[:_QUOTED] + ("..." if len(start) > _QUOTED else "")


def quotation_digest(text: str) -> str:
    """Hash a text's quotation. Model files hold these, so the recipe is part of their format."""
    start = quotation(text)
    return start and digest([start])


class ClassSchema(NamedTuple):
    """What a fitted classifier needs to read new rows, and to name what it finds."""

    classes: np.ndarray
    domains: Domains  # each once
    vectorizer: Vectorizer | None
    width: int  # the number of features
    column_names: np.ndarray | None  # of a data frame of numbers
    derived: PoolFeatures | None = None
    words: tuple[str, ...] = ()  # to show in plots, where the features are embeddings
    examples: tuple[Example, ...] = ()  # in the order of the posterior's labelled rows
    side: Side | None = None

    def extended(self, X: sparse.csr_array, side: pd.DataFrame | None) -> Extended:
        """Add the blocks of the pool and the side columns to some rows, and give their hints."""
        extended = (X, ()) if self.derived is None else self.derived.extend(X)
        if self.side is None or side is None:
            return extended
        return self.side.extend(extended, side, self.derived)

    def quotations_in(self, texts: Iterable[str | bytes]) -> dict[str, str]:
        """Find the fit's labelled rows among these texts, and quote them by their digests."""
        wanted = {each.digest for each in self.examples}
        keyed = ((quotation_digest(text), text) for text in texts if isinstance(text, str))
        return {key: quotation(text) for key, text in keyed if key in wanted}

    @property
    def feature_names(self) -> np.ndarray | None:
        names = self.column_names
        return vectorizer_names(self.vectorizer) if names is None else names


class _Features(NamedTuple):
    vectorizer: Vectorizer | None
    items: Items  # of the rows that it was fitted on
    layout: Layout
    derived: PoolFeatures | None
    descriptions: dict[object, sparse.csr_array]  # of the declared classes, or of none
    side: Side | None = None


class ClassDataset(Dataset[Items]):
    """Rows to classify. It keeps the features of a sample, and makes the others when asked."""

    def __init__(
        self, X: Inputs, y: Column, domains: Column, settings: InputSettings, by_content: bool
    ) -> None:
        X, domains, self.row_data, self.side = settings.split_frame(X, domains, fitting=True)
        recipe = settings.vectorizer
        if recipe is None and settings.names_texts(X):
            recipe = AUTO
        settings = replace(settings, vectorizer=resolved(recipe, X, settings.counts))
        self.settings, self.declared = settings, settings.classes
        if settings.vectorizer is None:
            self.X, self.column_names = checked_matrix(X, settings.counts), column_names(X)
        else:
            self.X, self.column_names = raw_rows(settings.vectorizer, X), None
            if not reads_tables(settings.vectorizer):
                warn_of_unused_columns(X)
        labels = self.read_labels(y, np.arange(self.X.shape[0]))
        refuse_no_answers(labels, self.declared)
        check_spelling(settings.descriptions, labels)
        super().__init__(labels, read_domains(domains, len(labels)), by_content)
        self.takes_guessed_classes = not settings.classes
        self.find_side_classes(labels)
        self.check_guesses()

    @cached_property
    def texts(self) -> np.ndarray | None:
        if self.settings.vectorizer is None or reads_tables(self.settings.vectorizer):
            return None
        return objects(t.decode(errors="replace") if isinstance(t, bytes) else t for t in self.X)

    def contents(self) -> Iterable[str] | None:
        return row_contents(self.X) if reads_tables(self.settings.vectorizer) else self.texts

    def items(self, rows: np.ndarray) -> Items:
        vectorizer, kept, _, derived, _, side = self._features
        places = pd.Index(kept.numbers).get_indexer(rows)
        if vectorizer is None or not (absent := places < 0).any():
            return kept.take(places)
        X = checked_matrix(vectorizer.transform(take(self.X, rows[absent])), self.settings.counts)
        X, hints = (X, ()) if derived is None else derived.extend(X)
        if side is not None and self.side is not None:
            X, hints = side.extend((X, hints), self.side.iloc[rows[absent]], derived)
        kept, order = kept.take(places[~absent]), np.argsort(np.argsort(absent, kind="stable"))
        X = sparse.vstack([kept.X, X], format="csr")[order]
        hints = tuple(np.vstack(pair)[order] for pair in zip(kept.hints, hints, strict=True))
        return self._items(rows, (X, hints))

    @property
    def layout(self) -> Layout:
        """The blocks and the hints of `items`."""
        return self._features.layout

    @property
    def vectorizer(self) -> Vectorizer | None:
        """The fitted transformer that makes the features, if there is one."""
        return self._features.vectorizer

    def description(self, name: object) -> sparse.csr_array:
        """Give a class's descriptions as rows of `items`, with only the texts' features."""
        width = self.layout.blocks[-1].stop
        rows = self._features.descriptions.get(name, sparse.csr_array((0, width))).copy()
        rows.resize((rows.shape[0], width))
        return rows

    def read_labels(self, given: Column, rows: np.ndarray) -> np.ndarray:
        return read_labels(given, len(rows), self.settings.missing_label, self.settings.multilabel)

    def votes(self, rows: np.ndarray) -> np.ndarray:
        """Give each source's votes on these rows, shaped (sources, rows, `side_classes`)."""
        assert self.side is not None
        frame, sets = self.side.iloc[rows], self.settings.multilabel
        return self.settings.side.ballots(frame, self.side_classes, sets).votes

    def relabelled(self, labels: np.ndarray) -> Self:
        check_spelling(self.settings.descriptions, labels)
        dataset = super().relabelled(labels)
        dataset.find_side_classes(labels)
        if self.side is not None and dataset.side_classes != self.side_classes:
            dataset.check_guesses()
            dataset.__dict__.pop("_features", None)
        if self._is_sampled and (pd.isna(labels) != pd.isna(self.labels)).any():
            for name in ("_features", "_text_features"):  # the sample has every labelled row
                dataset.__dict__.pop(name, None)
        return dataset

    def for_classes_of(self, labels: np.ndarray) -> Self:
        """Give the dataset itself, unless these labels give its guesses other classes."""
        if self.side is None or np.array_equal(labels, self.labels):
            return self
        other = self.relabelled(labels)
        return self if other.side_classes == self.side_classes else other

    def can_learn(self, labels: np.ndarray) -> bool:
        return bool(pd.notna(labels).any())

    def schema(self, classes: np.ndarray) -> ClassSchema:
        """Give what a fit on these rows needs to read new ones."""
        made, domains = self._features, self.domains.distinct()
        width = made.layout.given.stop
        return ClassSchema(
            classes,
            domains,
            made.vectorizer,
            width,
            self.column_names,
            made.derived,
            side=made.side,
        )

    def training(
        self, rows: np.ndarray, y: np.ndarray, classes: np.ndarray, pooling: str, seed: int
    ) -> Training:
        """Give these rows with their coded labels `y`, as a model learns from them."""
        layout, described = self._features.layout, self._features.descriptions
        codes = tuple(class_codes(objects(described), classes).tolist())
        hints = (h._replace(classes=codes) if h.from_descriptions else h for h in layout.hints)
        layout = layout._replace(hints=tuple(hints))
        counts = None
        if described and self.settings.counts and len(classes):
            none = sparse.csr_array((0, layout.given.stop))
            counts = sparse.csr_array([described.get(name, none).sum(axis=0) for name in classes])
        ranks = class_ranks(classes, self.settings.classes)
        return Training(self.items(rows), y, len(classes), pooling, seed, layout, counts, ranks)

    def rows_to_fit(self, labelled: np.ndarray) -> np.ndarray:
        """Give the masked rows and those of the sample, in the order of fitting."""
        wanted = labelled.copy()
        wanted[self._features.items.numbers] = True
        return self.in_order(wanted)

    def examples(self, rows: np.ndarray) -> tuple[Example, ...]:
        """Name these rows for explanations, without their texts."""
        texts = [""] * len(rows) if self.texts is None else self.texts[rows]
        pairs = zip(rows.tolist(), texts, strict=True)
        return tuple(Example(row, f"row {row}", quotation_digest(text)) for row, text in pairs)

    def without_private_words(self, labelled: np.ndarray) -> Self:
        """Drop the words and categories that only one row has, unless it is in this mask.

        A model file holds the features' names, and a name that only one row has could give it away.
        """
        vectorizer, (X, _, rows, _, _), layout, _, descriptions, _ = self._text_features
        if vectorizer is None or rows is None:
            return self
        width, kept = layout.given.stop, np.bincount(X.indices, minlength=X.shape[1]) != 1
        for shown in (X[labelled[rows]], *descriptions.values()):
            kept[shown.indices] = True
        if kept[:width].all() or not (smaller := with_features(vectorizer, kept[:width])):
            return self
        dataset = copy(self)
        X = checked_matrix(smaller.transform(take(self.X, rows)), self.settings.counts)
        vars(dataset).pop("_features", None)
        vars(dataset)["_text_features"] = self._with_derived(smaller, rows, X)
        return dataset

    def vectorized(self) -> tuple[Self, Vectorizer | None]:
        """Give the same rows as a matrix of their features, and the vectorizer that made it.

        A study does this once, and then fits on many `subset`s. The pool's block is left to those.
        """
        settings = self.settings
        if settings.vectorizer is None:
            return self, None
        vectorizer, X = self._vectorize(np.arange(len(self.labels)))
        described = settings.descriptions and description_rows(
            settings.descriptions, vectorizer, X.shape[1], settings.counts
        )
        dataset, pool = self._blank_copy(), settings.pool.knowing(vectorizer)
        dataset.X = X
        dataset.settings = replace(settings, vectorizer=None, descriptions=described, pool=pool)
        return dataset, vectorizer

    def subset(self, rows: np.ndarray, classes: np.ndarray) -> Self:
        dataset = super().subset(rows, classes)
        dataset.X, _, dataset.row_data, dataset.side = self.raw_items(rows)
        dataset.takes_guessed_classes = False
        dataset.find_side_classes(dataset.labels)
        return dataset

    def raw_items(self, rows: np.ndarray) -> RawItems:
        """Give these rows as a fit takes new ones."""
        return RawItems(self.X, self.domains.names, self.row_data, self.side).take(rows)

    @property
    def _is_sampled(self) -> bool:
        is_large = self.settings.vectorizer is not None and len(self.labels) > SAMPLED
        return is_large and not self.settings.every_row

    def find_side_classes(self, labels: np.ndarray) -> None:
        """Find the classes for which the guesses are read. They may name some themselves."""
        names, sets = self.settings.side, self.settings.multilabel
        if self.side is not None and names.guesses and self.takes_guessed_classes:
            frame = names.of_guesses(self.side)
            self.declared = tuple(guessed_classes(frame, names.guesses, labels, sets))
        self.side_classes = find_classes(labels, self.declared, stand_ins=True).tolist()

    def check_guesses(self) -> None:
        """Say which guesses are none of the classes so far, and refuse a source that has none."""
        names, sets = self.settings.side, self.settings.multilabel
        announce_classes(self.declared if self.takes_guessed_classes and names.guesses else ())
        if self.side is not None and not set(UNSEEN) & set(self.side_classes):
            for name in names.guesses:
                check_votes(names.of_guesses(self.side), name, self.side_classes, sets)

    @cached_property
    def _features(self) -> _Features:
        """The features of the texts, and of the side columns, which depend on the classes."""
        made, names, sets = self._text_features, self.settings.side, self.settings.multilabel
        if self.side is None:
            return made
        (X, _, rows, hints, _), derived = made.items, made.derived
        frame = self.side.iloc[rows]
        side = Side.fit(names, frame, X, derived, self.side_classes, sets)
        X, hints = side.extend((X, hints), frame, derived)
        items = made.items._replace(X=X, hints=hints)
        return made._replace(items=items, layout=side.layout(made.layout), side=side)

    @cached_property
    def _text_features(self) -> _Features:
        if self.settings.vectorizer is None:
            return self._with_derived(None, self.order, self.X)
        rows = self.in_order(self._sample()) if self._is_sampled else self.order
        vectorizer, X = self._vectorize(rows)
        return self._with_derived(vectorizer, rows, X)

    def _vectorize(self, rows: np.ndarray) -> tuple[Vectorizer, sparse.csr_array]:
        recipe, counts = self.settings.vectorizer, self.settings.counts
        vectorizer, X = fit_vectorizer(recipe, take(self.X, rows), counts)
        if counts:
            require_counts(X)
        return vectorizer, X

    def _sample(self) -> np.ndarray:
        """Mask the labelled rows, a row of each domain, and some at random."""
        rows, kept = self.sampling_order, pd.notna(self.labels)
        kept[rows[~pd.Index(self.domains.cells[rows]).duplicated()]] = True
        kept[np.random.default_rng(0).choice(rows, SAMPLED, replace=False)] = True
        return kept

    def _with_derived(
        self, vectorizer: Vectorizer | None, rows: np.ndarray, X: sparse.csr_array
    ) -> _Features:
        settings, width, described = self.settings, X.shape[1], {}
        if settings.descriptions:
            given = description_rows(settings.descriptions, vectorizer, width, settings.counts)
            described = {k: given.get(k, sparse.csr_array((0, width))) for k in self.declared}
        if settings.counts:
            items, layout = self._items(rows, (X, ())), Layout.plain(width, COUNTS)
            return _Features(vectorizer, items, layout, None, described)
        order, pool = np.argsort(np.argsort(self.sampling_order)[rows]), settings.pool
        extended, layout, derived = derive(
            X, order, pool.knowing(vectorizer), [*described.values()]
        )
        return _Features(vectorizer, self._items(rows, extended), layout, derived, described)

    def _items(self, rows: np.ndarray, extended: Extended) -> Items:
        (X, hints), row_data = extended, None if self.row_data is None else self.row_data[rows]
        return Items(X, self.domains.names[rows], rows, hints, row_data)
