"""R-hat, effective sample size and divergences, and what they mean in plain words.

The estimators are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021), as in ArviZ,
which takes too long to import for a check that runs with every fit.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

MAX_RHAT = 1.05
MIN_ESS = 100


class Diagnostics(NamedTuple):
    rhat: float  # the largest among the checked quantities
    ess: float  # the smallest bulk effective sample size
    divergences: int
    problems: tuple[str, ...]  # sentences; none if the fit can be trusted
    approximate: bool = False  # if so, there were no chains to check

    @property
    def trusted(self) -> bool:
        return not self.problems

    @property
    def good_enough_to_select(self) -> bool:
        """Picks hardly depend on the scales, which mix slowest, so a short run may fall short."""
        return self.rhat < 1.2 and self.ess > 15 and self.divergences < 5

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
    """Rank-normalised split R-hat of (chain, draw): the worse of location and spread."""
    halves = _split(chains)
    ratios = []
    for values in (_normal_scores(halves), _normal_scores(np.abs(halves - np.median(halves)))):
        within, pooled = _variances(values)
        ratios.append(pooled / within if within > 0 else np.inf if pooled > 0 else 1.0)
    return float(np.sqrt(max(ratios)))


def ess(chains: np.ndarray) -> float:
    """Bulk effective sample size of (chain, draw), by Geyer's initial monotone sequence."""
    values = _normal_scores(_split(chains))
    length = values.shape[1]
    spectrum = np.fft.rfft(values - values.mean(axis=1, keepdims=True), 2 * length)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, :length].mean(axis=0) / length
    within, pooled = _variances(values)
    if pooled == 0:
        return 0.0
    correlation = 1 - (within - covariance) / pooled
    correlation[0] = 1
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.minimum.accumulate(pairs).clip(0).sum() - 1
    return float(values.size / max(time, 1 / np.log10(values.size)))


def _split(chains: np.ndarray) -> np.ndarray:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _normal_scores(values: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(values).reshape(values.shape) - 3 / 8) / (values.size + 1 / 4))


def _variances(values: np.ndarray) -> tuple[float, float]:
    """The mean variance within chains, and the estimate that also counts that between them."""
    length = values.shape[1]
    within = values.var(axis=1, ddof=1).mean()
    return within, within * (length - 1) / length + values.mean(axis=1).var(ddof=1)
