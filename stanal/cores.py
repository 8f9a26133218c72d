"""How the machine's cores are used. No fit or prediction depends on how many there are."""

import ctypes
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from threading import Lock
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Result = TypeVar("Result")
_MOST_THREADS = 4  # each holds a part's arrays, and Python's own steps take turns anyway
_alone: ContextVar[bool] = ContextVar("alone", default=False)
_lock = Lock()
_limits: list[Any] = []  # the same one, once for each block that is within it


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold linear algebra to one thread, since NUTS would magnify the rounding of several.

    The limit is the whole process's, so it lasts until no thread needs it.
    """
    with _lock:
        _limits.append(_limits[0] if _limits else _libraries().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


@contextmanager
def one_core() -> Iterator[None]:
    """Keep a block of work, which is one of several at once, from starting threads."""
    before = _alone.set(True)
    try:
        with one_thread():
            yield
    finally:
        _alone.reset(before)


def side_by_side(work: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """Do the work on each part in several threads, which NumPy and SciPy let run at once."""
    parts = list(parts)
    if _alone.get() or len(parts) < 2:
        with one_thread():
            return [work(part) for part in parts]
    with one_core():
        pool, context = ThreadPoolExecutor(min(_cores(), _MOST_THREADS)), copy_context()
        try:
            return list(pool.map(lambda part: context.copy().run(work, part), parts))
        finally:  # after Ctrl-C or a failure, only the parts under way are finished
            pool.shutdown(cancel_futures=True)


def one_ahead(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """Yield the result for each part, while another thread makes the next one."""
    first_two = list(islice(parts := iter(parts), 2))
    if _alone.get() or len(first_two) < 2:
        yield from map(work, chain(first_two, parts))
        return
    pool = ThreadPoolExecutor(1)
    try:
        coming = in_order(
            lambda part: pool.submit(copy_context().run, work, part), chain(first_two, parts), 2
        )
        yield from map(Future.result, coming)
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(start: Callable[[Part], Result], parts: Iterable[Part], most: int) -> Iterator[Result]:
    """Start a task for each part and yield those in order, with at most so many under way."""
    started: deque[Result] = deque()
    for part in parts:
        started.append(start(part))
        if len(started) == most:
            yield started.popleft()
    yield from started


def threads() -> int:
    """Give the number of threads that this piece of work may start."""
    return 1 if _alone.get() else _cores()


def give_memory_back() -> None:
    """Have glibc release the memory that is free, since it keeps some for each thread."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def _after_fork() -> None:
    """Replace the lock, since the thread that held it is not in the child."""
    global _lock
    _lock = Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _cores() -> int:
    return joblib.cpu_count()


@cache
def _libraries() -> ThreadpoolController:
    """Find the linear algebra libraries once, which takes longer than a small fit."""
    import scipy.linalg  # noqa: F401  (it has a library of its own)

    return ThreadpoolController().select(user_api="blas")
