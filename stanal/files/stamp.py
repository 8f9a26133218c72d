"""What a batch says about itself, in a form that spreadsheets and annotation tools hand back."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode

STAMP = "stanal_stamp"  # the name of its column, or of its comment
LAYOUT = 2  # of batches. The first had no stamp.
_CHECKED = ("domain", "text", "suggestion", "role")


class Stamp(NamedTuple):
    check: str = ""  # the `row_check` of its row, as that was written
    pool: str = ""  # for an audit row, the `pool_mark` of the rows that it was drawn from
    classes: tuple[str, ...] = ()  # on a batch's first row, those that were declared

    @classmethod
    def read(cls, text: str) -> "Stamp":
        found = parse_qs(text)
        check, pool = (found.get(name, [""])[0] for name in ("check", "pool"))
        return cls(check, pool, tuple(found.get("classes", ())))

    def __str__(self) -> str:
        given = {name: value for name, value in self._asdict().items() if value}
        return urlencode({"v": LAYOUT, **given}, doseq=True)


def row_check(row: Mapping[str, str]) -> str:
    """Of the cells that a person might type over. What a format does to them is left out."""
    letters = (re.sub(r"\W", "", row.get(name, "")[:10_000])[:1000] for name in _CHECKED)
    return _digest(letters)


def pool_mark(ids: Iterable[str]) -> str:
    distinct = sorted(set(ids))
    return f"{len(distinct)}.{_digest(distinct)}"


def has_new_rows(before: str, now: str) -> bool:
    """From two marks of a pool. If it is smaller now, its rows count as some of those before."""
    old, new = (mark.partition(".")[0].zfill(20) for mark in (before, now))
    return before != now and new >= old


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode(errors="replace")).hexdigest()[:8]
