"""Read sentences from CoNLL columns or from plain text, one sentence a line."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stanal.errors import InputError
from stanal.files.conll import (
    Line,
    Sentence,
    looks_like_columns,
    parse_columns,
    split_lines,
    usual_width,
)
from stanal.files.text import Encodings, extension, read_text
from stanal.marks import LAO_BURMESE_KHMER, MARKS, THAI

COLUMN_FILES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bioes")
SPREADSHEETS = (".tsv", ".tab")  # in these, a token that looks like a formula is escaped
# Chinese and Japanese characters and punctuation, which no spaces separate.
_UNSPACED = re.compile(
    "([\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01\uff0c\uff1f\U00020000-\U0003ffff])"
)
_PHRASE = re.compile(f"[{THAI}{LAO_BURMESE_KHMER}]+")
_LETTER = re.compile(f"([{THAI}{LAO_BURMESE_KHMER}][{MARKS}]*)")
_LONGEST_MEAN_WORD = 8  # in those scripts
_CLITIC = re.compile(r"['\u2019](s|m|d|re|ve|ll)$", re.IGNORECASE)
_NUMBER = re.compile(r"[-.]\d")


class Reading(NamedTuple):
    """What the options say of a file of sentences."""

    tag_column: int | None = None  # counted from 1
    encoding: Encodings = None
    names: Sequence[str] = ()  # of the columns
    tagged: bool = True  # if not, its tags are ignored
    letters: bool = True  # as for `tokenize`
    lenient: bool = False  # the columns may be meant for another file, and apply only if they fit


def read_conll(
    path: str | os.PathLike[str], *, tag_column: int | None = None, encoding: str | None = None
) -> tuple[list[list[str]], list[list[str] | None], list[dict[str, str]]]:
    """Each sentence's tokens, its tags or None, and its comments of the form `# key = value`.

    The file has CoNLL columns or plain text, one sentence a line. Entity tags come back as IOB2.
    `tag_column` counts from 1; by default it is the last column that holds entity tags.
    """
    if tag_column is not None and (not isinstance(tag_column, int) or tag_column < 1):
        raise InputError(f"tag_column counts from 1, so it cannot be {tag_column!r}.")
    found = read_sentences(Path(path), Reading(tag_column, encoding))
    return [s.tokens for s in found], [s.tags for s in found], [s.notes for s in found]


def read_sentences(path: Path, reading: Reading) -> list[Sentence]:
    """The file is in columns if its name, its looks or the options say so."""
    tag_column, encoding, names, tagged, letters, lenient = reading
    lines = split_lines(read_text(path, encoding), extension(path) in SPREADSHEETS)
    if lenient:
        width, is_batch = usual_width(lines), any(n.text.startswith("# suggested =") for n in lines)
        tag_column = tag_column if width >= max(tag_column or 0, 3) else None
        names = names if width == len(names) and not is_batch else ()
    plain = tag_column is None and not names
    if (
        extension(path) in COLUMN_FILES
        or looks_like_columns(lines)
        or not (plain or extension(path) == ".txt")
    ):
        return parse_columns(lines, path, tag_column, names, tagged)
    split = ((tokenize(line.text, letters), line.number) for line in lines)
    return [from_tokens(tokens, path, number) for tokens, number in split if tokens]


def from_tokens(
    tokens: list[str], path: Path, place: int | str, notes: Mapping[str, str] | None = None
) -> Sentence:
    """An untagged sentence of a file without columns. `place` is its line, or says where it is."""
    number, origin = (place, "") if isinstance(place, int) else (0, place)
    lines = [Line(number, token, [token]) for token in tokens]
    return Sentence(tokens, None, path, lines, comments(notes or {}), origin)


def comments(notes: Mapping[str, str]) -> list[str]:
    return [" ".join(f"# {key} = {value}".split()) for key, value in notes.items() if value]


def tokenize(text: str, letters: bool = True) -> list[str]:
    """Split at spaces, and take punctuation off the ends of words. No character is changed.

    A full stop comes off only at the end of the sentence, so that abbreviations keep theirs. With
    `letters`, Thai and its like are split into letters, unless someone has split them into words.
    """
    phrases = list(map(len, _PHRASE.findall(text))) if letters else []
    if phrases and (len(phrases) < 3 or sum(phrases) > _LONGEST_MEAN_WORD * len(phrases)):
        text = _LETTER.sub(r" \1 ", text)
    words = _UNSPACED.sub(r" \1 ", text.replace("\ufeff", "")).split()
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
