"""Texts encoded a second, beside sentence-transformers with the same model. It needs PyTorch."""

import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.corpora import load
from analysis.measuring import arguments, publish

PEER, REPEATS = "sentence-transformers", 3
# The peer reads only the first 256 tokens of a text, so the long texts are cut to about that.
TEXTS = {"short": ("banking77", 3000, 0), "long": ("multi_domain_sentiment", 400, 900)}


def encoded(way: str, texts: list[str]) -> tuple[dict, np.ndarray]:
    """The time leaves out the imports and the model's loading, and includes stanal's cache."""
    if way == PEER:
        from sentence_transformers import SentenceTransformer

        encode = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode
    else:
        from stanal import Embeddings

        encode = Embeddings().fit().transform
    with tempfile.TemporaryDirectory() as os.environ["STANAL_CACHE"]:
        encode(["A first text."])
        start = time.perf_counter()
        vectors = encode(texts)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return {"texts_a_second": len(texts) / seconds, "peak_mb": peak}, vectors


def sample(corpora: Path, corpus: str, count: int, characters: int) -> list[str]:
    texts = load(corpora, corpus)["text"].drop_duplicates()
    texts = texts[texts.str.len() >= characters].sample(count, random_state=0)
    return texts.str[: characters or None].tolist()


if __name__ == "__main__":
    given, rows = arguments(__doc__), []
    for kind, recipe in TEXTS.items():
        texts, vectors = sample(given.corpora, *recipe), {}
        for way in (PEER, "stanal") * REPEATS:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                cost, vectors[way] = process.submit(encoded, way, texts).result()
            cosine = np.median((vectors[way] * vectors[PEER]).sum(axis=1))
            rows.append({"texts": kind, "way": way, **cost, "median_cosine": cosine})
    table = pd.DataFrame(rows).groupby(["texts", "way"], sort=False).median()
    pace = table["texts_a_second"]
    publish(table.assign(speed_ratio=pace / pace.xs(PEER, level="way")).reset_index(), "encoding")
