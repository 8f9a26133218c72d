"""Users' labels of classes, checked and put in one form."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from stanal.arrays import Column
from stanal.errors import InputError
from stanal.messages import listed

UNSEEN = ("(unseen class 1)", "(unseen class 2)")  # stand-ins until two classes are known


def read_labels(y: Column, rows: int, missing: object) -> np.ndarray:
    """Objects, with None for every way to say unlabelled."""
    if y is None:
        return np.full(rows, None)
    if isinstance(y, np.ndarray) and y.dtype.kind == "U":  # NumPy has made NaN a text
        y = np.where(y == "nan", "", y)
    given = np.asarray(y).astype(object) if hasattr(y, "__array__") else np.array(y, dtype=object)
    labels = column_or_1d(given, warn=True)
    if len(labels) != rows:
        raise InputError(
            f"X has {rows} rows but y has {len(labels)}. Give None for each unlabelled row."
        )
    labels[pd.isna(labels)] = None
    # An array of strings holds -1 as "-1".
    for mark in ("", *([] if pd.isna(missing) else [missing, str(missing)])):
        labels[labels == mark] = None
    return labels


def find_classes(labels: np.ndarray, declared: Column, stand_ins: bool = False) -> np.ndarray:
    """Those seen and those declared, sorted. Unless `stand_ins` may fill up, there must be two."""
    if isinstance(declared, str):
        raise InputError(f"classes must be a list, such as ['pos', 'neg'], not {declared!r}.")
    classes = _sorted_distinct([*labels[pd.notna(labels)], *([] if declared is None else declared)])
    if len(classes) >= 2:
        return np.array(classes)
    if stand_ins:
        return np.array(sorted([*classes, *UNSEEN[len(classes) :]], key=str), dtype=object)
    seen = f"only one class, {listed(classes)}" if classes else "no class"
    raise InputError(f"The labels show {seen}. Name the others: classes=[...].")


def class_codes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's index among the classes. None gets -1, which models know as UNLABELLED."""
    index = {name: code for code, name in enumerate(classes)}
    return np.array([index.get(label, -1) for label in labels], dtype=int)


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
