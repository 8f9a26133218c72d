"""Locks on the user's cache, and scratch folders that do not outlive their use."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import filelock

from stanal.engine import watchdog
from stanal.errors import StanError
from stanal.messages import log

_SCRATCH = "stanal-scratch-"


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


def scratch_folder(parent: Path | None = None) -> Path:
    """Make a temporary folder for the caller to remove. If it cannot, the watchdog will."""
    folder = Path(tempfile.mkdtemp(prefix=f"{_SCRATCH}{os.getpid()}-", dir=parent)).absolute()
    with suppress(OSError):
        pipe = _watchdog(os.getpid()).stdin
        assert pipe is not None
        pipe.write(json.dumps(str(folder)).encode() + b"\n")
    return folder


def discard(folder: Path) -> None:
    """Remove a scratch folder, first ending any of our child processes that still work in it."""
    watchdog.end_processes(folder.name, os.getpid())
    shutil.rmtree(folder, ignore_errors=True)


def end_stan() -> None:
    """End every sampler and compiler that this process has started, from whichever thread."""
    watchdog.end_processes(f"{_SCRATCH}{os.getpid()}-", os.getpid())


@cache
def _watchdog(process: int) -> subprocess.Popen[bytes]:
    child = subprocess.Popen(
        [sys.executable, "-P", watchdog.__file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of reach of Ctrl-C
    )

    @atexit.register
    def dismiss() -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            if os.getpid() == process:  # and not in a fork of it
                child.communicate(timeout=2)

    return child
