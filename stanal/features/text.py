"""What counts as a text, and as a word in it."""

import unicodedata
from typing import Any

import numpy as np

from stanal.errors import InputError

# Chinese, Japanese and Thai put no spaces between words, so each of their characters is a token.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # accents and vowel signs
_WORD = rf"[^\W{_UNSPACED}]+(?:[{_MARKS}]+[^\W{_UNSPACED}]*)*"
TOKEN = rf"[{_UNSPACED}]|{_WORD}|[!?$£€\u2600-\u27bf\U0001f300-\U0001faff]"
_ENOUGH_TO_PRUNE = 200  # texts; among fewer, a word seen once may yet be a common one


def fewest_texts(total: int) -> int:
    """In how many of the texts a word must stand, to be a feature."""
    return 2 if total >= _ENOUGH_TO_PRUNE else 1


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\ufeff", "").casefold().split())


def checked_texts(X: Any) -> np.ndarray:
    """Take texts from a sequence, or from a frame's only column or the one named 'text'."""
    if hasattr(X, "columns"):
        named = [column for column in X.columns if str(column).lower() == "text"]
        if not named and len(X.columns) != 1:
            raise InputError(
                "X has several columns and none is named 'text'. Pass only the column of texts, "
                "and those in domain_column."
            )
        X = X[(named or X.columns)[0]]
    texts = np.array(X, dtype=object)
    texts = texts[:, 0] if texts.ndim == 2 and texts.shape[1] == 1 else texts
    if texts.ndim != 1:
        raise InputError("With a vectorizer, X must be a list of texts, even if there is only one.")
    for row, text in enumerate(texts):
        if not isinstance(text, str | bytes):
            raise InputError(f"Row {row} of X is {text!r}, not a text. Use '' for a missing text.")
    return texts
