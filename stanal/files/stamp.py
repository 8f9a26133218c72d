"""What a batch says about itself, in a form that spreadsheets and annotation tools hand back."""

import hashlib
import heapq
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode

from stanal.files.cells import as_cell

STAMP = "stanal_stamp"  # the name of its column, or of its comment
LAYOUT = 2  # of batches. The first had no stamp.
_CHECKED = ("id", "domain", "suggestion", "probability", "gibbs_error", "role")
_SKETCHED = 8


class Stamp(NamedTuple):
    check: str = ""  # the `row_check` of its row, as that was written
    pool: str = ""  # for an audit row, the `pool_mark` of the rows that it was drawn from
    classes: tuple[str, ...] = ()  # on a batch's first row, those that were declared
    stratum: str = ""  # for an audit row that was drawn from its domain alone, a hash of that

    @classmethod
    def read(cls, text: str) -> "Stamp":
        found = parse_qs(text)
        check, pool, stratum = (found.get(name, [""])[0] for name in ("check", "pool", "stratum"))
        return cls(check, pool, tuple(found.get("classes", ())), stratum)

    def drawn_from(self, domain: str) -> "Stamp":
        return self._replace(stratum=_digest([domain]))

    def __str__(self) -> str:
        given = {name: value for name, value in self._asdict().items() if value}
        return urlencode({"v": LAYOUT, **given}, doseq=True)


def row_check(row: Mapping[str, object]) -> str:
    """Of the cells that a person might type over. What a format does to them is left out."""
    letters = re.sub(r"\W", "", as_cell(row.get("text"))[:10_000])[:1000]
    cells = {
        name: _plain(as_cell(cell)) for name, cell in row.items() if name not in ("text", STAMP)
    }
    others = sorted(cell for name, cell in cells.items() if cell and name not in _CHECKED)
    return _digest([letters, *(cells.get(name, "") for name in _CHECKED), *others])


def pool_mark(ids: Iterable[str]) -> str:
    """How many ids there are, a checksum of them all, and their few smallest hashes."""
    distinct = sorted(set(ids))
    smallest = heapq.nsmallest(_SKETCHED, (_digest([name]) for name in distinct))
    return ".".join([str(len(distinct)), _digest(distinct), *smallest])


def has_new_rows(before: str, now: str) -> bool:
    """From two marks. Where the pool has shrunk, its smallest hashes are a sample of its ids."""
    (old_count, *old), (new_count, *new) = before.split("."), now.split(".")
    if new_count.zfill(20) >= old_count.zfill(20):
        return before != now
    return any(each not in old[1:] for each in new[1:] if each < max(old[1:], default=""))


def _plain(cell: str) -> str:
    try:
        return repr(float(cell))
    except ValueError:
        return "".join(cell.lstrip("'").split())


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode(errors="replace")).hexdigest()[:8]
