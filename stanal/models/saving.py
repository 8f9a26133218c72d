"""A fitted classifier to and from the contents of a model file. docs/files.md has the format."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from stanal import __version__
from stanal.engine.diagnostics import Diagnostics
from stanal.features import stored
from stanal.files.model_file import write_model
from stanal.models import export
from stanal.models.posterior import Training

if TYPE_CHECKING:
    from stanal.models.classifier import Classifier


def save(model: "Classifier", path: Path) -> None:
    training = model._training
    description = {
        "model": _kind(model),
        "stanal_version": __version__,
        "settings": _plain_settings(model.get_params(deep=False)),
        "classes": model.classes_,
        "groupings": model._groupings,
        "domains": model._domains,
        "domain_names": model.domains_,
        "row_domains": training.domains,
        "pooling": training.pooling,
        "seed": training.seed,
        "chains": model._chains,
        "diagnostics": model.diagnostics_._asdict(),
        "features": model.n_features_in_,
        "feature_names": getattr(model, "feature_names_in_", None),
        "vectorizer": None if model.vectorizer_ is None else stored.describe(model.vectorizer_),
        "table": getattr(model, "_table", None),
    }
    arrays = {
        "labels": training.y,
        "rows_data": training.X.data,
        "rows_indices": training.X.indices,
        "rows_indptr": training.X.indptr,
        **{f"model_{name}": values for name, values in model._arrays.items()},
        **{f"sampler_{name}": values for name, values in model._statistics.items()},
    }
    write_model(path, description, arrays, export.datasets(model, None))


def restore(kind: type["Classifier"], description: dict[str, Any], arrays: dict[str, Any]) -> Any:
    settings = {
        name: tuple(value) if name.endswith("_prior") and isinstance(value, list) else value
        for name, value in description["settings"].items()
    }
    if isinstance(settings["vectorizer"], dict):
        settings["vectorizer"] = stored.restore(settings["vectorizer"])
    model = kind(**settings)
    model.classes_ = np.array(description["classes"])
    model.n_features_in_ = description["features"]
    if description["feature_names"] is not None:
        model.feature_names_in_ = np.array(description["feature_names"], dtype=object)
    model.vectorizer_ = description["vectorizer"] and stored.restore(description["vectorizer"])
    model.domains_ = np.array(description["domain_names"], dtype=object)
    model._groupings, model._table = description["groupings"], description["table"]
    model._domains = np.array(description["domains"], dtype=object)
    rows = len(arrays["labels"])
    matrix = (arrays["rows_data"], arrays["rows_indices"], arrays["rows_indptr"])
    model._training = Training(
        sparse.csr_array(matrix, shape=(rows, model.n_features_in_)),
        arrays["labels"],
        np.array(description["row_domains"], dtype=object).reshape(rows, len(model._groupings)),
        len(model.classes_),
        description["pooling"],
        description["seed"],
    )
    statistics = _under("sampler_", arrays)
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"].astype(bool)
    checks = description["diagnostics"]
    diagnostics = Diagnostics(**{**checks, "problems": tuple(checks["problems"])})
    model._adopt(_under("model_", arrays), tuple(description["chains"]), statistics, diagnostics)
    return model


def _kind(model: "Classifier") -> str:
    """The name of our own class, even for a user's subclass of it."""
    return next(k.__name__ for k in type(model).__mro__ if k.__module__.startswith("stanal."))


def _plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    plain = dict(settings)
    if not isinstance(plain["vectorizer"], str | None):
        plain["vectorizer"] = stored.describe(plain["vectorizer"])
    if not isinstance(plain["random_state"], int | np.integer):
        plain["random_state"] = None  # a generator's state; the seed drawn from it is stored
    return plain


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
