"""The classes in a table's column of labels, and their coders, in the data or in a label file."""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from stanal.errors import InputError
from stanal.features.text import folded, name_key
from stanal.formats.cells import JOINER, NO_CLASS, Nested, as_cell, label_cell, value_of
from stanal.formats.records import NOT_ACCEPTED
from stanal.formats.spans import ID
from stanal.formats.tables import Table
from stanal.labelling.log import Label
from stanal.messages import listed, log
from stanal.project.options import Source
from stanal.project.predicted_labels import predicted_rows

_NONE = frozenset([NO_CLASS, f"'{NO_CLASS}", "\u2013", "\u2014"])  # as it may be typed or corrected
# A list or an object as pandas or Label Studio writes it in CSV. "[0, 5]" may well be a class.
_WRITTEN_OUT = re.compile(r"""\[\]|\[\s*['"\[{].*\]|\{\s*['"].*\}|\('.*',?\)""", re.DOTALL)
_ONE_NUMBER, _NUMBERS = re.compile(r"\[\d+\]"), re.compile(r"\[\d+(, ?\d+)+\]")
_LONGEST = 10_000  # characters of such a cell that are looked into


def read_classes(
    table: Table, column: str, source: Source, is_data: bool = False
) -> list[Label | None]:
    """A class for each row or, with `multi_label`, a set of them. None is no label."""
    cells, places = table.cells[column].tolist(), table.places()
    if any(map(_ONE_NUMBER.fullmatch, cells)):  # then these are no ranges
        cells = [Nested(cell) if _NUMBERS.fullmatch(cell) else cell for cell in cells]
    if rejected := _rejected(table, column):
        log.info(
            f"{table.path}: the answer is reject or ignore in {len(rejected)} rows, whose labels "
            "do not count. To learn the answers themselves, use --label answer."
        )
    if predicted := predicted_rows(table, column, source.multi_label, is_data):
        log.info(
            f"{table.path}: {len(predicted)} labels are a model's, and do not count. If you have "
            "checked one, write given as its source."
        )
    read = _set_reader(table, source) if source.multi_label else _one_class
    left_out = rejected | predicted
    return [
        None if row in left_out else unless_missing(read(cell, places[row]), source.missing)
        for row, cell in enumerate(cells)
    ]


def read_coders(
    table: Table, source: Source, labelled: Sequence[bool]
) -> tuple[list[str], list[str]]:
    """Give who gave each row's label by --coder, and by Label Studio. Either may be empty."""

    def names(column: str | None) -> list[str]:
        cells = [folded(cell) for cell in table.cells[column]] if column else [""] * len(labelled)
        for place, name, has_label in (
            zip(table.places(), cells, labelled, strict=True) if any(cells) else ()
        ):
            if has_label and not name:
                raise InputError(
                    f"{place}: this label has no coder. Fill in the column {column!r}."
                )
        return cells

    coders = names(table.find(source.coder))
    is_flat = source.has_coders and not any(coders) and table.find("annotation_id")
    annotators = names(table.find("annotator") if is_flat else None)
    if source.coder and any(labelled) and not (source.coder_per_file or any(coders + annotators)):
        log.info(f"{table.path} names no {source.coder!r}, so its coder is named after the file.")
    return coders, annotators


def unless_missing(label: Label | None, missing: str | None) -> Label | None:
    """`missing` is one more way to write that there is no label."""
    if label is None or label == "":
        return None
    return None if missing and name_key(label_cell(label)) == name_key(missing) else label


def class_set(names: Iterable[str], place: str) -> frozenset[str]:
    """From the parts of a cell, or the choices of an annotation."""
    found = frozenset(part.strip() for name in names for part in name.split(JOINER)) - {""}
    if found & _NONE and found - _NONE:
        raise InputError(
            f"{place}: {NO_CLASS!r} means no class, but stands beside "
            f"{listed(sorted(found - _NONE))}. Keep one or the other."
        )
    return found - _NONE


def _set_reader(table: Table, source: Source) -> Callable[[str, str], Label | None]:
    """Each annotation tool has a way of its own to write several classes, and none."""
    submitted = bool(table.find("annotation_id"))  # Label Studio leaves out what was skipped
    comments = table.cells.filter(["Comments"]).to_numpy().ravel()  # doccano adds a list of them
    has_lists = len(comments) and all(isinstance(value_of(cell), list) for cell in comments)
    doccano = not submitted and bool(table.find(ID) or has_lists)
    declared = set(map(name_key, source.classes))

    def read(cell: str, place: str) -> Label | None:
        value = getattr(cell, "value", None)
        value = _written_out(cell) if value is None else value
        if isinstance(value, dict) and submitted:
            value = value.get("choices")
        if isinstance(value, list) and not any(isinstance(v, list | dict) for v in value):
            # doccano has an empty list for each row that nobody has opened.
            return class_set(map(as_cell, value), place) if value or not doccano else None
        if isinstance(cell, Nested) or _WRITTEN_OUT.fullmatch(cell.strip()):
            raise InputError(
                f"{place}: {cell[:60]} is no list of classes. Write them as a{JOINER}b, or name a "
                "field inside it, as in --label a.b."
            )
        joined = doccano and name_key(cell) not in declared and all(cell.split("#"))
        names = cell.split("#") if joined else [cell]
        return class_set(names, place) if cell.strip(f"{JOINER} \t\r\n\xa0") or submitted else None

    return read


def _rejected(table: Table, column: str) -> set[int]:
    if column == "answer" or list(table.cells.columns).count("answer") != 1:
        return set()
    answers = [cell.strip().lower() for cell in table.cells["answer"]]
    if set(answers) - {"accept", "", *NOT_ACCEPTED}:
        return set()
    return {row for row, answer in enumerate(answers) if answer in NOT_ACCEPTED}


def _one_class(cell: str, place: str) -> str:
    name = cell.strip()
    if not isinstance(cell, Nested):
        if not _WRITTEN_OUT.fullmatch(name):
            return name
        value = _written_out(name)
        if value is not None and not isinstance(inner := as_cell(value), Nested):
            return inner.strip()
    raise InputError(
        f"{place}: {name[:60]} is several labels or an object, and not one class. Add "
        "--multi-label, keep one class, or name a field inside it, as in --label a.b. For tags or "
        "spans, add --model crf."
    )


def _written_out(cell: str) -> list | dict | None:
    """The list or the object that a text spells, if it does."""
    name = cell.strip()
    if _WRITTEN_OUT.fullmatch(name) or _ONE_NUMBER.fullmatch(name) or _NUMBERS.fullmatch(name):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = ast.literal_eval(name[:_LONGEST])
            return value if isinstance(value, dict) else list(value)
    return None
