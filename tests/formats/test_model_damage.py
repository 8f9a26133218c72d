"""A damaged model file gets a message, or predicts as the whole one does."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stanal
from stanal.formats.model_file import read_model

STORED = Path(__file__).parents[1] / "models" / "stored" / "format-1" / "words.nc"
CASES = int(os.environ.get("STANAL_FUZZ", "60"))


def damaged(content):
    """At the start of each kind of HDF5's structures, and at random."""
    rng = random.Random(0)
    marks = [b"GCOL", b"OHDR", b"TREE", b"FRHP", b"BTHD", b"OCHK"]
    starts = [
        find(mark) for mark in marks if mark in content for find in (content.find, content.rfind)
    ]
    for start in [at + step for at in starts for step in (8, 16)] + rng.sample(
        range(8, len(content) - 200), CASES
    ):
        piece = rng.choice([bytes(64), rng.randbytes(4)])
        if content[start : start + len(piece)] != piece:
            yield content[:start] + piece + content[start + len(piece) :]
        yield content[:start]


def test_any_damage_to_a_new_file_is_noticed(tmp_path):
    stanal.load(STORED).save(tmp_path / "a.nc")
    for content in damaged((tmp_path / "a.nc").read_bytes()):
        (tmp_path / "b.nc").write_bytes(content)
        with pytest.raises(stanal.InputError, match="cut off or damaged"):
            read_model(tmp_path / "b.nc")


def test_damage_to_a_file_of_format_1_is_noticed_or_does_no_harm(tmp_path):
    whole, refusals = read_model(STORED), []
    for content in damaged(STORED.read_bytes()):
        (tmp_path / "b.nc").write_bytes(content)
        try:
            found = read_model(tmp_path / "b.nc")
        except stanal.InputError as error:
            refusals.append(str(error))
        else:
            np.testing.assert_equal(found, whole)
    assert len(refusals) > CASES
    assert all("cut off or damaged" in message for message in refusals)


def test_the_command_s_process_ends_without_a_crash_after_a_cut_off_file(tmp_path):
    (tmp_path / "cut.nc").write_bytes(STORED.read_bytes()[:3000])
    (tmp_path / "texts.csv").write_text("text\na fine book\n")
    command = [sys.executable, "-m", "stanal", "predict", "cut.nc", "texts.csv"]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert "cut off or damaged" in finished.stderr
    assert finished.returncode == 1
