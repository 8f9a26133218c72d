"""Run a sentence encoder, with ONNX Runtime or with sentence-transformers."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from stanal import cores
from stanal.arrays import unit
from stanal.errors import InputError
from stanal.features.encoder_files import (
    LIBRARY,
    LONGEST,
    ONNX,
    POOLINGS,
    USUAL_WINDOW,
    EncoderSettings,
    Home,
    file_digests,
    find_home,
    missing_extra,
    onnx_reading,
    pieces,
    prompt,
    settings,
    without_telemetry,
)

_AT_ONCE = 512  # tokens
_CHARACTERS_A_TOKEN = 40  # far more than any has
# In the exports of BERT and its like, the name of what each layer hands to the next.
_LAYER_OUTPUT = re.compile(
    r"/layer\.\d+/(output/LayerNorm|output_layer_norm)/(Add_1|LayerNormalization)_output_0$"
)


@dataclass(frozen=True)
class Encoder(ABC):
    """A sentence encoder, with its files and its settings."""

    home: Home
    reading: EncoderSettings

    @cached_property
    def digest(self) -> str:
        """Equal for encoders that give the same vectors."""
        reading = json.dumps(list(self.reading.to_record().values())).encode()
        return hashlib.sha256(b"".join([reading, *self.sums])).hexdigest()

    @property
    @abstractmethod
    def sums(self) -> list[bytes]:
        """A checksum of each of its files."""

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Give each text's unit vector. A long text's is a weighted mean of its pieces'."""
        with self.running():
            cut = [self._pieces(text[:LONGEST].encode(errors="replace").decode()) for text in texts]
            vectors = _unit(self._vectors([piece for parts in cut for piece, _ in parts]))
        by_text = np.split(vectors, np.cumsum([len(parts) for parts in cut])[:-1])
        return [
            some[0] if len(parts) == 1 else _unit([tokens for _, tokens in parts] @ some)
            for parts, some in zip(cut, by_text, strict=True)
        ]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Turn any error of the encoder's libraries, in this block, into a message."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # the libraries' errors have no common base
            raise InputError(
                f"The encoder {self.home.source} does not run ({error}). Check that it is a "
                "sentence encoder; if it is one, download it again."
            ) from error

    @property
    @abstractmethod
    def window(self) -> int:
        """How many tokens it reads at once."""

    @abstractmethod
    def token_ids(self, text: str, framed: bool = True) -> list[int]:
        """Number a text's tokens: if `framed`, with those that open and close a text."""

    @abstractmethod
    def middle_states(self, texts: list[list[int]]) -> list[np.ndarray]:
        """Give the mean of the `middle_layers` at each token of each text."""

    @abstractmethod
    def _pieces(self, text: str) -> list[tuple[str, int]]:
        """Split a text into parts that it can read at once, and count the tokens of each."""

    @abstractmethod
    def _vectors(self, texts: list[str]) -> np.ndarray: ...


class OnnxEncoder(Encoder):
    """An encoder that ONNX Runtime runs."""

    @cached_property
    def sums(self) -> list[bytes]:
        return file_digests(self.home.onnx_files())

    def _pieces(self, text: str) -> list[tuple[str, int]]:
        window = self.reading.window
        if self.reading.whole:
            return pieces(text.strip(), lambda piece: len(self._ids(piece)), window)
        return [(" ".join(text.split())[: window * _CHARACTERS_A_TOKEN], window)]

    @property
    def window(self) -> int:
        return self.reading.window

    def token_ids(self, text: str, framed: bool = True) -> list[int]:
        text = text.lower() if self.reading.lower_case else text
        return list(self._tokenizer.encode(text, add_special_tokens=framed).ids)

    def middle_states(self, texts: list[list[int]]) -> list[np.ndarray]:
        return _by_length(partial(_mean_output, self._middle_session), texts, cores.threads())

    def _vectors(self, texts: list[str]) -> np.ndarray:
        pooled = partial(self._pooled, self._session)
        return np.array(_by_length(pooled, list(map(self._ids, texts)), cores.threads()))

    def _pooled(self, session: Any, ids: np.ndarray) -> np.ndarray:
        states = _outputs(session, ids)[0]
        return POOLINGS[self.reading.pooling](states) if states.ndim == 3 else states

    def _ids(self, text: str) -> list[int]:
        return self.token_ids(self.reading.prompt + text)

    @cached_property
    def _session(self) -> Any:
        return self._open(self.home.network())

    @cached_property
    def _middle_session(self) -> Any:
        """The network as far as its middle layers, or to its end if it does not name them."""
        if not find_spec("onnx"):
            raise missing_extra(ONNX, "Token vectors need")
        import onnx

        network = onnx.load(self.home.network(), load_external_data=False)
        graph = network.graph
        layers = [name for node in graph.node for name in node.output if _LAYER_OUTPUT.search(name)]
        wanted = middle_layers(layers) or [graph.output[0].name]
        for name in wanted:
            graph.value_info.add(name=name).type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        cut = onnx.utils.Extractor(network).extract_model([i.name for i in graph.input], wanted)
        return self._open(cut.SerializeToString())

    def _open(self, network: Path | bytes) -> Any:
        with without_telemetry():
            import onnxruntime

        data = self.home.onnx_files()[2:]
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
    """An encoder that sentence-transformers runs."""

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

    @property
    def window(self) -> int:
        return min(self._model.max_seq_length, USUAL_WINDOW)

    def token_ids(self, text: str, framed: bool = True) -> list[int]:
        return self._model.tokenizer(text, add_special_tokens=framed, verbose=False)["input_ids"]

    def middle_states(self, texts: list[list[int]]) -> list[np.ndarray]:
        import torch

        network = self._model[0].auto_model.eval()

        @torch.inference_mode()
        def states(ids: np.ndarray) -> np.ndarray:
            output = network(torch.as_tensor(ids, device=network.device), output_hidden_states=True)
            layers = middle_layers(list(output.hidden_states[1:]))
            return torch.stack(layers).float().mean(dim=0).cpu().numpy()

        return _by_length(states, texts, threads=1)  # PyTorch has its own

    @cached_property
    def _model(self) -> Any:
        with without_telemetry():
            from sentence_transformers import SentenceTransformer

        return SentenceTransformer(str(self.home.folder), local_files_only=True)


@lru_cache(2)
def open_encoder(
    name: str, revision: str | None = None, reading: EncoderSettings | None = None
) -> Encoder:
    """Open an encoder, with a stored model's way of reading or else with its own."""
    home = find_home(name, revision, reading.runner if reading else None)
    if reading is None and home.runner() == ONNX:
        reading = onnx_reading(home.folder, name)
    reading = reading or EncoderSettings(LIBRARY, prompt(home.folder, name))
    if not find_spec("onnxruntime" if reading.runner == ONNX else "sentence_transformers"):
        raise missing_extra(reading.runner, f"The encoder {home.source} needs")
    return (OnnxEncoder if reading.runner == ONNX else LibraryEncoder)(home, reading)


@lru_cache(2)
def open_first_format(name: str, revision: str | None, digest: str) -> Encoder | None:
    """Open the encoder as a model file of format 1 read it, or give None if it has changed.

    Such a file has no reading. Its checksum covers the tokenizer, the network and the pooling.
    """
    home = find_home(name, revision, ONNX)
    truncation = settings(home.folder / "tokenizer.json").get("truncation") or {}
    window = truncation.get("max_length", USUAL_WINDOW)
    for code, pooling in enumerate(["mean", "cls"]):
        reading = EncoderSettings(ONNX, pooling=pooling, window=window, whole=False)
        encoder = open_encoder(name, revision, reading)
        if hashlib.sha256(b"".join([bytes([code]), *encoder.sums[:2]])).hexdigest() == digest:
            return encoder
    return None


def middle_layers(layers: list) -> list:
    """Pick the layers from half to three quarters of the way up, which say most of a word."""
    return layers[max(len(layers) // 2 - 1, 0) : max(len(layers) * 3 // 4, 1)]


def _by_length(
    run: Callable[[np.ndarray], np.ndarray], texts: list[list[int]], threads: int
) -> list[np.ndarray]:
    """Run a network on texts, those of equal length together. Padding would change the rounding."""
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    batches = []
    for length, group in groupby(order, lambda row: len(texts[row])):
        ids = np.array([texts[row] for row in group], dtype=np.int64)
        batches += np.array_split(ids, min(1 + len(ids) * length // _AT_ONCE, len(ids)))
    with ThreadPoolExecutor(threads) as pool:
        outputs = [each for batch in pool.map(run, batches) for each in batch]
    return [outputs[place] for place in np.argsort(order)]


def _outputs(session: Any, ids: np.ndarray) -> list[np.ndarray]:
    feeds = {
        "input_ids": ids,
        "attention_mask": 0 * ids + 1,
        "token_type_ids": 0 * ids,
        "position_ids": 0 * ids + np.arange(ids.shape[1]),
    }
    return session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})


def _mean_output(session: Any, ids: np.ndarray) -> np.ndarray:
    states = np.mean(_outputs(session, ids), axis=0)
    if states.ndim != 3:
        raise ValueError("it gives a vector for a whole text, and none for each token")
    return states


def _unit(vectors: np.ndarray) -> np.ndarray:
    return unit(vectors).astype("f4")
