"""The columns of a table that --guess, --confidence and --predictor name."""

import pandas as pd

from stanal.data.votes import is_pattern, matching
from stanal.errors import InputError
from stanal.features.columns import decimal_mark, with_decimal_points
from stanal.features.text import name_key
from stanal.formats.tables import Table
from stanal.messages import listed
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
    frame = pd.DataFrame({name: table.cells[column] for name, column in found.items()})
    frame, marks = frame.set_axis(table.places()), {}
    for name, cells in frame.items():
        if name in source.guess:
            renamed = {cell: source.current_name(cell) for cell in set(cells)}
            frame[name] = cells.map(renamed).where(
                ~cells.map(name_key).isin(source.missing_keys), ""
            )
        else:
            marks[name] = decimal_mark(cells, source.decimal_marks.get(name))
            frame[name] = with_decimal_points(cells, marks[name])
    return frame, marks


def renamed_for(fitted: Source, given: Source) -> dict[str, str]:
    """Give the columns that the options of `predict` name in the place of the model's own."""
    names: dict[str, str] = {}
    for option in SIDE_OPTIONS:
        old, new = getattr(fitted, option), getattr(given, option)
        if new and len(new) != len(old):
            raise InputError(
                f"The model was fitted with {len(old)} --{option}{f', {listed(old)}' * bool(old)}. "
                "Give as many, in that order, or leave the option out."
            )
        if new and [str(name).count("*") for name in old] != [name.count("*") for name in new]:
            raise InputError(
                f"The model was fitted with --{option} {listed(old)}. Name a pattern in the place "
                "of a pattern, and a column in the place of a column."
            )
        if new and set(new) != set(old):
            names |= dict(zip(old, new, strict=True))
    return names
