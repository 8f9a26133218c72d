"""The classes' shares in a pool that is being labelled."""

import numpy as np
import pandas as pd

from stanal.arrays import chunks, objects
from stanal.errors import InputError
from stanal.estimators.shares import share_table
from stanal.labelling.candidates import audit_answers
from stanal.labelling.learner import Learner
from stanal.messages import log

_CURE = "`stanal select --batch 0 --audit 30 --per-domain` draws one to label."


def pool_shares(learner: Learner) -> pd.DataFrame:
    """The classifier learns from the chosen labels, and the audit sample corrects it."""
    dataset, labels = learner.dataset, learner.labels
    drawn, truth = audit_answers(dataset, labels)
    values, audit = labels.values.copy(), np.zeros(len(labels.values), dtype=bool)
    values[drawn], audit[drawn] = truth, pd.notna(truth)
    rows, classes = dataset.in_order(dataset.readable | audit), objects(learner.judge().names)
    is_whole = len(rows) and pd.notna(values[rows]).all()
    if is_whole:
        log.info("Every row has a label, so the shares are counted.")
    else:
        _check_audit(audit.sum(), len(drawn), bool(labels.sample.any()))
    if len(classes) < 2:
        raise InputError("The labels show one class. Name the others with --classes or --codebook.")
    if empty := len(audit) - len(rows):
        log.info(f"{empty} rows have no text, and do not count in the shares.")
    proba = np.zeros((len(rows), len(classes)))
    for part in () if is_whole else chunks(len(rows)):
        proba[part] = learner.quick_model.posterior_.predict(dataset.items(rows[part]))
    domains = dataset.domains.cells[rows] if dataset.domains.groupings else None
    return share_table(proba, values[rows], audit[rows], domains, classes, learner.seed)


def _check_audit(answered: int, drawn: int, is_current: bool) -> None:
    if not answered:
        cure = "Its rows have no labels yet. Fill them in." if drawn else _CURE
        raise InputError(
            "Shares need a labelled audit sample: chosen labels are the hard cases, and no random "
            f"sample. {cure}"
        )
    if not is_current:
        log.warning(
            "Warning: the audit sample was drawn before the data grew or changed, so these "
            f"intervals do not hold for the new rows. Use a new one: {_CURE}"
        )
    if answered < drawn:
        log.warning(
            f"Warning: {drawn - answered} audit rows have no label. If they are unlike the others, "
            "the shares are off."
        )
