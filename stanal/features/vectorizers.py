"""The `vectorizer=` argument: a recipe's name, or any scikit-learn transformer."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import FeatureUnion, Pipeline

from stanal.errors import InputError
from stanal.features.columns import ColumnVectorizer
from stanal.features.embeddings import DEFAULT, Embeddings
from stanal.features.ngrams import NgramVectorizer
from stanal.features.text import TOKEN, checked_texts, fewest_texts
from stanal.messages import listed

ENCODED = ("embeddings", "embeddings+tfidf")
RECIPES = ("tfidf", "counts", *ENCODED, "columns")


def fit_vectorizer(choice: Any, X: Any, counts: bool) -> tuple[Any, Any]:
    """Return the fitted vectorizer and X's matrix. It never sees a label."""
    if hasattr(choice, "fit_transform"):
        vectorizer = clone(choice)
    elif choice == "columns":
        vectorizer = ColumnVectorizer(counts)
    elif choice == "counts":
        vectorizer = CountVectorizer(
            token_pattern=TOKEN, min_df=fewest_texts(len(checked_texts(X)))
        )
    elif choice in RECIPES:
        vectorizer = NgramVectorizer() if choice == "tfidf" else with_encoder(choice, DEFAULT)
    else:
        raise InputError(
            f"vectorizer must be one of {listed(RECIPES)} or a scikit-learn transformer, "
            f"not {choice!r}."
        )
    try:
        return vectorizer, vectorizer.fit_transform(raw_rows(vectorizer, X))
    except ValueError as error:
        if "empty vocabulary" in str(error) or "no terms remain" in str(error):
            raise InputError(
                "The texts share no words to learn from. Check that the right column holds them."
            ) from error
        raise


def with_encoder(recipe: str, encoder: str) -> Any:
    if recipe == "embeddings":
        return Embeddings(encoder)
    parts = [("embeddings", Embeddings(encoder)), ("tfidf", NgramVectorizer())]
    return FeatureUnion(parts, verbose_feature_names_out=False)


def vectorize(vectorizer: Any, X: Any) -> Any:
    return vectorizer.transform(raw_rows(vectorizer, X))


def vectorizer_names(vectorizer: Any) -> Any:
    """The names of its features, or None if it is None or hashes them."""
    try:
        return vectorizer.get_feature_names_out()
    except AttributeError:
        return None


def raw_rows(vectorizer: Any, X: Any) -> Any:
    """X as the vectorizer or recipe takes it: a table, or an array of texts."""
    first = vectorizer[0] if isinstance(vectorizer, Pipeline) else vectorizer
    if first == "columns" or isinstance(first, ColumnVectorizer | ColumnTransformer):
        return X if hasattr(X, "shape") else np.array(X, dtype=object)
    return checked_texts(X)


def take(X: Any, rows: Any) -> Any:
    return getattr(X, "iloc", X)[rows]
