"""Seeded damage to token files and exports. STANAL_FUZZ sets how many cases each test tries."""

import json
import os
import random
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from stanal import InputError
from stanal.formats.splitting import tokenize
from stanal.formats.stamp import Stamp
from stanal.labelling.learner import Suggestions
from stanal.project.batches import Batch
from stanal.project.options import Source
from stanal.project.tags import TagProject
from stanal.tags import to_iob2

ROOT = Path(__file__).parents[2]
CASES = int(os.environ.get("STANAL_FUZZ", "80"))
PIECES = [
    *"\t\n\r #=\"',;_?-.10OBIo\x00\x1b\x1f\x85\xa0\u2028\ufeff😀東é",
    *[
        "\n\n",
        "# id = ",
        "# a = ",
        "-DOCSTART-",
        "B-",
        "I-X",
        "S-x",
        "1-2",
        "word",
        "tag",
        '""',
        "'s",
    ],
]
COLUMNS = (
    "-DOCSTART-\tO\n\n# domain = a\nAna\tB-X\nRuiz\tI-X\nleft\tO\n\n# id = 4\nOslo\tB-Y\n#\tO\n"
)
ODD = [
    None,
    True,
    -1,
    3,
    1.5,
    10**30,
    "",
    " ",
    "a b",
    "\ud800",
    [],
    {},
    [[]],
    [0, 1, "X"],
    {"a": 1},
]
VALUE = {"start": 0, "end": 3, "labels": ["X"], "text": "Ana"}
EXPORTS = [
    [
        {
            "data": {"text": "Ana left"},
            "annotations": [{"result": [{"type": "labels", "value": VALUE}]}],
        }
    ],
    [{"text": "Ana left", "stanal_id": "t", "domain": "a", "label": [VALUE]}],
    [{"text": "Ana left", "label": [[0, 3, "X"], [4, 6, "Y"]]}],
    [{"text": "Ana left", "entities": [{"start_offset": 0, "end_offset": 3, "label": "X"}]}],
]


def check(source):
    """It is refused with a message, or every sentence is whole and valid."""
    with suppress(InputError):
        pool, _, answers, _ = TagProject(source).as_written
        for tokens, tags in zip(pool.inputs, answers.labels, strict=True):
            assert tokens
            assert all(tokens)
            assert tags is None or (len(tags) == len(tokens) and set(tags) <= set(pool.classes))
        "".join([*pool.classes, *pool.domains.to_numpy().ravel()]).encode()


def damaged(value, rng):
    if not isinstance(value, list | dict) or not value or rng.random() < 0.1:
        return rng.choice(ODD)
    copy = value.copy()
    key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = damaged(copy[key], rng)
    return copy


@pytest.mark.parametrize("name", ["a.conll", "a.txt", "a.tsv"])
def test_damaged_columns(tmp_path, name):
    (tmp_path / "pool.txt").write_text("Ana Ruiz left\n")
    for case in range(CASES):
        rng = random.Random(case)
        text = COLUMNS.replace("\t", rng.choice("\t "))
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 0, 1, 3, 30]) :]
        (tmp_path / name).write_bytes(text.encode())
        check(Source((tmp_path / name,), tag_column=rng.choice([None, None, 2])))
        check(Source((tmp_path / "pool.txt",), (tmp_path / name,)))


def test_damaged_exports(tmp_path):
    (tmp_path / "pool.txt").write_text("Ana left\n")
    for case in range(4 * CASES):
        rng = random.Random(case)
        (tmp_path / "a.json").write_text(json.dumps(damaged(rng.choice(EXPORTS), rng)))
        check(Source((tmp_path / "pool.txt",), (tmp_path / "a.json",)))


@pytest.mark.parametrize(
    ("name", "tool"), [("a.conll", None), ("a.tsv", None), ("a.jsonl", "doccano")]
)
def test_any_sentence_comes_back_from_a_batch_as_it_went(tmp_path, name, tool):
    data, out = tmp_path / "pool.txt", tmp_path / name
    for case in range(CASES):
        rng = random.Random(case)
        pieces = [piece for piece in PIECES if not set(piece) & set("\n\r\0")]
        line = " ".join("".join(rng.choices(pieces, k=rng.randint(1, 2))) for _ in range(3))
        assert "".join(tokenize(line)) == "".join(line.replace("\ufeff", "").split())
        data.write_bytes(f"Here is one.\n{line}\nHere is one more.\n".encode())
        pool = TagProject(Source((data,), classes=("X",))).as_written.pool
        tags = [to_iob2(rng.choices(["O", "B-X", "I-X"], k=len(s))) for s in pool.inputs]
        codes = [[pool.classes.index(tag) for tag in each] for each in tags]
        suggestions = Suggestions(
            SimpleNamespace(classes=np.array(pool.classes)), codes, [0.5] * len(tags)
        )
        out.unlink(missing_ok=True)
        none = np.full(len(tags), None)
        stamps = [Stamp(role="query")] * len(tags)
        batch = Batch(pool, stamps, suggestions, none, none.astype(bool), none, frozenset(), False)
        TagProject.formats[tool].write(batch, out, Source((data,)))
        out.write_bytes(re.sub(rb'(checked(?: =|":) "?)no', rb"\1yes", out.read_bytes()))
        back = TagProject(Source((data,), (out,))).as_written
        assert (list(back.pool.inputs), list(back.log.labels)) == (list(pool.inputs), tags), line


def test_long_lines_do_not_hang(tmp_path):
    """A pattern that backtracked would take hours on these, so they are read with a time limit."""
    lines = ["#" + " " * 10**5, "a\t" + '"' * 10**5, "a." * 10**5, ",B-" * 10**4]
    paths = [tmp_path / f"{n}.{end}" for n in range(len(lines)) for end in ("conll", "txt", "tsv")]
    for path in paths:
        path.write_text(f"{lines[int(path.stem)]}x\n")
    code = f"from {__name__} import *; [check(Source((Path(p),))) for p in sys.argv[1:]]"
    subprocess.run([sys.executable, "-c", code, *paths], check=True, timeout=300, cwd=ROOT)
