"""A fit's groups as ArviZ's objects. None is edited, and each says how it was made."""

import io
import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from stanal import __version__
from stanal.arrays import flat
from stanal.engine.diagnostics import has_even_weights, smoothed_weights
from stanal.messages import warn_of
from stanal.models.model import Fit, Group, Groups

if TYPE_CHECKING:
    from arviz import ELPDData
    from xarray import Dataset, DataTree

ArvizData: TypeAlias = "DataTree"  # or, before ArviZ 1, its InferenceData
_POINT = "One estimate, repeated in every draw. It has no posterior interval."


class Exported(NamedTuple):
    """The draws of something other than an estimator, with the names along their axes."""

    groups: Groups
    names: Mapping[str, Sequence | np.ndarray]

    def to_arviz(self) -> ArvizData:
        """Give them in the container that the installed ArviZ takes."""
        return for_arviz(self._datasets())

    def to_netcdf(self) -> bytes:
        """Give the content of a file that `arviz.from_netcdf` opens."""
        import xarray

        content = io.BytesIO()
        xarray.DataTree.from_dict(self._datasets()).to_netcdf(content, engine="h5netcdf")
        return content.getvalue()

    def _datasets(self) -> dict[str, "Dataset"]:
        names = {dim: [str(name) for name in each] for dim, each in self.names.items()}
        return {name: _dataset(group, names, {}) for name, group in self.groups.items()}


def datasets(groups: Groups, fit: Fit, features: Sequence = ()) -> dict[str, "Dataset"]:
    """Make a dataset of each group, with names along the axes that have any."""
    classes = fit.classes
    names: dict[str, Sequence | np.ndarray] = {
        "class": classes if classes.dtype.kind in "iuf" else classes.astype(str),
        **dict.fromkeys(["description", "tag", "previous"], classes.astype(str)),
        "domain": fit.domains.cells.astype(str),
        "grouping": fit.domains.groupings,
        "feature": features,
    }
    return {name: _dataset(group, names, fit.calibration) for name, group in groups.items()}


def for_arviz(groups: dict[str, "Dataset"]) -> ArvizData:
    """Gather datasets in the container that the installed ArviZ takes."""
    if _is_old_arviz():
        import arviz

        return arviz.InferenceData(**groups)  # type: ignore[arg-type, return-value]
    import xarray

    return xarray.DataTree.from_dict(groups)


def loo(groups: dict[str, "Dataset"]) -> "ELPDData":
    """Run `az.loo`, but give a Pareto k of zero to the rows whose weights are all but equal."""
    import arviz

    pointwise = groups["log_likelihood"]["y"]
    by_draw = flat(pointwise.to_numpy())
    log_weights, k = smoothed_weights(by_draw)
    by_row = pointwise.isel(chain=0, draw=0, drop=True).copy(data=k)
    with warnings.catch_warnings(action="ignore"):  # the true alarms are raised below
        if _is_old_arviz():
            result = arviz.loo(for_arviz(groups), pointwise=True, reff=1.0)
            result["pareto_k"] = result["pareto_k"].where(~has_even_weights(by_draw), 0)
            result["warning"] = bool((result["pareto_k"] > result["good_k"]).any())
        else:
            weights = pointwise.copy(data=log_weights.reshape(pointwise.shape))
            options: dict[str, Any] = {"log_weights": weights, "pareto_k": by_row}
            result = arviz.loo(for_arviz(groups), pointwise=True, reff=1.0, **options)
    if bad := int((result.pareto_k > result.good_k).sum()):
        warn_of(
            f"{bad} of the {len(k)} labels sway the draws too much to be left out of them (Pareto "
            f"k above {result.good_k:.2f}). Check the result on held-out rows."
        )
    return result


def _is_old_arviz() -> bool:
    return version("arviz").startswith("0.")


def _dataset(
    group: Group, names: Mapping[str, Sequence | np.ndarray], factors: Mapping[str, object]
) -> "Dataset":
    import xarray

    variables = group.variables
    dataset = xarray.Dataset(
        {
            name: (each.dims, each.values, {"point_estimate": _POINT} if each.is_point else {})
            for name, each in variables.items()
        }
    )
    names = {**names, **{v.dims[-1]: list(v.names) for v in variables.values() if v.names}}
    # From the end, since with two classes the logistic model has only the log odds of the second.
    coords = {
        dim: names.get(str(dim), np.arange(size))[-size:] for dim, size in dataset.sizes.items()
    }
    calibration = "The fit's factors apply" if group.is_calibrated else "No factor applies"
    attrs = {
        "inference_library": "stanal",
        "inference_library_version": __version__,
        **group.provenance._asdict(),
        "point_estimates": ", ".join(n for n, each in variables.items() if each.is_point) or "none",
        "calibration": f"{calibration} to this group" if factors else "none",
        **{f"calibration_{name}": value for name, value in factors.items()},
    }
    return dataset.assign_coords(coords).assign_attrs(attrs)
