"""How the machine's cores, or a Dask cluster's, are used. No result depends on their number."""

import ctypes
import logging
import os
import pickle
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

import stanal
from stanal.errors import InputError, StanError
from stanal.messages import filtered, log, quietly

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


# ------------------------------------------------------------------------------------------------
# Work on a Dask cluster, for studies and for predictions.

ROWS_A_TASK = 2000  # so that a few thousand texts already keep several encoders busy
_MOST_WAITING = 256  # tasks, whose rows this process holds until their results are in


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    """Give a client of the scheduler at this address, once it has a worker."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "A Dask cluster needs the extra 'dask': pip install distributed."
        ) from error
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Check the address, as in "
            "tcp://127.0.0.1:8786, and that the scheduler is running."
        ) from error
    # Its client logs a traceback for a lost scheduler, which we report in a sentence.
    with filtered(lambda _: False, logging.getLogger("distributed.client")), client:
        with _failures_named():
            if not client.nthreads():
                log.info("Waiting for the cluster's first worker...")
                client.wait_for_workers(1)
        yield client


def on_cluster(
    scheduler: str, work: Callable[[Part], Result], parts: Iterable[Part]
) -> Iterator[Result]:
    """Yield the result for each part, in order. `work`, with its model, is sent only once.

    The scheduler keeps what it was sent, so it can give a lost worker's tasks to another.
    """
    with connected(scheduler) as client:
        import dask

        @_failures_named()
        def submit(*call: Any) -> Any:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                return client.submit(*call, pure=False)

        shared = submit(_unpacked, pickle.dumps(work), stanal.__version__)
        with _failures_named():
            waiting = min(2 * sum(client.nthreads().values()) + 1, _MOST_WAITING)
        tasks = in_order(
            lambda part: submit(_done_alone, shared, pickle.dumps(part)), parts, waiting
        )
        for task in tasks:
            with _failures_named():
                result = task.result()
            yield result


def _unpacked(work: bytes, version: str) -> Callable:
    if version != stanal.__version__:
        raise InputError(
            f"A worker has stanal {stanal.__version__}. Install stanal {version} there."
        )
    return pickle.loads(work)


def _done_alone(work: Callable[[Any], Result], part: bytes) -> Result:
    with quietly(silent=True), one_core():
        return work(pickle.loads(part))


@contextmanager
def _failures_named() -> Iterator[None]:
    try:
        yield
    except (InputError, StanError):
        raise
    except Exception as error:  # Dask's errors have no common base
        raise InputError(
            f"The cluster failed ({type(error).__name__}: {error}). Check that its scheduler and "
            f"its workers are running, have stanal {stanal.__version__}, and have memory to spare."
        ) from error
