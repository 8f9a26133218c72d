"""A posterior's variables as ArviZ's groups."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from stanal import __version__
from stanal.models.class_posterior import ClassPosterior
from stanal.models.domains import Domains, cell_names
from stanal.models.items import Items
from stanal.models.posterior import Groups, Variable

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

ArvizData: TypeAlias = "DataTree"  # or, before ArviZ 1, its InferenceData


def named_groups(
    groups: Groups, classes: np.ndarray, domains: Domains, features: Sequence = ()
) -> dict[str, "Dataset"]:
    """With names along the axes that have any, and numbers along the others."""
    names: dict[str, Sequence | np.ndarray] = {
        "class": classes if classes.dtype.kind in "iuf" else classes.astype(str),
        "description": classes.astype(str),
        "tag": classes.astype(str),
        "previous": classes.astype(str),
        "domain": domains.cells.astype(str),
        "grouping": domains.groupings,
        "feature": features,
    }
    return {group: _dataset(variables, names) for group, variables in groups.items()}


def predictive_groups(
    posterior: ClassPosterior, prior: ClassPosterior, domains: np.ndarray, features: Sequence[int]
) -> Groups:
    """The prior, and new labels for the labelled rows under each prior and posterior draw."""
    groups, observed = {"prior": prior.draws_of(domains, features)}, posterior.observed
    if len(observed.y):
        rng, items = np.random.default_rng(observed.seed), Items(observed.X, observed.domains)
        groups["prior_predictive"] = {"y": prior.replicates(items, rng)}
        groups["posterior_predictive"] = {"y": posterior.replicates(items, rng)}
        names = cell_names(observed.domains).astype(str)
        groups["constant_data"] = {"row_domain": Variable(("observation",), names)}
    return groups


def for_arviz(groups: dict[str, "Dataset"]) -> ArvizData:
    if version("arviz").startswith("0."):
        import arviz

        return arviz.InferenceData(**groups)  # type: ignore[arg-type, return-value]
    import xarray

    return xarray.DataTree.from_dict(groups)


def _dataset(
    variables: dict[str, Variable], names: Mapping[str, Sequence | np.ndarray]
) -> "Dataset":
    import xarray

    dataset = xarray.Dataset({name: (v.dims, v.values) for name, v in variables.items()})
    names = {**names, **{v.dims[-1]: list(v.names) for v in variables.values() if v.names}}
    # From the end, since with two classes the logistic model has only the log odds of the second.
    coords = {
        dim: names.get(str(dim), np.arange(size))[-size:] for dim, size in dataset.sizes.items()
    }
    attrs = {"inference_library": "stanal", "inference_library_version": __version__}
    return dataset.assign_coords(coords).assign_attrs(attrs)
