"""Labels that are sets of classes. Inside stanal each is a frozenset."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from stanal.arrays import Column, objects
from stanal.errors import InputError
from stanal.messages import listed
from stanal.models.items import UNLABELLED

_FORM = (
    "With multilabel=True, each entry of y is a collection of classes, such as ['a', 'b'], or [] "
    "for none, or None for no label."
)


def read_sets(y: Column, rows: int, missing: object) -> np.ndarray:
    if y is None:
        return np.full(rows, None)
    given = y.to_list() if hasattr(y, "to_list") else y
    is_table = len(getattr(given, "shape", ())) > 1
    labels = objects([] if is_table else (_one_set(each, missing) for each in given))
    # A row of zeros and ones would pass for the classes 0 and 1.
    pairs = zip(labels, given, strict=False)
    if is_table or any(own and own <= {0, 1} and len(own) < len(each) for own, each in pairs):
        raise InputError(
            f"y is a matrix. {_FORM} For one of zeros and ones, MultiLabelBinarizer's "
            "inverse_transform gives that."
        )
    if len(labels) != rows:
        raise InputError(f"X has {rows} rows but y has {len(labels)}. {_FORM}")
    return labels


def members(label: object) -> Iterable:
    """The classes in a label, whether that is one class, a set or None."""
    return label if isinstance(label, frozenset) else [] if label is None else [label]


def set_codes(labels: np.ndarray, classes: Iterable) -> np.ndarray:
    """Zeros and ones, shaped (rows, classes). A row with no label is all UNLABELLED."""
    index = {name: code for code, name in enumerate(classes)}
    codes = np.zeros((len(labels), len(index)), dtype=np.int8)
    codes[pd.isna(labels)] = UNLABELLED
    if unknown := {name for label in labels for name in members(label)} - index.keys():
        raise InputError(
            f"y holds {listed(unknown)}, which is not among the classes {listed(index)}."
        )
    for row, label in zip(codes, labels, strict=True):
        row[[index[name] for name in members(label)]] = 1
    return codes


def sets_from(mask: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return objects(frozenset(classes[row].tolist()) for row in mask)


def _one_set(label: object, missing: object) -> frozenset | None:
    if np.iterable(label) and not isinstance(label, str | bytes | Mapping):
        names = [each.item() if isinstance(each, np.generic) else each for each in label]
        if all(np.isscalar(name) and not pd.isna(name) and name != "" for name in names):
            return frozenset(names)
    elif pd.isna(label) or label in ("", missing):
        return None
    raise InputError(f"y holds {label!r}. {_FORM}")
