"""The calibration, which stanal adds to a posterior, and which is no part of any Stan program.

A posterior splits a row's logits into parts, `z[1] + ... + z[P]`. Its calibrated prediction is

    softmax(factor[1] * z[1] + ... + factor[P] * z[P])

which is temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017) with an inverse temperature for
each part. The factors are those that best predict each label from all the others, under a
lognormal prior. docs/methods.md has each model's parts and priors. The logistic model then adds an
offset for each domain, which balance.py describes.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from stanal.arrays import Arrays, prefixed, under
from stanal.data.items import Items, Training
from stanal.data.outcomes import moderation
from stanal.models.balance import SD, Balance
from stanal.models.class_posterior import ClassPosterior, Predictive

INTERCEPT = 1  # the place of the intercepts, among the logistic model's parts
_FURTHEST = 6  # from zero that the logarithm of a factor may go


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibratable(ClassPosterior):
    """A posterior whose logits come in parts, and that can leave a label out of them."""

    @property
    @abstractmethod
    def part_names(self) -> tuple[str, ...]:
        """The name of each part of the logits."""

    @abstractmethod
    def logit_parts(self, items: Items, rough: bool = False) -> np.ndarray:
        """Give the parts of a chunk of items' logits, shaped (parts, items, classes)."""

    @abstractmethod
    def logit_draws(self, items: Items, picked: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Give draws that vary as calibrated logits should, shaped (items, draws, classes)."""

    @abstractmethod
    def calibrated_log_likelihood(self, calibrated: "Calibrated") -> np.ndarray:
        """Give `log_likelihood` for calibrated predictions, over draws of the factors too."""


@dataclass(frozen=True, eq=False)
class Calibrated(Predictive):
    """A posterior's predictions, with each part of their logits multiplied by a factor."""

    uncalibrated: Calibratable
    factors: np.ndarray  # one for each part
    class_factors: np.ndarray | None = None  # for sets: on all of a class's parts but its intercept
    offset: np.ndarray | None = None  # for each class, taken from the first part beforehand
    balance: Balance | None = None

    @property
    def posterior(self) -> Calibratable:
        return self.uncalibrated

    def proba(self, items: Items) -> np.ndarray:
        return self._from_parts(self.posterior.logit_parts(items), items)

    def rough_proba(self, items: Items) -> np.ndarray:
        return self._from_parts(self.posterior.logit_parts(items, rough=True), items)

    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        """Shift each row's draws alike, until their mean is its calibrated probability."""
        logits = self.posterior.logit_draws(items, picked, self.factors)
        if self.balance is not None:  # its offsets are on the scale that moderation leaves
            variance = self.outcome.to_contrasts(logits).var(axis=1).mean(axis=1)
            offsets = self.balance.draws(items.domains, len(picked))
            logits += offsets * moderation(variance)[:, None, None]
        return self.outcome.with_mean(logits, self.proba(items))

    def log_likelihood(self) -> np.ndarray:
        return self.posterior.calibrated_log_likelihood(self)

    def factors_by_name(self) -> dict[str, float | np.ndarray]:
        named = dict(zip(self.posterior.part_names, self.factors.tolist(), strict=True))
        more = {"by_class": self.class_factors, "offset": self.offset}
        named |= {} if self.balance is None else {"domain_offset_sd": SD}
        return named | {name: values for name, values in more.items() if values is not None}

    def to_record(self) -> dict[str, np.ndarray]:
        """Give its own arrays by the names that a model file has for them."""
        record = {"factors": self.factors, "class_factors": self.class_factors}
        record["offset"] = self.offset
        record |= {} if self.balance is None else prefixed("balance_", self.balance.to_record())
        return {name: values for name, values in record.items() if values is not None}

    @classmethod
    def from_record(cls, posterior: Calibratable, record: Arrays) -> "Calibrated":
        """Wrap a posterior in the calibration of `to_record`."""
        offsets = under("balance_", record)
        balance = Balance.from_record(posterior.labelled, offsets) if offsets else None
        by_class, offset = record.get("class_factors"), record.get("offset")
        return cls(posterior, record["factors"], by_class, offset, balance)

    def _from_parts(self, parts: np.ndarray, items: Items) -> np.ndarray:
        if self.offset is not None:
            parts[0] -= self.offset
        parts *= self.factors[:, None, None]
        if self.class_factors is not None:
            parts[np.arange(len(parts)) != INTERCEPT] *= self.class_factors
        offsets = 0 if self.balance is None else self.balance.mean(items.domains)
        return self.outcome.proba(parts.sum(axis=0) + offsets)


def best_factors(
    parts: np.ndarray,
    labelled: Training,
    penalty: Callable[[np.ndarray], float],
    start: Sequence[float],
) -> np.ndarray:
    """Find the posterior mode of the factors, from the parts of leave-one-out logits.

    `penalty` is minus the log prior of the factors' logarithms, and `start` is about its least.
    """
    outcome, targets = labelled.outcome, labelled.targets

    def loss(logs: np.ndarray) -> float:
        logits = np.tensordot(np.exp(logs), parts, 1)
        return penalty(logs) - outcome.log_proba(logits, targets).sum()

    bounds = [(-_FURTHEST, _FURTHEST)] * len(parts)
    return np.exp(optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds).x)


def factor_draws(
    parts: np.ndarray,
    factors: np.ndarray,
    prior_sd: np.ndarray,
    labelled: Training,
    count: int,
) -> np.ndarray:
    """Draw the factors from a Laplace approximation to their logarithms: (count, parts)."""
    outcome, slopes = labelled.outcome, factors[:, None, None] * parts
    weighted = outcome.covariance_times(outcome.proba(slopes.sum(axis=0)), slopes)
    information = np.tensordot(weighted, slopes, ((1, 2), (1, 2)))
    covariance = np.linalg.inv(information + np.eye(len(factors)) / prior_sd**2)
    rng = np.random.default_rng(labelled.seed)
    return np.exp(rng.multivariate_normal(np.log(factors), covariance, count, method="cholesky"))
