"""The checks of a transductive fit: do its chains agree, and does the unlabelled text help?"""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, special
from scipy.special import gammaln

from stanal.arrays import Arrays
from stanal.engine.diagnostics import Diagnostics, diagnose
from stanal.models.items import UNLABELLED, Training
from stanal.models.naive_bayes.counts import Counts, count, refilled, row_levels, row_of_cells
from stanal.models.naive_bayes.settings import fitted_prior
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
    if "strays" in arrays:
        problems.append(
            "With no labels to hold it, the fit has strayed from the descriptions. The texts "
            "cluster by something other than the classes: turn transductive off, or label some."
        )
    differing = disagreement(arrays["label_draws"], len(arrays["prevalence_prior"]))
    if differing > _MOST_DISAGREEMENT:
        problems.append(
            "The chains disagree about the missing labels, so the probabilities are a vote among "
            "them: label more rows, raise chains, or lower unlabelled_weight."
        )
    cure = ["If they stay stuck, use pooling 'complete', which has no kappa."] * (not found.trusted)
    result = GibbsDiagnostics(found.rhat, found.ess, 0, (*problems, *found.problems, *cure))
    result.disagreement, result.labels_hold = differing, not problems
    return result


def compare_left_out(everything: Training, arrays: Arrays, counts: Counts) -> np.ndarray:
    """How many labels were judged, and how many only the supervised or the transductive model got.

    `counts` includes the unlabelled rows. Their labels are not sampled again, so the comparison
    leans a little to transduction.
    """
    labelled = everything.labelled()
    if not len(labelled.y) or not (everything.y == UNLABELLED).any():
        return np.zeros(3, dtype=int)
    pooling = "none" if labelled.pooling == "none" else "complete"
    known, classes = count(labelled._replace(pooling=pooling)), range(labelled.classes)
    right = np.zeros((2, len(labelled.y)), dtype=bool)

    levels = row_levels(labelled.domains, pooling)
    for level in known.levels:
        (labels, words), rows = known.of_level(level), levels == level
        totals, tokens = words.sum(axis=0), words.sum(axis=1)
        shapes = words.toarray() + [fitted_prior(totals, labels, tokens, k) for k in classes]
        right[0, rows] = _is_right(labelled.take(rows), shapes, labels + arrays["prevalence_prior"])

    levels = row_levels(labelled.domains, labelled.pooling)
    everywhere = np.array([counts.of_class(k).sum(axis=0) for k in classes])
    for level in np.unique(levels):
        (labels, words), rows = counts.of_level(level), levels == level
        own, prior = words.toarray(), arrays["word_prior"]
        if "kappa" in arrays:  # psi from the other domains only, so that no row vouches for itself
            psi, kappa = prior + (everywhere - own).clip(0), np.median(arrays["kappa"], axis=(0, 1))
            prior = psi * (kappa / psi.sum(axis=1))[:, None]
        members = labels + arrays["prevalence_prior"]
        right[1, rows] = _is_right(labelled.take(rows), own + prior, members)
    return np.array([len(labelled.y), (right[0] > right[1]).sum(), (right[0] < right[1]).sum()])


def _is_right(rows: Training, shapes: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Classify rows by Dirichlet counts of words and of classes, taking each row out of them."""
    X, lengths = rows.X, rows.X.sum(axis=1)
    logits = np.empty((len(rows.y), rows.classes))
    for k, shape in enumerate(shapes):
        own = rows.y == k
        left = (shape[X.indices] - own[row_of_cells(X)] * X.data).clip(1e-12)
        total = shape.sum() - own * lengths
        words = refilled(X, gammaln(left + X.data) - gammaln(left)).sum(axis=1)
        logits[:, k] = np.log(members[k] - own) + words + gammaln(total) - gammaln(total + lengths)
    return logits.argmax(axis=1) == rows.y
