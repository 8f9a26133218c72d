"""Coverage-guided fuzzing of the readers.

`make fuzz` runs it. Any file must end in a whole pool or in an InputError. The arguments are
libFuzzer's, and the first is a folder for the inputs that it finds.
"""

import json
import logging
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import openpyxl  # noqa: F401  Imported before the block below, these are not traced.
import sklearn.feature_extraction.text  # noqa: F401

with atheris.instrument_imports(include=["stanal.formats", "stanal.project", "stanal.tags"]):
    from stanal.errors import InputError
    from stanal.features.text import name_key
    from stanal.formats.codebook import read_codebook
    from stanal.project.classes import ClassProject
    from stanal.project.options import Source
    from stanal.project.tags import TagProject

FOLDER = Path(tempfile.mkdtemp(dir=Path(sys.argv[1]).parent))
POOL = FOLDER / "pool.csv"
POOL.write_text("id,domain,text\n007,a,Ana left\n1500030472427835393,b,😀 to Oslo\n", "utf-8")
SPAN = {"start": 0, "end": 3, "labels": ["X"], "text": "Ana"}
RESULTS = [{"type": "labels", "value": SPAN}, {"type": "choices", "value": {"choices": ["x"]}}]
TASK = {"data": {"text": "Ana left", "stanal_id": "007"}, "annotations": [{"result": RESULTS}]}
SEEDS = [
    ("csv", 'Title\n\nid,text,label,role,stanal_stamp\n007,"Ana\nleft",x,audit,v=2&pool=1.a\n'),
    ("csv", "id;size;label;answer\n1.50003E+18;1.234,5;['x'];accept\n7;2;y;reject\n"),
    ("csv", "id,prediction,p_x,p_y,label,source\n007,x,0.6,0.4,x,model\n"),
    ("csv", "id,text,a,b,by\n007,Ana left,\"['x' 'y']\",1,\"[1, 2]\"\n2,b,x;y;,0,\n2,b,NA,,c\n"),
    ("json", '{"rows": [{"id": "007", "text": "Ana left", "a": [["x"], []], "by": [1, 2]}]}'),
    ("csv", "class,description,formerly\nx,a kettle,y\n"),
    ("tsv", 'id\ttext\tlabel\n1\t"Ana\tx\n2\tleft"\ty\n'),
    ("txt", "Ana left (U.S.) on I-95.\nไปเชียงใหม่\n"),
    ("conll", "-DOCSTART- O\n\n# id = t\n# suggested = 0\nAna B-X\n# O\n\nto O\nOslo S-Y\n"),
    ("conll", "# sent_id = 1\n1-2\ta" + "\t_" * 8 + "\n1\tAna" + "\t_" * 7 + "\tTag=B-X\n"),
    ("json", json.dumps([TASK])),
    ("json", '{"id": {"0": "007"}, "text": {"0": "Ana left"}, "label": {"0": "x"}}'),
    (
        "jsonl",
        '{"text": "😀 to Oslo", "label": [[6, 10, "X"]], "stanal_id": "t", "suggested": "0"}',
    ),
    ("jsonl", json.dumps({"id": 1, "text": "Ana left", "label": [SPAN], "annotation_id": 1})),
    ("jsonl", '{"tokens": ["Ana", "left"], "ner_tags": ["B-X", "O"], "a": {"b": "c"}}'),
]
ENDINGS = sorted({ending for ending, _ in SEEDS})


def check_pool(kind, source: Source) -> None:
    pool, _, answers, _ = kind(source).as_written
    assert len(pool.ids) == len(pool.texts) == len(pool.domains) == answers.size
    for row, label in enumerate(answers.labels):
        if isinstance(label, list):
            assert len(label) == len(pool.inputs[row])
        assert {*([label] if isinstance(label, str) else label or ())} <= set(pool.classes)
    "".join([*pool.ids, *pool.texts, *pool.classes, *pool.domains.to_numpy().ravel()]).encode()


READERS = [
    lambda path: check_pool(ClassProject, Source((path,))),
    lambda path: check_pool(ClassProject, Source((path,), from_columns=True)),
    lambda path: check_pool(ClassProject, Source((path,), text=("a.b",))),
    lambda path: check_pool(ClassProject, Source((POOL,), (path,))),
    lambda path: check_pool(TagProject, Source((path,))),
    lambda path: check_pool(TagProject, Source((POOL,), (path,), tag_column=3)),
    lambda path: read_codebook(path, name_key),
    lambda path: check_pool(ClassProject, Source((POOL,), (path,), coder_per_file=True)),
    lambda path: check_pool(ClassProject, Source((path,), label=("a",), coder="by")),
    lambda path: check_pool(ClassProject, Source((path,), label=("a", "b"), missing=("NA",))),
    lambda path: check_pool(ClassProject, Source((path,), label=("a", "b"), multi_label=True)),
    lambda path: check_pool(ClassProject, Source((POOL,), (path,), label=("a",), multi_label=True)),
]


def read(case: bytes) -> None:
    """Its first byte chooses the reader, and its second the file's name."""
    if len(case) > 1:
        path = FOLDER / f"file.{ENDINGS[case[1] % len(ENDINGS)]}"
        path.write_bytes(case[2:])
        with suppress(InputError):
            READERS[case[0] % len(READERS)](path)


if __name__ == "__main__":
    logging.getLogger("stanal").disabled = True
    for number, (ending, text) in enumerate(SEEDS):
        for reader in range(len(READERS)):
            seed = bytes([reader, ENDINGS.index(ending)]) + text.encode()
            Path(sys.argv[1], f"seed-{number}-{reader}").write_bytes(seed)
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
