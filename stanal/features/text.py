"""What counts as a text, as a word in it, and as the same text or name."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from stanal.arrays import Inputs
from stanal.errors import InputError
from stanal.marks import LAO_BURMESE_KHMER, MARKS, THAI

# Chinese, Japanese and Thai put no spaces between words, so each of their characters is a token.
_UNSPACED = f"{THAI}\u3040-\u30ff\u3400-\u9fff"
_SIGN = r"[!?$£€\u2600-\u27bf\U0001f300-\U0001faff]"
_LETTER = rf"[^\W{_UNSPACED}{LAO_BURMESE_KHMER}]"
TOKEN = (
    rf"[{_UNSPACED}]|{_LETTER}+(?:(?![{THAI}])[{MARKS}]{_LETTER}*)*"
    rf"|(?=\w)[{LAO_BURMESE_KHMER}][{MARKS}]*|{_SIGN}"
)
MADE_ID = re.compile(r"t[0-9a-f]{12}(-\d+)?")  # what `content_id` gives, and a repeat's number
_ASCII_TOKEN = re.compile(r"[0-9A-Z_a-z]+|[!?$]")
_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?(0|[1-9]\d*)(?:[.,]0{0,2})?")
_PADDED_NUMBER = re.compile(r"(?![-+]?[1-9]\d{0,2},000$)(?:\+|(-))?(?:0(?=\d))*+(\d++)(?:[.,]0*)?")
_LONGEST_WORD = 1_000_000  # characters
_ENOUGH_TO_PRUNE = 200  # texts; among fewer, a word seen once may yet be a common one


def split_tokens(texts: Iterable[str], pattern: str) -> Iterator[list[str]]:
    """Split by TOKEN or an earlier form of it. On ASCII all come down to one quicker pattern."""
    full = re.compile(pattern)
    return ((_ASCII_TOKEN if text.isascii() else full).findall(text) for text in texts)


def fewest_texts(total: int) -> int:
    """Give the number of texts in which a word must stand, to be a feature."""
    return 2 if total >= _ENOUGH_TO_PRUNE else 1


def folded(text: str) -> str:
    """Give a key that ignores a text's letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\ufeff", "").casefold().split())


def natural_key(name: str) -> str:
    """Give a key that sorts `round2` before `Round10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())


def name_key(name: str) -> str:
    """Give one key for `Spam ` and `spam`, or `1` and `1.0`, but not for `1`, `01` and `1.000`."""
    return _number_key(name, _WHOLE_NUMBER)


def spreadsheet_key(name: str) -> str:
    """Give a `name_key` that also joins `007` with the `7` that a spreadsheet makes of it."""
    return _number_key(name, _PADDED_NUMBER)


def _number_key(name: str, pattern: re.Pattern[str]) -> str:
    """Fold a name and, if the pattern takes it for a number, keep only its sign and digits."""
    number = pattern.fullmatch(key := folded(name))
    return "".join(number.groups("")) if number else key


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """Hash each text, case and spacing aside. Stored audits depend on this very recipe."""
    digests = (
        hashlib.blake2b(folded(text).encode(errors="replace"), digest_size=8) for text in texts
    )
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")


def content_id(domains: Iterable[str], text: str) -> str:
    """Make a row's id from its domains and its text.

    Label files hold these, so the recipe must never change.
    """
    content = unicodedata.normalize("NFC", "\x1f".join([*domains, " ".join(text.split())]))
    return "t" + hashlib.sha256(content.encode(errors="replace")).hexdigest()[:12]


def overlong_word(text: str) -> str:
    """Say what is wrong with a text that has a word past the limit, or else nothing."""
    if len(text) > _LONGEST_WORD and max(map(len, text.split()), default=0) > _LONGEST_WORD:
        return f"the text has a word of over {_LONGEST_WORD:,} characters, the limit. Cut it out."
    return ""


def holds_texts(X: Inputs) -> bool:
    """Tell whether X is a list of texts, or a frame with a column `text`."""
    if isinstance(X, pd.DataFrame):
        return "text" in [str(column).lower() for column in X.columns]
    is_list = isinstance(X, list | tuple | pd.Series | np.ndarray) and np.iterable(X)
    return is_list and isinstance(next(iter(X), None), str)


def text_column(columns: list) -> Any:
    """Choose a frame's column of texts: its only one, or the one named 'text'."""
    named = [column for column in columns if str(column).lower() == "text"]
    if not named and len(columns) != 1:
        raise InputError(
            "X has several columns and none is named 'text'. Pass only the column of texts, "
            "and those in domain_column."
        )
    return (named or columns)[0]


def checked_texts(X: Inputs) -> np.ndarray:
    """Take texts from a sequence, or from a frame's column of them."""
    if hasattr(X, "columns"):
        X = X[text_column(list(X.columns))]
    texts = np.array(X, dtype=object)
    texts = texts[:, 0] if texts.ndim == 2 and texts.shape[1] == 1 else texts
    if texts.ndim != 1:
        raise InputError("With a vectorizer, X must be a list of texts, even if there is only one.")
    for row, text in enumerate(texts):
        if not isinstance(text, str | bytes):
            raise InputError(f"Row {row} of X is {text!r}, not a text. Use '' for a missing text.")
    return texts
