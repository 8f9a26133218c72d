"""What differs between the kinds of label: one class, a set of classes, and tags."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import Any, Generic, NamedTuple

import numpy as np

from stanal.arrays import chunks, objects
from stanal.data.class_dataset import ClassDataset
from stanal.data.dataset import Dataset
from stanal.data.items import ClassSet, OneClass, Outcome
from stanal.data.labels import UNSEEN, class_codes, find_classes, members, set_codes
from stanal.data.sentence_dataset import SentenceDataset, find_tags
from stanal.errors import InputError
from stanal.features.text import name_key
from stanal.formats.cells import label_cell
from stanal.messages import listed
from stanal.models.classifier import ClassFit
from stanal.models.crf.model import ChainFit
from stanal.models.crf.weights import marginals
from stanal.models.model import Fit, FitT
from stanal.tags import marks_entities, spans

_UNTYPED = "entity"  # the class of the tags B and I


class Dispute(NamedTuple):
    """A label, and what a fit that has not seen it says."""

    row: int
    label: Hashable
    suggestion: Hashable
    probability: float  # of the suggestion
    support: float  # the probability of the label
    token: int = 0


class Tallies(NamedTuple):
    """Counts of claims, shaped (rows, classes). Every score is a ratio of their sums."""

    right: np.ndarray
    true: np.ndarray
    found: np.ndarray


class LabelKind(ABC, Generic[FitT]):
    """A label is a set of claims, each about one class: the class itself, or an entity of it."""

    score: str  # what an audit measures
    rows_are = "rows"
    claims_are = ""  # if a row may have more than one, or none
    dispute_columns: tuple[str, ...] = Dispute._fields[:4]
    classes: list  # all that are declared or seen; for entities, their types

    @abstractmethod
    def claims(self, label: Any) -> set[tuple]:
        """Give each claim as its class, followed by its place in the row if it has one."""

    @abstractmethod
    def predict(self, fit: FitT, rows: np.ndarray) -> np.ndarray:
        """Give a label for each row."""

    @abstractmethod
    def stuck(self, predicted: np.ndarray) -> str:
        """Say what is plainly wrong with these predictions for the pool, if anything is."""

    @abstractmethod
    def disputes(self, fit: FitT, rows: np.ndarray, labels: np.ndarray) -> list[Dispute]:
        """Give the least probable part of each row's label."""

    @abstractmethod
    def context(self, row: int, token: int) -> tuple[str, str]:
        """Give what exactly is disputed, if not the whole row, and the text around it."""

    def sought(self, given: object) -> Hashable:
        """Give the class that a user has asked to find, or refuse one that cannot be found."""
        raise InputError("--find is for classes, and not for tags. Drop it.")

    def is_learnable(self, labels: np.ndarray) -> bool:
        """Tell whether these labels differ enough for a model to learn from them."""
        return len(set(labels)) > 1

    def counts(self, labels: Iterable) -> Counter:
        """Count the claims of each class."""
        return Counter(claim[0] for label in labels for claim in self.claims(label))

    def tallies(self, truth: Iterable, predicted: np.ndarray) -> Tallies:
        """Count each row's right, true and found claims by class.

        A row whose truth is None has only what was found.
        """
        tallies = np.zeros((3, len(predicted), len(self.classes)))
        column = {name: number for number, name in enumerate(self.classes)}
        for row, (label, guess) in enumerate(zip(truth, predicted, strict=True)):
            true, claimed = set() if label is None else self.claims(label), self.claims(guess)
            for tally, claims in zip(tallies, (true & claimed, true, claimed), strict=True):
                np.add.at(tally[row], [column[c[0]] for c in claims if c[0] in column], 1)
        return Tallies(*tallies)


def kind_for(dataset: Dataset, labels: np.ndarray) -> LabelKind:
    """Give the kind of label that a dataset has, with the classes that these labels show."""
    if isinstance(dataset, SentenceDataset):
        return TagKind(dataset, labels)
    assert isinstance(dataset, ClassDataset)
    return (SetKind if dataset.settings.multilabel else ClassKind)(dataset, labels)


class ClassKind(LabelKind[ClassFit]):
    """Labels that are one class each."""

    score = "accuracy"

    def __init__(self, dataset: Dataset, labels: np.ndarray) -> None:
        self.dataset = dataset
        self.classes = [
            c for c in find_classes(labels, dataset.declared, True).tolist() if c not in UNSEEN
        ]

    @property
    def outcome(self) -> Outcome:
        return (ClassSet if self.claims_are else OneClass)(len(self.classes))

    def sought(self, given: object) -> Hashable:
        alike = [c for c in self.classes if c == given or name_key(str(c)) == name_key(str(given))]
        if not alike:
            known = f"There are {listed(self.classes, 30)}. " * bool(self.classes)
            raise InputError(
                f"--find {given}: there is no such class. {known}Label a row of it, or name it "
                "with --classes or --codebook; in Python, with classes or descriptions."
            )
        return next((name for name in alike if name == given), alike[0])

    def claims(self, label: object) -> set[tuple]:
        return {(name,) for name in members(label)}

    def predict(self, fit: ClassFit, rows: np.ndarray) -> np.ndarray:
        return fit.labels_from(self.proba(fit, rows)).astype(object)

    def proba(self, fit: Fit, rows: np.ndarray) -> np.ndarray:
        assert isinstance(fit, ClassFit)
        parts = (self.dataset.items(rows[part]) for part in chunks(len(rows)))
        return np.vstack(list(map(fit.predictive.predict, parts)))

    def stuck(self, predicted: np.ndarray) -> str:
        [(label, count)] = Counter(predicted).most_common(1)
        said = f"The model predicts one class, {label_cell(label)!r}, for nearly every row."
        return said if count > 0.999 * len(predicted) else ""

    def disputes(self, fit: ClassFit, rows: np.ndarray, labels: np.ndarray) -> list[Dispute]:
        proba, names = self.proba(fit, rows), np.array(self.classes)
        support = proba[np.arange(len(rows)), class_codes(labels, names)]
        each = zip(rows, labels, names[proba.argmax(1)], proba.max(1), support, strict=True)
        return [Dispute(*values) for values in each]

    def context(self, row: int, token: int) -> tuple[str, str]:
        return "", self.dataset.wording(row)


class SetKind(ClassKind):
    """Labels that are sets of classes."""

    score, claims_are = "micro F1", "classes given"

    def disputes(self, fit: ClassFit, rows: np.ndarray, labels: np.ndarray) -> list[Dispute]:
        """For each row, give the class whose presence or absence is the least probable."""
        proba, names, disputes = self.proba(fit, rows), fit.classes.tolist(), []
        supports = np.where(set_codes(labels, names), proba, 1 - proba)
        for row, label, support in zip(rows, labels, supports, strict=True):
            name, least = names[support.argmin()], support.min()
            change = f"{'dropping' if name in label else 'adding'} {name}"
            disputes.append(Dispute(row, label_cell(label), change, 1 - least, least))
        return disputes


def classes_of_tags(tags: Collection[str]) -> dict[str, str]:
    """Give each tag's type of entity or, if the tags mark no entities, the tag itself."""
    if not marks_entities(tags):
        return {tag: tag for tag in tags}
    return {tag: span.kind or _UNTYPED for tag in tags for span in spans([tag])}


class TagKind(LabelKind[ChainFit]):
    """Where the tags mark no entities, each token's tag is a claim."""

    rows_are = "sentences"
    dispute_columns = (*Dispute._fields[:4], "token")

    def __init__(self, dataset: SentenceDataset, labels: np.ndarray) -> None:
        tags = {*dataset.declared, *(t for tagging in labels for t in tagging or ())}
        self.dataset, self.entities = dataset, marks_entities(tags)
        self.score = "entity F1" if self.entities else "token accuracy"
        self.claims_are = "entities" if self.entities else "tokens"
        self.classes = sorted(set(classes_of_tags(tags).values()))

    def claims(self, label: list) -> set[tuple]:
        if self.entities:
            return {(kind or _UNTYPED, start, stop) for start, stop, kind in spans(label)}
        return {(tag, place) for place, tag in enumerate(label)}

    def is_learnable(self, labels: np.ndarray) -> bool:
        return self.dataset.can_learn(labels)

    def predict(self, fit: ChainFit, rows: np.ndarray) -> np.ndarray:
        return objects(fit.predict(self.dataset.items(rows)))

    def stuck(self, predicted: np.ndarray) -> str:
        return "" if any(map(self.claims, predicted)) else "The model finds no entity in the pool."

    def disputes(self, fit: ChainFit, rows: np.ndarray, labels: np.ndarray) -> list[Dispute]:
        """For each sentence, give the token whose tag has the least probability."""
        tags, disputes = fit.classes.tolist(), []
        taggings = find_tags(labels, tags).taggings
        drawn = marginals(self.dataset.items(rows), fit.posterior.at_mode)
        for row, tagging, [proba] in zip(rows, taggings, drawn, strict=True):
            support = proba[np.arange(len(proba)), [tags.index(tag) for tag in tagging]]
            at = int(support.argmin())
            best = tags[proba[at].argmax()]
            disputes.append(Dispute(row, tagging[at], best, proba[at].max(), support[at], at))
        return disputes

    def context(self, row: int, token: int) -> tuple[str, str]:
        tokens = self.dataset.sentences[row]
        if self.dataset.dicts:
            return f"token {token}", ""
        start = max(token - 7, 0)
        return repr(tokens[token]), ("... " if start else "") + " ".join(tokens[start:])
