"""The labels of a table and their coders, in each of the layouts that tools save them in.

One column holds a label for each row, or a list of several coders' answers. Several columns hold an
answer for each coder, a tick for each class, or the parts of one answer.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, compress
from math import comb
from shlex import quote
from typing import NamedTuple

from stanal.data.labels import members, no_answers
from stanal.errors import InputError
from stanal.features.text import folded, name_key
from stanal.formats.cells import JOINER, as_cell, column_values
from stanal.formats.tables import Table
from stanal.messages import listed, log
from stanal.project.class_names import often_repeat
from stanal.project.label_cells import DASHES, LabelCells, Value
from stanal.project.options import Source
from stanal.project.pool import Entry
from stanal.tags import marks_entities

_YES = frozenset(["1", "x", "true", "yes", "y", "checked", "selected", "quoted", *"✓✔☑✅"])
_NO = DASHES | {"0", "false", "no", "n", "unchecked", "not selected", "not quoted", "☐"}
_NUMBER = re.compile(r"-?\d+(\.\d*)?(e-?\d+)?")
_FEWEST_PAIRS = 5  # of answers to one text, by which to tell that columns are no coders'
_SLIPS = 0.05  # the share of those pairs that may agree all the same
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
    if any(coders) and (place := next((each.place for each in entries if not each.coder), "")):
        raise InputError(f"{place}: this label has no coder. Fill in the column {column!r}.")
    is_named = source.coder_per_file or any(entry.coder or entry.annotator for entry in entries)
    if source.coder and entries and not is_named:
        log.remark(f"{table.path} names no {source.coder!r}, so its coder is named after the file.")
    return entries


def _down(cells: LabelCells, columns: Sequence[str]) -> Iterator[_Given]:
    """Read one column. If a row's coders are a list, its cell has an answer for each."""
    [column], table = columns, cells.table
    users = _lists(table, table.find(cells.source.coder, *_beside(column, "users")))
    states = _lists(table, table.find(*_beside(column, "status")))
    values = cells.values(column, by_coders=(are_listed := any(users)))
    are_votes = not are_listed and _are_votes(cells, column, values)
    if not (are_listed or are_votes):
        yield from map(_Given, range(len(values)), values)
        return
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
                given_value = answer if isinstance(answer, list | dict) else as_cell(answer).strip()
                yield _Given(row, given_value, folded(as_cell(coder)))


def _beside(column: str, part: str) -> list[str]:
    """Name the columns in which Argilla may have the users or the status of these answers."""
    return [f"{stem}.{part}" for stem in (column, column.rpartition(".")[0]) if stem]


def _lists(table: Table, column: str | None) -> list[list]:
    if not column:
        return [[]] * len(table.cells)
    values = column_values(table.cells[column].tolist(), lists=True)
    return [each if isinstance(each, list) else [] for each in values]


def _are_votes(cells: LabelCells, column: str, values: list[Value]) -> bool:
    """Tell whether lists repeat their classes, as coders' answers do and sets of classes do not."""
    table = cells.table
    lists = [[*map(as_cell, each)] for each in values if isinstance(each, list)]
    if not often_repeat(lists) or table.find("tokens", "words") or marks_entities({*chain(*lists)}):
        return False
    if cells.source.multi_label:
        raise InputError(
            f"{table.path}: the lists in {column!r} repeat their classes, and so seem to be "
            "several coders' answers. Drop --multi-label, or name the list of coders with --coder."
        )
    if all(_NUMBER.fullmatch(name) for name in chain(*lists)):  # they may be counts, or scores
        are_declared = {*map(name_key, chain(*lists))} <= cells.declared.keys()
        if not are_declared or len({round(sum(map(float, each)), 2) for each in lists}) == 1:
            raise InputError(
                f"{table.path}: the lists in {column!r} may hold a number for each class. Write "
                "the names of the classes. If they are coders' answers, name the classes with "
                "--classes, or the list of the coders with --coder."
            )
    log.remark(f"{table.path}: each list in {column!r} counts as the answers of several coders.")
    return True


class _Grid:
    """Several columns of labels, and what their cells show of their layout."""

    def __init__(self, cells: LabelCells, columns: Sequence[str]) -> None:
        self.cells, self.columns, key = cells, columns, cache(name_key)
        self.values = list(zip(*map(cells.values, columns), strict=True))
        self.keys = [[key(as_cell(value)) for value in row] for row in self.values]
        self.marks = Counter(mark for mark in chain(*self.keys) if mark and mark not in DASHES)
        self.classes = _classes_of_columns(columns, cells.declared)

    def sets(self, row: int) -> list[frozenset[str]]:
        """Give the classes in each of a row's cells that is filled in."""
        labels = (self.cells.label(value, row) for value in self.values[row] if value != "")
        return [frozenset(members(label)) for label in labels if label is not None]

    def are_named_as_classes(self) -> bool:
        """Tell whether every column is named after a declared class."""
        return all(name_key(name) in self.cells.declared for name in self.classes)

    def hold_declared_classes(self) -> bool:
        """Tell whether the cells' marks are declared, or at least those that could be ticks."""
        marks = self.marks.keys() & (_YES | _NO) or self.marks.keys()
        return marks <= self.cells.declared.keys() and not self.are_named_as_classes()

    def hold_ticks(self) -> bool:
        """Tell whether most marks are ticks, codes for no answer aside."""
        others = self.marks.keys() - _YES - _NO - {*no_answers(self.marks)}
        ticks = sum(self.marks[mark] for mark in _YES | _NO)
        return 4 * sum(self.marks[mark] for mark in others) <= ticks

    def hold_parts(self) -> bool:
        """Tell whether the columns name different classes, and hardly ever the same one in a row.

        A survey writes each option's text into a column of its own. A coding sheet has a first and
        a second class, and may fill the places that are left with a dash or a zero.
        """
        if len(names := self.marks.keys() - _NO - {*no_answers(self.marks)}) < 2:
            return False
        by_column = [names.intersection(column) for column in zip(*self.keys, strict=True)]
        if max(map(len, by_column)) == 1 and sum(map(len, by_column)) == len(names):
            return True
        if self.hold_ticks() and names <= _YES:
            return False
        agreeing = pairs = 0
        for row in range(len(self.keys)):
            sets = [{*map(name_key, each)} - {"0"} for each in self.sets(row)]
            agreeing += sum(comb(count, 2) for count in Counter(chain(*sets)).values())
            pairs += comb(len(sets), 2) - comb(sets.count(set()), 2)
        return pairs >= _FEWEST_PAIRS and agreeing <= _SLIPS * pairs

    def agree_beyond_chance(self) -> bool:
        """Tell whether Scott's pi of the marks is over zero, or there are too few pairs to tell."""
        rows = [Counter(mark for mark in row if mark in self.marks) for row in self.keys]
        agreeing = sum(comb(count, 2) for row in rows for count in row.values())
        pairs = sum(comb(row.total(), 2) for row in rows)
        chance = sum((count / self.marks.total()) ** 2 for count in self.marks.values())
        return len(self.marks) != 1 and (pairs < _FEWEST_PAIRS or agreeing > chance * pairs)

    def hold_sets(self) -> bool:
        """Tell whether any cell has several classes, or a dash for none."""
        return any(re.search("[|;,]", mark) or mark in DASHES for mark in {*chain(*self.keys)})


def _across(cells: LabelCells, columns: Sequence[str]) -> Iterable[_Given]:
    """Read several columns. They are coders', unless their cells show that they are not."""
    grid, multi_label = _Grid(cells, columns), cells.source.multi_label
    where = f"{cells.table.path}: the columns {listed(columns)}"
    is_declared = grid.hold_declared_classes()
    if not grid.marks and not grid.hold_sets():
        return []
    if multi_label and grid.hold_parts():
        return _parts(grid, where)
    if multi_label and not is_declared and (grid.hold_ticks() or grid.are_named_as_classes()):
        return _ticks(grid)
    if multi_label:
        may_be_classes = not grid.hold_sets()
        cure = f"write 1 for a tick and 0 for none, or join the classes in one column with {JOINER}"
    else:
        are_ticks = grid.hold_ticks() and not grid.agree_beyond_chance()
        may_be_classes = are_ticks or grid.hold_parts() or grid.are_named_as_classes()
        cure = "add --multi-label"
    if may_be_classes and len(columns) > 1 and not is_declared:
        raise InputError(
            f"{where} may be one for each class, and not for each coder. If so, {cure}. If they "
            f"are coders', name the classes that they chose from, such as {listed(grid.marks, 2)}, "
            "with --classes."
        )
    hint = " If each is a class, add --multi-label." * (grid.hold_ticks() and not multi_label)
    log.remark(f"{where} count as one coder's each.{hint}")
    return [
        _Given(number, value, folded(column))
        for number, row in enumerate(grid.values)
        for column, value in zip(columns, row, strict=True)
        if value != ""
    ]


def _parts(grid: _Grid, where: str) -> list[_Given]:
    """Read columns that make up one answer."""
    if mark := min(grid.marks.keys() & _NO - grid.cells.declared.keys(), default=""):
        raise InputError(
            f"{where} make up one answer, in which {mark!r} may be an empty place. If so, add "
            f"--missing {quote(mark)}. If it is a class, name the classes with --classes."
        )
    log.remark(f"{where} hardly ever agree, so they make up one answer, and are no coders'.")
    rows = ((row, grid.sets(row)) for row in range(len(grid.keys)))
    return [_Given(row, [*chain(*sets)]) for row, sets in rows if sets]


def _ticks(grid: _Grid) -> list[_Given]:
    """Read a column of ticks for each class. A row with no mark at all has no label."""
    cells, columns, rows, table = grid.cells, grid.columns, grid.keys, grid.cells.table
    if absent := [name for name in cells.source.label_columns if not table.find(name)]:
        raise InputError(f"{table.path} has columns of ticks, but none for {absent[0]!r}. Add it.")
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
        log.remark(
            f"{table.path}: {blank} rows have no tick, and count as unlabelled. Where no class "
            "applies, write 0 in any of the columns."
        )
    ticked = ([*compress(grid.classes, (mark in _YES for mark in row))] for row in rows)
    return [
        _Given(n, row_classes, offered=grid.classes)
        for n, row_classes in enumerate(ticked)
        if any(rows[n])
    ]


def _classes_of_columns(columns: Sequence[str], declared: Mapping[str, str]) -> tuple[str, ...]:
    """Take `topic___food`, `Topic [food]` or `Answer.food.on` for a declared class `food`."""

    def named_in(column: str) -> str:
        text = name_key(column)
        words = (rf"(?<![^\W_])({re.escape(key)})(?![^\W_])" for key in declared if key in text)
        keys = [match[1] for word in words if (match := re.search(word, text))]
        last = max(keys, key=lambda key: (text.rfind(key) + len(key), len(key)), default="")
        return declared.get(last, column)

    classes = list(map(named_in, columns))
    pairs = zip(classes, columns, strict=True)
    return tuple(name if classes.count(name) == 1 else column for name, column in pairs)
