"""The logistic model's approximation against NUTS, at sizes where both run."""

import os

import numpy as np
from scipy import stats
from sklearn.metrics import log_loss

from analysis.corpora import load
from analysis.measuring import arguments, partly_labelled, publish
from stanal import HierarchicalLogistic

PROBLEMS = [
    ("fudan_mtl16", 1000, "tfidf"),
    ("multi_domain_sentiment", 500, "tfidf"),
    ("sentiment_sentences", 300, "embeddings"),
    ("20newsgroups", 200, "tfidf"),
    ("banking77", 150, "tfidf"),
]

if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    for corpus, labels, features in PROBLEMS:
        frame = partly_labelled(load(given.corpora, corpus).drop_duplicates("text"), labels)[:5000]
        test, classes = frame[labels:], sorted(set(frame["truth"]))
        row, errors = {"corpus": corpus, "labels": labels, "features": features}, []
        for method in ("approximate", "nuts"):
            model = HierarchicalLogistic(
                vectorizer=features, classes=classes, method=method, random_state=0
            ).set_params(iter_warmup=60, iter_sampling=250)
            start = sum(os.times()[:4])
            model.fit(frame["text"], frame["label"], frame["domain"])
            row[f"{method}_cpu_seconds"] = sum(os.times()[:4]) - start
            proba = model.predict_proba(test["text"], test["domain"])
            row[f"{method}_accuracy"] = np.mean(model.classes_[proba.argmax(1)] == test["truth"])
            row[f"{method}_log_loss"] = log_loss(test["truth"], proba, labels=classes)
            errors.append(1 - (proba**2).sum(axis=1))
        checks = model.diagnostics_
        row |= {"rhat": checks.rhat, "ess": checks.ess, "divergences": checks.divergences}
        rows.append(row | {"rank_correlation": stats.spearmanr(*errors)[0]})
    publish(rows, "approximation")
