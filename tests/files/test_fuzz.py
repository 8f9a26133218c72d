"""Damaged files end in a result or a message. STANAL_FUZZ sets the number of cases of each kind."""

import os
import random
from contextlib import suppress

import pandas as pd
import pytest

from stanal import InputError
from stanal.files import annotation
from stanal.files.output import write_table
from stanal.labelling.request import Request
from stanal.labelling.work import Work

BATCH = pd.DataFrame(
    {
        "id": ["a", "007", "c"],
        "domain": ["x", "y", "y"],
        "text": ['one, "two"', "drei\nvier", "=é"],
        "label": ["pos", "neg", ""],
        "suggestion": "pos",
        "probability": 0.5,
        "role": "query",
    }
)
PIECES = [b'"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf", b"[", b"]", b"{"]
PIECES += [b"}", b"null", b"[]", b"{}", b"1e999", b"9" * 5000, b"\\ud800", b'"id"', b"text", b" "]


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 5, 40])
        source = rng.randrange(len(content) + 1)
        piece = rng.choice([b"", rng.choice(PIECES), content[source : source + rng.randrange(30)]])
        content = content[:start] + piece + content[end:]
    return content


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "csv.gz", "xlsx", "parquet", "json"])
def test_no_damage_ends_in_a_traceback(tmp_path, kind):
    clean, path, rng = tmp_path / "clean.csv", tmp_path / f"file.{kind}", random.Random(kind)
    write_table(BATCH, clean)
    if kind == "json":
        annotation.write_batch(BATCH, ["neg", "pos"], "label-studio", path)
    else:
        write_table(BATCH, path)
    whole, read = path.read_bytes(), 0
    for case in range(int(os.environ.get("STANAL_FUZZ", 60))):
        path.write_bytes(damaged(whole, rng) if case else whole)
        for request in (Request((path,)), Request((clean,), labels=(path,))):
            with suppress(InputError):
                read += len(Work(request).pool.ids)
    assert read >= 3
