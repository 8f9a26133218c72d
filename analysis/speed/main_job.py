"""select, fit and predict on multi_domain_sentiment with 400 labels, beside scikit-learn."""

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss

from analysis.corpora import load
from analysis.measuring import STANAL, arguments, figures, partly_labelled, publish, run, write_pool

LABELS, SPLITS = 400, 3


def scored(frame: pd.DataFrame, positive: np.ndarray) -> dict[str, float]:
    truth, proba = frame["truth"][LABELS:] == "positive", np.asarray(positive)[LABELS:]
    return {"accuracy": ((proba > 0.5) == truth).mean(), "log_loss": log_loss(truth, proba)}


def baselines(frame: pd.DataFrame):
    for name, ngrams in [("words", (1, 1)), ("1-2-grams", (1, 2))]:
        X = TfidfVectorizer(ngram_range=ngrams, min_df=2, sublinear_tf=True).fit_transform(
            frame.text
        )
        X = X[:, np.unique(X[:LABELS].indices)]  # the other columns' weights would be zero
        copies = [X.multiply((frame.domain == d).to_numpy()[:, None]) for d in set(frame.domain)]
        for pooling, matrix in [("pooled", X), ("per-domain", sparse.hstack([X, *copies], "csr"))]:
            model = LogisticRegressionCV(
                Cs=np.logspace(-1, 4, 11),
                l1_ratios=[0],
                scoring="accuracy",
                solver="liblinear",
                use_legacy_attributes=False,
            ).fit(matrix[:LABELS], frame["label"][:LABELS])
            yield {
                "model": f"scikit-learn, {name}, {pooling}",
                **scored(frame, model.predict_proba(matrix)[:, 1]),
            }


def ours(frame: pd.DataFrame, model: str, work):
    pool, saved = write_pool(frame, work / "pool.csv"), work / "model.nc"
    options = [
        "--model",
        model,
        "--features",
        "tfidf" if model == "logistic" else "counts",
        "--out",
    ]
    select = run(*STANAL, "select", pool, *options, work / "batch.csv")
    fit = run(*STANAL, "fit", pool, *options, saved)
    predict = run(*STANAL, "predict", saved, pool, "--out", work / "predictions.csv")
    predictions = pd.read_csv(work / "predictions.csv")
    # A batch at random shows the short run's Gibbs errors on rows of every kind.
    run(*STANAL, "select", pool, "--strategy=random", "--batch=1000", *options, work / "any.csv")
    both = pd.read_csv(work / "any.csv").merge(predictions, on="id")
    costs = {"select": select, "fit": fit, "predict": predict}
    return {
        "model": model,
        **scored(frame, predictions["p_positive"]),
        "short_run_rank_correlation": stats.spearmanr(both.gibbs_error_x, both.gibbs_error_y)[0],
        **{f"{job}_{k}": v for job, cost in costs.items() for k, v in figures(cost).items()},
    }


if __name__ == "__main__":
    given = arguments(__doc__)
    run(*STANAL, "doctor")
    corpus, rows = load(given.corpora, "multi_domain_sentiment"), []
    for seed in range(SPLITS):
        frame = partly_labelled(corpus, LABELS, seed)
        rows += [ours(frame, model, given.work) for model in ("logistic", "naive-bayes")]
        rows += baselines(frame)
    publish(pd.DataFrame(rows).groupby("model", sort=False, as_index=False).mean(), "main_job")
