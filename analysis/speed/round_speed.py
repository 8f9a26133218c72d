"""One whole `stanal select` process on 8,000 reviews with 500 labels, against the peers' way."""

import sys
from pathlib import Path

import pandas as pd

from analysis.corpora import load
from analysis.measuring import STANAL, arguments, figures, partly_labelled, publish, run, write_pool

if __name__ == "__main__":
    given = arguments(__doc__)
    frame = partly_labelled(load(given.corpora, "multi_domain_sentiment"), 500)
    pool, out = write_pool(frame, given.work / "pool.csv"), given.work / "batch.csv"
    peer = [sys.executable, Path(__file__).with_name("peer_round.py")]
    ours = [*STANAL, "select", pool, "--out", given.work / "ours.csv"]
    commands = {
        "stanal": ours,
        "stanal, method=approximate": [*ours, "--set", "method=approximate"],
        "bootstrap and BatchBALD": [*peer, "batchbald", pool, out],
        "margin": [*peer, "margin", pool, out],
    }
    run(*ours)  # compiles, if need be
    rows = [{"way": way, **figures(run(*c))} for _ in range(3) for way, c in commands.items()]
    table = pd.DataFrame(rows).groupby("way", sort=False).median()
    table["speed_ratio"] = table["seconds"]["bootstrap and BatchBALD"] / table["seconds"]
    publish(table.reset_index(), "round_speed")
