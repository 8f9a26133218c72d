"""What the audit sample says of a model, and of each source of guesses, with intervals.

An audit row with no answer could have had any label. So the low end of each interval counts such
rows against the model, and the high end counts them for it (Manski's bounds). A text's copies
and near-copies tell less than as many texts would, so they are one unit in the intervals.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.data.class_dataset import ClassDataset
from stanal.data.labels import set_codes, sets_from
from stanal.evaluation.metrics import LEVEL, exact_interval, share_of
from stanal.evaluation.table import cautious_interval
from stanal.formats.cells import label_cell
from stanal.labelling.kinds import LabelKind, Tallies


class Score(NamedTuple):
    value: float  # midway between the worst and the best case, if some rows have no answer
    interval: tuple[float, float]
    by_class: pd.DataFrame
    no_better_than: str = ""  # a way of guessing that does as well, if there is one


class AuditRows(NamedTuple):
    tallies: Tallies
    answered: np.ndarray
    weights: np.ndarray  # how many rows of the pool each stands for
    clusters: np.ndarray  # equal for the rows that are one unit

    def take(self, rows: np.ndarray) -> "AuditRows":
        """Give the rows that an index or a mask picks."""
        tallies = Tallies(*(each[rows] for each in self.tallies))
        return AuditRows(tallies, self.answered[rows], self.weights[rows], self.clusters[rows])

    def by_unit(self, above: np.ndarray, below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum the numerators and the denominators of a ratio within each unit, by weight."""
        above, below = (np.bincount(self.clusters, each * self.weights) for each in (above, below))
        return above, below


def audit_score(kind: LabelKind, rows: AuditRows) -> Score:
    """Give the model's score on the audit with its interval, overall and by class."""
    right, true, claimed = (each.sum(axis=1) for each in rows.tallies)
    # At worst, an unanswered row has as many claims as any row has, and the model misses them all.
    most = np.maximum(true.max(), claimed)
    worst = rows.by_unit(2 * right, np.where(rows.answered, true, most) + claimed)
    best_right, best_true = (np.where(rows.answered, each, claimed) for each in (right, true))
    best = rows.by_unit(2 * best_right, best_true + claimed)
    if kind.claims_are:
        low, high = cautious_interval(*worst, LEVEL)[0], cautious_interval(*best, LEVEL)[1]
        guessing = "" if right.any() else "one that finds nothing"
    else:
        low, high = exact_interval(*worst, LEVEL)[0], exact_interval(*best, LEVEL)[1]
        commonest = (rows.weights @ rows.tallies.true).max()
        guessing = "the commonest class" if rows.weights @ right <= commonest else ""
    value = np.mean([share_of(above.sum(), below.sum()) for above, below in (worst, best)])
    by_class = [_of_class(rows, column) for column in range(len(kind.classes))]
    return Score(float(value), (low, high), pd.DataFrame(by_class, kind.classes), guessing)


def _of_class(rows: AuditRows, column: int) -> dict[str, float]:
    """Give a class's precision and recall, with intervals.

    The figures themselves are those of the answered rows, and are NaN if there are none.
    """
    right, true, claimed = (each[:, column] for each in rows.tallies)
    unanswered = ~rows.answered
    best, missed = right + claimed * unanswered, max(true.max(), 1) * unanswered
    if (rows.tallies.found.sum(axis=1) <= 1).all() and (claimed <= 1).all():
        missed = missed * (claimed == 0)  # a row that is given the class cannot be a miss of it
    figures = {}
    for name, seen, at_worst, at_best in (
        ("precision", claimed * rows.answered, claimed, claimed),
        ("recall", true, true + missed, true + claimed * unanswered),
    ):
        total = rows.weights @ seen
        figures[name] = rows.weights @ right / total if total else np.nan
        figures[f"{name}_low"] = exact_interval(*rows.by_unit(right, at_worst), LEVEL)[0]
        figures[f"{name}_high"] = exact_interval(*rows.by_unit(best, at_best), LEVEL)[1]
    return figures | {"audited": int(true.sum())}


def class_table(by_class: pd.DataFrame) -> pd.DataFrame:
    """Write each class's precision and recall with their intervals."""

    def cell(figures: pd.Series, name: str) -> str:
        ends = f"({figures[f'{name}_low']:.0%} to {figures[f'{name}_high']:.0%})"
        return f"{'unknown' if np.isnan(figures[name]) else f'{figures[name]:.0%}'} {ends}"

    table = pd.DataFrame({n: by_class.apply(cell, axis=1, name=n) for n in ("precision", "recall")})
    return table.assign(**{"in the audit": by_class["audited"]})


# ------------------------------------------------------------------------------------------------
# What the audit says of each source of guesses, and where the model thinks that it is wrong.

ABSTAINS = "(no guess)"
_ROWS, _CONFUSIONS = 5, 5  # that are shown for each source


class SourceStatus(NamedTuple):
    """One source of guesses. An audit row on which it abstains counts against it."""

    accuracy: float | None  # on the audit sample, if one holds; for sets, the micro F1
    interval: tuple[float, float] | None  # at 90%
    confusions: pd.DataFrame | None  # the audit's rows, by their label and their guess
    doubtful: pd.DataFrame  # `row`, `guess`, `suggestion`, and the `probability` that it is wrong


def guessed_labels(dataset: ClassDataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each source's guesses for these rows as labels, with None where it abstains."""
    classes = np.array(dataset.side_classes, dtype=object)
    for votes in dataset.votes(rows):
        sets = dataset.settings.multilabel
        labels = sets_from(votes >= 0.5, classes) if sets else classes[votes.argmax(axis=1)]
        labels[np.isnan(votes[:, 0])] = None
        yield labels


def confusions(labels: np.ndarray, guesses: np.ndarray) -> pd.DataFrame:
    """Count the rows of each label, down, that have each guess, across."""
    truth = pd.Series(map(label_cell, labels), name="label")
    guessed = (ABSTAINS if guess is None else label_cell(guess) for guess in guesses)
    return pd.crosstab(truth, pd.Series(guessed, name="guess"))


def likeliest_errors(
    rows: np.ndarray, guesses: np.ndarray, proba: np.ndarray, classes: np.ndarray, sets: bool
) -> pd.DataFrame:
    """Find the rows whose guess has the least probability: for a set, in any one of its classes."""
    given = pd.notna(guesses)
    rows, guesses, proba = rows[given], guesses[given], proba[given]
    has_class = set_codes(guesses, classes) == 1
    wrong = abs(has_class - proba) if sets else 1 - np.where(has_class, proba, 1)
    table = []
    for place in np.argsort(-wrong.max(axis=1), kind="stable")[:_ROWS]:
        k = (wrong[place] if sets else np.where(has_class[place], -1, proba[place])).argmax()
        change = f"{'dropping' if has_class[place, k] else 'adding'} {classes[k]}"
        suggestion = change if sets else classes[k]
        table.append((rows[place], guesses[place], suggestion, wrong[place].max()))
    return pd.DataFrame(table, columns=["row", "guess", "suggestion", "probability"])


def commonest_confusions(table: pd.DataFrame) -> str:
    """Say what a source most often gets wrong, or nothing if the audit shows no mistake."""
    pairs = Counter({pair: n for pair, n in table.stack().items() if n and pair[0] != pair[1]})
    return "; ".join(
        f"{'no guess' if guess == ABSTAINS else guess} for {label} ({count} of "
        f"{table.loc[label].sum()})"
        for (label, guess), count in pairs.most_common(_CONFUSIONS)
    )
