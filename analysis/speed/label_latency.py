"""Seconds from a key to the next item in `stanal label`, while refits run in the background."""

import sys
import time

import numpy as np
import pexpect

from analysis.corpora import load
from analysis.measuring import arguments, partly_labelled, publish, write_pool

if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    for corpus, key in [("multi_domain_sentiment", "p"), ("banking77", "\r")]:
        pool = write_pool(
            partly_labelled(load(given.corpora, corpus), 300), given.work / "pool.csv"
        )
        (out := given.work / "labels.csv").unlink(missing_ok=True)
        words = ["-m", "stanal", "label", str(pool), "--out", str(out)]
        with pexpect.spawn(sys.executable, words, timeout=300) as terminal:
            terminal.delaybeforesend, waits = None, []
            terminal.expect(r"\x1b\[K\? ")
            for _ in range(60):
                time.sleep(0.3)
                start = time.perf_counter()
                terminal.send(key)
                terminal.expect(r"\x1b\[K\? ")
                waits.append(time.perf_counter() - start)
            terminal.sendeof()
            terminal.expect(pexpect.EOF)
        rows.append({"corpus": corpus, "median": np.median(waits), "longest": max(waits)})
    publish(rows, "label_latency")
