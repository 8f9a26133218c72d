"""Messages, which go to the logger `stanal`, and progress bars on standard error."""

import hashlib
import logging
import os
import sys
import time
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from stanal.environment import private_record
from stanal.errors import FitWarning

_BEFORE_BAR, _BETWEEN_LINES = 2, 10  # seconds
_MOST_ALIKE = 3  # messages of one kind about the parts of a file
_REMARKS = 1000  # that are remembered for one file of data
# Each thread has its own, so that work in the background never silences other work.
_quiet: ContextVar[bool] = ContextVar("quiet", default=False)
_silent: ContextVar[bool] = ContextVar("silent", default=False)


def printable(text: object) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return "".join(
        ascii(char)[1:-1] if char != "\n" and _is_control(char) else char for char in str(text)
    )


def _is_control(char: str) -> bool:
    """Tell whether a character is a control, or one that XML, and so a figure, cannot hold."""
    return unicodedata.category(char) in ("Cc", "Cs") or char in "\ufffe\uffff"


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote values for a message: 'a', 'b' and 3 more."""
    names = [repr(str(value)) for value in values]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def bars_wanted() -> bool:
    """Tell whether to show progress bars: in terminals and notebooks, or by STANAL_PROGRESS."""
    if _quiet.get():
        return False
    if setting := os.environ.get("STANAL_PROGRESS"):
        return setting != "0"
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextmanager
def progress(total: int | None, what: str, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Give a function to call with each count of new work. A short wait shows nothing.

    A long one shows a bar or, where none is wanted, a line now and then: 5 of 9 `what`.
    """
    said, bar = time.monotonic(), None

    def advance(count: int) -> None:
        nonlocal done, said, bar
        done, waited = done + count, time.monotonic() - said
        is_under_way = total is None or done < total
        if bar is not None:
            bar.update(count)
        elif waited > _BEFORE_BAR and is_under_way and bars_wanted():
            from tqdm.auto import tqdm  # slow to import, and a bar starts a thread

            bar = tqdm(desc=what, total=total, initial=done, leave=False)
        elif waited > _BETWEEN_LINES and is_under_way and not _quiet.get():
            log.info(f"{done:,} {what}." if total is None else f"{done:,} of {total:,} {what}.")
            said = time.monotonic()

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


def warn_of(reason: str) -> None:
    """Warn the caller of a public method that a fit is not to be trusted, if there is a reason."""
    if reason and not _quiet.get():
        warnings.warn(reason, FitWarning, stacklevel=3)


@contextmanager
def quietly(silent: bool = False) -> Iterator[None]:
    """Show no bars or warnings in this block and, if `silent`, no messages either."""
    quiet_before, silent_before = _quiet.set(True), _silent.set(silent or _silent.get())
    try:
        yield
    finally:
        _quiet.reset(quiet_before)
        _silent.reset(silent_before)


class _Log(logging.LoggerAdapter):
    """It leaves the logger's level and handlers to the program, as `cli.main` sets them."""

    def isEnabledFor(self, level: int) -> bool:
        return not _silent.get() and super().isEnabledFor(level)

    def process(self, msg: object, kwargs: Any) -> tuple[str, Any]:
        return printable(msg), kwargs

    def remark(self, message: str) -> None:
        """Say how a file or a setting is read. The commands do not repeat that at every round."""
        self.info(message, extra={"is_remark": True}, stacklevel=2)


log = _Log(logging.getLogger("stanal"))


@contextmanager
def without_repeats() -> Iterator[None]:
    """Keep the parts of a large file from saying the same thing, or much the same, many times."""
    said: defaultdict[tuple[str, int], set[str]] = defaultdict(set)

    def is_wanted(record: logging.LogRecord) -> bool:
        alike, message = said[record.pathname, record.lineno], record.getMessage()
        if record.pathname == __file__:  # it tells the progress
            return True
        if message in alike or len(alike) == _MOST_ALIKE:
            return False
        alike.add(message)
        record.msg += " Any further such are left out." * (len(alike) == _MOST_ALIKE)
        return True

    with filtered(is_wanted):
        yield


@contextmanager
def new_remarks_only(data: Sequence[Path], others: Sequence[Path]) -> Iterator[None]:
    """Drop the remarks that a command has made on these data before, if that one ended well.

    The cache keeps their checksums. Data that have been saved since then get them all again, and
    any of the `others` gets those that name it.
    """
    earlier, now = set[str](), set[str]()
    times = {p: p.stat().st_mtime_ns if p.is_file() else time.time_ns() for p in (*data, *others)}
    with suppress(OSError, ValueError, IndexError):
        earlier = set(private_record("remarks", data[0]).read_text("ascii").split()[-_REMARKS:])

    def is_new(record: logging.LogRecord) -> bool:
        if not hasattr(record, "is_remark"):
            return True
        message = record.getMessage()
        files = [(p.resolve(), when) for p, when in times.items() if p in data or p.name in message]
        now.add(key := hashlib.sha256(ascii((files, message)).encode()).hexdigest()[:16])
        return key not in earlier

    with filtered(is_new):
        yield
    if now - earlier:
        with suppress(OSError, IndexError):
            private_record("remarks", data[0]).touch(0o600)
            private_record("remarks", data[0]).write_text(" ".join([*earlier - now, *now]), "ascii")


@contextmanager
def filtered(
    keeps: Callable[[logging.LogRecord], bool], logger: logging.Logger = log.logger
) -> Iterator[None]:
    """Let through only some of a logger's messages in this block."""
    logger.addFilter(keeps)
    try:
        yield
    finally:
        logger.removeFilter(keeps)


class _Stderr(logging.Handler):
    """It looks up sys.stderr at each message, since notebooks and tests replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def messages_shown(verbose: bool = False) -> Iterator[None]:
    """Print this block's messages on standard error, and nowhere else."""
    logger = log.logger
    before = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = [_Stderr()], False
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    try:
        yield
    finally:
        logger.handlers, level, logger.propagate = before
        logger.setLevel(level)
