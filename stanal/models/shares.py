"""The data for shares.stan, and the counts of each class in each domain that its draws give."""

from typing import NamedTuple

import numpy as np

from stanal.arrays import chunks, flat
from stanal.engine.diagnostics import Diagnostics, diagnose
from stanal.engine.runs import StanData, read_draws, sample
from stanal.models.items import is_labelled
from stanal.models.outcomes import ClassSet, Outcome

PRIORS = {
    "tails": 4,
    "bias_scale": 1.5,
    "slope_prior": (0.8, 0.5),
    "slope_gap": 0.5,
    "error_prior": (0.4, 1.0),
    "class_spread": 0.5,
    "least_error": 0.6,
}
SAMPLER = {"chains": 2, "iter_warmup": 200, "iter_sampling": 500, "adapt_delta": 0.9, "inits": 0.5}
_FLOOR = 0.01  # the chance that the classifier knows nothing of a row, which bounds its logits
_MOST_NUMBERS = 200_000  # in the draws that are worked on at once


class Population(NamedTuple):
    """All the rows whose shares are wanted."""

    outcome: Outcome
    proba: np.ndarray  # (rows, classes), by a classifier that has not seen the audit labels
    domains: np.ndarray  # numbered from 0, with none left out
    y: np.ndarray  # coded as in Training: every label that is known
    audit: np.ndarray  # a mask of those that are a random sample of their domain


def count_draws(rows: Population, seed: int) -> tuple[np.ndarray, Diagnostics]:
    """Shaped (draws, domains, classes). Rows with a label count as what they are."""
    outcome, known, rng = rows.outcome, is_labelled(rows.y), np.random.default_rng(seed)
    members = [rows.domains == domain for domain in range(rows.domains.max() + 1)]
    labelled = np.array([outcome.targets(rows.y[own & known]).sum(axis=0) for own in members])
    if known.all():
        return labelled[None], Diagnostics(1.0, np.inf, 0, ())
    data, within = stan_data(rows)
    draws = read_draws(sample("shares", data, SAMPLER | {"seed": seed}))
    intercept, slope = flat(draws.variables["intercept"]), flat(draws.variables["slope"])
    counts = np.tile(labelled, (len(slope), 1, 1))
    for domain, own in enumerate(members):
        rest = within[own & ~known]
        for part in chunks(len(rest), _MOST_NUMBERS // counts[:, 0].size):
            # Classes come first in memory, where sums over them are several times as fast.
            by_class = (
                slope[:, None] * rest[part].T.copy()[:, None] + intercept.T[:, domain, :, None]
            )
            logits = np.moveaxis(by_class, 0, 2)
            counts[:, domain] += outcome.targets(outcome.drawn(outcome.proba(logits), rng)).sum(1)
    checked = {name: draws.variables[name] for name in ("level", "slope", "log_scale")}
    return counts, diagnose(checked, int(draws.statistics["diverging"].sum()))


def stan_data(rows: Population) -> tuple[StanData, np.ndarray]:
    """And every row's logits, less the mean of its domain's."""
    outcome, domains = rows.outcome, range(rows.domains.max() + 1)
    logits = outcome.logits((1 - _FLOOR) * rows.proba + _FLOOR / outcome.classes)
    means = np.array([logits[rows.domains == domain].mean(axis=0) for domain in domains])
    within, audit = logits - means[rows.domains], np.flatnonzero(rows.audit)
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
