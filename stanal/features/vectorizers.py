"""The `vectorizer=` argument: a recipe or a transformer, and its record in a model file."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Inputs, Json, limits, spread_evenly
from stanal.errors import InputError
from stanal.features.columns import ColumnVectorizer
from stanal.features.embeddings import EncodedTexts, GivenVectors
from stanal.features.encoder import open_encoder
from stanal.features.encoder_files import DEFAULT, LONGEST
from stanal.features.matrices import checked_matrix
from stanal.features.text import checked_texts
from stanal.features.transformer import Transformer, Union
from stanal.features.words import NgramVectorizer
from stanal.messages import listed, log

# ------------------------------------------------------------------------------------------------
# The default features: an encoder's, unless the pool is too large or the encoder cannot be had.

AUTO, BEST, WORDS_ALONE = "auto", "embeddings+tfidf", "tfidf"


def recipe_for(texts: Sequence[str | bytes]) -> str:
    """Choose the features of a pool of texts to classify, and say which they are."""
    characters = sum(min(len(text), LONGEST) for text in set(texts))
    fits = len(texts) <= limits.encoded_texts and characters <= limits.encoded_characters
    size = f"{len(texts):,} texts of {characters:,} characters"
    return BEST if _takes_encoder(fits, size, BEST) else WORDS_ALONE


def encoder_for(tokens: int) -> str | None:
    """Choose the encoder, if any, for a pool of so many tokens to tag, and say so."""
    fits = tokens <= limits.encoded_tokens
    return DEFAULT if _takes_encoder(fits, f"{tokens:,} tokens", "embeddings") else None


def encoder_fault() -> str:
    """Fetch the default encoder. Give the reason if it cannot be had, or else nothing."""
    try:
        open_encoder(DEFAULT)
    except InputError as error:
        return str(error)
    return ""


def _takes_encoder(fits: bool, size: str, recipe: str) -> bool:
    if not fits:
        log.remark(
            f"Features: {WORDS_ALONE}, since {size} would take long to encode. If you can wait, "
            f"{recipe} needs fewer labels."
        )
    elif fault := encoder_fault():
        log.warning(
            f"Warning: the features are {WORDS_ALONE}, which needs more labels than {recipe}, "
            f"since the encoder cannot be had. Run `stanal doctor` to fetch it. {fault}"
        )
    else:
        log.remark(f"Features: {recipe}.")
        return True
    return False


# ------------------------------------------------------------------------------------------------
# The `vectorizer=` argument: a recipe or a transformer, and its record in a model file.

Vectorizer: TypeAlias = Any  # a `Transformer`, or one of scikit-learn's
Recipe: TypeAlias = str | Vectorizer
RawRows: TypeAlias = np.ndarray | pd.DataFrame  # texts, or a table
ENCODED = ("embeddings", "embeddings+tfidf")
COUNTED = ("counts", "plain-counts")
RECIPES = (AUTO, "tfidf", *COUNTED, *ENCODED, "columns")
_NO_WORDS = "The texts share no words to learn from. Check that the right column holds them."
_TEXTS_READ, _WORDS_TRIED = 2000, 1000

_OURS = {
    kind.kind: kind for kind in (ColumnVectorizer, EncodedTexts, GivenVectors, NgramVectorizer)
}
_UNION_SETTINGS = ("transformer_weights", "verbose_feature_names_out")
_CURE = (
    "A model file holds no code. Use scikit-learn's text vectorizers without functions of your "
    "own, alone or in a Pipeline or FeatureUnion, or vectorize the texts before you fit."
)


def resolved(recipe: Recipe | None, X: Inputs, counts: bool) -> Recipe | None:
    """Turn "auto" into the recipe for these texts, and for a model that may need counts."""
    if recipe != AUTO:
        return recipe
    return "counts" if counts else recipe_for(checked_texts(X).tolist())


def fit_vectorizer(choice: Recipe, X: Inputs, counts: bool) -> tuple[Vectorizer, sparse.csr_array]:
    """Return the fitted vectorizer and X's matrix. It never sees a label."""
    vectorizer: Vectorizer
    if isinstance(choice, Transformer):
        vectorizer = deepcopy(choice)
    elif hasattr(choice, "fit_transform"):
        from sklearn.base import clone

        vectorizer = clone(choice)
    elif choice == "columns":
        vectorizer = ColumnVectorizer(counts)
    elif choice in COUNTED:
        from stanal.features.counts import word_counter

        vectorizer = word_counter(checked_texts(X), plain=choice != "counts")
    elif choice in RECIPES:
        vectorizer = (
            NgramVectorizer() if choice == "tfidf" else with_encoder(choice, EncodedTexts())
        )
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


def with_features(vectorizer: Vectorizer, kept: np.ndarray) -> Vectorizer | None:
    """Give a copy that knows only the features in this mask, or None if it is a user's own."""
    if not hasattr(parts_of(vectorizer)[-1], "keep_features"):
        return None
    if not kept.any():
        raise InputError(_NO_WORDS)
    smaller = deepcopy(vectorizer)
    words = parts_of(smaller)[-1]
    words.keep_features(kept[-len(words.get_feature_names_out()) :])
    return smaller


def with_encoder(recipe: str, encoder: Vectorizer) -> Vectorizer:
    """Make the transformer of a recipe that has embeddings, with this encoder."""
    if recipe == "embeddings":
        return encoder
    return Union([("embeddings", encoder), ("tfidf", NgramVectorizer())])


def parts_of(recipe: Recipe | None) -> list[Any]:
    """List the parts of a FeatureUnion, or else the recipe alone."""
    return [part for _, part in getattr(recipe, "transformer_list", [("", recipe)])]


def embedding_width(vectorizer: Vectorizer | None) -> int | None:
    """Count its first columns that are an embedding, or give None for an unknown kind."""
    parts = parts_of(vectorizer)
    if isinstance(parts[0], EncodedTexts | GivenVectors):
        return parts[0].learned_["width"]
    are_words = (isinstance(p, NgramVectorizer) or hasattr(p, "vocabulary_") for p in parts)
    return 0 if all(are_words) else None


def words_to_try(vectorizer: Vectorizer | None, texts: np.ndarray | None) -> tuple[str, ...]:
    """Give the texts' commonest words, if its features are no words but it can encode any."""
    if texts is None or not isinstance(parts_of(vectorizer)[0], EncodedTexts):
        return ()
    from stanal.features.counts import word_counter

    some = texts[spread_evenly(len(texts), min(len(texts), _TEXTS_READ))]
    counter = word_counter(some, plain=False)
    try:
        uses = np.ravel(counter.fit_transform(some).sum(axis=0))
    except ValueError:  # they have no words
        return ()
    commonest = np.argsort(-uses, kind="stable")[:_WORDS_TRIED]
    return tuple(counter.get_feature_names_out()[commonest[uses[commonest] > 1]])


def vectorizer_names(vectorizer: Vectorizer | None) -> np.ndarray | None:
    """Give the names of its features, or None if it is None or hashes them."""
    try:
        return None if vectorizer is None else vectorizer.get_feature_names_out()
    except AttributeError:
        return None


def reads_tables(vectorizer: Recipe) -> bool:
    """Tell whether a vectorizer or recipe takes a whole table, and not texts."""
    first = vectorizer[0] if hasattr(vectorizer, "steps") else vectorizer
    by_column = hasattr(first, "transformers")  # as a ColumnTransformer has
    return first == "columns" or isinstance(first, ColumnVectorizer) or by_column


def raw_rows(vectorizer: Recipe, X: Inputs) -> RawRows:
    """Give x as the vectorizer or recipe takes it: a table, or an array of texts."""
    if reads_tables(vectorizer):
        return X if hasattr(X, "shape") else np.array(X, dtype=object)
    return checked_texts(X)


def vectorizer_record(vectorizer: Vectorizer) -> Json:
    """Give the settings of a vectorizer, and what it has learned if it is fitted."""
    kind = _kind(vectorizer)
    if kind == "Pipeline":
        return {
            "kind": "Pipeline",
            "parts": [[n, vectorizer_record(part)] for n, part in vectorizer.steps],
        }
    if kind == "FeatureUnion":
        parts = [[name, vectorizer_record(part)] for name, part in vectorizer.transformer_list]
        settings = {name: getattr(vectorizer, name) for name in _UNION_SETTINGS}
        return {"kind": "FeatureUnion", "parts": parts, **settings}
    settings = {name: _plain(name, value) for name, value in vectorizer.get_params().items()}
    description: Json = {"kind": kind, "settings": settings}
    if hasattr(vectorizer, "vocabulary_"):
        description["vocabulary"] = vectorizer.get_feature_names_out().tolist()
    if hasattr(vectorizer, "idf_"):
        description["idf"] = vectorizer.idf_.tolist()
    if hasattr(vectorizer, "columns_"):
        description["columns"] = vectorizer.columns_
    if hasattr(vectorizer, "learned_"):
        description["learned"] = vectorizer.learned_
    if kind in ("TfidfVectorizer", "TfidfTransformer") and not vectorizer.use_idf:
        transformer = getattr(vectorizer, "_tfidf", vectorizer)
        description["width"] = getattr(transformer, "n_features_in_", None)
    return description


def restore_vectorizer(description: Json) -> Vectorizer:
    """Rebuild a vectorizer from its `vectorizer_record`."""
    if "parts" in description:
        parts = [(name, restore_vectorizer(part)) for name, part in description["parts"]]
        settings = {name: description[name] for name in _UNION_SETTINGS if name in description}
        are_ours = all(isinstance(part, Transformer) for _, part in parts)
        if are_ours and settings and not any(settings.values()):
            return Union(parts)
        return _of_scikit_learn()[description["kind"]](parts, **settings)
    settings = dict(description["settings"])
    if settings.get("input", "content") != "content":  # it would open the files that texts name
        raise InputError(f"A vectorizer that reads files cannot be loaded. {_CURE}")
    if "ngram_range" in settings:
        settings["ngram_range"] = tuple(settings["ngram_range"])
    if "dtype" in settings:
        settings["dtype"] = np.dtype(settings["dtype"]).type
    kind = description["kind"]
    vectorizer = (_OURS.get(kind) or _of_scikit_learn()[kind])(**settings)
    if "vocabulary" in description:
        vocabulary = {word: index for index, word in enumerate(description["vocabulary"])}
        vectorizer.set_params(vocabulary=vocabulary, lowercase=False).fit([""])
        vectorizer.set_params(**settings)
    elif description.get("width"):
        vectorizer.fit(np.zeros((1, description["width"])))
    if "idf" in description:
        vectorizer.idf_ = np.array(description["idf"], dtype=settings.get("dtype", float))
        if kind == "TfidfTransformer":
            vectorizer.n_features_in_ = len(vectorizer.idf_)
    if "columns" in description:
        vectorizer.columns_ = description["columns"]
    if "learned" in description:
        vectorizer.adopt(description["learned"])
    return vectorizer


def _kind(vectorizer: Vectorizer) -> str:
    """Give a vectorizer's name in a model file, or refuse one whose code could not be stored."""
    kind = type(vectorizer)
    if isinstance(vectorizer, Transformer) and kind.__module__.startswith("stanal."):
        return vectorizer.kind
    if kind not in _of_scikit_learn().values():
        raise InputError(f"A {kind.__name__} cannot be saved. {_CURE}")
    return kind.__name__


def _of_scikit_learn() -> dict[str, type]:
    """Import the other classes that a model file can hold."""
    from sklearn.feature_extraction import text
    from sklearn.pipeline import FeatureUnion, Pipeline

    from stanal.features.counts import Words, WordsOnce

    of_texts = text.CountVectorizer, text.TfidfVectorizer, text.HashingVectorizer
    kinds = *of_texts, text.TfidfTransformer, FeatureUnion, Pipeline, Words, WordsOnce
    return {kind.__name__: kind for kind in kinds}


def _plain(name: str, value: object) -> object:
    if name == "dtype" and isinstance(value, type | str | np.dtype):
        return np.dtype(value).name
    if isinstance(value, PurePath):
        return str(value)
    if callable(value) or (name == "input" and value != "content"):
        raise InputError(f"The vectorizer's {name} cannot be saved. {_CURE}")
    return sorted(value) if isinstance(value, set | frozenset) else value
