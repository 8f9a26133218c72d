"""The features of tokens: their words, which assume no language, and an encoder's vectors."""

import hashlib
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, count, groupby
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stanal.arrays import Json
from stanal.errors import InputError
from stanal.features.embeddings import encoded_once, fitted_encoder, identity
from stanal.features.encoder import Encoder, open_encoder

Token: TypeAlias = str | Mapping[str, Any]  # a text, or features as sklearn-crfsuite takes them
_SHAPES = {"Lu": "X", "Lt": "X", "Ll": "x", "Lo": "a", "Lm": "a", "Nd": "d", "Nl": "d", "No": "d"}
_EDGE = " "  # stands for the words before and after the sentence
_NUMBERS = (float, int, np.bool_, Real)  # the abstract class last, since it is slow to test

STEPS = 512  # in a length of one. Whole numbers are small in memory, and quick to hand to Stan.
# Principal components that are kept: a token's own, each neighbour's, and the sentence's mean's.
# Stored models depend on these.
_OWN, _BESIDE, _MEAN = 320, 48, 32
_NEIGHBOUR_WEIGHT = 0.6
_DEAD = 0.05  # a dimension's deviation counts as at least this part of the median one


class TokenRows(NamedTuple):
    """The tokens of some sentences, one after another, as a sparse matrix by rows."""

    lengths: np.ndarray  # tokens in each sentence
    counts: np.ndarray  # features of each token
    keys: np.ndarray
    values: np.ndarray


def token_features(tokens: Sequence[str]) -> list[dict[str, float]]:
    """Give the default features of each token of a sentence, to which you can add your own.

    Parameters
    ----------
    tokens : the words of one sentence.

    Returns
    -------
    A dict for each token, from each feature's name to its value.

    Examples
    --------
    >>> "word:oslo" in stanal.token_features(["In", "Oslo"])[1]
    True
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
    """Give a token's shape, as 'XxXx-d' for 'McCoy-2'. Letters without case are 'a'."""
    kinds = [(char, unicodedata.category(char)) for char in token]
    marks = (_SHAPES.get(kind, char) for char, kind in kinds if not kind.startswith("M"))
    return "".join(mark for mark, _ in groupby(marks))


@lru_cache(maxsize=1 << 18)
def feature_key(name: str) -> int:
    """Hash a feature's name to a 64-bit integer."""
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def sentence_text(tokens: Iterable[str]) -> str:
    """Join tokens with no spaces, so that splitting or joining some changes nothing."""
    return "".join("".join(tokens).split())


def encode(sentences: Iterable[Sequence[Token]], numbers: Iterable[int] | None = None) -> TokenRows:
    """Turn sentences of tokens, or of sklearn-crfsuite's dicts, into rows of hashed features.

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


def take_sentences(rows: TokenRows, sentences: np.ndarray) -> TokenRows:
    """Give the rows of these sentences, in this order."""
    tokens = ranges(rows.lengths, sentences)
    entries = ranges(rows.counts, tokens)
    return TokenRows(
        rows.lengths[sentences], rows.counts[tokens], rows.keys[entries], rows.values[entries]
    )


def ranges(sizes: np.ndarray, picked: np.ndarray) -> np.ndarray:
    """Give the indices that lie in the picked blocks, where consecutive blocks have these sizes."""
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
    """Add names and values as python-crfsuite does: {'word': 'a'} is 'word:a' with value 1."""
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


class TokenVectors(NamedTuple):
    """An encoder, and a change of coordinates that was learned from a pool of sentences.

    Each dimension is standardised, and the mean squared length is one. The axes are the principal
    ones, so that the leading few can stand for a vector, and Stan can scale weights one by one.
    """

    encoder: Json  # its `identity`
    centre: np.ndarray
    axes: np.ndarray  # (dimensions, components)

    @classmethod
    def fit(cls, name: str, sentences: Sequence[list[str]]) -> "TokenVectors":
        """Find the principal components of an encoder's vectors for these sentences' tokens."""
        encoder = open_encoder(name)
        states = np.vstack(_states(encoder, [s for s in sentences if s] or [["a"]])).astype("f4")
        centre, deviation = states.mean(axis=0, dtype=float), states.std(axis=0, dtype=float)
        deviation = deviation.clip(_DEAD * np.median(deviation[deviation > 0].tolist() or [1]))
        standard = (states - centre) / deviation
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        variances, axes = variances[::-1][:_OWN], axes[:, ::-1][:, :_OWN]
        axes = axes / deviation[:, None] * STEPS / np.sqrt(max(variances.sum(), 1))
        return cls(identity(encoder), centre.astype("f4"), axes.astype("f4"))

    def transform(self, sentences: Sequence[list[str]]) -> np.ndarray:
        """Give the tokens' vectors as whole `STEPS`, shaped (tokens, dimensions).

        No sentence's rounding depends on another.
        """
        width = _with_context(self.axes[:1]).shape[1]
        limits, parts = np.iinfo(np.int16), [np.zeros((0, width), np.int16)]
        for states in _states(fitted_encoder(self.encoder), [s for s in sentences if s]):
            steps = np.rint(_with_context((states - self.centre) @ self.axes))
            parts.append(steps.clip(limits.min, limits.max).astype(np.int16))
        return np.vstack(parts)


def _with_context(components: np.ndarray) -> np.ndarray:
    """Give each token's components, and the leading ones of its neighbours and of its sentence."""
    leading = _NEIGHBOUR_WEIGHT * components[:, :_BESIDE]
    edge, mean = np.zeros_like(leading[:1]), components[:, :_MEAN].mean(axis=0, keepdims=True)
    before, after = np.vstack([edge, leading[:-1]]), np.vstack([leading[1:], edge])
    return np.hstack([components, before, after, mean.repeat(len(components), axis=0)])


def _states(encoder: Encoder, sentences: list[list[str]]) -> list[np.ndarray]:
    flattened = encoded_once(encoder, "token-vectors", sentences, partial(_encode, encoder), "<f2")
    return [flat.reshape(len(words), -1) for flat, words in zip(flattened, sentences, strict=True)]


def _encode(encoder: Encoder, sentences: list[list[str]]) -> list[np.ndarray]:
    """Give each sentence's word vectors. A word's vector is the mean of those of its pieces."""
    with encoder.running():
        words = {word for sentence in sentences for word in sentence}
        ids = {word: _pieces(encoder, word) for word in words}
        joined = [[piece for word in sentence for piece in ids[word]] for sentence in sentences]
        by_sentence = []
        for sentence, states in zip(sentences, _read_whole(encoder, joined), strict=True):
            sizes = np.array([len(ids[word]) for word in sentence])
            by_sentence.append(np.add.reduceat(states, np.cumsum(sizes) - sizes) / sizes[:, None])
    return by_sentence


def _pieces(encoder: Encoder, word: str) -> list[int]:
    """Number a word's pieces.

    A word of which the tokenizer keeps nothing, such as a control character, is a dash.
    """
    text = " " + word.encode(errors="replace").decode()
    return encoder.token_ids(text, framed=False) or encoder.token_ids(" -", framed=False)


def _read_whole(encoder: Encoder, texts: list[list[int]]) -> list[np.ndarray]:
    """Give the state of every piece, from the window in which it has the most context."""
    bare, framed = encoder.token_ids("a", framed=False), encoder.token_ids("a")
    opening = framed[: framed.index(bare[0])]
    closing = framed[len(opening) + len(bare) :]
    capacity = max(encoder.window - len(opening) - len(closing), 1)
    starts = [window_starts(len(text), capacity) for text in texts]
    windows = [
        [*opening, *text[start : start + capacity], *closing]
        for text, text_starts in zip(texts, starts, strict=True)
        for start in text_starts
    ]
    states, by_text = iter(encoder.middle_states(windows)), []
    for text, text_starts in zip(texts, starts, strict=True):
        # Each window serves up to the middle of its overlap with the next.
        ends = [0, *((text_starts[:-1] + capacity + text_starts[1:]) // 2), len(text)]
        spans = zip(len(opening) - text_starts, ends, ends[1:], strict=False)
        by_text.append(np.vstack([next(states)[a + shift : b + shift] for shift, a, b in spans]))
    return by_text


def window_starts(length: int, capacity: int) -> np.ndarray:
    """Give the starts of windows that cover a text, and overlap by a quarter or more."""
    last = max(length - capacity, 0)
    return np.append(np.arange(0, last, max(capacity * 3 // 4, 1)), last)
