"""A round without stanal: `peer_round.py margin|batchbald POOL.csv BATCH.csv`."""

import sys

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

if __name__ == "__main__":
    strategy, source, out = sys.argv[1:]
    frame = pd.read_csv(source)
    known = frame["label"].notna().to_numpy()
    X = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(frame.text)
    X = X[:, np.unique(X[known].indices)]  # the other columns' weights would be zero
    threadpool_limits(1)  # these fits are too small to gain from threads
    labelled, pool, y = X[known], X[~known], frame["label"][known].to_numpy()

    def proba(rows: np.ndarray) -> np.ndarray:
        return LogisticRegression(C=10).fit(labelled[rows], y[rows]).predict_proba(pool)

    if strategy == "margin":
        picks = np.argsort(np.ptp(proba(np.arange(len(y))), axis=1))[:10]
    else:
        from skactiveml.pool import batch_bald

        resamples = np.random.default_rng(0).integers(len(y), size=(100, len(y)))
        picks = np.nanargmax(batch_bald(np.array(list(map(proba, resamples))), 10), axis=1)
    frame[~known].iloc[picks].to_csv(out, index=False)
