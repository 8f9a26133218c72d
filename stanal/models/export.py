"""A fitted classifier as ArviZ's groups."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from stanal import __version__
from stanal.errors import InputError
from stanal.features.vectorizers import vectorizer_names
from stanal.messages import listed
from stanal.models.posterior import Variable

if TYPE_CHECKING:
    from xarray import Dataset

    from stanal.models.classifier import Classifier


def datasets(model: "Classifier", features: Sequence[str | int] | None) -> dict[str, "Dataset"]:
    import xarray

    posterior = model._posterior
    variables = posterior.parameters(model._domains)
    classes = model.classes_
    labels: dict[str, Any] = {
        "chain": np.arange(model._chains[0]),
        "draw": np.arange(model._chains[1]),
        "domain": model.domains_.astype(str),
        "class": classes if classes.dtype.kind in "iuf" else classes.astype(str),
        "grouping": model._groupings,
        "observation": np.arange(len(model._training.y)),
    }
    if features is not None and len(features):
        columns, labels["feature"] = find_features(model, features)
        variables |= posterior.weights(columns, model._domains)

    def dataset(contents: dict[str, tuple[tuple[str, ...], np.ndarray]]) -> "Dataset":
        result = xarray.Dataset(contents)
        # With two classes the logistic model has only the log odds of the second.
        coords = {
            dim: labels[str(dim)][len(labels[str(dim)]) - size :]
            for dim, size in result.sizes.items()
        }
        attrs = {"inference_library": "stanal", "inference_library_version": __version__}
        return result.assign_coords(coords).assign_attrs(attrs)

    def chained(contents: dict[str, Variable]) -> "Dataset":
        return dataset(
            {
                name: (("chain", "draw", *dims), values.reshape(*model._chains, *values.shape[1:]))
                for name, (dims, values) in contents.items()
            }
        )

    groups = {"posterior": chained(variables)}
    if model._statistics:
        groups["sample_stats"] = dataset(
            {name: (("chain", "draw"), values) for name, values in model._statistics.items()}
        )
    if len(model._training.y):
        pointwise = Variable(("observation",), posterior.log_likelihood())
        groups["log_likelihood"] = chained({"y": pointwise})
        groups["observed_data"] = dataset({"y": (("observation",), model._training.y)})
    return groups


def for_arviz(groups: dict[str, "Dataset"]) -> Any:
    if version("arviz").startswith("0."):
        import arviz

        old: Any = arviz
        return old.InferenceData(**groups)
    import xarray

    return xarray.DataTree.from_dict(groups)


def feature_names(model: "Classifier") -> np.ndarray | None:
    return getattr(model, "feature_names_in_", vectorizer_names(model.vectorizer_))


def find_features(
    model: "Classifier", features: Sequence[str | int]
) -> tuple[np.ndarray, list[Any]]:
    """Column numbers for features given by name or number, and the names to show for them."""
    names = feature_names(model)
    index = {} if names is None else {name: column for column, name in enumerate(names)}
    asked = [features] if isinstance(features, str) else list(features)
    columns = [index.get(f, -1) if isinstance(f, str) else f for f in asked]
    valid = range(model.n_features_in_)
    if unknown := [f for f, column in zip(asked, columns, strict=True) if column not in valid]:
        examples = "" if names is None else f"names such as {listed(names[:3])}, or "
        raise InputError(
            f"The model has no feature {listed(unknown)}. "
            f"Use {examples}column numbers from 0 to {valid[-1]}."
        )
    distinct = np.array(list(dict.fromkeys(columns)), dtype=int)
    return distinct, (distinct if names is None else names[distinct]).tolist()
