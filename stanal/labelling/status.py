"""`stanal status`: how far the labelling has come, how good the model is, and whether to stop."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from stanal.errors import FitWarning
from stanal.labelling.request import Request
from stanal.labelling.stopping import Audit, Evidence, advice
from stanal.labelling.work import Work
from stanal.messages import bars_hidden
from stanal.models.inputs import cell_names

_WATCHED = 5000  # rows on which predictions are compared
_FOLDS = 5
_DOUBTS = 5


def status(request: Request) -> Iterator[str]:
    work = Work(request)
    y = work.training_labels()
    rng = np.random.default_rng(request.seed)
    yield work.progress()
    if work.labels.known.any():
        yield "\n" + _count_table(work).to_string(max_rows=100, max_cols=20)
    counts = {name: int((y == name).sum()) for name in work.labels.classes}
    evidence = Evidence(counts, sum(map(len, work.candidates())))
    learnable = sum(map(bool, counts.values())) >= 2
    if learnable:
        evidence = _observe(work, y, evidence, rng)
    yield "\n" + _accuracy(work, evidence.audit, learnable)
    yield "\n" + advice(evidence, request.goal)
    if learnable:
        yield "\n" + "\n".join(_doubts(work, y, rng))


def _count_table(work: Work) -> pd.DataFrame:
    domains, known = cell_names(work.pool.domains.to_numpy()), work.labels.known
    table = pd.crosstab(domains[known], work.labels.values[known])
    table = table.reindex(index=sorted(set(domains)), columns=work.labels.classes, fill_value=0)
    table["(unlabelled)"] = pd.Series(~known).groupby(domains).sum()
    table = table.rename_axis(index=None, columns=None)
    return table.T if len(table.columns) > max(len(table), 8) else table


def _observe(work: Work, y: np.ndarray, evidence: Evidence, rng: np.random.Generator) -> Evidence:
    fitted, classes = work.fitted(y), np.array(work.classes, dtype=object)
    watched = np.sort(rng.permutation(len(y))[:_WATCHED])
    labelled = np.flatnonzero(pd.notna(y))
    # Labels in the data have no order of their own, and may well be sorted by class.
    labelled = labelled[np.lexsort((rng.random(len(labelled)), work.labels.order[labelled]))]
    recent = labelled[-max(len(labelled) // 5, 1) :]
    now, before = (
        _predicted(work, y, hidden, watched).argmax(axis=1) for hidden in (recent[:0], recent)
    )
    sample = np.flatnonzero(work.labels.audit)
    truth = work.labels_by_text(sample)
    sample, truth = sample[pd.notna(truth)], truth[pd.notna(truth)]
    audit = None
    if len(sample):
        right = classes[fitted.proba(sample).argmax(axis=1)] == truth
        audit = Audit(int(right.sum()), len(sample), int(pd.Series(truth).value_counts().max()))
    return evidence._replace(
        predicted=classes[fitted.proba(watched).argmax(axis=1)],
        now=now,
        before=before,
        recent=len(recent),
        audit=audit,
    )


def _predicted(work: Work, y: np.ndarray, hidden: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From a fit without some labels. The approximation has no Monte Carlo noise to confuse it."""
    fewer = y.copy()
    fewer[work.copies(hidden)] = None
    quick: dict[str, Any] = {"method": "approximate"} if hasattr(work.estimator(), "method") else {}
    with bars_hidden(), warnings.catch_warnings(action="ignore", category=FitWarning):
        return work.fitted(fewer, **quick).proba(rows)


def _accuracy(work: Work, audit: Audit | None, learnable: bool) -> str:
    if not learnable:
        return "Accuracy: unknown. A model needs labels of two classes, outside the audit sample."
    if audit is None:
        return (
            "Accuracy: unknown. Chosen labels are the hard cases, and cannot tell it. "
            "Label a random sample: add --audit 100 to `stanal select`."
        )
    low, high = audit.interval()
    text = (
        f"Accuracy: {audit.right / audit.size:.1%} (90% interval {low:.1%} to {high:.1%}), on "
        f"{audit.size} audit rows that were kept out of the fit."
    )
    if blank := work.labels.audit.sum() - audit.size:
        text += f" {blank} more have no label; if those are the hard ones, this is too high."
    return text


def _doubts(work: Work, y: np.ndarray, rng: np.random.Generator) -> Iterator[str]:
    """Audit labels are never listed: mending only those that a model disputes flatters it."""
    rows = np.flatnonzero(pd.notna(y))
    folds = rng.permutation(len(rows)) % _FOLDS
    proba = np.empty((len(rows), len(work.classes)))
    for fold in np.unique(folds):
        proba[folds == fold] = _predicted(work, y, rows[folds == fold], rows[folds == fold])
    given = proba[np.arange(len(rows)), pd.Index(work.classes).get_indexer(y[rows])]
    disputed = [i for i in np.argsort(given, kind="stable") if given[i] < proba[i].max()]
    if not disputed:
        yield "The other labels dispute none of the labels given."
        return
    yield "Labels to look at again, since a fit on the other labels disagrees:"
    for index in disputed[:_DOUBTS]:
        row, guess = rows[index], work.classes[proba[index].argmax()]
        text = " ".join(work.pool.texts[row].split())
        yield f"  {work.pool.ids[row]}  given {y[row]}, but {guess} has {proba[index].max():.0%}"
        yield f"    {text[:93]}{'...' * (len(text) > 93)}"
