"""Every recursion against a sum over all taggings."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import entr, logsumexp

from stanal.models.crf import chains as recursions
from stanal.models.crf.chains import Chains
from stanal.selection import batch_max_gec
from stanal.selection.tags import gain, pick_batch

LENGTHS = np.array([3, 1, 0, 4, 2, 3])


@pytest.fixture(params=["free", "forbidden", "peaked"])
def chains(request):
    rng, size = np.random.default_rng(0), 12 if request.param == "peaked" else 1.5
    emissions = rng.normal(0, size, (4, LENGTHS.sum(), 3))
    transitions = rng.normal(0, size, (4, 3, 3))
    if request.param == "forbidden":
        transitions[:, 2, 1] = emissions[:, [0, 3, 4, 8, 10], 1] = -np.inf
    return Chains(emissions, transitions, LENGTHS)


def listed(chains):
    """For each sentence: its tokens, all its taggings, and their scores by draw."""
    for stop, length in zip(np.cumsum(chains.lengths), chains.lengths, strict=True):
        tokens = np.arange(stop - length, stop)
        paths = np.array(list(product(range(3), repeat=length)), dtype=int)
        scores = chains.emissions[:, tokens, paths].sum(axis=2)
        yield tokens, paths, scores + chains.transitions[:, paths[:, :-1], paths[:, 1:]].sum(axis=2)


def normalised(scores):
    return np.exp(scores - logsumexp(scores, axis=1, keepdims=True))


def set_error(probabilities):
    joint = np.ones((4, 1))
    for proba in probabilities:
        joint = (joint[:, :, None] * proba[:, None]).reshape(4, -1)
    return 1 - (joint.mean(axis=0) ** 2).sum()


def test_partition_marginals_entropy_and_viterbi(chains):
    partition, entropy = recursions.log_partition(chains), recursions.entropy(chains)
    marginals, best = recursions.marginals(chains), recursions.viterbi(chains)
    of_best = recursions.log_proba(chains, best[0])
    for index, (tokens, paths, scores) in enumerate(listed(chains)):
        proba = normalised(scores)
        assert partition[:, index] == pytest.approx(logsumexp(scores, axis=1))
        assert entropy[:, index] == pytest.approx(entr(proba).sum(axis=1), abs=1e-10)
        expected = np.einsum("dp,ptk->dtk", proba, np.eye(3)[paths])
        assert marginals[:, tokens] == pytest.approx(expected, abs=1e-12)
        assert (best[:, tokens] == paths[scores.argmax(axis=1)]).all()
        assert np.exp(of_best[:, index]) == pytest.approx(proba[:, scores[0].argmax()])


def test_gibbs_errors_of_sentences_and_of_sets(chains):
    proba = [normalised(scores) for *_, scores in listed(chains)]
    agreement = recursions.log_agreement(chains)
    for size in (1, 2, 3):
        for chosen in map(list, combinations(range(len(LENGTHS)), size)):
            [worth] = gain(agreement[chosen].sum(axis=0, keepdims=True))
            assert -np.expm1(-worth) == pytest.approx(
                set_error(proba[i] for i in chosen), abs=1e-10
            )


@pytest.mark.parametrize("costs", [np.ones(6), LENGTHS.clip(1)])
def test_the_batch_is_the_greedy_one(chains, costs):
    proba, picks = [normalised(scores) for *_, scores in listed(chains)], []

    def worth(index):
        before, after = (set_error(proba[i] for i in s) for s in (picks, [*picks, index]))
        return (np.log1p(-before) - np.log1p(-after)) / costs[index]

    for _ in range(3):
        picks.append(max(sorted(set(range(6)) - set(picks)), key=worth))
    assert pick_batch(recursions.log_agreement(chains), 3, costs).tolist() == picks


def test_one_token_sentences_are_picked_as_items_are():
    logits = np.random.default_rng(1).normal(size=(20, 40, 3))
    agreement = recursions.log_agreement(Chains(logits, np.zeros((20, 3, 3)), np.ones(40, int)))
    proba = np.exp(logits - logsumexp(logits, axis=2, keepdims=True))
    assert pick_batch(agreement, 6).tolist() == batch_max_gec(proba, 6).tolist()


def test_sampled_taggings_have_their_probabilities(chains):
    tags = recursions.sample_taggings(chains, 20_000, np.random.default_rng(0))
    for tokens, paths, scores in listed(chains):
        shares = (tags[:, None, tokens] == paths).all(axis=2).mean(axis=0)
        assert shares == pytest.approx(normalised(scores)[0], abs=0.012)


@pytest.mark.parametrize("length", [500, 5000])
def test_long_sentences_keep_their_ranking(length):
    """With no transitions the tokens are independent, so the answer has a closed form."""
    sharpness = np.array([2.0, 0.2, 1.0, 0.5])
    logits = np.random.default_rng(0).normal(size=(3, 4, length, 5)) * sharpness[:, None, None]
    logits += 3 * (sharpness[:, None, None] * np.eye(5)[0])
    chains = Chains(logits.reshape(3, -1, 5), np.zeros((3, 5, 5)), np.full(4, length))
    proba = np.exp(logits - logsumexp(logits, axis=3, keepdims=True))
    pairs = np.log(np.einsum("jstk,lstk->sjlt", proba, proba)).sum(axis=3)
    agreement = recursions.log_agreement(chains)
    gains = gain(agreement)
    assert gains == pytest.approx(np.log(9) - logsumexp(pairs, axis=(1, 2)))
    assert (-np.expm1(-gains[1:]) == 1).all()
    assert pick_batch(agreement, 4).tolist() == [1, 3, 2, 0]


def test_huge_scores_stay_finite():
    rng = np.random.default_rng(0)
    chains = Chains(rng.normal(0, 2000, (3, 40, 4)), rng.normal(0, 500, (3, 4, 4)), np.array([40]))
    assert np.isfinite(recursions.log_agreement(chains)).all()
    assert recursions.marginals(chains).sum(axis=2) == pytest.approx(1)
