"""Scratch folders, and the processes that work in them. Neither outlives its use."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TypeVar

from stanal.engine import watchdog

Result = TypeVar("Result")
_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """End Stan's work in this block, and in no other, once any thread sets `event`."""
    before = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(before)


@contextmanager
def in_background(work: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Do the work in another thread. If the block ends first, its Stan processes are ended."""
    ended = threading.Event()

    def run() -> Result:
        with cancelled_by(ended):
            return work()

    with ThreadPoolExecutor(1) as worker:
        try:
            yield worker.submit(run)
        finally:
            ended.set()


def run_in(folder: Path, work: Callable[[], Result]) -> Result:
    """Wait for work whose processes name `folder`. Ctrl-C or cancellation ends them.

    It runs in a thread because cmdstanpy, stopped while it starts its chains, waits for them all.
    """
    cancel = _cancel.get() or threading.Event()
    worker = ThreadPoolExecutor(1)
    future = worker.submit(work)
    try:
        while not cancel.is_set():
            if wait([future], 0.1).done:  # in steps, so that a signal is always seen
                return future.result()
        raise CancelledError
    finally:
        while not future.done():
            discard(folder)
            wait([future], 0.1)
        worker.shutdown()


def scratch_folder(parent: Path | None = None) -> Path:
    """Make a temporary folder for the caller to remove. If it cannot, the watchdog will."""
    folder = Path(tempfile.mkdtemp(prefix=f"stanal-scratch-{os.getpid()}-", dir=parent)).absolute()
    with suppress(OSError):
        pipe = _watchdog(os.getpid()).stdin
        assert pipe is not None
        pipe.write(json.dumps(str(folder)).encode() + b"\n")
    return folder


def discard(folder: Path) -> None:
    """Remove a scratch folder, first ending any of our child processes that still work in it."""
    watchdog.end_processes(folder.name, os.getpid())
    shutil.rmtree(folder, ignore_errors=True)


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
