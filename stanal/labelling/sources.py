"""What the audit says of each source of guesses, and where the model thinks that it is wrong."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.data.class_dataset import ClassDataset
from stanal.data.labels import set_codes, sets_from
from stanal.formats.cells import label_cell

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
