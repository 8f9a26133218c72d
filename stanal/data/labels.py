"""A user's labels, checked and coded. Each is one class or, inside stanal, a frozenset of them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanal.arrays import Column, objects
from stanal.data.items import UNLABELLED
from stanal.errors import InputError
from stanal.features.text import spreadsheet_key
from stanal.marks import ERROR_CELL
from stanal.messages import listed

UNSEEN = ("(unseen class 1)", "(unseen class 2)")  # stand-ins until two classes are known
# As R, pandas, SQL and SAS write it.
_NO_ANSWER = re.compile(r"n/?a|n\.a\.|<na>|nan|nat|null|\\n|\.|unlabell?ed")
_CODE, _SMALL = re.compile(r"-?(9{1,4}[789]|77{1,3}|88{1,3})|-([789]|66)"), re.compile(r"-?\d{1,9}")
_FORM = (
    "With multilabel=True, each entry of y is a collection of classes, such as ['a', 'b'], or [] "
    "for none, or None for no label."
)


def read_labels(y: Column, rows: int, missing: object, multilabel: bool = False) -> np.ndarray:
    """Check a user's `y`, and give it as objects, with None for every way to say unlabelled."""
    if y is None:
        return np.full(rows, None)
    if multilabel:
        return _read_sets(y, rows, missing)
    if isinstance(y, np.ndarray) and y.dtype.kind == "U":  # NumPy has made NaN a text
        y = np.where(y == "nan", "", y)
    if isinstance(y, pd.DataFrame | pd.Series | pd.api.extensions.ExtensionArray):
        y = y.astype(object)  # NumPy would make whole numbers with gaps into floats
    elif hasattr(y, "to_list"):  # and so for polars
        y = y.to_list()
    given = np.asarray(y).astype(object) if hasattr(y, "__array__") else np.array(y, dtype=object)
    if several := list(filter(_is_several, np.atleast_1d(given))):
        raise InputError(
            f"y should be a 1d array of classes, but holds {list(several[0])!r}. For several "
            "classes a text, use HierarchicalLogistic(multilabel=True)."
        )
    if (labels := given).ndim != 1:
        from sklearn.utils.validation import column_or_1d

        labels = column_or_1d(given, warn=True)
    if len(labels) != rows:
        raise InputError(
            f"X has {rows} rows but y has {len(labels)}. Give None for each unlabelled row."
        )
    labels[pd.isna(labels)] = None
    # An array of strings holds -1 as "-1".
    marks = [mark for mark in missing_marks(missing) if not pd.isna(mark)]
    for mark in ("", *marks, *map(str, marks)):
        labels[labels == mark] = None
    return labels


def missing_marks(missing: Any) -> list:
    """List the values that `missing_label` names, which are one or several."""
    return list(missing) if pd.api.types.is_list_like(missing) else [missing]


def no_answers(classes: Iterable) -> list:
    """Find those among the classes that more often stand for no answer.

    These are the words and errors that programs write, scikit-learn's -1 unless it is one end of a
    scale, and a survey's codes such as 99 if they lie far from the other numbers.
    """
    keys = {name: spreadsheet_key(str(name)) for name in classes}
    known = set(keys.values())
    numbers = [abs(int(key)) for key in known if _SMALL.fullmatch(key) and not _CODE.fullmatch(key)]

    def is_no_answer(key: str) -> bool:
        if _CODE.fullmatch(key):
            return 2 * max(numbers, default=0) < abs(int(key))
        if key == "-1":
            return known != {"-1", "1"} and "-2" not in known
        if key in ("-", "?"):
            return "+" not in known
        return bool(_NO_ANSWER.fullmatch(key) or ERROR_CELL.fullmatch(key))

    return [name for name, key in keys.items() if is_no_answer(key)]


def refuse_no_answers(labels: np.ndarray, declared: Iterable) -> None:
    """Refuse a label that may mean none, unless it is a declared class."""
    declared, seen = list(declared), class_counts(set(labels))
    if codes := [name for name in no_answers([*seen, *declared]) if name not in declared]:
        codes = sorted((c.item() if isinstance(c, np.generic) else c for c in codes), key=str)
        raise InputError(
            f"y holds {codes[0]!r}, which may mean no label. If it does, pass missing_label="
            f"{codes if codes[1:] else codes[0]!r}. If it is a class, name it in classes=[...]."
        )


def find_classes(labels: np.ndarray, declared: Column, stand_ins: bool = False) -> np.ndarray:
    """Sort the classes seen and declared. There must be two, unless `stand_ins` may fill up."""
    seen = class_counts(labels[pd.notna(labels)])
    classes = _sorted_distinct([*seen, *([] if declared is None else declared)])
    if len(classes) >= 2:
        return np.array(classes)
    if stand_ins:
        return np.array(sorted([*classes, *UNSEEN[len(classes) :]], key=str), dtype=object)
    if not classes:
        raise InputError("The labels show no class. Name the classes: classes=[...].")
    raise InputError(
        f"The labels show only one class, {listed(classes)}. Name the others: classes=[...]."
    )


def class_codes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give each label's index among the classes, and UNLABELLED for None."""
    index = {name: code for code, name in enumerate(classes)}
    return np.array([index.get(label, -1) for label in labels], dtype=int)


def members(label: object) -> Iterable:
    """Give the classes in a label, whether that is one class, a set or None."""
    return label if isinstance(label, frozenset) else [] if label is None else [label]


def class_counts(labels: Iterable) -> Counter:
    """Count the labels that have each class, in the order in which the classes first come."""
    return Counter(name for label in labels for name in members(label))


def set_codes(labels: np.ndarray, classes: Iterable) -> np.ndarray:
    """Code sets as zeros and ones, shaped (rows, classes). A row with no label is UNLABELLED."""
    index = {name: code for code, name in enumerate(classes)}
    codes = np.zeros((len(labels), len(index)), dtype=np.int8)
    codes[pd.isna(labels)] = UNLABELLED
    if unknown := class_counts(labels).keys() - index.keys():
        raise InputError(
            f"y holds {listed(unknown)}, which is not among the classes {listed(index)}."
        )
    for row, label in zip(codes, labels, strict=True):
        row[[index[name] for name in members(label)]] = 1
    return codes


def sets_from(mask: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Turn each row of a mask into the frozenset of its classes."""
    return objects(frozenset(classes[row].tolist()) for row in mask)


def _read_sets(y: Iterable, rows: int, missing: object) -> np.ndarray:
    given = y.to_list() if hasattr(y, "to_list") else y
    is_table = len(getattr(given, "shape", ())) > 1
    labels = objects([] if is_table else (_one_set(each, missing) for each in given))
    # A row of zeros and ones would pass for the classes 0 and 1.
    pairs = zip(labels, given, strict=False)
    if is_table or any(
        label and label <= {0, 1} and len(label) < len(each) for label, each in pairs
    ):
        raise InputError(
            f"y is a matrix. {_FORM} For one of zeros and ones, MultiLabelBinarizer's "
            "inverse_transform gives that."
        )
    if len(labels) != rows:
        raise InputError(f"X has {rows} rows but y has {len(labels)}. {_FORM}")
    return labels


def _one_set(label: object, missing: object) -> frozenset | None:
    if np.iterable(label) and not isinstance(label, str | bytes | Mapping):
        names = [each.item() if isinstance(each, np.generic) else each for each in label]
        if all(np.isscalar(name) and not pd.isna(name) and name != "" for name in names):
            classes = frozenset(names).difference(missing_marks(missing))
            return classes if classes or not names else None
    elif pd.isna(label) or label in ("", *missing_marks(missing)):
        return None
    raise InputError(f"y holds {label!r}. {_FORM}")


def _is_several(label: object) -> bool:
    """Tell whether an entry of y holds several classes. A row of one column does not."""
    return isinstance(label, list | set | frozenset) or getattr(label, "size", 1) > 1


def _sorted_distinct(labels: Iterable) -> list:
    distinct = dict.fromkeys(labels)
    if any(isinstance(label, float) and not label.is_integer() for label in distinct):
        raise InputError(
            f"Unknown label type: continuous. y holds {listed(distinct, 3)}, which look like "
            "measurements. Use whole numbers or names for the classes."
        )
    try:
        return sorted(distinct)
    except TypeError as error:
        raise InputError(
            f"The labels mix types, such as numbers and text: {listed(distinct)}. Use one type; "
            "if one value means unlabelled, pass it as missing_label."
        ) from error


def class_ranks(classes: np.ndarray, declared: Sequence) -> np.ndarray | None:
    """Give each class's place from 0: as declared, or as numbers. None means that it is unknown."""
    names = classes.tolist()
    if set(names) <= set(declared):
        places = np.array([declared.index(name) for name in names], dtype=float)
    else:
        places = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").to_numpy(float)
    if np.isnan(places).any():
        return np.arange(2) if len(names) == 2 else None
    return places.argsort(kind="stable").argsort()
