"""Rows as the classifiers read them, and the two kinds of label that a row can have."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from stanal.arrays import chunks
from stanal.data.domains import question_keys
from stanal.features.blocks import Layout
from stanal.features.matrices import beside, row_hashes, rows_of

# ------------------------------------------------------------------------------------------------
# What a row's label is: one class, by a softmax, or a set of classes, by a yes or no for each.
#
# Labels are coded as class indices, or for sets as rows of zeros and ones. Classes are always on
# the last axis.

_CLASSES_A_TEXT = 1.5  # that are expected in a set before any label, or else half of all

_ROUNDS = 16
_SMALLEST = 1e-12
_CHUNK = 1 << 17  # numbers worked on at once, so that they stay in the processor's cache


@dataclass(frozen=True)
class OneClass:
    """A label that is one of several classes, with the softmax as its link."""

    classes: int

    label_dims = ("observation",)
    base_logit = 0.0
    scale_factor = 1.0

    @cached_property
    def contrasts(self) -> np.ndarray:
        """The map from K - 1 standard normals to K logits, which sum to zero."""
        return linalg.helmert(self.classes) / np.sqrt(2)

    def to_contrasts(self, logits: np.ndarray) -> np.ndarray:
        """Undo `@ contrasts`."""
        return 2 * logits @ self.contrasts.T

    def targets(self, y: np.ndarray) -> np.ndarray:
        """Turn coded labels into a mask of each row's classes."""
        return np.eye(self.classes, dtype=bool)[y]

    def proba(self, logits: np.ndarray) -> np.ndarray:
        """Apply the inverse link."""
        return special.softmax(logits, axis=-1)

    def logits(self, proba: np.ndarray) -> np.ndarray:
        """Apply the link."""
        return np.log(proba.clip(1e-300))

    def log_proba(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Give the log probability of the labels in the mask `targets`, from logits."""
        # By the lead over all rivals, so that a label that is all but sure keeps its digits.
        rivals = special.logsumexp(np.where(targets, -np.inf, logits), axis=-1)
        return special.log_expit((logits * targets).sum(axis=-1) - rivals)

    def likelihood(self, proba: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Give the probability of the labels in the mask `targets`, from probabilities."""
        return (proba * targets).sum(axis=-1)

    def covariance_times(self, proba: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Multiply `values` by the covariance of a row's targets, its Fisher information."""
        return proba * (values - (values * proba).sum(axis=-1, keepdims=True))

    def information(self, proba: np.ndarray) -> np.ndarray:
        """Sum the Fisher information of some rows' labels about the logits: (classes, classes)."""
        return np.diag(proba.sum(axis=0)) - proba.T @ proba

    def curvature(self, proba: np.ndarray) -> np.ndarray:
        """Give a label's mean Fisher information about one contrast."""
        return predictive_gibbs_error(proba) / (2 * (self.classes - 1))

    def gibbs_error(self, proba: np.ndarray) -> np.ndarray:
        """Give the chance that two labels drawn from each row of (rows, classes) differ."""
        return predictive_gibbs_error(proba)

    def with_mean(self, logits: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Turn draws of logits into probabilities whose mean is `target`, as `with_mean` does."""
        return with_mean(logits, target)

    def drawn(self, proba: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw coded labels from probabilities."""
        bounds = proba.cumsum(axis=-1)[..., :-1]
        return (rng.random((*bounds.shape[:-1], 1)) > bounds).sum(axis=-1)

    def decided(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        """Give a mask of the classes to predict. With one class a row, no threshold applies."""
        return self.targets(proba.argmax(axis=1))

    def shown(self, logits: np.ndarray) -> np.ndarray:
        """Centre logits over the classes or, for two classes, give the second's log odds."""
        return np.diff(logits) if self.classes == 2 else logits - logits.mean(-1, keepdims=True)


@dataclass(frozen=True)
class ClassSet:
    """A label that is a set of classes, each with its own log odds. It has `OneClass`'s methods."""

    classes: int

    label_dims = ("observation", "class")
    scale_factor = 3 / 8  # on the median of `scale_prior`; a wider prior overfits rare classes

    @property
    def base_logit(self) -> float:
        """The prior mean of the log odds, in units of their standard deviation."""
        return float(special.ndtri(min(_CLASSES_A_TEXT / self.classes, 0.5)))

    @cached_property
    def contrasts(self) -> np.ndarray:
        return np.eye(self.classes)

    def to_contrasts(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y == 1

    def proba(self, logits: np.ndarray) -> np.ndarray:
        return special.expit(logits)

    def logits(self, proba: np.ndarray) -> np.ndarray:
        return special.logit(proba.clip(1e-300, 1 - 1e-16))

    def log_proba(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return special.log_expit(np.where(targets, logits, -logits)).sum(axis=-1)

    def likelihood(self, proba: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.where(targets, proba, 1 - proba).prod(axis=-1)

    def covariance_times(self, proba: np.ndarray, values: np.ndarray) -> np.ndarray:
        return proba * (1 - proba) * values

    def information(self, proba: np.ndarray) -> np.ndarray:
        return np.diag((proba * (1 - proba)).sum(axis=0))

    def curvature(self, proba: np.ndarray) -> np.ndarray:
        return (proba * (1 - proba)).mean(axis=-1)

    def gibbs_error(self, proba: np.ndarray) -> np.ndarray:
        return 1 - (proba**2 + (1 - proba) ** 2).prod(axis=1)

    def drawn(self, proba: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(proba.shape) < proba).astype(np.int8)

    def decided(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        return proba > threshold

    def shown(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def with_mean(self, logits: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Treat each class of each item as a problem with two classes."""
        (items, draws, classes), yes = logits.shape, target.ravel()
        odds = logits.swapaxes(1, 2).reshape(items * classes, draws)
        both = with_mean(np.stack([0 * odds, odds], axis=2), np.column_stack([1 - yes, yes]))
        return both[:, :, 1].reshape(items, classes, draws).swapaxes(1, 2).clip(0, 1)


Outcome: TypeAlias = OneClass | ClassSet


def predictive_gibbs_error(proba: np.ndarray) -> np.ndarray:
    """Give `1 - sum(p ** 2)` for each row of probabilities shaped (rows, classes)."""
    return (1 - np.einsum("ik,ik->i", proba, proba)).clip(0)


def moderation(variance: np.ndarray) -> np.ndarray:
    """Give `sqrt(1 + pi * variance / 8)`, the divisor of MacKay's (1992) moderated output.

    A normal logit with this variance predicts about as its mean divided by this would.
    """
    return np.sqrt(1 + np.pi / 8 * variance)


def with_mean(logits: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Turn logits shaped (items, draws, classes) into probabilities whose mean is `target`.

    Each item's logits are shifted by the same amount in every draw, so that the draws keep saying
    which items go together. No item's result depends on another.
    """
    result = np.empty(logits.shape)
    for part in chunks(len(logits), _CHUNK // (logits.shape[1] * logits.shape[2])):
        by_class = np.ascontiguousarray(logits[part].swapaxes(1, 2))
        result[part] = _rounded(_shifted(by_class, target[part]), target[part]).swapaxes(1, 2)
    return result


def _shifted(logits: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Find each item's shift, by steps that grow until they overshoot. Classes are on axis 1."""
    goal = np.log(target.clip(_SMALLEST))
    noise = logits - logits.mean(axis=2, keepdims=True)
    noise -= noise.mean(axis=1, keepdims=True)
    damping = moderation(2 * (noise**2).mean(axis=(1, 2)))[:, None]
    noise += (goal * damping)[:, :, None]
    odds = np.exp((noise - noise.max(axis=1, keepdims=True)).clip(-300))
    shift, step, previous = np.zeros_like(goal), np.ones_like(goal), np.zeros_like(goal)
    for _ in range(_ROUNDS):
        factor = np.exp(shift)
        mean = factor * (odds @ (1 / (factor[:, None] @ odds)).swapaxes(1, 2))[:, :, 0]
        error = goal - np.log(mean / logits.shape[2])
        step = np.where(error * previous > 0, 1.5 * step, step / 2).clip(1, 2 * damping)
        shift, previous = (shift + step * error).clip(-150, 150), error
    odds *= np.exp(shift)[:, :, None]
    return odds / odds.sum(axis=1, keepdims=True)


def _rounded(proba: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Hand what is left of some classes' excess to the classes that fall short."""
    mean = proba.mean(axis=2)
    kept = np.minimum(1, target / mean.clip(1e-300))
    shortfall = (target - mean).clip(0) + 1e-300
    freed = (1 - kept)[:, None] @ proba
    shares = shortfall / shortfall.sum(axis=1, keepdims=True)
    return proba * kept[:, :, None] + shares[:, :, None] * freed


def frequencies(labels: np.ndarray, classes: int) -> np.ndarray:
    """Give how often each row has each class, from coded labels shaped (draws, rows)."""
    rows = labels.shape[1]
    counts = np.bincount((labels + classes * np.arange(rows)).ravel(), minlength=rows * classes)
    return counts.reshape(rows, classes) / len(labels)


# ------------------------------------------------------------------------------------------------
# Rows as the classifiers read them.

UNLABELLED = -1


class Items(NamedTuple):
    """Some rows, with all that a classifier may know of them but their labels."""

    X: sparse.csr_array
    domains: np.ndarray  # names, shaped (rows, groupings)
    # Which rows of the fitted dataset they are, and -1 for any other. A transductive posterior
    # has counted the words of its own rows already.
    numbers: np.ndarray | None = None
    hints: tuple[np.ndarray, ...] = ()  # (rows, classes), for each `HintSource` of the layout
    row_data: np.ndarray | None = None  # (rows, columns), for a user's own program

    @property
    def size(self) -> int:
        return self.X.shape[0]

    def take(self, rows: np.ndarray | slice) -> "Items":
        """Give the rows that an index, a mask or a slice picks."""
        return Items(
            rows_of(self.X, rows),
            self.domains[rows],
            None if self.numbers is None else self.numbers[rows],
            tuple(hint[rows] for hint in self.hints),
            None if self.row_data is None else self.row_data[rows],
        )

    def followed_by(self, others: "Items") -> "Items":
        """Stack the features and the domains of two sets of rows, which is all a kernel needs."""
        X = sparse.vstack([self.X, others.X], format="csr")
        return Items(X, np.vstack([self.domains, others.domains]))

    def questions(self, pooling: str) -> pd.Index:
        """Give keys that are equal for rows that a model with this pooling cannot tell apart."""
        X = self.X if self.row_data is None else beside(self.X, self.row_data)
        return question_keys(row_hashes(X), self.domains, pooling)


class Training(NamedTuple):
    """The rows that a classifier learns from, and what else its posterior depends on."""

    items: Items
    y: np.ndarray  # indices into the classes, or UNLABELLED; for sets, a row of 0 and 1 for each
    classes: int
    pooling: str
    seed: int
    layout: Layout
    descriptions: sparse.csr_array | None = None  # for naive Bayes: counts, (classes, features)
    class_ranks: np.ndarray | None = None  # each class's place in their order, if they have one

    @property
    def X(self) -> sparse.csr_array:
        return self.items.X

    @property
    def domains(self) -> np.ndarray:
        return self.items.domains

    @property
    def outcome(self) -> Outcome:
        return OneClass(self.classes) if self.y.ndim == 1 else ClassSet(self.classes)

    @property
    def known(self) -> np.ndarray:
        """A mask of the labelled rows."""
        return is_labelled(self.y)

    @property
    def targets(self) -> np.ndarray:
        """A mask of each row's classes, where all rows are labelled."""
        return self.outcome.targets(self.y)

    def take(self, rows: np.ndarray) -> "Training":
        """Give the rows that an index or a mask picks."""
        return self._replace(items=self.items.take(rows), y=self.y[rows])

    def labelled(self) -> "Training":
        """Give the rows that have a label."""
        return self.take(self.known)

    def with_features(self, X: sparse.csr_array) -> "Training":
        """Give the same rows with other features."""
        return self._replace(items=self.items._replace(X=X))


def is_labelled(y: np.ndarray) -> np.ndarray:
    """Mask the coded labels that are not UNLABELLED."""
    return (y if y.ndim == 1 else y[:, 0]) != UNLABELLED
