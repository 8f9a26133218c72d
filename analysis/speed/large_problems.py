"""`stanal select` with many labels, and on a million texts."""

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import (
    STANAL,
    arguments,
    figures,
    partly_labelled,
    publish,
    run,
    write_pool,
)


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
    pool, out = work / "pool.csv", work / "out.csv"

    def measure(problem: str, *command: object) -> None:
        cost = run(*STANAL, *command, "--out", out)
        rows.append({"problem": problem, "command": command[0]} | figures(cost))
        out.unlink()

    write_pool(partly_labelled(load(given.corpora, "fudan_mtl16"), 10_000), pool)
    measure("fudan_mtl16, 10,000 labels", "select", pool, "--features=tfidf")
    texts = many_texts(load(given.corpora, "sentiment_sentences"), 1_000_000)
    write_pool(texts, pool)
    measure("a million texts", "select", pool)
    publish(rows, "large_problems")
