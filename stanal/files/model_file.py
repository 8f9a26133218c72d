"""The model file: NetCDF with ArviZ's groups, and a group `stanal` for all that predicts."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stanal.arrays import Json
from stanal.errors import InputError
from stanal.files.atomic import write_bytes

if TYPE_CHECKING:
    from xarray import Dataset

FORMAT = 2
_HDF5 = b"\x89HDF\r\n\x1a\n"
_GROUP = "stanal"


def write_model(
    path: Path,
    description: Json,
    arrays: Mapping[str, np.ndarray],
    groups: Mapping[str, "Dataset"],
) -> None:
    import xarray

    text = json.dumps(description, default=_plain).encode()
    contents = {**arrays, "description": np.frombuffer(text, np.uint8)}
    ours = xarray.Dataset(
        {
            name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
            for name, array in contents.items()
        },
        attrs={"format_version": FORMAT, "sha256": _checksum(contents)},
    )
    for variable in ours.data_vars.values():
        if variable.size > 1000:
            variable.encoding.update(zlib=True, complevel=1, shuffle=True)
    buffer = io.BytesIO()  # HDF5 does not recover from a full disk, so it never touches the disk
    xarray.DataTree.from_dict({**groups, _GROUP: ours}).to_netcdf(buffer, engine="h5netcdf")
    write_bytes(path, buffer.getbuffer())


def read_model(path: Path) -> tuple[Json, dict[str, np.ndarray]]:
    """Return the description and the arrays that `write_model` was given."""
    import h5py

    foreign = InputError(
        f"{path} is not a stanal model file. Name one made by `stanal fit` or by `model.save`."
    )
    damaged = InputError(f"{path} is cut off or damaged. Copy it again, or fit the model again.")
    try:
        with path.open("rb") as file:
            start = file.read(len(_HDF5))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if start != _HDF5:
        raise damaged if _HDF5.startswith(start) else foreign
    try:
        # As a stream, HDF5 neither locks it nor minds that ArviZ may have it open.
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            if _GROUP not in file or "format_version" not in file[_GROUP].attrs:
                raise foreign
            group = file[_GROUP]
            version = int(np.ravel(group.attrs["format_version"])[0])
            if version > FORMAT:
                raise InputError(
                    f"{path} has format version {version}, from a newer stanal; this one reads "
                    f"up to {FORMAT}. Upgrade stanal."
                )
            arrays = {name: item[()] for name, item in group.items() if not item.is_scale}
            recorded = np.ravel(group.attrs["sha256"]).astype(str)[0]
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        raise damaged from error
    if recorded != _checksum(arrays):
        raise damaged
    return json.loads(arrays.pop("description").tobytes()), arrays


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(np.asarray(arrays[name]).tobytes())
    return digest.hexdigest()


def _plain(value: object) -> object:
    if hasattr(value, "toarray"):
        return value.toarray()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset | range):
        return sorted(value)
    raise InputError(
        f"{value!r} cannot go in a model file. Use texts, numbers or booleans for the classes "
        "and the settings."
    )
