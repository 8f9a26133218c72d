"""The classes' shares in a pool that is being labelled."""

import numpy as np
import pandas as pd

from stanal.arrays import chunks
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
    if not audit.any():
        blank = "Its rows have no labels yet. Fill them in." if len(drawn) else _CURE
        raise InputError(
            "Shares need a labelled audit sample: chosen labels are the hard cases, and no random "
            f"sample. {blank}"
        )
    if len(learner.judge().names) < 2:
        raise InputError("The labels show one class. Name the others with --classes or --codebook.")
    if not labels.sample.any():
        log.warning(
            "Warning: the audit sample was drawn before the data grew or changed, so these "
            f"intervals do not hold for the new rows. Use a new one: {_CURE}"
        )
    if unanswered := len(drawn) - audit.sum():
        log.warning(
            f"Warning: {unanswered} audit rows have no label. If they are unlike the others, the "
            "shares are off."
        )
    rows, model = dataset.in_order(dataset.readable | audit), learner.quick_model
    if empty := len(audit) - len(rows):
        log.info(f"{empty} rows have no text, and do not count in the shares.")
    parts = (dataset.items(rows[part]) for part in chunks(len(rows)))
    proba = np.vstack(list(map(model.posterior_.predict, parts)))
    domains = dataset.domains.cells[rows] if dataset.domains.groupings else None
    return share_table(proba, values[rows], audit[rows], domains, model.classes_, learner.seed)
