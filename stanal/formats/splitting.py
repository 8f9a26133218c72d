"""Raw text as sentences of tokens, and where those lie in it. No character is ever changed.

A tagger knows only the tokens that it was fitted on, so each keeps its version of these rules.
Version 2 splits Thai and its like into letters. Version 3 finds sentences, and sets emoji apart.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

from stanal.marks import LAO_BURMESE_KHMER, MARKS, THAI

Pieces: TypeAlias = list[list[str]]  # the tokens of each sentence of a text
TOKENIZER = 3  # the latest version
WITH_LETTERS, WITH_SENTENCES = 2, 3  # the first versions that have them
# Chinese and Japanese characters and punctuation, which no spaces separate.
_IDEOGRAPH = "[\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01\uff0c\uff1f\U00020000-\U0003ffff]"
_EMOJI = "[\U0001f1e6-\U0001f1ff]{2}|[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]|\\S\ufe0f"
_ATTACHED = f"[{MARKS}\u20e3\ufe00-\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e01ef]|\u200d\\S"
_JOINS_WORDS = rf"(?<=[^\W\d]|[{MARKS}])(?:[,;(\u2014\u2026]|--|\.\.\.)(?=[^\W\d])"
_WIDE_OR_UNSEEN = "[\uff08\uff09\uff1a\uff1b\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]"
_UNSPACED = re.compile(f"({_IDEOGRAPH})")
_APART = re.compile(f"((?:{_IDEOGRAPH}|{_EMOJI}|{_WIDE_OR_UNSEEN}|{_JOINS_WORDS})(?:{_ATTACHED})*)")
_PHRASE = re.compile(f"[{THAI}{LAO_BURMESE_KHMER}]+")
_LETTER = re.compile(f"([{THAI}{LAO_BURMESE_KHMER}][{MARKS}]*)")
_LONGEST_MEAN_WORD = 8  # in those scripts
_CLITIC = re.compile(r"['\u2019](s|m|d|re|ve|ll)$", re.IGNORECASE)
_NUMBER = re.compile(r"[-.]\d")

_CLOSING = r"""["')\]\u2019\u201d\xbb\u300d\u300f\uff09]*+"""
_MAY_END = re.compile(  # stops and then a space, an ideographic stop, or a blank line
    rf"(?<![.!?])(?P<stops>[.!?]++|[\u2026\u061f\u06d4\u0964]){_CLOSING}\s++"
    rf"|[\u3002\uff01\uff1f]++{_CLOSING}(?![{MARKS}\ufe00-\ufe0f])"
    r"|(?:\r\n?+|\n)[ \t]*+[\r\n]|\u2029"
)
_LAST_WORD = re.compile(rf"[\w.{MARKS}]*$")
_ABBREVIATION = re.compile(
    rf"[^\W\d][{MARKS}]*|([^\W\d]{{1,2}}\.)+[^\W\d]"  # an initial, or the like of U.S
    r"|(?i:mrs?|ms|dr|[js]r|st|vs|etc|approx|prof|capt|sgt|lt|mt|ft|corp|inc|ltd|dept|blvd)"
    r"|Gen|Gov|Sen|Rep|Rev|Col|Co|Ave|Bros"
)


def tokenize(text: str, version: int = TOKENIZER) -> list[str]:
    """Split a whole text into tokens."""
    if version < WITH_SENTENCES:
        return _tokens(text, version)
    return [token for sentence in split_text(text, version) for token in sentence]


def split_text(text: str, version: int = TOKENIZER) -> Pieces:
    """Split a text into sentences, and those into tokens."""
    ends = [match.end() for match in _MAY_END.finditer(text) if _ends_sentence(match)]
    sentences = (_tokens(text[a:b], version) for a, b in pairwise([0, *ends, len(text)]))
    return list(filter(None, sentences))


def spells(tokens: Sequence[str], text: str) -> bool:
    """Tell whether these tokens make up the text, spaces aside."""
    return solid("".join(tokens)) == solid(text)


def token_offsets(tokens: Sequence[str], text: str) -> list[tuple[int, int]]:
    """Find where each token starts and stops in a text that they spell, in code points."""
    places = [index for index, char in enumerate(text) if solid(char)]
    places.append(len(text))
    counts = accumulate((len(solid(token)) for token in tokens), initial=0)
    return [(places[a], places[b - 1] + 1 if b > a else places[a]) for a, b in pairwise(counts)]


def solid(text: str) -> str:
    """Give a text without what lies between tokens."""
    return "".join(text.replace("\ufeff", "").split())


def _ends_sentence(match: re.Match[str]) -> bool:
    text, stops = match.string, match["stops"]
    if not stops or len(match[0].splitlines()) > 1:
        return True
    if stops != ".":
        return not text[match.end() : match.end() + 1].islower()
    word = _LAST_WORD.findall(text[max(match.start() - 20, 0) : match.start()])[0]
    return not _ABBREVIATION.fullmatch(word)


def _tokens(sentence: str, version: int) -> list[str]:
    """Split at spaces, and take punctuation off the ends of words.

    A full stop comes off only at the end, so that abbreviations keep theirs. Thai and its like are
    split into letters, unless someone has split them into words.
    """
    phrases = list(map(len, _PHRASE.findall(sentence))) if version >= WITH_LETTERS else []
    if phrases and (len(phrases) < 3 or sum(phrases) > _LONGEST_MEAN_WORD * len(phrases)):
        sentence = _LETTER.sub(r" \1 ", sentence)
    apart = _APART if version >= WITH_SENTENCES else _UNSPACED
    words = apart.sub(r" \1 ", sentence.replace("\ufeff", "")).split()
    return [
        token
        for index, word in enumerate(words, 1)
        for token in _split_word(word, last=index == len(words))
    ]


def _split_word(word: str, last: bool) -> list[str]:
    marks = [unicodedata.category(char)[0] == "P" and char not in "#@_/" for char in word]
    if all(marks) or _CLITIC.match(word):
        return [word]
    start, stop = marks.index(False), len(word) - marks[::-1].index(False)
    if start and _NUMBER.match(word, start - 1):
        start -= 1
    abbreviated = re.fullmatch(r"(\w\.)+\w", word[start:stop]) and word[start].isalpha()
    within = not last and word[stop:] in (".", ".,")
    if word[stop : stop + 1] == "." and (abbreviated or within):
        stop += 1
    clitic = _CLITIC.search(word, start + 1, stop)
    cut = clitic.start() if clitic else stop
    parts = [*_runs(word[:start]), word[start:cut], word[cut:stop], *_runs(word[stop:])]
    return list(filter(None, parts))


def _runs(marks: str) -> list[str]:
    return [run[0] for run in re.finditer(r"(.)\1*", marks)]
