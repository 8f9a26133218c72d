"""Run a sentence encoder, with ONNX Runtime or with sentence-transformers."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from itertools import groupby
from typing import Any

import joblib
import numpy as np

from stanal.arrays import unit
from stanal.errors import InputError
from stanal.features.encoder_files import Home, file_digests, find_home, missing_extra
from stanal.features.reading import (
    LIBRARY,
    LONGEST,
    ONNX,
    POOLINGS,
    USUAL_WINDOW,
    Reading,
    onnx_reading,
    pieces,
    prompt,
    settings,
)

_AT_ONCE = 512  # tokens
_CHARACTERS_A_TOKEN = 40  # far more than any has


@dataclass(frozen=True)
class Encoder(ABC):
    home: Home
    reading: Reading

    @cached_property
    def digest(self) -> str:
        """Equal for encoders that give the same vectors."""
        return hashlib.sha256(b"".join([json.dumps(self.reading).encode(), *self.sums])).hexdigest()

    @property
    @abstractmethod
    def sums(self) -> list[bytes]:
        """A checksum of each of its files."""

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Unit vectors. A long text's is the mean of its pieces', weighted by their tokens."""
        try:
            cut = [self._pieces(text[:LONGEST].encode(errors="replace").decode()) for text in texts]
            vectors = _unit(self._vectors([piece for parts in cut for piece, _ in parts]))
        except InputError:
            raise
        except Exception as error:  # the libraries' errors have no common base
            raise InputError(
                f"The encoder {self.home.source} does not run ({error}). Check that it is a "
                "sentence encoder; if it is one, download it again."
            ) from error
        own = np.split(vectors, np.cumsum([len(parts) for parts in cut])[:-1])
        return [
            some[0] if len(parts) == 1 else _unit([tokens for _, tokens in parts] @ some)
            for parts, some in zip(cut, own, strict=True)
        ]

    @abstractmethod
    def _pieces(self, text: str) -> list[tuple[str, int]]:
        """Parts of the text that it can read at once, and the tokens in each."""

    @abstractmethod
    def _vectors(self, texts: list[str]) -> np.ndarray: ...


class OnnxEncoder(Encoder):
    @cached_property
    def sums(self) -> list[bytes]:
        return file_digests(self.home.onnx_files())

    def _pieces(self, text: str) -> list[tuple[str, int]]:
        window = self.reading.window
        if self.reading.whole:
            return pieces(text.strip(), lambda piece: len(self._ids(piece)), window)
        return [(" ".join(text.split())[: window * _CHARACTERS_A_TOKEN], window)]

    def _vectors(self, texts: list[str]) -> np.ndarray:
        """Only texts of equal length run together. Padding would change how each is rounded."""
        tokens = [self._ids(text) for text in texts]
        order = sorted(range(len(texts)), key=lambda row: len(tokens[row]))
        batches = []
        for length, group in groupby(order, lambda row: len(tokens[row])):
            ids = np.array([tokens[row] for row in group], dtype=np.int64)
            batches += np.array_split(ids, min(1 + len(ids) * length // _AT_ONCE, len(ids)))
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            vectors = np.vstack(list(pool.map(partial(self._pooled, self._session), batches)))
        return vectors[np.argsort(order)]

    def _pooled(self, session: Any, ids: np.ndarray) -> np.ndarray:
        feeds = {
            "input_ids": ids,
            "attention_mask": 0 * ids + 1,
            "token_type_ids": 0 * ids,
            "position_ids": 0 * ids + np.arange(ids.shape[1]),
        }
        states = session.run(None, {i.name: feeds[i.name] for i in session.get_inputs()})[0]
        return POOLINGS[self.reading.pooling](states) if states.ndim == 3 else states

    def _ids(self, text: str) -> list[int]:
        text = self.reading.prompt + text
        return list(self._tokenizer.encode(text.lower() if self.reading.lower_case else text).ids)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        _, network, *data = self.home.onnx_files()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # It will not follow the links by which the hub's cache holds such files.
        contents = [np.memmap(path, np.uint8, "c") for path in data]
        if data:
            names, sizes = [path.name for path in data], [len(each) for each in contents]
            options.add_external_initializers_from_files_in_memory(names, contents, sizes)
        return onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])

    @cached_property
    def _tokenizer(self) -> Any:
        import tokenizers

        limit = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
        truncation = None if self.reading.whole else limit | {"max_length": self.reading.window}
        recipe = settings(self.home.folder / "tokenizer.json")
        recipe |= {"padding": None, "truncation": truncation}
        tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(recipe))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0


class LibraryEncoder(Encoder):
    @cached_property
    def sums(self) -> list[bytes]:
        revision = self.home.revision
        return [revision.encode()] if revision else file_digests(self.home.library_files())

    def _pieces(self, text: str) -> list[tuple[str, int]]:
        tokenizer, window = self._model.tokenizer, self._model.max_seq_length
        if not (callable(tokenizer) and window and np.isfinite(window)):  # static word vectors
            return [(text, 1)]

        def count(piece: str) -> int:
            return len(tokenizer(self.reading.prompt + piece, verbose=False)["input_ids"])

        return pieces(text.strip(), count, window)

    def _vectors(self, texts: list[str]) -> np.ndarray:
        return self._model.encode(texts, prompt=self.reading.prompt, show_progress_bar=False)

    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(str(self.home.folder), local_files_only=True)


@lru_cache(2)
def open_encoder(name: str, revision: str | None = None, reading: Reading | None = None) -> Encoder:
    """With the reading that a stored model gives, or else with the encoder's own."""
    home = find_home(name, revision, reading.runner if reading else None)
    if reading is None and home.runner() == ONNX:
        reading = onnx_reading(home.folder, name)
    reading = reading or Reading(LIBRARY, prompt(home.folder, name))
    if not find_spec("onnxruntime" if reading.runner == ONNX else "sentence_transformers"):
        raise missing_extra(reading.runner, f"The encoder {home.source} needs")
    return (OnnxEncoder if reading.runner == ONNX else LibraryEncoder)(home, reading)


@lru_cache(2)
def open_first_format(name: str, revision: str | None, digest: str) -> Encoder | None:
    """The encoder as a model file of format 1 read it, or None if its files have changed.

    Such a file has no reading. Its checksum covers the tokenizer, the network and the pooling.
    """
    home = find_home(name, revision, ONNX)
    truncation = settings(home.folder / "tokenizer.json").get("truncation") or {}
    window = truncation.get("max_length", USUAL_WINDOW)
    for code, pooling in enumerate(["mean", "cls"]):
        reading = Reading(ONNX, pooling=pooling, window=window, whole=False)
        encoder = open_encoder(name, revision, reading)
        if hashlib.sha256(b"".join([bytes([code]), *encoder.sums[:2]])).hexdigest() == digest:
            return encoder
    return None


def _unit(vectors: np.ndarray) -> np.ndarray:
    return unit(vectors).astype("f4")
