"""Do the intervals of `stanal shares` and `stanal regress` cover, and how wide are they?

Each job draws a new audit sample, and has no other label unless its task says so. The truth is that
of the whole corpus. It needs the extra `benchmark`, and resumes from its work folder.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import ppi_py
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from analysis.measuring import arguments, publish
from stanal import HierarchicalLogistic, Learner
from stanal.data.formula import Formula
from stanal.labelling.shares import Survey
from stanal.messages import quietly

JOBS, ALPHA, DRAWS = 100, 0.1, 4000
EVENT_ROWS = 150  # of each of crisislex26's events, for the time that the jobs take


class Task(NamedTuple):
    corpus: str
    by: str  # the column of groups. Differences are from the commonest.
    formula: str
    audit: int
    guess: str | Callable[[pd.DataFrame], pd.Series] | None = None
    confidence: str | None = None
    per_domain: bool = False
    labels: int = 0  # random ones, outside the audit


def leaning(column: str, group: str, value: str, said: str) -> Callable:
    """Spoil a guess in one group, where half of its cells become one class."""

    def guess(frame: pd.DataFrame) -> pd.Series:
        spoiled = (frame[group] == value) & (np.random.default_rng(0).random(len(frame)) < 0.5)
        return frame[column].mask(spoiled, said)

    return guess


POLITE, POSITIVE = "polite ~ f3 + f12 + f13", "positive ~ domain"
INFORMATIVE = "Related and informative"
CRISIS = f"{INFORMATIVE} ~ C(year) + link"
TASKS = {
    "politeness, GPT-4o": Task("politeness", "f13", POLITE, 150, "gpt4o", "gpt4o_confidence"),
    "politeness, spoiled": Task(
        "politeness", "f13", POLITE, 150, leaning("gpt4o", "f13", "0", "polite")
    ),
    "cebab, GPT-4o": Task("cebab", "domain", POSITIVE, 120, "gpt_4o"),
    "cebab, spoiled": Task(
        "cebab", "length", "positive ~ length", 30, leaning("gpt_4o", "length", "long", "positive"),
        per_domain=True,
    ),
    "crisislex26, by event": Task("crisislex26", "domain", CRISIS, 7, per_domain=True),
    "crisislex26, by year": Task("crisislex26", "year", CRISIS, 200, labels=200),
}  # fmt: skip


def table_of(folder: Path, corpus: str) -> pd.DataFrame:
    path = next((folder / corpus).glob(f"{corpus}.csv*"))
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    if corpus == "crisislex26":
        frame = frame.groupby("domain").sample(EVENT_ROWS, random_state=0).reset_index(drop=True)
    size = frame.text.str.len()
    frame["length"] = np.where(size > size.median(), "long", "short")
    frame["link"] = frame.text.str.contains("http").astype(int)
    return frame.assign(year=frame.domain.str[:4]) if "domain" in frame else frame


@cache
def pool(folder: Path, name: str) -> tuple[pd.DataFrame, Learner]:
    """The learner has made its features, which every job shares."""
    task = TASKS[name]
    frame, side = table_of(folder, task.corpus), {}
    if task.guess:
        frame["guess"] = task.guess(frame) if callable(task.guess) else frame[task.guess]
        side = {"guess_columns": ["guess"], "confidence_columns": task.confidence}
    model = HierarchicalLogistic(classes=sorted(set(frame.label)), text_column="text", **side)
    X = frame[["text", *["guess"] * bool(task.guess), *filter(None, [task.confidence])]]
    learner = Learner(model, X, None, frame.get("domain"))
    learner.dataset.items(np.arange(1))
    return frame, learner


def surveyed(folder: Path, name: str, seed: int) -> tuple[pd.DataFrame, Survey]:
    task, (frame, first) = TASKS[name], pool(folder, name)
    learner, y = Learner.of(first.spec, first.dataset, seed), frame.label.to_numpy(object)
    rows = learner.audit(task.audit, task.per_domain)
    rows = np.append(rows, learner.next_batch(task.labels, "random"))
    learner.teach(rows, y[rows])
    return frame, Survey(learner)


def job(folder: Path, name: str, seed: int) -> pd.DataFrame:
    with quietly(silent=True), threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        frame, survey = surveyed(folder, name, seed)
        found = [*shares(TASKS[name], frame, survey), *coefficients(TASKS[name], frame, survey)]
    columns = ["quantity", "name", "method", "truth", "low", "high"]
    return pd.DataFrame(found, columns=columns).assign(task=name, seed=seed)


def predictions(frame: pd.DataFrame, survey: Survey, k: int) -> dict[str, np.ndarray]:
    """Give what ppi_py goes by: stanal's cross-fitted probabilities, and any guess as it stands."""
    given = {"ppi_py": survey.audited.proba[:, k]}
    if "guess" in frame:
        given["ppi_py, guess"] = (frame.guess == survey.classes[k]).to_numpy(float)[survey.rows]
    return given


def shares(task: Task, frame: pd.DataFrame, survey: Survey) -> Iterator[tuple]:
    """The audit alone is Jeffreys's interval, with Kish's sample size where the weights differ."""
    reference, rows, rng = frame[task.by].mode()[0], survey.audited, np.random.default_rng(0)
    groups, labels = (frame[column].to_numpy()[survey.rows] for column in (task.by, "label"))
    ours = {"stanal": survey.shares(frame[[task.by]], reference).table}
    if task.corpus == "cebab":  # the peers' intervals are for a population, and only it is small
        ours["stanal, population"] = survey.shares(frame[[task.by]], reference, True).table
    for k, name in enumerate(survey.classes):
        has, peers = (labels == name) * 1.0, {}
        for group in np.unique(groups):
            audit, rest = (groups == group) & rows.drawn, (groups == group) & ~rows.drawn
            w = rows.weights[audit] / rows.weights[audit].mean()
            hits = np.array([w @ has[audit], w @ (1 - has[audit])]) * w.sum() / (w @ w or 1)
            peers[group] = {"audit alone": rng.beta(*(hits + 0.5), DRAWS)}
            for method, p in predictions(frame, survey, k).items():
                ends = ppi_py.ppi_mean_ci(has[audit], p[audit], p[rest], alpha=ALPHA, w=w)
                peers[group][method] = np.nan_to_num(np.ravel(ends))
        for group, own in peers.items():
            truth, key = has[groups == group].mean(), f"{name} in {group}"
            gap = truth - has[groups == reference].mean()
            intervals = {}
            for method, table in ours.items():
                [row] = table[(table[task.by] == group) & (table["class"] == name)].itertuples()
                intervals[method] = (row.low, row.high), (row.difference_low, row.difference_high)
            for method, values in own.items():
                other = peers[reference][method]
                if method == "audit alone":
                    level = [ALPHA / 2, 1 - ALPHA / 2]
                    ends, seen = np.quantile(values, level), has[(groups == group) & rows.drawn]
                    ends = np.where([not seen.any(), seen.all()], [0, 1], ends)
                    intervals[method] = ends, np.quantile(values - other, level)
                else:
                    reach = np.hypot(np.ptp(values), np.ptp(other)) / 2 * np.array([-1, 1])
                    intervals[method] = values.clip(0, 1), values.mean() - other.mean() + reach
            for method, (share, difference) in intervals.items():
                yield "share", key, method, truth, *share
                if group != reference:
                    yield "difference", key, method, gap, *difference


def coefficients(task: Task, frame: pd.DataFrame, survey: Survey) -> Iterator[tuple]:
    """The truth is scikit-learn's regression, with no penalty, on every row's label."""
    formula, rows = Formula(task.formula), survey.audited
    k, X = formula.class_among(survey.classes), formula.applied(frame.iloc[survey.rows]).X
    has, audit = (frame.label == survey.classes[k]).to_numpy(float)[survey.rows], rows.drawn
    truth = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-8).fit(X, has).coef_[0]
    terms, X, w = X.columns, X.to_numpy(), rows.weights[audit] / rows.weights[audit].mean()
    intervals = {"stanal": survey.regression(formula, frame).table[["low", "high"]].to_numpy().T}
    for method, p in {**predictions(frame, survey, k), "audit alone": rows.proba[:, k]}.items():
        given = X[audit], has[audit], p[audit], X[~audit], p[~audit]
        tuning = 0 if method == "audit alone" else None  # which is the weighted regression
        try:
            intervals[method] = ppi_py.ppi_logistic_ci(*given, alpha=ALPHA, lam=tuning, w=w)
        except np.linalg.LinAlgError:
            intervals[method] = np.full((2, len(terms)), np.nan)
    for method, (low, high) in intervals.items():
        for term, *figures in zip(terms, truth, low, high, strict=True):
            yield "coefficient", term, method, *figures


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """A width is the mean, over the quantities, of each one's median in the jobs."""
    covered = (table.low - 1e-9 <= table.truth) & (table.truth <= table.high + 1e-9)
    table = table.assign(covered=covered, width=table.high - table.low)
    keys = ["task", "quantity", "method"]
    by_job = table.groupby([*keys, "seed"]).covered.mean().groupby(keys)
    by_name = (
        table.groupby([*keys, "name"]).agg({"width": "median", "covered": "mean"}).groupby(keys)
    )
    figures = {"covered": by_job.mean(), "error": by_job.sem(), "least": by_name.covered.min()}
    return pd.DataFrame(
        figures | {"width": by_name.width.mean(), "jobs": by_job.size()}
    ).reset_index()


if __name__ == "__main__":
    from analysis.calibration.share_coverage import job  # so that workers keep their pools

    given = arguments(__doc__)
    stored = joblib.delayed(joblib.Memory(given.work, verbose=0).cache(job))
    calls = (stored(given.corpora, name, seed) for name in TASKS for seed in range(JOBS))
    publish(summary(pd.concat(joblib.Parallel(given.jobs, verbose=5)(calls))), "share_coverage")
