"""Side columns: the guesses, confidences and predictors that stand beside a row's text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Arrays, Json, spread_evenly
from stanal.cores import one_thread
from stanal.data.guesses import Ballots, Guesses
from stanal.data.outcomes import ClassSet, OneClass
from stanal.data.votes import ENOUGH_ROWS, check_votes, is_pattern, matching, read_votes
from stanal.errors import InputError
from stanal.features.blocks import GUESSES, PREDICTORS, Block, Layout
from stanal.features.columns import ColumnVectorizer, numbers_in, without_unit
from stanal.features.derived import Derived, Extended
from stanal.features.text import name_key
from stanal.features.vectorizers import restore_vectorizer, vectorizer_record
from stanal.formats.cells import as_cell
from stanal.messages import listed, warn_of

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
        derived: Derived | None,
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

    def extend(self, rows: Extended, frame: pd.DataFrame, derived: Derived | None) -> Extended:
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


def _points(X: sparse.csr_array, derived: Derived | None) -> np.ndarray:
    """Give the texts as short vectors. Without the pool's graph nothing is distilled."""
    has_pool = derived is not None and derived.graph is not None
    return derived.points(X) if derived and has_pool and X.shape[0] else np.zeros((X.shape[0], 0))
