"""How far the labelling has come, how good the model is by the audit, and whether to stop."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from shlex import quote
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.data.class_dataset import ClassDataset
from stanal.data.dataset import Dataset
from stanal.data.domains import unlabelled_domains
from stanal.formats.cells import label_cell
from stanal.labelling.audit import HeldOut, Sample, how_to_draw, why_unanswered
from stanal.labelling.kinds import ClassKind, Dispute, LabelKind
from stanal.labelling.log import LabelLog
from stanal.labelling.scores import (
    AuditRows,
    Score,
    SourceStatus,
    audit_score,
    class_table,
    commonest_confusions,
    confusions,
    guessed_labels,
    likeliest_errors,
)
from stanal.messages import listed, printable, quietly
from stanal.models.model import Fit

# ------------------------------------------------------------------------------------------------
# The advice on whether to stop labelling, from the audit's score and the recent changes.

_FEWEST = 5  # labels of each class
RECENT_PART = 5  # the last fifth of the labels are the recent ones
_FEWEST_RECENT = 10
_SETTLED = 0.95  # agreement between predictions (Bloodgood and Vijay-Shanker, 2009)
_RARE = 0.25  # of an even share. With two classes that is an eighth of the rows.
_MOST_UNANSWERED = 0.1  # of an audit sample, before that is the first thing to mend


class Change(NamedTuple):
    """How the predictions for the pool differ with all the labels, and without the recent ones."""

    share: float  # that differ
    agreement: float


class Evidence(NamedTuple):
    counts: dict[str, int]  # the labels, by class or by type of entity
    left: int  # texts without a label
    score_name: str = "accuracy"
    audit_fault: str = ""
    unanswered: float = 0.0  # the share of the audit sample that has no answer
    change: Change | None = None  # None if there is nothing to learn from
    recent: int = 0
    score: Score | None = None
    stuck: str = ""  # what is plainly wrong with the predictions
    shares: tuple[float, ...] = ()  # of the classes among the predictions for the pool


class Advice(NamedTuple):
    stop: bool
    text: str


def change_between(kind: LabelKind, now: np.ndarray, before: np.ndarray) -> Change:
    """Measure how far two sets of predictions differ.

    The agreement is Cohen's kappa for one class a row, and else the F1 of one by the other.

    A rare class hardly shows in either, so the F1 of all the rare ones must be as high.
    """
    same, first, second = (each.sum(axis=0) for each in kind.tallies(now, before))
    overlap = float(2 * same.sum() / max(first.sum() + second.sum(), 1))
    chance = 0 if kind.claims_are else first @ second / len(now) ** 2
    agreement = (overlap - chance) / (1 - chance) if chance < 1 else 0.0
    rare = first < _RARE * first.mean()
    if rare.mean() > 1 - _SETTLED:
        agreement = min(agreement, 2 * same[rare].sum() / max((first + second)[rare].sum(), 1))
    return Change(1 - overlap, float(agreement))


def advice(evidence: Evidence, goal: float | None) -> Advice:
    """Advise whether to stop labelling, with the reason."""
    stop, reason = _judged(evidence, goal)
    if not stop and not evidence.left:
        lead = "every text has a label, but more data would be needed to go on"
        return Advice(stop, f"Advice: {lead}. {reason}")
    return Advice(stop, f"Advice: {'you can stop' if stop else 'go on'}. {reason}")


def _judged(evidence: Evidence, goal: float | None) -> tuple[bool, str]:
    score, change = evidence.score, evidence.change
    if change is None:
        return False, "The labels show fewer than two classes."
    if evidence.audit_fault:
        return False, "Mend the audit sample first, as is said above."
    if evidence.stuck:
        return False, evidence.stuck
    if scarce := [name for name, count in evidence.counts.items() if count < _FEWEST]:
        return False, f"There are fewer than {_FEWEST} labels of {listed(scarce)}."
    if score and score.no_better_than:
        return False, f"On the audit sample the model does no better than {score.no_better_than}."
    if score and goal is not None and score.interval[1] >= goal:
        if neglected := _neglected(evidence, score, goal):
            return False, (
                f"The {evidence.score_name} says little of {listed(neglected)}, whose rows are too "
                f"few to move it, and whose recall is not shown to reach your goal of {goal:.0%}. "
                "Label more, and a larger audit sample."
            )
        if score.interval[0] >= goal:
            whole = f"The whole interval of the {evidence.score_name}"
            return True, f"{whole} is at or above your goal of {goal:.0%}."
    if evidence.unanswered > _MOST_UNANSWERED:
        return False, "Label the rest of the audit sample first, as is said above."
    movement = f"The last {evidence.recent} labels changed {change.share:.1%} of the predictions"
    if evidence.recent < _FEWEST_RECENT:
        return False, (
            "There are too few labels to tell whether the predictions have settled. It takes "
            f"{_FEWEST_RECENT * RECENT_PART} outside the audit sample."
        )
    if change.agreement < _SETTLED:
        rarely = ", and more of those of its rare classes" * (change.share < 0.01)
        return False, f"{movement}{rarely}, so the model is still learning."
    if score is None:
        return False, f"{movement}, which is little; but label an audit sample before you stop."
    if goal is not None and score.interval[1] >= goal:
        return False, f"{movement}, which is little; a larger audit sample would settle your goal."
    settled = f"{movement}, so another {evidence.recent} are unlikely to gain more than that."
    if goal is not None:
        settled += (
            f" Your goal of {goal:.0%} is not met, and seems out of reach with these features: "
            "try others, or add a language model's guesses."
        )
    return True, settled


def _neglected(evidence: Evidence, score: Score, goal: float) -> list[str]:
    """Find the classes that a model could miss and still meet the goal, if their recall is low.

    Among many classes, a few such ones would not take even the mean recall below the goal.
    """
    shares, largest = evidence.shares, max(evidence.shares)
    least = largest if largest >= goal else _RARE / len(shares)
    rare = [name for name, share in zip(score.by_class.index, shares, strict=True) if share < least]
    unproven = [name for name in rare if score.by_class.loc[name, "recall_low"] < goal]
    return unproven if len(unproven) > min(1 - goal, 0.1) * len(shares) else []


# ------------------------------------------------------------------------------------------------
# How far the labelling has come, how good the model is by the audit, and whether to stop.

_WATCHED = 5000  # rows on which predictions are compared
_SEARCHED = 50_000  # rows, among which wrong guesses are sought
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
    by_domain: bool  # whether the model tells the domains apart
    current: Callable[[], Fit]
    without: Callable[[np.ndarray], Fit]  # these rows' labels, and with no noise

    @property
    def is_guessed(self) -> bool:
        return isinstance(self.dataset, ClassDataset) and bool(self.dataset.settings.side.guesses)

    @property
    def taught(self) -> np.ndarray:
        """The rows whose labels the fits learn from."""
        return self.dataset.in_order(self.log.supported & ~self.held_out.rows)

    def as_labelled(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Sort rows by when they were labelled.

        Labels in the data have no order of their own, and may well be sorted by class.
        """
        return rows[np.lexsort((rng.random(len(rows)), self.log.order[rows]))]

    @property
    def has_model(self) -> bool:
        """Whether there is anything to learn from, outside the audit."""
        is_learnable = self.kind.is_learnable(self.log.labels[self.log.known & ~self.held_out.rows])
        return is_learnable or (self.is_guessed and len(self.kind.classes) > 1)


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
    guesses: dict[Hashable, SourceStatus]  # by the name of each source
    unlabelled_domains: list[str]  # those with no label, where others have some
    _overview: str
    _accuracy_text: str
    _contexts: list[tuple[str, str]] | None  # of the doubtful labels; None if there was no fit
    _score_name: str
    _wordings: dict[int, str]  # of the rows whose guesses are doubted

    def __repr__(self) -> str:
        return printable(f"{self._overview}\n\n{self.findings()}")

    def findings(self, names: np.ndarray | None = None, texts: np.ndarray | None = None) -> str:
        """Give the part of the report that takes fits. `texts` stand in for rows that have none."""
        classes = ""
        if self.by_class is not None:
            shown = class_table(self.by_class).to_string(max_rows=200)
            classes = f"By class, with 90% intervals:\n{shown}"
        doubts = "\n".join(self._doubts(names, texts))
        sources = ["\n".join(self._source(name, names, texts)) for name in self.guesses]
        opening = [self._accuracy_text, self.advice, balance_advice(self.unlabelled_domains)]
        return "\n\n".join(filter(None, [*opening, classes, *sources, doubts]))

    def _source(
        self, source: Hashable, names: np.ndarray | None, texts: np.ndarray | None
    ) -> Iterator[str]:
        accuracy, interval, table, doubtful = self.guesses[source]
        opening = f"The guesses in {source!r} have"
        if accuracy is None or interval is None or table is None:
            yield f"{opening} an unknown {self._score_name}, until an audit sample is labelled."
        else:
            yield f"{opening} the {self._score_name} {_figure(accuracy, interval)} on the audit."
            yield f"Their commonest confusions: {commonest_confusions(table) or 'none'}."
        if len(doubtful):
            yield "They are most likely wrong on these unlabelled rows:"
        for row, guess, suggestion, chance in doubtful.itertuples(index=False):
            said = f"guessed {label_cell(guess)}, {chance:.0%} likely wrong; perhaps {suggestion}"
            yield from _row_lines(row, said, self._wordings[row], names, texts)

    def _doubts(self, names: np.ndarray | None, texts: np.ndarray | None) -> Iterator[str]:
        if self._contexts is None:
            return
        if not self._contexts:
            yield "No label looks doubtful."
            return
        yield "Labels to look at again, since a fit on the other labels disagrees:"
        for each, (what, text) in zip(self.doubtful.itertuples(), self._contexts, strict=True):
            given = f"{what} is {each.label}" if what else f"given {each.label}"
            said = f"{given}, but {each.suggestion} has {each.probability:.0%}"
            yield from _row_lines(each.row, said, text, names, texts)


def _row_lines(
    row: int, said: str, text: str, names: np.ndarray | None, texts: np.ndarray | None
) -> Iterator[str]:
    """Yield a row's name with what is said of it, and then the start of its text."""
    yield f"  {f'row {row}' if names is None else names[row]}  {said}"
    if text := " ".join((text or ("" if texts is None else texts[row])).split()):
        yield f"    {text[:93]}{'...' if len(text) > 93 else ''}"


def balance_advice(domains: list[str]) -> str:
    """Say that these domains have no label, and how to get ten. For none, say nothing."""
    if not domains:
        return ""
    return (
        f"The model has no label in the domain {listed(domains)}, so it does not know how common "
        "each class is there, and its probabilities may be far off. Ten random labels in each "
        f"mend much of that: run `stanal select --target {quote(domains[0])} --strategy random "
        "--batch 10` on data that have the domain, and fit again."
    )


def in_brackets(counts: dict[str, int]) -> str:
    """Write the first few counts in brackets, or nothing if all are zero."""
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
    """Work out the status of a job: its counts, its score, advice and doubtful labels."""
    dataset, log, kind, sample = job.dataset, job.log, job.kind, job.sample
    taught = job.taught
    counts = kind.counts(log.labels[log.known])
    unanswered = float(np.mean(~sample.answered)) if len(sample.rows) else 0.0
    by_class = {name: counts[name] for name in kind.classes}
    evidence = Evidence(by_class, job.left, kind.score, sample.fault, unanswered)
    rng, disputes = np.random.default_rng(seed), []
    if learnable := kind.is_learnable(log.labels[taught]):
        evidence = _observed(job, taught, evidence, rng)
        disputes = _disputes(job, taught, rng)
    score, others = _scores(job)
    sources = dict(_sources(job, rng)) if job.has_model and job.is_guessed else {}
    doubted = [row for each in sources.values() for row in each.doubtful["row"]]
    domains = dataset.domains.names if isinstance(dataset, ClassDataset) else np.zeros((0, 0))
    cure = f" {how_to_draw(sample.open_questions)}, asks for them again."
    stop, text = advice(evidence._replace(score=others or score), goal)
    return Status(
        _count_table(dataset, log, kind),
        None if score is None else score.value,
        None if score is None else score.interval,
        None if score is None else score.by_class,
        stop,
        text,
        pd.DataFrame(disputes, columns=Dispute._fields)[list(kind.dispute_columns)],
        sources,
        unlabelled_domains(domains, domains[log.known]) if domains.size and job.by_domain else [],
        overview(dataset, log, kind),
        _accuracy_text(job, score, others) + cure * bool(score and unanswered),
        [kind.context(each.row, each.token) for each in disputes] if learnable else None,
        kind.score,
        {row: dataset.wording(row) for row in doubted},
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
    taught = job.as_labelled(taught, rng)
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


def audit_accuracy(job: Job) -> tuple[Score | None, str]:
    """Give the model's score on the audit, if there is one, and say it in words."""
    score, others = _scores(job)
    return score, _accuracy_text(job, score, others)


def scores_as_labels_grew(job: Job, points: int) -> Iterator[tuple[int, Score]]:
    """Score on today's audit the fits on the first labels, with the count of those labels."""
    taught = job.as_labelled(job.taught, np.random.default_rng(0))
    for count in sorted({len(taught) * point // points for point in range(1, points + 1)}):
        fit = job.current if count == len(taught) else partial(job.without, taught[count:])
        if job.kind.is_learnable(job.log.labels[taught[:count]]):
            with quietly():
                score, _ = _scores(job._replace(current=fit))
            yield from [(count, score)] if score else ()


def _scores(job: Job) -> tuple[Score | None, Score | None]:
    """Score the audit sample and, if a few texts fill much of the pool, its other rows too."""
    sample, kind = job.sample, job.kind
    if not (job.has_model and sample.answered.any()) or sample.fault:
        return None, None
    rows = _audit_rows(job, kind.predict(job.current(), _scored(sample)))
    frequent = job.held_out.frequent
    has_others = frequent.any() and (sample.answered & ~frequent).any()
    return audit_score(kind, rows), audit_score(kind, rows.take(~frequent)) if has_others else None


def _scored(sample: Sample) -> np.ndarray:
    """Give the row to predict for each of the audit's, which is the one that was answered."""
    return np.where(sample.answered, sample.answered_by, sample.rows)


def _audit_rows(job: Job, predicted: np.ndarray) -> AuditRows:
    sample = job.sample
    tallies = job.kind.tallies(job.log.labels_at(sample.answered_by), predicted)
    return AuditRows(tallies, sample.answered, sample.weights, job.held_out.clusters)


def _sources(job: Job, rng: np.random.Generator) -> Iterator[tuple[Hashable, SourceStatus]]:
    """Score each source of guesses on the audit, and find where the model doubts it most."""
    dataset, kind, sample = job.dataset, job.kind, job.sample
    assert isinstance(dataset, ClassDataset) and isinstance(kind, ClassKind)  # noqa: PT018
    # An audit row is never shown, since a model's opinion could sway its label.
    rows = dataset.in_order(~dataset.copies(job.log.known | job.log.audited) & dataset.readable)
    rows = rows[np.sort(rng.permutation(len(rows))[:_SEARCHED])]
    fit, answered, sets = job.current(), sample.answered, dataset.settings.multilabel
    proba = kind.proba(fit, rows)
    guessed = guessed_labels(dataset, rows), guessed_labels(dataset, _scored(sample))
    for name, in_pool, in_audit in zip(dataset.settings.side.guesses, *guessed, strict=True):
        doubtful = likeliest_errors(rows, in_pool, proba, fit.classes, sets)
        if sample.fault or not answered.any():
            yield name, SourceStatus(None, None, None, doubtful)
            continue
        audited = _audit_rows(job, in_audit)
        if not sets:  # accuracy has one claim for each row, so an abstention is a wrong one
            found = audited.tallies.found + pd.isna(in_audit)[:, None] / len(kind.classes)
            audited = audited._replace(tallies=audited.tallies._replace(found=found))
        score = audit_score(kind, audited)
        table = confusions(job.log.labels_at(sample.answered_by)[answered], in_audit[answered])
        yield name, SourceStatus(score.value, score.interval, table, doubtful)


def _disputes(job: Job, taught: np.ndarray, rng: np.random.Generator) -> list[Dispute]:
    """Find the labels that cross-validation doubts most.

    Audit labels are never listed: mending only those that a model disputes flatters it. Nor are
    those that a review has settled.
    """
    taught = taught[~job.log.audited[taught]]
    folds, weakest = rng.permutation(len(taught)) % _FOLDS, []
    for rows in (taught[folds == fold] for fold in np.unique(folds)):
        with quietly():
            weakest += job.kind.disputes(job.without(rows), rows, job.log.labels[rows])
    disputed = [e for e in weakest if e.support < e.probability and not job.log.reviewed[e.row]]
    return sorted(disputed, key=lambda each: each.support)[:_DOUBTS]


def _accuracy_text(job: Job, score: Score | None, others: Score | None) -> str:
    sample, rows_are = job.sample, job.kind.rows_are
    name = job.kind.score[0].upper() + job.kind.score[1:]
    if sample.fault:
        return f"{name}: unknown. {sample.fault}"
    if not job.has_model:
        return f"{name}: unknown. A model needs labels of two classes, outside the audit sample."
    if score is None and len(sample.rows):
        return f"{name}: unknown. The audit sample has no labels yet. Fill them in."
    if score is None:
        return (
            f"{name}: unknown. Chosen labels are the hard cases, and cannot tell it. "
            "Label a random sample: add --audit 100 to `stanal select`, or call audit(100)."
        )
    _, clusters, frequent = job.held_out
    text = f"{name}: {_figure(*score[:2])}, on {len(sample.rows)} audit {rows_are}"
    text += "." if frequent.any() else " that were kept out of the fit."
    if sample.is_stratified:
        text += " Each domain counts by its size in the data."
    if frequent.any():
        text += (
            f" Of those, {frequent.sum()} are copies of a few texts that fill much of the pool, "
            "and that the model has learned. The others were kept out of the fit"
        )
        text += f", and have {_figure(*others[:2])}. The advice goes by them." if others else "."
    elif (distinct := len(set(clusters))) < 0.9 * len(clusters):
        text += (
            f" They are copies or near-copies of {distinct} texts. No copy of those shaped the "
            "fit, so the figure is that for new texts."
        )
    if unanswered := int((~sample.answered).sum()):
        text += (
            f" Of those, {unanswered} {why_unanswered(job.log, sample)}, and the interval allows "
            "for any labels that they could have."
        )
    return text


def _figure(value: float, interval: tuple[float, float]) -> str:
    return f"{value:.1%} (90% interval {interval[0]:.1%} to {interval[1]:.1%})"
