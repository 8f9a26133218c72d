"""Does the interval of `stanal status` cover the model's accuracy on new texts?"""

import io
import re
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pandas as pd

from analysis.corpora import load
from analysis.measuring import arguments, partly_labelled, publish, write_pool
from stanal.cli import main

RUNS, POOL, ROUNDS = 100, 1000, [["--batch=30"], ["--batch=50"], ["--batch=0", "--audit=100"]]


def stanal(*words: object) -> str:
    """The command, run in this process to save starting a thousand."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as messages:
        try:
            main(list(map(str, words)))
        except SystemExit as end:
            if end.code:
                raise RuntimeError(messages.getvalue()) from end
    return out.getvalue()


def one_job(corpus: pd.DataFrame, seed: int, work: Path) -> dict[str, float]:
    frame = partly_labelled(corpus, 0, seed)
    pool, new = write_pool(frame[:POOL], work / "pool.csv"), frame[POOL:]
    common = [pool, "--seed", seed, "--set", "method=approximate", "--labels", work / "labels.csv"]
    common.append("--features=tfidf")
    given = pd.DataFrame(columns=["id", "label", "role", "stanal_stamp"])
    for options in ROUNDS:
        given.to_csv(work / "labels.csv")
        batch = pd.read_csv(io.StringIO(stanal("select", *common, *options)))
        batch["label"] = batch["id"].map(frame.set_index("id")["truth"])
        given = pd.concat([given, batch[given.columns]])
    given.to_csv(work / "labels.csv")
    found = re.search(r"Accuracy: (.*)% \(90% interval (.*)% to (.*)%\)", stanal("status", *common))

    # The model that was judged, on texts that were never in the pool.
    given[~given["id"].isin(given["id"][given["role"] == "audit"])].to_csv(work / "labels.csv")
    stanal("fit", *common, "--out", work / "model.nc")
    predictions = stanal("predict", work / "model.nc", write_pool(new, work / "new.csv"))
    predicted = pd.read_csv(io.StringIO(predictions), dtype=str)["prediction"]
    figures = dict(zip(["estimate", "low", "high"], map(float, found.groups()), strict=True))
    return figures | {"truth": 100 * (predicted.to_numpy() == new["truth"].to_numpy()).mean()}


if __name__ == "__main__":
    given = arguments(__doc__)
    corpus = load(given.corpora, "sentiment_sentences").drop_duplicates("text")
    runs = pd.DataFrame([one_job(corpus, seed, given.work) for seed in range(RUNS)])
    covered = runs["truth"].between(runs["low"], runs["high"]).sum()
    publish(
        [{"runs": RUNS, "covered": covered, **runs.mean().add_prefix("mean_")}], "audit_coverage"
    )
