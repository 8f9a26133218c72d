"""The logistic model's approximation against NUTS, at sizes where both run."""

import numpy as np
from scipy import stats
from sklearn.metrics import log_loss

from analysis.corpora import load
from analysis.labels.protocol import class_names
from analysis.measuring import arguments, cpu_seconds, partly_labelled, publish
from stanal import HierarchicalLogistic, Learner

PROBLEMS = [  # the last entry says whether the classes' names serve as descriptions
    ("fudan_mtl16", 1000, "tfidf", False),
    ("multi_domain_sentiment", 500, "tfidf", False),
    ("sentiment_sentences", 300, "embeddings+tfidf", False),
    ("ag_news", 100, "embeddings+tfidf", True),
    ("20newsgroups", 200, "tfidf", False),
    ("banking77", 150, "tfidf", True),
    ("20newsgroups", 80, "tfidf", False),
    ("banking77", 80, "embeddings+tfidf", False),
]

if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    for corpus, labels, features, named in PROBLEMS:
        frame = partly_labelled(load(given.corpora, corpus).drop_duplicates("text"), labels)[:5000]
        test, classes = frame[labels:], sorted(set(frame["truth"]))
        row, errors = {"corpus": corpus, "labels": labels, "features": features}, []
        names = class_names(corpus, frame["truth"]) if named else None
        for method in ("approximate", "nuts"):
            estimator = HierarchicalLogistic(
                vectorizer=features, classes=classes, method=method, descriptions=names
            )
            learner = Learner(estimator, frame["text"], domains=frame["domain"], random_state=0)
            learner.teach(np.arange(labels), frame["label"][:labels])
            learner.dataset.items(np.arange(1))  # the features are made before the clock starts
            start = cpu_seconds()
            model = learner.model
            row[f"{method}_cpu_seconds"] = cpu_seconds() - start
            proba = model.predict_proba(test["text"], test["domain"])
            row[f"{method}_accuracy"] = np.mean(model.classes_[proba.argmax(1)] == test["truth"])
            row[f"{method}_log_loss"] = log_loss(test["truth"], proba, labels=classes)
            errors.append(1 - (proba**2).sum(axis=1))
            posterior = model.to_arviz().posterior
            row[f"{method}_pool_share"] = float(
                posterior["block_fraction"].sel(block="pool").mean()
            )
            if named:
                weights = posterior["description_weight"]
                row[f"{method}_description_weight"] = float(weights.sum("hint").mean())
        checks = model.diagnostics_
        row |= {"rhat": checks.rhat, "ess": checks.ess, "divergences": checks.divergences}
        rows.append(row | {"rank_correlation": stats.spearmanr(*errors)[0]})
    publish(rows, "approximation")
