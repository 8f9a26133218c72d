"""How far the labelling has come, how good the model is, and whether to stop."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import Column, chunks
from stanal.estimators.base import StanEstimator
from stanal.estimators.class_dataset import UNSEEN, class_codes, find_classes
from stanal.estimators.dataset import Dataset
from stanal.labelling.candidates import labels_by_text
from stanal.labelling.labels import Labels
from stanal.labelling.stopping import Audit, Evidence, advice
from stanal.messages import printable, quietly

_WATCHED = 5000  # rows on which predictions are compared
_FOLDS = 5
_DOUBTS = 5
_UNLABELLED = "(unlabelled)"


class Fits(NamedTuple):
    """They are made only if the labels show two classes."""

    current: Callable[[], StanEstimator]
    without: Callable[[np.ndarray], StanEstimator]  # these rows' labels, and with no noise


@dataclass(frozen=True, repr=False)
class Status:
    """Printed, it is the report of `stanal status`."""

    counts: pd.DataFrame  # of the labels, by domain and class
    accuracy: float | None  # on the audit sample, if there is one
    interval: tuple[float, float] | None  # at 90%
    advice: str
    doubtful: pd.DataFrame  # `row`, its `label`, and the `suggestion` and its `probability`
    _accuracy_text: str
    _learnable: bool
    _texts: np.ndarray | None

    def __repr__(self) -> str:
        return printable(f"{overview(self.counts)}\n\n{self.findings(None, self._texts)}")

    def findings(self, ids: np.ndarray | None, texts: np.ndarray | None) -> str:
        """The part of the report that takes fits."""
        parts = [self._accuracy_text, self.advice]
        if self._learnable:
            parts.append("\n".join(self._doubt_lines(ids, texts)))
        return "\n\n".join(parts)

    def _doubt_lines(self, ids: np.ndarray | None, texts: np.ndarray | None) -> Iterator[str]:
        if self.doubtful.empty:
            yield "The other labels dispute none of the labels given."
            return
        yield "Labels to look at again, since a fit on the other labels disagrees:"
        for row, label, suggestion, probability in self.doubtful.itertuples(index=False):
            name = f"row {row}" if ids is None else ids[row]
            yield f"  {name}  given {label}, but {suggestion} has {probability:.0%}"
            if texts is not None:
                text = " ".join(texts[row].split())
                yield f"    {text[:93]}{'...' if len(text) > 93 else ''}"


def progress(rows: int, counts: dict[str, int]) -> str:
    """`counts` has the number of labels of every class."""
    each = [f"{name} {count}" for name, count in counts.items()]
    shown, total = ", ".join(each if len(each) <= 8 else [*each[:8], "..."]), sum(counts.values())
    return f"{rows:,} rows, {total:,} labelled" + (f" ({shown})." if total else ".")


def overview(counts: pd.DataFrame) -> str:
    """The part of the report that takes none, from `count_table`."""
    classes = counts.drop(columns=_UNLABELLED).sum()
    text = progress(int(counts.to_numpy().sum()), classes.to_dict())
    if not classes.any():
        return text
    shown = counts.T if len(counts.columns) > max(len(counts), 8) else counts
    return f"{text}\n\n{shown.to_string(max_rows=100, max_cols=20)}"


def assess(
    dataset: Dataset,
    labels: Labels,
    declared: Column,
    left: int,
    fits: Fits,
    seed: int,
    goal: float | None,
) -> Status:
    """`left` is the number of questions that could still be asked."""
    classes = [c for c in find_classes(labels.values, declared, True).tolist() if c not in UNSEEN]
    taught = dataset.in_order(labels.known & ~dataset.copies(labels.audit))
    seen, rng = Counter(labels.values[taught]), np.random.default_rng(seed)
    evidence, learnable = Evidence({name: seen[name] for name in classes}, left), len(seen) >= 2
    doubtful = pd.DataFrame(columns=["row", "label", "suggestion", "probability"])
    if learnable:
        evidence = _observe(dataset, labels, taught, evidence, fits, rng)
        doubtful = _doubtful(dataset, labels, taught, np.array(classes), fits, rng)
    audit = evidence.audit
    return Status(
        count_table(dataset, labels, classes),
        None if audit is None else audit.right / audit.size,
        None if audit is None else audit.interval(),
        advice(evidence, goal),
        doubtful,
        _accuracy_text(audit, len(_audit_rows(labels)), learnable),
        learnable,
        dataset.texts,
    )


def count_table(dataset: Dataset, labels: Labels, classes: Sequence) -> pd.DataFrame:
    domains, known = dataset.domains.cells, labels.known
    table = pd.crosstab(domains[known], labels.values[known])
    table = table.reindex(index=sorted(set(domains)), columns=classes, fill_value=0)
    table[_UNLABELLED] = pd.Series(~known).groupby(domains).sum()
    return table.rename_axis(index=None, columns=None)


def _observe(
    dataset: Dataset,
    labels: Labels,
    taught: np.ndarray,
    evidence: Evidence,
    fits: Fits,
    rng: np.random.Generator,
) -> Evidence:
    model = fits.current()
    watched = dataset.order[np.sort(rng.permutation(len(dataset.order))[:_WATCHED])]
    # Labels in the data have no order of their own, and may well be sorted by class.
    taught = taught[np.lexsort((rng.random(len(taught)), labels.order[taught]))]
    recent = taught[-max(len(taught) // 5, 1) :]
    now, before = (
        _without(dataset, fits, hidden, watched).argmax(axis=1) for hidden in (recent[:0], recent)
    )
    drawn = _audit_rows(labels)
    truth = labels_by_text(dataset, labels, drawn)
    sample, truth = drawn[pd.notna(truth)], truth[pd.notna(truth)]
    audit = None
    if len(sample):
        right = model.classes_[_proba(dataset, model, sample).argmax(axis=1)] == truth
        commonest = max(Counter(truth).values())
        audit = Audit(int(right.sum()), len(sample), commonest, not labels.sample.any())
    predicted = model.classes_[_proba(dataset, model, watched).argmax(axis=1)].astype(object)
    return evidence._replace(
        predicted=predicted, now=now, before=before, recent=len(recent), audit=audit
    )


def _audit_rows(labels: Labels) -> np.ndarray:
    """A sample of the pool as it is takes the place of those of an earlier pool."""
    return np.flatnonzero(labels.sample if labels.sample.any() else labels.audit)


def _doubtful(
    dataset: Dataset,
    labels: Labels,
    taught: np.ndarray,
    classes: np.ndarray,
    fits: Fits,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Audit labels are never listed: mending only those that a model disputes flatters it."""
    folds, y = rng.permutation(len(taught)) % _FOLDS, labels.values[taught]
    proba = np.empty((len(taught), len(classes)))
    for fold in np.unique(folds):
        proba[folds == fold] = _without(dataset, fits, taught[folds == fold], taught[folds == fold])
    given, best = proba[np.arange(len(y)), class_codes(y, classes)], proba.max(axis=1)
    disputed = [index for index in np.argsort(given, kind="stable") if given[index] < best[index]]
    table = {
        "row": taught,
        "label": y,
        "suggestion": classes[proba.argmax(axis=1)],
        "probability": best,
    }
    return pd.DataFrame(table).iloc[disputed[:_DOUBTS]].reset_index(drop=True)


def _without(dataset: Dataset, fits: Fits, hidden: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The probabilities of `rows`, from a fit without the labels of the `hidden` ones."""
    with quietly():
        return _proba(dataset, fits.without(hidden), rows)


def _proba(dataset: Dataset, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
    return np.vstack([model.posterior_.predict(dataset.items(rows[p])) for p in chunks(len(rows))])


def _accuracy_text(audit: Audit | None, asked: int, learnable: bool) -> str:
    if not learnable:
        return "Accuracy: unknown. A model needs labels of two classes, outside the audit sample."
    if audit is None:
        return (
            "Accuracy: unknown. Chosen labels are the hard cases, and cannot tell it. "
            "Label a random sample: add --audit 100 to `stanal select`, or call audit(100)."
        )
    low, high = audit.interval()
    text = (
        f"Accuracy: {audit.right / audit.size:.1%} (90% interval {low:.1%} to {high:.1%}), on "
        f"{audit.size} audit rows that were kept out of the fit."
    )
    if audit.outdated:
        text += (
            " The audit sample was drawn before the data grew or changed, so it says nothing of "
            "the new rows."
        )
    if blank := asked - audit.size:
        text += f" {blank} more have no label; if those are the hard ones, this is too high."
    return text
