"""The labels of a table and their coders, in each of the layouts that tools save them in.

One column holds a label for each row, or a list of several coders' answers. Several columns hold an
answer for each coder, a tick for each class, or the parts of one answer.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from math import comb
from typing import NamedTuple

from stanal.errors import InputError
from stanal.estimators.class_labels import members
from stanal.features.text import folded, name_key
from stanal.formats.cells import NO_CLASS, as_cell
from stanal.formats.lists import column_values
from stanal.formats.tables import Table
from stanal.messages import listed, log
from stanal.project.class_names import often_repeat
from stanal.project.label_cells import DASHES, LabelCells, Value
from stanal.project.options import Source
from stanal.project.pool import Entry
from stanal.tags import marks_entities

_YES = frozenset(["1", "x", "true", "yes", "y", "checked", "selected", "quoted", *"✓✔☑✅"])
_NO = DASHES | {"0", "false", "no", "n", "unchecked", "not selected", "not quoted", "☐"}
_FEWEST_PAIRS = 5  # of answers to one text, by which to tell that columns are no coders'
_NOT_SUBMITTED = ("discarded", "draft")  # Argilla's states of an answer


class _Given(NamedTuple):
    row: int
    value: Value
    coder: str = ""  # if the layout names one
    offered: tuple[str, ...] = ()  # as in Entry


def wanted_columns(source: Source) -> list[str | None]:
    """List the columns of labels and their coders, with those that Argilla puts beside them."""
    named = source.label_columns
    beside = (
        each for name in named for part in ("users", "status") for each in _beside(name, part)
    )
    return ["label", *named, source.coder, *beside]


def read_labels(table: Table, columns: Sequence[str], source: Source, is_data: bool) -> list[Entry]:
    """Give an entry for each label in these columns, with its row counted within the table."""
    cells, column = LabelCells(table, source, is_data), table.find(source.coder)
    is_wide = len(source.label_columns) > 1 and columns[0] in map(table.find, source.label_columns)
    coders, annotators = (
        [*map(folded, table.cells[name])] if name else [""] * len(table.cells)
        for name in (column, table.find("annotator") if cells.is_flat else None)
    )
    entries = [
        Entry(
            cells.places[row],
            label,
            row,
            coder=coder or coders[row],
            annotator=annotators[row],
            is_listed=cells.is_flat or isinstance(value, list),
            offered=offered,
        )
        for row, value, coder, offered in (_across if is_wide else _down)(cells, columns)
        if (label := cells.label(value, row)) is not None
    ]
    for entry in (each for each in entries if not each.coder) if any(coders) else ():
        raise InputError(f"{entry.place}: this label has no coder. Fill in the column {column!r}.")
    is_named = source.coder_per_file or any(entry.coder or entry.annotator for entry in entries)
    if source.coder and entries and not is_named:
        log.info(f"{table.path} names no {source.coder!r}, so its coder is named after the file.")
    return entries


def _down(cells: LabelCells, columns: Sequence[str]) -> Iterator[_Given]:
    """Read one column. If a row's coders are a list, its cell has an answer for each."""
    [column], table = columns, cells.table
    users = _lists(table, table.find(cells.source.coder, *_beside(column, "users")))
    states = _lists(table, table.find(*_beside(column, "status")))
    values = cells.values(column, by_coders=(are_listed := any(users)))
    are_votes = not are_listed and _are_votes(cells, column, values)
    for row, value in enumerate(values):
        answers = value if isinstance(value, list) else [value]
        coders = [f"coder {n + 1}" for n in range(len(answers))] if are_votes else users[row]
        if not (coders and value):
            yield _Given(row, None if are_listed and not value else value)
            continue
        if len(coders) != len(answers):
            raise InputError(
                f"{cells.places[row]} has {len(answers)} answers but {len(coders)} coders. Give an "
                "answer for each, in their order."
            )
        for number, (answer, coder) in enumerate(zip(answers, coders, strict=True)):
            if as_cell(states[row][number : number + 1]) not in _NOT_SUBMITTED:
                own = answer if isinstance(answer, list | dict) else as_cell(answer).strip()
                yield _Given(row, own, folded(as_cell(coder)))


def _beside(column: str, part: str) -> list[str]:
    """Name the columns in which Argilla may have the users or the status of these answers."""
    return [f"{stem}.{part}" for stem in (column, column.rpartition(".")[0]) if stem]


def _lists(table: Table, column: str | None) -> list[list]:
    values = (
        column_values(table.cells[column].tolist(), True) if column else [""] * len(table.cells)
    )
    return [each if isinstance(each, list) else [] for each in values]


def _are_votes(cells: LabelCells, column: str, values: list[Value]) -> bool:
    """Whether lists repeat their classes, as coders' answers do and sets of classes do not."""
    table = cells.table
    lists = [[*map(as_cell, each)] for each in values if isinstance(each, list)]
    if not often_repeat(lists) or table.find("tokens", "words") or marks_entities({*chain(*lists)}):
        return False
    if cells.source.multi_label:
        raise InputError(
            f"{table.path}: the lists in {column!r} repeat their classes, and so seem to be "
            "several coders' answers. Drop --multi-label, or name the list of coders with --coder."
        )
    log.info(f"{table.path}: each list in {column!r} counts as the answers of several coders.")
    return True


def _across(cells: LabelCells, columns: Sequence[str]) -> Iterable[_Given]:
    """Read several columns. They are coders', unless their cells show that they are not."""
    path, multi_label, key = cells.table.path, cells.source.multi_label, cache(name_key)
    rows = list(zip(*map(cells.values, columns), strict=True))
    keys = [[key(as_cell(value)) for value in row] for row in rows]
    marks = Counter(filter(None, chain(*keys)))
    names = Counter({mark: count for mark, count in marks.items() if mark not in DASHES})
    ticks = names.keys() & (_YES | _NO)
    are_ticks = not names or 2 * sum(names[mark] for mark in ticks) > names.total()
    are_classes = cells.declared >= (ticks or {*names}) and not cells.declared >= {
        *map(key, columns)
    }
    if multi_label and are_ticks and not are_classes:
        return _ticks(cells, columns, keys)
    sets = [_sets(cells, row, number) for number, row in enumerate(rows)]
    pairs = sum(comb(len(own), 2) for own in sets)
    counts = (Counter(key(name) for each in own for name in each or [NO_CLASS]) for own in sets)
    agreeing = sum(comb(count, 2) for own in counts for count in own.values())
    chance = sum((count / marks.total()) ** 2 for count in marks.values()) if are_ticks else 0
    are_apart = pairs >= _FEWEST_PAIRS and agreeing <= chance * pairs
    # A survey may write each option's own text, and nothing else, into that option's column.
    options = [{*each} - {""} for each in zip(*keys, strict=True)]
    are_options = all(len(own) < 2 for own in options) and sum(map(len, options)) == len(marks) > 1
    if multi_label and not agreeing and (are_apart or are_options):
        log.info(f"{path}: no two of {listed(columns)} ever agree, so they make up one answer.")
        return [_Given(number, [*chain(*own)]) for number, own in enumerate(sets) if own]
    if not are_classes and (are_apart or (multi_label and pairs and len(marks) == len(names) == 2)):
        raise InputError(
            f"{path}: the columns {listed(columns)} seem to be one for each class, and not for "
            "each coder. That needs --multi-label, and ticks such as 1 and 0. If they are coders', "
            f"name the classes that they chose from, such as {listed(marks, 2)}, with --classes."
        )
    hint = " If each is a class, add --multi-label." * (are_ticks and not multi_label)
    log.info(f"{path}: each of {listed(columns)} counts as one coder's labels.{hint}")
    return [
        _Given(number, value, folded(column))
        for number, row in enumerate(rows)
        for column, value in zip(columns, row, strict=True)
        if value != ""
    ]


def _sets(cells: LabelCells, values: Iterable[Value], row: int) -> list[frozenset[str]]:
    labels = (cells.label(value, row) for value in values if value != "")
    return [frozenset(members(label)) for label in labels if label is not None]


def _ticks(cells: LabelCells, columns: Sequence[str], rows: list[list[str]]) -> list[_Given]:
    """Read a column of ticks for each class. A row with no mark at all has no label."""
    table = cells.table
    for name in (name for name in cells.source.label_columns if not table.find(name)):
        raise InputError(f"{table.path} has columns of ticks, but none for {name!r}. Add it.")
    # In a column that says no beside another's tick, a blank may be a class that nobody judged.
    says_no = {n for row in rows if _YES & {*row} for n, mark in enumerate(row) if mark in _NO}
    for place, row in zip(cells.places, rows, strict=True):
        for number, mark in enumerate(row) if any(row) else ():
            if mark not in _YES and mark not in _NO and (mark or number in says_no):
                raise InputError(
                    f"{place}: {columns[number]!r} is {repr(mark) if mark else 'empty'}, where "
                    "other rows say yes or no. Write 1 or 0, or clear all the row's ticks. If a "
                    "mark stands for no answer, name it with --missing; if these are coders' "
                    "classes, with --classes."
                )
    if not says_no and (blank := sum(not any(row) for row in rows)):
        log.info(
            f"{table.path}: {blank} rows have no tick, and count as unlabelled. Where no class "
            "applies, write 0 in any of the columns."
        )
    classes = tuple(_class_of_column(column, cells.declared) for column in columns)
    return [
        _Given(
            number, [c for c, mark in zip(classes, row, strict=True) if mark in _YES], "", classes
        )
        for number, row in enumerate(rows)
        if any(row)
    ]


def _class_of_column(column: str, declared: set[str]) -> str:
    """Take `topic___food` or `Topic [food]` for `food`, if only that is a declared class."""
    key = name_key(column)
    ends = (key[mark.end() :].rstrip(")]") for mark in re.finditer(r"[_.:=\[(]+ *|[-/] ", key))
    return column if key in declared else next((end for end in ends if end in declared), column)
