"""Selection among sentences by partition functions, with no sum over taggings.

With `Z` a linear chain's partition function on a sentence, the chance that draws j and t give it
the same tagging is `A[j, t] = Z(w_j + w_t) / (Z(w_j) Z(w_t))` (Cuong et al. 2013, section 4.1).
The Gibbs error of a set is one minus the mean of the product of its sentences' `A`. That rounds to
one on long sentences, so ranking is by the gain `-log(1 - Gibbs error)`, and `A` stays a logarithm.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stanal.selection.checks import checked_size

_TIE = 1e-10  # gains this close are equal, and the first sentence wins
_WIDEST = 150.0  # a score further below its rivals counts as this far, so that products stay finite
_NUMBERS = 1 << 16  # worked on at once, so that they stay in the processor's cache


class Chains(NamedTuple):
    """Scores of some sentences under some draws. Minus infinity forbids a tag or a transition."""

    emissions: np.ndarray  # (draws, tokens, tags), sentence after sentence
    transitions: np.ndarray  # (draws, from, to)
    lengths: np.ndarray  # tokens in each sentence


def log_partition(chains: Chains) -> np.ndarray:
    """Shaped (draws, sentences)."""
    emissions, transitions, offsets = _shifted(chains)
    moves = np.exp(transitions)
    for sentences, steps in _bundles(chains):
        offsets[:, sentences] += _log_mass(_factors(emissions, steps), moves, len(sentences))
    return offsets


def log_proba(chains: Chains, tags: np.ndarray) -> np.ndarray:
    """Of the taggings given as one index a token. Shaped (draws, sentences)."""
    scores = chains.emissions[:, np.arange(len(tags)), tags]
    later = later_tokens(chains.lengths)
    scores[:, later] += chains.transitions[:, tags[later - 1], tags[later]]
    return np.minimum(_by_sentence(scores, chains.lengths) - log_partition(chains), 0)


def viterbi(chains: Chains) -> np.ndarray:
    """Each token's tag in the most probable tagging. Shaped (draws, tokens)."""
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
    """Each token's probability of each tag. Shaped (draws, tokens, tags)."""
    result = np.empty(chains.emissions.shape)
    for tokens, last, backward in _backward_chain(chains):
        going = tokens[: backward.shape[1]]
        result[:, going] = np.einsum("dnt,dntf->dnf", result[:, going + 1], backward)
        result[:, tokens[len(going) :]] = last
    return result


def given_the_next(chains: Chains) -> np.ndarray:
    """Under the first draw, each token's tag given the next one's: (tokens, next tag, tag).

    A sentence's last token has its marginal probabilities in every row.
    """
    _, count, tags = chains.emissions.shape
    result = np.empty((count, tags, tags))
    for tokens, last, backward in _backward_chain(chains):
        going = backward.shape[1]
        result[tokens[:going]], result[tokens[going:]] = backward[0], last[0, :, None]
    return result


def entropy(chains: Chains) -> np.ndarray:
    """Shannon entropy of the whole tagging, in nats. Shaped (draws, sentences)."""
    proba, parts = marginals(chains), np.empty(chains.emissions.shape[:2])
    for tokens, last, backward in _backward_chain(chains):
        going = tokens[: backward.shape[1]]
        parts[:, going] = (proba[:, going + 1] * _entropy(backward)).sum(axis=2)
        parts[:, tokens[len(going) :]] = _entropy(last)
    return _by_sentence(parts, chains.lengths)


def sample_taggings(chains: Chains, count: int, rng: np.random.Generator) -> np.ndarray:
    """Independent taggings under the first draw. Shaped (count, tokens)."""
    tags = np.zeros((count, chains.emissions.shape[1]), dtype=np.intp)
    for tokens, last, backward in _backward_chain(chains):
        going = np.arange(backward.shape[1])
        given = backward[0, going, tags[:, tokens[going] + 1]]
        running = np.hstack([given, np.repeat(last[:1], count, axis=0)]).cumsum(axis=2)
        level = rng.random((count, len(tokens), 1)) * running[:, :, -1:]
        tags[:, tokens] = (running > level).argmax(axis=2)
    return tags


def log_agreement(chains: Chains) -> np.ndarray:
    """Log chance that two draws tag a sentence alike. Shaped (sentences, draws, draws)."""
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


def gain(agreement: np.ndarray) -> np.ndarray:
    """Each sentence's `-log(1 - Gibbs error)`, from `log_agreement`.

    The gain of a set is that of the sum of its sentences' log agreements.
    """
    pairs = agreement.reshape(len(agreement), agreement.shape[1] ** 2)
    return (np.log(pairs.shape[1]) - _log_sum(pairs)).clip(0)


def pick_batch(agreement: np.ndarray, size: int, costs: np.ndarray | None = None) -> np.ndarray:
    """Batch maxGEC, exactly, from `log_agreement`. With `costs`, by gain per unit of cost."""
    size = min(checked_size(size), len(agreement))
    j, t = np.triu_indices(agreement.shape[1])
    pairs = agreement[:, j, t]
    weights = np.where(j == t, 0, np.log(2))
    picks: list[int] = []
    for _ in range(size):
        weights -= _log_sum(weights)
        gains = -_log_sum(pairs + weights) / (1 if costs is None else costs)
        gains[picks] = -np.inf
        picks.append(int(np.argmax(gains >= gains.max() - _TIE)))
        weights += pairs[picks[-1]]
    return np.array(picks, dtype=np.intp)


def _bundles(chains: Chains) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Groups of sentences, longest first, and the tokens that they have at each position."""
    lengths = chains.lengths
    starts = np.cumsum(lengths) - lengths
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    size = max(_NUMBERS // chains.transitions[:, 0].size, 8)
    for first in range(0, len(order), size):
        group = order[first : first + size]
        yield group, [starts[group[lengths[group] > t]] + t for t in range(lengths[group[0]])]


def _shifted(chains: Chains) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Emissions and transitions whose largest is zero, and what each sentence's score lost."""
    emission_tops = chains.emissions.max(axis=2, keepdims=True)
    transition_tops = chains.transitions.max(axis=(1, 2), keepdims=True)
    emissions, transitions = chains.emissions - emission_tops, chains.transitions - transition_tops
    for scores in (emissions, transitions):
        np.maximum(scores, -_WIDEST, out=scores, where=scores != -np.inf)
    offsets = _by_sentence(emission_tops[:, :, 0], chains.lengths)
    return emissions, transitions, offsets + transition_tops[:, 0] * (chains.lengths - 1).clip(0)


def _factors(emissions: np.ndarray, steps: list[np.ndarray]) -> list[np.ndarray]:
    """For each position, an array shaped (draws, tags, sentences that reach it)."""
    return [np.exp(emissions[:, tokens].swapaxes(1, 2), order="C") for tokens in steps]


def _log_mass(factors: Iterable[np.ndarray], moves: np.ndarray, sentences: int) -> np.ndarray:
    """The forward recursion, rescaled at each token. Shaped (draws, sentences)."""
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
    """The taggings as Markov chains that run from each sentence's end, one position at a time.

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
    """The tokens that are not first in their sentence."""
    return np.setdiff1d(np.arange(lengths.sum()), np.cumsum(lengths) - lengths)


def _by_sentence(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    sums, filled = np.zeros((len(values), len(lengths))), lengths > 0
    sums[:, filled] = np.add.reduceat(values, (np.cumsum(lengths) - lengths)[filled], axis=1)
    return sums


def _normalised(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=-1, keepdims=True).clip(1e-300)


def _entropy(proba: np.ndarray) -> np.ndarray:
    return -(proba * np.log(proba.clip(1e-300))).sum(axis=-1)


def _log_sum(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=-1, keepdims=True)
    return np.log(np.exp((logs - top).clip(-700)).sum(axis=-1)) + top[..., 0]
