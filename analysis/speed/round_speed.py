"""One whole `stanal select` process on 8,000 reviews with 500 labels, against the peers' way."""

import compileall
import sys
import uuid
from pathlib import Path

import pandas as pd

import stanal
from analysis.corpora import load
from analysis.measuring import (
    STANAL,
    Cost,
    arguments,
    figures,
    partly_labelled,
    publish,
    run,
    write_pool,
)

LABELS, BATCH, REPEATS = 500, 10, 5
PEER = "bootstrap and BatchBALD"
WARMING = "an untimed round, which leaves the vectors and the neighbours in the cache"


def costs(corpus: pd.DataFrame, work: Path, seed: int) -> dict[str, Cost]:
    frame, out = partly_labelled(corpus, LABELS, seed), work / "batch.csv"
    frame.loc[len(frame) - 1, "text"] += f" {uuid.uuid4().hex}"  # so no cache has seen this pool
    earlier = frame.assign(label=frame["label"][: LABELS - BATCH])
    first, pool = write_pool(earlier, work / "first.csv"), write_pool(frame, work / "pool.csv")
    peer = [sys.executable, Path(__file__).with_name("peer_round.py")]
    default = [*STANAL, "select", "--out", out]
    ours = [*default, "--features=tfidf"]
    commands = {
        "stanal, first round": [*ours, first],
        "stanal, later round": [*ours, pool],
        "stanal, later round, method=approximate": [*ours, pool, "--set", "method=approximate"],
        WARMING: [*default, first],
        "stanal with embeddings, later round": [*default, pool],
        PEER: [*peer, "batchbald", pool, out],
        "margin": [*peer, "margin", pool, out],
    }
    if seed == 0:  # it takes minutes, since every text is new to the cache of vectors
        unseen = earlier.assign(text=earlier["text"] + f" {uuid.uuid4().hex[:8]}")
        unseen_pool = write_pool(unseen, work / "unseen.csv")
        commands["stanal with embeddings, first round"] = [*default, unseen_pool]
    found = {}
    for way, command in commands.items():
        found[way] = run(*command)
        out.unlink()
    del found[WARMING]
    return found


if __name__ == "__main__":
    given = arguments(__doc__)
    run(*STANAL, "doctor")
    compileall.compile_dir(Path(stanal.__file__).parent, quiet=1)  # as pip has done for the peer
    corpus = load(given.corpora, "multi_domain_sentiment")
    rows = [
        {"way": way, **figures(cost)}
        for seed in range(REPEATS)
        for way, cost in costs(corpus, given.work, seed).items()
    ]
    table = pd.DataFrame(rows).groupby("way", sort=False).median()
    table["speed_ratio"] = table["seconds"][PEER] / table["seconds"]
    publish(table.reset_index(), "round_speed")
