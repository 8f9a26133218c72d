"""How a classifier reads what users give it: X, the columns of a frame, and descriptions."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Arrays, Column, Inputs, Json, spread_evenly, take
from stanal.cores import one_thread
from stanal.data.guesses import (
    ENOUGH_ROWS,
    Ballots,
    Guesses,
    check_votes,
    is_pattern,
    matching,
    read_votes,
)
from stanal.data.items import ClassSet, OneClass
from stanal.data.labels import class_counts
from stanal.errors import InputError
from stanal.features.blocks import GUESSES, PREDICTORS, Block, Layout
from stanal.features.columns import ColumnVectorizer, numbers_in, without_unit
from stanal.features.embeddings import with_vectors
from stanal.features.matrices import checked_matrix
from stanal.features.pool import Extended, PoolFeatures, PoolSettings
from stanal.features.text import holds_texts, name_key, text_column
from stanal.features.vectorizers import (
    RawRows,
    Recipe,
    Vectorizer,
    reads_tables,
    restore_vectorizer,
    vectorizer_record,
)
from stanal.formats.cells import as_cell
from stanal.messages import listed, warn_of

# ------------------------------------------------------------------------------------------------
# Side columns: the guesses, confidences and predictors that stand beside a row's text.

_MOST_ROWS = 20_000  # from which the guesses are distilled
_LEVELS = {"very low": 1, "low": 2, "medium": 3, "moderate": 3, "high": 4, "very high": 5}


class SideColumns(NamedTuple):
    """The names of the side columns. Each confidence goes with the guess at its place."""

    guesses: tuple = ()
    confidences: tuple = ()
    predictors: tuple = ()

    def checked(self) -> "SideColumns":
        """Refuse names that do not go together."""
        if len(self.confidences) > len(self.guesses):
            raise InputError(
                "Each confidence goes with the guess of the same position, but "
                f"{self.confidences[len(self.guesses)]!r} has none. Name a guess for each."
            )
        for names in ((*self.guesses, *self.predictors), (*self.guesses, *{*self.confidences})):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise InputError(f"The column {repeated[0]!r} is named twice. Name it once.")
        return self

    def found_in(self, columns: Iterable) -> list:
        """List the columns that the names stand for. A pattern that fits none is left as it is."""
        plain, found = [*self.confidences, *self.predictors], []
        columns = [column for column in columns if column not in plain]
        for name in self.guesses:
            found += (is_pattern(name, columns) and list(matching(name, columns))) or [name]
        return list(dict.fromkeys([*found, *plain]))

    def of_predictors(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give a frame's predictors, with amounts as plain numbers."""
        return pd.DataFrame({name: without_unit(frame[name]) for name in self.predictors})

    def of_guesses(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Leave out the confidences and the predictors, which no pattern is to fit."""
        return frame.drop(columns=[*{*self.confidences, *self.predictors}])

    def ballots(self, frame: pd.DataFrame, classes: list, sets: bool) -> Ballots:
        """Read what the sources of guesses say of a frame's rows."""
        cells = self.of_guesses(frame)
        votes = [read_votes(cells, name, classes, sets) for name in self.guesses]
        confidences = [_confidences(frame[name]) for name in self.confidences]
        return Ballots(np.array(votes), np.reshape(confidences, (len(confidences), len(frame))))


@dataclass(frozen=True, eq=False)
class Side:
    """What adds the side columns to rows' features and hints. It sees no label."""

    names: SideColumns
    columns: list  # that the names stood for in the fit
    classes: list  # sorted
    guesses: Guesses | None
    predictors: ColumnVectorizer | None

    @classmethod
    def fit(
        cls,
        names: SideColumns,
        frame: pd.DataFrame,
        X: sparse.csr_array,
        derived: PoolFeatures | None,
        classes: list,
        sets: bool,
    ) -> "Side":
        """Learn from the pool's side columns, and from its features X."""
        guesses = predictors = None
        if names.guesses:
            rows = spread_evenly(len(frame), min(len(frame), _MOST_ROWS))
            ballots = names.ballots(frame.iloc[rows], classes, sets)
            points = _points(X[rows], derived)
            with one_thread():
                guesses = Guesses.fit(ballots, points, sets)
        if names.predictors:
            predictors = ColumnVectorizer(dates=True).fit(cells := names.of_predictors(frame))
            # A category that only one row has could give that row away, and predicts no other.
            predictors.keep_features((predictors.transform(cells) != 0).sum(axis=0) > 1)
            for name in (each["name"] for each in predictors.columns_ if each.get("levels") == []):
                warn_of(f"No two rows have the same {name!r}, so that predictor adds nothing.")
        return cls(names, list(frame.columns), classes, guesses, predictors)

    def layout(self, before: Layout) -> Layout:
        """Give the layout of `extend`'s result, from that of the rows that it is given."""
        (blocks, hints), names = before, self.names
        widths = {GUESSES: (len(names.guesses) + len(names.confidences)) * len(self.classes)}
        if self.predictors is not None:
            widths[PREDICTORS] = len(self.predictors.get_feature_names_out())
        for name, width in widths.items():
            blocks += (Block(name, blocks[-1].stop, blocks[-1].stop + width),) * bool(width)
        if self.guesses is not None:
            hints += self.guesses.hint_sources(list(map(str, names.guesses)))
        return Layout(blocks, hints)

    def check(self, frame: pd.DataFrame) -> None:
        """Refuse new rows whose side columns are not written as those of the fit were."""
        if absent := [name for name in self.columns if name not in frame.columns]:
            raise InputError(f"The model needs the column {listed(absent)}. Add it to the data.")
        if self.guesses is None:
            return
        votes, sets = self.names.of_guesses(frame), isinstance(self.guesses.outcome, ClassSet)
        for name in self.names.guesses:
            check_votes(votes, name, self.classes, sets, fitting=False)
        for source, name in enumerate(self.names.confidences):
            if self.guesses.is_on_another_scale(source, given := _confidences(frame[name])):
                low, high = self.guesses.knots[source, 0, [0, -1]]
                fault = (
                    f"The confidences in {name!r} are about {np.nanmedian(given):g}, but were from "
                    f"{low:g} to {high:g} in the fit. Put them on that scale, or leave them empty."
                )
                if np.isfinite(given).sum() >= ENOUGH_ROWS:
                    raise InputError(fault)
                warn_of(fault)

    def extend(self, rows: Extended, frame: pd.DataFrame, derived: PoolFeatures | None) -> Extended:
        """Add the blocks and the hints of a frame's side columns to its rows."""
        (X, hints), frame, blocks = rows, frame[self.columns], []
        if self.guesses is not None:
            sets = isinstance(self.guesses.outcome, ClassSet)
            ballots = self.names.ballots(frame, self.classes, sets)
            points = _points(X, derived if self.guesses.coefficients.size else None)
            block, more = self.guesses.extend(ballots, points)
            blocks, hints = [sparse.csr_array(block)], (*hints, *more)
        if self.predictors is not None:
            blocks.append(self.predictors.transform(self.names.of_predictors(frame)))
        return sparse.hstack([X, *blocks], format="csr"), hints

    def to_record(self) -> tuple[Json, Arrays]:
        """Give its description and its arrays, as a model file has them."""
        predictors = self.predictors and vectorizer_record(self.predictors)
        description = {"columns": self.columns, "predictors": predictors}
        return description, {} if self.guesses is None else self.guesses.to_record()

    @classmethod
    def from_record(
        cls, names: SideColumns, classes: list, sets: bool, description: Json, arrays: Arrays
    ) -> "Side":
        """Rebuild it from what `to_record` gave."""
        outcome = (ClassSet if sets else OneClass)(len(classes))
        guesses = Guesses.from_record(outcome, arrays) if names.guesses else None
        predictors = description["predictors"] and restore_vectorizer(description["predictors"])
        return cls(names, description["columns"], classes, guesses, predictors)


def _confidences(cells: pd.Series) -> np.ndarray:
    """Read numbers or, if the column has nothing else, words such as `low` and `high`."""
    if cells.dtype.kind in "iuf":
        return numbers_in(cells)
    words = cells.astype(object).map(lambda cell: name_key(as_cell(cell)))
    if (words.isin(_LEVELS) | (words == "")).all():
        return words.map(_LEVELS).to_numpy(float, na_value=np.nan)
    return numbers_in(cells)


def _points(X: sparse.csr_array, derived: PoolFeatures | None) -> np.ndarray:
    """Give the texts as short vectors. Without the pool's graph nothing is distilled."""
    has_pool = derived is not None and derived.graph is not None
    return derived.points(X) if derived and has_pool and X.shape[0] else np.zeros((X.shape[0], 0))


# ------------------------------------------------------------------------------------------------
# How a classifier reads what users give it: X, the columns of a frame, and descriptions.


class RawItems(NamedTuple):
    """Rows that are checked, but have no features yet."""

    X: "RawRows | sparse.csr_array"  # as the vectorizer takes them, or else a matrix
    domains: np.ndarray
    row_data: np.ndarray | None
    side: pd.DataFrame | None = None  # the cells of the side columns

    def take(self, rows: np.ndarray | slice) -> "RawItems":
        """Give the rows that an index or a slice picks."""
        row_data = None if self.row_data is None else self.row_data[rows]
        side = None if self.side is None else self.side.iloc[rows]
        return RawItems(take(self.X, rows), self.domains[rows], row_data, side)


class Parts(NamedTuple):
    """A user's X and domains, with the columns that have a role of their own taken out of X."""

    X: Inputs
    domains: Column
    row_data: np.ndarray | None = None
    side: pd.DataFrame | None = None


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """A classifier's arguments about its rows and labels."""

    vectorizer: Recipe | None = None
    counts: bool = False  # whether the model needs whole counts as its features
    classes: tuple = ()  # those that the user declared, in their order
    descriptions: Mapping | None = None
    multilabel: bool = False
    missing_label: object = None
    text_column: Hashable | None = None
    domain_columns: tuple = ()
    side: SideColumns = SideColumns()  # noqa: RUF009
    row_columns: tuple = ()  # for a user's own program
    pool: PoolSettings = PoolSettings()  # noqa: RUF009
    every_row: bool = False  # whether the model needs all of a large pool, and not a sample

    def names_texts(self, X: Inputs) -> bool:
        """Tell whether the names of columns show that X, which `split_frame` gave, has texts."""
        return self.text_column is not None or (any(self.side) and holds_texts(X))

    def split_frame(self, X: Inputs, domains: Column, fitting: bool) -> Parts:
        """Take the columns that the settings name out of a frame.

        Row data may be absent unless this is for `fitting`, and then count as missing.
        """
        columns = list(getattr(X, "columns", ()))
        named = {
            "domain_column": self.domain_columns,
            "row_data": self.row_columns if fitting else (),
            "guess_columns or predictor_columns": (side := self.side.found_in(columns)),
            "text_column": column_list(self.text_column),
        }
        if not (any(named.values()) or self.row_columns):
            return Parts(X, domains)
        if hasattr(X, "to_dict") and columns and not isinstance(X, pd.DataFrame):  # as in polars
            X = pd.DataFrame(cast(Any, X).to_dict(as_series=False))
        if self.domain_columns and domains is not None:
            raise InputError("The domains are given twice. Drop either domains or domain_column.")
        if not isinstance(X, pd.DataFrame):
            for argument in (name for name, of in named.items() if of and name != "text_column"):
                raise InputError(
                    f"With {argument}, X must be a pandas or polars frame, not a "
                    f"{type(X).__name__}."
                )
            return Parts(X, domains)
        wanted = [name for names in named.values() for name in names]
        if absent := [name for name in wanted if name not in columns]:
            raise InputError(
                f"X has no column {listed(absent)}. Its columns are {listed(columns)}."
            )
        if repeated := [name for name in wanted if columns.count(name) > 1]:
            raise InputError(f"X has several columns named {repeated[0]!r}. Rename all but one.")
        rest = X.drop(columns=[*wanted, *self.row_columns], errors="ignore")
        return Parts(
            rest if self.text_column is None else X[[self.text_column]],
            X[list(self.domain_columns)] if self.domain_columns else domains,
            _row_data(X.reindex(columns=self.row_columns)) if self.row_columns else None,
            X[side] if side else None,
        )


def column_list(columns: object) -> tuple:
    """Read an argument that names no column, one, or a list of them."""
    if columns is None:
        return ()
    return tuple(columns) if isinstance(columns, list | tuple | pd.Index) else (columns,)


def declared_classes(classes: Column, descriptions: Mapping | None = None) -> tuple:
    """Check the arguments `descriptions` and `classes`, and give each class that they name once."""
    if isinstance(classes, str):
        raise InputError(f"classes must be a list, such as ['pos', 'neg'], not {classes!r}.")
    if not isinstance(descriptions, Mapping | None):
        raise InputError(
            f"descriptions must be a dict, not a {type(descriptions).__name__}. Give each class a "
            "text or a list of texts, as in {'pos': 'praise', 'neg': ['complaint', 'fault']}."
        )
    return tuple(dict.fromkeys([*(descriptions or ()), *(() if classes is None else classes)]))


def warn_of_unused_columns(X: Inputs) -> None:
    """Name the columns of a frame that a vectorizer of texts will not read."""
    if len(columns := list(getattr(X, "columns", ()))) > 1:
        used = text_column(columns)
        warn_of(
            f"The model reads the texts in {used!r}, and nothing from the column "
            f"{listed(name for name in columns if name != used)}. Drop that, or name it in "
            "domain_column, guess_columns or predictor_columns, or in a StanClassifier's row_data. "
            "To predict from every column, pass vectorizer='columns' or a ColumnTransformer."
        )


def _row_data(frame: pd.DataFrame) -> np.ndarray:
    """Give the cells as numbers, with NaN for those that are empty."""
    cells = frame.astype(object).where(frame.notna() & (frame.astype(object) != ""), None)
    numbers = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    for row, column in np.argwhere(np.isnan(numbers) & cells.notna().to_numpy()):
        raise InputError(
            f"row_data must be numbers, but the column {frame.columns[column]!r} holds "
            f"{cells.iloc[row, column]!r}. Number its values from 1, as pd.factorize(...)[0] + 1 "
            "does."
        )
    return numbers


def check_spelling(descriptions: Mapping | None, labels: np.ndarray) -> None:
    """Refuse a class that is described under another spelling or type, and would be two."""
    if not descriptions:
        return
    seen = set(class_counts(set(labels)))
    unused = {name_key(str(name)): name for name in descriptions if name not in seen}
    for label in seen - set(descriptions):
        if (key := name_key(str(label))) in unused:
            raise InputError(
                f"The labels have the class {label!r}, and descriptions has {unused[key]!r}. "
                "Write them alike."
            )


def description_rows(
    descriptions: Mapping, vectorizer: Vectorizer | None, width: int, counts: bool
) -> dict[object, sparse.csr_array]:
    """Give each described class's rows of features."""
    if reads_tables(vectorizer):
        raise InputError("Descriptions need texts to be compared with. Drop them, or use texts.")
    rows = {
        name: _given_rows(name, given, width, counts)
        if vectorizer is None
        else checked_matrix(vectorizer.transform(_texts(name, given)), counts)
        for name, given in descriptions.items()
    }
    if unknown := [name for name, matrix in rows.items() if not matrix.nnz]:
        warn_of(
            f"The descriptions of {listed(unknown)} have nothing in common with the texts' "
            "features, and say nothing. Add words that the texts use, and keep words among the "
            "features."
        )
    return rows


def _texts(name: object, given: object) -> np.ndarray:
    texts = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(
            f"The description of {name!r} must be a text, or a list of texts, none of them empty. "
            "The name of the class will do."
        )
    # A class's name, such as card_arrival, is read as words.
    spaced = (text.replace("_", " ") if text == name else text for text in map(str, texts))
    return with_vectors(spaced, [None] * len(texts))


def _given_rows(name: object, given: Inputs, width: int, counts: bool) -> sparse.csr_array:
    rows = given if sparse.issparse(given) else np.atleast_2d(np.array(given, dtype=object))
    if np.shape(rows)[1:] != (width,) or holds_texts(np.ravel(rows)):
        raise InputError(
            f"X is a matrix, so the description of {name!r} must be one or more rows of its "
            f"{width} features. To describe it in words, pass texts and a vectorizer."
        )
    return checked_matrix(rows, counts)
