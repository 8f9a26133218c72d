"""What the scripts share: their arguments, their result tables, and timing a whole process."""

import argparse
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.corpora import RESULTS

STANAL = [sys.executable, "-m", "stanal"]
CODE = ["stanal", "stan", "analysis", ":!analysis/results"]  # all that a figure can depend on


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with its children's
    peak_mb: float  # of the largest process
    messages: str


def git(*arguments: str) -> subprocess.CompletedProcess:
    return subprocess.run(
        ["git", *arguments], cwd=RESULTS.parent.parent, capture_output=True, text=True
    )


@cache
def commit() -> str:
    """The last that changed the code, with a plus if the code has been edited since."""
    last = git("log", "-1", "--format=%h", "--", *CODE).stdout.strip()
    return last + "+" * bool(git("status", "--porcelain", "--", *CODE).stdout)


def arguments(description: str, corpora: bool = True) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if corpora:
        parser.add_argument("corpora", type=Path, help="the folder of corpora")
    work = Path("build", commit(), Path(sys.argv[0]).stem)  # so that only this code resumes from it
    parser.add_argument("--work", type=Path, default=work, help="for files made on the way")
    parser.add_argument("--jobs", type=int, default=-1, help="runs at once, where there are many")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    return given


def publish(table: pd.DataFrame | list[dict], name: str) -> None:
    table = pd.DataFrame(table).round(4)
    RESULTS.mkdir(exist_ok=True)
    table.assign(commit=commit()).to_csv(RESULTS / f"{name}.csv", index=False)
    print(table.to_string(index=False, max_rows=200))


def run(*command: object) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(messages)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes, messages)


def cpu_seconds():
    """Of this process and its finished children."""
    return sum(os.times()[:4])


def figures(cost: Cost) -> dict[str, float]:
    return {name: round(getattr(cost, name), 1) for name in Cost._fields[:3]}


def partly_labelled(frame: pd.DataFrame, labels: int, seed: int = 0) -> pd.DataFrame:
    """Shuffled, with ids, and with the labels of all but the first rows moved to `truth`."""
    frame = frame.sample(frac=1, random_state=seed, ignore_index=True)
    shown = frame["label"].where(np.arange(len(frame)) < labels)
    return frame.assign(id="r" + frame.index.astype(str), truth=frame["label"], label=shown)


def write_pool(frame: pd.DataFrame, path: Path) -> Path:
    frame[["id", "domain", "text", "label"]].to_csv(path, index=False, lineterminator="\r\n")
    return path


def quick_model(learner):
    """Give an estimator with the fit that the learner picks by."""
    from sklearn.base import clone

    from stanal.estimators.base import with_fit

    return with_fit(clone(learner.estimator), learner.quick_fit)
