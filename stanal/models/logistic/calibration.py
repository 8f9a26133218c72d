"""The logistic model's calibration, which docs/methods.md has in equations.

A normal prior lets the rare words of each text explain its label, so on tf-idf the common words'
weights come out too small. With many classes, the intercepts follow the few labels of each too
closely. So the weights, the intercepts, and the pool with the hints each get a factor.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from stanal.data.items import Training
from stanal.data.outcomes import ClassSet
from stanal.features.matrices import is_dense
from stanal.models.calibrated import INTERCEPT, best_factors


@dataclass(frozen=True)
class FactorPrior:
    """The priors of the factors' logarithms, as chosen on ten corpora at 20 to 300 labels."""

    weights_log_sd: float = 0.5
    intercept_log_sd: float = 0.4
    pool_log_scale: float = 0.5  # with exponential tails, about a centre that follows the weights'
    class_log_sd: float = 0.3  # of each class's own factor, for sets
    pool_follows: float = 0.5  # by this part of what the weights' logarithm moves
    tfidf_median: float = 2.0  # of the weights' factor, on sparse rows of even length; else 1
    hinted_median: float = 2.5  # the same with hints and no label, since the prior damps those
    half_labels: int = 5  # at which the medians are halfway from those with no label
    intercept_power: float = -0.5  # the intercept's median is (K / 2) to this power
    size_power: float = 0.2  # and so for the size that the logits are shrunk towards
    shrinkage: float = 0.6  # of their size, with few labels
    half_shrinkage_labels: int = 500


FACTOR_PRIOR = FactorPrior()
_EVEN = 0.25  # the coefficient of variation of squared lengths, under which those count as even


def fitted_factors(parts: np.ndarray | None, labelled: Training) -> np.ndarray:
    """Find the three factors from the parts of leave-one-out logits, or from none."""
    prior, rows, is_set = FACTOR_PRIOR, len(labelled.y), isinstance(labelled.outcome, ClassSet)
    hinted = np.log(prior.hinted_median) if labelled.layout.hints else 0.0
    if parts is None or rows < 2:
        return np.exp([hinted, 0, hinted])
    learned = rows / (rows + prior.half_labels)
    classes = 0 if is_set else np.log(labelled.classes / 2)
    start = (1 - learned) * hinted
    weights = start + learned * np.log(prior.tfidf_median) * _is_like_tfidf(labelled)
    intercept = prior.intercept_power * classes

    def pool_centre(weights: float) -> float:
        return start + prior.pool_follows * (weights - start)

    def penalty(logs: np.ndarray) -> float:
        sds = np.array([prior.weights_log_sd, prior.intercept_log_sd])
        squares = (((logs[:2] - [weights, intercept]) / sds) ** 2).sum()
        return squares / 2 + np.hypot(1, (logs[2] - pool_centre(logs[0])) / prior.pool_log_scale)

    factors = best_factors(parts, labelled, penalty, [weights, intercept, pool_centre(weights)])
    # Leave-one-out predictions share their labels, and so tell less of the overall temperature than
    # their likelihood claims. The logits' size is shrunk to the posterior's own, which changes no
    # row's likeliest class. The classes of a set have too many labels between them to need that.
    before, after = (np.linalg.norm(np.tensordot(each, parts, 1)) for each in (np.ones(3), factors))
    if is_set or not (before and after):
        return factors
    shrinkage = prior.shrinkage / (1 + rows / prior.half_shrinkage_labels)
    excess = np.log(after / before) - start - prior.size_power * classes
    return factors * np.exp(-shrinkage * excess)


def class_factors(scaled: np.ndarray, labelled: Training) -> tuple[np.ndarray, np.ndarray]:
    """Fit a factor for each class of a set, and give those with the probabilities that result.

    Some classes are plain from a text's words, and some are hardly predictable at all. `scaled`
    holds the parts of leave-one-out logits, times their own factors.
    """
    intercept, targets, sd = scaled[INTERCEPT], labelled.targets, FACTOR_PRIOR.class_log_sd
    rest = scaled.sum(axis=0) - intercept

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.exp(logs) * rest + intercept
        gradient = ((targets - special.expit(logits)) * (logits - intercept)).sum(axis=0)
        log_likelihood = labelled.outcome.log_proba(logits, targets).sum()
        return logs @ logs / (2 * sd**2) - log_likelihood, logs / sd**2 - gradient

    logs = optimize.minimize(loss, np.zeros(labelled.classes), jac=True, method="L-BFGS-B").x
    return np.exp(logs), special.expit(np.exp(logs) * rest + intercept)


def _is_like_tfidf(labelled: Training) -> bool:
    """Tell whether the rows are sparse and of even length, so that their rare words weigh much."""
    X = labelled.layout.given.of(labelled.X)
    squares = X.power(2).sum(axis=1)
    squares = squares[squares > 0]
    return not is_dense(X) and len(squares) > 0 and bool(squares.std() < _EVEN * squares.mean())
