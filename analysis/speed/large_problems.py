"""`stanal select` with many classes, many labels and a million texts."""

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import STANAL, arguments, figures, partly_labelled, publish, run, write_pool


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
    pool, model = given.work / "pool.csv", given.work / "model.nc"

    def measure(problem: str, *command: object) -> None:
        cost = run(*STANAL, *command, "--out", given.work / "out.csv")
        approximate = "approximation takes over" in cost.messages
        rows.append({"problem": problem, "command": command[0], **figures(cost)})
        rows[-1]["approximate"] = approximate

    for corpus, labels in [("banking77", 1000), ("fudan_mtl16", 10_000)]:
        write_pool(partly_labelled(load(given.corpora, corpus), labels), pool)
        measure(f"{corpus}, {labels} labels", "select", pool)
    for count in (100_000, 1_000_000):
        write_pool(many_texts(load(given.corpora, "sentiment_sentences"), count), pool)
        if count == 100_000:
            run(*STANAL, "fit", pool, "--out", model)
        measure(f"{count} texts", "select", pool)
        measure(f"{count} texts", "predict", model, pool)
    publish(rows, "large_problems")
