"""Seconds from an answer to the next text on the served page, with five coders at once.

Each coder is a page in headless Chromium on the same machine, and answers about once a second. The
wait runs from the click until the next text is painted. A sixth page keeps the progress open, which
takes a process of its own. The job starts
from 300 labels. The peer is what a loop waits that fits after each answer: scikit-learn on tf-idf,
or CRFsuite, with the pool's scores.
"""

import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import sync_playwright
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from analysis.corpora import load
from analysis.labels.tagging import PENALTIES, crfsuite, sentences
from analysis.measuring import STANAL, arguments, partly_labelled, publish, write_pool

CODERS, ANSWERS, LABELS = 5, 60, 300
PROGRESS = "stanal.web.progress"
# Resident memory without the progress and with it, and the latter with shared libraries once.
MEMORY = "labelling_mb", "with_progress_mb", "shared_once_mb"
# It gives the true class, after a search if there are many. It accepts any suggested spans.
CODER = """async ([truth, count]) => {
  const [main, waits] = [document.querySelector("main"), []];
  const pause = () => new Promise((done) => setTimeout(done, 250 + 500 * Math.random()));
  while (waits.length < count) {
    const name = truth[main.querySelector(".paper").textContent];
    await pause();
    const field = main.querySelector("[type=search]");
    if (field) Object.assign(field, {value: name}).dispatchEvent(new Event("input"));
    await pause();
    const names = [...main.querySelectorAll(".name")];
    const shown = new Promise((go) => new MutationObserver(go).observe(main, {childList: true}));
    const start = performance.now();
    (names.find((each) => each.textContent === name) ?? main.querySelector(".main")).click();
    await shown;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    waits.push((performance.now() - start) / 1000);
  }
  window.waits = waits;
}"""


def classes_job(corpora: Path, corpus: str, work: Path) -> tuple[list, dict, float]:
    frame = partly_labelled(load(corpora, corpus), LABELS)
    words, start = TfidfVectorizer().fit_transform(frame.text), time.perf_counter()
    LogisticRegression(C=100).fit(words[:LABELS], frame.truth[:LABELS]).predict_proba(words)
    seconds, pool = time.perf_counter() - start, write_pool(frame, work / "pool.csv")
    options = [pool, "--classes", ",".join(sorted({*frame.truth})), "--out", work / "page.csv"]
    return options, dict(zip(frame.text, frame.truth, strict=True)), seconds


def tags_job(corpora: Path, corpus: str, work: Path) -> tuple[list, dict, float]:
    (X, y), start = sentences(corpora, corpus), time.perf_counter()
    crfsuite(X[:LABELS], y[:LABELS], X, PENALTIES[0])
    seconds, shown = time.perf_counter() - start, [*y[:LABELS], *("_" * len(s) for s in X[LABELS:])]
    blocks = ("".join(map("{}\t{}\n".format, *pair)) for pair in zip(X, shown, strict=True))
    (work / "pool.conll").write_text("\n".join(blocks))
    return [work / "pool.conll", "--out", work / "page.jsonl"], {}, seconds


def megabytes(server: psutil.Process) -> np.ndarray:
    """Give the MEMORY. A child that is about to start a program counts as its parent."""
    sizes = {}
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            words, memory = process.cmdline(), process.memory_full_info()
            sizes[*words,] = [memory.rss * (PROGRESS not in words), memory.rss, memory.pss]
    return np.sum([*sizes.values()], axis=0) / 2**20


def session(browser, options: list, truth: dict) -> dict:
    options[-1].unlink(missing_ok=True)
    words = [*STANAL, "serve", *map(str, options), "--port=0", "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        link, pages, peak = server.stdout.readline().strip(), [], np.zeros(len(MEMORY))
        for number in range(CODERS + 1):
            pages.append(page := browser.new_context().new_page())
            page.goto(link)
            page.get_by_label("Your name").fill(f"coder {number}")
            page.keyboard.press("Enter")
            page.wait_for_selector(".paper")
        pages.pop().keyboard.press("p")
        for page in pages:
            page.evaluate(f"(given) => void ({CODER})(given)", [truth, ANSWERS])
        while not all(waits := [page.evaluate("window.waits") for page in pages]):
            peak = np.maximum(peak, megabytes(psutil.Process(server.pid)))
            time.sleep(0.5)
        server.terminate()
    for context in browser.contexts:
        context.close()
    median, most, longest = np.quantile(waits, [0.5, 0.95, 1])
    memory = dict(zip(MEMORY, peak.round(), strict=True))
    return {"median": median, "95%": most, "longest": longest, **memory}


if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    jobs = {"multi_domain_sentiment": classes_job, "banking77": classes_job, "conll2003": tags_job}
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for corpus, job in jobs.items():
            options, truth, peer = job(given.corpora, corpus, given.work)
            found = session(chromium, options, truth)
            rows.append({"corpus": corpus, **found, "peer": peer, "to_peer": found["95%"] / peer})
    publish(pd.DataFrame(rows), "page_speed")
