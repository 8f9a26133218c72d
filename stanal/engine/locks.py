"""Locks on the user's cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from stanal.errors import StanError
from stanal.messages import log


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
