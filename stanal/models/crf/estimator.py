"""The estimator: scikit-learn's conventions around the mode and the draws of crf.stan."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stanal import tags as entity_tags
from stanal.engine.build import compiled
from stanal.engine.diagnostics import Diagnostics
from stanal.errors import FitWarning, InputError
from stanal.features.tokens import encode
from stanal.models.base import StanEstimator
from stanal.models.crf import export, inputs, runs, saving
from stanal.models.crf.design import Prior, Sentences, Training
from stanal.models.crf.problem import Problem, for_draws
from stanal.models.crf.weights import Weights, chains_by_domain
from stanal.models.export import for_arviz
from stanal.models.inputs import match_domains
from stanal.models.settings import flag, positive, whole
from stanal.selection import sequences
from stanal.selection.checks import checked_size

DRAWS = 50
_MOST_NUMBERS = 20_000_000  # in the agreements that `select` holds


class ChainCRF(StanEstimator):
    """A linear-chain conditional random field whose weights are shared ones plus each domain's.

    `fit` finds the posterior mode, which is what predicts. Draws are made when first needed.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : tags that `y` may not show yet.
    scale : the prior standard deviation of a weight. CRFsuite's `c2` is `1 / (2 * scale**2)`.
    domain_share : under partial pooling, the domain's own share of that prior variance.
    constrained : give invalid sequences of entity tags no probability. They are never predicted.
    max_iter, tol : the search for the mode stops when a step gains less than this fraction.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy.
    random_state : a seed or a NumPy generator.
    """

    diagnostics_: Diagnostics | None
    _table: dict[str, Any] | None = None  # how the command line read the data

    def __init__(
        self,
        pooling: str = "partial",
        *,
        classes: Sequence[Any] | None = None,
        scale: float = 1.5,
        domain_share: float = 0.25,
        constrained: bool = True,
        max_iter: int = 2000,
        tol: float = 1e-6,
        chains: int = 2,
        iter_warmup: int = 25,
        iter_sampling: int = 300,
        adapt_delta: float = 0.7,
        max_treedepth: int = 5,
        random_state: Any = None,
    ) -> None:
        self.pooling = pooling
        self.classes = classes
        self.scale = scale
        self.domain_share = domain_share
        self.constrained = constrained
        self.max_iter = max_iter
        self.tol = tol
        self.chains = chains
        self.iter_warmup = iter_warmup
        self.iter_sampling = iter_sampling
        self.adapt_delta = adapt_delta
        self.max_treedepth = max_treedepth
        self.random_state = random_state

    def fit(self, X: Any, y: Any, domains: Any = None) -> Self:
        """Find the mode. `X` holds lists of tokens or of feature dicts; None in `y` is untagged."""
        self.__dict__.pop("_mode", None)
        settings = self.get_params(deep=False)
        options = runs.sampler_options(settings)
        training = self._prepare(X, y, domains)
        mode, self.stanfit_ = runs.find_mode(training, settings)
        self._adopt(training, mode, options)
        if not mode.converged:
            warnings.warn(
                f"The search for the mode stopped early. Raise max_iter above {self.max_iter}, "
                "or put the features on like scales.",
                FitWarning,
                stacklevel=2,
            )
        return self

    def sample_posterior(self) -> Self:
        """Draw `iter_sampling` times in each chain, and check the draws in `diagnostics_`."""
        check_is_fitted(self)
        if self.diagnostics_ is None:
            self._keep(self._sample(self._options["iter_sampling"]), checked=True)
        return self

    def stan_problem(self, X: Any, y: Any, domains: Any = None) -> tuple[Any, dict[str, Any]]:
        """The compiled `CmdStanModel` and its data, for a run to hand to `from_stanfit`.

        The names and meanings of the variables inside are private, and may change.
        """
        self.fit(X, y, domains)
        return compiled("crf"), dict(self._posed().data)

    def from_stanfit(self, fit: Any) -> Self:
        """Take the draws from a cmdstanpy result for the latest `stan_problem`."""
        if not self.__sklearn_is_fitted__():
            raise InputError("Call stan_problem on this estimator first, and sample its data.")
        self._keep(runs.read(self._posed(), fit, own=False), checked=True)
        return self

    def predict(self, X: Any, domains: Any = None) -> list[list[Any]]:
        """The most probable valid tagging of each sentence under the mode, by Viterbi."""
        sentences = self._sentences(X, domains)
        codes = np.zeros(len(sentences.rows.counts), dtype=np.intp)
        valid = entity_tags.rules(self.classes_.tolist(), self.scheme_)
        for part in chains_by_domain(sentences, self._mode, valid):
            codes[part.tokens] = sequences.viterbi(part.chains)[0]
        return [tags.tolist() for tags in _split(self.classes_[codes], sentences)]

    def predict_proba(self, X: Any, domains: Any = None) -> list[np.ndarray]:
        """For each sentence, its tokens' marginals under the mode: (tokens, `classes_`)."""
        return [proba[0] for proba in self._marginals(self._sentences(X, domains), self._mode)]

    def predict_marginals(self, X: Any, domains: Any = None) -> list[list[dict[Any, float]]]:
        """`predict_proba` in sklearn-crfsuite's form: a dict for each token."""
        return [
            [dict(zip(self.classes_.tolist(), token, strict=True)) for token in proba.tolist()]
            for proba in self.predict_proba(X, domains)
        ]

    def sample_proba(
        self, X: Any, domains: Any = None, draws: int | str | None = None
    ) -> list[np.ndarray]:
        """For each sentence, its tokens' marginals under each draw: (draws, tokens, classes)."""
        return self._marginals(self._sentences(X, domains), self._weights(draws))

    def sample_log_proba(
        self, X: Any, y: Any, domains: Any = None, draws: int | str | None = None
    ) -> np.ndarray:
        """The log probability of each tagging under each draw: (draws, items)."""
        sentences = self._sentences(X, domains)
        taggings = inputs.tag_lists(y, sentences.rows.lengths.tolist())
        if None in taggings:
            raise InputError(f"Sentence {taggings.index(None)} has no tags. Leave it out.")
        codes = inputs.tag_codes(filter(None, taggings), self.classes_)
        return runs.log_proba(sentences, codes, self._weights(draws))

    def score(self, X: Any, y: Any, domains: Any = None) -> float:
        """Entity F1 on the tagged sentences, or token accuracy if the tags mark no entities."""
        predicted = self.predict(X, domains)
        truth = inputs.tag_lists(y, [len(tags) for tags in predicted])
        pairs = [(a, b) for a, b in zip(truth, predicted, strict=True) if a]
        if not pairs:
            raise InputError("y holds no tags to score against.")
        counts = [entity_tags.matches(a, b, bool(self.scheme_)) for a, b in pairs]
        right, true, found = np.sum(counts, axis=0)
        return float(2 * right / max(true + found, 1))

    def entropy(self, X: Any, domains: Any = None) -> np.ndarray:
        """The Shannon entropy of each sentence's whole tagging under the mode, in nats."""
        return self._each(self._sentences(X, domains), self._mode, _entropy)

    def gibbs_error(
        self, X: Any, domains: Any = None, draws: int | str | None = None
    ) -> np.ndarray:
        """For each sentence, the chance that two taggings drawn from the posterior differ.

        `draws` is a number of posterior draws (50), or "mode" for the mode alone.
        """
        return -np.expm1(-self.gain(X, domains, draws))

    def gain(self, X: Any, domains: Any = None, draws: int | str | None = None) -> np.ndarray:
        """`-log(1 - gibbs_error)`, which still ranks sentences whose Gibbs errors round to one."""
        return self._each(self._sentences(X, domains), self._weights(draws), _gain)

    def select(
        self,
        X: Any,
        size: int,
        domains: Any = None,
        draws: int | str | None = None,
        per_token: bool = False,
    ) -> np.ndarray:
        """Sentence numbers to tag next, by batch maxGEC. Copies and empty sentences come last.

        `draws="mode"` is maxGEC-MAP. `per_token` divides each sentence's gain by its length.
        """
        size, per_token = checked_size(size), flag("per_token", per_token)
        sentences = self._sentences(X, domains)
        distinct = inputs.first_copies(sentences.rows)
        picks = candidates = np.flatnonzero(distinct)
        if size and len(candidates):
            weights = self._weights(draws)
            costs = sentences.rows.lengths if per_token else np.ones(len(distinct))
            room = max(_MOST_NUMBERS // weights.count**2, 5 * size)
            if len(candidates) > room:
                gains = self._each(sentences.take(candidates), self._mode, _gain)
                best = np.argsort(-gains / costs[candidates], kind="stable")[:room]
                candidates = np.sort(candidates[best])
            agreement = np.empty((len(candidates), weights.count, weights.count))
            for part in chains_by_domain(sentences.take(candidates), weights):
                agreement[part.sentences] = sequences.log_agreement(part.chains)
            picks = candidates[sequences.pick_batch(agreement, size, costs[candidates])]
        return np.concatenate([picks, np.flatnonzero(~distinct)])[:size]

    def to_arviz(self, features: Sequence[str] | None = None) -> Any:
        """The posterior for ArviZ, with the weights of the `features` named."""
        check_is_fitted(self)
        names = export.known_features(self, features)
        return for_arviz(export.datasets(self.sample_posterior(), names))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `stanal.load` and `arviz.from_netcdf` open."""
        check_is_fitted(self)
        saving.save(self, Path(path))

    def _prepare(self, X: Any, y: Any, domains: Any) -> Training:
        settings = self.get_params(deep=False)
        prior = Prior(self.pooling, positive(settings, "scale"), positive(settings, "domain_share"))
        if prior.domain_share >= 1:
            raise InputError(f"domain_share must lie between 0 and 1, not {self.domain_share!r}.")
        lists = inputs.sentence_lists(X)
        if not lists:
            raise InputError("X has no sentences. Pass some; they need not be tagged.")
        self._dicts = inputs.uses_dicts(lists)
        given = inputs.tag_lists(y, [len(sentence) for sentence in lists])
        taggings, self.classes_, self.scheme_ = inputs.find_tags(given, self.classes)
        names = self._learn_domains(domains, len(lists))
        tagged = np.flatnonzero([bool(tags) for tags in taggings])
        rows = encode([s if tags else [] for s, tags in zip(lists, taggings, strict=True)])
        scheme = self.scheme_ if flag("constrained", self.constrained) else None
        return Training(
            Sentences(rows._replace(lengths=rows.lengths[tagged]), names[tagged]),
            inputs.tag_codes(filter(None, taggings), self.classes_),
            entity_tags.rules(self.classes_.tolist(), scheme),
            prior,
            self._seed(),
        )

    def _adopt(self, training: Training, mode: runs.Mode, options: dict[str, Any]) -> None:
        self._training, self._found, self._options = training, mode, options
        self._mode = Weights(training, mode.columns, mode.weights[None], drawn=False)
        self.objective_, self.diagnostics_ = mode.objective, None
        self._problem: Problem | None = None
        self._run: runs.Run | None = None

    def _posed(self) -> Problem:
        if self._problem is None:
            self._problem = for_draws(self._training, self._mode)
        return self._problem

    def _sample(self, length: int) -> runs.Run:
        options = self._options | {"iter_sampling": length}
        runs.check_size(len(self._found.weights), length * options["chains"])
        return runs.draw(self._posed(), self._found.weights, self._training.seed, options)

    def _keep(self, run: runs.Run, checked: bool) -> None:
        self._run, self.stanfit_ = run._replace(fit=None), run.fit
        if checked:
            self.diagnostics_ = export.check(self)
            trouble = "" if self.diagnostics_.trusted else str(self.diagnostics_)
        else:
            trouble = runs.plain_trouble(run)
        if trouble:
            warnings.warn(trouble, FitWarning, stacklevel=3)

    def _weights(self, draws: int | str | None) -> Weights:
        """The mode, or the first draws of every chain. A longer run starts as a shorter one did."""
        if draws == "mode":
            return self._mode
        count = DRAWS if draws is None else whole('draws (unless it is "mode")', draws, 1)
        if self._run is None or (self._run.own and len(self._run.weights) < count):
            self._keep(self._sample(-(-count // self._options["chains"])), checked=False)
        assert self._run is not None
        return Weights(self._training, self._found.columns, self._run.first(count), drawn=True)

    def _sentences(self, X: Any, domains: Any) -> Sentences:
        check_is_fitted(self)
        lists = inputs.sentence_lists(X)
        if {inputs.uses_dicts(lists), self._dicts} == {True, False}:
            kind = "feature dicts" if self._dicts else "plain tokens"
            raise InputError(f"The model was fitted on {kind}. Give it sentences in that form.")
        names = match_domains(domains, len(lists), self._domains, self._groupings)
        return Sentences(encode(lists), names)

    def _was_fitted_on(self, X: Any) -> np.ndarray:
        known = inputs.sentence_hashes(self._training.sentences.rows)
        return np.isin(inputs.sentence_hashes(encode(X)), known)

    def _each(
        self, sentences: Sentences, weights: Weights, measure: Callable[..., np.ndarray]
    ) -> np.ndarray:
        values = np.zeros(len(sentences.domains))
        for part in chains_by_domain(sentences, weights):
            values[part.sentences] = measure(part.chains)
        return values

    def _marginals(self, sentences: Sentences, weights: Weights) -> list[np.ndarray]:
        proba = np.empty((len(sentences.rows.counts), weights.count, weights.tags))
        for part in chains_by_domain(sentences, weights):
            proba[part.tokens] = sequences.marginals(part.chains).swapaxes(0, 1)
        return [sentence.swapaxes(0, 1) for sentence in _split(proba, sentences)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_mode")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def _split(by_token: np.ndarray, sentences: Sentences) -> list[np.ndarray]:
    return np.split(by_token, np.cumsum(sentences.rows.lengths))[:-1]


def _entropy(chains: sequences.Chains) -> np.ndarray:
    return sequences.entropy(chains)[0]


def _gain(chains: sequences.Chains) -> np.ndarray:
    return sequences.gain(sequences.log_agreement(chains))
