"""R-hat, effective sample size and divergences, and what they mean in plain words."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import special

MAX_RHAT = 1.05
MIN_ESS = 100


class Diagnostics(NamedTuple):
    """What the checks of a run found. Printed, it says so in words."""

    rhat: float  # the largest among the checked quantities
    ess: float  # the smallest bulk effective sample size
    divergences: int
    problems: tuple[str, ...]  # sentences; none if the fit can be trusted
    approximate: bool = False  # if so, there were no chains to check

    @property
    def trusted(self) -> bool:
        return not self.problems

    @property
    def converged(self) -> bool:
        """Tell whether the sampler's own checks pass. A model may have other doubts besides."""
        if self.approximate:
            return self.trusted
        return not (self.rhat >= MAX_RHAT or self.ess <= MIN_ESS or self.divergences)

    @property
    def good_enough_to_select(self) -> bool:
        """Tell whether looser checks pass. Picks hardly depend on the scales, which mix slowest."""
        return self.rhat < 1.2 and self.ess > 15 and self.divergences < 5

    def fit_warning(self, only_to_select: bool = False) -> str:
        """Say why the run will not do, or nothing if it will."""
        return "" if self.trusted or (only_to_select and self.good_enough_to_select) else str(self)

    def __str__(self) -> str:
        if self.approximate:
            return " ".join(["The posterior is a normal approximation, not NUTS.", *self.problems])
        figures = (
            f"R-hat at most {self.rhat:.3f}, at least {self.ess:.0f} effective draws, "
            f"{self.divergences} divergences."
        )
        if self.trusted:
            return f"The sampler's checks pass: {figures}"
        return " ".join(["This fit is not to be trusted:", figures, *self.problems])


def diagnose(quantities: Mapping[str, np.ndarray], divergences: int = 0) -> Diagnostics:
    """Check arrays shaped (chain, draw, ...). Quantities that are constant have nothing to show."""
    series = [
        (name, values[(..., *index)])
        for name, values in quantities.items()
        for index in np.ndindex(values.shape[2:])
    ]
    if any(chains.shape[1] < 8 for _, chains in series):
        return Diagnostics(
            np.nan, 0, divergences, ("There are too few draws to check: raise iter_sampling.",)
        )
    if not all(np.isfinite(chains).all() for _, chains in series):
        problem = (
            "Some draws are not numbers: put the features on like scales, or narrow the priors."
        )
        return Diagnostics(np.nan, 0, divergences, (problem,))
    series = [(name, chains) for name, chains in series if np.ptp(chains) > 0]
    total = max(values.shape[0] * values.shape[1] for values in quantities.values())
    worst_rhat, unsettled = max(((rhat(c), name) for name, c in series), default=(1.0, ""))
    worst_ess, slow = min(((ess(c), name) for name, c in series), default=(total, ""))
    problems = []
    if not worst_rhat < MAX_RHAT:
        problems.append(
            f"The chains disagree about {unsettled} (R-hat should be under {MAX_RHAT}): "
            "raise iter_warmup and iter_sampling."
        )
    if not worst_ess > MIN_ESS:
        problems.append(
            f"There are too few independent draws of {slow} (over {MIN_ESS} are needed): "
            "raise iter_sampling."
        )
    if divergences:
        problems.append(
            "The sampler diverged, so it may have missed part of the posterior: "
            "raise adapt_delta towards 1, or narrow the priors."
        )
    return Diagnostics(float(worst_rhat), float(worst_ess), divergences, tuple(problems))


def rhat(chains: np.ndarray) -> float:
    """Give the rank-normalised split R-hat of (chain, draw). A lone chain is cut in two.

    This and `ess` are as Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021) define them. The
    tests hold both to ArviZ's, whose import takes longer than a short run.
    """
    if len(chains) == 1:
        chains = chains[0, chains.size % 2 :].reshape(2, -1)
    halves = _halves(chains)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that never moved
        bulk, tail = (
            np.sqrt(np.divide(*_variances(_normal_scores(each))))
            for each in (halves, abs(halves - np.median(halves)))
        )
    return float(np.nan_to_num(max(bulk, tail), nan=np.inf, posinf=np.inf))


def ess(chains: np.ndarray) -> float:
    """Give the bulk effective sample size of (chain, draw), by Geyer's monotone sequence."""
    scores = _normal_scores(_halves(chains))
    if not np.ptp(scores):
        return float(scores.size)
    (total, within), draws = _variances(scores), scores.shape[1]
    spectra = abs(np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * draws)) ** 2
    covariances = np.fft.irfft(spectra.mean(axis=0))[:draws] / draws
    correlations = np.append(1, 1 - (within - covariances[1:]) / total)
    pairs = correlations[: (draws - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    last = int(np.argmax(np.append(pairs[:-1] <= 0, True)))
    beyond = correlations[2 * last] if pairs[last] >= 0 else max(correlations[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + beyond
    return float(scores.size / max(time, 1 / np.log10(scores.size)))


def _halves(chains: np.ndarray) -> np.ndarray:
    half = chains.shape[1] // 2
    return np.vstack([chains[:, :half], chains[:, -half:]])


def _normal_scores(chains: np.ndarray) -> np.ndarray:
    """Replace each draw by the normal quantile of its rank. Ties share their mean rank."""
    _, places, counts = np.unique(chains.ravel(), return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - (counts - 1) / 2)[places].reshape(chains.shape)
    return special.ndtri((ranks - 3 / 8) / (chains.size + 1 / 4))


def _variances(chains: np.ndarray) -> tuple[np.floating, np.floating]:
    """Estimate the variance from all the chains, and from within them."""
    between = chains.mean(axis=1).var(ddof=1)
    return chains.var(axis=1).mean() + between, chains.var(axis=1, ddof=1).mean()


def has_even_weights(log_likelihood: np.ndarray) -> np.ndarray:
    """Mask the columns of (draws, rows) whose leave-one-out importance weights are all but equal.

    That is the best case, in which 99% of the draws still count. But Pareto k judges the shape of
    the weights' tail whatever its size, and is then noise, or cannot be worked out at all.
    """
    weights = np.exp(log_likelihood.min(axis=0) - log_likelihood)
    return weights.std(axis=0) < 0.1 * weights.mean(axis=0)


def smoothed_weights(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the Pareto-smoothed log weights that leave each row out of (draws, rows), and each k.

    Even weights are left as they are. They have no heavy tail, so their k is zero.
    """
    from arviz_stats.base import array_stats

    log_weights = special.log_softmax(-log_likelihood, axis=0)
    k = np.where(has_even_weights(log_likelihood), 0, np.inf)
    for row in np.flatnonzero(k):
        with suppress(ValueError, IndexError), np.errstate(all="ignore"):  # too few distinct draws
            log_weights[:, row], k[row] = array_stats.psislw(log_likelihood[:, row])
    return log_weights, k
