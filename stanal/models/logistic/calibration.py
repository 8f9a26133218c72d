"""The logistic model's calibration, which docs/methods.md has in equations.

A normal prior lets the rare words of each text explain its label, so on tf-idf the common words'
weights come out too small. With many classes, the intercepts follow the few labels of each too
closely. So the weights, the intercepts, and the pool with the descriptions each get a factor, and
so do any guesses and predictors.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from stanal.data.items import Training
from stanal.data.outcomes import ClassSet
from stanal.features.blocks import EMBEDDINGS, GUESSES
from stanal.features.matrices import is_dense
from stanal.models.calibrated import INTERCEPT, best_factors
from stanal.models.logistic.loo import LeftOut, neutral_factor


class Expected(NamedTuple):
    """What the calibration expects of a kind of features, before it sees the labels."""

    median: float  # of the weights' factor
    log_sd_below: float  # under that median. Chosen labels are hard ones, which understate it.
    size: float = 1.0  # of the logits, towards which they are shrunk
    log_sd_above: float = 0.5


@dataclass(frozen=True)
class FactorPrior:
    """The priors of the factors, as chosen on eleven corpora at 10 to 500 labels.

    They are relative to `neutral_factor`, so that one stands for the posterior predictive.
    """

    weights_log_sd: float = 0.5  # in the normal approximation; `Expected` has the two sides
    intercept_log_sd: float = 0.3
    pool_log_scale: float = 0.4  # with exponential tails, about a centre that follows the weights'
    class_log_sd: float = 0.3  # of each class's own factor, for sets
    pool_follows: float = 0.5  # by this part of what the weights' logarithm moves
    hinted_median: float = 2.5  # of the weights' factor with hints and no label
    half_labels: int = 5  # at which the medians are halfway from those with no label
    few_classes: int = 3  # with more, the intercept's median is the root of this over their number
    shrinkage: float = 0.65  # of the logits' size, with few labels
    half_shrinkage_labels: int = 500
    most_shrunk: float = 0.22  # from the size's logarithm, since a large excess is no chance

    side_median: float = 1.15  # of the factor on guesses and predictors
    side_log_sd: float = 0.3
    unlabelled_side: float = 1.5  # that factor with no label, where there is no neutral one
    intercept_beside_guesses: float = 0.8  # on its median, since guesses have a balance already
    # Beside guesses, a label or two of each class would overturn good ones by chance. So the other
    # parts' medians are halved at this many labels for each class past two, up to a limit.
    half_labels_a_class: int = 4
    most_half_labels: int = 20

    @property
    def log_sds(self) -> np.ndarray:
        """The logarithms' standard deviations, in a normal approximation to their prior."""
        sds = self.weights_log_sd, self.intercept_log_sd, self.pool_log_scale, self.side_log_sd
        return np.array(sds)


FACTOR_PRIOR = FactorPrior()
_TFIDF = Expected(median=1.5, log_sd_below=0.3)
_TFIDF_WITH_EMBEDDINGS = Expected(median=2.5, log_sd_below=0.3, size=1.15)
_OTHER_FEATURES = Expected(median=1.0, log_sd_below=0.5)
_BESIDE_GUESSES = Expected(median=1.0, log_sd_below=0.5, log_sd_above=0.7)  # what they leave
_EVEN = 0.25  # the coefficient of variation of squared lengths, under which those count as even


def fitted_factors(left_out: LeftOut | None, labelled: Training) -> np.ndarray:
    """Find the factors from the labels' leave-one-out logits, or from none."""
    prior, rows, is_set = FACTOR_PRIOR, len(labelled.y), isinstance(labelled.outcome, ClassSet)
    is_described = any(hint.from_descriptions for hint in labelled.layout.hints)
    hinted = np.log(prior.hinted_median) if is_described else 0.0
    side = np.full(int(labelled.layout.has_side), np.log(prior.side_median))
    if left_out is None or rows < 2:
        return np.exp([hinted, 0, hinted, *[np.log(prior.unlabelled_side)] * len(side)])
    neutral = neutral_factor(left_out, labelled)
    parts, learned = neutral * left_out.parts, rows / (rows + prior.half_labels)
    start, expected = (1 - learned) * hinted, _expected(labelled)
    weights = start + learned * np.log(expected.median)
    intercept = 0.0 if is_set else np.log(min(prior.few_classes / labelled.classes, 1)) / 2
    pool = start
    if expected is _BESIDE_GUESSES and not is_set:
        half = min(prior.half_labels_a_class * (labelled.classes - 2), prior.most_half_labels)
        early = np.log(rows / (rows + max(half, 0)))
        weights, pool = weights + early, start if is_described else early
        intercept += early + np.log(prior.intercept_beside_guesses)

    def pool_centre(weights: float) -> float:
        return pool + prior.pool_follows * (weights - pool)

    def penalty(logs: np.ndarray) -> float:
        weights_sd = expected.log_sd_above if logs[0] > weights else expected.log_sd_below
        sds = np.array([weights_sd, prior.intercept_log_sd])
        squares = (((logs[:2] - [weights, intercept]) / sds) ** 2).sum()
        squares += (((logs[3:] - side) / prior.side_log_sd) ** 2).sum()
        return squares / 2 + np.hypot(1, (logs[2] - pool_centre(logs[0])) / prior.pool_log_scale)

    centre = [weights, intercept, pool_centre(weights), *side]
    factors = best_factors(parts, labelled, penalty, centre)
    # Leave-one-out predictions share their labels, and so tell less of the overall temperature than
    # their likelihood claims. The logits' size is shrunk to the posterior's own, which changes no
    # row's likeliest class. The classes of a set have too many labels between them to need that.
    before, after = (np.linalg.norm(np.tensordot(f, parts, 1)) for f in (factors**0, factors))
    if is_set or not (before and after):
        return neutral * factors
    shrinkage = prior.shrinkage / (1 + rows / prior.half_shrinkage_labels)
    excess = np.log(after / before) - start - learned * np.log(expected.size)
    return neutral * factors * np.exp(-min(shrinkage * excess, prior.most_shrunk))


def class_factors(scaled: np.ndarray, labelled: Training) -> tuple[np.ndarray, np.ndarray]:
    """Fit a factor for each class of a set, and give those with the logits that result.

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
    return np.exp(logs), np.exp(logs) * rest + intercept


def _expected(labelled: Training) -> Expected:
    """Go by the features. In sparse rows of even length, rare words weigh much."""
    if any(block.name == GUESSES for block in labelled.layout.blocks):
        return _BESIDE_GUESSES
    X = labelled.layout.given.of(labelled.X)
    squares = X.power(2).sum(axis=1)
    squares = squares[squares > 0]
    if is_dense(X) or not len(squares) or squares.std() >= _EVEN * squares.mean():
        return _OTHER_FEATURES
    has_embeddings = any(block.name == EMBEDDINGS for block in labelled.layout.blocks)
    return _TFIDF_WITH_EMBEDDINGS if has_embeddings else _TFIDF
