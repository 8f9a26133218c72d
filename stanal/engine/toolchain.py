"""Find CmdStan and its compiler, installing conda-forge's build if there is none."""

import asyncio
import hashlib
import json
import os
import re
import shutil
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock
from cmdstanpy.utils.cmdstan import make_command

from stanal.environment import cache_folder, environment
from stanal.errors import StanError
from stanal.messages import bars_wanted, log

OLDEST = (2, 37)
INSTALLED = "2.39"
_OWN_CMDSTAN = "or install CmdStan yourself and set CMDSTAN to its folder"
_OURS = "Library/bin/cmdstan" if os.name == "nt" else "bin/cmdstan"  # within conda's prefix
_WINDOWS_TOOLS = ("bin", "usr/bin", "mingw-w64/bin", "ucrt64/bin", "mingw64/bin")  # under Library


class Toolchain(NamedTuple):
    """A CmdStan installation, with the make and the C++ compiler that build its programs."""

    cmdstan: Path
    version: str
    make: str
    compiler: str | None  # None leaves the choice to CmdStan's makefiles


def find_toolchain() -> Toolchain:
    """Take $CMDSTAN, then cmdstanpy's own install, then ours, which is made on first use."""
    prefix = _prefix()
    ours = prefix / _OURS
    chosen = os.environ.get("CMDSTAN")
    if chosen and Path(chosen) != ours:
        return _describe(Path(chosen).expanduser().absolute())
    for folder in sorted(Path("~/.cmdstan").expanduser().glob("cmdstan-*"), reverse=True):
        with suppress(StanError):
            return _describe(folder)
    if not _is_whole(prefix, ours):
        with locked(prefix, "installing CmdStan"):
            if not _is_whole(prefix, ours):
                _install(prefix)
    return _describe(ours)


@contextmanager
def known_to_cmdstanpy() -> Iterator[None]:
    """Name our CmdStan in $CMDSTAN for this block, which is where cmdstanpy seeks its tools."""
    with environment(CMDSTAN=str(find_toolchain().cmdstan)):
        yield


def mend(toolchain: Toolchain) -> bool:
    """Install CmdStan again, if it is ours and any of its files is damaged. Say whether it was."""
    prefix = _prefix()
    if toolchain.cmdstan != prefix / _OURS or not (damaged := _first_damaged(prefix)):
        return False
    with locked(prefix, "installing CmdStan"):
        if _first_damaged(prefix):
            log.info(f"{damaged} is missing or damaged.")
            _install(prefix)
    return True


def _prefix() -> Path:
    return cache_folder() / f"cmdstan-{INSTALLED}"


def _is_whole(prefix: Path, cmdstan: Path) -> bool:
    """Tell at a glance whether our installation is complete. `_first_damaged` takes seconds."""
    try:
        _describe(cmdstan)
    except StanError:
        return False
    return (prefix / "complete").exists()


def _first_damaged(prefix: Path) -> Path | None:
    """Find a file that differs from the checksum that conda recorded for it, if any does."""
    lists = sorted(prefix.glob("conda-meta/*.json"))
    for listing in lists:
        try:
            entries = json.loads(listing.read_bytes())["paths_data"]["paths"]
        except (OSError, ValueError, KeyError):
            return listing
        for entry in entries:
            path = prefix / entry["_path"]
            if not os.path.lexists(path):
                return path
            if entry["path_type"] == "hardlink" and path.name != "specs":  # which we rewrite
                recorded = entry.get("sha256_in_prefix") or entry["sha256"]
                if hashlib.sha256(path.read_bytes()).hexdigest() != recorded:
                    return path
    return None if lists else prefix / "conda-meta"


def _describe(cmdstan: Path) -> Toolchain:
    cure = "Point CMDSTAN to a built CmdStan 2.37 or newer, or unset it and stanal installs one."
    version_line = None
    with suppress(OSError):
        version_line = re.search(
            r"CMDSTAN_VERSION := (\d+)\.(\d+)\S*", (cmdstan / "makefile").read_text("latin-1")
        )
    if not version_line or not any(cmdstan.glob("bin/stanc*")):
        raise StanError(f"{cmdstan} does not hold a built CmdStan. {cure}")
    version = version_line[0].split()[-1]
    if (int(version_line[1]), int(version_line[2])) < OLDEST:
        raise StanError(f"CmdStan {version} in {cmdstan} is too old. {cure}")
    # A conda build lies beside its own make and compiler, which need no activation.
    tools = cmdstan.parent
    compilers = [*tools.glob("*-conda-linux-gnu-c++"), *tools.glob("*-apple-darwin*-clang++")]
    if compilers and (tools / "make").exists():
        return Toolchain(cmdstan, version, str(tools / "make"), str(compilers[0]))
    if os.name == "nt" and tools.parent.name == "Library":
        _put_on_path([tools.parent / name for name in _WINDOWS_TOOLS])
    return Toolchain(cmdstan, version, make_command(), None)  # on Windows, it finds RTools too


def _put_on_path(folders: list[Path]) -> None:
    """Add folders to PATH, by which alone Windows finds make, the compiler and libraries."""
    present = os.environ.get("PATH", "").split(os.pathsep)
    added = [str(folder) for folder in folders if folder.is_dir() and str(folder) not in present]
    os.environ["PATH"] = os.pathsep.join([*added, *present])


def _install(prefix: Path) -> None:
    if os.environ.get("STANAL_INSTALL") == "0":
        raise StanError(
            f"No whole CmdStan was found, and STANAL_INSTALL=0 forbids installing one. "
            f"Unset STANAL_INSTALL, {_OWN_CMDSTAN}."
        )
    log.warning(  # so that it shows by default, and the wait never looks like a hang
        f"Installing CmdStan {INSTALLED} and a C++ compiler from conda-forge into {prefix} "
        "(once: about 210 MB to download, 1 GB on disk). "
        "STANAL_CACHE moves it; STANAL_INSTALL=0 forbids it."
    )
    # The prefix cannot be moved, so it is made in place, and a damaged one waits beside it.
    downloads, aside = prefix.with_name("downloads"), prefix.with_name("replaced")
    for leftover in (aside, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    if prefix.exists():
        prefix.rename(aside)
    try:
        _run(_fetch(prefix, downloads, bars_wanted()))
    except Exception as error:  # rattler's exceptions have no common base
        if aside.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            aside.rename(prefix)
        raise StanError(
            f"Could not install CmdStan from conda-forge ({error}). Check the network and the "
            f"free disk space and try again, {_OWN_CMDSTAN}."
        ) from error
    finally:
        for leftover in (aside, downloads):
            shutil.rmtree(leftover, ignore_errors=True)
    _escape_spaces(prefix)
    (prefix / "complete").touch()


def _escape_spaces(prefix: Path) -> None:
    """Escape the prefix in the compiler's link command, where conda wrote it as it is."""
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        specs.write_bytes(
            specs.read_bytes().replace(bytes(prefix), bytes(prefix).replace(b" ", rb"\ "))
        )


def _run(work: Coroutine[object, object, None]) -> None:
    """Run a coroutine in a thread, since a notebook's has a loop already. Ctrl-C cancels it."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as worker:
        task = loop.create_task(work)
        try:
            worker.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


async def _fetch(prefix: Path, downloads: Path, progress: bool) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"cmdstan={INSTALLED}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=progress)


@contextmanager
def locked(target: Path, activity: str) -> Iterator[None]:
    """Hold the lock for writing `target`. The system frees it if this process is killed."""
    lock = filelock.FileLock(target.with_name(target.name + ".lock"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            log.warning(f"Waiting for another process that is {activity}...")
            lock.acquire()
        yield
    except OSError as error:
        raise StanError(
            f"Cannot write to {error.filename or target.parent} while {activity}: "
            f"{error.strerror or error}. Set STANAL_CACHE to a writable folder with 2 GB free."
        ) from error
    finally:
        lock.release()
