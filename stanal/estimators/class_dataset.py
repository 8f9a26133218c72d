"""Texts, a table or a matrix, with a class for some of the rows."""

import hashlib
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin

from stanal.arrays import Column, Inputs, Settings, objects, take
from stanal.errors import InputError
from stanal.estimators.class_labels import class_codes, find_classes, read_labels, refuse_no_answers
from stanal.estimators.dataset import Dataset
from stanal.estimators.descriptions import check_spelling, declared_classes, description_rows
from stanal.features.blocks import COUNTS, Layout
from stanal.features.columns import row_contents
from stanal.features.derived import Derived, derive
from stanal.features.matrices import checked_matrix, column_names, require_counts
from stanal.features.vectorizers import (
    fit_vectorizer,
    raw_rows,
    reads_tables,
    vectorizer_names,
    with_features,
)
from stanal.messages import listed
from stanal.models.domains import POOLINGS, Domains, read_domains
from stanal.models.influential import Beliefs, most_influential
from stanal.models.items import Items, Training
from stanal.models.settings import flag, one_of
from stanal.selection.shortlist import filled_up
from stanal.selection.strategies import rule_named

SAMPLED = 50_000  # unlabelled rows that are enough to tell a pool's words and their frequencies
_QUOTED = 50  # characters of a labelled text that an explanation quotes


class Example(NamedTuple):
    """A labelled row, as an explanation names it. A model never holds its text."""

    row: int  # of X
    name: str
    digest: str  # of its quotation, by which its text is known again


def quotation(text: str) -> str:
    start = " ".join(text[: 20 * _QUOTED].split())
    return start[:_QUOTED] + ("..." if len(start) > _QUOTED else "")


def quotation_digest(text: str) -> str:
    """Model files hold these, so the recipe is part of their format."""
    start = quotation(text)
    return start and hashlib.sha256(start.encode(errors="replace")).hexdigest()[:8]


class ClassSchema(NamedTuple):
    """What a fitted classifier needs to read new rows, and to name what it finds."""

    classes: np.ndarray
    domains: Domains  # each once
    vectorizer: TransformerMixin | None
    width: int  # the number of features
    column_names: np.ndarray | None  # of a data frame of numbers
    derived: Derived | None = None
    words: tuple[str, ...] = ()  # to show in plots, where the features are embeddings
    examples: tuple[Example, ...] = ()  # in the order of the posterior's labelled rows

    def extended(self, X: sparse.csr_array) -> sparse.csr_array:
        """With the columns that come from the pool and the descriptions."""
        return X if self.derived is None else self.derived.extend(X)

    @property
    def feature_names(self) -> np.ndarray | None:
        names = self.column_names
        return vectorizer_names(self.vectorizer) if names is None else names


class _Features(NamedTuple):
    vectorizer: TransformerMixin | None
    rows: pd.Index  # those that it was fitted on
    matrix: sparse.csr_array  # and their features, with the derived columns
    layout: Layout
    derived: Derived | None
    descriptions: dict[object, sparse.csr_array]  # of the declared classes, or of none


class ClassDataset(Dataset[Items]):
    """The features of a sample of the rows are kept. In a larger pool, the rest are made anew."""

    def __init__(
        self,
        X: Inputs,
        y: Column,
        domains: Column,
        settings: Settings,
        counts: bool,
        by_content: bool,
    ) -> None:
        """`counts` says whether the model needs whole counts as its features."""
        self._recipe, self._settings, self._counts = settings["vectorizer"], settings, counts
        self._declared = declared_classes(settings)
        X, domains = split_domains(X, domains, settings["domain_column"])
        if self._recipe is None:
            self._X, self._column_names = checked_matrix(X, counts), column_names(X)
        else:
            self._X, self._column_names = raw_rows(self._recipe, X), None
        rows = self._X.shape[0]
        self.multilabel = flag("multilabel", settings.get("multilabel", False))
        labels = read_labels(y, rows, settings["missing_label"], self.multilabel)
        refuse_no_answers(labels, self._declared)
        check_spelling(settings["descriptions"], labels)
        super().__init__(labels, read_domains(domains, rows), by_content)

    @cached_property
    def texts(self) -> np.ndarray | None:
        if self._recipe is None or reads_tables(self._recipe):
            return None
        return objects(t.decode(errors="replace") if isinstance(t, bytes) else t for t in self._X)

    def items(self, rows: np.ndarray) -> Items:
        return Items(self._matrix(rows), self.domains.names[rows], rows)

    def schema(self, classes: np.ndarray) -> ClassSchema:
        made, domains = self._features, self.domains.distinct()
        width = made.layout.given.stop
        return ClassSchema(
            classes, domains, made.vectorizer, width, self._column_names, made.derived
        )

    def examples(self, rows: np.ndarray) -> tuple[Example, ...]:
        texts = [""] * len(rows) if self.texts is None else self.texts[rows]
        pairs = zip(rows.tolist(), texts, strict=True)
        return tuple(Example(row, f"row {row}", quotation_digest(text)) for row, text in pairs)

    def without_private_words(self, labelled: np.ndarray) -> Self:
        """Drop the words and categories that only one row has, unless it is in this mask.

        A model file holds the features' names, and a name that only one row has could give it away.
        """
        vectorizer, rows, matrix, layout, _, descriptions = self._features
        if vectorizer is None:
            return self
        width = layout.given.stop
        kept = np.bincount(matrix.indices, minlength=matrix.shape[1]) != 1
        for shown in (matrix[labelled[rows]], *descriptions.values()):
            kept[shown.indices] = True
        if kept[:width].all() or not (smaller := with_features(vectorizer, kept[:width])):
            return self
        dataset, numbers = copy(self), rows.to_numpy()
        matrix = checked_matrix(smaller.transform(take(self._X, numbers)), self._counts)
        vars(dataset)["_features"] = self._with_derived(smaller, numbers, matrix)
        return dataset

    def layout(self, classes: np.ndarray) -> Layout:
        made = self._features
        described = class_codes(objects(made.descriptions), classes)
        return made.layout._replace(described=tuple(described.tolist()))

    def description_counts(self, classes: np.ndarray) -> sparse.csr_array | None:
        """For a model of counts: those of each class's descriptions, added up."""
        described, width = self._features.descriptions, self._features.matrix.shape[1]
        if not (described and self._counts):
            return None
        sums = [described[k].sum(axis=0) if k in described else np.zeros(width) for k in classes]
        return sparse.csr_array(np.array(sums))

    def rows_to_fit(self, labelled: np.ndarray) -> np.ndarray:
        """The masked rows, and those of the sample."""
        wanted = labelled.copy()
        wanted[self._features.rows] = True
        return self.in_order(wanted)

    def read_labels(self, given: Column, rows: np.ndarray) -> np.ndarray:
        return read_labels(given, len(rows), self._settings["missing_label"], self.multilabel)

    def relabelled(self, labels: np.ndarray) -> Self:
        check_spelling(self._settings["descriptions"], labels)
        find_classes(labels, self._declared, stand_ins=True)
        dataset = super().relabelled(labels)
        if self._is_sampled and (pd.isna(labels) != pd.isna(self.labels)).any():
            dataset.__dict__.pop("_features", None)  # the sample has every labelled row
        return dataset

    def strategy(self, name: str) -> str:
        rule_named(name)
        return name

    def can_learn(self, labels: np.ndarray) -> bool:
        return bool(pd.notna(labels).any())

    def first_batch(
        self, candidates: np.ndarray, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        """Descriptions have no say in it. The rows that they leave in doubt could not test them."""
        X, domains, _ = self.items(candidates[:0])
        pooling = one_of(self._settings, "pooling", POOLINGS)
        nothing = Training(X, candidates[:0], domains, 0, pooling, 0, layout=self._features.layout)
        picks = most_influential(candidates, size, self.items, Beliefs(nothing), rng)
        return filled_up(picks, candidates, size)

    @property
    def _is_sampled(self) -> bool:
        is_large = self._recipe is not None and len(self.labels) > SAMPLED
        return is_large and not self._settings.get("transductive")

    @cached_property
    def _features(self) -> _Features:
        if self._recipe is None:
            return self._with_derived(None, self.order, self._X)
        rows = self.in_order(self._sample()) if self._is_sampled else self.order
        vectorizer, matrix = fit_vectorizer(self._recipe, take(self._X, rows), self._counts)
        if self._counts:
            require_counts(matrix)
        return self._with_derived(vectorizer, rows, matrix)

    def _sample(self) -> np.ndarray:
        """A mask of the labelled rows, a row of each domain, and some at random."""
        rows, kept = self.sampling_order, pd.notna(self.labels)
        kept[rows[~pd.Index(self.domains.cells[rows]).duplicated()]] = True
        kept[np.random.default_rng(0).choice(rows, SAMPLED, replace=False)] = True
        return kept

    def _with_derived(
        self, vectorizer: TransformerMixin | None, rows: np.ndarray, matrix: sparse.csr_array
    ) -> _Features:
        width, described = matrix.shape[1], {}
        if given := self._settings["descriptions"]:
            found = description_rows(given, vectorizer, width, self._counts)
            described = {k: found.get(k, sparse.csr_array((0, width))) for k in self._declared}
        if self._counts:
            layout, derived = Layout.plain(width, COUNTS), None
        else:
            order = np.argsort(np.argsort(self.sampling_order)[rows])
            matrix, layout, derived = derive(
                matrix, order, vectorizer, self._settings, list(described.values())
            )
        return _Features(vectorizer, pd.Index(rows), matrix, layout, derived, described)

    def _matrix(self, rows: np.ndarray) -> sparse.csr_array:
        vectorizer, kept, matrix, _, derived, _ = self._features
        if kept.equals(pd.Index(rows)):
            return matrix
        places = kept.get_indexer(rows)
        absent = places < 0
        if vectorizer is None or not absent.any():
            return matrix[places]
        made = checked_matrix(vectorizer.transform(take(self._X, rows[absent])), self._counts)
        made = made if derived is None else derived.extend(made)
        both = sparse.vstack([matrix[places[~absent]], made], format="csr")
        return both[np.argsort(np.argsort(absent, kind="stable"))]

    def contents(self) -> Iterable[str] | None:
        return row_contents(self._X) if reads_tables(self._recipe) else self.texts


def split_domains(X: Inputs, domains: Column, columns: object) -> tuple[Inputs, Column]:
    """If `columns` names a data frame's domains, take them out of it."""
    if columns is None:
        return X, domains
    if domains is not None:
        raise InputError("The domains are given twice. Drop either domains or domain_column.")
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if hasattr(X, "to_dict") and hasattr(X, "columns") and not isinstance(X, pd.DataFrame):
        X = pd.DataFrame({name: X[name].to_list() for name in X.columns})  # as from polars
    if not isinstance(X, pd.DataFrame):
        raise InputError(
            f"With domain_column, X must be a pandas or polars frame, not a {type(X).__name__}."
        )
    if absent := [name for name in names if name not in X.columns]:
        raise InputError(f"X has no column {listed(absent)}. Its columns are {listed(X.columns)}.")
    return X.drop(columns=names), X[names]
