"""Time and memory of one transductive fit and batch, on a pair of newsgroups and on ten times it.

Each run is a process of its own. The large pool has posts from all twenty groups, split into two
classes, so its vocabulary grows as a real one would. Its posts are longer than the pair's, so
ratios are to a tenth of it.
"""

import multiprocessing
import resource
import time

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import STANAL, arguments, cpu_seconds, figures, publish, run

PAIR, LABELS = ("rec.motorcycles", "rec.sport.baseball"), 30


def pools(posts):
    """The corpus has 18,846 posts, so the larger pool has some twice, with a line added."""
    pair = posts[posts["label"].isin(PAIR)]
    extra = posts.sample(10 * len(pair) - len(posts), random_state=0)
    large = pd.concat([posts, extra.assign(text=extra["text"] + "\nagain")])
    large["label"] = np.where(large["label"].str.match("comp|sci|misc"), "technical", "other")
    tenth = large.sample(len(pair), random_state=0)
    for name, pool in {"pair": pair, "tenth": tenth, "large": large}.items():
        pool = pool.sample(frac=1, random_state=0, ignore_index=True)
        yield name, pool[["text"]].assign(label=pool["label"].where(pool.index < LABELS))


def in_python(path):
    """From texts to a batch. Importing is left out."""
    from stanal import HierarchicalNaiveBayes

    pool = pd.read_json(path, lines=True)
    model = HierarchicalNaiveBayes(vectorizer="counts", transductive=True, random_state=0)
    start = time.perf_counter(), cpu_seconds()
    model.fit(pool["text"], pool["label"]).select(None, 10)
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return {
        "seconds": time.perf_counter() - start[0],
        "cpu_seconds": cpu_seconds() - start[1],
        "peak_mb": max(resource.getrusage(who).ru_maxrss for who in whose) / 2**10,
    }


def as_command(path):
    options = "--model", "naive-bayes", "--transductive", "--out", path.with_name("batch.csv")
    return figures(run(*STANAL, "select", path, *options))


if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as fresh:
        for name, pool in pools(load(given.corpora, "20newsgroups")):
            path = given.work / "posts.jsonl"
            pool.to_json(path, orient="records", lines=True)
            for way in (in_python, as_command):
                about = {"way": way.__name__, "pool": name, "posts": len(pool)}
                rows.append(about | fresh.apply(way, (path,)))
    table = pd.DataFrame(rows).set_index(["way", "pool", "posts"]).round(2)
    ratios = table.div(table.xs("tenth", level="pool").droplevel("posts"), level="way").round(1)
    publish(table.join(ratios.add_suffix("_ratio")).reset_index(), "naive_bayes_scaling")
