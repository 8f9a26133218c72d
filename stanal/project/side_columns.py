"""The columns of a table that --guess, --confidence and --predictor name."""

from collections.abc import Iterable

import pandas as pd

from stanal.data.votes import is_pattern, matching, with_classes_renamed
from stanal.errors import InputError
from stanal.features.columns import decimal_mark, with_decimal_points, without_unit
from stanal.features.text import name_key
from stanal.formats.header import column_key
from stanal.formats.tables import Table
from stanal.messages import listed, log
from stanal.project.options import SIDE_OPTIONS, Source


def find_side(table: Table, source: Source) -> dict[str, str]:
    """Give the table's side columns, by the names that the model is to know them by."""
    found: dict[str, str] = {}
    for option in reversed(SIDE_OPTIONS):  # a pattern takes only what no other option names
        cure = f"Check --{option}."
        if option in source.inherited:
            cure = (
                f"The model was fitted with it, so add it, or name another with --{option}. Its "
                "cells may be empty."
            )
        for name in getattr(source, option):
            others = [column for column in table.cells.columns if column not in found.values()]
            here = source.renamed.get(name, name)
            if option == "guess" and is_pattern(here, others) and (fits := matching(here, others)):
                spelled = {name.replace("*", part): column for column, part in fits.items()}
                found |= {key: table.computed(column) for key, column in spelled.items()}
            else:
                found[name] = table.require(here, cure=cure)
    return found


def read_side(
    table: Table, source: Source, found: dict[str, str], taken: dict[str | None, str]
) -> tuple[pd.DataFrame, dict[str, str | None]]:
    """Give the side columns' cells, and the decimal marks of those that may hold numbers.

    `taken` has the columns that cannot be among them, each with the option that it belongs to.
    """
    for name, column in found.items():
        if column in taken or name_key(name) == "text":
            raise InputError(
                f"{table.path}: {column!r} is the column of --{taken.get(column, 'text')}, and so "
                "can be no guess, confidence or predictor. Name another column, or rename it."
            )
    frame = table.cells[list(found.values())].set_axis(list(found), axis=1)
    frame, marks = frame.set_axis(table.places()), {}
    for name, cells in frame.items():
        if name in source.guess:
            frame[name] = cells.mask(cells.map(name_key).isin(source.missing_keys), "")
        else:
            bare = without_unit(cells) if name in source.predictor else cells
            marks[name] = decimal_mark(bare, source.decimal_marks.get(name))
            frame[name] = with_decimal_points(bare, marks[name])
    names = source.formerly if source.guessed_as is None else source.guessed_as
    for name in source.guess if names else ():
        guesses = with_classes_renamed(
            source.side.of_guesses(frame), name, names, source.multi_label
        )
        frame = pd.concat([guesses, frame[[*{*source.confidence, *source.predictor}]]], axis=1)
    return frame, marks


def spelled_as(frame: pd.DataFrame, names: Iterable) -> pd.DataFrame:
    """Spell a frame's columns as another file or a model does, since a pattern's vary in case."""
    by_key = {column_key(str(name)): name for name in names}
    return frame.rename(columns=lambda column: by_key.get(column_key(str(column)), column))


def renamed_for(fitted: Source, given: Source) -> dict[str, str]:
    """Give the columns that the options of `predict` name in the place of the model's own."""
    names: dict[str, str] = {}
    for option in SIDE_OPTIONS:
        old, new = getattr(fitted, option), getattr(given, option)
        if new and not old:
            log.warning(f"Warning: the model was not fitted with --{option}, and does not use it.")
            continue
        if new and len(new) != len(old):
            raise InputError(
                f"The model was fitted with --{option} {listed(old)}. Give as many, in that order, "
                "or leave the option out."
            )
        if new and [str(name).count("*") for name in old] != [name.count("*") for name in new]:
            raise InputError(
                f"The model was fitted with --{option} {listed(old)}. Name a pattern in the place "
                "of a pattern, and a column in the place of a column."
            )
        if new and set(new) != set(old):
            names |= dict(zip(old, new, strict=True))
    return names
