"""Dynamic programming on linear chains, for many sentences and many draws at once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_WIDEST = 150.0  # a score further below its rivals counts as this far, so that products stay finite
_NUMBERS = 1 << 16  # worked on at once, so that they stay in the processor's cache


class Chains(NamedTuple):
    """Scores of some sentences under some draws. Minus infinity forbids a tag or a transition."""

    emissions: np.ndarray  # (draws, tokens, tags), sentence after sentence
    transitions: np.ndarray  # (draws, from, to)
    lengths: np.ndarray  # tokens in each sentence


def log_partition(chains: Chains) -> np.ndarray:
    """Give each sentence's log partition function under each draw: (draws, sentences)."""
    emissions, transitions, offsets = _shifted(chains)
    moves = np.exp(transitions)
    for sentences, steps in _bundles(chains):
        offsets[:, sentences] += _log_mass(_factors(emissions, steps), moves, len(sentences))
    return offsets


def log_proba(chains: Chains, tags: np.ndarray) -> np.ndarray:
    """Give the log probability of taggings that have one index a token: (draws, sentences)."""
    scores = chains.emissions[:, np.arange(len(tags)), tags]
    later = later_tokens(chains.lengths)
    scores[:, later] += chains.transitions[:, tags[later - 1], tags[later]]
    return np.minimum(_by_sentence(scores, chains.lengths) - log_partition(chains), 0)


def viterbi(chains: Chains) -> np.ndarray:
    """Give each token's tag in the most probable tagging, shaped (draws, tokens)."""
    tags = np.zeros(chains.emissions.shape[:2], dtype=np.intp)
    into = chains.transitions.swapaxes(1, 2)  # (draws, to, from)
    draw = np.arange(len(into))[:, None]
    for _, steps in _bundles(chains):
        best = [chains.emissions[:, steps[0]]]
        for tokens in steps[1:]:
            routes = best[-1][:, : len(tokens), None] + into[:, None]
            best.append(routes.max(axis=3) + chains.emissions[:, tokens])
        after = steps[0][:0]
        for tokens, scores in zip(steps[::-1], best[::-1], strict=True):
            scores[:, : len(after)] += into[draw, tags[:, after]]
            tags[:, tokens], after = scores.argmax(axis=2), tokens
    return tags


def marginals(chains: Chains) -> np.ndarray:
    """Give each token's probability of each tag, shaped (draws, tokens, tags)."""
    result = np.empty(chains.emissions.shape)
    for tokens, last, backward in _backward_chain(chains):
        going = tokens[: backward.shape[1]]
        result[:, going] = np.einsum("dnt,dntf->dnf", result[:, going + 1], backward)
        result[:, tokens[len(going) :]] = last
    return result


def given_the_next(chains: Chains) -> np.ndarray:
    """Give each token's tag probabilities given the next tag: (tokens, next tag, tag).

    A sentence's last token has its marginal probabilities in every row.
    """
    _, count, tags = chains.emissions.shape
    result = np.empty((count, tags, tags))
    for tokens, last, backward in _backward_chain(chains):
        going = backward.shape[1]
        result[tokens[:going]], result[tokens[going:]] = backward[0], last[0, :, None]
    return result


def entropy(chains: Chains) -> np.ndarray:
    """Give the Shannon entropy of each whole tagging in nats, shaped (draws, sentences)."""
    proba, parts = marginals(chains), np.empty(chains.emissions.shape[:2])
    for tokens, last, backward in _backward_chain(chains):
        going = tokens[: backward.shape[1]]
        parts[:, going] = (proba[:, going + 1] * _entropy(backward)).sum(axis=2)
        parts[:, tokens[len(going) :]] = _entropy(last)
    return _by_sentence(parts, chains.lengths)


def sample_taggings(chains: Chains, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw independent taggings under the first draw, shaped (count, tokens)."""
    tags = np.zeros((count, chains.emissions.shape[1]), dtype=np.intp)
    for tokens, last, backward in _backward_chain(chains):
        going = np.arange(backward.shape[1])
        given = backward[0, going, tags[:, tokens[going] + 1]]
        running = np.hstack([given, np.repeat(last[:1], count, axis=0)]).cumsum(axis=2)
        level = rng.random((count, len(tokens), 1)) * running[:, :, -1:]
        tags[:, tokens] = (running > level).argmax(axis=2)
    return tags


def log_agreement(chains: Chains) -> np.ndarray:
    """Give the log chance that two draws tag a sentence alike, shaped (sentences, draws, draws).

    With `Z` the sentence's partition function, that chance is `Z(w_j + w_t) / (Z(w_j) Z(w_t))`
    (Cuong, Lee, Ye, Chai and Chieu, 2013, section 4.1).
    """
    emissions, transitions, _ = _shifted(chains)
    moves, draws = np.exp(transitions), len(transitions)
    result = np.zeros((len(chains.lengths), draws, draws))
    for sentences, steps in _bundles(chains):
        factors = _factors(emissions, steps)
        alone = _log_mass(factors, moves, len(sentences))
        for j in range(draws):
            products = (factor[j] * factor[j:] for factor in factors)
            both = _log_mass(products, moves[j] * moves[j:], len(sentences))
            result[sentences, j, j:] = result[sentences, j:, j] = (both - alone[j] - alone[j:]).T
    return np.minimum(result, 0, out=result)


def _bundles(chains: Chains) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield groups of sentences, longest first, with the tokens that they have at each position."""
    lengths = chains.lengths
    starts = np.cumsum(lengths) - lengths
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    size = max(_NUMBERS // chains.transitions[:, 0].size, 8)
    for first in range(0, len(order), size):
        group = order[first : first + size]
        yield group, [starts[group[lengths[group] > t]] + t for t in range(lengths[group[0]])]


def _shifted(chains: Chains) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shift the scores so that their largest is zero, and give what each sentence's score lost."""
    emission_tops = chains.emissions.max(axis=2, keepdims=True)
    transition_tops = chains.transitions.max(axis=(1, 2), keepdims=True)
    emissions, transitions = chains.emissions - emission_tops, chains.transitions - transition_tops
    for scores in (emissions, transitions):
        np.maximum(scores, -_WIDEST, out=scores, where=scores != -np.inf)
    offsets = _by_sentence(emission_tops[:, :, 0], chains.lengths)
    return emissions, transitions, offsets + transition_tops[:, 0] * (chains.lengths - 1).clip(0)


def _factors(emissions: np.ndarray, steps: list[np.ndarray]) -> list[np.ndarray]:
    """Give an array for each position, shaped (draws, tags, sentences that reach it)."""
    return [np.exp(emissions[:, tokens].swapaxes(1, 2), order="C") for tokens in steps]


def _log_mass(factors: Iterable[np.ndarray], moves: np.ndarray, sentences: int) -> np.ndarray:
    """Run the forward recursion, rescaling at each token. The result is (draws, sentences)."""
    total = np.zeros((len(moves), sentences))
    # One more row of ones gives each step's sum in the same matrix product.
    into = np.concatenate([moves.swapaxes(1, 2), np.ones_like(moves[:, :1])], axis=1)
    reach = np.ones((1, 1, 1))
    for factor in factors:
        alive = factor.shape[2]
        ahead = into @ (factor * reach[:, :, :alive])
        total[:, :alive] += np.log(ahead[:, -1])
        reach = ahead[:, :-1] * (1 / ahead[:, -1:])
    return total


def _backward_chain(chains: Chains) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Write the taggings as Markov chains that run from each sentence's end.

    Yields the position's tokens; the distribution (draws, n, tag) of those that end a sentence,
    which come last; and for the others that given the next tag, (draws, n, next tag, tag).
    """
    emissions, transitions, _ = _shifted(chains)
    moves = np.exp(transitions)
    for _, steps in _bundles(chains):
        filtered = [_normalised(np.exp(emissions[:, steps[0]]))]
        for tokens in steps[1:]:
            reach = filtered[-1][:, : len(tokens)] @ moves
            filtered.append(_normalised(reach * np.exp(emissions[:, tokens])))
        going = 0
        for tokens, proba in zip(steps[::-1], filtered[::-1], strict=True):
            joint = proba[:, :going, None] * moves.swapaxes(1, 2)[:, None]
            yield tokens, proba[:, going:], _normalised(joint)
            going = len(tokens)


def later_tokens(lengths: np.ndarray) -> np.ndarray:
    """Give the tokens that are not first in their sentence."""
    return np.setdiff1d(np.arange(lengths.sum()), np.cumsum(lengths) - lengths)


def _by_sentence(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    sums, filled = np.zeros((len(values), len(lengths))), lengths > 0
    sums[:, filled] = np.add.reduceat(values, (np.cumsum(lengths) - lengths)[filled], axis=1)
    return sums


def _normalised(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=-1, keepdims=True).clip(1e-300)


def _entropy(proba: np.ndarray) -> np.ndarray:
    return -(proba * np.log(proba.clip(1e-300))).sum(axis=-1)
