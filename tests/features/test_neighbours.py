import numpy as np
import pytest

from stanal.arrays import unit
from stanal.features.pool import Graph


@pytest.mark.parametrize("anchors", [30, 176, 1003])
def test_ties_go_to_the_nearest_anchors_that_are_no_copies(anchors):
    rng = np.random.default_rng(0)
    points = unit(rng.normal(size=(anchors + 40, 20)) + 1)
    graph = Graph.fit(points[:anchors], 10)
    cosines = np.rint(4000 * points) @ graph.anchors.T.astype(float) / 4000**2
    cosines[cosines > 0.999] = 0
    expected = np.where(cosines >= np.sort(cosines)[:, [-10]], cosines**3, 0)
    expected /= expected.sum(axis=1, keepdims=True)
    assert graph.ties(points).toarray() == pytest.approx(expected)
