"""The rules for sets of classes, against those for one class with every set as a class."""

from itertools import product

import numpy as np
import pytest

from stanal.data.items import ClassSet
from stanal.selection import batch_max_gec, gibbs_error
from stanal.selection.draws import ONE_CLASS, SETS
from stanal.selection.gibbs import sets_batch_max_gec


def enumerated(draws):
    sets = np.array(list(product([False, True], repeat=draws.shape[2])))
    return np.where(sets, draws[:, :, None], 1 - draws[:, :, None]).prod(axis=3)


@pytest.mark.parametrize("memory", [None, 2])
@pytest.mark.parametrize("seed", range(4))
def test_batch_max_gec_is_that_over_all_the_sets(seed, memory):
    draws = np.random.default_rng(seed).beta(0.4, 0.8, (25, 30, 4))
    expected = batch_max_gec(enumerated(draws), 8, memory=memory)
    assert sets_batch_max_gec(draws, 8, memory).tolist() == expected.tolist()
    assert ClassSet(4).gibbs_error(draws[0]) == pytest.approx(gibbs_error(enumerated(draws[:1])))


@pytest.mark.parametrize("name", ["gibbs", "least-confidence", "entropy"])
def test_a_score_is_that_over_all_the_sets(name):
    draws = np.random.default_rng(0).beta(0.4, 0.8, (1, 30, 4))
    expected = np.argsort(ONE_CLASS[name](enumerated(draws)))
    assert np.argsort(SETS[name](draws)).tolist() == expected.tolist()
