"""The data for crf.stan, and the coordinates in which its mode and its draws are quick to find."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from stanal.engine.runs import StanData
from stanal.models.crf.chains import later_tokens, sample_taggings
from stanal.models.crf.design import Columns, Design, TaggedTraining, design, merge_columns
from stanal.models.crf.weights import Weights, chains_by_domain

_STIFF = 400  # weights whose correlations the sampler's coordinates undo
_PAIRS = 30  # of simulated taggings, from which the curvature is estimated
_CURVATURE = 2.0  # draws make more mistakes than the mode, so they meet more curvature
_START = 2.0  # and they lie further out


class ChainData(NamedTuple):
    """The data for crf.stan, with what maps its parameters back to weights."""

    data: StanData
    design: Design  # with merged columns
    columns: Columns

    def weights(self, z: np.ndarray) -> np.ndarray:
        """Turn Stan's parameters, shaped (..., weights), into standard normal weights."""
        weights, stiff = z * self.data["unit"], self.data["stiff"] - 1
        weights[..., stiff] = z[..., stiff] @ self.data["stiff_factor"].T
        return weights


def for_mode(training: TaggedTraining) -> ChainData:
    """Give the data in plain coordinates, in which the mode is sought."""
    full = design(training.sentences, training.prior)
    matrix, columns = merge_columns(full)
    lengths, rules = training.sentences.rows.lengths, training.rules
    tags, vectors = len(rules.open), training.sentences.vectors
    width = vectors.shape[1]
    data = {
        "K": tags,
        "S": len(lengths),
        "N": matrix.shape[0],
        "R": matrix.shape[1],
        "E": matrix.nnz,
        "W": width,
        "D": full.loading.shape[1],
        "G": len(full.terms),
        "tag": training.tags + 1,
        "sentence_start": np.append(0, np.cumsum(lengths)) + 1,
        "domain": full.domain + 1,
        "token_start": matrix.indptr + 1,
        "column": matrix.indices + 1,
        "value": matrix.data,
        "vectors": vectors if vectors.size else np.zeros(0),
        "vector_scale": training.prior.vector_step,
        "loading": full.loading,
        "may_follow": rules.follow.astype(int),
        "may_open": rules.open.astype(int),
        "may_close": rules.close.astype(int),
        "unit": np.ones(tags * (matrix.shape[1] + (tags + width) * len(full.terms)), dtype=int),
        "M": 0,
        "stiff": np.zeros(0, dtype=int),
        "stiff_factor": np.zeros((0, 0)),
        "use_cpp": 1,
    }
    return ChainData(data, full._replace(matrix=matrix), columns)


def for_draws(training: TaggedTraining, mode: Weights) -> ChainData:
    """Give the data in coordinates where the posterior is nearly standard normal."""
    problem = for_mode(training)
    root = _curvature_root(training, problem.design, mode)
    curvature = root.power(2).sum(axis=0)
    stiff = np.sort(np.argsort(-curvature, kind="stable")[: min(_STIFF, (curvature > 1).sum())])
    block = root[:, stiff]
    values, vectors = linalg.eigh((block.T @ block).toarray() + np.eye(len(stiff)))
    data = problem.data | {
        "unit": (1 + curvature) ** -0.5,
        "M": len(stiff),
        "stiff": stiff + 1,
        "stiff_factor": vectors / np.sqrt(values) @ vectors.T,
    }
    return problem._replace(data=data)


def starting_points(problem: ChainData, mode: np.ndarray, chains: int, seed: int) -> list[StanData]:
    """Start each chain near the mode with noise added, since no typical draw is at the mode."""
    centre, stiff = mode / problem.data["unit"], problem.data["stiff"] - 1
    centre[stiff] = np.linalg.solve(problem.data["stiff_factor"], mode[stiff])
    noise = np.random.default_rng(seed).standard_normal((chains, len(mode)))
    return [{"z": z} for z in (_START * centre + noise).round(3)]


def _curvature_root(training: TaggedTraining, merged: Design, mode: Weights) -> sparse.csc_array:
    """Give a matrix B such that B'B estimates the log likelihood's curvature.

    That is the covariance of the feature counts over taggings. So each row is the difference in
    counts between two simulated taggings of a sentence, which is zero wherever they agree.
    """
    lengths, K = training.sentences.rows.lengths, len(training.rules.open)
    tokens = merged.matrix.shape[0]
    simulated = np.zeros((2 * _PAIRS, tokens), dtype=np.int16)
    rng = np.random.default_rng(training.seed)
    for part in chains_by_domain(training.sentences, mode):
        simulated[:, part.tokens] = sample_taggings(part.chains, 2 * _PAIRS, rng)
    pairs = simulated.reshape(2, _PAIRS, tokens)
    sentence, rows = np.repeat(np.arange(len(lengths)), lengths), _PAIRS * len(lengths)

    def differences(row: np.ndarray, column: np.ndarray, width: int) -> sparse.csr_array:
        signs = np.repeat([1.0, -1.0], len(row))
        return sparse.csr_array((signs, (np.tile(row, 2), column.ravel())), (rows, width))

    differs = pairs[0] != pairs[1]
    pair, token = np.nonzero(differs)
    by_tag = differences(
        pair * len(lengths) + sentence[token], token * K + pairs[:, pair, token], tokens * K
    )
    emissions = by_tag @ sparse.kron(merged.matrix, sparse.eye_array(K), format="csr")

    later = later_tokens(lengths)
    pair, index = np.nonzero(differs[:, later] | differs[:, later - 1])
    token = later[index]
    before, after = pairs[:, pair, token - 1], pairs[:, pair, token]
    move = (merged.domain[sentence[token]] * K + before) * K + after
    by_move = differences(
        pair * len(lengths) + sentence[token], move, merged.loading.shape[1] * K * K
    )
    by_term = []
    for loading in merged.loading:
        by_term.append(
            by_move @ sparse.kron(loading[:, None], sparse.eye_array(K * K), format="csr")
        )
        scales = training.prior.vector_step * loading[merged.domain[sentence]]
        vectors = sparse.csr_array(training.sentences.vectors * scales[:, None])
        by_term += [by_tag[:, tag::K] @ vectors for tag in range(K)]
    return sparse.hstack([emissions, *by_term], format="csc") * np.sqrt(_CURVATURE / (2 * _PAIRS))
