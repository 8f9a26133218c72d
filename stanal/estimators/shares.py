"""Shares and regressions of the true classes, from a classifier's probabilities and an audit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stanal.arrays import Column, Seed
from stanal.data.domains import Domains, cell_names, read_domains
from stanal.data.formula import ALL_ROWS, Formula, Groups, ModelMatrix
from stanal.data.items import ClassSet, OneClass
from stanal.data.labels import class_codes, class_counts, read_labels, set_codes
from stanal.errors import InputError
from stanal.estimators.export import ArvizData, Exported
from stanal.messages import listed, log
from stanal.models.correction import FEWEST_SEEN, Audited
from stanal.models.model import Variable
from stanal.models.shares import Shares, group_design, one_against_the_rest, regress
from stanal.settings import draw_seed, flag

SHARE, DIFFERENCE = ["share", "low", "high"], ["difference", "difference_low", "difference_high"]
_MOST_SHARES = 20_000  # groups times classes


class Finding(NamedTuple):
    """A table of estimates with their intervals, and the draws behind it."""

    table: pd.DataFrame
    draws: Exported
    notes: Sequence[str] = ()  # sentences that say how to read it


def class_shares(
    proba: ArrayLike,
    audit: Column,
    domains: Column = None,
    classes: Sequence | None = None,
    *,
    by: Column = None,
    versus: object = None,
    population: bool = False,
    return_draws: bool = False,
    random_state: Seed = 0,
) -> "pd.DataFrame | tuple[pd.DataFrame, ArvizData]":
    """Estimate each class's share of each group of rows, from a classifier and an audit sample.

    Parameters
    ----------
    proba : (rows, classes), from any classifier that was not fitted on the audit labels, or that
        was cross-fitted.
    audit : a label for each row of a random sample, and None for every other row. The sample may
        be of all the rows, or of each domain apart. Collections of classes mean multi-label.
    domains : each row's domain, or a column for each grouping.
    classes : the names of the columns of `proba`. By default they are a data frame's own, or else
        the sorted labels.
    by : a column, or a data frame of several, whose values are the groups. By default those are the
        domains. A column of dates that is named like `Date:month` is binned.
    versus : a group's name, for the others' differences from it.
    population : whether the intervals are for the population that the rows are a sample of, and not
        for these very rows.
    return_draws : whether to give the draws too.
    random_state : a seed or a NumPy generator.

    Returns
    -------
    A data frame of `domain`, or the columns of `by`, and then `class`, `share`, and the `low` and
    `high` ends of a 90% interval. Its first rows, whose group is "", are for all the rows together.
    `versus` adds `difference`, `difference_low` and `difference_high`. With `return_draws` it is a
    pair of that table and ArviZ's data.

    Examples
    --------
    >>> proba = [[0.9, 0.1]] * 300 + [[0.1, 0.9]] * 100
    >>> audit = ["no", None, None, None] * 75 + ["yes", None, None, None] * 25
    >>> stanal.class_shares(proba, audit)["share"].round(1).tolist()
    [0.7, 0.3]
    """
    rows, names, strata = _checked(proba, audit, domains, classes)
    groups = Groups.of_domains(strata) if by is None else Groups.of_columns(_frame(by, "by", rows))
    seed, population = draw_seed(random_state), flag("population", population)
    return _returned(find_shares(rows, names, groups, versus, population, seed), return_draws)


def class_regression(
    proba: ArrayLike,
    audit: Column,
    data: pd.DataFrame,
    formula: str,
    domains: Column = None,
    classes: Sequence | None = None,
    *,
    return_draws: bool = False,
    random_state: Seed = 0,
) -> "pd.DataFrame | tuple[pd.DataFrame, ArvizData]":
    """Regress the true class on columns, from a classifier and an audit sample.

    Parameters
    ----------
    proba, audit : as for `class_shares`.
    data : the columns, with a row for each row of `proba`.
    formula : a class and the terms, such as "complaint ~ region + log(price)". It is never run as
        code.
    domains : each row's domain, if the audit was drawn from each domain apart.
    classes, return_draws, random_state : as for `class_shares`.

    Returns
    -------
    A data frame of `term`, the `estimate` of its logistic coefficient, and the `low` and `high`
    ends of a 90% interval, for the population that the rows are a sample of. With `return_draws` it
    is a pair of that table and ArviZ's data.

    Examples
    --------
    >>> proba = [[0.9, 0.1]] * 300 + [[0.1, 0.9]] * 100
    >>> audit = ["no", None, None, None] * 75 + ["yes", None, None, None] * 25
    >>> data = {"shop": ["east", "west"] * 100 + ["east"] * 100 + ["west"] * 100}
    >>> stanal.class_regression(proba, audit, data, "yes ~ shop")["term"].tolist()
    ['Intercept', 'shop[T.west]']
    """
    parsed, (rows, names, _) = Formula(formula), _checked(proba, audit, domains, classes)
    k, frame = parsed.class_among(names), _frame(data, "data", rows).rename(columns=str)
    finding = find_regression(rows, k, names[k], parsed.applied(frame), draw_seed(random_state))
    return _returned(finding, return_draws)


def audited(
    proba: np.ndarray,
    labels: np.ndarray,
    drawn: np.ndarray,
    strata: np.ndarray,
    classes: np.ndarray,
    questions: pd.Index,
) -> Audited:
    """Code the labels, the strata's names and the questions of some rows.

    Only the labels of the rows that were `drawn` correct the classifier. Any other label counts for
    its own row.
    """
    several = any(isinstance(label, frozenset) for label in labels)
    outcome = (ClassSet if several else OneClass)(len(classes))
    y = (set_codes if several else class_codes)(labels, classes)
    codes = pd.factorize(strata)[0], questions.factorize()[0]
    return Audited(outcome, proba, y, drawn, *codes, np.broadcast_to(np.nan, proba.shape))


def check_groups(groups: Groups, classes: int, versus: object) -> None:
    """Refuse groups that no table of shares could be made of, before any work is done."""
    count, rows = len(groups.distinct), len(groups.values)
    if count * classes > _MOST_SHARES or (count > max(rows / 2, 50) and not groups.are_domains):
        raise InputError(
            f"{listed(groups.values)} makes {count:,} groups of the {rows:,} rows. The limit is "
            f"one for every two rows, and {_MOST_SHARES:,} shares in all. Bin a date as in "
            "Date:month, or take a number's effect from `stanal regress`."
        )
    if versus is not None:
        groups.references(versus)


def find_shares(
    rows: Audited,
    classes: np.ndarray,
    groups: Groups,
    versus: object = None,
    population: bool = False,
    seed: int = 0,
) -> Finding:
    """Give the table of `class_shares` and its draws, for rows that are checked already."""
    check_groups(groups, len(classes), versus)
    codes, keys = groups.codes, groups.distinct
    names = cell_names(keys.to_numpy())
    unchecked = (np.bincount(codes, rows.drawn) == 0) & (np.bincount(codes, ~rows.known) > 0)
    if unchecked.any():
        log.info(
            f"No audit row is from {listed(names[unchecked])}, whose shares rest on the other "
            "groups. A larger audit would check them."
        )
    factors = [*groups.factors.items(), ("strata", rows.strata)]
    shares = Shares(rows, codes, group_design(factors, groups.trends), population, seed)
    figures, drawn = dict(zip(SHARE, shares.intervals, strict=True)), shares.draws.likely
    variables = {"overall_share": Variable(("class",), drawn[:, -1])}
    if len(keys.columns):
        variables["share"] = Variable(("group", "class"), drawn[:, :-1])
    if versus is not None:
        differences, summary = shares.differences(references := groups.references(versus))
        differences[:, references < 0], summary[:, references < 0] = np.nan, np.nan
        summary = np.pad(summary, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        figures |= dict(zip(DIFFERENCE, summary, strict=True))
        variables["difference"] = Variable(("group", "class"), differences)

    order = np.arange(-1, len(keys) if len(keys.columns) else 0)  # all the rows come first
    keys = pd.DataFrame({"domain": names}) if groups.are_domains else keys
    keys = keys.rename(columns={name: f"input_{name}" for name in ("class", *SHARE, *DIFFERENCE)})
    table = keys.reindex(order.repeat(len(classes)), fill_value=ALL_ROWS).reset_index(drop=True)
    table["class"] = classes.tolist() * len(order)
    table = table.assign(**{name: values[order].ravel() for name, values in figures.items()})
    table.attrs["population"] = population
    scope = "and the shares of " + ("a population" if population else "these rows")
    coordinates = {"class": classes, "group": names}
    return Finding(table, Exported(shares.totals.groups(variables, scope), coordinates))


def find_regression(
    rows: Audited, k: int, name: object, model: ModelMatrix, seed: int = 0
) -> Finding:
    """Give the table of `class_regression` and its draws, for rows that are checked already."""
    X, kept, notes = model
    rows = one_against_the_rest(rows, k).take(kept)
    seen = rows.y if rows.known.all() else rows.y[rows.answered]
    if min(seen.sum(), len(seen) - seen.sum()) < FEWEST_SEEN:
        raise InputError(
            f"{seen.sum()} of the {len(seen)} {'' if rows.known.all() else 'audit '}labels are "
            f"{str(name)!r}, and a regression needs {FEWEST_SEEN} that are and {FEWEST_SEEN} "
            "that are not. Label a larger audit sample."
        )
    coefficients, unbounded, totals = regress(rows, X.to_numpy(), seed)
    if unbounded.any():
        notes.append(
            f"The rows hardly bound {listed(X.columns[unbounded])}, so the prior sets the size. "
            "That happens where all the rows of a value have the class, or none do, and where "
            "terms are nearly alike."
        )
        log.warning(f"Warning: {notes[-1]}")
    summary = dict(zip(("estimate", "low", "high"), coefficients.summary(), strict=True))
    groups = totals.groups(
        {"coefficient": Variable(("term",), coefficients.likely)},
        "and a Laplace approximation to the regression",
    )
    names = {"term": X.columns, "class": [f"not {name}", name]}
    return Finding(pd.DataFrame({"term": X.columns, **summary}), Exported(groups, names), notes)


def _returned(finding: Finding, draws: bool) -> "pd.DataFrame | tuple[pd.DataFrame, ArvizData]":
    table = finding.table
    return (table, finding.draws.to_arviz()) if flag("return_draws", draws) else table


def _frame(given: Column, argument: str, rows: Audited) -> pd.DataFrame:
    """Check that an argument has a value for each row, and give it as a data frame."""
    if isinstance(given, str | bytes) or not np.iterable(given):
        raise InputError(f"{argument} takes the columns' values, and not their names.")
    frame = pd.DataFrame(given)
    if len(frame) != len(rows.y):
        raise InputError(f"{argument} has {len(frame)} rows, but proba has {len(rows.y)}.")
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = [f"group_{n + 1}" for n in frame] if frame.shape[1] > 1 else ["group"]
    return frame


def _checked(
    proba: ArrayLike, audit: Column, domains: Column, classes: Sequence | None
) -> tuple[Audited, np.ndarray, Domains]:
    """Check a user's arguments, and give the rows, the classes' names and the domains."""
    values = np.asarray(proba, dtype=float, order="C")  # sums round differently in another layout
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
    strata, questions = read_domains(domains, len(values)), pd.RangeIndex(len(values))
    return audited(values, labels, pd.notna(labels), strata.cells, names, questions), names, strata


def _class_names(given: Sequence | None, labels: np.ndarray) -> np.ndarray:
    seen = set(class_counts(labels))
    names = sorted(seen) if given is None else list(dict.fromkeys(given))
    if unknown := seen - set(names):
        raise InputError(
            f"audit holds {listed(unknown)}, which is not among the classes {listed(names)}. "
            "Name the columns of proba with classes=."
        )
    return np.array(names, dtype=object)
