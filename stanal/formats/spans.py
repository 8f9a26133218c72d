"""Entities as spans of characters, which is how annotation tools give and take them.

The end of a span is left out. A span that comes back covers every token that it touches.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from stanal.errors import InputError
from stanal.formats.conll import Sentence, storable
from stanal.formats.splitting import solid, token_offsets
from stanal.messages import log
from stanal.tags import OUTSIDE, Span, spans

ID = "stanal_id"  # the tools give each task an id of their own, so ours travels under this name
SPACED = "stanal_tokens"  # the tokens with spaces between, where the text itself is not that
ROLE = "stanal_role"  # the comment that marks a sentence of an audit sample
SUGGESTED = "suggested"  # the comment with a checksum of the tags that stanal gave a sentence
CHECKED = "checked"  # the comment by which a person says that those tags are right
SPAN_KEYS = ("label", "labels", "entities", "ents", "spans")  # where an export may hold its spans


class Offer(NamedTuple):
    """A sentence of a batch, with the tags that are suggested."""

    tokens: list[str]
    tags: list[str]
    notes: Mapping[str, str]  # our id is under "id"
    text: str  # as it was written

    def fields(self) -> dict[str, str]:
        """What a tool is to show, and to hand back."""
        notes = {key: value for key, value in self.notes.items() if key not in ("id", *SPAN_KEYS)}
        spaced = {} if " ".join(self.tokens) == self.text else {SPACED: " ".join(self.tokens)}
        return notes | {"text": self.text, ID: self.notes["id"], **spaced}

    def spans(self) -> list[Span]:
        offsets = token_offsets(self.tokens, self.text)
        return [Span(offsets[a][0], offsets[b - 1][1], kind) for a, b, kind in spans(self.tags)]


class MarkedText(NamedTuple):
    text: str
    spans: list[Span] | None  # in characters; None if nobody has annotated it
    place: str


def tag_tokens(answer: MarkedText, tokens: Sequence[str]) -> tuple[list[str], list[str] | None]:
    """`tokens` spell the answer's text, spaces aside. One that holds two entities is split."""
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
            log.info(f"{answer.place}: a span covers part of {token!r}, and counts for all of it.")
        start, last = stop, touching[-1] if touching else None
    return pieces, tags


def tags_checksum(tokens: Sequence[str], tags: Sequence[str]) -> str:
    return hashlib.sha256(storable("\t".join([*tokens, *tags])).encode()).hexdigest()[:8]


def spans_checksum(text: str, marked: Iterable[Span]) -> str:
    """For predicted spans, whose text may be split into other tokens when it is read again."""
    return tags_checksum([text], [f"{start} {stop} {kind}" for start, stop, kind in sorted(marked)])


def is_untouched(sentence: Sentence) -> bool:
    """Whether it still has the tags that stanal suggested or predicted for it."""
    checksum = sentence.notes.get(SUGGESTED)
    return bool(checksum) and checksum == tags_checksum(sentence.tokens, sentence.tags or ())
