"""The facade of the tagger."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stanal import tags as entity_tags
from stanal.arrays import Column, Inputs, Json, Seed, chunks
from stanal.engine.build import CmdStanModel, compiled
from stanal.engine.runs import StanData, StanFit
from stanal.errors import InputError
from stanal.estimators import storage
from stanal.estimators.base import StanEstimator, draw_seed
from stanal.estimators.dataset import Dataset
from stanal.estimators.inference_data import ArvizData, for_arviz, named_groups
from stanal.estimators.sentence_dataset import (
    SentenceDataset,
    Tagging,
    TagSchema,
    as_items,
    find_tags,
    raw_texts,
    sentence_lists,
    tag_codes,
    tag_lists,
    uses_dicts,
)
from stanal.features.tokens import feature_key
from stanal.formats.model_file import Contents
from stanal.formats.splitting import Pieces, split_text, token_offsets
from stanal.messages import listed, log, warn_of
from stanal.models.crf import weights
from stanal.models.crf.design import Prior, Sentences, TaggedTraining
from stanal.models.crf.entities import entities
from stanal.models.crf.inference import infer
from stanal.models.crf.posterior import DRAWS, ChainPosterior
from stanal.models.crf.strategies import Strategy
from stanal.models.settings import FULL, LONGER, RUN_SETTINGS, Effort, flag, longer_run, whole
from stanal.selection.checks import checked_size
from stanal.selection.shortlist import filled_up, room_for, shortlist

_AT_ONCE = 2000  # sentences
_MOST_ENCODED = 500_000  # tagged tokens, all of whose vectors Stan holds


class ChainCRF(StanEstimator):
    """A linear-chain conditional random field whose weights are shared ones plus each domain's.

    `X` holds lists of tokens or of feature dicts. `fit` finds the posterior mode, which is what
    predicts. Draws are made when first needed.

    Parameters
    ----------
    pooling : "partial", "complete" (one model) or "none" (one for each domain).
    classes : tags that `y` may not show yet.
    encoder : True, or an encoder's name or folder, adds its vectors of the tokens as features.
    scale : the prior standard deviation of a weight. CRFsuite's `c2` is `1 / (2 * scale**2)`.
    vector_scale : that of a weight of the vectors, whose lengths are about one.
    domain_share : under partial pooling, the domain's own share of the prior variance. With
        "auto" the tags choose it, and `domain_share_` has their choice.
    constrained : give invalid sequences of entity tags no probability. They are never predicted.
    max_iter, tol : the search for the mode stops when a step gains less than this fraction.
    chains, iter_warmup, iter_sampling, adapt_delta, max_treedepth : as in cmdstanpy. The depth is
        5 by default, and 6 with an encoder, whose weights mix more slowly.
    random_state : a seed or a NumPy generator.
    """

    _search_settings = ("max_iter",)
    posterior_: ChainPosterior

    def __init__(
        self,
        pooling: str = "partial",
        *,
        classes: Sequence | None = None,
        encoder: bool | str | os.PathLike[str] | None = None,
        scale: float = 1.5,
        vector_scale: float = 8.0,
        domain_share: float | str = "auto",
        constrained: bool = True,
        max_iter: int = 2000,
        tol: float = 1e-6,
        chains: int = 2,
        iter_warmup: int = 25,
        iter_sampling: int = 300,
        adapt_delta: float = 0.7,
        max_treedepth: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.pooling = pooling
        self.classes = classes
        self.encoder = encoder
        self.scale = scale
        self.vector_scale = vector_scale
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

    def sample_posterior(self) -> Self:
        """Draw `iter_sampling` times in each chain, and check the draws in `diagnostics_`."""
        check_is_fitted(self)
        return self.sample_in_full()

    def stan_problem(
        self, X: Inputs, y: Column, domains: Column = None
    ) -> tuple[CmdStanModel, StanData]:
        """The compiled `CmdStanModel` and its data, for a run to hand to `from_stanfit`.

        The names and meanings of the variables inside are private, and may change.

        Parameters
        ----------
        X, y, domains : as for `fit`.
        """
        problem = self.fit(X, y, domains).posterior_.stan_problem()
        return compiled(problem.program), problem.stamped_data

    def from_stanfit(self, fit: StanFit) -> Self:
        """Take the draws from a cmdstanpy result for the latest `stan_problem`.

        Parameters
        ----------
        fit : the result of `sample`, `pathfinder`, `laplace_sample` or `variational`.
        """
        if not self.__sklearn_is_fitted__():
            raise InputError("Call stan_problem on this estimator first, and sample its data.")
        return self._advance(self.posterior_.stan_problem().read(fit).checked())

    def predict(self, X: Inputs, domains: Column = None) -> list[Tagging]:
        """The most probable valid tagging of each sentence under the mode, by Viterbi.

        Parameters
        ----------
        X : sentences in the form that `fit` took.
        domains : each sentence's domain, which is needed after a fit on several.
        """
        sentences = self._sentences(X, domains)
        return [self.classes_[codes].tolist() for codes in self.posterior_.predict(sentences)]

    def predict_spans(self, texts: Inputs, domains: Column = None) -> list[list[Json]]:
        """The entities of each raw text, which may have several sentences.

        Each is a dict of `start`, `end`, `label` and `probability`, and is `text[start:end]`. The
        probability is that of this label with exactly these ends, under the mode. It is calibrated
        by cross-validation on the tagged sentences.

        Parameters
        ----------
        texts : a list of texts, which need not be split into tokens.
        domains : each text's domain, which is needed after a fit on several.
        """
        check_is_fitted(self)
        texts = raw_texts(texts)
        pieces = [split_text(text, self.schema_.tokenizer) for text in texts]
        return self.spans_in(texts, pieces, domains)

    def predict_proba(self, X: Inputs, domains: Column = None) -> list[np.ndarray]:
        """For each sentence, its tokens' marginals under the mode: (tokens, `classes_`).

        Parameters
        ----------
        X, domains : as for `predict`.
        """
        return [proba[0] for proba in self.sample_proba(X, domains, "mode")]

    def predict_marginals(
        self, X: Inputs, domains: Column = None
    ) -> list[list[dict[entity_tags.Tag, float]]]:
        """`predict_proba` in sklearn-crfsuite's form: a dict for each token.

        Parameters
        ----------
        X, domains : as for `predict`.
        """
        return [
            [dict(zip(self.classes_.tolist(), token, strict=True)) for token in proba.tolist()]
            for proba in self.predict_proba(X, domains)
        ]

    def sample_proba(
        self, X: Inputs, domains: Column = None, draws: int | str | None = None
    ) -> list[np.ndarray]:
        """For each sentence, its tokens' marginals under each draw: (draws, tokens, classes).

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone.
        """
        return weights.marginals(self._sentences(X, domains), self._weights(draws))

    def sample_log_proba(
        self, X: Inputs, y: Column, domains: Column = None, draws: int | str | None = None
    ) -> np.ndarray:
        """The log probability of each tagging under each draw: (draws, items).

        Parameters
        ----------
        X, domains : as for `predict`.
        y : a list of tags for each sentence.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone.
        """
        sentences = self._sentences(X, domains)
        taggings = tag_lists(y, sentences.rows.lengths.tolist())
        if None in taggings:
            raise InputError(f"Sentence {taggings.index(None)} has no tags. Leave it out.")
        codes = tag_codes(filter(None, taggings), self.classes_)
        return weights.log_proba(sentences, codes, self._weights(draws))

    def score(self, X: Inputs, y: Column, domains: Column = None) -> float:
        """Entity F1 on the tagged sentences, or token accuracy if the tags mark no entities.

        Parameters
        ----------
        X, domains : as for `predict`.
        y : each sentence's true tags, or None to leave it out.
        """
        predicted = self.predict(X, domains)
        truth = tag_lists(y, [len(tags) for tags in predicted])
        pairs = [(a, b) for a, b in zip(truth, predicted, strict=True) if a]
        if not pairs:
            raise InputError("y holds no tags to score against.")
        counts = [entity_tags.matches(a, b, bool(self.scheme_)) for a, b in pairs]
        right, true, found = np.sum(counts, axis=0)
        return float(2 * right / max(true + found, 1))

    def entropy(self, X: Inputs, domains: Column = None) -> np.ndarray:
        """The Shannon entropy of each sentence's whole tagging under the mode, in nats.

        Parameters
        ----------
        X, domains : as for `predict`.
        """
        return weights.entropy(self._sentences(X, domains), self._weights("mode"))

    def gibbs_error(
        self, X: Inputs, domains: Column = None, draws: int | str | None = None
    ) -> np.ndarray:
        """For each sentence, the chance that two taggings drawn from the posterior differ.

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone.
        """
        return -np.expm1(-self.gain(X, domains, draws))

    def gain(self, X: Inputs, domains: Column = None, draws: int | str | None = None) -> np.ndarray:
        """`-log(1 - gibbs_error)`, which still ranks sentences whose Gibbs errors round to one.

        Parameters
        ----------
        X, domains : as for `predict`.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone.
        """
        return weights.gain(self._sentences(X, domains), self._weights(draws))

    def select(
        self,
        X: Inputs,
        size: int,
        domains: Column = None,
        draws: int | str | None = None,
        per_token: bool = False,
    ) -> np.ndarray:
        """Sentence numbers to tag next, by batch maxGEC. Copies and empty sentences come last.

        Parameters
        ----------
        X, domains : as for `predict`.
        size : how many sentences to pick.
        draws : a number of posterior draws (50 by default), or "mode" for the mode alone. That is
            maxGEC-MAP.
        per_token : whether to divide each sentence's gain by its length.
        """
        size, strategy = checked_size(size), Strategy("maxgec-plain", flag("per_token", per_token))
        sentences = self._sentences(X, domains)
        picks = candidates = np.flatnonzero(sentences.rows.lengths)
        if size and len(candidates):
            drawn = self._weights(draws)
            doubt = partial(self.posterior_.doubt, strategy=str(strategy))
            room = room_for(drawn.count**2)
            rows, items = shortlist(
                candidates,
                size,
                room,
                sentences.take,
                doubt,
                self.posterior_.training.prior.pooling,
            )
            picks = rows[strategy.pick(items, drawn, size)]
        return filled_up(picks, np.arange(len(sentences.domains)), size)

    def to_arviz(self, features: Sequence[str] | None = None) -> ArvizData:
        """The posterior, as ArviZ's InferenceData or DataTree.

        Parameters
        ----------
        features : the names of the features whose weights to include, such as "word:oslo".
        """
        check_is_fitted(self)
        names, domains = self._known_features(features), self.known_domains_
        groups = self.sample_posterior().posterior_.variables(domains.names, names)
        return for_arviz(named_groups(groups, self.classes_, domains, names))

    # What follows is for the rest of stanal, and is no part of the public interface.

    def read(
        self, X: Inputs, y: Column, domains: Column, by_content: bool = False
    ) -> SentenceDataset:
        dataset = SentenceDataset(X, y, domains, self.get_params(deep=False), by_content)
        if not len(dataset.sentences):
            raise InputError("X has no sentences. Pass some; they need not be tagged.")
        return dataset

    def learn(
        self,
        dataset: Dataset,
        labels: np.ndarray,
        effort: Effort = FULL,
        hidden: np.ndarray | None = None,
    ) -> Self:
        assert isinstance(dataset, SentenceDataset)
        settings = self.get_params(deep=False)
        if effort.longer:
            settings["max_iter"] = LONGER * max(self.max_iter, self._usual_settings()["max_iter"])
        if self.max_treedepth is None:
            settings["max_treedepth"] = 6 if self.encoder else 5
        prior = Prior.of(settings)
        taggings, classes, scheme = find_tags(labels, self.classes)
        rows = dataset.in_order(pd.notna(labels) if hidden is None else pd.notna(labels) & ~hidden)
        if self.encoder and (count := sum(map(len, taggings[rows]))) > _MOST_ENCODED:
            raise InputError(
                f"{count:,} tokens are tagged, and the limit with an encoder is {_MOST_ENCODED:,}. "
                "Fit on a sample of the sentences, or leave the encoder out."
            )
        constrained = flag("constrained", self.constrained)
        training = TaggedTraining(
            dataset.items(rows),
            tag_codes(taggings[rows], classes),
            entity_tags.rules(classes.tolist(), scheme if constrained else None),
            entity_tags.rules(classes.tolist(), scheme),
            prior,
            draw_seed(self.random_state),
        )
        known = dataset.domains.distinct()
        schema = TagSchema(classes, known, scheme, dataset.dicts, vectors=dataset.vectors)
        calibrated = classes.tolist() if scheme and not (effort.quick or effort.steady) else ()
        return self._set_fit(schema, infer(training, settings, calibrated))

    def sample_in_full(self, always: bool = False) -> Self:
        """Sample, and run for longer if that fails the checks, as `learn_in_full` does."""
        first, usual = self.posterior_.sampled(), self._usual_settings()
        is_usual = all(first.sampler[name] == usual[name] for name in RUN_SETTINGS)
        if first is self.posterior_ or not first.trouble(FULL) or not (always or is_usual):
            return self._advance(first)
        log.info("The draws failed their checks, so the sampler runs again for longer...")
        longer = {**first.sampler, **longer_run(first.sampler, usual)}
        second = replace(self.posterior_, sampler=longer).sampled()
        self.gave_up_ = second.trouble(FULL)
        return self._advance(second)

    def spans_in(
        self, texts: Sequence[str], pieces: Sequence[Pieces], domains: Column
    ) -> list[list[Json]]:
        """`predict_spans` for texts that are split already."""
        if not self.scheme_:
            raise InputError(
                f"This model's tags, such as {listed(self.classes_, 3)}, mark no entities, so it "
                "finds no spans. Ask for its tags: call predict, or write to a .conll file."
            )
        mode, calibration = self.posterior_.at_mode, self.posterior_.span_calibration
        find = partial(entities, mode=mode, tags=self.classes_.tolist(), calibration=calibration)
        found = self._by_text(find, pieces, domains)
        return list(map(_located, texts, pieces, found))

    def tags_in(self, pieces: Sequence[Pieces], domains: Column) -> list[Tagging]:
        """`predict` for texts of several sentences."""
        found = self._by_text(self.posterior_.predict, pieces, domains)
        return [self.classes_[np.concatenate(own)].tolist() for own in found]

    def restore(self, contents: Contents) -> Self:
        return self._set_fit(*storage.unpack_tagger(contents))

    def _set_fit(self, schema: TagSchema, posterior: ChainPosterior) -> Self:
        self.schema_, self.scheme_ = schema, schema.scheme
        self.domain_share_ = posterior.training.prior.domain_share
        self.objective_ = posterior.mode.objective
        return self._set_shared_attributes(posterior, schema.classes, schema.domains)

    def _packed(self) -> Contents:
        return storage.pack_tagger(self.schema_, self.posterior_)

    def _advance(self, posterior: ChainPosterior) -> Self:
        """Keep a posterior that may have new draws."""
        if posterior is not self.posterior_:
            warn_of(self._set_fit(self.schema_, posterior).posterior_.trouble(FULL))
        return self

    def _weights(self, draws: int | str | None) -> weights.Weights:
        if draws == "mode":
            return self.posterior_.at_mode
        count = DRAWS if draws is None else whole('draws (unless it is "mode")', draws, 1)
        return self._advance(self.posterior_.with_draws(count)).posterior_.drawn(count)

    def _sentences(self, X: Inputs, domains: Column) -> Sentences:
        check_is_fitted(self)
        lists = sentence_lists(X)
        return self._items(lists, self.known_domains_.match(domains, len(lists)))

    def _items(self, lists: list, domains: np.ndarray) -> Sentences:
        if {uses_dicts(lists), self.schema_.dicts} == {True, False}:
            kind = "feature dicts" if self.schema_.dicts else "plain tokens"
            raise InputError(f"The model was fitted on {kind}. Give it sentences in that form.")
        return as_items(lists, domains, self.schema_.vectors)

    def _by_text(
        self, find: Callable[[Sentences], Iterable], pieces: Sequence[Pieces], domains: Column
    ) -> list[list]:
        """For each text, what is found in each of its sentences. They pass in chunks."""
        counts, lists = list(map(len, pieces)), list(chain.from_iterable(pieces))
        names = self.known_domains_.match(domains, len(pieces)).repeat(counts, axis=0)
        parts = (self._items(lists[part], names[part]) for part in chunks(len(lists), _AT_ONCE))
        found = chain.from_iterable(map(find, parts))
        return [list(islice(found, count)) for count in counts]

    def _known_features(self, features: Sequence[str] | None) -> list[str]:
        asked = [features] if isinstance(features, str) else [] if features is None else features
        names = list(dict.fromkeys(map(str, asked)))
        seen = np.isin(
            [feature_key(name) for name in names], self.posterior_.training.sentences.rows.keys
        )
        if not seen.all():
            raise InputError(
                f"No tagged token has the feature {listed(np.array(names)[~seen])}. Names are "
                "those of token_features, such as 'word:paris', or 'key:text' for {'key': 'text'}."
            )
        return names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def _located(
    text: str, sentences: Pieces, found: list[list[tuple[entity_tags.Span, float]]]
) -> list[Json]:
    """The entities of a text's sentences, by their places in the text."""
    offsets, located = iter(token_offsets(list(chain.from_iterable(sentences)), text)), []
    for tokens, own in zip(sentences, found, strict=True):
        places = list(islice(offsets, len(tokens)))
        located += [
            {"start": places[a][0], "end": places[b - 1][1], "label": kind, "probability": chance}
            for (a, b, kind), chance in own
        ]
    return located
