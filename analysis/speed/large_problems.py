"""`stanal select` with many labels, and a million texts beside an earlier release."""

import shutil
import sys

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import (
    STANAL,
    arguments,
    figures,
    git,
    partly_labelled,
    publish,
    run,
    write_pool,
)

RELEASE = "d6d921e"  # it had no pool, and picked without influence


def many_texts(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """Real sentences with 300 labels, then halves of them joined at random."""
    frame = partly_labelled(frame, 300)
    words = frame["text"].str.split()
    starts, ends = (
        np.array([" ".join(w[: len(w) // 2] if first else w[len(w) // 2 :]) for w in words], object)
        for first in (True, False)
    )
    a, b = np.random.default_rng(0).integers(len(frame), size=(2, count - len(frame)))
    made = pd.DataFrame(
        {"text": starts[a] + " " + ends[b], "domain": frame["domain"].to_numpy()[a]}
    )
    return pd.concat([frame, made.assign(id="m" + made.index.astype(str))])


if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    work = given.work.absolute()
    pool, model, out = work / "pool.csv", work / "model.nc", work / "out.csv"
    git("archive", "--output", str(work / "release.tar"), RELEASE).check_returncode()
    shutil.unpack_archive(work / "release.tar", work / RELEASE, filter="data")
    released = ["env", f"PYTHONPATH={work / RELEASE}", sys.executable, "-P", "-m", "stanal"]
    versions = {"today": STANAL, RELEASE: released}

    def measure(problem: str, version: str, *command: object) -> None:
        cost = run(*versions[version], *command, "--out", out)
        rows.append({"problem": problem, "version": version, "command": command[0]} | figures(cost))
        out.unlink()

    write_pool(partly_labelled(load(given.corpora, "fudan_mtl16"), 10_000), pool)
    measure("fudan_mtl16, 10,000 labels", "today", "select", pool)
    texts = many_texts(load(given.corpora, "sentiment_sentences"), 1_000_000)
    some = write_pool(texts.head(100_000), work / "some.csv")
    write_pool(texts, pool)
    for version, stanal in versions.items():
        model.unlink(missing_ok=True)
        run(*stanal, "fit", some, "--out", model)
        measure("a million texts", version, "select", pool)
        measure("a million texts", version, "predict", model, pool)
    publish(rows, "large_problems")
