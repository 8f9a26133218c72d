"""What `status` measures, for classes, for sets of them and for tags."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import stats

from stanal.arrays import Column, chunks, objects
from stanal.estimators.base import StanEstimator
from stanal.estimators.class_labels import UNSEEN, class_codes, find_classes, members, set_codes
from stanal.estimators.classifier import Classifier
from stanal.estimators.crf import ChainCRF
from stanal.estimators.dataset import Dataset
from stanal.estimators.descriptions import declared_classes
from stanal.estimators.sentence_dataset import SentenceDataset, find_tags
from stanal.evaluation.class_sets import overlap
from stanal.evaluation.entities import cautious_interval, ratios
from stanal.evaluation.metrics import share_of
from stanal.files.cells import label_cell
from stanal.labelling.stopping import Audit, Change
from stanal.models.crf.weights import marginals
from stanal.tags import marks_entities, spans

_LEVEL = 0.9


class Dispute(NamedTuple):
    """A label, and what a fit that has not seen it says."""

    row: int
    label: Hashable
    suggestion: Hashable
    probability: float  # of the suggestion
    support: float  # the probability of the label
    token: int = 0


class Judge(Protocol):
    score: str  # what the audit sample measures
    unit: str  # what the rows are
    counted: str  # what `kinds` counts, unless that is the rows
    columns: list[str]  # those fields of a Dispute that apply
    names: list  # every kind

    def kinds(self, label: object) -> list:
        """What a label adds to the counts."""

    def learnable(self, labels: np.ndarray) -> bool:
        """Whether they show two classes, or two tags."""

    def predict(self, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
        """A label for each row."""

    def audit(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Audit:
        """The rows' `weights` have a mean of one."""

    def change(self, now: np.ndarray, before: np.ndarray) -> Change: ...

    def stuck(self, predicted: np.ndarray) -> str:
        """What is plainly wrong with these predictions for the pool, or else nothing."""

    def disputes(self, model: StanEstimator, rows: np.ndarray, labels: np.ndarray) -> list[Dispute]:
        """At most one for each row."""

    def context(self, row: int, token: int) -> tuple[str, str]:
        """What exactly is disputed, if not the whole row; and the text around it."""


def judge_for(estimator: StanEstimator, dataset: Dataset, labels: np.ndarray) -> Judge:
    if isinstance(dataset, SentenceDataset):
        return TagJudge(dataset, labels, estimator.classes)
    kind = SetJudge if getattr(estimator, "multilabel", False) else ClassJudge
    return kind(dataset, labels, declared_classes(vars(estimator)))


class ClassJudge:
    score, unit, counted = "accuracy", "rows", ""

    def __init__(self, dataset: Dataset, labels: np.ndarray, declared: Column) -> None:
        self.dataset, self.columns = dataset, list(Dispute._fields[:4])
        self.names = [c for c in find_classes(labels, declared, True).tolist() if c not in UNSEEN]

    def kinds(self, label: object) -> list:
        return [label]

    def learnable(self, labels: np.ndarray) -> bool:
        return len(set(labels)) > 1

    def predict(self, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
        assert isinstance(model, Classifier)
        return model.labels_from(self._proba(model, rows)).astype(object)

    def audit(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Audit:
        """The interval is Clopper and Pearson's, whose coverage holds at every size.

        Uneven weights count as a smaller sample (Korn and Graubard, 1998).
        """
        weights = weights / np.mean(weights**2)
        right, wrong = weights[truth == predicted].sum(), weights[truth != predicted].sum()
        low = stats.beta.ppf((1 - _LEVEL) / 2, right, wrong + 1) if right else 0
        high = stats.beta.ppf((1 + _LEVEL) / 2, right + 1, wrong) if wrong else 1
        commonest = max(weights[truth == name].sum() for name in set(truth))
        guessing = "the commonest class" if right <= commonest else ""
        return Audit(
            float(right / (right + wrong)), (float(low), float(high)), len(truth), guessing
        )

    def change(self, now: np.ndarray, before: np.ndarray) -> Change:
        """The agreement is Cohen's kappa."""
        same = float(np.mean(now == before))
        chance = sum(np.mean(now == name) * np.mean(before == name) for name in pd.unique(now))
        return Change(1 - same, float((same - chance) / (1 - chance)) if chance < 1 else 0.0)

    def stuck(self, predicted: np.ndarray) -> str:
        [(name, count)] = Counter(predicted).most_common(1)
        always = count > 0.999 * len(predicted)
        return f"The model predicts one class, {name!r}, for nearly every row." if always else ""

    def disputes(self, model: StanEstimator, rows: np.ndarray, labels: np.ndarray) -> list[Dispute]:
        proba, names = self._proba(model, rows), np.array(self.names)
        support = proba[np.arange(len(rows)), class_codes(labels, names)]
        each = zip(rows, labels, names[proba.argmax(1)], proba.max(1), support, strict=True)
        return [Dispute(*values) for values in each]

    def context(self, row: int, token: int) -> tuple[str, str]:
        return "", "" if self.dataset.texts is None else self.dataset.texts[row]

    def _proba(self, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
        parts = (self.dataset.items(rows[part]) for part in chunks(len(rows)))
        return np.vstack(list(map(model.posterior_.predict, parts)))


class SetJudge(ClassJudge):
    score, counted = "micro F1", "classes given"

    def kinds(self, label: object) -> list:
        return list(members(label))

    def audit(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Audit:
        return _f1_audit(overlap(truth, predicted) * weights)

    def change(self, now: np.ndarray, before: np.ndarray) -> Change:
        return _f1_change(overlap(now, before))

    def stuck(self, predicted: np.ndarray) -> str:
        [(label, count)] = Counter(predicted).most_common(1)
        always = count > 0.999 * len(predicted)
        return f"The model predicts {label_cell(label)!r} for nearly every row." if always else ""

    def disputes(self, model: StanEstimator, rows: np.ndarray, labels: np.ndarray) -> list[Dispute]:
        """For each row, the class whose presence or absence is the least probable."""
        proba, names, found = self._proba(model, rows), model.classes_.tolist(), []
        support = np.where(set_codes(labels, names), proba, 1 - proba)
        for row, label, own in zip(rows, labels, support, strict=True):
            name, least = names[own.argmin()], own.min()
            change = f"{'dropping' if name in label else 'adding'} {name}"
            found.append(Dispute(row, label_cell(label), change, 1 - least, least))
        return found


class TagJudge:
    """Where the tags mark no entities, each token counts as one."""

    unit = "sentences"

    def __init__(self, dataset: SentenceDataset, labels: np.ndarray, declared: Column) -> None:
        self.dataset, self.columns = dataset, [*Dispute._fields[:4], "token"]
        named = () if declared is None else declared
        tags = {*named, *(tag for tagging in labels for tag in tagging or ())}
        self.entities = marks_entities(tags)
        self.score = "entity F1" if self.entities else "token accuracy"
        self.counted = "entities" if self.entities else "tokens"
        self.names = sorted({kind for tag in tags for kind in self.kinds([tag])})

    def kinds(self, label: object) -> list:
        assert isinstance(label, list)
        return [span.kind or "entity" for span in spans(label)] if self.entities else label

    def learnable(self, labels: np.ndarray) -> bool:
        return self.dataset.can_learn(labels)

    def predict(self, model: StanEstimator, rows: np.ndarray) -> np.ndarray:
        codes = model.posterior_.predict(self.dataset.items(rows))
        return objects(model.classes_[own].tolist() for own in codes)

    def audit(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Audit:
        return _f1_audit(self._overlap(truth, predicted) * weights)

    def change(self, now: np.ndarray, before: np.ndarray) -> Change:
        return _f1_change(self._overlap(now, before))

    def stuck(self, predicted: np.ndarray) -> str:
        return "" if any(map(self.kinds, predicted)) else "The model finds no entity in the pool."

    def disputes(self, model: StanEstimator, rows: np.ndarray, labels: np.ndarray) -> list[Dispute]:
        """For each sentence, the token whose tag has the least probability."""
        assert isinstance(model, ChainCRF)
        tags, found = model.classes_.tolist(), []
        taggings = find_tags(labels, tags).taggings
        drawn = marginals(self.dataset.items(rows), model.posterior_.at_mode)
        for row, tagging, [proba] in zip(rows, taggings, drawn, strict=True):
            support = proba[np.arange(len(proba)), [tags.index(tag) for tag in tagging]]
            at = int(support.argmin())
            best = tags[proba[at].argmax()]
            found.append(Dispute(row, tagging[at], best, proba[at].max(), support[at], at))
        return found

    def context(self, row: int, token: int) -> tuple[str, str]:
        tokens = self.dataset.sentences[row]
        if self.dataset.dicts:
            return f"token {token}", ""
        start = max(token - 7, 0)
        return repr(tokens[token]), ("... " if start else "") + " ".join(tokens[start:])

    def _overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The numerator and the denominator of the score, in each sentence."""
        found = dict(ratios(first.tolist(), second.tolist(), entities=self.entities))
        return found["entity_f1" if self.entities else "token_accuracy"]


def _f1_audit(counts: np.ndarray) -> Audit:
    """From the numerator and the denominator of each row."""
    shared, total = counts
    value = float(share_of(shared.sum(), total.sum()))
    interval = cautious_interval(shared, total, _LEVEL)
    return Audit(value, interval, len(total), "" if value else "one that finds nothing")


def _f1_change(counts: np.ndarray) -> Change:
    """The agreement is the F1 of either against the other."""
    agreement = float(share_of(*counts.sum(axis=1)))
    return Change(1 - agreement, agreement)
