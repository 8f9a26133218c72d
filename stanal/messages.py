"""Messages and progress, all on standard error."""

import logging
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("stanal")
_bars_hidden: ContextVar[bool] = ContextVar("bars_hidden", default=False)


def printable(text: object) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return "".join(
        ascii(char)[1:-1] if char != "\n" and unicodedata.category(char) in ("Cc", "Cs") else char
        for char in str(text)
    )


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote values for a message: 'a', 'b' and 3 more."""
    names = [repr(str(value)) for value in values]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def bars_wanted() -> bool:
    """Progress bars are for terminals and notebooks, unless STANAL_PROGRESS says otherwise."""
    if _bars_hidden.get():
        return False
    if setting := os.environ.get("STANAL_PROGRESS"):
        return setting != "0"
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextmanager
def bars_hidden() -> Iterator[None]:
    """For work that is one step of something with a progress bar of its own."""
    token = _bars_hidden.set(True)
    try:
        yield
    finally:
        _bars_hidden.reset(token)


class _Stderr(logging.Handler):
    """Looks up sys.stderr at each message, since notebooks and tests replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


# A download or a compilation should never look like a hang, so these messages show by default.
log.addHandler(_Stderr())
log.setLevel(logging.INFO)
log.propagate = False
