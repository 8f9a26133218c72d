"""Which rows a round may ask about: as queries, or as a random sample to judge the model by."""

import numpy as np
import pandas as pd

from stanal.errors import InputError
from stanal.estimators.dataset import Dataset
from stanal.features.text import name_key
from stanal.labelling.labels import Labels
from stanal.messages import listed
from stanal.models.domains import Domains, question_keys, read_domains


def query_candidates(
    dataset: Dataset, labels: Labels, pooling: str, target: object = None
) -> tuple[np.ndarray, np.ndarray]:
    """One row for each question without an answer: those never asked, and those skipped."""
    questions = question_keys(dataset.keys, dataset.domains.names, pooling)
    wanted = ~questions.isin(questions[labels.known]) & dataset.readable
    wanted &= ~dataset.copies(labels.audit & labels.known)  # no fit would learn from those texts
    if target is not None:
        wanted &= in_domain(dataset.domains, target)
    rows = dataset.in_order(wanted)
    rows = rows[~questions[rows].duplicated()]
    skipped = questions[rows].isin(questions[labels.skipped])
    return rows[~skipped], rows[skipped]


def audit_sample(
    dataset: Dataset, labels: Labels, size: int, seed: int, per_domain: bool
) -> np.ndarray:
    """Rows at random, labelled or not, that extend the sample. Its unanswered rows come first."""
    stream = np.random.SeedSequence(seed, spawn_key=[1])
    rows, keys = audited_once(dataset, dataset.in_order(dataset.readable)), dataset.audit_keys
    order = np.random.default_rng(stream).permutation(rows)
    drawn = keys[order].isin(keys[labels.sample])
    unanswered = order[drawn][pd.isna(labels_by_text(dataset, labels, order[drawn]))]
    rows = np.concatenate([unanswered, order[~drawn]])
    if not per_domain:
        return rows[:size]
    return rows[pd.Series(rows).groupby(dataset.domains.cells[rows]).cumcount() < size]


def audit_answers(dataset: Dataset, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The audit rows and their labels, of which some may be None.

    A sample of the pool as it is takes the place of those of an earlier pool.
    """
    drawn = labels.sample if labels.sample.any() else labels.audit
    rows = audited_once(dataset, np.flatnonzero(drawn))
    return rows, labels_by_text(dataset, labels, rows)


def audited_once(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return rows[~dataset.audit_keys[rows].duplicated()]


def labels_by_text(dataset: Dataset, labels: Labels, rows: np.ndarray) -> np.ndarray:
    """Each row's own label, or else that of a copy of its text in its domain, or else None."""
    keys = question_keys(dataset.keys, dataset.domains.names).to_numpy()
    labelled = dataset.in_order(labels.known)
    copy = dict(zip(keys[labelled], labelled, strict=True))
    source = np.array([copy.get(keys[row], row) for row in rows], dtype=int)
    return labels.values[np.where(labels.known[rows], rows, source)]


def in_domain(domains: Domains, given: object) -> np.ndarray:
    target = read_domains([given], 1).cells[0]
    if not domains.groupings:
        raise InputError(
            f"The target {target!r} is not a domain, since the data have none. Name their column "
            "with --domain, or use --domain-per-file; in Python, pass domains."
        )
    names = np.column_stack([domains.names, domains.cells])
    known = sorted(set(names.ravel()))
    meant = [target] if target in known else [n for n in known if name_key(n) == name_key(target)]
    if not meant:
        raise InputError(
            f"The target {target!r} is not a domain. The data have {listed(known, 20)}."
        )
    return np.isin(names, meant).sum(axis=1) > 0
