"""`stanal predict` with and without `--explain`, and how good the words are that it names."""

import re
import uuid
from pathlib import Path

import numpy as np
import pandas as pd

import stanal
from analysis.corpora import load
from analysis.measuring import STANAL, arguments, partly_labelled, publish, run, write_pool

LABELS, POOL, CHECKED = 300, 1500, 50
# The corpus, and the number of new texts for each kind of features.
TEXTS = {
    "short": ("banking77", {"tfidf": 10_000, "embeddings+tfidf": 3000}),
    "long": ("multi_domain_sentiment", {"tfidf": 6000, "embeddings+tfidf": 300}),
}


def share_of_best(model, rows: pd.DataFrame) -> float:
    """Compare the first word's weight with the heaviest of all, found by leaving out each."""
    first, best = [], []
    for text, domain in zip(rows["text"], rows["domain"], strict=True):
        words = set(re.findall(r"\w+(?:'\w+)*|[!?$]", text.lower()))
        patterns = (rf"(?<![\w']){w}(?![\w'])" if w[0].isalnum() else re.escape(w) for w in words)
        shorter = [re.sub(pattern, "", text, flags=re.IGNORECASE) for pattern in patterns]
        proba = model.predict_proba([text, *shorter], domain)
        proba = proba[:, proba[0].argmax()]
        odds = np.log(proba / (1 - proba))
        best.append((odds[0] - odds).max())
        first.append(max(model.explain([text], domain).loc[0, "weights"], default=0))
    return sum(first) / sum(best)


def measured(frame: pd.DataFrame, features: str, count: int, work: Path) -> dict[str, float]:
    pool, model = write_pool(frame[:POOL], work / "pool.csv"), work / f"{uuid.uuid4().hex}.nc"
    run(*STANAL, "fit", pool, f"--features={features}", "--out", model)
    new, costs = frame[POOL : POOL + count].assign(label=None), []
    for more in ([], ["--explain"]):
        unseen = new.assign(text=new["text"] + f" {uuid.uuid4().hex[:4]}")  # by the cache
        data = write_pool(unseen, work / "new.csv")
        costs.append(run(*STANAL, "predict", model, data, *more, "--out", work / "out.csv"))
    plain, explained = costs
    checked = new[new["text"].str.len() < 500][:CHECKED]
    return {
        "rows": len(new),
        "predict_seconds": plain.seconds,
        "explain_seconds": explained.seconds,
        "ratio": explained.seconds / plain.seconds,
        "predict_mb": plain.peak_mb,
        "explain_mb": explained.peak_mb,
        "share_of_best_word": share_of_best(stanal.load(model), checked),
    }


if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    for kind, (corpus, counts) in TEXTS.items():
        frame = partly_labelled(load(given.corpora, corpus).drop_duplicates("text"), LABELS)
        for features, count in counts.items():
            figures = measured(frame, features, count, given.work)
            rows.append({"texts": kind, "features": features, **figures})
    publish(rows, "explaining")
