"""Carry out a study's runs, here or on a cluster, keeping each result as soon as it is in."""

import hashlib
import inspect
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import psutil
import sklearn
from scipy import sparse

from stanal import __version__
from stanal.arrays import Json
from stanal.cores import connected, one_core
from stanal.errors import InputError, StanError
from stanal.formats.output import write_bytes
from stanal.messages import log, progress, quietly
from stanal.studies.corpus import Corpus

FORMAT = 3  # of the files in runs/
# Raise this with any change that can move a result. Stored runs are then made again.
RESULTS_VERSION = 4
_FEWEST_FORECAST = 30  # fits; a smaller study would be over soon after its trials


Attempt = tuple[int, Json | None, str | None]  # a run's index, and its result or its error
Finished = Iterator[Attempt]


class Run(NamedTuple):
    """`function(corpus, *arguments)` returns plain values, and depends on nothing else."""

    about: Json  # the columns that tell its results from other runs'
    function: Callable[..., Json]
    arguments: tuple[object, ...]
    fits: int = 1
    trial: "Run | None" = None  # a short one to time, if this one is long

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self.about.items() if value != "")


class RunOutcome(NamedTuple):
    run: Run
    result: Json | None
    error: str | None = None


def carry_out(
    corpus: Corpus, runs: list[Run], out: Path | None, n_jobs: int, scheduler: str | None
) -> list[RunOutcome]:
    """Make the runs that are not stored yet, and give all outcomes in the order of `runs`.

    A result's file is named by a hash of all that went into it.
    """
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int) or n_jobs == 0:
        raise InputError(f"n_jobs must be 1 or more, or -1 for every core, not {n_jobs!r}.")
    code = _code_version()
    paths = [None] * len(runs) if out is None else _paths(corpus, runs, code, out / "runs")
    outcomes = [RunOutcome(run, _recall(path)) for run, path in zip(runs, paths, strict=True)]
    waiting = {i: outcome.run for i, outcome in enumerate(outcomes) if outcome.result is None}
    done = len(runs) - len(waiting)
    log.info(f"{len(runs)} runs, of which {done} are already done.")
    if not waiting:
        return outcomes

    def start(some: dict[int, Run]) -> Finished:
        if scheduler:
            return _on_cluster(corpus, some, code, scheduler)
        return _here(corpus, some, code, n_jobs)

    if seconds := _work_ahead(list(waiting.values()), start):
        jobs = 1 if scheduler else min(joblib.effective_n_jobs(n_jobs), len(waiting))
        shared = " of one core's time, which the workers share" if scheduler else ""
        log.info(f"They should take about {_in_words(seconds / jobs)}{shared}.")
    with progress(len(runs), "runs done", done) as advance:
        for index, result, error in start(waiting):
            outcomes[index] = RunOutcome(runs[index], result, error)
            if error:
                log.warning(f"Warning: a run failed ({runs[index]}): {error}")
            elif path := paths[index]:
                write_bytes(path, json.dumps({"format": FORMAT, "result": result}).encode())
            advance(1)
    if all(outcome.error for outcome in outcomes):
        raise InputError(f"Every run of the study failed. The first said: {outcomes[0].error}")
    return outcomes


def _code_version() -> str:
    return f"{__version__} {RESULTS_VERSION}"


def _work_ahead(runs: list[Run], start: Callable[[dict[int, Run]], Finished]) -> float | None:
    """Forecast the seconds of work, from a trial run of each model, pooling and strategy."""
    if sum(run.fits for run in runs) < _FEWEST_FORECAST:
        return None
    kinds: dict[object, list[Run]] = {}
    for run in runs:
        kind = tuple(map(run.about.get, ("model", "pooling", "strategy")))
        kinds.setdefault(kind, []).append(run)
    trials = {}
    for index, alike in enumerate(kinds.values()):
        middle = alike[len(alike) // 2]
        trial = middle.trial or middle
        times = sum(run.fits for run in alike) / trial.fits
        trials[index] = Run(middle.about, _timed, (trial, times))
    timings = [result for _, result, _ in start(trials) if result]
    return sum(result["seconds"] for result in timings) if timings else None


def _timed(corpus: Corpus, run: Run, times: float) -> Json:
    run.function(corpus, *run.arguments)  # the first time, it also imports and compiles
    start = time.perf_counter()
    run.function(corpus, *run.arguments)
    return {"seconds": times * (time.perf_counter() - start)}


def _in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{max(round(seconds, -1), 10):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.0f} hours"


def _paths(corpus: Corpus, runs: list[Run], code: str, folder: Path) -> list[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Choose another."
        ) from error
    # Estimators and their features are hashed with the runs that use them, so that adding a model
    # redoes no other.
    rows = fingerprint([corpus.labels, corpus.classes, corpus.domains, corpus.keys])
    features = {name: fingerprint(corpus.features(name)) for name in corpus.datasets}
    common = (FORMAT, code, sklearn.__version__, rows)
    recipes = [
        (common, features[run.about["model"]], run.function.__name__, run.arguments) for run in runs
    ]
    return [folder / f"{fingerprint(recipe)}.json" for recipe in recipes]


def _recall(path: Path | None) -> Json | None:
    try:
        return _migrated(json.loads(path.read_bytes())) if path else None
    except (OSError, ValueError, KeyError, TypeError):  # absent or damaged: do it again
        return None


def _migrated(stored: Json) -> Json:
    """Give a run's result in the present format. Before 3, it had one curve for all classes."""
    portrait = stored["result"].get("portrait") or {}
    if stored["format"] < 3 and (curve := portrait.get("calibration")):
        curves = [curve | {"name": "The likeliest class"}]
        portrait["calibration"] = {"curves": curves, "classes": 1, "error": curve["error"]}
    return stored["result"]


def _attempt(corpus: Corpus, index: int, run: Run, code: str, parent: int | None = None) -> Attempt:
    if parent is not None and parent != os.getpid():
        _end_with(parent)
    if code != _code_version():
        refusal = "Its worker has other code than the study. Install the same stanal there."
        return index, None, refusal
    try:
        # One thread everywhere, so that rounding, and so each draw, is the same on every backend.
        with quietly(), one_core():
            return index, run.function(corpus, *run.arguments), None
    except Exception as error:
        plain = isinstance(error, InputError | StanError)
        return index, None, str(error) if plain else f"{type(error).__name__}: {error}"


@cache
def _end_with(parent: int) -> None:
    """End this worker when its study does, since it then has nobody to hand a result to."""

    def watch() -> None:
        while psutil.pid_exists(parent):
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _here(corpus: Corpus, runs: dict[int, Run], code: str, n_jobs: int) -> Finished:
    def start(indices: list[int]) -> Finished:
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        return parallel(
            joblib.delayed(_attempt)(corpus, i, runs[i], code, os.getpid()) for i in indices
        )

    left = dict.fromkeys(runs)
    while left:
        try:
            for finished in start(list(left)):
                del left[finished[0]]
                yield finished
        except BrokenProcessPool:  # a worker died; whose run killed it shows when they go alone
            for index in list(left)[: joblib.effective_n_jobs(n_jobs)]:
                del left[index]
                try:
                    yield from start([index])
                except BrokenProcessPool:
                    yield index, None, "Its process died, perhaps for want of memory."


def _on_cluster(corpus: Corpus, runs: dict[int, Run], code: str, scheduler: str) -> Finished:
    with connected(scheduler) as client:
        import distributed

        [shared] = client.scatter([corpus], broadcast=True, hash=False)
        futures = {
            client.submit(
                partial(_attempt, index=index, run=run, code=code), shared, pure=False
            ): index
            for index, run in runs.items()
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:  # the worker died, or lacks stanal
                yield futures[future], None, f"{type(error).__name__}: {error}"


def fingerprint(value: object) -> str:
    """Hash a value by what it holds, and not by how it came to be."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(len(piece).to_bytes(8, "little"))
        digest.update(piece)
    return digest.hexdigest()[:24]


def _pieces(value: object) -> Iterator[bytes]:
    """Yield a value's parts as bytes. A pickle would also tell which strings are one object."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | bytes | type | None):
        yield ascii(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, np.ndarray):
        yield from _pieces(value.tolist())
    elif isinstance(value, list | tuple) and all(type(item) is str for item in value):
        yield ascii(list(value)).encode()
    elif isinstance(value, list | tuple):
        yield b"%d items" % len(value)
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, frozenset):
        yield from _pieces(sorted(value))
    elif isinstance(value, Mapping):
        yield from _pieces(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, sparse.sparray | sparse.spmatrix):
        rows = value.tocsr()
        yield from _pieces((rows.shape, rows.data, rows.indices, rows.indptr))
    elif is_dataclass(value):
        yield from _pieces((type(value), [getattr(value, each.name) for each in fields(value)]))
    elif hasattr(value, "get_params"):
        yield from _pieces((type(value), value.get_params(deep=False)))
        with suppress(OSError, TypeError):  # a user's own class, unless it was typed at a prompt
            yield inspect.getsource(type(value)).encode()
    else:
        yield joblib.hash(value, hash_name="sha1").encode()
