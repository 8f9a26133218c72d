"""Predictions and parameters of the logistic model, whether NUTS or EP fitted it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Protocol

import numpy as np
from scipy import sparse

from stanal.arrays import chunks, chunks_in_memory, limits
from stanal.cores import side_by_side
from stanal.data.items import Items, moderation
from stanal.features.blocks import POOL, SIDE
from stanal.models.calibrated import Calibratable, Calibrated, factor_draws
from stanal.models.logistic.calibration import FACTOR_PRIOR, left_out_log_likelihood
from stanal.models.logistic.terms import Design, Term, prior_variance, weighing
from stanal.models.model import Provenance, Variable, stan_method

_AT_ONCE = 2500  # rows, on one core


class TermSum(Protocol):
    """The posterior of a sum of terms. Its values are contrasts, of which K classes have K - 1."""

    @property
    def terms(self) -> Sequence[Term]: ...

    @property
    def scales(self) -> np.ndarray:
        """Each term's prior standard deviation, shaped (draws, terms)."""

    @property
    def is_sampled(self) -> bool:
        """Whether the scales are draws, and not one estimate."""

    def to_record(self, kind: str) -> dict[str, np.ndarray]:
        """Give its arrays by a model file's names. `kind` is "weight" or "intercept"."""

    def mean_and_variance(self, items: Items) -> tuple[np.ndarray, np.ndarray]:
        """Give the sum's mean, (items, contrasts), and the variance of any contrast, (items,)."""

    def term_draws(self, items: Items, picked: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each term's values under the picked draws, shaped (items, draws, contrasts)."""

    def draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        """Give the sum of `term_draws`."""

    def term_duals(self) -> list[np.ndarray]:
        """Give what `Term.times` turns into each term's mean: (labelled rows, draws, contrasts)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticPosterior(Calibratable):
    """The posterior of logistic.stan's model. The two backends differ only in their `TermSum`s."""

    design: Design
    slopes: TermSum  # the weights' terms
    intercepts: TermSum
    hint_weights: np.ndarray  # (draws, hints)

    @property
    def part_names(self) -> tuple[str, ...]:
        side = ["guesses_and_predictors"] * self.labelled.layout.has_side
        return ("weights", "intercept", "pool_and_hints", *side)

    def proba(self, items: Items) -> np.ndarray:
        parts = chunks_in_memory(items.size, self.sampling.size * self.labelled.classes)
        draws = (self.proba_draws(items.take(part), self._every_draw) for part in parts)
        return np.vstack([each.mean(axis=1) for each in draws])

    def rough_proba(self, items: Items) -> np.ndarray:
        return self.outcome.proba(self.logit_parts(items, rough=True).sum(axis=0))

    def proba_draws(self, items: Items, picked: np.ndarray) -> np.ndarray:
        return self.outcome.proba(self.logit_draws(items, picked))

    def logit_draws(
        self, items: Items, picked: np.ndarray, factors: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw the logits. The calibration corrects their mean, and not their variation."""
        contrasts = self.slopes.draws(items, picked) + self.intercepts.draws(items, picked)
        contrasts += (
            self.design.hints.weighted(items, self.hint_weights[picked]) + self._base[picked, None]
        )
        return contrasts @ self.outcome.contrasts

    def logit_parts(self, items: Items, rough: bool = False) -> np.ndarray:
        """Split the mean logits into parts, each divided by the `moderation` of their variance.

        If `rough`, the prior's variance stands in for the posterior's, which is most of the cost.
        """
        size = min(limits.numbers_at_once // max(len(self.labelled.y), 1), _AT_ONCE)
        parts = chunks(items.size, size)
        return np.hstack(side_by_side(lambda rows: self._parts(items.take(rows), rough), parts))

    def log_likelihood(self) -> np.ndarray:
        return left_out_log_likelihood(self.design, self.scales, self.hint_weights)

    def calibrated_log_likelihood(self, calibrated: Calibrated) -> np.ndarray:
        def factors_at(parts: np.ndarray) -> np.ndarray:
            count, prior_sd = self.sampling.size, FACTOR_PRIOR.log_sds[: len(parts)]
            return factor_draws(parts, calibrated.factors, prior_sd, self.labelled, count)

        weights, balance = self.hint_weights, calibrated.balance
        return left_out_log_likelihood(self.design, self.scales, weights, factors_at, balance)

    def provenance(self) -> Provenance:
        if not self.slopes.is_sampled:
            return Provenance(
                "Expectation propagation for the model of logistic.stan. The draws of the weights "
                "and intercepts are normal, given point estimates of all else."
            )
        return Provenance(
            stan_method("logistic", self.sampling.statistics),
            "The weights outside the span of the labelled rows. They keep their prior, and are "
            "drawn from it afterwards, which is exact.",
        )

    def log_likelihood_provenance(self) -> Provenance:
        return Provenance(
            "Each label's log probability given its text and the other labels, under each draw of "
            "the scales' fractions and the hints' weights, and under normal approximations to the "
            "intercepts and to any calibration's factors and offsets",
            "The weights, by expectation propagation",
        )

    def parameters(self, domains: np.ndarray) -> dict[str, Variable]:
        scales, layout = np.sqrt(self._variances.sum(axis=1)), self.labelled.layout
        total = np.sqrt((scales**2).sum(axis=1))
        variables = {"scale": Variable((), total)}
        if scales.shape[1] > 1:
            variables |= {
                "shared_fraction": Variable((), (scales[:, 0] / total) ** 2),
                "shared_scale": Variable((), scales[:, 0]),
                "domain_scale": Variable(("grouping",), scales[:, 1:]),
                "domain_intercept_scale": Variable(("grouping",), self.intercepts.scales[:, 1:]),
            }
        if len(layout.blocks) > 1:
            names, variances = tuple(b.name for b in layout.blocks), self._variances.sum(axis=2)
            variables |= {
                "block_fraction": Variable(("block",), variances / total[:, None] ** 2, names),
                "block_scale": Variable(("block",), np.sqrt(variances), names),
            }
        variables |= self._hint_variables(domains)
        is_point, origin = not self.slopes.is_sampled, self._probes(np.zeros(0, int), domains)
        variables = {name: each._replace(is_point=is_point) for name, each in variables.items()}
        intercepts = self.intercepts.draws(origin, self._every_draw) + self._base[:, None]
        by_class = self._by_class(intercepts.swapaxes(0, 1))
        return variables | {"intercept": Variable(("domain", "class"), by_class)}

    def hyperparameters(self, domains: np.ndarray) -> dict[str, Variable]:
        """Leave out the scales that follow from the total and its fractions."""
        implied = ["block_scale", "shared_scale", *["domain_scale"] * (domains.shape[1] == 1)]
        return {n: v for n, v in super().hyperparameters(domains).items() if n not in implied}

    def block_fractions(self) -> np.ndarray:
        variances = self._variances.sum(axis=2)
        return (variances / variances.sum(axis=1, keepdims=True)).mean(axis=0)

    def weights(self, features: np.ndarray, domains: np.ndarray) -> dict[str, Variable]:
        draws = self.slopes.term_draws(self._probes(features, domains), self._every_draw)
        # By term, each shaped (draws, domains, features, classes).
        terms = [self._by_class(np.moveaxis(_rises(each, len(domains)), 2, 0)) for each in draws]
        levels = len(self.design.intercepts)
        variables = {"weight": Variable(("domain", "feature", "class"), np.sum(terms, axis=0))}
        if levels > 1:
            shared = np.sum(terms[::levels], axis=0)[:, 0]
            variables["shared_weight"] = Variable(("feature", "class"), shared)
        return variables

    def mean_weights(self, features: np.ndarray, domains: np.ndarray) -> np.ndarray:
        means = _mean(*self._mean_duals[0], self._probes(features, domains))
        return _rises(means, len(domains)) @ self.outcome.contrasts

    def pull(self, domains: np.ndarray) -> np.ndarray:
        """Give the length of the shared term's learned weights, over that of all the terms'."""
        squares = []
        for term, duals in zip(self.design.weights, self.slopes.term_duals(), strict=True):
            columns = duals.reshape(len(duals), duals.shape[1] * duals.shape[2])
            image = term.times(self.labelled.items, columns).reshape(duals.shape)
            squares.append(term.same_level(domains) @ np.einsum("nsc,nsc->ns", image, duals))
        by_block = np.reshape(squares, (len(self.design.lengths), -1, *squares[0].shape)).clip(0)
        norms = np.sqrt(np.tensordot(self.design.lengths**2, by_block, 1))
        return (1 - norms[1:].sum(axis=0) / norms.sum(axis=0).clip(1e-300)).T

    def to_record(self) -> dict[str, np.ndarray]:
        record = {"centre": self.design.centre, "spread": self.design.lengths}
        record |= self.slopes.to_record("weight") | self.intercepts.to_record("intercept")
        return record | {"hint_weights": self.hint_weights}

    @property
    def scales(self) -> np.ndarray:
        """The prior standard deviation of each of the design's terms, shaped (draws, terms)."""
        return np.hstack([self.slopes.scales, self.intercepts.scales])

    @cached_property
    def _variances(self) -> np.ndarray:
        """The weights' variances in a typical logit, shaped (draws, blocks, levels)."""
        by_block = self.slopes.scales.reshape(self.sampling.size, len(self.design.lengths), -1)
        return (by_block * self.design.lengths[:, None]) ** 2

    @cached_property
    def _base(self) -> np.ndarray:
        """The intercepts' prior mean in each draw."""
        return self.outcome.base_logit * np.sqrt(self._variances.sum(axis=(1, 2)))

    @property
    def _every_draw(self) -> np.ndarray:
        return np.arange(self.sampling.size)

    @cached_property
    def _mean_duals(self) -> list[tuple[Sequence[Term], list[np.ndarray]]]:
        """The terms and the duals of their means, for the slopes and for the intercepts."""
        sums = (self.slopes, self.intercepts)
        return [(each.terms, [d.mean(axis=1) for d in each.term_duals()]) for each in sums]

    def _parts(self, items: Items, rough: bool) -> np.ndarray:
        terms, duals = self._mean_duals[0]

        def mean_of(mask: np.ndarray) -> np.ndarray:
            return _mean(list(compress(terms, mask)), list(compress(duals, mask)), items)

        pool, side = mean_of(weighing(terms, POOL)), mean_of(weighing(terms, *SIDE))
        if rough:
            rest = mean_of(~weighing(terms, POOL, *SIDE))
            intercept = _mean(*self._mean_duals[1], items)
            variance = prior_variance(terms, (self.slopes.scales**2).mean(axis=0), items)
        else:
            slope, slope_variance = self.slopes.mean_and_variance(items)
            intercept, intercept_variance = self.intercepts.mean_and_variance(items)
            rest, variance = slope - pool - side, slope_variance + intercept_variance
        hints = self.design.hints
        weights = self.hint_weights.mean(axis=0) * [
            hints.from_descriptions,
            ~hints.from_descriptions,
        ]
        described, guessed = hints.weighted(items, weights).swapaxes(0, 1)
        parts = [rest, intercept + self._base.mean(), pool + described, side + guessed]
        moderated = np.stack(parts[: len(self.part_names)]) / moderation(variance)[:, None]
        return moderated @ self.outcome.contrasts

    def _hint_variables(self, domains: np.ndarray) -> dict[str, Variable]:
        """Give the weights of the descriptions, and of the guesses in all and in these domains."""
        sources, hints, variables = self.labelled.layout.hints, self.design.hints, {}
        for name, dim in (("description_weight", "hint"), ("guess_weight", "guess")):
            places = [n for n, s in enumerate(sources) if s.from_descriptions == (dim == "hint")]
            names = tuple(sources[place].name for place in places)
            if places:
                variables[name] = Variable((dim,), self.hint_weights[:, places], names)
        if hints.own_weights:
            by_domain = hints.by_row(domains, self.hint_weights)[:, :, places].swapaxes(0, 1)
            variables["domain_guess_weight"] = Variable(("domain", "guess"), by_domain, names)
        return variables

    def _probes(self, features: np.ndarray, domains: np.ndarray) -> Items:
        """Make, in each domain, a row of zeros and then a row with a one for each feature."""
        count = len(features)
        places = np.arange(1, count + 1), features
        rows = sparse.csr_array((np.ones(count), places), (count + 1, self.labelled.X.shape[1]))
        each = np.tile(np.arange(count + 1), len(domains))
        return Items(rows[each], np.repeat(domains, count + 1, axis=0))

    def _by_class(self, contrasts: np.ndarray) -> np.ndarray:
        """Turn contrasts, on the last axis, into logits as they are shown."""
        return self.outcome.shown(contrasts @ self.outcome.contrasts)


def _mean(terms: Sequence[Term], duals: list[np.ndarray], items: Items) -> np.ndarray:
    """Give the sum of some terms' posterior means at the items."""
    return np.sum(
        [term.times(items, dual) for term, dual in zip(terms, duals, strict=True)], axis=0
    )


def _rises(values: np.ndarray, domains: int) -> np.ndarray:
    """Turn values at the probes into each feature's weight, shaped (domains, features, ...)."""
    by_domain = values.reshape(domains, -1, *values.shape[1:])
    return by_domain[:, 1:] - by_domain[:, :1]
