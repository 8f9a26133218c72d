"""Texts as sparse rows of words: tf-idf of words and characters, and plain counts.

Counts are for naive Bayes, which takes each for independent evidence. But words come in bursts, and
a few texts, such as tables and attachments, have thousands of their own. So by default each word
counts once.
"""

import json
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer

from stanal.arrays import Arrays, Json, spread_evenly
from stanal.features.cache import pool_features, sparse_from, sparse_parts
from stanal.features.text import TOKEN, fewest_texts, split_tokens

SHORT = 300  # characters in the median text; in longer texts, runs cost much and add little
_runs_in = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), lowercase=False).build_analyzer()
_WORDS_KEPT = 1 << 16  # whose runs are kept at hand
_MOST_IN_RUNS = 2_000  # characters of one word; the rest of an embedded image gives no runs

_MOST_MEDIANS = 3  # how many times the median text's words count in one text
_ALWAYS_COUNTED = 100
_MEASURED = 1000  # texts, for that median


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


class NgramVectorizer(TransformerMixin, BaseEstimator):
    """Model files hold `learned_`, so whatever changes its features must be written there."""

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
        runs = [] if self._runs is None else [_run_counts(texts, self._runs.counts, most)]
        return _weighted([sparse.hstack(parts, format="csr"), *runs], self._idf)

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
        counter = CountVectorizer(analyzer=_runs_in)
        counts = _run_counts(texts, counter.fit_transform, _MOST_IN_RUNS)
        counts, kept_runs = _common(counts, least)
        blocks, runs = [*blocks, counts], counter.get_feature_names_out()[kept_runs]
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
    return 1 + np.log((1 + learned["texts"]) / (1 + np.array(learned["frequencies"])))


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


def _run_counts(
    texts: list[str], count: Callable[[list[str]], sparse.csr_array], most: int | None
) -> sparse.csr_array:
    """Count each text's runs of characters. `count` gives the runs of each distinct word."""
    rows, codes, distinct = _tokens(map(str.split, texts))
    runs = sparse.csr_array(count([word[:most] for word in distinct]))
    return _counts(rows, codes, len(texts), len(distinct)) @ runs


class Words(CountVectorizer):
    """A letter with an accent is the same whether it is written as one character or as two."""

    def build_preprocessor(self) -> Callable[[str], str]:
        lowered = super().build_preprocessor()
        return lambda text: lowered(unicodedata.normalize("NFC", text))

    def keep_features(self, kept: np.ndarray) -> None:
        """Forget the words that are not in this mask."""
        words = self.get_feature_names_out()[kept]
        self.vocabulary_ = {word: column for column, word in enumerate(words)}


class WordsOnce(Words):
    """Each word counts once, and only the first `most` different words of a text do."""

    def __init__(
        self,
        most: int | None = None,
        min_df: int = 1,
        lowercase: bool = True,
        vocabulary: dict[str, int] | None = None,
        token_pattern: str = TOKEN,
    ) -> None:
        super().__init__(
            token_pattern=token_pattern, min_df=min_df, lowercase=lowercase, vocabulary=vocabulary
        )
        self.most = most

    def build_analyzer(self) -> Callable[[str], list[str]]:
        words = super().build_analyzer()
        return lambda text: list(dict.fromkeys(words(text)))[: self.most]


def word_counter(texts: np.ndarray, plain: bool) -> CountVectorizer:
    """Make a counter of words that suits these texts. It is not fitted yet."""
    least = fewest_texts(len(texts))
    if plain:
        return Words(token_pattern=TOKEN, min_df=least)
    words = WordsOnce().build_analyzer()
    sizes = [
        len(words(texts[row])) for row in spread_evenly(len(texts), min(len(texts), _MEASURED))
    ]
    return WordsOnce(max(int(_MOST_MEDIANS * np.median(sizes or 0)), _ALWAYS_COUNTED), least)
