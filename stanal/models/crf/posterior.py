"""The tagger's posterior: its mode, which predicts, and draws if they have been asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from stanal.arrays import objects, spread_evenly
from stanal.data.sentence_dataset import Sentences
from stanal.engine.diagnostics import Diagnostics
from stanal.engine.runs import Draws, StanData, StanFit
from stanal.errors import InputError
from stanal.features.tokens import feature_key
from stanal.models.crf.chains import later_tokens, sample_taggings
from stanal.models.crf.design import Columns, Design, TaggedTraining, design, merge_columns
from stanal.models.crf.weights import (
    SpanCalibration,
    Weights,
    best_tags,
    chains_by_domain,
    log_proba,
)
from stanal.models.model import (
    Group,
    Groups,
    Provenance,
    Sampler,
    StanProblem,
    Variable,
    check_draws,
    sampler_group,
    stan_method,
)

# ------------------------------------------------------------------------------------------------
# The data for crf.stan, and the coordinates in which its mode and its draws are quick to find.

_STIFF = 400  # weights whose correlations the sampler's coordinates undo
_PAIRS = 30  # of simulated taggings, from which the curvature is estimated
_CURVATURE = 2.0  # draws make more mistakes than the mode, so they meet more curvature
_START = 2.0  # and they lie further out


class ChainData(NamedTuple):
    """The data for crf.stan, with what maps its parameters back to weights."""

    data: StanData
    design: Design  # with merged columns
    columns: Columns

    def weights(self, z: np.ndarray) -> np.ndarray:
        """Turn Stan's parameters, shaped (..., weights), into standard normal weights."""
        weights, stiff = z * self.data["unit"], self.data["stiff"] - 1
        weights[..., stiff] = z[..., stiff] @ self.data["stiff_factor"].T
        return weights


def for_mode(training: TaggedTraining) -> ChainData:
    """Give the data in plain coordinates, in which the mode is sought."""
    full = design(training.sentences, training.prior)
    matrix, columns = merge_columns(full)
    lengths, rules = training.sentences.rows.lengths, training.rules
    tags, vectors = len(rules.open), training.sentences.vectors
    width = vectors.shape[1]
    data = {
        "K": tags,
        "S": len(lengths),
        "N": matrix.shape[0],
        "R": matrix.shape[1],
        "E": matrix.nnz,
        "W": width,
        "D": full.loading.shape[1],
        "G": len(full.terms),
        "tag": training.tags + 1,
        "sentence_start": np.append(0, np.cumsum(lengths)) + 1,
        "domain": full.domain + 1,
        "token_start": matrix.indptr + 1,
        "column": matrix.indices + 1,
        "value": matrix.data,
        "vectors": vectors if vectors.size else np.zeros(0),
        "vector_scale": training.prior.vector_step,
        "loading": full.loading,
        "may_follow": rules.follow.astype(int),
        "may_open": rules.open.astype(int),
        "may_close": rules.close.astype(int),
        "unit": np.ones(tags * (matrix.shape[1] + (tags + width) * len(full.terms)), dtype=int),
        "M": 0,
        "stiff": np.zeros(0, dtype=int),
        "stiff_factor": np.zeros((0, 0)),
        "use_cpp": 1,
    }
    return ChainData(data, full._replace(matrix=matrix), columns)


def for_draws(training: TaggedTraining, mode: Weights) -> ChainData:
    """Give the data in coordinates where the posterior is nearly standard normal."""
    problem = for_mode(training)
    root = _curvature_root(training, problem.design, mode)
    curvature = root.power(2).sum(axis=0)
    stiff = np.sort(np.argsort(-curvature, kind="stable")[: min(_STIFF, (curvature > 1).sum())])
    block = root[:, stiff]
    values, vectors = linalg.eigh((block.T @ block).toarray() + np.eye(len(stiff)))
    data = problem.data | {
        "unit": (1 + curvature) ** -0.5,
        "M": len(stiff),
        "stiff": stiff + 1,
        "stiff_factor": vectors / np.sqrt(values) @ vectors.T,
    }
    return problem._replace(data=data)


def starting_points(problem: ChainData, mode: np.ndarray, chains: int, seed: int) -> list[StanData]:
    """Start each chain near the mode with noise added, since no typical draw is at the mode."""
    centre, stiff = mode / problem.data["unit"], problem.data["stiff"] - 1
    centre[stiff] = np.linalg.solve(problem.data["stiff_factor"], mode[stiff])
    noise = np.random.default_rng(seed).standard_normal((chains, len(mode)))
    return [{"z": z} for z in (_START * centre + noise).round(3)]


def _curvature_root(training: TaggedTraining, merged: Design, mode: Weights) -> sparse.csc_array:
    """Give a matrix B such that B'B estimates the log likelihood's curvature.

    That is the covariance of the feature counts over taggings. So each row is the difference in
    counts between two simulated taggings of a sentence, which is zero wherever they agree.
    """
    lengths, K = training.sentences.rows.lengths, len(training.rules.open)
    tokens = merged.matrix.shape[0]
    simulated = np.zeros((2 * _PAIRS, tokens), dtype=np.int16)
    rng = np.random.default_rng(training.seed)
    for part in chains_by_domain(training.sentences, mode):
        simulated[:, part.tokens] = sample_taggings(part.chains, 2 * _PAIRS, rng)
    pairs = simulated.reshape(2, _PAIRS, tokens)
    sentence, rows = np.repeat(np.arange(len(lengths)), lengths), _PAIRS * len(lengths)

    def differences(row: np.ndarray, column: np.ndarray, width: int) -> sparse.csr_array:
        signs = np.repeat([1.0, -1.0], len(row))
        return sparse.csr_array((signs, (np.tile(row, 2), column.ravel())), (rows, width))

    differs = pairs[0] != pairs[1]
    pair, token = np.nonzero(differs)
    by_tag = differences(
        pair * len(lengths) + sentence[token], token * K + pairs[:, pair, token], tokens * K
    )
    emissions = by_tag @ sparse.kron(merged.matrix, sparse.eye_array(K), format="csr")

    later = later_tokens(lengths)
    pair, index = np.nonzero(differs[:, later] | differs[:, later - 1])
    token = later[index]
    before, after = pairs[:, pair, token - 1], pairs[:, pair, token]
    move = (merged.domain[sentence[token]] * K + before) * K + after
    by_move = differences(
        pair * len(lengths) + sentence[token], move, merged.loading.shape[1] * K * K
    )
    by_term = []
    for loading in merged.loading:
        by_term.append(
            by_move @ sparse.kron(loading[:, None], sparse.eye_array(K * K), format="csr")
        )
        scales = training.prior.vector_step * loading[merged.domain[sentence]]
        vectors = sparse.csr_array(training.sentences.vectors * scales[:, None])
        by_term += [by_tag[:, tag::K] @ vectors for tag in range(K)]
    return sparse.hstack([emissions, *by_term], format="csc") * np.sqrt(_CURVATURE / (2 * _PAIRS))


# ------------------------------------------------------------------------------------------------
# The tagger's posterior: its mode, which predicts, and draws if they have been asked for.

DRAWS = 50  # that a strategy picks by
_MOST_DRAWN = 300_000_000  # numbers in one run; each takes about 30 bytes on its way from Stan
_WATCHED = 4  # weights whose mixing is checked; thousands would raise false alarms


class Mode(NamedTuple):
    """The posterior mode of the standardised weights."""

    columns: Columns
    weights: np.ndarray
    objective: float  # minus the log likelihood, plus half the squared standardised weights
    converged: bool


class WeightDraws(NamedTuple):
    """Draws of the standardised weights."""

    weights: np.ndarray  # (draws, weights): every chain's first draw, then every chain's second...
    chains: int
    statistics: dict[str, np.ndarray]  # (chain, draw)
    is_ours: bool  # whether we ran it, and so can run it for longer

    def by_chain(self, values: np.ndarray) -> np.ndarray:
        """Reshape (draws, ...) to (chain, draw, ...)."""
        return values.reshape(-1, self.chains, *values.shape[1:]).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class ChainPosterior:
    """The tagger's posterior. It never changes, so the methods that draw return a new one."""

    training: TaggedTraining
    mode: Mode
    sampler: Sampler
    span_calibration: SpanCalibration | None = None  # a fit that is only to select by has none
    draws: WeightDraws | None = None
    diagnostics: Diagnostics | None = None  # only a whole run is long enough to check
    stanfit: StanFit | None = None

    @cached_property
    def at_mode(self) -> Weights:
        return Weights(self.training, self.mode.columns, self.mode.weights[None], drawn=False)

    def drawn(self, count: int) -> Weights:
        """Give so many draws, after `with_draws`. A longer run starts as a shorter one did."""
        assert self.draws is not None
        weights = self.draws.weights
        picked = np.arange(count) if self.draws.is_ours else spread_evenly(len(weights), count)
        return Weights(self.training, self.mode.columns, weights[picked], drawn=True)

    def with_draws(self, count: int) -> Self:
        """Give the posterior with at least so many draws, running NUTS if it has fewer."""
        if self.draws is not None and (len(self.draws.weights) >= count or not self.draws.is_ours):
            return self
        return self._sample(-(-count // self.sampler.chains))

    def sampled(self) -> Self:
        """Give the posterior with a whole run of NUTS, which is checked."""
        if self.diagnostics is not None:
            return self
        return self._sample(self.sampler.iter_sampling).checked()

    def stan_problem(self, is_ours: bool = False) -> StanProblem[Self]:
        """Give crf.stan its data for NUTS, with chains that start near the mode."""
        chain = for_draws(self.training, self.at_mode)
        inits = starting_points(chain, self.mode.weights, self.sampler.chains, self.training.seed)
        start = {"inits": inits if len(inits) > 1 else inits[0], "sig_figs": 6}
        options = self.sampler.with_unit_metric() | start
        return StanProblem("crf", chain.data, options, partial(self._with, chain, is_ours))

    def checked(self) -> Self:
        """Give the posterior with the diagnostics of its draws."""
        draws = self.draws
        assert draws is not None
        largest = np.argsort(-abs(self.mode.weights), kind="stable")[:_WATCHED]
        watched = draws.by_chain(draws.weights[:, largest])
        quantities = {"the largest weights": watched}
        if draws.statistics and len(self.training.tags):
            length = np.einsum("dw,dw->d", draws.weights, draws.weights, dtype=float)
            quantities["the log likelihood"] = draws.statistics["lp"] + draws.by_chain(length) / 2
        return replace(self, diagnostics=check_draws(quantities, draws.statistics, watched.shape))

    def fit_warning(self) -> str:
        """Say what was wrong with the latest run of Stan, or nothing if it can be trusted."""
        if self.diagnostics is not None:
            return self.diagnostics.fit_warning()
        if self.draws is not None:
            return _plain_warning(self.draws)
        if self.mode.converged:
            return ""
        return (
            "The search for the mode stopped early. Raise max_iter, or put the features on like "
            "scales."
        )

    def predict(self, items: Sentences) -> np.ndarray:
        """Give the codes of each sentence's most probable valid tagging under the mode."""
        return objects(items.split(best_tags(items, self.at_mode)))

    def groups(self, domains: np.ndarray, features: Sequence[str]) -> Groups:
        """Give the group `mode`, and ArviZ's own if the posterior has been drawn and checked."""
        at_mode = _weight_variables(self.at_mode, domains, features).items()
        point = {name: Variable(each.dims, each.values[0]) for name, each in at_mode}
        groups = {"mode": Group(point, Provenance("The posterior mode of crf.stan, by L-BFGS"))}
        draws, training = self.draws, self.training
        if draws is None or self.diagnostics is None:
            return groups
        weights = Weights(training, self.mode.columns, draws.weights, drawn=True)
        variables = {
            name: Variable(("chain", "draw", *each.dims), draws.by_chain(each.values))
            for name, each in _weight_variables(weights, domains, features).items()
        }
        untouched = "The weights that no tagged sentence touches, which are drawn from their prior"
        provenance = Provenance(stan_method("crf", draws.statistics), untouched)
        groups |= {"posterior": Group(variables, provenance), **sampler_group(draws.statistics)}
        if len(training.tags):
            pointwise = draws.by_chain(log_proba(training.sentences, training.tags, weights))
            groups["log_likelihood"] = Group(
                {"y": Variable(("chain", "draw", "observation"), pointwise)},
                Provenance("Each whole sentence's log probability under each draw"),
            )
            tags = Variable(("token",), training.tags)
            groups["observed_data"] = Group({"y": tags}, Provenance("The tags"))
        return groups

    def _sample(self, length: int) -> Self:
        weights, draws = len(self.mode.weights), length * self.sampler.chains
        if weights * draws > _MOST_DRAWN:
            raise InputError(
                f"{draws:,} draws of this model's {weights:,} weights would not fit in memory. "
                f"Ask for at most {_MOST_DRAWN // weights:,} in all (chains times iter_sampling, "
                'or draws), or select by the mode alone: draws="mode", or the default strategy.'
            )
        problem = self.stan_problem(is_ours=True)
        options = problem.options | {"iter_sampling": length}
        return replace(problem, options=options).solve(self.training.seed)

    def _with(self, chain: ChainData, is_ours: bool, draws: Draws) -> Self:
        z = draws.variables["z"]
        weights = np.empty((z.shape[1], z.shape[0], z.shape[2]), dtype=np.float32)
        for index in range(len(weights)):
            weights[index] = chain.weights(z[:, index])
        by_draw = WeightDraws(weights.reshape(-1, z.shape[2]), len(z), draws.statistics, is_ours)
        return replace(self, draws=by_draw, stanfit=draws.fit)

    def __getstate__(self) -> dict[str, object]:
        """Leave out cmdstanpy's result, whose files go when the original does."""
        return vars(replace(self, stanfit=None))


def _plain_warning(draws: WeightDraws) -> str:
    """Say what even a run too short for R-hat can show to be wrong."""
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
    """Give each domain's whole weights, and under partial pooling the shared ones, by draw."""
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
