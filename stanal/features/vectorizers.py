"""The `vectorizer=` argument: a recipe's name, or any scikit-learn transformer."""

from typing import Any

from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from stanal.errors import InputError
from stanal.features.columns import ColumnVectorizer
from stanal.features.text import checked_texts, text_vectorizer
from stanal.messages import listed

RECIPES = ("tfidf", "counts", "columns")


def fit_vectorizer(choice: Any, X: Any, counts: bool) -> tuple[Any, Any]:
    """Return the fitted vectorizer and X's matrix. It never sees a label."""
    if hasattr(choice, "fit_transform"):
        vectorizer = clone(choice)
    elif choice == "columns":
        vectorizer = ColumnVectorizer(counts)
    elif choice in RECIPES:
        vectorizer = text_vectorizer(choice, len(checked_texts(X)))
    else:
        raise InputError(
            f"vectorizer must be one of {listed(RECIPES)} or a scikit-learn transformer, "
            f"not {choice!r}."
        )
    try:
        return vectorizer, vectorizer.fit_transform(_input_for(vectorizer, X))
    except ValueError as error:
        if "empty vocabulary" in str(error) or "no terms remain" in str(error):
            raise InputError(
                "The texts share no words to learn from. Check that the right column holds them."
            ) from error
        raise


def vectorize(vectorizer: Any, X: Any) -> Any:
    return vectorizer.transform(_input_for(vectorizer, X))


def vectorizer_names(vectorizer: Any) -> Any:
    """The names of its features, or None if it is None or hashes them."""
    try:
        return vectorizer.get_feature_names_out()
    except AttributeError:
        return None


def _input_for(vectorizer: Any, X: Any) -> Any:
    first = vectorizer[0] if isinstance(vectorizer, Pipeline) else vectorizer
    return X if isinstance(first, ColumnVectorizer | ColumnTransformer) else checked_texts(X)
