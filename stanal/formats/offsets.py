"""Offsets into a text, which tools count in different units. Ours are in code points."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from stanal.errors import InputError
from stanal.marks import MARKS
from stanal.messages import log
from stanal.tags import Span

_AS_SHOWN = re.compile(  # a letter with its marks, or an emoji of several parts
    f"\r\n|[\U0001f1e6-\U0001f1ff]{{2}}|.(?:[{MARKS}\u20e3\ufe0f\U0001f3fb-\U0001f3ff]|\u200d.)*",
    re.DOTALL,
)


class Marked(NamedTuple):
    """A span as a tool gives it."""

    start: int
    stop: int
    kind: str
    text: str | None  # what it says that it covers
    utf_16: bool  # whether its tool is known to count an emoji as two, as JavaScript does

    @classmethod
    def checked(
        cls, start: object, stop: object, kind: str, text: object = None, utf_16: bool = False
    ) -> "Marked":
        if type(start) is not int or type(stop) is not int or not kind.strip().encode():
            raise TypeError("not two offsets and a name")
        own = text if isinstance(text, str) else None
        return cls(start, stop, " ".join(kind.split()), own, utf_16)


def in_utf_16(text: str, offset: int) -> int:
    return len(text[:offset].encode("utf-16-le", "surrogatepass")) // 2


def in_code_points(marked: Sequence[Marked], text: str, place: str) -> list[Span]:
    """By a unit that agrees with the spans' own texts.

    That is their tool's, unless by it they cut into words, and by another they are whole words.
    """
    readings = [
        [Span(places.get(m.start, -1), places.get(m.stop, -1), m.kind) for m in marked]
        for places in (_units(text, marked[0].utf_16) if marked else [{}])
    ]
    fitting = [r for r in readings if all(_fits(*p, text) for p in zip(r, marked, strict=True))]
    if not fitting:
        return [_by_its_text(*pair, text, place) for pair in zip(readings[0], marked, strict=True)]
    best = next((r for r in fitting if all(is_whole(span, text) for span in r)), fitting[0])
    if best != fitting[0] and any(span.text is None for span in marked):
        log.info(f"{place}: the offsets fit the words only in another unit, and are read in that.")
    return best


def _units(text: str, utf_16: bool) -> Iterator[dict[int, int]]:
    """For each way of counting, the code point that each offset stands for."""
    yield from (
        _places(pieces, doubled)
        for pieces in (list(text), re.findall("\r\n|.", text, re.DOTALL))
        for doubled in (utf_16, not utf_16)
    )
    if utf_16:  # an option of doccano's
        yield _places(_AS_SHOWN.findall(text), False)


def _places(pieces: list[str], doubled: bool) -> dict[int, int]:
    offsets = accumulate((1 + (doubled and piece > "\uffff") for piece in pieces), initial=0)
    return dict(zip(offsets, accumulate(map(len, pieces), initial=0), strict=True))


def _fits(span: Span, given: Marked, text: str) -> bool:
    if not 0 <= span.start <= span.stop:
        return False
    return given.text is None or _solid(text[span.start : span.stop]) == _solid(given.text)


def _solid(text: str) -> str:
    """Label Studio writes a line break in a span's text as a backslash and n.

    Some taggers give that text in lower case.
    """
    return "".join(text.replace("\\n", "").casefold().split())


def is_whole(span: Span, text: str) -> bool:
    covered = text[span.start : span.stop]
    ends = [text[end - 1 : end + 1] for end in span[:2] if 0 < end < len(text)]
    # In scripts with no letter case, words often have no spaces between them.
    cut = any(pair.isalnum() and (pair.isascii() or pair.lower() != pair.upper()) for pair in ends)
    return covered == covered.strip() and not cut


def _by_its_text(span: Span, given: Marked, text: str, place: str) -> Span:
    if _fits(span, given, text):
        return span
    if given.text and text.count(given.text) == 1:
        return Span(start := text.index(given.text), start + len(given.text), given.kind)
    fault = (
        f"should cover {given.text[:40]!r}, but does not"
        if given.text
        else f"lies outside its text of {len(text)} characters"
    )
    raise InputError(
        f"{place}: the {given.kind} span from {given.start} to {given.stop} {fault}. If the text "
        "was changed after it was marked, restore it; or else mend or remove the span."
    )
