"""What the supervised variants do alike: add the classes' prevalence to the words' evidence."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from stanal.arrays import Arrays, chunks_in_memory, flat, in_c_order, spread_evenly
from stanal.data.items import Items, Training, with_mean
from stanal.data.noise import key_of, paired
from stanal.engine.runs import Draws, StanData
from stanal.models.calibrated import Calibratable, Calibrated, best_factors, factor_draws
from stanal.models.model import Provenance, Variable
from stanal.models.naive_bayes.counts import Counts, Priors, is_hierarchical, row_levels

_FEWEST_FOLDS = 10
_BUDGET = 50_000_000  # numbers to work on in all the folds of the log likelihood
_OVERHEAD = 5000  # numbers that could be worked on in the time that one more class takes
_MOST_CENTRED = 1000  # unlabelled rows, whose mean evidence the calibration takes away
# The lognormal priors of the calibration's factors, as chosen on ten corpora at 10 to 100 labels.
_FACTOR_LOG_MEANS, _FACTOR_LOG_SDS = np.array([-0.9, 0.0, -1.3]), np.array([0.9, 0.1, 0.7])
_USUAL_EVIDENCE = 0.3  # its standard deviation, with few labels and no hierarchy to shrink it
_HALF_LABELS = 10  # at which weaker evidence is halfway to being taken as usual


@dataclass(frozen=True, eq=False)
class Prevalence:
    """Draws of the classes' prevalence in each counted domain, and of its Dirichlet prior."""

    by_domain: np.ndarray  # (draws, domains, classes)
    fixed_prior: np.ndarray | None = None  # (classes,): of `mean`, or else of each domain
    mean: np.ndarray | None = None  # (draws, classes), where there is a hierarchy
    strength: np.ndarray | None = None  # (draws,)

    def __post_init__(self) -> None:
        in_c_order(self)

    @staticmethod
    def stan_data(counts: Counts, labelled: Training, priors: Priors) -> StanData:
        """Give its part of the data of naive_bayes.stan and of contrast.stan."""
        return {
            "H": int(is_hierarchical(labelled)),
            "K": labelled.classes,
            "D": len(counts.levels),
            "labels": counts.labels,
            "prevalence_prior": priors.class_counts(labelled.classes),
            "strength_prior": priors.strength,
        }

    @classmethod
    def of(cls, data: StanData, draws: Draws) -> tuple["Prevalence", dict[str, np.ndarray]]:
        """Read it from either program's draws, and give the quantities that must mix."""
        drawn = draws.variables
        none = np.zeros((drawn["data_id_drawn"].size, 0, data["K"]))
        by_domain = flat(drawn["prevalence"]) if data["D"] else none
        if not data["H"]:
            return cls(by_domain, data["prevalence_prior"]), {}
        mean, strength = drawn["mean_prevalence"], drawn["strength"]
        checked = {"the strength": strength, "the mean prevalence": mean}
        return cls(by_domain, data["prevalence_prior"], flat(mean), flat(strength)[:, 0]), checked

    @classmethod
    def from_record(cls, record: Arrays) -> "Prevalence":
        """Read it from a model file's arrays."""
        names = "prevalence_prior", "mean_prevalence", "strength"
        return cls(record["prevalence"], *(record.get(name) for name in names))

    def to_record(self) -> dict[str, np.ndarray]:
        """Give its arrays by the names that a model file has for them."""
        record = {"prevalence": self.by_domain, "prevalence_prior": self.fixed_prior}
        record |= {"mean_prevalence": self.mean, "strength": self.strength}
        return {name: values for name, values in record.items() if values is not None}

    @cached_property
    def prior(self) -> np.ndarray:
        """The Dirichlet counts of a domain's prevalence under each draw: (draws, classes)."""
        if self.mean is None or self.strength is None:
            return np.tile(np.asarray(self.fixed_prior), (len(self.by_domain), 1))
        return self.strength[:, None] * self.mean


@dataclass(frozen=True, eq=False, kw_only=True)
class NaiveBayesPosterior(Calibratable):
    """A variant supplies the abstract methods, each for one level: a domain, or all of them."""

    counts: Counts
    prevalence: Prevalence

    @property
    def part_names(self) -> tuple[str, ...]:
        return "evidence", "prevalence", "domain_prevalence"

    @abstractmethod
    def log_rates(self, level: str, features: np.ndarray) -> np.ndarray:
        """Give the log evidence of one occurrence of each feature, shaped (classes, features)."""

    @abstractmethod
    def log_evidence(self, level: str, X: sparse.csr_array) -> np.ndarray:
        """Give the log evidence of whole rows, shaped (rows, classes)."""

    @abstractmethod
    def evidence_noise(self, level: str, X: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
        """Yield, for each class, draws of the log evidence about its mean: (rows, count)."""

    @abstractmethod
    def recounted(self, labelled: Training) -> "NaiveBayesPosterior":
        """Give the posterior with the words of these rows alone, and the same draws of all else."""

    @property
    def hierarchical(self) -> bool:
        return self.prevalence.strength is not None

    @property
    def size(self) -> int:
        """The number of draws."""
        return len(self.prevalence.by_domain)

    def log_joint(self, items: Items) -> np.ndarray:
        """Give the log probability of each row's words and each class, shaped (rows, classes)."""
        return self._log_prevalence(items.domains) + self._evidence(items)

    def proba(self, items: Items) -> np.ndarray:
        return special.softmax(self.log_joint(items), axis=1)

    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        return with_mean(self.logit_draws(items, picked), self.proba(items))

    def logit_parts(self, items: Items, rough: bool = False) -> np.ndarray:
        return self._parts(self._evidence(items), items)

    def logit_draws(
        self, items: Items, picked: np.ndarray, factors: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw the logits, but for a constant. The evidence's factor scales its variation too."""
        logits = np.empty((items.size, len(picked), self.labelled.classes))
        weights = np.ones(items.size) if factors is None else factors[0] / _root_length(items)
        for level, rows in self._by_level(items.domains):
            logits[rows] = np.log(self._prevalence_in(level)[picked].clip(1e-6))
            noises = self.evidence_noise(level, items.X[rows], -(-len(picked) // 2))
            for k, noise in enumerate(noises):
                logits[rows, :, k] += weights[rows, None] * paired(noise, len(picked))
        return logits

    def calibrated(self, pool: Items) -> Calibrated:
        """Calibrate on the labels, each predicted without its fold. `pool` has the unlabelled rows.

        Words are not independent, so the evidence of a text is far too strong, and the more so the
        longer the text is. With few labels it also leans to one class in nearly every text, and a
        domain's own prevalence is mostly chance.
        """
        parts = self._left_out_parts(_FEWEST_FOLDS)
        some = pool.take(spread_evenly(pool.size, min(pool.size, _MOST_CENTRED)))
        evidence = np.vstack([parts[0], self.logit_parts(some)[0]])
        offset = evidence.sum(axis=0) / max(len(evidence), 1)
        parts[0] -= offset
        log_means = self._factor_log_means(evidence - offset)

        def penalty(logs: np.ndarray) -> float:
            return (((logs - log_means) / _FACTOR_LOG_SDS) ** 2).sum() / 2

        factors = best_factors(parts, self.observed, penalty, log_means.tolist())
        return Calibrated(self, factors, offset=offset)

    def log_likelihood(self) -> np.ndarray:
        observed, evidence = self.observed, self._left_out_evidence(self._affordable_folds())
        result, targets = np.empty((self.size, len(observed.y))), observed.targets
        for level, mask in self._by_level(observed.domains):
            log_prevalence = np.log(self._prevalence_in(level).clip(1e-300))[:, None]
            for part in chunks_in_memory(mask.sum(), log_prevalence.size):
                rows = np.flatnonzero(mask)[part]
                logits = evidence[rows] + log_prevalence
                result[:, rows] = self.outcome.log_proba(logits, targets[rows])
        return result

    def calibrated_log_likelihood(self, calibrated: Calibrated) -> np.ndarray:
        observed, parts = self.observed, self._left_out_parts(self._affordable_folds())
        parts[0] -= calibrated.offset
        factors = factor_draws(parts, calibrated.factors, _FACTOR_LOG_SDS, observed, self.size)
        return np.hstack(
            [
                self.outcome.log_proba(
                    np.tensordot(factors, parts[:, rows], 1), observed.targets[rows]
                )
                for rows in chunks_in_memory(len(observed.y), self.size * observed.classes)
            ]
        )

    def log_likelihood_provenance(self) -> Provenance:
        return Provenance(
            "Each label's log probability given its text and the other labels, in "
            f"{self._affordable_folds()} folds. It varies with the draws of the prevalence or, if "
            "it is calibrated, with a normal approximation to the factors.",
            "The words' probabilities, by counting again without the row's fold. If it is "
            "calibrated, the prevalence too.",
        )

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        levels = row_levels(domains, self.labelled.pooling)
        by_domain = np.stack([self._prevalence_in(level) for level in levels], axis=1)
        variables = {"prevalence": Variable(("domain", "class"), by_domain)}
        if self.prevalence.mean is not None and self.prevalence.strength is not None:
            variables["mean_prevalence"] = Variable(("class",), self.prevalence.mean)
            variables["strength"] = Variable((), self.prevalence.strength)
        return variables

    def mean_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        levels = row_levels(domains, self.labelled.pooling)
        logs = np.array([self.log_rates(level, np.asarray(features)) for level in levels])
        return (logs - logs.mean(axis=1, keepdims=True)).swapaxes(1, 2)

    def _factor_log_means(self, evidence: np.ndarray) -> np.ndarray:
        """Raise the prior of the factor on weak evidence, and lower that on a chance imbalance."""
        labels, counts = len(self.observed.y), self._class_counts
        size = max(np.sqrt((evidence**2).sum() / max(evidence.size, 1)), 1e-3)
        weakness = np.log(max(_USUAL_EVIDENCE / size, 1)) * labels / (labels + _HALF_LABELS)
        chi_square = ((counts - counts.mean()) ** 2).sum() / counts.mean()
        beyond_chance = max(chi_square / (chi_square + (len(counts) - 1) / 2), 0.1)
        return np.add(
            _FACTOR_LOG_MEANS, [weakness, np.log(beyond_chance) * labels / counts.sum(), 0]
        )

    @cached_property
    def _class_counts(self) -> np.ndarray:
        """The labels of each class in all domains together, with the prior's counts."""
        return self.observed.targets.sum(axis=0) + np.asarray(self.prevalence.fixed_prior)

    def _parts(
        self, evidence: np.ndarray, items: Items, without: np.ndarray | None = None
    ) -> np.ndarray:
        """Stack the parts of `part_names`, `without` each row's own label if that is given."""
        counts = np.tile(self._class_counts, (items.size, 1)) - (0 if without is None else without)
        overall = np.log(counts / counts.sum(axis=1, keepdims=True))
        by_domain = self._log_prevalence(items.domains, without)
        return np.stack([_per_word(evidence, items), overall, by_domain - overall])

    def _evidence(self, items: Items) -> np.ndarray:
        evidence = np.empty((items.size, self.labelled.classes))
        for level, rows in self._by_level(items.domains):
            evidence[rows] = self.log_evidence(level, items.X[rows])
        return evidence

    def _log_prevalence(self, domains: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        """Give each row's log posterior mean prevalence, `without` its own label if given."""
        logs = np.empty((len(domains), self.labelled.classes))
        for level, rows in self._by_level(domains):
            counts = self.prevalence.prior + self.counts.of_level(level)[0]
            totals = counts.sum(axis=1, keepdims=True)
            mean = (counts / totals).mean(axis=0)
            if without is not None:
                mean = mean - without[rows] * (1 / totals).mean()
            logs[rows] = np.log(mean.clip(1e-300))
        return logs

    def _affordable_folds(self) -> int:
        """Leave each row out alone if there is time to count so often, or else with others."""
        X = self.labelled.X
        cost = X.nnz + self.counts.labels.size * (X.shape[1] + _OVERHEAD)
        return min(len(self.observed.y), max(_FEWEST_FOLDS, _BUDGET // max(cost, 1)))

    def _left_out_evidence(self, folds: int) -> np.ndarray:
        """Give each labelled row's log evidence, as the rows of the other folds count it."""
        labelled, rows = self.labelled, len(self.observed.y)
        fold = np.full(len(labelled.y), -1)  # descriptions are never left out
        fold[:rows] = self._rng("folds").permutation(rows) % max(folds, 1)
        evidence = np.empty((rows, labelled.classes))
        for number in range(min(folds, rows)):
            others, left_out = self.recounted(labelled.take(fold != number)), fold == number
            evidence[left_out[:rows]] = others._evidence(labelled.items.take(left_out))  # noqa: SLF001
        return evidence

    def _left_out_parts(self, folds: int) -> np.ndarray:
        observed = self.observed
        return self._parts(self._left_out_evidence(folds), observed.items, observed.targets)

    def _by_level(self, domains: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        levels = row_levels(domains, self.labelled.pooling)
        return ((level, levels == level) for level in np.unique(levels))

    def _prevalence_in(self, level: str) -> np.ndarray:
        """Give the fit's draws or, for a domain that it did not count, the population's."""
        for index in np.flatnonzero(self.counts.levels == level):
            return self.prevalence.by_domain[:, index]
        return np.exp(log_dirichlet(self._rng("prevalence", level), self.prevalence.prior))

    def _rng(self, *name: object) -> np.random.Generator:
        return np.random.default_rng(key_of(self.labelled.seed, *name))


def _root_length(items: Items) -> np.ndarray:
    return np.sqrt(1 + items.X.sum(axis=1))


def _per_word(evidence: np.ndarray, items: Items) -> np.ndarray:
    """Centre the log evidence over the classes, and divide it by the root of the text's length."""
    return (evidence - evidence.mean(axis=1, keepdims=True)) / _root_length(items)[:, None]


def log_dirichlet(rng: np.random.Generator, counts: np.ndarray) -> np.ndarray:
    """Draw the logs of Dirichlet variables along the last axis. Plain draws would round to zero."""
    counts = counts.clip(1e-100)
    logs = np.log(rng.standard_gamma(counts + 1)) - rng.standard_exponential(counts.shape) / counts
    logs -= logs.max(axis=-1, keepdims=True)
    return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))


def trigamma(a: np.ndarray) -> np.ndarray:
    """Approximate the trigamma function within 2% from 1 up, much sooner than SciPy does."""
    return (1 + (0.5 + 1 / (6 * a)) / a) / a
