"""Each class's share in each domain, from any classifier's probabilities and an audit sample."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stanal.arrays import Column, Seed
from stanal.data.domains import read_domains
from stanal.data.items import is_labelled
from stanal.data.labels import class_codes, class_counts, read_labels, set_codes
from stanal.data.outcomes import ClassSet, OneClass
from stanal.errors import InputError
from stanal.evaluation.metrics import exact_interval
from stanal.messages import listed, log
from stanal.models.shares import Counts, Population, count_draws
from stanal.settings import draw_seed

ALL_ROWS = ""  # in place of a domain
_LEVEL = 0.9
_FEWEST_SEEN = 5  # audit rows of a class, with which the classifier can be checked on it


def class_shares(
    proba: ArrayLike,
    audit: Column,
    domains: Column = None,
    classes: Sequence | None = None,
    *,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Estimate each class's share of each domain, from a classifier and an audit sample.

    Parameters
    ----------
    proba : (rows, classes), from any classifier that was not fitted on the audit labels.
    audit : a label for each row of a random sample, and None for every other row. The sample may
        be of all the rows, or of each domain apart. Collections of classes mean multi-label.
    domains : each row's domain, or a column for each grouping.
    classes : the names of the columns of `proba`. By default they are a data frame's own, or else
        the sorted labels.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    A data frame of `domain`, `class`, `share`, and the `low` and `high` ends of a 90% interval. Its
    first rows, whose domain is "", are for all the rows together.

    Examples
    --------
    >>> proba = [[0.9, 0.1]] * 300 + [[0.1, 0.9]] * 100
    >>> audit = ["no", None, None, None] * 75 + ["yes", None, None, None] * 25
    >>> stanal.class_shares(proba, audit)["share"].round(1).tolist()
    [0.7, 0.3]
    """
    values = np.asarray(proba, dtype=float)
    if values.ndim != 2 or values.shape[1] < 2 or not ((values >= 0) & (values <= 1 + 1e-6)).all():
        raise InputError(
            "proba must hold probabilities shaped (rows, classes), as predict_proba gives them."
        )
    entries = [] if audit is None or np.ndim(getattr(audit, "values", 0)) > 1 else list(audit)
    if len(entries) != len(values):
        raise InputError(
            f"audit needs an entry for each of the {len(values)} rows of proba: a label, or None."
        )
    multilabel = any(np.iterable(each) and not isinstance(each, str | bytes) for each in entries)
    labels = read_labels(audit, len(values), None, multilabel)
    if pd.isna(labels).all():
        raise InputError(
            "audit holds no labels. Label a random sample of the rows, such as Learner.audit "
            "draws. Rows that a model chose are no random sample, and will not do."
        )
    if not (multilabel or np.allclose(values.sum(axis=1), 1, atol=1e-2)):
        raise InputError(
            "Each row of proba must sum to one. If a row may have several classes, give each "
            "audit label as a list."
        )
    names = _class_names(getattr(proba, "columns", None) if classes is None else classes, labels)
    if len(names) != values.shape[1]:
        raise InputError(
            f"proba has {values.shape[1]} columns, but the classes are {listed(names)}. Name each "
            "column's class with classes=, such as the model's classes_."
        )
    groups = read_domains(domains, len(values))
    cells = groups.cells if groups.groupings else None
    if cells is not None and ALL_ROWS in cells:
        raise InputError("A domain is called '', which stands for all the rows. Call it 'unknown'.")
    return share_table(values, labels, pd.notna(labels), cells, names, draw_seed(random_state))


def share_table(
    proba: np.ndarray,
    labels: np.ndarray,
    drawn: np.ndarray,
    domains: np.ndarray | None,
    classes: np.ndarray,
    seed: int,
    copies: np.ndarray | None = None,
) -> pd.DataFrame:
    """Give the table of `class_shares`, for rows that are checked already.

    Only the labels of the rows that were `drawn` for the audit correct the classifier.

    Any other label counts for its own row. `drawn` and `copies` are as in `Population`.
    """
    names, codes = np.unique([ALL_ROWS] * len(proba) if domains is None else domains, False, True)
    unchecked = (np.bincount(codes, drawn) == 0) & (np.bincount(codes, pd.isna(labels)) > 0)
    if unchecked.any():
        log.info(
            f"No audit row is from {listed(names[unchecked])}, whose shares rest on the other "
            "domains. An audit of each domain would check them."
        )
    several = any(isinstance(label, frozenset) for label in labels)
    outcome = (ClassSet if several else OneClass)(len(classes))
    y = (set_codes if several else class_codes)(labels, classes)
    copies = np.ones(len(codes)) if copies is None else copies
    rows = Population(outcome, proba, codes, y, drawn.astype(float), copies)
    groups = {ALL_ROWS: np.arange(len(names))}
    groups |= {} if domains is None else {name: np.array([n]) for n, name in enumerate(names)}
    counts = count_draws(rows, seed)
    tables = (_summary(rows, counts, group).assign(domain=name) for name, group in groups.items())
    table = pd.concat([each.assign(**{"class": classes.tolist()}) for each in tables])
    return table[["domain", "class", "share", "low", "high"]].reset_index(drop=True)


def _class_names(given: Sequence | None, labels: np.ndarray) -> np.ndarray:
    seen = set(class_counts(labels))
    names = sorted(seen) if given is None else list(dict.fromkeys(given))
    if unknown := seen - set(names):
        raise InputError(
            f"audit holds {listed(unknown)}, which is not among the classes {listed(names)}. "
            "Name the columns of proba with classes=."
        )
    return np.array(names, dtype=object)


def _summary(rows: Population, counts: Counts, domains: np.ndarray) -> pd.DataFrame:
    """Give each class's share of these domains together."""
    members = np.isin(rows.domains, domains)
    likely, least, most = (
        each[:, domains].sum(axis=1) / rows.copies[members].sum() for each in counts
    )
    share = likely.mean(axis=0)  # that of a rare class can lie beyond a quantile
    low = np.minimum(np.quantile(least, (1 - _LEVEL) / 2, axis=0), share)
    high = np.maximum(np.quantile(most, (1 + _LEVEL) / 2, axis=0), share)
    seen = rows.outcome.targets(rows.y[rows.answered]).sum(axis=0)
    unseen = np.zeros(len(share))  # how much more of a class there may be than the model allows
    for k in np.flatnonzero(np.minimum(seen, rows.answered.sum() - seen) < _FEWEST_SEEN).tolist():
        exact_low, exact_high = _by_the_audit_alone(rows, members, k)
        unseen[k] = max(exact_high - high[k], 0)
        low[k], high[k] = min(low[k], exact_low), max(high[k], exact_high)
    if isinstance(rows.outcome, OneClass):  # those rows would be taken from the other classes
        labelled = members & is_labelled(rows.y)
        known = rows.copies[labelled] @ rows.outcome.targets(rows.y[labelled])
        known = np.minimum(known / rows.copies[members].sum(), low)
        taken = (share - known) * unseen.max() * (unseen < unseen.max())
        low = np.maximum(share - np.hypot(share - low, taken), known)
    return pd.DataFrame({"share": share, "low": low, "high": high})


def _by_the_audit_alone(rows: Population, members: np.ndarray, k: int) -> tuple[float, float]:
    """Give the exact interval of class k's share of these rows, within what their labels allow.

    An audit with few rows of a class cannot tell whether the classifier knows that class, so the
    model's interval would rest on the classifier's word.
    """
    known = is_labelled(rows.y)
    has = known & (rows.y == k if rows.y.ndim == 1 else rows.y[:, k] == 1)
    audit = np.flatnonzero(rows.drawn * members if rows.drawn[members].any() else rows.drawn)
    each = np.repeat(audit, rows.drawn[audit].astype(int))
    sizes, drawn = (np.bincount(rows.domains, counts) for counts in (rows.copies, rows.drawn))
    weights, total = (sizes / drawn.clip(1))[rows.domains[each]], rows.copies[members].sum()
    ends = []
    for end, could in enumerate([has, has | ~known]):
        rate = exact_interval(could[each] * weights, weights, _LEVEL)[end]
        count = rows.drawn @ (could & members) + rate * (total - rows.drawn[members].sum())
        ends.append(
            np.clip(count, rows.copies @ (has & members), rows.copies @ ((has | ~known) & members))
        )
    return ends[0] / total, ends[1] / total
