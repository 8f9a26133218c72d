"""Why a row got its prediction: the words that weigh most, and the labelled rows most like it.

A word's weight is how far the log odds of the prediction fall when the text is read without it.
That asks nothing of the features, so it serves embeddings as it serves counts of words.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, compress

import numpy as np
import pandas as pd

from stanal.arrays import chunks, chunks_in_memory, objects
from stanal.data.inputs import RawItems
from stanal.data.items import ClassSet, Items
from stanal.data.labels import sets_from
from stanal.features.blocks import COUNTS
from stanal.features.embeddings import with_vectors
from stanal.features.matrices import CentredRows, scaled_rows, tfidf
from stanal.features.text import TOKEN
from stanal.features.vectorizers import reads_tables
from stanal.formats.cells import label_cell
from stanal.messages import quietly
from stanal.models.classifier import ClassFit

_WORD = re.compile(rf"((?:{TOKEN})(?:['\u2019]\w+)*)")
_TRIED = 3  # words of a text that are left out in turn, at the cost of a prediction each
_FEW_FEATURES = 500  # among more, which are likely words, those that a row lacks are not named
_WORDS, _SIMILAR = 5, 3  # that are given
_SLIGHT = 0.2  # of the heaviest word's weight, below which a word is not worth naming
_COLUMNS = ["prediction", "words", "weights", "similar", "because"]
WordWeights = dict[str, np.ndarray]  # for some words of a row, their weight for each class


def quotations_for(fit: ClassFit, rows: RawItems) -> dict[str, str]:
    """Give the starts of the labelled texts that the fit holds, or that are among these rows."""
    return {**fit.quotations, **fit.schema.quotations_in(rows.X if _reads_texts(fit) else ())}


def _reads_texts(fit: ClassFit) -> bool:
    return fit.schema.vectorizer is not None and not reads_tables(fit.schema.vectorizer)


def explanations(
    fit: ClassFit, rows: RawItems, quotations: Mapping[str, str]
) -> tuple[np.ndarray, pd.DataFrame]:
    """Give a chunk of rows' probabilities, and the columns that `Classifier.explain` lists."""
    items = fit.items(rows)
    proba = fit.predictive.predict(items)
    with quietly(silent=True):
        table = list(_reasons(fit, rows, items, proba, quotations)) if items.size else []
    return proba, pd.DataFrame(table, columns=_COLUMNS)


def _reasons(
    fit: ClassFit, rows: RawItems, items: Items, proba: np.ndarray, quotations: Mapping[str, str]
) -> Iterator[tuple]:
    """Yield the _COLUMNS of each row. `quotations` are of the labelled texts, by their digests."""
    chosen, several = fit.predictive.decided(proba), fit.model.inputs.multilabel
    if not _reads_texts(fit):
        weights = _feature_weights(fit, items)
    elif items.numbers is None:
        weights = _word_weights(fit, rows, proba, chosen)
    else:  # a transductive fit is to read every version of a text alike, as a new one
        as_new = fit.predictive.predict(items._replace(numbers=None))
        weights = _word_weights(fit, rows, as_new, chosen)
    examples, quotes = fit.schema.examples, _quotes(fit, quotations)
    reasons = weights, _similar(fit, items, chosen), _agreeing(fit, rows, chosen)
    for mask, of_row, similar, agreeing in zip(chosen, *reasons, strict=True):
        names = fit.classes[mask].tolist()
        heaviest = [_heaviest(of_row, k) for k in np.flatnonzero(mask).tolist()]
        clauses = [f"as guessed in {', '.join(agreeing)}"] if agreeing else []
        clauses += [
            (f"{name}: " if several else "") + ", ".join(words)
            for name, words in zip(names, heaviest, strict=True)
            if words
        ]
        clauses += [f"like {', '.join(quotes[similar])}"] if len(similar) else []
        ranked = sorted((p for words in heaviest for p in words.items()), key=lambda p: p[1])
        merged = dict(sorted(dict(ranked).items(), key=lambda pair: -pair[1]))
        like = [examples[n].row for n in similar] if examples else []
        because = "; ".join(clauses) or "no word or labelled row speaks for it"
        yield names if several else names[0], list(merged), list(merged.values()), like, because


def _heaviest(weights: WordWeights, k: int) -> dict[str, float]:
    ranked = sorted(
        ((word, float(by_class[k])) for word, by_class in weights.items()), key=lambda p: -p[1]
    )
    return {word: w for word, w in ranked[:_WORDS] if w > max(_SLIGHT * ranked[0][1], 1e-6)}


def _word_weights(
    fit: ClassFit, rows: RawItems, proba: np.ndarray, chosen: np.ndarray
) -> Iterator[WordWeights]:
    """Read each text without each of some words. `chosen` masks its predicted classes."""
    tried, whole = _words_to_try(fit, rows, chosen), _log_odds(fit, proba)
    owners = np.repeat(np.arange(len(tried)), list(map(len, tried)))
    pairs = zip(rows.X, tried, strict=True)
    shorter = (variant for text, words in pairs for variant in _without_each(words, text))
    vectors = (getattr(rows.X[row], "vector", None) for row in owners)
    variants = rows.take(owners)._replace(X=with_vectors(shorter, vectors))
    items = (each._replace(numbers=None) for each in fit.in_chunks(variants))
    falls = iter(whole[owners] - _log_odds(fit, np.vstack([*map(fit.predictive.predict, items)])))
    return ({word: next(falls) for word in words} for words in tried)


def _words_to_try(fit: ClassFit, rows: RawItems, chosen: np.ndarray) -> list[list[str]]:
    """Find the words of each text that say most for its `chosen` classes when read alone."""
    by_text = [dict.fromkeys(map(str.lower, _WORD.findall(text))) for text in rows.X]
    owners = np.repeat(np.arange(len(by_text)), list(map(len, by_text)))
    codes, words = pd.factorize(objects(chain.from_iterable(by_text)))
    if not len(words):
        return [[]] * len(by_text)
    cells = pd.factorize(objects(map(tuple, rows.domains)))[0]
    places, pairs = pd.factorize(cells[owners] * len(words) + codes)
    firsts = np.unique(places, return_index=True)[1]
    alone = _alone(fit, rows, words, pairs % len(words), rows.domains[owners[firsts]])
    tried = []
    for mask, of_text in zip(
        chosen, np.split(places, np.cumsum([*map(len, by_text)])), strict=False
    ):
        odds = alone[of_text[:, None], np.flatnonzero(mask)]
        scores = (odds - odds.sum(axis=0) / max(len(odds), 1)).max(axis=1, initial=-np.inf)
        best = of_text[np.argsort(-scores, kind="stable")[:_TRIED]]
        tried.append(words[pairs[best] % len(words)].tolist())
    return tried


def _alone(
    fit: ClassFit, rows: RawItems, words: np.ndarray, codes: np.ndarray, domains: np.ndarray
) -> np.ndarray:
    """Give the rough log odds of `words[codes]` in these domains, with no guess or predictor."""
    odds = np.empty((len(codes), len(fit.classes)))
    for part in chunks(len(words)):
        texts = with_vectors(words[part], [None] * len(words[part]))
        side = None if rows.side is None else rows.side[:0].reindex(range(len(texts)))
        items = fit.items(rows.take(np.zeros(len(texts), int))._replace(X=texts, side=side))
        wanted = np.flatnonzero((part.start <= codes) & (codes < part.stop))
        for some in (wanted[each] for each in chunks(len(wanted))):
            placed = items.take(codes[some] - part.start)
            proba = fit.predictive.rough_proba(placed._replace(domains=domains[some], numbers=None))
            odds[some] = _log_odds(fit, proba)
    return odds


def _without_each(words: list[str], text: str) -> Iterator[str]:
    """Yield the text without each of these words in turn."""
    pieces = _WORD.split(text)  # every other one is a word
    lowered = [*map(str.lower, pieces)]
    return ("".join(compress(pieces, map(word.__ne__, lowered))) for word in words)


def _log_odds(fit: ClassFit, proba: np.ndarray) -> np.ndarray:
    """Give each class's log odds against the rest, exact where a probability rounds to one."""
    outcome = fit.predictive.outcome
    if isinstance(outcome, ClassSet):
        return outcome.logits(proba)
    return outcome.logits(proba) - outcome.logits(proba @ (1 - np.eye(outcome.classes)))


def _feature_weights(fit: ClassFit, items: Items) -> Iterator[WordWeights]:
    """Weigh each feature by its weight times its distance from the mean, if it is no text."""
    posterior, names = fit.posterior, fit.schema.feature_names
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


def _agreeing(fit: ClassFit, rows: RawItems, chosen: np.ndarray) -> list[list[str]]:
    """Name, for each row, the sources whose guess is its `chosen` class, or classes."""
    side, sets = fit.schema.side, fit.model.inputs.multilabel
    if side is None or side.guesses is None:
        return [[]] * len(chosen)
    votes = side.names.ballots(rows.side, side.classes, sets).votes
    guessed = votes >= (0.5 if sets else votes.max(axis=2, keepdims=True))
    names = objects(map(str, side.names.guesses))
    agree = (guessed & chosen).any(axis=2) & ((guessed == chosen).all(axis=2) | (not sets))
    return [names[each].tolist() for each in agree.T]


def _similar(fit: ClassFit, items: Items, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """Find the nearest labelled rows, by their features' cosines, of each row's `chosen` class."""
    labelled = fit.posterior.observed
    if not len(labelled.y):
        yield from [np.zeros(0, int)] * items.size
        return
    known, new = (labelled.layout.given.of(X) for X in (labelled.X, items.X))
    if labelled.layout.blocks[0].name == COUNTS:  # or else the commonest words would decide
        known, new = tfidf(known), tfidf(new, among=known)
    others = CentredRows(scaled_rows(known), np.zeros(known.shape[1]))
    targets = labelled.targets.astype(bool)
    for part in chunks_in_memory(items.size, 4 * len(targets)):
        cosines, mask = others.products(scaled_rows(new[part])).round(12), chosen[part]
        cosines *= (mask @ targets.T) | np.outer(~mask.any(axis=1), ~targets.any(axis=1))
        for of_row in cosines:
            alike = np.flatnonzero(of_row > 0)
            yield alike[np.argsort(-of_row[alike], kind="stable")[:_SIMILAR]]


def _quotes(fit: ClassFit, quotations: Mapping[str, str]) -> np.ndarray:
    """Name and quote each labelled row. A model file of format 1 knows only their classes."""
    examples, quotes = fit.schema.examples, []
    for place, label in enumerate(sets_from(fit.posterior.observed.targets, fit.classes)):
        _, name, digest = examples[place] if examples else (0, "a row", "")
        start = quotations.get(digest)
        quotes.append(f"{name} ({label_cell(label)})" + f' "{start}"' * bool(start))
    return objects(quotes)
