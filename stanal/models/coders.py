"""The data for coders.stan, and what its draws say of the items and of the coders."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from stanal.arrays import chunks_in_memory, flat, spread_evenly
from stanal.engine.runs import Draws
from stanal.models.model import Sampler, sample_until_converged

PRIORS = {
    "tails": 4,
    "spread_prior": (0.6, 0.7),
    "least_spread": 0.3,
    "distance_sd": 0.25,
    "lean_sd": 0.4,
    "odds_sd": 0.4,
    "trust_prior": (3, 1),
}
TYPICAL_ODDS, SKILL_SD = 4.0, 1.0  # of a typical coder's being right, and the deviation of its log
SAMPLER = Sampler(chains=2, iter_warmup=150, iter_sampling=400, adapt_delta=0.9, max_treedepth=7)
MOST_CLASSES, _MOST_CONFUSIONS = 12, 6000  # and coders times classes squared, for tables of them
_MOST_CANDIDATES = 8000  # over all the items from which the coders are judged
_ENOUGH = 500  # of a coder's items. More would hardly change a label, and would take longer.
_ENOUGH_ALONE = 150  # with no other vote, which cannot tell their errors from the classifier's
_MOST_VOTES = 50  # of an item that go to Stan, where their product would underflow
_TELLING = 10  # disagreements, which say about as much of a skill as the other coders do
_ITEM_DRAWS = 200


class Votes(NamedTuple):
    """Each vote's item, coder and class, numbered from 0."""

    item: np.ndarray
    coder: np.ndarray
    label: np.ndarray

    def of(self, items: np.ndarray) -> "Votes":
        """Give the votes on these items, which are numbered anew."""
        places = pd.Index(items).get_indexer(self.item)
        return Votes(*(each[places >= 0] for each in (places, self.coder, self.label)))


class _Candidates(NamedTuple):
    """The classes that some items may have, as coders.stan takes them."""

    of_class: np.ndarray  # (items, classes): which candidate each class is, or is part of
    predicted: np.ndarray  # (items, candidates)
    sizes: np.ndarray  # how many classes each is
    sums: sparse.csr_array  # from `chances`, by columns, to each candidate's log likelihood

    @classmethod
    def of(cls, votes: Votes, prior: np.ndarray, coders: int, confusions: bool) -> "_Candidates":
        """Make every class a candidate or, without `confusions`, those with votes and the rest."""
        (items, classes), voted = prior.shape, np.zeros(prior.shape, dtype=bool)
        voted[votes.item, votes.label] = True
        of_class = np.where(voted, voted.cumsum(axis=1), 0)
        if confusions:
            of_class = np.tile(np.arange(classes), (items, 1))
        width = max(of_class.max(initial=0) + 1, 2)
        cells = (of_class + width * np.arange(items)[:, None]).ravel()
        predicted, sizes = (
            np.bincount(cells, each, items * width).reshape(items, width)
            for each in (prior.ravel(), None)
        )
        candidate, said = np.arange(width)[:, None], of_class[votes.item, votes.label]
        entry = _places(classes)[candidate, said] if confusions else candidate != said
        places = (candidate * items + votes.item).ravel(), (entry * coders + votes.coder).ravel()
        shape = items * width, coders * (classes**2 if confusions else 2)
        return cls(
            of_class, predicted, sizes, sparse.csr_array((np.ones(entry.size), places), shape)
        )


@dataclass(frozen=True, eq=False)
class CoderPosterior:
    """The posterior of the coders' parameters."""

    votes: Votes
    predicted: np.ndarray  # (items, classes), by a classifier that has not seen an item's votes
    is_classified: bool  # if not, those probabilities are even, and are not used
    draws: Draws

    @classmethod
    def fit(
        cls,
        votes: Votes,
        classes: int,
        proba: np.ndarray | None,
        truth: np.ndarray,
        seed: int,
    ) -> "CoderPosterior":
        """Run coders.stan. `truth` has the items' classes where they are known, and else -1."""
        coders, counts = votes.coder.max() + 1, np.bincount(votes.item)
        prior = np.full((len(counts), classes), 1 / classes) if proba is None else proba
        confusions = classes <= MOST_CLASSES and coders * classes**2 <= _MOST_CONFUSIONS
        width = classes if confusions else min(counts.max(), classes) + 1
        some = votes.of(items := _telling_items(votes, seed)[: _MOST_CANDIDATES // width])
        is_early = pd.Series(some.item).groupby(some.item).cumcount().to_numpy() < _MOST_VOTES
        some = Votes(*(each[is_early] for each in some))
        of_class, predicted, sizes, sums = _Candidates.of(some, prior[items], coders, confusions)
        allowed, errors = np.ones(sizes.shape), _disagreements(some, prior[items], coders)
        for row in np.flatnonzero(truth[items] >= 0).tolist():
            allowed[row] = np.arange(len(allowed[row])) == of_class[row, truth[items[row]]]
        data = {
            "K": classes,
            "J": coders,
            "I": len(items),
            "confusions": int(confusions),
            "classified": int(proba is not None),
            "C": sizes.shape[1],
            "predicted": predicted,
            "sizes": sizes,
            "allowed": allowed,
            "entries": sums.nnz,
            "columns": sums.indices + 1,
            "starts": sums.indptr + 1,
            "skill_centring": errors / (errors + _TELLING),
            "odds_centring": errors / (errors + _TELLING * classes * (classes - 1)),
            "skill_prior": (np.log(TYPICAL_ODDS * (classes - 1)), SKILL_SD),
        }
        checked, cure = ("typical_skill", "log_spread", "trust"), "Give more rows to two coders"
        draws = sample_until_converged("coders", data | PRIORS, SAMPLER, seed, checked, cure)
        return cls(votes, prior, proba is not None, draws)

    @cached_property
    def proba(self) -> np.ndarray:
        """Each item's probabilities, from its votes and its prior."""
        return self.item_proba(np.arange(len(self.predicted)), self.predicted)

    @property
    def has_confusions(self) -> bool:
        return self.draws.variables["chances"].shape[-1] > 2

    @property
    def confusions(self) -> np.ndarray:
        """The chance of each answer to each class, shaped (chain, draw, coder, class, answer)."""
        return np.exp(self.draws.variables["chances"])[..., _places(self.predicted.shape[1])]

    @cached_property
    def scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coder's accuracy, and their Cohen's kappa with the true class: (chain, draw, coder).

        Both are for a mix of classes like that of all the items.
        """
        mix = self.proba.mean(axis=0)
        if self.has_confusions:
            accuracy = np.einsum("...kk,k->...", confusions := self.confusions, mix)
            chance = mix @ confusions @ mix
        else:
            accuracy, wrong = np.moveaxis(np.exp(self.draws.variables["chances"]), -1, 0)
            chance = wrong + (accuracy - wrong) * (mix @ mix)
        return accuracy, (accuracy - chance) / (1 - chance)

    def item_proba(self, items: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Give some items' probabilities from their votes, with these as the classifier's."""
        variables = {name: flat(each) for name, each in self.draws.variables.items()}
        picked = spread_evenly(len(variables["trust"]), _ITEM_DRAWS)
        chances, classes = variables["chances"][picked], prior.shape[1]
        trust = variables["trust"][picked] * self.is_classified
        prevalence = variables["prevalence"][picked].T if self.has_confusions else 1 / classes
        result, coders = np.empty(prior.shape), chances.shape[1]
        for part in chunks_in_memory(len(items), _ITEM_DRAWS * MOST_CLASSES * 4):
            votes, own = self.votes.of(items[part]), prior[part]
            of_class, predicted, sizes, sums = _Candidates.of(
                votes, own, coders, self.has_confusions
            )
            logs = sums @ chances.T.reshape(-1, _ITEM_DRAWS)
            logs = logs.reshape(sizes.shape[1], len(own), _ITEM_DRAWS).swapaxes(0, 1)
            likelihood, others = special.softmax(logs, axis=1), (1 - trust) * prevalence
            before = trust * predicted[..., None] + others * sizes[..., None]
            likelihood /= (likelihood * before).sum(axis=1, keepdims=True) * _ITEM_DRAWS
            rows = np.arange(len(own))[:, None]
            result[part] = own * (likelihood @ trust)[rows, of_class]
            result[part] += (likelihood * others).sum(axis=2)[rows, of_class]
        return result


def _disagreements(votes: Votes, prior: np.ndarray, coders: int) -> np.ndarray:
    """Count how often each coder differs from the others, since it is errors that tell.

    On an item that has no other vote, the classifier counts as half a coder.
    """
    table = pd.DataFrame(votes._asdict())
    same, size = (
        table.groupby(by)["coder"].transform("size") for by in (["item", "label"], "item")
    )
    alone = (size == 1) * (1 - prior[votes.item, votes.label]) / 2
    return np.bincount(votes.coder, (size - same) / (size - 1).clip(1) + alone, coders)


def _places(classes: int) -> np.ndarray:
    """Give the column of `chances` for each class and answer."""
    places = np.diag(np.arange(classes))
    places[~np.eye(classes, dtype=bool)] = np.arange(classes, classes**2)
    return places


def _telling_items(votes: Votes, seed: int) -> np.ndarray:
    """Give enough items to judge each coder by, with every coder among the first few.

    Of a coder's items, those with several votes come first. The order does not depend on the
    labels.
    """
    counts = np.bincount(votes.item)
    lots = np.random.default_rng(seed).random(len(counts)) + (counts < 2)
    ranks = pd.Series(lots[votes.item]).groupby(votes.coder).rank(method="first")
    order = (ranks.groupby(votes.item).min() - lots / 2).sort_values()
    return order.index[
        order <= np.where(counts[order.index] > 1, _ENOUGH, _ENOUGH_ALONE)
    ].to_numpy()
