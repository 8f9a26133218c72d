"""What each row of a batch says about itself, in a form that spreadsheets and tools hand back.

docs/files.md describes the fields. Layout 1 had no stamp, and layout 2 had only `classes`, `pool`
and `stratum`.
"""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from stanal.errors import InputError

STAMP = "stanal_stamp"  # the name of its column, or of its comment
LAYOUT = 3
COPIED, PREDICTED = "copied", "predicted"  # a person's label among predictions, and a model's


class Stamp(NamedTuple):
    """The fields of a row's stamp, which docs/files.md lists."""

    version: int = 0  # of the layout; 0 if there is no stamp, or a damaged one
    role: str = ""
    round: int = -1  # how many answers there were when the batch was made
    was: str = ""  # a digest of the label that the row had then
    guess: str = ""  # a digest of the cell that the model suggested or predicted for it
    under: tuple[str, ...] = ()  # a digest of each class that there was
    classes: tuple[str, ...] = ()  # those that were declared
    coder: str = ""  # whom the batch is for,
    is_signed: bool = False  # or who gave the label, as they said on the labelling page
    added: tuple[str, ...] = ()  # the classes of its label that were added on the page
    find: str = ""  # the class of the search that offered the row,
    place: int = -1  # and how many rows it had offered before
    pool: str = ""  # a summary of the rows that were searched, or that an audit was drawn from

    # Only an audit row has the rest.
    seed: int = 0
    size: int = 0  # how many rows were asked for, in all or from each domain
    cut: int = -1  # every row of its stratum with a lot up to this one was drawn
    drawn: int = 0  # how many rows that was,
    among: int = 0  # and of how many
    by: tuple[str, ...] = ()  # the groupings whose domains are the strata
    stratum: str = ""  # a digest of its own

    @classmethod
    def read(cls, text: str, place: str) -> "Stamp":
        """Read a stamp from a cell, or refuse one from a newer stanal."""
        if (stamp := cls._parsed(text)).version > LAYOUT:
            raise InputError(f"{place}: this batch is from a newer stanal. Upgrade stanal.")
        return stamp

    @classmethod
    @lru_cache(maxsize=4096)  # a file's rows have few different stamps between them
    def _parsed(cls, text: str) -> "Stamp":
        pairs = parse_qsl(text)
        fields = dict(pairs)
        try:
            return cls(
                version=int(fields.get("v", 0)),
                role=fields.get("role", ""),
                round=int(fields.get("round", -1)),
                was=fields.get("was", ""),
                guess=fields.get("guess", ""),
                under=tuple(fields.get("under", "").replace(".", " ").split()),
                classes=tuple(value for name, value in pairs if name == "classes"),
                coder=fields.get("coder") or fields.get("for", ""),
                is_signed=bool(fields.get("coder")),
                added=tuple(value for name, value in pairs if name == "added"),
                find=fields.get("find", ""),
                place=int(fields.get("place", -1)),
                seed=int(fields.get("seed", 0)),
                size=int(fields.get("size", 0)),
                cut=int(fields.get("cut", "-1"), 16),
                drawn=int(fields.get("drawn", 0)),
                among=int(fields.get("among", 0)),
                by=tuple(value for name, value in pairs if name == "by"),
                stratum=fields.get("stratum", ""),
                pool=fields.get("pool", ""),
            )
        except ValueError:
            return cls()

    def __str__(self) -> str:
        fields = {"v": LAYOUT, "role": self.role, "round": self.round, "was": self.was}
        fields |= {"guess": self.guess, "under": ".".join(self.under)}
        fields["coder" if self.is_signed else "for"] = self.coder
        if self.find:
            fields |= {"find": self.find, "place": self.place, "pool": self.pool}
        elif self.pool:
            fields |= {"seed": self.seed, "size": self.size, "cut": f"{self.cut:x}", "by": self.by}
            fields |= {"drawn": self.drawn, "among": self.among}
            fields |= {"stratum": self.stratum, "pool": self.pool}
        given = {name: value for name, value in fields.items() if value not in ("", -1)}
        return urlencode(given | {"added": self.added, "classes": self.classes}, doseq=True)


def digest(texts: Iterable[str], length: int = 8) -> str:
    """Give a short hash of some texts. Stored files hold these, so the recipe never changes."""
    return hashlib.sha256("\n".join(texts).encode(errors="replace")).hexdigest()[:length]
