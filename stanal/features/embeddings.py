"""Texts as dense vectors: from a sentence encoder, or the user's own."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np

from stanal.arrays import Json, chunks, objects
from stanal.errors import InputError
from stanal.features.cache import Entries, Store
from stanal.features.encoder import Encoder, open_encoder, open_first_format
from stanal.features.encoder_files import DEFAULT, LONGEST, EncoderSettings
from stanal.features.transformer import Transformer
from stanal.messages import log, progress

_GIGABYTES = 4  # in the cache, for each encoder
_STEP = 256  # texts encoded between writes to the cache
Text = TypeVar("Text", str, list[str])  # whole, or as tokens


class EncodedTexts(Transformer):
    """A sentence encoder that turns texts into unit vectors.

    Parameters
    ----------
    encoder : a model's name on the Hugging Face hub, or its folder.

    Examples
    --------
    >>> vectorizer = stanal.Embeddings("sentence-transformers/all-MiniLM-L12-v2")
    >>> with_vectors = stanal.HierarchicalLogistic(vectorizer=vectorizer)
    """

    kind = "Embeddings"

    def __init__(self, encoder: str = DEFAULT) -> None:
        self.encoder = encoder

    def fit(self, X: Sequence[str] | None = None, y: None = None) -> Self:
        encoder = open_encoder(str(self.encoder))
        self.adopt(identity(encoder) | {"width": len(_vectors(encoder, ["a"])[0])})
        return self

    def adopt(self, learned: Json) -> None:
        """Take up which encoder `fit` found, as plain values."""
        self.learned_ = learned

    def transform(self, X: Sequence[str]) -> np.ndarray:
        vectors = _vectors(fitted_encoder(self.learned_), X)
        return np.array(vectors, float).reshape(-1, self.learned_["width"])

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        return np.array([f"(embedding {n})" for n in range(self.learned_["width"])], dtype=object)


def identity(encoder: Encoder) -> Json:
    """Give what a model keeps, so as to find this very encoder again."""
    return {
        "source": encoder.home.source,
        "revision": encoder.home.revision,
        "reading": encoder.reading.to_record(),
        "sum": encoder.digest,
    }


def fitted_encoder(learned: Json) -> Encoder:
    """Open the encoder of an `identity`, or refuse one whose files have changed."""
    source, revision, digest = learned["source"], learned["revision"], learned["sum"]
    if learned["reading"] is not None:
        encoder = open_encoder(source, revision, EncoderSettings.from_record(learned["reading"]))
        if encoder.digest == digest:
            return encoder
    elif earlier := open_first_format(source, revision, digest):
        return earlier
    raise InputError(
        f"The encoder {source} is not the one that the model was fitted with. "
        "Restore its files, or fit the model again."
    )


def encoded_once(
    encoder: Encoder,
    kind: str,
    X: Sequence[Text],
    encode: Callable[[list[Text]], list[np.ndarray]],
    dtype: str,
) -> list[np.ndarray]:
    """Give a flat array for each text, from the cache's folder for this `kind` where it can be."""
    wanted = [hashlib.sha256(json.dumps(text).encode()).digest()[:16] for text in X]
    texts = dict(zip(wanted, X, strict=True))

    def entries(keys: list[bytes]) -> Iterator[Entries]:
        missing = sorted(keys, key=lambda key: len(texts[key]))
        if len(missing) > _STEP:
            log.info(f"Encoding {len(missing):,} texts that are new to {encoder.home.source}...")
        if cut := sum(len(texts[key]) > LONGEST for key in missing if isinstance(texts[key], str)):
            log.info(f"The encoder reads {LONGEST:,} characters of a text, and {cut:,} have more.")
        with progress(len(missing), "texts encoded") as advance:
            for some in (missing[part] for part in chunks(len(missing), _STEP)):
                pairs = zip(some, encode([texts[key] for key in some]), strict=True)
                yield {key: vector.astype(dtype).tobytes() for key, vector in pairs}
                advance(len(some))

    vectors = Store(kind, _GIGABYTES, encoder.digest[:24]).remembered(list(texts), entries)
    return [np.frombuffer(vectors[key], dtype) for key in wanted]


def _vectors(encoder: Encoder, X: Sequence[str]) -> list[np.ndarray]:
    return encoded_once(encoder, "embeddings", list(map(str, X)), encoder.encode, "<f4")


class TextWithVector(str):
    """A text that carries a row of the user's own vectors."""

    vector: np.ndarray | None  # None for a text that cannot have one, such as a description


def with_vectors(texts: Iterable[str], vectors: Iterable[np.ndarray | None]) -> np.ndarray:
    """Give texts that each carry a row of the user's own vectors."""
    carriers = objects(map(TextWithVector, texts))
    for carrier, vector in zip(carriers, vectors, strict=True):
        carrier.vector = vector
    return carriers


class GivenVectors(Transformer):
    """A vectorizer that gives the user's own vectors, in place of an encoder's."""

    kind = "GivenVectors"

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
