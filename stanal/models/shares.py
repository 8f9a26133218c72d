"""The data for shares.stan, and the counts of each class in each domain that its draws give."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from stanal.arrays import chunks, flat
from stanal.data.items import is_labelled
from stanal.data.outcomes import ClassSet, Outcome
from stanal.engine.diagnostics import diagnose
from stanal.engine.runs import StanData, read_draws, sample
from stanal.errors import StanError
from stanal.models.model import Sampler

PRIORS = {
    "tails": 4,
    "bias_scale": 1.5,
    "slope_prior": (0.8, 0.5),
    "slope_gap": 0.5,
    "error_prior": (0.4, 1.0),
    "class_log_sd": 0.5,
    "least_error": 0.6,
}
SAMPLER = Sampler(chains=2, iter_warmup=200, iter_sampling=500, adapt_delta=0.9)
_FLOOR = 0.01  # the chance that the classifier knows nothing of a row, which bounds its logits
_MOST_NUMBERS = 200_000  # in the draws that are worked on at once


class Population(NamedTuple):
    """All the rows whose shares are wanted. The copies of a row stand here once."""

    outcome: Outcome
    proba: np.ndarray  # (rows, classes), by a classifier that has not seen the audit labels
    domains: np.ndarray  # numbered from 0, with none left out
    y: np.ndarray  # coded as in Training: every label that is known
    drawn: np.ndarray  # how many of its copies are in a random sample of their domain
    copies: np.ndarray

    @property
    def answered(self) -> np.ndarray:
        """A mask of the audit rows that have a label."""
        return (self.drawn > 0) & is_labelled(self.y)


class Counts(NamedTuple):
    """Draws of each class's number of rows, shaped (draws, domains, classes)."""

    likely: np.ndarray  # if the audit's unanswered rows are like the answered ones
    least: np.ndarray  # if neither they nor the rows that they stand for have the class
    most: np.ndarray  # if all of those have it


def count_draws(rows: Population, seed: int) -> Counts:
    """Draw each class's count. A labelled row counts as it is, and the others by chance."""
    outcome, known, rng = rows.outcome, is_labelled(rows.y), np.random.default_rng(seed)
    members = [rows.domains == domain for domain in range(rows.domains.max() + 1)]
    labelled = [
        rows.copies[in_domain & known] @ outcome.targets(rows.y[in_domain & known])
        for in_domain in members
    ]
    if known.all():
        return Counts(*[np.array(labelled)[None]] * 3)
    data, within = stan_data(rows)
    intercept, slope = _checked_draws(data, seed)

    def corrected(some: np.ndarray) -> np.ndarray:
        # Classes come first in memory, where sums over them are several times as fast.
        by_class = slope[:, None] * within[some].T.copy()[:, None]
        by_class += intercept.transpose(2, 0, 1)[:, :, rows.domains[some]]
        return outcome.proba(np.moveaxis(by_class, 0, 2))

    counts = np.tile(np.array(labelled, dtype=float), (len(slope), 1, 1))
    least, most = np.zeros_like(counts), np.zeros_like(counts)
    for domain, in_domain in enumerate(members):
        rest = np.flatnonzero(in_domain & ~known)
        for some in (rest[part] for part in chunks(len(rest), _MOST_NUMBERS // counts[:, 0].size)):
            targets = outcome.targets(outcome.drawn(corrected(some), rng))
            counts[:, domain] += np.einsum("r,drk->dk", rows.copies[some], targets)
        unanswered, weights = _unanswered(rows, in_domain, len(slope), rng)
        expected = np.einsum("dr,drk->dk", weights, corrected(unanswered))
        least[:, domain], most[:, domain] = -expected, weights.sum(axis=1)[:, None] - expected
    unknown = np.bincount(rows.domains, rows.copies * ~known)[:, None]
    bounded = (np.clip(counts + shift, labelled, labelled + unknown) for shift in (least, most))
    return Counts(counts, *bounded)


def _unanswered(
    rows: Population, domain: np.ndarray, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give the audit rows with no label, and draws of how many of the domain's each stands for.

    Those are by a Bayesian bootstrap of its audit rows or, if it has none, of all the audit rows.
    """
    in_audit = rows.drawn * domain
    audit = np.flatnonzero(in_audit if in_audit.any() else rows.drawn)
    parts = rng.dirichlet(rows.drawn[audit], draws)
    weights = in_audit[audit] + parts * (rows.copies[domain].sum() - in_audit.sum())
    blank = ~rows.answered[audit]
    return audit[blank], weights[:, blank]


def _checked_draws(data: StanData, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw the intercepts and the slope, in a longer run if the first fails its checks."""
    for sampler in (SAMPLER, replace(SAMPLER.longer(SAMPLER), adapt_delta=0.99)):
        draws = read_draws(sample("shares", data, asdict(sampler) | {"inits": 0.5, "seed": seed}))
        checked = {name: draws.variables[name] for name in ("level", "slope", "log_scale")}
        checks = diagnose(checked, int(draws.statistics["diverging"].sum()))
        if checks.trusted:
            return flat(draws.variables["intercept"]), flat(draws.variables["slope"])
    raise StanError(
        "The sampler of the shares failed its checks in a longer run too (R-hat "
        f"{checks.rhat:.2f}, {checks.ess:.0f} effective draws, {checks.divergences} divergences). "
        "Label a larger audit sample, or try another seed."
    )


def stan_data(rows: Population) -> tuple[StanData, np.ndarray]:
    """Give the data for shares.stan, and every row's logits less the mean of its domain's."""
    outcome, domains = rows.outcome, range(rows.domains.max() + 1)
    logits = outcome.logits((1 - _FLOOR) * rows.proba + _FLOOR / outcome.classes)
    means = np.array([logits[rows.domains == domain].mean(axis=0) for domain in domains])
    within, audit = logits - means[rows.domains], np.flatnonzero(rows.answered)
    audit = audit[np.argsort(rows.domains[audit], kind="stable")]
    data = {
        "N": len(audit),
        "K": outcome.classes,
        "D": len(domains),
        "multilabel": int(isinstance(outcome, ClassSet)),
        "audited": np.bincount(rows.domains[audit], minlength=len(domains)),
        "y": outcome.targets(rows.y[audit]),
        "overall": means.mean(axis=0),
        "between": means - means.mean(axis=0),
        "within": within[audit],
    }
    return data | PRIORS, within
