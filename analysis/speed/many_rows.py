"""`stanal predict` on one million and ten million short texts, beside pandas and scikit-learn."""

import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

from analysis.corpora import load
from analysis.measuring import STANAL, arguments, figures, publish, run, write_pool
from analysis.speed.large_problems import many_texts

MILLION = 1_000_000
RUNS = [*((MILLION, ending) for ending in ("csv", "jsonl", "parquet")), (10 * MILLION, "csv")]
PEER = """
import pickle, sys
import pandas as pd
model = pickle.load(open(sys.argv[1], "rb"))
for number, part in enumerate(pd.read_csv(sys.argv[2], chunksize=10_000, keep_default_na=False)):
    proba = pd.DataFrame(model.predict_proba(part["text"]), part["id"])
    proba.to_csv(sys.argv[3], mode="a", header=not number)
"""


def write_inputs(corpora: Path, work: Path) -> None:
    """The file of JSON Lines has no ids, so that stanal makes them."""
    texts = many_texts(load(corpora, "sentiment_sentences"), 10 * MILLION)
    write_pool(some := texts.head(20_000), work / "some.csv")
    texts = texts[["id", "domain", "text"]].reset_index(drop=True)
    texts.to_csv(work / f"{len(texts)}.csv", index=False)
    (texts := texts.head(MILLION)).to_csv(work / f"{MILLION}.csv", index=False)
    texts.drop(columns="id").to_json(work / f"{MILLION}.jsonl", orient="records", lines=True)
    texts.to_parquet(work / f"{MILLION}.parquet")
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2)
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2)
    features, known = make_union(words, runs).fit(some["text"]), some.dropna(subset="label")
    classifier = LogisticRegression().fit(features.transform(known["text"]), known["label"])
    (work / "peer.pickle").write_bytes(pickle.dumps(make_pipeline(features, classifier)))


if __name__ == "__main__":
    given = arguments(__doc__)
    work, model = given.work, given.work / "model.nc"
    with ProcessPoolExecutor(1, get_context("spawn")) as process:  # children inherit a peak
        process.submit(write_inputs, given.corpora, work).result()
    run(*STANAL, "fit", work / "some.csv", "--features=tfidf", "--out", model)
    peer = run(
        sys.executable, "-c", PEER, work / "peer.pickle", work / f"{MILLION}.csv", work / "p"
    )
    rows = [{"way": "pandas and scikit-learn", "rows": MILLION, "format": "csv"} | figures(peer)]
    for count, ending in RUNS:
        out = work / f"out.{ending}"
        cost = run(*STANAL, "predict", model, work / f"{count}.{ending}", "--out", out)
        rows.append({"way": "stanal", "rows": count, "format": ending} | figures(cost))
        out.unlink()
    table = pd.DataFrame(rows)
    pace = table["rows"] / table["seconds"]
    publish(table.assign(speed_ratio=pace / pace[0]), "many_rows")
