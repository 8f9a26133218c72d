"""Entities as spans of characters, which is how annotation tools give and take them.

The end of a span is left out. A span that comes back covers every token that it touches. Tools
count offsets in different units, and ours are in code points.
"""

import hashlib
import re
from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from stanal.errors import InputError
from stanal.formats.conll import Sentence, storable
from stanal.formats.splitting import solid, token_offsets
from stanal.marks import MARKS
from stanal.messages import log
from stanal.tags import OUTSIDE, Span, spans, tags_of

ID = "stanal_id"  # the tools give each task an id of their own, so ours travels under this name
SPACED = "stanal_tokens"  # the tokens with spaces between, where the text itself is not that
ROLE = "stanal_role"  # the comment that marks a sentence of an audit sample
SUGGESTED = "suggested"  # the comment with a checksum of the tags that stanal gave a sentence
CHECKED = "checked"  # the comment by which a person says that those tags are right
SOURCES = "source", "stanal_source"  # of predictions; the second is for data that have the first
SPAN_KEYS = ("label", "labels", "entities", "ents", "spans")  # where an export may hold its spans

_AS_SHOWN = re.compile(  # a letter with its marks, or an emoji of several parts
    f"\r\n|[\U0001f1e6-\U0001f1ff]{{2}}|.(?:[{MARKS}\u20e3\ufe0f\U0001f3fb-\U0001f3ff]|\u200d.)*",
    re.DOTALL,
)


class Offer(NamedTuple):
    """A sentence of a batch, with the tags that are suggested."""

    tokens: list[str]
    tags: list[str]
    notes: Mapping[str, str]  # our id is under "id"
    text: str  # as it was written

    def fields(self) -> dict[str, str]:
        """Give what a tool is to show, and to hand back."""
        notes = {key: value for key, value in self.notes.items() if key not in ("id", *SPAN_KEYS)}
        spaced = {} if " ".join(self.tokens) == self.text else {SPACED: " ".join(self.tokens)}
        return notes | {"text": self.text, ID: self.notes["id"], **spaced}

    def spans(self) -> list[Span]:
        """Give the suggested entities as spans of the text's characters."""
        offsets = token_offsets(self.tokens, self.text)
        return [Span(offsets[a][0], offsets[b - 1][1], kind) for a, b, kind in spans(self.tags)]

    def tags_on(self, tokens: Sequence[str]) -> list[str]:
        """Give its tags for another split of its text."""
        if tokens == self.tokens:
            return self.tags
        starts, stops = zip(*token_offsets(tokens, self.text), strict=True)
        touched = (
            Span(bisect(stops, a), bisect_left(starts, b), kind) for a, b, kind in self.spans()
        )
        return tags_of(touched, len(tokens))

    def listed_spans(self) -> list[dict]:
        """Give those spans as spaCy and Prodigy write them."""
        return [
            {"start": start, "end": stop, "label": kind, "text": self.text[start:stop]}
            for start, stop, kind in self.spans()
        ]


class MarkedText(NamedTuple):
    text: str
    spans: list[Span] | None  # in characters; None if nobody has annotated it
    place: str


def tag_tokens(answer: MarkedText, tokens: Sequence[str]) -> tuple[list[str], list[str] | None]:
    """Turn an answer's spans into tags.

    `tokens` spell the answer's text, spaces aside. One that holds two entities is split.
    """
    if answer.spans is None:
        return list(tokens), None
    # From here on, positions count only the characters that are not spaces.
    counts = [0, *accumulate(len(solid(char)) for char in answer.text)]
    marked = sorted(Span(counts[start], counts[stop], kind) for start, stop, kind in answer.spans)
    marked = [span for span in dict.fromkeys(marked) if span.start < span.stop]
    letters = solid(answer.text)
    for a, b in pairwise(marked):
        if b.start < a.stop:
            raise InputError(
                f"{answer.place}: the spans {letters[a.start : a.stop][:40]!r} ({a.kind}) and "
                f"{letters[b.start : b.stop][:40]!r} ({b.kind}) overlap. A token takes one tag, "
                "so remove one of them."
            )
    pieces, tags, start, last = [], [], 0, None
    for token in tokens:
        places = [i for i, char in enumerate(token) if solid(char)]
        stop = start + len(places)
        touching = [span for span in marked if span.start < stop and start < span.stop]
        cuts = [0, *(places[span.start - start] for span in touching[1:]), len(token)]
        pieces += [token[a:b].strip() for a, b in pairwise(cuts)]
        tags += [f"{'I' if span == last else 'B'}-{span.kind}" for span in touching] or [OUTSIDE]
        if touching and (touching[0].start > start or touching[-1].stop < stop):
            log.remark(
                f"{answer.place}: a span covers part of {token!r}, and counts for all of it."
            )
        start, last = stop, touching[-1] if touching else None
    return pieces, tags


def tags_checksum(tokens: Sequence[str], tags: Sequence[str]) -> str:
    """Give a short hash of a sentence's tokens and tags, to tell later if anyone changed them."""
    return hashlib.sha256(storable("\t".join([*tokens, *tags])).encode()).hexdigest()[:8]


def spans_checksum(text: str, marked: Iterable[Span]) -> str:
    """Give such a hash of predicted spans, whose text may later be split into other tokens."""
    return tags_checksum([text], [f"{start} {stop} {kind}" for start, stop, kind in sorted(marked)])


def is_untouched(sentence: Sentence) -> bool:
    """Tell whether it still has the tags that stanal suggested or predicted for it."""
    checksum = sentence.notes.get(SUGGESTED)
    return bool(checksum) and checksum == tags_checksum(sentence.tokens, sentence.tags or ())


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
        """Make a span from a tool's values, or raise a TypeError if they are of the wrong kind."""
        if type(start) is not int or type(stop) is not int or not kind.strip().encode():
            raise TypeError("not two offsets and a name")
        covered = text if isinstance(text, str) else None
        return cls(start, stop, " ".join(kind.split()), covered, utf_16)


def in_utf_16(text: str, offset: int) -> int:
    """Turn an offset in code points into one in UTF-16 units."""
    return len(text[:offset].encode("utf-16-le", "surrogatepass")) // 2


def in_code_points(marked: Sequence[Marked], text: str, place: str) -> list[Span]:
    """Convert spans to code points, from the unit that agrees with their own texts.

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
        log.remark(
            f"{place}: the offsets fit the words only in another unit, and are read in that."
        )
    return best


def _units(text: str, utf_16: bool) -> Iterator[dict[int, int]]:
    """Yield, for each way of counting, the code point that each offset stands for."""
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
    """Fold a span's text, and drop its spaces and the backslash-n of Label Studio's line breaks.

    Some taggers give that text in lower case.
    """
    return "".join(text.replace("\\n", "").casefold().split())


def is_whole(span: Span, text: str) -> bool:
    """Tell whether a span neither cuts a word nor has spaces at its ends."""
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
