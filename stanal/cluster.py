"""Work on a Dask cluster, for studies and for predictions."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from stanal import __version__
from stanal.cores import in_order, one_core
from stanal.errors import InputError, StanError
from stanal.messages import filtered, log, quietly

Part = TypeVar("Part")
Result = TypeVar("Result")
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

        shared = submit(_unpacked, pickle.dumps(work), __version__)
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
    if version != __version__:
        raise InputError(f"A worker has stanal {__version__}. Install stanal {version} there.")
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
            f"its workers are running, have stanal {__version__}, and have memory to spare."
        ) from error
