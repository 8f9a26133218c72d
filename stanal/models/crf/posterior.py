"""The tagger's posterior: its mode, which predicts, and draws if they have been asked for."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from stanal.arrays import Settings, objects, spread_evenly
from stanal.engine.diagnostics import Diagnostics
from stanal.engine.runs import Draws, StanFit
from stanal.errors import InputError
from stanal.features.tokens import feature_key
from stanal.models.crf.design import Columns, Sentences, TaggedTraining
from stanal.models.crf.entities import SpanCalibration
from stanal.models.crf.influential import TagBeliefs, most_influential
from stanal.models.crf.stan_data import ChainData, for_draws, starting_points
from stanal.models.crf.strategies import Strategy
from stanal.models.crf.weights import Weights, best_tags, gain, log_proba, token_doubts
from stanal.models.posterior import Groups, Variable
from stanal.models.settings import Effort, nuts_options
from stanal.models.stan_problem import StanProblem, check_draws
from stanal.selection.shortlist import room_for, shortlist

DRAWS = 50  # that a strategy picks by
_MOST_DRAWN = 300_000_000  # numbers in one run; each takes about 30 bytes on its way from Stan
_WATCHED = 4  # weights whose mixing is checked; thousands would raise false alarms


class Mode(NamedTuple):
    columns: Columns
    weights: np.ndarray
    objective: float  # minus the log likelihood, plus half the squared standardised weights
    converged: bool


class WeightDraws(NamedTuple):
    weights: np.ndarray  # (draws, weights): every chain's first draw, then every chain's second...
    chains: int
    statistics: dict[str, np.ndarray]  # (chain, draw)
    own: bool  # whether we ran it, and so can run it for longer

    def by_chain(self, values: np.ndarray) -> np.ndarray:
        """(draws, ...) as (chain, draw, ...)."""
        return values.reshape(-1, self.chains, *values.shape[1:]).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class ChainPosterior:
    """A Posterior. The methods that draw return a new one."""

    training: TaggedTraining
    mode: Mode
    sampler: Settings  # chains, iter_warmup and the like
    span_calibration: SpanCalibration | None = None  # a fit that is only to select by has none
    draws: WeightDraws | None = None
    diagnostics: Diagnostics | None = None  # only a whole run is long enough to check
    stanfit: StanFit | None = None

    @cached_property
    def at_mode(self) -> Weights:
        return Weights(self.training, self.mode.columns, self.mode.weights[None], drawn=False)

    def drawn(self, count: int) -> Weights:
        """After `with_draws`. A longer run of our own starts as a shorter one did."""
        assert self.draws is not None
        weights = self.draws.weights
        picked = np.arange(count) if self.draws.own else spread_evenly(len(weights), count)
        return Weights(self.training, self.mode.columns, weights[picked], drawn=True)

    def with_draws(self, count: int) -> Self:
        if self.draws is not None and (len(self.draws.weights) >= count or not self.draws.own):
            return self
        return self._sample(-(-count // self.sampler["chains"]))

    def sampled(self) -> Self:
        """With a whole run, checked."""
        if self.diagnostics is not None:
            return self
        return self._sample(self.sampler["iter_sampling"]).checked()

    def stan_problem(self, own: bool = False) -> StanProblem[Self]:
        chain = for_draws(self.training, self.at_mode)
        inits = starting_points(
            chain, self.mode.weights, self.sampler["chains"], self.training.seed
        )
        start = {"inits": inits if len(inits) > 1 else inits[0], "sig_figs": 6}
        options = nuts_options(self.sampler) | start
        return StanProblem("crf", chain.data, options, partial(self._with, chain, own))

    def checked(self) -> Self:
        draws = self.draws
        assert draws is not None
        largest = np.argsort(-abs(self.mode.weights), kind="stable")[:_WATCHED]
        watched = draws.by_chain(draws.weights[:, largest])
        quantities = {"the largest weights": watched}
        if draws.statistics and len(self.training.tags):
            length = np.einsum("dw,dw->d", draws.weights, draws.weights, dtype=float)
            quantities["the log likelihood"] = draws.statistics["lp"] + draws.by_chain(length) / 2
        return replace(self, diagnostics=check_draws(quantities, draws.statistics, watched.shape))

    def trouble(self, effort: Effort) -> str:
        """With the latest thing that Stan did."""
        if self.diagnostics is not None:
            return "" if self.diagnostics.trusted else str(self.diagnostics)
        if self.draws is not None:
            return _plain_trouble(self.draws)
        if self.mode.converged:
            return ""
        return (
            "The search for the mode stopped early. Raise max_iter, or put the features on like "
            "scales."
        )

    def predict(self, items: Sentences) -> np.ndarray:
        return objects(items.split(best_tags(items, self.at_mode)))

    def gibbs_error(self, items: Sentences) -> np.ndarray:
        """By the draws, if there are any."""
        return -np.expm1(-gain(items, self.at_mode if self.draws is None else self.drawn(DRAWS)))

    def variables(self, domains: np.ndarray, features: Sequence[str]) -> Groups:
        """The group `mode`, and ArviZ's own if the posterior has been drawn and checked."""
        at_mode = _weight_variables(self.at_mode, domains, features).items()
        groups = {"mode": {name: Variable(dims, values[0]) for name, (dims, values, _) in at_mode}}
        draws, training = self.draws, self.training
        if draws is None or self.diagnostics is None:
            return groups
        weights = Weights(training, self.mode.columns, draws.weights, drawn=True)
        groups["posterior"] = {
            name: Variable(("chain", "draw", *dims), draws.by_chain(values))
            for name, (dims, values, _) in _weight_variables(weights, domains, features).items()
        }
        if draws.statistics:
            groups["sample_stats"] = {
                name: Variable(("chain", "draw"), values)
                for name, values in draws.statistics.items()
            }
        if len(training.tags):
            pointwise = draws.by_chain(log_proba(training.sentences, training.tags, weights))
            groups["log_likelihood"] = {"y": Variable(("chain", "draw", "observation"), pointwise)}
            groups["observed_data"] = {"y": Variable(("token",), training.tags)}
        return groups

    def ready_for(self, strategy: str) -> Self:
        return self.with_draws(DRAWS) if Strategy.named(strategy).needs_draws else self

    def shortlist(
        self,
        candidates: np.ndarray,
        size: int,
        strategy: str,
        items_of: Callable[[np.ndarray], Sentences],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, Sentences]:
        chosen, prior = Strategy.named(strategy), self.training.prior
        if chosen.by_influence:
            doubts = partial(token_doubts, mode=self.at_mode)
            beliefs = TagBeliefs(prior, self.training.sentences, doubts)
            rows = most_influential(
                candidates, chosen.offered(size), items_of, beliefs, chosen, rng
            )
            return rows, items_of(rows)
        room = room_for(DRAWS**2) if chosen.rule == "maxgec-plain" else sys.maxsize
        doubt = partial(self.doubt, strategy=strategy)
        return shortlist(candidates, size, room, items_of, doubt, prior.pooling)

    def doubt(self, items: Sentences, strategy: str) -> np.ndarray:
        """A cheap score for the shortlist. It is high for the items that the strategy may want."""
        return gain(items, self.at_mode) / Strategy.named(strategy).costs(items)

    def pick(
        self, items: Sentences, size: int, strategy: str, rng: np.random.Generator
    ) -> np.ndarray:
        chosen, order = Strategy.named(strategy), rng.permutation(len(items.domains))
        if chosen.rule == "influence":
            return np.arange(len(order))[:size]  # the shortlist is in its order
        weights = self.drawn(DRAWS) if chosen.needs_draws else self.at_mode
        return order[chosen.pick(items.take(order), weights, size)]

    def _sample(self, length: int) -> Self:
        weights, draws = len(self.mode.weights), length * self.sampler["chains"]
        if weights * draws > _MOST_DRAWN:
            raise InputError(
                f"{draws:,} draws of this model's {weights:,} weights would not fit in memory. "
                f"Ask for at most {_MOST_DRAWN // weights:,} in all (chains times iter_sampling, "
                'or draws), or select by the mode alone: draws="mode", or the default strategy.'
            )
        problem = self.stan_problem(own=True)
        options = problem.options | {"iter_sampling": length}
        return replace(problem, options=options).solve(self.training.seed)

    def _with(self, chain: ChainData, own: bool, draws: Draws) -> Self:
        z = draws.variables["z"]
        weights = np.empty((z.shape[1], z.shape[0], z.shape[2]), dtype=np.float32)
        for index in range(len(weights)):
            weights[index] = chain.weights(z[:, index])
        found = WeightDraws(weights.reshape(-1, z.shape[2]), len(z), draws.statistics, own)
        return replace(self, draws=found, stanfit=draws.fit)

    def __getstate__(self) -> dict[str, object]:
        """A copy cannot keep cmdstanpy's result, whose files go when the original does."""
        return vars(replace(self, stanfit=None))


def _plain_trouble(draws: WeightDraws) -> str:
    """What even a run too short for R-hat can show to be wrong."""
    stuck = draws.statistics["acceptance_rate"].mean(axis=1).min() < 0.2
    if not stuck and not draws.statistics["diverging"].any():
        return ""
    return (
        f"These draws are not to be trusted: the sampler {'hardly moved' if stuck else 'diverged'}."
        " Raise iter_warmup and adapt_delta, or lower scale."
    )


def _weight_variables(
    weights: Weights, domains: np.ndarray, features: Sequence[str]
) -> dict[str, Variable]:
    """Each domain's whole weights, and under partial pooling the shared ones. Draws come first."""
    keys = np.array([feature_key(name) for name in features], dtype=np.int64)
    identity = sparse.eye_array(len(keys), format="csr")

    def emissions(terms: dict[int, float]) -> np.ndarray:
        return np.sum([weights.emissions(identity * s, keys + t) for t, s in terms.items()], axis=0)

    terms = [weights.training.prior.terms(domain) for domain in domains]
    kinds = {"transition": (("previous", "tag"), weights.transitions)}
    if features:
        kinds["weight"] = (("feature", "tag"), emissions)
    variables: dict[str, Variable] = {}
    for name, (dims, values) in kinds.items():
        variables[name] = Variable(
            ("domain", *dims), np.stack([values(each) for each in terms], axis=1)
        )
        if len(terms[0]) > 1:
            variables[f"shared_{name}"] = Variable(dims, values({0: terms[0][0]}))
    return variables
