"""The `vectorizer=` argument: a recipe's name, or any scikit-learn transformer."""

from copy import deepcopy
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import FeatureUnion, Pipeline

from stanal.arrays import Inputs, spread_evenly
from stanal.errors import InputError
from stanal.features.columns import ColumnVectorizer
from stanal.features.embeddings import Embeddings
from stanal.features.given_vectors import GivenVectors
from stanal.features.matrices import checked_matrix
from stanal.features.ngrams import NgramVectorizer
from stanal.features.text import checked_texts
from stanal.features.word_counts import word_counter
from stanal.messages import listed

Recipe: TypeAlias = str | TransformerMixin
RawRows: TypeAlias = np.ndarray | pd.DataFrame  # texts, or a table
ENCODED = ("embeddings", "embeddings+tfidf")
COUNTED = ("counts", "plain-counts")
RECIPES = ("tfidf", *COUNTED, *ENCODED, "columns")
_NO_WORDS = "The texts share no words to learn from. Check that the right column holds them."
_TEXTS_READ, _WORDS_TRIED = 2000, 1000


def default_recipe(counts: bool) -> str:
    """For texts, and a model that does or does not need whole counts."""
    return "counts" if counts else "tfidf"


def fit_vectorizer(
    choice: Recipe, X: Inputs, counts: bool
) -> tuple[TransformerMixin, sparse.csr_array]:
    """Return the fitted vectorizer and X's matrix. It never sees a label."""
    if hasattr(choice, "fit_transform"):
        vectorizer = clone(choice)
    elif choice == "columns":
        vectorizer = ColumnVectorizer(counts)
    elif choice in COUNTED:
        vectorizer = word_counter(checked_texts(X), plain=choice != "counts")
    elif choice in RECIPES:
        vectorizer = NgramVectorizer() if choice == "tfidf" else with_encoder(choice, Embeddings())
    else:
        raise InputError(
            f"vectorizer must be one of {listed(RECIPES)} or a scikit-learn transformer, "
            f"not {choice!r}."
        )
    try:
        return vectorizer, checked_matrix(vectorizer.fit_transform(raw_rows(vectorizer, X)), False)
    except ValueError as error:
        if "empty vocabulary" in str(error) or "no terms remain" in str(error):
            raise InputError(_NO_WORDS) from error
        raise


def with_features(vectorizer: TransformerMixin, kept: np.ndarray) -> TransformerMixin | None:
    """Give a copy that knows only the features in this mask, or None if it is a user's own."""
    if not hasattr(parts_of(vectorizer)[-1], "keep_features"):
        return None
    if not kept.any():
        raise InputError(_NO_WORDS)
    smaller = deepcopy(vectorizer)
    words = parts_of(smaller)[-1]
    words.keep_features(kept[-len(words.get_feature_names_out()) :])
    return smaller


def with_encoder(recipe: str, encoder: TransformerMixin) -> TransformerMixin:
    if recipe == "embeddings":
        return encoder
    parts = [("embeddings", encoder), ("tfidf", NgramVectorizer())]
    return FeatureUnion(parts, verbose_feature_names_out=False)


def parts_of(recipe: Recipe | None) -> list[Any]:
    """Those of a FeatureUnion, or else the recipe alone."""
    return [part for _, part in getattr(recipe, "transformer_list", [("", recipe)])]


def embedding_width(vectorizer: TransformerMixin | None) -> int | None:
    """How many of its first columns are an embedding, or None if it is of no kind that we know."""
    parts = parts_of(vectorizer)
    if isinstance(parts[0], Embeddings | GivenVectors):
        return parts[0].learned_["width"]
    return 0 if all(isinstance(part, NgramVectorizer | CountVectorizer) for part in parts) else None


def words_to_try(vectorizer: TransformerMixin | None, texts: np.ndarray | None) -> tuple[str, ...]:
    """The texts' commonest words, if its features are no words but it can encode any."""
    if texts is None or not isinstance(parts_of(vectorizer)[0], Embeddings):
        return ()
    some = texts[spread_evenly(len(texts), min(len(texts), _TEXTS_READ))]
    counter = word_counter(some, plain=False)
    try:
        uses = np.ravel(counter.fit_transform(some).sum(axis=0))
    except ValueError:  # they have no words
        return ()
    commonest = np.argsort(-uses, kind="stable")[:_WORDS_TRIED]
    return tuple(counter.get_feature_names_out()[commonest[uses[commonest] > 1]])


def vectorizer_names(vectorizer: TransformerMixin | None) -> np.ndarray | None:
    """The names of its features, or None if it is None or hashes them."""
    try:
        return None if vectorizer is None else vectorizer.get_feature_names_out()
    except AttributeError:
        return None


def reads_tables(vectorizer: Recipe) -> bool:
    first = vectorizer[0] if isinstance(vectorizer, Pipeline) else vectorizer
    by_column = hasattr(first, "transformers")  # a ColumnTransformer, which is slow to import
    return first == "columns" or isinstance(first, ColumnVectorizer) or by_column


def raw_rows(vectorizer: Recipe, X: Inputs) -> RawRows:
    """X as the vectorizer or recipe takes it: a table, or an array of texts."""
    if reads_tables(vectorizer):
        return X if hasattr(X, "shape") else np.array(X, dtype=object)
    return checked_texts(X)
