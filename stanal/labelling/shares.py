"""The classes' shares in a pool that is being labelled."""

import numpy as np
import pandas as pd

from stanal.arrays import objects
from stanal.data.labels import members, set_codes
from stanal.errors import InputError
from stanal.estimators.shares import share_table
from stanal.labelling.audit import checked_sources, how_to_draw, stand_ins
from stanal.labelling.kinds import ClassKind
from stanal.labelling.learner import Learner
from stanal.labelling.log import LabelLog, Role
from stanal.messages import log

_BELIEF = 0.9  # in a doubtful label, before the audit corrects it


def pool_shares(learner: Learner) -> pd.DataFrame:
    """Estimate the classes' shares.

    The classifier learns from the chosen labels, and the audit sample corrects it.
    """
    frame, answers, sample, kind = learner.frame, learner.log, learner.sample, learner.kind
    if not isinstance(kind, ClassKind):
        raise InputError("Shares are for classes, and not for tags.")
    doubtful = _doubtful_labels(answers, kind)
    certain = answers.known & (pd.isna(doubtful) | answers.audited)
    certain &= ~answers.mask(answers.newer_classes(kind))
    rows = frame.dataset.in_order(answers.mask(frame.rows))
    source = stand_ins(frame, answers, certain, rows)
    labels = answers.labels_at(source)
    if is_whole := len(rows) and (source >= 0).all():
        log.info("Every row has a label, so the shares are counted.")
    else:
        _check_audit(learner)
    if len(kind.classes) < 2:
        raise InputError("The labels show one class. Name the others with --classes or --codebook.")
    if empty := answers.size - len(rows):
        log.info(f"{empty} rows have no text, and do not count in the shares.")

    # The copies of a text in a domain have one label, known or not, and are one unit.
    units = pd.DataFrame({"question": frame.questions[rows], "label": pd.factorize(labels)[0]})
    unit = units.groupby(["question", "label"], sort=False).ngroup().to_numpy()
    first = np.unique(unit, return_index=True)[1]
    copies, drawn = np.bincount(unit), np.bincount(unit, answers.mask(sample.rows)[rows])
    rows, proba = rows[first], np.zeros((len(first), len(kind.classes)))
    if not is_whole:
        proba, said = kind.proba(learner.quick_fit, rows), pd.notna(doubtful[rows])
        # The classifier has learned these labels, except in the audit, which so could not check it.
        codes = set_codes(doubtful[rows][said], kind.classes)
        proba[said] = _BELIEF * codes + (1 - _BELIEF) * proba.mean(axis=0)
    domains = frame.dataset.domains
    cells, classes = domains.cells[rows] if domains.groupings else None, objects(kind.classes)
    return share_table(proba, labels[first], drawn, cells, classes, learner.seed, copies)


def _doubtful_labels(answers: LabelLog, kind: ClassKind) -> np.ndarray:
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


def _check_audit(learner: Learner) -> None:
    sample = learner.sample
    if sample.fault:
        raise InputError(f"Shares need an audit sample that holds. {sample.fault}")
    if not sample.answered.any():
        cure = f"{how_to_draw(30, bool(learner.dataset.domains.groupings))}, draws one to label."
        raise InputError(
            "Shares need a labelled audit sample: chosen labels are the hard cases, and no random "
            f"sample. {'Its rows have no labels yet. Fill them in.' if len(sample.rows) else cure}"
        )
    if unanswered := int((~sample.answered).sum()):
        log.info(
            f"{unanswered} audit rows were skipped, deleted or tied, and the intervals allow for "
            f"any labels that they could have. {how_to_draw(sample.open_questions)}, asks for them "
            "again."
        )
