"""Both studies with their defaults, on 1,000 tweets of three classes in five domains."""

import re
import shutil
import uuid

from analysis.corpora import load
from analysis.measuring import STANAL, arguments, figures, partly_labelled, publish, run, write_pool

TEXTS, DOMAINS = 1000, 5

if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    corpus = load(given.corpora, "tweet_sentiment_8lang")
    corpus = corpus[corpus["domain"].isin(sorted(set(corpus["domain"]))[:DOMAINS])]
    for study in ("domains", "active"):
        frame = partly_labelled(corpus, TEXTS).head(TEXTS)
        frame.loc[:50, "text"] += f" {uuid.uuid4().hex}"  # so no cache has seen these features
        pool, out = write_pool(frame, given.work / "pool.csv"), given.work / study
        shutil.rmtree(out, ignore_errors=True)
        cost = run(*STANAL, "study", study, pool, "--features=tfidf", "--out", out)
        forecast = re.search(r"should take about (.*)\.", cost.messages)[1]
        found = figures(cost)  # without CPU seconds, since the workers are not waited for
        rows.append({"study": study, "seconds": found["seconds"], "forecast": forecast})
        rows[-1]["peak_mb"] = found["peak_mb"]
    publish(rows, "study_speed")
