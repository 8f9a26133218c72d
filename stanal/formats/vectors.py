"""Read the user's own embeddings."""

from pathlib import Path

import numpy as np

from stanal.errors import InputError, unreadable

_CURE = "Save a row of numbers for each row of the data, in their order, with numpy.save."


def read_vectors(path: Path, rows: int) -> np.ndarray:
    """Read a .npy file that has a finite vector for each of so many rows."""
    try:
        with path.open("rb") as file:
            vectors = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers. {_CURE}") from error
    if vectors.ndim != 2 or len(vectors) != rows or not vectors.shape[1]:
        raise InputError(f"{path} has the shape {vectors.shape}, for {rows:,} rows. {_CURE}")
    if vectors.dtype.kind not in "fiu":
        raise InputError(f"{path} holds values of the type {vectors.dtype}. {_CURE}")
    if (faulty := ~np.isfinite(vectors).all(axis=1)).any():
        raise InputError(f"{path} has NaN or infinity in row {faulty.argmax()}, from 0. Mend it.")
    return vectors
