"""Whole processes that are stopped, starved or crowded."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import stanal


@pytest.fixture
def start(tmp_path, reviews):
    folder = tmp_path / "my work"
    (folder / "temporary files").mkdir(parents=True)
    reviews.assign(label=reviews.label[:20]).to_csv(folder / "my pool.csv", index=False)

    def run(
        command, *options, largest_file=resource.RLIM_INFINITY, stdout=subprocess.PIPE, **variables
    ):
        return subprocess.Popen(
            [sys.executable, "-m", "stanal", command, "my pool.csv", *options],
            cwd=folder,
            # A limit on the size of files would cut off the bytecode that Python caches.
            env=os.environ
            | {"PYTHONDONTWRITEBYTECODE": "1"}
            | {"TMPDIR": str(folder / "temporary files")}
            | variables,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file,) * 2),
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )

    run.folder = folder
    run.files = lambda: {path.name for path in folder.rglob("*.*")} - {"my pool.csv"}
    return run


@pytest.mark.parametrize("signal", [2, 9, 15])
def test_a_stopped_fit_leaves_nothing_behind(start, signal):
    process = start("fit", "--set", "iter_sampling=10000000", "--out", "model.nc")
    while process.poll() is None and not any(name.endswith(".csv") for name in start.files()):
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    process.send_signal(signal)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    left = psutil.wait_procs(children, 20)[1]
    assert not [child for child in left if child.status() != psutil.STATUS_ZOMBIE]
    assert not start.files()


@pytest.mark.parametrize(
    ("method", "words"), [("nuts", "disk space"), ("approximate", "Nothing was")]
)
def test_a_full_disk_keeps_the_old_model(start, method, words):
    old = (Path(__file__).parents[1] / "models/stored/format-1/words.nc").read_bytes()
    (start.folder / "model.nc").write_bytes(old)
    stanal.HierarchicalLogistic().stan_problem([[0], [1]], [0, 1])  # compiles, if need be
    process = start("fit", "--set", f"method={method}", "--out", "model.nc", largest_file=50_000)
    message = process.communicate()[1]
    assert (process.returncode, "Traceback" in message) == (1, False)
    assert words in message
    assert (start.folder / "model.nc").read_bytes() == old
    assert start.files() == {"model.nc"}


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_is_cut_off_is_an_error(start, tmp_path, unbuffered):
    with (tmp_path / "out.csv").open("w") as out:
        options = {"largest_file": 1000, "stdout": out, "PYTHONUNBUFFERED": unbuffered}
        process = start("select", "--batch=0", "--audit=200", **options)
        message = process.communicate()[1]
    assert process.returncode == 1
    assert message.endswith("send it elsewhere.\n")


@pytest.mark.parametrize(
    "command",
    [
        "select a.csv --id a --id=b",
        "select a.csv --keep --no-keep",
        "init a.csv --coder a --coder b",
        "shares a.csv --codebook a.csv --codebook b.csv",
        "study domains a.csv --sizes 10 --sizes 20 --out s",
        "fit a.csv --set chains=1 --set chains=2 --out m.nc",
    ],
)
def test_an_option_with_two_values_drops_neither(cli, command):
    assert "Keep one." in cli(*command.split(), status=2).err


def test_a_full_temporary_folder_is_named(start):
    process = start("select", "--batch=0", "--audit=200", "--out=a.xlsx", largest_file=1000)
    *_, last = process.communicate()[1].splitlines()
    assert last.startswith(f"Error: Cannot make the workbook in {start.folder / 'temporary files'}")


def test_a_report_is_utf_8_under_any_code_page(start, tmp_path):
    (start.folder / "my pool.csv").write_text("text,label\na,Łódź\nb,\n", "utf-8")
    with (tmp_path / "out.txt").open("w") as out:
        start("status", stdout=out, PYTHONIOENCODING="cp1252").communicate()
    assert "Łódź 1" in (tmp_path / "out.txt").read_text("utf-8")


@pytest.mark.slow
def test_eight_runs_at_once_agree(start):
    [batch] = {process.communicate()[0] for process in [start("select") for _ in range(8)]}
    assert len(batch.splitlines()) == 11
    assert not start.files()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "stanal", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "select" in finished.stdout
    assert "numpy" not in finished.stderr
