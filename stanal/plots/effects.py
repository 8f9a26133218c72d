"""Which words a classifier leans on, with quantiles of how far, as plain values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin

from stanal.arrays import Json, objects
from stanal.estimators.classifier import Classifier
from stanal.features.matrices import checked_matrix
from stanal.models.class_posterior import DRAWS
from stanal.models.items import Items
from stanal.plots.measures import quantiles

_CANDIDATES = 3000  # the commonest features of the labelled rows


class Probes(NamedTuple):
    """Words, and the features of each as a text of its own."""

    words: Sequence[str]
    X: sparse.csr_array

    @classmethod
    def of(cls, words: Sequence[str], vectorizer: TransformerMixin) -> "Probes":
        return cls(words, checked_matrix(vectorizer.transform(objects(words)), counts=False))


class Effects(NamedTuple):
    """What each of some words adds to the logits. Two classes have one, the second's log odds."""

    words: list[str]
    means: np.ndarray  # (domains, words, classes)
    reach: np.ndarray  # what a word's effect counts for in the ranking
    draws: Callable[[np.ndarray], np.ndarray]  # of some words: (draws, domains, words, classes)
    unit: str


def words(model: Classifier, names: Probes | Sequence[str] | np.ndarray | None, count: int) -> Json:
    """`names` are those of the features, or words to try where the features are not words."""
    effects = _of_probes(model, names) if isinstance(names, Probes) else _of_features(model, names)
    if effects is None:
        return {"panels": []}
    classes, means = [str(name) for name in model.classes_], effects.means
    shared, one_logit = means.mean(axis=0, keepdims=True), means.shape[2] == 1

    def panel(title: str, strength: np.ndarray, differing: bool) -> Json:
        """For each of the strongest words, the domain and the class in which it is strongest."""
        by_word = strength.swapaxes(0, 1).reshape(len(effects.words), -1)
        top = np.argsort(-by_word.max(axis=1) * effects.reach, kind="stable")[:count]
        domain, k = np.unravel_index(by_word[top].argmax(axis=1), strength[:, 0].shape)
        draws = effects.draws(top)
        together = draws.mean(axis=1, keepdims=True)
        values = (draws - together if differing else together)[:, domain, np.arange(len(top)), k]
        labels = np.array([effects.words[word] for word in top], dtype=object)
        notes = [
            (f", in {model.domains_[d]}" if differing else "")
            + ("" if one_logit else f" → {classes[c]}")
            for d, c in zip(domain, k, strict=True)
        ]
        order = np.lexsort((-np.median(values, axis=0), k))
        return {
            "title": title,
            "words": labels[order].tolist(),
            "notes": [notes[place] for place in order],
            "quantiles": quantiles(values[:, order]),
        }

    title = "Mean over the domains" if len(means) > 1 else "Strongest words"
    panels = [panel(title, abs(shared) if one_logit else shared, differing=False)]
    if not np.allclose(means, shared, atol=1e-5):
        panels.append(panel("One domain, less that mean", abs(means - shared), differing=True))
    towards = classes[1] if one_logit else "the class named"
    return {"panels": panels, "unit": effects.unit, "towards": towards}


def _of_features(model: Classifier, names: Sequence[str] | np.ndarray | None) -> Effects | None:
    """They are ranked by their weight times their deviation over the labelled rows."""
    posterior, domains = model.posterior_, model.known_domains_.names
    X = posterior.labelled.columns.given.of(posterior.labelled.X)
    rows = np.bincount(X.indices, minlength=X.shape[1])
    features = np.argsort(-rows, kind="stable")[:_CANDIDATES]
    features = features[rows[features] > 0]
    if not len(features):
        return None
    used = X[:, features]
    return Effects(
        [f"feature {f}" if names is None else str(names[f]) for f in features],
        posterior.outcome.shown(posterior.evidence(features, domains)),
        np.sqrt((used.power(2).mean(axis=0) - used.mean(axis=0) ** 2).clip(0)),
        lambda picked: posterior.logit_weights(features[picked], domains),
        "Weight",
    )


def _of_probes(model: Classifier, probes: Probes) -> Effects:
    """Each word's logits as a text of its own, less those at the mean of all the words."""
    posterior, domains = model.posterior_, model.known_domains_.names
    X = model.schema_.extended(probes.X)
    centre = sparse.csr_array(X.mean(axis=0)[None])

    def rises(rows: sparse.csr_array, proba: Callable[[Items], np.ndarray]) -> np.ndarray:
        rows = sparse.vstack([rows, centre], format="csr")
        each = [proba(Items(rows, np.tile(names, (rows.shape[0], 1)))) for names in domains]
        logits = posterior.outcome.shown(posterior.outcome.logits(np.stack(each, axis=-3)))
        return logits[..., :-1, :] - logits[..., -1:, :]

    return Effects(
        list(probes.words),
        rises(X, posterior.predict),
        np.ones(X.shape[0]),
        lambda picked: rises(X[picked], lambda items: posterior.sample(items, DRAWS)),
        "Logit of the word alone",
    )
