"""A fitted chain as ArviZ's groups, and the checks of its draws."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from stanal import __version__
from stanal.engine.diagnostics import Diagnostics, diagnose
from stanal.errors import InputError
from stanal.features.tokens import feature_key
from stanal.messages import listed
from stanal.models.crf.runs import Run, log_proba
from stanal.models.crf.weights import Weights

if TYPE_CHECKING:
    from xarray import Dataset

    from stanal.models.crf.estimator import ChainCRF

_WATCHED = 4  # weights; thousands would raise false alarms


def check(model: "ChainCRF") -> Diagnostics:
    run = model._run
    assert run is not None
    if not run.statistics:
        problem = (
            "Its draws come from an approximation, which cannot be checked: compare with NUTS."
        )
        return Diagnostics(np.nan, np.nan, 0, (problem,))
    largest = np.argsort(-abs(model._found.weights), kind="stable")[:_WATCHED]
    length = np.einsum("dw,dw->d", run.weights, run.weights, dtype=float)
    quantities = {"the largest weights": _chained(run.weights[:, largest], run)}
    if len(model._training.tags):
        quantities["the log likelihood"] = run.statistics["lp"] + _chained(length, run) / 2
    return diagnose(quantities, int(run.statistics["diverging"].sum()))


def known_features(model: "ChainCRF", features: Sequence[str] | None) -> list[str]:
    asked = [features] if isinstance(features, str) else [] if features is None else features
    names = list(dict.fromkeys(map(str, asked)))
    seen = np.isin([feature_key(name) for name in names], model._training.sentences.rows.keys)
    if not seen.all():
        raise InputError(
            f"No tagged token has the feature {listed(np.array(names)[~seen])}. Names are those "
            "of token_features, such as 'word:paris', or 'key:text' for {'key': 'text'}."
        )
    return names


def datasets(model: "ChainCRF", features: list[str]) -> dict[str, "Dataset"]:
    """The group `mode`, and ArviZ's own if the posterior has been drawn and checked."""
    import xarray

    training, run = model._training, model._run
    labels: dict[str, Any] = dict.fromkeys(["tag", "previous"], model.classes_.astype(str))
    labels |= {"domain": model.domains_.astype(str), "feature": features}

    def dataset(contents: dict[str, tuple[tuple[str, ...], np.ndarray]]) -> "Dataset":
        result = xarray.Dataset(contents)
        coords = {dim: labels.get(str(dim), np.arange(size)) for dim, size in result.sizes.items()}
        attrs = {"inference_library": "stanal", "inference_library_version": __version__}
        return result.assign_coords(coords).assign_attrs(attrs)

    at_mode = _variables(model._mode, model._domains, features)
    groups = {"mode": dataset({name: (dims, v[0]) for name, (dims, v) in at_mode.items()})}
    if run is None or model.diagnostics_ is None:
        return groups
    drawn = Weights(training, model._found.columns, run.weights, drawn=True)
    variables = _variables(drawn, model._domains, features)
    groups["posterior"] = dataset(
        {
            name: (("chain", "draw", *dims), _chained(v, run))
            for name, (dims, v) in variables.items()
        }
    )
    if run.statistics:
        groups["sample_stats"] = dataset(
            {name: (("chain", "draw"), values) for name, values in run.statistics.items()}
        )
    if len(training.tags):
        pointwise = _chained(log_proba(training.sentences, training.tags, drawn), run)
        groups["log_likelihood"] = dataset({"y": (("chain", "draw", "observation"), pointwise)})
        groups["observed_data"] = dataset({"y": (("token",), training.tags)})
    return groups


def _variables(
    weights: Weights, domains: np.ndarray, features: list[str]
) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Each domain's whole weights, and under partial pooling the shared ones. Draws come first."""
    keys = np.array([feature_key(name) for name in features], dtype=np.int64)
    identity = sparse.eye_array(len(keys), format="csr")

    def emissions(terms: dict[int, float]) -> np.ndarray:
        return np.sum([weights.emissions(identity * s, keys + t) for t, s in terms.items()], axis=0)

    terms = [weights.training.prior.terms(domain) for domain in domains]
    kinds = {"transition": (("previous", "tag"), weights.transitions)}
    if features:
        kinds["weight"] = (("feature", "tag"), emissions)
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    for name, (dims, values) in kinds.items():
        variables[name] = (("domain", *dims), np.stack([values(each) for each in terms], axis=1))
        if len(terms[0]) > 1:
            variables[f"shared_{name}"] = (dims, values({0: terms[0][0]}))
    return variables


def _chained(values: np.ndarray, run: Run) -> np.ndarray:
    """(draws, ...) as (chain, draw, ...)."""
    return values.reshape(-1, run.chains, *values.shape[1:]).swapaxes(0, 1)
