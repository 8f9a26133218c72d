"""Hints from any number of sources, each with a weight of its own."""

import numpy as np
import pytest
from scipy import sparse

from stanal import HierarchicalLogistic
from stanal.data.items import Items, Training
from stanal.estimators.base import model_of
from stanal.features.blocks import HintSource, Layout
from stanal.models.model import FULL


@pytest.mark.parametrize("method", ["nuts", "approximate"])
def test_the_labels_tell_four_sources_apart(method):
    """The features are noise, and the sources are from good to useless."""
    rng, rows = np.random.default_rng(0), 600
    y, domains = rng.integers(3, size=rows), np.empty((rows, 0), object)
    logits = [gain * np.eye(3)[y] + rng.normal(size=(rows, 3)) for gain in (2, 1, 0.5, 0)]
    X = sparse.csr_array(rng.normal(size=(rows, 2)))
    items = Items(X, domains, hints=tuple(logits))
    sources = [HintSource(n, 0.1, from_descriptions=False) for n in "abcd"]
    layout = Layout.plain(2)._replace(hints=tuple(sources))
    training = Training(items.take(slice(300)), y[:300], 3, "complete", 0, layout)
    fitted = model_of(HierarchicalLogistic(method=method)).infer(training, FULL)
    weights = fitted.posterior.parameters(domains[:1])["guess_weight"]
    assert weights.names == tuple("abcd")
    assert (np.diff(weights.values.mean(axis=0)) < 0).all()
    accuracy = np.mean(fitted.predict(items.take(slice(300, None))).argmax(axis=1) == y[300:])
    assert accuracy > np.mean(logits[0].argmax(axis=1)[300:] == y[300:])
