"""A vector for each token of a sentence, from the middle layers of a sentence encoder."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stanal.arrays import Json
from stanal.features.embeddings import encoded_once, fitted_encoder, identity
from stanal.features.encoder import Encoder, open_encoder

STEPS = 512  # in a length of one. Whole numbers are small in memory, and quick to hand to Stan.
# Principal components that are kept: a token's own, each neighbour's, and the sentence's mean's.
# Stored models depend on these.
_OWN, _BESIDE, _MEAN = 320, 48, 32
_NEIGHBOUR_WEIGHT = 0.6
_DEAD = 0.05  # a dimension's deviation counts as at least this part of the median one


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
        """Shaped (tokens, dimensions), in `STEPS`. No sentence's rounding depends on another."""
        width = _with_context(self.axes[:1]).shape[1]
        limits, parts = np.iinfo(np.int16), [np.zeros((0, width), np.int16)]
        for states in _states(fitted_encoder(self.encoder), [s for s in sentences if s]):
            steps = np.rint(_with_context((states - self.centre) @ self.axes))
            parts.append(steps.clip(limits.min, limits.max).astype(np.int16))
        return np.vstack(parts)


def _with_context(own: np.ndarray) -> np.ndarray:
    """Each token's components, and the leading ones of its neighbours and of its sentence."""
    leading = _NEIGHBOUR_WEIGHT * own[:, :_BESIDE]
    edge, mean = np.zeros_like(leading[:1]), own[:, :_MEAN].mean(axis=0, keepdims=True)
    before, after = np.vstack([edge, leading[:-1]]), np.vstack([leading[1:], edge])
    return np.hstack([own, before, after, mean.repeat(len(own), axis=0)])


def _states(encoder: Encoder, sentences: list[list[str]]) -> list[np.ndarray]:
    found = encoded_once(encoder, "token-vectors", sentences, partial(_encode, encoder), "<f2")
    return [flat.reshape(len(words), -1) for flat, words in zip(found, sentences, strict=True)]


def _encode(encoder: Encoder, sentences: list[list[str]]) -> list[np.ndarray]:
    """A word's vector is the mean of those of its pieces."""
    with encoder.running():
        words = {word for sentence in sentences for word in sentence}
        ids = {word: _pieces(encoder, word) for word in words}
        joined = [[piece for word in sentence for piece in ids[word]] for sentence in sentences]
        found = []
        for sentence, states in zip(sentences, _read_whole(encoder, joined), strict=True):
            sizes = np.array([len(ids[word]) for word in sentence])
            found.append(np.add.reduceat(states, np.cumsum(sizes) - sizes) / sizes[:, None])
    return found


def _pieces(encoder: Encoder, word: str) -> list[int]:
    """A word of which the tokenizer keeps nothing, such as a control character, is a dash."""
    text = " " + word.encode(errors="replace").decode()
    return encoder.token_ids(text, framed=False) or encoder.token_ids(" -", framed=False)


def _read_whole(encoder: Encoder, texts: list[list[int]]) -> list[np.ndarray]:
    """The state of every piece, from the window in which it has the most context."""
    bare, framed = encoder.token_ids("a", framed=False), encoder.token_ids("a")
    opening = framed[: framed.index(bare[0])]
    closing = framed[len(opening) + len(bare) :]
    room = max(encoder.window - len(opening) - len(closing), 1)
    starts = [window_starts(len(text), room) for text in texts]
    windows = [
        [*opening, *text[start : start + room], *closing]
        for text, own in zip(texts, starts, strict=True)
        for start in own
    ]
    states, found = iter(encoder.middle_states(windows)), []
    for text, own in zip(texts, starts, strict=True):
        # Each window serves up to the middle of its overlap with the next.
        ends = [0, *((own[:-1] + room + own[1:]) // 2), len(text)]
        spans = zip(len(opening) - own, ends, ends[1:], strict=False)
        found.append(np.vstack([next(states)[a + shift : b + shift] for shift, a, b in spans]))
    return found


def window_starts(length: int, room: int) -> np.ndarray:
    """Of windows that cover a text, each overlapping the next by a quarter or more."""
    last = max(length - room, 0)
    return np.append(np.arange(0, last, max(room * 3 // 4, 1)), last)
