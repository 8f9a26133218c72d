"""Carry out a study's runs, here or on a cluster, keeping each result as soon as it is in."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import joblib
import psutil
import sklearn

from stanal.arrays import Json
from stanal.cores import one_core
from stanal.errors import InputError, StanError
from stanal.formats.atomic import write_bytes
from stanal.messages import log, progress, quietly
from stanal.studies.corpus import Corpus
from stanal.studies.fingerprint import code_fingerprint, fingerprint

FORMAT = 2  # of the files in runs/
_FEWEST_FORECAST = 30  # fits; a smaller study would be over soon after its trials


class Run(NamedTuple):
    """`function(corpus, *arguments)` returns plain values, and depends on nothing else."""

    about: Json  # the columns that tell its results from other runs'
    function: Callable[..., Json]
    arguments: tuple[object, ...]
    fits: int = 1
    trial: "Run | None" = None  # a short one to time, if this one is long

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self.about.items() if value != "")


class Outcome(NamedTuple):
    run: Run
    result: Json | None
    error: str | None = None


Attempt = tuple[int, Json | None, str | None]  # a run's index, and its result or its error
Finished = Iterator[Attempt]


def carry_out(
    corpus: Corpus, runs: list[Run], out: Path | None, n_jobs: int, scheduler: str | None
) -> list[Outcome]:
    """In the order of `runs`. A result is named by a hash of all that went into it."""
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int) or n_jobs == 0:
        raise InputError(f"n_jobs must be 1 or more, or -1 for every core, not {n_jobs!r}.")
    code = code_fingerprint()
    paths = [None] * len(runs) if out is None else _paths(corpus, runs, code, out / "runs")
    outcomes = [Outcome(run, _recall(path)) for run, path in zip(runs, paths, strict=True)]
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
            outcomes[index] = Outcome(runs[index], result, error)
            if error:
                log.warning(f"Warning: a run failed ({runs[index]}): {error}")
            elif path := paths[index]:
                write_bytes(path, json.dumps({"format": FORMAT, "result": result}).encode())
            advance(1)
    if all(outcome.error for outcome in outcomes):
        raise InputError(f"Every run of the study failed. The first said: {outcomes[0].error}")
    return outcomes


def _work_ahead(runs: list[Run], start: Callable[[dict[int, Run]], Finished]) -> float | None:
    """In seconds, from a trial of the middle run of each model, pooling and strategy."""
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
    found = [result for _, result, _ in start(trials) if result]
    return sum(result["seconds"] for result in found) if found else None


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
    features = {name: fingerprint(X) for name, X in corpus.inputs.items()}
    common = (FORMAT, code, sklearn.__version__, rows)
    recipes = [
        (common, features[run.about["model"]], run.function.__name__, run.arguments) for run in runs
    ]
    return [folder / f"{fingerprint(recipe)}.json" for recipe in recipes]


def _recall(path: Path | None) -> Json | None:
    try:
        return json.loads(path.read_bytes())["result"] if path else None
    except (OSError, ValueError, KeyError, TypeError):  # absent or damaged: do it again
        return None


def _attempt(corpus: Corpus, index: int, run: Run, code: str, parent: int | None = None) -> Attempt:
    if parent is not None and parent != os.getpid():
        _end_with(parent)
    if not _has_code(code):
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
def _has_code(code: str) -> bool:
    """Reading the sources for every run would take as long as a small fit."""
    return code_fingerprint() == code


@cache
def _end_with(parent: int) -> None:
    """A worker whose study was killed has nobody to hand its result to."""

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
    with client:
        if not client.nthreads():
            log.info("Waiting for the cluster's first worker...")
            client.wait_for_workers(1)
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
