"""Find a sentence encoder on the hub or in a folder, and run it with ONNX Runtime."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from stanal.errors import InputError
from stanal.messages import log

_NETWORKS = ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_LONGEST = 256  # tokens, where the tokenizer sets no limit of its own
_AT_ONCE = 512  # tokens
_CHARACTERS_A_TOKEN = 40  # far more than any has; the rest of a text need not be tokenized


@dataclass(frozen=True)
class Encoder:
    source: str  # a hub name or an absolute folder
    revision: str | None
    tokenizer: Path
    network: Path
    first_token: bool  # whether that stands for the text, and not the mean of all

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(bytes([self.first_token]))
        for path in (self.tokenizer, self.network):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Only texts of equal length run together. Padding would change how each is rounded."""
        try:
            tokens = [self._tokenize(text) for text in texts]
            order = sorted(range(len(texts)), key=lambda row: len(tokens[row]))
            batches = []
            for length, group in groupby(order, lambda row: len(tokens[row])):
                ids = np.array([tokens[row] for row in group], dtype=np.int64)
                batches += np.array_split(ids, min(1 + len(ids) * length // _AT_ONCE, len(ids)))
            with ThreadPoolExecutor(joblib.cpu_count()) as pool:
                vectors = np.vstack(list(pool.map(partial(self._embed, self._session), batches)))
        except Exception as error:  # the two libraries' errors have no common base
            raise InputError(
                f"The encoder {self.source} does not run ({error}). Use a BERT-style sentence "
                "encoder exported to ONNX; if this is one, download it again."
            ) from error
        return list(vectors[np.argsort(order)])

    def _embed(self, session: Any, ids: np.ndarray) -> np.ndarray:
        feeds = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        states = session.run(None, {i.name: feeds[i.name] for i in session.get_inputs()})[0]
        if states.ndim == 3:  # a state for each token
            states = states[:, : 1 if self.first_token else None].sum(axis=1)
        return (states / np.linalg.norm(states, axis=1, keepdims=True).clip(1e-30)).astype("f4")

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(self.network, options, ["CPUExecutionProvider"])

    @cached_property
    def _tokenize(self) -> Callable[[str], list[int]]:
        import tokenizers

        recipe = json.loads(self.tokenizer.read_bytes())
        longest = (recipe.get("truncation") or {}).get("max_length", _LONGEST)
        limit = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
        recipe |= {"padding": None, "truncation": {**limit, "max_length": longest}}
        tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(recipe))
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0

        def tokenize(text: str) -> list[int]:
            start = " ".join(text.split())[: longest * _CHARACTERS_A_TOKEN]
            return list(tokenizer.encode(start.encode(errors="replace").decode()).ids)

        return tokenize


@lru_cache(2)
def open_encoder(name: str, revision: str | None = None) -> Encoder:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise InputError(
            "Embeddings need stanal's extra 'embeddings': "
            "pip install onnxruntime tokenizers huggingface_hub."
        )
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _in_folder(folder.resolve(), str(folder.resolve()), None)
    if folder.is_absolute() or name.startswith("."):
        raise InputError(f"There is no encoder folder {name}. Check the path, or restore it.")
    folder = _from_hub(name, revision)
    return _in_folder(folder, name, folder.name)


def _in_folder(folder: Path, source: str, revision: str | None) -> Encoder:
    network = next((folder / name for name in _NETWORKS if (folder / name).is_file()), None)
    if network is None or not (folder / "tokenizer.json").is_file():
        raise InputError(
            f"The encoder {source} needs the files tokenizer.json and {' or '.join(_NETWORKS)}. "
            "Name one that was exported to ONNX."
        )
    try:
        pooling = json.loads((folder / _POOLING).read_bytes())
    except (OSError, ValueError):
        pooling = {}
    first_token = bool(pooling.get("pooling_mode_cls_token"))
    return Encoder(source, revision, folder / "tokenizer.json", network, first_token)


def _from_hub(name: str, revision: str | None) -> Path:
    """The folder of a snapshot. What was downloaded once is used with no network."""
    from huggingface_hub import hf_hub_download

    reasons = []

    def fetch(file: str, offline: bool) -> Path | None:
        try:
            path = hf_hub_download(name, file, revision=revision, local_files_only=offline)
        except Exception as error:  # the hub's and its HTTP client's have no common base
            reasons.append(str(error).split("\n")[0])
            return None
        return Path(path).parents[file.count("/")]

    for offline in (True, False):
        if not offline:
            log.info(f"Downloading the encoder {name} from the Hugging Face hub (once)...")
        if fetch("tokenizer.json", offline):
            fetch(_POOLING, offline)
            if folder := fetch(_NETWORKS[0], offline) or fetch(_NETWORKS[1], offline):
                return folder
    raise InputError(
        f"Cannot get the encoder {name}: check the name and the network, and that it has "
        f"tokenizer.json and {_NETWORKS[0]}; or name a folder that has. The hub said: {reasons[-1]}"
    )
