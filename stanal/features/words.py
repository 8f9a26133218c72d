"""Texts as sparse rows of tf-idf: of words, pairs of words and runs of characters."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain, compress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from stanal.arrays import Arrays, Json
from stanal.features.cache import pool_features, sparse_from, sparse_parts
from stanal.features.matrices import inverse_frequencies
from stanal.features.text import TOKEN, fewest_texts, split_tokens
from stanal.features.transformer import Transformer

SHORT = 300  # characters in the median text; in longer texts, runs cost much and add little
_RUNS = range(2, 6)  # their lengths in characters
_WORDS_KEPT = 1 << 16  # whose runs are kept at hand
_MOST_IN_RUNS = 2_000  # characters of one word; the rest of an embedded image gives no runs


class _Tokens(NamedTuple):
    rows: np.ndarray  # the text that each token is in
    codes: np.ndarray  # its index in `distinct`
    distinct: np.ndarray


class _Runs:
    """A vocabulary of runs of characters."""

    def __init__(self, runs: list[str]) -> None:
        self.codes = {run: code for code, run in enumerate(runs)}
        self._seen: dict[str, np.ndarray] = {}  # the parts of a large pool share most words

    def __reduce__(self) -> tuple:
        return _Runs, (list(self.codes),)

    def counts(self, words: list[str]) -> sparse.csr_array:
        """Count each word's runs of characters, shaped (words, runs)."""
        by_word = list(map(self._codes_in, words))
        rows = np.repeat(np.arange(len(words)), list(map(len, by_word)))
        codes = np.concatenate([np.zeros(0, np.int32), *by_word])
        return _counts(rows, codes, len(words), len(self.codes))

    def _codes_in(self, word: str) -> np.ndarray:
        if word in self._seen:
            return self._seen[word]
        known = [self.codes[run] for run in _runs_in(word) if run in self.codes]
        codes = np.array(known, np.int32)
        if len(self._seen) < _WORDS_KEPT:
            self._seen[word] = codes
        return codes


class NgramVectorizer(Transformer):
    """The vectorizer of "tfidf". Whatever changes its features must be written in `learned_`."""

    kind = "NgramVectorizer"

    def fit(self, X: Sequence[str], y: None = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Sequence[str], y: None = None) -> sparse.csr_array:
        def make() -> Arrays:
            counts, learned = _learn(X)
            parts = sparse_parts(_weighted(counts, _idf(learned)))
            return parts | {"learned": np.frombuffer(json.dumps(learned).encode(), np.uint8)}

        contents = (t if isinstance(t, bytes) else t.encode(errors="surrogatepass") for t in X)
        arrays = pool_features(len(X), contents, make)
        self.adopt(json.loads(arrays["learned"].tobytes()))
        return sparse_from(arrays)

    def adopt(self, learned: Json) -> None:
        """Take up what `fit` learned, as plain values."""
        self.learned_ = learned
        self._words = pd.Index(learned["words"], dtype=object)
        self._pairs = pd.Index(learned["pairs"], dtype=np.int64)
        self._runs = _Runs(learned["runs"]) if learned["runs"] else None
        self._idf = _idf(learned)

    def keep_features(self, kept: np.ndarray) -> None:
        """Forget the features that are not in this mask. A pair that is kept has both its words."""
        old = self.learned_
        words, pairs, runs = np.split(kept, np.cumsum([len(old["words"]), len(old["pairs"])]))
        halves = np.divmod(np.array(old["pairs"], dtype=np.int64)[pairs], max(len(words), 1))
        first, second = np.searchsorted(np.flatnonzero(words), halves)
        vocabulary = {
            "words": list(compress(old["words"], words)),
            "pairs": (first * words.sum() + second).tolist(),
            "runs": list(compress(old["runs"], runs)),
            "frequencies": list(compress(old["frequencies"], kept)),
        }
        self.adopt(old | vocabulary)

    def transform(self, X: Sequence[str]) -> sparse.csr_array:
        texts, width = _lowered(X), len(self._words)
        token, most = self.learned_["token"], self.learned_["most_in_runs"]
        tokens = _tokens(split_tokens(texts, token))
        codes = self._words.get_indexer(tokens.distinct)[tokens.codes]
        rows, pairs = _pairs(tokens.rows, codes, width)
        parts = [
            _counts(tokens.rows, codes, len(texts), width),
            _counts(rows, self._pairs.get_indexer(pairs), len(texts), len(self._pairs)),
        ]
        blocks = [sparse.hstack(parts, format="csr")]
        if self._runs is not None:
            by_text, distinct = _spaced_words(texts, most)
            blocks.append(by_text @ self._runs.counts(distinct))
        return _weighted(blocks, self._idf)

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        """Name the features. A run of characters stands in brackets."""
        words = self.learned_["words"]
        pairs = (divmod(pair, len(words)) for pair in self.learned_["pairs"])
        names = [*words, *(f"{words[a]} {words[b]}" for a, b in pairs)]
        return np.array([*names, *(f"[{run}]" for run in self.learned_["runs"])], dtype=object)


def _learn(X: Sequence[str]) -> tuple[list[sparse.csr_array], Json]:
    """Give the texts' counts in each block, and the vocabulary."""
    texts, least = _lowered(X), fewest_texts(len(X))
    tokens = _tokens(split_tokens(texts, TOKEN), sort=True)
    rows, pairs = _pairs(tokens.rows, tokens.codes, len(tokens.distinct))
    pair_codes, pairs = pd.factorize(pairs, sort=True)
    words, kept = _common(_counts(*tokens[:2], len(texts), len(tokens.distinct)), least)
    both, kept_pairs = _common(_counts(rows, pair_codes, len(texts), len(pairs)), least)
    first, second = np.searchsorted(kept, np.divmod(pairs[kept_pairs], len(tokens.distinct)))
    blocks, runs = [sparse.hstack([words, both], format="csr")], np.array([])
    if np.median([len(text) for text in texts]) <= SHORT and any(map(str.strip, texts)):
        by_text, distinct = _spaced_words(texts, _MOST_IN_RUNS)
        rows, codes, runs = _tokens(map(_runs_in, distinct), sort=True)
        counts, kept_runs = _common(by_text @ _counts(rows, codes, len(distinct), len(runs)), least)
        blocks, runs = [*blocks, counts], runs[kept_runs]
    frequencies = np.concatenate([_frequencies(block) for block in blocks])
    if not len(frequencies):
        raise ValueError("empty vocabulary")
    return blocks, {
        "words": tokens.distinct[kept].tolist(),
        "pairs": (first * len(kept) + second).tolist(),
        "runs": runs.tolist(),
        "frequencies": frequencies.tolist(),
        "texts": len(texts),
        "token": TOKEN,
        "most_in_runs": _MOST_IN_RUNS,
    }


def _idf(learned: Json) -> np.ndarray:
    return inverse_frequencies(learned["texts"], np.array(learned["frequencies"]))


def _weighted(blocks: list[sparse.csr_array], idf: np.ndarray) -> sparse.csr_array:
    """Multiply logarithmic counts by idf. The blocks share each row's unit length equally."""
    start = 0
    for block in blocks:
        block.sort_indices()
        block.data = (1 + np.log(block.data)) * idf[start:][block.indices]
        lengths = np.sqrt(block.power(2).sum(axis=1) * len(blocks))
        block.data /= np.repeat(lengths, np.diff(block.indptr))
        start += block.shape[1]
    return sparse.hstack(blocks, format="csr")


def _lowered(texts: Sequence[str | bytes]) -> list[str]:
    decoded = (text.decode() if isinstance(text, bytes) else text for text in texts)
    return [unicodedata.normalize("NFC", text).lower() for text in decoded]


def _tokens(texts: Iterable[list[str]], sort: bool = False) -> _Tokens:
    lists = list(texts)
    codes, distinct = pd.factorize(np.fromiter(chain.from_iterable(lists), object), sort=sort)
    return _Tokens(np.repeat(np.arange(len(lists)), list(map(len, lists))), codes, distinct)


def _pairs(rows: np.ndarray, codes: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the row of each pair of known neighbours, and one integer for the pair."""
    valid = (rows[1:] == rows[:-1]) & (codes[1:] >= 0) & (codes[:-1] >= 0)
    return rows[1:][valid], (codes[:-1] * width + codes[1:])[valid]


def _counts(rows: np.ndarray, codes: np.ndarray, height: int, width: int) -> sparse.csr_array:
    known = codes >= 0
    places = (rows[known].astype(np.int32), codes[known].astype(np.int32))
    return sparse.csr_array((np.ones(known.sum()), places), (height, width))


def _frequencies(counts: sparse.csr_array) -> np.ndarray:
    return np.bincount(counts.indices, minlength=counts.shape[1])


def _common(counts: sparse.csr_array, least: int) -> tuple[sparse.csr_array, np.ndarray]:
    kept = np.flatnonzero(_frequencies(counts) >= least)
    return counts[:, kept], kept


def _spaced_words(texts: list[str], most: int | None) -> tuple[sparse.csr_array, list[str]]:
    """Count what stands between spaces in each text, and give the `most` characters of each."""
    rows, codes, distinct = _tokens(map(str.split, texts))
    return _counts(rows, codes, len(texts), len(distinct)), [word[:most] for word in distinct]


def _runs_in(word: str) -> list[str]:
    """List the runs of characters in a word that has a space on either side."""
    spaced = f" {word} "
    return [spaced[at : at + size] for size in _RUNS for at in range(len(spaced) - size + 1)]
