"""The tagger: find the mode of crf.stan, choose the domains' share, and calibrate its spans."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise, permutations

import numpy as np
import pandas as pd

from stanal.arrays import Column, Inputs, Json, chunks, spread_evenly
from stanal.data.domains import Domains
from stanal.data.sentence_dataset import (
    SentenceDataset,
    Sentences,
    Tagging,
    TagSchema,
    as_items,
    find_tags,
    tag_codes,
    uses_dicts,
)
from stanal.engine.diagnostics import Diagnostics
from stanal.engine.runs import StanFit, optimize
from stanal.engine.scratch import in_background
from stanal.errors import InputError
from stanal.formats.splitting import Pieces, token_offsets
from stanal.messages import listed, log
from stanal.models.crf.design import Prior, TaggedTraining, distinct_domains
from stanal.models.crf.posterior import ChainPosterior, Mode, for_mode
from stanal.models.crf.weights import SpanCalibration, entities, log_proba
from stanal.models.model import FULL, LONGER, RUN_SETTINGS, Effort, Fit, Groups, Model
from stanal.tags import Span, Tag, rules, spans

DOMAIN_SHARES = (0.01, 0.12, 0.4)  # of the prior variance, among which the tags may choose
_FEWEST, _MOST = 10, 2000  # tagged sentences for cross-validation
_SURE = 2.5  # standard errors by which a larger share must predict better
_MOST_ENCODED = 500_000  # tagged tokens, all of whose vectors Stan holds
DEPTH = 5  # of NUTS's trees. An encoder's weights mix more slowly, and get one more.
_AT_ONCE = 2000  # sentences


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainModel(Model["ChainFit"]):
    """A linear-chain conditional random field, as `ChainCRF` describes it."""

    tags: tuple  # those that are declared
    encoder: str | None  # "auto" leaves it to each dataset
    scale: float
    vector_scale: float
    domain_share: float | None  # None lets the tags choose it
    constrained: bool
    max_iter: int
    usual_max_iter: int
    tol: float

    search_settings = frozenset({"max_iter"})

    @property
    def prior(self) -> Prior:
        """The prior, with the least of the shares if the tags are yet to choose one."""
        share = self.domain_share or DOMAIN_SHARES[0]
        return Prior(self.pooling, self.scale, share, self.vector_scale)

    def read(
        self, X: Inputs, y: Column, domains: Column, by_content: bool = False
    ) -> SentenceDataset:
        dataset = SentenceDataset(X, y, domains, self.tags, self.encoder, by_content)
        if not len(dataset.sentences):
            raise InputError("X has no sentences. Pass some; they need not be tagged.")
        return dataset

    def fit(
        self,
        dataset: SentenceDataset,
        labels: np.ndarray,
        effort: Effort = FULL,
        hidden: np.ndarray | None = None,
    ) -> "ChainFit":
        taggings, tags, scheme = find_tags(labels, dataset.declared)
        rows = dataset.in_order(pd.notna(labels) if hidden is None else pd.notna(labels) & ~hidden)
        if dataset.encoder and (count := sum(map(len, taggings[rows]))) > _MOST_ENCODED:
            raise InputError(
                f"{count:,} tokens are tagged, and the limit with an encoder is {_MOST_ENCODED:,}. "
                "Fit on a sample of the sentences, or leave the encoder out."
            )
        training = TaggedTraining(
            dataset.items(rows),
            tag_codes(taggings[rows], tags),
            rules(tags.tolist(), scheme if self.constrained else None),
            rules(tags.tolist(), scheme),
            self.prior,
            self.seed,
        )
        search = self
        if dataset.encoder and "max_treedepth" not in self.chosen:
            search = replace(self, sampler=replace(self.sampler, max_treedepth=DEPTH + 1))
        if effort.longer:
            search = replace(search, max_iter=LONGER * max(self.max_iter, self.usual_max_iter))
        calibrated = tags.tolist() if scheme and not (effort.quick or effort.steady) else ()
        known = dataset.domains.distinct()
        schema = TagSchema(tags, known, scheme, dataset.dicts, vectors=dataset.vectors)
        return ChainFit(model=self, schema=schema, posterior=search.infer(training, calibrated))

    def infer(self, training: TaggedTraining, tags: Sequence[Tag]) -> ChainPosterior:
        """Find the mode. Given the entity `tags` by their codes, calibrate its spans meanwhile."""
        if self.domain_share is None and self.pooling == "partial":
            training = training.with_share(self._chosen_share(training))
        if not tags or len(training.sentences.domains) < _FEWEST:
            return self._at_mode(training)
        with in_background(partial(self._span_calibration, training, tags)) as calibration:
            return replace(self._at_mode(training), span_calibration=calibration.result())

    def _at_mode(self, training: TaggedTraining) -> ChainPosterior:
        problem = for_mode(training)
        if not len(training.tags):
            mode = Mode(problem.columns, np.zeros(len(problem.data["unit"])), 0.0, True)
            return ChainPosterior(training, mode, self.sampler)
        search = {"iter": self.max_iter, "tol_rel_obj": self.tol / np.finfo(float).eps}
        optimum = optimize("crf", problem.data | {"data_id": 0}, search)
        weights = problem.weights(optimum.variables["z"])
        mode = Mode(problem.columns, weights, -optimum.log_density, optimum.converged)
        return ChainPosterior(training, mode, self.sampler, stanfit=optimum.fit)

    def _chosen_share(self, training: TaggedTraining) -> float:
        """Choose the least share, unless a larger one clearly predicts held-out sentences better.

        A share that is too large costs most in the domains with few tags, which have no say here.
        """
        cells, domain = distinct_domains(training.sentences.domains)
        if len(cells) < 2 or len(domain) < _FEWEST:
            return DOMAIN_SHARES[0]
        halves = _halves(training)
        scores = (self._held_out(halves, share) for share in DOMAIN_SHARES)
        for share, (smaller, larger) in zip(DOMAIN_SHARES, pairwise(scores), strict=False):
            gains = larger - smaller
            if gains.mean() <= _SURE * gains.std() / np.sqrt(len(gains)):
                return share
        return DOMAIN_SHARES[-1]

    def _held_out(self, halves: tuple[TaggedTraining, ...], share: float) -> np.ndarray:
        """Give the log probability of each sentence's tags, under the mode of the other half."""
        modes = (self._at_mode(half.with_share(share)).at_mode for half in halves[::-1])
        pairs = zip(halves, modes, strict=True)
        return np.concatenate([log_proba(half.sentences, half.tags, m)[0] for half, m in pairs])

    def _span_calibration(self, training: TaggedTraining, tags: Sequence[Tag]) -> SpanCalibration:
        """Fit it to the entities of each half of the sentences, as the other half predicts them."""
        proba, right = [], []
        for half, other in permutations(_halves(training)):
            by_sentence = entities(half.sentences, self._at_mode(other).at_mode, tags)
            for predicted, codes in zip(by_sentence, half.sentences.split(half.tags), strict=True):
                true = spans([tags[code] for code in codes])
                proba += [probability for _, probability in predicted]
                right += [span in true for span, _ in predicted]
        return SpanCalibration.fit(np.array(proba), np.array(right))


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainFit(Fit):
    """A fitted tagger."""

    model: ChainModel
    schema: TagSchema
    posterior: ChainPosterior

    @property
    def classes(self) -> np.ndarray:
        return self.schema.classes

    @property
    def domains(self) -> Domains:
        return self.schema.domains

    @property
    def diagnostics(self) -> Diagnostics | None:
        return self.posterior.diagnostics

    @property
    def stanfit(self) -> StanFit | None:
        return self.posterior.stanfit

    @property
    def calibration(self) -> Mapping[str, float | np.ndarray]:
        platt = self.posterior.span_calibration
        return {"span_slope": platt.slope, "span_intercept": platt.intercept} if platt else {}

    def fit_warning(self, effort: Effort = FULL) -> str:
        return self.posterior.fit_warning()

    def groups(self, features: Sequence[str]) -> Groups:
        return self.posterior.groups(self.domains.names, features)

    def sampled(self, always: bool = False) -> "ChainFit":
        """Give the fit with a whole run of NUTS, and a longer one if that fails its checks.

        A run whose length the user has set stays as it is, unless `always` is true.
        """
        if self.diagnostics is not None:
            return self
        first = self.posterior.sampled()
        if not first.fit_warning() or (self.model.chosen & RUN_SETTINGS and not always):
            return replace(self, posterior=first)
        log.info("The draws failed their checks, so the sampler runs again for longer...")
        longer = first.sampler.longer(self.model.usual_sampler)
        second = replace(self.posterior, sampler=longer).sampled()
        return replace(self, posterior=second, failure=second.fit_warning())

    def items(self, sentences: list, domains: np.ndarray) -> Sentences:
        """Make the features of new sentences."""
        if {uses_dicts(sentences), self.schema.dicts} == {True, False}:
            kind = "feature dicts" if self.schema.dicts else "plain tokens"
            raise InputError(f"The model was fitted on {kind}. Give it sentences in that form.")
        return as_items(sentences, domains, self.schema.vectors)

    def predict(self, items: Sentences) -> list[Tagging]:
        """Give each sentence's most probable valid tagging."""
        return [self.classes[codes].tolist() for codes in self.posterior.predict(items)]

    def tags_in(self, pieces: Sequence[Pieces], domains: Column) -> list[Tagging]:
        """Tag texts that are split into sentences, and give one tagging for each text."""
        return [list(chain(*taggings)) for taggings in self._by_text(self.predict, pieces, domains)]

    def spans_in(
        self, texts: Sequence[str], pieces: Sequence[Pieces], domains: Column
    ) -> list[list[Json]]:
        """Find the entities of texts that are split into sentences, with their places."""
        if not self.schema.scheme:
            raise InputError(
                f"This model's tags, such as {listed(self.classes, 3)}, mark no entities, so it "
                "finds no spans. Ask for its tags: call predict, or write to a .conll file."
            )
        mode, calibration = self.posterior.at_mode, self.posterior.span_calibration
        find = partial(entities, mode=mode, tags=self.classes.tolist(), calibration=calibration)
        return list(map(_located, texts, pieces, self._by_text(find, pieces, domains)))

    def _by_text(
        self, find: Callable[[Sentences], Iterable], pieces: Sequence[Pieces], domains: Column
    ) -> list[list]:
        """List, for each text, what `find` gives for each of its sentences. They pass in chunks."""
        counts, lists = list(map(len, pieces)), list(chain.from_iterable(pieces))
        names = self.domains.match(domains, len(pieces)).repeat(counts, axis=0)
        parts = (self.items(lists[part], names[part]) for part in chunks(len(lists), _AT_ONCE))
        results = chain.from_iterable(map(find, parts))
        return [list(islice(results, count)) for count in counts]


def _halves(training: TaggedTraining) -> tuple[TaggedTraining, TaggedTraining]:
    """Split the tagged sentences, or a sample of them, so that both halves have every domain."""
    _, domain = distinct_domains(training.sentences.domains)
    rows = np.argsort(domain, kind="stable")[spread_evenly(len(domain), min(len(domain), _MOST))]
    return training.take(rows[::2]), training.take(rows[1::2])


def _located(
    text: str, sentences: Pieces, by_sentence: list[list[tuple[Span, float]]]
) -> list[Json]:
    """Give the entities of a text's sentences by their places in the text."""
    offsets, located = iter(token_offsets(list(chain.from_iterable(sentences)), text)), []
    for tokens, in_sentence in zip(sentences, by_sentence, strict=True):
        places = list(islice(offsets, len(tokens)))
        located += [
            {"start": places[a][0], "end": places[b - 1][1], "label": kind, "probability": chance}
            for (a, b, kind), chance in in_sentence
        ]
    return located
