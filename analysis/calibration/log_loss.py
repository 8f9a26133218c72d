"""Do the default probabilities beat those of `calibrate=False`, and the classes' base rates?

Each split has 600 test texts outside the pool, and random labels. The calibration's priors were
chosen on other splits of the first six corpora and of five more. The last two had no part in that.
"""

from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, HierarchicalNaiveBayes
from stanal.estimators.base import model_of, with_fit
from stanal.estimators.classifier import raw_items
from stanal.evaluation.metrics import METRICS
from stanal.messages import quietly

CORPORA = (
    *("sentiment_sentences", "multi_domain_sentiment", "youtube_spam", "ag_news"),
    *("tweet_emotion", "hate_definitions", "crisislex26", "tweet_sentiment_8lang"),
)
MODELS = {"logistic": HierarchicalLogistic(), "naive-bayes": HierarchicalNaiveBayes()}
ARMS = [  # a model, its features, and whether it is told the domains
    *(("logistic", features, True) for features in ("counts", "tfidf", "embeddings")),
    *(("naive-bayes", "counts", told) for told in (True, False)),
]
ROWS, TEST, LABELS, SPLITS = 2000, 600, (30, 100, 300), 8


def losses(
    folder: Path, corpus: str, name: str, features: str, told: bool, seed: int, sizes=LABELS
) -> list[dict]:
    """Score one split. A fit less its calibration is that of `calibrate=False`, draw for draw."""
    frame = load(folder, corpus).query("text.str.strip() != ''").drop_duplicates("text")
    frame = frame.sample(min(len(frame), ROWS), random_state=0).sample(frac=1, random_state=seed)
    frame = frame.assign(text=frame["text"].str[:2000], domain=frame["domain"] if told else "all")
    test, pool = frame[:TEST], frame[TEST:]
    classes, y = np.unique(frame["label"], return_inverse=True)
    estimator = clone(MODELS[name]).set_params(vectorizer=features, classes=list(classes))
    model, rows = model_of(estimator.set_params(random_state=seed)), []
    domains = pool["domain"] if frame["domain"].nunique() > 1 else None
    dataset = model.read(pool["text"], pool["label"], domains)
    for size in sizes:
        with quietly(silent=True):
            fit = model.fit_in_full(
                dataset, np.where(np.arange(len(pool)) < size, dataset.labels, None)
            )
            new = raw_items(
                with_fit(estimator, fit), test["text"], None if domains is None else test["domain"]
            )
            items = fit.items(new)
        rates = np.bincount(y[TEST : TEST + size], minlength=len(classes)) + 1
        found = {
            "default": fit.predictive.predict(items),
            "plain": fit.posterior.predict(items),
            "base_rates": np.tile(rates / rates.sum(), (TEST, 1)),
        }
        row = {
            "corpus": corpus,
            "model": name,
            "features": features,
            "domains": told,
            "labels": size,
        }
        for arm, proba in found.items():
            row[arm], row[f"{arm}_accuracy"] = (
                METRICS[metric](y[:TEST], proba, np.ones((1, TEST)))[0]
                for metric in ("log_loss", "accuracy")
            )
        rows.append(row)
    return rows


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Give means over the splits, and the standard errors of the two paired differences."""
    runs = runs.assign(
        over_plain=runs["default"] - runs["plain"],
        over_base_rates=runs["default"] - runs["base_rates"],
    )
    cells = runs.groupby(["corpus", "model", "features", "domains", "labels"], sort=False)
    errors = cells[["over_plain", "over_base_rates"]].sem().add_suffix("_error")
    return cells.mean().join(errors).reset_index()


if __name__ == "__main__":
    given = arguments(__doc__)
    remembered = joblib.Memory(given.work, verbose=0).cache(losses)  # so that a stopped run resumes
    found = joblib.Parallel(given.jobs, verbose=10)(
        joblib.delayed(remembered)(given.corpora, corpus, *arm, seed)
        for seed, corpus, arm in product(range(SPLITS), CORPORA, ARMS)
    )
    publish(summary(pd.DataFrame([row for rows in found for row in rows])), "log_loss")
