"""Read sentences from CoNLL columns or from plain text, one sentence a line."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stanal.errors import InputError
from stanal.formats.conll import (
    LINE_END,
    Line,
    Sentence,
    looks_like_columns,
    parse_columns,
    split_lines,
    usual_width,
)
from stanal.formats.splitting import TOKENIZER, tokenize
from stanal.formats.text import Encodings, extension, read_text

COLUMN_FILES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bioes")
SPREADSHEETS = (".tsv", ".tab")  # in these, a token that looks like a formula is escaped


class SentenceOptions(NamedTuple):
    """What the options say of a file of sentences."""

    tag_column: int | None = None  # counted from 1
    encoding: Encodings = None
    names: Sequence[str] = ()  # of the columns
    tagged: bool = True  # if not, its tags are ignored
    tokenizer: int = TOKENIZER
    lenient: bool = False  # the columns may be meant for another file, and apply only if they fit


def read_conll(
    path: str | os.PathLike[str], *, tag_column: int | None = None, encoding: str | None = None
) -> tuple[list[list[str]], list[list[str] | None], list[dict[str, str]]]:
    """Each sentence's tokens, its tags or None, and its comments of the form `# key = value`.

    Entity tags come back as IOB2.

    Parameters
    ----------
    path : a file of CoNLL columns, or of plain text with one sentence a line.
    tag_column : counted from 1. By default it is the last column that holds entity tags.
    encoding : that of a file which is neither UTF-8 nor Windows-1252.
    """
    if tag_column is not None and (not isinstance(tag_column, int) or tag_column < 1):
        raise InputError(f"tag_column counts from 1, so it cannot be {tag_column!r}.")
    found = read_sentences(Path(path), SentenceOptions(tag_column, encoding))
    return [s.tokens for s in found], [s.tags for s in found], [s.notes for s in found]


def read_sentences(path: Path, reading: SentenceOptions) -> list[Sentence]:
    """The file is in columns if its name, its looks or the options say so."""
    tag_column, encoding, names, tagged, tokenizer, lenient = reading
    content = read_text(path, encoding)
    lines = split_lines(content, extension(path) in SPREADSHEETS)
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
    return [
        from_tokens(tokens, path, line.number)._replace(raw=raw)
        for line, raw in zip(lines, LINE_END.split(content), strict=True)
        if (tokens := tokenize(line.text, tokenizer))
    ]


def from_tokens(
    tokens: list[str], path: Path, place: int | str, notes: Mapping[str, str] | None = None
) -> Sentence:
    """An untagged sentence of a file without columns. `place` is its line, or says where it is."""
    number, origin = (place, "") if isinstance(place, int) else (0, place)
    lines = [Line(number, token, [token]) for token in tokens]
    return Sentence(tokens, None, path, lines, comments(notes or {}), origin)


def comments(notes: Mapping[str, str]) -> list[str]:
    return [" ".join(f"# {key} = {value}".split()) for key, value in notes.items() if value]
