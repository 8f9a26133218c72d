"""CoNLL columns: a token a line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stanal.errors import InputError
from stanal.tags import OUTSIDE, parse, to_iob2

DOCUMENT = "-DOCSTART-"
_UNTAGGED = ("_", "?")
_NOTE = re.compile(r"#\s*([\w. -]+?)\s*=\s+(.*)")
_INDEX = re.compile(r"\d+([-.]\d+)?")
_TOKEN_NAMES = {"token", "tokens", "word", "words", "form", "text"}
_TAG_NAMES = {"tag", "tags", "label", "labels", "ner", "entity"}
_CONLLU_WIDTH, _CONLLU_TAGS = 10, 3


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]


class Sentence(NamedTuple):
    tokens: list[str]
    tags: list[str] | None  # entity tags are IOB2, whatever the file's scheme
    path: Path
    lines: list[Line]  # one for each token
    before: list[str]  # the comments and document marks above it

    def place(self, token: int = 0) -> str:
        return f"{self.path}, line {self.lines[token].number}"

    @property
    def notes(self) -> dict[str, str]:
        """The comments of the form `# key = value`."""
        found = filter(None, map(_NOTE.fullmatch, self.before))
        return {note[1].casefold(): note[2].strip() for note in found}


def split_lines(text: str) -> list[Line]:
    """Cells lie between tabs, or on a line with no tab, between spaces."""
    lines = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        line = line.removeprefix("\ufeff").strip(" \t")
        cells = [cell.strip(" ") for cell in line.split("\t" if "\t" in line else " ")]
        lines.append(Line(number, line, list(filter(None, cells)) if line.strip() else []))
    return lines


def looks_like_columns(lines: Sequence[Line]) -> bool:
    """Most lines carry an entity tag, or blocks of lines nearly all have as many cells."""
    rows = [line for line in lines if line.cells and not line.text.startswith("#")]
    if not rows:
        return False
    # In running text, 'o' and 'e-mail' are words.
    marked = (any(c[0].isupper() and _is_entity_tag(c) for c in row.cells[1:]) for row in rows)
    if 2 * sum(marked) > len(rows):
        return True
    gaps = sum(not line.cells for line in lines[rows[0].number : rows[-1].number])
    commonest = max(Counter(len(row.cells) for row in rows).values())
    return 0 < gaps <= len(rows) / 2 and commonest >= max(0.9 * len(rows), 6)


def parse_columns(
    lines: Sequence[Line],
    path: Path,
    tag_column: int | None = None,
    names: Sequence[str] = (),
    tagged: bool = True,
) -> list[Sentence]:
    """`tag_column` counts from 1, and `names` may name the columns. Unless `tagged`, no tags."""
    first = next((line for line in lines if line.cells), None)
    heads = set() if first is None else {cell.casefold() for cell in first.cells}
    if first and heads & _TOKEN_NAMES and heads & _TAG_NAMES:
        names, lines = names or first.cells, lines[first.number :]
    plain = [line for line in lines if line.cells and line.text[0] != "#"]
    widths = Counter(len(line.cells) for line in plain if line.cells[0] != DOCUMENT)
    width = max(widths, key=lambda w: (w > 1, widths[w], w), default=1)
    if width > 1 and not any(_is_whole(block, width) for _, block in _blocks(lines, width)):
        width = widths.most_common(1)[0][0]
    blocks = list(_blocks(lines, width))
    for _, block in blocks:
        _check_width(block, width, path)
    rows = [line.cells for _, block in blocks for line in block if len(line.cells) == width]
    numbered = width > 2 and all(block[0].cells[0][0] in "01" for _, block in blocks)
    numbered = numbered and all(_INDEX.fullmatch(row[0]) for row in rows)
    token_at = _named(names, _TOKEN_NAMES, width, path)
    token_at = int(numbered) if token_at is None else token_at
    tag_at = _named(names, _TAG_NAMES, width, path) if tag_column is None else tag_column - 1
    if tag_at is None:
        tag_at = _find_tags(rows, width, token_at)
    elif tagged and width > 1 and (tag_at >= width or tag_at == token_at):
        raise InputError(
            f"{path} has {width} columns, with the tokens in column {token_at + 1}, so its tags "
            f"cannot be in column {tag_at + 1}. Check --tag-column, which counts from 1."
        )
    sentences = []
    for before, block in blocks:
        # CoNLL-U has extra lines, numbered like 1-2 and 1.1, for contractions and for ellipses.
        block = [line for line in block if not numbered or line.cells[0].isdigit()]
        if block:
            tokens = [line.cells[min(token_at, len(line.cells) - 1)] for line in block]
            sentence = Sentence(tokens, None, path, block, before)
            sentences.append(_with_tags(sentence, tag_at) if tagged else sentence)
    return as_iob2(sentences)


def as_iob2(sentences: list[Sentence], entities: bool = False) -> list[Sentence]:
    """If any tags mark entities, or `entities` says that they should, check and convert all."""
    tags = Counter(tag for sentence in sentences for tag in sentence.tags or ())
    if not entities and not any(parse(_capitalised(tag))[1] for tag in tags):
        return sentences
    kinds = {tag[2:].casefold(): tag[2:] for tag, _ in reversed(tags.most_common())}
    spelling = {tag: tag[:2].upper() + kinds[tag[2:].casefold()] for tag in tags}
    wrong = {tag for tag in tags if not _is_entity_tag(tag)}
    for sentence in sentences if wrong else ():
        for index, tag in enumerate(sentence.tags or ()):
            if tag in wrong:
                raise InputError(
                    f"{sentence.place(index)}: {tag!r} is not an entity tag, as the others are. "
                    "Write the letter O, or a type after B- or I-, as in B-PER. If the tags are "
                    "in another column, name it with --tag-column."
                )
    return [
        s._replace(tags=to_iob2([spelling[tag] for tag in s.tags])) if s.tags else s
        for s in sentences
    ]


def format_columns(blocks: Iterable[tuple[Sequence[str], Sequence[str]]]) -> bytes:
    """Each block is the lines above a sentence, and those of its tokens."""
    return "".join("\n".join([*before, *rows, "", ""]) for before, rows in blocks).encode()


def _blocks(lines: Sequence[Line], width: int) -> Iterator[tuple[list[str], list[Line]]]:
    before: list[str] = []
    block: list[Line] = []
    for line in [*lines, Line(0, "", [])]:
        if line.cells and _is_comment(line, width, bool(block)):
            before.append(line.text)
        elif line.cells and line.cells[0] != DOCUMENT:
            block.append(line)
        else:
            if block:
                yield before, block
                before, block = [], []
            if line.cells:
                before += [line.text, ""]


def _is_comment(line: Line, width: int, within: bool) -> bool:
    """A token may start with # too. Then its line has the shape of a token's."""
    if line.text[0] != "#":
        return False
    if _NOTE.fullmatch(line.text):
        return True
    if "\t" in line.text or width == len(line.cells) == 1:
        return False
    if len(line.cells) == width and (within or any(map(_is_entity_tag, line.cells[1:]))):
        return False
    return line.text.startswith("# ") or not (within or line.text[1:2].isalnum())


def _is_whole(block: list[Line], width: int) -> bool:
    return 2 * sum(len(line.cells) == width for line in block) >= len(block)


def _check_width(block: list[Line], width: int, path: Path) -> None:
    """A sentence has all the columns, or else only tokens."""
    if all(len(line.cells) == 1 for line in block):
        return
    for line in block:
        if len(line.cells) != width:
            raise InputError(
                f"{path}, line {line.number}: {line.text[:60]!r} has {len(line.cells)} "
                f"column{'s' * (len(line.cells) > 1)}, but the other lines have {width}. Put one "
                "token and its tag on each line, with a tab between, and a blank line after each "
                "sentence. Plain sentences, one a line, go in a file named .txt."
            )


def _named(names: Sequence[str], wanted: set[str], width: int, path: Path) -> int | None:
    if names and len(names) != width:
        raise InputError(f"{path} has {width} columns, but {len(names)} names. Check --columns.")
    return next((index for index, name in enumerate(names) if name.casefold() in wanted), None)


def _find_tags(rows: list[list[str]], width: int, token_at: int) -> int:
    """The last column of entity tags; failing that CoNLL-U's parts of speech, or the last."""
    for column in range(width - 1, token_at, -1):
        counts = Counter(row[column] for row in rows)
        if 2 * sum(count for tag, count in counts.items() if _is_entity_tag(tag)) > len(rows):
            return column
    return _CONLLU_TAGS if token_at and width == _CONLLU_WIDTH else width - 1


def _with_tags(sentence: Sentence, column: int) -> Sentence:
    if len(sentence.lines[0].cells) == 1:
        return sentence
    tags = [line.cells[column] for line in sentence.lines]
    missing = [tag in _UNTAGGED for tag in tags]
    if any(missing) and not all(missing):
        index = missing.index(True)
        raise InputError(
            f"{sentence.place(index)}: {sentence.tokens[index]!r} has no tag, but other tokens "
            "of its sentence do. Tag it, or give them all the tag _ to leave the sentence out."
        )
    return sentence if missing[0] else sentence._replace(tags=tags)


def _capitalised(tag: str) -> str:
    return tag[0].upper() + tag[1:]


def _is_entity_tag(cell: str) -> bool:
    return cell in (OUTSIDE, "o") or (cell[1:2] == "-" and bool(parse(_capitalised(cell))[1]))
