"""Damaged files end in a result or a message. STANAL_FUZZ sets the number of cases of each kind."""

import os
import random
from collections import Counter

import pandas as pd
import pytest

from stanal import InputError
from stanal.formats import label_studio
from stanal.formats.output import write_table
from stanal.project.classes import ClassProject
from stanal.project.options import Source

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


def read(source):
    """The pool, whole and consistent, or None if a message names the damaged file."""
    try:
        labelled = pool, _, answers, _ = ClassProject(source).as_written
    except InputError as error:
        message = str(error)
    else:
        assert len(pool.ids) == len(pool.texts) == len(pool.domains) == answers.size
        assert all(pool.ids)
        assert set(answers.labels) - {None} == set(pool.classes)
        return labelled
    assert source.labels[0].name in message if source.labels else source.data[0].name in message
    return None


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "csv.gz", "xlsx", "parquet", "json"])
def test_damage_ends_in_a_whole_pool_or_a_message_that_names_the_file(tmp_path, kind):
    clean, path, rng = tmp_path / "clean.csv", tmp_path / f"file.{kind}", random.Random(kind)
    write_table(BATCH, clean)
    if kind == "json":
        rows = BATCH.rename(columns={"id": "stanal_id"}).to_dict("records")
        path.write_bytes(label_studio.class_tasks(rows, [(["pos"], 0.5)] * 3))
    else:
        write_table(BATCH, path)
    as_data, as_labels, whole = Source((path,)), Source((clean,), (path,)), path.read_bytes()
    assert read(as_labels).log.labels.tolist() == ["pos", "neg", None]
    outcomes = Counter()
    for _ in range(int(os.environ.get("STANAL_FUZZ", 120))):
        path.write_bytes(content := damaged(whole, rng))
        data, labelled = read(as_data), read(as_labels)
        if labelled is not None:  # a label file changes no row, and removes no label
            assert labelled.pool.texts.tolist() == read(Source((clean,))).pool.texts.tolist()
            assert labelled.log.known[:2].all()
        if data is not None and kind in ("csv.gz", "xlsx"):  # these have checksums
            assert data.pool.ids.tolist() == BATCH["id"].tolist()
        if content != whole:
            outcomes["refused" if labelled is None else "read"] += 1
    assert outcomes["refused"] >= 10
    if kind in ("csv", "tsv", "jsonl", "json"):
        assert outcomes["read"] >= 5
