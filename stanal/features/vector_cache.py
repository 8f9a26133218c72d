"""Vectors on disk. A cache that is absent, busy or damaged costs time, and nothing else."""

import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import diskcache
import numpy as np


class _BytesOnly(diskcache.Disk):
    def fetch(self, mode: int, filename: str | None, value: object, read: bool) -> object:
        """As the database has it. Nothing in a cache is ever unpickled."""
        return value


def recall(folder: Path, keys: list[bytes], dtype: str) -> dict[bytes, np.ndarray]:
    found = {}
    with _tolerantly(folder), _open(folder) as cache:
        for key in keys:
            entry = cache.get(key)
            if isinstance(entry, bytes) and entry == _with_checksum(entry[4:]):
                found[key] = np.frombuffer(entry[4:], dtype)
    return found


def keep(folder: Path, vectors: dict[bytes, np.ndarray]) -> None:
    with _tolerantly(folder), _open(folder) as cache, cache.transact():
        for key, vector in vectors.items():
            cache[key] = _with_checksum(vector.tobytes())


def _open(folder: Path) -> diskcache.Cache:
    in_database = {"disk": _BytesOnly, "disk_min_file_size": 1 << 30}
    return diskcache.Cache(folder, timeout=30, eviction_policy="none", **in_database)


@contextmanager
def _tolerantly(folder: Path) -> Iterator[None]:
    try:
        with suppress(OSError, sqlite3.OperationalError, diskcache.Timeout):
            yield
    except sqlite3.DatabaseError:  # damaged
        shutil.rmtree(folder, ignore_errors=True)


def _with_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little") + content
