"""Finding CmdStan and the compile cache, with a stand-in for make that takes no time."""

import hashlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from stanal import StanError
from stanal.engine import toolchain

MAKE = """#!/bin/sh
for target; do :; done
echo started >> "$BUILDS"
echo half > "$target"
[ -n "$FAIL" ] && { echo "$FAIL" >&2; exit 2; }
sleep "${PAUSE:-0.5}"
printf '#!/bin/sh\\necho stan_version_major = 2\\necho stan_version_minor = 38\\n' > "$target"
chmod +x "$target"
"""
BUILD = "from stanal.engine.build import compiled; print(compiled('logistic').exe_file)"


def fake_cmdstan(folder, version="2.38.0"):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/stanc").touch()
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """One with no CmdStan, and an empty cache whose path has a space."""
    (tmp_path / "make").write_text(MAKE)
    (tmp_path / "make").chmod(0o755)
    (tmp_path / "tmp").mkdir()
    monkeypatch.delenv("CMDSTAN", raising=False)
    places = {"HOME": "home", "STANAL_CACHE": "a cache", "MAKE": "make", "TMPDIR": "tmp"}
    for name, place in (places | {"BUILDS": "builds"}).items():
        monkeypatch.setenv(name, str(tmp_path / place))
    return tmp_path


@pytest.fixture
def build(machine, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(machine / "cmdstan")))

    def start(*arguments, **settings):
        command = [sys.executable, *(arguments or ["-c", BUILD])]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=os.environ | settings, **pipes)

    return start


def builds(machine):
    return len((machine / "builds").read_text().split()) if (machine / "builds").exists() else 0


def test_one_build_serves_all_until_it_is_damaged(machine, build):
    [path] = {process.communicate()[0].strip() for process in [build() for _ in range(3)]}
    assert Path(path).is_relative_to(machine / "a cache")
    assert builds(machine) == 1
    Path(path).write_text("#!/bin/sh\n")
    assert "Compiling logistic.stan" in build().communicate()[1]
    assert builds(machine) == 2
    assert not list((machine / "tmp").iterdir())


def test_other_flags_make_another_program(machine, build):
    def program(**settings):
        return build(PAUSE="0", **settings).communicate()[0]

    plain, flagged = program(), program(CXXFLAGS="-O1")
    assert program(STAN_NUM_THREADS="2") == plain  # cmdstanpy sets that one, and it builds nothing
    (machine / "cmdstan/make").mkdir()
    (machine / "cmdstan/make/local").write_text("STAN_THREADS=true\n")
    assert len({plain, flagged, program()}) == builds(machine) == 3


@pytest.mark.parametrize(("flags", "kinds"), [("-O1", 1), ("-march=native", 2)])
def test_a_program_for_one_processor_is_not_run_on_another(machine, build, flags, kinds):
    for processor in ("avx2", "avx512f", "avx2"):
        other = f"import stanal.engine.build as b; b._processor = lambda: {processor!r}; {BUILD}"
        build("-c", other, PAUSE="0", CXXFLAGS=flags).communicate()
    assert builds(machine) == kinds


def test_the_oldest_programs_make_room(machine, build):
    programs = machine / "a cache/programs"
    for number in range(100):
        (programs / f"old{number}").mkdir(parents=True)
        (programs / f"old{number}/sha256").touch()
        os.utime(programs / f"old{number}/sha256", (number, number))
    assert Path(build(PAUSE="0").communicate()[0].strip()).exists()
    assert {path.name for path in programs.glob("old*")} == {f"old{n}" for n in range(1, 100)}


@pytest.mark.parametrize("signal", [2, 9, 15])
def test_a_stopped_build_is_not_taken_for_whole(machine, build, signal):
    process = build("-m", "stanal", "doctor", PAUSE="600")
    while not builds(machine) and process.poll() is None:
        time.sleep(0.05)
    time.sleep(0.2)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    left = psutil.wait_procs(children, 20)[1]
    assert not [child for child in left if child.status() != psutil.STATUS_ZOMBIE]
    assert "stan_version" in Path(build().communicate()[0].strip()).read_text()
    assert not list(machine.glob("tmp/stanal*"))


def test_a_failed_build_says_why(build):
    process = build("-m", "stanal", "doctor", FAIL="No space left on device")
    message = process.communicate()[1]
    assert process.returncode == 1
    assert "did not compile" in message
    assert message.endswith("No space left on device\n")


def test_a_cache_that_cannot_be_written_is_named(machine, build):
    (machine / "a cache").touch()
    assert "Set STANAL_CACHE" in build("-m", "stanal", "doctor").communicate()[1]


def test_which_cmdstan_is_taken(machine, monkeypatch):
    monkeypatch.setenv("STANAL_INSTALL", "0")
    with pytest.raises(StanError, match="STANAL_INSTALL=0 forbids"):
        toolchain.find_toolchain()
    fake_cmdstan(machine / "home/.cmdstan/cmdstan-2.37.0", "2.37.0")
    assert toolchain.find_toolchain().version == "2.37.0"
    for folder, words in [
        (machine, "not hold"),
        (fake_cmdstan(machine / "a", "2.30.1"), "too old"),
    ]:
        monkeypatch.setenv("CMDSTAN", str(folder))
        with pytest.raises(StanError, match=words):
            toolchain.find_toolchain()


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("int mane")])
def test_a_damaged_install_is_mended_and_kept_until_it_can_be(machine, monkeypatch, damage):
    fetched, online = [], True

    async def fetch(prefix, downloads, progress):
        if not online:
            raise ConnectionError("no route to host")
        fetched.append(fake_cmdstan(prefix / "bin/cmdstan", "2.39.0"))
        (prefix / "main.hpp").write_text("int main")
        digest = hashlib.sha256(b"int main").hexdigest()
        paths = [{"_path": "main.hpp", "path_type": "hardlink", "sha256": digest}]
        (prefix / "conda-meta").mkdir()
        (prefix / "conda-meta/a.json").write_text(json.dumps({"paths_data": {"paths": paths}}))

    monkeypatch.setattr(toolchain, "_fetch", fetch)
    found = toolchain.find_toolchain()
    assert not toolchain.mend(found)
    header, online = found.cmdstan.parent.parent / "main.hpp", False
    damage(header)
    with pytest.raises(StanError, match="no route to host"):
        toolchain.mend(found)
    assert toolchain.find_toolchain() == found
    online = True
    assert toolchain.mend(found)
    assert (header.read_text(), len(fetched)) == ("int main", 2)


def test_an_install_that_broke_off_is_done_again(machine, monkeypatch):
    failures = [ConnectionError("no route to host")]

    async def fetch(prefix, downloads, progress):
        fake_cmdstan(prefix / "bin/cmdstan", "2.39.0")
        if failures:
            raise failures.pop()

    monkeypatch.setenv("STANAL_CACHE", str(machine / "cache"))
    monkeypatch.setattr(toolchain, "_fetch", fetch)
    with pytest.raises(StanError, match=r"no route to host.*Check the network"):
        toolchain.find_toolchain()
    assert toolchain.find_toolchain().version == "2.39.0"
    monkeypatch.setattr(toolchain, "_fetch", None)
    assert toolchain.find_toolchain().cmdstan.is_relative_to(machine / "cache")
