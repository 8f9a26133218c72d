"""The model file: NetCDF with ArviZ's groups, and a group `stanal` for all that predicts."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stanal.arrays import Arrays, Json
from stanal.errors import InputError, unreadable

if TYPE_CHECKING:
    from xarray import Dataset

FORMAT = 5
_HDF5 = b"\x89HDF\r\n\x1a\n"
_GROUP = "stanal"
_SEAL = b"\nstanal sha256 "  # then the digest of all before it. HDF5 ignores what follows.


class Contents(NamedTuple):
    """All that predicts."""

    description: Json
    arrays: Arrays


def format_model(model: Contents, groups: Mapping[str, "Dataset"]) -> bytes:
    """Write a model's contents and ArviZ's groups as one NetCDF file, sealed by a checksum."""
    import xarray

    text = json.dumps(model.description, default=_plain).encode()
    contents = {**model.arrays, "description": np.frombuffer(text, np.uint8)}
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
    return buffer.getvalue() + _SEAL + _digest(buffer.getvalue())


def is_model(content: bytes) -> bool:
    """Tell whether a file looks like a model file, even one that is damaged or cut off."""
    return content.startswith(_HDF5) and _GROUP.encode() in content and b"format_version" in content


def read_model(path: Path) -> tuple[Contents, int]:
    """Give the contents that were written, and their format version."""
    damaged = InputError(f"{path} is cut off or damaged. Copy it again, or fit the model again.")
    try:
        with path.open("rb") as file:
            content = file.read(len(_HDF5))
            content += file.read() if content == _HDF5 else b""
    except OSError as error:
        raise unreadable(path, error) from error
    if not content.startswith(_HDF5):
        raise damaged if _HDF5.startswith(content) else _foreign(path)
    body, sealed, digest = content.rpartition(_SEAL)
    if sealed and len(digest) <= 64 and digest != _digest(body):
        raise damaged
    try:
        arrays, version = _arrays(content, path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # h5py's errors have no common base
        raise damaged from error
    # HDF5 can loop for ever in a damaged heap of texts, so it is not asked for the attribute.
    if _checksum(arrays).encode() not in content:
        raise damaged
    return Contents(json.loads(arrays.pop("description").tobytes()), arrays), version


def _arrays(content: bytes, path: Path) -> tuple[dict[str, np.ndarray], int]:
    import h5py

    # Not a BytesIO: HDF5 holds on to one that it could not open, and then crashes at exit.
    with h5py.File.in_memory(content) as file:
        if _GROUP not in file or "format_version" not in file[_GROUP].attrs:
            raise _foreign(path)
        version = int(np.ravel(file[_GROUP].attrs["format_version"])[0])
        if version > FORMAT:
            raise InputError(
                f"{path} has format version {version}, from a newer stanal; this one reads up to "
                f"{FORMAT}. Upgrade stanal."
            )
        items = file[_GROUP].items()
        return {name: item[()] for name, item in items if not item.is_scale}, version


def _foreign(path: Path) -> InputError:
    return InputError(
        f"{path} is not a stanal model file. Name one made by `stanal fit` or by `model.save`."
    )


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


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
