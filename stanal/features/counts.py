"""Texts as counts of words, by scikit-learn's vectorizer.

Counts are for naive Bayes, which takes each for independent evidence. But words come in bursts, and
a few texts, such as tables and attachments, have thousands of their own. So by default each word
counts once.
"""

import unicodedata
from collections.abc import Callable

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from stanal.arrays import spread_evenly
from stanal.features.text import TOKEN, fewest_texts

_MOST_MEDIANS = 3  # how many times the median text's words count in one text
_ALWAYS_COUNTED = 100
_MEASURED = 1000  # texts, for that median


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
