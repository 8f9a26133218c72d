"""A hash of values that depends on what they hold, and not on how they came to be."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
from scipy import sparse

import stanal
from stanal.engine.source import SOURCES


def fingerprint(value: object) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(len(piece).to_bytes(8, "little"))
        digest.update(piece)
    return digest.hexdigest()[:24]


def code_fingerprint() -> str:
    """Of stanal's Python and Stan sources. The version number stays the same as they change."""
    package = Path(stanal.__file__).parent
    files = {path.relative_to(package): path for path in package.rglob("*.py")}
    files |= {path.relative_to(SOURCES): path for path in SOURCES.rglob("*.*")}
    return fingerprint({name.as_posix(): path.read_text("utf-8") for name, path in files.items()})


def _pieces(value: object) -> Iterator[bytes]:
    """A pickle would also record which equal strings happen to be the same object."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | bytes | type | None):
        yield ascii(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, np.ndarray):
        yield from _pieces(value.tolist())
    elif isinstance(value, list | tuple) and all(type(item) is str for item in value):
        yield ascii(list(value)).encode()
    elif isinstance(value, list | tuple):
        yield b"%d items" % len(value)
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, frozenset):
        yield from _pieces(sorted(value))
    elif isinstance(value, Mapping):
        yield from _pieces(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, sparse.sparray | sparse.spmatrix):
        rows = value.tocsr()
        yield from _pieces((rows.shape, rows.data, rows.indices, rows.indptr))
    elif hasattr(value, "get_params"):
        yield from _pieces((type(value), value.get_params(deep=False)))
        with suppress(OSError, TypeError):  # a user's own class, unless it was typed at a prompt
            yield inspect.getsource(type(value)).encode()
    else:
        yield joblib.hash(value, hash_name="sha1").encode()
