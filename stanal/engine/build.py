"""Compile each Stan program once, into a cache folder named by everything that went into it."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from shlex import quote

from cmdstanpy import CmdStanModel

from stanal.engine.locks import locked
from stanal.engine.scratch import discard, run_in, scratch_folder
from stanal.engine.toolchain import Toolchain, activate, find_toolchain, mend
from stanal.errors import StanError
from stanal.folders import cache_folder
from stanal.messages import log

__all__ = ["SOURCES", "CmdStanModel", "compiled", "programs"]

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the programs inside the package; a checkout has them beside it.
SOURCES = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"
_STANC_FLAGS = "--O1"
# What a program draws in: Stan files by `#include`, and at most one `// C++ header: FILE`.
_INCLUDED = re.compile(r"^\s*(?:#include|// C\+\+ header:)\s+(\S+)", re.MULTILINE)
_EXTENSION = ".exe" if os.name == "nt" else ""


def programs() -> list[str]:
    return sorted(path.stem for path in SOURCES.glob("*.stan"))


def compiled(program: str | Path, optimised: bool = True) -> CmdStanModel:
    """Load one of our programs by name, or any by path, compiling it if need be.

    One that is not `optimised` compiles in half the time, and is for small problems only.
    """
    path = program if isinstance(program, Path) else SOURCES / f"{program}.stan"
    toolchain = find_toolchain()
    activate(toolchain)
    sources = _with_includes(path)
    recipe = repr((sources, toolchain, _STANC_FLAGS, optimised, platform.machine()))
    folder = cache_folder() / "programs" / f"{path.stem}-{_checksum(recipe.encode())[:16]}"
    executable = folder / (path.stem + _EXTENSION)
    try:
        _build_once(sources, toolchain, executable, optimised)
    except StanError:
        if not mend(toolchain):
            raise
        _build_once(sources, find_toolchain(), executable, optimised)
    return CmdStanModel(exe_file=executable)


def _build_once(
    sources: dict[str, str], toolchain: Toolchain, executable: Path, optimised: bool
) -> None:
    if not _is_intact(executable):
        with locked(executable.parent, f"compiling {executable.stem}.stan"):
            if not _is_intact(executable):
                log.info(f"Compiling {executable.stem}.stan (once, about a minute)...")
                _build(sources, toolchain, executable, optimised)


def _with_includes(path: Path) -> dict[str, str]:
    sources = {path.name: path.read_text(encoding="utf-8")}
    for name in _INCLUDED.findall(sources[path.name]):
        sources[name] = (SOURCES / name).read_text(encoding="utf-8")
    return sources


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_intact(executable: Path) -> bool:
    """The checksum is written last, so a killed build or a damaged file does not pass."""
    try:
        recorded = executable.with_name("sha256").read_bytes()
        intact = recorded == _checksum(executable.read_bytes()).encode()
    except OSError:
        return False
    return intact and os.access(executable, os.X_OK)


def _build(
    sources: dict[str, str], toolchain: Toolchain, executable: Path, optimised: bool
) -> None:
    folder = scratch_folder(_place_to_build())
    try:
        for name, text in sources.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        header = next((folder / name for name in sources if name.endswith(".hpp")), None)
        _make(toolchain, folder / executable.name, header, optimised)
        shutil.rmtree(executable.parent, ignore_errors=True)
        executable.parent.mkdir()
        shutil.copy(folder / executable.name, executable)
        executable.with_name("sha256").write_text(_checksum(executable.read_bytes()))
    finally:
        discard(folder)


def _place_to_build() -> Path:
    for place in (Path(tempfile.gettempdir()), cache_folder(), Path("/tmp")):
        if not re.search(r"\s", str(place)) and os.access(place, os.W_OK):
            return place
    raise StanError(
        f"CmdStan cannot compile in '{tempfile.gettempdir()}', because the path has a space. "
        "Set TMPDIR to a folder without one."
    )


def _make(toolchain: Toolchain, target: Path, header: Path | None, optimised: bool) -> None:
    # cmdstanpy's own compile step changes the working directory of the whole process.
    flags = f"STANCFLAGS={_STANC_FLAGS} --include-paths={target.parent.as_posix()}"
    settings = [] if optimised else ["O=0"]
    if toolchain.compiler:  # conda's build, whose makefiles leave these two unquoted
        headers = toolchain.cmdstan.parent.parent / "include"
        settings += [f"CXX={quote(toolchain.compiler)}", f"CXXFLAGS_TBB=-I {quote(str(headers))}"]
    if header:
        flags += " --allow-undefined"
        settings.append(f"USER_HEADER={header.as_posix()}")
    environment = {**os.environ, "TMPDIR": str(target.parent)}
    environment.pop("MAKEFLAGS", None)  # those of a make that runs us
    cure = "Check that make and a C++17 compiler work and that the disk is not full."
    if platform.system() == "Darwin":
        cure += " macOS needs Apple's command line tools: xcode-select --install."
    run = partial(
        subprocess.run,
        [toolchain.make, flags, *settings, target.as_posix()],
        cwd=toolchain.cmdstan,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    try:
        make = run_in(target.parent, run)
    except OSError as error:
        raise StanError(f"Cannot run {toolchain.make}: {error.strerror}. {cure}") from error
    output = "\n".join(make.stderr.splitlines()[-15:])
    if make.returncode:
        raise StanError(f"{target.stem}.stan did not compile. {cure} It ended with:\n{output}")
