"""Features of tokens that assume no language, and sentences as sparse rows of features.

A feature is known by a 64-bit hash of its name, so that there is no vocabulary to fit or store,
and a feature that no tagged sentence has is still the same feature in every call.
"""

import hashlib
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count, groupby
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stanal.errors import InputError

Token: TypeAlias = str | Mapping[str, Any]  # a text, or features as sklearn-crfsuite takes them
_SHAPES = {"Lu": "X", "Lt": "X", "Ll": "x", "Lo": "a", "Lm": "a", "Nd": "d", "Nl": "d", "No": "d"}
_EDGE = " "  # stands for the words before and after the sentence
_NUMBERS = (float, int, np.bool_, Real)  # the abstract class last, since it is slow to test


class TokenRows(NamedTuple):
    """The tokens of some sentences, one after another, as a sparse matrix by rows."""

    lengths: np.ndarray  # tokens in each sentence
    counts: np.ndarray  # features of each token
    keys: np.ndarray
    values: np.ndarray


def token_features(tokens: Sequence[str]) -> list[dict[str, float]]:
    """The default features of each token of a sentence. Add your own to these dicts.

    Parameters
    ----------
    tokens : the words of one sentence.
    """
    if isinstance(tokens, str) or not all(isinstance(token, str) for token in tokens):
        raise InputError("token_features takes one sentence, as a list of texts.")
    return [dict.fromkeys(names, 1.0) for names in _names(tokens)]


def _names(tokens: Sequence[str]) -> Iterator[tuple[str, ...]]:
    words = [_EDGE, *map(_normal, tokens), _EDGE]
    shapes = [_EDGE, *map(_shape, tokens), _EDGE]
    for i, token in enumerate(tokens, 1):
        yield (
            *_own_features(token),
            f"word-1:{words[i - 1]}",
            f"word+1:{words[i + 1]}",
            f"shape-1,0:{shapes[i - 1]}|{shapes[i]}",
            f"shape0,+1:{shapes[i]}|{shapes[i + 1]}",
            f"shape-1,0,+1:{shapes[i - 1]}|{shapes[i]}|{shapes[i + 1]}",
            f"word-1,shape:{words[i - 1]}|{shapes[i]}",
            f"shape,word+1:{shapes[i]}|{words[i + 1]}",
        )


@lru_cache(maxsize=1 << 16)
def _own_features(token: str) -> tuple[str, ...]:
    word = _normal(token)
    return (
        "bias",
        f"word:{word}",
        f"token:{token}",
        f"shape:{_shape(token)}",
        *(f"prefix:{word[:size]}" for size in (2, 3, 4) if size <= len(word)),
        *(f"suffix:{word[-size:]}" for size in (1, 2, 3, 4) if size <= len(word)),
    )


@lru_cache(maxsize=1 << 16)
def _normal(token: str) -> str:
    folded = unicodedata.normalize("NFKC", token).casefold()
    return "".join("0" if char.isdecimal() else char for char in folded)


@lru_cache(maxsize=1 << 16)
def _shape(token: str) -> str:
    """'McCoy-2' is 'XxXx-d'. Letters without case are 'a', and accents do not count."""
    kinds = [(char, unicodedata.category(char)) for char in token]
    marks = (_SHAPES.get(kind, char) for char, kind in kinds if not kind.startswith("M"))
    return "".join(mark for mark, _ in groupby(marks))


@lru_cache(maxsize=1 << 18)
def feature_key(name: str) -> int:
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def sentence_text(tokens: Iterable[str]) -> str:
    """With no spaces, so that it stays the same when a person splits or joins tokens."""
    return "".join("".join(tokens).split())


def encode(sentences: Iterable[Sequence[Token]], numbers: Iterable[int] | None = None) -> TokenRows:
    """Sentences of tokens, which get the default features, or of sklearn-crfsuite's dicts.

    `numbers` names the sentences in a message, if they are not the user's first, second and so on.
    """
    parts = [_encode_dicts([], 0)]
    for number, sentence in zip(numbers or count(), sentences, strict=False):
        if all(isinstance(token, str) for token in sentence):
            parts.append(_encode_tokens(tuple(sentence)))
        else:
            parts.append(_encode_dicts(sentence, number))
    rows = TokenRows(*map(np.concatenate, zip(*parts, strict=True)))
    return rows._replace(lengths=rows.lengths[1:])


def take(rows: TokenRows, sentences: np.ndarray) -> TokenRows:
    """The rows of these sentences, in this order."""
    tokens = ranges(rows.lengths, sentences)
    entries = ranges(rows.counts, tokens)
    return TokenRows(
        rows.lengths[sentences], rows.counts[tokens], rows.keys[entries], rows.values[entries]
    )


def ranges(sizes: np.ndarray, picked: np.ndarray) -> np.ndarray:
    """The indices in the picked ones of consecutive blocks that have these sizes."""
    shifts = np.cumsum(sizes)[picked] - np.cumsum(sizes[picked])
    return np.repeat(shifts, sizes[picked]) + np.arange(sizes[picked].sum())


@lru_cache(maxsize=1 << 13)  # a study reads the same pool in every round
def _encode_tokens(tokens: tuple[str, ...]) -> TokenRows:
    by_token = list(_names(tokens))
    names = list(chain.from_iterable(by_token))
    return _rows(list(map(len, by_token)), names, np.ones(len(names)))


def _encode_dicts(tokens: Sequence[Token], number: int) -> TokenRows:
    counts: list[int] = []
    names: list[str] = []
    values: list[float] = []
    for position, token in enumerate(tokens):
        before = len(names)
        try:
            if isinstance(token, str):
                raise TypeError("it is a text among feature dicts")
            _flatten(token, "", names, values)
        except TypeError as error:
            raise InputError(
                f"Token {position} of sentence {number} cannot be used: {error}. A sentence is a "
                "list of texts, or of dicts from a feature's name to a text or a finite number."
            ) from None
        counts.append(len(names) - before)
    return _rows(counts, names, np.array(values, float))


def _rows(counts: list[int], names: list[str], values: np.ndarray) -> TokenRows:
    keys = np.fromiter(map(feature_key, names), np.int64, len(names))
    return TokenRows(np.array([len(counts)]), np.array(counts, int), keys, values)


def _flatten(features: object, prefix: str, names: list[str], values: list[float]) -> None:
    """Names and values as python-crfsuite makes them: {'word': 'a'} is 'word:a' with value 1."""
    if isinstance(features, list | tuple | set | frozenset):
        names += [f"{prefix}{name}" for name in sorted(map(str, features))]
        values += [1.0] * len(features)
        return
    if not isinstance(features, dict | Mapping):
        raise TypeError(f"{prefix.removesuffix(':') or 'it'} is {features!r}")
    for name, value in features.items():
        if isinstance(value, str):
            names.append(f"{prefix}{name}:{value}")
            values.append(1.0)
        elif isinstance(value, _NUMBERS) and math.isfinite(value):
            if value:
                names.append(f"{prefix}{name}")
                values.append(float(value))
        else:
            _flatten(value, f"{prefix}{name}:", names, values)
