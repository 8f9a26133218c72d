"""Each domain's own balance of classes, as an offset on the calibrated logits.

A normal prior on the domains' intercepts learns from balanced domains that none differs, and then
ten labels hardly move a new one that does. So the calibration's last step has a spike and a slab:

    offset[d] = 0             with the chance 1 - own
    offset[d] ~ normal(0, SD) with the chance own, in each contrast
    own ~ beta(1/2, 1/2)

It is fitted to the labels' leave-one-out logits, by Laplace's method. Unlabelled rows have no say,
since a classifier's bias in a new domain looks just like a shift in its classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from stanal.arrays import Arrays, in_c_order
from stanal.data.domains import cell_keys
from stanal.data.items import Training
from stanal.data.noise import key_of
from stanal.data.outcomes import Outcome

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
