"""Users' labels, domains and matrices, checked and put in one form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from stanal.errors import InputError
from stanal.messages import listed

UNLABELLED = -1
SAMPLED = 50_000  # unlabelled rows that are enough to tell a pool's words and their frequencies


def encode_labels(y: Any, rows: int, declared: Any, missing: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's index among them or UNLABELLED."""
    if y is None and declared is None:
        raise InputError(
            "fit requires y to be passed, but the target y is None. "
            "With no labels yet, name the classes: classes=[...]."
        )
    if isinstance(declared, str):
        raise InputError(f"classes must be a list, such as ['pos', 'neg'], not {declared!r}.")
    labels = np.full(rows, None) if y is None else label_array(y)
    if len(labels) != rows:
        raise InputError(
            f"X has {rows} rows but y has {len(labels)}. Give None for each unlabelled row."
        )
    known = is_labelled(labels, missing)
    classes = _sorted_classes([*labels[known], *([] if declared is None else declared)])
    index = {label: code for code, label in enumerate(classes)}
    codes = np.full(rows, UNLABELLED)
    codes[known] = [index[label] for label in labels[known]]
    return classes, codes


def label_array(y: Any) -> np.ndarray:
    """Objects, so that NaN among strings does not become the class 'nan'."""
    if isinstance(y, np.ndarray) and y.dtype.kind == "U":  # where NumPy has made it that already
        y = np.where(y == "nan", None, y.astype(object))  # type: ignore[call-overload]
    return column_or_1d(
        np.asarray(y).astype(object) if hasattr(y, "__array__") else np.array(y, dtype=object),
        warn=True,
    )


def is_labelled(labels: np.ndarray, missing: Any) -> np.ndarray:
    known = ~pd.isna(labels)
    # An array of strings holds -1 as "-1".
    for mark in ("", *([] if pd.isna(missing) else [missing, str(missing)])):
        known[known] = labels[known] != mark
    return known


def _sorted_classes(labels: list[Any]) -> np.ndarray:
    distinct = dict.fromkeys(labels)
    if any(isinstance(label, float) and not label.is_integer() for label in distinct):
        raise InputError(
            f"Unknown label type: continuous. y holds {listed(distinct, 3)}, which look like "
            "measurements. Use whole numbers or names for the classes."
        )
    try:
        classes = sorted(distinct)
    except TypeError as error:
        raise InputError(
            f"The labels mix types, such as numbers and text: {listed(distinct)}. Use one type; "
            "if one value means unlabelled, pass it as missing_label."
        ) from error
    if len(classes) < 2:
        seen = f"only one class, {listed(classes)}" if classes else "no class"
        raise InputError(f"The labels show {seen}. Name the others: classes=[...].")
    return np.array(classes)


def encode_domains(domains: Any, rows: int) -> tuple[np.ndarray, list[str]]:
    """Return names shaped (rows, groupings), and the name of each grouping."""
    if domains is None:
        return np.empty((rows, 0), dtype=object), []
    values = np.full(rows, domains) if isinstance(domains, str) else np.array(domains, dtype=object)
    if values.ndim not in (1, 2) or len(values) != rows:
        raise InputError(
            f"domains needs an entry for each of X's {rows} rows, not the shape {values.shape}."
        )
    values = values[:, None] if values.ndim == 1 else values
    if pd.isna(values).any():
        raise InputError(
            f"The domain of row {np.argwhere(pd.isna(values))[0, 0]} is missing. "
            "Give every row a domain; 'unknown' will do."
        )
    if isinstance(domains, pd.DataFrame):
        groupings = [str(column) for column in domains.columns]
    else:
        count = values.shape[1]
        groupings = ["domain"] if count == 1 else [f"domain_{i + 1}" for i in range(count)]
    return np.vectorize(_domain_name, otypes=[object])(values), groupings


def match_domains(domains: Any, rows: int, known: np.ndarray, groupings: list[str]) -> np.ndarray:
    """The domains of new rows, in the form of the `known` ones that the model was fitted on."""
    if not groupings or (domains is None and len(known) == 1):
        return np.repeat(known, rows, axis=0)
    if domains is None:
        raise InputError(
            f"The model was fitted on several domains ({listed(cell_names(known))}), so each row "
            "needs one. Pass domains, or use domain_column; a new name means a new domain."
        )
    names, given = encode_domains(domains, rows)
    if rows and len(given) != len(groupings):
        raise InputError(
            f"domains has {len(given)} columns, but the model was fitted on {len(groupings)}: "
            f"{listed(groupings)}."
        )
    if given != groupings and sorted(given) == sorted(groupings):
        return names[:, [given.index(name) for name in groupings]]
    return names


def _domain_name(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def cell_names(domains: np.ndarray) -> np.ndarray:
    """One name for each row's combination of domains."""
    if domains.shape[1] == 1:
        return domains[:, 0]
    if domains.shape[1] == 0:
        return np.full(len(domains), "all", dtype=object)
    escaped = ([name.replace("/", "//") for name in row] for row in domains)
    return np.array([" / ".join(row) for row in escaped], dtype=object)


def rows_to_learn_from(known: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Every row; or, of a large pool, the labelled rows, a sample, and a row of each domain."""
    if len(known) <= SAMPLED:
        return np.arange(len(known))
    kept = known | ~pd.Index(cell_names(domains)).duplicated()
    kept[np.random.default_rng(0).choice(len(known), SAMPLED, replace=False)] = True
    return np.flatnonzero(kept)


def split_frame(X: Any, columns: str | Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Separate a data frame's domain columns from the rest."""
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"With domain_column, X must be a data frame, not a {type(X).__name__}.")
    if absent := [name for name in names if name not in X.columns]:
        raise InputError(f"X has no column {listed(absent)}. Its columns are {listed(X.columns)}.")
    return X.drop(columns=names), X[names]


def refuse_texts(X: Any) -> None:
    if isinstance(X, list | tuple | pd.Series | np.ndarray) and isinstance(next(iter(X), 0), str):
        raise InputError("X holds texts, not numbers. Pass vectorizer='tfidf' or 'counts'.")


def require_counts(X: sparse.csr_array) -> None:
    for faulty, problem in [
        (X.data < 0, "Negative values in data"),
        (X.data != X.data.round(), "Fractions in data"),
    ]:
        if faulty.any():
            first = faulty.argmax()
            row = np.searchsorted(X.indptr, first, side="right") - 1
            raise InputError(
                f"{problem}: naive Bayes needs whole counts, but row {row} holds "
                f"{X.data[first]:.4g}. Use word counts as features, or the logistic model."
            )


def canonical(X: Any) -> sparse.csr_array:
    """One form for dense and sparse input, so that both give the same draws. X is not changed."""
    matrix = sparse.csr_array(X, dtype=float)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def first_copies(X: sparse.csr_array) -> np.ndarray:
    """A mask of the rows that equal no earlier row."""
    return ~row_hashes(X).duplicated()


def row_hashes(X: sparse.csr_array) -> pd.Index:
    columns = X.indices.astype(np.int64)
    spans = zip(X.indptr[:-1], X.indptr[1:], strict=True)
    return pd.Index(
        [hash((columns[a:b].tobytes(), X.data[a:b].astype(np.float32).tobytes())) for a, b in spans]
    )
