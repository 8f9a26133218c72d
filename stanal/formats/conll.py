"""CoNLL columns: a token a line, and a blank line after each sentence."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from stanal.errors import InputError
from stanal.formats.cells import as_text, from_text
from stanal.formats.splitting import spells
from stanal.messages import log
from stanal.tags import OUTSIDE, names_a_kind, parse, to_iob2

DOCUMENT = "-DOCSTART-"
LINE_END = re.compile(r"\r\n|\r|\n")
_UNTAGGED = ("_", "?")
_NOTE = re.compile(r"# *+([^=\t]++)=\s(.*)", re.DOTALL)
_OPENS = re.compile(r"# *(sent_)?id =")  # this comment starts a sentence, blank line or none
_QUOTED = re.compile(r'"(?:[^"]|"")++"')
_COMMA_TAG = re.compile(r'[,;]"?(O|[BIES]-[^,;]+)"?$')
_INDEX = re.compile(r"\d+([-.]\d+)?")
_TOKEN_NAMES = {"token", "tokens", "word", "words", "form", "text"}
_TAG_NAMES = {"tag", "tags", "label", "labels", "ner", "entity"}
_ENTITY_KEYS = _TAG_NAMES | {"name", "ne"}
CONLLU_WIDTH, _CONLLU_TAGS = 10, 3


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]


class Sentence(NamedTuple):
    """A sentence as a file holds it, with its tokens and any tags."""

    tokens: list[str]
    tags: list[str] | None  # entity tags are IOB2, whatever the file's scheme
    path: Path
    lines: list[Line]  # one for each token
    before: list[str]  # the comments and document marks above it
    origin: str = ""  # its place, if its file has no lines to count
    others: Sequence[Line] = ()  # CoNLL-U's lines for contractions and ellipses
    unsure: bool = False  # whether it may be that nobody has looked at its tags
    raw: str | None = None  # the text that we split into its tokens, unless it came as tokens

    def place(self, token: int = 0) -> str:
        """Say where a token is in its file, for a message."""
        return self.origin or f"{self.path}, line {self.lines[token].number}"

    @property
    def text(self) -> str:
        """As it was written, where that is known, and otherwise its tokens with spaces between."""
        known = (self.raw, self.notes.get("text"))
        fitting = (text for text in known if text is not None and spells(self.tokens, text))
        return next(fitting, " ".join(self.tokens))

    @property
    def notes(self) -> dict[str, str]:
        """The comments of the form `# key = value`."""
        hits = filter(None, map(_NOTE.fullmatch, self.before))
        return {note[1].strip().casefold(): note[2].strip() for note in hits}


def split_lines(text: str, spreadsheet: bool = False) -> list[Line]:
    """Split a text into lines, and those into cells.

    Cells lie between tabs, or on a line with no tab, between spaces.
    """
    lines = []
    for number, line in enumerate(LINE_END.split(text), 1):
        line = line.removeprefix("\ufeff").strip(" \t")
        cells = [cell.strip(" ") for cell in line.split("\t" if "\t" in line else " ")]
        cells = [cell for cell in cells if cell] if line.strip() else []
        if spreadsheet and (cells := list(map(_from_cell, cells))):
            line = "\t".join(cells) if "\t" in line else _from_cell(line)
        lines.append(Line(number, line, cells))
    return lines


def holds_entity_tags(lines: Sequence[Line]) -> bool:
    """Tell whether one column is mostly entity tags.

    In running text, `I-95` and `S-Bahn` are words.
    """
    rows = _plain_lines(lines)
    for column in range(-min(usual_width(lines), CONLLU_WIDTH), 0):
        cells = [row.cells[column] for row in rows if len(row.cells) >= max(-column, 2)]
        tags = [cell for cell in cells if cell[0].isupper() and _is_entity_tag(cell)]
        if 2 * len(tags) <= len(rows):
            continue
        apart = all("\t" in row.text or len(row.cells) <= 2 for row in rows)
        opened = len(tags) == len(rows) and any(tag[0] == "B" for tag in tags)
        if OUTSIDE in tags or ((apart or opened) and tags[0][2].isalpha()):
            return True
    return False


def usual_width(lines: Sequence[Line]) -> int:
    """Give the commonest number of cells on a token's line."""
    widths = Counter(len(line.cells) for line in _plain_lines(lines))
    return max(widths, key=lambda w: (w > 1, widths[w], w), default=1)


def looks_like_columns(lines: Sequence[Line]) -> bool:
    """Tell whether most lines carry an entity tag, or nearly all have as many cells."""
    rows = _plain_lines(lines)
    if not rows:
        return False
    joined = sum(len(row.cells) == 1 and bool(_COMMA_TAG.search(row.text)) for row in rows)
    if 2 * joined > len(rows) or holds_entity_tags(lines):
        return True
    gaps = sum(not line.cells for line in lines[rows[0].number : rows[-1].number])
    commonest = max(Counter(len(row.cells) for row in rows).values())
    # Sentences can be alike in length too, but their last words are not few, or in capitals.
    last = [row.cells[-1] for row in rows if len(row.cells) > 1 and "\t" not in row.text]
    like_tags = 2 * len({word for word in last if word != word.upper()}) <= len(last)
    return 0 < gaps <= len(rows) / 2 and commonest >= max(0.9 * len(rows), 6) and like_tags


def parse_columns(
    lines: Sequence[Line],
    path: Path,
    tag_column: int | None = None,
    names: Sequence[str] = (),
    tagged: bool = True,
) -> list[Sentence]:
    """Read sentences from lines of columns, with their tags if they are `tagged`.

    `tag_column` counts from 1, and `names` may name the columns.
    """
    _refuse_commas(lines, path)
    lines, names = _without_header(lines, names)
    width = usual_width(lines)
    if width > 1 and not any(_is_whole(block, width) for _, block in _blocks(lines, width)):
        width = Counter(len(line.cells) for line in _plain_lines(lines)).most_common(1)[0][0]
    blocks = list(_blocks(lines, width))
    for _, block in blocks:
        _check_width(block, width, path)
    rows = [line.cells for _, block in blocks for line in block if len(line.cells) == width]
    numbered = width > 2 and all(block[0].cells[0][0] in "01" for _, block in blocks)
    numbered = numbered and all(_INDEX.fullmatch(row[0]) for row in rows)
    token_at = _named(names, _TOKEN_NAMES, width, path)
    if token_at is None:  # brat's converter writes the tag, two offsets and the token
        has_offsets = all(cell.isdigit() for row in rows for cell in row[1:-1])
        tags_first = has_offsets and _mostly_tags(rows, 0) and not _mostly_tags(rows, -1)
        token_at = width - 1 if tags_first else int(numbered)
    tag_at = _named(names, _TAG_NAMES, width, path) if tag_column is None else tag_column - 1
    has_misc = tagged and numbered and width == CONLLU_WIDTH and tag_at in (None, width - 1)
    key, otherwise = _tags_in_misc(rows, path) if has_misc else ("", "")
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
        token_lines = [line for line in block if not numbered or line.cells[0].isdigit()]
        if token_lines:
            tokens = [line.cells[min(token_at, len(line.cells) - 1)] for line in token_lines]
            others = [line for line in block if numbered and not line.cells[0].isdigit()]
            sentence = Sentence(tokens, None, path, token_lines, before, others=others)
            if tagged and len(token_lines[0].cells) > 1:
                cells = [line.cells[-1 if key else tag_at] for line in token_lines]
                tags = [_misc(cell).get(key, otherwise) for cell in cells] if key else cells
                sentence = _with_tags(sentence, tags)
            sentences.append(sentence)
    return as_iob2(sentences)


def as_iob2(sentences: list[Sentence], entities: bool = False) -> list[Sentence]:
    """Check and convert all the tags, if any mark entities or `entities` says that they should."""
    tags = Counter(tag for sentence in sentences for tag in sentence.tags or ())
    if not entities and not any(names_a_kind(_capitalised(tag)) for tag in tags):
        return sentences
    kinds = {tag[2:].casefold(): tag[2:] for tag, _ in reversed(tags.most_common())}
    spelling = {tag: tag[:2].upper() + kinds[tag[2:].casefold()] for tag in tags}
    wrong = {tag for tag in tags if not _is_entity_tag(tag)}
    for sentence in sentences if wrong else ():
        for index, tag in enumerate(sentence.tags or ()):
            if tag in wrong:
                raise InputError(
                    f"{sentence.place(index)}: {tag!r} is not an entity tag, but the others are. "
                    "Write the letter O, or a type after B- or I-, as in B-PER. If the tags are "
                    "in another column, name it with --tag-column."
                )
    return [
        s._replace(tags=to_iob2([spelling[tag] for tag in s.tags])) if s.tags else s
        for s in sentences
    ]


def format_columns(blocks: Iterable[Sequence[str]], spreadsheet: bool = False) -> bytes:
    """Write sentences as a file.

    Each block is a sentence's lines. For a spreadsheet, each cell is made to stay text.
    """
    lines = [line for block in blocks for line in (*block, "")]
    if spreadsheet:
        lines = ["\t".join(map(_as_cell, line.split("\t"))) for line in lines]
    return storable("".join(f"{line}\n" for line in lines)).encode()


def storable(text: str) -> str:
    """Replace NUL, which reading drops as padding, so that a token of it would be lost."""
    return text.replace("\0", "\ufffd")


def _as_cell(text: str) -> str:
    return '"' + as_text(text).replace('"', '""') + '"' if '"' in text else as_text(text)


def _from_cell(cell: str) -> str:
    return from_text(cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell)


def _plain_lines(lines: Sequence[Line]) -> list[Line]:
    """Give the lines that are surely a token's."""
    return [n for n in lines if n.cells and n.text[0] != "#" and n.cells[0] != DOCUMENT]


def _without_header(
    lines: Sequence[Line], names: Sequence[str]
) -> tuple[Sequence[Line], Sequence[str]]:
    """Give the lines less any header, and the columns' names.

    Those are the given ones, a header line's, or those in CoNLL-U Plus's comment.
    """
    for line in lines:
        heads = {cell.casefold() for cell in line.cells}
        if line.text.startswith("# global.columns ="):
            stated = line.text.split()[3:]
            names = names or (stated if len(stated) == usual_width(lines) else ())
        elif line.cells and line.text[0] != "#":
            if heads & _TOKEN_NAMES and heads & _TAG_NAMES:
                return [other for other in lines if other is not line], names or line.cells
            break
    return lines, names


def _misc(cell: str) -> dict[str, str]:
    return dict(part.split("=", 1) for part in cell.split("|") if "=" in part)


def _tags_in_misc(rows: list[list[str]], path: Path) -> tuple[str, str]:
    """Find the key of the tags in CoNLL-U's last column, and the tag of a token that lacks it.

    The key is Tag if every token has it, as in predictions, and else any that holds entity tags.
    With no such key both are empty, and it warns of any key that is named like one for entities.
    """
    cells, values = [row[-1] for row in rows if row[0].isdigit()], defaultdict(list)
    for key, value in (pair for cell in cells for pair in _misc(cell).items()):
        values[key].append(value)
    if len(values.get("Tag", ())) == len(cells):
        return "Tag", ""
    for key, tags in values.items():
        is_meant = key.casefold() in _ENTITY_KEYS or OUTSIDE in tags
        if is_meant and 2 * sum(map(_is_entity_tag, tags)) > len(tags) and {*tags} != {OUTSIDE}:
            log.remark(
                f"{path}: the tags are the entities under {key}= in the last column. For the parts "
                "of speech, add --tag-column 4."
            )
            return key, _UNTAGGED[0] if OUTSIDE in tags else OUTSIDE
    for key in (key for key in values if key.casefold() in _ENTITY_KEYS):
        log.warning(
            f"Warning: {path}: any entities under {key}= in the last column are not read. To have "
            f"them as the tags, write them as in {key}=B-PER."
        )
    return "", ""


def _blocks(lines: Sequence[Line], width: int) -> Iterator[tuple[list[str], list[Line]]]:
    tags = {"#"} | {line.cells[-1] for line in _plain_lines(lines) if len(line.cells) == width}
    before: list[str] = []
    block: list[Line] = []
    for line, following in pairwise([*lines, *[Line(0, "", [])] * 2]):
        lone = not block and len(line.cells) == 1 < len(following.cells) and line.text[0] == "#"
        if lone or (line.cells and _is_comment(line, width, tags, block)):
            if block and _OPENS.match(line.text):
                yield before, block
                before, block = [], []
            before.append(line.text)
        elif line.cells and line.cells[0] != DOCUMENT:
            block.append(line)
        else:
            if block:
                yield before, block
                before, block = [], []
            if line.cells:
                before += [line.text, ""]


def _is_comment(line: Line, width: int, tags: set[str], block: list[Line]) -> bool:
    """Tell whether a line is a comment.

    A token may start with # too. Then its line has a token's shape, and one of the `tags`.
    """
    if line.text[0] != "#":
        return False
    if _NOTE.fullmatch(line.text):
        return True
    if "\t" in line.text or width == len(line.cells) == 1:
        return False
    among_spaced = bool(block) and "\t" not in block[-1].text
    tagged = line.cells[-1] in tags or any(map(_is_entity_tag, line.cells[1:]))
    if len(line.cells) == width and (among_spaced or tagged):
        return False
    return line.text.startswith("# ") or not (block or line.text[1:2].isalnum())


def _is_whole(block: list[Line], width: int) -> bool:
    return 2 * sum(len(line.cells) == width for line in block) >= len(block)


def _check_width(block: list[Line], width: int, path: Path) -> None:
    """Refuse a sentence unless it has all the columns, or else only tokens."""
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
    """Find the last column of entity tags, or else CoNLL-U's parts of speech, or else the last."""
    others = [column for column in reversed(range(width)) if column != token_at] or [0]
    plain = _CONLLU_TAGS if token_at and width == CONLLU_WIDTH else others[0]
    return next((column for column in others if _mostly_tags(rows, column)), plain)


def _mostly_tags(rows: list[list[str]], column: int) -> bool:
    counts = Counter(row[column] for row in rows)
    return 2 * sum(count for tag, count in counts.items() if _is_entity_tag(tag)) > len(rows)


def _refuse_commas(lines: Sequence[Line], path: Path) -> None:
    """Refuse columns with commas between, whose tokens would be read with their tags attached."""
    rows = [line for line in lines if line.text.strip(",;") and line.text.lstrip('"')[:1] != "#"]
    joined = [line for line in rows if len(line.cells) == 1 and _COMMA_TAG.search(line.text)]
    if 2 * len(joined) > len(rows):
        raise InputError(
            f"{path}, line {joined[0].number}: {joined[0].text[:60]!r} has a comma or semicolon "
            "before its tag. Save the file with tabs between the columns."
        )


def _with_tags(sentence: Sentence, tags: list[str]) -> Sentence:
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
