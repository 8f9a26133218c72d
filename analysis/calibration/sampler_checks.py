"""R-hat, effective draws and divergences of default fits on every corpus, at 300 labels."""

import time

from analysis.corpora import load
from analysis.measuring import arguments, partly_labelled, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes

CORPORA = [
    "multi_domain_sentiment",
    "fudan_mtl16",
    "sentiment_sentences",
    "youtube_spam",
    "sms_spam",
    "20newsgroups",
    "banking77",
]
MODELS = {
    "logistic": HierarchicalLogistic(vectorizer="tfidf", random_state=0),
    "naive-bayes": HierarchicalNaiveBayes(vectorizer="counts", random_state=0),
}

if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    for corpus in CORPORA:
        frame = partly_labelled(load(given.corpora, corpus), 300)[:5000]
        domains = frame["domain"] if frame["domain"].nunique() > 1 else None
        for name, model in MODELS.items():
            start = time.perf_counter()
            checks = model.fit(frame["text"], frame["label"], domains).diagnostics_._asdict()
            del checks["problems"]
            seconds = time.perf_counter() - start
            rows.append({"corpus": corpus, "model": name, **checks, "seconds": seconds})
    publish(rows, "sampler_checks")
