"""What a row's label is: one class, by a softmax, or a set of classes, by a yes or no for each.

Labels are coded as class indices, or for sets as rows of zeros and ones. Classes are always on the
last axis.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import linalg, special

from stanal.models.marginals import with_mean
from stanal.selection.gibbs import batch_max_gec, predictive_gibbs_error
from stanal.selection.label_sets import SET_RULES, sets_batch_max_gec, sets_doubt, sets_gibbs_error
from stanal.selection.strategies import RULES, closeness

_CLASSES_A_TEXT = 1.5  # that are expected in a set before any label, or else half of all


@dataclass(frozen=True)
class OneClass:
    classes: int

    label_dims = ("observation",)
    base_logit = 0.0
    scale_factor = 1.0
    rules = RULES
    doubt = staticmethod(closeness)
    gibbs_error = staticmethod(predictive_gibbs_error)
    batch_max_gec = staticmethod(batch_max_gec)
    with_mean = staticmethod(with_mean)

    @cached_property
    def contrasts(self) -> np.ndarray:
        """From K - 1 standard normals to K logits that sum to zero, any two a normal apart."""
        return linalg.helmert(self.classes) / np.sqrt(2)

    def free(self, logits: np.ndarray) -> np.ndarray:
        """The inverse of `@ contrasts`."""
        return 2 * logits @ self.contrasts.T

    def targets(self, y: np.ndarray) -> np.ndarray:
        """A mask of each row's classes."""
        return np.eye(self.classes, dtype=bool)[y]

    def proba(self, logits: np.ndarray) -> np.ndarray:
        return special.softmax(logits, axis=-1)

    def logits(self, proba: np.ndarray) -> np.ndarray:
        return np.log(proba.clip(1e-300))

    def log_proba(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (special.log_softmax(logits, axis=-1) * targets).sum(axis=-1)

    def chance(self, proba: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of these labels."""
        return (proba * targets).sum(axis=-1)

    def covariance_times(self, proba: np.ndarray, values: np.ndarray) -> np.ndarray:
        """That of a row's targets, which is also the information about its logits."""
        return proba * (values - (values * proba).sum(axis=-1, keepdims=True))

    def curvature(self, proba: np.ndarray) -> np.ndarray:
        """A label's information about one of the free logits, on average."""
        return predictive_gibbs_error(proba) / (2 * (self.classes - 1))

    def drawn(self, proba: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Labels at random, coded."""
        bounds = proba.cumsum(axis=-1)[..., :-1]
        return (rng.random((*bounds.shape[:-1], 1)) > bounds).sum(axis=-1)

    def decided(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        """A mask of the classes to predict. With one class a row, no threshold applies."""
        return self.targets(proba.argmax(axis=1))

    def shown(self, logits: np.ndarray) -> np.ndarray:
        """Centred over the classes; for two classes, the second's log odds."""
        return np.diff(logits) if self.classes == 2 else logits - logits.mean(-1, keepdims=True)


@dataclass(frozen=True)
class ClassSet:
    """It has the methods of `OneClass`. Each class has log odds of its own."""

    classes: int

    label_dims = ("observation", "class")
    scale_factor = 3 / 8  # on the median of `scale_prior`; a wider prior overfits rare classes
    rules = SET_RULES
    doubt = staticmethod(sets_doubt)
    gibbs_error = staticmethod(sets_gibbs_error)
    batch_max_gec = staticmethod(sets_batch_max_gec)

    @property
    def base_logit(self) -> float:
        """The prior mean of the log odds, in units of their standard deviation."""
        return float(special.ndtri(min(_CLASSES_A_TEXT / self.classes, 0.5)))

    @cached_property
    def contrasts(self) -> np.ndarray:
        return np.eye(self.classes)

    def free(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y == 1

    def proba(self, logits: np.ndarray) -> np.ndarray:
        return special.expit(logits)

    def logits(self, proba: np.ndarray) -> np.ndarray:
        return special.logit(proba.clip(1e-300, 1 - 1e-16))

    def log_proba(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return special.log_expit(np.where(targets, logits, -logits)).sum(axis=-1)

    def chance(self, proba: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.where(targets, proba, 1 - proba).prod(axis=-1)

    def covariance_times(self, proba: np.ndarray, values: np.ndarray) -> np.ndarray:
        return proba * (1 - proba) * values

    def curvature(self, proba: np.ndarray) -> np.ndarray:
        return (proba * (1 - proba)).mean(axis=-1)

    def drawn(self, proba: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(proba.shape) < proba).astype(np.int8)

    def decided(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        return proba > threshold

    def shown(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def with_mean(self, logits: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each class of each item is a problem with two classes."""
        (items, draws, classes), yes = logits.shape, target.ravel()
        odds = logits.swapaxes(1, 2).reshape(items * classes, draws)
        both = with_mean(np.stack([0 * odds, odds], axis=2), np.column_stack([1 - yes, yes]))
        return both[:, :, 1].reshape(items, classes, draws).swapaxes(1, 2).clip(0, 1)


Outcome: TypeAlias = OneClass | ClassSet
