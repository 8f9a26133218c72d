"""Features on disk. A cache that is absent, full, busy or damaged costs time, and nothing else."""

import hashlib
import io
import os
import shutil
import sqlite3
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import diskcache
import numpy as np
import scipy
from scipy import sparse

from stanal.arrays import Arrays
from stanal.environment import private_folder
from stanal.errors import InputError

_FEWEST_ROWS = 250  # of a pool whose features are worth keeping
_NOT_DAMAGE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
)
Entries = dict[bytes, bytes]


class Store(NamedTuple):
    """A part of the cache, which only its owner can read."""

    folder: str
    gigabytes: float  # past which the oldest entries go
    subfolder: str = ""

    def remembered(
        self, keys: Sequence[bytes], make: Callable[[list[bytes]], Iterable[Entries]]
    ) -> Entries:
        """Give the entry of each key. `make` gives those that are missing, a few at a time."""
        entries = {}
        with self._tolerantly(), self._open() as store:
            for key in keys:
                with suppress(TypeError, zlib.error):  # it is absent, or fails zlib's checksum
                    entries[key] = zlib.decompress(store.get(key))
        missing = [key for key in keys if key not in entries]
        for fresh in make(missing) if missing else ():
            entries |= fresh
            with self._tolerantly(), self._open() as store:
                with store.transact():
                    for key, content in fresh.items():
                        if len(content) < store.size_limit:
                            store[key] = zlib.compress(content, level=0)
                store.cull()
        return entries

    def _open(self) -> diskcache.Cache:
        setting = os.environ.get("STANAL_CACHE_GB") or str(self.gigabytes)
        if not setting.replace(".", "", 1).isdecimal():
            raise InputError(f"STANAL_CACHE_GB must be a number such as 2 or 0.5, not {setting!r}.")
        bound = {
            "size_limit": int(float(setting) * 1e9),
            "eviction_policy": "least-recently-stored",
        }
        folder = private_folder(self.folder) / self.subfolder
        folder.mkdir(0o700, exist_ok=True)
        if not (database := folder / diskcache.core.DBNAME).exists():
            database.touch(0o600)  # SQLite gives its other files the mode of this one
        return diskcache.Cache(folder, 30, _PrivateBytes, disk_min_file_size=1 << 20, **bound)

    @contextmanager
    def _tolerantly(self) -> Iterator[None]:
        """Pass over a cache that cannot be used just now, and delete one that is damaged."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # a damaged setting can make diskcache raise anything
            is_whole = getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE
            if not (is_whole or isinstance(error, OSError | diskcache.Timeout)):
                shutil.rmtree(private_folder(self.folder) / self.subfolder, ignore_errors=True)


class _PrivateBytes(diskcache.Disk):
    def store(self, *arguments: Any, **options: Any) -> tuple:
        stored = _, _, filename, _ = super().store(*arguments, **options)
        for part in [Path(filename), *Path(filename).parents] if filename else ():
            path = Path(self._directory, part)
            path.chmod(path.stat().st_mode & 0o700)
        return stored

    def fetch(self, mode: int, filename: str | None, value: object, read: bool) -> object:
        """Read an entry as bytes. Nothing in a cache is ever unpickled."""
        is_file = mode == diskcache.core.MODE_BINARY
        return super().fetch(mode, filename, value, read) if is_file else value


def pool_features(
    rows: int, inputs: Iterable[bytes | np.ndarray], make: Callable[[], Arrays]
) -> Arrays:
    """Give what `make` does for a pool of so many rows. It must depend on nothing but `inputs`."""
    if rows < _FEWEST_ROWS:
        return make()

    def archive(keys: list[bytes]) -> Iterator[Entries]:
        content = io.BytesIO()
        np.savez(content, **make())  # type: ignore[arg-type]
        yield {keys[0]: content.getvalue()}

    key = _digest([_VERSION, _digest(inputs)])
    return dict(np.load(io.BytesIO(Store("pools", 1).remembered([key], archive)[key])))


def sparse_parts(X: sparse.csr_array) -> dict[str, np.ndarray]:
    """Give the arrays that a sparse matrix consists of, by name."""
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": np.array(X.shape)}


def sparse_from(parts: Arrays) -> sparse.csr_array:
    """Rebuild a sparse matrix from its `sparse_parts`."""
    rows, columns = parts["shape"]
    return sparse.csr_array((parts["data"], parts["indices"], parts["indptr"]), (rows, columns))


def _digest(parts: Iterable[bytes | np.ndarray]) -> bytes:
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(part if isinstance(part, bytes) else part.tobytes()).digest())
    return whole.digest()


def _version() -> bytes:
    """Hash all the code that makes features, so that a change to it empties the cache."""
    here = Path(__file__).parent
    files = sorted([*here.glob("*.py"), *here.parent.glob("*.py")])
    libraries = repr([sys.version, *(each.__version__ for each in (np, scipy))])
    return _digest([libraries.encode(), *(file.read_bytes() for file in files)])


_VERSION = _version()  # now, since an upgrade may change the files under a running process
