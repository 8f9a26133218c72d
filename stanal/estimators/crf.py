"""The facade of the tagger."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Self

import numpy as np

from stanal import tags as entity_tags
from stanal.arrays import Column, Inputs, Json, Seed
from stanal.data.inputs import declared_classes
from stanal.data.sentence_dataset import (
    Sentences,
    Tagging,
    encoder_name,
    raw_texts,
    sentence_lists,
    tag_codes,
    tag_lists,
)
from stanal.engine.build import CmdStanModel, compiled
from stanal.engine.runs import StanData, StanFit
from stanal.errors import InputError
from stanal.estimators.base import StanEstimator, fit_of
from stanal.estimators.export import ArvizData, datasets, for_arviz
from stanal.features.tokens import feature_key
from stanal.formats.splitting import split_text
from stanal.messages import listed, warn_of
from stanal.models.crf import weights
from stanal.models.crf.model import DEPTH, ChainFit, ChainModel
from stanal.models.crf.posterior import DRAWS
from stanal.models.model import Fit
from stanal.selection.draws import checked_size
from stanal.selection.strategies import (
    EXACT_MAX_GEC,
    Candidates,
    filled_up,
    select,
)
from stanal.selection.tags import TagCriteria, sentence_gains
from stanal.settings import flag, positive, whole

_MAX_ITER = 2000


@dataclass(eq=False, repr=False)
class Tagger(StanEstimator):
    """A linear-chain conditional random field whose weights are shared ones plus each domain's.

    `X` holds lists of tokens or of feature dicts. `fit` finds the posterior mode, which is what
    predicts. Draws are made when first needed.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : tags that `y` may not show yet.
    encoder : True, or an encoder's name or folder, adds its vectors of the tokens as features.
        "auto" takes the default one for up to 500,000 tokens, and None or False takes none.
    scale : the prior standard deviation of a weight. CRFsuite's `c2` is `1 / (2 * scale**2)`.
    vector_scale : that of a weight of the vectors, whose lengths are about one.
    domain_share : under partial pooling, the domain's own share of the prior variance. With
        "auto" the tags choose it, and `domain_share_` has their choice.
    constrained : give invalid sequences of entity tags no probability. They are never predicted.
    max_iter, tol : the search for the mode stops when a step gains less than this fraction.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy. The depth is
        5 by default, and 6 with an encoder, whose weights mix more slowly.
    random_state : a seed or a NumPy generator.

    Examples
    --------
    >>> stanal.ChainCRF().fit(sentences, tags).scheme_
    'IOB2'
    """

    kind = "ChainCRF"
    _fit: ChainFit = field(init=False)

    pooling: str = "partial"
    _: KW_ONLY
    classes: Sequence | None = None
    encoder: bool | str | os.PathLike[str] | None = "auto"
    scale: float = 1.5
    vector_scale: float = 8.0
    domain_share: float | str = "auto"
    constrained: bool = True
    max_iter: int = _MAX_ITER
    tol: float = 1e-6
    chains: int = 2
    iter_warmup: int = 25
    iter_sampling: int = 300
    adapt_delta: float = 0.7
    max_treedepth: int | None = None
    random_state: Seed = None

    def sample_posterior(self) -> Self:
        """Draw `iter_sampling` times in each chain, and check the draws in `diagnostics_`.

        Returns
        -------
        The estimator itself.

        Examples
        --------
        >>> tagger.sample_posterior().diagnostics_.divergences
        0
        """
        return self._advance(fit_of(self).sampled())

    def stan_problem(
        self, X: Inputs, y: Column, domains: Column = None
    ) -> tuple[CmdStanModel, StanData]:
        """Give the compiled program and its data, for a run to hand to `from_stanfit`.

        The names and meanings of the variables inside are private, and may change.

        Parameters
        ----------
        X, y, domains : as for `fit`.

        Returns
        -------
        cmdstanpy's `CmdStanModel`, and a dict of its data.

        Examples
        --------
        >>> program, data = stanal.ChainCRF().stan_problem(sentences, tags)
        >>> program.name
        'crf'
        """
        problem = fit_of(self.fit(X, y, domains)).posterior.stan_problem()
        return compiled(problem.program), problem.identified_data

    def from_stanfit(self, fit: StanFit) -> Self:
        """Take the draws from a cmdstanpy result for the latest `stan_problem`.

        Parameters
        ----------
        fit : the result of `sample`, `pathfinder`, `laplace_sample` or `variational`.

        Returns
        -------
        The estimator itself, with those draws.

        Examples
        --------
        >>> mine = stanal.ChainCRF()
        >>> program, data = mine.stan_problem(sentences[:5], tags[:5])
        >>> fit = program.sample(data, chains=1, iter_sampling=100, seed=1, show_progress=False)
        >>> mine.from_stanfit(fit).stanfit_ is fit
        True
        """
        if not self.__sklearn_is_fitted__():
            raise InputError("Call stan_problem on this estimator first, and sample its data.")
        posterior = self._fit.posterior.stan_problem().read(fit).checked()
        return self._advance(replace(self._fit, posterior=posterior))

    def predict(self, X: Inputs, domains: Column = None) -> list[Tagging]:
        """Find each sentence's most probable valid tagging under the mode, by Viterbi.

        Parameters
        ----------
        X : sentences in the form that `fit` took.
        domains : each sentence's domain, which is needed after a fit on several.

        Returns
        -------
        A list of tags for each sentence.

        Examples
        --------
        >>> tagger.predict(sentences[:1]) == tags[:1]
        True
        """
        sentences = self._sentences(X, domains)
        return self._fit.predict(sentences)

    def predict_spans(self, texts: Inputs, domains: Column = None) -> list[list[Json]]:
        """Find the entities of each raw text, which may have several sentences.

        Each is a dict of `start`, `end`, `label` and `probability`, and is `text[start:end]`. The
        probability is that of this label with exactly these ends, under the mode. It is calibrated
        by cross-validation on the tagged sentences.

        Parameters
        ----------
        texts : a list of texts, which need not be split into tokens.
        domains : each text's domain, which is needed after a fit on several.

        Returns
        -------
        A list of such dicts for each text.

        Examples
        --------
        >>> [spans] = tagger.predict_spans([" ".join(sentences[0])])
        >>> sorted(spans[0])
        ['end', 'label', 'probability', 'start']
        """
        fit, texts = fit_of(self), raw_texts(texts)
        pieces = [split_text(text, fit.schema.tokenizer) for text in texts]
        return fit.spans_in(texts, pieces, domains)

    def predict_proba(self, X: Inputs, domains: Column = None) -> list[np.ndarray]:
        """Give each token's marginal probabilities under the mode.

        Parameters
        ----------
        X, domains : as for `predict`.

        Returns
        -------
        For each sentence, an array shaped (tokens, classes), in the order of `classes_`.

        Examples
        --------
        >>> tagger.predict_proba([["Ana", "left"]])[0].shape
        (2, 7)
        """
        return [proba[0] for proba in self.sample_proba(X, domains, "mode")]

    def predict_marginals(
        self, X: Inputs, domains: Column = None
    ) -> list[list[dict[entity_tags.Tag, float]]]:
        """Give `predict_proba` in sklearn-crfsuite's form.

        Parameters
        ----------
        X, domains : as for `predict`.

        Returns
        -------
        For each sentence, a list with a dict of probabilities by tag for each token.

        Examples
        --------
        >>> tagger.predict_marginals([["Ana", "left"]])[0][1]["O"] > 0.5
        True
        """
        return [
            [dict(zip(self.classes_.tolist(), token, strict=True)) for token in proba.tolist()]
            for proba in self.predict_proba(X, domains)
        ]

    def sample_proba(
        self, X: Inputs, domains: Column = None, draws: int | str | None = None
    ) -> list[np.ndarray]:
        """Give each token's marginal probabilities under each posterior draw.

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone.

        Returns
        -------
        For each sentence, an array shaped (draws, tokens, classes).

        Examples
        --------
        >>> tagger.sample_proba([["Ana", "left"]], draws=20)[0].shape
        (20, 2, 7)
        """
        return weights.marginals(self._sentences(X, domains), self._weights(draws))

    def sample_log_proba(
        self, X: Inputs, y: Column, domains: Column = None, draws: int | str | None = None
    ) -> np.ndarray:
        """Give the log probability of each whole tagging under each posterior draw.

        Parameters
        ----------
        X, domains : as for `predict`.
        y : a list of tags for each sentence.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone.

        Returns
        -------
        An array shaped (draws, sentences).

        Examples
        --------
        >>> tagger.sample_log_proba(sentences[:3], tags[:3], draws=20).shape
        (20, 3)
        """
        sentences = self._sentences(X, domains)
        taggings = tag_lists(y, sentences.rows.lengths.tolist())
        if None in taggings:
            raise InputError(f"Sentence {taggings.index(None)} has no tags. Leave it out.")
        codes = tag_codes(filter(None, taggings), self.classes_)
        return weights.log_proba(sentences, codes, self._weights(draws))

    def score(self, X: Inputs, y: Column, domains: Column = None) -> float:
        """Score the predicted tags against true ones.

        Parameters
        ----------
        X, domains : as for `predict`.
        y : each sentence's true tags, or None to leave it out.

        Returns
        -------
        The entity F1, or the token accuracy if the tags mark no entities.

        Examples
        --------
        >>> tagger.score(sentences, tags) > 0.9
        True
        """
        predicted = self.predict(X, domains)
        truth = tag_lists(y, [len(tags) for tags in predicted])
        pairs = [(a, b) for a, b in zip(truth, predicted, strict=True) if a]
        if not pairs:
            raise InputError("y holds no tags to score against.")
        counts = [entity_tags.matches(a, b, bool(self.scheme_)) for a, b in pairs]
        right, true, claimed = np.sum(counts, axis=0)
        return float(2 * right / max(true + claimed, 1))

    def entropy(self, X: Inputs, domains: Column = None) -> np.ndarray:
        """Give the Shannon entropy of each sentence's whole tagging under the mode.

        Parameters
        ----------
        X, domains : as for `predict`.

        Returns
        -------
        An array with a value for each sentence, in nats.

        Examples
        --------
        >>> tagger.entropy(sentences[:3]).shape
        (3,)
        """
        return weights.entropy(self._sentences(X, domains), self._weights("mode"))

    def gibbs_error(
        self, X: Inputs, domains: Column = None, draws: int | str | None = None
    ) -> np.ndarray:
        """Give, for each sentence, the chance that two taggings drawn from the posterior differ.

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone.

        Returns
        -------
        An array with a value for each sentence.

        Examples
        --------
        >>> tagger.gibbs_error([[]], draws="mode").tolist()
        [0.0]
        """
        return -np.expm1(-self.gain(X, domains, draws))

    def gain(self, X: Inputs, domains: Column = None, draws: int | str | None = None) -> np.ndarray:
        """Give `-log(1 - gibbs_error)`, which still ranks sentences whose errors round to one.

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone.

        Returns
        -------
        An array with a value for each sentence.

        Examples
        --------
        >>> tagger.gain(sentences[:3], draws="mode").shape
        (3,)
        """
        return sentence_gains(self._sentences(X, domains), self._weights(draws))

    def select(
        self,
        X: Inputs,
        size: int,
        domains: Column = None,
        draws: int | str | None = None,
        per_token: bool = False,
    ) -> np.ndarray:
        """Pick sentences to tag next by batch maxGEC. Copies and empty sentences come last.

        Parameters
        ----------
        X, domains : as for `predict`.
        size : how many sentences to pick.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone. That is
            maxGEC-MAP.
        per_token : whether to divide each sentence's gain by its length.

        Returns
        -------
        An array of sentence numbers in `X`, best first.

        Examples
        --------
        >>> tagger.select([[], ["Ana", "left"]], 2).tolist()
        [1, 0]
        """
        size, per_token = checked_size(size), flag("per_token", per_token)
        sentences = self._sentences(X, domains)
        picks = rows = np.flatnonzero(sentences.rows.lengths)
        if size and len(rows):
            mode, rng = self._weights("mode"), np.random.default_rng(0)
            criteria = TagCriteria(mode.training.prior, per_token, mode, self._weights(draws))
            candidates = Candidates(rows, sentences.take)
            picks = select(criteria, candidates, size, EXACT_MAX_GEC, rng, shuffle=False)
        return filled_up(picks, np.arange(len(sentences.domains)), size)

    def to_arviz(self, features: Sequence[str] | None = None) -> ArvizData:
        """Export the posterior and its mode, drawing first if there are no draws yet.

        Parameters
        ----------
        features : the names of the features whose weights to include, such as "word:oslo".

        Returns
        -------
        ArviZ's InferenceData or, from ArviZ 1, a DataTree.

        Examples
        --------
        >>> "transition" in tagger.to_arviz().posterior
        True
        """
        names = self._known_features(features)
        fit = fit_of(self.sample_posterior())
        return for_arviz(datasets(fit.groups(names), fit, names))

    def _model(self) -> ChainModel:
        if isinstance(self.classes, str):
            raise InputError(
                f"classes must be a list, such as ['O', 'B-PER'], not {self.classes!r}."
            )
        share = None if str(self.domain_share) == "auto" else self.domain_share
        if not (share is None or (isinstance(share, Real) and 0 < float(share) < 1)):
            raise InputError(f'domain_share must lie between 0 and 1, or be "auto", not {share!r}.')
        return ChainModel(
            **self._shared_settings(max_treedepth=DEPTH),
            tags=declared_classes(self.classes),
            encoder=encoder_name(self.encoder),
            scale=positive("scale", self.scale),
            vector_scale=positive("vector_scale", self.vector_scale),
            domain_share=None if share is None else float(share),
            constrained=flag("constrained", self.constrained),
            max_iter=whole("max_iter", self.max_iter, 1),
            usual_max_iter=_MAX_ITER,
            tol=positive("tol", self.tol),
        )

    def _adopt(self, fit: Fit) -> Self:
        assert isinstance(fit, ChainFit)
        self.scheme_, self.objective_ = fit.schema.scheme, fit.posterior.mode.objective
        self.domain_share_ = fit.posterior.training.prior.domain_share
        return super()._adopt(fit)

    def _advance(self, fit: ChainFit) -> Self:
        """Keep a fit that may have new draws."""
        if fit.posterior is not self._fit.posterior:
            warn_of(fit.fit_warning())
        return self._adopt(fit)

    def _weights(self, draws: int | str | None) -> weights.Weights:
        if draws == "mode":
            return self._fit.posterior.at_mode
        count = DRAWS if draws is None else whole('draws (unless it is "mode")', draws, 1)
        self._advance(replace(self._fit, posterior=self._fit.posterior.with_draws(count)))
        return self._fit.posterior.drawn(count)

    def _sentences(self, X: Inputs, domains: Column) -> Sentences:
        fit, lists = fit_of(self), sentence_lists(X)
        return fit.items(lists, fit.domains.match(domains, len(lists)))

    def _known_features(self, features: Sequence[str] | None) -> list[str]:
        asked = [features] if isinstance(features, str) else [] if features is None else features
        names = list(dict.fromkeys(map(str, asked)))
        seen = np.isin(
            [feature_key(name) for name in names],
            fit_of(self).posterior.training.sentences.rows.keys,
        )
        if not seen.all():
            raise InputError(
                f"No tagged token has the feature {listed(np.array(names)[~seen])}. Names are "
                "those of token_features, such as 'word:paris', or 'key:text' for {'key': 'text'}."
            )
        return names
