"""The `descriptions=` argument: what each class means, in words or as rows of features."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin

from stanal.arrays import Inputs, Settings
from stanal.errors import InputError
from stanal.estimators.class_labels import class_counts
from stanal.features.given_vectors import with_vectors
from stanal.features.matrices import checked_matrix
from stanal.features.text import holds_texts, name_key
from stanal.features.vectorizers import reads_tables
from stanal.messages import listed, warn_of


def declared_classes(settings: Settings) -> list:
    """Those that `descriptions` and `classes` name, each once."""
    classes, descriptions = settings["classes"], settings.get("descriptions")
    if isinstance(classes, str):
        raise InputError(f"classes must be a list, such as ['pos', 'neg'], not {classes!r}.")
    if not isinstance(descriptions, Mapping | None):
        raise InputError(
            f"descriptions must be a dict, not a {type(descriptions).__name__}. Give each class a "
            "text or a list of texts, as in {'pos': 'praise', 'neg': ['complaint', 'fault']}."
        )
    return list(dict.fromkeys([*(descriptions or ()), *(() if classes is None else classes)]))


def check_spelling(descriptions: Mapping | None, labels: np.ndarray) -> None:
    """A class that is described under another spelling, or type, would be two classes."""
    if not descriptions:
        return
    seen = set(class_counts(set(labels)))
    unused = {name_key(str(name)): name for name in descriptions if name not in seen}
    for label in seen - set(descriptions):
        if (key := name_key(str(label))) in unused:
            raise InputError(
                f"The labels have the class {label!r}, and descriptions has {unused[key]!r}. "
                "Write them alike."
            )


def description_rows(
    descriptions: Mapping, vectorizer: TransformerMixin | None, width: int, counts: bool
) -> dict[object, sparse.csr_array]:
    """Each described class's rows of features."""
    if reads_tables(vectorizer):
        raise InputError("Descriptions need texts to be compared with. Drop them, or use texts.")
    rows = {
        name: _given_rows(name, given, width, counts)
        if vectorizer is None
        else checked_matrix(vectorizer.transform(_texts(name, given)), counts)
        for name, given in descriptions.items()
    }
    if unknown := [name for name, matrix in rows.items() if not matrix.nnz]:
        warn_of(
            f"The descriptions of {listed(unknown)} have nothing in common with the texts' "
            "features, and say nothing. Add words that the texts use, and keep words among the "
            "features."
        )
    return rows


def _texts(name: object, given: object) -> np.ndarray:
    texts = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(
            f"The description of {name!r} must be a text, or a list of texts, none of them empty. "
            "The name of the class will do."
        )
    # A class's name, such as card_arrival, is read as words.
    spaced = (text.replace("_", " ") if text == name else text for text in map(str, texts))
    return with_vectors(spaced, [None] * len(texts))


def _given_rows(name: object, given: Inputs, width: int, counts: bool) -> sparse.csr_array:
    rows = given if sparse.issparse(given) else np.atleast_2d(np.array(given, dtype=object))
    if np.shape(rows)[1:] != (width,) or holds_texts(np.ravel(rows)):
        raise InputError(
            f"X is a matrix, so the description of {name!r} must be one or more rows of its "
            f"{width} features. To describe it in words, pass texts and a vectorizer."
        )
    return checked_matrix(rows, counts)
