"""An encoder's files, in a folder or on the Hugging Face hub, and the settings in them."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from stanal.arrays import Json
from stanal.environment import cache_folder, environment
from stanal.errors import InputError
from stanal.messages import log

# ------------------------------------------------------------------------------------------------
# How an encoder reads a text: its settings, and texts that are longer than its window.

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


class EncoderSettings(NamedTuple):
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
    def from_record(cls, record: Json) -> "EncoderSettings":
        """Read it from a model file's description."""
        return cls(
            runner=record["runner"],
            prompt=record["prompt"],
            pooling=record["pooling"],
            window=record["window"],
            lower_case=record["lower_case"],
            whole=record["whole"],
        )


def onnx_reading(folder: Path, name: str) -> EncoderSettings:
    """Read the settings in an encoder's folder, as sentence-transformers understands them."""
    stated = settings(folder / "sentence_bert_config.json")
    return EncoderSettings(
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


# ------------------------------------------------------------------------------------------------
# Find an encoder's files, in a folder or on the Hugging Face hub.

DEFAULT = "Xenova/all-MiniLM-L6-v2"
_PINNED = {DEFAULT: "751bff37182d3f1213fa05d7196b954e230abad9"}  # whatever its owner uploads next
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_WEIGHTS = (".safetensors", ".bin")  # the library's, in its order of preference
_TOKENIZERS = (".txt", ".model")


class Home(NamedTuple):
    """Where an encoder's files are."""

    source: str  # a hub name or an absolute folder
    revision: str | None  # on the hub
    folder: Path

    def network(self) -> Path:
        """Find the ONNX file of the network."""
        network = _network(_files(self.folder))
        if network is None:
            raise InputError(f"The encoder {self.source} has lost its ONNX files. Restore them.")
        return self.folder / network

    def runner(self) -> str:
        """Name the library that is to run this encoder."""
        return _runner(self.source, self.folder, _files(self.folder))

    def onnx_files(self) -> list[Path]:
        """Give the tokenizer, the network, and any files that the network keeps its weights in."""
        network = self.network()
        beside = sorted(path.name for path in network.parent.iterdir() if path.is_file())
        data = [network.with_name(name) for name in _named_in(network, beside)]
        return [self.folder / "tokenizer.json", network, *data]

    def library_files(self) -> list[Path]:
        """List the files that sentence-transformers reads."""
        return [self.folder / name for name in _for_library(_files(self.folder))]


def without_telemetry() -> AbstractContextManager[None]:
    """Give a block in which to import ONNX Runtime or the hub's client, so that neither reports.

    Each reads its variable once, at import. A user's own setting stays.
    """
    names = "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"
    return environment(**{name: os.environ.get(name, "1") for name in names})


def find_home(name: str, revision: str | None = None, runner: str | None = None) -> Home:
    """Find an encoder's folder, and download it if need be.

    A stored model gives the revision and the runner that it was fitted with.
    """
    if not all(map(find_spec, ("tokenizers", "huggingface_hub"))):
        raise missing_extra(ONNX)
    with without_telemetry():
        import huggingface_hub.constants  # noqa: F401
    folder = Path(name).expanduser()
    if folder.is_dir():
        return Home(str(folder.resolve()), None, folder.resolve())
    if folder.is_absolute() or name.startswith("."):
        raise InputError(f"There is no encoder folder {name}. Check the path, or restore it.")
    folder = _from_hub(name, revision or _PINNED.get(name), runner)
    return Home(name, folder.name, folder)


def file_digests(paths: Iterable[Path]) -> list[bytes]:
    """Give the SHA-256 of each file."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return digests


def missing_extra(runner: str, why: str = "Embeddings need") -> InputError:
    """Make the error that says what to install for this runner."""
    if runner == LIBRARY:
        return InputError(f"{why} stanal's extra '{LIBRARY}': pip install {LIBRARY}.")
    packages = "onnx onnxruntime tokenizers huggingface_hub"
    return InputError(f"{why} libraries that are missing: pip install {packages}.")


def _runner(name: str, folder: Path, files: list[str]) -> str:
    """Choose ONNX Runtime if it can follow the encoder's settings, and else the library."""
    obstacle = beyond_onnx(folder, name)
    if _network(files) and not obstacle:
        return ONNX
    if not any(file.endswith(_WEIGHTS) for file in files):
        raise InputError(
            f"The encoder {name} has {obstacle}, which stanal cannot run from ONNX. Name the "
            "original sentence-transformers model in its place."
            if _network(files)
            else f"The encoder {name} needs the files tokenizer.json and {' or '.join(_NETWORKS)}, "
            "or those of a sentence-transformers model. Check the name."
        )
    if not find_spec("sentence_transformers"):
        why = f"The encoder {name} has {obstacle or 'no ONNX export'}, so it needs"
        raise missing_extra(LIBRARY, why)
    return LIBRARY


def _from_hub(name: str, revision: str | None, runner: str | None) -> Path:
    """Give the folder of a snapshot. One that was downloaded in full needs no network."""
    held = _held(name, revision)
    if held and _receipt(name, held).exists():
        return held
    if not held:
        log.info(f"Downloading the encoder {name} from the Hugging Face hub (once)...")
    try:
        folder = _download(name, revision, runner)
    except InputError:
        raise
    except Exception as error:  # the hub's and its HTTP client's have no common base
        if held and (runner or _has_settings(name, held)):  # a stored model brings its own
            return held
        fault = (
            f"the hub's cache lacks its settings, so it is unknown how it reads a text. Run this "
            f"once with a network or, if {held} is all there is of it, name that folder"
            if held
            else "check the name and the network, or name a folder that holds it"
        )
        said = str(error).partition("\n")[0]
        raise InputError(f"Cannot get the encoder {name}: {fault}. The hub said: {said}") from error
    with suppress(OSError):
        _receipt(name, folder).mkdir(parents=True, exist_ok=True)
    return folder


def _has_settings(name: str, snapshot: Path) -> bool:
    """Tell whether a snapshot that another program fetched holds all the settings it may have."""
    from huggingface_hub import try_to_load_from_cache

    modules = try_to_load_from_cache(name, "modules.json", revision=snapshot.name)
    needed = ["config.json", "tokenizer_config.json"]
    if isinstance(modules, str):
        needed = ["sentence_bert_config.json", *pooling_files(snapshot)]
    elif modules is None and _PINNED.get(name) != snapshot.name:  # nobody has asked the hub for it
        return False
    return all((snapshot / file).exists() for file in needed)


def _receipt(name: str, snapshot: Path) -> Path:
    """Give the path that marks a download as ended, which the hub's own cache cannot tell."""
    return cache_folder() / "encoders" / quote(name, safe="") / snapshot.name


def _held(name: str, revision: str | None) -> Path | None:
    """Give the snapshot in the hub's cache, if it has got as far as the weights."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # not a name that the hub could have
        for file in (*_NETWORKS, "model.safetensors", "pytorch_model.bin", "modules.json"):
            path = try_to_load_from_cache(name, file, revision=revision)
            if isinstance(path, str):
                folder = Path(path).parents[file.count("/")]
                if any(each.endswith((".onnx", *_WEIGHTS)) for each in _files(folder)):
                    return folder
    return None


def _download(name: str, revision: str | None, runner: str | None) -> Path:
    """Download a snapshot, and give its folder.

    The settings come first, so that weights are never found without them.
    """
    from huggingface_hub import hf_hub_download, list_repo_files

    def fetch(files: Iterable[str]) -> list[Path]:
        return [Path(hf_hub_download(name, file, revision=revision)) for file in files]

    files = sorted(list_repo_files(name, revision=revision))
    stated = [file for file in _for_library(files) if file.endswith(".json")]
    if not stated:
        raise FileNotFoundError("it has no tokenizer")
    folder = fetch(stated)[0].parents[stated[0].count("/")]
    network = _network(files)
    if network and (runner or _runner(name, folder, files)) == ONNX:
        home = PurePosixPath(network).parent
        beside = [path.name for path in map(PurePosixPath, files) if path.parent == home]
        fetch(str(home / data) for data in _named_in(fetch([network])[0], beside))
    else:
        _runner(name, folder, files)
        fetch(_for_library(files))
    return folder


def _files(folder: Path) -> list[str]:
    """List a folder's files to two levels, which hold all of an encoder."""
    paths = [*folder.glob("*"), *folder.glob("[!.]*/*")]
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def _network(files: list[str]) -> str | None:
    return next((name for name in _NETWORKS if {name, "tokenizer.json"} <= set(files)), None)


def _named_in(network: Path, names: list[str]) -> list[str]:
    others = [name for name in names if not name.endswith((".onnx", ".json"))]
    content = network.read_bytes() if others else b""
    return [name for name in others if name.encode() in content]


def _for_library(files: list[str]) -> list[str]:
    """Give the settings, the tokenizer, and then one form of each module's weights."""
    relevant = [file for file in files if not file.startswith(("onnx/", "openvino/", "."))]
    safe = {PurePosixPath(file).parent for file in relevant if file.endswith(_WEIGHTS[0])}
    weights = [
        file
        for file in relevant
        if file.endswith(_WEIGHTS[0] if PurePosixPath(file).parent in safe else _WEIGHTS[1])
    ]
    return [file for file in relevant if file.endswith((".json", *_TOKENIZERS))] + weights
