"""Give the chains' classes the same names, and tell whether the chains agree."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from stanal.arrays import Arrays
from stanal.engine.diagnostics import Diagnostics, diagnose
from stanal.models.items import UNLABELLED, Training
from stanal.models.naive_bayes.counts import row_levels
from stanal.selection.label_draws import frequencies

_MOST_DISAGREEMENT = 0.1
_HURT_LEVEL = 0.25  # of a sign test; lenient, since the comparison leans to transduction


class GibbsDiagnostics(Diagnostics):
    """R-hat and effective size are those of the hyperparameters, and NaN if there are none."""

    disagreement: float  # the share of unlabelled rows on which the oddest chain differs
    labels_hold: bool  # whether the chains agree about them, and the unlabelled rows do no harm

    @property
    def good_enough_to_select(self) -> bool:
        return self.labels_hold

    def __str__(self) -> str:
        figures = []
        if not np.isnan(self.disagreement):
            figures += [f"chains differ on at most {self.disagreement:.1%} of the unlabelled rows"]
        if not np.isnan(self.rhat):
            figures += [f"R-hat at most {self.rhat:.3f}, at least {self.ess:.0f} effective draws"]
        start = "The sampler's checks pass" if self.trusted else "This fit is not to be trusted"
        summary = f"{start}: {', '.join(figures)}." if figures else f"{start}."
        return " ".join([summary, *self.problems])


def alignments(
    labels: np.ndarray, everything: Training, prevalence_prior: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of unlabelled rows, each with every chain's new name for every class.

    Classes without a label, and with the same prior, can trade places without changing the
    posterior. Without pooling they can do so in each domain by itself.
    """
    units = row_levels(everything.domains, "none" if everything.pooling == "none" else "complete")
    for unit in np.unique(units):
        members = units[everything.y == UNLABELLED] == unit
        unseen = ~np.isin(np.arange(everything.classes), everything.y[units == unit])
        if unseen.sum() < 2:
            continue
        alike = np.outer(unseen, unseen) & np.equal.outer(prevalence_prior, prevalence_prior)
        barred = np.where(alike | np.eye(everything.classes, dtype=bool), 0, np.inf)
        shares = [frequencies(chain[:, members], everything.classes) for chain in labels]
        reference = shares[0]
        for _ in range(3):
            names = [optimize.linear_sum_assignment(barred - s.T @ reference)[1] for s in shares]
            reference = np.mean(
                [s[:, np.argsort(new)] for s, new in zip(shares, names, strict=True)], axis=0
            )
        yield members, np.array(names)


def disagreement(labels: np.ndarray, classes: int) -> float:
    """How much more often the oddest chain differs from the others than from itself.

    It is near zero for chains that sample one distribution. For frozen chains it is the share of
    rows that they label differently.
    """
    chains, length, rows = labels.shape
    if chains < 2 or not rows:
        return np.nan
    total, itself = frequencies(labels.reshape(-1, rows), classes), np.empty(chains)
    with_others = np.empty(chains)
    for index, chain in enumerate(labels):
        own = frequencies(chain, classes)
        early, late = chain[: max(length // 2, 1)], chain[length // 2 :]
        itself[index] = np.vdot(frequencies(early, classes), frequencies(late, classes)) / rows
        with_others[index] = np.vdot(own, chains * total - own) / (chains - 1) / rows
    others = (itself.sum() - itself) / (chains - 1)
    return float(((itself + others) / 2 - with_others).max().clip(0))


def check_chains(arrays: Arrays) -> GibbsDiagnostics:
    found = Diagnostics(np.nan, np.nan, 0, ())
    if "kappa" in arrays:
        strength = arrays["class_prior"].sum(axis=2)
        found = diagnose({"kappa": arrays["kappa"], "the strength": strength})
    problems = []
    judged, only_supervised, only_transductive = arrays["left_out"].tolist()
    if special.bdtr(only_transductive, only_supervised + only_transductive, 0.5) < _HURT_LEVEL:
        problems.append(
            f"The unlabelled text hurts, it seems: of {judged} labels held out, the supervised "
            f"model gets {only_supervised - only_transductive} more right. The texts cluster by "
            "something other than the classes: turn transductive off, or lower unlabelled_weight."
        )
    differing = disagreement(arrays["label_draws"], len(arrays["prevalence_prior"]))
    if differing > _MOST_DISAGREEMENT:
        problems.append(
            "The chains disagree about the missing labels, so the probabilities are a vote among "
            "them: label more rows, raise chains, or lower unlabelled_weight."
        )
    result = GibbsDiagnostics(found.rhat, found.ess, 0, (*problems, *found.problems))
    result.disagreement, result.labels_hold = differing, not problems
    return result
