"""Bring the contents of a model file from an earlier format version to the present one.

Each step knows two neighbouring versions and nothing of today's classes, so it never changes once
it is released. Only storage.py reads the result.
"""

import hashlib
from collections.abc import Callable

import numpy as np
from scipy import sparse

from stanal.arrays import Json
from stanal.formats.model_file import FORMAT, Contents

# What format 1 took for a word. It knew the combining marks of only some scripts.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_FIRST_TOKEN = (
    rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"
    rf"(?:[\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff]+[^\W{_UNSPACED}]*)*"
    r"|[!?$£€\u2600-\u27bf\U0001f300-\U0001faff]"
)
_FIRST_POSTERIORS = {  # in format 1, each kind has an array that no other has
    "model_mean_pulls": "approximate logistic",
    "model_weight_coefficients": "sampled logistic",
    "model_label_draws": "transductive",
    "model_exponent": "contrast",
}


def migrated(contents: Contents, version: int) -> Contents:
    """Give the contents of a file of this format version as the present version has them."""
    for step in range(version, FORMAT):
        contents = _STEPS[step](contents)
    return contents


def _from_1(contents: Contents) -> Contents:
    """Format 2 states what was fixed in format 1, or was told by the arrays that were there."""
    description, arrays = dict(contents.description), dict(contents.arrays)
    table, settings = description["table"], description["settings"]
    if table and isinstance(table.get("text"), str):
        description["table"] = table | {"text": [table["text"]]}
    if description["model"] == "ChainCRF":
        description.setdefault("tokenizer", 2 if description.get("letters") else 1)
        description["prior"] = [*description["prior"], 0.0][:4]  # it had no token vectors
        return Contents(description, arrays)
    if description["model"] == "HierarchicalLogistic":  # so that a new fit gives the same model
        description["settings"] = {"neighbours": 0, "block_prior": None} | settings
    width = description["features"]
    if "model_psi_mean" in arrays and "model_word_prior" not in arrays:
        arrays["model_word_prior"] = np.full(width, settings["word_prior"] or 1.0)
    _complete_vectorizer(description["vectorizer"])
    unsaid = {
        "posterior": next((k for name, k in _FIRST_POSTERIORS.items() if name in arrays), "words"),
        "layout": [[["features", 0, width]], [], [], []],
        "words": [],
        "examples": [],
    }
    return Contents(unsaid | description, arrays)


def _complete_vectorizer(vectorizer: Json | None) -> None:
    if vectorizer is None:
        return
    for _, part in vectorizer.get("parts", ()):
        _complete_vectorizer(part)
    unsaid: dict[str, Json] = {
        "NgramVectorizer": {"token": _FIRST_TOKEN, "most_in_runs": None},
        "Embeddings": {"reading": None},  # the encoder's checksum tells how it was read
    }
    if "learned" in vectorizer:
        vectorizer["learned"] = unsaid.get(vectorizer["kind"], {}) | vectorizer["learned"]


def _from_2(contents: Contents) -> Contents:
    """Format 3 names the fields that format 2 listed in order, and quotes no text."""
    contents = _from_1(contents)  # the earliest files of format 2 leave some of that unsaid too
    description = contents.description
    if (table := description["table"]) and isinstance(table.get("label"), str):
        description["table"] = table | {"label": [table["label"]]}
    if description["model"] == "ChainCRF":
        prior = ("pooling", "scale", "domain_share", "vector_scale")
        description["prior"] = dict(zip(prior, description["prior"], strict=True))
        rules = ("follow", "open", "close")
        description["rules"] = dict(zip(rules, description["rules"], strict=True))
        description["span_calibration"] = None
        return Contents(description, contents.arrays)
    description["examples"] = [
        {"row": row, "name": name, "digest": _digest(start)}
        for row, name, start in description["examples"]
    ]
    blocks, hints, promise, described = description["layout"]
    description["layout"] = {
        "blocks": [{"name": name, "start": start, "stop": stop} for name, start, stop in blocks],
        "hints": [{"name": name, "start": start, "stop": stop} for name, start, stop in hints],
        "promise": promise,
        "described": described,
    }
    return Contents(description, contents.arrays)


def _from_3(contents: Contents) -> Contents:
    """Format 4 keeps a classifier's hints and its calibration apart from its posterior."""
    description, arrays = dict(contents.description), dict(contents.arrays)
    if description["model"] == "ChainCRF":
        return contents
    description["recognises_rows"] = False
    if description["model"] == "HierarchicalNaiveBayes":  # so that a new fit gives the same model
        description["settings"] = description["settings"] | {"calibrate": False}
    _split_off_hints(description, arrays)
    _split_off_calibration(description, arrays)
    return Contents(description, arrays)


def _split_off_hints(description: Json, arrays: dict[str, np.ndarray]) -> None:
    """Take the hints out of the rows, where they were columns with priors by their order."""
    layout, parts = description["layout"], ("data", "indices", "indptr")
    blocks, hints = layout["blocks"], layout["hints"]
    shape = len(arrays["labels"]), [*blocks, *hints][-1]["stop"]
    X = sparse.csr_array(tuple(arrays[f"rows_{name}"] for name in parts), shape=shape)
    features = X[:, : blocks[-1]["stop"]] if hints else X
    arrays |= {f"rows_{name}": getattr(features, name) for name in parts}
    sources = []
    for number, hint in enumerate(hints):
        arrays[f"rows_hint{number}"] = X[:, hint["start"] : hint["stop"]].toarray()
        prior = {"weight": (0.075, 0.15)[number], "reliability": layout["promise"][number]}
        sources.append(
            {"name": hint["name"], "classes": layout["described"], "from_descriptions": True}
            | prior
        )
    description["layout"] = {"blocks": blocks, "hints": sources}


def _split_off_calibration(description: Json, arrays: dict[str, np.ndarray]) -> None:
    """Take all that was added to a posterior out of its own arrays."""
    description["threshold"] = float(arrays.pop("model_threshold", [0.5])[0])
    description["description_rows"] = int(arrays.pop("model_description_rows", [0])[0])
    if "model_description_trust" in arrays:
        arrays["description_trust"] = arrays.pop("model_description_trust")
    if "model_stretch" in arrays:  # with only two factors, the pool and the hints had the first
        factors = arrays.pop("model_stretch")
        arrays["calibration_factors"] = np.append(factors, factors[0])[:3]
    if "model_class_stretch" in arrays:
        arrays["calibration_class_factors"] = arrays.pop("model_class_stretch")
    if "model_weight_scales" in arrays:
        arrays.setdefault("model_hint_weights", np.zeros((len(arrays["model_weight_scales"]), 0)))


def _from_4(contents: Contents) -> Contents:
    """Format 5 may have side columns, and states the spread of each hint's prior."""
    description = dict(contents.description)
    if description["model"] == "ChainCRF":  # before "auto", no setting meant no encoder
        description["settings"] = {"encoder": None} | description["settings"]
        return Contents(description, contents.arrays)
    hints = [each | {"sd": 0.075, "domain_sd": 0.0} for each in description["layout"]["hints"]]
    description |= {"side": None, "layout": description["layout"] | {"hints": hints}}
    return Contents(description, contents.arrays)


def _digest(start: str) -> str:
    return start and hashlib.sha256(start.encode(errors="replace")).hexdigest()[:8]


_STEPS: dict[int, Callable[[Contents], Contents]] = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4}
