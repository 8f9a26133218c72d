"""Locks on the user's cache, and scratch folders that do not outlive their use."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from stanal.errors import StanError
from stanal.messages import log

_SCRATCH = "stanal-scratch-"
_ABANDONED_AFTER = 3600  # seconds; a process id alone may belong to another container


@contextmanager
def locked(target: Path, activity: str) -> Iterator[None]:
    """Hold the lock for writing `target`. The system frees it if this process is killed."""
    lock = filelock.FileLock(target.with_name(target.name + ".lock"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            log.info(f"Waiting for another process that is {activity}...")
            lock.acquire()
        yield
    except OSError as error:
        raise StanError(
            f"Cannot write to {error.filename or target.parent} while {activity}: "
            f"{error.strerror or error}. Set STANAL_CACHE to a writable folder with 2 GB free."
        ) from error
    finally:
        lock.release()


def scratch_folder() -> Path:
    """Make a temporary folder for the caller to remove; clear those of killed processes."""
    for folder in Path(tempfile.gettempdir()).glob(_SCRATCH + "*"):
        with suppress(OSError, ValueError):
            owner = int(folder.name.removeprefix(_SCRATCH).split("-")[0])
            idle = time.time() - folder.stat().st_mtime
            if idle > _ABANDONED_AFTER and not psutil.pid_exists(owner):
                shutil.rmtree(folder)
    return Path(tempfile.mkdtemp(prefix=f"{_SCRATCH}{os.getpid()}-"))


def discard(folder: Path) -> None:
    """Remove a scratch folder, first ending any of our child processes that still work in it."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(folder.name in word for word in child.cmdline()):
                child.kill()
    shutil.rmtree(folder, ignore_errors=True)
