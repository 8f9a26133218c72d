"""Vectorizers as plain JSON values, so that the model file needs no pickle."""

from pathlib import PurePath

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.feature_extraction import text
from sklearn.pipeline import FeatureUnion, Pipeline

from stanal.arrays import Json
from stanal.errors import InputError
from stanal.features.columns import ColumnVectorizer
from stanal.features.embeddings import Embeddings
from stanal.features.given_vectors import GivenVectors
from stanal.features.ngrams import NgramVectorizer
from stanal.features.word_counts import Words, WordsOnce

_SIMPLE: dict[str, type[TransformerMixin]] = {
    kind.__name__: kind
    for kind in (
        text.CountVectorizer,
        text.TfidfVectorizer,
        text.HashingVectorizer,
        text.TfidfTransformer,
        ColumnVectorizer,
        Embeddings,
        GivenVectors,
        NgramVectorizer,
        Words,
        WordsOnce,
    )
}
_UNION_SETTINGS = ("transformer_weights", "verbose_feature_names_out")
_CURE = (
    "A model file holds no code. Use scikit-learn's text vectorizers without functions of your "
    "own, alone or in a Pipeline or FeatureUnion, or vectorize the texts before you fit."
)


def describe(vectorizer: TransformerMixin) -> Json:
    """The settings of a vectorizer, and what it has learned if it is fitted."""
    kind = type(vectorizer)
    if kind is Pipeline:
        return {"kind": "Pipeline", "parts": [[n, describe(part)] for n, part in vectorizer.steps]}
    if kind is FeatureUnion:
        parts = [[name, describe(part)] for name, part in vectorizer.transformer_list]
        settings = {name: getattr(vectorizer, name) for name in _UNION_SETTINGS}
        return {"kind": "FeatureUnion", "parts": parts, **settings}
    if kind not in _SIMPLE.values():
        raise InputError(f"A {kind.__name__} cannot be saved. {_CURE}")
    settings = {name: _plain(name, value) for name, value in vectorizer.get_params().items()}
    description: Json = {"kind": kind.__name__, "settings": settings}
    if hasattr(vectorizer, "vocabulary_"):
        description["vocabulary"] = vectorizer.get_feature_names_out().tolist()
    if hasattr(vectorizer, "idf_"):
        description["idf"] = vectorizer.idf_.tolist()
    if hasattr(vectorizer, "columns_"):
        description["columns"] = vectorizer.columns_
    if hasattr(vectorizer, "learned_"):
        description["learned"] = vectorizer.learned_
    if kind in (text.TfidfVectorizer, text.TfidfTransformer) and not vectorizer.use_idf:
        transformer = getattr(vectorizer, "_tfidf", vectorizer)
        description["width"] = getattr(transformer, "n_features_in_", None)
    return description


def restore(description: Json) -> TransformerMixin:
    if "parts" in description:
        parts = [(name, restore(part)) for name, part in description["parts"]]
        if description["kind"] == "Pipeline":
            return Pipeline(parts)
        return FeatureUnion(parts, **{name: description[name] for name in _UNION_SETTINGS})
    settings = dict(description["settings"])
    if settings.get("input", "content") != "content":  # it would open the files that texts name
        raise InputError(f"A vectorizer that reads files cannot be loaded. {_CURE}")
    if "ngram_range" in settings:
        settings["ngram_range"] = tuple(settings["ngram_range"])
    if "dtype" in settings:
        settings["dtype"] = np.dtype(settings["dtype"]).type
    vectorizer = _SIMPLE[description["kind"]](**settings)
    if "vocabulary" in description:
        vocabulary = {word: index for index, word in enumerate(description["vocabulary"])}
        vectorizer.set_params(vocabulary=vocabulary, lowercase=False).fit([""])
        vectorizer.set_params(**settings)
    elif description.get("width"):
        vectorizer.fit(np.zeros((1, description["width"])))
    if "idf" in description:
        vectorizer.idf_ = np.array(description["idf"], dtype=settings.get("dtype", float))
        if isinstance(vectorizer, text.TfidfTransformer):
            vectorizer.n_features_in_ = len(vectorizer.idf_)
    if "columns" in description:
        vectorizer.columns_ = description["columns"]
    if "learned" in description:
        vectorizer.adopt(description["learned"])
    return vectorizer


def _plain(name: str, value: object) -> object:
    if name == "dtype" and isinstance(value, type | str | np.dtype):
        return np.dtype(value).name
    if isinstance(value, PurePath):
        return str(value)
    if callable(value) or (name == "input" and value != "content"):
        raise InputError(f"The vectorizer's {name} cannot be saved. {_CURE}")
    return sorted(value) if isinstance(value, set | frozenset) else value
