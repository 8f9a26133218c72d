"""Why a row got its prediction: the words that weigh most, and the labelled rows most like it.

A word's weight is how far the log odds of the prediction fall when the text is read without it.
That asks nothing of the features, so it serves embeddings as it serves counts of words.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanal.arrays import chunks, objects
from stanal.data.inputs import RawItems
from stanal.data.items import Items
from stanal.data.labels import sets_from
from stanal.data.outcomes import ClassSet
from stanal.features.blocks import COUNTS
from stanal.features.embeddings import with_vectors
from stanal.features.matrices import scaled_rows, tfidf
from stanal.features.text import TOKEN
from stanal.features.vectorizers import reads_tables
from stanal.formats.cells import label_cell
from stanal.messages import quietly
from stanal.models.classifier import ClassFit

_WORD = re.compile(rf"(?:{TOKEN})(?:['\u2019]\w+)*")
_TRIED = 12  # words of a text that are left out in turn; those that say most by themselves
_FEW_FEATURES = 500  # among more, which are likely words, those that a row lacks are not named
_WORDS, _SIMILAR = 5, 3  # that are given
_SLIGHT = 0.2  # of the heaviest word's weight, below which a word is not worth naming
_AT_ONCE = 500  # rows
_COLUMNS = ["prediction", "words", "weights", "similar", "because"]
WordWeights = dict[str, np.ndarray]  # for some words of a row, their weight for each class
LogOdds = Callable[[RawItems], np.ndarray]


def quotations_for(fit: ClassFit, rows: RawItems) -> dict[str, str]:
    """Give the starts of the labelled texts that the fit holds, or that are among these rows."""
    return {**fit.quotations, **fit.schema.quotations_in(rows.X if _reads_texts(fit) else ())}


def _reads_texts(fit: ClassFit) -> bool:
    return fit.schema.vectorizer is not None and not reads_tables(fit.schema.vectorizer)


def explanations(fit: ClassFit, rows: RawItems, quotations: Mapping[str, str]) -> pd.DataFrame:
    """Explain the prediction of each row, in the columns that `Classifier.explain` lists."""
    explainer, table = _Explainer(fit, quotations, _reads_texts(fit)), []
    for part in chunks(len(rows.domains), _AT_ONCE) if len(rows.domains) else ():
        with quietly(silent=True):
            table += explainer.explain(rows.take(part))
    return pd.DataFrame(table, columns=_COLUMNS)


class _Explainer(NamedTuple):
    fit: ClassFit
    quotations: Mapping[str, str]  # of the labelled rows whose texts are at hand, by their digests
    are_texts: bool

    def explain(self, rows: RawItems) -> list[tuple]:
        """Give the _COLUMNS of each row."""
        items, predictive, classes = self.fit.items(rows), self.fit.predictive, self.fit.classes
        chosen, examples = predictive.decided(predictive.predict(items)), self.fit.schema.examples
        if self.are_texts:
            weights = _word_weights(rows, chosen, self._log_odds)
        else:
            weights = list(self._of_features(items))
        several, table = isinstance(predictive.outcome, ClassSet), []
        reasons = weights, self._similar(items, chosen), self._agreeing(rows, chosen)
        for mask, of_row, similar, agreeing in zip(chosen, *reasons, strict=True):
            names = classes[mask].tolist()
            heaviest = [_heaviest(of_row, k) for k in np.flatnonzero(mask).tolist()]
            clauses = [
                (f"{name}: " if several else "") + ", ".join(words)
                for name, words in zip(names, heaviest, strict=True)
                if words
            ]
            clauses = [f"as guessed in {', '.join(agreeing)}"] * bool(agreeing) + clauses
            clauses += self._quoted(similar)
            ranked = sorted((p for words in heaviest for p in words.items()), key=lambda p: p[1])
            merged = dict(sorted(dict(ranked).items(), key=lambda pair: -pair[1]))
            like = [examples[n].row for n in similar] if examples else []
            because = "; ".join(clauses) or "no word or labelled row speaks for it"
            prediction = names if several else names[0]
            table.append((prediction, list(merged), list(merged.values()), like, because))
        return table

    def _agreeing(self, rows: RawItems, chosen: np.ndarray) -> list[list[str]]:
        """Name, for each row, the sources whose guess is its `chosen` class, or classes."""
        side, sets = self.fit.schema.side, self.fit.model.inputs.multilabel
        if side is None or side.guesses is None:
            return [[]] * len(chosen)
        votes = side.names.ballots(rows.side, side.classes, sets).votes
        guessed = votes >= (0.5 if sets else votes.max(axis=2, keepdims=True))
        names = objects(map(str, side.names.guesses))
        agree = (guessed & chosen).any(axis=2) & ((guessed == chosen).all(axis=2) | (not sets))
        return [names[each].tolist() for each in agree.T]

    def _log_odds(self, rows: RawItems) -> np.ndarray:
        """Give each class's log odds against the rest, exact where a probability rounds to one."""
        outcome = self.fit.predictive.outcome
        # A transductive fit is to read every version of a text alike, as a new one.
        proba = self.fit.predictive.predict(self.fit.items(rows)._replace(numbers=None))
        if isinstance(outcome, ClassSet):
            return outcome.logits(proba)
        return outcome.logits(proba) - outcome.logits(proba @ (1 - np.eye(outcome.classes)))

    def _of_features(self, items: Items) -> Iterator[WordWeights]:
        """Weigh each feature by its weight times its distance from the mean, if it is no text."""
        posterior, names = self.fit.posterior, self.fit.schema.feature_names
        labelled, given = posterior.observed, posterior.labelled.layout.given
        centre, X = given.of(labelled.X).sum(axis=0) / max(len(labelled.y), 1), given.of(items.X)
        for row, domain in enumerate(items.domains):
            values = X[[row]].toarray()[0]
            used = np.flatnonzero((values != 0) | (len(values) <= _FEW_FEATURES))
            evidence = posterior.mean_weights(used, domain[None])[0]
            if not isinstance(posterior.outcome, ClassSet):
                evidence = evidence - evidence.mean(axis=1, keepdims=True)
            words = (f"feature {f}" if names is None else str(names[f]) for f in used)
            yield dict(zip(words, evidence * (values - centre)[used, None], strict=True))

    def _similar(self, items: Items, chosen: np.ndarray) -> list[np.ndarray]:
        """Find the nearest labelled rows, by their features' cosines, of each `chosen` class."""
        labelled = self.fit.posterior.observed
        if not len(labelled.y):
            return [labelled.y[:0]] * items.size
        known, new = (labelled.layout.given.of(X) for X in (labelled.X, items.X))
        if labelled.layout.blocks[0].name == COUNTS:  # or else the commonest words would decide
            known, new = tfidf(known), tfidf(new, among=known)
        cosines = (scaled_rows(new) @ scaled_rows(known).T).toarray()
        targets = labelled.targets.astype(bool)
        cosines *= (chosen @ targets.T) | np.outer(~chosen.any(axis=1), ~targets.any(axis=1))
        nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :_SIMILAR]
        return [near[of_row[near] > 0] for of_row, near in zip(cosines, nearest, strict=True)]

    def _quoted(self, similar: np.ndarray) -> list[str]:
        """Name and quote similar rows. A model from a file of format 1 knows only their classes."""
        posterior, examples, quotes = self.fit.posterior, self.fit.schema.examples, []
        labels = sets_from(
            posterior.outcome.targets(posterior.labelled.y[similar]), self.fit.classes
        )
        for place, label in zip(similar, labels, strict=True):
            _, name, digest = examples[place] if examples else (0, "a row", "")
            start = self.quotations.get(digest)
            quotes.append(f"{name} ({label_cell(label)})" + f' "{start}"' * bool(start))
        return [f"like {', '.join(quotes)}"] if quotes else []


def _word_weights(raw: RawItems, chosen: np.ndarray, log_odds: LogOdds) -> list[WordWeights]:
    """Read each text without each of some words. `chosen` masks its predicted classes."""
    texts, tried = raw.X, _words_to_try(raw, chosen, log_odds)
    rows = np.repeat(np.arange(len(texts)), [1 + len(words) for words in tried])
    pairs = zip(texts, tried, strict=True)
    variants = (_without(word, text) for text, words in pairs for word in ["", *words])
    vectors = (getattr(texts[row], "vector", None) for row in rows)
    odds = log_odds(raw.take(rows)._replace(X=with_vectors(variants, vectors)))
    by_text = np.split(odds, np.flatnonzero(np.diff(rows)) + 1)
    return [
        dict(zip(w, of_text[0] - of_text[1:], strict=True))
        for w, of_text in zip(tried, by_text, strict=True)
    ]


def _words_to_try(raw: RawItems, chosen: np.ndarray, log_odds: LogOdds) -> list[list[str]]:
    """Take all the words of a short text, and of a longer one those that say most alone."""
    words = [list(dict.fromkeys(map(str.lower, _WORD.findall(text)))) for text in raw.X]
    long = [row for row, of_text in enumerate(words) if len(of_text) > _TRIED]
    if not long:
        return words
    codes, pairs = pd.factorize(objects((w, *raw.domains[row]) for row in long for w in words[row]))
    owners = np.repeat(long, [len(words[row]) for row in long])[np.unique(codes, True)[1]]
    texts = with_vectors((word for word, *_ in pairs), [None] * len(pairs))
    alone = log_odds(raw.take(owners)._replace(X=texts))
    ends = np.cumsum([len(words[row]) for row in long])
    for row, of_text in zip(long, np.split(codes, ends[:-1]), strict=True):
        scores = (alone[of_text] - np.median(alone[of_text], axis=0))[:, chosen[row]].max(
            1, initial=-np.inf
        )
        words[row] = [words[row][n] for n in np.argsort(-scores, kind="stable")[:_TRIED]]
    return words


def _without(word: str, text: str) -> str:
    return _WORD.sub(lambda match: "" if match[0].lower() == word else match[0], text)


def _heaviest(weights: WordWeights, k: int) -> dict[str, float]:
    ranked = sorted(
        ((word, float(by_class[k])) for word, by_class in weights.items()), key=lambda p: -p[1]
    )
    return {word: w for word, w in ranked[:_WORDS] if w > max(_SLIGHT * ranked[0][1], 1e-6)}
