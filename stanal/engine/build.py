"""Compile each Stan program once, into a cache folder named by everything that went into it."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache, partial, wraps
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

import cmdstanpy
import joblib
import psutil
from bs4 import UnicodeDammit
from cmdstanpy import CmdStanMCMC, CmdStanModel

from stanal.arrays import Json
from stanal.engine.scratch import cancelled_by, discard, run_in, scratch_folder
from stanal.engine.toolchain import Toolchain, find_toolchain, known_to_cmdstanpy, locked, mend
from stanal.environment import cache_folder
from stanal.errors import InputError, StanError, unreadable
from stanal.messages import log

# ------------------------------------------------------------------------------------------------
# A Stan program as one text, and what stanc says of it.

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the programs inside the package; a checkout has them beside it.
SOURCES = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent / "stan"
# Comments and strings are matched too, so that an `#include` inside one is left as it is.
_INCLUDE = re.compile(r'//.*|/\*[\s\S]*?\*/|".*?"|#include[ \t]+(?:["<](.+?)[">]|(\S+))')
_HEADER = re.compile(r"^\s*// C\+\+ header:\s+(\S+)", re.MULTILINE)


class StanSource(NamedTuple):
    """The text of a program, with the files that it includes filled in."""

    name: str  # of the file, in characters that make and stanc can take
    code: str  # with each `#include` replaced by its file
    header: str | None  # the C++ that a comment `// C++ header: FILE` names

    @classmethod
    def read(cls, file: str | os.PathLike[str]) -> "StanSource":
        """Read a program. A path like reference/logistic.stan is ours, unless the user has it."""
        if not isinstance(file, str | os.PathLike) or "\n" in str(file):
            raise InputError("Give the path of a .stan file. Write a program's text to one first.")
        path = Path(file).expanduser()
        if len(path.parts) > 1 and not path.exists() and (SOURCES / path).is_file():
            path = SOURCES / path
        code = _with_includes(path, ())
        header = _HEADER.search(code)
        name = re.sub(r"\W", "_", path.stem, flags=re.ASCII)
        return cls(name, code, header and _text(_find(header[1], path)))

    @property
    def digest(self) -> str:
        """A hash of its text, whatever line ends that was saved with."""
        return hashlib.sha256(
            "\n".join(f"{self.code}{self.header}".splitlines()).encode()
        ).hexdigest()

    def __repr__(self) -> str:
        return repr(f"{self.name}.stan")

    @cache  # noqa: B019  (a few short texts)
    def declarations(self) -> Json:
        """List its variables by block, as `stanc --info` does, or name a mistake in it."""
        stanc = find_toolchain().cmdstan / "bin" / "stanc"
        options = [
            f"--filename-in-msg={self.name}.stan",
            *["--allow-undefined"] * bool(self.header),
        ]
        answer = subprocess.run(
            [stanc, "--info", *options, "-"], input=self.code.encode(), capture_output=True
        )
        if answer.returncode:
            said = answer.stderr.decode(errors="replace").strip()
            raise InputError(
                f"{self.name}.stan is not valid Stan. Mend it where stanc says:\n{said}"
            )
        return json.loads(answer.stdout)


def _with_includes(path: Path, outer: tuple[Path, ...]) -> str:
    if path.resolve() in outer:
        raise InputError(f"{path} includes itself. Remove that #include.")

    def replaced(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return _with_includes(_find(name, path), (*outer, path.resolve())) if name else match[0]

    return _INCLUDE.sub(replaced, _text(path))


def _find(name: str, named_in: Path) -> Path:
    for folder in (named_in.parent, SOURCES):
        if (folder / name).is_file():
            return folder / name
    raise InputError(
        f"{named_in} includes {name}, which is neither beside it nor in {SOURCES}. Check the name."
    )


def _text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    return UnicodeDammit(content, user_encodings=["utf-8", "latin-1"]).unicode_markup or ""


# ------------------------------------------------------------------------------------------------
# Compile each Stan program once, into a cache folder named by everything that went into it.

_STANC_FLAGS = "--O1"
_MOST_PROGRAMS = 100  # in the cache
_EXTENSION = ".exe" if os.name == "nt" else ""
# The variables of the environment that CmdStan's makefiles build by.
_BUILD_VARIABLE = re.compile(r"CXX|O|(CXX|CPP|LD)(FLAGS|LIBS)\w*|STAN_(?!NUM_THREADS)\w+")
_WIDER = re.compile(r"-m(avx|fma|arch=(?!nocona|core2))|-xHost")  # flags for wider instructions

_BYTES_A_BUILD = 3 << 30


class _Draws(CmdStanMCMC):
    """The result of `sample`, whose tools work without a CmdStan that cmdstanpy knows of."""

    summary = known_to_cmdstanpy()(CmdStanMCMC.summary)
    diagnose = known_to_cmdstanpy()(CmdStanMCMC.diagnose)


class Program(CmdStanModel):
    """A compiled program that can show its source.

    cmdstanpy is given only the executable. With the source, it would compile that again.
    """

    def __init__(self, source: StanSource, executable: Path) -> None:
        options = {"allow-undefined": True} if source.header else None
        with known_to_cmdstanpy() if os.name == "nt" else nullcontext():  # for its libraries
            super().__init__(exe_file=executable, stanc_options=options)
        self._code, self._copy = source.code, executable.with_suffix(".stan")

    @property
    def stan_file(self) -> str:
        return str(self._copy)

    def code(self) -> str:
        return self._code

    src_info = known_to_cmdstanpy()(CmdStanModel.src_info)

    @wraps(CmdStanModel.sample)
    def sample(self, *arguments: Any, **options: Any) -> CmdStanMCMC:
        fit = super().sample(*arguments, **options)
        fit.__class__ = _Draws
        return fit


def programs() -> list[str]:
    """List the names of the programs in stan/ that stanal itself runs."""
    return sorted(path.stem for path in SOURCES.glob("*.stan"))


def compile_stan(path: str | os.PathLike[str]) -> CmdStanModel:
    """Compile your own Stan file with stanal's CmdStan and compiler.

    It may `#include` files beside it, and stanal's own, such as
    `functions/coordinates.stanfunctions`. It is compiled into stanal's cache, once for each text.

    Parameters
    ----------
    path : the .stan file.

    Returns
    -------
    cmdstanpy's `CmdStanModel`.

    Examples
    --------
    >>> "shared_fraction" in stanal.compile_stan("reference/logistic.stan").code()
    True
    """
    source = StanSource.read(path)
    source.declarations()  # names a mistake at once
    return compiled(source)


def compiled(program: str | StanSource, optimised: bool = True) -> Program:
    """Load one of our programs by name, or any other, compiling it if need be.

    One that is not `optimised` compiles in half the time, and is for small problems only.
    """
    source = StanSource.read(SOURCES / f"{program}.stan") if isinstance(program, str) else program
    toolchain = find_toolchain()
    recipe = repr((*source, toolchain, _STANC_FLAGS, optimised, _build_settings(toolchain)))
    folder = cache_folder() / "programs" / f"{source.name}-{_checksum(recipe.encode())[:16]}"
    executable = folder / (source.name + _EXTENSION)
    try:
        _build_once(source, toolchain, executable, optimised)
    except StanError:
        if not mend(toolchain):
            raise
        _build_once(source, find_toolchain(), executable, optimised)
    return Program(source, executable)


def _build_settings(toolchain: Toolchain) -> list[str]:
    """Give what else decides which program a build makes, and on which machines that runs.

    By default it runs on any processor of the architecture. A user's own compiler or a flag such as
    -march=native may tie it to this kind, which matters where machines share a cache.
    """
    local = toolchain.cmdstan / "make" / "local"
    lines = local.read_text("latin-1").splitlines() if local.is_file() else []
    settings = [line for line in lines if not line.startswith("#")]
    settings += _build_variables()
    is_tied = any(re.search(r"native|xHost|^CXX\s*[:?]?=", each) for each in settings)
    return [platform.machine(), *settings, _processor() if is_tied else ""]


def _build_variables() -> list[str]:
    return sorted(f"{k}={v}" for k, v in os.environ.items() if _BUILD_VARIABLE.fullmatch(k))


def _processor() -> str:
    """Name its sets of instructions where the system lists them, or else this very machine."""
    listing = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    sets = re.search(r"^(flags|Features)\s*:.*", listing, re.MULTILINE)
    return sets[0] if sets else platform.node()


def _build_once(
    source: StanSource, toolchain: Toolchain, executable: Path, optimised: bool
) -> None:
    if not _is_intact(executable):
        with locked(executable.parent, f"compiling {source.name}.stan"):
            if not _is_intact(executable):
                # As a warning it shows by default, so that the wait never looks like a hang.
                log.warning(f"Compiling {source.name}.stan (once; a minute or two)...")
                _build(source, toolchain, executable, optimised)
                _drop_oldest(executable.parent.parent)


def _drop_oldest(programs: Path) -> None:
    """Keep the cache small, since each edit of a user's program is another program."""
    with suppress(OSError):  # another process may be at it too
        built = sorted(programs.glob("*/sha256"), key=lambda path: -path.stat().st_mtime)
        for checksum in built[_MOST_PROGRAMS:]:
            shutil.rmtree(checksum.parent)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_intact(executable: Path) -> bool:
    """Tell whether an executable has its checksum, which a killed build never writes."""
    try:
        recorded = executable.with_name("sha256").read_bytes()
        intact = recorded == _checksum(executable.read_bytes()).encode()
    except OSError:
        return False
    return intact and os.access(executable, os.X_OK)


def _build(source: StanSource, toolchain: Toolchain, executable: Path, optimised: bool) -> None:
    folder = scratch_folder(_place_to_build())
    # The build would delete a header that is named like the program.
    code, header = folder / f"{source.name}.stan", folder / f"{source.name}_header.hpp"
    try:
        code.write_bytes(source.code.encode())
        header.write_bytes((source.header or "").encode())
        _make(toolchain, folder / executable.name, header if source.header else None, optimised)
        shutil.rmtree(executable.parent, ignore_errors=True)
        executable.parent.mkdir()
        shutil.copy(code, executable.parent)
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
    flags = f"STANCFLAGS={_STANC_FLAGS}"
    settings = [] if optimised else ["O=0"]
    if toolchain.compiler:  # conda's build, whose makefiles leave these two unquoted
        headers = toolchain.cmdstan.parent.parent / "include"
        settings += [f"CXX={quote(toolchain.compiler)}", f"CXXFLAGS_TBB=-I {quote(str(headers))}"]
    if header:
        flags += " --allow-undefined"
        settings.append(f"USER_HEADER={header.as_posix()}")
    main = toolchain.cmdstan / "src" / "cmdstan" / "main.cpp"
    if main.exists() and _WIDER.search(" ".join(_build_variables())):
        # CmdStan's own object would align Eigen's arrays otherwise, and the program would crash.
        copied = Path(shutil.copy(main, target.with_name("cmdstan-main.cpp")))
        settings += [f"CMDSTAN_MAIN={copied.as_posix()}", "PRECOMPILED_HEADERS=false"]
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


def examine() -> Iterator[str]:
    """Install and compile whatever is missing, and yield a line for each part that works."""
    yield f"cmdstanpy {cmdstanpy.__version__}"
    yield f"Cache: {cache_folder()}"
    if mend(toolchain := find_toolchain()):
        toolchain = find_toolchain()
    yield f"CmdStan {toolchain.version}: {toolchain.cmdstan}"
    yield f"Compiler: {toolchain.compiler or 'the system default'}"
    workers = max(1, min(joblib.cpu_count(), psutil.virtual_memory().available // _BYTES_A_BUILD))
    first, *others = programs()
    # The first build of a CmdStan that we did not install may make files that the rest share.
    if toolchain.compiler is None:
        compiled(first)
    over = threading.Event()
    yield f"Checking {len(programs())} Stan programs, and compiling any that are new."

    def build(program: str) -> cmdstanpy.CmdStanModel:
        with cancelled_by(over):
            return compiled(program)

    with ThreadPoolExecutor(workers) as pool:
        try:
            for model in pool.map(build, [first, *others]):
                model.exe_info()  # runs it
                yield f"{model.name}.stan: compiled, and runs"
        finally:  # after Ctrl-C or a failure, do not wait for the other builds
            pool.shutdown(wait=False, cancel_futures=True)
            over.set()
