"""Sentences in CoNLL columns or plain text: read them, and write tags into their lines."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stanal.errors import InputError
from stanal.formats.conll import (
    CONLLU_WIDTH,
    DOCUMENT,
    LINE_END,
    Line,
    Sentence,
    format_columns,
    looks_like_columns,
    parse_columns,
    split_lines,
    usual_width,
)
from stanal.formats.references import holds_references
from stanal.formats.spans import CHECKED, ROLE, SOURCES, SUGGESTED, tags_checksum
from stanal.formats.splitting import TOKENIZER, tokenize
from stanal.formats.stamp import STAMP
from stanal.formats.text import Encodings, extension, read_text

COLUMN_FILES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bioes")
SPREADSHEETS = (".tsv", ".tab")  # in these, a token that looks like a formula is escaped

_MISC_TAG = re.compile(r"(?:^|\|)Tag=[^|]+")  # where CoNLL-U has room for a predicted tag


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
    """Read sentences, with any tags. Entity tags come back as IOB2.

    Parameters
    ----------
    path : a file of CoNLL columns, or of plain text with one sentence a line.
    tag_column : counted from 1. By default it is the last column that holds entity tags.
    encoding : that of a file which is neither UTF-8 nor Windows-1252.

    Returns
    -------
    Three lists: each sentence's tokens, its tags or None, and a dict of its comments of the form `#
    key = value`.

    Examples
    --------
    >>> X, y, comments = stanal.read_conll("examples/sentences_answers.conll")
    >>> len(X) == len(y) == len(comments)
    True
    """
    if tag_column is not None and (not isinstance(tag_column, int) or tag_column < 1):
        raise InputError(f"tag_column counts from 1, so it cannot be {tag_column!r}.")
    sentences = read_sentences(Path(path), SentenceOptions(tag_column, encoding))
    return [s.tokens for s in sentences], [s.tags for s in sentences], [s.notes for s in sentences]


def read_sentences(path: Path, reading: SentenceOptions) -> list[Sentence]:
    """Read a file's sentences: in columns if its name, its looks or the options say so."""
    tag_column, encoding, names, tagged, tokenizer, lenient = reading
    content = read_text(path, encoding)
    if holds_references(content, anywhere=False):
        raise InputError(f"{path} is a list of references, which can be classified but not tagged.")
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
    """Make an untagged sentence of a file without columns.

    `place` is its line, or says where it is.
    """
    number, origin = (place, "") if isinstance(place, int) else (0, place)
    lines = [Line(number, token, [token]) for token in tokens]
    return Sentence(tokens, None, path, lines, comments(notes or {}), origin)


def comments(notes: Mapping[str, str]) -> list[str]:
    """Write notes as lines of the form `# key = value`."""
    return [" ".join(f"# {key} = {value}".split()) for key, value in notes.items() if value]


def format_predictions(
    sentences: list[Sentence], tags: list[list[str]], out: Path | None, given: Collection[int] = ()
) -> bytes:
    """Write sentences with their predicted tags, in the format that the name `out` asks for.

    `given` has the numbers of the sentences whose tags are a person's.
    """
    marked = (
        _marked(*pair, n in given) for n, pair in enumerate(zip(sentences, tags, strict=True))
    )
    kind, pairs = extension(out) if out else "", zip(marked, tags, strict=True)
    if kind == ".conllu":
        return format_columns(_as_conllu(*pair) for pair in pairs)
    tabs = kind in SPREADSHEETS
    return format_columns((_with_column(*pair, tabs) for pair in pairs), tabs)


def _with_column(sentence: Sentence, tags: list[str], tabs: bool) -> list[str]:
    first = sentence.lines[0]
    gap = "\t" if tabs or "\t" in first.text or len(first.cells) == 1 else " "
    before = [
        gap.join([*line.split(), "O"]) if line.startswith(DOCUMENT) else line
        for line in sentence.before
    ]
    return [*before, *(gap.join([*cells, tag or "_"]) for cells, tag in _rows(sentence, tags))]


def _as_conllu(sentence: Sentence, tags: list[str]) -> list[str]:
    """Write a sentence as CoNLL-U, whose last column takes the tag beside what it holds."""
    above = [line for line in sentence.before if line.startswith("#")]
    first, rows = sentence.lines[0].cells, _rows(sentence, tags)
    if len(first) != CONLLU_WIDTH or not first[0].isdigit():
        above = [line for line in above if not line.startswith("# global.columns")]
        numbered = enumerate(zip(sentence.tokens, tags, strict=True), 1)
        rows = [([str(n), token, *"_" * (CONLLU_WIDTH - 2)], tag) for n, (token, tag) in numbered]
    lines = []
    for (*cells, misc), tag in rows:
        if tag:
            kept = [part for part in _MISC_TAG.sub("", misc).split("|") if part not in ("", "_")]
            misc = "|".join([*kept, "Tag=" + tag.replace("|", "\\p")])
        lines.append("\t".join([*cells, misc]))
    return above + lines


def _marked(sentence: Sentence, tags: list[str], is_given: bool) -> Sentence:
    """Add the comments by which these tags are known to be nobody's work, or a copy of it."""
    marks = tuple(f"# {name} =" for name in (SUGGESTED, CHECKED, ROLE, STAMP, SOURCES[1]))
    ours = {SUGGESTED: tags_checksum(sentence.tokens, tags), CHECKED: "yes" if is_given else "no"}
    theirs = [line for line in sentence.before if not line.startswith(marks)]
    return sentence._replace(before=theirs + comments(ours | {SOURCES[1]: "given" * is_given}))


def _rows(sentence: Sentence, tags: list[str]) -> list[tuple[list[str], str]]:
    """Give the cells of all its lines in order, each with its tag if it is a token's."""
    pairs = [*zip(sentence.lines, tags, strict=True), *((line, "") for line in sentence.others)]
    return [(line.cells, tag) for line, tag in sorted(pairs, key=lambda pair: pair[0].number)]
