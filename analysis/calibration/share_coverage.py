"""Do the intervals of `stanal shares` cover the true shares, and how wide are they?

Each job draws 30 audit rows from each domain, labels other rows for a classifier, and estimates the
shares. Four jobs have one classifier, and audit samples with no row in common. It needs the
extras `embeddings` and `benchmark`, and resumes from its work folder.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from ppi_py import ppi_mean_ci
from scipy import stats

from analysis.corpora import load
from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner
from stanal.cli.options import model
from stanal.estimators.shares import share_table
from stanal.messages import quietly

CORPORA = ("crisislex26", "multi_domain_sentiment")
LABELS = {"good": (500, 500), "poor": (10, 10)}  # at random, and then chosen
CLASSIFIERS, JOBS_EACH, AUDIT, ALPHA = 25, 4, 30, 0.1


@cache
def corpus(folder: Path, name: str) -> tuple[pd.DataFrame, Learner]:
    """The learner has made its features, which every job shares."""
    frame = load(folder, name)
    model = HierarchicalLogistic(
        classes=sorted(set(frame.label)), vectorizer="embeddings+tfidf", method="approximate"
    )
    learner = Learner(model, frame.text, None, frame.domain)
    learner.dataset.items(np.arange(1))
    return frame, learner


def jobs(folder: Path, name: str, quality: str, seed: int) -> pd.DataFrame:
    frame, first = corpus(folder, name)
    y, domains = frame.label.to_numpy(object), frame.domain.to_numpy()
    learner = Learner(first.estimator, frame.text, None, domains, random_state=seed)
    learner.dataset = first.dataset
    with quietly(silent=True):
        drawn = learner.audit(JOBS_EACH * AUDIT, per_domain=True)
        for size, strategy in zip(LABELS[quality], ("random", "influence"), strict=True):
            rows = learner.next_batch(size, strategy)
            learner.teach(rows, y[rows])
        fit, taught = learner.quick_fit, learner.log.known
    proba = fit.predictive.predict(learner.dataset.items(np.arange(len(y))))
    turns, tables = pd.Series(drawn).groupby(domains[drawn]).cumcount() // AUDIT, []
    for turn in range(JOBS_EACH):
        audit = np.isin(np.arange(len(y)), drawn[turns == turn])
        known = np.where(audit | taught, y, None)
        ours = share_table(proba, known, audit, domains, model.classes_, seed)
        guesses = dict(zip(model.classes_, proba.T, strict=True))
        tables.append(pd.DataFrame(intervals(ours, frame, audit, guesses)).assign(job=turn))
    accuracy = np.mean((model.labels_from(proba) == y)[~taught])
    return pd.concat(tables).assign(corpus=name, classifier=quality, seed=seed, accuracy=accuracy)


def intervals(
    ours: pd.DataFrame, frame: pd.DataFrame, audit: np.ndarray, guesses: dict
) -> Iterator:
    """Ours, and for each domain those of Jeffreys and of PPI++. The domain "" is all the rows."""
    for domain, kind, _, *interval in ours.itertuples(index=False):
        own = (frame.domain == domain).to_numpy() | (not domain)
        has = (frame.label == kind).to_numpy(float)
        guess = guesses[kind]
        found = {"stanal": interval}
        if domain:
            sample, count = own & audit, has[own & audit].sum()
            low, high = stats.beta(count + 0.5, AUDIT - count + 0.5).interval(1 - ALPHA)
            found["audit alone"] = [0 if count == 0 else low, 1 if count == AUDIT else high]
            ppi = ppi_mean_ci(has[sample], guess[sample], guess[own & ~audit], alpha=ALPHA)
            found["ppi_py"] = np.ravel(ppi).clip(0, 1)
        for method, (low, high) in found.items():
            truth = {"by_domain": bool(domain), "truth": has[own].mean()}
            yield {"method": method, "class": kind, "low": low, "high": high} | truth


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """The coverage's standard error is over the classifiers."""
    covered = (table.low - 1e-9 <= table.truth) & (table.truth <= table.high + 1e-9)
    table = table.assign(covered=covered, width=table.high - table.low)
    keys = ["corpus", "classifier", "by_domain", "method"]
    each = table.groupby([*keys, "seed"])[["accuracy", "width", "covered"]].mean().groupby(keys)
    return each.mean().assign(error=each.sem().covered, jobs=JOBS_EACH * each.size()).reset_index()


if __name__ == "__main__":
    from analysis.calibration.share_coverage import jobs  # so that workers keep their corpora

    given = arguments(__doc__)
    stored = joblib.delayed(joblib.Memory(given.work, verbose=0).cache(jobs))
    calls = (
        stored(given.corpora, name, quality, seed)
        for name in CORPORA
        for seed in range(CLASSIFIERS)
        for quality in LABELS
    )
    publish(summary(pd.concat(joblib.Parallel(given.jobs, verbose=5)(calls))), "share_coverage")
