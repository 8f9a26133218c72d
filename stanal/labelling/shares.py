"""Shares and regressions in a pool that is being labelled."""

from functools import cached_property

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.data.formula import Formula, Groups
from stanal.data.labels import members, set_codes
from stanal.errors import InputError
from stanal.estimators.shares import Finding, audited, check_groups, find_regression, find_shares
from stanal.labelling.audit import checked_sources, how_to_draw, stand_ins, why_unanswered
from stanal.labelling.kinds import ClassKind, LabelKind
from stanal.labelling.learner import Learner
from stanal.labelling.log import LabelLog, Role
from stanal.messages import log, quietly
from stanal.models.correction import Audited, floored_logits

_BELIEF = 0.9  # in a doubtful label, before the audit corrects it
_ROWS_FOR_A_MEAN = 500  # of a domain, which come in a random order


class Survey:
    """A pool's rows that have a text, of which the audit is a random sample.

    The classifier learns from the chosen labels, and by cross-fitting from the audit's too. The
    audit then corrects it. Columns are given for every row of the learner.
    """

    def __init__(self, learner: Learner) -> None:
        learner.settle()
        answers, kind = learner.log, learner.kind
        assert isinstance(kind, ClassKind)
        if fault := audit_fault(learner):
            raise InputError(fault)
        self.learner, self.kind, self.classes = learner, kind, objects(kind.classes)
        self.rows, self._sources, self._doubtful = _certain_labels(learner)
        self.labels, self.is_whole = answers.labels_at(self._sources), (self._sources >= 0).all()
        self.decided = np.isin(self._sources, list(answers.verdicts.labels))  # by the coders' model
        if self.decided.any():
            log.info(
                f"The intervals allow for the doubt in {self.decided.sum():,} disputed labels."
            )
        if self.is_whole:
            log.info("Every row has a label, so no audit is needed.")
        elif unanswered := int((~learner.sample.answered).sum()):
            log.info(
                f"{unanswered} audit rows {why_unanswered(answers, learner.sample)}, and the "
                "intervals allow for any labels that they could have. "
                f"{how_to_draw(learner.sample.open_questions)}, asks for them again."
            )
        if empty := answers.size - len(self.rows):
            log.info(f"{empty} rows have no text, and do not count.")

    def shares(
        self, by: pd.DataFrame | None = None, versus: object = None, population: bool = False
    ) -> Finding:
        """Estimate the classes' shares by these columns, or else by the domains."""
        groups = self.groups(by)
        check_groups(groups, len(self.classes), versus)
        return find_shares(
            self.audited, self.classes, groups, versus, population, self.learner.seed
        )

    def regression(self, formula: Formula, columns: pd.DataFrame | None) -> Finding:
        """Regress a class on these columns."""
        frame = pd.DataFrame(index=self.rows) if columns is None else columns.iloc[self.rows]
        k, model = formula.class_among(self.classes), formula.applied(frame)
        return find_regression(self.audited, k, self.classes[k], model, self.learner.seed)

    def groups(self, by: pd.DataFrame | None) -> Groups:
        """Group the rows by these columns, or else by the domains."""
        if by is not None:
            return Groups.of_columns(by.iloc[self.rows])
        domains = self.learner.dataset.domains
        return Groups.of_domains(domains._replace(names=domains.names[self.rows]))

    @cached_property
    def audited(self) -> Audited:
        """The rows with their labels and predictions, as the correction takes them."""
        learner, rows, doubtful = self.learner, self.rows, self._doubtful
        proba = np.zeros((len(rows), len(self.classes)))
        if not self.is_whole:
            held = learner.log.mask(learner.sample.rows)
            proba, said = learner.cross_fit().proba(rows, held, learner.seed), pd.notna(doubtful)
            proba = self._with_the_balance_before_the_audit(proba)
            # The classifier has learned these labels, so the audit could not check it on them.
            codes = set_codes(doubtful[said], self.kind.classes)
            proba[said] = _BELIEF * codes + (1 - _BELIEF) * proba.mean(axis=0)
        # The copies of a text in a domain have one label, unless people have given them others.
        pairs = pd.MultiIndex.from_arrays(
            [learner.frame.questions[rows], pd.factorize(self.labels)[0]]
        )
        drawn = learner.log.mask(learner.sample.rows)[rows]
        strata = learner.frame.strata(learner.sample.groupings)[rows]
        found = audited(proba, self.labels, drawn, strata, self.classes, pairs)
        if learner.panel is None or not self.decided.any():
            return found
        doubts = learner.panel.proba.reindex(columns=self.kind.classes, fill_value=0)
        doubts = doubts.reindex(np.where(self.decided, self._sources, -1)).to_numpy()
        total = 1 if self.kind.claims_are else doubts.sum(axis=1, keepdims=True)
        return found._replace(doubts=doubts / total)

    def _with_the_balance_before_the_audit(self, proba: np.ndarray) -> np.ndarray:
        """Move each domain's mean logits to those of a fit without any of the audit's labels.

        The folds have learned each domain's balance of classes from its audit rows. The correction
        would take that for a second opinion, and so count those rows twice.
        """
        learner, kind = self.learner, self.kind
        domains = pd.Series(pd.factorize(learner.dataset.domains.cells[self.rows])[0])
        if not domains.any():
            return proba
        some = np.flatnonzero(domains.groupby(domains).cumcount() < _ROWS_FOR_A_MEAN)
        with quietly():
            before = kind.proba(
                learner.refit(learner.effort._replace(steady=True)), self.rows[some]
            )
        logits = floored_logits(outcome := kind.outcome, proba)
        shifts = pd.DataFrame(floored_logits(outcome, before) - logits[some])
        return outcome.proba(
            logits + shifts.groupby(domains.to_numpy()[some]).mean().to_numpy()[domains]
        )


def audit_fault(learner: Learner) -> str:
    """Say why the labels can give no shares, with the cure, or nothing if they can."""
    sample, answers, (rows, sources, _) = learner.sample, learner.log, _certain_labels(learner)
    if not (len(rows) and (sources >= 0).all()):
        if sample.fault:
            return f"Shares and regressions need an audit sample that holds. {sample.fault}"
        unsettled = (answers.tied | answers.unsupported)[rows[sources < 0]]
        if not sample.answered.any() and len(unsettled) and unsettled.all():
            return (
                f"{len(unsettled):,} rows are ties, or have only an unreliable coder's label, and "
                "the rest are no random sample. Settle them with `stanal select --conflicts`."
            )
        if not sample.answered.any():
            cure = (
                f"{how_to_draw(30, bool(learner.dataset.domains.groupings))}, draws one to label."
            )
            return (
                "Shares and regressions need a labelled audit sample: chosen labels are the hard "
                "cases, and no random sample. "
                + ("Its rows have no labels yet. Fill them in." if len(sample.rows) else cure)
            )
    if len(learner.kind.classes) < 2:
        return "The labels show one class. Name the others with --classes or --codebook."
    return ""


def _certain_labels(learner: Learner) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the rows that count, the rows whose labels serve for them or -1, and doubtful labels."""
    frame, answers = learner.frame, learner.log
    doubtful = _doubtful_labels(answers, learner.kind)
    certain = answers.supported & (pd.isna(doubtful) | answers.audited)
    certain &= ~answers.mask(answers.newer_classes(learner.kind))
    rows = frame.dataset.in_order(answers.mask(frame.rows))
    return rows, stand_ins(frame, answers, certain, rows), doubtful[rows]


def _doubtful_labels(answers: LabelLog, kind: LabelKind) -> np.ndarray:
    """Give the labels of a kind that the audit has contradicted at all, and None for the rest.

    The answers to batches are one kind, and all other labels another, however they are split into
    files. They predict a row in the place of the classifier, but do not count as its truth.
    """
    labels, confirmed = np.full(answers.size, None), np.zeros(answers.size, dtype=bool)
    files = checked_sources(answers, kind)
    roles = {each.answers[0].role for each in files.values() if each.contradictions}
    sources = {source: each for source, each in files.items() if each.answers[0].role in roles}
    for answer in (each for checked in sources.values() for each in checked.answers):
        labels[answer.row] = (
            answer.label if set(members(answer.label)) <= set(kind.classes) else None
        )
    for row, ballot in answers.ballots.items():
        by_others = (
            each.source not in sources or each.role == Role.REVIEW for each in ballot.values()
        )
        confirmed[row] = any(by_others) and not answers.audited[row]
    labels[confirmed] = None
    return labels
