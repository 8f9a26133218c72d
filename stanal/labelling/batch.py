"""`stanal select` on a table: the rows to ask about, and the audit sample."""

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.files import annotation
from stanal.files.output import check_table_path, write_table
from stanal.labelling.picking import cover
from stanal.labelling.request import Request
from stanal.labelling.work import Work
from stanal.messages import log
from stanal.selection.gibbs import predictive_gibbs_error
from stanal.selection.strategies import STRATEGIES


def select(request: Request) -> None:
    _check(request)
    work = Work(request)
    if request.format == "label-studio" and len(work.labels.classes) < 2:
        raise InputError("Label Studio needs to know the classes. Name them with --classes.")
    audit = audit_sample(work, request.audit)
    picks, proba = queries(work, ~work.copies(audit))
    if len(picks) < request.batch:
        left = f"Only {len(picks)} texts are" if len(picks) else "Nothing is"
        log.info(f"{left} left to label.")
    tables = [_query_table(work, picks, proba), _audit_table(work, audit)]
    table = pd.concat([t for t in tables if len(t)] or tables[:1], ignore_index=True)
    if request.format:
        annotation.write_batch(table, work.labels.classes, request.format, request.out)
    else:
        write_table(table, request.out, work.labels.classes)
    if request.out and len(table):
        task = f"Label them in {request.format}, and pass its export"
        task = task if request.format else "Fill in its label column, and pass it"
        log.info(f"Wrote {len(table)} texts to {request.out}. {task} back with --labels.")


def queries(work: Work, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The picks and their probabilities. Skipped rows come back only when no other is left."""
    request, y = work.request, work.training_labels()
    fresh, skipped = (rows[allowed[rows]] for rows in work.candidates())
    sizes = min(request.batch, len(fresh)), min(max(request.batch - len(fresh), 0), len(skipped))
    groups = list(zip((fresh, skipped), sizes, strict=True))
    rng = np.random.default_rng([request.seed, int(work.labels.known.sum())])
    log.info(work.progress())
    if pd.notna(y).any() and sum(sizes):
        fitted = work.fitted(y)
        picks = np.concatenate([fitted.choose(*group, request.strategy, rng) for group in groups])
        return picks, fitted.proba(picks)
    if request.strategy == "random" or sum(sizes) == len(fresh) + len(skipped) or not sum(sizes):
        picks = np.concatenate([rng.permutation(rows)[:size] for rows, size in groups])
    else:
        picks = np.concatenate([cover(work.features, *group, rng) for group in groups])
    return picks, np.full((len(picks), len(work.classes)), 1 / len(work.classes))


def audit_sample(work: Work, size: int) -> np.ndarray:
    """Rows at random, labelled or not, that extend the sample. Its unanswered rows come first."""
    if not size:
        return np.zeros(0, dtype=int)
    stream = np.random.SeedSequence(work.request.seed, spawn_key=[1])
    order = np.random.default_rng(stream).permutation(np.flatnonzero(work.readable))
    earlier = order[work.labels.audit[order]]
    unanswered = earlier[pd.isna(work.labels_by_text(earlier))]
    return np.concatenate([unanswered, order[~work.labels.audit[order]]])[:size]


def _check(request: Request) -> None:
    if request.format:
        annotation.check_path(request.format, request.out)
    check_table_path(request.out)
    if request.strategy not in STRATEGIES or request.per_token:
        raise InputError(
            f"For a table, --strategy is one of {', '.join(STRATEGIES)}, and --per-token does not "
            "apply. For token files, add --model crf."
        )


def _table(work: Work, rows: np.ndarray, role: str) -> pd.DataFrame:
    guess = {"suggestion": "", "probability": np.nan, "gibbs_error": np.nan}
    return work.pool.described(rows).assign(label="", **guess, role=role)


def _query_table(work: Work, rows: np.ndarray, proba: np.ndarray) -> pd.DataFrame:
    table = _table(work, rows, "query").assign(gibbs_error=predictive_gibbs_error(proba))
    if np.ptp(proba, axis=1).any():
        # A stand-in for a class that has not been seen is never suggested.
        named = np.where(np.isin(work.classes, work.labels.classes), proba, -1)
        table["suggestion"] = np.array(work.classes, dtype=object)[named.argmax(axis=1)]
        table["probability"] = named.max(axis=1)
    return table.round(4)


def _audit_table(work: Work, rows: np.ndarray) -> pd.DataFrame:
    """It has no suggestions, which would sway the answers that judge them."""
    notes = np.where(pd.isna(work.labels_by_text(rows)), "", "(labelled already; leave it blank)")
    return _table(work, rows, "audit").assign(suggestion=notes)
