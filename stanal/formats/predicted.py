"""Predicted tags, written into the lines that their sentences came in."""

import re
from pathlib import Path

from stanal.formats.conll import CONLLU_WIDTH, DOCUMENT, Sentence, format_columns
from stanal.formats.sentences import SPREADSHEETS, comments
from stanal.formats.spans import CHECKED, ROLE, SUGGESTED, tags_checksum
from stanal.formats.stamp import STAMP
from stanal.formats.text import extension

_MISC_TAG = re.compile(r"(?:^|\|)Tag=[^|]+")  # where CoNLL-U has room for a predicted tag


def format_predictions(sentences: list[Sentence], tags: list[list[str]], out: Path | None) -> bytes:
    kind, pairs = extension(out) if out else "", zip(sentences, tags, strict=True)
    if kind == ".conllu":
        return format_columns(_as_conllu(*pair) for pair in pairs)
    tabs = kind in SPREADSHEETS
    return format_columns((_with_column(*pair, tabs) for pair in pairs), tabs)


def _with_column(sentence: Sentence, tags: list[str], tabs: bool) -> list[str]:
    first = sentence.lines[0]
    gap = "\t" if tabs or "\t" in first.text or len(first.cells) == 1 else " "
    before = [
        gap.join([*line.split(), "O"]) if line.startswith(DOCUMENT) else line
        for line in _above(sentence, tags)
    ]
    return [*before, *(gap.join([*cells, tag or "_"]) for cells, tag in _rows(sentence, tags))]


def _as_conllu(sentence: Sentence, tags: list[str]) -> list[str]:
    """It has exactly ten columns, so the tag goes in the last, beside what that holds."""
    above = [line for line in _above(sentence, tags) if line.startswith("#")]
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


def _above(sentence: Sentence, tags: list[str]) -> list[str]:
    """Give its comments, with marks by which these tags are known to be nobody's work."""
    marks = tuple(f"# {name} =" for name in (SUGGESTED, CHECKED, ROLE, STAMP))
    ours = comments({SUGGESTED: tags_checksum(sentence.tokens, tags), CHECKED: "no"})
    return [line for line in sentence.before if not line.startswith(marks)] + ours


def _rows(sentence: Sentence, tags: list[str]) -> list[tuple[list[str], str]]:
    """The cells of all its lines in order, each with its tag if it is a token's."""
    pairs = [*zip(sentence.lines, tags, strict=True), *((line, "") for line in sentence.others)]
    return [(line.cells, tag) for line, tag in sorted(pairs, key=lambda pair: pair[0].number)]
