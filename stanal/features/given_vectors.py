"""The user's own embeddings. Each travels with its text, through every shuffle and sample."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from stanal.arrays import Json, objects
from stanal.errors import InputError


class TextWithVector(str):
    vector: np.ndarray | None  # None for a text that cannot have one, such as a description


def with_vectors(texts: Iterable[str], vectors: Iterable[np.ndarray | None]) -> np.ndarray:
    carriers = objects(map(TextWithVector, texts))
    for carrier, vector in zip(carriers, vectors, strict=True):
        carrier.vector = vector
    return carriers


class GivenVectors(TransformerMixin, BaseEstimator):
    """It stands where an encoder would."""

    def fit(self, X: Sequence[TextWithVector], y: None = None) -> Self:
        self.adopt({"width": next((len(text.vector) for text in X if text.vector is not None), 1)})
        return self

    def adopt(self, learned: Json) -> None:
        """Take up what `fit` learned, as plain values."""
        self.learned_ = learned

    def transform(self, X: Sequence[str]) -> np.ndarray:
        width = self.learned_["width"]
        vectors = np.zeros((len(X), width))
        for row, text in zip(vectors, X, strict=True):
            if not isinstance(text, TextWithVector):
                raise InputError(
                    "The model was fitted on your own vectors. Give the command those of these "
                    "rows too, with --vectors."
                )
            if text.vector is not None and len(text.vector) != width:
                raise InputError(
                    f"The model was fitted on vectors of {width} numbers, and these have "
                    f"{len(text.vector)}. Make them with the same encoder."
                )
            row[:] = 0 if text.vector is None else text.vector
        return vectors

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        return objects(f"(embedding {n})" for n in range(self.learned_["width"]))
