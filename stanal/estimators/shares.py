"""Each class's share in each domain, from any classifier's probabilities and an audit sample."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stanal.arrays import Column, Seed
from stanal.errors import InputError
from stanal.estimators.base import draw_seed
from stanal.estimators.class_labels import class_codes, class_counts, read_labels, set_codes
from stanal.messages import listed, log, warn_of
from stanal.models.domains import read_domains
from stanal.models.outcomes import ClassSet, OneClass
from stanal.models.shares import Population, count_draws

ALL_ROWS = ""  # in place of a domain
_LEVEL = 0.9


def class_shares(
    proba: ArrayLike,
    audit: Column,
    domains: Column = None,
    classes: Sequence | None = None,
    *,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """A frame of `domain`, `class`, `share`, and the `low` and `high` ends of a 90% interval.

    Its first rows, whose domain is "", are for all the rows together.

    Parameters
    ----------
    proba : (rows, classes), from any classifier that was not fitted on the audit labels.
    audit : a label for each row of a random sample, and None for every other row. The sample may
        be of all the rows, or of each domain apart. Collections of classes mean multi-label.
    domains : each row's domain, or a column for each grouping.
    classes : the names of the columns of `proba`. By default they are a data frame's own, or else
        the sorted labels.
    random_state : a seed or a NumPy generator.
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
    audit: np.ndarray,
    domains: np.ndarray | None,
    classes: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """Only the `audit` mask's labels correct the classifier. Any other counts for its own row."""
    names, codes = np.unique([ALL_ROWS] * len(proba) if domains is None else domains, False, True)
    unchecked = (np.bincount(codes, audit) == 0) & (np.bincount(codes, pd.isna(labels)) > 0)
    if unchecked.any():
        log.info(
            f"No audit row is from {listed(names[unchecked])}, whose shares rest on the other "
            "domains. An audit of each domain would check them."
        )
    if any(isinstance(label, frozenset) for label in labels):
        rows = Population(ClassSet(len(classes)), proba, codes, set_codes(labels, classes), audit)
    else:
        rows = Population(OneClass(len(classes)), proba, codes, class_codes(labels, classes), audit)
    counts, checks = count_draws(rows, seed)
    if not checks.good_enough_to_select:
        warn_of(
            f"The shares' sampler fell short (R-hat {checks.rhat:.2f}, {checks.divergences} "
            "divergences), so their intervals may be off. See whether another seed agrees."
        )
    parts = {ALL_ROWS: counts.sum(axis=1) / len(codes)}
    if domains is not None:
        parts |= zip(names, counts.swapaxes(0, 1) / np.bincount(codes)[:, None, None], strict=True)
    tables = [_summary(name, classes, draws) for name, draws in parts.items()]
    return pd.concat(tables, ignore_index=True)


def _class_names(given: Sequence | None, labels: np.ndarray) -> np.ndarray:
    seen = set(class_counts(labels))
    names = sorted(seen) if given is None else list(dict.fromkeys(given))
    if unknown := seen - set(names):
        raise InputError(
            f"audit holds {listed(unknown)}, which is not among the classes {listed(names)}. "
            "Name the columns of proba with classes=."
        )
    return np.array(names, dtype=object)


def _summary(domain: str, classes: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
    low, high = np.quantile(draws, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=0)
    share = draws.mean(axis=0)  # that of a rare class can lie beyond a quantile
    ends = {"low": np.minimum(low, share), "high": np.maximum(high, share)}
    return pd.DataFrame({"domain": domain, "class": classes.tolist(), "share": share, **ends})
