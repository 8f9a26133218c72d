"""Sentence embeddings from an ONNX encoder, kept on disk so that each text is encoded once."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from tqdm.auto import tqdm

from stanal.errors import InputError
from stanal.features.encoder import Encoder, open_encoder
from stanal.folders import cache_folder
from stanal.messages import bars_wanted, log

DEFAULT = "Xenova/all-MiniLM-L6-v2"
_STEP = 256  # texts encoded between writes to the cache


class Embeddings(TransformerMixin, BaseEstimator):
    """Texts as unit vectors, by a sentence encoder named on the Hugging Face hub or in a folder."""

    def __init__(self, encoder: str = DEFAULT) -> None:
        self.encoder = encoder

    def fit(self, X: Any = None, y: None = None) -> Self:
        encoder = open_encoder(str(self.encoder))
        found = {"source": encoder.source, "revision": encoder.revision, "sum": encoder.digest}
        self.adopt({**found, "width": len(encoder.encode(["a"])[0])})
        return self

    def adopt(self, learned: dict[str, Any]) -> None:
        """Take up which encoder `fit` found, as plain values."""
        self.learned_ = learned

    def transform(self, X: Sequence[str]) -> np.ndarray:
        encoder = open_encoder(self.learned_["source"], self.learned_["revision"])
        if encoder.digest != self.learned_["sum"]:
            raise InputError(
                f"The encoder {encoder.source} is not the one that the model was fitted with. "
                "Restore its files, or fit the model again."
            )
        keys = [hashlib.sha256(json.dumps(str(text)).encode()).digest()[:16] for text in X]
        vectors = _vectors(encoder, dict(zip(keys, X, strict=True)))
        return np.array([vectors[key] for key in keys], float).reshape(-1, self.learned_["width"])

    def get_feature_names_out(self, input_features: None = None) -> np.ndarray:
        return np.array([f"(embedding {n})" for n in range(self.learned_["width"])], dtype=object)


def _vectors(encoder: Encoder, texts: dict[bytes, str]) -> dict[bytes, np.ndarray]:
    path = cache_folder() / "embeddings" / f"{encoder.digest[:24]}.sqlite"
    vectors = _recall(path, list(texts))
    missing = sorted((key for key in texts if key not in vectors), key=lambda key: len(texts[key]))
    if len(missing) > _STEP:
        log.info(f"Encoding {len(missing):,} texts with {encoder.source} (once for each text)...")
    hidden = len(missing) <= _STEP or not bars_wanted()
    with tqdm(total=len(missing), unit="text", disable=hidden, leave=False) as bar:
        for start in range(0, len(missing), _STEP):
            keys = missing[start : start + _STEP]
            fresh = dict(zip(keys, encoder.encode([texts[key] for key in keys]), strict=True))
            _keep(path, fresh)
            vectors |= fresh
            bar.update(len(keys))
    return vectors


def _recall(path: Path, keys: list[bytes]) -> dict[bytes, np.ndarray]:
    """A cache that is absent, busy or damaged costs time, and nothing else."""
    found = {}
    try:
        with closing(sqlite3.connect(path, timeout=30)) as cache:
            for key in keys:
                row = cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()
                if row and row[0][:4] == _check(row[0][4:]):
                    found[key] = np.frombuffer(row[0][4:], "<f4")
    except sqlite3.OperationalError:
        pass
    except sqlite3.DatabaseError:
        with suppress(OSError):
            path.unlink()
    return found


def _keep(path: Path, vectors: dict[bytes, np.ndarray]) -> None:
    contents = {key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
    with suppress(OSError, sqlite3.Error):
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30)) as cache, cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            cache.executemany(
                "REPLACE INTO vectors VALUES (?, ?)",
                [(key, _check(content) + content) for key, content in contents.items()],
            )


def _check(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:4]
