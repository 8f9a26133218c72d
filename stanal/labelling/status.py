"""How far the labelling has come, how good the model is, and whether to stop."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.estimators.base import StanEstimator
from stanal.estimators.dataset import Dataset
from stanal.labelling.audit import HeldOut, Sample, how_to_draw
from stanal.labelling.kinds import Dispute, LabelKind
from stanal.labelling.log import LabelLog
from stanal.labelling.scores import AuditRows, Score, audit_score
from stanal.labelling.stopping import RECENT_PART, Evidence, advice, change_between
from stanal.messages import printable, quietly

_WATCHED = 5000  # rows on which predictions are compared
_FOLDS = 5
_DOUBTS = 5
_UNLABELLED = "(unlabelled)"


class Job(NamedTuple):
    """What `assess` needs of a Learner. No fit is made unless the labels show two classes."""

    dataset: Dataset
    log: LabelLog
    kind: LabelKind
    sample: Sample
    held_out: HeldOut
    left: int  # questions that could still be asked
    current: Callable[[], StanEstimator]
    without: Callable[[np.ndarray], StanEstimator]  # these rows' labels, and with no noise


@dataclass(frozen=True, repr=False)
class Status:
    """Printed, it is the report of `stanal status`."""

    counts: pd.DataFrame  # of the labels by domain and class, or of the entities by type
    accuracy: float | None  # on the audit sample, if one holds; for entities, their F1
    interval: tuple[float, float] | None  # at 90%
    by_class: pd.DataFrame | None  # `precision` and `recall`, each with `_low` and `_high`
    stop: bool
    advice: str
    doubtful: pd.DataFrame  # `row`, `label`, `suggestion`, its `probability`, and any `token`
    _overview: str
    _accuracy_text: str
    _contexts: list[tuple[str, str]] | None  # of the doubtful labels; None if there was no fit

    def __repr__(self) -> str:
        return printable(f"{self._overview}\n\n{self.findings()}")

    def findings(self, names: np.ndarray | None = None, texts: np.ndarray | None = None) -> str:
        """Give the part of the report that takes fits. `texts` stand in for rows that have none."""
        classes = "" if self.by_class is None else _class_table(self.by_class)
        doubts = "\n".join(self._doubts(names, texts))
        return "\n\n".join(filter(None, [self._accuracy_text, self.advice, classes, doubts]))

    def _doubts(self, names: np.ndarray | None, texts: np.ndarray | None) -> Iterator[str]:
        if self._contexts is None:
            return
        if not self._contexts:
            yield "The other labels dispute none of the labels given."
            return
        yield "Labels to look at again, since a fit on the other labels disagrees:"
        for each, (what, text) in zip(self.doubtful.itertuples(), self._contexts, strict=True):
            name = f"row {each.row}" if names is None else names[each.row]
            given = f"{what} is {each.label}" if what else f"given {each.label}"
            yield f"  {name}  {given}, but {each.suggestion} has {each.probability:.0%}"
            if text := " ".join((text or ("" if texts is None else texts[each.row])).split()):
                yield f"    {text[:93]}{'...' if len(text) > 93 else ''}"


def in_brackets(counts: dict[str, int]) -> str:
    each = [f"{name} {count}" for name, count in counts.items()]
    shown = ", ".join(each if len(each) <= 8 else [*each[:8], "..."])
    return f" ({shown})" if any(counts.values()) else ""


def overview(dataset: Dataset, log: LabelLog, kind: LabelKind) -> str:
    """Give the part of the report that takes no fit."""
    table = _count_table(dataset, log, kind)
    totals = table.drop(columns=_UNLABELLED).sum().to_dict()
    text = f"{log.size:,} {kind.rows_are}, {log.known.sum():,} labelled"
    if kind.claims_are and any(totals.values()):
        text += f", with {sum(totals.values()):,} {kind.claims_are}"
    text += f"{in_brackets(totals)}."
    if not any(totals.values()):
        return text
    shown = table.T if len(table.columns) > max(len(table), 8) else table
    return f"{text}\n\n{shown.to_string(max_rows=100, max_cols=20)}"


def assess(job: Job, seed: int, goal: float | None) -> Status:
    dataset, log, kind, sample = job.dataset, job.log, job.kind, job.sample
    taught, counts = (
        dataset.in_order(log.known & ~job.held_out.rows),
        kind.counts(log.labels[log.known]),
    )
    unanswered = float(np.mean(~sample.answered)) if len(sample.rows) else 0.0
    by_class = {name: counts[name] for name in kind.classes}
    evidence = Evidence(by_class, job.left, kind.score, sample.fault, unanswered)
    rng, disputes, score, others = np.random.default_rng(seed), [], None, None
    if learnable := kind.is_learnable(log.labels[taught]):
        evidence = _observed(job, taught, evidence, rng)
        disputes = _disputes(job, taught, rng)
        if sample.answered.any() and not sample.fault:
            score, others = _scores(job)
    stop, text = advice(evidence._replace(score=others or score), goal)
    return Status(
        _count_table(dataset, log, kind),
        None if score is None else score.value,
        None if score is None else score.interval,
        None if score is None else score.by_class,
        stop,
        text,
        pd.DataFrame(disputes, columns=Dispute._fields)[list(kind.dispute_columns)],
        overview(dataset, log, kind),
        _accuracy_text(job, score, others, learnable),
        [kind.context(each.row, each.token) for each in disputes] if learnable else None,
    )


def _count_table(dataset: Dataset, log: LabelLog, kind: LabelKind) -> pd.DataFrame:
    domains, known = dataset.domains.cells, log.known
    pairs = zip(domains[known], log.labels[known], strict=True)
    counts = Counter((domain, claim[0]) for domain, label in pairs for claim in kind.claims(label))
    names = sorted(set(domains))
    rows = [[counts[domain, name] for name in kind.classes] for domain in names]
    table = pd.DataFrame(rows, names, kind.classes)
    table[_UNLABELLED] = pd.Series(~known).groupby(domains).sum()
    return table


def _observed(
    job: Job, taught: np.ndarray, evidence: Evidence, rng: np.random.Generator
) -> Evidence:
    """Add what the model predicts for the pool, and how far its recent labels changed that."""
    kind, order, model = job.kind, job.dataset.order, job.current()
    watched = order[np.sort(rng.permutation(len(order))[:_WATCHED])]
    # Labels in the data have no order of their own, and may well be sorted by class.
    taught = taught[np.lexsort((rng.random(len(taught)), job.log.order[taught]))]
    recent = taught[-max(len(taught) // RECENT_PART, 1) :]
    with quietly():
        now, before = (kind.predict(job.without(rows), watched) for rows in (recent[:0], recent))
    predicted = kind.predict(model, watched)
    counts = kind.counts(predicted)
    return evidence._replace(
        change=change_between(kind, now, before),
        recent=len(recent),
        stuck=kind.stuck(predicted),
        shares=tuple(counts[name] / max(counts.total(), 1) for name in kind.classes),
    )


def _scores(job: Job) -> tuple[Score, Score | None]:
    """Score the audit sample and, if a few texts fill much of the pool, its other rows too."""
    sample, kind = job.sample, job.kind
    scored = np.where(sample.answered, sample.answered_by, sample.rows)
    tallies = kind.tallies(
        job.log.labels_at(sample.answered_by), kind.predict(job.current(), scored)
    )
    _, clusters, frequent = job.held_out
    rows = AuditRows(tallies, sample.answered, sample.weights, clusters)
    has_others = frequent.any() and (sample.answered & ~frequent).any()
    return audit_score(kind, rows), audit_score(kind, rows.take(~frequent)) if has_others else None


def _disputes(job: Job, taught: np.ndarray, rng: np.random.Generator) -> list[Dispute]:
    """Audit labels are never listed: mending only those that a model disputes flatters it."""
    taught = taught[~job.log.audited[taught]]
    folds, found = rng.permutation(len(taught)) % _FOLDS, []
    for rows in (taught[folds == fold] for fold in np.unique(folds)):
        with quietly():
            found += job.kind.disputes(job.without(rows), rows, job.log.labels[rows])
    disputed = [each for each in found if each.support < each.probability]
    return sorted(disputed, key=lambda each: each.support)[:_DOUBTS]


def _accuracy_text(job: Job, score: Score | None, others: Score | None, learnable: bool) -> str:
    sample, rows_are = job.sample, job.kind.rows_are
    name = job.kind.score[0].upper() + job.kind.score[1:]
    if sample.fault:
        return f"{name}: unknown. {sample.fault}"
    if not learnable:
        return f"{name}: unknown. A model needs labels of two classes, outside the audit sample."
    if score is None and len(sample.rows):
        return f"{name}: unknown. The audit sample has no labels yet. Fill them in."
    if score is None:
        return (
            f"{name}: unknown. Chosen labels are the hard cases, and cannot tell it. "
            "Label a random sample: add --audit 100 to `stanal select`, or call audit(100)."
        )
    _, clusters, frequent = job.held_out
    text = f"{name}: {_figure(score)}, on {len(sample.rows)} audit {rows_are}"
    text += "." if frequent.any() else " that were kept out of the fit."
    if sample.is_stratified:
        text += " Each domain counts by its size in the data."
    if frequent.any():
        text += (
            f" Of those, {frequent.sum()} are copies of a few texts that fill much of the pool, "
            "and that the model has learned. The others were kept out of the fit"
        )
        text += f", and have {_figure(others)}. The advice goes by them." if others else "."
    elif (distinct := len(set(clusters))) < 0.9 * len(clusters):
        text += (
            f" They are copies or near-copies of {distinct} texts. No copy of those shaped the "
            "fit, so the figure is that for new texts."
        )
    if unanswered := int((~sample.answered).sum()):
        text += (
            f" Of those, {unanswered} were skipped, deleted or tied, and the interval allows for "
            f"any labels that they could have. {how_to_draw(sample.open_questions)}, asks for them "
            "again."
        )
    return text


def _figure(score: Score) -> str:
    return f"{score.value:.1%} (90% interval {score.interval[0]:.1%} to {score.interval[1]:.1%})"


def _class_table(by_class: pd.DataFrame) -> str:
    def cell(figures: pd.Series, name: str) -> str:
        ends = f"({figures[f'{name}_low']:.0%} to {figures[f'{name}_high']:.0%})"
        return f"{'unknown' if np.isnan(figures[name]) else f'{figures[name]:.0%}'} {ends}"

    table = pd.DataFrame({n: by_class.apply(cell, axis=1, name=n) for n in ("precision", "recall")})
    shown = table.assign(**{"in the audit": by_class["audited"]}).to_string(max_rows=200)
    return f"By class, with 90% intervals:\n{shown}"
