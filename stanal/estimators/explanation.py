"""Why a row got its prediction: the words that weigh most, and the labelled rows most like it.

A word's weight is how far the log odds of the prediction fall when the text is read without it.
That asks nothing of the features, so it serves embeddings as it serves counts of words.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_similarity

from stanal.arrays import objects
from stanal.estimators.class_dataset import ClassSchema, quotation, quotation_digest
from stanal.estimators.class_labels import sets_from
from stanal.features.blocks import COUNTS
from stanal.features.given_vectors import with_vectors
from stanal.features.text import TOKEN
from stanal.formats.cells import label_cell
from stanal.models.class_posterior import ClassPosterior
from stanal.models.items import Items
from stanal.models.outcomes import ClassSet

_WORD = re.compile(rf"(?:{TOKEN})(?:['\u2019]\w+)*")
_TRIED = 12  # words of a text that are left out in turn; those that say most by themselves
_FEW_FEATURES = 500  # among more, which are likely words, those that a row lacks are not named
_WORDS, _SIMILAR = 5, 3  # that are given
_SLIGHT = 0.2  # of the heaviest word's weight, below which a word is not worth naming
COLUMNS = ["prediction", "words", "weights", "similar", "because"]
Weights = dict[str, np.ndarray]  # for some words of a row, their weight for each class
LogOdds = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from texts and their domains


class Explainer(NamedTuple):
    schema: ClassSchema
    posterior: ClassPosterior
    items_of: Callable[[np.ndarray, np.ndarray], Items]  # from raw rows and their domains
    quotations: Mapping[str, str]  # of the labelled rows whose texts are at hand, by their digests

    def explain(self, items: Items, texts: np.ndarray | None) -> Iterator[tuple]:
        """The COLUMNS of each item."""
        proba = self.posterior.predict(items)
        chosen, classes = self.posterior.decided(proba), self.schema.classes
        if texts is None:
            weights = list(self._of_features(items))
        else:
            weights = word_weights(texts, items.domains, chosen, self._log_odds)
        several = isinstance(self.posterior.outcome, ClassSet)
        for mask, own, similar in zip(chosen, weights, self._similar(items, chosen), strict=True):
            names = classes[mask].tolist()
            heaviest = [_heaviest(own, k) for k in np.flatnonzero(mask).tolist()]
            clauses = [
                (f"{name}: " if several else "") + ", ".join(words)
                for name, words in zip(names, heaviest, strict=True)
                if words
            ]
            clauses += self._quoted(similar)
            ranked = sorted((p for words in heaviest for p in words.items()), key=lambda p: p[1])
            merged = dict(sorted(dict(ranked).items(), key=lambda pair: -pair[1]))
            rows = [self.schema.examples[n].row for n in similar] if self.schema.examples else []
            because = "; ".join(clauses) or "no word or labelled row speaks for it"
            yield names if several else names[0], list(merged), list(merged.values()), rows, because

    def _log_odds(self, texts: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """Of each class against its absence, exact even where a probability rounds to one."""
        outcome = self.posterior.outcome
        proba = self.posterior.predict(self.items_of(texts, domains))
        if isinstance(outcome, ClassSet):
            return outcome.logits(proba)
        return outcome.logits(proba) - outcome.logits(proba @ (1 - np.eye(outcome.classes)))

    def _of_features(self, items: Items) -> Iterator[Weights]:
        """Where there are no texts: a feature's weight, times how far it is from its mean."""
        posterior, names = self.posterior, self.schema.feature_names
        labelled, given = posterior.observed, posterior.labelled.columns.given
        centre, X = given.of(labelled.X).sum(axis=0) / max(len(labelled.y), 1), given.of(items.X)
        for row, domain in enumerate(items.domains):
            values = X[[row]].toarray()[0]
            used = np.flatnonzero((values != 0) | (len(values) <= _FEW_FEATURES))
            evidence = posterior.evidence(used, domain[None])[0]
            if not isinstance(posterior.outcome, ClassSet):
                evidence = evidence - evidence.mean(axis=1, keepdims=True)
            words = (f"feature {f}" if names is None else str(names[f]) for f in used)
            yield dict(zip(words, evidence * (values - centre)[used, None], strict=True))

    def _similar(self, items: Items, chosen: np.ndarray) -> list[np.ndarray]:
        """Find the nearest labelled rows, by their features' cosines, of each `chosen` class."""
        labelled = self.posterior.observed
        if not len(labelled.y):
            return [labelled.y[:0]] * items.size
        known, new = (labelled.columns.given.of(X) for X in (labelled.X, items.X))
        if labelled.columns.blocks[0].name == COUNTS:  # or else the commonest words would decide
            known, new = map(TfidfTransformer(sublinear_tf=True).fit(known).transform, (known, new))
        cosines = cosine_similarity(sparse.csr_array(new), sparse.csr_array(known))
        targets = labelled.targets.astype(bool)
        cosines *= (chosen @ targets.T) | np.outer(~chosen.any(axis=1), ~targets.any(axis=1))
        nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :_SIMILAR]
        return [near[own[near] > 0] for own, near in zip(cosines, nearest, strict=True)]

    def _quoted(self, similar: np.ndarray) -> list[str]:
        """A model from a file of format 1 knows only their classes."""
        posterior, examples, quotes = self.posterior, self.schema.examples, []
        labels = sets_from(
            posterior.outcome.targets(posterior.labelled.y[similar]), self.schema.classes
        )
        for place, label in zip(similar, labels, strict=True):
            _, name, digest = examples[place] if examples else (0, "a row", "")
            start = self.quotations.get(digest)
            quotes.append(f"{name} ({label_cell(label)})" + f' "{start}"' * bool(start))
        return [f"like {', '.join(quotes)}"] if quotes else []


def quotations_in(texts: Iterable[str | bytes], schema: ClassSchema) -> dict[str, str]:
    """Find the labelled rows of the fit among these texts."""
    wanted = {each.digest for each in schema.examples}
    strings = (text for text in texts if isinstance(text, str))
    return {key: quotation(text) for text in strings if (key := quotation_digest(text)) in wanted}


def word_weights(
    texts: np.ndarray, domains: np.ndarray, chosen: np.ndarray, log_odds: LogOdds
) -> list[Weights]:
    """`chosen` is a mask of each text's predicted classes."""
    tried = _words_to_try(texts, domains, chosen, log_odds)
    rows = np.repeat(np.arange(len(texts)), [1 + len(words) for words in tried])
    pairs = zip(texts, tried, strict=True)
    variants = (_without(word, text) for text, words in pairs for word in ["", *words])
    vectors = (getattr(texts[row], "vector", None) for row in rows)
    found = log_odds(with_vectors(variants, vectors), domains[rows])
    by_text = np.split(found, np.flatnonzero(np.diff(rows)) + 1)
    return [
        dict(zip(w, own[0] - own[1:], strict=True)) for w, own in zip(tried, by_text, strict=True)
    ]


def _words_to_try(
    texts: np.ndarray, domains: np.ndarray, chosen: np.ndarray, log_odds: LogOdds
) -> list[list[str]]:
    """All the words of a short text. In a longer one, each is first read as a text of its own."""
    words = [list(dict.fromkeys(map(str.lower, _WORD.findall(text)))) for text in texts]
    long = [row for row, own in enumerate(words) if len(own) > _TRIED]
    if not long:
        return words
    codes, pairs = pd.factorize(objects((w, *domains[row]) for row in long for w in words[row]))
    cells = np.array(pairs.tolist(), dtype=object)
    alone = log_odds(with_vectors(cells[:, 0], [None] * len(cells)), cells[:, 1:])
    ends = np.cumsum([len(words[row]) for row in long])
    for row, own in zip(long, np.split(codes, ends[:-1]), strict=True):
        scores = (alone[own] - np.median(alone[own], axis=0))[:, chosen[row]].max(
            1, initial=-np.inf
        )
        words[row] = [words[row][n] for n in np.argsort(-scores, kind="stable")[:_TRIED]]
    return words


def _without(word: str, text: str) -> str:
    return _WORD.sub(lambda found: "" if found[0].lower() == word else found[0], text)


def _heaviest(weights: Weights, k: int) -> dict[str, float]:
    ranked = sorted(((word, float(own[k])) for word, own in weights.items()), key=lambda p: -p[1])
    return {word: w for word, w in ranked[:_WORDS] if w > max(_SLIGHT * ranked[0][1], 1e-6)}
