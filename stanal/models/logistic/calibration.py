"""The logistic model's calibration, which docs/methods.md has in equations.

A normal prior lets the rare words of each text explain its label, so on tf-idf the common words'
weights come out too small. With many classes, the intercepts follow the few labels of each too
closely. So the weights, the intercepts, and the pool with the descriptions each get a factor, and
so do any guesses and predictors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from stanal.arrays import chunks_in_memory, spread_evenly
from stanal.cores import one_thread
from stanal.data.items import ClassSet, Training, moderation
from stanal.data.noise import key_of, paired
from stanal.features.blocks import EMBEDDINGS, GUESSES, POOL, SIDE
from stanal.features.matrices import is_dense
from stanal.models.calibrated import INTERCEPT, Balance, best_factors
from stanal.models.logistic.propagation import Solution, Start, propagate, summed
from stanal.models.logistic.terms import Design, Term, prior_variance, weighing

# ------------------------------------------------------------------------------------------------
# Leave-one-out (LOO) predictions of the labels, in the closed form of expectation propagation.
#
# Reweighting the draws would not do: on text, each row has weights of its own that follow its
# label. The calibration is fitted to these predictions, and `az.loo` gets them as its log
# likelihood.

_DRAWS = 100  # of each cavity distribution, for `neutral_factor`
_MOST_MATCHED = 300  # rows, likewise
_NEUTRAL_RANGE = 0.25, 8.0  # it is outside these only where the logits are all but zero
_STILL = 0.02  # a direction in which the draws vary by less, for their length, is taken as fixed
_MOST_DIRECTIONS = 16  # each takes a run of EP, and guesses in many domains have hundreds
_FURTHEST = 2.5  # standard deviations along a direction, beyond which the logits are taken to stay


class LeftOut(NamedTuple):
    """Each labelled row's logits, as predicted from the other rows."""

    parts: np.ndarray  # (parts, rows, classes), as `LogisticPosterior.logit_parts` has them
    moderation: np.ndarray  # (rows,); what their variance has divided them by
    cavity: np.ndarray  # (rows,); the weights' variance in a contrast, given the scales
    intercept_variance: np.ndarray  # (rows,), in a contrast


def leave_out(design: Design, solution: Solution, scales: np.ndarray) -> LeftOut:
    """Take each row's own site out of its logits.

    `scales` has the posterior's draws. A new row's logits grow and shrink with the total scale, so
    these are moderated by that variance too.
    """
    (dual, precision), cavity, variances, hint_weights, hint_sd, base, residuals, _ = solution
    items, count = design.labelled.items, len(design.weights)
    information = precision / (1 + precision * cavity)
    uncertainty = _intercept_variance(design.intercepts, variances[count:], information)
    intercept = base + summed(design.intercepts, variances[count:])(dual)
    intercept -= dual * uncertainty[:, None]
    total = prior_variance(design.terms, variances, items)
    by_term = np.array(
        [
            v * left_out_mean(term, dual, residuals, np.sqrt(term.diagonal(items) * total / v))
            for term, v in zip(design.weights, variances[:count], strict=True)
        ]
    )
    is_pool, is_side = weighing(design.weights, POOL), weighing(design.weights, *SIDE)
    hints, described = design.hint_contrasts, design.hints.from_descriptions
    pool = by_term[is_pool].sum(axis=0) + np.tensordot(hint_weights * described, hints, 1)
    parts = np.stack([by_term[~is_pool & ~is_side].sum(axis=0), intercept, pool])
    if design.labelled.layout.has_side:
        guesses = hints[~described], hint_weights[~described], hint_sd[~described]
        guessed = _left_out_guesses(*guesses, dual, information)
        parts = np.stack([*parts, by_term[is_side].sum(axis=0) + guessed])
    squares = (parts.sum(axis=0) ** 2).sum(axis=1) / np.sqrt(dual.shape[1])
    log_scale = np.log(np.linalg.norm(scales * design.units, axis=1))
    divisor = moderation(cavity + log_scale.var() * squares)
    logits = parts / divisor[:, None] @ design.labelled.outcome.contrasts
    return LeftOut(logits, divisor, cavity, uncertainty)


def neutral_factor(left_out: LeftOut, labelled: Training) -> float:
    """Find the factor on moderated logits with which they best match the posterior predictive.

    Moderation is only an approximation to the mean over draws, and one that is too unsure. So a
    calibration that changes nothing has this factor on each part, and not one.
    """
    outcome, count = labelled.outcome, len(labelled.y)
    rows = spread_evenly(count, min(count, _MOST_MATCHED))
    logits = left_out.parts.sum(axis=0)[rows]
    rng = np.random.default_rng(key_of(labelled.seed, "cavity"))
    normals = paired(rng.standard_normal((len(rows), _DRAWS // 2, len(outcome.contrasts))), _DRAWS)
    noise = np.sqrt(left_out.cavity[rows, None, None]) * normals @ outcome.contrasts
    predictive = outcome.proba((logits * left_out.moderation[rows, None])[:, None] + noise).mean(1)

    def slope(factor: float) -> float:
        """Differentiate the cross entropy from the predictive, which is convex in the factor."""
        return np.vdot(outcome.proba(factor * logits) - predictive, logits)

    low, high = _NEUTRAL_RANGE
    return optimize.brentq(slope, low, high) if slope(low) < 0 < slope(high) else 1.0


def left_out_log_likelihood(
    design: Design,
    scales: np.ndarray,
    hint_weights: np.ndarray,
    factors_at: Callable[[np.ndarray], np.ndarray] | None = None,
    balance: Balance | None = None,
) -> np.ndarray:
    """Give each label's log probability given the other labels and each draw: (draws, rows).

    The weights are integrated out. What varies is all else that the label has had a say in, and
    ArviZ takes it out of those few by importance sampling. They are the terms' `scales` and the
    `hint_weights`, in whose principal directions the logits are taken as linear; the row's
    intercept; any factors of a calibration, which `factors_at` draws given the logits' parts; and
    the offsets of its `balance`.
    """
    labelled, count = design.labelled, len(design.terms)

    def left_out_at(point: np.ndarray) -> LeftOut:
        start = Start((point[:count] / design.units) ** 2, point[count:], 0 * point[count:])
        return leave_out(design, propagate(design, start), scales)

    centre, steps, amounts = _directions(scales * design.units, hint_weights)
    with one_thread():
        typical = left_out_at(centre)
        changes = [left_out_at(point).parts - typical.parts for point in centre + steps]
    amounts = np.insert(amounts.clip(-_FURTHEST, _FURTHEST), 0, 1, axis=1)
    if factors_at:
        factors = factors_at(typical.parts)
    else:
        factors = np.full((1, len(typical.parts)), neutral_factor(typical, labelled))
    mixes, parts = amounts[:, :, None] * factors[:, None], np.array([typical.parts, *changes])
    outcome, targets = labelled.outcome, labelled.targets
    rng = np.random.default_rng(key_of(labelled.seed, "intercept"))
    normals = rng.standard_normal((len(mixes), 1, len(outcome.contrasts)))
    intercept_sd = (np.sqrt(typical.intercept_variance) / typical.moderation)[:, None]
    result = []
    for rows in chunks_in_memory(len(targets), len(mixes) * labelled.classes):
        logits, sd = np.tensordot(mixes, parts[:, :, rows], 2), intercept_sd[rows]
        if balance is not None:
            logits = logits + balance.draws(labelled.domains[rows], len(mixes)).swapaxes(0, 1)
        # The intercept's posterior is its cavity distribution, moved by the label's own gradient.
        gradient = (targets[rows] - outcome.proba(logits)) @ outcome.contrasts.T
        logits += (sd * normals + sd**2 * gradient) @ outcome.contrasts
        result.append(outcome.log_proba(logits, targets[rows]))
    return np.hstack(result)


def _intercept_variance(
    terms: Sequence[Term], variances: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """Give the posterior variance of each row's summed intercepts."""
    parts = zip(terms, variances, strict=True)
    design = np.hstack([term.design() * np.sqrt(variance) for term, variance in parts])
    precision = np.eye(design.shape[1]) + design.T * information @ design
    return np.einsum("ij,ji->i", design, np.linalg.solve(precision, design.T))


def _left_out_guesses(
    hints: np.ndarray,
    weights: np.ndarray,
    sd: np.ndarray,
    dual: np.ndarray,
    information: np.ndarray,
) -> np.ndarray:
    """Sum the guesses' hints on each row, with its own label's pull taken out of their weights.

    Descriptions need no such step, since their weights' priors are narrow.
    """
    scaled = hints * sd[:, None, None]
    precision = np.eye(len(sd)) + np.tensordot(scaled * information[:, None], scaled, ((1, 2),) * 2)
    pulls = sd[:, None] * np.linalg.solve(precision, np.einsum("hnc,nc->hn", scaled, dual))
    return np.einsum("hn,hnc->nc", weights[:, None] - pulls, hints)


def left_out_mean(
    term: Term, dual: np.ndarray, residuals: np.ndarray, bound: np.ndarray
) -> np.ndarray:
    """Give a term's mean on each labelled row, at scale one, as the other rows predict it.

    `residuals` vary as the duals would with other labels. So a regression on a row's own residuals
    tells how much of the term follows its own label. The cavities' variances would tell that too,
    but with few labels their small error leaves much of the label in.

    The regression's slope is a covariance, whose size the prior's variances `bound`. Without that,
    it would be noise over nothing for a row whose label is so sure that its residuals vanish.
    """
    together = np.einsum("ij,ij->i", (term.quick_gram @ residuals), residuals)
    alone = np.einsum("ij,ij->i", residuals, residuals)
    return (term.quick_gram @ dual) - (together / alone.clip(1e-300)).clip(-bound, bound)[
        :, None
    ] * dual


def _directions(
    scales: np.ndarray, hint_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write the draws as `centre + amounts @ steps`, where the steps are principal components.

    All are first brought to one total scale, since moderation and calibration undo its changes.
    """
    lengths = np.linalg.norm(scales, axis=1, keepdims=True)
    points = np.hstack([scales, hint_weights]) * lengths.mean() / lengths
    centre = points.mean(axis=0)
    amounts, sizes, axes = np.linalg.svd((points - centre) / np.sqrt(len(points)), False)
    kept = (sizes > _STILL * lengths.mean()) & (np.arange(len(sizes)) < _MOST_DIRECTIONS)
    return centre, (sizes[:, None] * axes)[kept], amounts[:, kept] * np.sqrt(len(points))


# ------------------------------------------------------------------------------------------------
# The logistic model's calibration, which docs/methods.md has in equations.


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
