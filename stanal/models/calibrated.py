"""The calibration, which stanal adds to a posterior, and which is no part of any Stan program.

A posterior splits a row's logits into parts, `z[1] + ... + z[P]`. Its calibrated prediction is

    softmax(factor[1] * z[1] + ... + factor[P] * z[P])

which is temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017) with an inverse temperature for
each part. The factors are those that best predict each label from all the others, under a
lognormal prior. docs/methods.md has each model's parts and priors. The logistic model then adds an
offset for each domain, which is its `Balance`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from stanal.arrays import Arrays, in_c_order, prefixed, under
from stanal.data.domains import cell_keys
from stanal.data.items import Items, Outcome, Training, moderation
from stanal.data.noise import key_of
from stanal.models.classifier import ClassPosterior, Predictive

# ------------------------------------------------------------------------------------------------
# Each domain's own balance of classes, as an offset on the calibrated logits.
#
# A normal prior on the domains' intercepts learns from balanced domains that none differs, and then
# ten labels hardly move a new one that does. So the calibration's last step has a spike and a slab:
#
#     offset[d] = 0             with the chance 1 - own
#     offset[d] ~ normal(0, SD) with the chance own, in each contrast
#     own ~ beta(1/2, 1/2)
#
# It is fitted to the labels' leave-one-out logits, by Laplace's method. Unlabelled rows have no
# say, since a classifier's bias in a new domain looks just like a shift in its classes.

SD = 1.5  # in log odds. A class that has one row in two may then well have one in seven.
_OWN = np.sin(np.pi / 2 * (np.arange(40) + 0.5) / 40) ** 2  # the quantiles of its prior
_MOST_STEPS = 50


class Slab(NamedTuple):
    """The posterior of a domain's offset, given that it has one."""

    mode: np.ndarray  # (contrasts,)
    root: np.ndarray  # `normals @ root` has its covariance
    log_bayes_factor: float  # for its having one


@dataclass(frozen=True, eq=False)
class Balance:
    """The offsets of the labelled domains, in all groupings. Any other domain's has its prior."""

    outcome: Outcome
    seed: int  # of the draws
    keys: np.ndarray  # of the domains, each in its grouping
    chances: np.ndarray  # that each has an offset
    modes: np.ndarray  # (domains, contrasts), as in Slab
    roots: np.ndarray  # (domains, contrasts, contrasts)

    def __post_init__(self) -> None:
        in_c_order(self)

    @classmethod
    def fit(cls, logits: np.ndarray, labelled: Training) -> "Balance":
        """Fit to the labelled rows' leave-one-out logits, one grouping after another."""
        outcome, targets, contrasts = labelled.outcome, labelled.targets, labelled.outcome.contrasts
        keys, chances, slabs = list[np.uint64](), list[float](), list[Slab]()
        for of_rows in _keys(labelled.domains) if len(targets) else ():
            distinct, codes, counts = np.unique(of_rows, return_inverse=True, return_counts=True)
            members = (codes == code for code in range(len(distinct)))
            fitted = [slab(logits[rows], targets[rows], outcome) for rows in members]
            chance = own_chances(np.array([each.log_bayes_factor for each in fitted]), counts)
            logits = logits + (chance[:, None] * [each.mode for each in fitted] @ contrasts)[codes]
            keys, chances, slabs = [*keys, *distinct], [*chances, *chance], [*slabs, *fitted]
        size = len(contrasts)
        return cls(
            outcome,
            labelled.seed,
            np.array(keys, np.uint64),
            np.array(chances),
            np.reshape([each.mode for each in slabs], (-1, size)),
            np.reshape([each.root for each in slabs], (-1, size, size)).astype(np.float32),
        )

    def mean(self, domains: np.ndarray) -> np.ndarray:
        """Give the posterior mean of each row's offsets, shaped (rows, classes)."""
        means = np.vstack([self.chances[:, None] * self.modes, np.zeros(self.modes.shape[1])])
        places = [pd.Index(self.keys).get_indexer(keys) for keys in _keys(domains)]
        return means[places].sum(axis=0) @ self.outcome.contrasts

    def draws(self, domains: np.ndarray, count: int) -> np.ndarray:
        """Draw each row's offsets, shaped (rows, draws, classes). A domain's never change."""
        total = np.zeros((len(domains), count, self.outcome.classes))
        for keys in _keys(domains):
            for key in np.unique(keys):
                total[keys == key] += self._drawn(key, count) @ self.outcome.contrasts
        return total

    def to_record(self) -> dict[str, np.ndarray]:
        """Give its arrays by the names that a model file has for them."""
        return {
            "keys": self.keys,
            "chances": self.chances,
            "modes": self.modes,
            "roots": self.roots,
        }

    @classmethod
    def from_record(cls, labelled: Training, record: Arrays) -> "Balance":
        """Rebuild it from the arrays of `to_record`."""
        arrays = (record[name] for name in ("keys", "chances", "modes", "roots"))
        return cls(labelled.outcome, labelled.seed, *arrays)

    def _drawn(self, key: np.uint64, count: int) -> np.ndarray:
        """Draw one domain's contrasts from a Latin hypercube, so that few draws show the tails."""
        size, rng = self.modes.shape[1], np.random.default_rng(key_of(self.seed, "balance", key))
        chance, mode, root = _OWN.mean(), np.zeros(size), SD * np.eye(size)
        for place in np.flatnonzero(self.keys == key):
            chance, mode, root = self.chances[place], self.modes[place], self.roots[place]
        drawn, own = np.zeros((count, size)), round(chance * count)
        strata = rng.permuted(np.tile(np.arange(own) + 0.5, (size, 1)), axis=1).T
        drawn[:own] = mode + special.ndtri(strata / max(own, 1)) @ root
        return rng.permutation(drawn)


def slab(logits: np.ndarray, targets: np.ndarray, outcome: Outcome) -> Slab:
    """Fit an offset under the normal prior to some labels, by Newton's method."""
    contrasts = outcome.contrasts
    mode, prior = np.zeros(len(contrasts)), np.eye(len(contrasts)) / SD**2

    def log_density(offset: np.ndarray) -> float:
        log_likelihood = outcome.log_proba(logits + offset @ contrasts, targets).sum()
        return log_likelihood - offset @ prior @ offset / 2

    for _ in range(_MOST_STEPS):
        proba = outcome.proba(logits + mode @ contrasts)
        precision = contrasts @ outcome.information(proba) @ contrasts.T + prior
        step = np.linalg.solve(precision, contrasts @ (targets - proba).sum(axis=0) - prior @ mode)
        if (longest := abs(step @ contrasts).max()) < 1e-6:
            break
        mode = mode + step / max(longest, 1)
    root = linalg.cholesky(np.linalg.inv(precision))
    volume = np.log(root.diagonal() / SD).sum()
    return Slab(mode, root, log_density(mode) - log_density(0 * mode) + volume)


def own_chances(log_bayes_factors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each domain's chance of having an offset, from the evidence and its number of labels.

    A domain learns how common offsets are from those that have no more labels than it has. One that
    has more counts for the square of the ratio, since the well-studied domains were often balanced
    by design, and say little of a newcomer. With one domain, the intercept is its balance.
    """
    if len(labels) < 2:
        return np.zeros(len(labels))
    with_offset = np.log(_OWN)[:, None] + log_bayes_factors
    evidence = np.logaddexp(np.log1p(-_OWN)[:, None], with_offset)
    sizes, kinds = np.unique(labels, return_inverse=True)
    beliefs = special.softmax(evidence @ np.minimum(1, sizes / labels[:, None]) ** 2, axis=0)
    return (beliefs[:, kinds] * np.exp(with_offset - evidence)).sum(axis=0)


def _keys(domains: np.ndarray) -> Iterator[np.ndarray]:
    """Yield, for each grouping, a key for each row's domain that no other grouping has."""
    for grouping in range(domains.shape[1]):
        yield cell_keys(domains[:, [grouping]]) + np.uint64(grouping)


# ------------------------------------------------------------------------------------------------
# The calibration, which stanal adds to a posterior, and which is no part of any Stan program.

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
