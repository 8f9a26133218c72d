"""How an encoder reads a text: its settings, and texts that are longer than its window."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stanal.arrays import Json
from stanal.errors import InputError

LONGEST = 50_000  # characters of a text that are read
USUAL_WINDOW = 256  # tokens, for a bare network that comes with no settings
ONNX, LIBRARY = "onnx", "sentence-transformers"

# From states shaped (texts, tokens, width) to vectors. Their lengths do not matter.
POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.sum(axis=1),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=1),
    "cls": lambda states: states[:, :1].sum(axis=1),
    "lasttoken": lambda states: states[:, -1:].sum(axis=1),
    "max": lambda states: states.max(axis=1, initial=-1e9),
    "weightedmean": lambda states: np.arange(1, states.shape[1] + 1) @ states,
}
_OLDER_NAMES = {
    "cls_token": "cls",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "weightedmean_tokens": "weightedmean",
}
_PLAIN_MODULES = ("Transformer", "Pooling", "Normalize")
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)


class Reading(NamedTuple):
    """All that fixes a text's vector, beside the encoder's weights. The model file keeps it."""

    runner: str  # ONNX or LIBRARY. The library finds the pooling, window and case for itself.
    prompt: str = ""
    pooling: str = "mean"
    window: int = USUAL_WINDOW
    lower_case: bool = False
    whole: bool = True  # if not, only the first window of a text is read

    def to_record(self) -> Json:
        """Give the fields as a model file holds them. An encoder's digest is of these, in order."""
        return {
            "runner": self.runner,
            "prompt": self.prompt,
            "pooling": self.pooling,
            "window": self.window,
            "lower_case": self.lower_case,
            "whole": self.whole,
        }

    @classmethod
    def from_record(cls, record: Json) -> "Reading":
        """Read it from a model file's description."""
        return cls(
            runner=record["runner"],
            prompt=record["prompt"],
            pooling=record["pooling"],
            window=record["window"],
            lower_case=record["lower_case"],
            whole=record["whole"],
        )


def onnx_reading(folder: Path, name: str) -> Reading:
    """Read the settings in an encoder's folder, as sentence-transformers understands them."""
    stated = settings(folder / "sentence_bert_config.json")
    return Reading(
        ONNX,
        prompt(folder, name),
        _pooling_modes(folder)[0],
        stated.get("max_seq_length") or _window(folder),
        bool(stated.get("do_lower_case")),
    )


def beyond_onnx(folder: Path, name: str) -> str:
    """Name what the encoder has that only sentence-transformers can run, or give nothing."""
    kinds = [module["type"].rpartition(".")[2] for module in settings(folder / "modules.json")]
    if others := [kind for kind in kinds if kind not in _PLAIN_MODULES]:
        return f"a {others[0]} module"
    modes = _pooling_modes(folder)
    if len(modes) > 1 or modes[0] not in POOLINGS:
        return f"the pooling {' and '.join(modes)}"
    if prompt(folder, name) and not _pooling(folder).get("include_prompt", True):
        return "a pooling that leaves out the prompt"
    if settings(folder / "config_sentence_transformers.json").get("truncate_dim"):
        return "the setting truncate_dim"
    return ""


def prompt(folder: Path, name: str) -> str:
    """Give the encoder's default prompt. e5's files have none, but its model card asks for one."""
    stated = settings(folder / "config_sentence_transformers.json")
    if chosen := stated.get("default_prompt_name"):
        return (stated.get("prompts") or {}).get(chosen) or ""
    origin = settings(folder / "config.json").get("_name_or_path", "")
    return "query: " if any(_E5.search(Path(each).name) for each in (name, origin)) else ""


def pieces(text: str, count: Callable[[str], int], window: int) -> list[tuple[str, int]]:
    """Split a text into parts of about equal length that fit the window, and count their tokens."""
    tokens = count(text)
    if tokens <= window or len(text) < 2:
        return [(text, tokens)]
    parts = -(-tokens // window)
    cut = max(len(text) * (parts // 2) // parts, 1)
    if (space := text.rfind(" ", cut // 2 + 1, cut + 1)) > 0:
        cut = space
    return pieces(text[:cut], count, window) + pieces(text[cut:].removeprefix(" "), count, window)


def settings(path: Path) -> Any:
    """Read one of an encoder's JSON files, all of which are optional."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the encoder's settings in {path} ({error}). Restore the file."
        ) from error


def pooling_files(folder: Path) -> list[str]:
    """List the files of settings that the encoder's modules name for their pooling."""
    modules = settings(folder / "modules.json")
    return [str(Path(m["path"], "config.json")) for m in modules if m["type"].endswith("Pooling")]


def _pooling(folder: Path) -> dict:
    return settings(folder / next(iter(pooling_files(folder)), "1_Pooling/config.json"))


def _pooling_modes(folder: Path) -> list[str]:
    stated = _pooling(folder)
    if mode := stated.get("pooling_mode"):
        return [mode] if isinstance(mode, str) else list(mode)
    start = "pooling_mode_"
    older = [key.removeprefix(start) for key, on in stated.items() if on and key.startswith(start)]
    return [_OLDER_NAMES.get(name, name) for name in older] or ["mean"]


def _window(folder: Path) -> int:
    limits = [
        settings(folder / "tokenizer_config.json").get("model_max_length"),
        settings(folder / "config.json").get("max_position_embeddings"),
        None if (folder / "modules.json").exists() else USUAL_WINDOW,
    ]
    return int(min((limit for limit in limits if limit and limit > 0), default=USUAL_WINDOW))
